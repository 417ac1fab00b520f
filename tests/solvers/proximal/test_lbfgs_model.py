"""Proximal L-BFGS solves a large multinomial lasso, or hands it to another solver."""

from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from oracle import labels
from scipy.special import log_softmax

import fastlogit as fl
from fastlogit.solvers.proximal.kronecker_hessian import KroneckerHessian
from fastlogit.solvers.proximal.lbfgs_route import LBFGSRoute

N, D, K = 2000, 30, 24


def list_lbfgs_statuses(model):
    attempts = model.solver_report_.attempts
    return [item.status for item in attempts if item.solver == "proximal_lbfgs"]


def estimate_relative_excess(X, y, coef, intercept, l1, l2=0.0, weight=1.0, offset=0.0):
    """Return the relative decrease by a Newton step on the nonzeros and violators."""
    Z, weight = np.c_[np.ones(len(y)), X - X.mean(axis=0)], weight * np.ones(len(y))
    theta = np.c_[intercept, coef]
    l1, l2 = (np.append(0, strength * np.ones(D)) for strength in (l1, l2))
    log_p = log_softmax(X @ coef.T + intercept + offset, axis=1)
    p, is_observed = np.exp(log_p), y[:, None] == range(K)
    value = -weight @ log_p[is_observed] + (l1 * abs(theta) + l2 * theta**2 / 2).sum()
    gradient = ((p - is_observed).T * weight) @ Z + l2 * theta
    gradient += np.where(theta, l1 * np.sign(theta), np.clip(-gradient, -l1, l1))
    outer = (p[:, :, None] * Z[:, None]).reshape(len(y), -1)
    hessian = np.diag(np.tile(l2, K)) - (outer.T * weight) @ outer
    for k, block in enumerate(np.split(np.arange(theta.size), K)):
        hessian[np.ix_(block, block)] += (Z.T * weight * p[:, k]) @ Z
    free = np.flatnonzero((theta != 0) | (gradient != 0))
    roots = hessian.diagonal()[free] ** 0.5
    hessian = hessian[np.ix_(free, free)] / roots / roots[:, None]
    scaled_gradient = gradient.ravel()[free] / roots
    return (
        scaled_gradient
        @ np.linalg.solve(hessian + 1e-9 * np.eye(len(free)), scaled_gradient)
        / value
        / 2
    )


def generate_problem(signal=0.3):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(N, D)) + rng.normal(size=(N, 1))
    return rng, X, labels(rng, X @ rng.normal(size=(D, K)) * signal)


@pytest.mark.parametrize(
    "kind", ["standard", "strong", "unscaled", "rare", "weights", "offset", "mixed"]
)
def test_the_optimum_is_reached(kind):
    rng, X, y = generate_problem(1 if kind == "strong" else 0.3)
    arguments, l1_ratio, factors = {}, 1, np.ones(D)
    if kind == "unscaled":
        X = np.asfortranarray((X + 1e4) * 10 ** rng.uniform(-1, 4, D))
    if kind == "rare":
        X[:, :5] = 9 * (rng.random((N, 5)) < 0.02)
    if kind == "weights":
        arguments["sample_weight"] = rng.exponential(size=N) * (rng.random(N) < 0.9)
    if kind == "offset":
        arguments["offset"] = rng.normal(size=(N, K))
    if kind == "mixed":
        l1_ratio, factors[0] = 0.5, 0
    model = fl.LogisticRegression(2, l1_ratio=l1_ratio, penalty_factor=factors)
    with patch.object(LBFGSRoute, "estimate_alternative_cost", return_value=1e11):
        model.fit(X, y, **arguments)
    assert list_lbfgs_statuses(model) == ["converged"]
    penalty = 2 * l1_ratio * factors, 2 * (1 - l1_ratio) * factors
    row_arguments = arguments.get("sample_weight", 1), arguments.get("offset", 0)
    assert (
        estimate_relative_excess(
            X, y, model.coef_, model.intercept_, *penalty, *row_arguments
        )
        < 1e-8
    )


def test_an_easy_fit_with_a_constant_column_needs_no_hessian():
    _, X, y = generate_problem(0.1)
    model = fl.LogisticRegression(5, l1_ratio=1).fit(np.c_[X, np.ones(N)], y)
    assert list_lbfgs_statuses(model) == ["converged"]
    assert not model.coef_[:, -1].any()
    assert (
        estimate_relative_excess(X, y, model.coef_[:, :-1], model.intercept_, 5) < 1e-8
    )


def test_a_path(monkeypatch):
    (_, X, y), statuses, solve = generate_problem(), [], LBFGSRoute.solve

    def record_statuses(*arguments):
        for solution in solve(*arguments):
            statuses.append(solution.status)
            yield solution

    monkeypatch.setattr(LBFGSRoute, "solve", record_statuses)
    path = fl.regularization_path(X, y, "multinomial", alphas=[30, 10, 9, 3])
    assert statuses[-3:] == ["converged"] * 3
    for alpha, *fit in zip(path.alphas, path.coef, path.intercept, strict=True):
        assert estimate_relative_excess(X, y, *fit, alpha) < 1e-8


def test_no_intercept_and_a_small_tol():
    _, X, y = generate_problem()
    model = fl.LogisticRegression(5, l1_ratio=1, fit_intercept=False, tol=1e-7)
    with patch.object(LBFGSRoute, "estimate_alternative_cost", return_value=1e11):
        model.fit(X, y)
    gradient = (model.predict_proba(X) - (y[:, None] == range(K))).T @ X
    assert list_lbfgs_statuses(model) == ["converged"]
    assert not model.intercept_.any()
    assert_allclose(
        gradient[model.coef_ != 0], -5 * np.sign(model.coef_[model.coef_ != 0]), 1e-5
    )
    assert abs(gradient).max() < 5 + 1e-4


@pytest.mark.parametrize(("signal", "outlier"), [(10, 0), (0.3, 1e4)])
def test_another_solver_continues_after_a_stall(signal, outlier):
    _, X, y = generate_problem(signal)
    X[0, 0] += outlier
    model = fl.LogisticRegression(0.1, l1_ratio=1).fit(X, y)
    assert list_lbfgs_statuses(model) == ["stalled"]
    assert estimate_relative_excess(X, y, model.coef_, model.intercept_, 0.1) < 1e-8


def test_a_rare_column_that_excludes_most_classes():
    rng, X, y = generate_problem()
    X[:, 0] = rng.random(N) < 0.004
    model = fl.LogisticRegression(1e-4, l1_ratio=1).fit(X, y)
    assert estimate_relative_excess(X, y, model.coef_, model.intercept_, 1e-4) < 1e-8


def test_near_duplicates_use_the_exact_hessian():
    rng, X, y = generate_problem()
    X[:, 1] = X[:, 0] + 1e-4 * rng.normal(size=N)
    model = fl.LogisticRegression(2, l1_ratio=1).fit(X, y)
    assert not list_lbfgs_statuses(model)
    assert not (model.coef_[:, 0] * model.coef_[:, 1]).any()


def test_result_is_independent_of_the_thread_count():
    _, X, y = generate_problem()
    serial, parallel = (
        fl.LogisticRegression(2, l1_ratio=1, n_threads=k).fit(X, y) for k in (1, 3)
    )
    assert_array_equal(serial.coef_, parallel.coef_)


@settings(max_examples=20)
@given(rng=st.integers(0, 2**32).map(np.random.default_rng))
def test_the_model_ignores_a_shift_of_every_class(rng):
    means, diagonal = rng.normal(size=(4, 6)), rng.uniform(1, 9, (4, 6))
    means[:, 0] = 0
    model = KroneckerHessian(means, diagonal, (1 + np.eye(6)) / 2, 1)
    step = rng.normal(size=(4, 6))
    shifted = model.compute_rms_eta_change(step + rng.normal(size=6))
    assert_allclose(shifted, model.compute_rms_eta_change(step))
