"""Validate X: arrays, lists, sparse matrices and data frames."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, NoReturn

import numpy as np

from ..matrices import (
    READABLE_DTYPES,
    Array,
    ColumnarMatrix,
    DenseMatrix,
    DesignMatrix,
    Names,
)
from .categories import Table
from .numbers import as_array, as_numbers, describe_non_finite
from .source_detection import is_source, make_source_error

MAX_ABS_VALUE = 1e140  # squares, and their sums over the rows, must stay within float64
MIN_COLUMN_RANGE = 1e-140


class CheckedTable(NamedTuple):
    """An X that `as_table` has already validated, and returns unchanged."""

    X: DesignMatrix | Table
    names: Names


def as_matrix(
    X: Any, name: str = "X", n_threads: int | None = 1
) -> tuple[DesignMatrix, Names]:
    """Return ``X`` as a numeric matrix, and its column names if it is a frame.

    The values are not scanned: NaN makes the result of a pass non-finite, and
    `raise_for_non_finite_result` then locates it. ``n_threads`` check the structure
    of a sparse matrix.
    """
    table, names = as_table(X, name, n_threads)
    if not table.shape[1]:
        raise make_empty_error(table.shape, name)
    return require_numeric(table, names, name)


def require_numeric(
    X: DesignMatrix | Table, names: Names, name: str = "X"
) -> tuple[DesignMatrix, Names]:
    """Return ``(X, names)``, or raise ValueError if ``X`` has a categorical column."""
    if isinstance(X, Table):
        raise ValueError(
            f"{X.describe_first_factor(names, name)}; encode it as numbers first"
        )
    return X, names


def as_table(
    X: Any, name: str = "X", n_threads: int | None = 1
) -> tuple[DesignMatrix | Table, Names]:
    """As `as_matrix`, but accept no columns, and return a `Table` for categories."""
    names = None
    if type(X) is not np.ndarray:
        if isinstance(X, CheckedTable):
            return X
        if is_source(X):
            raise make_source_error(X, name)
        if hasattr(X, "__wrapped__") or hasattr(X, "design_info"):
            X, names = _unwrap_model_matrix(X)
        if hasattr(type(X), "columns"):
            from .frames import read_frame

            X, names = read_frame(X, name)
            if isinstance(X, ColumnarMatrix | Table):
                return X, names
        if hasattr(X, "keys") and getattr(X, "ndim", 1) == 1:
            raise ValueError(
                f"{name} is a {type(X).__name__}, but needs rows and columns. For one "
                "row, pass frame.iloc[[i]] or DataFrame([row]); for one column, "
                "frame[[name]]"
            )
        if isinstance(X, list) and X and isinstance(X[0], dict):
            raise ValueError(f"{name} is a list of dicts; pass DataFrame({name})")
        if hasattr(X, "tocsr"):
            from .sparse import read_sparse

            _check_shape(X.shape, name)
            if not X.shape[1]:
                return DenseMatrix(np.empty(X.shape)), names
            return read_sparse(X, name, n_threads), names
    if (
        type(X) is not np.ndarray
        or X.dtype not in READABLE_DTYPES
        or not X.flags.aligned
    ):
        X = as_array(X, name)
        if not (X.dtype == np.float16 and X.flags.c_contiguous and X.flags.aligned):
            X = as_numbers(X, name)
    if X.ndim != 2 or not X.size:
        _check_shape(X.shape, name)
    return DenseMatrix(X), names


def _unwrap_model_matrix(X: Any) -> tuple[Any, Names]:
    """Return the values and column names of a formulaic or patsy matrix ``X``."""
    spec: Any = getattr(X, "model_spec", None) or getattr(X, "design_info", None)
    names = list(spec.column_names) if hasattr(spec, "column_names") else None
    X = getattr(X, "__wrapped__", X)
    return X, names if names and np.shape(X)[1:] == (len(names),) else None


def _check_shape(shape: tuple[int, ...], name: str) -> None:
    """Raise ValueError unless ``shape`` has two dimensions, and at least one row."""
    if len(shape) != 2:
        raise ValueError(
            f"{name} must have 2 dimensions (rows, columns), not shape {shape}. "
            f"Reshape your data: {name}.reshape(-1, 1) makes one column and "
            f"{name}.reshape(1, -1) one row"
        )
    if not shape[0]:
        raise make_empty_error(shape, name)


def make_empty_error(shape: tuple[int, ...], name: str, hint: str = "") -> ValueError:
    """Return scikit-learn's error for a ``shape`` that has a 0, then the ``hint``."""
    empty_axis = "feature" if shape[0] else "sample"
    return ValueError(
        f"{name} has 0 {empty_axis}(s) (shape={shape}) "
        f"while a minimum of 1 is required. {hint}".rstrip()
    )


def format_column(names: Names, j: int) -> str:
    """Return a label for column ``j`` in a message, such as ``column 'age'``."""
    return f"column {j if names is None else names[j]!r}"


def get_column_names(names: Names, d: int) -> list[str]:
    """Return ``names`` as strings, or x0, x1, ... for ``d`` unnamed columns."""
    return [f"x{j}" for j in range(d)] if names is None else list(map(str, names))


def find_column(column: Any, argument: str, names: Names, d: int) -> int:
    """Return the index of ``column``, a name or an index, among the ``d`` columns.

    ``argument`` names the user's argument in the error for an unknown column.
    """
    if isinstance(column, bool):
        raise ValueError(f"{argument} must be a column name or index, not {column}")
    if names is not None and column in names:
        return names.index(column)
    if isinstance(column, int | np.integer) and -d <= column < d:
        return int(column) % d
    hint = "" if names else "; X has no names (in a pipeline, see set_output)"
    raise ValueError(f"{argument} has {column!r}, which is not a column of X{hint}")


def find_first_failure(
    X: DesignMatrix, is_valid: Callable[[Array], Array]
) -> tuple[int, ...] | None:
    """Return the index of the first False in ``is_valid(X)``, or None.

    ``is_valid`` is called on one dense block of rows at a time.
    """
    step = max(2**17 // (X.shape[1] or 1), 1)
    for start in range(0, X.shape[0], step):
        if not (valid := is_valid(X.take_rows(slice(start, start + step)))).all():
            row, *column = np.argwhere(~valid)[0].tolist()
            return start + row, *column
    return None


def raise_for_non_finite_result(X: DesignMatrix, names: Names) -> NoReturn:
    """Raise the ValueError that says why a pass over ``X`` was not finite."""
    check_terms(X, names)
    raise ValueError(
        "the result is not finite: the coefficients, weights or offsets are too large"
    )


def check_terms(X: DesignMatrix, names: Names) -> None:
    """Raise ValueError for an invalid value in ``X``, or in the input of its basis."""
    if X.is_expanded:
        check_values(*X.get_stored_matrix())
        if index := find_first_failure(X, np.isfinite):
            term = format_column(names, index[1]).replace("column", "term", 1)
            raise ValueError(
                f"{term} of the basis is not finite in row {index[0]} of X"
            )
    check_values(X, names)


def check_finite_results(X: DesignMatrix, names: Names, *results: Any) -> None:
    """Raise ValueError unless all the ``results`` of a pass over ``X`` are finite."""
    if not all(np.isfinite(result).all() for result in results):
        raise_for_non_finite_result(X, names)


def find_invalid_value(
    X: DesignMatrix,
    is_valid: Callable[[Array], Array],
    column_indices: Array | None = None,
) -> tuple[int, int, float] | None:
    """Return (row, column, value) of the first value that fails ``is_valid``, or None.

    Only ``column_indices`` are checked, if they are given. The implicit zeros of a
    sparse ``X`` are not.
    """
    is_checked = (
        np.ones(X.shape[1], bool)
        if column_indices is None
        else np.isin(range(X.shape[1]), column_indices)
    )
    if not X.is_sparse:
        if not (
            index := find_first_failure(X, lambda rows: is_valid(rows) | ~is_checked)
        ):
            return None
        i, j = index
        return i, j, X.take_rows(slice(i, i + 1))[0, j]
    step = max(int(2**17 / (1 + X.row_contents[1])), 1)
    for start in range(0, X.shape[0], step):
        row, column, value = X.take_nonzeros(slice(start, start + step))
        if len(invalid := np.flatnonzero(~is_valid(value) & is_checked[column])):
            first = invalid[np.lexsort((column[invalid], row[invalid]))[0]]
            return start + int(row[first]), int(column[first]), value[first]
    return None


def check_values(X: DesignMatrix, names: Names) -> None:
    """Raise ValueError for the first value of ``X`` that is NaN or too large."""
    if invalid := find_invalid_value(X, lambda values: np.abs(values) <= MAX_ABS_VALUE):
        i, j, value = invalid
        location = f"in {format_column(names, j)}, row {i}"
        if not np.isfinite(value):
            raise ValueError(f"X contains {describe_non_finite(value)} {location}")
        raise ValueError(
            f"X contains {value:g} {location}; values beyond {MAX_ABS_VALUE:g} "
            "overflow, so rescale the column"
        )


def check_no_underflow(
    X: DesignMatrix, names: Names, column_indices: Sequence[int]
) -> None:
    """Raise ValueError if the variance of one of ``column_indices`` underflows.

    Such a column of ``X`` would otherwise be taken for a constant.
    """
    if X.is_expanded or not len(column_indices):
        return
    if X.is_sparse:  # skip the empty columns, which are most of the candidates
        _, column, value = X.take_nonzeros(slice(None))
        small = column[(value != 0) & (np.abs(value) < 1e20 * MIN_COLUMN_RANGE)]
        column_indices = np.intersect1d(column_indices, small).tolist()
    for j, values in zip(column_indices, X.take_columns(column_indices), strict=True):
        if 0 < float(values.max()) - float(values.min()) < MIN_COLUMN_RANGE:
            raise ValueError(
                f"X varies by less than {MIN_COLUMN_RANGE:g} in "
                f"{format_column(names, j)}, which underflows; rescale the column"
            )
