"""The exact objective between epochs of SGD: its value, its curvature and its gap."""

from functools import cached_property

import numpy as np

from ...backends import linalg
from ...datasets.in_memory import InMemoryDataset
from ...matrices import Array
from .. import tuning
from ..dispatch import minimize
from ..hessian.diagonal import Preconditioner
from ..hessian.operator import Hessian
from ..hessian.sketch import Sketcher
from ..objective import Objective, Point, dot
from ..result import Solution, SolverOptions, Status
from .options import EpochSchedule
from .state import SGDState


class ConvergenceMonitor:
    """Evaluates the objective of ``data`` for SGD that begins at ``state``."""

    def __init__(self, data: InMemoryDataset, state: SGDState) -> None:
        ridge = np.append(0, np.full(data.d, state.options.alpha))
        self._exact = Objective(data, ridge, state.options.fit_intercept)
        self._objective = self._exact.with_data(data.with_expected_information())
        self._family, self._initial_state = data.family, state
        self._values: list[float] = []
        #: The result of `solve_exactly`, once it has run.
        self.exact_solution: Solution | None = None
        #: The decrease that a Newton step predicts, at the last two points.
        self.decrease = self.previous_decrease = 0.0

    @cached_property
    def _sketcher(self) -> Sketcher | None:
        is_small = self._objective.size <= tuning.MAX_SGD_FACTOR_SIZE
        return Sketcher(self._objective) if is_small else None

    @cached_property
    def initial_value(self) -> float:
        """The objective before the first epoch."""
        return self.compute_value(self._initial_state.theta)

    def compute_value(self, theta: Array) -> float:
        """Return the objective at ``theta``, which has a row for each score."""
        flat = self._family.to_reference_coding(theta).ravel()
        return self._objective.evaluate(flat).value

    def evaluate(self, theta: Array) -> Point:
        """Return the point at ``theta``, with a sketch if that is affordable."""
        flat, sketcher = self._family.to_reference_coding(theta).ravel(), self._sketcher
        if not sketcher:
            return self._objective.evaluate(flat)
        n_rows = max(
            sketcher.choose_size(self._objective.data, 1), 3 * sketcher.min_rows
        )
        return sketcher.evaluate(self._objective, n_rows, flat)

    def compute_excess(self, point: Point) -> float:
        """Return the objective at ``point`` above a perfect fit's: tol's unit."""
        excess = abs(point.value - self._objective.data.saturated_loss)
        return max(excess, tuning.MIN_SGD_EXCESS * abs(self.initial_value))

    def estimate_gap(self, point: Point) -> float:
        """Return about the objective at ``point`` minus its minimum. It is no bound."""
        objective, sketcher = self._objective, self._sketcher
        self._values.append(point.value)
        self.previous_decrease = self.decrease
        if sketcher:
            self._grams = point.grams
            if not sketcher.factorize(objective, point.grams):
                self._grams = self.evaluate(self.to_symmetric_coding(point.theta)).grams
                sketcher.factorize(objective, self._grams)
            self.decrease = dot(point.gradient, sketcher.solve(point.gradient)) / 2
            return self.decrease
        self._preconditioner = Preconditioner(Hessian(objective, point.theta), 0)
        step = self._preconditioner.apply(point.gradient)
        self.decrease = dot(point.gradient, step) / 2
        # The diagonal hides slow directions, which the later half of the epochs shows.
        recent_decrease = self._values[(len(self._values) - 1) // 2] - point.value
        return max(self.decrease, recent_decrease / 2)

    def solve_exactly(self, point: Point, tol: float) -> Solution:
        """Return a solution from ``point`` with a relative gap well below ``tol``.

        It is computed once, and its certificate serves every later epoch.
        """
        if self.exact_solution is None:
            objective, relative_gap = self._exact, tuning.SGD_BOUND_FRACTION * tol
            if objective.is_penalized:
                solver_tol = (relative_gap / tuning.RELATIVE_GAP) ** 0.5
            else:
                solver_tol = (2 * relative_gap * self.compute_excess(point)) ** 0.5
                solver_tol /= objective.compute_standard_error_unit(point.value)
            options = SolverOptions(
                min(solver_tol, 1), tuning.AUXILIARY_MAX_ITER, relative_only=True
            )
            solution = minimize(objective, point.theta, options)
            is_limit = solution.status is Status.SEPARATED
            self.exact_solution = solution._replace(gap=0.0) if is_limit else solution
        return self.exact_solution

    def to_symmetric_coding(self, theta: Array) -> Array:
        """Return the flat ``theta`` with a row for each score."""
        return self._family.to_symmetric_coding(theta.reshape(self._objective.shape))

    def make_schedule(
        self, point: Point, state: SGDState, rate_multiplier: float
    ) -> EpochSchedule:
        """Give ``state`` the curvature at the last ``point``, for one epoch."""
        objective, factor = self._objective, None
        state.set_parameters(self.to_symmetric_coding(point.theta))
        if self._sketcher:
            hessian = self._family.assemble_symmetric_hessian(self._grams).copy()
            n_scores, diagonal = self._family.n_scores, np.einsum("ii->i", hessian)
            is_float32 = self._sketcher.use_float32
            diagonal *= 1 + (
                tuning.FLOAT32_JITTER if is_float32 else tuning.VALUE_ROUNDING
            )
            diagonal += np.tile(objective.ridge, n_scores)
            self._family.regularize_class_shifts(
                hessian, np.ones(objective.shape[1], bool)
            )
            min_pivots = np.zeros((n_scores, objective.shape[1]))
            min_pivots[:, 0] = 0 if objective.fit_intercept else np.inf
            factor = linalg.Cholesky(hessian, min_pivots.ravel())
        else:
            state.set_learning_rates(1 / self._preconditioner.diagonal.uncentred)
        return EpochSchedule(
            1 / objective.data.total_weight, rate_multiplier, False, factor
        )
