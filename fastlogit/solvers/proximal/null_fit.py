"""Where a path begins: the fit of the intercept and the unpenalised columns."""

from typing import NamedTuple

import numpy as np

from ...datasets.dataset import Dataset
from ...matrices import Array
from .. import tuning
from ..dispatch import minimize, restore_columns
from ..objective import Objective
from ..penalties import FIXED_AT_ZERO, ElasticNet
from ..result import Solution, SolverOptions, Status


class PathStart(NamedTuple):
    """The fit with every penalised coefficient at 0."""

    solution: Solution  # whose theta has a row for each score
    penalty: ElasticNet  # at alpha = 1, holding the aliased parameters at 0
    entry_alphas: Array  # the alpha below which each column would enter from here


def fit_path_start(
    data: Dataset, unit_penalty: ElasticNet, fit_intercept: bool, tol: float
) -> PathStart:
    """Fit the columns of ``data`` that ``unit_penalty`` leaves unpenalised."""
    family, columns = data.family, np.flatnonzero(unit_penalty.is_unpenalized[1:])
    objective = Objective(
        data.select_columns(columns), np.zeros(1 + len(columns)), fit_intercept
    )
    if len(columns) or (fit_intercept and data.rows.offset is not None):
        options = SolverOptions(
            min(tol, tuning.PATH_START_TOL), tuning.AUXILIARY_MAX_ITER
        )
        solution = minimize(objective, None, options)
    else:
        solution = Solution(
            objective.compute_null_theta(), Status.CONVERGED, 0, gap=0.0
        )
    shape = (family.n_outputs, 1 + data.d)
    solution = restore_columns(solution, columns, shape)

    l1 = unit_penalty.l1.copy()
    l1[0] = 0 if fit_intercept else FIXED_AT_ZERO
    if solution.aliased is not None:
        l1[solution.aliased.reshape(shape).any(axis=0)] = FIXED_AT_ZERO
    penalty, entry_alphas = ElasticNet(l1, unit_penalty.l2), np.zeros(data.d)
    value, status = solution.value, solution.status
    if unit_penalty.l1.any() or not unit_penalty.l2.any():
        value, gradient, _ = data.compute_derivatives(solution.theta)
        entry_alphas = compute_entry_alphas(data, gradient.reshape(1, *shape), penalty)[
            0
        ]
        status = status if np.isfinite(value + gradient.sum()) else Status.NOT_FINITE
    theta = family.to_symmetric_coding(solution.theta.reshape(shape))
    solution = solution._replace(theta=theta, status=status, n_iter=0, value=value)
    return PathStart(solution, penalty, entry_alphas)


def compute_entry_alphas(data: Dataset, gradients: Array, penalty: ElasticNet) -> Array:
    """Return `PathStart.entry_alphas` for ``gradients``: (points, outputs, 1 + d)."""
    symmetric = data.family.to_symmetric_gradient(gradients.swapaxes(0, 1))
    magnitudes, l1 = np.abs(symmetric).max(axis=0)[:, 1:], penalty.l1[1:]
    return np.divide(magnitudes, l1, np.zeros_like(magnitudes), where=l1 > 0)
