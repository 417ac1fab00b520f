"""Newton steps from conjugate gradients, where a factor would be too large or slow."""

import math
from functools import cached_property

import numpy as np

from ...matrices import Array
from .. import cost_model, tuning
from ..certificate import Evidence, bound_hessian_error, compute_target_gap
from ..hessian.conjugate_gradient import (
    RankProbe,
    iterate_conjugate_gradient,
    probe_rank,
    solve_approximately,
)
from ..hessian.diagonal import Preconditioner
from ..hessian.dual_point import build_ridge_evidence, take_block_step
from ..hessian.operator import Hessian
from ..identifiability.separation import can_be_separated, find_separated_parameters
from ..objective import Objective, Point, dot
from ..result import Solution, SolverOptions
from .newton import minimize_newton


def solve_by_conjugate_gradient(
    objective: Objective, start: Array | None, options: SolverOptions
) -> Solution:
    """Minimise ``objective`` from ``start`` while that is cheaper than factoring."""
    system = IterativeSystem(objective, options)
    return minimize_newton(
        objective, start, options._replace(relative_only=True), system
    )


class _Linearization:
    """The Hessian of ``objective`` at ``theta``, and what is derived from it."""

    def __init__(self, objective: Objective, theta: Array, max_iter: int) -> None:
        self.hessian, self._max_iter = Hessian(objective, theta), max_iter
        self._block_size = cost_model.choose_block_size(objective.data, is_strong=True)
        self.preconditioner = Preconditioner(self.hessian, self._block_size)

    @cached_property
    def unsaturated(self) -> tuple[Preconditioner, RankProbe]:
        """The preconditioner and the rank of the Hessian without saturated rows."""
        hessian, preconditioner = self.hessian, self.preconditioner
        if can_be_separated(hessian.objective):
            hessian = hessian.drop_saturated_rows()
            preconditioner = Preconditioner(hessian, self._block_size)
        scales = preconditioner.compute_parameter_scales()
        return preconditioner, probe_rank(
            hessian.make_operator(), preconditioner.apply, scales, self._max_iter
        )


class IterativeSystem:
    """The `NewtonSystem` that needs only products with the Hessian of ``objective``.

    It takes the columns to be independent. Its evidence is a dual point if the exact
    block of its preconditioner has every unpenalised column, and otherwise a bound on
    the smallest eigenvalue from `probe_rank`.
    """

    aliased: Array | None = None

    def __init__(self, objective: Objective, options: SolverOptions) -> None:
        self._objective, self._options = objective, options
        self._remaining_products = cost_model.estimate_exact_newton_passes(objective)
        self._residual = np.empty(0)

    def start(self, theta: Array | None) -> Point | None:
        point = self.evaluate(self._objective.compute_null_theta())
        if theta is not None and (warm := self.evaluate(theta)).value <= point.value:
            point = warm
        if not point.is_finite():
            return None
        self.move_to(point)
        return point

    @property
    def diagonal(self) -> Array:
        squares = self._current.preconditioner.diagonal.uncentred
        return squares[-self._objective.shape[0] :].ravel()

    def evaluate(self, theta: Array) -> Point:
        return self._objective.evaluate(theta)

    def move_to(self, point: Point) -> None:
        self._current = _Linearization(self._objective, point.theta, self._max_iter)

    @property
    def _max_iter(self) -> int:
        return int(max(min(self._remaining_products, tuning.MAX_CG_ITER), 0))

    def compute_step(self, point: Point) -> Array | None:
        """See `NewtonSystem.compute_step`. Far from the optimum, it is approximate."""
        if not self._max_iter:
            return None
        multiply = self._current.hessian.make_operator()

        def multiply_and_count(vector: Array) -> Array:
            self._remaining_products -= 1
            return multiply(vector)

        iterates = iterate_conjugate_gradient(
            multiply_and_count, self._current.preconditioner.apply, -point.gradient
        )
        result, _ = solve_approximately(iterates, tuning.CG_FORCING, self._max_iter)
        self._residual = result.residual
        return result.solution

    def propose(self, point: Point, step: Array, rate: float) -> Evidence | None:
        objective, hessian = self._objective, self._current.hessian
        decrement = abs(dot(point.gradient, step)) ** 0.5
        if decrement**2 > compute_target_gap(objective, point.value, self._options):
            return None
        columns = self._current.preconditioner.stiff_columns
        if objective.is_penalized and np.delete(objective.ridge[1:], columns).all():
            block_step = take_block_step(hessian, point.gradient, columns)
            return build_ridge_evidence(objective, point, *block_step)

        unit = objective.compute_standard_error_unit(point.value)
        is_early = decrement > tuning.VANISHED_DECREMENT * unit
        if can_be_separated(objective) and is_early and rate < 1:
            return None  # separated rows would not yet be saturated
        preconditioner, probe = self._current.unsaturated
        residual_norm = dot(self._residual, preconditioner.apply(self._residual))
        error = bound_hessian_error(objective.compute_max_eta_change(point.theta, step))
        if not objective.data.family.has_exact_hessian:
            error += 1
        bound = probe.max_inverse_eigenvalue
        return Evidence(
            point.theta + step,
            point.value - decrement**2 / 2,
            decrement,
            error,
            extra_gap=residual_norm * bound if bound < math.inf else math.inf,
        )

    def release_aliased(self, point: Point) -> bool:
        return False

    def has_lost_curvature(self) -> bool:
        return False

    def find_separated(self, point: Point) -> Array | None:
        if not can_be_separated(self._objective):
            return None
        objective = self._objective
        if (vector := self._current.unsaturated[1].null_vector) is None:
            return None
        # A near-dependence has no curvature even before any row is saturated.
        null = Hessian(objective, objective.compute_null_theta())
        diagonal = null.compute_diagonal()[1, -objective.shape[0] :].ravel()
        curvature = dot(vector, null.multiply(vector))
        if curvature * tuning.MAX_PROBED_CONDITION < dot(vector**2, diagonal):
            return None
        return find_separated_parameters(objective, vector)

    def get_final_grams(self, point: Point, evidence: Evidence) -> None:
        return None
