"""Estimates, in CPU cycles, of what the solvers would cost.

They choose a route, and never an answer.
"""

from ..backends import linalg
from ..datasets import costs
from ..datasets.dataset import Dataset
from ..datasets.in_memory import InMemoryDataset
from . import tuning
from .hessian.schur import Factorizer
from .objective import Objective


def is_cheap(objective: Objective, multiple: float = 1) -> bool:
    """Return whether an exact Newton step costs up to ``multiple`` cheap steps.

    This is the same on every CPU, as it decides how far a fit is refined.
    """
    data = objective.data
    gram_cost = costs.estimate_gram_cost(data.rows.X, data.family.n_grams, width=1)
    cost = data.n * (data.row_cost + gram_cost)
    cost += costs.estimate_factor_cost(objective.size)
    return cost <= multiple * tuning.CHEAP_STEP_COST


def can_run_compiled(objective: Objective) -> bool:
    """Return whether the compiled loops accept ``objective``, whatever its size."""
    data = objective.data
    return (
        isinstance(data, InMemoryDataset)
        and linalg.is_compiled(data.kernels)
        and data.family.supports_compiled_solver
    )


def suits_compiled(objective: Objective, multiple: float = 1) -> bool:
    """Return whether a compiled step, on a dense copy of X, is small enough."""
    data = objective.data
    cost = data.n * costs.estimate_packed_cost(data.d, objective.shape[0])
    cost += costs.estimate_factor_cost(objective.size)
    return cost <= multiple * tuning.COMPILED_STEP_COST and can_run_compiled(objective)


def can_use_row_space(objective: Objective) -> bool:
    """Return whether ``objective`` is a ridge on every column of a wide X in memory."""
    data = objective.data
    max_rows = min(data.d / tuning.MIN_COLUMNS_PER_ROW, tuning.MAX_ROW_SPACE_ROWS)
    return (
        2 <= data.n <= max_rows
        and isinstance(data, InMemoryDataset)
        and data.rows.row_indices is None
        and objective.origin is None
        and bool(objective.ridge[1:].all())
    )


def suits_row_space(objective: Objective) -> bool:
    """Return whether the rows' inner products cost less than L-BFGS on the columns."""
    if not can_use_row_space(objective):
        return False
    data = objective.data
    n_dense, n_nonzeros = data.rows.X.row_contents
    cost = data.n * (data.n * (n_dense / 10 + n_nonzeros) + 5 * data.d)
    return cost < tuning.TYPICAL_LBFGS_STEPS * _estimate_lbfgs_step_cost(objective)


def is_io_bound(objective: Objective) -> bool:
    """Return whether a pass is so slow that exact Hessians are worth the ones saved."""
    data = objective.data
    if not data.overhead:
        return False
    cost = data.n * data.estimate_gram_cost()
    cost += costs.estimate_factor_cost(objective.size)
    return cost <= tuning.IO_BOUND_MULTIPLE * data.overhead


def is_hessian_dominant(data: Dataset) -> bool:
    """Return whether a pass for the gradient alone is negligible beside a Hessian."""
    pass_cost = data.pass_cost + costs.CALL_OVERHEAD
    return data.n * data.estimate_gram_cost() > tuning.CHEAP_GRAM_PASSES * pass_cost


def suits_sketch(objective: Objective) -> bool:
    """Return whether sampling rows saves much. On sparse X, the factor may dominate."""
    data = objective.data
    if objective.size > tuning.MAX_DIRECT_SIZE:
        return False
    if not data.rows.X.is_sparse:
        return True
    factor_cost = costs.estimate_factor_cost(objective.size)
    return factor_cost < 2 * data.n * data.estimate_gram_cost()


def _estimate_lbfgs_step_cost(objective: Objective) -> float:
    data = objective.data
    return data.pass_cost + costs.CALL_OVERHEAD + 100 * objective.size


def estimate_sketched_newton_passes(objective: Objective) -> float:
    """Return the cost of a fit with factors of sketches, in steps of L-BFGS."""
    data, size = objective.data, objective.size
    gram_cost = min(data.n, 20 * data.d) * data.estimate_gram_cost(True) + 40 * size**2
    step_cost = _estimate_lbfgs_step_cost(objective)
    if not data.overhead and data.rows.X.dtype == "f4":  # half the bytes to read
        step_cost -= data.n * 0.55 * data.rows.X.row_contents[0]
    n_factors = 1 if data.family.is_quadratic else tuning.TYPICAL_NEWTON_STEPS
    cost = n_factors * (gram_cost + 2 * costs.estimate_factor_cost(size))
    if data.rows.X.is_sparse and objective.shape[0] > 1:
        cost += data.n / 4 * data.estimate_gram_cost()  # early sketches take every row
    return cost / step_cost


def estimate_exact_newton_passes(objective: Objective) -> float:
    """Return the cost of a hard fit with exact factors, in steps of L-BFGS.

    It is infinite if the matrix is too large to factor.
    """
    factorizer = Factorizer(objective.data)
    if factorizer.size > tuning.MAX_FACTOR_SIZE:
        return float("inf")
    is_quadratic = objective.data.family.is_quadratic
    n_factors = 1 if is_quadratic else 2 * tuning.TYPICAL_NEWTON_STEPS
    return n_factors * estimate_factor_passes(objective, factorizer)


def estimate_factor_passes(objective: Objective, factorizer: Factorizer) -> float:
    """Return the cost of one exact factor by ``factorizer``, in steps of L-BFGS."""
    cost = factorizer.estimate_cost() + 40 * factorizer.size**2
    return cost / _estimate_lbfgs_step_cost(objective)


def estimate_lbfgs_budget(objective: Objective) -> float:
    """Return the steps after which L-BFGS should give way to a stronger solver."""
    if not objective.is_penalized:  # it can then only provide a start
        return tuning.UNPENALIZED_LBFGS_STEPS
    return min(estimate_sketched_newton_passes(objective), tuning.MAX_LBFGS_STEPS)


def choose_lbfgs_memory(objective: Objective) -> int:
    """Return the number of pairs whose use costs a fraction of a pass."""
    n_pairs = objective.data.pass_cost / (40 * objective.size + 1e5)
    low, high = tuning.LBFGS_MEMORY_RANGE
    return int(min(max(n_pairs, low), high))


def choose_block_size(data: Dataset, is_strong: bool) -> int:
    """Return the most parameters that a preconditioner factors exactly.

    Their Gram matrix and factor cost a few passes, or if ``is_strong``, hundreds.
    """
    n_passes = tuning.STRONG_BLOCK_PASSES if is_strong else tuning.BLOCK_PASSES
    budget = n_passes * (data.pass_cost + costs.CALL_OVERHEAD)
    gram_cost = data.n * data.estimate_gram_cost()
    width = (1 + data.d) * (budget / gram_cost) ** 0.5
    size = min(data.family.n_scores * width, costs.find_factor_size(budget))
    return int(min(max(size, 8 * data.family.n_scores), tuning.MAX_STRONG_BLOCK_SIZE))


def suits_gram(data: Dataset, n_columns: int) -> bool:
    """Return whether a lasso on ``n_columns`` columns should form their Hessian."""
    n_scores, limit = data.family.n_scores, tuning.MAX_LASSO_GRAM_SIZE
    # Descent keeps numbers for each row and score, so it loses sooner with many scores.
    tall_size = min(data.n * min(n_scores, 5) / 100, 2 * limit)
    max_size = max(tuning.SMALL_LASSO_GRAM_SIZE, min(data.n / 20, limit), tall_size)
    return n_scores * (1 + n_columns) <= max_size


def estimate_gram_step_cost(gram_cost: float, size: int) -> float:
    """Return the cost of a lasso's step in ``size`` parameters with a new Hessian."""
    return gram_cost + 3 * costs.estimate_factor_cost(size) + 100 * size**2


def is_nearly_square(objective: Objective) -> bool:
    """Return whether an unpenalised X that can be factored has barely enough rows.

    Such an X is too ill-conditioned for iterative solvers, and its rows saturate
    together only under Newton's steps from the null model.
    """
    data = objective.data
    return (
        tuning.SQUARE_COLUMNS_PER_ROW * data.n_active_rows < data.d
        and objective.size <= tuning.MAX_DIRECT_SIZE
        and not objective.is_penalized
    )


def can_sample_classes(objective: Objective) -> bool:
    """Return whether ``objective`` is a ridge on every column, in compiled kernels."""
    data, X = objective.data, objective.data.rows.X
    is_csr = X.is_csr and not X.row_contents[0] and data.family.n_scores > 2
    return (
        isinstance(data, InMemoryDataset)
        and (data.supports_float32 or (is_csr and linalg.is_compiled(data.kernels)))
        and objective.origin is None
        and bool(objective.ridge[1:].all())
    )


def suits_sampled_classes(objective: Objective) -> bool:
    """Return whether a Hessian of sampled classes is worth its set-up."""
    data, (min_classes, max_classes) = objective.data, tuning.SAMPLED_CLASS_RANGE
    n_classes = data.family.n_scores
    if not (min_classes <= n_classes <= max_classes and can_sample_classes(objective)):
        return False
    if data.rows.X.is_sparse:
        return data.d >= tuning.MIN_SAMPLED_SPARSE_COLUMNS
    return (
        objective.size >= tuning.MIN_SAMPLED_SIZE
        and data.d**3 <= tuning.MAX_AXES_PASSES * data.pass_cost
    )
