# The implementation of `api.pxd`: argument checks, then the kernels that Python uses.


cdef enum:  # the statuses of `api.pxd`
    OK = 1
    NEEDS_CARE = 2
    NOT_FINITE = 3
    BAD_ARGUMENT = 4
    NO_MEMORY = 5


# The Poisson log-likelihood's constant term for small counts.
cdef double[256] POISSON_CONSTANTS = [
    y * log(max(y, 1)) - y - lgamma(y + 1) for y in range(256)
]


cdef bint is_all_between(
    const double* x, intp n, double low, double high
) noexcept nogil:
    """Return whether the `n` values of `x` are in [low, high].

    NaN is left to the sums.
    """
    cdef vec negated_min[2]
    cdef vec maximum[2]
    cdef intp i, k, vector_end = n - n % (2 * LANES)
    negated_min[0] = negated_min[1] = splat(-low)
    maximum[0] = maximum[1] = splat(high)
    for i from 0 <= i < vector_end by 2 * LANES:
        for k in range(2):
            negated_min[k] = vec_max(-load_f64(x + i + k * LANES), negated_min[k])
            maximum[k] = vec_max(load_f64(x + i + k * LANES), maximum[k])
    for i in range(vector_end, n):
        negated_min[0] = vec_max(splat(-x[i]), negated_min[0])
        maximum[0] = vec_max(splat(x[i]), maximum[0])
    return (
        max_lanes(vec_max(negated_min[0], negated_min[1])) == -low
        and max_lanes(vec_max(maximum[0], maximum[1])) == high
    )


cdef bint is_valid_input(const InputData* data) noexcept nogil:
    """Return whether the fields of `data`, its weights and its y are valid."""
    cdef int family = data.family
    cdef bint is_gamma = family == GAMMA_INVERSE or family == GAMMA_LOG
    cdef bint is_binomial = family == BINOMIAL or family == PROBIT or family == CLOGLOG
    if data.n < 1 or data.d < 1 or data.X == NULL or data.y == NULL:
        return False
    if data.weight != NULL and not (
        is_all_between(data.weight, data.n, 0, INFINITY)
        and is_all_finite(data.weight, data.n)
    ):
        return False
    if is_binomial or is_gamma or family == POISSON:
        return is_all_between(
            data.y, data.n, 1e-300 * is_gamma, 1 if is_binomial else INFINITY
        )
    return family == GAUSSIAN


cdef double compute_log_constant(const InputData* data) noexcept nogil:
    """Return the part of the log-likelihood of `data` that does not depend on theta."""
    cdef double y, term, result = 0
    cdef intp i
    if data.family == BINOMIAL or data.family >= PROBIT:
        return 0
    for i in range(data.n):
        y, term = data.y[i], -0.9189385332046728
        if data.family == POISSON and y < 256 and y == <int>y:
            term = POISSON_CONSTANTS[<int>y]
        elif data.family == POISSON:
            term = y * log(y) - y - lgamma(y + 1)
        elif data.family != GAUSSIAN:
            term = -1 - log(y)
        result += term * (data.weight[i] if data.weight != NULL else 1)
    return result


cdef void describe_input(
    Problem* problem, const InputData* data, Column* offset, Arena* arena
) noexcept nogil:
    """Fill `problem` from `data`. `offset` is storage for the offset's descriptor."""
    cdef Matrix* X = &problem.X
    cdef intp j
    memset(problem, 0, sizeof(Problem))
    problem.family, problem.n_outputs = data.family, 1
    problem.y = Column(<char*>data.y, 8, b"f", 8)
    problem.weight = Column(<char*>data.weight, 8, b"f", 8)
    offset[0] = Column(<char*>data.offset, 8, b"f", 8)
    problem.offsets = offset if data.offset != NULL else NULL
    X.n_columns = X.n_dense = data.d
    if data.column_step == 1 and data.d > 1:
        X.data, X.row_stride, X.first_row = <char*>data.X, 8 * data.row_step, problem.y
        return
    X.columns = <Column*>allocate(arena, data.d * sizeof(Column))
    for j in range(0 if arena.failed else data.d):
        X.columns[j] = Column(
            <char*>(data.X + j * data.column_step), 8 * data.row_step, b"f", 8
        )


cdef int handle_fit(
    const Problem* problem, intp n, Request request, Arena* arena
) noexcept nogil:
    """Run a FIT `request` on the `n` rows of `problem`, and return its status."""
    cdef int family = problem.family
    cdef bint has_dispersion = family in (GAUSSIAN, GAMMA_INVERSE, GAMMA_LOG)
    cdef FitOptions options = FitOptions(
        request.alpha, request.fit_intercept, has_dispersion, False, False
    )
    cdef intp j, size = problem.X.n_columns + 1
    cdef NewtonWorkspace newton
    if not 0 <= request.alpha < INFINITY:
        return BAD_ARGUMENT
    init_newton(&newton, problem, n, arena)
    cdef double* penalty = allocate_doubles(arena, size)
    if arena.failed:
        return NO_MEMORY
    for j in range(size if request.extra_out != NULL else 0):
        request.extra_out[j] = NAN
    cdef bint is_ok = 0 < fit_rows(
        &newton, problem, 0, n, options, penalty, request.out, request.extra_out
    )
    for j in range(size):
        is_ok &= not newton.packed.is_aliased[j]
    if is_ok:
        return OK
    for j in range(size):
        request.out[j] = NAN
        if request.extra_out != NULL:
            request.extra_out[j] = NAN
    is_ok = is_all_finite(newton.packed.y, n) and is_all_finite(newton.packed.offset, n)
    is_ok &= is_all_finite(newton.packed.Z, size * newton.packed.stride)
    return NEEDS_CARE if is_ok else NOT_FINITE


cdef int handle_sums(
    Problem* problem, intp n, Request request, Arena* arena
) noexcept nogil:
    """Run a GRADIENT, INFORMATION or PRODUCT `request`, and return its status."""
    cdef intp j, size = problem.X.n_columns + 1
    cdef RowPass row_pass
    cdef GramAccumulator gram
    cdef double* workspace = NULL
    cdef double value = 0
    if problem.family > GAMMA_INVERSE:
        problem.family += EXPECTED
    init_pass(&row_pass, problem, n, arena)
    if request.task == INFORMATION:
        init_gram_accumulator(&gram, &row_pass, NULL, NULL, False, arena)
    if request.task != GRADIENT:
        workspace = allocate_doubles(arena, get_padded_size(&row_pass.block, 1))
    if arena.failed:
        return NO_MEMORY
    if request.task == PRODUCT:
        pad_parameters(&row_pass.block, request.vector, 1, workspace)
        sum_hessian_product(&row_pass, 0, n, request.theta, workspace, request.out)
    elif request.task == INFORMATION:
        value = sum_derivatives(
            &row_pass, &gram, 0, n, request.theta, workspace, request.out
        )
        size *= size
    else:
        value = sum_derivatives(&row_pass, NULL, 0, n, request.theta, request.out, NULL)
        request.extra_out[0] -= value
        for j in range(size):
            request.out[j] = 0 - request.out[j]
    return OK if isfinite(value) and is_all_finite(request.out, size) else NOT_FINITE


cdef int handle_request(InputData data, Request request) noexcept nogil:
    """Check `data` and `request`, run the request, and return its status."""
    cdef char stack_buffer[STACK_BUFFER_BYTES]
    cdef Arena arena = Arena(NULL, False, &stack_buffer[0], STACK_BUFFER_BYTES)
    cdef Problem problem
    cdef Column offset
    cdef int status = NO_MEMORY
    if (
        not is_valid_input(&data) or request.out == NULL
        or (request.task != FIT and request.theta == NULL)
        or (request.task == GRADIENT and request.extra_out == NULL)
        or (request.task == PRODUCT and request.vector == NULL)
    ):
        return BAD_ARGUMENT
    describe_input(&problem, &data, &offset, &arena)
    if request.task == GRADIENT:
        request.extra_out[0] = compute_log_constant(&data)
    if not arena.failed and request.task == FIT:
        status = handle_fit(&problem, data.n, request, &arena)
    elif not arena.failed:
        status = handle_sums(&problem, data.n, request, &arena)
    free_arena(&arena)
    return status


REQUEST_HANDLER_ADDRESS = <size_t><RequestHandler>handle_request


def compute_value_and_gradient(Rows rows, double constant, theta):
    """Return `constant` minus the loss of `rows` at `theta`, and the gradient of that.

    This is the low-overhead path, for one output. It returns None unless `theta` is a
    contiguous float64 vector of the right length and the sums are finite.
    """
    cdef intp size = rows.problem.X.n_columns + 1
    if not (
        cnp.PyArray_CheckExact(theta) and cnp.PyArray_TYPE(theta) == cnp.NPY_DOUBLE
        and cnp.PyArray_NDIM(theta) == 1 and cnp.PyArray_DIM(theta, 0) == size
        and cnp.PyArray_ISCARRAY_RO(theta)
    ):
        return None
    cdef char stack_buffer[STACK_BUFFER_BYTES]
    cdef Arena arena = Arena(NULL, False, &stack_buffer[0], STACK_BUFFER_BYTES)
    cdef Problem problem = rows.problem
    gradient = create_vector(size)
    cdef Request request = Request(
        GRADIENT, get_data(theta), NULL, get_data(gradient), &constant, 0, False
    )
    problem.family &= ~EXPECTED
    cdef int status = handle_sums(&problem, rows.n_rows, request, &arena)
    free_arena(&arena)
    return (constant, gradient) if status == OK else None
