"""The seeded simulations of the benchmark."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array
from scipy.special import expit

Problem = tuple[NDArray, NDArray]


def generate_columns(
    rng: np.random.Generator, n: int, d: int, correlation: float, raw: bool
) -> tuple[NDArray, NDArray]:
    """Return X of shape (n, d), and its standardised form.

    Adjacent columns have the given `correlation`. If `raw`, the columns have arbitrary
    means and units.
    """
    Z = rng.standard_normal((d, n))
    for j in range(1, d if correlation else 0):
        Z[j] = correlation * Z[j - 1] + (1 - correlation**2) ** 0.5 * Z[j]
    Z = np.ascontiguousarray(Z.T)
    if not raw:
        return Z, Z
    return (Z + rng.uniform(-5, 5, d)) * 10 ** rng.uniform(-2, 3, d), Z


def simulate_classification(
    n: int,
    d: int,
    correlation: float = 0.0,
    raw: bool = False,
    event_rate: float | None = None,
    n_classes: int = 2,
    signal: float = 1.5,
    seed: int = 0,
) -> Problem:
    """Return X and y of a logistic model whose log odds have the deviation `signal`."""
    rng = np.random.default_rng(seed)
    X, Z = generate_columns(rng, n, d, correlation, raw)
    eta = Z @ rng.standard_normal((d, 1 if n_classes == 2 else n_classes))
    eta *= signal / eta.std(axis=0)
    if n_classes > 2:
        return X, (eta + rng.gumbel(size=eta.shape)).argmax(axis=1)
    if event_rate:
        eta += np.log(event_rate / np.exp(eta).mean())
    return X, (rng.random(n) < expit(eta[:, 0])).astype(np.int64)


def generate_dummies(n: int, d: int) -> Problem:
    """Return ``d`` float64 columns of 0 and 1 with uneven frequencies, and labels."""
    rng = np.random.default_rng(0)
    X = (rng.random((n, d)) < rng.uniform(0.02, 0.5, d)).astype(np.float64)
    return X, (X @ rng.normal(0, 0.7, d) > rng.logistic(size=n)).astype(np.int64)


def generate_counts(X: NDArray) -> NDArray:
    """Return a Poisson response that depends on every column of `X`."""
    rng = np.random.default_rng(1)
    eta = X @ (rng.normal(size=X.shape[1]) / X.std(axis=0))
    return rng.poisson(np.exp(1 + 0.5 * (eta - eta.mean()) / eta.std()))


def generate_sparse_model_labels(
    rng: np.random.Generator, X: Any, n_active: int
) -> NDArray:
    """Return labels whose log odds, of deviation 2, depend on `n_active` columns."""
    coef = np.zeros(X.shape[1])
    coef[rng.choice(len(coef), n_active, replace=False)] = rng.standard_normal(n_active)
    eta = X @ coef
    eta = 2 * (eta - eta.mean()) / eta.std()
    return (rng.random(len(eta)) < expit(eta)).astype(np.int64)


def generate_sparse_model(
    n: int, d: int, n_active: int, correlation: float = 0.5
) -> Problem:
    """Return dense X of shape (n, d), and labels that depend on `n_active` columns."""
    rng = np.random.default_rng(0)
    X = generate_columns(rng, n, d, correlation, raw=False)[0]
    return X, generate_sparse_model_labels(rng, X, n_active)


def generate_words(
    n: int = 200_000, d: int = 100_000, words_per_row: int = 73
) -> Problem:
    """Return a 0/1 document-word matrix, whose frequencies follow Zipf's law, and y."""
    rng = np.random.default_rng(0)
    cumulative_frequency = np.cumsum(1 / np.arange(1, d + 1))
    ranks = np.searchsorted(
        cumulative_frequency, cumulative_frequency[-1] * rng.random(n * words_per_row)
    )
    indptr = words_per_row * np.arange(n + 1, dtype=np.int32)
    indices = rng.permutation(d).astype(np.int32)[ranks]
    X = csr_array((np.ones(len(ranks)), indices, indptr), (n, d))
    X.sum_duplicates()
    X.data[:] = 1
    return X, generate_sparse_model_labels(rng, X, d // 10)


def generate_embeddings(n: int, d: int, n_classes: int) -> Problem:
    """Return float32 rows of length 1 around clustered class means, and their classes.

    The spectrum decays as a power, as that of real embeddings does.
    """
    rng = np.random.default_rng(0)
    scales = np.arange(1, d + 1, dtype=np.float32) ** -0.4
    clusters = rng.standard_normal((n_classes // 10, d), np.float32)
    means = clusters[np.arange(n_classes) % len(clusters)] / 3
    means += rng.standard_normal((n_classes, d), np.float32) / 6
    X, y = np.empty((n, d), np.float32), rng.integers(n_classes, size=n)
    for start in range(0, n, 2000):
        rows = means[y[start : start + 2000]]
        rows = (rows + rng.standard_normal(rows.shape, np.float32)) * scales
        X[start : start + 2000] = rows / np.linalg.norm(rows, axis=1, keepdims=True)
    return X, y
