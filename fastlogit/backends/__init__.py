"""Kernels over blocks of rows: `simd` in Cython, and the textbook `reference`.

`protocol` specifies a back end. `linalg` and `compiled` expose the rest of `simd`.
"""

from functools import cache

from . import simd
from .protocol import Backend

BACKEND_NAMES = ("auto", "cython", "numba", "reference")


def load_backend(name: str) -> Backend:
    """Return the back end for the argument ``backend=name``."""
    if name == "auto" or name == "cython":
        return simd.active
    if name == "numba" or name == "reference":
        return _load_reference_backend(name)
    raise ValueError(f"backend must be one of {BACKEND_NAMES}, not {name!r}")


@cache
def _load_reference_backend(name: str) -> Backend:
    """Import SciPy, and for ``name="numba"`` Numba, only when they are needed."""
    from .reference import kernels
    from .reference.backend import ReferenceBackend

    if name == "reference":
        return ReferenceBackend(name, kernels)
    from .reference import numba_kernels, row_sampling

    return ReferenceBackend(name, numba_kernels, row_sampling.sample_rows)
