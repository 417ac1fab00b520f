"""The first pass of a linear model: classes, levels, totals, ranges and a pilot."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ..backends import linalg
from ..datasets.engine import Engine
from ..datasets.groups import RowGroups
from ..datasets.moments import compute_column_ranges, merge_ranges
from ..datasets.sampling import PROBE_ROWS
from ..datasets.training_data import TrainingData, WeightSummary
from ..families import Family, Multinomial
from ..families.base import compute_weighted_sum
from ..matrices import Array, DenseMatrix, DesignMatrix, SplitMatrix
from ..validation.categories import Factor, Table, get_factorisation
from ..validation.labels import merge_classes, scatter_rows, sum_class_weights
from ..validation.matrix import MAX_ABS_VALUE, CheckedTable, check_values
from . import pilot
from .chunk import Chunk
from .schema import Schema
from .source import ChunkLocation, Source

PILOT_VALUE_COUNTS = 2**21, 2**23  # the default and the maximum
IS_NONZERO_LABELS = np.array([False, True])  # the classes of a y that has no labels


class Levels(NamedTuple):
    """The levels of one factor, in the chunks so far."""

    longest: list[Any]  # of the chunks' level lists
    used: set[Any]  # in rows that have weight

    def merge(self, other: "Levels") -> "Levels":
        self.used.update(other.used)
        return Levels(max(self.longest, other.longest, key=len), self.used)

    def get_ordered(self) -> list[Any]:
        """Return the used levels, in a declared order if one covers them all."""
        ordered = [level for level in self.longest if level in self.used]
        return (
            ordered
            if len(ordered) == len(self.used)
            else sorted(self.used, key=_get_sort_key)
        )


def _get_sort_key(level: Any) -> tuple[str, Any]:
    return "" if isinstance(level, int | float) else type(level).__name__, level


class FirstPassStatistics(NamedTuple):
    """What the first pass has found in the ``n`` rows so far."""

    schema: Schema
    n: int
    labels: Array
    label_totals: Array  # for each label: active rows, their weight, weighted sum of y
    likelihood_sums: Array  # the saturated loss, then `LikelihoodConstants`
    levels: dict[int, Levels]
    ranges: Array | None  # of the numeric columns
    subsamples: list[pilot.Subsample]
    pilot_size: int
    by_class: bool
    weights: WeightSummary | None
    groups: RowGroups | None  # without rows
    declared_levels: list[Any]  # of y: the longest of the chunks' lists

    def merge_subsamples(self) -> pilot.Subsample:
        fractions = pilot.compute_sampling_fractions(
            self.pilot_size, self.label_totals[:, 0], self.by_class
        )
        return pilot.merge_subsamples(self.subsamples, self.labels, fractions)


def collect_statistics(source: Source, engine: Engine) -> FirstPassStatistics:
    """Make the first pass over ``source``, with the threads of ``engine``.

    A cluster's pilot is only a few rows, enough to locate each column.
    """
    engine = Engine(linalg.COMPILED_BACKEND, source.n_threads or engine.n_threads)
    summarise = partial(_summarise_chunk, source.family, source.is_local, engine)
    statistics = source.run_first_pass(summarise, _merge_statistics)
    return statistics._replace(subsamples=[statistics.merge_subsamples()])


def _summarise_chunk(
    family: Family | None,
    is_local: bool,
    engine: Engine,
    chunk: Chunk,
    location: ChunkLocation,
) -> FirstPassStatistics:
    X, weight, n = chunk.get_numeric_columns(), chunk.compute_weight(), len(chunk.y)
    if chunk.labels is None:
        labels, index = IS_NONZERO_LABELS, chunk.y != 0
    else:
        labels, index = chunk.labels, chunk.y
    is_active = None if weight is None else weight > 0
    label_totals, likelihood_sums = np.zeros((len(labels), 3)), np.zeros(4)
    label_totals[:, 0] = label_totals[:, 1] = sum_class_weights(
        index, is_active, len(labels)
    )
    if weight is not None:
        label_totals[:, 1] = sum_class_weights(index, weight, len(labels))
    training_data = TrainingData(X, chunk.y, family=family or Multinomial(len(labels)))
    training_data = training_data.with_weights(chunk.sample_weight, chunk.trials)
    weight_summary = None
    if chunk.sample_weight is not None:
        weight_summary = WeightSummary(
            *training_data.classify_weights(),
            training_data.compute_precision_constant(),
        )
    if family is not None:
        label_totals[1, 2] = compute_weighted_sum(chunk.y, weight)
        likelihood_sums[:] = (
            family.compute_saturated_loss(chunk.y, weight),
            *training_data.compute_likelihood_constants(label_totals[:, 1].sum()),
        )
    levels = {
        j: Levels(
            values,
            _find_used_levels(codes if is_active is None else codes[is_active], values),
        )
        for j, (codes, values) in chunk.get_factors().items()
    }
    size = _choose_pilot_size(X, len(levels)) if is_local else PROBE_ROWS
    # Extrapolate the labels' counts to the rows so far, as if all chunks were alike.
    expected_counts = label_totals[:, 0] * (1 + location.first_row / n)
    rows = pilot.draw_rows(
        chunk,
        labels,
        index,
        pilot.compute_sampling_fractions(size, expected_counts, is_local),
        location.first_row + n,
    )
    ranges = _compute_checked_ranges(chunk, engine) if is_local else None
    schema = Schema.from_chunk(chunk, location.name)
    return FirstPassStatistics(
        schema,
        n,
        labels,
        label_totals,
        likelihood_sums,
        levels,
        ranges,
        [rows],
        size,
        is_local,
        weight_summary,
        chunk.groups and chunk.groups.without_rows(),
        chunk.declared_levels or [],
    )


def _find_used_levels(codes: Array, values: list[Any]) -> set[Any]:
    return {values[k] for k in np.flatnonzero(np.bincount(codes)).tolist()}


def _choose_pilot_size(X: DesignMatrix, n_factors: int) -> int:
    """Return the pilot's row count for ``X`` and ``n_factors`` categorical columns."""
    n_dense, n_nonzeros = X.row_contents
    default_size, max_size = (
        v // (4 + n_dense + 1.5 * n_nonzeros + 2 * n_factors)
        for v in PILOT_VALUE_COUNTS
    )
    return int(max(default_size, min(20 * X.shape[1], max_size), PROBE_ROWS))


def _compute_checked_ranges(chunk: Chunk, engine: Engine) -> Array:
    """Return the numeric columns' ranges, or raise ValueError for a bad value.

    That reports it at once, not after the other chunks have been read.
    """
    X, factors = chunk.get_numeric_columns(), chunk.get_factors()
    ranges = compute_column_ranges(X, engine) if X.shape[1] else np.empty((3, 0))
    if not (np.abs(ranges) <= MAX_ABS_VALUE).all():
        names = chunk.names and [
            c for j, c in enumerate(chunk.names) if j not in factors
        ]
        check_values(X, names)
    return ranges


def _merge_statistics(
    first: FirstPassStatistics, second: FirstPassStatistics
) -> FirstPassStatistics:
    first.schema.check_matches(second.schema)
    labels, *label_indices = merge_classes(first.labels, second.labels)
    label_totals = [
        scatter_rows(statistics.label_totals, indices, len(labels))
        for statistics, indices in zip((first, second), label_indices, strict=True)
    ]
    merged = first._replace(
        n=first.n + second.n,
        labels=labels,
        label_totals=label_totals[0] + label_totals[1],
        likelihood_sums=first.likelihood_sums + second.likelihood_sums,
        levels={
            j: levels.merge(second.levels[j]) for j, levels in first.levels.items()
        },
        ranges=None
        if first.ranges is None or second.ranges is None
        else merge_ranges(first.ranges, second.ranges),
        subsamples=first.subsamples + second.subsamples,
        weights=first.weights
        and second.weights
        and first.weights.merge(second.weights),
        declared_levels=max(first.declared_levels, second.declared_levels, key=len),
    )
    n_pilot_rows = sum(len(subsample["key"]) for subsample in merged.subsamples)
    if n_pilot_rows > 2.5 * merged.pilot_size or len(merged.subsamples) > 200:
        return merged._replace(subsamples=[merged.merge_subsamples()])
    return merged


def build_pilot(statistics: FirstPassStatistics, has_labels: bool) -> tuple[Any, ...]:
    """Return the pilot of ``statistics`` as X and the `VECTORS` of a fit in memory.

    It has every level and every class, and each class has its true total weight. With
    ``has_labels``, y holds the labels.
    """
    (rows,), schema = statistics.subsamples, statistics.schema
    n, X = len(rows["key"]), rows["X"]
    if not isinstance(X, np.ndarray):
        X = SplitMatrix.from_scipy(X)
    elif not statistics.levels:
        X = DenseMatrix(X)
    else:
        numbers = iter(X.T)
        columns = [
            _build_factor(rows[j], statistics.levels[j])
            if j in statistics.levels
            else next(numbers)
            for j in range(schema.n_columns)
        ]
        X = Table(columns, (n, schema.n_columns))
    index = np.searchsorted(statistics.labels, rows["label"])
    frequency_weights = rows.get("sample_weight", np.ones(n)).astype(np.float64)
    pilot_weights = np.bincount(
        index, frequency_weights * rows.get("trials", 1), len(statistics.labels)
    )
    return (
        CheckedTable(X, schema.names),
        statistics.labels[index] if has_labels else rows["y"],
        frequency_weights
        * (
            statistics.label_totals[:, 1]
            / np.where(pilot_weights > 0, pilot_weights, 1)
        )[index],
        rows.get("offset"),
        rows.get("trials"),
    )


def _build_factor(values: Array, levels: Levels) -> Factor:
    level_indices = {level: k for k, level in enumerate(levels.get_ordered())}
    index = np.fromiter(map(level_indices.__getitem__, values), np.intp, len(values))
    return Factor(partial(get_factorisation, (index, list(level_indices))), "category")
