"""A design matrix split into dense columns and sparse ones: CSR or level codes."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .base import DesignMatrix, Nonzeros
from .columnar import ColumnarMatrix
from .types import Array, find_float_dtype

_NO_INDICES = np.empty(0, np.intp)


class SplitMatrix(DesignMatrix):
    """A list of nonzeros for each row, beside a few dense ``columns``.

    Parameters
    ----------
    shape : (n, d)
    indices, indptr, values : arrays, which may be the user's own
        As in a CSR matrix: int32 ``indices``, none repeated in a row, int32 or int64
        ``indptr``, and float ``values``. For categorical columns, ``indptr`` and
        ``values`` are None, and each row has one index for each factor: that of its
        level's column, whose value is 1, or -1 for none.
    columns : list of vectors
    column_indices : array of intp
        The indices of ``columns`` in the matrix. Nonzeros in those columns are ignored.
    csc : SciPy matrix, optional
        The same nonzeros in CSC format, if they are known in it.
    """

    is_sparse = True

    def __init__(
        self,
        shape: tuple[int, int],
        indices: Array,
        indptr: Array | None,
        values: Array | None,
        columns: Sequence[Array] = (),
        column_indices: Array = _NO_INDICES,
        csc: Any = None,
    ) -> None:
        self.shape, self.is_csr = shape, indptr is not None
        self.indices, self.indptr, self.values = indices, indptr, values
        self.columns, self.column_indices = list(columns), column_indices
        self.dtype = find_float_dtype(
            {array.dtype for array in (columns if values is None else [values])}
        )
        self._csc = csc

    @classmethod
    def from_scipy(cls, matrix: Any) -> "SplitMatrix":
        """Wrap ``matrix``, a valid SciPy matrix of floats; CSR data is not copied."""
        csr = matrix.tocsr()
        indices = csr.indices.astype(np.int32, copy=False)
        csc = matrix if matrix.format == "csc" else None
        return cls(csr.shape, indices, csr.indptr, csr.data, csc=csc)

    @property
    def row_contents(self) -> tuple[int, float]:
        return len(self.columns), len(self.indices) / self.shape[0]

    def get_arrays(self) -> tuple[list[Array], list[Array]]:
        if self.indptr is None or self.values is None:
            return [self.indices, *self.columns], []
        return [self.indices, self.values, *self.columns], [self.indptr]

    def take_rows(self, rows: slice | Array) -> Array:
        positions, columns, values = self.take_nonzeros(rows)
        dense = np.zeros((len(self.to_row_indices(rows)), self.shape[1]))
        dense[positions, columns] = values
        return dense

    def take_columns(self, indices: Sequence[int] | Array) -> list[Array]:
        dense = dict(zip(self.column_indices.tolist(), self.columns, strict=True))
        copies = self.select_scipy_columns(list(indices)).toarray("F").T
        return [dense.get(j, copy) for j, copy in zip(indices, copies, strict=True)]

    def select_columns(self, indices: Array) -> "SplitMatrix":
        n, d = self.shape
        new_index = np.full(d + 1, -1, np.int32)  # the last entry maps the code -1
        new_index[indices] = np.arange(len(indices))
        if self.is_csr:
            sparse = SplitMatrix.from_scipy(self.select_scipy_columns(indices))
        else:
            codes = new_index.take(self.indices)
            sparse = SplitMatrix((n, len(indices)), codes, None, None)
        column_indices = new_index[self.column_indices].astype(np.intp)
        pairs = zip(self.columns, column_indices, strict=True)
        return sparse.with_dense_block(
            [column for column, j in pairs if j >= 0],
            column_indices[column_indices >= 0],
        )

    def prepare_column_access(self) -> None:
        self.to_csc()

    def get_dense_block(self) -> tuple[ColumnarMatrix, Array]:
        return ColumnarMatrix(self.columns, self.shape[0]), self.column_indices

    def with_dense_block(
        self, columns: Sequence[Array], column_indices: Array
    ) -> "SplitMatrix":
        """Return the same nonzeros beside the dense ``columns`` at those indices."""
        sparse = self.indices, self.indptr, self.values
        return SplitMatrix(self.shape, *sparse, columns, column_indices, self._csc)

    def with_dense_columns(self, indices: Array) -> "SplitMatrix":
        if not len(indices):
            return self
        return self.with_dense_block(self.take_columns(indices), indices)

    def move_to_dense(self, indices: Array) -> "SplitMatrix":
        assert self.values is not None
        values = np.where(np.isin(self.indices, indices), 0, self.values)
        dense = self.take_columns(indices), indices
        return SplitMatrix(self.shape, self.indices, self.indptr, values, *dense)

    def take_occupied_columns(self, rows: Array) -> tuple[Array, Array]:
        positions, columns, values = self.take_nonzeros(rows)
        occupied, columns = np.unique(columns, return_inverse=True)
        dense = np.zeros((len(rows), len(occupied)))
        dense[positions, columns] = values
        return occupied, dense

    def take_nonzeros(self, rows: slice | Array) -> Nonzeros:
        rows = self.to_row_indices(rows)
        if self.indptr is None:
            counts = np.full(len(rows), len(self.indices) // self.shape[0])
            ends = (rows + 1) * counts
        else:
            ends = self.indptr[rows + 1]
            counts = ends - self.indptr[rows]
        each_row, dense_indices = np.arange(len(rows)), self.column_indices
        positions = np.repeat(each_row, counts)
        offsets = np.arange(len(positions)) + (ends - counts.cumsum())[positions]
        columns = self.indices[offsets]
        values = np.ones(len(offsets)) if self.values is None else self.values[offsets]
        is_used = (columns >= 0) & ~np.isin(columns, dense_indices)
        dense_values = (column[rows] for column in self.columns)
        return (
            np.concatenate([positions[is_used], np.tile(each_row, len(dense_indices))]),
            np.concatenate([columns[is_used], np.repeat(dense_indices, len(rows))]),
            np.concatenate([values[is_used], *dense_values], dtype="f8"),
        )

    def find_disjoint_columns(self) -> Array:
        """Return the largest factor's levels, or each CSR row's rarest column."""
        n, d = self.shape
        if self.indptr is None:
            factors = self.indices.reshape(n, -1).T + 1  # the code -1 becomes 0
            levels = [np.flatnonzero(np.bincount(codes)[1:]) for codes in factors]
            return max(levels, key=len, default=_NO_INDICES)
        counts = np.bincount(self.indices, minlength=d)
        counts[self.column_indices] = n + 1
        order = np.argsort(counts, kind="stable")
        ranks = np.empty(d, np.intp)
        ranks[order] = np.arange(d)
        starts = self.indptr[:-1][np.diff(self.indptr) > 0]
        rarest = (
            order[np.minimum.reduceat(ranks[self.indices], starts)]
            if len(starts)
            else starts
        )
        return np.flatnonzero(
            (np.bincount(rarest, minlength=d) == counts) & (counts > 0)
        )

    def to_row_indices(self, rows: slice | Array) -> Array:
        """Return ``rows`` as an array of indices."""
        if isinstance(rows, slice):
            return np.arange(*rows.indices(self.shape[0]))
        return rows

    def to_scipy(self) -> Any:
        from scipy.sparse import csr_array

        indices, indptr, values = self.indices, self.indptr, self.values
        if indptr is None:
            has_level = indices.reshape(self.shape[0], -1) >= 0
            indices = indices[has_level.ravel()]
            indptr = np.append(0, has_level.sum(1).cumsum())
            values = np.ones(len(indices), np.float32)
        if len(indices) < 2**31:  # or SciPy would convert the indices to int64
            indptr = indptr.astype(np.int32, copy=False)
        return csr_array((values, indices, indptr), self.shape)

    def to_csc(self) -> Any:
        """Return `to_scipy` in CSC format, which is cached for later selections."""
        if self._csc is None:
            self._csc = self.to_scipy().tocsc()
        return self._csc

    def select_scipy_columns(self, indices: Any) -> Any:
        """Return the columns ``indices`` of `to_scipy`, as a SciPy matrix."""
        return (self.to_scipy() if self._csc is None else self._csc)[:, indices]
