"""Coordinate descent on one Newton step's quadratic, with Anderson acceleration.

The gradient at the start of the step is exact. The passes only steer, in float32.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from ...backends import linalg
from ...datasets.working_set import WorkingSet
from ...matrices import Array
from .. import tuning
from ..hessian.operator import compute_probabilities
from ..objective import to_parameter_indices
from ..penalties import ElasticNet


class ColumnDescent:
    """The quadratic model at ``theta`` plus ``penalty``, over a ``working_set``.

    ``derivatives`` are the rows' at ``theta``, from `compute_row_derivatives`. ``rate``
    is the expected ratio of the decreases of successive passes.

    A nearly saturated row has almost no curvature, so a Newton step can move it far
    across its loss. ``damping`` prevents that, as in the Levenberg-Marquardt method: it
    adds that fraction of the mean Hessian weight and of the row's own gradient.
    """

    def __init__(
        self,
        working_set: WorkingSet,
        theta: Array,
        derivatives: Array,
        penalty: ElasticNet,
        eta_scale: float,
        rate: float,
        damping: float,
    ) -> None:
        self._working_set, self._penalty, self._eta_scale = (
            working_set,
            penalty,
            eta_scale,
        )
        self._start, self.theta, self.rate, self.n_passes = theta, theta.copy(), rate, 0
        data, self._is_coupled = working_set.intercept_only, len(theta) > 1
        gradient_eta = data.family.to_symmetric_gradient(derivatives[:-1])
        self._hessian_weights = derivatives[-1:]
        if self._is_coupled:
            self._p = p = compute_probabilities(data, derivatives[:-1])
            is_observed = data.rows.y == np.arange(len(p))[:, None]
            # The gradient is w * p or w * (p - 1), with all its digits in either tail.
            self._hessian_weights = np.abs(gradient_eta) * np.where(
                is_observed, p, 1 - p
            )
        if damping:
            self._add_damping(damping, gradient_eta)
        #: (scores, parameters, 3): see `WorkingSet.compute_sums`.
        self.column_sums = working_set.compute_sums(gradient_eta, self._hessian_weights)

    def _add_damping(self, damping: float, gradient_eta: Array) -> None:
        data = self._working_set.intercept_only
        weight = 1 if data.rows.weight is None else data.rows.weight
        mean = self._hessian_weights.sum() / len(gradient_eta) / data.total_weight
        extra = damping * (mean * weight + np.abs(gradient_eta))
        if not self._is_coupled:
            self._hessian_weights = self._hessian_weights + extra
            return
        self._p += extra / np.where(weight > 0, weight, 1)
        self._p /= self._p.sum(axis=0)
        self._hessian_weights = weight * self._p * (1 - self._p)

    def _prepare_passes(self) -> None:
        self._weight_scale = scale = float(self._hessian_weights.max()) or 1.0
        self._hessian_weights = _to_float32(self._hessian_weights / scale)
        self._inverse_weights = np.float32(1) / np.maximum(
            self._hessian_weights, np.float32(tuning.MIN_FLOAT32_WEIGHT)
        )
        # One score keeps the change in its rows' gradient; several keep that in eta.
        self._row_changes = np.zeros_like(self._hessian_weights)
        if self._is_coupled:
            weight = self._working_set.intercept_only.rows.weight
            weighted = self._p * (1 if weight is None else weight) / scale
            self._p, self._weighted_p = _to_float32(self._p), _to_float32(weighted)
        l1 = self._penalty.l1
        self._slack = l1 - np.abs(self.column_sums[:, :, 0])
        self._is_active = (self.theta != 0) | (self._slack <= tuning.ACTIVE_SLACK * l1)
        self._history = [(self.theta.copy(), self._row_changes.copy())]

    def minimize(self, relative_error: float, max_passes: float) -> float:
        """Move `theta` towards the minimum, and return the decrease.

        It stops when about ``relative_error`` of that is left, or less than the change
        in the Hessian will undo, or after ``max_passes`` passes.
        """
        self._prepare_passes()
        total_weight = self.column_sums[:, 0, 1].sum() * self._eta_scale**2
        total = decrease = extrapolated = 0.0
        visits_all, checkpoint = False, self._start
        while self.n_passes < min(max_passes, tuning.MAX_DESCENT_PASSES):
            previous, decrease = decrease, self._run_pass(visits_all)
            total, self.n_passes = total + decrease, self.n_passes + 1
            if previous > 0 and not visits_all:  # about the worst of the recent rates
                rate = min(decrease / previous, tuning.MAX_DESCENT_RATE)
                self.rate = max(rate, 1 - 1.1 * (1 - self.rate))
            series = max(2 * self.rate / (1 - self.rate), 0.5)
            remaining = max(decrease * series, extrapolated / 3)
            is_done = remaining <= relative_error * total
            if is_done and (visits_all or self._excludes_inactive(total)):
                break
            model_error = tuning.MODEL_ERROR_FACTOR * total / total_weight
            forcing = min(model_error, tuning.MAX_DESCENT_FORCING)
            if not (is_done or remaining > forcing * total):
                break
            visits_all = is_done
            if self.n_passes % tuning.ANDERSON_MEMORY == 0:
                extrapolated = self._extrapolate()
                total += extrapolated
            phase = self.n_passes % tuning.GREEDY_BLOCK_INTERVAL
            if phase == tuning.GREEDY_BLOCK_INTERVAL // 2:
                checkpoint = self.theta.copy()
            if phase == 0 and self.rate > tuning.SLOW_DESCENT_RATE:
                block_decrease = self._solve_moving_blocks(checkpoint)
                total += block_decrease
                extrapolated += block_decrease
        return total

    def _excludes_inactive(self, decrease: float) -> bool:
        """Return whether, by Cauchy-Schwarz, no inactive coefficient would enter."""
        bound = np.sqrt(4 * decrease * self.column_sums[:, :, 2])
        return bool((self._is_active | (self._slack > bound))[:, 1:].all())

    def _run_pass(self, visits_all: bool) -> float:
        """Return the decrease of one pass over the active coefficients, or over all."""

        def descend(k: int, gradient_change: Array) -> float:
            return self._working_set.descend(
                np.flatnonzero(self._is_active[k, 1:] | visits_all),
                self.theta[k],
                self.column_sums[k],
                gradient_change,
                self._hessian_weights[k],
                self._weight_scale,
                *self._penalty,
            )

        return self._update_classes(descend)

    def _solve_moving_blocks(self, checkpoint: Array) -> float:
        """Solve for the columns that moved most since ``checkpoint``; see below."""
        moves = np.abs(self.theta - checkpoint) * np.sqrt(self.column_sums[:, :, 2])
        decrease = self._update_classes(partial(self._solve_moving_block, moves[:, 1:]))
        del self._history[:-1]
        return decrease

    def _solve_moving_block(
        self, moves: Array, k: int, gradient_change: Array
    ) -> float:
        """Minimise exactly over the columns of class ``k`` with the largest ``moves``.

        Descent is slow along nearly flat directions, such as between two rare words
        that differ only in saturated rows. Those are what still moves in late passes.
        """
        size = self._working_set.choose_block_size(tuning.GREEDY_BLOCK_INTERVAL / 3)
        size = min(size, tuning.MAX_GREEDY_BLOCK_SIZE, int(np.count_nonzero(moves[k])))
        block = np.sort(np.argsort(-moves[k])[:size])
        indices, weights = to_parameter_indices(block), self._hessian_weights[k]
        data = self._working_set.create_dataset(block).to_least_squares(weights)
        gradient = (
            self._weight_scale
            * data.multiply_transposed(gradient_change[None].astype(np.float64))[0]
        )
        solver = linalg.GramCoordinateDescent(
            self._weight_scale * data.compute_gram(), tuning.FLOAT64_JITTER * 100
        )
        theta = self.theta[k, indices]
        l1, l2 = self._penalty.select_columns(block)
        solution, decrease = solver.minimise(
            theta,
            self.column_sums[k, indices, 0] + gradient,
            l1,
            l2,
            0,
            tuning.GRAM_FORCING,
            True,
        )
        if not 0 < decrease < np.inf:
            return 0.0
        self.theta[k, indices] = solution
        gradient_change += weights * data.compute_eta((solution - theta)[None])[0]
        return decrease

    def _update_classes(self, update: Callable[[int, Array], float]) -> float:
        """Apply ``update`` to each class in turn, and return the total decrease.

        It takes the class and the change in its rows' gradient, and moves both.
        """
        decrease = 0.0
        mean = self._average(self._row_changes) if self._is_coupled else np.empty(0)
        for k in range(len(self.theta)):
            gradient_change = self._row_changes[k]
            if self._is_coupled:
                gradient_change = self._weighted_p[k] * (gradient_change - mean)
                before = gradient_change.copy()
            decrease += update(k, gradient_change)
            if self._is_coupled:
                eta_change = (gradient_change - before) * self._inverse_weights[k]
                self._row_changes[k] += eta_change
                mean += self._p[k] * eta_change
        self._is_active |= self.theta != 0
        state = self.theta.copy(), self._row_changes.copy()
        self._history = [*self._history[-tuning.ANDERSON_MEMORY :], state]
        return decrease

    def _average(self, eta_change: Array) -> Array:
        return np.einsum("ki,ki->i", self._p, eta_change)

    def _compute_value(self, theta: Array, row_changes: Array) -> float:
        """Return the objective's change since the start, without cancellation."""
        if self._is_coupled:
            squares = self._weighted_p * (row_changes - self._average(row_changes)) ** 2
        else:
            squares = row_changes * row_changes * self._inverse_weights
        (l1, l2), start = self._penalty, self._start
        theta = self._penalty.center_classes(theta)
        gradient = self.column_sums[:, :, 0] + l2 * (theta + start) / 2
        change = (theta - start) * gradient + l1 * (np.abs(theta) - np.abs(start))
        return float(change.sum()) + self._weight_scale * float(squares.sum()) / 2

    def _extrapolate(self) -> float:
        """Take the mixture of the last passes that would move least, if it is lower."""
        thetas, row_changes = zip(*self._history, strict=True)
        moves = (np.diff(thetas, axis=0) * np.sqrt(self.column_sums[:, :, 2]))[:, :, 1:]
        products = np.einsum("ikp,jkp->ij", moves, moves)
        min_pivots = tuning.RESOLVED_PIVOT_RATIO * products.diagonal()
        weights = linalg.Cholesky(products, min_pivots).solve(np.ones(len(moves)))
        if not weights.sum() > 0:
            return 0.0
        theta, changes = self.theta.copy(), self._row_changes.copy()
        for k, weight in enumerate((weights / weights.sum()).tolist()[:-1], 1):
            theta += weight * (thetas[k] - self.theta)
            changes += weight * (row_changes[k] - self._row_changes)
        decrease = self._compute_value(self.theta, self._row_changes)
        decrease -= self._compute_value(theta, changes)
        if not decrease > 0:
            return 0.0
        self.theta, self._row_changes = theta, changes
        self._history = [(theta.copy(), changes.copy())]
        return decrease


def _to_float32(values: Array) -> Array:
    """Return ``values`` as float32 without subnormal numbers, which are slow."""
    result = values.astype(np.float32)
    result[result < tuning.MIN_FLOAT32_WEIGHT] = 0
    return result
