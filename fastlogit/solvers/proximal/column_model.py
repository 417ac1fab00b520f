"""A quadratic model that keeps eta for every row, for any number of columns."""

from collections.abc import Callable

import numpy as np

from ...datasets.working_set import WorkingSet
from ...matrices import Array
from .. import tuning
from ..objective import Objective
from ..penalties import ElasticNet
from .column_certifier import ColumnCertifier, DescentState
from .column_descent import ColumnDescent
from .loop import ProximalStep, estimate_value_noise

Trial = tuple[Array, Array, float, Array]  # theta, eta, the loss, the rows' derivatives


class ColumnModel:
    """The `QuadraticModel` of ``loss`` on a ``working_set``, by coordinate descent.

    It gives up on a penalty after ``get_budget()`` passes, which it asks for only if
    it is slow.
    """

    steps_per_iteration = 1

    def __init__(
        self,
        loss: Objective,
        working_set: WorkingSet,
        theta: Array,
        get_budget: Callable[[], float],
    ) -> None:
        self._objective, self._working_set = loss, working_set
        self._get_budget = get_budget
        self.certifier = ColumnCertifier(loss, working_set)
        self._rate, self._damping = tuning.INITIAL_DESCENT_RATE, 0.0
        self._previous: tuple[Array, Array] | None = None  # theta and eta
        self._move_to(self._evaluate(theta, working_set.compute_eta(theta)))

    def extrapolate(self, earlier: Array, fraction: float, penalty: ElasticNet) -> None:
        """Go on by ``fraction`` of the way from ``earlier``, if that is a better start.

        A coefficient stops at 0.
        """
        line = self.theta + fraction * (self.theta - earlier)
        guess = line.copy()
        guess[:, 1:] *= guess[:, 1:] * self.theta[:, 1:] > 0
        if self._previous and np.array_equal(self._previous[0][:, 1:], earlier[:, 1:]):
            shift = fraction * (earlier[:, :1] - self._previous[0][:, :1])
            eta = self._working_set.compute_eta(guess - line) - shift
            eta += self._eta + fraction * (self._eta - self._previous[1])
        else:
            eta = self._working_set.compute_eta(guess)
        self._previous = self.theta, self._eta
        trial = self._evaluate(guess, eta)
        value = self.loss + penalty.compute_value(self.theta)
        if trial[2] + penalty.compute_value(guess) < value:
            self._move_to(trial)

    def begin(self, penalty: ElasticNet) -> None:
        self._n_passes, self._decrease = 0, np.inf

    def compute_step(
        self, penalty: ElasticNet, value: float, target_gap: float
    ) -> ProximalStep | None:
        objective, theta = self._objective, self.theta
        budget: float = tuning.MIN_DESCENT_BUDGET
        if self._n_passes >= budget and self._n_passes >= (
            budget := self._get_budget()
        ):
            return None
        target_gap = max(target_gap, tuning.MIN_LINEAR_GAP * abs(value))
        descent = ColumnDescent(
            self._working_set,
            theta,
            self._derivatives,
            penalty,
            objective.eta_scale,
            self._rate,
            self._damping,
        )
        objective.count_passes()
        state = DescentState(
            theta,
            value,
            self._derivatives,
            descent.column_sums,
            is_damped=self._damping > 0,
            is_stalled=self._decrease <= tuning.MIN_DESCENT_DECREASE * abs(value),
        )
        evidence, gap = self.certifier.propose(state, penalty, target_gap)
        if evidence and gap <= target_gap:
            return ProximalStep(0 * theta, 0.0, 0.0, evidence)

        reduction = tuning.DESCENT_GAP_MARGIN * min(target_gap / gap, 1)
        reduction = max(
            reduction**2 if penalty.has_linear_gap else reduction,
            tuning.FLOAT32_FORCING,
        )
        reduction = min(reduction, tuning.MAX_DESCENT_FORCING)
        self._decrease = descent.minimize(reduction, budget - self._n_passes)
        self._rate = descent.rate
        self._n_passes += descent.n_passes
        objective.count_passes(descent.n_passes)
        step = descent.theta - theta
        self._eta_step = self._working_set.compute_eta(step)
        self._eta_change = np.abs(self._eta_step).max() / objective.eta_scale
        noise = estimate_value_noise(self._eta_change)
        return ProximalStep(step, self._decrease, noise, evidence)

    def evaluate(
        self, step: Array, penalty: ElasticNet, step_size: float
    ) -> tuple[float, Trial]:
        theta = penalty.center_classes(self.theta + step_size * step)
        eta_step = self._eta_step if step_size == 1 else step_size * self._eta_step
        trial = self._evaluate(theta, self._eta + eta_step)
        return trial[2] + penalty.compute_value(theta), trial

    def accept(self, trial: Trial, step_size: float) -> None:
        """Move to ``trial``; damp the next step more if this one was shortened."""
        if step_size < 1:
            self._damping = max(
                tuning.DAMPING_GROWTH * self._damping, tuning.INITIAL_DAMPING
            )
        elif self._eta_change > tuning.MAX_CERTIFIED_ETA_CHANGE:
            self._damping /= tuning.DAMPING_GROWTH
        else:
            self._damping = 0.0
        self._move_to(trial)

    def _evaluate(self, theta: Array, eta: Array) -> Trial:
        rows = self._working_set.intercept_only
        data = rows.with_added_offset(rows.family.to_reference_coding(eta))
        return (
            theta,
            eta,
            *data.compute_row_derivatives(np.zeros(rows.family.n_outputs)),
        )

    def _move_to(self, trial: Trial) -> None:
        self.theta, self._eta, self.loss, self._derivatives = trial
