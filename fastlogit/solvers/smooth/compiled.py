"""Newton's method wholly in Cython, for problems where Python would take the time."""

from ...backends import linalg
from ...datasets.in_memory import InMemoryDataset
from ...matrices import Array
from ..certificate import Evidence, certify
from ..objective import Objective
from ..penalties import Penalty
from ..result import Solution, SolverOptions, Status
from .subsamples import compute_discriminant_weight


def solve_compiled(
    objective: Objective, start: Array | None, options: SolverOptions
) -> Solution:
    """Minimise ``objective`` from ``start`` if it is well conditioned."""
    data = objective.data
    assert isinstance(data, InMemoryDataset)
    theta = (objective.compute_null_theta() if start is None else start).copy()
    n_iter, value, decrement, hessian_error = linalg.solve_small_newton(
        data.kernels,
        theta,
        objective.ridge,
        objective.fit_intercept,
        compute_discriminant_weight(objective) if start is None else 0.0,
        options.tol,
        objective.compute_standard_error_unit(),
        options.max_iter,
        options.bind_logger(data.n),
    )
    evidence = Evidence(theta, value, decrement, hessian_error)
    return certify_compiled(objective, evidence, n_iter, options)


def certify_compiled(
    objective: Objective,
    evidence: Evidence,
    n_iter: int,
    options: SolverOptions,
    penalty: Penalty | None = None,
) -> Solution:
    """Return the result of a compiled loop of ``n_iter`` steps, or 0 if it gave up.

    Without a certificate its point is of no use, and its value is NaN.
    """
    objective.count_passes(n_iter or 1)
    if n_iter:
        certificate = certify(objective, evidence, options, penalty)
        if certificate.is_acceptable:
            return certificate.build_solution(n_iter)
    return Solution(evidence.theta, Status.STALLED, 0)
