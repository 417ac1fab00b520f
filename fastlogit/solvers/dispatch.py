"""Plan the solvers for a smooth objective, and run them until one is certified."""

import math
from collections.abc import Iterator
from functools import partial

import numpy as np

from ..datasets.in_memory import InMemoryDataset
from ..limits import check_matrix_memory
from ..matrices import Array
from . import cost_model, tuning
from .boundary import Solver, minimize_within_domain
from .hessian.schur import Factorizer
from .identifiability.aliasing import find_aliased_columns
from .objective import Objective, to_parameter_indices
from .report import SolverAttempt
from .result import Solution, SolverOptions, Status, count_iterations
from .smooth.barrier import solve_by_barrier
from .smooth.compiled import solve_compiled
from .smooth.diagonal_model import solve_by_diagonal
from .smooth.factored_system import solve_by_factor
from .smooth.iterative_system import solve_by_conjugate_gradient
from .smooth.row_space import solve_in_row_space
from .smooth.sampled_model import solve_by_sampled_classes
from .smooth.sketch_model import solve_by_sketch


def minimize(
    objective: Objective, start: Array | None, options: SolverOptions
) -> Solution:
    """Minimise ``objective`` from ``start``, or from the null model if that is None."""
    if options.force_irls:
        alternative = "solver='auto' forms no such matrix"
        check_matrix_memory(objective.size, "solver='irls'", alternative)
    if objective.data.family.boundaries:
        return minimize_within_domain(_run_plan, objective, options)
    return _run_plan(objective, start, refine_if_cheap(objective, options))


def refine_if_cheap(objective: Objective, options: SolverOptions) -> SolverOptions:
    """Return ``options``, with a far smaller ``tol`` if a step is very cheap."""
    if options.tol > tuning.REFINEMENT_TOL and cost_model.is_cheap(objective):
        return options._replace(tol=tuning.REFINEMENT_TOL)
    return options


SOLVERS: dict[str, Solver] = {
    "row_space": partial(solve_in_row_space, minimize),
    "compiled": solve_compiled,
    "sampled_classes": solve_by_sampled_classes,
    "lbfgs": solve_by_diagonal,
    "sketch": solve_by_sketch,
    "barrier": solve_by_barrier,
    "newton_cg": solve_by_conjugate_gradient,
    "newton": solve_by_factor,
}
#: These cannot tell an aliased column, so such columns are removed before they run.
_NEED_FULL_RANK = frozenset(["lbfgs", "barrier", "newton_cg"])
_FINAL_STATUSES = Status.CONVERGED, Status.SEPARATED, Status.NOT_FINITE


def plan_solvers(objective: Objective, options: SolverOptions) -> Iterator[str]:
    """Yield the names of the solvers to try, from the fastest to the strongest."""
    data, needs_hessian = objective.data, options.needs_hessian
    if options.force_irls:
        yield "newton"
        return
    if not needs_hessian and cost_model.suits_row_space(objective):
        yield "row_space"
    needs_one_factor = data.family.is_quadratic and needs_hessian
    if not needs_one_factor and cost_model.suits_compiled(objective):
        yield "compiled"
    multiple = tuning.CHEAP_QUADRATIC_MULTIPLE if data.family.is_quadratic else 1
    if not (
        needs_one_factor
        or objective.origin is not None
        or cost_model.is_cheap(objective, multiple)
        or cost_model.is_io_bound(objective)
        or cost_model.is_nearly_square(objective)
    ):
        yield from _plan_approximate_solvers(objective, needs_hessian)
    if can_use_barrier(objective):
        yield "barrier"
    if needs_hessian or Factorizer(data).size <= tuning.MAX_FACTOR_SIZE:
        yield "newton"


def _plan_approximate_solvers(
    objective: Objective, needs_hessian: bool
) -> Iterator[str]:
    """Yield the solvers that avoid exact Hessians, where those are expensive."""
    data = objective.data
    if needs_hessian:
        yield "sketch"
        return
    if cost_model.suits_sampled_classes(objective):
        yield "sampled_classes"
    n_passes = cost_model.estimate_sketched_newton_passes(objective)
    n_unpenalized = data.family.n_scores * np.count_nonzero(objective.ridge == 0)
    has_dual_point = objective.is_penalized and (
        n_unpenalized <= cost_model.choose_block_size(data, is_strong=False)
    )
    if has_dual_point and n_passes > tuning.MIN_LBFGS_BUDGET:
        yield "lbfgs"
    if cost_model.suits_sketch(objective) and (
        has_dual_point or n_passes < tuning.MIN_NEWTON_CG_BUDGET
    ):
        yield "sketch"
    if cost_model.estimate_exact_newton_passes(objective) > tuning.MIN_NEWTON_CG_BUDGET:
        if not has_dual_point:
            yield "lbfgs"
        yield "newton_cg"


def can_use_barrier(objective: Objective) -> bool:
    """Return whether the barrier solver accepts ``objective``."""
    data = objective.data
    return (
        data.family.has_positive_eta_domain
        and isinstance(data, InMemoryDataset)
        and Factorizer(data).size <= tuning.MAX_DIRECT_SIZE
    )


def _run_plan(
    objective: Objective,
    start: Array | None,
    options: SolverOptions,
    attempts: tuple[SolverAttempt, ...] = (),
    has_full_rank: bool = False,
) -> Solution:
    """Run the plan after the earlier ``attempts``; each solver continues the last."""
    data = objective.data
    is_wide = data.d >= data.n_active_rows
    for name in plan_solvers(objective, options):
        if not has_full_rank and (is_wide or name in _NEED_FULL_RANK):
            has_full_rank = True
            if not objective.ridge[1:].all() and objective.origin is None:
                aliased = find_aliased_columns(objective)
                if aliased.any():
                    return _minimize_without(objective, aliased, options, attempts)
        # All but the last resort leave half of the iterations to their successors.
        max_iter = options.max_iter - (count_iterations(attempts) if attempts else 0)
        if name not in ("compiled", "newton_cg", "newton"):
            max_iter //= 2
        if max_iter < 1 and attempts and name != "newton":
            continue
        limited = options
        if max_iter != options.max_iter:
            limited = options._replace(max_iter=max(max_iter, 1))
        solution = SOLVERS[name](objective, start, limited)
        solution = solution.with_attempt(name, objective.counter.take(), attempts)
        attempts = solution.attempts
        # A probe cannot tell a null vector from a near-dependence, but a factor can.
        needs_confirmation = (
            name == "newton_cg"
            and solution.status is Status.SEPARATED
            and Factorizer(data).size <= tuning.MAX_CONFIRMING_FACTOR_SIZE
        )
        if solution.status in _FINAL_STATUSES and not needs_confirmation:
            break
        if math.isfinite(solution.value):
            start = solution.theta
    if len(attempts) == 1:
        return solution
    return solution._replace(n_iter=min(count_iterations(attempts), options.max_iter))


def _minimize_without(
    objective: Objective,
    aliased: Array,
    options: SolverOptions,
    attempts: tuple[SolverAttempt, ...],
) -> Solution:
    """Minimise ``objective`` with the ``aliased`` columns removed."""
    kept = np.flatnonzero(~aliased)
    solution = _run_plan(objective.select_columns(kept), None, options, attempts, True)
    solution = restore_columns(solution, kept, objective.shape)
    all_aliased = np.tile(np.append(False, aliased), objective.shape[0])
    if solution.aliased is not None:
        all_aliased |= solution.aliased
    return solution._replace(aliased=all_aliased)


def restore_columns(
    solution: Solution, columns: Array, shape: tuple[int, int]
) -> Solution:
    """Return ``solution``, which is over ``columns``, with zeros up to ``shape``."""
    indices = to_parameter_indices(columns)

    def restore(values: Array) -> Array:
        rows = np.zeros(shape, values.dtype)
        rows[:, indices] = values.reshape(shape[0], -1)
        return rows.ravel()

    aliased, separated = solution.aliased, solution.separated
    return solution._replace(
        theta=restore(solution.theta),
        aliased=None if aliased is None else restore(aliased),
        separated=None if separated is None else restore(separated),
        grams=None,
    )
