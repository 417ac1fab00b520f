"""Compile users' functions with Numba, and report why compilation failed."""

from collections.abc import Callable
from typing import Any

from numba import njit
from numba.core.dispatcher import Dispatcher
from numba.core.errors import NumbaError, UnsupportedBytecodeError

JIT_OPTIONS: Any = {"error_model": "numpy", "nogil": True}


def create_dispatcher(function: Any, name: str) -> Any:
    """Return ``function``, the argument called ``name``, as a Numba dispatcher.

    It compiles on first use, and it pickles by value, even for a lambda.
    """
    function = function.py_func if isinstance(function, Dispatcher) else function
    if not hasattr(function, "__code__"):
        if not callable(function):
            raise ValueError(f"{name} must be a function, not {function!r}")
        built_in = function
        return njit(**JIT_OPTIONS)(lambda x: built_in(x))  # such as math.exp
    return njit(boundscheck=True, **JIT_OPTIONS)(function)


def run_compiler(name: str, compile_function: Callable[[], Any]) -> Any:
    """Return ``compile_function()``; on failure, raise ValueError about ``name``."""
    try:
        return compile_function()
    except (NumbaError, UnsupportedBytecodeError, TypeError) as error:
        lines = [line for line in str(error).splitlines() if line.strip()]
        cause = next((line for line in lines if "Failed in" not in line), "")
        raise ValueError(
            f"Numba cannot compile {name}: {cause.strip()}\nIt may use numbers, math, "
            "NumPy and functions marked with @numba.njit, but not SciPy or other "
            "Python code."
        ) from error
