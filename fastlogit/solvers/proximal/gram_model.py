"""A quadratic model with an explicit Hessian, for up to a few thousand parameters.

A step costs one pass for the gradient. The Hessian is a sketch that BFGS keeps up to
date, so it serves several steps, and several penalties along a path.
"""

import numpy as np

from ...backends import linalg
from ...backends.protocol import EXACT
from ...datasets import costs
from ...matrices import Array
from .. import cost_model, tuning
from ..certificate import Evidence, bound_hessian_error, bound_model_gap
from ..hessian.sketch import Sketcher
from ..objective import Objective, Point
from ..penalties import ElasticNet
from .loop import ProximalStep, estimate_value_noise


class GramModel:
    """The `QuadraticModel` of ``loss`` at ``theta``, for multiples of ``unit_penalty``.

    Its matrix is about the columns' means, where the intercept is independent of them.
    """

    steps_per_iteration = 1
    _has_been_factored = False

    def __init__(self, loss: Objective, theta: Array, unit_penalty: ElasticNet) -> None:
        self._objective, self._data, self._family = loss, loss.data, loss.data.family
        self._is_smooth = unit_penalty.l1 == 0
        self._sketcher = Sketcher(loss)
        self._is_exact = cost_model.is_cheap(loss) or cost_model.is_io_bound(loss)
        if not loss.data.spread.all():  # at theta, a huge value may be saturated
            self._sketcher.measure_rare_columns(loss, loss.compute_null_theta())
        self._n_rows = self._sketcher.choose_size(loss.data, tuning.GRAM_LOG_REDUCTION)
        self._step_cost = costs.CALL_OVERHEAD + loss.data.pass_cost
        self._rate = 1.0  # the last ratio of two successive decreases
        self.theta, self.loss = theta, np.inf
        if (point := self._evaluate(theta, with_hessian=True)).is_finite():
            self._move_to(theta, point)

    def begin(self, penalty: ElasticNet) -> None:
        self._weights, self._previous_decrease = penalty.tile(len(self.theta)), np.inf
        self._n_slow_steps = 0

    def compute_step(
        self, penalty: ElasticNet, value: float, target_gap: float
    ) -> ProximalStep | None:
        solution, decrease = self._minimize(target_gap)
        step = self._to_step(solution)
        is_measured = self._previous_decrease < np.inf
        if is_measured:
            self._rate = decrease / self._previous_decrease
        self._decrease, decrement = decrease, abs(2 * decrease) ** 0.5
        self._eta_change = self._sketcher.estimate_eta_change(step, decrement)
        error = self._bound_hessian_error()
        is_near = bound_model_gap(decrement, error) <= target_gap or (
            decrease <= tuning.VALUE_ROUNDING * abs(value)
        )
        is_slow = is_measured and self._rate > tuning.SLOW_GRAM_RATE
        is_short = self._eta_change < tuning.MAX_CERTIFIED_ETA_CHANGE
        is_unresolved = self._solver.min_pivot_ratio < tuning.UNRESOLVED_PIVOT_RATIO
        self._n_slow_steps += is_slow and (
            is_unresolved or (is_short and self._is_exact)
        )
        if self._n_slow_steps > tuning.MAX_SLOW_GRAM_STEPS:
            return None  # rounding in the matrix hides some direction
        self._needs_refresh = self._plan_refresh(is_slow, is_near)
        evidence = None
        if is_near and self._is_hessian_current():
            evidence = self._build_evidence(solution, value - decrease, error)
        noise = estimate_value_noise(self._eta_change)
        return ProximalStep(step, decrease, noise, evidence)

    def _minimize(self, target_gap: float) -> tuple[Array, float]:
        """Return the model's minimiser and its decrease, in float64 if needed."""
        solver, theta = self._solver, self.theta.ravel()
        factor_cost = costs.estimate_factor_cost(int(np.count_nonzero(theta)))
        use_cholesky = (
            solver.min_pivot_ratio < tuning.DESCENT_PIVOT_RATIO
            or factor_cost < self._step_cost / 10
        )
        if not self._has_been_factored:  # once, to see if the support is collinear
            use_cholesky, self._has_been_factored = True, self._rate < 1 or use_cholesky
        solution, decrease = solver.minimise(
            theta,
            self._gradient,
            *self._weights,
            target_gap / 10,
            tuning.GRAM_FORCING,
            use_cholesky,
        )
        if (
            self._uses_float32
            and solver.min_pivot_ratio < 10 * tuning.FLOAT32_PIVOT_RATIO
        ):
            self._sketcher.require_float64()
            self._move_to(self.theta, self._evaluate(self.theta, with_hessian=True))
            return self._minimize(target_gap)
        return solution, decrease

    def _to_step(self, solution: Array) -> Array:
        step = solution.reshape(self.theta.shape) - self.theta
        step[:, 0] -= (step[:, 1:] * self._means).sum(axis=1)
        return step

    @property
    def _uses_float32(self) -> bool:
        return self._sketcher.use_float32 and not self._is_exact

    def _bound_hessian_error(self) -> float:
        """Return the matrix's relative error, as predicted and as the steps show it."""
        is_even = self._is_exact or len(self.theta) == 1  # else some class has few rows
        floor = tuning.MIN_GRAM_ERROR if is_even else tuning.RARE_CLASS_SKETCH_ERROR
        sampling = self._sketcher.estimate_sampling_error(self._data, self._n_rows)
        measured = abs(tuning.CONTRACTION_MARGIN * self._rate) ** 0.5
        error = max(floor, sampling * (not self._is_exact), self._drift, measured)
        return min(error, tuning.UNMEASURED_SKETCH_ERROR)

    def _is_hessian_current(self) -> bool:
        if self._objective.eta_scale == np.inf:
            return True
        if self._eta_change > tuning.MAX_CERTIFIED_ETA_CHANGE:
            return False
        if self._sketcher.has_extreme_values:
            return not self._age
        return self._drift < 2 * tuning.MAX_HESSIAN_DRIFT

    def _build_evidence(self, solution: Array, value: float, error: float) -> Evidence:
        solution, decrement, rounding_error, dual = self._solver.refine(
            solution, self.theta.ravel(), self._gradient, *self._weights
        )
        step = self._to_step(solution)
        is_long = self._eta_change > tuning.MAX_UNMEASURED_ETA_CHANGE
        if self._is_exact or is_long or self._sketcher.has_extreme_values:
            eta_change = self._objective.compute_max_eta_change(
                self._to_reference(self.theta), self._to_reference(step)
            )
            is_fresh = (
                self._is_exact and not self._age and self._family.has_exact_hessian
            )
            error = max(bound_hessian_error(eta_change), 0 if is_fresh else error)
        if not rounding_error < tuning.MAX_ROUNDING_ERROR:
            self._sketcher.require_float64()
            self._needs_refresh, rounding_error = True, np.inf
        theta = solution.reshape(step.shape).copy()  # whose zeros are exact
        theta[:, 0] = self.theta[:, 0] + step[:, 0]
        error += rounding_error
        return Evidence(theta, value, decrement, error, dual.reshape(step.shape))

    def _plan_refresh(self, is_slow: bool, is_near: bool) -> bool:
        """Return whether the next point needs a Hessian, and enlarge a poor sketch."""
        if is_slow and not self._age:
            is_settled = self._eta_change < tuning.MAX_CERTIFIED_ETA_CHANGE / 2
            self._is_exact |= self._n_rows > self._data.n and is_settled
            self._n_rows *= 4 if is_settled else 2
        if self._objective.eta_scale == np.inf and not is_slow:
            return False
        cost = min(self._n_rows, self._data.n)
        cost *= self._data.estimate_gram_cost(not self._is_exact)
        cost += 40 * self.theta.size**2
        is_amortized = (self._age + 1) * self._step_cost > 2 * cost
        return (
            is_slow
            or (is_amortized and self._rate > tuning.FAST_GRAM_RATE)
            or self._sketcher.has_extreme_values
            or (is_near and self._eta_change > tuning.MAX_CERTIFIED_ETA_CHANGE)
            or cost < self._step_cost / 2
            or self._drift + self._eta_change > tuning.MAX_HESSIAN_DRIFT
        )

    def evaluate(
        self, step: Array, penalty: ElasticNet, step_size: float
    ) -> tuple[float, tuple[Array, Point]]:
        theta = penalty.center_classes(self.theta + step_size * step)
        point = self._evaluate(theta, self._needs_refresh and step_size == 1)
        value = point.value + penalty.compute_value(theta)
        return value if point.is_finite() else np.inf, (theta, point)

    def accept(self, trial: tuple[Array, Point], step_size: float) -> None:
        theta, point = trial
        self._previous_decrease = self._decrease if self._decrease > 0 else np.inf
        if step_size < 1:
            point = self._evaluate(theta, with_hessian=True)
            self._rate, self._previous_decrease = 1.0, np.inf
            self._n_rows *= 1.5
        self._move_to(theta, point)

    def _evaluate(self, theta: Array, with_hessian: bool) -> Point:
        flat = self._to_reference(theta)
        if with_hessian and not self._is_exact:
            point = self._sketcher.evaluate(self._objective, self._n_rows, flat)
            if point.has_finite_hessian() or not point.is_finite():
                return point
            self._is_exact = True  # float32 has overflowed
        return self._objective.evaluate(flat, EXACT if with_hessian else None)

    def _move_to(self, theta: Array, point: Point) -> None:
        """Take the Hessian of ``point`` if it has one, and else apply BFGS."""
        step, self.theta, self.loss = theta - self.theta, theta, point.value
        if len(point.grams):
            self._set_hessian(point.grams)
            self._gradient = self._centre_gradient(point)
            return
        previous, self._gradient = self._gradient, self._centre_gradient(point)
        step[:, 0] += (step[:, 1:] * self._means).sum(axis=1)
        self._solver.update(step.ravel(), self._gradient - previous)
        self._drift += self._eta_change
        self._age += 1

    def _set_hessian(self, grams: Array) -> None:
        self._sketcher.update_scales(self._objective, grams)
        sums = grams[:, 0].sum(axis=0)
        self._means = np.nan_to_num(sums[1:] / sums[0]) * self._objective.fit_intercept
        grams[:, 1:] -= self._means[:, None] * grams[:, :1]
        grams[:, :, 1:] -= grams[:, :, :1] * self._means
        hessian = self._family.assemble_symmetric_hessian(grams)
        self._family.regularize_class_shifts(hessian, self._is_smooth)
        jitter = tuning.FLOAT32_JITTER if self._uses_float32 else tuning.FLOAT64_JITTER
        self._solver = linalg.GramCoordinateDescent(hessian, jitter)
        #: How far eta has moved since, and in how many steps.
        self._drift, self._age = 0.0, 0
        self._has_been_factored = False

    def _centre_gradient(self, point: Point) -> Array:
        rows = point.gradient.reshape(self._objective.shape)
        gradient = self._family.to_symmetric_gradient(rows)
        return (gradient - gradient[:, :1] * np.append(0, self._means)).ravel()

    def _to_reference(self, theta: Array) -> Array:
        return self._family.to_reference_coding(theta).ravel()
