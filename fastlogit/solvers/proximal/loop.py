"""The proximal Newton loop, over any quadratic model of the loss.

See Lee, Sun and Saunders (2014), Proximal Newton-type methods for minimizing composite
functions. Parameters are in symmetric coding, and act on ``X - data.centre``.
"""

import math
from functools import partial
from typing import Any, NamedTuple, Protocol, TypeVar

from ...matrices import Array
from .. import tuning
from ..certificate import Certificate, Evidence, certify, compute_target_gap
from ..line_search import backtrack_proximal
from ..objective import Objective
from ..penalties import Penalty
from ..result import Solution, SolverOptions, Status

P = TypeVar("P", bound=Penalty)
P_contra = TypeVar("P_contra", bound=Penalty, contravariant=True)


class ProximalStep(NamedTuple):
    """A step towards the minimum of a model plus the penalty."""

    step: Array
    decrease: float  # of the model
    relative_noise: float  # in the values along the step
    evidence: Evidence | None = None


class QuadraticModel(Protocol[P_contra]):
    """A model of the loss about ``theta``, which follows the steps that are taken."""

    theta: Array
    loss: float
    steps_per_iteration: int  # that count as one in ``max_iter`` and ``n_iter``

    def begin(self, penalty: P_contra) -> None:
        """Prepare to minimise with ``penalty``, which follows any earlier ones."""

    def compute_step(
        self, penalty: P_contra, value: float, target_gap: float
    ) -> ProximalStep | None:
        """Return the step from the objective ``value``; None ends the attempt."""

    def evaluate(
        self, step: Array, penalty: P_contra, step_size: float
    ) -> tuple[float, Any]:
        """Return the objective at ``step_size`` along ``step``, and the trial point."""

    def accept(self, trial: Any, step_size: float) -> None:
        """Move to a ``trial`` point of `evaluate`."""


def minimize_proximal(
    loss: Objective, model: QuadraticModel[P], penalty: P, options: SolverOptions
) -> Solution:
    """Minimise ``loss`` plus ``penalty``, from the current point of ``model``."""
    if not math.isfinite(model.loss):
        return Solution(model.theta, Status.NOT_FINITE, 0)
    model.begin(penalty)
    best: Certificate | None = None
    status, n_steps, n_stagnant, lowest = Status.STALLED, 0, 0, math.inf
    smallest = math.inf  # predicted decrease, at the last step that made progress
    while True:
        value = model.loss + penalty.compute_value(model.theta)
        if n_steps == options.max_iter * model.steps_per_iteration:
            status = Status.MAX_ITER
            break
        target_gap = compute_target_gap(loss, value, options, is_penalized=True)
        n_steps += 1
        if (proposal := model.compute_step(penalty, value, target_gap)) is None:
            break
        options.log_step(loss.data.n, value, abs(2 * proposal.decrease) ** 0.5)
        has_progressed = value < lowest - tuning.VALUE_RESOLUTION * abs(value)
        has_progressed |= proposal.decrease < smallest / 2
        smallest = proposal.decrease if has_progressed else smallest
        if proposal.evidence:
            certificate = certify(loss, proposal.evidence, options, penalty)
            has_progressed = certificate.gap < (best.gap / 2 if best else math.inf)
            best = best if best and best.gap < certificate.gap else certificate
            if certificate.is_met:
                break
        n_stagnant, lowest = 0 if has_progressed else n_stagnant + 1, min(value, lowest)
        if n_stagnant >= tuning.MAX_STAGNANT_STEPS * model.steps_per_iteration:
            break
        evaluate = partial(model.evaluate, proposal.step, penalty)
        noise = loss.noise + proposal.relative_noise * abs(value)
        if not proposal.step.any() or not (
            result := backtrack_proximal(evaluate, value, proposal.decrease, noise)
        ):
            break
        model.accept(result[1], result[0])

    n_iter = math.ceil(n_steps / model.steps_per_iteration)
    if best and best.is_acceptable and status is not Status.MAX_ITER:
        return center_solution(best.build_solution(n_iter), penalty)
    return Solution(model.theta, status, n_iter, value, best.gap if best else math.inf)


def center_solution(solution: Solution, penalty: Penalty) -> Solution:
    """Return ``solution`` with the shift of its classes that minimises ``penalty``."""
    if len(solution.theta) == 1:
        return solution
    theta = penalty.center_classes(solution.theta)
    change = penalty.compute_value(theta) - penalty.compute_value(solution.theta)
    return solution._replace(theta=theta, value=solution.value + change)


def estimate_value_noise(eta_change: float) -> float:
    """Return the relative noise to tolerate along a step that moves eta so far.

    Over a tiny ``eta_change``, the quadratic model is more accurate than the values.
    """
    is_tiny = eta_change < tuning.TINY_ETA_CHANGE
    return tuning.VALUE_NOISE if is_tiny else tuning.VALUE_ROUNDING
