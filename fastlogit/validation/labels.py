"""Encode class labels of any type as indices, without sorting the rows."""

import math
from typing import Any

import numpy as np

from ..limits import MAX_CLASSES
from ..matrices import Array
from .arrow import factorise_arrow, get_arrow_column, is_dictionary
from .numbers import as_array, check_finite, is_missing
from .source_detection import is_dask
from .vectors import check_length


def encode_labels(y: Any, n: int) -> tuple[Array, Array]:
    """Return the sorted classes of the ``n`` labels ``y``, and each row's class index.

    The indices have the type that `narrow_indices` gives: bool for two classes.
    """
    if y is None:
        raise ValueError("fitting requires y to be passed, but the target y is None")
    classes, index = factorise(y, "y", n)
    if len(classes) > 2 and any(
        isinstance(c, float) and c % 1 for c in classes.tolist()
    ):
        raise ValueError(
            "Unknown label type: continuous. y must hold class labels, but has "
            f"{len(classes)} different values, not all integers; for a regression, "
            "use GLM"
        )
    if len(classes) > MAX_CLASSES:
        raise ValueError(
            f"y has {len(classes):,} classes; the limit is {MAX_CLASSES:,}"
        )
    return classes, narrow_indices(index, len(classes))


def factorise(values: Any, name: str, n: int) -> tuple[Array, Array]:
    """Return the sorted distinct ``values``, and each row's index in them."""
    labels = check_length(as_array(values, name), name, n)
    if labels.dtype.kind == "c":
        raise ValueError(f"Complex data not supported: {name} has type {labels.dtype}")
    if labels.dtype.kind in "biuf":
        return _encode_numbers(labels, name)
    if hasattr(labels.dtype, "na_object"):  # NumPy cannot sort missing strings
        labels = labels.astype(object)
    return (_encode_objects if labels.dtype.kind == "O" else _encode_sortable)(
        labels, name
    )


def get_declared_levels(y: Any) -> list[Any] | None:
    """Return the levels of a categorical ``y`` in their declared order, or None.

    Unused levels are included. ``y`` may be a frame of one column. A Polars
    ``Categorical`` declares no order, nor does a Dask series with unknown categories.
    """
    if hasattr(y, "columns") and y.shape[1:] == (1,):
        y = y[getattr(y, "column_names", y.columns)[0]]
    if is_dask(y):
        has_levels = getattr(getattr(y, "cat", None), "known", False)
        return y.dtype.categories.tolist() if has_levels else None
    if (column := get_arrow_column(y)) is not None:
        return factorise_arrow(column)[1].to_pylist() if is_dictionary(column) else None
    categories: Any = getattr(getattr(y, "dtype", None), "categories", None)
    return categories.to_list() if hasattr(categories, "dtype") else None


def narrow_indices(index: Array, n_classes: int) -> Array:
    """Return ``index`` in the smallest type that holds ``n_classes`` values."""
    dtype = np.bool_ if n_classes <= 2 else np.uint8 if n_classes <= 256 else np.int16
    return index.astype(dtype, copy=False)


def _encode_numbers(labels: Array, name: str) -> tuple[Array, Array]:
    """Implement `factorise` with fast paths for two values and for small integers."""
    first = labels[0]
    matches = labels == first
    second, n_matched = labels[matches.argmin()], np.count_nonzero(matches)
    n_matched += np.count_nonzero(np.equal(labels, second, matches))
    if n_matched == len(labels) and math.isfinite(first) and math.isfinite(second):
        if first < second:
            return np.array((first, second)), matches
        return np.array((second, first)), np.logical_not(matches, matches)
    check_finite(labels, name)
    low, high = labels.min(), labels.max()
    if labels.dtype.kind != "f" and low >= 0 and high < max(2 * len(labels), 2**16):
        labels, dtype = labels.astype(np.intp, copy=False), labels.dtype
        present = np.bincount(labels) > 0
        classes = np.flatnonzero(present).astype(dtype)
        return classes, labels if present.all() else (np.cumsum(present) - 1)[labels]
    return _encode_sortable(labels, name)


def _encode_sortable(labels: Array, name: str) -> tuple[Array, Array]:
    """Implement `factorise` for any dtype that NumPy can sort.

    The classes of a subsample are tried first, since they are usually complete.
    """
    classes = np.unique(labels[:: max(len(labels) // 1000, 1)])
    index = np.zeros(len(labels), dtype=np.uint8)
    n_matched = 0
    for k, label in enumerate(classes if len(classes) <= 16 else []):
        matches = labels == label
        n_matched += int(np.count_nonzero(matches))
        index += matches * np.uint8(k)
    if n_matched == len(labels):
        return classes, index
    classes = np.unique(labels)
    _check_no_missing_label(classes.tolist(), labels, name)
    return classes, np.searchsorted(classes, labels)


def _encode_objects(labels: Array, name: str) -> tuple[Array, Array]:
    """Implement `factorise` for an object array."""
    values = labels.tolist()
    try:
        distinct = set(values)
        _check_no_missing_label(distinct, labels, name)
        order = {label: k for k, label in enumerate(sorted(distinct))}
    except TypeError as error:
        raise ValueError(f"{name} has labels that cannot be sorted: {error}") from None
    classes = np.fromiter(order, dtype=object, count=len(order))
    if not isinstance(classes[0], str | tuple):
        classes = np.array(list(order))
    return classes, np.fromiter(map(order.__getitem__, values), np.intp, len(values))


def _check_no_missing_label(distinct: Any, labels: Array, name: str) -> None:
    """Raise ValueError if ``distinct``, the set of ``labels``, has a missing value."""
    if any(map(is_missing, distinct)):
        row = next(i for i, label in enumerate(labels.tolist()) if is_missing(label))
        raise ValueError(f"{name} contains NaN (a missing value) in row {row}")


def reindex_labels(all_classes: Array, classes: Array, index: Array) -> Array:
    """Convert ``index`` from indices into ``classes`` to those into ``all_classes``."""
    class_indices = {label: k for k, label in enumerate(all_classes.tolist())}
    if unknown := [label for label in classes.tolist() if label not in class_indices]:
        raise ValueError(
            f"y has the labels {unknown}, which are not in classes: {all_classes}"
        )
    renumbered = np.array([class_indices[label] for label in classes.tolist()])
    return narrow_indices(renumbered, len(all_classes)).take(index, mode="clip")


def take_labels(classes: Array, index: Array) -> Array:
    """Return ``classes[index]``, with no copy if the classes are 0, 1, 2 and so on."""
    may_skip_copy = len(index) > 2000 and classes.dtype == index.dtype
    if may_skip_copy and np.array_equal(classes, np.arange(len(classes))):
        return index
    return classes.take(index)


def sum_class_weights(index: Array, weight: Array | None, n_classes: int) -> Array:
    """Return the total ``weight`` of each class, given each row's class ``index``."""
    if n_classes != 2:
        return np.bincount(index, weight, n_classes)
    if weight is None:
        event_count = np.count_nonzero(index)
        return np.array([len(index) - event_count, event_count])
    return np.array(
        [np.einsum("i,i->", mask, weight, dtype=float) for mask in (~index, index)]
    )


def drop_empty_classes(
    classes: Array, index: Array, weight: Array | None
) -> tuple[Array, Array]:
    """Return ``classes`` and ``index`` without the classes whose ``weight`` is zero.

    The rows of such a class get the index of another. Raise ValueError if fewer than
    two classes remain.
    """
    if weight is not None and not weight.min() > 0:
        has_weight = sum_class_weights(index, weight, len(classes)) > 0
        if not has_weight.all():
            renumbered = np.maximum(np.cumsum(has_weight) - 1, 0)[index.astype(np.intp)]
            classes, index = (
                classes[has_weight],
                narrow_indices(renumbered, int(has_weight.sum())),
            )
    if len(classes) < 2:
        raise ValueError(
            f"y needs at least 2 classes with weight, but has {len(classes)} class: "
            f"{classes.tolist()}"
        )
    return classes, index


def merge_classes(first: Array, second: Array) -> tuple[Array, Array, Array]:
    """Return the sorted union of ``first`` and ``second``, and their indices in it."""
    if np.array_equal(first, second):
        return first, (identity := np.arange(len(first))), identity
    labels, index = encode_labels(
        np.concatenate([first, second]), len(first) + len(second)
    )
    index = index.astype(np.intp)
    return labels, index[: len(first)], index[len(first) :]


def scatter_rows(values: Array, row_indices: Array, row_count: int) -> Array:
    """Return ``row_count`` rows of zeros, with ``values`` at ``row_indices``."""
    out = np.zeros((row_count, *values.shape[1:]))
    out[row_indices] = values
    return out
