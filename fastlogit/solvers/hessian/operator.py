"""The Hessian at one point, for solvers that multiply by it or assemble it."""

from collections.abc import Callable
from functools import partial
from operator import add, methodcaller

import numpy as np

from ...backends.protocol import EXACT
from ...datasets.dataset import RandomAccessDataset
from ...datasets.influence import RowDerivatives, reduce_rows
from ...matrices import Array
from .. import tuning
from ..objective import Objective, to_parameter_indices
from ..penalties import FIXED_AT_ZERO, ElasticNet


class Hessian:
    """The Hessian of ``objective`` at ``theta``, in reference coding.

    ``grams`` are the exact Gram matrices at ``theta``, if a pass has computed them.
    """

    is_symmetric_coding = False

    def __init__(
        self, objective: Objective, theta: Array, grams: Array | None = None
    ) -> None:
        self.objective, self.data, self.theta = objective, objective.data, theta
        self.shape, self.size = objective.shape, objective.size
        self.ridge, self.fixed = objective.ridge, objective.fixed
        #: Parameters that a factor omits, because the others can take their place.
        self.redundant = self.fixed
        #: The curvature with which the penalty bounds each column's gap.
        self.penalty_curvature = objective.ridge
        self._grams = grams

    def compute_grams(self) -> Array:
        """Return the loss's Gram matrices."""
        if self._grams is None or not len(self._grams):
            self.objective.count_passes()
            self._grams = self.data.compute_derivatives(self.theta, EXACT)[2]
        return self._grams

    def assemble(self) -> Array:
        """Return the matrix."""
        return self.objective.assemble_hessian(self.compute_grams())

    def compute_diagonal(self) -> Array:
        """Return the first row and the diagonal of each score's X'WX, in one pass."""
        self.objective.count_passes()
        return self.data.compute_hessian_diagonal(self.theta)

    def multiply(self, vectors: Array) -> Array:
        """Return the product with a vector, or with each row of a matrix."""
        rows = np.atleast_2d(vectors)
        self.objective.count_passes(len(rows))
        products = self.data.multiply_hessian(
            self.theta, np.array([self.to_reference_coding(row) for row in rows])
        )
        return np.array(list(map(self._add_penalty, products, rows))).reshape(
            vectors.shape
        )

    def make_operator(self) -> Callable[[Array], Array]:
        """Return a faster `multiply` for many vectors that arrive one at a time."""
        multiply_loss = self.data.make_hessian_operator(self.theta)

        def multiply(vector: Array) -> Array:
            self.objective.count_passes()
            return self._add_penalty(
                multiply_loss(self.to_reference_coding(vector)), vector
            )

        return multiply

    def restrict(self, columns: Array) -> "Hessian":
        """Return the block of the intercepts and ``columns``."""
        objective = self._restrict_objective(columns)
        if not len(columns):
            return _InterceptHessian(objective, self)
        return Hessian(objective, np.zeros(objective.size))

    def drop_saturated_rows(self) -> "Hessian":
        """Return the Hessian in which fitted probabilities near 0 count as 0."""
        cutoff = tuning.SATURATED_PROBABILITY * self.objective.typical_hessian_weight
        data = self.data.transform(partial(_drop_saturated_rows, self.theta, cutoff))
        return Hessian(self.objective.with_data(data), self.theta)

    def compute_rounding_floor(self, diagonal: Array, assume_float64: bool) -> Array:
        """Return the part of ``diagonal`` that the last digits of X account for.

        A penalised column has a well-defined coefficient even if it differs from others
        only by float32 rounding, so it is always treated as float64.
        """
        fraction = np.full(self.shape, tuning.FLOAT64_ROUNDING_FLOOR)
        if self.data.rows.X.dtype == np.float32 and not assume_float64:
            fraction[:, self.penalty_curvature == 0] = tuning.FLOAT32_ROUNDING_FLOOR
        diagonal = diagonal.reshape(self.shape)
        centres = diagonal[:, :1] * np.append(0, self.data.centre) ** 2
        return (fraction * (diagonal + centres)).ravel()

    def _restrict_objective(self, columns: Array) -> Objective:
        """Return an objective on ``columns`` that has this Hessian's block at 0."""
        ridge = self.objective.ridge[to_parameter_indices(columns)]
        if not len(columns):  # `_InterceptHessian` needs no offsets
            select = methodcaller("select_columns", columns)
            return self.objective.with_data(self.data.transform(select), ridge)
        rows = self.theta.reshape(self.objective.shape)
        data = self.data.transform(partial(_select_with_offset, rows, columns))
        return self.objective.with_data(data, ridge)

    def to_reference_coding(self, vector: Array) -> Array:
        """Return ``vector``, a change in the parameters, as datasets take it."""
        return vector

    def _add_penalty(self, loss_product: Array, vector: Array) -> Array:
        return loss_product + self.objective.multiply_ridge(vector)


class SymmetricHessian(Hessian):
    """The Hessian of ``loss`` at ``theta`` plus a diagonal, in symmetric coding.

    ``theta`` is in reference coding. ``ridge``, the diagonal, has an entry for each
    parameter. ``fixed`` marks further parameters to hold beside those that ``penalty``
    holds at 0.
    """

    is_symmetric_coding = True

    def __init__(
        self,
        loss: Objective,
        theta: Array,
        penalty: ElasticNet,
        ridge: Array,
        fixed: Array | bool = False,
        grams: Array | None = None,
    ) -> None:
        super().__init__(loss, theta, grams)
        self.shape, self.size, self.ridge = ridge.shape, ridge.size, ridge
        self._penalty = penalty
        self.penalty_curvature = penalty.stiffness_scale
        held = np.broadcast_to((penalty.l1 == FIXED_AT_ZERO) | fixed, self.shape)
        redundant = held.copy()
        if len(ridge) > 1:  # shifting all the classes changes nothing
            redundant[0] |= ~ridge.any(axis=0) & ~held.any(axis=0)
        self.fixed, self.redundant = held.ravel(), redundant.ravel()

    def assemble(self) -> Array:
        matrix = self.data.family.assemble_symmetric_hessian(self.compute_grams())
        return matrix + np.diag(self.ridge.ravel())

    def restrict(self, columns: Array) -> Hessian:
        indices = to_parameter_indices(columns)
        objective = self._restrict_objective(columns)
        if not len(columns):
            return _InterceptHessian(objective, self)
        return SymmetricHessian(
            objective,
            np.zeros(objective.size),
            self._penalty.select_columns(columns),
            self.ridge[:, indices],
            self.fixed.reshape(self.shape)[:, indices],
        )

    def to_reference_coding(self, vector: Array) -> Array:
        return self.data.family.to_reference_coding(vector.reshape(self.shape)).ravel()

    def _add_penalty(self, loss_product: Array, vector: Array) -> Array:
        rows = loss_product.reshape(self.objective.shape)
        product = self.data.family.to_symmetric_gradient(rows).ravel()
        return product + self.ridge.ravel() * vector


class _InterceptHessian(Hessian):
    """The intercepts' block of ``parent``, with no Gram matrix for each class pair."""

    def __init__(self, objective: Objective, parent: Hessian) -> None:
        super().__init__(objective, np.zeros(objective.size))
        self.size, width = parent.shape
        self.shape = (self.size, 1)
        self.fixed, self.redundant = parent.fixed[::width], parent.redundant[::width]
        objective.count_passes()
        matrix = reduce_rows(parent.data, parent.theta, _sum_row_hessians, add)
        if parent.is_symmetric_coding:
            expand = self.data.family.to_symmetric_gradient
            matrix = expand(expand(matrix).T)
        self._matrix = matrix

    def assemble(self) -> Array:
        return self._matrix

    def multiply(self, vectors: Array) -> Array:
        return np.einsum("...i,ij->...j", vectors, self._matrix)


def _sum_row_hessians(terms: RowDerivatives) -> Array:
    return terms.data.family.sum_row_hessians(
        *terms.get_family_arguments(), terms.hessian_weight
    )


def _select_with_offset(
    theta: Array, columns: Array, data: RandomAccessDataset
) -> RandomAccessDataset:
    return data.select_columns(columns).with_added_offset(data.compute_eta(theta))


def _drop_saturated_rows(
    theta: Array, cutoff: float, data: RandomAccessDataset
) -> RandomAccessDataset:
    derivatives = data.compute_row_derivatives(theta)[1]
    weight = np.ones(data.n) if data.rows.weight is None else data.rows.weight
    if data.family.n_outputs == 1:
        hessian_weights = derivatives[-1]
        return data.to_least_squares(
            hessian_weights * (hessian_weights >= cutoff * weight)
        )
    probabilities = compute_probabilities(data, derivatives[:-1])
    offsets = np.where(probabilities < cutoff, tuning.IMPOSSIBLE_CLASS_OFFSET, 0)
    return data.with_added_offset(data.family.to_reference_coding(offsets))


def compute_probabilities(data: RandomAccessDataset, gradient_eta: Array) -> Array:
    """Return a multinomial's (classes, rows) probabilities from ``gradient_eta``."""
    residuals = data.family.to_symmetric_gradient(gradient_eta)
    if (weight := data.rows.weight) is not None:
        residuals /= np.where(weight > 0, weight, 1)
    is_observed = data.rows.y == np.arange(len(residuals))[:, None]
    return np.maximum(is_observed + residuals, 0)
