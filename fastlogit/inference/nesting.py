"""Check that two models are nested, from a fingerprint of the rows of each fit.

The fingerprint sums the weighted rows in buckets, by row index modulo `BUCKET_COUNT`.
That map is linear, so a column that is a combination of other columns stays one,
however they are coded. Any other column almost surely does not become one, as long as
there are more buckets than columns.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, TypeVar

import numpy as np

from ..datasets.engine import Engine
from ..datasets.training_data import PartitionReader, TrainingData
from ..matrices import Array

T = TypeVar("T")

BUCKET_COUNT = 127  # a prime, so that the blocks of a balanced design rarely divide it
MAX_FINGERPRINT_TERMS = 1000
#: Of more rows in memory, only half as many are read, in evenly spaced blocks.
MAX_COMPLETE_ROWS, BLOCK_COUNT = 2**14, 16
MATCH_TOLERANCE = 1e-5  # relative; it allows for columns that were rounded to float32
SUM_ROUNDING = 1e-13  # relative to a bucket's sum

_BUCKET_INDICES = np.arange(MAX_COMPLETE_ROWS) % BUCKET_COUNT


class Fingerprint(NamedTuple):
    """Weighted sums over the rows of a fit."""

    row_count: int
    is_complete: bool  # whether the sums include every row
    #: (buckets, 2, 1 + d): of ``[1, X]``, and of y times ``[1, X]``.
    sums: Array
    offset_sums: Array | None  # (buckets, n_outputs)

    def merge(self, later: "Fingerprint") -> "Fingerprint":
        """Return the fingerprint of these rows followed by those of ``later``."""

        def add_shifted(first: Any, second: Any) -> Any:
            if first is None:
                return None
            return first + np.roll(second, self.row_count, axis=0)

        return Fingerprint(
            self.row_count + later.row_count,
            True,
            add_shifted(self.sums, later.sums),
            add_shifted(self.offset_sums, later.offset_sums),
        )

    def merge_small_buckets(self) -> "Fingerprint":
        """Return a fingerprint in which no bucket is a copy of a single row."""
        if self.row_count >= 2 * BUCKET_COUNT:
            return self
        half = max(min(self.row_count, BUCKET_COUNT) // 2, 1)

        def add_halves(sums: Array) -> Array:
            merged = sums[:half] + sums[half : 2 * half]
            merged[0] += sums[2 * half]
            return merged

        offset_sums = None if self.offset_sums is None else add_halves(self.offset_sums)
        return Fingerprint(self.row_count, True, add_halves(self.sums), offset_sums)


def compute_fingerprint(rows: TrainingData, engine: Engine) -> Fingerprint:
    """Return the fingerprint of ``rows``, which are in memory."""
    n = len(rows.y)
    if n <= MAX_COMPLETE_ROWS:
        return _sum_rows(rows, engine, 0, n).merge_small_buckets()
    size = MAX_COMPLETE_ROWS // BLOCK_COUNT // 2
    starts = np.linspace(0, n - size, BLOCK_COUNT).astype(int).tolist()
    total = _sum_ranges(rows, engine, [(start, start + size) for start in starts])
    return total._replace(row_count=n, is_complete=False)


def _sum_ranges(
    rows: TrainingData, engine: Engine, ranges: list[tuple[int, int]]
) -> Fingerprint:
    """Return the fingerprint of the concatenated (start, stop) ``ranges`` of rows."""
    total = _sum_rows(rows, engine, *ranges[0])
    for start, stop in ranges[1:]:
        total = total.merge(_sum_rows(rows, engine, start, stop))
    return total


def _sum_rows(rows: TrainingData, engine: Engine, start: int, stop: int) -> Fingerprint:
    """Return the fingerprint of up to `MAX_COMPLETE_ROWS` rows, ``start:stop``."""
    X, count = rows.X, stop - start
    multipliers, buckets = np.empty((2, count)), _BUCKET_INDICES[:count]
    multipliers[0], multipliers[1] = 1, rows.y[start:stop]
    if rows.weight is not None:
        multipliers *= rows.weight[start:stop]
    sums, offset_sums = np.zeros((BUCKET_COUNT, 2, 1 + X.shape[1])), None
    engine.get_backend(X).add_group_sums(
        X.kernel_input, np.zeros(X.shape[1]), multipliers, buckets, sums, start, stop
    )
    if rows.offset is not None:
        offsets = rows.offset[start:stop].reshape(count, -1).T * multipliers[0]
        offset_sums = np.column_stack(
            [np.bincount(buckets, column, BUCKET_COUNT) for column in offsets]
        )
    return Fingerprint(count, True, sums, offset_sums)


class FingerprintReader:
    """A `PartitionReader` that computes a fingerprint during the next pass."""

    def __init__(self, reader: PartitionReader, engine: Engine) -> None:
        self.reader, self.engine, self.n_threads = reader, engine, reader.n_threads
        self.fingerprint: Fingerprint | None = None

    def map_reduce(
        self, function: Callable[[Any], T], combine: Callable[[T, T], T]
    ) -> T:
        if self.fingerprint is not None:
            return self.reader.map_reduce(function, combine)
        result, fingerprint = self.reader.map_reduce(
            partial(_apply_with_fingerprint, function, self.engine),
            partial(_combine_with_fingerprints, combine),
        )
        self.fingerprint = fingerprint.merge_small_buckets()
        return result


def _apply_with_fingerprint(
    function: Callable[[TrainingData], T], engine: Engine, rows: TrainingData
) -> tuple[T, Fingerprint]:
    n, size = len(rows.y), MAX_COMPLETE_ROWS
    ranges = [(start, min(start + size, n)) for start in range(0, n, size)]
    return function(rows), _sum_ranges(rows, engine, ranges)


def _combine_with_fingerprints(
    combine: Callable[[T, T], T],
    first: tuple[T, Fingerprint],
    second: tuple[T, Fingerprint],
) -> tuple[T, Fingerprint]:
    return combine(first[0], second[0]), first[1].merge(second[1])


class ModelSpan(NamedTuple):
    """The linear predictors that a model can reach."""

    fingerprint: Fingerprint
    is_estimated: Array  # a mask over the intercept and the terms
    names: list[str]  # of those


def check_nested(small: ModelSpan, large: ModelSpan) -> None:
    """Raise ValueError if ``small`` is shown not to be a submodel of ``large``."""
    first, second = small.fingerprint, large.fingerprint
    if first.is_complete and second.is_complete:
        totals = first.sums[:, :, 0].sum(axis=0), second.sums[:, :, 0].sum(axis=0)
        scale = np.abs(first.sums[:, :, 0]).sum(axis=0)
        if (np.abs(totals[0] - totals[1]) > MATCH_TOLERANCE * scale).any():
            raise _make_response_error()
    if (first.row_count, first.is_complete) != (second.row_count, second.is_complete):
        return  # the same observations in other rows, as copies and as weights
    responses = first.sums[:, :, 0], second.sums[:, :, 0]
    scale = np.abs(responses[0]).max(axis=0)
    if (np.abs(responses[0] - responses[1]) > MATCH_TOLERANCE * scale).any():
        if first.is_complete and _has_matching_totals(small, large):
            return  # the same rows in another order
        raise _make_response_error()

    columns = first.sums[:, 0, small.is_estimated]
    names = [repr(small.names[j]) for j in np.flatnonzero(small.is_estimated)]
    offsets = [f.offset_sums for f in (first, second) if f.offset_sums is not None]
    if len(offsets) == 1 or (offsets and not _is_close(*offsets)):
        difference = offsets[0] - (offsets[1] if len(offsets) == 2 else 0)
        columns = np.column_stack([columns, difference])
        names += ["offset"] * difference.shape[1]
    basis = second.sums[:, 0, large.is_estimated]
    is_outside = _find_outside_span(columns, basis, first.sums[:, 0, 0])
    if is_outside.any():
        raise ValueError(
            "the models are not nested: the smaller one's "
            f"{names[is_outside.argmax()]} is not a linear combination of the larger "
            "one's terms; compare their aic_ instead"
        )


def _make_response_error() -> ValueError:
    return ValueError(
        "the models are not nested: they have different responses y, weights or rows; "
        "fit both on the same rows, in the same order"
    )


def _is_close(first: Array, second: Array) -> bool:
    return bool(np.abs(first - second).max() <= MATCH_TOLERANCE * np.abs(first).max())


def _has_matching_totals(small: ModelSpan, large: ModelSpan) -> bool:
    """Return whether each column of ``small`` has the totals of one of ``large``.

    Totals do not depend on the order of the rows.
    """
    offsets = small.fingerprint.offset_sums, large.fingerprint.offset_sums
    if offsets[0] is None or offsets[1] is None:
        if offsets[0] is not offsets[1]:
            return False
    elif not _is_close(offsets[0].sum(axis=0), offsets[1].sum(axis=0)):
        return False
    sums = small.fingerprint.sums[:, :, small.is_estimated]
    tolerance = 100 * SUM_ROUNDING * np.abs(sums).sum(axis=0)
    candidates = large.fingerprint.sums.sum(axis=0)
    differences = np.abs(sums.sum(axis=0)[:, :, None] - candidates[:, None])
    return bool((differences <= tolerance[:, :, None]).all(axis=0).any(axis=1).all())


def _find_outside_span(columns: Array, basis: Array, constant: Array) -> Array:
    """Return the mask of the ``columns`` that are not combinations of ``basis``.

    The tolerance is relative to a column's variation about a multiple of ``constant``.
    """
    columns, basis, unit = (
        matrix / np.maximum(np.hypot.reduce(matrix, axis=0), np.finfo(float).tiny)
        for matrix in (columns, basis, constant[:, None])
    )
    coefficients = np.linalg.lstsq(basis, columns, rcond=np.finfo(float).eps)[0]
    residuals = np.linalg.norm(columns - basis @ coefficients, axis=0)
    variation = np.linalg.norm(columns - unit @ (unit.T @ columns), axis=0)
    rounding = SUM_ROUNDING * (1 + np.abs(coefficients).sum(axis=0))
    return residuals > MATCH_TOLERANCE * variation + rounding
