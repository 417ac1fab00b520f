"""Proximal L-BFGS, for a large multinomial lasso on many more rows than columns.

A step costs one pass, and nothing is kept for each row.
"""

from typing import NamedTuple

import numpy as np

from ...datasets import costs
from ...datasets.dataset import Dataset
from ...matrices import Array
from .. import cost_model, tuning
from ..certificate import Evidence, bound_gap
from ..hessian.correlation import compute_correlations
from ..hessian.diagonal import CentredDiagonal, select_stiff_columns
from ..hessian.dual_point import build_lasso_evidence
from ..hessian.operator import Hessian
from ..objective import Objective, dot
from ..penalties import ElasticNet
from ..smooth.lbfgs import estimate_remaining_steps
from .kronecker_hessian import KroneckerHessian
from .loop import ProximalStep, estimate_value_noise


def estimate_lbfgs_cost(data: Dataset, n_passes: int, n_products: int) -> float:
    """Return the cycles for passes over ``data`` and products with the model."""
    product_cost = 2 * costs.CALL_OVERHEAD + data.family.n_scores * data.d**2 / 5
    return n_passes * data.pass_cost + n_products * product_cost


class Trial(NamedTuple):
    """The loss and its gradient at ``theta``, in symmetric coding."""

    theta: Array
    loss: float
    gradient: Array
    is_float32: bool


class LBFGSModel:
    """The `QuadraticModel` of ``loss`` at ``theta``, as a `KroneckerHessian`.

    ``covariance`` is that of the columns. It gives up once its cost passes ``budget``
    cycles, to which each later penalty adds a fraction.
    """

    steps_per_iteration = tuning.LBFGS_STEPS_PER_ITERATION

    def __init__(
        self, loss: Objective, theta: Array, covariance: Array, budget: float
    ) -> None:
        self._objective, self._family = loss, loss.data.family
        self._covariance, self._cost = covariance, 0.0
        self._budget_per_penalty = budget / tuning.LASSO_HESSIAN_BUDGET
        self._budget = budget - self._budget_per_penalty
        self._pairs: list[tuple[Array, Array]] = []
        self._rate = tuning.INITIAL_LBFGS_RATE  # of successive decreases
        self._measure(theta)
        self._move_to(self._evaluate(theta, loss.data.supports_float32))

    def begin(self, penalty: ElasticNet) -> None:
        self._decreases: list[float] = []
        self._budget += self._budget_per_penalty
        self._max_predicted_gap = np.inf

    def compute_step(
        self, penalty: ElasticNet, value: float, target_gap: float
    ) -> ProximalStep | None:
        theta, _, gradient, is_float32 = self._point
        drift = self._hessian.compute_rms_eta_change(theta - self._measured_theta)
        min_age = 2 + len(self._decreases) // 4
        if drift > tuning.MAX_HESSIAN_DRIFT and self._age >= min_age:
            self._measure(theta)
        self._hessian.apply_bfgs(self._pairs)
        step, decrease = self._hessian.minimize(theta, gradient, penalty, target_gap)
        self._decreases.append(decrease)
        self._update_rate()
        is_linear = penalty.has_linear_gap
        final_decrease = target_gap**2 / abs(value) if is_linear else target_gap
        if self._is_too_slow(decrease, final_decrease):
            return None

        evidence = None
        if decrease <= target_gap and not is_float32:
            evidence = self._propose(penalty, value, target_gap)
        noise = tuning.FLOAT32_VALUE_NOISE
        self._uses_float32 = self._objective.data.supports_float32 and (
            decrease * self._rate > max(target_gap, noise * abs(value))
        )
        if not (is_float32 or self._uses_float32):
            noise = estimate_value_noise(self._hessian.compute_rms_eta_change(step))
        return ProximalStep(step, decrease, noise, evidence)

    def _update_rate(self) -> None:
        window = max(tuning.PROXIMAL_RATE_WINDOW, len(self._decreases) // 4)
        recent = self._decreases[-window:]
        if len(recent) > 1 and recent[0]:
            rate = (recent[-1] / recent[0]) ** (1 / (len(recent) - 1))
            self._rate = min(max(rate, 0.1), 0.99)

    def _is_too_slow(self, decrease: float, final_decrease: float) -> bool:
        cost = estimate_lbfgs_cost(self._objective.data, 1, self._hessian.n_products)
        self._cost += cost
        remaining = cost * estimate_remaining_steps(
            decrease, final_decrease, self._rate
        )
        is_hopeless = remaining > 2 * self._budget
        window = tuning.PROXIMAL_HALVING_STEPS
        earlier = min(self._decreases[:-window], default=np.inf)
        return (
            self._cost > (self._budget / 3 if is_hopeless else self._budget)
            or 2 * min(self._decreases[-window:]) > earlier
            or not np.isfinite(decrease)
        )

    def _propose(
        self, penalty: ElasticNet, value: float, target: float
    ) -> Evidence | None:
        """Return evidence, once the stale means predict that it will be enough."""
        objective, theta, gradient = self._objective, self.theta, self._point.gradient
        stiff = select_stiff_columns(
            penalty.stiffness_scale,
            self._diagonal.loss,
            cost_model.choose_block_size(objective.data, is_strong=False),
            theta[:, 1:].any(axis=0),
        )
        columns = np.union1d(stiff, np.flatnonzero(penalty.is_unpenalized[1:]))
        is_solved = np.zeros(theta.shape, bool)
        is_solved[:, 0], is_solved[:, 1 + columns] = objective.fit_intercept, True
        is_solved &= (theta != 0) | (penalty.l1 == 0)
        centred = gradient - gradient[:, :1] * self._diagonal.means
        dual = np.where(is_solved, penalty.compute_subgradient(theta), -centred)
        gap = bound_gap(objective, Evidence(theta, value, 0, 0, dual), penalty)
        target = max(target, tuning.MIN_LINEAR_GAP * abs(value))
        if gap > min(target, self._max_predicted_gap):
            return None
        self._max_predicted_gap = gap * tuning.RETRY_GAP_FRACTION
        return build_lasso_evidence(objective, penalty, theta, value, gradient, columns)

    def evaluate(
        self, step: Array, penalty: ElasticNet, step_size: float
    ) -> tuple[float, Trial]:
        theta = penalty.center_classes(self.theta + step_size * step)
        trial = self._evaluate(theta, self._uses_float32)
        return trial.loss + penalty.compute_value(theta), trial

    def accept(self, trial: Trial, step_size: float) -> None:
        step, change = trial.theta - self.theta, trial.gradient - self._point.gradient
        if dot(step, change) > 0:
            self._pairs = [*self._pairs[1 - tuning.PROXIMAL_MEMORY :], (step, change)]
        self._age += 1
        self._move_to(trial)

    def _move_to(self, trial: Trial) -> None:
        self._point, self.theta, self.loss = trial, trial.theta, trial.loss

    def _measure(self, theta: Array) -> None:
        objective = self._objective
        flat = self._family.to_reference_coding(theta).ravel()
        self._diagonal = diagonal = CentredDiagonal(Hessian(objective, flat))
        self._hessian = KroneckerHessian(
            diagonal.means,
            diagonal.values,
            compute_correlations(self._covariance, diagonal.values, objective.ridge),
            objective.data.engine.n_threads,
        )
        self._measured_theta, self._age = theta, 0
        del self._pairs[:-1]

    def _evaluate(self, theta: Array, use_float32: bool) -> Trial:
        objective = self._objective
        evaluate = objective.evaluate_in_float32 if use_float32 else objective.evaluate
        point = evaluate(self._family.to_reference_coding(theta).ravel())
        rows = point.gradient.reshape(objective.shape)
        loss = point.value if point.is_finite() else np.inf
        return Trial(theta, loss, self._family.to_symmetric_gradient(rows), use_float32)
