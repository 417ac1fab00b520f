"""Damped Newton's method (IRLS) on all the rows: the solver that handles every case.

See Boyd and Vandenberghe (2004), Convex Optimization, section 9.5.
"""

import math
from typing import Protocol

import numpy as np

from ...matrices import Array
from .. import tuning
from ..certificate import Evidence, certify, compute_rounding_gap
from ..line_search import search_newton_step
from ..objective import Objective, Point, dot, estimate_eta_rounding
from ..result import Solution, SolverOptions, Status


class NewtonSystem(Protocol):
    """Solves the Newton equations of an objective, by a factor or iteratively."""

    #: The parameters that are held at 0 because other columns determine theirs.
    aliased: Array | None

    @property
    def diagonal(self) -> Array:
        """The diagonal of the current Hessian."""

    def start(self, theta: Array | None) -> Point | None:
        """Return the first point, or None if it is not finite."""

    def evaluate(self, theta: Array) -> Point:
        """Return a trial point of a line search."""

    def move_to(self, point: Point) -> None:
        """Use the Hessian at ``point`` from now on."""

    def compute_step(self, point: Point) -> Array | None:
        """Return the Newton step at ``point``, or None if that costs too much."""

    def propose(self, point: Point, step: Array, rate: float) -> Evidence | None:
        """Return evidence near the optimum. The decrement just fell by ``rate``."""

    def release_aliased(self, point: Point) -> bool:
        """Return whether columns that were aliased have become independent."""

    def has_lost_curvature(self) -> bool:
        """Return whether some direction has lost nearly all of its curvature."""

    def find_separated(self, point: Point) -> Array | None:
        """Return the mask of the parameters with no finite estimate, if any."""

    def get_final_grams(self, point: Point, evidence: Evidence) -> Array | None:
        """Return the Gram matrices at ``point``, if they hold for ``evidence`` too."""


def minimize_newton(
    objective: Objective,
    start: Array | None,
    options: SolverOptions,
    system: NewtonSystem,
) -> Solution:
    """Minimise ``objective`` from ``start`` or the null model, with ``system``."""
    if (point := system.start(start)) is None:
        return Solution(objective.compute_null_theta(), Status.NOT_FINITE, 0)
    status, gap, previous, n_stagnant = Status.MAX_ITER, math.inf, math.inf, 0
    for n_iter in range(1, options.max_iter + 1):
        if (step := system.compute_step(point)) is None:
            status = Status.STALLED
            break
        decrement = abs(dot(point.gradient, step)) ** 0.5
        options.log_step(objective.data.n, point.value, decrement)
        rate, is_done = decrement / previous if previous else 1.0, False
        eta_rounding = estimate_eta_rounding(point.theta, system.diagonal)
        if evidence := system.propose(point, step, rate):
            certificate = certify(objective, evidence, options)
            is_stagnant = _is_stagnant(objective, evidence, rate)
            gap, n_stagnant = certificate.gap, n_stagnant + is_stagnant
            is_done = certificate.is_met or (is_stagnant and certificate.is_acceptable)
        if (is_done or n_stagnant) and system.release_aliased(point):
            previous, n_stagnant = math.inf, 0
            continue

        is_suspect = system.has_lost_curvature() if is_done else n_stagnant
        has_vanished = decrement <= eta_rounding or _is_negligible(
            objective, point, decrement
        )
        if is_suspect or (has_vanished and not is_done):
            separated = system.find_separated(point)
            if separated is not None:
                return Solution(
                    point.theta,
                    Status.SEPARATED,
                    n_iter,
                    point.value,
                    aliased=system.aliased,
                    separated=separated,
                )
        if evidence and is_done:
            return certificate.build_solution(n_iter)._replace(
                aliased=system.aliased, grams=system.get_final_grams(point, evidence)
            )

        next_point = None
        if n_stagnant < tuning.MAX_STAGNANT_STEPS:
            point = objective.add_eta_noise(point, eta_rounding)
            next_point = search_newton_step(
                system.evaluate, objective.evaluate, point, step
            )
        if next_point is None or np.array_equal(next_point.theta, point.theta):
            if evidence and certificate.is_acceptable:
                solution = certificate.build_solution(n_iter)
                return solution._replace(aliased=system.aliased)
            status = Status.STALLED
            break
        point, previous = next_point, decrement
        system.move_to(point)
    return Solution(point.theta, status, n_iter, point.value, gap, system.aliased)


def _is_stagnant(objective: Objective, evidence: Evidence, rate: float) -> bool:
    """Return whether the decrement, whose last ratio is ``rate``, is only rounding."""
    if not objective.data.family.has_exact_hessian:  # it falls only linearly
        return rate > tuning.STAGNANT_SCORING_RATE
    is_long_step = np.isinf(evidence.hessian_error) and not np.isinf(evidence.extra_gap)
    return rate > tuning.STAGNANT_NEWTON_RATE and not is_long_step


def _is_negligible(objective: Objective, point: Point, decrement: float) -> bool:
    """Return whether the gradient is so small that an uncertified fit is suspect."""
    unit = objective.compute_standard_error_unit(point.value)
    rounding = compute_rounding_gap(objective, point.value)
    return decrement <= max(tuning.VANISHED_DECREMENT * unit, rounding**0.5)
