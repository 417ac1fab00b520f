"""The changing set of columns that a lasso works on. Each is copied at most once."""

from collections.abc import Callable
from functools import cached_property, partial
from operator import and_, iadd
from typing import Any

import numpy as np

from ..backends import linalg
from ..matrices import Array, ColumnarMatrix, SplitMatrix, as_contiguous_floats
from . import parallel
from .in_memory import InMemoryDataset
from .selection import select_columns

POOL_VALUES = 2**21  # allocated at once, so that NumPy backs them with huge pages
NONZERO_COST = 3  # of a sparse column's nonzero, in dense values


class WorkingSet:
    """Column-wise access to some ``columns`` of ``data``, for coordinate descent."""

    def __init__(self, data: InMemoryDataset) -> None:
        self._data, self.is_sparse = data, data.rows.X.is_sparse
        self.columns = np.empty(0, np.intp)
        self._copies: dict[int, Array] = {}
        self._pool = np.empty(0)
        self._column_costs = np.full(data.d, data.n)

    @cached_property
    def intercept_only(self) -> InMemoryDataset:
        """The same rows with no columns."""
        return self._data.select_columns(np.empty(0, np.intp))

    @cached_property
    def _kernels(self) -> linalg.ColumnCoordinateDescent:
        data, X = self._data, self._data.rows.X
        if not isinstance(X, SplitMatrix):
            return linalg.ColumnCoordinateDescent(data.n, data.d)
        csc, values = X.to_csc(), X.values
        indptr, rows = csc.indptr.astype(np.intp), csc.indices.astype("i4", copy=False)
        is_binary = values is None or (
            (values[:100] == 1).all() and (values == 1).all()
        )
        kernels = linalg.ColumnCoordinateDescent(
            data.n, data.d, indptr, rows, None if is_binary else csc.data
        )
        self._column_costs = NONZERO_COST * np.diff(indptr)
        self._column_costs[X.column_indices] = data.n
        for j, column in zip(X.column_indices.tolist(), X.columns, strict=True):
            kernels.add(j, as_contiguous_floats(column), data.centre[j])
        return kernels

    def set_columns(self, columns: Array) -> None:
        """Work on ``columns`` from now on, copying the dense ones that are new."""
        data, kernels, self.columns = self._data, self._kernels, columns
        if self.is_sparse:
            return
        if new := [j for j in columns.tolist() if j not in self._copies]:
            X, n_threads = data.rows.X, data.engine.n_threads
            copied = select_columns(X, np.array(new), n_threads, self._allocate)
            for j, column in zip(new, copied.get_columns(), strict=True):
                self._copies[j] = column
                kernels.add(j, column, data.centre[j])

    def _allocate(self, shape: tuple[int, int], dtype: str) -> Array:
        n_columns, n_rows = shape
        if len(self._pool) < n_columns:
            n_uncopied = self._data.d - len(self._copies)
            size = min(max(n_columns, POOL_VALUES // n_rows), n_uncopied)
            self._pool = np.empty((size, n_rows), dtype)
        out, self._pool = self._pool[:n_columns], self._pool[n_columns:]
        return out

    def create_dataset(self, subset: Array | slice = slice(None)) -> InMemoryDataset:
        """Return the dataset of the current columns, or of a ``subset`` of them."""
        data, columns = self._data, self.columns[subset]
        if not self.is_sparse:
            copies = [self._copies[j] for j in columns.tolist()]
        elif self._column_costs[columns].sum() > data.n * len(
            columns
        ):  # mostly nonzero
            copies = data.rows.X.take_columns(columns)
        else:
            return data.select_columns(columns)
        return data.select_columns(columns, ColumnarMatrix(copies, data.n))

    @property
    def pass_cost(self) -> float:
        """The cycles for one pass of descent."""
        return float(self._column_costs[self.columns].sum())

    def choose_block_size(self, n_passes: float) -> int:
        """Return how many columns have a Gram matrix that costs about ``n_passes``."""
        n_columns = max(len(self.columns), 1)
        density = max(self.pass_cost, 1) / self._data.n / n_columns
        return int(min((30 * n_passes * n_columns / density) ** 0.5, n_columns))

    def estimate_gram_cost(self) -> float:
        """Return the cycles for X'WX of the current columns."""
        width = self.pass_cost / self._data.n
        return self._data.n * self._data.family.n_grams * width**2 / 30

    def compute_eta(self, theta: Array) -> Array:
        """Return ``[1, X - centre]`` times each row of ``theta``."""
        eta = np.empty((len(theta), self._data.n))
        for out, row in zip(eta, theta, strict=True):
            nonzero = np.flatnonzero(row[1:])
            columns = self.columns[nonzero]
            task = partial(self._kernels.product, columns, row[1 + nonzero])
            np.add(self._reduce(task, iadd, columns, len(out) // 8), row[0], out)
        return eta

    def compute_sums(self, gradient_eta: Array, hessian_weights: Array) -> Array:
        """Return x . g, x . w and x^2 . w for each score and column, constant first.

        g and w are the rows of ``gradient_eta`` and ``hessian_weights``.
        """
        sums = np.empty((len(gradient_eta), 1 + len(self.columns), 3))
        for out, g, w in zip(sums, gradient_eta, hessian_weights, strict=True):
            out[0], out[0, 0] = w.sum(), g.sum()
            task = partial(self._kernels.sums, self.columns, g, w, out[1:])
            self._reduce(task, and_, self.columns, 1)
        return sums

    def descend(self, *arguments: Any) -> float:
        """Run `linalg.ColumnCoordinateDescent.descend` on the current columns."""
        return self._kernels.descend(self.columns, *arguments)

    def _reduce(
        self,
        task: Callable[[int, int], Any],
        combine: Callable[[Any, Any], Any],
        columns: Array,
        result_size: int,
    ) -> Any:
        if not len(columns):
            return 0.0
        cost = self._column_costs[columns].mean() / 2
        n_threads = self._data.engine.n_threads
        return parallel.parallel_reduce(
            task, combine, len(columns), cost, n_threads, 1 + result_size, step=1
        )
