"""Parquet files as a source of chunks."""

import os
from base64 import b64decode
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..validation.arrow import (
    decode_polars_categoricals,
    factorise_arrow,
    is_dictionary,
)

CHUNK_VALUES = 2**22
BUFFER_BYTES = 2**16  # per column; unbuffered, an entire row group is read at once


@dataclass(frozen=True)
class Parquet:
    """A Parquet file or directory, read a chunk at a time. It needs PyArrow.

    ``fit`` also takes the path itself, which means all the columns.

    Parameters
    ----------
    path : str or path, or a list or tuple of files
        A directory is searched recursively. Names such as ``year=2024`` below it, or
        below the files' common directory, become categorical columns.
    columns : list of str, optional
        Those to read, with the target among them. By default, all but a pandas index.

    Examples
    --------
    >>> import tempfile, pandas as pd, fastlogit as fl
    >>> frame = pd.DataFrame({"id": range(4), "x": [0, 0, 1, 1], "y": [3, 5, 14, 18]})
    >>> with tempfile.TemporaryDirectory() as directory:
    ...     frame.to_parquet(f"{directory}/rows.parquet")
    ...     model = fl.GLM("poisson").fit(fl.Parquet(directory, ["x", "y"]), "y")
    >>> model.coef_.round(3)
    array([1.386])
    """

    path: str | os.PathLike[str] | Sequence[Any]
    columns: Sequence[str] | None = None

    def __iter__(self) -> Iterator[Any]:
        """Yield PyArrow tables. PyArrow's own scanner would read too far ahead."""
        from pyarrow import parquet

        positions: dict[str, int] = {}  # of the columns, as in the first file
        for fragment, keys in _find_files(self.path):
            with parquet.ParquetFile(
                fragment.path,
                filesystem=fragment.filesystem,
                buffer_size=BUFFER_BYTES,
                pre_buffer=False,
            ) as file:
                selected = self._select_columns(file.schema_arrow, keys, fragment.path)
                selected.sort(key=lambda c: positions.setdefault(c, len(positions)))
                yield from _read_file(file, selected, keys, fragment.path)

    def _select_columns(
        self, schema: Any, keys: dict[str, Any], path: str
    ) -> list[str]:
        """Return the columns to read from the file ``path``, which has ``schema``.

        ``keys`` are the columns that its directory names give.
        """
        present = list(dict.fromkeys([*schema.names, *keys]))
        if self.columns is None:
            index = (schema.pandas_metadata or {}).get("index_columns", [])
            return [name for name in present if name not in index]
        if isinstance(self.columns, str) or not len(self.columns):
            raise ValueError(f"columns must be a list of names, not {self.columns!r}")
        if missing := [name for name in self.columns if name not in present]:
            raise ValueError(f"{path} does not have the columns {missing}")
        return list(self.columns)


def _find_files(path: Any) -> Iterator[tuple[Any, dict[str, Any]]]:
    """Yield the fragment of each file of ``path``, and its partition keys by name.

    A key is an Arrow array of one value. The keys' schema is kept apart from the
    files', because Polars stores each key in the files too, with its own type.
    """
    from pyarrow import dataset, fs

    if isinstance(path, str | os.PathLike):
        location = path if "://" in str(path) else Path(path).expanduser()
        filesystem, root = fs.FileSystem.from_uri(location)
        files = dataset.dataset(root, format="parquet", filesystem=filesystem)
    else:
        paths = [os.path.abspath(os.path.expanduser(file)) for file in path]
        root = os.path.commonpath(list(map(os.path.dirname, paths)) or [""])
        files = dataset.dataset(paths, format="parquet")
    options = dataset.FileSystemFactoryOptions(
        root, dataset.HivePartitioning.discover()
    )
    factory = dataset.FileSystemDatasetFactory(
        files.filesystem, files.files, files.format, options
    )
    key_schema = factory.inspect_schemas()[-1]
    fragments = list(factory.finish(key_schema).get_fragments())
    rows = [dataset.get_partition_keys(f.partition_expression) for f in fragments]
    keys = {field.name: _collect_keys(rows, field) for field in key_schema}
    for k, fragment in enumerate(fragments):
        yield fragment, {name: values[k : k + 1] for name, values in keys.items()}


def _collect_keys(rows: list[dict[str, Any]], field: Any) -> Any:
    """Return the key ``field`` of ``rows``. PyArrow infers only integers and text."""
    import pyarrow as pa

    values = [row.get(field.name) for row in rows]
    is_boolean = {str(v).lower() for v in values if v is not None} <= {"true", "false"}
    return pa.array(values, field.type).cast("bool" if is_boolean else field.type)


def _read_file(
    file: Any, selected: list[str], keys: dict[str, Any], path: str
) -> Iterator[Any]:
    """Yield tables of the ``selected`` columns of ``file`` and of its ``keys``."""
    import pyarrow as pa

    stored = set(file.schema_arrow.names).intersection(selected)
    categorical = _find_categorical_columns(file).union(keys) & stored
    size = max(CHUNK_VALUES // (len(selected) or 1), 1024)
    for batch in file.iter_batches(size, columns=list(stored)):
        table, columns = decode_polars_categoricals(pa.table(batch)), {}
        for name in selected:
            if name in categorical:
                columns[name] = _as_categorical(table[name])
            elif name in stored:
                columns[name] = table[name]
            else:
                key = _as_categorical(pa.chunked_array([keys[name]]))
                columns[name] = key.take(pa.repeat(0, len(batch)))
        yield pa.table(columns, metadata={"file": path})


def _find_categorical_columns(file: Any) -> set[str]:
    """Return the columns that were categorical when the ``ParquetFile`` was written.

    PyArrow restores that type only for text.
    """
    import pyarrow as pa

    if encoded := (file.metadata.metadata or {}).get(b"ARROW:schema"):
        schema = pa.ipc.read_schema(pa.py_buffer(b64decode(encoded)))
        return {field.name for field in schema if is_dictionary(field)}
    columns = (file.schema_arrow.pandas_metadata or {}).get("columns", [])
    return {c["name"] for c in columns if c["pandas_type"] == "categorical"}


def _as_categorical(values: Any) -> Any:
    """Return the Arrow column ``values`` with its own dictionary or a sorted one."""
    import pyarrow as pa

    if is_dictionary(values):
        return values
    index, levels = factorise_arrow(values)
    return pa.DictionaryArray.from_arrays(pa.array(index, mask=index < 0), levels)
