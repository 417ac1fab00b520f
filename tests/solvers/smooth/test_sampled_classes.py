"""The solver for many classes, against a duality gap that NumPy computes."""

from types import SimpleNamespace
from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, special
from sklearn.base import clone

import fastlogit as fl
from fastlogit.datasets.class_sample import (
    allocate_class_sample,
    multiply_sampled_hessian,
)
from fastlogit.datasets.in_memory import InMemoryDataset
from fastlogit.datasets.sparse_sample import SparseSample
from fastlogit.datasets.training_data import TrainingData
from fastlogit.families import Multinomial
from fastlogit.matrices import SplitMatrix, wrap_matrix
from fastlogit.solvers import tuning
from fastlogit.solvers.hessian.class_preconditioners import ClassFactors
from fastlogit.solvers.objective import Objective
from fastlogit.validation.settings import check_engine

LAYOUTS = [np.asarray, np.float32, np.asfortranarray, pd.DataFrame, np.int16]
LAYOUTS += [np.float16]


@pytest.fixture(autouse=True)
def sample_small_problems(monkeypatch):
    monkeypatch.setattr(tuning, "MIN_SAMPLED_SIZE", 0)
    monkeypatch.setattr(tuning, "MIN_SAMPLED_SPARSE_COLUMNS", 0)


def simulate(n=2003, d=67, class_count=41):
    """Return small integers, which every layout holds, in long-tailed classes."""
    rng = np.random.default_rng(0)
    y = rng.permutation(np.r_[:class_count, rng.zipf(1.3, n - class_count)])
    y %= class_count
    X = rng.normal(size=(class_count, d))[y] / 3 + rng.normal(size=(n, d)) + 5
    return np.round(X), y


def simulate_text(n=3001, d=2500, class_count=12):
    """Return sparse rows of length 1, whose words depend on the class."""
    rng = np.random.default_rng(0)
    y = rng.zipf(1.3, n) % class_count
    words = rng.zipf(1.2, (n, 9)) + 97 * y[:, None] * (rng.random((n, 9)) < 0.3)
    rows = np.repeat(np.arange(n), 9)
    X = sparse.csr_array((rng.random(9 * n), (rows, words.ravel() % d)), (n, d))
    return sparse.csr_array(X / np.sqrt((X * X).sum(axis=1))[:, None]), y


def compute_relative_gap(X, y, fit, ridge, weight=1.0, offset=0.0):
    """Return the duality gap; the intercepts' gradient must be negligible."""
    scores = X @ fit.coef.T + fit.intercept + offset
    residuals = special.softmax(scores, axis=1) - np.eye(scores.shape[1])[y]
    residuals *= np.c_[weight * np.ones(len(y))]
    losses = special.logsumexp(scores, axis=1) - scores[np.arange(len(y)), y]
    if fit.intercept.any():
        assert abs(residuals.sum(axis=0)).max() < 1e-2
    gradient = residuals.T @ X + ridge * fit.coef
    if fit.intercept.any():
        gradient -= np.outer(residuals.sum(axis=0), X.mean(axis=0))
    value = (weight * losses).sum() + (ridge * fit.coef**2).sum() / 2
    return (gradient**2 / ridge).sum() / 2 / value


def list_solvers(fit):
    return [attempt.solver for attempt in fit.solver_report.attempts]


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_the_optimum_is_certified(layout, fit_intercept):
    X, y = simulate()
    fit = fl.fit_glm(layout(X), y, "multinomial", alpha=30, fit_intercept=fit_intercept)
    assert fit.converged
    assert list_solvers(fit) == ["sampled_classes"]
    assert compute_relative_gap(X, y, fit, 30) < 2e-8


def test_weights_offsets_penalty_factors_and_threads():
    X, y = simulate()
    rng = np.random.default_rng(1)
    weight = np.where(np.bincount(y)[y] > 9, rng.integers(3, size=len(y)), 1)
    offset, factors = rng.normal(size=(len(y), 41)) / 3, rng.uniform(10, 90, 67)
    options = {"sample_weight": weight, "offset": offset, "penalty_factor": factors}
    fit, threaded = (
        fl.fit_glm(X, y, "multinomial", alpha=1, n_threads=count, **options)
        for count in (1, 3)
    )
    assert list_solvers(fit) == ["sampled_classes"]
    assert compute_relative_gap(X, y, fit, factors, weight, offset) < 2e-8
    assert_array_equal(fit.coef, threaded.coef)


def test_a_column_in_huge_units_is_left_to_other_solvers():
    X, y = simulate(700, 64, 8)
    X[:, 0] *= 1e9
    fit = fl.fit_glm(X, y, "multinomial", alpha=30)
    expected = fl.fit_glm(X, y, "multinomial", alpha=30, solver="irls")
    assert fit.converged
    assert_allclose(X @ fit.coef.T, X @ expected.coef.T, atol=1e-2)


def test_a_missing_value_is_named():
    X, y = simulate()
    X[1500, 3] = np.nan
    with pytest.raises(ValueError, match="column 3, row 1500"):
        fl.fit_glm(X, y, "multinomial", alpha=1)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("alpha", [0.01, 3])
def test_sparse_text_is_certified(dtype, fit_intercept, alpha):
    X, y = simulate_text()
    X, weight = X.astype(dtype), np.arange(len(y)) % 3
    options = {"alpha": alpha, "fit_intercept": fit_intercept, "sample_weight": weight}
    fit, threaded = (
        fl.fit_glm(X, y, "multinomial", n_threads=count, **options) for count in (1, 3)
    )
    assert list_solvers(fit) == ["sampled_classes"]
    assert compute_relative_gap(X.astype(float), y, fit, alpha, weight) < 2e-8
    assert_array_equal(fit.coef, threaded.coef)


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("unit", [1, 300])
def test_class_factors_reach_the_optimum(unit, fit_intercept, monkeypatch):
    monkeypatch.setattr(tuning, "FACTORS_BREAK_EVEN", -1)
    X, y = simulate(9001, 64, 8)
    X = (X - 5) * unit
    with patch.object(
        ClassFactors, "solve", autospec=True, side_effect=ClassFactors.solve
    ) as solve:
        fit = fl.fit_glm(X, y, "multinomial", alpha=0.1, fit_intercept=fit_intercept)
    assert solve.called
    assert list_solvers(fit) == ["sampled_classes"]
    assert compute_relative_gap(X, y, fit, 0.1) < 2e-8


@pytest.mark.parametrize("create_problem", [simulate, simulate_text])
def test_outlying_rows_are_sampled(create_problem):
    X, y = create_problem()
    X = X if sparse.issparse(X) else X - 5
    X = sparse.diags_array(np.where(np.arange(len(y)) < 3, 30.0, 1)) @ X
    fit = fl.fit_glm(X, y, "multinomial", alpha=10)
    assert list_solvers(fit) == ["sampled_classes"]
    assert compute_relative_gap(X, y, fit, 10) < 2e-8


def test_a_warm_start_far_from_the_optimum_needs_no_other_solver():
    X, y = simulate()
    model = fl.LogisticRegression(0.1, warm_start=True).fit(X, y)
    attempts = model.set_params(alpha=1000).fit(X, y).solver_report_.attempts
    assert [attempt.solver for attempt in attempts] == ["sampled_classes"]


def test_a_basis_is_expanded_for_the_sampled_rows():
    X, y = simulate(3001, 11, 9)
    model = fl.LogisticRegression(30, basis=fl.Polynomial(2)).fit(X - 5, y)
    expected = clone(model).set_params(solver="irls").fit(X - 5, y)
    assert model.solver_report_.attempts[-1].solver == "sampled_classes"
    assert_allclose(model.coef_, expected.coef_, atol=1e-3)


@pytest.mark.parametrize("create_problem", [simulate, simulate_text])
def test_every_penalty_of_a_path_is_certified(create_problem, monkeypatch):
    monkeypatch.setattr(tuning, "MAX_LASSO_GRAM_SIZE", 100)
    (X, y), alphas = create_problem(), [300, 100, 30, 30, 10, 3, 2.9, 0.5]
    path = fl.regularization_path(X, y, "multinomial", l1_ratio=0, alphas=alphas)
    assert path.solver_reports[-1].attempts[0].solver == "sampled_classes"
    for alpha, coef, intercept in zip(alphas, path.coef, path.intercept, strict=True):
        fit = SimpleNamespace(coef=coef, intercept=intercept)
        assert compute_relative_gap(X, y, fit, alpha) < 2e-8


def draw_sample(X, y, rate):
    """Return the dataset, its sample at a random theta, [1, X], p and dense weights."""
    count, rng = y.max() + 1, np.random.default_rng(2)
    is_sparse = sparse.issparse(X)
    matrix = SplitMatrix.from_scipy(X) if is_sparse else wrap_matrix(X)
    engine, centre = (
        check_engine("auto", None),
        np.full(X.shape[1], 5.0 * (not is_sparse)),
    )
    data = InMemoryDataset(TrainingData(matrix, y), Multinomial(count), engine, centre)
    theta = rng.normal(size=(count - 1, 1 + data.d)) / 5
    sample = allocate_class_sample(data, np.ones(data.d))
    sample.rates[:] = rate * rng.uniform(0.5, 2, count)
    data.compute_gradient(theta.ravel(), not is_sparse, sample)
    q = np.zeros((len(y), count))
    for row, classes, weights, length in zip(q, *sample[:3], strict=True):
        row[classes[:length]] = weights[:length]
    Z = np.c_[np.ones(len(y)), X.toarray() if is_sparse else X - centre]
    p = special.softmax(np.c_[np.zeros(len(y)), Z @ theta.T], axis=1)
    return data, sample, Z, p, q


def multiply_by_formula(Z, q, vector):
    scores, totals = Z @ vector.T, q.sum(axis=1, keepdims=True) + 1e-300
    return (q * (scores - (q * scores).sum(axis=1, keepdims=True) / totals)).T @ Z


@pytest.mark.parametrize("rate", [0.3, 5, 1e9])
def test_the_sampled_hessian_is_nearly_unbiased(rate):
    _, _, Z, p, q = draw_sample(*simulate(20_000, 64, 15), rate)
    vector = np.random.default_rng(3).normal(size=(15, 65))
    sampled, exact = (
        (multiply_by_formula(Z, w, vector) * vector).sum() for w in (q, p)
    )
    assert sampled == pytest.approx(exact, rel=0.1)


@pytest.mark.parametrize("d", [64, 79, 80])
@pytest.mark.parametrize("layout", [np.float32, np.float16, np.asfortranarray])
def test_the_dense_product_equals_its_formula(d, layout):
    X, y = simulate(203, d)
    data, sample, Z, _, q = draw_sample(layout(X), y, 1)
    assert 0 < (sample.counts == 0).mean() < 1
    vector = np.random.default_rng(3).normal(size=(41, 1 + d))
    product = multiply_sampled_hessian(data, sample, vector)[0]
    assert_allclose(product, multiply_by_formula(Z, q, vector), atol=1e-3)


def test_the_sparse_product_and_diagonal_equal_their_formulas():
    data, sample, Z, _, q = draw_sample(*simulate_text(400, 300), 2)
    rows, vector = (
        SparseSample(data, sample),
        np.random.default_rng(3).random((12, 301)),
    )
    indices = np.repeat(np.arange(12), np.diff(rows.layout.indptr)), rows.layout.columns
    expected = multiply_by_formula(Z, q, vector)
    product = rows.multiply(vector[indices], np.full(301, 0.5))
    assert_allclose(product, (expected + 0.5 * vector)[indices], atol=1e-4)
    expected[indices] = 0
    assert not expected.any()
    weights = q * (1 - q / (q.sum(axis=1, keepdims=True) + 1e-300))
    assert_allclose(rows.sums, (weights.T @ Z)[indices], rtol=1e-5)
    assert_allclose(rows.squares, (weights.T @ Z**2)[indices], rtol=1e-5)


def test_class_factors_solve_each_block(monkeypatch):
    monkeypatch.setattr(tuning, "FACTOR_ROWS_PER_COLUMN", 10**9)  # keep every row
    monkeypatch.setattr(tuning, "MAX_FACTORS_MEMORY", 100)
    data, sample, Z, _, q = draw_sample(*simulate(500, 67, 8), 10)
    ridge, gradient = np.append(0, np.full(67, 2.0)), np.eye(8, 68) + 1
    step = ClassFactors(Objective(data, ridge, True), sample).solve(gradient)
    weights = q * (1 - q / (q.sum(axis=1, keepdims=True) + 1e-300))
    for k in range(8):
        block = Z.T @ (weights[:, k, None] * Z) + np.diag(ridge)
        assert_allclose(block @ step[k], gradient[k], atol=1e-3)
