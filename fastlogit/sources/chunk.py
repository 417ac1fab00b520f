"""One chunk of the rows, checked as far as it can be without the others."""

import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from ..datasets.groups import RowGroups
from ..datasets.sampling import get_probe_rows
from ..datasets.training_data import multiply_weights
from ..families import Family
from ..matrices import Array, ColumnarMatrix, DesignMatrix
from ..validation.categories import Factor, Table
from ..validation.groups import (
    MAX_CLUSTER_COLUMNS,
    as_row_groups,
    split_cluster_columns,
)
from ..validation.labels import encode_labels, get_declared_levels
from ..validation.matrix import Names, as_table
from ..validation.numbers import as_numbers
from ..validation.response import as_response, as_weight_factors
from ..validation.source_detection import is_dask
from ..validation.vectors import as_offset, fill_weightless_rows

VECTORS = ("y", "sample_weight", "offset", "trials")
GROUPINGS = ("clusters", "strata")
#: Where ``clusters`` is a list of column names, each becomes a vector of its own.
_CLUSTER_KEYS = ("clusters", *(f"clusters[{k}]" for k in range(1, MAX_CLUSTER_COLUMNS)))


class Chunk(NamedTuple):
    """The checked X and `VECTORS` of one chunk."""

    X: DesignMatrix | Table
    names: Names
    y: Array  # or, with labels, each row's index into them
    labels: Array | None
    sample_weight: Array | None
    offset: Array | None
    trials: Array | None
    groups: RowGroups | None = None
    declared_levels: list[Any] | None = None  # of a categorical y

    def compute_weight(self) -> Array | None:
        """Return each row's weight in the loss, or None for 1."""
        return multiply_weights(self.sample_weight, self.trials)

    def get_factors(self) -> dict[int, tuple[Array, list[Any]]]:
        """Return each categorical column's codes and levels, by its index."""
        columns = enumerate(self.X.columns) if isinstance(self.X, Table) else ()
        return {j: c.factorise(True) for j, c in columns if isinstance(c, Factor)}

    def get_numeric_columns(self) -> DesignMatrix:
        """Return the matrix of the columns that are not categorical."""
        if not isinstance(X := self.X, Table):
            return X
        return ColumnarMatrix(
            [c for c in X.columns if not isinstance(c, Factor)], X.shape[0]
        )

    def without_numeric_columns(self) -> "Chunk":
        """Return only what is slow to compute again: the vectors and the factors."""
        columns = self.X.columns if isinstance(self.X, Table) else ()
        factors = [c if isinstance(c, Factor) else None for c in columns]
        return self._replace(X=Table(factors, self.X.shape))

    def with_numeric_columns(self, raw_X: Any) -> "Chunk":
        """Undo `without_numeric_columns`, given ``raw_X``, the X that was read.

        That may also hold the vectors, as named columns.
        """
        if self.names is not None and len(self.names) != raw_X.shape[1]:
            raw_X = raw_X[list(self.names)]
        X = as_table(raw_X)[0]
        if isinstance(X, Table) and isinstance(self.X, Table):
            pairs = zip(self.X.columns, X.columns, strict=True)
            X = X._replace(columns=[factor or column for factor, column in pairs])
        aligned: Any = {  # unpickling may have lost their alignment
            name: np.require(vector, requirements="A")
            for name in VECTORS
            if (vector := getattr(self, name)) is not None
        }
        return self._replace(X=X, **aligned)

    def compute_checksum(self, read_all_values: bool) -> int:
        """Hash the vectors and a few rows, or with ``read_all_values``, all of X."""
        X, rows = self.get_numeric_columns(), get_probe_rows(len(self.y))
        hashed: list[Any] = [
            self.y,
            self.sample_weight,
            self.offset,
            self.trials,
            self.groups and self.groups.cell_indices,
            repr((self.names, self.labels)).encode(),
        ]
        for index, levels in self.get_factors().values():
            hashed += [index, repr(levels).encode()]
        value_arrays, structure = X.get_arrays()
        hashed += structure
        hashed += X.take_nonzeros(rows) if X.is_sparse else [X.take_rows(rows)]
        if read_all_values:
            hashed += [
                a.view(f"u{a.itemsize}").sum(dtype=f"u{max(a.itemsize, 4)}")
                for a in value_arrays
            ]
        checksum = 0
        for item in hashed:
            if item is not None:
                checksum = zlib.crc32(np.ascontiguousarray(item).data, checksum)
        return checksum


def read_chunk(X: Any, vectors: dict[str, Any], family: Family | None) -> Chunk | None:
    """Check ``X`` and ``vectors``, and return them; None if no row has weight.

    A string in ``vectors`` names a column of ``X``. If ``family`` is None, y holds
    labels.
    """
    if is_dask(X):
        raise ValueError(
            "a chunk is a Dask collection; concatenate them, and pass that"
        )
    if getattr(X, "shape", (1,))[:1] == (0,):
        return None
    X, vectors = split_named_vectors(X, vectors)
    X, names = as_table(X)
    n, labels = X.shape[0], None
    y, weight, offset, trials = map(vectors.get, VECTORS)
    if y is None:
        raise ValueError(
            "y is missing: give chunks as (X, y), or name a column of frames as y"
        )
    weight, trials = as_weight_factors(weight, trials, n, family, allow_all_zero=True)
    total_weight = multiply_weights(weight, trials)
    if total_weight is not None and not total_weight.any():
        return None
    declared_levels = get_declared_levels(y) if family is None else None
    y = fill_weightless_rows(y, "y", total_weight)
    if family is None:
        labels, y = encode_labels(y, n)
    else:
        y = as_response(y, n, family)
    if offset is not None:
        offset = fill_weightless_rows(offset, "offset", total_weight)
        offset = as_numbers(offset, "offset") if np.ndim(offset) else offset
        offset = as_offset(
            offset, n, np.shape(offset)[1] if np.ndim(offset) == 2 else 1
        )
    cluster_columns = [
        column
        for key in _CLUSTER_KEYS
        for column in split_cluster_columns(vectors.get(key), n)
    ]
    groups = as_row_groups(cluster_columns, vectors.get("strata"), n, total_weight)
    if isinstance(X, Table):
        X = X._replace(columns=list(map(_factorise_column, X.columns, names or ())))
    return Chunk(X, names, y, labels, weight, offset, trials, groups, declared_levels)


def _factorise_column(column: Any, name: Any) -> Any:
    return column.materialise(name) if isinstance(column, Factor) else column


def expand_cluster_names(vectors: dict[str, Any]) -> dict[str, Any]:
    """Return ``vectors`` with an entry for each name, if ``clusters`` lists columns."""
    names = vectors.get("clusters")
    if (
        isinstance(names, list | tuple)
        and len(names) <= MAX_CLUSTER_COLUMNS
        and all(isinstance(name, str) for name in names)
    ):
        return vectors | dict(zip(_CLUSTER_KEYS, names, strict=False))
    return vectors


def split_named_vectors(X: Any, vectors: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    """Move the columns that strings in ``vectors`` name from ``X`` to ``vectors``."""
    named = {key: value for key, value in vectors.items() if isinstance(value, str)}
    if not named:
        return X, vectors
    import narwhals as nw

    from ..validation.frames import as_narwhals

    frame = as_narwhals(X, "X")
    check_vector_columns(
        named, frame.columns if isinstance(frame, nw.DataFrame) else None
    )
    columns = {key: frame[column].to_native() for key, column in named.items()}
    return frame.drop(set(named.values())).to_native(), vectors | columns


def check_vector_columns(named: dict[str, str], columns: Any) -> None:
    """Raise ValueError unless every value of ``named`` is among ``columns``."""
    for key, column in named.items():
        if columns is None:
            raise ValueError(f"{key} is {column!r}, but only a frame has named columns")
        if column not in columns:
            raise ValueError(f"{key} is {column!r}, which is not a column of X")


@contextmanager
def locate_errors(location: str) -> Iterator[None]:
    """Prefix a ValueError with ``location``, as its row numbers are per chunk."""
    try:
        with np.errstate(all="ignore"):
            yield
    except ValueError as error:
        raise ValueError(f"in {location}: {error}") from error
