"""Fits and factors keep their digits on columns that are almost aliased."""

from fractions import Fraction
from math import comb

import numpy as np
import pytest
from extended_precision import LONG, NewtonOracle, compute_inverse_factor
from numpy.testing import assert_allclose, assert_array_equal
from optimality import build_problem
from oracle import labels

import fastlogit as fl
from fastlogit.solvers import tuning
from fastlogit.solvers.hessian.exact import ExactFactor


class GramOperator:
    """A'A, as `ExactFactor` takes it."""

    def __init__(self, A):
        self.A = A

    def assemble(self):
        return self.A.T @ self.A

    def multiply(self, vectors):
        return vectors @ self.A.T @ self.A

    def compute_rounding_floor(self, diagonal, assume_float64):
        return tuning.FLOAT64_ROUNDING_FLOOR * diagonal


def build_kahan_columns(size, cosine):
    """Return Kahan's matrix, rotated: its pivots hide its smallest singular value."""
    triangle = np.eye(size) - cosine * np.triu(np.ones((size, size)), 1)
    triangle *= (1 - cosine**2) ** (np.arange(size)[:, None] / 2)
    Q = np.linalg.qr(np.random.default_rng(size).normal(size=(3 * size, size)))[0]
    return Q @ triangle


@pytest.mark.parametrize(
    ("size", "cosine"), [(10, 0.3), (30, 0.3), (60, 0.3), (100, 0.2), (16, 0.8)]
)
def test_factor_of_a_kahan_matrix(size, cosine):
    A = build_kahan_columns(size, cosine)
    factor = ExactFactor(GramOperator(A), np.zeros(size, bool))
    assert not factor.dropped.any()
    root = factor.compute_inverse_root()
    Q = (A.astype(LONG) @ root).astype(float)
    error = np.linalg.norm(Q.T @ Q - np.eye(size), 2)
    assert error < max(1e-7, 1e-14 * np.linalg.cond(A))
    assert error < factor.rounding_error
    T = compute_inverse_factor(A.astype(LONG))
    assert_allclose((root**2).sum(axis=1), (T**2).sum(axis=1).astype(float), 1e-6)
    expected = -2 * float(np.log(T.diagonal()).sum())
    assert_allclose(factor.compute_log_determinant(), expected, atol=1e-6)
    gradient = np.random.default_rng(0).normal(size=size)
    assert_allclose(factor.solve(gradient), (T @ (gradient @ T)).astype(float), 1e-5)


def test_factor_drops_the_later_dependent_columns_only():
    A = build_kahan_columns(50, 0.3)
    A = np.c_[A[:, :20], A[:, 3] - A[:, 7], A[:, 20:], A[:, 45], 0 * A[:, 0]]
    factor = ExactFactor(GramOperator(A), np.zeros(53, bool))
    assert_array_equal(np.flatnonzero(factor.dropped), [20, 51, 52])


def solve_least_squares_exactly(X, y):
    """Return the parameters and their standard errors, by rational arithmetic."""
    to_fractions = np.vectorize(Fraction, [object])
    Z, y = to_fractions(np.c_[np.ones(len(X)), X]), to_fractions(y)
    size = Z.shape[1]
    table = np.c_[Z.T @ Z, to_fractions(np.eye(size))]
    for j in range(size):
        pivot_row = table[j] / table[j, j]
        table -= np.outer(table[:, j], pivot_row)
        table[j] = pivot_row
    theta = table[:, size:] @ (y @ Z)
    variance = ((y - Z @ theta) ** 2).sum() / (len(y) - size)
    variances = (variance * table[:, size:].diagonal()).astype(float)
    return theta.astype(float), np.sqrt(variances)


def fit_polynomial(interface, X, y, family):
    """Return the parameters and their standard errors, through `interface`."""
    if interface == "GLM":
        model = fl.GLM(family).fit(X, y)
        assert model.converged_
        assert_allclose(model.leverage(X).sum(), 1 + X.shape[1], 1e-6)
        return model.params_, model.std_err_
    if interface == "groups":
        groups = np.repeat([0, 1], len(y))
        result = fl.fit_many(np.r_[X, X], np.r_[y, y], family, groups=groups)
    else:
        result = fl.fit_many(X, np.c_[y, y], family)
    assert result.converged.all()
    assert not result.aliased.any()
    return np.append(result.intercept[1], result.coef[1]), result.std_err[1]


interfaces = pytest.mark.parametrize("interface", ["GLM", "groups", "responses"])


@interfaces
@pytest.mark.parametrize("seed", range(2))
def test_polynomial_of_degree_ten(interface, seed):
    """The range, the size and the noise are those of NIST's Filip data."""
    rng = np.random.default_rng(seed)
    x = rng.uniform(-8.8, -3.1, 82)
    y = 0.85 + 0.06 * np.tanh(2 * x + 13) + 0.003 * rng.normal(size=82)
    X = x[:, None] ** np.arange(1, 11)
    theta, errors = fit_polynomial(interface, X, y, "gaussian")
    expected_theta, expected_errors = solve_least_squares_exactly(X, y)
    assert_allclose(theta, expected_theta, 1e-6)
    assert_allclose(errors, expected_errors, 1e-6)


@interfaces
@pytest.mark.parametrize("n", [400, 20_000])
@pytest.mark.parametrize("family", ["gaussian", "binomial", "poisson"])
def test_quintic_equals_its_centred_form(family, n, interface):
    """The fifth powers of the years 1450 to 1550 are exact in float64."""
    rng = np.random.default_rng(n)
    t = rng.integers(-50, 51, n).astype(float)
    eta = np.sin(t / 14)
    y = {
        "gaussian": rng.normal(eta),
        "binomial": labels(rng, eta),
        "poisson": rng.poisson(np.exp(eta)),
    }[family]
    powers = np.arange(1, 6)
    X = (t[:, None] + 1500) ** powers
    theta, errors = fit_polynomial(interface, X, y, family)

    oracle = NewtonOracle(build_problem(t[:, None] ** powers, y, family, 0))
    columns = np.ones(6, bool)
    centred = oracle.find_minimizer(np.zeros((1, 6), LONG), columns)
    losses, _, hessians = oracle.compute_row_terms(centred)
    root = compute_inverse_factor(oracle.compute_hessian_root(hessians, columns))
    dispersion = 2 * losses.sum() / (n - 6) if family == "gaussian" else 1
    expansion = np.array(
        [[comb(k, j) * LONG(-1500) ** (k - j) for k in range(6)] for j in range(6)]
    )
    expected_errors = np.sqrt(dispersion * ((expansion @ root) ** 2).sum(axis=1))
    assert (abs(theta - expansion @ centred[0]) < 1e-3 * expected_errors).all()
    assert_allclose(errors, expected_errors.astype(float), 1e-6)


@interfaces
@pytest.mark.parametrize("first_year", [1900, 1960])
@pytest.mark.parametrize("family", ["gaussian", "binomial"])
def test_quintic_in_the_calendar_year(family, first_year, interface):
    """From 1960, the last column's residual is 3 times the limit for aliasing."""
    rng = np.random.default_rng(0)
    year = rng.integers(first_year, 2021, 300).astype(float)
    eta = np.sin(year / 10)
    X = year[:, None] ** np.arange(1, 6)
    y = rng.normal(eta) if family == "gaussian" else labels(rng, eta)
    theta, errors = fit_polynomial(interface, X, y, family)
    if family == "gaussian":
        expected_theta, expected_errors = solve_least_squares_exactly(X, y)
    else:
        oracle, columns = NewtonOracle(build_problem(X, y, family, 0)), np.ones(6, bool)
        minimizer = oracle.find_minimizer(np.zeros((1, 6), LONG), columns)
        hessians = oracle.compute_row_terms(minimizer)[2]
        root = compute_inverse_factor(oracle.compute_hessian_root(hessians, columns))
        expected_theta, expected_errors = minimizer[0], np.sqrt((root**2).sum(axis=1))
    assert (abs(theta - expected_theta) < 1e-4 * expected_errors).all()
    assert_allclose(errors, expected_errors.astype(float), 1e-6)
