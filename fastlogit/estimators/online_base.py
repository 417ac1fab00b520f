"""The base class of the online models: a first fit or batch, and later batches."""

import warnings
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted

from ..datasets.engine import Engine
from ..datasets.in_memory import InMemoryDataset
from ..datasets.training_data import TrainingData
from ..design.design import Design, DesignOptions, build_design
from ..glm.options import check_solver_options
from ..glm.parameters import split_parameters, to_output_offset
from ..matrices import Array
from ..solvers.result import Status
from ..solvers.stochastic.bounded_means import (
    needs_bounded_means,
    retain_rows_of_fit,
    run_bounded_pass,
)
from ..solvers.stochastic.epochs import run_epochs
from ..solvers.stochastic.extreme_rows import ExtremeRows
from ..solvers.stochastic.options import EpochSchedule, SGDOptions
from ..solvers.stochastic.state import SGDState
from ..validation import settings
from ..validation.matrix import Names, check_values
from ..validation.vectors import as_weights, fill_weightless_rows
from .predictors import Predictor

_STREAM_SCHEDULE = EpochSchedule()


class OnlineModel(Predictor):
    """A linear model fitted by SGD; ``coef_`` is read from its `SGDState`.

    In its methods, ``is_full_fit`` is True for `fit` and False for `partial_fit`.
    """

    alpha: float
    batch_size: Any
    learning_rate: Any
    max_epochs: int
    tol: float | None
    shuffle: bool
    random_state: Any
    record: bool
    verbose: int
    _sgd_state: SGDState
    _validated_parameters: tuple[Any, ...]  # those that `_sgd_state` was given
    _extreme_rows: tuple[Any, ...] | None = None  # the fields of `ExtremeRows`

    def _get_sgd_parameters(self) -> tuple[Any, ...]:
        """Return the parameters that `partial_fit` checks for changes."""
        return self.learning_rate, self.batch_size, self.alpha, self.fit_intercept

    def _check_sgd_options(self) -> SGDOptions:
        """Return the validated SGD parameters."""
        learning_rate, batch_size = 0.0, np.inf if self.batch_size is None else 0
        if not _is_auto(self.learning_rate):
            learning_rate = settings.check_number(
                self.learning_rate, "learning_rate", positive=True
            )
        if not (self.batch_size is None or _is_auto(self.batch_size)):
            batch_size = settings.check_count(self.batch_size, "batch_size")
        return SGDOptions(
            learning_rate,
            batch_size,
            settings.check_number(self.alpha, "alpha"),
            settings.check_flag(self.fit_intercept, "fit_intercept"),
        )

    def _build_initial_design(
        self, X: Any, offset: Any, sample_weight: Any, is_full_fit: bool
    ) -> Design:
        """Return the design of a new model. A stream keeps all declared levels."""
        self._ignores_unseen()
        options = self._check_sgd_options()
        design_options = DesignOptions(
            bool(options.alpha),
            options.fit_intercept,
            offset_column=self.offset_column,
            keep_unused_levels=not is_full_fit,
        )
        return build_design(X, offset, sample_weight, design_options)

    @np.errstate(all="ignore")
    def _fit_new_model(
        self, design: Design, training_data: TrainingData, is_full_fit: bool
    ) -> None:
        """Fit and store a new model. A fixed rate starts at 0, on uncentred columns."""
        options = self._check_sgd_options()
        family = training_data.family
        (n, d) = training_data.X.shape
        engine, record = self._get_engine(), settings.check_flag(self.record, "record")
        is_centred = options.fit_intercept and not options.learning_rate
        data = InMemoryDataset(
            training_data, family, engine, None if is_centred else np.zeros(d)
        )
        if n <= 10 and training_data.X.is_csr:
            # In so few rows every column looks constant, so centre only large ones.
            centre = data.centre * (np.abs(data.centre) > 1000)
            data = InMemoryDataset(data.rows, family, engine, centre)
        state = SGDState(
            family,
            options,
            data.centre,
            _compute_initial_intercepts(data, options, is_full_fit),
            record,
        )
        if is_full_fit:
            solver_options = check_solver_options(
                self.tol or 0,
                settings.check_count(self.max_epochs, "max_epochs"),
                self.verbose,
            )
            shuffle = settings.check_flag(self.shuffle, "shuffle")
            rng = settings.check_generator(self.random_state) if shuffle else None
            state, status, n_epochs, report = run_epochs(
                data, state, solver_options, self.tol is not None, rng
            )
            if status is Status.NOT_FINITE:
                self._raise_divergence_error(data.rows, design.names)
            retained = None
            if needs_bounded_means(state):
                retained = retain_rows_of_fit(state, data.rows, engine)
        else:
            retained = self._run_stream_pass(
                state, data.rows, design.names, engine, None
            )
            status, n_epochs, report = Status.MAX_ITER, 1, None
        if is_full_fit and status is not Status.CONVERGED and self.tol is not None:
            remedy = "remove nearly collinear columns, or increase alpha"
            if status is Status.MAX_ITER:
                remedy = "increase max_epochs"
            warnings.warn(
                f"The fit did not converge to tol={self.tol} in {n_epochs} epochs, "
                f"with max_epochs={self.max_epochs}; {remedy}.",
                ConvergenceWarning,
                stacklevel=4,
            )
        self._store_design(design, family)
        self._validated_parameters = self._get_sgd_parameters()
        self._store_state(state, retained)
        self.n_iter_ = n_epochs
        self.converged_ = status is Status.CONVERGED
        self.solver_report_ = report

    def _update(self, X: Any, y: Any, sample_weight: Any, offset: Any) -> None:
        """Run one pass over the rows. If it fails, the model is unchanged."""
        X, names, offset = self._apply_design(X, offset)
        state, n, engine = self._sgd_state.copy(), X.shape[0], self._get_engine()
        if (parameters := self._get_sgd_parameters()) != self._validated_parameters:
            old_options, state = state.options, state.copy(self._check_sgd_options())
            if (
                parameters[4:] != self._validated_parameters[4:]
                or state.options.fit_intercept != old_options.fit_intercept
                or (
                    not (state.options.learning_rate and old_options.learning_rate)
                    and state.options._replace(batch_size=old_options.batch_size)
                    != old_options
                )
            ):
                raise ValueError(
                    "the settings have changed since the last call. partial_fit allows "
                    "a new batch_size and, at a fixed rate, a new learning_rate and "
                    "alpha; use fit to start again"
                )
        if (weight := as_weights(sample_weight, n, True)) is not None:
            if not weight.any():
                return
            y = fill_weightless_rows(y, "y", weight)
            offset = fill_weightless_rows(offset, "offset", weight)
        offset = None if offset is None else to_output_offset(offset, n, self._family)
        rows = TrainingData(X, self._encode_response(y, n), weight, offset)
        retained = ExtremeRows(*self._extreme_rows) if self._extreme_rows else None
        retained = self._run_stream_pass(state, rows, names, engine, retained)
        self._store_state(state, retained)
        self._validated_parameters = parameters
        self.converged_, self.solver_report_ = False, None

    def _run_stream_pass(
        self,
        state: SGDState,
        rows: TrainingData,
        names: Names,
        engine: Engine,
        retained: ExtremeRows | None,
    ) -> ExtremeRows | None:
        """Update ``state`` on ``rows``, and return any rows that the stream retains."""
        if needs_bounded_means(state):
            with np.errstate(all="ignore"):
                retained = run_bounded_pass(state, rows, engine, retained)
            is_finite = retained is not None
        else:
            is_finite = state.run_pass(rows, engine, _STREAM_SCHEDULE)
        if not is_finite:
            self._raise_divergence_error(rows, names)
        return retained

    def _store_state(self, state: SGDState, retained: ExtremeRows | None) -> None:
        """Store the SGD ``state`` and the ``retained`` rows of the stream."""
        self._sgd_state = state
        if retained is None:
            self.__dict__.pop("_extreme_rows", None)
        else:
            self._extreme_rows = tuple(retained)

    def _raise_divergence_error(self, rows: TrainingData, names: Names) -> None:
        """Raise the ValueError that says why a pass over ``rows`` was not finite."""
        check_values(rows.X, names)
        if _is_auto(self.learning_rate):
            raise ValueError(
                "the fit overflowed: y, the weights or the offsets are too large"
            )
        raise ValueError(
            f"the fit diverged: learning_rate={self.learning_rate} is too large for "
            "these columns; use a smaller one, or 'auto'"
        )

    def __sklearn_is_fitted__(self) -> bool:
        return "_sgd_state" in vars(self)

    def _get_coefficients(self) -> tuple[Array, Array]:
        if "_sgd_state" not in vars(self):
            check_is_fitted(self)
        coef, intercept = split_parameters(
            self._sgd_state.theta, self._sgd_state.centre
        )
        coef.flags.writeable = intercept.flags.writeable = False  # they are copies
        return coef, intercept

    @property
    def n_steps_(self) -> int:
        check_is_fitted(self)
        return self._sgd_state.n_steps

    @property
    def trajectory_(self) -> Array:
        check_is_fitted(self)
        state = self._sgd_state
        if state.history is None:
            raise AttributeError("trajectory_ needs record=True")
        thetas = state.history + [state.theta] * bool(
            state.n_steps % state.history_interval
        )
        pairs = (split_parameters(theta, state.centre) for theta in thetas)
        steps = np.array([np.column_stack(pair[::-1]) for pair in pairs])
        return steps[:, 0] if steps.shape[1] == 1 else steps


def _is_auto(value: Any) -> bool:
    return isinstance(value, str) and value == "auto"


def _compute_initial_intercepts(
    data: InMemoryDataset, options: SGDOptions, is_full_fit: bool
) -> Array:
    """Return the intercepts of the null model, or zeros.

    Zeros serve a fixed rate, and the first rows of a stream if those have no null
    model.
    """
    zeros = np.zeros(data.family.n_outputs)
    needs_null_model = data.family.has_positive_eta_domain or data.family.is_custom
    if data.family.has_positive_eta_domain and not options.fit_intercept:
        raise ValueError(
            "the inverse link needs fit_intercept=True here; or use link='log'"
        )
    if not options.fit_intercept or (options.learning_rate and not needs_null_model):
        return zeros
    try:
        intercepts = data.null_intercepts
    except ValueError:
        if is_full_fit:
            raise
        return zeros
    offset = data.compute_typical_offset()
    intercepts = intercepts if offset is None else intercepts - offset
    return intercepts if np.isfinite(intercepts).all() else zeros
