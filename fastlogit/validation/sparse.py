"""Read SciPy sparse matrices, checking their structure, which the kernels trust."""

from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from ..backends import codes, compiled
from ..datasets import parallel
from ..limits import MAX_SPARSE_SIDE
from ..matrices import Array, SplitMatrix
from .numbers import as_numbers
from .settings import check_engine


def read_sparse(X: Any, name: str, n_threads: int | None) -> SplitMatrix:
    """Return the SciPy matrix ``X`` in the form that the kernels read.

    CSR with float values, int32 indices and no duplicate entries is not copied. Its
    structure is checked on ``n_threads``.
    """
    if max(X.shape) > MAX_SPARSE_SIDE:
        raise ValueError(
            f"{name} has shape {X.shape}; the limit for a sparse matrix is "
            f"{MAX_SPARSE_SIDE:,} rows or columns"
        )
    if X.format not in ("csr", "csc"):
        X = _convert_to_csr(X, name)
    major_size, minor_size = X.shape if X.format == "csr" else X.shape[::-1]
    indptr, indices, values = _get_checked_arrays(X, name, major_size)
    n_threads = check_engine("auto", n_threads).n_threads
    task = partial(compiled.check_sparse_structure, indices, indptr, minor_size)
    status = parallel.parallel_reduce(
        task, max, major_size, 4 + len(indices) / major_size / 2, n_threads
    )
    if status == codes.INVALID_INDPTR:
        raise _make_indptr_error(name)
    if status == codes.INDEX_OUT_OF_RANGE:
        raise ValueError(f"{name} is a damaged sparse matrix: an index is out of range")

    if status == codes.VALID_STRUCTURE and X.format == "csr":
        return SplitMatrix(
            X.shape, indices.astype(np.int32, copy=False), indptr, values
        )
    is_boolean = X.dtype == np.bool_
    array_class = sparse.csr_array if X.format == "csr" else sparse.csc_array
    X = array_class(
        (values, indices, X.indptr), X.shape, copy=status == codes.DUPLICATE_INDEX
    )
    if status == codes.DUPLICATE_INDEX:
        X.sum_duplicates()
        if is_boolean:
            np.minimum(X.data, 1, out=X.data)
    return SplitMatrix.from_scipy(X)


def _convert_to_csr(X: Any, name: str) -> Any:
    """Return ``X`` as CSR, checking it first, since SciPy's conversions do not."""
    try:
        if X.format == "lil":
            lengths = list(map(len, X.rows))
            if lengths != list(map(len, X.data)) or len(lengths) != X.shape[0]:
                raise ValueError("its lists of columns and of values differ in length")
        else:
            X = X.copy()  # the constructor validates the structure
        if X.format == "bsr":
            X.check_format()
    except ValueError as error:
        raise ValueError(f"{name} is a damaged sparse matrix: {error}") from None
    return X.tocsr()


def _get_checked_arrays(
    X: Any, name: str, major_size: int
) -> tuple[Array, Array, Array]:
    """Return (indptr, indices, values) of the CSR or CSC ``X``, size-checked."""
    indptr, indices = _as_index_array(X.indptr), np.asarray(X.indices)
    if not (
        indptr.shape == (major_size + 1,)
        and indices.ndim == np.ndim(X.data) == 1
        and indices.dtype.kind in "iu"
        and indptr[0] == 0
        and 0 <= indptr[-1] <= min(len(indices), len(X.data))
    ):
        raise _make_indptr_error(name)
    values = as_numbers(X.data[: indptr[-1]], name)
    dtype = np.float32 if values.dtype == np.float32 else np.float64
    return (
        indptr,
        _as_index_array(indices[: indptr[-1]]),
        np.ascontiguousarray(values, dtype),
    )


def _as_index_array(values: Any) -> Array:
    """Return ``values`` as a contiguous, aligned int32 or int64 array."""
    is_int32 = getattr(values, "dtype", None) == np.int32
    indices = np.ascontiguousarray(values, np.int32 if is_int32 else np.int64)
    return indices if indices.flags.aligned else indices.copy()


def _make_indptr_error(name: str) -> ValueError:
    return ValueError(
        f"{name} is a damaged sparse matrix: indptr does not match indices and data"
    )
