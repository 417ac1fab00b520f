"""Run a task over chunks of rows on a small pool, and combine the results in order.

The chunks depend on the shape of the work alone and are combined in one fixed order,
so a result has the same bits for any number of threads.
"""

import math
import os
import threading
from collections.abc import Callable, Sequence
from contextvars import copy_context
from operator import iadd
from queue import SimpleQueue
from typing import Any, Generic, TypeVar

from ..limits import read_cpu_limit

T = TypeVar("T")
Item = TypeVar("Item")

# Work is counted in estimated CPU cycles.
MIN_CHUNK_CYCLES = 250_000  # below it, waking a thread costs more than it saves
TARGET_CHUNK_CYCLES = 2_000_000
MAX_CHUNK_CYCLES = 100_000_000  # Ctrl-C is noticed between chunks
CYCLES_PER_RESULT = 40  # the work that justifies one number in a partial result
# Beyond FEW_CHUNKS, a partial result needs MANY_CHUNKS_WORK_FACTOR times that work.
FEW_CHUNKS, MANY_CHUNKS_WORK_FACTOR = 8, 4


def get_default_thread_count() -> int:
    """Return the number of cores available, at most ``OMP_NUM_THREADS``."""
    if hasattr(os, "sched_getaffinity"):
        cores = int(min(len(os.sched_getaffinity(0)), read_cpu_limit()))
    else:
        cores = os.cpu_count() or 1
    limit = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return min(cores, int(limit)) if limit.isdecimal() and int(limit) else cores


def choose_chunk_size(
    n_rows: int, row_cost: float, result_size: int, max_rows: float, step: int = 16
) -> int:
    """Return the rows per chunk, for a number of chunks that is a power of two.

    The arguments are those of `parallel_reduce`.
    """
    work = n_rows * row_cost
    target_count = max(
        min(work / MIN_CHUNK_CYCLES, 4), min(work / TARGET_CHUNK_CYCLES, 64)
    )
    target_count = max(target_count, work / MAX_CHUNK_CYCLES, 2 * n_rows / max_rows)
    max_count = work / (CYCLES_PER_RESULT * (result_size or 1))
    target_count = min(
        target_count, max_count, max(max_count / MANY_CHUNKS_WORK_FACTOR, FEW_CHUNKS)
    )
    n_chunks = 1 << max(int(target_count).bit_length() - 1, 0)
    return -(-n_rows // (step * n_chunks)) * step


def parallel_reduce(
    task: Callable[[int, int], T],
    combine: Callable[[T, T], T],
    n_rows: int,
    row_cost: float,
    n_threads: int | None,
    result_size: int = 1,
    max_rows: float = math.inf,
    step: int = 16,
) -> T:
    """Reduce ``task(start, stop)`` over chunks of ``n_rows`` rows with ``combine``.

    One row costs ``row_cost`` cycles, and a result holds ``result_size`` numbers. A
    chunk's size is a multiple of ``step``, and at most about ``max_rows``. If
    ``n_threads`` is None, it is `get_default_thread_count`.
    """
    size = choose_chunk_size(n_rows, row_cost, result_size, max_rows, step)
    if size >= n_rows:
        return task(0, n_rows)
    return _Job(task, combine, n_rows, size).run(n_threads)


def parallel_map(
    function: Callable[[Item], T], items: Sequence[Item], n_threads: int | None
) -> list[T]:
    """Return ``function`` of each of ``items``, which are long jobs such as fits.

    Passes inside them share the same ``n_threads``, and take any that are idle.
    """

    def task(start: int, stop: int) -> list[T]:
        return [function(item) for item in items[start:stop]]

    if len(items) < 2:
        return task(0, len(items))
    return _Job(task, iadd, len(items), 1).run(n_threads)


class _Job(Generic[T]):
    """Chunks go to whichever thread is free; the calling thread works too."""

    def __init__(
        self,
        task: Callable[[int, int], T],
        combine: Callable[[T, T], T],
        n_rows: int,
        size: int,
    ) -> None:
        self.task, self.combine, self.n_rows, self.size = task, combine, n_rows, size
        self.n_chunks = -(-n_rows // size)
        self.unclaimed = list(range(self.n_chunks))[::-1]
        self.pending_results: dict[int, T] = {}
        self.n_combined = 0
        self.total: T
        self.lock = threading.Lock()
        self.outcome: SimpleQueue[BaseException | None] = SimpleQueue()

    def work(self) -> None:
        """Process chunks until none is left unclaimed."""
        try:
            while (chunk := self._claim_chunk()) is not None:
                start = chunk * self.size
                self._add_result(
                    chunk, self.task(start, min(start + self.size, self.n_rows))
                )
        except BaseException as error:
            self.unclaimed.clear()
            self.outcome.put(error)

    def run(self, n_threads: int | None) -> T:
        """Work on ``n_threads``, and return the result or raise the first error."""
        n_threads = min(n_threads or get_default_thread_count(), self.n_chunks)
        _pool.submit(self.work, n_threads - 1)
        self.work()
        error = self.outcome.get()
        if error is None and not self.outcome.empty():  # Ctrl-C during the last chunk
            error = self.outcome.get()
        if error is not None:
            raise error
        return self.total

    def _claim_chunk(self) -> int | None:
        try:
            return self.unclaimed.pop()
        except IndexError:
            return None

    def _add_result(self, chunk: int, result: T) -> None:
        with self.lock:
            self.pending_results[chunk] = result
            while self.n_combined in self.pending_results:
                next_result = self.pending_results.pop(self.n_combined)
                self.total = (
                    self.combine(self.total, next_result)
                    if self.n_combined
                    else next_result
                )
                self.n_combined += 1
            if self.n_combined == self.n_chunks:
                self.outcome.put(None)


class _Pool:
    """Daemon threads, started when first needed.

    `ThreadPoolExecutor` takes twice as long to dispatch, and refuses work from threads
    that outlive the main one.
    """

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self.requests: SimpleQueue[Any] = SimpleQueue()
        self.n_threads = 0

    def submit(self, work: Callable[[], None], count: int) -> None:
        """Call ``work`` on ``count`` threads, without waiting for it."""
        while self.n_threads < count:
            self.n_threads += 1
            threading.Thread(
                target=self._run_worker, name="fastlogit", daemon=True
            ).start()
        for _ in range(count):  # the context carries NumPy's error state
            self.requests.put((copy_context(), work))

    def _run_worker(self) -> None:
        while True:
            context, work = self.requests.get()
            context.run(work)
            del context, work  # they keep the caller's arrays alive


_pool = _Pool()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.reset)
