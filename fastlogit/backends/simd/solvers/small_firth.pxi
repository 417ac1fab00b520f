# Firth's estimate for a small problem with one output. Like `small_newton.pxi`, it
# handles only well-conditioned problems and leaves the others to Python.


cdef double compute_firth_row_terms(
    const PackedProblem* packed, const double* inverse_factor, intp stride
) noexcept nogil:
    """Set `packed.factors` to each row's Var(eta) times d hessian_weight / d eta.

    `inverse_factor` is U^-1, for U'U = X'WX, with rows `stride` apart. Return the
    maximum Var(eta).
    """
    cdef vec z[12]
    cdef vec variance[2]
    cdef vec eta, e, weight_derivative, max_variance = splat(0)
    cdef intp i, j, index
    cdef int a, b
    for i from 0 <= i < packed.n_rows by 2 * LANES:
        variance[0] = variance[1] = splat(0)
        for j in range(0, packed.size, 4):
            sum_outer_products(
                <const vec*>(inverse_factor + j), 1, <const vec*>(packed.Z + i), stride,
                packed.stride // LANES, min(j + 4, packed.size), z, 2, 4,
            )
            for a in range(4):
                for b in range(2):
                    variance[b] = variance[b] + z[3 * a + b] * z[3 * a + b]
        for b in range(2):
            index = i + b * LANES
            weight_derivative = load_f64(packed.hessian_weight + index)
            if packed.family == BINOMIAL:  # times 1 - 2 p
                eta = load_f64(packed.eta + index)
                e = vec_exp_finite(-vec_abs(eta))
                e = (splat(1) - e) / (splat(1) + e)
                weight_derivative = (
                    weight_derivative * select_lanes(is_greater(eta, splat(0)), -e, e)
                )
            store_f64(packed.factors + index, weight_derivative * variance[b])
            max_variance = vec_max(variance[b], max_variance)
    return max_lanes(max_variance)


cdef double evaluate_firth_objective(
    NewtonWorkspace* newton, const NewtonOptions* options, const double* theta,
    double* inverse_factor,
) noexcept nogil:
    """Compute `evaluate_objective` with Firth's penalty, -log det(X'WX) / 2.

    It factorises X'WX, and writes U^-1 to `inverse_factor`.
    """
    cdef const PackedProblem* packed = &newton.packed
    cdef double value = evaluate_objective(newton, options, packed.family, theta)
    cdef intp j
    factorise(&newton.factor, newton.hessian, newton.min_pivots, newton.pivots)
    for j in range(not options.fit_intercept, packed.size):
        if not newton.pivots[j] > 0:
            return INFINITY
        value -= log(newton.pivots[j]) / 2
    invert_factor(&newton.factor, inverse_factor)
    newton.max_eta_variance = compute_firth_row_terms(
        packed, inverse_factor, newton.factor.stride
    )
    for j in range(packed.size):
        newton.gradient[j] -= (
            compute_packed_dot(packed, packed.factors, packed.Z + j * packed.stride) / 2
        )
    return value


cdef int run_firth_scoring(
    NewtonWorkspace* newton, const NewtonOptions* options, double* theta,
    double* inverse_factor,
) noexcept nogil:
    """Move `theta` to the optimum by Fisher scoring. Return the steps, or 0 on failure.

    X'WX omits the penalty's Hessian, so each step size is set by the previous secant.
    """
    cdef intp size = newton.packed.size
    cdef StepState steps = StepState(newton.step, size, 1, INFINITY, 0, 12)
    cdef double value, decrement, secant_ratio, rate = 1
    cdef double previous_decrement = INFINITY
    while steps.count < options.max_iter and steps.halvings_left >= 0:
        value = evaluate_firth_objective(newton, options, theta, inverse_factor)
        if halve_step(&steps, theta, value):
            continue
        if steps.count:
            secant_ratio = (
                1
                - compute_dot(newton.gradient, newton.step, size)
                / (previous_decrement * previous_decrement)
            )
            steps.step_size = min(
                max(steps.step_size / max(secant_ratio, 1e-9), 0.3), 2
            )
        solve_factored(&newton.factor, newton.gradient, newton.step)
        decrement = sqrt(fabs(compute_dot(newton.gradient, newton.step, size)))
        newton.decrement = decrement
        newton.hessian_error = min(max(10 * decrement / previous_decrement, rate), 1)
        rate, previous_decrement = decrement / previous_decrement, decrement
        if decrement > 0.1:  # the penalty is not convex
            steps.step_size = min(
                steps.step_size, 5 / bound_eta_change(&newton.packed, newton.step)
            )
        trace_step(newton, steps.count, value, decrement)
        take_step(&steps, theta, value)
        if bound_distance(newton) <= options.tol:
            newton.value = value - decrement * decrement / 2
            return steps.count
    return 0


def solve_small_firth(
    Rows rows, theta, ridge, bint fit_intercept, double total_weight, double tol,
    int max_iter, log_step,
):
    """Move `theta` in place to Firth's estimate for `rows`, by way of a loose `ridge`
    fit.

    A start before that fit can lead to a lower local maximum if a column is skewed.
    If `ridge` is None, the search starts at `theta`. Return the result of
    `solve_small_newton`, and the maximum variance of any row's eta.
    """
    cdef Scratch scratch = Scratch.__new__(Scratch)
    cdef NewtonOptions options = NewtonOptions(
        get_data(ridge), fit_intercept, total_weight, tol=0.3, check_decrement=1,
        max_eta_change=0.5, max_iter=20,
    )
    cdef double* theta_data = get_data(theta)
    cdef int n_iter = 0
    cdef NewtonWorkspace newton
    pack_rows(rows, &newton, scratch)
    cdef double* inverse_factor = allocate_doubles(
        &scratch.arena, (1 + newton.packed.size) * newton.factor.stride
    )
    cdef double* no_ridge = inverse_factor + newton.packed.size * newton.factor.stride
    scratch.check_status()
    with nogil:
        if options.penalty == NULL or run_newton(&newton, &options, theta_data):
            options.penalty, options.tol, options.max_iter = no_ridge, tol, max_iter
            n_iter = run_firth_scoring(&newton, &options, theta_data, inverse_factor)
    result = get_newton_result(&newton, n_iter, log_step)
    return *result, newton.max_eta_variance if n_iter else 0
