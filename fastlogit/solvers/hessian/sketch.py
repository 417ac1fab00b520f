"""An approximate Hessian from few rows, sampled by their leverage during a pass."""

import math

import numpy as np

from ...backends import linalg
from ...backends.protocol import Sketch
from ...datasets.dataset import Dataset
from ...matrices import Array
from .. import tuning
from ..objective import Objective, Point
from .operator import Hessian


class Sketcher:
    """Holds the factor of the last sketch, and plans the next from what that showed.

    A row is sampled with a probability that grows with its Hessian weight and its
    standardised norm, which covers rare events, rare dummies and heavy tails. Where a
    subsample has shown none of those, cheaper uniform runs of rows are taken.
    """

    def __init__(self, objective: Objective) -> None:
        data, self._eta_scale = objective.data, objective.eta_scale
        #: The typical magnitude of the intercept and of each column's nonzero values.
        self.spread = np.append(1, data.spread)
        self._scale = _invert_scale(1.5 * data.spread)
        hessian_weights = data.family.compute_null_hessian_weights(data.null_intercepts)
        self._total_hessian_weights = data.total_weight * hessian_weights
        self._n_parameters = (data.d + 1) * data.family.n_outputs**0.5
        self.min_rows = tuning.MIN_SKETCH_ROWS_PER_PARAMETER * self._n_parameters
        self.use_float32 = True
        self.cholesky: linalg.Cholesky | None = None
        self._has_even_leverage = False  # as far as the last subsample showed
        self.allows_uniform = not data.has_rare_class

    @property
    def is_uniform(self) -> bool:
        """Whether a sketch takes uniform runs of rows."""
        return self._has_even_leverage and self.allows_uniform

    def require_leverage_sampling(self) -> None:
        """Take no more uniform sketches."""
        self.allows_uniform = False

    def require_float64(self) -> None:
        """Take no more float32 sketches."""
        self.use_float32 = False

    def choose_size(self, data: Dataset, log_reduction: float) -> float:
        """Return the rows with which the error falls by ``exp(log_reduction)`` soonest.

        A sketch of h rows leaves about sqrt(d / h) of the error at each step.
        """
        gram_cost = data.estimate_gram_cost(self.use_float32)
        rows_per_pass, n_rows = data.pass_cost / gram_cost, self.min_rows
        for _ in range(3):  # a fixed point of the optimality condition
            log_rate = 0.5 * math.log(n_rows / (data.d + 1))
            n_rows = 1.5 * log_reduction * rows_per_pass / log_rate**2
            n_rows = max(self.min_rows, n_rows)
        max_rows = tuning.MAX_SKETCH_ROWS_PER_COLUMN * (data.d + 1)
        return min(n_rows, max_rows + data.overhead / gram_cost)

    def evaluate(self, objective: Objective, n_rows: float, theta: Array) -> Point:
        """Return the point at ``theta``, with a sketch of about ``n_rows`` rows."""
        fraction, rates = n_rows / objective.data.n, None
        if fraction > tuning.MAX_SKETCH_FRACTION:
            fraction = 1.0
        elif not self.is_uniform:
            totals = self._total_hessian_weights
            rates = (
                n_rows * objective.loss_scale / len(self.spread) / len(totals) / totals
            )
        sketch = Sketch(self._scale, rates, self.use_float32, fraction)
        return objective.evaluate(theta, sketch)

    def factorize(self, objective: Objective, grams: Array, damping: float = 0) -> bool:
        """Factor the sketch ``grams``; return False if it must be retaken in float64.

        ``damping`` adds the curvature of that many typical rows to each column.
        """
        self.update_scales(objective, grams)
        hessian = objective.assemble_hessian(grams)
        diagonal = np.einsum("ii->i", hessian).reshape(objective.shape)
        ridge = damping * objective.typical_hessian_weight * self.spread**2
        diagonal += ridge
        self._diagonal = diagonal.ravel().copy()
        min_pivots = self._diagonal * (
            tuning.FLOAT32_PIVOT_RATIO
            if self.use_float32
            else tuning.RESOLVED_PIVOT_RATIO
        )
        min_pivots[objective.fixed] = np.inf
        self.cholesky = linalg.Cholesky(hessian, min_pivots)
        pivots = self.cholesky.pivots

        if damping:
            is_seen = pivots.reshape(objective.shape) > tuning.WELL_SAMPLED * ridge
            has_light_tails = self._relative_spread > tuning.LIGHT_TAIL_SPREAD
            self._has_even_leverage = bool(
                (is_seen.ravel() | objective.fixed).all() and has_light_tails.all()
            )
        if (damping and self._has_even_leverage) or not self.use_float32:
            return True
        is_lost = (pivots == 0) & (min_pivots != 0) & ~objective.fixed
        self.use_float32 = not is_lost.any()
        return self.use_float32

    def solve(self, gradient: Array) -> Array:
        """Return the inverse of the last sketch times ``gradient``."""
        assert self.cholesky is not None
        return self.cholesky.solve(gradient)

    def estimate_sampling_error(self, data: Dataset, n_rows: float) -> float:
        """Return the relative error of a sketch of ``n_rows`` rows of ``data``."""
        if n_rows > tuning.MAX_SKETCH_FRACTION * data.n:
            return 0.0
        return (self._n_parameters / n_rows) ** 0.5

    def bound_rounding_error(
        self, objective: Objective, theta: Array, step: Array
    ) -> float:
        """Return the factor's relative error; infinite if it misses a parameter."""
        assert self.cholesky is not None
        floor = Hessian(objective, theta).compute_rounding_floor(self._diagonal, False)
        is_resolved = self.cholesky.pivots > tuning.SKETCH_ROUNDING_MARGIN * floor
        is_unseen = step.reshape(objective.shape)[:, self._has_no_curvature].any()
        if is_unseen or not (is_resolved | objective.fixed).all():
            return math.inf
        precision = (
            tuning.FLOAT32_GRAM_ERROR if self.use_float32 else tuning.FLOAT64_GRAM_ERROR
        )
        return precision * self.cholesky.estimate_condition(self._diagonal)

    def estimate_eta_change(self, step: Array, decrement: float) -> float:
        """Return how far ``step`` moves eta in typical rows, or in a rare column's."""
        magnitudes = np.abs(step.reshape(-1, len(self.spread))) * self.spread
        magnitudes[:, 1:] *= self._relative_spread > tuning.RARE_COLUMN_SPREAD
        largest = float(magnitudes.max()) / self._eta_scale
        return max(largest, self.compute_rms_eta_change(decrement))

    def compute_rms_eta_change(self, decrement: float) -> float:
        """Return the root mean square change in eta of a step of ``decrement``."""
        total = np.sqrt(self._total_hessian_weights.sum())
        return float(decrement / total / self._eta_scale)

    def compute_max_drift(self, n_rows: float) -> float:
        """Return the change in eta that spoils a sketch more than its sampling does."""
        drift = 2.5 * (self._n_parameters / n_rows) ** 0.5
        low, high = tuning.SKETCH_DRIFT_RANGE
        return min(max(drift, low), high)

    @property
    def has_heavy_tails(self) -> bool:
        """Whether few rows hold the curvature of some column."""
        return bool((self._relative_spread < tuning.HEAVY_TAIL_SPREAD).any())

    @property
    def has_extreme_values(self) -> bool:
        """Whether a single row may hold the curvature of some column."""
        return bool((self._relative_spread < tuning.EXTREME_VALUE_SPREAD).any())

    @property
    def _relative_spread(self) -> Array:
        """Each column's typical nonzero magnitude over its root mean square."""
        return self._scale * self.spread[1:]

    def update_scales(self, objective: Objective, grams: Array) -> None:
        """Standardise later sketches by the columns' mean squares in ``grams``."""
        self._total_hessian_weights = objective.data.family.sum_hessian_weights(grams)
        squares = np.einsum("kii->i", grams)
        mean_squares = squares / squares[0]
        self._has_no_curvature = ~(mean_squares > 0)
        self._scale = _invert_scale(np.sqrt(mean_squares[1:]))
        if not self.spread.all():
            self._fill_in_spread(grams[:, 0].sum(axis=0), squares, objective.data.n)

    def measure_rare_columns(self, objective: Objective, theta: Array) -> None:
        """Scale the columns that the probe missed, or all their rows would be taken."""
        data = objective.data
        sums, squares = Hessian(objective, theta).compute_diagonal().sum(axis=1)
        measured = _invert_scale(np.sqrt(squares[1:] / squares[0]))
        self._scale = np.where(data.spread == 0, measured, self._scale)
        self._fill_in_spread(sums, squares, data.n)

    def _fill_in_spread(self, sums: Array, squares: Array, n_rows: int) -> None:
        """Use sum(w x^2) / sum(w x), which for a rare dummy is its nonzero value."""
        spread = np.fmin(squares / np.abs(sums), np.sqrt(squares / squares[0] * n_rows))
        self.spread = np.where(self.spread == 0, spread, self.spread)


def _invert_scale(scale: Array) -> Array:
    return np.where(scale > 0, 1 / scale, tuning.UNSEEN_COLUMN_SCALE)
