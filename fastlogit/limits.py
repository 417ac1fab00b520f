"""The process's resources, and sizes that are refused before any allocation."""

import math
import os
from functools import cache

MAX_CLASSES = 10_000
MAX_TERMS = 5_000_000
MAX_SPARSE_SIDE = 2**31 - 2
WORKING_COPIES = 6  # of a square matrix: partial sums, the total, the factor
MIN_CHECKED_BYTES = 2**26  # a smaller request does not look up the memory limit


@cache
def read_cpu_limit() -> float:
    """Return the cores that the container allows, rounded up, or infinity."""
    import proclimits  # on first use: the import takes as long as 100 small fits

    limit = proclimits.get_cpu_limit()
    return math.ceil(limit) if limit else math.inf


@cache
def read_memory_limit() -> int:
    """Return the bytes of memory that the container allows, or the machine has."""
    import proclimits

    if budget := proclimits.get_memory_budget():
        return budget.limit
    return os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")


def check_matrix_memory(
    size: int, needed_by: str, alternative: str, count: int = 1
) -> None:
    """Raise ValueError unless ``count`` matrices of order ``size`` fit in memory.

    Their working copies count too. The message says that they are ``needed_by`` a
    feature, and suggests ``alternative``.
    """
    description = f"X is too wide: {needed_by}, with its {size:,} x {size:,} matrices,"
    check_memory(WORKING_COPIES * count * size**2, description, alternative)


def check_covariance_memory(size: int, count: int) -> None:
    """Call `check_matrix_memory` for ``count`` covariances of order ``size``."""
    alternative = "covariance='diagonal' needs no such matrix"
    check_matrix_memory(size, "covariance='full'", alternative, count + 1)


def check_memory(count: int, description: str, alternative: str) -> None:
    """Raise ValueError if ``count`` float64 values exceed `read_memory_limit`.

    The message names them by ``description``, and suggests ``alternative``.
    """
    size = 8 * count
    if size > MIN_CHECKED_BYTES and size > (memory := read_memory_limit()):
        raise ValueError(
            f"{description} would need {size / 2**30:,.1f} GiB of memory, and this "
            f"process may use {memory / 2**30:,.1f} GiB; {alternative}"
        )
