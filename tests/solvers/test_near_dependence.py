"""Penalised fits reach the optimum on columns that differ in their last digits only."""

import numpy as np
import pandas as pd
import pytest
from optimality import (
    assert_optimal,
    build_problem,
    fit_problem,
    simulate_near_dependence,
)
from scipy import sparse, special

import fastlogit as fl

pytestmark = [
    pytest.mark.parametrize("l1_ratio", [0, 0.5, 1]),
    pytest.mark.parametrize("defect", ["timestamps", "sentinels"]),
]


@pytest.mark.parametrize(
    ("n", "d", "n_classes", "density", "layout"),
    [
        (2000, 202, 2, 1, "C"),
        (100, 400, 2, 1, "C"),
        (1500, 500, 2, 0.01, "CSR"),
        (1000, 30, 5, 1, "C"),
        (600, 150, 3, 0.03, "CSR"),
    ],
)
def test_fit_in_memory(n, d, n_classes, density, layout, defect, l1_ratio):
    X, y = simulate_near_dependence(defect, n, d, n_classes, density)
    family = "binomial" if n_classes == 2 else "multinomial"
    problem = build_problem(X, y, family, 1, l1_ratio, layout)
    assert_optimal(problem, fit_problem(problem))


@pytest.mark.parametrize("n_classes", [2, 3])
def test_fit_on_chunks(n_classes, defect, l1_ratio):
    X, y = simulate_near_dependence(defect, 1500, 40, n_classes)
    family = "binomial" if n_classes == 2 else "multinomial"
    chunks = list(zip(np.split(X, 3), np.split(y, 3), strict=True))
    fit = fl.fit_glm(chunks, family=family, alpha=1, l1_ratio=l1_ratio)
    assert_optimal(build_problem(X, y, family, 1, l1_ratio), fit)


@pytest.mark.parametrize("n_levels", [2000, 7000])
def test_fit_beside_a_large_factor(n_levels, defect, l1_ratio):
    """The objective equals that in coordinates where the columns are far apart."""
    n = 3 * n_levels
    X, y = simulate_near_dependence(defect, n, 5)
    codes = np.arange(n) % n_levels
    frame = pd.DataFrame(X).add_prefix("x").assign(level=pd.Categorical(codes))
    fit = fl.fit_glm(frame, y, alpha=1, l1_ratio=l1_ratio)
    assert fit.converged, fit.solver_report

    # A Newton step on the nonzero coefficients gains nothing, and the zeros stay.
    long_X = X.astype(np.longdouble)
    eta = (long_X @ fit.coef[:5] + fit.intercept + fit.coef[5:][codes]).astype(float)
    mean, l1, l2 = special.expit(eta), l1_ratio, 1.0 - l1_ratio
    value = np.logaddexp(0, (1 - 2 * y) * eta).sum()
    value += (l1 * abs(fit.coef) + l2 * fit.coef**2 / 2).sum()
    assert fit.coef[:5].all()
    basis = np.eye(6)  # of the intercept and X: differences replace the last columns
    basis[4, 5] = -1
    basis[4, 3] = -(defect == "sentinels")
    basis[0, 4] = -np.median(X[:, 3])
    dense = (np.c_[np.ones(n), long_X] @ basis).astype(float)
    transform = sparse.block_diag([basis, sparse.eye_array(n_levels)], "csr")
    Z = sparse.hstack([dense, sparse.eye_array(n_levels).tocsr()[codes]], "csc")
    theta = np.append(0, fit.coef)
    gradient = Z.T @ (mean - y) + transform.T @ (l1 * np.sign(theta) + l2 * theta)
    is_zero = np.append(False, fit.coef == 0)
    assert (abs(gradient[is_zero]) < l1 + 1e-2).all()
    ridge = transform.T @ sparse.diags_array(np.r_[0, np.full(len(fit.coef), l2)])
    hessian = (Z.T * (mean * (1 - mean))) @ Z + ridge @ transform
    scale = sparse.diags_array(hessian.diagonal() ** -0.5).tocsr()[~is_zero]
    hessian, gradient = scale @ hessian @ scale.T, scale @ gradient
    step = sparse.linalg.cg(hessian, gradient, rtol=1e-6)[0]
    assert gradient @ step / 2 < 1e-8 * value
