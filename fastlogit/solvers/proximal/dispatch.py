"""Plan the solvers for an elastic net on some columns, and run them in turn."""

import math
from collections.abc import Iterator, Mapping
from functools import cache, cached_property

import numpy as np

from ...backends import linalg
from ...datasets import costs
from ...datasets.dataset import RandomAccessDataset
from ...datasets.in_memory import InMemoryDataset
from ...datasets.working_set import WorkingSet
from ...matrices import Array
from .. import cost_model, tuning
from ..certificate import Evidence
from ..dispatch import minimize
from ..hessian.schur import Factorizer
from ..objective import Objective
from ..penalties import FIXED_AT_ZERO, ElasticNet
from ..report import SolverAttempt
from ..result import Solution, SolverOptions, Status
from ..smooth.compiled import certify_compiled
from .column_model import ColumnModel
from .gram_model import GramModel
from .interior_point import minimize_interior_point
from .loop import center_solution, minimize_proximal

# From the cheapest to the strongest. The last begins anew, from a ridge fit.
_FAST_SOLVERS = ("coordinate_descent", "proximal_newton")
SOLVERS = (*_FAST_SOLVERS, "interior_point", "ridge_restart")


def solve_compiled_lasso(
    loss: Objective, theta: Array, penalty: ElasticNet, options: SolverOptions
) -> Solution:
    """Minimise ``loss`` plus ``penalty`` from ``theta`` in Cython, if that is easy."""
    assert isinstance(loss.data, InMemoryDataset)
    theta = theta.copy()
    tol = min(options.tol, tuning.REFINEMENT_TOL) * loss.compute_standard_error_unit()
    n_iter, value, decrement, error, dual = linalg.solve_small_lasso(
        loss.data.kernels,
        theta,
        *penalty.tile(len(theta)),
        tol,
        options.max_iter,
        options.bind_logger(loss.data.n),
    )
    evidence = Evidence(theta, value, decrement, error, dual.reshape(theta.shape))
    solution = certify_compiled(loss, evidence, n_iter, options, penalty)
    return center_solution(solution, penalty)


def plan_solvers(
    loss: Objective, working_set: WorkingSet | None, failed_sizes: Mapping[str, int]
) -> list[str]:
    """Return the solvers for ``working_set``, or for all the columns of ``loss``.

    A solver is omitted up to twice the parameters at which ``failed_sizes`` has it.
    """
    n_columns = loss.data.d if working_set is None else len(working_set.columns)
    size, plan = loss.data.family.n_scores * (1 + n_columns), list(SOLVERS)
    if working_set is None or (
        cost_model.suits_gram(loss.data, n_columns) and not working_set.is_sparse
    ):
        plan.remove("coordinate_descent")
    elif size > tuning.MAX_LASSO_GRAM_SIZE:
        plan.remove("proximal_newton")
    return [name for name in plan if size > 2 * failed_sizes.get(name, 0)]


class _Subproblem:
    """``loss`` on the columns of ``working_set`` alone, which are copied on demand.

    It holds no model, so that no reference cycle keeps the copy alive.
    """

    def __init__(self, loss: Objective, working_set: WorkingSet | None) -> None:
        self._full_loss, self._working_set = loss, working_set

    @cached_property
    def loss(self) -> Objective:
        if self._working_set is None:
            return self._full_loss
        data = self._working_set.create_dataset()
        return self._full_loss.with_data(data, np.zeros(1 + data.d))

    @cached_property
    def factorizer(self) -> Factorizer:
        return Factorizer(self.loss.data)

    def estimate_descent_budget(self) -> float:
        """Return the passes of descent that cost as much as the next solver would."""
        working_set, n_scores = self._working_set, self.loss.data.family.n_scores
        assert working_set is not None
        if self.factorizer.uses_grams:
            size = n_scores * (1 + len(working_set.columns))
            cost = tuning.LASSO_HESSIAN_BUDGET * cost_model.estimate_gram_step_cost(
                working_set.estimate_gram_cost(), size
            )
        else:
            cost = tuning.TYPICAL_BARRIER_STEPS * self.factorizer.estimate_cost()
        pass_cost = n_scores * (working_set.pass_cost + costs.CALL_OVERHEAD)
        return min(
            tuning.MIN_DESCENT_BUDGET + cost / pass_cost, tuning.MAX_DESCENT_BUDGET
        )


class SolverChain:
    """Solves for several multiples of ``unit_penalty``, each from the last solution.

    ``loss`` is over all the columns; ``theta`` and ``unit_penalty`` are over those of
    ``working_set``, if there is one. Each of the first two solvers is dropped once it
    fails.
    """

    def __init__(
        self,
        loss: Objective,
        working_set: WorkingSet | None,
        theta: Array,
        unit_penalty: ElasticNet,
        failed_sizes: Mapping[str, int],
    ) -> None:
        self._loss, self._working_set = loss, working_set
        self._subproblem = _Subproblem(loss, working_set)
        self._unit_penalty = unit_penalty
        self._plan = list(plan_solvers(loss, working_set, failed_sizes))
        self._theta = theta
        #: The solvers that have been dropped, with the number of parameters.
        self.failed_sizes: dict[str, int] = {}

    @cached_property
    def _gram_model(self) -> GramModel:
        return GramModel(self._subproblem.loss, self._theta, self._unit_penalty)

    @cached_property
    def _column_model(self) -> ColumnModel:
        assert self._working_set is not None
        arguments = self._loss, self._working_set, self._theta
        return ColumnModel(*arguments, cache(self._subproblem.estimate_descent_budget))

    def extrapolate(self, earlier: Array, fraction: float, alpha: float) -> None:
        """Offer descent a start for ``alpha``: see `ColumnModel.extrapolate`."""
        if self._plan[0] == "coordinate_descent":
            penalty = self._unit_penalty.scale(alpha)
            self._column_model.extrapolate(earlier, fraction, penalty)

    def solve(
        self,
        alpha: float,
        options: SolverOptions,
        attempts: tuple[SolverAttempt, ...] = (),
        falls_back: bool = True,
    ) -> Solution:
        """Return the solution for ``alpha``, recorded after the earlier ``attempts``.

        Unless it ``falls_back``, only the first solver runs.
        """
        penalty = self._unit_penalty.scale(alpha)
        best: Solution | None = None
        for name in self._plan[:]:
            is_fallback = best is not None and name == "proximal_newton"
            if not is_fallback or self._subproblem.factorizer.uses_grams:
                solution = self._run(name, penalty, options)
                n_passes = self._loss.counter.take()
                attempts = solution.with_attempt(name, n_passes, attempts).attempts
                is_final = solution.status in (Status.CONVERGED, Status.NOT_FINITE)
                if is_final or not best or solution.value < best.value:
                    best, self._theta = solution, solution.theta
                if is_final or not falls_back:
                    break
            if name in _FAST_SOLVERS:
                self._plan.remove(name)
                self.failed_sizes[name] = self._theta.size
        assert best is not None
        return best._replace(attempts=attempts)

    def _run(self, name: str, penalty: ElasticNet, options: SolverOptions) -> Solution:
        if name == "coordinate_descent":
            return minimize_proximal(self._loss, self._column_model, penalty, options)
        if name == "proximal_newton":
            return minimize_proximal(
                self._subproblem.loss, self._gram_model, penalty, options
            )
        theta = self._theta
        if name == "ridge_restart":
            theta = _fit_ridge(self._subproblem.loss, theta, penalty, options)
        return minimize_interior_point(self._subproblem.loss, theta, penalty, options)

    def compute_dual_rows(self, solution: Solution) -> tuple[Array, float]:
        """Return the rows' gradient in eta that certifies the last ``solution``.

        Also return a bound on its error, in the norm of the inverse Hessian weights.
        """
        is_descent = self._plan[0] == "coordinate_descent"
        if is_descent and self._column_model.certifier.dual_gradient_eta is not None:
            return self._column_model.certifier.dual_gradient_eta, 0.0
        data = self._subproblem.loss.data
        assert isinstance(data, RandomAccessDataset)
        theta = data.family.to_reference_coding(solution.theta).ravel()
        error = (2 * solution.gap) ** 0.5 if solution.gap < math.inf else 0.0
        return data.compute_row_derivatives(theta)[1][:-1], error


def _fit_ridge(
    loss: Objective, theta: Array, penalty: ElasticNet, options: SolverOptions
) -> Array:
    """Return the fit with a ridge in place of L1, or ``theta`` if that is lower.

    Where huge terms of eta cancel, rounding can trap a step on the wrong side of their
    rows. Newton's method saturates such rows before it releases their columns.
    """
    is_free = penalty.l1 < FIXED_AT_ZERO
    ridge = loss.with_data(loss.data, penalty.l2 + penalty.l1 * is_free)
    family = loss.data.family
    flat = minimize(ridge, None, options._replace(tol=tuning.DEFAULT_TOL)).theta
    other = family.to_symmetric_coding(flat.reshape(loss.shape)) * is_free

    def compute_value(candidate: Array) -> float:
        point = loss.evaluate(family.to_reference_coding(candidate).ravel())
        return point.value + penalty.compute_value(candidate)

    return min(theta, other, key=compute_value)


def solve_unscreened(
    loss: Objective,
    theta: Array,
    unit_penalty: ElasticNet,
    alphas: list[float],
    options: SolverOptions,
    attempts: tuple[SolverAttempt, ...] = (),
) -> Iterator[Solution]:
    """Yield the solution on all the columns for each of ``alphas``, from ``theta``."""
    chain = SolverChain(loss, None, theta, unit_penalty, {})
    for alpha in alphas:
        yield chain.solve(alpha, options, attempts)
        attempts = ()
