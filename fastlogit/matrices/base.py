"""The interface of a design matrix, with defaults for the dense layouts."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np

from .types import Array, Names

#: Row positions, column indices and float64 values: the COO format.
Nonzeros = tuple[Array, Array, Array]


class DesignMatrix(ABC):
    """An (n, d) matrix that refers to the user's arrays and never changes them.

    Arithmetic is left to the kernels, which take `kernel_input`. In the methods,
    ``rows`` is a slice or an array of row indices.
    """

    __slots__ = ()

    shape: tuple[int, int]
    dtype: np.dtype[Any]  # predictions are float32 if this is

    is_sparse = False  # whether some columns are stored as nonzeros or level codes
    is_csr = False  # whether they are stored as nonzeros
    is_expanded = False  # whether its rows are computed from another matrix's
    has_compiled_basis = False  # whether the Cython kernels can compute them

    @property
    def kernel_input(self) -> Any:
        """The `Matrix` that is passed to a kernel as X."""
        return self

    @property
    def is_column_major(self) -> bool:
        """Whether a row has more than 3 values, and they are far apart in memory."""
        return False

    @property
    def row_contents(self) -> tuple[int, float]:
        """The number of dense values in a row, and the mean number of sparse ones."""
        return self.shape[1], 0.0

    def get_stored_matrix(self, names: Names = None) -> tuple["DesignMatrix", Names]:
        """Return the matrix in memory behind this one, and its column names.

        Unless `is_expanded`, that is this matrix and its ``names``.
        """
        return self, names

    @abstractmethod
    def get_arrays(self) -> tuple[list[Array], list[Array]]:
        """Return the arrays in memory: those of the values, and any row boundaries."""

    @abstractmethod
    def take_rows(self, rows: slice | Array) -> Array:
        """Return ``rows`` as a row-major float64 array, which may be a view."""

    def get_columns(self) -> list[Array]:
        """Return a view of each column. All must be dense and stored."""
        raise NotImplementedError(f"{type(self).__name__} has no column views")

    def take_columns(self, indices: Sequence[int] | Array) -> list[Array]:
        """Return the stored columns ``indices`` as vectors, which may be views."""
        columns = self.get_columns()
        return [columns[j] for j in indices]

    @abstractmethod
    def select_columns(self, indices: Array) -> "DesignMatrix":
        """Return the matrix of the columns ``indices``, which must be increasing.

        `datasets.selection.select_columns` does the same with threads.
        """

    def slice_columns(self, columns: slice) -> "DesignMatrix":
        """Return the matrix of ``columns``; a dense, stored one copies nothing."""
        return self.select_columns(np.arange(self.shape[1])[columns])

    def drop_column(self, index: int) -> "DesignMatrix":
        """Return the matrix without column ``index``; a dense one copies nothing."""
        return self.select_columns(np.delete(np.arange(self.shape[1]), index))

    def prepare_column_access(self) -> None:
        """Build any index that `take_columns` needs to be fast on repeated calls."""
        return

    def get_dense_block(self) -> tuple["DesignMatrix", slice | Array]:
        """Return the matrix of the dense columns, and their indices in this one."""
        return self, slice(None)

    def with_dense_columns(self, indices: Array) -> "DesignMatrix":
        """Return an equal matrix in which the columns ``indices`` are dense.

        Only dense columns can be centred. If `is_sparse`, none may be dense yet.
        """
        return self

    def move_to_dense(self, indices: Array) -> "DesignMatrix":
        """As `with_dense_columns`, and set those columns' nonzeros to 0, in a copy."""
        return self

    def take_occupied_columns(self, rows: Array) -> tuple[slice | Array, Array]:
        """Return the indices of some columns, and `take_rows` of those columns alone.

        The other columns, of which there may be millions, are 0 in ``rows``.
        """
        return slice(None), self.take_rows(rows)

    def take_nonzeros(self, rows: slice | Array) -> Nonzeros:
        """Return the nonzeros of ``rows``, in any order. Stored zeros may be listed."""
        values = self.take_rows(rows)
        positions, columns = values.nonzero()
        return positions, columns, values[positions, columns]

    def find_disjoint_columns(self) -> Array:
        """Return many sparse columns of which no two have a nonzero in the same row."""
        return np.empty(0, np.intp)

    def to_scipy(self) -> Any:
        """Return the sparse columns as a SciPy CSR array. It needs `is_sparse`."""
        raise NotImplementedError(f"{type(self).__name__} has no sparse columns")
