"""Validate scalar arguments. Each function returns the validated value."""

from collections.abc import Collection
from typing import Any

import numpy as np

from .. import backends
from ..datasets.engine import Engine

_REAL = (float, int, np.floating, np.integer)


def check_number(value: Any, name: str, *, positive: bool = False) -> float:
    """Return ``value`` as a finite float, at least 0, or above 0 if ``positive``."""
    if not (isinstance(value, _REAL) and 0 <= value < np.inf) or (
        positive and not value
    ):
        bound = "above 0" if positive else "of at least 0"
        raise ValueError(f"{name} must be a finite number {bound}, not {value!r}")
    return float(value)


def check_fraction(value: Any, name: str) -> float:
    """Return ``value`` as a float from 0 to 1."""
    if not (isinstance(value, _REAL) and 0 <= value <= 1):
        raise ValueError(f"{name} must be a number from 0 to 1, not {value!r}")
    return float(value)


def check_count(value: Any, name: str) -> int:
    """Return ``value`` as an integer of at least 1, capped at the int32 maximum."""
    if not (isinstance(value, int | np.integer) and value >= 1):
        raise ValueError(f"{name} must be an integer of at least 1, not {value!r}")
    return min(int(value), 2**31 - 1)


def check_flag(value: Any, name: str) -> bool:
    """Return ``value`` as a bool, accepting only True and False."""
    if not isinstance(value, bool | np.bool_):
        raise ValueError(f"{name} must be True or False, not {value!r}")
    return bool(value)


def check_choice(value: Any, name: str, choices: Collection[str]) -> str:
    """Return ``value``, which must be one of the strings ``choices``."""
    if not (isinstance(value, str) and value in choices):
        raise ValueError(f"{name} must be one of {tuple(choices)}, not {value!r}")
    return value


def check_generator(random_state: Any) -> np.random.Generator:
    """Return a generator for ``random_state``. None gives the fixed seed 0."""
    try:
        return np.random.default_rng(0 if random_state is None else random_state)
    except (TypeError, ValueError):
        raise ValueError(
            f"random_state must be None, a seed or a generator, not {random_state!r}"
        ) from None


def check_engine(backend: Any, n_threads: Any) -> Engine:
    """Return the engine for ``backend`` and ``n_threads``; None or -1 is all cores."""
    threads = None if n_threads in (None, -1) else check_count(n_threads, "n_threads")
    return Engine(backends.load_backend(backend), threads)
