"""Validate arguments that have one value per row or per column."""

from typing import Any

import numpy as np

from ..matrices import Array
from .numbers import as_array, as_numbers, check_finite


def check_length(values: Array, name: str, n: int) -> Array:
    """Return ``values`` with shape (n,). A single column, (n, 1), is accepted too."""
    if values.shape == (n,):
        return values
    if values.shape == (n, 1):
        return values[:, 0]
    if values.ndim == 1:
        raise ValueError(f"{name} has {len(values)} rows, but X has {n}")
    raise ValueError(f"{name} should be a 1d array of {n} values, not {values.shape}")


def as_vector(
    values: Any, name: str, n: int, low: float = -np.inf, high: float = np.inf
) -> Array:
    """Return ``values`` as ``n`` finite numbers from ``low`` to ``high``."""
    vector = check_length(as_numbers(values, name), name, n)
    if n == 1:
        minimum = maximum = float(vector[0])
    else:
        minimum, maximum = float(vector.min()), float(vector.max())
    if not (low <= minimum <= maximum <= high and maximum - minimum < np.inf):
        check_finite(vector, name)
        row = np.argmax((vector < np.float64(low)) | (vector > high))
        allowed = "positive" if low > 0 else f"at least {low:g}"
        allowed = allowed if high == np.inf else f"from {low:g} to {high:g}"
        raise ValueError(f"{name} must be {allowed}, but is {vector[row]} in row {row}")
    return vector


def as_weights(
    sample_weight: Any, n: int, allow_all_zero: bool = False
) -> Array | None:
    """Return ``sample_weight`` as ``n`` non-negative numbers, or None.

    At least one must be nonzero, unless ``allow_all_zero``.
    """
    if sample_weight is None:
        return None
    if np.isscalar(sample_weight):
        sample_weight = np.full(n, sample_weight)
    weight = as_vector(sample_weight, "sample_weight", n, low=0)
    if not (allow_all_zero or weight[0] or weight.any()):
        raise ValueError("sample_weight is zero in every row")
    # As bool, the weights would index like a mask.
    return weight.view(np.uint8) if weight.dtype == np.bool_ else weight


def fill_weightless_rows(values: Any, name: str, weight: Array | None) -> Any:
    """Return ``values`` with a row that has weight in place of each row of weight 0.

    Those rows may then hold anything, even NaN, without affecting a check or a sum.
    Input that has no such row, or is not one entry per row, is returned unchanged.
    """
    if weight is None or values is None or np.isscalar(values) or weight.min() > 0:
        return values
    is_masked = isinstance(values, np.ma.MaskedArray)
    array = values if is_masked else as_array(values, name)
    if array.shape[:1] != weight.shape:
        return values
    has_weight = weight > 0
    return array[np.where(has_weight, np.arange(len(weight)), has_weight.argmax())]


def as_offset(offset: Any, n: int, n_scores: int) -> Array | None:
    """Return ``offset`` as None, (n,), or for several scores, (n, n_scores)."""
    if offset is None:
        return None
    if n_scores == 1:
        return as_vector(
            np.full(n, offset) if np.isscalar(offset) else offset, "offset", n
        )
    return as_shaped(offset, "offset", (n, n_scores))


def as_shaped(values: Any, name: str, shape: tuple[int, ...]) -> Array:
    """Return ``values`` as a finite, contiguous float64 array of shape ``shape``.

    The input may differ from ``shape`` in axes of length 1.
    """
    array = as_numbers(values, name)
    if array.shape != shape and array.squeeze().shape != tuple(
        s for s in shape if s != 1
    ):
        raise ValueError(f"{name} must have shape {shape}, not {array.shape}")
    check_finite(array, name)
    return np.ascontiguousarray(array, dtype=np.float64).reshape(shape)
