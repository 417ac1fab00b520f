"""A design matrix whose rows a basis computes on demand, and which is never stored."""

from collections.abc import Callable

import numpy as np

from .base import DesignMatrix
from .columnar import ColumnarMatrix
from .types import Array, Names

#: The address of a user's function (or 0), then a polynomial's runs and its centre.
CompiledBasis = tuple[int, Array | None, Array | None]


class ExpandedMatrix(DesignMatrix):
    """The ``n_terms`` terms that ``expand(rows)`` makes of the rows of ``stored``.

    ``stored_names`` are the names of its columns. With ``compiled``, the Cython kernels
    compute the terms themselves, within each block of rows.
    """

    is_expanded = True

    def __init__(
        self,
        stored: DesignMatrix,
        stored_names: Names,
        expand: Callable[[Array], Array],
        n_terms: int,
        compiled: CompiledBasis | None = None,
    ) -> None:
        self._stored, self._stored_names, self._expand = stored, stored_names, expand
        self.shape, self.dtype = (stored.shape[0], n_terms), stored.dtype
        self.source, self.compiled = stored.kernel_input, compiled  # for the kernels
        self.has_compiled_basis = compiled is not None

    def get_stored_matrix(self, names: Names = None) -> tuple[DesignMatrix, Names]:
        return self._stored, self._stored_names

    def compute_terms(self, rows: slice | Array) -> Array:
        """Return ``rows`` as float64, in the memory order that the basis gives."""
        with np.errstate(all="ignore"):
            terms = self._expand(self._stored.take_rows(rows))
        return np.require(terms, np.float64, "A").reshape(-1, self.shape[1])

    def get_arrays(self) -> tuple[list[Array], list[Array]]:
        return self._stored.get_arrays()

    def take_rows(self, rows: slice | Array) -> Array:
        return np.ascontiguousarray(self.compute_terms(rows))

    def copy_columns(self, indices: Array, out: Array, start: int, stop: int) -> bool:
        """Set ``out[:, start:stop] = X[start:stop, indices].T``, and return True."""
        step = max(2**18 // self.shape[1], 16)
        for first in range(start, stop, step):
            rows = slice(first, min(first + step, stop))
            out[:, rows] = self.take_rows(rows)[:, indices].T
        return True

    def select_columns(self, indices: Array) -> ColumnarMatrix:
        n_rows = self.shape[0]
        out = np.empty((len(indices), n_rows))
        self.copy_columns(indices, out, 0, n_rows)
        return ColumnarMatrix(list(out), n_rows)
