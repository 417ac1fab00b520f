"""The lasso on tf-idf meets the optimality conditions where it nearly interpolates."""

import numpy as np
import pytest
from oracle import labels
from scipy import sparse, special

import fastlogit as fl


def simulate_text(n, d, n_classes):
    """Return tf-idf rows of unit length, of words that follow Zipf's law, and y."""
    rng = np.random.default_rng(0)
    rows = np.repeat(np.arange(n), 3 + rng.poisson(rng.lognormal(3, 0.8, n)))
    frequency = 1 / np.arange(3, d + 3)
    words = rng.choice(d, len(rows), p=frequency / frequency.sum())
    X = sparse.csr_array((np.ones(len(rows)), (rows, words)), (n, d))
    X = X * (1 + np.log((1 + n) / (1 + (X > 0).sum(axis=0))))
    X = sparse.csr_array(X / sparse.linalg.norm(X, axis=1)[:, None])
    coef = rng.normal(0, 10, (d, n_classes)) * (rng.random((d, n_classes)) < 0.1)
    return X, labels(rng, X @ coef)


@pytest.mark.parametrize("alpha", [1e-1, 1e-2, 1e-4])
@pytest.mark.parametrize(("n", "d", "n_classes"), [(1500, 6000, 2), (500, 2000, 4)])
def test_lasso_on_text(n, d, n_classes, alpha):
    X, y = simulate_text(n, d, n_classes)
    model = fl.LogisticRegression(alpha, l1_ratio=1).fit(X, y)
    assert model.converged_
    coef = model.coef_.T
    scores = X @ coef + model.intercept_
    probabilities = special.softmax(scores * [0, 1] if n_classes == 2 else scores, 1)
    residuals = (probabilities - np.eye(n_classes)[y])[:, -coef.shape[1] :]
    gradient = X.T @ residuals / alpha
    assert abs(gradient).max() < 1 + 2e-3
    assert abs(gradient + np.sign(coef))[coef != 0].max() < 2e-3
    assert abs(residuals.sum(axis=0)).max() < 1e-2 * alpha
