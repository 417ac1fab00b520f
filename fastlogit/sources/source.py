"""The interface of a source of chunks."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from time import perf_counter
from typing import Any, NamedTuple, TypeVar

from ..families import Family
from .chunk import Chunk

T = TypeVar("T")
Report = Callable[[str], None] | None
Encoder = Callable[[Chunk], Any]

CYCLES_PER_VALUE = 12  # to read it from a file, or to recompute it


class ChunkLocation(NamedTuple):
    """Where a chunk lies in its source."""

    name: str  # for error messages
    first_row: int  # 0 if the chunks are not read in sequence


class Source(ABC):
    """Rows that are read in chunks, once for each pass.

    Chunks without weight are skipped, and one that changes between passes is an error.
    ``family`` is None where y holds labels, and ``report`` takes progress messages.
    """

    n_threads: int | None = None  # for one chunk, if chunks are processed in parallel
    is_local: bool  # whether chunks are read in this process, so that a pilot is cheap

    def __init__(self, family: Family | None, report: Report) -> None:
        self.family, self.report, self.n_passes = family, report, 0

    @abstractmethod
    def estimate_overhead(self, n_rows: int, values_per_row: float) -> float:
        """Estimate the CPU cycles of a pass over ``n_rows`` that computes nothing."""

    @abstractmethod
    def _run_first_pass(
        self,
        function: Callable[[Chunk, ChunkLocation], T],
        combine: Callable[[T, T], T],
    ) -> T | None:
        """Implement `run_first_pass`, returning None if there are no rows."""

    @abstractmethod
    def _run_later_pass(
        self,
        encode: Encoder,
        function: Callable[[Any], T],
        combine: Callable[[T, T], T],
    ) -> T:
        """Implement `map_reduce`."""

    def run_first_pass(
        self,
        function: Callable[[Chunk, ChunkLocation], T],
        combine: Callable[[T, T], T],
    ) -> T:
        """Reduce ``function(chunk, location)`` with ``combine``; record checksums."""
        result = self._time_pass(self._run_first_pass, function, combine)
        if result is None:
            raise ValueError("X has no rows, or sample_weight is zero in every row")
        return result

    def map_reduce(
        self,
        encode: Encoder,
        function: Callable[[Any], T],
        combine: Callable[[T, T], T],
    ) -> T:
        """Reduce ``function(encode(chunk))`` with ``combine``, after the first pass.

        A cluster sends ``encode`` to each worker once, and ``function`` in every pass.
        """
        return self._time_pass(self._run_later_pass, encode, function, combine)

    def _time_pass(self, run_pass: Callable[..., T], *arguments: Any) -> T:
        self.n_passes, start = self.n_passes + 1, perf_counter()
        result = run_pass(*arguments)
        if self.report:
            self.report(f"pass {self.n_passes} took {perf_counter() - start:.2f} s")
        return result


class SourceReader(NamedTuple):
    """The `PartitionReader` whose partitions are ``encode(chunk)`` for each chunk."""

    source: Source
    encode: Encoder

    @property
    def n_threads(self) -> int | None:
        return self.source.n_threads

    def map_reduce(
        self, function: Callable[[Any], T], combine: Callable[[T, T], T]
    ) -> T:
        return self.source.map_reduce(self.encode, function, combine)


def make_changed_error(detail: str) -> ValueError:
    """Return the error for a source that changed between passes, with ``detail``."""
    return ValueError(
        f"X changed between passes: {detail}. A fit reads it several times, and it "
        "must give the same rows in the same order each time"
    )
