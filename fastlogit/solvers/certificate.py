"""The stopping rule of every solver: a bound on the objective minus its minimum.

A solver proposes a point with `Evidence`, and `certify` alone decides. The section
"The stopping rule" of docs/architecture.md derives the bound.
"""

import math
from typing import NamedTuple

import numpy as np

from ..matrices import Array
from . import tuning
from .objective import Objective
from .penalties import ElasticNet, Penalty
from .result import Solution, SolverOptions, Status


class Evidence(NamedTuple):
    """A proposed point, reached by a step s on a quadratic model of the loss.

    The model has the loss's exact gradient g where the step began, and a matrix M for
    its Hessian H. The step may be 0, and then M plays no part.

    Attributes
    ----------
    theta : ndarray
        The end of the step.
    value : float
        The objective there.
    decrement : float
        The step's length ``sqrt(s'Ms)``.
    hessian_error : float
        An e with ``M / (1 + e) <= H <= M * (1 + e)`` around the step.
    dual : ndarray or None
        ``-(g + Ms)`` in symmetric coding. None means that the step minimises the
        model plus the penalty exactly, so that this is the penalty's gradient.
    extra_gap : float
        A further term of the bound, such as for an inexact linear solve.
    """

    theta: Array
    value: float
    decrement: float
    hessian_error: float
    dual: Array | None = None
    extra_gap: float = 0.0


class Certificate(NamedTuple):
    """A bound on the objective minus its minimum, and the targets for it."""

    evidence: Evidence
    gap: float
    target: float  # from ``tol``
    stalled_target: float  # applies once rounding has ended all progress

    @property
    def is_met(self) -> bool:
        """Whether the solver may stop."""
        return self.gap <= self.target

    @property
    def is_acceptable(self) -> bool:
        """Whether a solver that makes no more progress has converged."""
        return self.gap <= self.stalled_target

    def build_solution(self, n_iter: int) -> Solution:
        """Return the proposed point as a solution that took ``n_iter`` iterations."""
        theta, value = self.evidence[:2]
        return Solution(theta, Status.CONVERGED, n_iter, value, self.gap)


def certify(
    objective: Objective,
    evidence: Evidence,
    options: SolverOptions,
    penalty: Penalty | None = None,
) -> Certificate:
    """Bound how far ``evidence.value`` is above the minimum, and set the targets.

    The function that is minimised is ``objective``, or if a ``penalty`` is given, the
    sum of that and an ``objective`` without a ridge.
    """
    value, gap = evidence.value, bound_gap(objective, evidence, penalty)
    is_penalized = penalty is not None or objective.is_penalized
    target = compute_target_gap(objective, value, options, is_penalized)
    stalled_target = max(target, tuning.VALUE_RESOLUTION * abs(value))
    if gap > target and options.tol < tuning.DEFAULT_TOL:
        default = options._replace(tol=tuning.DEFAULT_TOL)
        default_target = compute_target_gap(objective, value, default, is_penalized)
        noise_target = tuning.STALLED_NOISE_GAP * objective.noise
        stalled_target = max(stalled_target, default_target, noise_target)
    return Certificate(evidence, gap, target, stalled_target)


def bound_gap(
    objective: Objective, evidence: Evidence, penalty: Penalty | None = None
) -> float:
    """Return the bound of `certify`: the duality gap of ``evidence``."""
    theta, value, decrement, hessian_error, dual, extra_gap = evidence
    gap = bound_model_gap(decrement, hessian_error) + extra_gap
    if dual is not None:
        if penalty is None:
            penalty = ElasticNet(np.zeros_like(objective.ridge), objective.ridge)
            theta = objective.data.family.to_symmetric_coding(
                theta.reshape(objective.shape)
            )
        # Shrinking the dual point makes it feasible, at a cost that is linear.
        scale = penalty.compute_dual_scale(dual)
        gap += penalty.compute_fenchel_gap(theta, scale * dual)
        if scale != 1:
            loss = value - penalty.compute_value(theta)
            gap += (1 - scale) * abs(loss - objective.data.saturated_loss)
    return gap if gap >= 0 and math.isfinite(value) else math.inf


def bound_model_gap(decrement: float, hessian_error: float) -> float:
    """Return the part of the bound that is due to the error of the quadratic model."""
    distance = decrement * hessian_error
    return distance * distance * (1 + hessian_error) / 2


def bound_hessian_error(max_eta_change: float, rounding_error: float = 0.0) -> float:
    """Return `Evidence.hessian_error` for a step on the exact Hessian.

    The step multiplies each row's Hessian weight by at most ``exp(max_eta_change)``,
    and the factor has the relative ``rounding_error``. A long step proves nothing:
    under separation, or while one huge value holds a column's curvature, the decrement
    is tiny although the optimum is far away.
    """
    if not max_eta_change < tuning.MAX_CERTIFIED_ETA_CHANGE:
        return math.inf
    return math.expm1(max_eta_change) + rounding_error


def compute_target_gap(
    objective: Objective,
    value: float,
    options: SolverOptions,
    is_penalized: bool | None = None,
) -> float:
    """Return the gap that ``options.tol`` allows at the objective ``value``.

    That is ``tol`` standard errors, and for a penalised fit also ``tol**2 / 100`` of
    the objective above the loss of a perfect fit. Only the latter applies under
    ``options.relative_only``. ``is_penalized`` defaults to that of ``objective``.
    """
    tol, target = options.tol, math.inf
    if objective.is_penalized if is_penalized is None else is_penalized:
        excess = abs(value - objective.data.saturated_loss)
        target = tuning.RELATIVE_GAP * tol**2 * excess
    if not options.relative_only or target == math.inf:
        unit = objective.compute_standard_error_unit(value)
        target = min(target, (tol * unit) ** 2 / 2)
    return max(target, compute_rounding_gap(objective, value))


def compute_rounding_gap(objective: Objective, value: float) -> float:
    """Return the gap at ``value`` that rounding in the gradient alone can produce."""
    return max(
        tuning.GRADIENT_ROUNDING_GAP * abs(value),
        tuning.NOISE_ROUNDING_GAP * objective.noise,
    )
