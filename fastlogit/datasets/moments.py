"""Class weights, means and scatter, merged chunk by chunk."""

from functools import reduce
from typing import NamedTuple

import numpy as np

from ..backends import codes
from ..limits import check_covariance_memory, check_memory
from ..matrices import Array, ColumnarMatrix, DesignMatrix, SplitMatrix
from . import costs, parallel
from .engine import Engine
from .training_data import TrainingData

STRIP_WIDTH = 128  # columns
MAX_STRIP_ROWS_PER_CLASS = 2000  # with more, merging chunks of rows costs little


class Moments(NamedTuple):
    """Each class's total weight and mean, and the scatter about the means."""

    weights: Array  # (K,)
    means: Array  # (K, d)
    scatter: Array  # by `form`: (d, d), (K, d, d), (K, d) or (rows, d)
    form: int

    def to_pooled(self) -> "Moments":
        """Return the moments with a factored scatter multiplied out, for merging."""
        if self.form != codes.FACTORED:
            return self
        rows = self.scatter
        check_covariance_memory(rows.shape[1], 1)
        return self._replace(scatter=rows.T @ rows, form=codes.POOLED)


def merge_moments(first: Moments, second: Moments) -> Moments:
    """Return the moments of ``first`` and ``second`` together.

    This is Chan's pairwise update, which never subtracts large sums.
    """
    weights = first.weights + second.weights
    second_fraction = np.divide(
        second.weights, weights, np.zeros_like(weights), where=weights > 0
    )
    mean_difference = second.means - first.means
    root = mean_difference * np.sqrt(first.weights * second_fraction)[:, None]
    pattern = {
        codes.POOLED: "ki,kj->ij",
        codes.PER_CLASS: "ki,kj->kij",
        codes.DIAGONAL: "ki,ki->ki",
    }[first.form]
    scatter = np.einsum(pattern, root, root)
    scatter += first.scatter
    scatter += second.scatter
    return Moments(
        weights,
        first.means + mean_difference * second_fraction[:, None],
        scatter,
        first.form,
    )


def compute_class_moments(
    rows: TrainingData,
    n_classes: int,
    form: int,
    engine: Engine,
    ranges: Array | None = None,
) -> Moments:
    """Return the moments of ``rows``, whose y holds indices below ``n_classes``.

    ``form`` is that of the scatter; see `codes`. The same read of X writes the result
    of `compute_column_ranges` to ``ranges``, if given.
    """
    d, kernels = rows.X.shape[1], engine.get_backend(rows.X)
    chunk_ranges: list[Array] = []
    is_wide = d > STRIP_WIDTH and rows.X.is_column_major
    if (
        form == codes.DIAGONAL
        and is_wide
        and STRIP_WIDTH < len(rows.y) < MAX_STRIP_ROWS_PER_CLASS * n_classes
    ):
        return _compute_moments_by_strips(rows, n_classes, engine, ranges)

    def task(start: int, stop: int) -> Moments:
        arguments = (
            rows.X.kernel_input,
            rows.y,
            rows.weight,
            n_classes,
            form,
            start,
            stop,
        )
        if ranges is None:
            return Moments(*kernels.compute_moments(*arguments), form)
        chunk_ranges.append(own_ranges := np.empty_like(ranges))
        return Moments(*kernels.compute_moments(*arguments, own_ranges), form)

    cost = costs.estimate_gram_cost(rows.X, int(form != codes.DIAGONAL))
    cost += costs.estimate_gradient_cost(rows.X, 0)
    size = d * (
        n_classes * (d if form == codes.PER_CLASS else 1) + d * (form == codes.POOLED)
    )
    moments = engine.parallel_reduce(rows.X, task, merge_moments, cost, 2 * size)
    if ranges is not None:
        ranges[:] = reduce(merge_ranges, chunk_ranges)
    return moments


def _compute_moments_by_strips(
    rows: TrainingData, n_classes: int, engine: Engine, ranges: Array | None
) -> Moments:
    """Compute diagonal moments a few columns at a time, so that nothing is merged."""
    X, (n, d) = rows.X, rows.X.shape
    means, scatter = np.empty((n_classes, d)), np.empty((n_classes, d))

    def task(start: int, stop: int) -> Array:
        for first in range(start, stop, STRIP_WIDTH):
            columns = slice(first, min(first + STRIP_WIDTH, stop))
            strip = X.slice_columns(columns).kernel_input
            strip_ranges = None if ranges is None else np.empty((3, strip.shape[1]))
            arguments = strip, *rows[1:3], n_classes, codes.DIAGONAL, 0, n, strip_ranges
            weights, means[:, columns], scatter[:, columns] = (
                engine.backend.compute_moments(*arguments)
            )
            if ranges is not None:
                ranges[:, columns] = strip_ranges
        return weights

    weights = parallel.parallel_reduce(
        task, lambda a, _: a, d, 2 * n, engine.n_threads, step=STRIP_WIDTH
    )
    return Moments(weights, means, scatter, codes.DIAGONAL)


def to_factored_moments(rows: TrainingData, moments: Moments) -> Moments:
    """Return ``moments`` with the centred, weighted ``rows`` as a factored scatter."""
    description = "X is too large: covariance='full', with its copies of the rows,"
    check_memory(
        3 * len(rows.y) * rows.X.shape[1], description, "use covariance='diagonal'"
    )
    scatter = moments.means.take(rows.y, axis=0)
    np.subtract(rows.X.take_rows(slice(None)), scatter, scatter)
    if rows.weight is not None:
        scatter *= np.sqrt(rows.weight, dtype=np.float64)[:, None]
    return moments._replace(scatter=scatter, form=codes.FACTORED)


def compute_column_moments(rows: TrainingData, engine: Engine) -> Moments:
    """Return each column's mean and scatter over all ``rows``, as one class."""
    X, n = rows.X, len(rows.y)
    rows = rows._replace(y=np.zeros(n, np.bool_))
    if not isinstance(X, SplitMatrix) or X.is_csr:
        return compute_class_moments(rows, 1, codes.DIAGONAL, engine)
    weight = np.ones(n) if rows.weight is None else rows.weight
    total, counts = (
        weight.sum(dtype=np.float64, keepdims=True),
        np.zeros((1, X.shape[1])),
    )
    for column in X.indices.reshape(n, -1).T:
        counts += np.bincount(column + 1, weight, 1 + X.shape[1])[1:]
    means = np.minimum(counts / (total[0] or 1), 1)
    scatter = counts * (1 - means)
    if X.columns:
        dense = compute_column_moments(
            rows._replace(X=ColumnarMatrix(X.columns, n)), engine
        )
        means[:, X.column_indices], scatter[:, X.column_indices] = (
            dense.means,
            dense.scatter,
        )
    return Moments(total, means, scatter, codes.DIAGONAL)


def compute_fourth_moments(
    rows: TrainingData, means: Array, scales: Array, engine: Engine
) -> Array:
    """Return each class's weighted sum of ``|(x - means[k]) * scales[k]| ** 4``."""
    X, y, weight = rows[:3]

    def task(start: int, stop: int) -> Array:
        index = y[start:stop].astype(np.intp)
        z = X.take_rows(slice(start, stop)) - means[index]
        z *= scales[index]
        norms = np.einsum("ij,ij->i", z, z) ** 2
        if weight is not None:
            norms = np.where(weight[start:stop] > 0, norms * weight[start:stop], 0)
        return np.bincount(index, norms, len(means))

    return engine.parallel_reduce(X, task, np.add, 5 * X.shape[1], copies_rows=True)


def compute_column_ranges(
    X: DesignMatrix, engine: Engine, row_mask: Array | None = None
) -> Array:
    """Return the back end's (3, d) ranges of ``X``, over the rows in ``row_mask``.

    They are each column's minimum, its maximum, and a sum that is 0 if it holds only
    integers.
    """

    if row_mask is not None and X.is_sparse:
        X, row_mask = SplitMatrix.from_scipy(X.to_scipy()[row_mask]), None

    def task(start: int, stop: int) -> Array:
        if row_mask is None:
            return engine.backend.compute_ranges(X.kernel_input, start, stop)
        rows = X.take_rows(start + np.flatnonzero(row_mask[start:stop]))
        return engine.backend.compute_ranges(rows, 0, len(rows))

    cost, size = costs.estimate_gradient_cost(X, 0), 3 * X.shape[1]
    return engine.parallel_reduce(
        X, task, merge_ranges, cost, size, copies_rows=row_mask is not None
    )


def merge_ranges(a: Array, b: Array) -> Array:
    """Return the `compute_column_ranges` of two sets of rows, from ``a`` and ``b``."""
    return np.array([np.minimum(a[0], b[0]), np.maximum(a[1], b[1]), a[2] + b[2]])
