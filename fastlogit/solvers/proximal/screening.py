"""Solve an elastic net on the columns that are likely to matter, then check the rest.

A few penalties at a time share a working set. One read of X then checks the dual point
of each on every column, which extends its certificate to all of them.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ...datasets.in_memory import InMemoryDataset
from ...datasets.working_set import WorkingSet
from ...matrices import Array
from .. import cost_model, tuning
from ..hessian.operator import Hessian
from ..objective import Objective, to_parameter_indices
from ..report import SolverAttempt
from ..result import Solution, SolverOptions, Status
from .dispatch import SolverChain, solve_compiled_lasso, solve_unscreened
from .lbfgs_route import LBFGSRoute
from .null_fit import PathStart, compute_entry_alphas


class _PathPoint(NamedTuple):
    alpha: float
    theta: Array
    entry_alphas: Array


class ScreenedPath:
    """The solutions of ``loss`` in memory at falling penalties, from ``start``.

    ``theta`` is that of ``start``, or a better guess.
    """

    def __init__(
        self, loss: Objective, start: PathStart, theta: Array, options: SolverOptions
    ) -> None:
        assert isinstance(loss.data, InMemoryDataset)
        self._loss, self._data, self._options = loss, loss.data, options
        self._start, self._unit_penalty = start, start.penalty
        self._max_alpha = float(start.entry_alphas.max(initial=0))
        self._current = _PathPoint(self._max_alpha, theta, start.entry_alphas)
        self._previous: _PathPoint | None = None
        self._is_warm = theta is not start.solution.theta
        #: Columns without L1, and those that screening has missed before.
        self._is_retained = start.penalty.l1[1:] == 0
        self._working_set = WorkingSet(loss.data)
        self._attempts: tuple[SolverAttempt, ...] = ()  # towards the next solution
        self._failed_sizes: dict[str, int] = {}
        self._has_continued = False  # through penalties that were not asked for
        self._lbfgs = LBFGSRoute(loss, start)

    def solve(self, alphas: list[float]) -> Iterator[Solution]:
        """Yield the solution for each of ``alphas``, which must be in falling order."""
        alphas, (l1, l2) = alphas[:], self._unit_penalty
        while alphas and alphas[0] >= self._max_alpha and not l2[l1 == 0].any():
            del alphas[0]
            yield self._start.solution
        is_small = cost_model.suits_compiled(
            self._loss, tuning.UNSAMPLED_COMPILED_FACTOR
        )
        while alphas and is_small:
            penalty, theta = self._unit_penalty.scale(alphas[0]), self._current.theta
            solution = solve_compiled_lasso(self._loss, theta, penalty, self._options)
            if is_small := self._record("compiled", solution):
                del alphas[0]
                yield self._finish(solution)
        while alphas:
            for solution in self._solve_next(alphas[:]):
                del alphas[0]
                yield solution

    def _solve_next(self, alphas: list[float]) -> Iterator[Solution]:
        """Yield the solutions of some of the first ``alphas``, or move towards them."""
        is_far = self._is_too_far(alphas[0])
        current = self._current
        next_entry = current.entry_alphas[~current.theta[:, 1:].any(axis=0)].max(
            initial=0
        )
        stage = max(
            tuning.CONTINUATION_RATIO * min(current.alpha, next_entry),
            alphas[0] / tuning.CLOSE_PENALTY_RATIO,
        )
        batch, columns, is_complete = self._screen([stage] if is_far else alphas)
        if self._lbfgs.suits(max(len(columns), self._count_violators())):
            for solution in self._lbfgs.solve(
                self._current.theta, alphas, self._options
            ):
                if self._record("proximal_lbfgs", solution):
                    yield self._finish(solution)
                elif solution.theta.size <= tuning.MAX_LASSO_GRAM_SIZE:
                    self._failed_sizes["coordinate_descent"] = solution.theta.size
        elif is_far:
            self._has_continued = True
            self._solve_loosely(stage, columns)
        elif self._needs_no_screening(columns):
            yield from solve_unscreened(
                self._loss,
                self._current.theta,
                self._unit_penalty,
                alphas,
                self._options,
                self._attempts,
            )
        elif not is_complete:
            self._solve_loosely(batch[0], columns)
        else:
            yield from self._solve_batch(batch, columns)

    def _record(self, solver: str, solution: Solution) -> bool:
        """Record a ``solution`` on all the columns; return whether it converged."""
        n_passes = self._loss.counter.take()
        self._attempts = solution.with_attempt(
            solver, n_passes, self._attempts
        ).attempts
        if np.isfinite(solution.value):
            self._is_warm |= solution.theta is not self._current.theta
            self._current = self._current._replace(theta=solution.theta)
        return solution.status is Status.CONVERGED

    def _finish(self, solution: Solution) -> Solution:
        attempts, self._attempts = self._attempts, ()
        return solution._replace(attempts=attempts)

    def _is_too_far(self, alpha: float) -> bool:
        """Return whether ``alpha`` must be reached through stronger penalties.

        On nearly separable rows, descent from a distant solution is very slow.
        """
        is_tall = self._data.n > tuning.CONTINUATION_ROWS * self._current.theta.size
        if self._is_warm or is_tall:
            return False
        floor = tuning.MIN_CONTINUATION_ALPHA * self._max_alpha
        return max(alpha / tuning.CONTINUATION_RATIO, floor) < self._current.alpha

    def _count_violators(self) -> int:
        """Count the columns whose gradient exceeds the last solution's penalty."""
        return int(np.count_nonzero(self._current.entry_alphas > self._current.alpha))

    def _needs_no_screening(self, columns: Array) -> bool:
        data = self._data
        saves_little = (
            len(columns) > tuning.MAX_SCREENED_FRACTION * data.d
            or self._count_violators() > tuning.MAX_VIOLATOR_FRACTION * data.d
            or (data.pass_cost < tuning.SHORT_PASS_COST and data.d < tuning.FEW_COLUMNS)
            or self._working_set.is_sparse
        )
        return saves_little and cost_model.suits_gram(data, data.d)

    def _screen(self, alphas: list[float]) -> tuple[list[float], Array, bool]:
        """Return the next ``alphas``, their columns, and whether those may suffice."""
        data, current, previous = self._data, self._current, self._previous
        is_kept = self._is_retained | current.theta[:, 1:].any(axis=0)
        n_kept, is_sparse = int(np.count_nonzero(is_kept)), self._working_set.is_sparse
        max_entering = tuning.MIN_ENTERING_COLUMNS + n_kept
        max_entering += int(tuning.ENTERING_FRACTION * data.d)
        size = tuning.SPARSE_BATCH_SIZE if is_sparse else tuning.DENSE_BATCH_SIZE
        size *= 1 + (not is_sparse and n_kept < tuning.SMALL_SUPPORT_FRACTION * data.d)
        size = min(
            size, tuning.MAX_CHECK_VALUES // (data.n * data.family.n_outputs) + 1
        )
        for count in range(min(size, len(alphas)), 0, -1):
            alpha, expected = alphas[count - 1], current.entry_alphas
            if previous:
                ratio = (current.alpha - alpha) / (previous.alpha - current.alpha)
                trend = min(ratio, 2 * size) * (expected - previous.entry_alphas)
                expected = expected + np.maximum(trend, 0)
            # A set that is being repaired takes more, as each round costs a solve.
            is_repair = alpha == current.alpha and self._has_continued
            margin = tuning.REPAIR_MARGIN if is_repair else tuning.SCREENING_MARGIN
            is_likely = expected >= margin * alpha
            if len(entering := np.flatnonzero(is_likely & ~is_kept)) <= max_entering:
                break
        else:  # alpha is far below the last one
            order = np.argsort(-current.entry_alphas[entering])
            entering = entering[order[: tuning.MIN_ENTERING_COLUMNS + 2 * n_kept]]
        is_kept[entering] = True
        is_complete = alpha > tuning.CLOSE_PENALTY_RATIO * current.alpha or not (
            self._has_continued or (current.entry_alphas > alpha)[~is_kept].any()
        )
        return alphas[:count], np.flatnonzero(is_kept), is_complete

    def _solve_loosely(self, alpha: float, columns: Array) -> None:
        """Move to an approximate solution for ``alpha``, to screen the columns by."""
        solutions, entry_alphas, is_missed = self._solve_on([alpha], columns, True)
        self._advance(alpha, solutions[0], columns, entry_alphas[0])
        self._retain(is_missed, columns)
        # After a failure, more intermediate penalties would only fail too.
        self._is_warm |= solutions[0].status is not Status.CONVERGED

    def _solve_batch(self, alphas: list[float], columns: Array) -> Iterator[Solution]:
        """Yield the solutions on ``columns``, until one needs another column."""
        solutions, entry_alphas, is_missed = self._solve_on(alphas, columns)
        for k, solution in enumerate(solutions):
            self._advance(alphas[k], solution, columns, entry_alphas[k])
            if is_missed[k].any() and solution.status is Status.CONVERGED:
                self._retain(is_missed, columns)
                self._is_retained |= is_missed[k] & (entry_alphas[k] <= alphas[k])
                return
            yield self._finish(solution._replace(theta=self._current.theta))

    def _solve_on(
        self, alphas: list[float], columns: Array, is_loose: bool = False
    ) -> tuple[list[Solution], Array, Array]:
        """Solve on ``columns``; also return the entry alphas and missed columns."""
        data, indices = self._data, to_parameter_indices(columns)
        options, is_final = self._options, not is_loose
        if is_loose:
            max_iter = min(options.max_iter, tuning.INTERMEDIATE_MAX_ITER)
            options = options._replace(tol=tuning.INTERMEDIATE_TOL, max_iter=max_iter)
        self._working_set.set_columns(columns)
        points = [point for point in (self._previous, self._current) if point]
        history = [(point.alpha, point.theta[:, indices]) for point in points]
        chain = SolverChain(
            self._loss,
            self._working_set,
            history[-1][1],
            self._unit_penalty.select_columns(columns),
            self._failed_sizes,
        )
        solutions, duals = [], []
        for alpha in alphas:
            if len(history) > 1 and history[-2][0] > history[-1][0] > alpha:
                (first, earlier), (last, _) = history[-2:]
                fraction = np.log(last / alpha) / np.log(first / last)
                chain.extrapolate(earlier, min(fraction, 2), alpha)
            solutions.append(chain.solve(alpha, options, falls_back=is_final))
            duals.append(chain.compute_dual_rows(solutions[-1]))
            history.append((alpha, solutions[-1].theta))
        self._failed_sizes |= chain.failed_sizes

        self._loss.count_passes()
        gradient_etas, errors = zip(*duals, strict=True)
        gradients = data.multiply_transposed(np.concatenate(gradient_etas))
        gradients = gradients.reshape(len(alphas), -1, 1 + data.d)
        entry_alphas = upper = compute_entry_alphas(data, gradients, self._unit_penalty)
        if any(errors) and is_final and len(columns) < data.d:
            theta = self._expand(solutions[-1].theta, columns)
            upper = entry_alphas + np.outer(errors, self._compute_error_scales(theta))
        is_missed = upper > np.array(alphas)[:, None]
        is_missed[:, columns] = False
        return solutions, entry_alphas, is_missed

    def _compute_error_scales(self, theta: Array) -> Array:
        """Return how far a dual point's unit error can move each entry alpha."""
        flat = self._data.family.to_reference_coding(theta).ravel()
        squares = Hessian(self._loss, flat).compute_diagonal()[1].max(axis=0)
        return np.sqrt(squares[1:]) / self._unit_penalty.l1[1:]

    def _expand(self, theta: Array, columns: Array) -> Array:
        expanded = np.zeros_like(self._current.theta)
        expanded[:, to_parameter_indices(columns)] = theta
        return expanded

    def _advance(
        self, alpha: float, solution: Solution, columns: Array, entry_alphas: Array
    ) -> None:
        if 0 < alpha < self._current.alpha:
            self._previous = self._current
        theta = self._expand(solution.theta, columns)
        self._current = _PathPoint(alpha, theta, entry_alphas)
        self._attempts += solution.attempts

    def _retain(self, is_missed: Array, columns: Array) -> None:
        """Keep the missed columns in all later working sets, unless they are many."""
        missed = np.flatnonzero(is_missed.any(axis=0))
        if len(missed) <= len(columns):
            self._is_retained[missed] = True
