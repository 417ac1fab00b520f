"""Type aliases, and the element types of a design matrix."""

from collections.abc import Hashable, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
#: The names of a matrix's columns, if it came as a frame.
Names: TypeAlias = Sequence[Hashable] | None

#: Element types that the kernels convert as they read, in native byte order.
READABLE_DTYPES = frozenset(
    map(np.dtype, ["f8", "f4", "i8", "i4", "i2", "i1", "u1", "?"])
)


def find_float_dtype(dtypes: set[np.dtype[Any]]) -> np.dtype[Any]:
    """Return float32 if it is one of ``dtypes`` and holds the others, else float64."""
    float32 = np.dtype(np.float32)
    return np.result_type(*dtypes) if float32 in dtypes else np.dtype(np.float64)


def as_contiguous_floats(column: Array) -> Array:
    """Return ``column`` as contiguous float64, or float32 if it has that type."""
    return np.ascontiguousarray(column, "f4" if column.dtype == "f4" else "f8")
