"""A design matrix held as one NumPy array."""

from collections.abc import Sequence

import numpy as np

from .base import DesignMatrix
from .columnar import ColumnarMatrix
from .types import Array, as_contiguous_floats


class DenseMatrix(DesignMatrix):
    """A 2-D ``array`` with any strides, and one of the `READABLE_DTYPES`.

    A row-major array may also be float16, which counts as float32.
    """

    # A one-row prediction constructs one, so it is kept small.
    __slots__ = ("dtype", "kernel_input", "shape")

    kernel_input: Array

    def __init__(self, array: Array) -> None:
        self.kernel_input, self.shape, self.dtype = array, array.shape, array.dtype
        if array.itemsize == 2 and array.dtype.kind == "f":
            self.dtype = np.dtype(np.float32)

    @property
    def is_column_major(self) -> bool:
        array = self.kernel_input
        return array.strides[1] != array.itemsize and self.shape[1] > 3

    def get_arrays(self) -> tuple[list[Array], list[Array]]:
        return [self.kernel_input], []

    def take_rows(self, rows: slice | Array) -> Array:
        array = self.kernel_input
        if type(rows) is np.ndarray and array.flags.c_contiguous:
            selected = array.take(rows, 0)  # three times as fast as indexing
        else:
            selected = array[rows]
        return np.ascontiguousarray(selected, dtype=np.float64)

    def get_columns(self) -> list[Array]:
        return list(self.kernel_input.astype(self.dtype, copy=False).T)

    def take_columns(self, indices: Sequence[int] | Array) -> list[Array]:
        transposed = self.kernel_input.T
        return [transposed[j].astype(self.dtype, copy=False) for j in indices]

    def select_columns(self, indices: Array) -> ColumnarMatrix:
        columns = map(as_contiguous_floats, self.take_columns(indices.tolist()))
        return ColumnarMatrix(list(columns), self.shape[0])

    def slice_columns(self, columns: slice) -> "DenseMatrix":
        return DenseMatrix(self.kernel_input[:, columns])

    def drop_column(self, index: int) -> DesignMatrix:
        if index in (0, self.shape[1] - 1):
            return self.slice_columns(slice(-1) if index else slice(1, None))
        return ColumnarMatrix(self.get_columns(), self.shape[0]).drop_column(index)
