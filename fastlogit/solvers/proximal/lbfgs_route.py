"""When a multinomial lasso is worth trying with proximal L-BFGS, and for how long."""

from collections.abc import Iterator
from functools import cached_property

from ...backends import linalg
from ...datasets import costs
from ...matrices import Array
from .. import cost_model, tuning
from ..hessian.correlation import can_share_correlations, estimate_covariance
from ..objective import Objective
from ..result import Solution, SolverOptions, Status
from .lbfgs_model import LBFGSModel, estimate_lbfgs_cost
from .loop import minimize_proximal
from .null_fit import PathStart


class LBFGSRoute:
    """Runs `LBFGSModel` on all the columns of ``loss``, until it first gives up."""

    def __init__(self, loss: Objective, start: PathStart) -> None:
        self._loss, self._start, self._data = loss, start, loss.data
        self.is_available = can_share_correlations(
            loss.data, tuning.MIN_ROWS_FOR_PROXIMAL_LBFGS
        )

    def suits(self, n_columns: int) -> bool:
        """Return whether it should replace a working set of ``n_columns`` columns.

        Collinear columns are left to the Hessian, if the set is small enough for one.
        """
        data, n_scores = self._data, self._data.family.n_scores
        # What descent would store for a row, in columns of X.
        if (
            not self.is_available
            or min(n_scores, 10) * n_columns + 3 * n_scores < data.d
        ):
            return False
        easy_cost = estimate_lbfgs_cost(data, *tuning.EASY_PROXIMAL_LBFGS_WORK)
        if easy_cost > self.estimate_alternative_cost(n_columns):
            return False
        is_large = n_scores * (1 + n_columns) > tuning.MAX_LASSO_GRAM_SIZE
        if is_large and not cost_model.suits_gram(data, n_columns):
            return True
        return self._has_distinct_columns

    def solve(
        self, theta: Array, alphas: list[float], options: SolverOptions
    ) -> Iterator[Solution]:
        """Yield a solution for each of ``alphas``, up to and with the first failure."""
        budget = tuning.LINEAR_GAP_FACTOR * self.estimate_alternative_cost(self._data.d)
        model = LBFGSModel(self._loss, theta, self._covariance, budget)
        for alpha in alphas:
            penalty = self._start.penalty.scale(alpha)
            solution = minimize_proximal(self._loss, model, penalty, options)
            self.is_available = solution.status is Status.CONVERGED
            yield solution
            if not self.is_available:
                return

    def estimate_alternative_cost(self, n_columns: int) -> float:
        """Return the cost on ``n_columns`` columns by Hessians or descent, if less."""
        data, n_scores = self._data, self._data.family.n_scores
        fraction = (1 + n_columns) / (1 + data.d)
        gram_cost = data.n * data.estimate_gram_cost(True) * fraction**2
        size = n_scores * (1 + n_columns)
        descent_pass_cost = n_scores * (data.n * n_columns + costs.CALL_OVERHEAD)
        return min(
            tuning.LASSO_HESSIAN_BUDGET
            * cost_model.estimate_gram_step_cost(gram_cost, size),
            tuning.TYPICAL_DESCENT_PASSES * descent_pass_cost,
        )

    @cached_property
    def _covariance(self) -> Array:
        return estimate_covariance(self._loss)

    @cached_property
    def _has_distinct_columns(self) -> bool:
        """Whether no column is close to a combination of others, constants aside."""
        covariance = self._covariance[1:, 1:]
        varies = (covariance.diagonal() > 0) | (self._start.entry_alphas > 0)
        covariance = covariance[varies][:, varies]
        min_pivots = tuning.DISTINCT_PIVOT_RATIO * covariance.diagonal()
        return bool(linalg.Cholesky(covariance, min_pivots).pivots.all())
