"""Exactly the columns that earlier ones determine are aliased, at any width."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracle import distance, simulate
from scipy import sparse

import fastlogit as fl

row_counts = pytest.mark.parametrize("n", [60, 200_000])


def test_columns_of_zeros_are_only_aliased():
    fit = fl.fit_glm(np.zeros((4, 2)), [0, 1, 1, 1])
    assert fit.converged
    assert fit.aliased.all()


@row_counts
@pytest.mark.parametrize("n_classes", [2, 3])
def test_later_aliased_columns_get_zero(n, n_classes):
    X, y = simulate(n, 3, n_classes)
    dummy = X[:, 2] > 0
    X = np.c_[
        X[:, :2], X[:, 0] - 3 * X[:, 1], dummy, np.full(n, 7.1), ~dummy, np.zeros(n)
    ]
    with pytest.warns(fl.CollinearityWarning, match="column 2, column 4"):
        model = fl.LogisticRegression(0).fit(X, y)
    assert model.converged_
    assert_array_equal(np.flatnonzero(model.aliased_), [2, 4, 5, 6])
    assert not model.coef_[:, model.aliased_].any()
    assert distance(model, X, y) < 1e-3


def test_rounding_does_not_make_a_column_independent():
    X, y = simulate(500, 2)
    time = 1.7e9 + 20 * X[:, 0]
    X = np.c_[time, X[:, 1], time + X[:, 1], np.where(y, 0.3, 0.1 + 0.2)]
    assert_array_equal(fl.fit_glm(X, y).aliased, [False, False, True, True])


@row_counts
def test_ridge_shares_a_coefficient_between_copies(n):
    X, y = simulate(n, 2)
    model = fl.LogisticRegression().fit(1000 * X[:, [0, 1, 0]], y)
    assert not model.aliased_.any()
    assert_allclose(model.coef_[0, 0], model.coef_[0, 2], rtol=1e-3)


def test_float32_columns_that_differ_by_rounding_alone():
    X, y = simulate(500, 2)
    X = np.c_[X, X.sum(axis=1)].astype(np.float32)
    assert_array_equal(fl.fit_glm(X, y).aliased, [False, False, True])


def find_dependent_columns(X, fit_intercept=True):
    """Return the mask of the columns in the span of earlier ones, by Gram-Schmidt."""
    Q, is_dependent = np.full((len(X), int(fit_intercept)), len(X) ** -0.5), []
    for column in X.T:
        residual = column - Q @ (column @ Q)
        residual -= Q @ (residual @ Q)
        norm = np.linalg.norm(residual)
        is_dependent.append(norm <= 1e-9 * np.linalg.norm(column))
        if not is_dependent[-1]:
            Q = np.c_[Q, residual / norm]
    return np.array(is_dependent)


def encode_one_hot(codes):
    return sparse.eye_array(codes.max() + 1).tocsr()[codes]


def list_aliased_terms(fit):
    return [fit.term_names[j] for j in np.flatnonzero(fit.aliased)]


def assert_least_squares(fit, Z, y):
    """Assert that the residuals of `fit` are orthogonal to 1 and to the columns `Z`."""
    assert fit.converged, fit.solver_report
    assert not fit.coef[fit.aliased].any()
    residuals = y - Z @ fit.coef - fit.intercept
    assert abs(residuals.sum()) < 1e-3 * len(y) ** 0.5
    assert (abs(residuals @ Z) <= 1e-3 * np.sqrt((Z**2).sum(axis=0))).all()


@pytest.mark.parametrize("fit_intercept", [False, True])
@pytest.mark.parametrize(
    ("n", "d", "density"),
    [(30, 50, 1), (100, 3000, 1), (100, 6500, 1), (200, 600, 0.01), (150, 7000, 0.002)],
)
def test_more_columns_than_rows(n, d, density, fit_intercept):
    rng = np.random.default_rng(d)
    X = rng.normal(size=(n, d)) * (rng.random((n, d)) < density)
    X[:, 5], X[:, 9], y = X[:, 1] - X[:, 2], 0, rng.normal(size=n)
    Z = X if density == 1 else sparse.csr_array(X)
    fit = fl.fit_glm(Z, y, "gaussian", fit_intercept=fit_intercept)
    assert_array_equal(fit.aliased, find_dependent_columns(X, fit_intercept))
    assert fit.converged
    assert_allclose((X.T @ (y - X @ fit.coef - fit.intercept)), 0, atol=1e-6)


@pytest.mark.parametrize("n_levels", [50, 6000, 13_000])
@pytest.mark.parametrize("is_factor_first", [False, True])
def test_column_that_is_constant_within_levels(is_factor_first, n_levels):
    rng, codes = np.random.default_rng(0), np.arange(3 * n_levels) % n_levels
    x, y = rng.normal(size=(2, len(codes)))
    constant = rng.normal(size=n_levels)[codes]
    frame = pd.DataFrame({"constant": constant, "x": x, "level": pd.Categorical(codes)})
    blocks = [constant[:, None], x[:, None], encode_one_hot(codes)[:, 1:]]
    order = slice(None, None, -1 if is_factor_first else 1)
    fit = fl.fit_glm(frame.iloc[:, order], y, "gaussian")
    assert list_aliased_terms(fit) == fit.term_names[-1:]
    assert_least_squares(fit, sparse.hstack(blocks[order], "csr"), y)


@pytest.mark.parametrize("n_levels", [60, 6600])
@pytest.mark.parametrize("is_coarse_first", [False, True])
def test_nested_factors(is_coarse_first, n_levels):
    """The coarse factor is aliased, or else the last fine level in each of its own."""
    fine = np.arange(3 * n_levels) % n_levels
    coarse, y = (
        fine // (n_levels // 20),
        np.random.default_rng(0).normal(size=len(fine)),
    )
    factors = [coarse, fine] if is_coarse_first else [fine, coarse]
    frame = pd.DataFrame(dict(zip("ab", map(pd.Categorical, factors), strict=True)))
    fit = fl.fit_glm(frame, y, "gaussian")
    last_levels = np.arange(2, 21) * (n_levels // 20) - 1
    expected = 18 + last_levels if is_coarse_first else n_levels - 1 + np.arange(19)
    assert_array_equal(np.flatnonzero(fit.aliased), expected)
    Z = sparse.hstack([encode_one_hot(codes)[:, 1:] for codes in factors], "csr")
    assert_least_squares(fit, Z, y)


@pytest.mark.parametrize("sizes", [(30, 5, 3), (6500, 40, 3), (7, 6500)], ids=str)
def test_one_hot_matrix_loses_the_last_level_of_each_factor(sizes):
    rng, n = np.random.default_rng(0), 4 * max(sizes)
    blocks = [encode_one_hot(rng.permutation(n) % size) for size in sizes]
    X, y = sparse.hstack(blocks, "csr"), rng.normal(size=n)
    fit = fl.fit_glm(X, y, "gaussian")
    assert_array_equal(np.flatnonzero(fit.aliased), np.cumsum(sizes) - 1)
    assert_least_squares(fit, X, y)


@pytest.mark.parametrize("n_components", [1, 3])
@pytest.mark.parametrize("n_levels", [60, 3600])
def test_crossed_factors(n_levels, n_components):
    """Each connected component without the reference levels loses its last term."""
    rng, size = np.random.default_rng(0), n_levels // n_components
    first = np.arange(8 * n_levels) % n_levels
    second = first // size * size
    for component in range(n_components):
        second[first // size == component] += rng.permutation(8 * size) % size
    frame = pd.DataFrame({"a": pd.Categorical(first), "b": pd.Categorical(second)})
    y = rng.normal(size=len(first))
    fit = fl.fit_glm(frame, y, "gaussian")
    expected = n_levels - 3 + size * np.arange(2, n_components + 1)
    assert_array_equal(np.flatnonzero(fit.aliased), expected)
    Z = sparse.hstack([encode_one_hot(c)[:, 1:] for c in (first, second)], "csr")
    assert_least_squares(fit, Z, y)


def test_wide_multinomial():
    """There are 7,000 parameters, and the columns 3 and 700 are aliased."""
    rng, n, d, n_classes = np.random.default_rng(0), 12_000, 700, 11
    X = sparse.random_array((n, d), density=0.02, rng=rng, format="csc")
    X = sparse.hstack([X[:, :3], X[:, [1]], X[:, 4:], X[:, [5]] - X[:, [650]]], "csr")
    fit = fl.fit_glm(X, rng.integers(n_classes, size=n), "multinomial")
    assert fit.converged, fit.solver_report
    assert_array_equal(np.flatnonzero(fit.aliased), [3, 700])
    assert not fit.coef[:, fit.aliased].any()


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_crossed_factors_beyond_the_factor_size_limit(family):
    rng, n_levels = np.random.default_rng(0), 12_500
    blocks = [encode_one_hot(rng.permutation(6 * n_levels) % n_levels) for _ in "ab"]
    y = 1 + rng.poisson(2, 6 * n_levels)
    fit = fl.fit_glm(sparse.hstack(blocks, "csr"), y, family)
    assert fit.converged, fit.solver_report
    assert_array_equal(np.flatnonzero(fit.aliased), [n_levels - 1, 2 * n_levels - 1])
