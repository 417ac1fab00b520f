"""L-BFGS on a sketch of the Hessian: the fast solver for tall data.

Subsamples and sketches only steer. The answer rests on exact gradients over every row.
"""

import math
from collections.abc import Callable
from functools import partial

from ...backends.protocol import EXACT
from ...matrices import Array
from .. import tuning
from ..certificate import (
    Evidence,
    bound_hessian_error,
    bound_model_gap,
    compute_target_gap,
)
from ..hessian.sketch import Sketcher
from ..identifiability.separation import can_be_separated
from ..line_search import backtrack
from ..objective import Objective, Point
from ..result import Solution, SolverOptions, Status
from .lbfgs import LBFGSMemory, minimize_lbfgs
from .subsamples import compute_first_step_size, evaluate_in_domain, fit_subsamples


def solve_by_sketch(
    objective: Objective, start: Array | None, options: SolverOptions
) -> Solution:
    """Fit growing subsamples from ``start``, and then all the rows of ``objective``."""
    theta, distance, sketcher = fit_subsamples(objective, start, options)
    model = SketchModel(objective, options, sketcher, distance)
    solution = minimize_lbfgs(objective, model.start(theta), options, model)
    if solution.status is Status.CONVERGED:
        return solution._replace(grams=model.final_grams)
    return solution


class SketchModel:
    """The `HessianModel` of a sketch, which is retaken when eta has moved too far.

    The first point is expected to be a decrement of ``distance`` from the optimum.
    """

    steps_per_iteration = 1
    max_steps: float = tuning.MAX_SKETCH_STEPS
    #: The exact Gram matrices at the last evidence, if a pass has computed them.
    final_grams: Array | None = None

    def __init__(
        self,
        objective: Objective,
        options: SolverOptions,
        sketcher: Sketcher,
        distance: float,
    ) -> None:
        self._objective, self._options, self._sketcher = objective, options, sketcher
        self.memory, self._distance = LBFGSMemory(tuning.MAX_SKETCH_STEPS), distance
        self._n_rows = sketcher.choose_size(objective.data, tuning.SKETCH_LOG_REDUCTION)
        self._max_drift = sketcher.compute_max_drift(self._n_rows)
        self._is_far = sketcher.compute_rms_eta_change(distance) > self._max_drift
        family = objective.data.family
        self._may_take_exact = options.needs_hessian and (
            family.with_expected_information() is family
        )
        self._pivots_before_exact: Array | None = None
        self._drift = self._decrement = math.inf  # of eta, since the sketch
        self._rate = self._eta_change = 1.0
        self._n_steps = self._n_slow_steps = 0

    def start(self, theta: Array) -> Point:
        """Return the first point; its sketch is small if the next step outdates it."""
        objective, sketcher = self._objective, self._sketcher
        n_rows = (
            sketcher.choose_size(objective.data, 1) if self._is_far else self._n_rows
        )
        return evaluate_in_domain(
            objective, partial(sketcher.evaluate, objective, n_rows), theta
        )

    def refresh(self, point: Point) -> Point:
        objective, sketcher = self._objective, self._sketcher
        if len(point.grams):
            self._drift = 0.0
            if not sketcher.factorize(objective, point.grams):
                point = sketcher.evaluate(objective, self._n_rows, point.theta)
                sketcher.factorize(objective, point.grams)
        return point

    def solve(self, gradient: Array) -> Array:
        return self._sketcher.solve(gradient)

    def propose(self, point: Point, step: Array, decrement: float) -> Evidence | None:
        objective, sketcher = self._objective, self._sketcher
        previous_rate, self._rate = (
            self._rate,
            decrement / (self._decrement or math.inf),
        )
        self._decrement, self._n_steps = decrement, self._n_steps + 1
        self._eta_change = sketcher.estimate_eta_change(step, decrement)
        error = self._bound_sketch_error(previous_rate)
        value = point.value - decrement**2 / 2
        target = compute_target_gap(objective, value, self._options)
        if not (
            bound_model_gap(decrement, error) <= target
            and self._eta_change < tuning.MAX_FINAL_SKETCH_ETA_CHANGE
            and self._rate < tuning.STAGNANT_NEWTON_RATE
        ):
            return None
        error += sketcher.bound_rounding_error(objective, point.theta, step)
        # A warm start may have saturated separated rows before any step showed them.
        is_warm = self._n_steps <= 2 and can_be_separated(objective)
        if (sketcher.has_heavy_tails or is_warm) and error < math.inf:
            max_eta_change = objective.compute_max_eta_change(point.theta, step)
            error = max(error, bound_hessian_error(max_eta_change))
        if error == math.inf:
            self.max_steps = 0
        self.final_grams = point.grams if self._are_grams_final() else None
        return Evidence(point.theta + step, value, decrement, error)

    def _bound_sketch_error(self, previous_rate: float) -> float:
        """Return the sketch's relative error, as predicted and as the steps show it.

        A step contracts the distance by that error, at worst. The contraction grows
        from step to step, as the distance gathers in the sketch's worst directions.
        """
        sketcher = self._sketcher
        if self._n_steps <= 2:
            return tuning.UNMEASURED_SKETCH_ERROR
        predicted = min(self._drift, tuning.MAX_DRIFT_ERROR)
        if not sketcher.allows_uniform:
            predicted = tuning.RARE_CLASS_SKETCH_ERROR
        return max(
            sketcher.estimate_sampling_error(self._objective.data, self._n_rows),
            predicted,
            tuning.CONTRACTION_MARGIN * self._rate,
            previous_rate,
        )

    def _are_grams_final(self) -> bool:
        """Return whether this point's Hessian is exact, and holds at the step's end.

        If it agrees with the uniform sketch before it, then no row has much leverage:
        the sketch would have missed or inflated such a row.
        """
        before, cholesky = self._pivots_before_exact, self._sketcher.cholesky
        if before is None or cholesky is None:
            return False
        is_same = self._eta_change <= 2 * tuning.SAME_HESSIAN_ERROR * self._options.tol
        differences = abs(cholesky.pivots - before)
        return is_same and bool((differences <= tuning.PIVOT_AGREEMENT * before).all())

    def advance(self, point: Point, step: Array) -> Point | None:
        objective, eta_change = self._objective, self._eta_change
        is_slow = self._rate > tuning.SLOW_SKETCH_RATE
        if is_slow and eta_change < self._max_drift:  # too few rows, rather than stale
            self._n_rows *= tuning.SKETCH_GROWTH
            self._n_slow_steps += 1
            self._sketcher.require_leverage_sampling()
        unit = objective.compute_standard_error_unit(point.value)
        is_separating = (
            eta_change > tuning.SEPARATING_ETA_CHANGE
            and self._decrement < tuning.SEPARATING_DECREMENT * unit
        )
        is_hard = self._n_slow_steps > tuning.MAX_SLOW_SKETCH_STEPS
        if is_separating or is_hard or not self.max_steps:
            return None
        if self._n_steps == 1 and self._distance == math.inf:
            step = step * compute_first_step_size(objective, self._decrement)
        evaluate = self._choose_evaluation(is_slow)
        result = backtrack(evaluate, point, step, tuning.MAX_SKETCH_TRIALS)
        if result is None or result[1] < tuning.MIN_SKETCH_STEP_SIZE:
            return None
        if result[1] < 1 and objective.data.family.has_positive_eta_domain:
            return None  # at the edge of the domain, where the barrier method is faster
        self.memory.add(point, result[0])
        if eta_change > self._max_drift:
            self.memory.truncate(0)
        self._drift += eta_change
        return result[0]

    def _choose_evaluation(self, is_slow: bool) -> Callable[[Array], Point]:
        """Return how to evaluate the next point: with a sketch, exactly, or neither."""
        objective, sketcher = self._objective, self._sketcher
        self._pivots_before_exact = None
        is_outdated = self._eta_change > self._max_drift
        if is_slow or is_outdated or (self._is_far and self._n_steps == 1):
            return partial(sketcher.evaluate, objective, self._n_rows)
        next_change = self._rate * self._eta_change
        is_last = 0 < next_change <= tuning.SAME_HESSIAN_ERROR * self._options.tol
        if (
            self._may_take_exact
            and is_last
            and sketcher.is_uniform
            and sketcher.cholesky
        ):
            self._may_take_exact = False
            self._pivots_before_exact = sketcher.cholesky.pivots
            return partial(objective.evaluate, sketch=EXACT)
        return objective.evaluate
