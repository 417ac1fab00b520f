"""The kernels and the small fit, callable inside ``@numba.njit`` functions.

They are the compiled functions of ``api.pxd``, and work under ``prange`` and
``cache=True``. X is a 2-D array and ``theta`` lists the intercept first. ``family`` is
one of this module's constants. float64 arrays are read in place, and others are copied.
"""

from typing import Any

import numpy as np
from llvmlite.binding import add_symbol
from numba import njit, types
from numba.extending import get_cython_function_address

from .backends import codes
from .matrices import Array

__all__ = ["fit", "information", "information_product", "value_and_gradient"]

BINOMIAL, PROBIT, CLOGLOG = codes.BINOMIAL, codes.PROBIT, codes.CLOGLOG
GAUSSIAN, POISSON = codes.GAUSSIAN, codes.POISSON
GAMMA_INVERSE, GAMMA_LOG = codes.GAMMA_INVERSE, codes.GAMMA_LOG
OK, NEEDS_CARE, NOT_FINITE, BAD_ARGUMENT, NO_MEMORY = range(1, 6)

_ADDRESS = types.uintp
_DATA_TYPES = (
    types.intc,
    types.intp,
    types.intp,
    _ADDRESS,
    types.intp,
    types.intp,
    *[_ADDRESS] * 3,
)
_compile = njit(nogil=True)


def _declare_function(name: str, *arguments: Any) -> Any:
    """Declare ``fl_<name>`` by symbol: unlike an address, that is valid in a cache."""
    symbol = f"fastlogit_abi1_{name}"
    add_symbol(symbol, get_cython_function_address("fastlogit.api", f"fl_{name}"))
    return types.ExternalFunction(symbol, types.intc(*_DATA_TYPES, *arguments))


_value_and_gradient = _declare_function("value_and_gradient", *[_ADDRESS] * 3)
_information = _declare_function("information", *[_ADDRESS] * 2)
_information_product = _declare_function("information_product", *[_ADDRESS] * 3)
_fit = _declare_function("fit", types.float64, types.intc, _ADDRESS, _ADDRESS)


@_compile
def _as_vector(values: Array, size: int) -> Array:
    """Return ``values`` as a contiguous float64 vector, which must have ``size``."""
    if values.ndim != 1 or len(values) != size:
        raise ValueError("y, weights and offsets need a value per row, and theta 1 + d")
    return np.ascontiguousarray(np.asarray(values, np.float64))


@_compile
def _describe_data(X: Array, y: Array, family: int, weight: Any, offset: Any) -> Any:
    """Return the leading arguments of a C call, and the arrays they point to."""
    Z, (n, d) = np.asarray(X, np.float64), X.shape
    if Z.strides[0] % 8 or Z.strides[1] % 8:  # a field of a record array
        Z = Z.copy()
    values = _as_vector(y, n)
    weights = values if weight is None else _as_vector(weight, n)
    offsets = values if offset is None else _as_vector(offset, n)
    matrix = n, d, Z.ctypes.data, Z.strides[0] // 8, Z.strides[1] // 8
    vectors = (
        values.ctypes.data,
        np.uintp(0) if weight is None else weights.ctypes.data,
        np.uintp(0) if offset is None else offsets.ctypes.data,
    )
    return (family, *matrix, *vectors), (Z, values, weights, offsets)


@_compile
def _keep_alive(status: int, arrays: Any) -> int:
    """Return ``status``, keeping ``arrays`` alive until the call that produced it ends.

    Numba frees an array after its last use, and passing its address is not a use.
    """
    return status


@_compile
def _raise_for_status(status: int) -> None:
    if status == BAD_ARGUMENT:
        raise ValueError("X is empty, or the family, a weight or y is out of range")
    if status == NO_MEMORY:
        raise MemoryError("fastlogit could not allocate its working memory")


@_compile
def value_and_gradient(
    X: Array,
    y: Array,
    theta: Array,
    family: int = BINOMIAL,
    sample_weight: Any = None,
    offset: Any = None,
) -> tuple[float, Array]:
    """Return the log-likelihood of ``y`` at ``theta``, or -inf, and its gradient.

    Examples
    --------
    >>> value, grad = value_and_gradient(np.c_[[1.0, 3.0]], np.r_[0, 1], np.zeros(2))
    >>> round(value, 4), grad
    (-1.3863, array([0., 1.]))
    """
    data, arrays = _describe_data(X, y, family, sample_weight, offset)
    theta_vector, out = _as_vector(theta, 1 + X.shape[1]), np.empty(2 + X.shape[1])
    addresses = theta_vector.ctypes.data, out.ctypes.data, out[1:].ctypes.data
    status = _keep_alive(
        _value_and_gradient(*(data + addresses)), (arrays, theta_vector)
    )
    _raise_for_status(status)
    if status == NOT_FINITE and (
        _has_non_finite_data(arrays) or np.isnan(theta_vector).any()
    ):
        raise ValueError("X, y, the offset or theta contains NaN or infinity")
    return (out[0] if status == OK else -np.inf), out[1:]


@_compile
def _has_non_finite_data(arrays: Any) -> bool:
    return not (
        np.isfinite(arrays[0]).all() and np.isfinite(arrays[1] + arrays[3]).all()
    )


@_compile
def _check_result(status: int, out: Array) -> Array:
    _raise_for_status(status)
    if status == NOT_FINITE:
        raise ValueError("the result is not finite: check X, y, the offset and theta")
    return out


@_compile
def information(
    X: Array,
    y: Array,
    theta: Array,
    family: int = BINOMIAL,
    sample_weight: Any = None,
    offset: Any = None,
) -> Array:
    """Return the Fisher information X'WX at ``theta``, of shape (1 + d, 1 + d)."""
    data, arrays = _describe_data(X, y, family, sample_weight, offset)
    size = 1 + X.shape[1]
    theta_vector, out = _as_vector(theta, size), np.empty((size, size))
    addresses = theta_vector.ctypes.data, out.ctypes.data
    status = _information(*(data + addresses))
    return _check_result(_keep_alive(status, (arrays, theta_vector)), out)


@_compile
def information_product(
    X: Array,
    y: Array,
    theta: Array,
    vector: Array,
    family: int = BINOMIAL,
    sample_weight: Any = None,
    offset: Any = None,
) -> Array:
    """Return X'WX at ``theta`` times ``vector``, without forming X'WX."""
    data, arrays = _describe_data(X, y, family, sample_weight, offset)
    size = 1 + X.shape[1]
    theta_vector, multiplicand, out = (
        _as_vector(theta, size),
        _as_vector(vector, size),
        np.empty(size),
    )
    addresses = theta_vector.ctypes.data, multiplicand.ctypes.data, out.ctypes.data
    status = _information_product(*(data + addresses))
    return _check_result(_keep_alive(status, (arrays, theta_vector, multiplicand)), out)


@_compile
def fit(
    X: Array,
    y: Array,
    family: int = BINOMIAL,
    sample_weight: Any = None,
    offset: Any = None,
    alpha: float = 0.0,
    fit_intercept: bool = True,
) -> tuple[Array, Array, int]:
    """Fit ``y`` on ``X`` with the ridge ``alpha``; return ``(theta, std_err, status)``.

    Unless the status is `OK`, the arrays are NaN.
    """
    data, arrays = _describe_data(X, y, family, sample_weight, offset)
    out = np.full((2, 1 + X.shape[1]), np.nan)
    arguments = float(alpha), int(fit_intercept), out[0].ctypes.data, out[1].ctypes.data
    status = _keep_alive(_fit(*(data + arguments)), arrays)
    return out[0], out[1], status
