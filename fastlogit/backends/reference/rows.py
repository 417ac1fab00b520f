"""`protocol.Rows` over the reference kernels, for a dense or a sparse matrix."""

from collections.abc import Callable, Iterator
from itertools import combinations
from types import ModuleType
from typing import Any, TypeAlias

import numpy as np

from ...matrices import Array, Matrix, SplitMatrix, take_rows
from ..codes import MULTINOMIAL
from ..protocol import Sketch, compute_pearson_terms
from .kernels import Data, RowTerms
from .sparse_kernels import build_design

#: The signature of `row_sampling.sample_rows`.
RowSampler: TypeAlias = Callable[
    [Array, Array, Array, Sketch, int], tuple[Array, Array]
]


def as_read_only(array: Array) -> Array:
    """Return ``array`` as read-only, row-major float64, the one type Numba compiles."""
    view = np.ascontiguousarray(array, dtype=np.float64).view()
    view.flags.writeable = False
    return view


def slice_or_fill(
    vector: Array | None, rows: slice, default: float, *row_shape: int
) -> Array:
    """Return ``vector[rows]``, or ``default`` for None, in rows of ``row_shape``."""
    if vector is None:
        return as_read_only(np.full((rows.stop - rows.start, *row_shape), default))
    return as_read_only(vector[rows].reshape(-1, *row_shape))


class DenseRows:
    """`protocol.Rows` for a dense ``X``, computed by the module ``kernels``.

    Unless there is a ``sampler``, every Gram matrix is exact.
    """

    def __init__(
        self,
        kernels: ModuleType,
        sampler: RowSampler | None,
        X: Matrix,
        y: Array,
        weight: Array | None,
        offset: Array | None,
        family: int,
        n_outputs: int,
        centre: Array,
        row_indices: Array | None,
    ) -> None:
        self.kernels, self.sampler = kernels, sampler
        self.X, self.y, self.weight, self.offset = X, y, weight, offset
        self.family, self.centre = family, as_read_only(centre)
        self.row_indices, self.theta_shape = row_indices, (n_outputs, 1 + X.shape[1])

    def compute_derivatives(
        self, theta: Array, sketch: Sketch | None, start: int, stop: int
    ) -> Array:
        data = self._load_data(start, stop)
        loss, gradient, terms = self._differentiate(data, theta)
        if sketch is None:
            return np.append(loss, gradient)
        with np.errstate(all="ignore"):
            if sketch.pearson:
                loss = compute_pearson_terms(terms[0], terms[1]).sum()
            grams = self._compute_grams(data, terms, sketch, start)
        return np.concatenate([[loss], gradient, *grams], axis=None)

    def compute_losses(self, thetas: Array, start: int, stop: int) -> Array:
        data = self._load_data(start, stop)
        return np.array([self._differentiate(data, theta)[0] for theta in thetas])

    def compute_row_derivatives(
        self, theta: Array, start: int, stop: int
    ) -> tuple[float, Array]:
        loss, _, terms = self._differentiate(self._load_data(start, stop), theta)
        return loss, np.vstack([terms[0].T, terms[1][:, 0]])

    def compute_hessian_diagonal(self, theta: Array, start: int, stop: int) -> Array:
        data = self._load_data(start, stop)
        return self.kernels.compute_hessian_diagonal(data, self._reshape(theta)).ravel()

    def multiply_hessian(
        self, theta: Array, vector: Array, start: int, stop: int
    ) -> Array:
        return self.kernels.multiply_hessian(
            self._load_data(start, stop), self._reshape(theta), self._reshape(vector)
        ).ravel()

    def compute_max_eta_change(
        self, theta: Array, step: Array, start: int, stop: int
    ) -> float:
        return self.kernels.compute_max_eta_change(
            self._load_data(start, stop), self._reshape(theta), self._reshape(step)
        )

    def _reshape(self, parameters: Array) -> Array:
        return as_read_only(parameters.reshape(self.theta_shape))

    def _load_matrix(self, rows: slice | Array) -> Any:
        return as_read_only(take_rows(self.X, rows))

    def _load_data(self, start: int, stop: int) -> Data:
        rows = slice(start, stop)
        return (
            self.family,
            self._load_matrix(
                rows if self.row_indices is None else self.row_indices[rows]
            ),
            self.centre,
            as_read_only(self.y[rows]),
            slice_or_fill(self.weight, rows, 1.0),
            slice_or_fill(self.offset, rows, 0.0, self.theta_shape[0]),
        )

    @np.errstate(all="ignore")  # callers check the sums for overflow
    def _differentiate(self, data: Data, theta: Array) -> tuple[float, Array, RowTerms]:
        return self.kernels.compute_derivatives(data, self._reshape(theta))

    def _compute_grams(
        self, data: Data, terms: RowTerms, sketch: Sketch, start: int
    ) -> list[Array]:
        X, weight, (_, hessian_weights, p) = data[1], data[4], terms
        if self.sampler and (sketch.rates is not None or sketch.row_fraction < 1):
            rows, probabilities = self.sampler(
                X, self.centre, hessian_weights, sketch, start
            )
            X, p = as_read_only(X.take(rows, 0)), p[rows]
            weight = weight[rows] / probabilities
            hessian_weights = hessian_weights[rows] / probabilities[:, None]
        return [
            self.kernels.compute_gram(X, self.centre, as_read_only(w))
            for w in self._iterate_gram_weights(
                weight, hessian_weights, p, sketch.cutoff
            )
        ]

    def _iterate_gram_weights(
        self, weight: Array, hessian_weights: Array, p: Array, cutoff: float
    ) -> Iterator[Array]:
        """Yield the diagonal of W for each Gram matrix X'WX."""
        if self.family == MULTINOMIAL:
            for p_a, p_b in combinations((p * (p >= cutoff)).T.copy(), 2):
                yield weight * p_a * p_b
        else:
            w = hessian_weights[:, 0]
            yield w * (w >= cutoff * weight)


class SparseRows(DenseRows):
    """`protocol.Rows` for a sparse ``X``. Every Gram matrix is exact.

    SciPy forms the products with Z = [1, X - centre], which replaces X in ``data``. The
    kernels get no columns, and the linear predictors as offsets.
    """

    @np.errstate(all="ignore")
    def compute_hessian_diagonal(self, theta: Array, start: int, stop: int) -> Array:
        data = self._load_data(start, stop)
        Z: Any = data[1]
        _, hessian_weights, _ = self._differentiate(data, theta)[2]
        return np.ravel([(M.T @ hessian_weights).T for M in (Z, Z.power(2))])

    @np.errstate(all="ignore")
    def multiply_hessian(
        self, theta: Array, vector: Array, start: int, stop: int
    ) -> Array:
        data = self._load_data(start, stop)
        Z, weight = data[1], data[4]
        _, factors, p = self._differentiate(data, theta)[2]
        change = Z @ self._reshape(vector).T
        if self.family == MULTINOMIAL:
            change -= (change * p[:, 1:]).sum(axis=1, keepdims=True)
            factors = weight[:, None] * p[:, 1:]
        return (Z.T @ (factors * change)).T.ravel()

    @np.errstate(all="ignore")
    def compute_max_eta_change(
        self, theta: Array, step: Array, start: int, stop: int
    ) -> float:
        data, K = self._load_data(start, stop), self.theta_shape[0]
        change = data[1] @ self._reshape(step).T  # the columns, for an identity step
        return self.kernels.compute_max_eta_change(
            self._replace_columns(data, theta, change),
            as_read_only(np.zeros((K, 1 + K))),
            as_read_only(np.eye(K, 1 + K, 1)),
        )

    def _load_matrix(self, rows: slice | Array) -> Any:
        assert isinstance(self.X, SplitMatrix)
        return build_design(self.X, rows, self.centre)

    def _replace_columns(self, data: Data, theta: Array, columns: Array) -> Data:
        """Return ``data`` with X = ``columns``, and Z theta added to its offsets."""
        family, Z, _, y, weight, offset = data
        centre = as_read_only(np.zeros(columns.shape[1]))
        eta = as_read_only(Z @ self._reshape(theta).T + offset)
        return family, as_read_only(columns), centre, y, weight, eta

    @np.errstate(all="ignore")
    def _differentiate(self, data: Data, theta: Array) -> tuple[float, Array, RowTerms]:
        Z = data[1]
        loss, _, terms = self.kernels.compute_derivatives(
            self._replace_columns(data, theta, np.empty((Z.shape[0], 0))),
            as_read_only(np.zeros((self.theta_shape[0], 1))),
        )
        return loss, (Z.T @ terms[0]).T, terms

    def _compute_grams(
        self, data: Data, terms: RowTerms, sketch: Sketch, start: int
    ) -> list[Array]:
        Z: Any = data[1]
        weights = self._iterate_gram_weights(data[4], terms[1], terms[2], sketch.cutoff)
        return [(Z.T @ Z.multiply(w[:, None])).toarray() for w in weights]
