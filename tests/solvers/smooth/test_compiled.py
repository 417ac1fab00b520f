"""The compiled loops take easy problems, and agree with the solvers in Python."""

import warnings
from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from optimality import list_solvers
from oracle import distance, labels, parameters
from scipy import sparse, special

import fastlogit as fl
from fastlogit.solvers import tuning

LAYOUTS = [
    np.asarray,
    np.asfortranarray,
    np.float32,
    sparse.csr_array,
    sparse.csc_array,
]


@st.composite
def draw_problems(draw, classes=(2, 3, 5)):
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    n, d = draw(st.integers(150, 300)), draw(st.integers(1, 9))
    K = draw(st.sampled_from(classes))
    X = (rng.normal(size=(n, d)) * (rng.random((n, d)) < 0.6)).astype("f4").astype("f8")
    y = labels(rng, X @ rng.normal(size=(d, K)) / d)
    y[:K] = range(K)
    weight = rng.exponential(size=n) * (rng.random(n) < 0.9) + (np.arange(n) < K)
    return X, y, draw(st.sampled_from([None, weight])), draw(st.sampled_from(LAYOUTS))


def assert_compiled(model):
    """Assert that no solver in Python ran for `model`."""
    assert all("compiled" in name for name in list_solvers(model.solver_report_))


def fit_in_python(model, *arguments):
    with patch.object(tuning, "COMPILED_STEP_COST", 0):
        model.fit(*arguments)
    assert not any("compiled" in name for name in list_solvers(model.solver_report_))
    return model


@given(draw_problems(), st.booleans(), st.sampled_from([0, 1, 100]))
def test_ridge(problem, fit_intercept, alpha):
    X, y, weight, layout = problem
    model = fl.LogisticRegression(alpha, fit_intercept=fit_intercept, cov_type=None)
    assert_compiled(model.fit(layout(X), y, weight))
    assert distance(model, X, y, weight) < 1e-8


@pytest.mark.parametrize(("d", "K"), [(50, 2), (30, 3)])
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_a_hessian_from_few_unsorted_nonzeros(d, K, dtype):
    rng = np.random.default_rng(0)
    X = sparse.random_array((603, d), density=1.5 / d, rng=rng, dtype=dtype).tocsr()
    X = X[:, rng.permutation(d)]
    y, weight = labels(rng, X @ rng.normal(size=(d, K))), rng.integers(3, size=603)
    model = fl.LogisticRegression().fit(X, y, weight)
    assert_compiled(model)
    assert not X.has_sorted_indices
    assert model.n_iter_ == fl.LogisticRegression().fit(X.toarray(), y, weight).n_iter_
    assert distance(model, X.toarray(), y, weight) < 1e-8


def test_categories_and_offsets():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"a": rng.choice(list("pqr"), 200), "x": rng.normal(size=200)})
    y, offset = rng.integers(3, size=200), rng.normal(size=(200, 3))
    model = fl.LogisticRegression(0, cov_type=None).fit(frame, y, offset=offset)
    X = np.column_stack([frame.a == "q", frame.a == "r", frame.x])
    assert distance(model, X, y, offset=offset) < 1e-8


@given(
    draw_problems(), st.booleans(), st.sampled_from([0.5, 1]), st.sampled_from([0.1, 3])
)
def test_elastic_net(problem, fit_intercept, l1_ratio, alpha):
    X, y, weight, layout = problem
    model = fl.LogisticRegression(alpha, l1_ratio=l1_ratio, fit_intercept=fit_intercept)
    model.fit(layout(X), y, weight)
    K, w = len(model.coef_), np.ones(len(y)) if weight is None else weight
    residual = (model.predict_proba(X) - (y[:, None] == model.classes_))[:, -K:]
    gradient = (residual.T * w) @ X + alpha * (1 - l1_ratio) * model.coef_
    l1, is_nonzero = alpha * l1_ratio, model.coef_ != 0
    assert_allclose(
        gradient[is_nonzero], -l1 * np.sign(model.coef_[is_nonzero]), atol=1e-6
    )
    assert (abs(gradient[~is_nonzero]) <= l1 + 1e-6).all()
    assert abs(w @ residual).max() * fit_intercept < 1e-6
    in_python = fit_in_python(fl.LogisticRegression(**model.get_params()), X, y, weight)
    assert_allclose(model.deviance_, in_python.deviance_, 1e-6)


@given(draw_problems([2]), st.booleans(), st.booleans(), st.booleans())
def test_firth(problem, fit_intercept, poisson, separated):
    """The modified score is 0."""
    X, y, weight, layout = problem
    y = np.where(X[:, 0] == 0, y, X[:, 0] > 0) if separated else y
    family = "poisson" if poisson else "binomial"
    model = fl.GLM(family, firth=True, fit_intercept=fit_intercept)
    with warnings.catch_warnings(action="error"):
        model.fit(layout(X), y, weight)
    Z = np.column_stack([np.ones(len(y)), X])[:, 1 - fit_intercept :]
    w, eta = np.ones(len(y)) if weight is None else weight, X @ model.coef_
    mean = (np.exp if poisson else special.expit)(eta + model.intercept_)
    hessian_weight = w * mean * (1 if poisson else 1 - mean)
    leverage = hessian_weight * (
        Z * np.linalg.solve(Z.T * hessian_weight @ Z, Z.T).T
    ).sum(axis=1)
    score = Z.T @ (w * (y - mean) + leverage * (0.5 if poisson else 0.5 - mean))
    assert abs(score).max() < 1e-6


@pytest.mark.parametrize(
    ("options", "K"), [({"alpha": 0, "firth": True}, 2), ({"l1_ratio": 1}, 3)]
)
def test_python_agrees(options, K):
    rng = np.random.default_rng(1)
    X = rng.normal(size=(80, 3))
    y = labels(rng, X @ rng.normal(size=(3, K)))
    compiled = fl.LogisticRegression(**options).fit(X, y)
    assert_compiled(compiled)
    in_python = fit_in_python(fl.LogisticRegression(**options), X, y)
    assert_allclose(parameters(compiled), parameters(in_python), atol=1e-7)


def test_verbose_does_not_change_firths_maximum():
    X = np.random.default_rng(30).normal(size=(12, 2))
    quiet, verbose = (fl.fit_glm(X, X[:, 0] > 0, firth=True, verbose=v) for v in (0, 1))
    assert_allclose(verbose.coef, quiet.coef, 1e-7)


def test_a_response_whose_squares_underflow():
    X, y = np.split(np.random.default_rng(0).normal(size=(30, 3)), [2], axis=1)
    errors = fl.GLM().fit(X, y[:, 0]).std_err_
    assert_allclose(fl.GLM().fit(X, 1e-130 * y[:, 0]).std_err_, 1e-130 * errors)
    with pytest.raises(ValueError, match="y is within 1e-140 of 0"):
        fl.GLM().fit(X, 1e-170 * y[:, 0])


@pytest.mark.parametrize("seed", [14, 23, 29, 34, 39])
def test_firth_avoids_a_lower_maximum_on_a_skewed_column(seed):
    X = np.exp(2 * np.random.default_rng(seed).normal(size=(30, 1)))
    y = X[:, 0] > np.median(X)
    assert fl.LogisticRegression(0, firth=True).fit(X, y).score(X, y) > 0.9


@pytest.mark.parametrize(
    "shape", [(40, 6), (3000, 6), (60_000, 20), (900, 700), (30, 200)]
)
@pytest.mark.parametrize("l1_ratio", [0, 0.5, 1])
def test_a_multinomial_of_two_classes_is_the_binomial(shape, l1_ratio):
    """Its two rows are -b/2 and b/2, which halves the ridge and leaves the L1 norm."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=shape)
    y = X[:, 0] + rng.logistic(size=len(X)) > 0
    multinomial = fl.fit_glm(X, y, "multinomial", alpha=8, l1_ratio=l1_ratio, tol=1e-6)
    alpha = 4 + 4 * l1_ratio
    binomial = fl.fit_glm(X, y, alpha=alpha, l1_ratio=8 * l1_ratio / alpha, tol=1e-6)
    assert multinomial.converged
    assert_allclose(multinomial.coef[1] - multinomial.coef[0], binomial.coef, atol=1e-5)


def test_firth_on_a_multinomial_of_two_classes():
    X, y = np.arange(9.0)[:, None], np.arange(9) > 3
    multinomial, binomial = (
        fl.fit_glm(X, y, f, firth=True) for f in ("multinomial", "binomial")
    )
    assert_allclose(multinomial.coef[1] - multinomial.coef[0], binomial.coef, rtol=1e-6)
