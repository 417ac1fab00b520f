"""`DesignMatrix`, and its layouts, which the kernels read in place."""

from typing import TypeAlias

from .base import DesignMatrix
from .columnar import ColumnarMatrix
from .dense import DenseMatrix
from .expanded import ExpandedMatrix
from .split import SplitMatrix
from .types import (
    READABLE_DTYPES,
    Array,
    Names,
    as_contiguous_floats,
    find_float_dtype,
)

__all__ = [
    "READABLE_DTYPES",
    "Array",
    "ColumnarMatrix",
    "DenseMatrix",
    "DesignMatrix",
    "ExpandedMatrix",
    "Matrix",
    "Names",
    "SplitMatrix",
    "as_contiguous_floats",
    "find_float_dtype",
    "take_rows",
    "wrap_matrix",
]

#: What a kernel takes as X: `DesignMatrix.kernel_input`.
Matrix: TypeAlias = Array | ColumnarMatrix | SplitMatrix | ExpandedMatrix


def wrap_matrix(X: Array | DesignMatrix) -> DesignMatrix:
    """Return ``X``, an array or a `DesignMatrix`, as the latter."""
    return X if isinstance(X, DesignMatrix) else DenseMatrix(X)


def take_rows(X: Matrix, rows: slice | Array) -> Array:
    """Call `DesignMatrix.take_rows` for ``rows`` on a kernel's argument ``X``."""
    return wrap_matrix(X).take_rows(rows)
