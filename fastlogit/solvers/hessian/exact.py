"""Solve with the exact Hessian, however close to collinear the columns are."""

from typing import Protocol

import numpy as np

from ...backends import linalg
from ...matrices import Array
from .. import tuning


class SymmetricOperator(Protocol):
    """What `ExactFactor` needs of a matrix: see `Hessian`."""

    def assemble(self) -> Array: ...

    def multiply(self, vectors: Array) -> Array: ...

    def compute_rounding_floor(
        self, diagonal: Array, assume_float64: bool
    ) -> Array: ...


class Factor(Protocol):
    """The inverse of a Hessian over the parameters that it resolves."""

    #: The parameters that are neither fixed nor independent of the others.
    dropped: Array
    #: The parameters that Cholesky alone cannot resolve, dropped ones included.
    ill_conditioned: Array
    #: A bound on the relative error of `solve`.
    rounding_error: float
    diagonal: Array

    def solve(self, gradient: Array) -> Array:
        """Return H^-1 ``gradient``, with 0 for fixed and dropped parameters."""


class ExactFactor:
    """A Cholesky factor that knows its own accuracy, and improves it by more passes.

    X'WX squares the condition number, so it loses a column that is within 1e-4 of the
    span of the earlier ones. Such a column is replaced by its residual ``X v``, whose
    products a pass computes to full accuracy, and the matrix is factored again. This is
    CholeskyQR2, on only the columns that need it. A column whose residual is negligible
    is `dropped`, as the later of two collinear columns is in R.

    Parameters
    ----------
    hessian : SymmetricOperator
    fixed : ndarray of bool
        The parameters to omit.
    full_rank : bool
        Whether the rank is settled, so that a borderline column should be kept.
    diagonal : ndarray, optional
        The scale of the matrix's rounding errors, if that is not its own diagonal.
    """

    def __init__(
        self,
        hessian: SymmetricOperator,
        fixed: Array,
        full_rank: bool = False,
        diagonal: Array | None = None,
    ) -> None:
        matrix = hessian.assemble()
        self._hessian = hessian
        self.diagonal = matrix.diagonal().copy() if diagonal is None else diagonal
        self._floor_scale = tuning.FULL_RANK_FLOOR_SCALE if full_rank else 1
        self._rounding_floor = hessian.compute_rounding_floor(self.diagonal, full_rank)
        self._omitted = fixed | ~(self.diagonal > 0)
        # A column that is dropped may have served in the residuals of others.
        while not self._factorize(matrix):
            pass
        self.dropped = self._omitted & ~fixed
        self.ill_conditioned = self.dropped.copy()
        self.ill_conditioned[self._replaced] = True

    def solve(self, gradient: Array) -> Array:
        """See `Factor.solve`."""
        if not len(self._replaced):
            return self._cholesky.solve(gradient)
        return self._to_columns(self._cholesky.solve(self._to_basis(gradient)))

    def compute_inverse_root(self) -> Array:
        """Return R with R R' = H^-1, with rows of zeros for the omitted parameters."""
        root = self._cholesky.inverse()
        return self._to_columns(root) if len(self._replaced) else root

    def compute_log_determinant(self) -> float:
        """Return log det H over the parameters that are not omitted."""
        return float(np.log(self._cholesky.pivots[~self._omitted]).sum())

    def is_well_conditioned(self) -> bool:
        """Return whether a second Gram matrix, as in a sandwich, keeps its digits."""
        kept = ~self._omitted
        ratios = self._cholesky.pivots[kept] / self.diagonal[kept]
        return bool((ratios > tuning.WELL_CONDITIONED_PIVOT_RATIO).all())

    def _factorize(self, matrix: Array) -> bool:
        """Factor ``matrix``; return False if it must start again with fewer columns."""
        self._replaced = np.empty(0, np.intp)
        self._directions = np.empty((0, len(matrix)))  # a row v for each of those
        norms, floors = self.diagonal, self._floor_scale * self._rounding_floor
        for n_rounds in range(tuning.MAX_FACTOR_ROUNDS + 1):
            condition = self._factorize_resolved_columns(matrix, norms, floors)
            pivots, replaced = self._cholesky.pivots, self._replaced
            is_unresolved = (pivots == 0) & ~self._omitted
            if n_rounds == tuning.MAX_FACTOR_ROUNDS:
                self._omitted = self._omitted | is_unresolved
                break
            if len(replaced):  # their products' errors must not be magnified again
                growth = self._compute_growth(norms)[replaced]
                is_unresolved[replaced] |= growth > 1 / tuning.ORTHOGONAL_PIVOT_RATIO
            if not len(unresolved := np.flatnonzero(is_unresolved)):
                break

            directions = self._compute_residual_directions(unresolved)
            floors = floors.copy()
            floors[unresolved] = self._floor_scale * (
                tuning.ALIASED_PIVOT_RATIO * self.diagonal[unresolved]
                + np.einsum("ij,ij,j->i", directions, directions, self._rounding_floor)
            )
            is_kept, products = self._measure(directions, floors[unresolved])
            self._omitted = self._omitted.copy()
            self._omitted[unresolved[~is_kept]] = True
            kept, is_old = unresolved[is_kept], ~is_unresolved[replaced]
            self._replaced = np.append(replaced[is_old], kept)
            self._directions = np.vstack(
                [self._directions[is_old], directions[is_kept]]
            )
            if self._directions[:, self._omitted].any():
                return False
            if not len(kept) and not pivots[unresolved].any():
                break
            matrix, norms = matrix.copy(), norms.copy()
            matrix[:, kept] = self._to_basis(products.T)
            matrix[kept] = matrix[:, kept].T
            norms[kept] = matrix.diagonal()[kept]

        if len(self._replaced):  # X v loses the digits that cancel in it
            squares = self._directions**2 @ self.diagonal
            condition += (squares / norms[self._replaced]).max() ** 0.5
        self.rounding_error = tuning.FLOAT64_GRAM_ERROR * condition
        return True

    def _factorize_resolved_columns(
        self, matrix: Array, norms: Array, floors: Array
    ) -> float:
        """Factor the columns that rounding leaves accurate; return their condition.

        A pivot is the squared norm of a residual X v, and its error is proportional to
        the squared norms of the terms of X v, which may far exceed the column's own.
        """
        min_pivots = tuning.RESOLVED_PIVOT_RATIO * norms + floors
        min_pivots[self._omitted] = np.inf
        while True:
            self._cholesky = linalg.Cholesky(matrix, min_pivots)
            condition = self._cholesky.estimate_condition(norms)
            if condition < 1 / tuning.RESOLVED_PIVOT_RATIO:
                return condition
            growth = self._compute_growth(norms)
            if not (is_inaccurate := growth > 1 / tuning.RESOLVED_PIVOT_RATIO).any():
                return condition
            min_pivots[is_inaccurate] = np.inf

    def _compute_growth(self, norms: Array) -> Array:
        """Return, over each pivot, the summed ``norms`` of its residual's terms."""
        inverse = self._cholesky.inverse()
        return np.einsum("ij,ij,i->j", inverse, inverse, np.maximum(norms, 0))

    def _compute_residual_directions(self, indices: Array) -> Array:
        """Return rows v: X v is each column minus its regression on earlier ones."""
        cholesky = self._cholesky
        if len(indices) <= tuning.MAX_SINGLE_SOLVES:
            directions = np.array([cholesky.residual_direction(j) for j in indices])
            return self._to_columns(directions.T).T
        inverse, upper = cholesky.inverse(), np.triu(cholesky.upper(), 1)
        blocks = np.array_split(indices, -(-len(indices) // tuning.BLAS_BLOCK_SIZE))
        directions = -np.hstack([inverse @ upper[:, block] for block in blocks])
        directions[indices, np.arange(len(indices))] = 1
        return self._to_columns(directions).T

    def _measure(self, directions: Array, floors: Array) -> tuple[Array, Array]:
        """Return which of ``directions`` have v'Hv above ``floors``, and their Hv.

        One random combination shows in a single pass that a whole group is negligible.
        """
        count = len(directions)
        if count > tuning.MAX_SINGLE_SOLVES:
            weights = np.random.default_rng(count).uniform(1, 2, count) / floors**0.5
            combination = np.einsum("i,ij->j", weights, directions)
            if (combination * self._hessian.multiply(combination)).sum() <= 1:
                return np.zeros(count, bool), directions[:0]
        if count > tuning.MAX_SINGLE_SOLVES**2:
            halves = (np.array_split(a, 2) for a in (directions, floors))
            is_kept, products = zip(*map(self._measure, *halves), strict=True)
            return np.concatenate(is_kept), np.concatenate(products)
        all_products = self._hessian.multiply(directions)
        is_above = np.einsum("ij,ij->i", directions, all_products) > floors
        return is_above, all_products[is_above]

    def _to_basis(self, gradient: Array) -> Array:
        """Return ``gradient`` with respect to the replaced columns."""
        result = gradient.copy()
        result[self._replaced] = self._directions @ gradient
        return result

    def _to_columns(self, x: Array) -> Array:
        """Return the coefficients on the original columns; ``x`` is overwritten."""
        along, x[self._replaced] = x[self._replaced], 0
        return x + self._directions.T @ along
