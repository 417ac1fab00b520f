"""The online estimators' `fit` reports convergence only within `tol` of the minimum."""

import pytest
from optimality import bound_excess, build_problem, simulate_near_dependence

import fastlogit as fl


@pytest.mark.parametrize(
    ("n", "d", "n_classes", "density", "layout"),
    [(2000, 100, 2, 1, "C"), (1500, 400, 2, 0.01, "CSR"), (1000, 20, 4, 1, "C")],
)
@pytest.mark.parametrize("defect", ["timestamps", "sentinels"])
def test_fit_on_near_dependent_columns(defect, n, d, n_classes, density, layout):
    X, y = simulate_near_dependence(defect, n, d, n_classes, density)
    family = "binomial" if n_classes == 2 else "multinomial"
    problem = build_problem(X, y, family, 1, 0, layout)
    model = fl.OnlineLogisticRegression(1, tol=1e-3).fit(problem.build_input(), y)
    assert model.converged_
    excess = bound_excess(problem, model.intercept_, model.coef_, 1e-5)
    assert excess.upper < 1.02e-3 * excess.minimum
