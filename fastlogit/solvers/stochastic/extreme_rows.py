"""A bounded set of a stream's most extreme rows, in a dense or a padded sparse form."""

from typing import NamedTuple

import numpy as np

from ...backends import codes
from ...datasets.engine import Engine
from ...datasets.training_data import TrainingData
from ...matrices import Array, DesignMatrix
from .state import MAX_LEARNING_RATE, SGDState

MIN_RETAINED_ROWS, MAX_RETAINED_ROWS, MAX_RETAINED_VALUES = 12, 192, 2**14
RANGE_MARGIN = 0.5  # of a column's range, on each side
Y, OFFSET, WEIGHT, SLACK = range(4)  # the columns of `ExtremeRows.attributes`


class ExtremeRows(NamedTuple):
    """The retained rows, and totals over all the rows that they were chosen from."""

    values: Array  # (rows, width); sparse rows are padded with zeros
    column_indices: Array | None  # (rows, width); None for dense rows
    attributes: Array  # (rows, 4); the slack is how far `fit` left eta past a bound
    max_response: float  # of |y|
    response_sum: float
    row_count: int
    # (2, d): the ranges of the dense rows before any pruning, widened by `RANGE_MARGIN`
    limits: Array | None = None

    def multiply(self, coef: Array) -> Array:
        """Return the product of each row with ``coef``."""
        if self.column_indices is None:
            return self.values.dot(coef)
        return np.einsum("ij,ij->i", self.values, coef[self.column_indices])

    def compute_eta(self, state: SGDState) -> Array:
        """Return each row's linear predictor under the parameters of ``state``."""
        theta = state.parameters_and_rates[:, 0, 0]
        coef = theta[1:]
        eta = self.multiply(coef)
        eta += self.attributes[:, OFFSET]
        eta += theta[0] - coef.dot(state.centre)
        return eta

    def covers(self, X: DesignMatrix, start: int, stop: int, engine: Engine) -> bool:
        """Return whether the rows ``start:stop`` of ``X`` are all within ``limits``."""
        if self.limits is None or X.is_sparse:
            return False
        ranges = engine.backend.compute_ranges(X.kernel_input, start, stop)
        is_outside = (ranges[0] < self.limits[0]) | (ranges[1] > self.limits[1])
        return not np.count_nonzero(is_outside)

    def to_dense_row(self, index: int, d: int) -> Array:
        """Return row ``index`` as a vector of ``d`` values."""
        if self.column_indices is None:
            return self.values[index]
        return np.bincount(self.column_indices[index], self.values[index], d)

    def merge_with(self, later: "ExtremeRows") -> "ExtremeRows":
        """Return these rows and those of ``later`` together."""
        attributes = np.concatenate([self.attributes, later.attributes])
        totals = (
            max(self.max_response, later.max_response),
            self.response_sum + later.response_sum,
            self.row_count + later.row_count,
        )
        if self.column_indices is None and later.column_indices is None:
            values = np.concatenate([self.values, later.values])
            low, high = values.min(axis=0), values.max(axis=0)
            margin = RANGE_MARGIN * (high - low)
            limits = np.array([low - margin, high + margin])
            return ExtremeRows(values, None, attributes, *totals, limits)
        shape = len(attributes), max(self.values.shape[1], later.values.shape[1])
        values, columns, start = np.zeros(shape), np.zeros(shape, np.intp), 0
        for own_values, own_columns, *_ in self, later:
            count, width = own_values.shape
            block = slice(start, start + count), slice(width)
            values[block], start = own_values, start + count
            columns[block] = np.arange(width) if own_columns is None else own_columns
        return ExtremeRows(values, columns, attributes, *totals)

    def prune_to_capacity(self, state: SGDState) -> "ExtremeRows":
        """Return these rows, or if too many, the most extreme for ``state``."""
        values, columns, attributes = self[:3]
        if len(values) <= (capacity := _compute_capacity(values.shape[1])):
            return self
        coef, intercept = _build_score_model(state)
        eta = self.multiply(coef[0]) + attributes[:, OFFSET]
        tails = _find_tails(eta, self.multiply(coef[1]) + intercept[1], capacity)
        columns = None if columns is None else columns[tails]
        return ExtremeRows(values[tails], columns, attributes[tails], *self[3:])


def take_extreme_rows(
    state: SGDState, rows: TrainingData, start: int, stop: int, engine: Engine
) -> ExtremeRows | None:
    """Return the most extreme of the rows ``start:stop``; None if none has weight."""
    X, y, weight, offset = rows[:4]
    selection: slice | Array = slice(start, stop)
    indices = None if weight is None else start + np.flatnonzero(weight[selection])
    if indices is not None:
        selection = indices
    responses = np.abs(y[selection], dtype=np.float64)
    if not len(responses):
        return None
    if len(responses) > MIN_RETAINED_ROWS and len(responses) > (
        capacity := _compute_capacity(sum(X.row_contents))
    ):
        scores = np.zeros((stop, 2))
        arguments = *_build_score_model(state), None, None, codes.SCORE, scores
        engine.get_backend(X).predict(X.kernel_input, *arguments, start, stop)
        eta, distances = scores[selection].T.copy()
        eta = eta if offset is None else eta + offset[selection]
        tails = _find_tails(eta, distances, capacity)
        selection = start + tails if indices is None else indices[tails]
    values, column_indices = _take_padded_rows(X, selection)
    attributes = np.zeros((len(values), 4))
    attributes[:, Y] = y[selection]
    attributes[:, WEIGHT] = 1 if weight is None else weight[selection]
    if offset is not None:
        attributes[:, OFFSET] = offset[selection]
    totals = (
        float(responses[responses.argmax()]),
        float(responses.sum()),
        len(responses),
    )
    return ExtremeRows(values, column_indices, attributes, *totals)


def _compute_capacity(width: float) -> int:
    """Return how many rows of ``width`` values may be retained."""
    count = int(MAX_RETAINED_VALUES / max(width, 1))
    return min(max(count, MIN_RETAINED_ROWS), MAX_RETAINED_ROWS)


def _build_score_model(state: SGDState) -> tuple[Array, Array]:
    """Return (coef, intercept) of eta, and of the sum of the standardised columns.

    The second score finds the rows that are far in a column whose coefficient is small.
    """
    theta, rates = state.parameters_and_rates[:, 0].T
    has_curvature = rates[1:] < MAX_LEARNING_RATE / 2
    coef = np.array([theta[1:], np.sqrt(rates[1:] * has_curvature)])
    return coef, np.array([theta[0], 0]) - np.einsum("kj,j->k", coef, state.centre)


def _find_tails(eta: Array, distances: Array, capacity: int) -> Array:
    """Return up to ``capacity / 2`` indices: the extremes of each of the two scores."""
    count, is_extreme = capacity // 6, np.zeros(len(eta), bool)
    for keys in eta, -eta, -np.abs(distances):
        is_extreme[keys.argpartition(count)[:count]] = True
    return is_extreme.nonzero()[0]


def _take_padded_rows(
    X: DesignMatrix, selection: slice | Array
) -> tuple[Array, Array | None]:
    """Return a copy of the rows ``selection``, in the form of `ExtremeRows`."""
    if not X.is_sparse:
        return np.array(X.take_rows(selection)), None
    if isinstance(selection, slice):
        selection = np.arange(selection.start, selection.stop)
    positions, columns, nonzeros = X.take_nonzeros(selection)
    order = np.argsort(positions, kind="stable")
    positions = positions[order]
    slots = np.arange(len(order)) - np.searchsorted(positions, positions)
    values = np.zeros((len(selection), slots.max(initial=0) + 1))
    column_indices = np.zeros(values.shape, np.intp)
    values[positions, slots] = nonzeros[order]
    column_indices[positions, slots] = columns[order]
    return values, column_indices
