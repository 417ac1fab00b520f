"""Dask collections as aligned partitions, and a lazy result for each of their rows."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import accumulate
from operator import call
from typing import Any
from uuid import uuid4

import cloudpickle
import dask
import numpy as np
from dask.base import collections_to_expr
from dask.core import flatten
from dask.delayed import Delayed, delayed
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import DataNode

from ..validation.numbers import as_array
from ..validation.source_detection import is_dask, unwrap_xarray
from .chunk import check_vector_columns, locate_errors


class Partitions:
    """The row blocks of ``X``, each with the same rows of the ``vectors``.

    With ``persist``, the collections are kept in the cluster's memory.
    """

    def __init__(self, X: Any, vectors: dict[str, Any], persist: bool) -> None:
        if X.ndim != 2:
            raise ValueError(f"X must have 2 dimensions (rows, columns), not {X.ndim}")
        named = {k: v for k, v in vectors.items() if isinstance(v, str)}
        check_vector_columns(named, getattr(X, "columns", None))
        lazy = {k: v for k, v in vectors.items() if is_dask(v)}
        collections = [_rechunk_by_rows(unwrap_xarray(c)) for c in (X, *lazy.values())]
        blocks: list[Any] = [None] * len(collections)
        for kind in True, False:  # arrays, and then frames
            indices = [k for k, c in enumerate(collections) if _is_array(c) == kind]
            planned = (
                _plan_blocks([collections[k] for k in indices], persist)
                if indices
                else ()
            )
            for k, result in zip(indices, planned, strict=True):
                collections[k], blocks[k] = result
        self.collections_in_use = (
            collections  # a cluster frees what its client no longer refers to
        )
        self.blocks, self.known_row_counts = (
            blocks[0],
            _get_known_row_counts(collections[0]),
        )
        self.vectors = [dict(vectors) for _ in self.blocks]
        in_memory = {
            k: v for k, v in vectors.items() if k not in lazy and not np.isscalar(v)
        }
        if lazy or in_memory:
            row_counts, *others = _compute_row_counts(collections, blocks)
            for key, own_blocks, counts in zip(lazy, blocks[1:], others, strict=True):
                self._align_vector(key, own_blocks, counts, row_counts)
            for key, vector in in_memory.items():
                is_masked = np.ma.isMaskedArray(vector)  # valid in rows of weight 0
                values = np.atleast_1d(vector if is_masked else as_array(vector, key))
                self._align_vector(key, [values], [len(values)], row_counts)

    def make_tasks(self, function: Any, *arguments: Any) -> list[Delayed]:
        """Return a task ``function(*arguments, k, X, vectors)`` per partition k."""
        pairs = enumerate(zip(self.blocks, self.vectors, strict=True))
        return [
            make_task(function, *arguments, k, block, own_blocks)
            for k, (block, own_blocks) in pairs
        ]

    def _align_vector(
        self, key: str, blocks: list[Any], counts: list[int], row_counts: list[int]
    ) -> None:
        """Split the vector ``key`` to match X's ``row_counts``.

        It comes as ``blocks`` with ``counts`` rows.
        """
        if sum(counts) != sum(row_counts):
            raise ValueError(
                f"{key} has {sum(counts)} rows, but X has {sum(row_counts)}"
            )
        edges = np.cumsum([0, *counts])
        for vectors, size, stop in zip(
            self.vectors, row_counts, accumulate(row_counts), strict=True
        ):
            pieces = []
            first = np.searchsorted(edges, stop - size, "right") - 1
            for k in range(first, np.searchsorted(edges, stop) if size else 0):
                rows = slice(max(stop - size - edges[k], 0), stop - edges[k])
                if not is_dask(blocks[k]):
                    pieces.append(blocks[k][rows])
                elif rows.start == 0 and rows.stop >= counts[k] > 0:
                    pieces.append(blocks[k])
                elif counts[k]:
                    pieces.append(make_task(_slice_rows, blocks[k], rows))
            vectors[key] = (
                pieces[0] if len(pieces) == 1 else make_task(_concatenate, *pieces)
            )


def make_task_key(name: str) -> tuple[str, int]:
    """Return a unique key for ``name``, in a task group of its own.

    Dask schedules a large group's tasks away from their data.
    """
    return f"fastlogit_{name}-{uuid4().hex}", 0


def make_task(function: Any, *arguments: Any) -> Delayed:
    key = make_task_key(function.__name__.strip("_"))
    return delayed(function, name=key[0], traverse=False)(*arguments, dask_key_name=key)


class PickledFunction:
    """A function that is sent as bytes, as Dask would deliver its arrays unaligned."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function

    def __call__(self, *arguments: Any) -> Any:
        return self.function(*arguments)

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickle_function, (cloudpickle.dumps(self.function, protocol=4),)


def _unpickle_function(content: bytes) -> PickledFunction:
    return PickledFunction(cloudpickle.loads(content))


def broadcast(function: Any) -> Delayed:
    """Send ``function`` to each worker once, so that it compiles user code once."""
    key = make_task_key("plan")
    return Delayed(key, {key: DataNode(key, PickledFunction(function))})


def _is_array(collection: Any) -> bool:
    return hasattr(collection, "numblocks")


def _rechunk_by_rows(collection: Any) -> Any:
    is_split = _is_array(collection) and max(collection.numblocks[1:], default=1) > 1
    return collection.rechunk({1: -1}) if is_split else collection


def _plan_blocks(
    collections: Sequence[Any], persist: bool
) -> list[tuple[Any, list[Delayed]]]:
    """Return each of ``collections`` with its blocks, from one optimised graph.

    Optimised separately, X and y would each get their own shuffle.
    """
    collections = dask.persist(*collections) if persist else collections
    plan = collections_to_expr(list(collections)).optimize()
    graph = HighLevelGraph.from_collections(
        name := make_task_key("rows")[0], dict(plan.__dask_graph__())
    )
    return [
        (collection, [Delayed(key, graph, layer=name) for key in flatten(keys)])
        for collection, keys in zip(collections, plan.__dask_keys__(), strict=True)
    ]


def _get_known_row_counts(collection: Any) -> list[Any] | None:
    row_counts = collection.chunks[0] if _is_array(collection) else [np.nan]
    return None if np.isnan(sum(row_counts)) else list(row_counts)


def _compute_row_counts(collections: list[Any], blocks: list[list[Delayed]]) -> Any:
    counts = [
        _get_known_row_counts(collection)
        or [make_task(_count_rows, block) for block in own_blocks]
        for collection, own_blocks in zip(collections, blocks, strict=True)
    ]
    known = all(map(_get_known_row_counts, collections))
    return counts if known else dask.compute(*counts, optimize_graph=False)


def _count_rows(block: Any) -> int:
    return block.shape[0]


def _slice_rows(block: Any, rows: slice) -> Any:
    return getattr(block, "iloc", block)[rows].copy()


def _concatenate(*pieces: Any) -> Any:
    """Join ``pieces``, keeping the masks of arrays and the types of pandas objects."""
    if not pieces:
        return None
    if hasattr(pieces[0], "iloc"):
        import pandas as pd

        return pd.concat(pieces)
    is_masked = any(map(np.ma.isMaskedArray, pieces))
    return np.ma.concatenate(pieces) if is_masked else np.concatenate(pieces)


def gather_vectors(
    function: Callable[..., Any], X: Any, vectors: dict[str, Any]
) -> list[Any]:
    """Concatenate the vectors that ``function(X, **vectors)`` gives per partition."""
    partitions, plan = (
        Partitions(X, vectors, False),
        broadcast(partial(_apply_to_partition, function, None)),
    )
    result = dask.compute(*partitions.make_tasks(call, plan), optimize_graph=False)
    if not any(result):
        raise ValueError("X has no rows")
    vectors_by_name = zip(*filter(None, result), strict=True)
    return [
        None if each[0] is None else np.concatenate(each) for each in vectors_by_name
    ]


def map_partitions(
    function: Callable[..., Any],
    X: Any,
    vectors: dict[str, Any],
    tail: tuple[int, ...],
    dtype: Any,
) -> Any:
    """Return the lazy array of ``function(X, **vectors)`` over the partitions.

    Each row's result has the shape ``tail`` and the type ``dtype``.
    """
    import dask.array as da

    # Tuning merges small partitions, and the result could not be assigned to X.
    with dask.config.set({"optimization.tune.active": False}):
        partitions = Partitions(X, vectors, persist=False)
    empty = np.empty((0, *tail), dtype)
    plan = broadcast(partial(_apply_to_partition, function, empty))
    row_counts: Any = partitions.known_row_counts or [np.nan] * len(partitions.blocks)
    results = [
        da.from_delayed(result, (size, *tail), meta=empty)
        for result, size in zip(
            partitions.make_tasks(call, plan), row_counts, strict=True
        )
    ]
    return da.concatenate(results)


def _apply_to_partition(
    function: Any, empty: Any, k: int, X: Any, vectors: dict[str, Any]
) -> Any:
    if not X.shape[0]:
        return empty
    with locate_errors(f"partition {k}"):
        result = function(X, **vectors)
    return result if empty is None else result.astype(empty.dtype, copy=False)
