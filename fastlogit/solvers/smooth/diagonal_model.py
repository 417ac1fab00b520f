"""L-BFGS on a diagonal preconditioner: the fast solver for many parameters."""

import math

import numpy as np

from ...matrices import Array
from .. import cost_model, tuning
from ..certificate import Evidence, compute_rounding_gap, compute_target_gap
from ..hessian.correlation import estimate_break_even_steps, estimate_covariance
from ..hessian.diagonal import Preconditioner
from ..hessian.dual_point import build_ridge_evidence, take_block_step
from ..hessian.operator import Hessian
from ..line_search import backtrack, minimize_quadratic_on_line
from ..objective import Objective, Point, dot
from ..result import Solution, SolverOptions, Status
from .lbfgs import LBFGSMemory, estimate_remaining_steps, minimize_lbfgs


def solve_by_diagonal(
    objective: Objective, start: Array | None, options: SolverOptions
) -> Solution:
    """Minimise ``objective`` from ``start`` while that is cheaper than factoring."""
    theta = objective.compute_null_theta() if start is None else start
    if not (point := objective.evaluate(theta)).is_finite():
        return Solution(theta, Status.STALLED, 0)
    options = options._replace(relative_only=True)
    model = DiagonalModel(objective, theta, options)
    return minimize_lbfgs(objective, point, options, model)


class DiagonalModel:
    """The `HessianModel` of a `Preconditioner`, first measured at ``theta``.

    With many classes, steps use float32 products for as long as their rounding is
    negligible. Evidence is a dual point, and always from float64 sums.
    """

    steps_per_iteration = tuning.LBFGS_STEPS_PER_ITERATION

    def __init__(
        self, objective: Objective, theta: Array, options: SolverOptions
    ) -> None:
        self._objective, self._options, data = objective, options, objective.data
        self._budget = cost_model.estimate_lbfgs_budget(objective)
        self.max_steps = 1.5 * self._budget
        self.memory = LBFGSMemory(cost_model.choose_lbfgs_memory(objective))
        self._block_size = cost_model.choose_block_size(data, is_strong=False)
        self._covariance: Array | None = None
        self._break_even_steps = estimate_break_even_steps(data)
        self._uses_float32 = data.supports_float32
        self._decrements: list[float] = []
        self._n_steps = self._measured_step = 0
        self._measured_excess, self._scaling = 0.0, 1.0
        self._remaining_steps = tuning.ASSUMED_REMAINING_STEPS
        self._is_short = self._is_near_end = False
        self._max_predicted_gap = math.inf
        self._measure(theta)

    def _measure(self, theta: Array) -> None:
        hessian = Hessian(self._objective, theta)
        self._preconditioner = Preconditioner(
            hessian, self._block_size, self._covariance
        )

    @property
    def _should_add_correlations(self) -> bool:
        return (
            self._covariance is None and self._remaining_steps > self._break_even_steps
        )

    def refresh(self, point: Point) -> Point:
        """Measure the diagonal again while the objective falls, most often early on."""
        excess = abs(point.value - self._objective.data.saturated_loss)
        if not self._n_steps:
            self._measured_excess = excess
        is_due = self._n_steps >= self._measured_step + tuning.REFRESH_INTERVAL or (
            self._n_steps in tuning.REFRESH_STEPS and not self._is_near_end
        )
        is_stale = excess < tuning.REFRESH_DECREASE * self._measured_excess
        if is_due and is_stale and self._objective.eta_scale < np.inf:
            self._measure(point.theta)
            self._measured_step, self._measured_excess = self._n_steps, excess
            self.memory.truncate(1)
        is_new = self._measured_step == self._n_steps
        if self._should_add_correlations:
            self._covariance = estimate_covariance(self._objective)
            self._preconditioner.add_correlations(self._covariance)
            self._remaining_steps = tuning.ASSUMED_REMAINING_STEPS
            self._decrements, is_new = [], True
        is_cheap = self._preconditioner.correlations is None
        if is_new or is_cheap or not self._n_steps % tuning.RESCALING_INTERVAL:
            self._scaling = self.memory.compute_initial_scaling(
                self._preconditioner.apply
            )
        return point

    def solve(self, gradient: Array) -> Array:
        step = self._preconditioner.apply(gradient)
        step *= self._scaling
        return step

    def propose(self, point: Point, step: Array, decrement: float) -> Evidence | None:
        """Return evidence once the steps to come seem to sum to under ``tol``."""
        objective = self._objective
        unit = objective.compute_standard_error_unit(point.value)
        rounding = compute_rounding_gap(objective, point.value) ** 0.5
        tol = max(self._options.tol * unit, rounding)
        window = max(tuning.LBFGS_RATE_WINDOW, self._n_steps // 4)
        recent = [*self._decrements[-window:], decrement]
        rate = (decrement / recent[0]) ** (1 / len(recent)) if recent[0] else 0.0
        self._decrements.append(decrement)
        self._n_steps += 1
        n_remaining = estimate_remaining_steps(decrement, tol, rate)
        self._is_near_end = 0 < n_remaining < tuning.MIN_STEPS_FOR_REFRESH
        self._is_short = 2 * max(recent[-2:]) * rate <= tol * max(1 - rate**2, 0) ** 0.5

        evidence = None
        if self._is_short and not self._uses_float32:
            target = compute_target_gap(objective, point.value, self._options)
            gap = self._predict_gap(point.gradient)
            n_remaining = estimate_remaining_steps(gap, target, rate**2)
            is_last = decrement <= rounding
            if gap <= min(target, self._max_predicted_gap) or (
                is_last and gap < np.inf
            ):
                self._max_predicted_gap = gap * tuning.RETRY_GAP_FRACTION
                hessian = Hessian(objective, point.theta)
                columns = self._preconditioner.stiff_columns
                block_step = take_block_step(hessian, point.gradient, columns)
                evidence = build_ridge_evidence(objective, point, *block_step)
            if is_last or gap == np.inf:
                self.max_steps = 0
        if len(self._decrements) > tuning.MIN_STEPS_FOR_RATE:
            self._remaining_steps = n_remaining
        return evidence

    def _predict_gap(self, gradient: Array) -> float:
        """Return about the duality gap that `take_block_step` would leave."""
        objective, preconditioner = self._objective, self._preconditioner
        ridge = objective.ridge.copy()
        ridge[0] = ridge[1 + preconditioner.stiff_columns] = np.inf
        if not (ridge.all() and objective.is_penalized):
            return np.inf
        rows = objective.data.family.to_symmetric_gradient(
            gradient.reshape(objective.shape)
        )
        centred = rows - rows[:, :1] * preconditioner.diagonal.means
        return dot(centred, centred / ridge) / 2

    def advance(self, point: Point, step: Array) -> Point | None:
        is_too_slow = (
            self._n_steps > self._budget / 5
            and self._remaining_steps > self._budget
            and not self._should_add_correlations
        )
        if is_too_slow or not self.max_steps:
            return None
        if (next_point := self._search(point, step)) is None:
            return None
        self.memory.add(point, next_point)
        if self._objective.data.family.is_quadratic:
            return minimize_quadratic_on_line(point, next_point)
        return next_point

    def _search(self, point: Point, step: Array) -> Point | None:
        """Return the next point; where float32 fails, ``point`` again in float64."""
        objective, decrement = self._objective, self._decrements[-1]
        used_float32 = self._uses_float32
        self._uses_float32 &= not self._is_short and (
            decrement > tuning.FLOAT32_DECREMENT_FLOOR * abs(point.value) ** 0.5
        )
        if self._uses_float32:
            result = backtrack(
                objective.evaluate_in_float32, point, step, tuning.MAX_FLOAT32_TRIALS
            )
            earlier = self._decrements[-1 - tuning.LBFGS_RATE_WINDOW :][0]
            if result and (decrement <= earlier / 2 or result[0].value < point.value):
                return result[0]
        elif result := backtrack(objective.evaluate, point, step):
            return result[0]
        self._uses_float32 = False
        return objective.evaluate(point.theta) if used_float32 else None
