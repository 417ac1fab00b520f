"""Convert input to numeric arrays, copying only what the kernels cannot read."""

from contextlib import suppress
from typing import Any

import numpy as np

from ..matrices import READABLE_DTYPES, Array
from .arrow import to_numpy


def as_array(values: Any, name: str) -> Array:
    """Return ``values`` as an ndarray of any dtype, rejecting sparse or masked data."""
    if type(values) is np.ndarray:
        return values
    if isinstance(values, str):
        raise ValueError(
            f"{name}={values!r} is a column name, which requires X to be a Parquet "
            f"path, chunks or a Dask frame; pass {name}=X[{values!r}]"
        )
    if hasattr(values, "tocsr"):
        raise ValueError(f"{name} is sparse, but must be dense; pass {name}.toarray()")
    if hasattr(values, "filled") and np.ma.is_masked(values):
        location = _format_location(np.argwhere(np.ma.getmaskarray(values))[0])
        raise ValueError(
            f"{name} has a masked value {location}; fill it or drop the row"
        )
    try:
        array = to_numpy(values)
    except ValueError as error:
        raise ValueError(f"{name} is not a rectangular array: {error}") from None
    is_text_list = array.dtype.kind == "U" and isinstance(values, list | tuple)
    if is_text_list and not all(issubclass(t, str) for t in set(map(type, values))):
        return np.array(values, dtype=object)  # or NaN would become the text "nan"
    return array


def as_numbers(values: Any, name: str) -> Array:
    """Return ``values`` in a dtype that the kernels read. Missing values become NaN."""
    array = as_array(values, name)
    if array.dtype in READABLE_DTYPES:
        return array if array.flags.aligned else array.copy("K")
    kind = array.dtype.kind
    if kind == "c":
        raise ValueError(f"Complex data not supported: {name} has type {array.dtype}")
    if kind not in "fiuO":
        raise ValueError(f"{name} must hold numbers, not values of type {array.dtype}")
    if kind != "O" or str not in set(map(type, array.flat)):
        with suppress(TypeError, ValueError):
            return array.astype(np.float32 if array.dtype.char in "ef" else np.float64)
    converted = np.empty(array.shape)
    for index, value in np.ndenumerate(array):
        try:
            if isinstance(value, str | np.ndarray):
                raise ValueError("text" if isinstance(value, str) else "an array")
            converted[index] = np.nan if is_missing(value) else float(value)
        except (TypeError, ValueError) as error:
            raise NotANumberError(
                f"{name} must hold numbers, but has {value!r} "
                f"{_format_location(index)} ({error})"
            ) from None
    return converted


def is_missing(value: Any) -> bool:
    """Return whether ``value`` is None, NaN, or pandas' NA, which compares as NA."""
    return (
        value is None
        or not isinstance(same := value == value, bool | np.bool_)
        or not same
    )


class NotANumberError(ValueError, TypeError):
    """A non-numeric value in an array. scikit-learn expects it to be a TypeError."""


def check_finite(array: Array, name: str) -> None:
    """Raise ValueError for the first value of ``array`` that is NaN or infinite."""
    if array.dtype.kind == "f" and not (finite := np.isfinite(array)).all():
        index = np.unravel_index(np.argmin(finite), array.shape)
        raise ValueError(
            f"{name} contains {describe_non_finite(array[index])} "
            f"{_format_location(index)}"
        )


def describe_non_finite(value: float) -> str:
    """Return the description of the NaN or infinite ``value`` for a message."""
    return "NaN (a missing value)" if np.isnan(value) else "infinity"


def _format_location(index: Any) -> str:
    """Return the row, and any column, of the array ``index`` for a message."""
    if len(index) == 2:
        return f"in column {index[1]}, row {index[0]}"
    return f"in row {index[0]}" if len(index) else ""
