"""Firth's estimate: the likelihood times the root of the information's determinant.

That objective is not convex, so a certificate is for a local minimum. `firth_search`
looks for a lower one.
"""

import math
from collections.abc import Callable
from operator import add

import numpy as np

from ...backends.protocol import EXACT
from ...datasets.influence import RowDerivatives, compute_weighted_mean, reduce_rows
from ...matrices import Array
from .. import tuning
from ..certificate import Evidence
from ..hessian.exact import ExactFactor
from ..hessian.operator import Hessian
from ..line_search import backtrack
from ..objective import Objective, Point
from ..result import Solution, SolverOptions
from .lbfgs import LBFGSMemory, minimize_lbfgs


def minimize_firth_locally(
    objective: Objective,
    start: Array,
    options: SolverOptions,
    absent: Array,
    is_explored: Callable[[Array], bool] | None = None,
) -> Solution:
    """Minimise ``objective - log det(X'WX) / 2`` from ``start``.

    The determinant is over the parameters that are not ``absent``. The search ends
    without a certificate if a step leads to a theta for which ``is_explored`` holds.
    """
    model = FirthModel(objective, absent, is_explored)
    return minimize_lbfgs(objective, model.evaluate(start), options, model)


class FirthModel:
    """The `HessianModel` X'WX, which lacks the curvature of Firth's penalty."""

    steps_per_iteration = 1
    max_steps = math.inf

    def __init__(
        self,
        objective: Objective,
        absent: Array,
        is_explored: Callable[[Array], bool] | None,
    ) -> None:
        self._objective, self._absent = objective, absent
        self._is_explored = is_explored
        self.memory = LBFGSMemory(tuning.FIRTH_MEMORY)
        self._decrement, self._rate = math.inf, 1.0
        self._max_eta_change = tuning.FIRTH_TRUST_RADIUS

    def evaluate(self, theta: Array) -> Point:
        """Return the point of the penalised objective at ``theta``."""
        objective, absent = self._objective, self._absent
        point = objective.evaluate(theta, EXACT)
        if not point.has_finite_hessian():
            return point._replace(value=np.inf)
        factor = ExactFactor(Hessian(objective, theta, point.grams), absent)
        if factor.dropped.any():
            return point._replace(value=np.inf)
        root = factor.compute_inverse_root()
        mean = compute_weighted_mean(objective.data, point.grams, not absent[0])

        def compute_gradient(terms: RowDerivatives) -> Array:
            variances = terms.compute_eta_covariances(root, mean)
            family = terms.data.family
            return terms.sum_scores(
                family.compute_firth_terms(*terms.get_family_arguments(), variances)
            )

        objective.count_passes()
        gradient = reduce_rows(
            objective.data, theta, compute_gradient, add, copies_rows=True
        )
        return point._replace(
            value=point.value - factor.compute_log_determinant() / 2,
            gradient=point.gradient - gradient[0] / 2,
        )

    def refresh(self, point: Point) -> Point:
        hessian = Hessian(self._objective, point.theta, point.grams)
        self._factor = ExactFactor(
            hessian, hessian.fixed | self._absent, full_rank=True
        )
        return point

    def solve(self, gradient: Array) -> Array:
        return self._factor.solve(gradient)

    def propose(self, point: Point, step: Array, decrement: float) -> Evidence:
        """Return evidence whose Hessian error is measured by the last two steps."""
        previous_rate = self._rate
        is_first = self._decrement in (0, math.inf)
        self._rate = 1.0 if is_first else decrement / self._decrement
        self._decrement = decrement
        error = max(tuning.FIRTH_CONTRACTION_MARGIN * self._rate, previous_rate)
        value = point.value - decrement**2 / 2
        return Evidence(point.theta + step, value, decrement, min(error, 2.0))

    def advance(self, point: Point, step: Array) -> Point | None:
        """Search within a trust region in eta, which doubles while it binds."""
        objective, step_size = self._objective, 1.0
        unit = objective.compute_standard_error_unit()
        is_rounding = self._decrement < tuning.FIRTH_ROUNDING_DECREMENT * unit
        if is_rounding and self._rate > tuning.STAGNANT_SCORING_RATE:
            return None
        if self._decrement > tuning.FIRTH_TRUSTED_DECREMENT:
            eta_change = objective.compute_max_eta_change(point.theta, step)
            step_size = min(self._max_eta_change / (eta_change or 1), 1)
        if self._is_explored and self._is_explored(point.theta + step_size * step):
            return None
        if not (result := backtrack(self.evaluate, point, step_size * step)):
            return None
        if step_size < 1 and result[1] == 1:
            self._max_eta_change *= 2
        self.memory.add(point, result[0])
        return result[0]
