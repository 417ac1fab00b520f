"""Seeded data, and answers in plain NumPy that share no code with the package."""

import numpy as np
from scipy.special import expit, softmax


def labels(rng, eta):
    """Draw classes from log odds (n,) or scores (n, K)."""
    if eta.ndim == 1:
        return (rng.random(len(eta)) < expit(eta)).astype(int)
    return (eta + rng.gumbel(size=eta.shape)).argmax(axis=1)


def simulate(n=300, d=4, n_classes=2, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, d))
    coef = rng.normal(size=d if n_classes == 2 else (d, n_classes)) / d**0.5
    return X, labels(rng, X @ coef)


def parameters(model):
    return np.column_stack([model.intercept_, model.coef_])


def distance(model, X, y, weight=None, offset=0.0):
    """The exact Newton decrement of a fitted model: its error in standard errors."""
    X = np.asarray(X, dtype=float)
    weight = np.ones(len(X)) if weight is None else weight
    centre = np.median(X[weight > 0], axis=0) * model.fit_intercept
    Z = np.column_stack([np.ones(len(X)), X - centre])
    theta = np.column_stack([model.intercept_ + model.coef_ @ centre, model.coef_])
    K, size = theta.shape
    eta = Z @ theta.T + np.reshape(offset, (-1, K) if np.ndim(offset) else ())
    p = softmax(eta if K > 1 else eta * [0, 1], axis=1)
    residual = (p - (np.asarray(y)[:, None] == model.classes_))[:, -K:]
    factor = 1 if model.penalty_factor is None else np.asarray(model.penalty_factor)
    penalty = np.append(0, model.alpha * factor * np.ones(size - 1))

    gradient = (residual * weight[:, None]).T @ Z + penalty * theta
    hessian = np.zeros((K, size, K, size))
    for a, b in np.ndindex(K, K):
        w = p[:, 0] * p[:, 1] if K == 1 else p[:, a] * ((a == b) - p[:, b])
        hessian[a, :, b] = Z.T @ (Z * (weight * w)[:, None]) + (a == b) * np.diag(
            penalty
        )
    hessian = hessian.reshape(theta.size, -1)
    free = np.tile(np.append(model.fit_intercept, ~model.aliased_), K)
    gradient, hessian = gradient.ravel()[free], hessian[np.ix_(free, free)]
    scale = np.sqrt(hessian.diagonal())
    gradient, hessian = gradient / scale, hessian / scale / scale[:, None]
    return abs(gradient @ np.linalg.lstsq(hessian, gradient, rcond=1e-13)[0]) ** 0.5
