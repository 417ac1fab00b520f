"""Compute a generative model's statistics in one pass over partitioned rows."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from ..datasets.engine import Engine
from ..datasets.training_data import TrainingData
from ..matrices import Array
from ..sources.chunk import Chunk
from ..sources.opening import open_source
from ..sources.schema import Schema
from ..sources.source import ChunkLocation, SourceReader
from ..validation.labels import drop_empty_classes, narrow_indices
from ..validation.matrix import Names, require_numeric
from .sufficient_statistics import MapReduce, SufficientStatistics


def compute_partitioned_statistics(
    X: Any,
    y: Any,
    sample_weight: Any,
    compute_statistics: Callable[[TrainingData, Engine], SufficientStatistics],
    engine: Engine,
) -> tuple[SufficientStatistics, MapReduce, Engine, tuple[int, Names]]:
    """Merge the results of ``compute_statistics`` on each chunk of the source ``X``.

    Return them, a map-reduce for later passes, the engine for one chunk, and the number
    and names of the columns.
    """
    source = open_source(X, None, None, y, sample_weight)
    engine = engine.with_threads(source.n_threads)
    schema, statistics = source.run_first_pass(
        partial(_summarise_chunk, compute_statistics, engine), _merge_summaries
    )
    weights = statistics.moments.weights
    classes = drop_empty_classes(
        statistics.classes,
        narrow_indices(np.arange(len(weights)), len(weights)),
        weights,
    )[0]
    reader = SourceReader(source, partial(_encode_chunk, classes))
    return (
        statistics.select_classes(weights > 0),
        reader.map_reduce,
        engine,
        (schema.n_columns, schema.names),
    )


def _encode_chunk(classes: Array | None, chunk: Chunk) -> TrainingData:
    """Return the rows of ``chunk``, with y as indices into ``classes``.

    None selects the chunk's own classes. A label outside ``classes`` has zero weight.
    """
    assert chunk.labels is not None
    if chunk.offset is not None:
        raise ValueError("a generative classifier takes no offset")
    (X, names), y = require_numeric(chunk.X, chunk.names), chunk.y
    if classes is not None:
        class_indices = np.minimum(
            np.searchsorted(classes, chunk.labels), len(classes) - 1
        )
        y = narrow_indices(class_indices, len(classes)).take(y)
    classes = chunk.labels if classes is None else classes
    return TrainingData(X, y, chunk.sample_weight, names=names, classes=classes)


def _summarise_chunk(
    compute_statistics: Callable[[TrainingData, Engine], SufficientStatistics],
    engine: Engine,
    chunk: Chunk,
    location: ChunkLocation,
) -> tuple[Schema, SufficientStatistics]:
    """Return the schema and the statistics of ``chunk``."""
    return Schema.from_chunk(chunk, location.name), compute_statistics(
        _encode_chunk(None, chunk), engine
    )


def _merge_summaries(
    first: tuple[Schema, SufficientStatistics],
    second: tuple[Schema, SufficientStatistics],
) -> tuple[Schema, SufficientStatistics]:
    """Check that the schemas of ``first`` and ``second`` agree, and merge them."""
    first[0].check_matches(second[0])
    return first[0], first[1].merge_with(second[1])
