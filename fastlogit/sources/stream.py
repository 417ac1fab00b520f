"""Chunks in sequence. One is read while the previous one is processed."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from copy import deepcopy
from time import perf_counter
from typing import Any, TypeVar

import numpy as np

from ..families import Family
from .chunk import GROUPINGS, VECTORS, Chunk, locate_errors, read_chunk
from .parquet import Parquet
from .source import (
    CYCLES_PER_VALUE,
    ChunkLocation,
    Encoder,
    Report,
    Source,
    make_changed_error,
)

T = TypeVar("T")

REPORT_INTERVAL = 5.0  # seconds
_END = object()


class Stream(Source):
    """A source of ``chunks`` with ``vectors``, which map each name to its argument.

    The caller's thread does the reading, as a database connection may require.
    """

    is_local = True

    def __init__(
        self,
        chunks: Any,
        vectors: dict[str, Any],
        family: Family | None,
        report: Report,
    ) -> None:
        super().__init__(family, report)
        for name, value in ("X", chunks), *vectors.items():
            if isinstance(value, Iterator):
                raise ValueError(
                    f"{name} is a generator or iterator, which can be read only once, "
                    "but a fit makes several passes. Pass a function that returns it "
                    "anew, or a list; or use partial_fit"
                )
        self.chunks, self.vectors = chunks, vectors
        self.checksums: list[int] = []

    def estimate_overhead(self, n_rows: int, values_per_row: float) -> float:
        return n_rows * (2 + values_per_row) * CYCLES_PER_VALUE + 1e6 * len(
            self.checksums
        )

    def _run_first_pass(
        self,
        function: Callable[[Chunk, ChunkLocation], T],
        combine: Callable[[T, T], T],
    ) -> T | None:
        return self._run_pass(function, combine)

    def _run_later_pass(
        self,
        encode: Encoder,
        function: Callable[[Any], T],
        combine: Callable[[T, T], T],
    ) -> T:
        result: Any = self._run_pass(lambda chunk, _: function(encode(chunk)), combine)
        return result

    def _run_pass(
        self,
        function: Callable[[Chunk, ChunkLocation], T],
        combine: Callable[[T, T], T],
    ) -> T | None:
        total: list[T] = []
        n_rows = n_read = 0

        def process_chunk(chunk_index: int, X: Any, vectors: dict[str, Any]) -> None:
            nonlocal n_rows, n_read
            name = f"chunk {chunk_index}" + f", which begins at row {n_rows:,}" * (
                n_rows > 0
            )
            if isinstance(self.chunks, Parquet):
                name += f", from {X.schema.metadata[b'file'].decode()}"
            with locate_errors(name):
                if (chunk := read_chunk(X, vectors, self.family)) is None:
                    n_rows += X.shape[0] if hasattr(X, "shape") else len(X)
                    return
                self._verify_checksum(
                    n_read, chunk.compute_checksum(read_all_values=True)
                )
                result = function(chunk, ChunkLocation(name, n_rows))
            with np.errstate(all="ignore"):
                total[:] = [combine(total[0], result) if total else result]
            n_rows, n_read = n_rows + len(chunk.y), n_read + 1

        last_report_time = perf_counter()
        with ThreadPoolExecutor(1, "fastlogit") as worker:
            running: Future[None] = worker.submit(lambda: None)
            for chunk_index, (X, vectors) in enumerate(self._iterate_items()):
                running.result()
                running = worker.submit(process_chunk, chunk_index, X, vectors)
                if self.report and perf_counter() > last_report_time + REPORT_INTERVAL:
                    self.report(f"pass {self.n_passes}: {n_rows:,} rows so far")
                    last_report_time = perf_counter()
            running.result()
        if n_read < len(self.checksums):
            raise make_changed_error(
                f"it gave {len(self.checksums)} chunks, and then {n_read}"
            )
        return total[0] if total else None

    def _verify_checksum(self, k: int, checksum: int) -> None:
        """Record chunk ``k``'s ``checksum`` in the first pass, and compare later."""
        if self.n_passes == 1:
            self.checksums.append(checksum)
        elif k >= len(self.checksums):
            raise make_changed_error("this chunk was not there at first")
        elif self.checksums[k] != checksum:
            raise make_changed_error("this chunk held other values at first")

    def _iterate_items(self) -> Iterator[tuple[Any, dict[str, Any]]]:
        """Yield each X with its vectors: its own, others' next chunks, or slices."""
        chunked_vectors = {
            k: _iterate_chunks(v) for k, v in self.vectors.items() if _is_chunked(v)
        }
        full_vectors = {
            key: value
            for key, value in self.vectors.items()
            if key not in chunked_vectors and not np.isscalar(value)
        }
        start = 0
        for item in _iterate_chunks(self.chunks):
            X, chunk_vectors = _unpack_item(item)
            if duplicates := chunk_vectors.keys() & self.vectors.keys():
                raise ValueError(
                    f"{duplicates.pop()} is given both in the chunks and to fit"
                )
            for key, chunks in chunked_vectors.items():
                if (chunk_vectors := chunk_vectors | {key: next(chunks, _END)})[
                    key
                ] is _END:
                    raise ValueError(f"{key} has fewer chunks than X")
            if full_vectors:
                stop = start + (X.shape[0] if hasattr(X, "shape") else len(X))
                chunk_vectors |= {
                    k: getattr(v, "iloc", v)[start:stop]
                    for k, v in full_vectors.items()
                }
                start = stop
            yield X, self.vectors | chunk_vectors
        for key, chunks in chunked_vectors.items():
            if next(chunks, _END) is not _END:
                raise ValueError(f"{key} has more chunks than X")
        for key, vector in full_vectors.items():
            if len(vector) != start:
                raise ValueError(f"{key} has {len(vector)} rows, but X has {start}")


def _iterate_chunks(chunks: Any) -> Iterator[Any]:
    """Iterate over ``chunks``, copying each unless they are known to be distinct.

    A reader may refill the same buffer while the previous chunk is processed.
    """
    if isinstance(chunks, list | tuple | Parquet):
        return iter(chunks)
    return map(deepcopy, chunks if isinstance(chunks, Iterable) else chunks())


def _is_chunked(vector: Any) -> bool:
    if np.isscalar(vector) or hasattr(vector, "__array__"):
        return False
    return not isinstance(vector, Sequence) or (
        len(vector) > 0 and np.ndim(vector[0]) > 0
    )


def _unpack_item(item: Any) -> tuple[Any, dict[str, Any]]:
    """Return the X and the vectors of ``item``: a dict, a tuple, or X alone."""
    if isinstance(item, Mapping):
        if "X" not in item or item.keys() - {"X", *VECTORS, *GROUPINGS}:
            raise ValueError(
                f"a chunk that is a dict needs the key 'X', and may have "
                f"{VECTORS + GROUPINGS}; one has {list(item)}"
            )
        return item["X"], {k: v for k, v in item.items() if k != "X" and v is not None}
    if isinstance(item, tuple) or (
        isinstance(item, list) and item and len(getattr(item[0], "shape", ())) == 2
    ):
        if len(item) not in (2, 3):
            raise ValueError(
                "a chunk that is a tuple must be (X, y) or (X, y, sample_weight), but "
                f"one has {len(item)} items"
            )
        return _unpack_item(dict(zip(("X", *VECTORS), item, strict=False)))
    return item, {}
