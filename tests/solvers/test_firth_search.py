"""Firth's estimate is the highest maximum of the penalised likelihood."""

import numpy as np
import pytest
from scipy import optimize, special

import fastlogit as fl


def compute_objective(theta, Z, y):
    """Return minus Firth's penalised log likelihood, and its gradient."""
    eta = Z @ theta
    mean, complement = special.expit(eta), special.expit(-eta)
    Q, R = np.linalg.qr(Z * np.sqrt(mean * complement + 1e-300)[:, None])
    value = np.logaddexp(0, np.where(y, -eta, eta)).sum()
    value -= np.log(abs(R.diagonal()) + 1e-300).sum()
    return value, Z.T @ (mean - y - (Q**2).sum(axis=1) * (0.5 - mean))


def search_minimum(Z, y, rng, n_draws=3000, n_starts=10):
    """Return the lowest objective that BFGS reaches from the best random points."""
    thetas = rng.normal(size=(n_draws, Z.shape[1])) / np.median(abs(Z) + 0.01, axis=0)
    thetas *= 10 ** rng.uniform(-1.5, 1.5, thetas.shape[:1])[:, None]
    thetas *= 10 ** rng.uniform(-0.5, 0.5, thetas.shape)
    eta = thetas @ Z.T
    weights = special.expit(eta) * special.expit(-eta)
    information = np.einsum("si,ij,ik->sjk", weights, Z, Z) + 1e-12 * np.eye(Z.shape[1])
    values = np.logaddexp(0, np.where(y, -eta, eta)).sum(axis=1)
    values -= np.linalg.slogdet(information)[1] / 2
    # One start from each band of norms, as the maxima differ mostly in scale.
    bands = np.array_split(np.argsort(abs(eta).mean(axis=1)), n_starts)
    starts = [thetas[band[values[band].argmin()]] for band in bands]
    results = [
        optimize.minimize(compute_objective, s, (Z, y), jac=True) for s in starts
    ]
    return min(result.fun for result in results)


@pytest.mark.parametrize("seed", [*range(95, 115), 269, 323])
def test_highest_maximum_on_small_skewed_data(seed):
    rng = np.random.default_rng(seed)
    X = rng.lognormal(0, 1.2 + seed % 2, (rng.integers(6, 25), rng.integers(1, 4)))
    score = X @ rng.normal(size=X.shape[1])
    y, Z = score > np.quantile(score, rng.uniform(0.2, 0.8)), np.c_[np.ones(len(X)), X]
    fit = fl.fit_glm(X, y, firth=True)
    assert fit.converged
    value = compute_objective(np.append(fit.intercept, fit.coef), Z, y)[0]
    assert value < search_minimum(Z, y, rng) + 1e-5


@pytest.mark.parametrize(("n", "d"), [(10_000, 6), (50_000, 2), (3000, 30)])
@pytest.mark.parametrize("is_complete", [False, True])
def test_large_separated_data(is_complete, n, d):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, d))
    y = X @ rng.normal(size=d) > 0
    if not is_complete:
        y = rng.random(n) < 0.5
        X[:, 0] = y & (rng.random(n) < 0.3)
    fit = fl.fit_glm(X, y, firth=True)
    assert fit.converged, fit.solver_report
    Z, theta = np.c_[np.ones(n), X], np.append(fit.intercept, fit.coef)
    gradient = compute_objective(theta, Z, y)[1]
    information = Z.T * special.expit(Z @ theta) * special.expit(-Z @ theta) @ Z
    assert gradient @ np.linalg.solve(information, gradient) < 1e-3**2
