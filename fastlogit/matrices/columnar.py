"""A design matrix held as separate columns, as in a data frame."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .base import DesignMatrix
from .types import Array, as_contiguous_floats, find_float_dtype


class ColumnarMatrix(DesignMatrix):
    """``columns`` of length ``n_rows``, each with its own element type and stride.

    By default ``dtype`` follows from the types of the columns.
    """

    def __init__(
        self, columns: Sequence[Array], n_rows: int, dtype: np.dtype[Any] | None = None
    ) -> None:
        self.columns, self.shape = list(columns), (n_rows, len(columns))
        if dtype is None:
            dtype = find_float_dtype({column.dtype for column in columns})
        self.dtype = dtype

    @property
    def is_column_major(self) -> bool:
        return self.shape[1] > 3

    def get_arrays(self) -> tuple[list[Array], list[Array]]:
        return self.columns, []

    def take_rows(self, rows: slice | Array) -> Array:
        if not self.columns:
            return np.empty((self.shape[0], 0))[rows]
        transposed = np.array([column[rows] for column in self.columns], np.float64)
        return np.ascontiguousarray(transposed.T)

    def get_columns(self) -> list[Array]:
        return self.columns

    def select_columns(self, indices: Array) -> "ColumnarMatrix":
        columns = [as_contiguous_floats(self.columns[j]) for j in indices.tolist()]
        return ColumnarMatrix(columns, self.shape[0])

    def slice_columns(self, columns: slice) -> "ColumnarMatrix":
        return ColumnarMatrix(self.columns[columns], self.shape[0])

    def drop_column(self, index: int) -> "ColumnarMatrix":
        columns = self.columns[:index] + self.columns[index + 1 :]
        return ColumnarMatrix(columns, self.shape[0])
