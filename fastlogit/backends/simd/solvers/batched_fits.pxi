# Complete small fits with their standard errors: one, or one per group or candidate.
# A fit that `run_newton` fails on gets 0 steps, and is left to Python.
# An aliased column's standard error is -1.


# The value of MIN_RELATIVE_VARIANCE in inference/covariance.py.
cdef double MIN_RELATIVE_VARIANCE = 1e-11


cdef struct FitOptions:
    double alpha
    bint fit_intercept
    bint has_dispersion
    bint counts_rows  # whether an observation is a row, and not a unit of weight
    bint use_sandwich  # that of sampling weights, which requires `counts_rows`


cdef struct NullFit:  # the fit without a candidate column, on the centred columns
    double* min_pivots
    double* gradient
    double* hessian
    double* gradient_eta
    double* hessian_weight


cdef double estimate_intercept(int family, double mean) noexcept nogil:
    """Return a starting intercept for the response `mean`.

    The probit's is a scaled logit.
    """
    if family == BINOMIAL or family == PROBIT:
        return (log(mean) - log1p(-mean)) / (1.7 if family == PROBIT else 1)
    if family == CLOGLOG:
        return log(-log1p(-mean))
    if family == GAUSSIAN or family == GAMMA_INVERSE:
        return mean if family == GAUSSIAN else 1 / mean
    return log(mean)


cdef void centre_at_mean(
    PackedProblem* packed, intp j, FitOptions options
) noexcept nogil:
    """Centre column `j` at its weighted mean.

    If it is constant and aliased, zero it.
    """
    cdef double* z = packed.Z + j * packed.stride
    cdef double centre = (
        compute_packed_dot(packed, packed.weight, z)
        / compute_packed_dot(packed, packed.weight, packed.Z)
    )
    cdef intp i = 1
    while i < packed.n_rows and z[i] == z[0]:
        i += 1
    packed.is_aliased[j] = (
        i == packed.n_rows and not options.alpha and fabs(z[0]) < 1e140
        and (options.fit_intercept or z[0] == 0)
    )
    centre_column(packed, j, centre if options.fit_intercept else 0)
    if packed.is_aliased[j]:
        memset(z, 0, packed.n_rows * 8)
        packed.centre[j] = 0


cdef double write_meat(const PackedProblem* packed, double* meat) noexcept nogil:
    """Write the sum of the scores' outer products to `meat`.

    Return its typical ratio to the information. `packed.hessian_weight` is overwritten.
    """
    cdef intp i, first, padded_count = round_up(packed.n_rows, ROW_PADDING)
    cdef double information = compute_packed_dot(
        packed, packed.hessian_weight, packed.Z
    )
    for i in range(padded_count):
        packed.hessian_weight[i] = packed.gradient_eta[i] * packed.gradient_eta[i]
    memset(packed.sums, 0, get_sums_size(packed) * 8)
    for first from 0 <= first < packed.n_rows by PACKED_BLOCK_ROWS:
        add_packed_hessian(packed, first, min(first + PACKED_BLOCK_ROWS, padded_count))
    write_packed_hessian(packed, meat)
    return meat[0] / information


cdef double compute_quadratic_form(
    const double* matrix, const double* vector, intp size
) noexcept nogil:
    """Return `vector`' `matrix` `vector`."""
    cdef double total = 0
    cdef intp i, j
    for i in range(size):
        for j in range(size):
            total += vector[i] * matrix[i * size + j] * vector[j]
    return total


cdef bint has_singular_meat(NewtonWorkspace* newton) noexcept nogil:
    """Return whether the meat in `newton.hessian` has less rank than the information.

    The factor of the information is overwritten.
    """
    cdef intp j, size = newton.packed.size
    for j in range(size):
        newton.min_pivots[j] = (
            1e-7 * newton.hessian[j * (size + 1)] if newton.pivots[j] > 0 else INFINITY
        )
    factorise(&newton.factor, newton.hessian, newton.min_pivots, newton.pivots)
    for j in range(size):
        if isfinite(newton.min_pivots[j]) and not newton.pivots[j] > 0:
            return True
    return False


cdef bint write_standard_errors(
    NewtonWorkspace* newton, const NewtonOptions* newton_options, FitOptions options,
    double n_observations, const double* theta, double* out,
) noexcept nogil:
    """Write the standard errors at `theta`, from `n_observations`, to `out`.

    Return False if some rows are fitted exactly, which Python must then diagnose.
    """
    cdef const PackedProblem* packed = &newton.packed
    cdef intp i, j, size = packed.size
    cdef double variance, min_variance, meat_scale = 0, multiplier = 1
    cdef double df_resid = n_observations + (not options.fit_intercept) - size
    cdef bint is_canonical = packed.family <= GAMMA_INVERSE
    cdef bint needs_residuals = options.has_dispersion or options.use_sandwich
    if newton.max_eta_change > 1e-6 or needs_residuals or not is_canonical:
        evaluate_objective(
            newton, newton_options, packed.family + (0 if is_canonical else EXPECTED),
            theta,
        )
        factorise(&newton.factor, newton.hessian, newton.min_pivots, newton.pivots)
    for j in range(size):
        df_resid += packed.is_aliased[j]
    if needs_residuals and not df_resid > 0:
        multiplier = NAN
    elif options.use_sandwich:
        meat_scale = write_meat(packed, newton.hessian)
        multiplier = n_observations / (n_observations - 1)
    elif options.has_dispersion:
        multiplier = sum_lanes(
            sum_pearson_terms(packed.gradient_eta, packed.hessian_weight, packed.n_rows)
        ) / df_resid
    for j in range(size):
        for i in range(size):  # the intercept is reported at X = 0
            newton.gradient[i] = (i == j) - (packed.centre[i] if j == 0 else 0)
        solve_factored(&newton.factor, newton.gradient, newton.step)
        variance = 0
        for i in range(size):
            variance += newton.gradient[i] * newton.step[i]
        if options.use_sandwich:
            min_variance = MIN_RELATIVE_VARIANCE * meat_scale * variance
            variance = compute_quadratic_form(newton.hessian, newton.step, size)
            variance = variance if variance > min_variance else NAN
        out[j] = sqrt(variance * multiplier) if newton.pivots[j] > 0 else NAN
        out[j] = -1 if packed.is_aliased[j] else out[j]
    return not (meat_scale and has_singular_meat(newton))


cdef int fit_packed(
    NewtonWorkspace* newton, FitOptions options, double* penalty, bint warm_start,
    double* theta, double* std_err,
) noexcept nogil:
    """Fit the centred problem in `newton`. Return the number of steps, or 0 on failure.

    `theta` is in the coordinates of the uncentred X. `std_err` may be NULL.
    """
    cdef const PackedProblem* packed = &newton.packed
    cdef double weight = compute_packed_dot(packed, packed.weight, packed.Z)
    cdef double n_positive = 0
    cdef intp j
    for j in range(packed.n_rows if packed.is_weighted else 0):
        n_positive += packed.weight[j] > 0
    cdef double unit = sqrt(min(weight / n_positive, 1) if n_positive else 1)
    if packed.family == GAMMA_LOG or packed.family == GAMMA_INVERSE:
        unit *= 0.1  # allows for a small dispersion
    cdef NewtonOptions newton_options = create_newton_options(
        penalty, options.fit_intercept,
        weight * (packed.family == BINOMIAL and not warm_start), 1e-9, unit, 50,
    )
    for j in range(1, packed.size):
        penalty[j] = options.alpha + packed.is_aliased[j]
        theta[j] = theta[j] if warm_start else 0
        theta[0] += theta[j] * packed.centre[j]
    if not warm_start:
        theta[0] = 0
        if options.fit_intercept:
            theta[0] = estimate_intercept(
                packed.family,
                compute_packed_dot(packed, packed.weight, packed.y) / weight,
            )
            theta[0] -= (
                compute_packed_dot(packed, packed.weight, packed.offset) / weight
            )
    cdef int n_iter = run_newton(newton, &newton_options, theta)
    if n_iter and std_err != NULL and not options.alpha:
        if options.counts_rows and packed.is_weighted:
            weight = n_positive
        n_iter *= write_standard_errors(
            newton, &newton_options, options, weight, theta, std_err
        )
    for j in range(1, packed.size):
        theta[0] -= theta[j] * packed.centre[j]
    return n_iter


cdef int fit_rows(
    NewtonWorkspace* newton, const Problem* problem, intp start, intp stop,
    FitOptions options, double* penalty, double* theta, double* std_err,
) noexcept nogil:
    """Pack and centre rows `start` to `stop` of `problem`, and return `fit_packed`."""
    cdef intp j
    pack_problem(&newton.packed, problem, &newton.block, start, stop)
    for j in range(1, newton.packed.size):
        centre_at_mean(&newton.packed, j, options)
    return fit_packed(newton, options, penalty, False, theta, std_err)


def fit_groups(
    Rows rows, const intp[::1] indptr, FitOptions options, double[:, ::1] thetas,
    double[:, ::1] std_errs, int[::1] n_iters,
):
    """Fit each group g, rows indptr[g] to indptr[g + 1], into row g of the outputs.

    The outputs are `thetas`, `std_errs` and `n_iters`; `options` is a dict.
    """
    cdef Scratch scratch = Scratch.__new__(Scratch)
    cdef intp g, max_rows = 1
    cdef NewtonWorkspace newton
    for g in range(len(n_iters)):
        max_rows = max(max_rows, indptr[g + 1] - indptr[g])
    init_newton(&newton, &rows.problem, max_rows, &scratch.arena)
    cdef double* penalty = allocate_doubles(&scratch.arena, newton.packed.size)
    scratch.check_status()
    with nogil:
        for g in range(n_iters.shape[0]):
            n_iters[g] = fit_rows(
                &newton, &rows.problem, indptr[g], indptr[g + 1], options, penalty,
                &thetas[g, 0], &std_errs[g, 0],
            )


cdef void save_null_fit(
    NullFit* null_fit, NewtonWorkspace* newton, const NewtonOptions* newton_options,
    const double* theta, Arena* arena,
) noexcept nogil:
    """Store the derivatives at `theta`, the fit without a candidate, in `null_fit`."""
    cdef const PackedProblem* packed = &newton.packed
    cdef intp j, size = packed.size
    null_fit.min_pivots = allocate_doubles(arena, (2 + size) * size + 2 * packed.stride)
    if arena.failed:
        return
    null_fit.gradient = null_fit.min_pivots + size
    null_fit.hessian = null_fit.min_pivots + 2 * size
    null_fit.gradient_eta = null_fit.hessian + size * size
    null_fit.hessian_weight = null_fit.gradient_eta + packed.stride
    for j in range(size):
        newton.step[j] = theta[j]
        newton.step[0] += theta[j] * packed.centre[j]
    evaluate_objective(newton, newton_options, packed.family, newton.step)
    memcpy(null_fit.gradient, newton.gradient, size * 8)
    memcpy(null_fit.hessian, newton.hessian, size * size * 8)
    memcpy(null_fit.gradient_eta, packed.gradient_eta, packed.stride * 8)
    memcpy(null_fit.hessian_weight, packed.hessian_weight, packed.stride * 8)
    memcpy(null_fit.min_pivots, newton.min_pivots, size * 8)


cdef double compute_decrement(
    const NewtonWorkspace* newton, const double* gradient
) noexcept nogil:
    """Return the Newton decrement of `gradient` and `newton.step`."""
    cdef double square = 0
    cdef intp j
    for j in range(newton.packed.size):
        square += gradient[j] * newton.step[j]
    return sqrt(fabs(square))


cdef void step_from_null_fit(
    NewtonWorkspace* newton, NullFit* null_fit, double* theta
) noexcept nogil:
    """Move `theta` by up to three cheap steps towards the fit with the candidate.

    They use the Hessian of `null_fit`, with a new row for the candidate.
    """
    cdef const PackedProblem* packed = &newton.packed
    cdef intp j, last = packed.size - 1
    cdef const double* z = packed.Z + last * packed.stride
    memset(packed.sums, 0, (packed.size + 4) * 8)
    for j in range(0, packed.size, 4):
        add_weighted_products(
            z, packed.Z + j * packed.stride, null_fit.hessian_weight, packed.stride,
            packed.n_rows, packed.sums + j, 0, 1,
        )
    for j in range(packed.size):
        null_fit.hessian[j * packed.size + last] = packed.sums[j]
    null_fit.gradient[last] = compute_packed_dot(packed, z, null_fit.gradient_eta)
    null_fit.min_pivots[last] = 1e-8 * packed.sums[last]
    factorise(&newton.factor, null_fit.hessian, null_fit.min_pivots, newton.pivots)
    solve_factored(&newton.factor, null_fit.gradient, newton.step)
    cdef double previous_decrement
    cdef double decrement = 1 + compute_decrement(newton, null_fit.gradient)
    cdef vec maximum = splat(0)
    for j from 0 <= j < packed.n_rows by LANES:
        maximum = vec_max(vec_abs(load_f64(z + j)), maximum)
    if not max_lanes(maximum) * fabs(newton.step[last]) < 2:
        # That product estimates the step's maximum change in eta.
        return
    for j in range(packed.size):
        theta[0] += theta[j] * packed.centre[j]
    for _ in range(3):
        for j in range(packed.size):
            theta[j] -= newton.step[j]
        if decrement < 1e-3:
            break
        compute_packed_derivatives(packed, packed.family, theta, newton.gradient, NULL)
        solve_factored(&newton.factor, newton.gradient, newton.step)
        previous_decrement = decrement
        decrement = compute_decrement(newton, newton.gradient)
        if not decrement < 0.2 * previous_decrement:
            break
    for j in range(packed.size):
        theta[0] -= theta[j] * packed.centre[j]


def fit_columns(
    Rows rows, columns, bint are_candidates, FitOptions options, double[:, ::1] thetas,
    double[:, ::1] std_errs, int[::1] n_iters,
):
    """Fit once for each of `columns`, with the outputs of `fit_groups`.

    Each column is the response, or if `are_candidates`, the last column of X. For
    candidates, every row of `thetas` must hold the fit without them on entry.
    """
    cdef Scratch scratch = Scratch.__new__(Scratch)
    cdef intp k, n = rows.n_rows
    cdef Matrix matrix
    cdef NewtonWorkspace newton
    cdef PackedProblem* packed = &newton.packed
    describe_matrix(&matrix, columns, None, scratch)
    init_newton(&newton, &rows.problem, n, &scratch.arena)
    cdef double* penalty = allocate_doubles(&scratch.arena, packed.size)
    cdef double* target = (
        packed.Z + (packed.size - 1) * packed.stride if are_candidates else packed.y
    )
    # `evaluate_objective` reads only the two fields set here.
    cdef NewtonOptions newton_options
    newton_options.penalty = penalty
    newton_options.fit_intercept = options.fit_intercept
    cdef NullFit null_fit = NullFit(NULL, NULL, NULL, NULL, NULL)
    scratch.check_status()
    with nogil:
        pack_problem(packed, &rows.problem, &newton.block, 0, n)
        for k in range(1, packed.size):
            centre_at_mean(packed, k, options)
        if are_candidates:
            save_null_fit(
                &null_fit, &newton, &newton_options, &thetas[0, 0], &scratch.arena
            )
        for k in range(0 if scratch.arena.failed else n_iters.shape[0]):
            copy_column(&matrix.columns[k], NULL, 0, n, target)
            if are_candidates:
                centre_at_mean(packed, packed.size - 1, options)
                step_from_null_fit(&newton, &null_fit, &thetas[k, 0])
            n_iters[k] = fit_packed(
                &newton, options, penalty, are_candidates, &thetas[k, 0],
                &std_errs[k, 0],
            )
    scratch.check_status()
