"""Far fewer rows than columns: a ridge fit lies in the span of the rows."""

from collections.abc import Iterator
from functools import reduce
from operator import iadd

import numpy as np

from ..backends import linalg
from ..matrices import Array, DenseMatrix, DesignMatrix, SplitMatrix
from .in_memory import InMemoryDataset, compute_weighted_gram
from .selection import select_columns

BLOCK_VALUES = 2**21  # of X that are copied at once
MIN_PIVOT_RATIO = 1e-12  # of a row's squared norm; a smaller pivot is rounding
MAX_NORM_RATIO = 1e12  # to the median; such a row would dominate every new column


class RowSpace:
    """The rows of ``data`` in coordinates of their span, where the ridge is |theta|^2.

    With Z = X - centre and P the columns' ``ridge`` over its maximum, the new X is the
    L of LL' = Z P^-1 Z'. Parameters have a row for each output.
    """

    def __init__(self, data: InMemoryDataset, ridge: Array) -> None:
        self._original, self._penalties = data, ridge[1:] / ridge.max()
        blocks = _generate_transposed_blocks(data, 1 / self._penalties)
        grams = (compute_weighted_gram(*block, data.engine) for block in blocks)
        products = reduce(iadd, grams)[1:, 1:]
        squared_norms = products.diagonal()
        self._factor = linalg.Cholesky(products, MIN_PIVOT_RATIO * squared_norms)
        median, largest = np.sort(squared_norms)[[(data.n - 1) // 2, -1]]
        self.is_usable = bool(largest < MAX_NORM_RATIO * median)
        rows = data.rows._replace(X=DenseMatrix(self._factor.upper().T))
        self.data = InMemoryDataset(rows, data.family, data.engine, np.zeros(data.n))

    def reduce(self, theta: Array) -> Array:
        """Return the parameters on the new columns with the same eta as ``theta``."""
        return self._convert(self._original, self.data, theta)

    def expand(self, theta: Array) -> Array:
        """Return the parameters on the original columns: the inverse of `reduce`."""
        expanded = self._convert(self.data, self._original, theta)
        return expanded / np.append(1, self._penalties)

    def _convert(
        self, source: InMemoryDataset, target: InMemoryDataset, theta: Array
    ) -> Array:
        coefficients = theta.copy()
        coefficients[:, 0] = 0
        duals = [self._factor.solve(eta) for eta in source.compute_eta(coefficients)]
        converted = target.multiply_transposed(np.array(duals))
        converted[:, 0] = theta[:, 0]
        return converted


def _generate_transposed_blocks(
    data: InMemoryDataset, weight: Array
) -> Iterator[tuple[DesignMatrix, Array]]:
    """Yield blocks of the centred columns as rows, each with its part of ``weight``."""
    X, dense = data.rows.X, np.arange(data.d)
    if isinstance(X, SplitMatrix):
        dense, sparse_weight = X.column_indices, weight.copy()
        sparse_weight[dense] = 0
        yield SplitMatrix.from_scipy(X.to_csc().T), sparse_weight
    size = max(BLOCK_VALUES // data.n, 3 * data.n)
    for start in range(0, len(dense), size):
        columns = dense[start : start + size]
        if isinstance(X, DenseMatrix):
            block = X.kernel_input.T[start : start + size]
        else:
            selected = select_columns(X, columns, data.engine.n_threads)
            block = np.array(selected.take_columns(range(len(columns))))
        yield DenseMatrix(block - data.centre[columns, None]), weight[columns]
