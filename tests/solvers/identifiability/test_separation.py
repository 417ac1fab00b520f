"""Exactly the columns without a finite estimate are separated, at any width."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracle import distance, labels, simulate

import fastlogit as fl

row_counts = pytest.mark.parametrize("n", [60, 200_000])


@row_counts
def test_complete_separation(n):
    X, _ = simulate(n, 3)
    y = X[:, 0] + X[:, 1] > 0.2
    with pytest.warns(fl.SeparationWarning, match="column 0, column 1"):
        model = fl.LogisticRegression(0).fit(X, y)
    assert not model.converged_
    assert_allclose(model.predict_proba(X)[:, 1], y, atol=1e-8)


@row_counts
@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("common_value", [0, 1])
def test_a_dummy_that_never_meets_a_class(n, n_classes, common_value):
    X, y = simulate(n, 4, n_classes)
    X[:, 2] = common_value
    X[np.flatnonzero(y > 0)[:12], 2] = 1 - common_value
    fit = fl.fit_glm(X, y, "binomial" if n_classes == 2 else "multinomial")
    assert fit.status == "separated"
    assert_array_equal(fit.separated, [False, False, True, False])


def test_a_warm_start_from_a_separated_fit_is_still_separated():
    X, y = simulate(100, 2)
    X[:, 1] = (y == 1) & (np.arange(100) < 20)
    first = fl.fit_glm(X, y)
    restarted = fl.fit_glm(X, y, start=(first.coef, first.intercept))
    assert first.status == restarted.status == "separated"


def test_a_tiny_penalty_makes_the_estimate_finite():
    X, _ = simulate(100, 3)
    y = X[:, 0] > 0
    model = fl.LogisticRegression(1e-10).fit(X, y)
    assert model.converged_
    assert distance(model, X, y) < 1e-9


@pytest.mark.parametrize("n_levels", [40, 2500, 7000])
@pytest.mark.parametrize("family", ["binomial", "poisson"])
def test_exactly_the_separated_levels_are_named(family, n_levels):
    rng, codes = np.random.default_rng(0), np.arange(6 * n_levels) % n_levels
    x = rng.normal(size=len(codes))
    y = labels(rng, x / 2)
    y[: 2 * n_levels] = np.repeat([0, 1], n_levels)  # every level has both values
    low, high = np.split(1 + rng.choice(n_levels - 1, 10, replace=False), 2)
    y[np.isin(codes, low)], y[np.isin(codes, high)] = 0, 1
    fit = fl.fit_glm(pd.DataFrame({"x": x, "level": pd.Categorical(codes)}), y, family)
    assert fit.status == "separated"
    assert not fit.aliased.any()
    expected = np.append(low, high) if family == "binomial" else low
    assert_array_equal(np.flatnonzero(fit.separated), np.sort(expected))


@pytest.mark.parametrize("n", [50, 3000, 20_000])
@pytest.mark.parametrize("has_zeros", [False, True])
def test_id_column_under_poisson(has_zeros, n):
    """Each row has its own parameter, which is infinite if its count is 0."""
    y = np.random.default_rng(0).poisson(2, n) + (not has_zeros)
    y[0] = 1  # the reference level
    fit = fl.fit_glm(pd.DataFrame({"id": pd.Categorical(np.arange(n))}), y, "poisson")
    assert fit.status == ("separated" if has_zeros else "converged")
    assert not fit.aliased.any()
    assert_array_equal(fit.separated, y[1:] == 0)
    assert_allclose(np.exp(fit.intercept + np.append(0, fit.coef)), y, 1e-3, 1e-6)


@pytest.mark.parametrize("n", [50, 7000])
def test_id_column_before_a_numeric_column(n):
    rng = np.random.default_rng(0)
    y = rng.poisson(2, n) + (np.arange(n) == 0)
    frame = pd.DataFrame({"id": pd.Categorical(np.arange(n)), "x": rng.normal(size=n)})
    fit = fl.fit_glm(frame, y, "poisson")
    assert_array_equal(np.flatnonzero(fit.aliased), [n - 1])
    assert_array_equal(fit.separated, np.append(y[1:] == 0, False))


def test_wide_multinomial():
    """There are 6,500 parameters, and three levels never meet the class 4."""
    n_levels, n_classes = 650, 11
    codes = np.arange(2 * n_classes * n_levels) % n_levels
    y = np.random.default_rng(0).integers(n_classes, size=len(codes))
    y[: n_classes * n_levels] = np.repeat(np.arange(n_classes), n_levels)
    y[np.isin(codes, [7, 300, 649]) & (y == 4)] = 5
    fit = fl.fit_glm(pd.DataFrame({"level": pd.Categorical(codes)}), y, "multinomial")
    assert fit.status == "separated"
    assert_array_equal(np.flatnonzero(fit.separated), [6, 299, 648])


def test_complete_separation_of_twenty_classes():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1000, 10))
    y = (X @ rng.normal(size=(10, 20))).argmax(axis=1)
    with pytest.warns(fl.SeparationWarning):
        model = fl.LogisticRegression(0).fit(X, y)
    assert_allclose(model.predict_proba(X), y[:, None] == model.classes_, atol=1e-6)


@pytest.mark.parametrize("link", ["log", "inverse"])
@pytest.mark.parametrize("n_levels", [30, 7000])
@pytest.mark.parametrize("rows_per_level", [1, 3])
def test_gamma_is_never_separated(rows_per_level, n_levels, link):
    """The fitted mean of a level is that of its rows, however small it is."""
    rng = np.random.default_rng(0)
    y = rng.gamma(2, size=(rows_per_level, n_levels))
    y[:, 1:4] *= [1e-9, 1e-5, 1e5]
    codes = np.arange(y.size) % n_levels
    frame = pd.DataFrame({"level": pd.Categorical(codes)})
    fit = fl.fit_glm(frame, y.ravel(), "gamma", link)
    assert not fit.separated.any()
    assert fit.converged, fit.solver_report
    eta = fit.intercept + np.append(0, fit.coef)
    assert_allclose(np.exp(eta) if link == "log" else 1 / eta, y.mean(axis=0), 1e-3)
