"""Copies of part of a design matrix that use threads or compiled kernels."""

from collections.abc import Callable
from functools import partial
from operator import and_
from typing import Any

import numpy as np

from ..backends import compiled, linalg
from ..matrices import Array, ColumnarMatrix, DesignMatrix
from . import parallel, sampling
from .training_data import TrainingData

#: In interquartile ranges from 0. The squares of such a column lose 3 digits.
MAX_UNCENTRED_DISTANCE = 25


def select_columns(
    X: DesignMatrix,
    indices: Array,
    n_threads: int | None = None,
    allocate: Callable[[tuple[int, int], str], Array] = np.empty,
) -> DesignMatrix:
    """Return ``X.select_columns(indices)``, copying on ``n_threads`` where that pays.

    Dense columns come as contiguous floats. Those of a row-major or expanded ``X`` are
    written to ``allocate(shape, dtype)``.
    """
    (n, d), count = X.shape, len(indices)
    if not count:
        return ColumnarMatrix([], n)
    if X.is_expanded:
        out, row_cost = allocate((count, n), "f8"), 3 * d
        task = partial(X.kernel_input.copy_columns, indices, out)
    elif X.is_sparse or X.is_column_major or d <= 3:
        return X.select_columns(indices)
    else:
        out = allocate((count, n), "f4" if X.dtype == "f4" else "f8")
        indices, row_cost = (
            np.ascontiguousarray(indices, np.intp),
            min(20 * count, 3 * d),
        )
        task = partial(compiled.gather_columns, X.kernel_input, indices, out)
    parallel.parallel_reduce(task, and_, n, row_cost, n_threads)
    return ColumnarMatrix(list(out), n)


def gather_rows(
    rows: TrainingData, start: int, stop: int, n_threads: int | None
) -> tuple[Any, ...]:
    """Return X as a row-major array, y, weight and offset, for ``rows[start:stop]``.

    ``rows`` must be a subsample (it has ``row_indices``) of a column-major matrix.
    """
    assert rows.row_indices is not None
    indices, d = rows.row_indices[start:stop], rows.X.shape[1]
    out = np.empty((len(indices), d))
    task = partial(compiled.gather_rows, rows.X.kernel_input, indices, out)
    parallel.parallel_reduce(task, and_, d, 4 * len(indices), n_threads, step=8)
    vectors = rows.y, rows.weight, rows.offset
    return out, *(None if v is None else v[start:stop] for v in vectors)


def densify_distant_columns(X: DesignMatrix, weight: Array | None) -> DesignMatrix:
    """Return a CSR ``X`` with dense copies of the columns that must be centred.

    Such a column, a Unix time for example, is far from 0 in a few rows with a nonzero
    ``weight``. Quartiles judge that, as an outlier's Hessian weight may vanish.
    """
    if not X.is_csr or X.row_contents[0]:
        return X
    rows = sampling.get_active_probe_rows(X.shape[0], weight)
    if not (frequent := compiled.find_frequent_columns(X.kernel_input, rows)):
        return X
    candidates, (positions, columns, values) = np.sort(frequent), X.take_nonzeros(rows)
    ranks = np.searchsorted(candidates, columns)
    is_candidate = candidates.take(ranks, mode="clip") == columns
    probe = np.zeros((len(rows), len(candidates)))
    probe[positions[is_candidate], ranks[is_candidate]] = values[is_candidate]
    quartiles = [len(rows) // 4, -1 - len(rows) // 4]
    low, high = linalg.sort_columns(probe)[quartiles]
    is_distant = np.abs(low) > MAX_UNCENTRED_DISTANCE * (high - low)
    return X.with_dense_columns(candidates[is_distant & (low != 1)])  # not a dummy
