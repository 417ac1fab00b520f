"""The Hessian of many classes from a `ClassSample`, on dense and on sparse X.

A product costs a few classes a row, however many there are. Gradients and steps have a
row for each class, in symmetric coding.
"""

from abc import ABC, abstractmethod
from itertools import islice

import numpy as np

from ...backends import compiled, linalg
from ...datasets import class_sample
from ...datasets.in_memory import InMemoryDataset
from ...datasets.sparse_sample import SparseSample
from ...matrices import Array
from .. import tuning
from ..objective import Objective, dot
from .class_preconditioners import ClassFactors, PrincipalAxes, estimate_factors_cost
from .conjugate_gradient import Operator, iterate_conjugate_gradient
from .correlation import estimate_covariance


class SampledHessian(ABC):
    """The Hessian of ``objective`` where its `sample` was last filled."""

    #: The sampled entries for each effective parameter: near the optimum, and far away.
    densities: tuple[float, float]
    #: The sum over the columns of a row's variance, in units of the ridge.
    _variance: float
    #: The largest ratio of a column's curvature to its ridge, and the most that works.
    _stiffness: float
    _max_stiffness = tuning.MAX_SAMPLED_STIFFNESS

    def __init__(self, objective: Objective) -> None:
        assert isinstance(objective.data, InMemoryDataset)
        self._objective, self._data = objective, objective.data
        family, intercepts = self._data.family, self._data.null_intercepts
        self._set_curvatures(
            self._data.total_weight * family.compute_null_hessian_weights(intercepts)
        )

    @property
    def is_usable(self) -> bool:
        """Whether the preconditioner can resolve the ridge beside the loss."""
        return bool(0 < self._stiffness < self._max_stiffness)

    def _allocate_sample(self, squares: Array) -> None:
        """Create `sample`, given each column's weighted sum of ``squares``."""
        weight = tuning.FITTED_HESSIAN_WEIGHT / self._data.family.n_scores
        diagonal = self._objective.ridge[1:] + weight * squares
        self.sample = class_sample.allocate_class_sample(self._data, diagonal)
        ratios = squares / self._objective.ridge[1:]
        self._variance = ratios.sum() / self._data.total_weight
        self._stiffness = ratios.max() / self._data.family.n_scores

    def _set_curvatures(self, curvatures: Array) -> None:
        """Store each class's sum of Hessian weights; a rare class may have none."""
        self._intercept_ridge = tuning.INTERCEPT_DAMPING * curvatures.mean()
        self.curvatures = curvatures + self._intercept_ridge

    def plan_sample(self, density: float, label_floor: float) -> None:
        """Set the rates of the next sample, from a bound on each class's leverage."""
        self.sample = self.sample._replace(label_floor=label_floor)
        leverages = 1 / (self.curvatures / self._data.d + 1 / self._variance)
        self.sample.rates[:] = density * leverages

    @abstractmethod
    def update(self, value: float, is_far: bool) -> None:
        """Prepare for solves with a new sample, where the objective is ``value``."""

    @abstractmethod
    def solve(self, gradient: Array, forcing: float) -> Array:
        """Solve for ``gradient``, to ``forcing`` times its squared residual."""

    @abstractmethod
    def multiply(self, step: Array) -> Array:
        """Return the product with ``step``."""

    def predict_gap(self, gradient: Array) -> float:
        """Return about the duality gap of ``gradient`` after `solve_intercepts`."""
        squares = np.einsum("kj,kj->j", gradient, gradient)
        return float((squares[1:] / self._objective.ridge[1:]).sum() / 2)

    def solve_intercepts(self, gradient: Array) -> Array:
        """Return the step in the intercepts alone that makes their ``gradient`` 0."""
        step = np.zeros_like(gradient)
        if self._objective.fit_intercept:
            matrix = compiled.assemble_sampled_intercepts(self.sample)
            matrix[np.diag_indices(len(step))] += self._intercept_ridge
            factor = linalg.Cholesky(matrix, np.zeros(len(step)))
            step[:, 0] = -factor.solve(gradient[:, 0].copy())
        return step

    def _invert_curvatures(self) -> Array:
        """Return the reciprocal of each intercept's curvature, or 0 if it is fixed."""
        return self._objective.fit_intercept / self.curvatures


def _solve_iteratively(
    multiply: Operator, precondition: Operator, gradient: Array, forcing: float
) -> tuple[Array, int]:
    """Return the solution of `SampledHessian.solve`, and the number of products."""
    iterates = iterate_conjugate_gradient(multiply, precondition, gradient)
    iterate, n_products = next(iterates), 0
    max_norm = forcing * iterate.residual_norm
    for iterate in islice(iterates, tuning.MAX_SAMPLED_CG_ITER):
        n_products += 1
        if iterate.residual_norm <= max_norm:
            break
    return iterate.solution, n_products


class DenseSampledHessian(SampledHessian):
    """A `SampledHessian` with float32 products.

    At first, the preconditioner centres each class on its own mean, and takes its
    covariance to be a multiple of that of X. It computes `ClassFactors` once the cost
    of the products that they would have avoided approaches their own.
    """

    def __init__(self, objective: Objective) -> None:
        super().__init__(objective)
        self.densities = tuning.SAMPLED_DENSITY
        covariance = estimate_covariance(objective)[1:, 1:]
        self._allocate_sample(covariance.diagonal())
        self._axes = PrincipalAxes(objective, covariance) if self.is_usable else None
        self._factors_cost = estimate_factors_cost(self._data)
        if self._factors_cost < np.inf:
            self._max_stiffness = tuning.MAX_FACTORS_STIFFNESS
        self._factors: ClassFactors | None = None
        self._means: Array = np.empty(0)
        self._avoidable_cost, self._factored_value = 0.0, np.inf

    def update(self, value: float, is_far: bool) -> None:
        if is_far or not self._means.size:
            self._measure_classes()
        is_due = (
            self._avoidable_cost > tuning.FACTORS_BREAK_EVEN * self._factors_cost
            and value < tuning.FACTORS_REFRESH_DECREASE * self._factored_value
        )
        if is_due or not (self._axes or self._factors):
            self._factors = None  # to free their memory first
            self._factors = ClassFactors(self._objective, self.sample)
            self._avoidable_cost, self._factored_value = 0.0, value

    def _measure_classes(self) -> None:
        """Measure each class's curvature, its mean and its scatter about that."""
        self._objective.count_passes()
        sums, squares = class_sample.multiply_sampled_hessian(
            self._data, self.sample, None
        )
        self._set_curvatures(sums[:, 0])
        self._means = sums[:, 1:] * self._invert_curvatures()[:, None]
        if self._axes:
            explained = sums[:, 0] + np.einsum("kj,kj->k", self._means, sums[:, 1:])
            scatter = np.maximum(squares - explained, 0)
            self._axis_inverses = 1 / (1 + scatter[:, None] * self._axes.variances)

    def predict_gap(self, gradient: Array) -> float:
        centred = self._centre_gradient(gradient)
        return dot(centred, centred / self._objective.ridge[1:]) / 2

    def _centre_gradient(self, gradient: Array) -> Array:
        """Return the gradient of the coefficients, about each class's mean."""
        return gradient[:, 1:] - gradient[:, :1] * self._means

    def solve(self, gradient: Array, forcing: float) -> Array:
        step, n_products = _solve_iteratively(
            self.multiply, self._precondition, gradient, forcing
        )
        cost = self._data.n * class_sample.estimate_row_cost(self._data, self.sample)
        self._avoidable_cost += max(n_products - tuning.FACTORED_CG_ITER, 0) * cost
        return step

    def multiply(self, step: Array) -> Array:
        self._objective.count_passes()
        product, _ = class_sample.multiply_sampled_hessian(
            self._data, self.sample, step
        )
        product += self._objective.ridge * step
        product[:, 0] += self._intercept_ridge * step[:, 0]
        return product

    def _precondition(self, gradient: Array) -> Array:
        if self._factors:
            step = self._factors.solve(gradient)
        else:
            assert self._axes
            step = np.empty_like(gradient)
            centred = self._centre_gradient(gradient)
            step[:, 1:] = self._axes.scale_rows(centred, self._axis_inverses)
            step[:, 0] = gradient[:, 0] * self._invert_curvatures()
            step[:, 0] -= np.einsum("kj,kj->k", step[:, 1:], self._means)
        step -= step.mean(axis=0)  # a shift of all the classes only adds to the ridge
        return step


class SparseSampledHessian(SampledHessian):
    """A `SampledHessian` on a CSR matrix, preconditioned by its centred diagonal.

    Conjugate gradients run on the parameters that the sample touches. The others have
    the ridge's curvature alone, and so has a shift of those classes in one column.
    """

    def __init__(self, objective: Objective) -> None:
        super().__init__(objective)
        self.densities = tuning.SPARSE_DENSITY
        least_squares = self._data.to_least_squares(self._data.rows.weight)
        squares = least_squares.compute_hessian_diagonal(np.zeros(1 + self._data.d))[
            1, 0
        ]
        self._allocate_sample(squares[1:])
        self._inverse_ridge = np.append(0, 1 / objective.ridge[1:])

    def update(self, value: float, is_far: bool) -> None:
        self._objective.count_passes()
        self._rows = rows = SparseSample(self._data, self.sample)
        (indptr, columns, _), width = rows.layout, self._objective.shape[1]
        starts, lengths = indptr[:-1], np.diff(indptr)
        self._indices = columns + np.repeat(width * np.arange(len(starts)), lengths)
        self._set_curvatures(rows.sums[starts])
        self._ridge = np.append(self._intercept_ridge, self._objective.ridge[1:])
        self._means = rows.sums * np.repeat(self._invert_curvatures(), lengths)
        diagonal = np.maximum(rows.squares - rows.sums * self._means, 0)
        self._inverses = 1 / (diagonal + self._ridge.take(columns))
        self._inverses[starts] = self._invert_curvatures()

    def solve(self, gradient: Array, forcing: float) -> Array:
        _, columns, counts = self._rows.layout
        compact = gradient.take(self._indices)
        shifts = np.bincount(columns, compact, len(counts)) / np.maximum(counts, 1)
        compact -= shifts.take(columns)
        compact, _ = _solve_iteratively(
            self._multiply_compact, self._precondition, compact, forcing
        )
        step = gradient * self._inverse_ridge
        step.put(self._indices, compact + (shifts * self._inverse_ridge).take(columns))
        return step

    def multiply(self, step: Array) -> Array:
        product = step * self._ridge
        product.put(self._indices, self._multiply_compact(step.take(self._indices)))
        return product

    def _multiply_compact(self, vector: Array) -> Array:
        self._objective.count_passes()
        return self._rows.multiply(vector, self._ridge)

    def _precondition(self, gradient: Array) -> Array:
        return self._rows.solve_diagonal(self._means, self._inverses, gradient)


def create_sampled_hessian(objective: Objective) -> SampledHessian:
    """Return the `SampledHessian` for the layout of X in ``objective``."""
    is_sparse = objective.data.rows.X.is_sparse
    return (SparseSampledHessian if is_sparse else DenseSampledHessian)(objective)
