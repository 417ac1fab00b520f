"""A sampled Gram matrix is an unbiased, close and deterministic estimate of X'WX."""

from itertools import combinations, pairwise

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import softmax

from fastlogit import backends
from fastlogit.backends import codes, simd
from fastlogit.backends.protocol import EXACT, Sketch

N_COLUMNS, ROW_FRACTION = 4, 0.25

each_backend = pytest.mark.parametrize(
    "backend",
    [*map(simd.load_build, simd.AVAILABLE), backends.load_backend("numba")],
    ids=[*simd.AVAILABLE, "numba"],
)
each_family = pytest.mark.parametrize("n_classes", [2, 3])
each_sampling = pytest.mark.parametrize("by_importance", [False, True])


class Problem:
    """A weighted classification problem, and its exact Gram matrices from NumPy."""

    def __init__(self, n_rows, n_classes, seed=0):
        rng, self.n_rows, self.n_classes = (
            np.random.default_rng(seed),
            n_rows,
            n_classes,
        )
        self.X, self.y = rng.normal(size=(n_rows, N_COLUMNS)), np.zeros(n_rows)
        self.weight = rng.uniform(0.5, 1.5, n_rows)
        self.theta = rng.normal(size=(n_classes - 1, 1 + N_COLUMNS)) / 3
        Z = np.column_stack([np.ones(n_rows), self.X])
        p = softmax(np.column_stack([np.zeros(n_rows), Z @ self.theta.T]), axis=1)
        self.exact_grams = np.array(
            [Z.T * (self.weight * a * b) @ Z for a, b in combinations(p.T, 2)]
        )

    def make_sketch(self, by_importance):
        n_weights = 1 if self.n_classes == 2 else self.n_classes
        rates = np.full(n_weights, 0.2 / n_weights) if by_importance else None
        return Sketch(np.ones(N_COLUMNS), rates, row_fraction=ROW_FRACTION)

    def compute_sums(self, backend, sketch, start=0, stop=None, row_indices=None):
        """Return the loss with its gradient, and the Gram matrices."""
        family = codes.BINOMIAL if self.n_classes == 2 else codes.MULTINOMIAL
        weight = self.weight if row_indices is None else self.weight[row_indices]
        model = family, self.n_classes - 1, np.zeros(N_COLUMNS)
        rows = backend.Rows(self.X, self.y, weight, None, *model, row_indices)
        sums = rows.compute_derivatives(
            self.theta.ravel(), sketch, start, stop or self.n_rows
        )
        derivatives, grams = np.split(sums, [1 + self.theta.size])
        return derivatives, grams.reshape(self.exact_grams.shape)

    def measure_error(self, grams):
        """Return the maximum error of ``grams``, relative to the exact diagonals."""
        roots = np.sqrt(self.exact_grams.diagonal(axis1=1, axis2=2))
        errors = (grams - self.exact_grams) / roots[:, :, None] / roots[:, None, :]
        return np.abs(errors).max()


@each_backend
@each_family
@each_sampling
def test_a_sketch_is_close_and_leaves_the_gradient_exact(
    backend, n_classes, by_importance
):
    problem = Problem(100_000, n_classes)
    expected, _ = problem.compute_sums(backend, EXACT)
    actual, grams = problem.compute_sums(backend, problem.make_sketch(by_importance))
    assert_allclose(actual, expected, rtol=1e-12)
    assert 1e-4 < problem.measure_error(grams) < 0.05


@each_backend
@each_family
@each_sampling
def test_a_sketch_is_unbiased_over_row_orders(backend, n_classes, by_importance):
    """The sample size is deterministic: one run more or less is a bias of 0.4%."""
    problem, rng = Problem(16_384, n_classes), np.random.default_rng(1)
    sketch = problem.make_sketch(by_importance)
    estimates = [
        problem.compute_sums(backend, sketch, row_indices=rng.permutation(16_384))[1]
        for _ in range(400)
    ]
    assert np.median([problem.measure_error(grams) for grams in estimates]) > 0.02
    assert problem.measure_error(np.mean(estimates, axis=0)) < 0.01


@each_backend
@each_family
@each_sampling
def test_the_sample_does_not_depend_on_the_chunks(backend, n_classes, by_importance):
    problem = Problem(3000, n_classes)
    sketch = problem.make_sketch(by_importance)
    actual = sum(
        problem.compute_sums(backend, sketch, start, stop)[1]
        for start, stop in pairwise([0, 1, 7, 530, 1024, 2999, 3000])
    )
    assert_allclose(actual, problem.compute_sums(backend, sketch)[1], 1e-10, 1e-10)


@each_family
@each_sampling
def test_the_reference_does_not_sample(n_classes, by_importance):
    problem, reference = Problem(100, n_classes), backends.load_backend("reference")
    _, grams = problem.compute_sums(reference, problem.make_sketch(by_importance))
    assert problem.measure_error(grams) < 1e-13
