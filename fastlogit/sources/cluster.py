"""Passes over Dask's partitions: a task for each, and a tree reduction."""

import sys
from collections import ChainMap, defaultdict
from collections.abc import Callable, Hashable, Sequence
from copy import deepcopy
from functools import cached_property, partial, reduce
from typing import Any, NamedTuple, TypeVar

import dask
import numpy as np
from dask.delayed import Delayed
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import Task, TaskRef

from ..families import Family
from .chunk import Chunk, locate_errors, read_chunk
from .dask_partitions import Partitions, PickledFunction, broadcast, make_task_key
from .source import (
    CYCLES_PER_VALUE,
    ChunkLocation,
    Encoder,
    Report,
    Source,
    make_changed_error,
)

T = TypeVar("T")

FAN_IN = 32
BATCH_BYTES = 2**30  # of the partitions of one task, which must be in memory at once
PASS_OVERHEAD_CYCLES = 1e8  # for the scheduler to run a graph
PARTITION_OVERHEAD_CYCLES = 2e6  # added for each partition


class CheckedPartition(NamedTuple):
    """The cached checks of a partition.

    A view of its numeric columns would keep Dask from spilling it to disk.
    """

    chunk: Chunk  # without its numeric columns
    checksum: int


class Cluster(Source):
    """A source over the Dask collection ``X``, with ``vectors`` by name.

    With a client, the inputs are persisted, and checked and encoded only once.
    """

    n_threads, is_local = 1, False  # a task has one of its worker's threads

    def __init__(
        self, X: Any, vectors: dict[str, Any], family: Family | None, report: Report
    ) -> None:
        super().__init__(family, report)
        self.client = _get_client()
        self.partitions = partitions = Partitions(X, vectors, self.client is not None)
        self.recomputes = not self.client and len(X.dask) > len(partitions.blocks)
        self.persisted: list[Delayed] = []
        self._encoder: tuple[Encoder, TaskRef] | None = None  # as last broadcast
        self.graph: dict[Any, Any] = {}
        self.checksums: dict[int, int] = {}  # of the partitions that have rows
        checks = partitions.make_tasks(_check_partition, family, not self.client)
        self.inputs = list(
            zip(
                self._persist(checks),
                self._add_to_graph(partitions.blocks),
                strict=True,
            )
        )

    def estimate_overhead(self, n_rows: int, values_per_row: float) -> float:
        reading = n_rows * values_per_row * CYCLES_PER_VALUE
        return (
            PASS_OVERHEAD_CYCLES
            + PARTITION_OVERHEAD_CYCLES * len(self.inputs)
            + reading * self.recomputes
        )

    def _persist(self, values: Sequence[Delayed]) -> list[TaskRef]:
        return self._add_to_graph(dask.persist(*values) if self.client else values)

    def _add_to_graph(self, values: Sequence[Delayed]) -> list[TaskRef]:
        self.persisted += values
        self.graph.update(HighLevelGraph.merge(*(value.dask for value in values)))
        return [TaskRef(value.key) for value in values]

    def _run_first_pass(
        self,
        function: Callable[[Chunk, ChunkLocation], T],
        combine: Callable[[T, T], T],
    ) -> T | None:
        (shared_function,), indices = (
            self._add_to_graph([broadcast(function)]),
            range(len(self.inputs)),
        )
        self.checksums, result = self._run_graph(
            _visit_first,
            {k: (shared_function,) for k in indices},
            partial(_combine_with_checksums, combine),
            {},
        )
        return result

    def _run_later_pass(
        self,
        encode: Encoder,
        function: Callable[[Any], T],
        combine: Callable[[T, T], T],
    ) -> T:
        if self._encoder is None or self._encoder[0] is not encode:
            self._encoder = encode, self._persist([broadcast(encode)])[0]
        pickled = PickledFunction(function)
        calls = {k: (self._encoder[1], pickled, d) for k, d in self.checksums.items()}
        return self._run_graph(_process_partition, calls, combine, self._batches)

    @cached_property
    def _batches(self) -> dict[int, Hashable]:
        """For each partition, a key that it shares with others on the same worker."""
        if not self.client:
            return {}
        keys = {k: self.inputs[k][1].key for k in self.checksums}
        locations, threads = self.client.who_has(), self.client.nthreads()
        sizes = self.client.nbytes(summary=False)
        by_worker, batches = defaultdict(list), dict[int, Hashable]()
        for k, key in keys.items():
            by_worker[min(locations.get(key) or [""])].append(k)
        for worker in by_worker.keys() & threads.keys():
            largest = max(sizes.get(keys[k], BATCH_BYTES) for k in by_worker[worker])
            batch_size = min(
                BATCH_BYTES // largest, len(by_worker[worker]) // threads[worker]
            )
            batches |= {
                k: (worker, i // (batch_size or 1))
                for i, k in enumerate(by_worker[worker])
            }
        return batches

    def _run_graph(
        self, visit: Any, calls: dict[int, Any], combine: Any, batches: dict[int, Any]
    ) -> Any:
        """Reduce ``visit(*calls[k], k, *inputs[k])`` over all k with ``combine``.

        Partitions with the same key in ``batches`` share a task. The order of the
        reduction depends on the partitions alone, so the result is bit-reproducible.
        """
        graph = dict(self.graph)

        def add_task(name: str, function: Any, *arguments: Any) -> TaskRef:
            key = make_task_key(name)
            graph[key] = Task(key, function, *arguments)
            return TaskRef(key)

        results, name = [], visit.__name__.strip("_")
        for group in _split_groups(list(calls)):
            tasks = defaultdict(list)
            for k in group:
                tasks[batches.get(k, k)].append(
                    Task(None, visit, *calls[k], k, *self.inputs[k])
                )
            outputs = [
                add_task(name, _merge_results, *batch) for batch in tasks.values()
            ]
            results.append(add_task("sum", _reduce_results, combine, *outputs))
        while len(results) > 1:
            results = [
                add_task("sum", _reduce_results, combine, *group)
                for group in _split_groups(results)
            ]
        (total,) = Delayed(results[0].key, graph).compute(optimize_graph=False).values()
        return deepcopy(total)  # which aligns its arrays


def _split_groups(items: list[T]) -> list[list[T]]:
    return [items[k : k + FAN_IN] for k in range(0, len(items), FAN_IN)]


def _merge_results(*results: dict[int, T]) -> dict[int, T]:
    return dict(sorted(ChainMap(*results).items()))


@np.errstate(all="ignore")
def _reduce_results(
    combine: Callable[[T, T], T], *results: dict[int, T]
) -> dict[int, T]:
    """Reduce ``results`` in order. Each is keyed by its first partition's index."""
    (k, first), *others = _merge_results(*results).items()
    total = deepcopy(first)  # it may be added to in place
    return {k: reduce(combine, (result for _, result in others), total)}


def _check_partition(
    family: Family | None,
    read_all_values: bool,
    k: int,
    X: Any,
    vectors: dict[str, Any],
) -> Any:
    with locate_errors(f"partition {k}"):
        chunk = read_chunk(X, vectors, family)
    return chunk and CheckedPartition(
        chunk.without_numeric_columns(), chunk.compute_checksum(read_all_values)
    )


def _visit_first(
    function: Any, k: int, checked: CheckedPartition | None, X: Any
) -> Any:
    if checked is None:
        return {k: ({}, None)}
    with locate_errors(name := f"partition {k}"):
        chunk = checked.chunk.with_numeric_columns(X)
        return {k: ({k: checked.checksum}, function(chunk, ChunkLocation(name, 0)))}


def _combine_with_checksums(
    combine: Callable[[T, T], T], first: Any, second: Any
) -> Any:
    if not (first[0] and second[0]):
        return first if first[0] else second
    return first[0] | second[0], combine(first[1], second[1])


def _process_partition(
    encode: Any,
    function: Any,
    checksum: int,
    k: int,
    checked: CheckedPartition | None,
    X: Any,
) -> Any:
    """Return ``function(encode(chunk))`` for partition ``k``, keyed by ``k``.

    If a worker is lost, its partitions are recomputed, and must match ``checksum``.
    """
    with locate_errors(f"partition {k}"):
        if checked is None or checked.checksum != checksum:
            raise make_changed_error(
                "computed again, this partition differs; persist() it first"
            )
        return {k: function(encode(checked.chunk.with_numeric_columns(X)))}


def _get_client() -> Any:
    """Return the distributed client that Dask would compute on, or None."""
    distributed = sys.modules.get("distributed")
    scheduler = getattr(dask.base.get_scheduler(), "__self__", None)
    return (
        scheduler if distributed and isinstance(scheduler, distributed.Client) else None
    )
