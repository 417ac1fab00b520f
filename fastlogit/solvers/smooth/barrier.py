"""A primal-dual Newton method for the gamma family's inverse link.

Its loss ``w * (y * eta - log(y * eta) - 1)`` is a logarithmic barrier on eta > 0. A row
of small weight w is a nearly hard constraint, along which Newton's method takes many
short steps. So this treats the problem as an interior-point method would (Wright, 1997,
Primal-Dual Interior-Point Methods). It keeps a dual variable v for each row, and solves
``Z'(w y - v) + ridge * theta = 0`` and ``v * eta = w + tau`` while tau falls to 0.
"""

import numpy as np

from ...datasets.in_memory import InMemoryDataset
from ...matrices import Array
from .. import tuning
from ..certificate import Evidence, certify
from ..hessian.operator import Hessian
from ..hessian.schur import Factorizer
from ..objective import Objective, dot
from ..result import Solution, SolverOptions, Status


def solve_by_barrier(
    objective: Objective, start: Array | None, options: SolverOptions
) -> Solution:
    """Minimise ``objective``, whose columns are independent. ``start`` is ignored."""
    data, theta = objective.data, objective.compute_null_theta()
    assert isinstance(data, InMemoryDataset)
    weight = np.ones(data.n) if data.rows.weight is None else data.rows.weight
    is_active = weight > 0
    rows = slice(None) if is_active.all() else np.flatnonzero(is_active)
    weight, y = weight[rows].astype(np.float64), data.rows.y[rows].astype(np.float64)
    eta = data.compute_scores(theta[None])[rows, 0]
    tau, factorizer = weight.mean(), Factorizer(data)
    dual, padded = (weight + tau) / eta, np.zeros(data.n)
    certificate, n_iter, previous_gap, is_final = None, 0, np.inf, False
    while n_iter < options.max_iter and eta.min() > 0:
        n_iter += 1
        # An eta below its rounding error could not be reproduced from coefficients.
        magnitude = abs(theta[0]) + dot(abs(theta[1:]), abs(data.centre) + data.spread)
        min_products = tuning.MIN_RELATIVE_ETA * magnitude * dual
        barrier_dual = np.maximum(weight + tau, min_products) / eta
        padded[rows] = weight * y - barrier_dual
        gradient = data.multiply_transposed(padded[None])[0] + objective.ridge * theta
        padded[rows] = hessian_weights = dual / eta
        squares = objective.with_data(data.to_least_squares(padded.copy()))
        factor = factorizer.factorize(Hessian(squares, theta), full_rank=True)
        step = -factor.solve(gradient)
        if factor.dropped.any() or not np.isfinite(step).all():
            break
        objective.count_passes(2)
        eta_step = data.compute_eta(step[None])[0, rows]
        dual_step = barrier_dual - dual - hessian_weights * eta_step
        step_size, dual_size = _limit_step(eta, eta_step), _limit_step(dual, dual_step)
        theta = theta + step_size * step
        eta += step_size * eta_step
        feasible_dual, dual = dual + dual_step, dual + dual_size * dual_step
        decrement = abs(dot(gradient, step)) ** 0.5
        if options.log or step_size == 1:
            value = _sum_divergences(weight, y * eta) + objective.compute_penalty(theta)
            options.log_step(data.n, value, decrement)

        if step_size == 1 and feasible_dual.min() > 0:
            gap = _sum_divergences(weight, feasible_dual * eta / weight)
            error = factor.rounding_error
            certificate = certify(
                objective, Evidence(theta, value, decrement, error, None, gap), options
            )
            if certificate.is_met or (is_final and gap > previous_gap / 2):
                break
            previous_gap, dual = gap, feasible_dual
        is_final = tau < tuning.VALUE_ROUNDING * weight.mean()
        tau *= max(1 - min(step_size, dual_size), tuning.MIN_BARRIER_RATIO)
    if certificate and certificate.is_acceptable:
        return certificate.build_solution(n_iter)
    return Solution(theta, Status.STALLED, n_iter)


def _limit_step(values: Array, step: Array) -> float:
    """Return the step size, at most 1, that keeps ``values`` safely positive."""
    fastest = -float((step / values).min())
    return min(tuning.FRACTION_TO_BOUNDARY / fastest, 1.0) if fastest > 0 else 1.0


def _sum_divergences(weight: Array, ratios: Array) -> float:
    return dot(weight, (ratios - 1) - np.log(ratios))
