"""Newton steps from an exact factor, which also reveals the aliased columns."""

import math

import numpy as np

from ...backends.protocol import EXACT
from ...matrices import Array
from .. import cost_model, tuning
from ..certificate import (
    Evidence,
    bound_hessian_error,
    bound_model_gap,
    compute_target_gap,
)
from ..hessian.dual_point import build_ridge_evidence
from ..hessian.exact import Factor
from ..hessian.operator import Hessian
from ..hessian.schur import Factorizer
from ..identifiability.aliasing import find_aliased_parameters
from ..identifiability.separation import (
    can_be_separated,
    find_null_vector,
    find_separated_parameters,
)
from ..objective import Objective, Point, dot, estimate_eta_rounding
from ..result import Solution, SolverOptions
from .newton import minimize_newton


def solve_by_factor(
    objective: Objective, start: Array | None, options: SolverOptions
) -> Solution:
    """Minimise ``objective`` from ``start`` by Newton's method with exact factors."""
    if objective.data.family.is_quadratic:  # the later steps only refine the first
        options = options._replace(
            max_iter=max(options.max_iter, tuning.MIN_REFINEMENT_STEPS)
        )
    system = FactoredSystem(objective, options)
    return minimize_newton(objective, start, options, system)


class FactoredSystem:
    """The `NewtonSystem` that factors the Hessian of ``objective`` at every step."""

    aliased: Array | None = None
    _hessian: Hessian
    _factor: Factor

    def __init__(self, objective: Objective, options: SolverOptions) -> None:
        self._objective, self._options = objective, options
        self._family, self._factorizer = (
            objective.data.family,
            Factorizer(objective.data),
        )
        self._sketch = EXACT if self._factorizer.uses_grams else None
        # Where that is cheap, a trial point brings its Hessian and saves a pass.
        is_deferred = self._family.is_quadratic or cost_model.is_hessian_dominant(
            objective.data
        )
        self._trial_sketch = None if is_deferred else self._sketch

    def start(self, theta: Array | None) -> Point | None:
        """See `NewtonSystem.start`. A ``theta`` worse than the null fit is ignored."""
        objective, null = self._objective, self._objective.compute_null_theta()
        if theta is None or self._family.is_quadratic:
            theta = null
        if theta is not null:
            objective.data.precompute_derivatives([(null, None), (theta, self._sketch)])
            if not objective.evaluate(theta).value <= objective.evaluate(null).value:
                theta = null
        point = objective.evaluate(theta, self._sketch)
        if not point.has_finite_hessian():
            return None
        self._factorize(point, full_rank=bool(objective.ridge[1:].all()))
        if self._factor.ill_conditioned.any():
            point = self._hold_aliased_columns(point, null)
        self._initial_factor = self._factor
        return point

    def _hold_aliased_columns(self, point: Point, null: Array) -> Point:
        """Fix the aliased columns at 0, and return a point with the same eta."""
        objective, null_point = self._objective, point
        if point.theta is not null:  # saturated rows would hide the rank
            null_point = objective.evaluate(null, self._sketch)
            self._factorize(null_point, full_rank=bool(objective.ridge[1:].all()))
        aliased = find_aliased_parameters(self._factor, objective.shape)
        aliased &= ~objective.fixed
        self.aliased = aliased if aliased.any() else None
        if (aliased != self._factor.dropped).any():
            self._factorize(null_point)
        if null_point is point:
            return point
        null_hessian, null_factor = self._hessian, self._factor
        if aliased.any():
            removed = point.theta * aliased
            moved = null_factor.solve(null_hessian.multiply(removed))
            point = objective.evaluate(point.theta - removed + moved, self._sketch)
        self._factorize(point)
        if (self._factor.ill_conditioned & ~null_factor.ill_conditioned).any():
            self._hessian, self._factor = null_hessian, null_factor
            return null_point
        return point

    def _factorize(self, point: Point, full_rank: bool = True) -> None:
        self._hessian = Hessian(self._objective, point.theta, point.grams)
        self._factor = self._factorizer.factorize(
            self._hessian, self._omitted, full_rank
        )

    @property
    def _omitted(self) -> Array | bool:
        return False if self.aliased is None else self.aliased

    @property
    def diagonal(self) -> Array:
        return self._factor.diagonal

    def evaluate(self, theta: Array) -> Point:
        return self._objective.evaluate(theta, self._trial_sketch)

    def move_to(self, point: Point) -> None:
        if not self._family.is_quadratic:
            self._factorize(point)

    def compute_step(self, point: Point) -> Array:
        return -self._factor.solve(point.gradient)

    def propose(self, point: Point, step: Array, rate: float) -> Evidence | None:
        """See `NewtonSystem.propose`. It spends a pass only if the step is short."""
        objective, factor = self._objective, self._factor
        decrement = abs(dot(point.gradient, step)) ** 0.5
        value = max(point.value - decrement**2 / 2, objective.data.saturated_loss)
        if not self._is_near_optimum(point, step, decrement, value):
            return None
        error = bound_hessian_error(
            objective.compute_max_eta_change(point.theta, step), factor.rounding_error
        )
        if not self._family.has_exact_hessian:  # Fisher scoring contracts by ``rate``
            error += max(1, rate / max(1 - rate, 1 - tuning.STAGNANT_SCORING_RATE))
        if not (unresolved := factor.dropped & ~np.asarray(self._omitted)).any():
            return Evidence(point.theta + step, value, decrement, error)
        if not np.tile(objective.ridge, objective.shape[0])[unresolved].all():
            return Evidence(point.theta + step, value, decrement, error, None, math.inf)
        residual = (point.gradient + self._hessian.multiply(step)) * unresolved
        return build_ridge_evidence(objective, point, step, residual, error)

    def _is_near_optimum(
        self, point: Point, step: Array, decrement: float, value: float
    ) -> bool:
        objective = self._objective
        excess = value - objective.data.saturated_loss
        rounding = estimate_eta_rounding(point.theta, self.diagonal)
        if self._family.is_quadratic:  # unless ``value`` has lost its digits
            noise = point.noise + rounding**2
            return decrement**2 <= tuning.MAX_VALUE_CANCELLATION * excess + noise
        target = compute_target_gap(objective, value, self._options)
        unit = objective.compute_standard_error_unit(value)
        if decrement <= max(
            (2 * target) ** 0.5, tuning.NEAR_DECREMENT * unit, rounding
        ):
            return True
        error = bound_hessian_error(objective.data.bound_max_eta_change(step))
        is_exact = self._family.has_exact_hessian
        return excess < point.noise or (
            is_exact and bound_model_gap(decrement, 10 * error) <= target
        )

    def release_aliased(self, point: Point) -> bool:
        """Huge values in the same rows make columns collinear until those saturate."""
        if self.aliased is None:
            return False
        ratios = self._factor.diagonal / self._initial_factor.diagonal
        if not (ratios < tuning.RESOLVED_PIVOT_RATIO)[self.aliased].any():
            return False
        factor = self._factorizer.factorize(self._hessian)
        remaining = (
            find_aliased_parameters(factor, self._objective.shape) & self.aliased
        )
        if not (self.aliased & ~remaining).any():
            return False
        self.aliased = remaining if remaining.any() else None
        self._factorize(point)
        return True

    def has_lost_curvature(self) -> bool:
        was_resolved = ~self._initial_factor.ill_conditioned
        return bool((self._factor.ill_conditioned & was_resolved).any())

    def find_separated(self, point: Point) -> Array | None:
        if not can_be_separated(self._objective):
            return None
        hessian = self._hessian.drop_saturated_rows()
        factor = self._factorizer.factorize(hessian, self._omitted, full_rank=True)
        null_vector = find_null_vector(hessian, factor)
        return find_separated_parameters(self._objective, null_vector)

    def get_final_grams(self, point: Point, evidence: Evidence) -> Array | None:
        is_same = (
            evidence.hessian_error <= tuning.SAME_HESSIAN_ERROR * self._options.tol
        )
        if self._factorizer.uses_grams and (is_same or self._family.is_quadratic):
            return self._hessian.compute_grams()
        return None
