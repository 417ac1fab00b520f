"""One matrix of the columns' correlations, which serves the Hessian of every class."""

import math

import numpy as np

from ...backends import linalg
from ...backends.protocol import Sketch
from ...datasets import costs
from ...datasets.dataset import Dataset
from ...datasets.in_memory import InMemoryDataset
from ...matrices import Array
from .. import tuning
from ..objective import Objective


def can_share_correlations(data: Dataset, min_rows_per_column: int) -> bool:
    """Return whether ``data`` has several classes, and dense, tall X in memory."""
    is_dense = isinstance(data, InMemoryDataset) and not data.rows.X.is_sparse
    max_columns = min(data.n / min_rows_per_column, tuning.MAX_CORRELATED_COLUMNS)
    return data.family.n_scores > 1 and is_dense and data.d <= max_columns


def estimate_break_even_steps(data: Dataset) -> float:
    """Return the L-BFGS steps that must remain for correlations to repay their cost."""
    if not can_share_correlations(data, tuning.MIN_ROWS_FOR_CORRELATIONS):
        return math.inf
    step_cost = data.pass_cost + costs.CALL_OVERHEAD
    solve_cost = 1.5 * data.family.n_scores * data.d**2
    saving = step_cost - (step_cost + solve_cost) / tuning.CORRELATION_SPEEDUP
    n_rows = min(tuning.COVARIANCE_ROWS_PER_COLUMN * data.d, data.n)
    factor_cost = costs.estimate_factor_cost(data.d) + 20 * data.d**2
    cost = n_rows * costs.estimate_gram_cost(data.rows.X, 1)
    cost += 2 * (factor_cost + costs.CALL_OVERHEAD)
    return cost / saving if saving > 0 else math.inf


def estimate_covariance(objective: Objective) -> Array:
    """Return the scatter of [1, X] in a subsample; without an intercept, about 0."""
    data = objective.data
    assert isinstance(data, InMemoryDataset)
    affordable = data.pass_cost / costs.estimate_gram_cost(data.rows.X, 1) / 2
    n_rows = int(max(tuning.COVARIANCE_ROWS_PER_COLUMN * data.d, affordable))
    if data.n > 2 * n_rows:
        data = data.subsample(n_rows, weighted=True)[0]
    objective.counter.add(data.n)
    scale = 1 / np.where(data.spread > 0, data.spread, 1)
    gram = data.compute_gram(Sketch(scale, None, True))
    means = gram[0] / (gram[0, 0] or 1) * objective.fit_intercept
    return gram - np.outer(means, gram[0])


def compute_correlations(covariance: Array, diagonal: Array, ridge: Array) -> Array:
    """Return the correlations for a Hessian with a row of ``diagonal`` for each class.

    Where the diagonal differs from a column's variance in ``covariance`` by a factor
    e^2t, scaling by it turns a direction of no curvature into one of about t^2. So the
    column's correlations shrink by 1 + t^2, and also by the fraction that is ``ridge``.
    """
    variance, loss_diagonal = covariance.diagonal(), diagonal - ridge
    is_known = (variance > 0) & (loss_diagonal > 0).all(axis=0)
    is_known[0] = False
    if not is_known.any():
        return np.eye(len(variance))
    logs = np.log(diagonal[:, is_known] / variance[is_known]) / 2
    logs -= np.median(logs, axis=1, keepdims=True)
    fraction = (loss_diagonal[:, is_known] / diagonal[:, is_known]).mean(axis=0)
    shrinkage = 1 + tuning.CORRELATION_JITTER + (logs**2).mean(axis=0)
    scale = np.zeros(len(variance))
    scale[is_known] = np.sqrt(fraction / shrinkage / variance[is_known])
    matrix = covariance * scale * scale[:, None]
    np.fill_diagonal(matrix, 1)
    return matrix


def factorize_correlations(
    covariance: Array, diagonal: Array, ridge: Array
) -> linalg.Cholesky | None:
    """Return the factor of `compute_correlations`, or None if it would not help."""
    matrix = compute_correlations(covariance, diagonal, ridge)
    factor = linalg.Cholesky(matrix, np.full(len(matrix), tuning.RESOLVED_PIVOT_RATIO))
    return factor if 0 < factor.pivots.min() < tuning.UNCORRELATED_PIVOT else None
