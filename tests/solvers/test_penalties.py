"""`ElasticNet` agrees with the definitions of its methods."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from fastlogit.solvers.penalties import FIXED_AT_ZERO, ElasticNet

SHAPE = 3, 8
generators = st.integers(0, 2**32).map(np.random.default_rng)


def draw_sparse(rng, shape):
    """Return normal values, of which about 30% are replaced by 0."""
    return rng.normal(size=shape) * (rng.random(shape) < 0.7)


def draw_penalty(rng):
    return ElasticNet(*abs(draw_sparse(rng, (2, SHAPE[1]))))


def compute_terms(penalty, theta):
    return penalty.l1 * abs(theta) + penalty.l2 * theta**2 / 2


def minimize_elementwise(function, shape, radius=1e8):
    """Return the minimum of a convex `function` in each entry, by ternary search."""
    lower, upper = np.full(shape, -radius), np.full(shape, radius)
    for _ in range(130):
        left, right = (2 * lower + upper) / 3, (lower + 2 * upper) / 3
        is_left = function(left) < function(right)
        lower, upper = np.where(is_left, lower, left), np.where(is_left, right, upper)
    return function(lower)


@given(generators)
def test_value(rng):
    penalty, theta = draw_penalty(rng), draw_sparse(rng, SHAPE)
    assert_allclose(penalty.compute_value(theta), compute_terms(penalty, theta).sum())


@given(generators)
def test_prox_minimises_the_model(rng):
    penalty, linear = draw_penalty(rng), rng.normal(size=SHAPE)
    curvature = rng.uniform(0.1, 3, SHAPE)

    def compute_model(x):
        return curvature * x**2 / 2 - linear * x + compute_terms(penalty, x)

    x = penalty.apply_prox(linear, curvature)
    expected = minimize_elementwise(compute_model, SHAPE)
    assert_allclose(compute_model(x), expected, atol=1e-12)
    assert ((x == 0) == (abs(linear) <= penalty.l1)).all()


@given(generators)
def test_fenchel_gap_equals_its_definition(rng):
    penalty, theta = draw_penalty(rng), draw_sparse(rng, SHAPE)
    dual = np.where(penalty.l2, rng.normal(size=SHAPE), 0)
    dual += penalty.l1 * rng.uniform(-1, 1, SHAPE)
    conjugate = -minimize_elementwise(
        lambda x: compute_terms(penalty, x) - dual * x, SHAPE
    )
    expected = (compute_terms(penalty, theta) + conjugate - theta * dual).sum()
    assert_allclose(penalty.compute_fenchel_gap(theta, dual), expected, 1e-9, 1e-12)
    assert (
        penalty.compute_fenchel_gap(theta, penalty.compute_subgradient(theta)) < 1e-14
    )


@given(generators, st.sampled_from([0.01, 1, 100]), st.booleans())
@np.errstate(all="ignore")  # as in a fit
def test_dual_scale_is_the_largest_feasible_one(rng, magnitude, is_balanced):
    """The conjugate is finite where the ridge is positive or |dual| <= l1."""
    penalty, dual = draw_penalty(rng), magnitude * draw_sparse(rng, SHAPE)
    dual[:, penalty.is_unpenalized & is_balanced] = 0
    scale = penalty.compute_dual_scale(dual)

    def is_feasible(candidate):
        return ((penalty.l2 > 0) | (abs(candidate * dual) <= penalty.l1)).all()

    assert 0 <= scale <= 1
    assert is_feasible(scale * (1 - 1e-15))
    assert scale == 1 or not is_feasible(scale * (1 + 1e-12) + 1e-100)


@given(generators)
@np.errstate(all="ignore")
def test_centring_the_classes_minimises_the_penalty(rng):
    penalty, theta = draw_penalty(rng), draw_sparse(rng, (rng.integers(2, 7), SHAPE[1]))
    centred = penalty.center_classes(theta)
    assert_allclose(centred - centred[0], theta - theta[0], atol=1e-14)
    expected = minimize_elementwise(
        lambda shift: compute_terms(penalty, theta - shift).sum(axis=0), SHAPE[1]
    )
    assert_allclose(compute_terms(penalty, centred).sum(axis=0), expected, atol=1e-12)


def test_a_fixed_parameter_stays_zero_at_any_alpha():
    penalty = ElasticNet(np.array([FIXED_AT_ZERO, 1]), np.zeros(2)).scale(1e-300)
    assert_allclose(penalty.apply_prox(np.array([1e200, 2]), 1.0), [0, 2])
