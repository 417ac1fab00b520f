"""A primal-dual interior-point method: the strongest solver for an L1 penalty.

A logarithmic barrier of weight mu smooths each |b|, so that every step is the Newton
step of a ridge fit (Koh, Kim and Boyd, 2007). Unlike coordinate descent, that does not
slow down on collinear columns. With t = l1 * b, write t = A - B for A, B > 0, and let
the L1 subgradient be l1 * (q - p) / 2 with p + q = 2. The barrier's minimum has
A p = B q = mu, and a duality gap of under 2 mu for each coefficient.
"""

import math
from collections.abc import Callable
from itertools import islice

import numpy as np

from ...matrices import Array
from .. import cost_model, tuning
from ..certificate import (
    Certificate,
    Evidence,
    bound_hessian_error,
    certify,
    compute_target_gap,
)
from ..hessian.conjugate_gradient import iterate_conjugate_gradient, solve_approximately
from ..hessian.diagonal import Preconditioner
from ..hessian.dual_point import take_block_step
from ..hessian.operator import SymmetricHessian
from ..hessian.schur import Factorizer
from ..line_search import search_newton_step
from ..objective import Objective, Point, dot, estimate_eta_rounding
from ..penalties import ElasticNet
from ..result import Solution, SolverOptions, Status
from .loop import center_solution


def minimize_interior_point(
    loss: Objective, theta: Array, penalty: ElasticNet, options: SolverOptions
) -> Solution:
    """Minimise ``loss`` plus ``penalty`` from ``theta``, in symmetric coding."""
    barrier, system = _Barrier(loss, penalty, theta.shape), _NewtonSystem(loss)
    point = barrier.evaluate_smooth_part(theta.ravel())
    if not point.is_finite():
        return Solution(theta, Status.NOT_FINITE, 0)
    best: Certificate | None = None
    status, n_failures, barrier_gap = Status.MAX_ITER, 0, math.inf
    n_iter, n_stagnant, lowest, smallest = 0, 0, math.inf, math.inf
    while n_iter < options.max_iter:
        n_iter += 1
        theta = point.theta.reshape(theta.shape)
        value = point.value + barrier.compute_l1_penalty(point.theta)
        excess = abs(value - loss.data.saturated_loss) + loss.noise
        target = compute_target_gap(loss, value, options, is_penalized=True)
        # Rounding keeps a linear gap from a smaller target than this.
        target = max(target, tuning.MIN_LINEAR_GAP * excess)
        final_gap = target * tuning.BARRIER_REDUCTION ** (1 + n_failures / 2)
        barrier_gap = min(barrier_gap, tuning.INITIAL_BARRIER_GAP * excess)
        barrier.set_gap(max(barrier_gap, final_gap))

        smoothed = barrier.add_barrier(point)
        system.set_hessian(barrier.build_hessian(point.theta))
        step = system.solve(-smoothed.gradient)
        squared_decrement = abs(dot(smoothed.gradient, step))
        options.log_step(loss.data.n, value, squared_decrement**0.5)
        eta_rounding = estimate_eta_rounding(point.theta, system.diagonal)
        is_final = max(barrier_gap, squared_decrement - eta_rounding**2) <= final_gap
        if is_final and (evidence := _propose(barrier, system, point, step, value)):
            certificate = certify(loss, evidence, options, penalty)
            best = best if best and best.gap < certificate.gap else certificate
            n_failures += 1
            if certificate.gap <= target or n_failures > tuning.MAX_BARRIER_FAILURES:
                status = Status.STALLED
                break
        smoothed = loss.add_eta_noise(smoothed, eta_rounding)
        next_point = search_newton_step(
            barrier.evaluate, barrier.evaluate, smoothed, step
        )
        has_progressed = value < lowest - tuning.VALUE_NOISE * excess
        has_progressed |= squared_decrement < smallest / 2
        lowest, smallest = min(value, lowest), min(squared_decrement, smallest)
        n_stagnant = 0 if has_progressed else n_stagnant + 1
        if next_point is None or n_stagnant > tuning.MAX_BARRIER_STAGNANT_STEPS:
            status = Status.STALLED
            break
        barrier.update_duals(point.theta, step)
        point = barrier.remove_barrier(next_point)
        # The barrier follows the decrease still to come, as Newton's step predicts it.
        reduced = tuning.BARRIER_REDUCTION * max(barrier_gap, final_gap) / 2
        barrier_gap = max(
            reduced,
            tuning.BARRIER_DECREMENT_FRACTION * (squared_decrement - eta_rounding**2),
        )

    if best and best.is_acceptable:
        return center_solution(best.build_solution(n_iter), penalty)
    return Solution(theta, status, n_iter, value, best.gap if best else math.inf)


class _Barrier:
    """The smoothed objective, and the dual variables p and q. Arrays are flat."""

    def __init__(
        self, loss: Objective, penalty: ElasticNet, shape: tuple[int, ...]
    ) -> None:
        self.loss, self._penalty, self.shape = loss, penalty, shape
        tiled = penalty.tile(shape[0])
        self.l1, self.l2 = tiled.l1 * tiled.has_l1, tiled.l2
        self.is_free = tiled.has_l1 | (tiled.l1 == 0)
        self._slacks: Array | None = None  # p and q

    def set_gap(self, gap: float) -> None:
        """Choose mu so that the barrier's minimum has a duality gap near ``gap``."""
        self.mu = (
            gap / (int(np.count_nonzero(self.l1)) or 1) + tuning.MIN_NORMAL_NUMBER**0.5
        )

    def compute_l1_penalty(self, theta: Array) -> float:
        return dot(self.l1, np.abs(theta))

    def evaluate_smooth_part(self, theta: Array) -> Point:
        """Return the loss plus the ridge at ``theta``."""
        family = self.loss.data.family
        point = self.loss.evaluate(self.to_reference(theta))
        gradient = family.to_symmetric_gradient(point.gradient.reshape(self.loss.shape))
        return point._replace(
            theta=theta,
            value=point.value + dot(self.l2 * theta, theta) / 2,
            gradient=(gradient.ravel() + self.l2 * theta) * self.is_free,
        )

    def evaluate(self, theta: Array) -> Point:
        """Return the smoothed objective at ``theta``."""
        return self.add_barrier(self.evaluate_smooth_part(theta))

    def add_barrier(self, point: Point, sign: float = 1) -> Point:
        """Return ``point`` plus ``sign`` times the smoothed L1 penalty."""
        t = self.l1 * point.theta
        total = self.mu + np.hypot(self.mu, t)  # A + B
        value = (total - self.mu * (2 + np.log(total / (2 * self.mu)))).sum()
        return point._replace(
            value=point.value + sign * float(value),
            gradient=point.gradient + sign * self.l1 * t / total,
        )

    def remove_barrier(self, point: Point) -> Point:
        return self.add_barrier(point, -1)

    def split(self, theta: Array) -> Array:
        """Return the rows A and B that minimise the barrier at ``theta``."""
        t = self.l1 * theta
        smaller = self.mu * (1 + self.mu / (np.hypot(self.mu, t) + np.abs(t))) / 2
        return smaller + np.maximum([t, -t], 0)

    def build_hessian(self, theta: Array) -> SymmetricHessian:
        """Return the matrix of the primal-dual Newton step at ``theta``."""
        parts = self.split(theta)
        if self._slacks is None:
            self._slacks = np.ones_like(parts)
        self._curvature_per_l1 = self.l1 / (parts / self._slacks).sum(axis=0)
        self.curvature = self.l1 * self._curvature_per_l1
        ridge = (self.curvature + self.l2).reshape(self.shape)
        return SymmetricHessian(
            self.loss, self.to_reference(theta), self._penalty, ridge
        )

    def get_subgradient(self) -> Array:
        """Return the current estimate of the L1 penalty's subgradient."""
        assert self._slacks is not None
        return self.l1 * (self._slacks[1] - self._slacks[0]) / 2

    def predict_slacks(self, theta: Array, step: Array) -> Array:
        """Return p and q after ``step`` from ``theta``; one may be negative."""
        change = self._curvature_per_l1 * step
        return self.mu / self.split(theta) + [-change, change]

    def update_duals(self, theta: Array, step: Array) -> None:
        """Take the whole dual step, but let no slack get too close to 0."""
        assert self._slacks is not None
        floor = (1 - tuning.FRACTION_TO_BOUNDARY) * self._slacks
        self._slacks = np.clip(self.predict_slacks(theta, step), floor, 2)

    def to_reference(self, theta: Array) -> Array:
        return self.loss.data.family.to_reference_coding(
            theta.reshape(self.shape)
        ).ravel()


class _NewtonSystem:
    """Solves by conjugate gradients until they cost more than a factor, if one fits."""

    def __init__(self, loss: Objective) -> None:
        self._factorizer = Factorizer(loss.data)
        self._block_size = cost_model.choose_block_size(loss.data, is_strong=True)
        self._can_factor = self._factorizer.size <= tuning.MAX_FACTOR_SIZE
        n_passes = cost_model.estimate_factor_passes(loss, self._factorizer)
        self._max_iter = int(min(n_passes, tuning.MAX_CG_ITER))
        self._uses_factor = n_passes < tuning.MIN_PROBE_PASSES

    def set_hessian(self, hessian: SymmetricHessian) -> None:
        """Factor or precondition ``hessian``."""
        self.hessian = hessian
        if self._uses_factor:
            self._factor = self._factorizer.factorize(hessian, full_rank=True)
            self.diagonal = self._factor.diagonal
        else:
            self._preconditioner = Preconditioner(hessian, self._block_size)
            self._multiply: Callable[[Array], Array] = hessian.make_operator()
            self.diagonal = self._preconditioner.diagonal.uncentred.ravel()

    def solve(self, b: Array, relative_error: float = tuning.CG_FORCING) -> Array:
        """Return H^-1 ``b``, to at least ``relative_error`` in its energy."""
        if self._uses_factor:
            return self._factor.solve(b)
        iterates = iterate_conjugate_gradient(
            self._multiply, self._preconditioner.apply, b
        )
        result, is_accurate = solve_approximately(
            iterates, relative_error, self._max_iter
        )
        if is_accurate or not self._can_factor:
            return result.solution
        self._uses_factor = True
        self.set_hessian(self.hessian)
        return self.solve(b)

    def refine(
        self, gradient: Array, step: Array, tolerances: Array
    ) -> tuple[Array, Array, float]:
        """Return ``step``, the model's gradient after it, and the solve's error.

        That gradient is 0 where a factor has solved for it, and else within
        ``tolerances`` if conjugate gradients can get there.
        """
        if self._uses_factor:
            residual = self._factor.dropped * 0.0
            if self._factor.dropped.any():
                residual = (
                    gradient + self.hessian.multiply(step)
                ) * self._factor.dropped
            return step, residual, self._factor.rounding_error
        columns = self._preconditioner.stiff_columns
        residual = gradient + self._multiply(step)
        iterates = iterate_conjugate_gradient(
            self._multiply, self._preconditioner.apply, -residual
        )
        for iterate in islice(iterates, 3 * self._max_iter):
            if (np.abs(iterate.residual) <= tolerances).all():
                break
        step, residual = step + iterate.solution, -iterate.residual
        block_step, residual, error = take_block_step(self.hessian, residual, columns)
        return step + block_step, residual, error


def _propose(
    barrier: _Barrier, system: _NewtonSystem, point: Point, step: Array, value: float
) -> Evidence | None:
    """Return evidence for a point with exact zeros, unless the step is still long.

    The dual point is that of the barrier's ``step`` from ``point``, which is strictly
    feasible. The parameters are those of the Newton step to mu = 0, in which a
    coefficient that belongs at 0 collapses while the others hardly move.
    """
    theta, l1, curvature = point.theta, barrier.l1, barrier.curvature
    reference = barrier.to_reference(theta)
    eta_change = barrier.loss.compute_max_eta_change(
        reference, barrier.to_reference(step)
    )
    if not eta_change < tuning.MAX_CERTIFIED_ETA_CHANGE:
        return None
    gap = barrier.mu * np.count_nonzero(l1)
    allowed = np.where(l1 > 0, l1 * gap / abs(value), np.inf)
    allowed += np.sqrt(barrier.l2 * barrier.mu)
    allowed += l1 * (barrier.predict_slacks(theta, step).min(axis=0).clip(0) / 2)
    gradient = barrier.add_barrier(point).gradient
    step, residual, solve_error = system.refine(gradient, step, allowed)
    slacks = barrier.predict_slacks(theta, step)
    dual = l1 * (slacks[1] - slacks[0]) / 2 + barrier.l2 * (theta + step) - residual

    limit_gradient = point.gradient + barrier.get_subgradient() + curvature * theta
    limit = theta + step + system.solve(gradient - limit_gradient, tuning.CG_FORCING**2)
    is_zero = (np.abs(limit) < np.abs(theta) / 2) | (curvature > system.diagonal / 2)
    limit[is_zero & (l1 > 0)] = 0

    def compute_squared_norm(vector: Array) -> float:
        product = system.hessian.multiply(vector) - curvature * vector
        return abs(dot(vector, product))

    move = limit - theta
    eta_change = max(
        eta_change,
        barrier.loss.compute_max_eta_change(reference, barrier.to_reference(move)),
    )
    error = bound_hessian_error(eta_change, solve_error)
    if not barrier.loss.data.family.has_exact_hessian:
        error += 1  # the expected information is taken to be within a factor of 2
    squared_move = compute_squared_norm(move)
    value += dot(point.gradient, move) + squared_move / 2
    value += dot(l1, np.abs(limit) - np.abs(theta))
    return Evidence(
        limit.reshape(barrier.shape),
        value,
        squared_move**0.5,
        error,
        dual=(dual * barrier.is_free).reshape(barrier.shape),
        extra_gap=compute_squared_norm(move - step),
    )
