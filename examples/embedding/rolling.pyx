# cython: language_level=3, boundscheck=False
"""Logistic regressions on a rolling window, without the GIL."""

from fastlogit cimport api

import numpy as np

if api.fl_abi_version() != api.FL_ABI_VERSION:
    raise ImportError("rolling was built for another fastlogit; build it again")


def fit_windows(const double[:, ::1] X, const double[::1] y, Py_ssize_t width):
    """Return the parameters and log-likelihood of each window of `width` rows.

    Both are NaN for a window whose fit fails.
    """
    if not 0 < width <= X.shape[0] == y.shape[0]:
        raise ValueError("X and y need the same number of rows, at least `width`")
    cdef Py_ssize_t i, d = X.shape[1], n_windows = X.shape[0] - width + 1
    cdef double[:, ::1] thetas = np.empty((n_windows, 1 + d))
    cdef double[::1] values = np.full(n_windows, np.nan), gradient = np.empty(1 + d)
    with nogil:
        for i in range(n_windows):
            if api.FL_OK == api.fl_fit(
                api.FL_BINOMIAL, width, d, &X[i, 0], d, 1, &y[i], NULL, NULL,
                0.0, True, &thetas[i, 0], NULL,
            ):
                api.fl_value_and_gradient(
                    api.FL_BINOMIAL, width, d, &X[i, 0], d, 1, &y[i], NULL, NULL,
                    &thetas[i, 0], &values[i], &gradient[0],
                )
    return thetas.base, values.base
