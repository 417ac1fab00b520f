"""`protocol.Backend` over the reference kernels, interpreted or compiled by Numba."""

from collections.abc import Callable
from types import ModuleType
from typing import Any

import numpy as np

from ...matrices import Array, Matrix, SplitMatrix, take_rows
from .. import codes
from . import sparse_kernels
from .rows import DenseRows, RowSampler, SparseRows, as_read_only, slice_or_fill
from .sparse_kernels import build_design


class ReferenceBackend:
    """The back end called ``name``, computed by the module ``kernels``.

    Unless there is a ``sampler``, every Gram matrix is exact.
    """

    def __init__(
        self, name: str, kernels: ModuleType, sampler: RowSampler | None = None
    ) -> None:
        self.name, self.kernels, self.sampler = name, kernels, sampler
        self.Rows: Any = self._bind_rows

    def _bind_rows(
        self, X: Matrix, y: Array, weight: Any, offset: Any, family: int, *rest: Any
    ) -> DenseRows:
        if family not in codes.FAMILY_CODES:
            raise ValueError(f"unknown family code {family}")
        if family == codes.CUSTOM:
            raise ValueError(
                "a custom Family needs backend='auto' or 'cython', "
                f"not backend={self.name!r}"
            )
        rows_type = SparseRows if isinstance(X, SplitMatrix) else DenseRows
        return rows_type(
            self.kernels, self.sampler, X, y, weight, offset, family, *rest
        )

    def predict(
        self,
        X: Matrix,
        coef: Array,
        intercept: Array,
        offset: Array | None,
        support: tuple[float, float, bool] | None,
        kind: int,
        out: Array,
        start: int,
        stop: int,
    ) -> bool:
        rows = slice(start, stop)
        if support:
            low, high, integer_distance = self.compute_ranges(X, start, stop)
            is_outside = (low < support[0]) | (high > support[1])
            if is_outside.any() or (support[2] and integer_distance.any()):
                return False
        if isinstance(X, SplitMatrix):
            chunk = build_design(X, rows)[:, 1:] @ coef.T
            coef = np.eye(len(coef))
        else:
            chunk = take_rows(X, rows)
        model = coef, intercept, slice_or_fill(offset, rows, 0.0, len(coef))
        return _write_predictions(self.kernels.predict, chunk, model, kind, out[rows])

    def predict_gaussian(
        self,
        X: Matrix,
        means: Array,
        roots: Array,
        constants: Array,
        kind: int,
        out: Array,
        start: int,
        stop: int,
    ) -> bool:
        rows = slice(start, stop)
        model = means, roots.reshape(len(roots), -1, X.shape[1]), constants
        return _write_predictions(
            self.kernels.predict_gaussian, take_rows(X, rows), model, kind, out[rows]
        )

    def add_group_sums(
        self,
        X: Matrix,
        centre: Array,
        factors: Array,
        groups: Array | None,
        out: Array,
        start: int,
        stop: int,
    ) -> None:
        rows = slice(start, stop)
        groups = np.zeros(stop - start, np.intp) if groups is None else groups
        if isinstance(X, SplitMatrix):
            Z = build_design(X, rows, centre)
            sparse_kernels.add_group_sums(Z, factors, groups, out)
        else:
            chunk, centre = as_read_only(take_rows(X, rows)), as_read_only(centre)
            self.kernels.add_group_sums(chunk, centre, factors, groups, out)

    def compute_ranges(self, X: Matrix, start: int, stop: int) -> Array:
        rows = slice(start, stop)
        if isinstance(X, SplitMatrix):
            return sparse_kernels.compute_ranges(build_design(X, rows))
        return self.kernels.compute_ranges(as_read_only(take_rows(X, rows)))

    def compute_moments(
        self,
        X: Matrix,
        y: Array,
        weight: Array | None,
        n_classes: int,
        form: int,
        start: int,
        stop: int,
        ranges: Array | None = None,
    ) -> tuple[Array, Array, Array]:
        if ranges is not None:
            ranges[:] = self.compute_ranges(X, start, stop)
        rows = slice(start, stop)
        y, weight = as_read_only(y[rows]), slice_or_fill(weight, rows, 1.0)
        if isinstance(X, SplitMatrix):
            Z = build_design(X, rows)
            return sparse_kernels.compute_moments(Z, y, weight, n_classes)
        totals, means, scatter = self.kernels.compute_moments(
            as_read_only(take_rows(X, rows)), y, weight, n_classes, form
        )
        return totals, means, scatter if form == codes.PER_CLASS else scatter[0]


def _write_predictions(
    kernel: Callable[..., bool],
    X: Array,
    model: tuple[Array, ...],
    kind: int,
    out: Array,
) -> bool:
    """Call ``kernel`` with a float64 buffer, and copy that to ``out`` of any type."""
    buffer = np.zeros((len(X), out[0].size))
    with np.errstate(all="ignore"):
        is_valid = kernel(as_read_only(X), *map(as_read_only, model), kind, buffer)
        out[:] = buffer.reshape(out.shape)
    return is_valid
