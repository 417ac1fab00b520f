"""Bayesian logistic regression by Hamiltonian Monte Carlo, with chains in parallel."""

import numpy as np
from numba import njit, prange

from fastlogit import jit

PRIOR_VARIANCE = 100.0


@njit(cache=True)
def compute_log_posterior(X, y, theta):
    """Return the log posterior at ``theta``, up to a constant, and its gradient."""
    value, gradient = jit.value_and_gradient(X, y, theta)
    prior_term = theta / PRIOR_VARIANCE
    return value - (theta * prior_term).sum() / 2, gradient - prior_term


@njit(cache=True)
def run_chain(X, y, theta, scale, seed, draws):
    """Fill ``draws`` from ``theta``; ``scale @ scale.T`` estimates their covariance."""
    np.random.seed(seed)  # noqa: NPY002 - each of Numba's threads has a generator
    value, gradient = compute_log_posterior(X, y, theta)
    for i in range(len(draws)):
        momentum = np.random.standard_normal(len(theta))  # noqa: NPY002
        energy = (momentum**2).sum() / 2 - value
        proposal, proposal_value, proposal_gradient = theta, value, gradient
        for _ in range(5):
            momentum = momentum + 0.15 * (scale.T @ proposal_gradient)
            proposal = proposal + 0.3 * (scale @ momentum)
            proposal_value, proposal_gradient = compute_log_posterior(X, y, proposal)
            momentum = momentum + 0.15 * (scale.T @ proposal_gradient)
        proposal_energy = (momentum**2).sum() / 2 - proposal_value
        if np.random.exponential() > proposal_energy - energy:  # noqa: NPY002
            theta, value, gradient = proposal, proposal_value, proposal_gradient
        draws[i] = theta


@njit(parallel=True, cache=True)
def sample(X, y, n_chains, n_draws):
    """Return ``n_draws`` from each of ``n_chains``, started at the MLE."""
    theta, _, status = jit.fit(X, y)
    if status != jit.OK:
        raise ValueError("jit.fit found no maximum of the likelihood")
    scale = np.linalg.cholesky(np.linalg.inv(jit.information(X, y, theta)))
    draws = np.empty((n_chains, n_draws, len(theta)))
    for k in prange(n_chains):
        run_chain(X, y, theta, scale, k, draws[k])
    return draws


if __name__ == "__main__":
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1000, 3))
    y = 1.0 * (rng.logistic(size=1000) < X @ [1, -1, 0.5])
    draws = sample(X, y, 4, 2000)
    print("mean", *draws.mean(axis=(0, 1)).round(3))
    print("sd", *draws.std(axis=(0, 1)).round(3))
