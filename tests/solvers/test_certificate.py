"""The reported gap bounds the objective's distance above its minimum."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from optimality import bound_excess, build_problem, fit_problem
from oracle import labels, simulate
from sklearn.exceptions import ConvergenceWarning

import fastlogit as fl
from fastlogit.solvers import tuning


def generate_problem(seed, family, alpha, l1_ratio, shape, layout):
    """Return a problem on correlated columns in different units."""
    rng, (n, d) = np.random.default_rng(seed), shape
    X = rng.normal(size=(n, d)) + rng.uniform(0, 3) * rng.normal(size=(n, 1))
    X *= rng.random((n, d)) < (0.2 if layout == "CSR" else 1)
    scores = X @ rng.normal(size=(d, 4))
    scores /= scores.std()
    y = {
        "binomial": labels(rng, scores[:, 0]),
        "multinomial": labels(rng, scores),
        "poisson": rng.poisson(np.exp(scores[:, 0].clip(-3, 3))),
        "gamma": rng.gamma(3, np.exp(scores[:, 0])),
        "gaussian": rng.normal(scores[:, 0]),
    }[family]
    X *= 10 ** rng.uniform(-1, 1, d)
    return build_problem(X, y, family, alpha, l1_ratio, layout)


@pytest.mark.parametrize(("alpha", "l1_ratio"), [(0, 0), (3, 0), (3, 0.5), (3, 1)])
@settings(max_examples=25)
@given(
    seed=st.integers(0, 2**32),
    family=st.sampled_from(["binomial", "multinomial", "poisson", "gamma", "gaussian"]),
    shape=st.sampled_from([(400, 5), (5000, 12), (1500, 60), (150, 200)]),
    layout=st.sampled_from(["C", "CSR"]),
    tol=st.sampled_from([3, 0.3, 0.03]),
)
def test_gap_bounds_the_excess(alpha, l1_ratio, seed, family, shape, layout, tol):
    shape = shape if alpha or shape[0] > shape[1] else (800, 30)
    problem = generate_problem(seed, family, alpha, l1_ratio, shape, layout)
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr(tuning, "REFINEMENT_TOL", tol)  # small fits stop at tol too
        fit = fit_problem(problem, tol=tol)
    assert fit.converged
    excess = bound_excess(problem, fit.intercept, fit.coef)
    assert excess.upper - excess.lower <= 1e-10 * excess.minimum
    assert excess.lower <= fit.solver_report.gap + 1e-13 * excess.minimum
    if alpha:
        assert excess.lower <= tol**2 / 100 * (excess.minimum + excess.lower)


@pytest.mark.parametrize("max_iter", [1, 2, 3, 4])
@pytest.mark.parametrize(("alpha", "l1_ratio"), [(0, 0), (3, 0), (3, 0.5), (3, 1)])
def test_gap_bounds_the_excess_at_the_iteration_limit(alpha, l1_ratio, max_iter):
    problem = generate_problem(0, "binomial", alpha, l1_ratio, (1500, 60), "C")
    fit = fit_problem(problem, max_iter=max_iter, tol=1e-6)
    excess = bound_excess(problem, fit.intercept, fit.coef)
    assert excess.lower <= fit.solver_report.gap + 1e-13 * excess.minimum


def test_online_kernel_and_path_fits_report_their_solvers():
    X, y = simulate(500, 4)
    exact = fl.LogisticRegression().fit(X, y)
    online = fl.OnlineLogisticRegression().fit(X, y)

    def compute_objective(model):
        eta = model.decision_function(X)
        return (np.logaddexp(0, eta) - y * eta).sum() + (model.coef_**2).sum() / 2

    excess = compute_objective(online) - compute_objective(exact)
    assert excess - 1e-9 <= online.solver_report_.gap < 1e-3 * compute_objective(exact)
    assert online.solver_report_.attempts[0][:2] == ("sgd", online.n_iter_)
    assert online.partial_fit(X, y).solver_report_ is None
    assert fl.KernelLogisticRegression().fit(X, y).solver_report_.gap < 1e-5
    path = fl.regularization_path(X, y, alphas=5)
    assert all(report.gap < 1e-5 for report in path.solver_reports)


def test_convergence_warning_says_that_there_is_no_bound():
    X, y = simulate(500, 4)
    options = {"alpha": 1, "solver": "irls", "tol": 1e-300}
    n_iter = fl.LogisticRegression(**options).fit(X, y).n_iter_[0]
    with pytest.warns(ConvergenceWarning, match="no bound.*Increase max_iter"):
        model = fl.LogisticRegression(**options, max_iter=n_iter - 3).fit(X, y)
    assert model.solver_report_.gap == np.inf
