"""Search for the highest maximum of Firth's penalised likelihood.

The penalty can outweigh the loss's curvature only where some row's eta has a variance
above about 1. Such a row raises the information's determinant if its eta is near 0 and
the likelihood if it is far out, and each choice can be a local maximum.
"""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from ..backends import linalg
from ..backends.protocol import EXACT
from ..datasets.in_memory import InMemoryDataset
from ..datasets.influence import RowDerivatives, compute_weighted_mean, reduce_rows
from ..matrices import Array
from . import cost_model, tuning
from .certificate import Evidence
from .dispatch import minimize, refine_if_cheap
from .hessian.exact import ExactFactor
from .hessian.operator import Hessian
from .objective import Objective
from .report import SolverAttempt
from .result import Solution, SolverOptions, Status
from .smooth.compiled import certify_compiled
from .smooth.firth import minimize_firth_locally
from .smooth.subsamples import compute_discriminant_weight


def minimize_firth(objective: Objective, options: SolverOptions) -> Solution:
    """Return Firth's estimate for the unpenalised ``objective``."""
    search = _FirthSearch(objective, refine_if_cheap(objective, options))
    best = search.find_first_maximum()
    for _ in range(tuning.MAX_FIRTH_ROUNDS):
        if search.is_unimodal or best.status is not Status.CONVERGED:
            break
        if (better := search.find_higher_maximum(best)) is None:
            break
        best = better
    return best._replace(aliased=search.aliased, attempts=search.attempts)


class _FirthSearch:
    """Runs the local solvers on ``objective``, and records their ``attempts``."""

    def __init__(self, objective: Objective, options: SolverOptions) -> None:
        self._objective, self._options = objective, options
        self._absent = objective.fixed
        self.aliased: Array | None = None
        self.attempts: tuple[SolverAttempt, ...] = ()
        self._is_small = objective.shape[0] == 1 and cost_model.suits_compiled(
            objective, tuning.UNSAMPLED_COMPILED_FACTOR
        )
        #: Whether the compiled loop has found that no row's eta is uncertain.
        self.is_unimodal = False
        self._ridge = np.append(0, tuning.FIRTH_START_RIDGE * objective.data.spread**2)
        self._has_tried_fits = False

    def find_first_maximum(self) -> Solution:
        """Start from a weak ridge fit, which exists even under separation."""
        objective, null = self._objective, self._objective.compute_null_theta()
        if self._is_small:
            solution, variance = self._run_compiled(null, self._ridge, self._options)
            if solution.status is Status.CONVERGED:
                self.is_unimodal = variance < tuning.FIRTH_UNIMODAL_VARIANCE
                return solution
        if self._ridge[1:].all():
            solution = self._run_lbfgs(self._fit_ridge(1.0, None), self._options)
            if solution.status is Status.CONVERGED:
                return solution

        point = objective.evaluate(null, EXACT)  # some column is rare, or aliased
        if not point.has_finite_hessian():
            return Solution(null, Status.NOT_FINITE, 0)
        factor = ExactFactor(Hessian(objective, null, point.grams), self._absent)
        if factor.dropped.any():
            self.aliased, self._is_small = factor.dropped, False
            self._absent = self._absent | factor.dropped
        return self._run_lbfgs(null, self._options)

    def find_higher_maximum(self, best: Solution) -> Solution | None:
        """Return a higher maximum than ``best``, if another start leads to one."""
        objective, result = self._objective, None
        hessian = Hessian(objective, best.theta)
        is_explored = partial(_is_near, best.theta, hessian.assemble())
        max_loss = objective.evaluate(best.theta).value + tuning.FIRTH_MAX_START_LOSS
        max_iter = min(self._options.max_iter, tuning.MAX_FIRTH_RESTART_ITER)
        loose = self._options._replace(tol=tuning.FIRTH_SEARCH_TOL, max_iter=max_iter)
        for start in self._generate_starts(hessian):
            if not objective.evaluate(start).value < max_loss:
                continue
            solution = self._maximize(start, loose, is_explored)
            if solution.value < best.value - tuning.FIRTH_SEARCH_TOL**2:
                solution = self._maximize(solution.theta, self._options)
            is_higher = solution.value < best.value - tuning.FIRTH_SEARCH_TOL**2
            if is_higher and solution.status is Status.CONVERGED:
                best = result = solution
        return result

    def _maximize(
        self,
        start: Array,
        options: SolverOptions,
        is_explored: Callable[[Array], bool] | None = None,
    ) -> Solution:
        if self._is_small:
            solution, _ = self._run_compiled(start, None, options)
            if solution.status is Status.CONVERGED:
                return solution
        return self._run_lbfgs(start, options, is_explored)

    def _fit_ridge(self, scale: float, start: Array | None) -> Array:
        """Return a loose fit from ``start`` with ``scale`` times the first ridge."""
        objective = self._objective.with_data(self._objective.data, scale * self._ridge)
        options = SolverOptions(tuning.FIRTH_START_TOL, self._options.max_iter)
        solution = minimize(objective, start, options)
        self.attempts += solution.attempts
        return solution.theta

    def _generate_starts(self, hessian: Hessian) -> Iterator[Array]:
        """Yield starts: other fits, and the theta of ``hessian`` with a row moved.

        A move is omitted if it ends within a standard error of theta or of another.
        """
        objective, theta = self._objective, hessian.theta
        root = ExactFactor(hessian, self._absent).compute_inverse_root()
        mean = compute_weighted_mean(
            objective.data, hessian.compute_grams(), not self._absent[0]
        )
        objective.count_passes()
        rows = reduce_rows(
            objective.data,
            theta,
            partial(_find_uncertain_rows, root, mean),
            _merge_uncertain_rows,
            copies_rows=True,
        )
        if not len(rows):
            return
        blocks, moves = root.reshape(*objective.shape, -1), [np.zeros(objective.size)]
        for row in rows[:, 1:]:
            eta = np.einsum("kj,j->k", theta.reshape(objective.shape), row)
            whitened = np.einsum("kjp,j->kp", blocks, row)
            for change in -eta, tuning.FIRTH_TRUST_RADIUS * np.sign(eta):
                move = np.linalg.lstsq(whitened, change)[0]
                if np.linalg.norm(moves - move, axis=1).min() > 1:
                    moves.append(move)
                    yield theta + np.einsum("ip,p->i", root, move)
        if not self._has_tried_fits:
            self._has_tried_fits, start = True, None
            yield objective.compute_null_theta()
            has_ridge_fit = self.aliased is None and bool(self._ridge[1:].all())
            for scale in tuning.FIRTH_WEAK_RIDGE_SCALES * has_ridge_fit:
                yield (start := self._fit_ridge(scale, start))

    def _run_compiled(
        self, start: Array, ridge: Array | None, options: SolverOptions
    ) -> tuple[Solution, float]:
        """Return the compiled loop's solution, and the largest variance of any eta."""
        objective, theta = self._objective, start.copy()
        assert isinstance(objective.data, InMemoryDataset)
        n_iter, value, decrement, error, max_variance = linalg.solve_small_firth(
            objective.data.kernels,
            theta,
            ridge,
            objective.fit_intercept,
            compute_discriminant_weight(objective),
            options.tol * objective.compute_standard_error_unit(),
            options.max_iter,
            options.bind_logger(objective.data.n),
        )
        evidence = Evidence(theta, value, decrement, error)
        solution = certify_compiled(objective, evidence, n_iter, options)
        return self._record("firth_compiled", solution), max_variance

    def _run_lbfgs(
        self,
        start: Array,
        options: SolverOptions,
        is_explored: Callable[[Array], bool] | None = None,
    ) -> Solution:
        arguments = self._objective, start, options, self._absent, is_explored
        return self._record("firth_lbfgs", minimize_firth_locally(*arguments))

    def _record(self, solver: str, solution: Solution) -> Solution:
        n_passes = self._objective.counter.take()
        self.attempts = solution.with_attempt(solver, n_passes, self.attempts).attempts
        return solution


def _is_near(maximum: Array, information: Array, theta: Array) -> bool:
    """Return whether a search that has reached ``theta`` would end at ``maximum``."""
    difference = theta - maximum
    squared_distance = np.einsum("i,ij,j->", difference, information, difference)
    return bool(squared_distance < tuning.FIRTH_BASIN_RADIUS**2)


def _find_uncertain_rows(root: Array, mean: Array, terms: RowDerivatives) -> Array:
    """Return (variance of eta, 1, x - centre) for the rows of largest variance."""
    variances = np.einsum("ikk->i", terms.compute_eta_covariances(root, mean))
    if (weight := terms.data.rows.weight) is not None:
        variances *= weight[terms.rows] > 0
    indices = np.flatnonzero(variances > tuning.FIRTH_UNIMODAL_VARIANCE)
    if not len(indices):
        return np.empty((0, 2 + terms.data.d))
    rows = np.column_stack([variances[indices], terms.build_design_rows()[indices]])
    return _merge_uncertain_rows(rows, rows[:0])


def _merge_uncertain_rows(first: Array, second: Array) -> Array:
    rows = np.concatenate([first, second])
    order = np.argsort(-rows[:, 0], kind="stable")
    return rows[order[: tuning.MAX_FIRTH_UNCERTAIN_ROWS]]
