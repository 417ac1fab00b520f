"""The excess objective of a fit, by `DualityOracle`, and problems to measure it on."""

from typing import NamedTuple

import numpy as np
from duality_bound import DualityOracle
from ill_conditioned_problems import Problem
from oracle import labels

import fastlogit as fl


class Excess(NamedTuple):
    """`lower <= objective - minimum <= upper`, up to the `rounding` of the fit."""

    lower: float
    upper: float
    minimum: float
    rounding: float


def build_problem(X, y, family, alpha, l1_ratio=0, layout="C", factors=()):
    """Return the `Problem` with an intercept, and without weights or an offset."""
    return Problem(
        X, y, None, None, family, alpha, l1_ratio, True, layout, None, factors
    )


def fit_problem(problem, **options):
    """Return the result of `fit_glm` on `problem`, with further `options`."""
    return fl.fit_glm(
        problem.build_input(),
        problem.y,
        problem.family,
        problem.get_link(),
        sample_weight=problem.weight,
        **problem.get_parameters() | options,
    )


@np.errstate(all="ignore")
def bound_excess(problem, intercept, coef, resolution=1e-10):
    """Return the `Excess` of a fit, to `resolution` times the minimum."""
    oracle = DualityOracle(problem)
    theta = oracle.convert_parameters(intercept, coef)
    value = oracle.compute_objective(theta)
    is_variable = oracle.get_variable_mask(np.zeros(len(theta) - 1, bool))
    for bounds in oracle.iterate_bounds(theta, is_variable):
        if bounds.upper - bounds.lower <= resolution * bounds.upper:
            break
    rounding = oracle.compute_rounding_allowance(bounds.theta)
    excess = value - bounds.upper, value - bounds.lower, bounds.upper, rounding
    return Excess(*map(float, excess))


def assert_optimal(problem, fit):
    """Assert that the penalised `fit` meets the default `tol` and its own gap."""
    assert fit.converged, fit.solver_report
    excess = bound_excess(problem, fit.intercept, fit.coef, 1e-9)
    assert excess.upper <= 1.2e-8 * excess.minimum + excess.rounding, fit.solver_report
    allowance = excess.rounding + 1e-12 * excess.minimum
    assert excess.lower <= fit.solver_report.gap + allowance, fit.solver_report


def list_solvers(report):
    """Return the names of the solvers in `report`, in the order in which they ran."""
    return [attempt.solver for attempt in report.attempts]


def count_passes(report):
    """Return the number of passes of all the solvers in `report`."""
    return sum(attempt.n_passes for attempt in report.attempts)


def simulate_near_dependence(defect, n, d, n_classes=2, density=1.0, seed=0):
    """Return X and y, where y depends on what `defect` hides in the last 3 columns.

    Under "timestamps", two columns are Unix times about a second apart. Under
    "sentinels", three columns have 999,999,999 in the same 4% of the rows.
    """
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, d)) * (rng.random((n, d)) < density)
    X[:, -3:] = rng.normal(size=(n, 3))
    eta = 2 * X[:, -1] - X[:, -2] * (defect == "sentinels") + X[:, 0] / 2
    y = labels(rng, np.outer(eta, np.linspace(0, 1, n_classes)))
    if defect == "timestamps":
        X[:, -2] = 1.7e9 + rng.uniform(0, 3e7, n)
        X[:, -1] += X[:, -2] + 1
    else:
        X[rng.random(n) < 0.04, -3:] = 999_999_999
    return X, y
