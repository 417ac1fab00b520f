"""Passes with the Hessian of a `ClassSample` on a CSR matrix, on compact vectors.

backends/simd/glm/sampled_sparse.pxi explains the layout. Each chunk is some classes.
"""

from collections.abc import Callable
from functools import partial
from operator import and_, iadd
from typing import NamedTuple, TypeVar

import numpy as np

from ..backends import compiled
from ..matrices import Array
from . import parallel
from .class_sample import ClassSample, sort_by_class
from .in_memory import InMemoryDataset

T = TypeVar("T")

PARAMETER_COST = 10  # CPU cycles for an entry of a compact vector


class CompactLayout(NamedTuple):
    """The parameters that the sampled rows touch, for each class."""

    indptr: Array
    columns: Array  # int32; each class starts with 0, the intercept
    counts: Array  # of the classes that have each column


class SparseSample:
    """The rows of ``data`` in ``sample``, with the diagonal of their Hessian.

    Attributes
    ----------
    layout : CompactLayout
    sums, squares : ndarray
        Compact vectors of the sums of x and of its square under the Hessian weights.
    """

    def __init__(self, data: InMemoryDataset, sample: ClassSample) -> None:
        class_rows = sort_by_class(sample)
        self._data, self._scores = data, np.empty(len(class_rows.rows))
        self._kernels = compiled.SparseClassHessian(data.kernels, class_rows)
        self._product_cost = len(self._scores) * (20 + 3 * data.rows.X.row_contents[1])

        def measure_classes(start: int, stop: int) -> list[tuple[Array, Array]]:
            return [self._kernels.compute_diagonal(k) for k in range(start, stop)]

        classes = self._reduce(measure_classes, iadd, self._product_cost)
        columns = np.concatenate([columns for columns, _ in classes])
        self.sums, self.squares = np.concatenate([sums for _, sums in classes], axis=1)
        indptr = np.cumsum([0, *(len(columns) for columns, _ in classes)])
        self.layout = CompactLayout(
            indptr, columns, np.bincount(columns, None, 1 + data.d)
        )

    def multiply(self, vector: Array, ridge: Array) -> Array:
        """Return the Hessian times the compact ``vector``, with ``ridge`` added."""
        kernels, cost, out = self._kernels, self._product_cost, np.empty_like(vector)
        task = partial(kernels.compute_scores, self.layout, vector, self._scores)
        row_means = self._reduce(task, iadd, cost, (self._data.n + self._data.d) // 10)
        arguments = self.layout, vector, ridge, self._scores, row_means, out
        write_product = partial(kernels.write_product, *arguments)
        self._reduce(write_product, and_, cost, self._data.d // 20)
        return out

    def solve_diagonal(self, means: Array, inverses: Array, gradient: Array) -> Array:
        """Return `compiled.solve_compact_diagonal`, with a mean of 0 in each column."""
        layout, out = self.layout, np.empty_like(gradient)
        cost = PARAMETER_COST * len(out)
        task = partial(
            compiled.solve_compact_diagonal, layout, means, inverses, gradient, out
        )
        sums = self._reduce(task, iadd, cost, self._data.d // 10)
        sums /= np.maximum(layout.counts, 1)
        self._reduce(
            partial(compiled.subtract_column_values, layout, sums, out), and_, cost / 3
        )
        return out

    def _reduce(
        self,
        task: Callable[[int, int], T],
        combine: Callable[[T, T], T],
        cost: float,
        result_size: int = 1,
    ) -> T:
        """Reduce ``task`` over the classes, which take ``cost`` cycles in all."""
        count, n_threads = self._data.family.n_scores, self._data.engine.n_threads
        return parallel.parallel_reduce(
            task, combine, count, cost / count, n_threads, result_size, step=1
        )
