"""L-BFGS: correct a model of the Hessian by how the gradient was seen to change.

See Nocedal and Wright (2006), Numerical Optimization, section 7.2.
"""

import math
from collections.abc import Callable
from typing import Protocol

from ...backends import linalg
from ...matrices import Array
from ..certificate import Certificate, Evidence, certify
from ..objective import Objective, Point, dot
from ..result import Solution, SolverOptions, Status


class LBFGSMemory:
    """The last ``max_pairs`` steps, each with the gradient's change over it."""

    def __init__(self, max_pairs: int) -> None:
        self._max_pairs = max_pairs
        self._pairs: list[tuple[Array, Array, float]] = []

    def add(self, start: Point, end: Point) -> None:
        """Remember the step from ``start`` to ``end``, if its curvature is positive."""
        step, gradient_change = end.theta - start.theta, end.gradient - start.gradient
        if (curvature := dot(step, gradient_change)) > 0:
            self._pairs.append((step, gradient_change, curvature))
            self.truncate(self._max_pairs)

    def truncate(self, n_pairs: int) -> None:
        """Forget all but the last ``n_pairs`` steps."""
        del self._pairs[: max(len(self._pairs) - n_pairs, 0)]

    def compute_step(self, gradient: Array, solve: Callable[[Array], Array]) -> Array:
        """Return -H^-1 ``gradient``, where ``solve`` applies the initial inverse."""
        return linalg.compute_lbfgs_direction(self._pairs, gradient, solve)

    def compute_initial_scaling(self, solve: Callable[[Array], Array]) -> float:
        """Return s'y / (y' M y) for the last step s, where ``solve`` applies M."""
        if not self._pairs:
            return 1.0
        _, gradient_change, curvature = self._pairs[-1]
        return curvature / (dot(gradient_change, solve(gradient_change)) or curvature)


class HessianModel(Protocol):
    """The initial inverse Hessian of L-BFGS, and the policy that goes with it."""

    memory: LBFGSMemory
    max_steps: float
    steps_per_iteration: int  # that count as one in ``max_iter`` and ``n_iter``

    def refresh(self, point: Point) -> Point:
        """Update the model if that is due; return ``point``, perhaps evaluated anew."""

    def solve(self, gradient: Array) -> Array:
        """Return the model's inverse times ``gradient``."""

    def propose(self, point: Point, step: Array, decrement: float) -> Evidence | None:
        """Record the ``step`` from ``point``; near the optimum, return evidence."""

    def advance(self, point: Point, step: Array) -> Point | None:
        """Return the next point and add it to the memory; None ends the attempt."""


def minimize_lbfgs(
    objective: Objective, point: Point, options: SolverOptions, model: HessianModel
) -> Solution:
    """Minimise ``objective`` from ``point`` by L-BFGS on ``model``."""
    best: Certificate | None = None
    step_limit = options.max_iter * model.steps_per_iteration
    status, n_steps = Status.STALLED, 0
    while n_steps < model.max_steps and point.is_finite():
        if n_steps == step_limit:
            status = Status.MAX_ITER
            break
        point, n_steps = model.refresh(point), n_steps + 1
        step = model.memory.compute_step(point.gradient, model.solve)
        decrement = abs(dot(point.gradient, step)) ** 0.5
        options.log_step(objective.data.n, point.value, decrement)
        if evidence := model.propose(point, step, decrement):
            certificate = certify(objective, evidence, options)
            best = best if best and best.gap < certificate.gap else certificate
            if certificate.is_met:
                best = certificate
                break
        if not (decrement < math.inf and (next_point := model.advance(point, step))):
            break
        point = next_point
    n_iter = math.ceil(n_steps / model.steps_per_iteration)
    if best and best.is_acceptable and status is not Status.MAX_ITER:
        return best.build_solution(n_iter)
    return Solution(point.theta, status, n_iter, point.value)


def estimate_remaining_steps(current: float, target: float, rate: float) -> float:
    """Count the steps from ``current`` to ``target``, at a ratio of ``rate`` each."""
    if not (rate > 0 and target > 0 and current > target):
        return 0.0
    return math.log(current / target) / -math.log(min(rate, 0.995))
