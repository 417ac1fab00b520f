"""A back end and a thread count: what runs a pass."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar, cast

from ..backends import linalg, load_backend
from ..backends.expanding import ExpandingBackend
from ..backends.protocol import Backend
from ..matrices import DesignMatrix
from . import parallel

T = TypeVar("T")

MAX_COPIED_VALUES = 2**18  # in a chunk that is copied, which should stay in cache


class Engine(NamedTuple):
    """A ``backend`` of kernels, and ``n_threads``, which is None for the default."""

    backend: Backend
    n_threads: int | None

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle by name, as another machine may need another instruction set."""
        name = (
            "auto"
            if self.backend is linalg.COMPILED_BACKEND
            else cast(Any, self.backend).name
        )
        return _load_engine, (name, self.n_threads)

    def with_threads(self, n_threads: int | None) -> "Engine":
        """Return the engine with ``n_threads``, unless that is None."""
        return Engine(self.backend, n_threads or self.n_threads)

    def _needs_expansion(self, X: DesignMatrix) -> bool:
        """Return whether NumPy must compute the terms of ``X``, chunk by chunk."""
        return X.is_expanded and not (
            X.has_compiled_basis and self.backend is linalg.COMPILED_BACKEND
        )

    def get_backend(self, X: DesignMatrix) -> Backend:
        """Return the back end, wrapped if necessary so that it can read ``X``."""
        if self._needs_expansion(X):
            return cast(Backend, ExpandingBackend(self.backend))
        return self.backend

    def parallel_reduce(
        self,
        X: DesignMatrix,
        task: Callable[[int, int], T],
        combine: Callable[[T, T], T],
        row_cost: float,
        result_size: int = 1,
        n_rows: int | None = None,
        copies_rows: bool = False,
    ) -> T:
        """Call `parallel.parallel_reduce` on the rows of ``X``.

        For a subsample, ``n_rows`` is its size. ``copies_rows`` says that ``task``
        copies its rows, which limits the size of a chunk.
        """
        max_rows, (n, d) = math.inf, X.shape
        if copies_rows or self._needs_expansion(X):
            max_rows, row_cost = MAX_COPIED_VALUES / (d or 1), row_cost + 2 * d
        return parallel.parallel_reduce(
            task, combine, n_rows or n, row_cost, self.n_threads, result_size, max_rows
        )


def _load_engine(backend: str, n_threads: int | None) -> Engine:
    return Engine(load_backend(backend), n_threads)
