"""The state of SGD, and the pass that updates it."""

from collections.abc import Iterator
from typing import Any, Self

import numpy as np

from ...backends import linalg
from ...datasets.engine import Engine
from ...datasets.selection import gather_rows
from ...datasets.training_data import TrainingData
from ...families import Family
from ...matrices import Array, DesignMatrix
from . import batching
from .options import EpochSchedule, SGDOptions

# The contents of `SGDState.accumulators`, in the order that the compiled kernel uses.
TOTAL_NAMES = (
    "total_weight",
    "row_count",  # of the rows in the curvature estimate
    "coefficient_scale",  # the ridge's shrinkage at a fixed rate, applied lazily
    "pending_penalty",  # the fraction of the ridge's gradient that is yet to be applied
    "max_abs_response",
)
MATRIX_NAMES = "factored_curvatures", "gram_matrices", "cholesky_factors"
TOTAL_WEIGHT, ROW_COUNT, COEFFICIENT_SCALE, MAX_ABS_RESPONSE = 0, 1, 2, 4
N_TOTALS = len(TOTAL_NAMES)

MAX_MATRIX_SIZE = 150  # parameters per score; above it, the curvature is a diagonal
MATRIX_RATE_MULTIPLIER = 1.5  # above Newton's rate, so that early errors decay sooner
MAX_ETA_CHANGE = 3.0  # per step, in units over which the curvature changes e-fold
MAX_LEARNING_RATE = 1e100  # that of a parameter with no curvature yet
MAX_HISTORY_LENGTH = 10_000
MAX_HISTORY_VALUES = 2**22


class SGDState:
    """The parameters of an online model, with all that its next pass needs.

    Parameters
    ----------
    family : Family
    options : SGDOptions
    centre : ndarray of shape (d,)
        The parameters act on ``X - centre``.
    intercepts : ndarray of shape (family.n_outputs,)
        The initial intercepts. The coefficients start at 0.
    record_history : bool

    Attributes
    ----------
    parameters_and_rates : ndarray of shape (1 + d, n_scores, 2)
        Each parameter beside its automatic learning rate, so that a sparse update
        reads one cache line.
    accumulators : ndarray
        The totals of `TOTAL_NAMES` and, if ``has_matrix``, the arrays of
        `MATRIX_NAMES`.
    history : list of ndarray, or None
        `theta` at the start and after every ``history_interval`` steps.
    """

    def __init__(
        self,
        family: Family,
        options: SGDOptions,
        centre: Array,
        intercepts: Array,
        record_history: bool,
    ) -> None:
        is_automatic = not options.learning_rate
        has_matrix = is_automatic and 1 + len(centre) <= MAX_MATRIX_SIZE
        self._allocate(family, options, centre, has_matrix)
        values = self.parameters_and_rates
        values[0, :, 0] = family.to_symmetric_coding(intercepts[:, None])[:, 0]
        values[0, :, 1] = MAX_LEARNING_RATE
        values[1:, :, 1] = 1 / (options.alpha + 1 / MAX_LEARNING_RATE)
        self.accumulators[COEFFICIENT_SCALE] = 1
        self.eta_range = -np.inf, np.inf
        if is_automatic:
            self.eta_range = family.compute_safe_eta_range(intercepts)
        self.max_eta_change = MAX_ETA_CHANGE * family.compute_eta_scale(intercepts)
        self.n_steps, self.history_interval = 0, 1
        self.history = [self.theta] if record_history else None

    def _allocate(
        self, family: Family, options: SGDOptions, centre: Array, has_matrix: bool
    ) -> None:
        """Store the arguments, and create the kernel's two buffers, zeroed."""
        self.family, self.options = family.with_expected_information(), options
        self.centre, self.centred_columns = centre, np.flatnonzero(centre)
        self.has_matrix = has_matrix
        size, score_count = 1 + len(centre), family.n_scores
        self.parameters_and_rates = np.zeros((size, score_count, 2))
        self.accumulators = np.zeros(
            linalg.get_sgd_state_size(size, score_count) if has_matrix else N_TOTALS
        )

    @property
    def theta(self) -> Array:
        """A copy of the parameters, of shape (n_scores, 1 + d)."""
        theta = self.parameters_and_rates[:, :, 0].T.copy()
        theta[:, 1:] *= self.accumulators[COEFFICIENT_SCALE]
        return theta

    @property
    def rows_seen(self) -> int:
        """The number of rows in the curvature estimate."""
        return int(self.accumulators[ROW_COUNT])

    def set_parameters(self, theta: Array) -> None:
        """Replace the parameters by ``theta``, of shape (n_scores, 1 + d)."""
        self.parameters_and_rates[:, :, 0] = theta.T
        self.accumulators[COEFFICIENT_SCALE] = 1

    def step_to(self, theta: Array) -> None:
        """Move to ``theta`` as one more step, which `history` records."""
        self.set_parameters(theta)
        self._count_steps(1)

    def set_learning_rates(self, rates: Array) -> None:
        """Replace the automatic learning rates by ``rates``, shaped like `theta`."""
        self.parameters_and_rates[:, :, 1] = np.minimum(rates.T, MAX_LEARNING_RATE)

    def copy(self, options: SGDOptions | None = None) -> Self:
        """Return an independent, writable copy, with any new ``options``."""
        other = object.__new__(type(self))
        other.__dict__ = self.__dict__ | {
            "options": options or self.options,
            "parameters_and_rates": np.array(self.parameters_and_rates),
            "accumulators": np.array(self.accumulators),
            "history": self.history and self.history[:],
        }
        return other

    def run_pass(
        self,
        rows: TrainingData,
        engine: Engine,
        schedule: EpochSchedule,
        first_row: int = 0,
        end_row: int | None = None,
    ) -> bool:
        """Update the parameters on ``rows[first_row:end_row]``, in order; return True.

        Return False if a value overflowed, which leaves the state unusable.
        """
        X, row_count, family = rows.X, end_row or len(rows.y), self.family
        learning_rate, _, alpha, fit_intercept = self.options
        if X.is_csr and (len(self.centred_columns) or X.row_contents[0]):
            X = X.move_to_dense(self.centred_columns)
        # Only the compiled back end has the automatic rate.
        backend: Any = engine.backend if learning_rate else linalg.COMPILED_BACKEND
        is_compiled = backend is linalg.COMPILED_BACKEND
        model = family.code, family.n_outputs, self.centre
        needs_gather = rows.row_indices is not None and X.is_column_major
        if not needs_gather:
            kernels = backend.Rows(X.kernel_input, *rows[1:4], *model, rows.row_indices)
        penalty_fraction, rate_multiplier, updates_curvature, factor = schedule
        settings = (
            learning_rate,
            rate_multiplier or (MATRIX_RATE_MULTIPLIER if self.has_matrix else 1.0),
            alpha,
            penalty_fraction,
            self.max_eta_change,
            *self.eta_range,
            fit_intercept,
            updates_curvature and not learning_rate,
        )
        arguments = self.parameters_and_rates, self.accumulators, factor, settings
        calls = (
            self._plan_calls(X, first_row, row_count, schedule)
            if row_count > 1
            else [(1, 0, 1)]
        )
        for batch_size, start, stop in calls:
            if needs_gather:
                gathered = gather_rows(rows, start, stop, engine.n_threads)
                kernels = backend.Rows(*gathered, *model, None)
                start, stop = 0, stop - start
            if is_compiled:
                is_finite = backend.run_sgd_pass(
                    kernels, *arguments, batch_size, start, stop
                )
            else:
                is_finite = self._run_reference_batches(
                    kernels, penalty_fraction, batch_size, start, stop
                )
            if not is_finite:
                return False
            self._count_steps(-(-(stop - start) // batch_size))
        return True

    def _count_steps(self, count: int) -> None:
        self.n_steps += count
        if self.history is not None and not self.n_steps % self.history_interval:
            self._append_history(self.history)

    def choose_batch_size(
        self, X: DesignMatrix, row_count: int, schedule: EpochSchedule
    ) -> tuple[int, int | None]:
        """Return the next batch's size, and the rows until that changes, if it will."""
        options = self.options
        if options.batch_size or options.learning_rate:
            return int(min(options.batch_size or 1, row_count)), None
        max_batch_size = batching.compute_max_batch_size(
            X, self.family.n_scores, self.has_matrix, schedule
        )
        return batching.choose_batch_size(
            row_count, self.rows_seen, max_batch_size, schedule
        )

    def _plan_calls(
        self, X: DesignMatrix, start: int, row_count: int, schedule: EpochSchedule
    ) -> Iterator[tuple[int, int, int]]:
        """Yield (batch_size, start, stop) for each kernel call of a pass over ``X``.

        It covers the rows from ``start`` to ``row_count``. Each call is planned from
        the state that the previous call left.
        """
        max_call_rows = batching.compute_max_call_rows(X, row_count)
        while start < row_count:
            batch_size, call_rows = self.choose_batch_size(X, row_count, schedule)
            batch_count = max((call_rows or max_call_rows) // batch_size, 1)
            if self.history is not None:
                interval = self.history_interval
                batch_count = min(batch_count, interval - self.n_steps % interval)
            stop = min(start + batch_count * batch_size, row_count)
            yield batch_size, start, stop
            start = stop

    def _append_history(self, history: list[Array]) -> None:
        """Append `theta` to ``history``; if that is full, drop every second entry."""
        history.append(self.theta)
        max_length = min(MAX_HISTORY_LENGTH, MAX_HISTORY_VALUES // history[0].size)
        if len(history) > max(max_length, 2) and len(history) % 2:
            del history[1::2]
            self.history_interval *= 2

    @np.errstate(all="ignore")
    def _run_reference_batches(
        self,
        kernels: Any,
        penalty_fraction: float,
        batch_size: int,
        start: int,
        stop: int,
    ) -> bool:
        """Run fixed-rate batches on the rows ``start:stop`` of ``kernels``.

        This is the reference for the compiled pass. Return whether all is finite.
        """
        learning_rate, _, alpha, fit_intercept = self.options
        theta, family = self.theta, self.family
        for first in range(start, stop, batch_size):
            end = min(first + batch_size, stop)
            weights = kernels.weight
            weight = end - first if weights is None else weights[first:end].sum()
            self.accumulators[TOTAL_WEIGHT] += weight
            sums = kernels.compute_derivatives(
                family.to_reference_coding(theta).ravel(), None, first, end
            )
            gradient = family.to_symmetric_gradient(
                sums[1:].reshape(family.n_outputs, -1)
            )
            gradient[:, 0] *= fit_intercept
            fraction = penalty_fraction or 1 / (self.accumulators[TOTAL_WEIGHT] or 1)
            gradient[:, 1:] += alpha * weight * fraction * theta[:, 1:]
            theta -= learning_rate * gradient
        self.set_parameters(theta)
        return bool(np.isfinite(sums[0] + theta.sum()))

    def export_values(self) -> dict[str, Any]:
        """Return the state as named values independent of the kernel's layout."""
        matrices: Any = (None,) * len(MATRIX_NAMES)
        if self.has_matrix:
            curvatures, grams, factors = self._get_matrix_views()
            matrices = curvatures, np.triu(grams), np.triu(factors)
        return {
            "family": self.family,
            "options": self.options,
            "centre": self.centre,
            "parameters": self.parameters_and_rates[:, :, 0].T,
            "learning_rates": self.parameters_and_rates[:, :, 1].T,
            **dict(
                zip(TOTAL_NAMES, self.accumulators[:N_TOTALS].tolist(), strict=True)
            ),
            **dict(zip(MATRIX_NAMES, matrices, strict=True)),
            "eta_range": self.eta_range,
            "max_eta_change": self.max_eta_change,
            "n_steps": self.n_steps,
            "history_interval": self.history_interval,
            "history": self.history,
        }

    @classmethod
    def from_values(cls, **values: Any) -> Self:
        """Return the state whose `export_values` are ``values``."""
        family, centre, grams = (
            values[k] for k in ("family", "centre", "gram_matrices")
        )
        shape = family.n_scores, 1 + len(centre)
        if values["parameters"].shape != shape or not (
            grams is None or grams.shape == (*shape, shape[1])
        ):
            raise ValueError(
                f"the SGD state does not match parameters of shape {shape}"
            )
        self = object.__new__(cls)
        self._allocate(family, values["options"], centre, grams is not None)
        self.parameters_and_rates[:, :, 0] = values["parameters"].T
        self.parameters_and_rates[:, :, 1] = values["learning_rates"].T
        self.accumulators[:N_TOTALS] = [values[name] for name in TOTAL_NAMES]
        if self.has_matrix:
            for name, view in zip(MATRIX_NAMES, self._get_matrix_views(), strict=True):
                view[:] = values[name]
        self.eta_range, self.max_eta_change = (
            values["eta_range"],
            values["max_eta_change"],
        )
        self.n_steps, self.history = values["n_steps"], values["history"]
        self.history_interval = values["history_interval"]
        return self

    def _get_matrix_views(self) -> tuple[Array, Array, Array]:
        """Return the arrays of `MATRIX_NAMES`, without the kernel's padding."""
        size, score_count, _ = self.parameters_and_rates.shape
        curvatures, grams, factors = np.split(
            self.accumulators[N_TOTALS:],
            [score_count * size, score_count * size * (1 + size)],
        )
        padded_size = -(-size // 4) * 4
        return (
            curvatures.reshape(score_count, size),
            grams.reshape(score_count, size, size),
            factors.reshape(score_count, padded_size, -1)[:, :size, :size],
        )
