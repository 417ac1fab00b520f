"""Gamma's inverse link converges where light rows end near the boundary eta = 0."""

import numpy as np
import pytest
from extended_precision import LONG, compute_inverse_factor
from optimality import count_passes

import fastlogit as fl


def minimize_gamma_loss(Z, y, weight):
    """Return the minimum of `sum(weight * (y * eta - log(eta)))`, in long double.

    It follows the minimizers as a floor on the weights falls to 0.
    """
    eta = np.full(len(y), 1 / y.mean(), LONG)
    for floor in [*np.geomspace(weight.max(), weight.min(), 12), 0]:
        barrier = np.maximum(weight, floor).astype(LONG)
        for _ in range(100):
            A = Z * (np.sqrt(barrier) / eta)[:, None]
            T = compute_inverse_factor(A)
            whitened = (weight * y - barrier / eta) @ Z @ T
            change = -Z @ (T @ whitened)
            eta = eta + change / max(1, 1.2 * (-change / eta).max())
            if abs(change / eta).max() < (1e-2 if floor else 1e-5):
                break
    assert whitened @ whitened < 1e-9 * weight.mean()
    return weight @ (y * eta - np.log(eta))


@pytest.mark.parametrize(("n", "d"), [(200, 3), (3000, 8)])
@pytest.mark.parametrize("log_spread", [2, 4, 6])
@pytest.mark.parametrize("seed", range(2))
def test_very_uneven_weights(seed, log_spread, n, d):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, d))
    y = rng.gamma(3, np.exp(X @ rng.normal(size=d) / d**0.5) / 3)
    weight = rng.lognormal(0, log_spread, n)
    weight /= weight.mean()
    fit = fl.fit_glm(X, y, "gamma", "inverse", sample_weight=weight)
    assert fit.converged, fit.solver_report
    assert count_passes(fit.solver_report) < 300
    Z = np.c_[np.ones(n), X].astype(LONG)
    eta = Z @ np.append(fit.intercept, fit.coef)
    assert eta.min() > 0
    excess = weight @ (y * eta - np.log(eta)) - minimize_gamma_loss(Z, y, weight)
    assert abs(excess) < 1e-6
