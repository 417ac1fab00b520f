"""Read the text and dictionary columns of PyArrow, and of pandas on Arrow types."""

import sys
from typing import Any

import numpy as np

from ..matrices import Array


def get_arrow_column(values: Any) -> Any:
    """Return the ``ChunkedArray`` behind ``values``, or None if it has another type."""
    if (pa := sys.modules.get("pyarrow")) is None:
        return None
    if hasattr(getattr(values, "dtype", None), "pyarrow_dtype"):
        values = pa.array(values)
    if isinstance(values, pa.Array):
        return pa.chunked_array([values])
    return values if isinstance(values, pa.ChunkedArray) else None


def is_dictionary(column: Any) -> bool:
    """Return whether ``column``, an Arrow array or field, is dictionary-encoded."""
    return hasattr(column.type, "index_type")


def is_text(column: Any) -> bool:
    """Return whether the ``ChunkedArray`` ``column`` holds plain strings."""
    return str(column.type) in ("string", "large_string", "string_view")


def factorise_arrow(column: Any) -> tuple[Array, Any]:
    """Return each row's level index (-1 if missing), and an Arrow array of the levels.

    The levels are sorted, unless one dictionary of ``column`` declares them all.
    PyArrow's ``unify_dictionaries`` rejects a dictionary that holds a null.
    """
    import pyarrow as pa
    import pyarrow.compute as pc

    if not is_dictionary(column):
        encoded = _without_views(column).dictionary_encode().combine_chunks()
        return _sort_levels(encoded.indices, encoded.dictionary)
    dictionaries = [_without_views(chunk.dictionary) for chunk in column.chunks]
    longest = max(dictionaries, key=len, default=pa.array([], pa.string()))
    entries = pa.concat_arrays([longest, *dictionaries])
    is_missing = entries.is_null(nan_is_null=True)
    encoded = pc.if_else(is_missing, None, entries).dictionary_encode()
    starts = np.cumsum([len(longest), *map(len, dictionaries)])
    indices = pa.chunked_array(
        [
            encoded.indices[start:].take(chunk.indices)
            for start, chunk in zip(starts, column.chunks, strict=False)
        ],
        pa.int32(),
    )
    if len(encoded.dictionary) > len(longest):
        return _sort_levels(indices, encoded.dictionary)
    return indices.fill_null(-1).to_numpy(), encoded.dictionary


def _without_views(values: Any) -> Any:
    """Return ``string_view`` ``values`` as ``large_string``, which has more kernels."""
    return values.cast("large_string") if values.type == "string_view" else values


def _sort_levels(indices: Any, levels: Any) -> tuple[Array, Any]:
    """Return the result of `factorise_arrow` for ``indices`` into sorted ``levels``."""
    import pyarrow.compute as pc

    order = pc.sort_indices(levels)
    ranks = pc.sort_indices(order).cast("int32")
    return np.asarray(pc.take(ranks, indices).fill_null(-1)), levels.take(order)


def to_numpy(values: Any) -> Array:
    """Return ``np.asarray(values)``, with None or NaN for a null in a dictionary.

    PyArrow's own conversion replaces such a null with the last level.
    """
    if (pa := sys.modules.get("pyarrow")) is None:
        return np.asarray(values)
    if isinstance(values, pa.Table | pa.RecordBatch) and values.num_columns:
        return np.column_stack(list(map(to_numpy, values.columns)))
    if (column := get_arrow_column(values)) is None:
        return np.asarray(values)
    if not is_dictionary(column):
        return np.asarray(_without_views(column))
    index, levels = factorise_arrow(column)
    if (index < 0).any():
        levels = pa.concat_arrays([levels, pa.nulls(1, levels.type)])
    return np.asarray(levels)[index]


def decode_polars_categoricals(table: Any) -> Any:
    """Return the Arrow ``table`` with each Polars ``Categorical`` as plain text.

    Its dictionary is in order of appearance, which is not a declared order.
    """
    for j, field in enumerate(table.schema):
        keys = (field.metadata or ()) if is_dictionary(field) else ()
        if any(key.startswith(b"_PL_CATEGORICAL") for key in keys):
            index, levels = factorise_arrow(table[j])
            text = levels.take(np.ma.masked_less(index, 0))
            table = table.set_column(j, field.name, text)
    return table
