"""A pass over a stream that keeps the means of far rows near the range of y.

SGD summarises past rows by a quadratic. Under the log and inverse links that fails for
a far row, whose mean explodes or turns negative after a small change in a coefficient.
Its curvature there would also freeze that coefficient. So the parameters are projected
twice for each segment of a stream: before it, to bring the means of its own influential
rows near their responses, and after it, to bound those of the `ExtremeRows` so far.
"""

import math
from typing import Any

import numpy as np

from ...datasets.engine import Engine
from ...datasets.training_data import TrainingData
from ...families import Family
from ...matrices import Array, DesignMatrix
from .extreme_rows import SLACK, WEIGHT, ExtremeRows, Y, take_extreme_rows
from .options import EpochSchedule
from .state import MAX_ABS_RESPONSE, SGDState

MAX_MEAN_RATIO = math.e  # of a mean to its reference response
#: The log-gamma loss is only linear in a large eta, so its optimum has larger means.
MAX_GAMMA_MEAN_RATIO = 50.0
MAX_GAMMA_RESPONSE_RATIO = 20.0  # of a response to its mean
MAX_LEVERAGE = 0.2  # a row may pass a bound while its leverage stays below this
MAX_EXCESS = 4.0  # but under the log link, by no more than this in eta
MAX_PROJECTIONS = 100
ETA_TOL = 1e-3  # of a bound; relative under the inverse link
# Early steps are long, so a segment is a fraction of the rows seen, and later all.
MIN_SEGMENT_ROWS, EARLY_SEGMENT_DIVISOR, EARLY_ROW_COUNT = 8, 8, 2048
_SCHEDULE = EpochSchedule()


def needs_bounded_means(state: SGDState) -> bool:
    """Return whether a stream on ``state`` must use `run_bounded_pass`."""
    return state.family.link in ("log", "inverse") and not (
        state.options.learning_rate or state.family.is_custom
    )


def run_bounded_pass(
    state: SGDState, rows: TrainingData, engine: Engine, retained: ExtremeRows | None
) -> ExtremeRows | None:
    """Update ``state`` on ``rows``, and return the extreme rows of the stream so far.

    ``retained`` has those of earlier calls. Return None if a value overflowed.
    """
    X, stop, row_count = rows.X, 0, len(rows.y)
    is_log_link = not state.family.has_positive_eta_domain
    while (start := stop) < row_count:
        rows_seen, stop = state.rows_seen, row_count
        if row_count - start > MIN_SEGMENT_ROWS:
            stop = min(start + _choose_segment_length(state, X, row_count), row_count)
        # A row within the retained rows' ranges is less extreme than they are. Under
        # the inverse link, though, a row need not be far to leave the domain.
        is_covered = (
            is_log_link and retained and retained.covers(X, start, stop, engine)
        )
        if retained and is_covered:
            if not state.run_pass(rows, engine, _SCHEDULE, start, stop):
                return None
            if retained.compute_eta(state).max() <= _compute_max_eta(
                state.family, retained.max_response or 1
            ):
                continue
        if (segment := take_extreme_rows(state, rows, start, stop, engine)) is None:
            continue
        if retained is not None:
            retained = retained.merge_with(segment)
        elif rows_seen:
            retained = _include_earlier_responses(state, segment)
        else:
            retained = segment
        mean_response = retained.response_sum / retained.row_count or 1
        max_response = retained.max_response or 1
        if not is_covered:
            references = np.maximum(segment.attributes[:, Y], mean_response)
            _enforce_bounds(state, segment, references, max_response)
            state.accumulators[MAX_ABS_RESPONSE] = (
                max_response  # the kernel clips by it
            )
            if not state.run_pass(rows, engine, _SCHEDULE, start, stop):
                return None
        _enforce_bounds(state, retained, max_response, max_response)
        retained = retained.prune_to_capacity(state)
    return retained


def retain_rows_of_fit(
    state: SGDState, rows: TrainingData, engine: Engine
) -> ExtremeRows | None:
    """Return the extreme ``rows`` of a full fit, for a stream that may follow it."""
    if (retained := take_extreme_rows(state, rows, 0, len(rows.y), engine)) is not None:
        eta, max_response = retained.compute_eta(state), retained.max_response or 1
        bounds = _compute_eta_bounds(state.family, retained, max_response, max_response)
        retained.attributes[:, SLACK] = np.abs(eta - np.clip(eta, *bounds))
    return retained


def _choose_segment_length(state: SGDState, X: DesignMatrix, row_count: int) -> int:
    """Return the rows of the next segment: whole batches, so that none is changed."""
    length = state.rows_seen
    if length < EARLY_ROW_COUNT:
        length = max(length // EARLY_SEGMENT_DIVISOR, MIN_SEGMENT_ROWS)
    batch_size = state.choose_batch_size(X, row_count, _SCHEDULE)[0]
    return max(length // batch_size, 1) * batch_size


def _include_earlier_responses(state: SGDState, rows: ExtremeRows) -> ExtremeRows:
    """Return ``rows`` with totals that cover the earlier rows of ``state`` too.

    A model from a version 1 file has retained none, so its own means stand for them.
    """
    intercept = state.parameters_and_rates[:1, 0, 0]
    mean = float(state.family.compute_mean(intercept)[0])
    maximum = float(state.accumulators[MAX_ABS_RESPONSE]) or MAX_MEAN_RATIO * mean
    return rows._replace(
        max_response=max(rows.max_response, maximum),
        response_sum=rows.response_sum + state.rows_seen * min(abs(mean), abs(maximum)),
        row_count=rows.row_count + state.rows_seen,
    )


def _compute_eta_bounds(
    family: Family, rows: ExtremeRows, references: Array | float, max_response: float
) -> tuple[Any, Any]:
    """Return the lower and upper bounds of eta for ``rows``: numbers or vectors.

    A mean may exceed its entry of ``references`` by `MAX_MEAN_RATIO`.
    """
    if family.has_positive_eta_domain:
        return 1 / MAX_MEAN_RATIO / references, np.inf
    if family.y_range[0] <= 0:  # a response may be 0, so no mean is too small
        return -np.inf, np.log(MAX_MEAN_RATIO * references)
    lower = np.log(rows.attributes[:, Y] / MAX_GAMMA_RESPONSE_RATIO)
    return lower, _compute_max_eta(family, max_response)


def _compute_max_eta(family: Family, max_response: float) -> float:
    """Return the upper bound of a retained row's eta under the log link."""
    ratio = MAX_MEAN_RATIO if family.y_range[0] <= 0 else MAX_GAMMA_MEAN_RATIO
    return math.log(ratio * max_response)


def _enforce_bounds(
    state: SGDState, rows: ExtremeRows, references: Array | float, max_response: float
) -> None:
    """Project the parameters of ``state`` until ``rows`` obey `_compute_eta_bounds`.

    A projection is the shortest move in the metric of the curvature's diagonal.
    """
    family, eta = state.family, rows.compute_eta(state)
    lower, upper = _compute_eta_bounds(family, rows, references, max_response)
    if not np.count_nonzero((eta < lower) | (eta > upper)):
        return
    theta, rates = state.parameters_and_rates[:, 0].T
    slack, is_inverse = rows.attributes[:, SLACK], family.has_positive_eta_domain
    lower, upper, is_relaxed = lower - slack, upper + slack, np.zeros(len(eta), bool)
    for _ in range(MAX_PROJECTIONS):
        violations = np.maximum(lower - eta, eta - upper)
        i = int(violations.argmax())
        if not violations[i] > ETA_TOL * (lower[i] if is_inverse else 1):
            return
        x = rows.to_dense_row(i, len(state.centre)) - state.centre
        x = np.append(state.options.fit_intercept, x)
        variance = np.einsum("j,j,j->", x, x, rates)  # of the row's eta
        if not is_relaxed[i]:
            max_curvature = MAX_LEVERAGE / max(
                rows.attributes[i, WEIGHT] * variance, 1e-300
            )
            lower[i], upper[i] = _relax_bounds(
                family, lower[i], upper[i], max_curvature, max_response
            )
            is_relaxed[i] = True
        if variance > 0 and (change := min(max(eta[i], lower[i]), upper[i]) - eta[i]):
            theta += change / variance * rates * x
            eta = rows.compute_eta(state)
    if is_inverse:  # a larger intercept moves every row into the domain
        floor = np.minimum(lower, 1 / MAX_MEAN_RATIO / max_response)
        theta[0] += max((floor - eta).max(), 0)


def _relax_bounds(
    family: Family,
    lower: float,
    upper: float,
    max_curvature: float,
    max_response: float,
) -> tuple[float, float]:
    """Widen one row's bounds on eta to where its loss has ``max_curvature``."""
    if family.has_positive_eta_domain:  # the curvature is 1 / eta^2
        floor = 1 / MAX_MEAN_RATIO / max_response
        return min(lower, max(max_curvature**-0.5, floor)), upper
    upper_curvature = family.compute_null_hessian_weights(np.array([upper]))[0]
    ratios = max_curvature / np.array([MAX_GAMMA_RESPONSE_RATIO, upper_curvature])
    growth_rate = 2 if family.has_normal_errors else 1  # of the log curvature in eta
    lower_excess, upper_excess = np.clip(np.log(ratios) / growth_rate, 0, MAX_EXCESS)
    return lower - lower_excess, upper + upper_excess
