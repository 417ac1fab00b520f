# What `api.pyx` passes to the active build. `api.pxd` documents the arguments.


cdef enum:  # tasks
    GRADIENT = 0
    INFORMATION = 1
    PRODUCT = 2
    FIT = 3


cdef struct InputData:
    int family
    Py_ssize_t n
    Py_ssize_t d
    const double* X
    Py_ssize_t row_step
    Py_ssize_t column_step
    const double* y
    const double* weight
    const double* offset


cdef struct Request:
    int task
    const double* theta
    const double* vector
    double* out  # the gradient, the information matrix, the product or the fitted theta
    double* extra_out  # the log-likelihood for GRADIENT; the standard errors for FIT
    double alpha
    bint fit_intercept


ctypedef int (*RequestHandler)(InputData, Request) noexcept nogil
