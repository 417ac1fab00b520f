"""L-BFGS on a Hessian of sampled classes: the fast solver for many classes.

Each step takes one pass for the gradient, which also samples the Hessian. Conjugate
gradients then invert that, and secants correct its sampling error.
"""

import math

import numpy as np

from ...matrices import Array
from .. import tuning
from ..certificate import Evidence, compute_target_gap
from ..hessian.dual_point import build_ridge_evidence
from ..hessian.sampled import SampledHessian, create_sampled_hessian
from ..line_search import backtrack
from ..objective import Objective, Point, dot
from ..result import Solution, SolverOptions, Status
from .lbfgs import LBFGSMemory, minimize_lbfgs


def solve_by_sampled_classes(
    objective: Objective, start: Array | None, options: SolverOptions
) -> Solution:
    """Minimise ``objective``, a ridge on every column, from ``start``."""
    data = objective.data
    uniform_loss = data.total_weight * math.log(data.family.n_scores)
    if start is not None and objective.compute_penalty(start) > uniform_loss:
        start = None  # the trust regions would make the way back slow
    theta = objective.compute_null_theta() if start is None else start
    if not (hessian := create_sampled_hessian(objective)).is_usable:
        return Solution(theta, Status.STALLED, 0)
    options = options._replace(relative_only=True)
    model = SampledModel(objective, hessian, options, is_warm=start is not None)
    return minimize_lbfgs(objective, model.evaluate(theta), options, model)


class SampledModel:
    """The `HessianModel` of a `SampledHessian`.

    On dense X, gradients use float32 products until their rounding matters or the next
    point is likely the last. Evidence is a dual point, and always from float64 sums.
    """

    steps_per_iteration = 1
    max_steps: float = tuning.MAX_SAMPLED_STEPS

    def __init__(
        self,
        objective: Objective,
        hessian: SampledHessian,
        options: SolverOptions,
        is_warm: bool,
    ) -> None:
        self._objective, self._hessian, self._options = objective, hessian, options
        self._family, data = objective.data.family, objective.data
        self.memory = LBFGSMemory(tuning.SAMPLED_MEMORY)
        self._probe_columns, probe = data.probe
        self._probe = probe - data.centre[self._probe_columns]
        self._uses_float32 = data.supports_float32
        self._gaps: list[float] = []  # each over its target
        # Each step's squared decrement over the objective, after an assumed one.
        self._decreases = [tuning.WARM_START_DECREASE if is_warm else math.inf]
        self._density_factor, self._is_final = 1.0, False

    @property
    def _is_far(self) -> bool:
        return bool(self._decreases[-1] > tuning.SAMPLED_FAR_DECREASE)

    def evaluate(self, theta: Array) -> Point:
        """Return the point at ``theta``, and sample the Hessian there."""
        # A misfitted row has almost no curvature, so Newton's step would overshoot.
        label_floor = tuning.LABEL_FLOOR * min(self._decreases[-1], 0.1) ** 0.5
        density = self._hessian.densities[self._is_far] * self._density_factor
        self._hessian.plan_sample(density, label_floor)
        sample = self._hessian.sample
        return self._objective.evaluate_and_sample(theta, self._uses_float32, sample)

    def refresh(self, point: Point) -> Point:
        """Take the last sample, and predict the duality gap of ``point``."""
        self._hessian.update(point.value, self._is_far)
        target = compute_target_gap(self._objective, point.value, self._options)
        gap = self._hessian.predict_gap(self._to_symmetric(point.gradient))
        self._gaps.append(gap / target if target else math.inf)
        self._is_final = self._gaps[-1] <= tuning.SAMPLED_GAP_MARGIN
        if self._is_final and self._uses_float32:
            self._uses_float32 = False
            return self._objective.evaluate(point.theta)
        return point

    def solve(self, gradient: Array) -> Array:
        if self._is_final:  # the step will not be taken
            return np.zeros_like(gradient)
        forcing = tuning.SAMPLED_FORCING[self._is_far]
        step = self._hessian.solve(self._to_symmetric(gradient), forcing)
        return self._family.to_reference_coding(step).ravel()

    def propose(self, point: Point, step: Array, decrement: float) -> Evidence | None:
        """Return evidence from a step in the intercepts, once the gap seems closed."""
        if not self._is_final:
            return None
        gradient = self._to_symmetric(point.gradient)
        step = self._hessian.solve_intercepts(gradient)
        residual = gradient + self._hessian.multiply(step)
        residual[:, 0] = 0
        return build_ridge_evidence(
            self._objective,
            point,
            self._family.to_reference_coding(step).ravel(),
            residual[1:].ravel(),
            tuning.UNMEASURED_SKETCH_ERROR,
        )

    def advance(self, point: Point, step: Array) -> Point | None:
        """Search along ``step``; where float32 fails, evaluate ``point`` again."""
        if self._is_final:  # the evidence did not meet the target
            self._is_final = False
            step = self.memory.compute_step(point.gradient, self.solve)
        self._decreases.append(abs(dot(point.gradient, step) / (point.value or 1)))
        if (
            _is_stagnant(self._gaps)
            and _is_stagnant(self._decreases[1:])
            and not self._is_far
        ):
            return None
        used_float32 = self._uses_float32
        self._uses_float32 &= not self._needs_float64()
        if self._is_far:
            step = self._limit_step(point.gradient, step)
        result = backtrack(self.evaluate, point, step, tuning.MAX_SAMPLED_TRIALS)
        if not result:
            self._uses_float32 = False
            return self.evaluate(point.theta) if used_float32 else None
        if result[1] < 1:  # the sample may have missed curvature along the step
            self._density_factor *= tuning.DENSITY_GROWTH
        if not self._is_far:  # otherwise the Hessian has changed too much
            self.memory.add(point, result[0])
        return result[0]

    def _needs_float64(self) -> bool:
        """Return whether the next gap is likely the last, or is limited by rounding."""
        ratio = self._gaps[-1] / (self._gaps[-2:][0] or 1)
        is_noisy = ratio > 0.5 and self._decreases[-1] < tuning.SAMPLED_FLOAT32_DECREASE
        return is_noisy or self._gaps[-1] * ratio < tuning.SAMPLED_GAP_MARGIN

    def _limit_step(self, gradient: Array, step: Array) -> Array:
        """Return ``step`` within trust regions: for each class, and a typical row."""
        rows = self._family.to_symmetric_coding(step.reshape(self._objective.shape))
        decrements = np.einsum("kj,kj->k", self._to_symmetric(gradient), rows)
        score_changes = np.sqrt(np.abs(decrements) / self._hessian.curvatures)
        rows /= np.maximum(score_changes / tuning.CLASS_TRUST_RADIUS, 1)[:, None]
        coef = rows[:, 1:][:, self._probe_columns]
        eta = np.einsum("ij,kj->ik", self._probe, coef) + rows[:, 0]
        rows /= max(np.median(np.ptp(eta, axis=1)) / tuning.ROW_TRUST_RADIUS, 1)
        limited = self._family.to_reference_coding(rows).ravel()
        return limited if dot(gradient, limited) < 0 else step

    def _to_symmetric(self, gradient: Array) -> Array:
        rows = gradient.reshape(self._objective.shape)
        return self._family.to_symmetric_gradient(rows)


def _is_stagnant(values: list[float]) -> bool:
    """Return whether the last few ``values`` have failed to halve the earlier ones."""
    window = tuning.SAMPLED_STAGNATION_STEPS
    return len(values) > window and min(values[-window:]) > min(values[:-window]) / 2
