# fastlogit's kernels and its small fit, for Cython. See docs/embedding.md.
#
# Every function takes the same data: a family, and n rows of d columns of float64, with
# X[i, j] at X[i * row_step + j * column_step]. `weight` and `offset` may be NULL.
# Parameters have 1 + d values, the intercept first. The functions keep no state and run
# on the calling thread, so any number of threads may call them at once.

cdef enum:
    FL_ABI_VERSION = 1  # must equal fl_abi_version()

cdef enum:  # families
    FL_BINOMIAL = 0
    FL_GAUSSIAN = 2
    FL_POISSON = 4
    FL_GAMMA_INVERSE = 5
    FL_GAMMA_LOG = 6
    FL_PROBIT = 7
    FL_CLOGLOG = 8

cdef enum:  # statuses; 0 is never returned
    FL_OK = 1
    FL_NEEDS_CARE = 2  # separated, collinear or ill-conditioned: see fit_glm
    FL_NOT_FINITE = 3  # in the input, or by overflow
    FL_BAD_ARGUMENT = 4  # a size, a family, a NULL, a weight, or y out of range
    FL_NO_MEMORY = 5

cdef int fl_abi_version() noexcept nogil

# Write the log-likelihood at `theta`, with its constants, to `value`, and its gradient.
cdef int fl_value_and_gradient(
    int family, Py_ssize_t n, Py_ssize_t d, const double* X, Py_ssize_t row_step,
    Py_ssize_t column_step, const double* y, const double* weight, const double* offset,
    const double* theta, double* value, double* gradient,
) noexcept nogil

# Write the Fisher information X'WX at `theta` to `out`: (1 + d)^2 values.
cdef int fl_information(
    int family, Py_ssize_t n, Py_ssize_t d, const double* X, Py_ssize_t row_step,
    Py_ssize_t column_step, const double* y, const double* weight, const double* offset,
    const double* theta, double* out,
) noexcept nogil

# Write X'WX at `theta` times `vector` to `out`, without forming X'WX.
cdef int fl_information_product(
    int family, Py_ssize_t n, Py_ssize_t d, const double* X, Py_ssize_t row_step,
    Py_ssize_t column_step, const double* y, const double* weight, const double* offset,
    const double* theta, const double* vector, double* out,
) noexcept nogil

# Fit with the ridge `alpha`, and write `theta` and `std_err`. The latter may be NULL,
# and is NaN if alpha > 0.
cdef int fl_fit(
    int family, Py_ssize_t n, Py_ssize_t d, const double* X, Py_ssize_t row_step,
    Py_ssize_t column_step, const double* y, const double* weight, const double* offset,
    double alpha, int fit_intercept, double* theta, double* std_err,
) noexcept nogil
