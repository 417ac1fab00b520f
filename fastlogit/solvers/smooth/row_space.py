"""A ridge on far fewer rows than columns, fitted in the span of the rows."""

from collections.abc import Callable

import numpy as np

from ...datasets.in_memory import InMemoryDataset
from ...datasets.row_space import RowSpace
from ...matrices import Array
from .. import tuning
from ..certificate import certify
from ..hessian.dual_point import build_ridge_evidence, take_block_step
from ..hessian.operator import Hessian
from ..objective import Objective
from ..result import Solution, SolverOptions, Status


def solve_in_row_space(
    minimize: Callable[[Objective, Array | None, SolverOptions], Solution],
    objective: Objective,
    start: Array | None,
    options: SolverOptions,
) -> Solution:
    """Minimise ``objective`` from ``start`` by ``minimize`` on n coordinates.

    Rounding may hide a column in those, so the certificate is on all the columns.
    """
    data, alpha = objective.data, objective.ridge.max()
    assert isinstance(data, InMemoryDataset)
    space = objective.row_space or RowSpace(data, objective.ridge)
    objective.count_passes()
    if not space.is_usable:
        return Solution(objective.compute_null_theta(), Status.STALLED, 0)
    reduced = objective.with_data(space.data, np.append(0, np.full(data.n, alpha)))
    if start is not None:
        start = space.reduce(start.reshape(objective.shape)).ravel()
    n_iter, no_columns = 0, np.empty(0, np.intp)
    for tol in options.tol / 3, min(options.tol, tuning.REFINEMENT_TOL):
        solution = minimize(reduced, start, options._replace(tol=tol))
        start, n_iter = solution.theta, n_iter + solution.n_iter
        theta = space.expand(start.reshape(reduced.shape)).ravel()
        point = objective.evaluate(theta)
        if not (point.is_finite() and solution.status is Status.CONVERGED):
            break
        step = take_block_step(Hessian(objective, theta), point.gradient, no_columns)
        evidence = build_ridge_evidence(objective, point, *step)
        certificate = certify(objective, evidence, options._replace(relative_only=True))
        if certificate.is_acceptable:
            return certificate.build_solution(n_iter)
    return Solution(theta, Status.STALLED, n_iter, point.value)
