"""Reach an optimum on the boundary of a link's domain, as a log-binomial can have.

Where the mean reaches the end of its range at a finite eta, a row whose y is at that
end has a finite loss there, so only a constraint stops it. Moving such a y inwards by
a fraction tau adds a logarithmic barrier of weight tau to its loss. Any solver can
minimise that, and its minimum tends to the constrained one in proportion to tau.
"""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from ..datasets.dataset import RandomAccessDataset
from ..datasets.in_memory import InMemoryDataset
from ..matrices import Array
from . import tuning
from .certificate import Evidence, certify, compute_target_gap
from .objective import Objective
from .penalties import Penalty
from .report import BOUNDARY, SolverAttempt
from .result import Solution, SolverOptions, Status, count_iterations

Solver = Callable[[Objective, Array | None, SolverOptions], Solution]


def minimize_within_domain(
    solve: Solver,
    objective: Objective,
    options: SolverOptions,
    penalty: Penalty | None = None,
) -> Solution:
    """Minimise ``objective`` plus any ``penalty``, by ``solve`` at falling barriers."""
    data, tau, theta = objective.data, 1.0, None
    null_mean = float(data.family.compute_mean(data.null_intercepts)[0])
    attempts: tuple[SolverAttempt, ...] = ()
    value = slack = math.inf
    while tau > tuning.MIN_DOMAIN_BARRIER:
        tau *= tuning.DOMAIN_BARRIER_RATIO
        relaxed = objective.with_data(
            data.transform(partial(_add_barrier, tau, null_mean))
        )
        # A decrement that is large beside the barrier's weight says nothing.
        tol = max(tuning.DOMAIN_CENTERING * tau**0.5, tuning.MIN_CENTERING_TOL)
        solution = solve(relaxed, theta, options._replace(tol=tol))
        attempts += solution.attempts
        if solution.status is Status.NOT_FINITE:
            return solution
        theta, previous_value, previous_slack = solution.theta, value, slack
        value = objective.evaluate(theta.ravel()).value
        value += penalty.compute_value(theta) if penalty else 0
        slack = data.map_reduce(partial(_measure_slack, theta.ravel()), min)
        gap = abs(previous_value - value) * tuning.DOMAIN_BARRIER_RATIO**0.5
        if gap <= compute_target_gap(objective, value, options):
            break

    if not slack < tuning.BOUNDARY_SLACK_RATIO * previous_slack:  # it stays inside
        solution = solve(objective, theta, options)
        attempts += solution.attempts
        return solution._replace(n_iter=count_iterations(attempts), attempts=attempts)
    status = solution.status
    if status is not Status.SEPARATED:
        evidence = Evidence(solution.theta, value, 0.0, 0.0, None, gap + solution.gap)
        certificate = certify(objective, evidence, options, penalty)
        gap = certificate.gap
        status = Status.CONVERGED if certificate.is_acceptable else Status.STALLED
    n_passes = math.ceil(objective.counter.take())
    attempts += (SolverAttempt("domain_barrier", n_passes, 0, BOUNDARY),)
    n_iter = count_iterations(attempts)
    return solution._replace(
        status=status,
        n_iter=n_iter,
        value=value,
        gap=gap,
        grams=None,
        attempts=attempts,
    )


def _add_barrier(
    tau: float, null_mean: float, data: InMemoryDataset
) -> InMemoryDataset:
    """Move each y of ``data`` at a boundary by ``tau`` of the way to ``null_mean``."""
    y = data.rows.y.astype(np.float64)
    is_at_boundary = np.isin(y, list(data.family.boundaries))
    y[is_at_boundary] += tau * (null_mean - y[is_at_boundary])
    family = data.family.with_observed_information()
    return InMemoryDataset(data.rows._replace(y=y), family, data.engine, data.centre)


def _measure_slack(theta: Array, data: RandomAccessDataset) -> float:
    """Return the smallest distance from a row's eta at ``theta`` to a boundary."""
    eta = data.compute_scores(theta[None])[:, 0]
    if data.rows.weight is not None:
        eta = eta[data.rows.weight > 0]
    limits = data.family.boundaries.values()
    return min(np.abs(eta - limit).min(initial=np.inf) for limit in limits)
