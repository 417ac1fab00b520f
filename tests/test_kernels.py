"""The public kernels equal their formulas in NumPy, on every back end."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from oracle import simulate
from scipy import special, stats

from fastlogit import kernels

each_backend = pytest.mark.parametrize("backend", ["cython", "numba", "reference"])
rng = np.random.default_rng(0)
X, y = simulate(203, 5)
Z = np.column_stack([np.ones(len(X)), X])
w, offset, theta = rng.exponential(size=203), rng.normal(size=203), rng.normal(size=6)


@each_backend
def test_binomial(backend):
    arguments = X, y, theta[1:], theta[0]
    options = {"sample_weight": w, "offset": offset, "backend": backend}
    p = special.expit(Z @ theta + offset)
    gradient, information = Z.T @ (w * (y - p)), Z.T @ (Z * (w * p * (1 - p))[:, None])

    assert_allclose(
        kernels.log_likelihood(*arguments, **options), w @ stats.bernoulli.logpmf(y, p)
    )
    assert_allclose(kernels.gradient(*arguments, **options), gradient)
    assert_allclose(kernels.information(*arguments, **options), information)
    product = kernels.information_product(*arguments, vector=theta, **options)
    assert_allclose(product, information @ theta)
    coef, intercept = kernels.irls_step(*arguments, **options)
    assert_allclose([intercept, *coef], theta + np.linalg.solve(information, gradient))


@each_backend
def test_multinomial(backend):
    rng = np.random.default_rng(1)
    classes, offset = rng.integers(3, size=len(X)), rng.normal(size=(len(X), 3))
    theta, vector = rng.normal(size=(2, 3, 6))
    arguments = X, classes, theta[:, 1:], theta[:, 0]
    options = {
        "family": "multinomial",
        "sample_weight": w,
        "offset": offset,
        "backend": backend,
    }
    p = special.softmax(Z @ theta.T + offset, axis=1)
    eta_hessians = p[:, :, None] * (np.eye(3) - p[:, None, :])
    information = np.einsum("i,iab,ij,ik->ajbk", w, eta_hessians, Z, Z).reshape(18, 18)

    value, gradient = kernels.value_and_gradient(*arguments, **options)
    assert_allclose(value, w @ np.log(p[np.arange(len(X)), classes]))
    assert_allclose(gradient, ((np.eye(3)[classes] - p) * w[:, None]).T @ Z)
    assert_allclose(kernels.information(*arguments, **options), information)
    product = kernels.information_product(*arguments, vector=vector, **options)
    assert_allclose(product.ravel(), information @ vector.ravel())


@each_backend
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_weighted_least_squares(backend, fit_intercept):
    sqrt_weight = np.sqrt(w)
    design = Z * np.r_[fit_intercept, np.ones(5)]
    expected = np.linalg.lstsq(design * sqrt_weight[:, None], offset * sqrt_weight)[0]
    coef, intercept = kernels.weighted_least_squares(
        X, offset, w, fit_intercept=fit_intercept, backend=backend
    )
    assert_allclose([intercept, *coef], expected, atol=1e-13)


def test_least_squares_recovers_a_cubic_in_the_calendar_year():
    year = np.arange(1990.0, 2021.0)
    powers = np.column_stack([year, year**2, year**3])
    coef, intercept = kernels.weighted_least_squares(powers, (year - 2005) ** 3)
    assert_allclose(
        [intercept, *coef], [-(2005**3), 3 * 2005**2, -3 * 2005, 1], rtol=1e-8
    )


@each_backend
def test_pooled_covariance_ignores_a_huge_mean(backend):
    shifted = X + 1e9
    weights, means, covariance = kernels.pooled_covariance(
        shifted, y, w, backend=backend
    )
    groups = [(shifted[y == k] - 1e9, w[y == k]) for k in (0, 1)]
    scatter = sum(np.cov(rows.T, aweights=v, ddof=0) * v.sum() for rows, v in groups)
    assert_allclose(weights, [v.sum() for _, v in groups])
    assert_allclose(means - 1e9, [np.average(r, 0, v) for r, v in groups], atol=1e-5)
    assert_allclose(covariance, scatter / w.sum(), atol=1e-6)


def test_pooled_covariance_over_many_chunks_of_sorted_rows():
    X, y = simulate(100_003, 7, n_classes=4)
    X, y = X[np.argsort(y)], np.sort(y)
    _, means, covariance = kernels.pooled_covariance(X, y)
    assert_allclose(means, [X[y == k].mean(axis=0) for k in range(4)], atol=1e-13)
    assert_allclose(covariance, np.cov((X - means[y]).T, ddof=0), atol=1e-13)


@each_backend
def test_log_likelihood_in_the_far_tails(backend):
    for eta, label, expected in (1e5, 0, -1e5), (-1e5, 0, 0), (50, 1, -np.exp(-50)):
        value = kernels.log_likelihood([[1.0]] * 8, [label] * 8, [eta], backend=backend)
        assert_allclose(value, 8 * expected, rtol=1e-14)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((X, y, theta), "coef must have shape"),
        ((X, y + 1, theta[1:]), "y must be from 0 to 1"),
        ((X, y, theta[1:], np.nan), "intercept contains NaN"),
        ((np.where(X[7, 2] == X, np.nan, X), y, theta[1:]), "NaN.* column 2, row 7"),
    ],
)
@pytest.mark.parametrize(
    "kernel", [kernels.gradient, kernels.information, kernels.irls_step]
)
def test_bad_arguments(kernel, arguments, message):
    with pytest.raises(ValueError, match=message):
        kernel(*arguments)


def test_a_matrix_too_large_for_memory_is_rejected():
    wide = np.zeros((2, 1_000_000))
    with pytest.raises(ValueError, match=r"too wide.*information_product"):
        kernels.information(wide, [0, 1], wide[0])
