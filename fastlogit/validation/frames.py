"""Read data frames through narwhals. A large one is read in place, by columns."""

from collections.abc import Hashable
from functools import partial
from typing import Any

import narwhals as nw
import numpy as np
from narwhals.dependencies import get_pandas, get_pyarrow, is_pandas_dataframe

from ..matrices import READABLE_DTYPES, Array, ColumnarMatrix, find_float_dtype
from . import arrow
from .categories import Factor, Table
from .numbers import as_numbers, is_missing

# Below this many rows, copying a frame is faster than accessing its columns.
MAX_COPIED_ROWS = 10_000
# Below this many rows, looking up each value is faster than factorising the column.
MAX_LOOKUP_ROWS = 100


def read_frame(X: Any, name: str) -> tuple[Any, list[Hashable] | None]:
    """Return the values and column names of ``X``, or ``(X, None)`` for a non-frame."""
    if is_pandas_dataframe(X) and X.columns.is_unique:
        return _read_pandas(X, name), X.columns.tolist()
    frame = as_narwhals(X, name)
    if not isinstance(frame, nw.DataFrame):
        return X, None
    columns = [_read_column(column, name) for column in frame.iter_columns()]
    return _assemble_columns(columns, frame.shape), list(frame.columns)


def as_narwhals(X: Any, name: str) -> Any:
    """Return ``X`` as an eager narwhals frame, or unchanged if it is not a frame."""
    if (pa := get_pyarrow()) and isinstance(X, pa.Table | pa.RecordBatch):
        X = arrow.decode_polars_categoricals(pa.table(X))
    try:
        frame = nw.from_native(X, pass_through=True)
    except nw.exceptions.DuplicateError as error:
        raise ValueError(f"{name} has duplicate column names: {error}") from None
    if isinstance(frame, nw.LazyFrame):
        raise ValueError(f"{name} is a lazy frame; collect it first")
    return frame


def _assemble_columns(
    columns: list[Any], shape: tuple[int, int]
) -> Array | ColumnarMatrix | Table:
    """Return ``columns`` as a `Table` if one is categorical, else as a matrix."""
    if not all(shape):
        return np.empty(shape)
    if Factor in map(type, columns):
        return Table(columns, shape)
    return ColumnarMatrix(columns, shape[0])


def _read_pandas(frame: Any, name: str) -> Any:
    """Return the values of the pandas ``frame``.

    Common types bypass narwhals, which would double the time of a small fit.
    """
    pandas, types = get_pandas(), frame.dtypes.values
    numpy_types = {t if isinstance(t, np.dtype) else np.dtype(object) for t in types}
    if numpy_types <= READABLE_DTYPES:
        if len(frame) < MAX_COPIED_ROWS or frame.empty:
            return frame.to_numpy(find_float_dtype(numpy_types))
        if len(numpy_types) == 1 and np.may_share_memory(
            (head := frame.iloc[:1]).values, head.values
        ):  # the columns are one block, so this is no copy either
            return frame.values
    elif all(map(_is_sparse_number, types)):
        dtype = find_float_dtype({t.subtype for t in types})
        if any(t.subtype != dtype for t in types):
            frame = frame.astype(pandas.SparseDtype(dtype, 0))
        return frame.sparse.to_coo()
    columns: list[Any] = []
    for dtype, (_, column) in zip(types, frame.items(), strict=True):
        if isinstance(dtype, np.dtype) and dtype in READABLE_DTYPES:
            columns.append(as_numbers(column.values, name))
        elif isinstance(dtype, pandas.CategoricalDtype | pandas.StringDtype) or (
            dtype == "O" and len(frame) and isinstance(column.array[0], str)
        ):
            columns.append(Factor(partial(_factorise_pandas, column), dtype))
        else:
            columns.append(_read_column(nw.from_native(column, series_only=True), name))
    return _assemble_columns(columns, frame.shape)


def _is_sparse_number(dtype: Any) -> bool:
    """Return whether the pandas ``dtype`` is sparse and numeric, and omits zeros."""
    return (
        isinstance(dtype, get_pandas().SparseDtype)
        and dtype.subtype.kind in "biuf"
        and not is_missing(dtype.fill_value)
        and dtype.fill_value == 0
    )


def _read_column(column: nw.Series[Any], name: str) -> Array | Factor:
    """Return ``column`` as a numeric array, or as a `Factor` if it is categorical."""
    chunks = arrow.get_arrow_column(column.to_native())
    if chunks is not None and (arrow.is_text(chunks) or arrow.is_dictionary(chunks)):
        return Factor(partial(_factorise_arrow, chunks), chunks.type)
    dtype, label = column.dtype, f"column {column.name!r} of {name}"
    if dtype in (nw.String, nw.Categorical, nw.Enum):
        if column.implementation.is_pandas():
            return Factor(partial(_factorise_pandas, column.to_native()), dtype)
        return Factor(partial(_factorise_polars, column), dtype)
    if dtype in (nw.Int128, nw.UInt128):  # which NumPy lacks
        column = column.cast(nw.Float64)
    if not (dtype.is_numeric() or dtype in (nw.Boolean, nw.Object, nw.Unknown)):
        raise ValueError(f"{label} has type {dtype}; encode it as numbers first")
    values = column.to_numpy()
    if values.dtype == object:
        values = np.where(column.is_null().to_numpy(), np.nan, values)
    return as_numbers(values, label)


def _factorise_pandas(column: Any, ordered: bool) -> tuple[Array, list[Any]]:
    """Implement `Factor.factorise` for the pandas ``column``."""
    if not ordered and len(column) < MAX_LOOKUP_ROWS:
        return np.arange(len(column)), column.tolist()
    if hasattr(array := column.array, "categories") and (
        ordered or len(array) > len(array.categories)
    ):
        return array.codes, array.categories.tolist()
    try:
        index, values = array.factorize()
        order = values.argsort() if ordered else np.arange(len(values))
    except TypeError as error:
        raise ValueError(
            f"column {column.name!r} of X mixes text with other values: {error}"
        ) from None
    return _reorder_levels(index, values.tolist(), order)


def _factorise_arrow(column: Any, ordered: bool) -> tuple[Array, list[Any]]:
    """Implement `Factor.factorise` for the ``ChunkedArray`` ``column``."""
    if not ordered and len(column) < MAX_LOOKUP_ROWS:
        return np.arange(len(column)), column.to_pylist()
    index, levels = arrow.factorise_arrow(column)
    return index, levels.to_pylist()


def _factorise_polars(column: nw.Series[Any], ordered: bool) -> tuple[Array, list[Any]]:
    """Implement `Factor.factorise` for the Polars ``column``."""
    if not ordered and len(column) < MAX_LOOKUP_ROWS:
        return np.arange(len(column)), column.to_list()
    if isinstance(column.dtype, nw.Enum):
        values = list(column.dtype.categories)
    else:
        values = sorted(column.unique().drop_nulls().to_list())
    codes = column.cast(nw.Enum(values)).to_native().to_physical()
    return codes.cast(int).fill_null(-1).to_numpy(), values


def _reorder_levels(
    index: Array, values: list[Any], order: Array
) -> tuple[Array, list[Any]]:
    """Return ``index`` and ``values`` with the values permuted by ``order``."""
    new_indices = np.full(len(order) + 1, -1, np.int32)  # index -1 stays -1
    new_indices[order] = np.arange(len(order))
    return new_indices.take(index), [values[k] for k in order.tolist()]
