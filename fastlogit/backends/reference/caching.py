"""Numba compilation with a disk cache, where there is a directory to hold one."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from numba import njit


def compile_cached(function: Callable[..., Any], **options: Any) -> Any:
    """Return ``function`` compiled by ``njit`` with ``options``, releasing the GIL."""
    dispatcher = njit(nogil=True, **options)(function)
    if dispatcher is not function:  # as it is under NUMBA_DISABLE_JIT
        with suppress(RuntimeError):  # no cache directory is writable
            dispatcher.enable_caching()
    return dispatcher
