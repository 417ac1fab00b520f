"""The functions of `api.pxd`. Each forwards its arguments to the active SIMD build."""

from fastlogit.backends import compiled

include "backends/simd/c_api/request.pxi"

ABI_VERSION = FL_ABI_VERSION

cdef RequestHandler handle_request = (
    <RequestHandler><size_t>compiled.REQUEST_HANDLER_ADDRESS
)


cdef int fl_abi_version() noexcept nogil:
    return FL_ABI_VERSION


cdef int fl_value_and_gradient(
    int family, Py_ssize_t n, Py_ssize_t d, const double* X, Py_ssize_t row_step,
    Py_ssize_t column_step, const double* y, const double* weight, const double* offset,
    const double* theta, double* value, double* gradient,
) noexcept nogil:
    return handle_request(
        InputData(family, n, d, X, row_step, column_step, y, weight, offset),
        Request(GRADIENT, theta, NULL, gradient, value, 0, False),
    )


cdef int fl_information(
    int family, Py_ssize_t n, Py_ssize_t d, const double* X, Py_ssize_t row_step,
    Py_ssize_t column_step, const double* y, const double* weight, const double* offset,
    const double* theta, double* out,
) noexcept nogil:
    return handle_request(
        InputData(family, n, d, X, row_step, column_step, y, weight, offset),
        Request(INFORMATION, theta, NULL, out, NULL, 0, False),
    )


cdef int fl_information_product(
    int family, Py_ssize_t n, Py_ssize_t d, const double* X, Py_ssize_t row_step,
    Py_ssize_t column_step, const double* y, const double* weight, const double* offset,
    const double* theta, const double* vector, double* out,
) noexcept nogil:
    return handle_request(
        InputData(family, n, d, X, row_step, column_step, y, weight, offset),
        Request(PRODUCT, theta, vector, out, NULL, 0, False),
    )


cdef int fl_fit(
    int family, Py_ssize_t n, Py_ssize_t d, const double* X, Py_ssize_t row_step,
    Py_ssize_t column_step, const double* y, const double* weight, const double* offset,
    double alpha, int fit_intercept, double* theta, double* std_err,
) noexcept nogil:
    return handle_request(
        InputData(family, n, d, X, row_step, column_step, y, weight, offset),
        Request(FIT, NULL, NULL, theta, std_err, alpha, fit_intercept),
    )
