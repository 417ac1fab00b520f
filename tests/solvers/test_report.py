"""The report lists every solver that ran, and `verbose` does not change the route."""

from unittest.mock import patch

import pytest
from numpy.testing import assert_array_equal
from optimality import count_passes, list_solvers, simulate_near_dependence
from oracle import simulate
from scipy import sparse

import fastlogit as fl
from fastlogit.datasets.in_memory import InMemoryDataset
from fastlogit.solvers import dispatch


@pytest.mark.parametrize(
    "options",
    [{}, {"alpha": 1}, {"alpha": 5, "l1_ratio": 1}, {"firth": True}],
    ids=["unpenalised", "ridge", "lasso", "firth"],
)
@pytest.mark.parametrize(
    ("n", "d", "n_classes", "is_sparse"),
    [
        (200, 4, 2, False),
        (30_000, 20, 2, False),
        (2000, 20, 6, False),
        (3000, 150, 2, True),
    ],
)
def test_verbose_changes_nothing(n, d, n_classes, is_sparse, options, capsys):
    X, y = simulate(n, d, n_classes)
    X = sparse.csr_array(X * (X > 1.5)) if is_sparse else X
    family = "binomial" if n_classes == 2 else "multinomial"
    quiet = fl.fit_glm(X, y, family, **options)
    assert not capsys.readouterr().out
    verbose = fl.fit_glm(X, y, family, verbose=1, **options)
    assert capsys.readouterr().out
    assert_array_equal(verbose.coef, quiet.coef)
    assert_array_equal(verbose.intercept, quiet.intercept)
    assert verbose.solver_report == quiet.solver_report


def test_passes_of_an_abandoned_solver_are_reported(monkeypatch):
    X, y = simulate(2000, 50)
    X = X.cumsum(axis=1)  # so that L-BFGS exhausts its half of max_iter
    monkeypatch.setattr(dispatch, "plan_solvers", lambda *_: ["lbfgs", "newton"])
    compute_derivatives = InMemoryDataset.compute_derivatives
    with patch.object(
        InMemoryDataset,
        "compute_derivatives",
        autospec=True,
        side_effect=compute_derivatives,
    ) as spy:
        report = fl.fit_glm(X, y, alpha=1, max_iter=8).solver_report
    assert list_solvers(report) == ["lbfgs", "newton"]
    abandoned, last = report.attempts
    assert abandoned.status != "converged"
    assert last.status == "converged"
    assert abandoned.n_passes >= abandoned.n_iter > 0
    n_rows = sum(call.args[0].n for call in spy.call_args_list)
    assert count_passes(report) >= n_rows / len(X) > last.n_passes


@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_estimator_and_function_give_the_same_report(l1_ratio):
    X, y = simulate_near_dependence("timestamps", 2000, 50)
    report = fl.fit_glm(X, y, alpha=1, l1_ratio=l1_ratio).solver_report
    assert fl.LogisticRegression(l1_ratio=l1_ratio).fit(X, y).solver_report_ == report
    assert report.attempts[-1].status == "converged"
    assert all(attempt.n_passes > 0 for attempt in report.attempts)
