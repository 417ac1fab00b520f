"""Measure the variance of columns that the other columns nearly determine.

A scatter matrix has a relative error of 1e-16, which is all the variance of the
difference of two Unix times a second apart. Such a column is regressed on the others,
and a second pass sums the squares of its residuals. The covariance is then factorised
with those residuals in place of the column.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from ..backends.linalg import Cholesky
from ..datasets.engine import Engine
from ..datasets.moments import Moments
from ..datasets.training_data import TrainingData
from ..matrices import Array
from .covariances import MIN_PIVOT_RATIO, ColumnScales
from .gaussians import MIN_LOW_RANK_COLUMNS
from .sufficient_statistics import FitInput

# Bounds on the relative rounding error of a column's values, and of the regression.
FLOAT64_ERROR = 1e-14
FLOAT32_ERROR = 1e-6
REGRESSION_ERROR = 1e-13
MAX_PROBE_ROWS = 1024  # they decide whether a residual is more than rounding error


class ResidualScatter(NamedTuple):
    """The scatter of ``X @ directions``: the residuals of m dependent columns."""

    columns: Array  # (m,)
    directions: Array  # (d, m); its rows ``columns`` are the identity
    scatter: Array  # (1, m, m) if the classes are pooled, else (K, m, m)
    has_variance: Array  # (m,): whether the residual exceeds rounding error

    def select_varying(self) -> "ResidualScatter":
        """Return the record of the residuals that have variance."""
        mask = self.has_variance
        scatter = self.scatter[:, mask][:, :, mask]
        return ResidualScatter(
            self.columns[mask], self.directions[:, mask], scatter, mask[mask]
        )

    def substitute_into(self, scatter: Array) -> Array:
        """Return the matrices ``scatter`` with the residuals replacing ``columns``."""
        products, result = scatter @ self.directions, scatter.copy()
        products[:, self.columns] = self.scatter
        result[:, :, self.columns], result[:, self.columns] = products, products.mT
        return result

    def build_transform(self) -> Array:
        """Return T such that ``X @ T`` has the residuals. Its inverse is 2 I - T."""
        transform = np.eye(len(self.directions))
        transform[:, self.columns] = self.directions
        return transform

    def transform_scales(self, scales: ColumnScales, variances: Array) -> ColumnScales:
        """Return ``scales`` for the columns of ``X @ T``.

        ``variances`` are the residuals' pooled variances.
        """
        variance, rounding = scales.variance.copy(), scales.rounding.copy()
        value_errors, deviations = np.sqrt([rounding, variance]) @ abs(self.directions)
        covariance_errors = FLOAT64_ERROR * deviations * np.sqrt(variances) / 10
        variance[self.columns] = variances
        rounding[self.columns] = value_errors**2 + covariance_errors
        return ColumnScales(variance, rounding)


def get_scatter_matrices(moments: Moments) -> Array:
    """Return the full scatter of ``moments`` as (1, d, d) or (K, d, d)."""
    scatter = moments.to_pooled().scatter
    return scatter if scatter.ndim == 3 else scatter[None]


def measure_residuals(
    fit_input: FitInput, scales: ColumnScales
) -> ResidualScatter | None:
    """Return the residuals' scatter over all the rows so far, or None if there is none.

    Wide data of low rank has none, since its row count explains the dependence.
    """
    moments = fit_input.statistics.moments
    matrices, total_weight = get_scatter_matrices(moments), moments.weights.sum()
    pooled = matrices.sum(axis=0) / total_weight
    variances = pooled.diagonal()
    varies = variances > scales.rounding
    factor = Cholesky(pooled, np.where(varies, MIN_PIVOT_RATIO * variances, np.inf))
    columns = np.flatnonzero(varies & (factor.pivots == 0))
    if not 0 < len(columns) <= max(MIN_LOW_RANK_COLUMNS, len(pooled) / 2):
        return None
    root = factor.inverse()
    directions = -root @ (root.T @ pooled[:, columns])
    directions[columns] = np.eye(len(columns))
    condition = np.einsum("ij,ij,i->", root, root, variances)
    errors = REGRESSION_ERROR * np.sqrt(condition * variances)
    arguments = moments.means, directions, errors, len(matrices), fit_input.engine
    scatter = fit_input.map_reduce(partial(_sum_residual_products, *arguments), np.add)
    has_variance = np.einsum("kii->i", scatter) > 0
    if earlier := fit_input.earlier_statistics:
        scatter += _convert_earlier_scatter(
            earlier.moments, earlier.residuals, moments.means, directions
        )
        if earlier.residuals is not None:
            old = ResidualScatter(*earlier.residuals)
            has_variance |= np.isin(columns, old.columns[old.has_variance])
    has_variance &= np.einsum("kii->i", scatter) > 0
    return ResidualScatter(columns, directions, scatter, has_variance)


def _sum_residual_products(
    means: Array,
    directions: Array,
    regression_errors: Array,
    matrix_count: int,
    engine: Engine,
    rows: TrainingData,
) -> Array:
    """Return the scatter of ``(x - means[y]) @ directions`` over ``rows``.

    A residual that is only rounding error on a subsample counts as 0, so exactly
    collinear columns cost no pass. ``regression_errors`` has an entry for each column.
    """
    X, y, weight = rows[:3]
    shape = matrix_count, directions.shape[1], directions.shape[1]
    probe = np.arange(len(y)) if weight is None else np.flatnonzero(weight)
    probe = probe[:: 1 + len(probe) // MAX_PROBE_ROWS]
    if not len(probe):
        return np.zeros(shape)
    values = X.take_rows(probe)
    is_float32 = (values == values.astype(np.float32)).all(axis=0)
    magnitudes = np.abs(values).max(axis=0) + np.abs(means).max(axis=0)
    errors = np.where(is_float32, FLOAT32_ERROR, FLOAT64_ERROR) * magnitudes
    residuals = np.einsum("ij,jk->ik", values - means.take(y[probe], 0), directions)
    tolerances = (errors + regression_errors) @ np.abs(directions)
    directions = directions * (np.abs(residuals).max(axis=0) > tolerances)
    if not directions.any():
        return np.zeros(shape)

    def task(start: int, stop: int) -> Array:
        index, scatter = y[start:stop].astype(np.intp), np.zeros(shape)
        block = X.take_rows(slice(start, stop)) - means[index]
        if weight is not None:
            block *= np.sqrt(weight[start:stop], dtype=np.float64)[:, None]
        block = np.einsum("ij,jk->ik", block, directions)
        for k in range(matrix_count):
            selected = block if matrix_count == 1 else block[index == k]
            scatter[k] = np.einsum("ij,ik->jk", selected, selected)
        return scatter

    cost = X.shape[1] * (3 + directions.shape[1])
    return engine.parallel_reduce(X, task, np.add, cost, copies_rows=True)


def _convert_earlier_scatter(
    moments: Moments,
    residuals: tuple[Array, ...] | None,
    means: Array,
    directions: Array,
) -> Array:
    """Return the scatter along ``directions``, about ``means``, of earlier batches.

    ``moments`` and ``residuals`` are those batches' own.
    """
    matrices, coordinates = get_scatter_matrices(moments), directions
    if residuals is not None:
        old = ResidualScatter(*residuals)
        matrices = old.substitute_into(matrices)
        coordinates = directions - old.directions @ directions[old.columns]
        coordinates[old.columns] = directions[old.columns]
    shifts = (moments.means - means) @ directions * np.sqrt(moments.weights)[:, None]
    pattern = "ki,kj->ij" if len(matrices) == 1 else "ki,kj->kij"
    return coordinates.T @ matrices @ coordinates + np.einsum(pattern, shifts, shifts)
