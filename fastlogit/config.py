"""Describe the installation."""

import platform
from importlib.metadata import version
from pathlib import Path

from . import __version__
from .backends import simd
from .datasets.parallel import get_default_thread_count


def show_config() -> None:
    """Print the versions, the instruction set in use and the default thread count.

    Examples
    --------
    >>> import fastlogit as fl
    >>> fl.show_config()  # doctest: +ELLIPSIS
    fastlogit...
    """
    lines = {
        "fastlogit": __version__,
        "instruction set": f"{simd.INSTRUCTION_SET} (of {', '.join(simd.AVAILABLE)})",
        "threads": get_default_thread_count(),
        "platform": platform.platform(),
        "python": platform.python_version(),
    }
    for package in ("numpy", "scipy", "scikit-learn", "numba", "narwhals"):
        lines[package] = version(package)
    for name, value in lines.items():
        print(f"{name:<16} {value}")


def get_include() -> str:
    """Return the include directory that Cython needs to ``cimport fastlogit.api``."""
    return str(Path(__file__).parents[1])
