"""A linear model's training data, where the rows come in partitions.

The pilot subsample is prepared like any X in memory, which decides the terms, the
classes and the class weights. Each partition is then encoded as the pilot was.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..datasets.training_data import LikelihoodConstants, PartitionSummary, TrainingData
from ..design.design import Design, DesignSpec, apply_design_spec
from ..families import Family
from ..inference.class_order import find_class_order
from ..matrices import Array
from ..sources.chunk import Chunk
from ..sources.first_pass import FirstPassStatistics, build_pilot, collect_statistics
from ..sources.opening import open_source
from ..sources.source import Source, SourceReader
from ..validation.labels import get_declared_levels, narrow_indices
from ..validation.source_detection import is_dask
from .fitting import check_lasso_width
from .options import Options
from .parameters import to_output_offset


@dataclass
class ChunkEncoder:
    """Turns a chunk into the `TrainingData` of one partition."""

    spec: DesignSpec
    family: Family
    labels: Array | None  # of all the rows, sorted
    class_indices: Array  # for each label
    class_weights: Array | None  # for each label

    def __call__(self, chunk: Chunk) -> TrainingData:
        y, prior_weights = chunk.y, chunk.trials
        X, names, offset = apply_design_spec(
            self.spec, chunk.X, chunk.names, chunk.offset, True
        )
        if self.labels is not None and chunk.labels is not None:
            label_indices = np.searchsorted(self.labels, chunk.labels)
            if self.class_weights is not None:
                prior_weights = self.class_weights[label_indices].take(y)
            class_indices = self.class_indices[label_indices]
            is_identity = np.array_equal(class_indices, np.arange(len(label_indices)))
            if not is_identity or y.dtype != class_indices.dtype:
                y = class_indices.take(y)
        rows = TrainingData(
            X,
            y,
            offset=to_output_offset(offset, len(y), self.family),
            names=names,
            family=self.family,
            is_class_weighted=self.class_weights is not None,
            groups=chunk.groups,
        )
        return rows.with_weights(chunk.sample_weight, prior_weights)


class FirstPass:
    """A source after its first pass. ``pilot`` is X, then the `VECTORS`."""

    def __init__(self, source: Source, statistics: FirstPassStatistics) -> None:
        self.source, self.statistics = source, statistics
        self.pilot = build_pilot(statistics, source.family is None)

    def attach_summary(self, design: Design, pilot: TrainingData) -> TrainingData:
        """Return the rows of the ``pilot``, with what is known of all the rows."""
        class_order = None
        if pilot.classes is not None:
            levels = self.statistics.declared_levels
            class_order = find_class_order(pilot.classes, levels)
        return pilot._replace(
            summary=self._build_summary(design, pilot),
            groups=self.statistics.groups,
            class_order=class_order,
        )

    def _build_summary(self, design: Design, pilot: TrainingData) -> PartitionSummary:
        """Summarise all the rows, given the ``design`` and rows of the ``pilot``."""
        statistics, family = self.statistics, pilot.family
        has_labels, n_classes = self.source.family is None, family.n_outputs + 1
        row_counts, weights, y_sums = statistics.label_totals.T
        saturated_loss, *sums = statistics.likelihood_sums.tolist()
        constants = LikelihoodConstants(*sums)
        class_indices = np.zeros(len(row_counts), np.intp)
        class_weights = np.zeros(len(row_counts))
        if has_labels:
            label_indices = np.searchsorted(statistics.labels, self.pilot[1])
            class_indices[label_indices] = pilot.y
            prior_weights = pilot.prior_weights
            class_weights[label_indices] = 1 if prior_weights is None else prior_weights
            is_active = class_weights > 0
            constants = LikelihoodConstants(float(weights @ is_active), 0.0, 0.0)
            row_counts, weights = row_counts * is_active, weights * class_weights
        class_indices = narrow_indices(class_indices, n_classes)
        encoder = ChunkEncoder(
            design.spec,
            family,
            statistics.labels if has_labels else None,
            class_indices,
            class_weights if pilot.is_class_weighted else None,
        )
        # The null model needs only the weight and the mean of y for each label.
        y_means = y_sums / np.where(weights > 0, weights, 1)
        null_intercepts = family.compute_null_intercepts(
            class_indices if has_labels else y_means, weights, weights.sum()
        )
        min_count = row_counts[row_counts > 0].min()
        n_dense, n_nonzeros = pilot.X.get_stored_matrix()[0].row_contents
        return PartitionSummary(
            SourceReader(self.source, encoder),
            self.source.estimate_overhead(statistics.n, n_dense + 2 * n_nonzeros),
            statistics.n,
            int(row_counts.sum()),
            float(weights.sum()),
            null_intercepts,
            saturated_loss,
            constants,
            bool(min_count < row_counts.sum() / (10 * n_classes)),
            self._compute_term_ranges(design),
            statistics.weights,
        )

    def _compute_term_ranges(self, design: Design) -> Array | None:
        """Return each term's minimum and maximum, if those of the columns give them."""
        ranges, (offset_index, encoding, basis) = self.statistics.ranges, design.spec
        if ranges is None or basis is not None:
            return None
        if offset_index is not None:
            n_factors_before = sum(j < offset_index for j in self.statistics.levels)
            ranges = np.delete(ranges, offset_index - n_factors_before, axis=1)
        if encoding is None:
            return ranges[:2]
        term_ranges = np.repeat([[0.0], [1.0]], design.X.shape[1], axis=1)
        term_ranges[:, design.X.get_dense_block()[1]] = ranges[:2]
        return term_ranges


def run_first_pass(
    X: Any, family: Family | None, options: Options, *vectors: Any
) -> FirstPass:
    """Open ``X`` and read it once. ``vectors`` are the `VECTORS` and `GROUPINGS`."""
    if is_dask(X) and options.alpha and options.l1_ratio:
        check_lasso_width(X.shape[-1] - sum(isinstance(v, str) for v in vectors) + 1)
    source = open_source(X, family, options.solver_options.log, *vectors)
    statistics = collect_statistics(source, options.engine)
    if levels := get_declared_levels(vectors[0]):  # which splitting y may have lost
        statistics = statistics._replace(declared_levels=levels)
    return FirstPass(source, statistics)
