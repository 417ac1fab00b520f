"""Any back end, over an `ExpandedMatrix` whose terms are computed a chunk at a time."""

from functools import partial, partialmethod
from typing import Any

from ..matrices import Array, ExpandedMatrix
from .protocol import Backend


def _slice_rows(vector: Array | None, start: int, stop: int) -> Array | None:
    return None if vector is None else vector[start:stop]


class ExpandingRows:
    """`protocol.Rows` that binds each chunk of terms to ``backend`` in turn."""

    def __init__(
        self,
        backend: Backend,
        X: ExpandedMatrix,
        y: Array,
        weight: Array | None,
        offset: Array | None,
        family: int,
        n_outputs: int,
        centre: Array,
        row_indices: Array | None,
    ) -> None:
        self.backend, self.X, self.row_indices = backend, X, row_indices
        self.vectors, self.model = (y, weight, offset), (family, n_outputs, centre)

    def _call_on_chunk(self, method: str, *arguments: Any) -> Any:
        *parameters, start, stop = arguments
        rows = slice(start, stop)
        terms = self.X.compute_terms(
            rows if self.row_indices is None else self.row_indices[rows]
        )
        vectors = (_slice_rows(vector, start, stop) for vector in self.vectors)
        chunk = self.backend.Rows(terms, *vectors, *self.model, None)
        return getattr(chunk, method)(*parameters, 0, stop - start)

    compute_derivatives = partialmethod(_call_on_chunk, "compute_derivatives")
    compute_losses = partialmethod(_call_on_chunk, "compute_losses")
    compute_hessian_diagonal = partialmethod(_call_on_chunk, "compute_hessian_diagonal")
    compute_row_derivatives = partialmethod(_call_on_chunk, "compute_row_derivatives")
    multiply_hessian = partialmethod(_call_on_chunk, "multiply_hessian")
    compute_max_eta_change = partialmethod(_call_on_chunk, "compute_max_eta_change")


class ExpandingBackend:
    """The parts of `protocol.Backend` that linear models use, run by ``backend``."""

    def __init__(self, backend: Backend) -> None:
        self.backend, self.Rows = backend, partial(ExpandingRows, backend)

    def predict(self, X: ExpandedMatrix, *arguments: Any) -> bool:
        coef, intercept, offset, support, kind, out, start, stop = arguments
        terms = X.compute_terms(slice(start, stop))
        model = coef, intercept, _slice_rows(offset, start, stop), support, kind
        return self.backend.predict(terms, *model, out[start:stop], 0, stop - start)

    def compute_moments(
        self, X: ExpandedMatrix, *arguments: Any
    ) -> tuple[Array, Array, Array]:
        y, weight, n_classes, form, start, stop = arguments
        terms = X.compute_terms(slice(start, stop))
        y, weight = y[start:stop], _slice_rows(weight, start, stop)
        return self.backend.compute_moments(
            terms, y, weight, n_classes, form, 0, stop - start
        )

    def add_group_sums(self, X: ExpandedMatrix, *arguments: Any) -> None:
        centre, factors, groups, out, start, stop = arguments
        terms = X.compute_terms(slice(start, stop))
        self.backend.add_group_sums(
            terms, centre, factors, groups, out, 0, stop - start
        )
