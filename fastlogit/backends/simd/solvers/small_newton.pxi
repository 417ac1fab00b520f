# The whole Newton loop for a small problem, where Python's overhead would exceed the
# work. It handles only well-conditioned problems: on a small pivot, a failed step or
# slow progress it returns 0, and the Python solver diagnoses the cause. Its thresholds
# are stricter than that solver's, so that it never decides a borderline case.
#
# It stops by `bound_model_gap` of solvers/certificate.py, which rechecks its result.


cdef struct NewtonOptions:
    const double* penalty  # the ridge of the intercept and of each column
    bint fit_intercept
    double total_weight  # of all rows, to lengthen the first step; 0 not to
    double tol  # in the units of the Newton decrement
    double check_decrement  # at or below it, the step's change in eta is measured
    double max_eta_change  # that the last step may have
    int max_iter


cdef struct StepState:  # theta moves by -step_size * step
    const double* step
    intp size
    double step_size
    double previous_value  # the objective before the step
    int count  # of steps so far
    int halvings_left  # below 0, the solver fails


cdef enum:
    MAX_TRACED_STEPS = 100


cdef struct NewtonWorkspace:
    PackedProblem packed
    Block block
    CholeskyFactor factor
    double* gradient
    double* step
    double* min_pivots
    double* pivots
    double* hessian
    double value  # the final objective
    double max_eta_change  # of the last step
    double decrement  # of the last step
    double hessian_error  # see `Evidence` in solvers/certificate.py
    double max_eta_variance  # of any row; set for Firth's estimate only
    double[2][MAX_TRACED_STEPS] trace  # the objective and decrement of each step


cdef inline void trace_step(
    NewtonWorkspace* newton, int index, double value, double decrement
) noexcept nogil:
    if index < MAX_TRACED_STEPS:
        newton.trace[0][index], newton.trace[1][index] = value, decrement


cdef inline void take_step(
    StepState* steps, double* theta, double value
) noexcept nogil:
    """Move `theta` by the current step, and record the objective `value` before it."""
    add_multiple(theta, steps.step, -steps.step_size, steps.size)
    steps.previous_value, steps.count = value, steps.count + 1


cdef inline bint halve_step(
    StepState* steps, double* theta, double value
) noexcept nogil:
    """If the objective `value` has increased, undo half of the last step and return
    True.
    """
    if (
        isfinite(value)
        and value <= steps.previous_value + 1e-12 * fabs(steps.previous_value)
    ):
        return False
    steps.halvings_left = steps.halvings_left - 1 if steps.count else -1
    steps.step_size = steps.step_size / 2 if steps.count else 0
    add_multiple(theta, steps.step, steps.step_size, steps.size)
    return True


cdef void init_newton(
    NewtonWorkspace* newton, const Problem* problem, intp n_rows, Arena* arena
) noexcept nogil:
    """Allocate `newton` for up to `n_rows` rows of `problem`."""
    cdef intp size = (problem.X.n_columns + 1) * problem.n_outputs
    init_packed_problem(&newton.packed, problem, n_rows, arena)
    init_block(&newton.block, &problem.X, NULL, n_rows, arena)
    init_factor(&newton.factor, size, arena)
    newton.gradient = allocate_doubles(arena, (4 + size) * size)
    newton.step, newton.min_pivots = newton.gradient + size, newton.gradient + 2 * size
    newton.pivots = newton.min_pivots + size
    newton.hessian = newton.min_pivots + 2 * size


cdef int pack_rows(Rows rows, NewtonWorkspace* newton, Scratch scratch) except -1:
    """Allocate `newton` from `scratch`, and copy all `rows` into it, centred."""
    cdef const Problem* problem = &rows.problem
    cdef intp j
    init_newton(newton, problem, rows.n_rows, &scratch.arena)
    scratch.check_status()
    if should_use_nonzeros(&problem.X):
        newton.packed.nonzeros = &problem.X.nonzeros
    with nogil:
        pack_problem(&newton.packed, problem, &newton.block, 0, rows.n_rows)
        for j in range(problem.X.n_columns):
            centre_column(&newton.packed, 1 + j, problem.centre[j])
    return 0


cdef inline double get_class_fraction(const PackedProblem* packed) noexcept nogil:
    """Return 1 / n_classes for the multinomial, else 0.

    A multinomial's coefficients are penalised about their mean over all classes.
    """
    return 1.0 / (packed.n_outputs + 1) if packed.family == MULTINOMIAL else 0


cdef double add_ridge(
    NewtonWorkspace* newton, const NewtonOptions* options, const double* theta
) noexcept nogil:
    """Add the ridge penalty's gradient at `theta` to `newton.gradient`; return its
    value.
    """
    cdef intp j, index, size = newton.packed.size
    cdef double mean, value = 0
    for j in range(size):
        mean = 0
        for index from j <= index < newton.factor.size by size:
            mean += get_class_fraction(&newton.packed) * theta[index]
        for index from j <= index < newton.factor.size by size:
            value += 0.5 * options.penalty[j] * (theta[index] - mean) * theta[index]
            newton.gradient[index] += options.penalty[j] * (theta[index] - mean)
    return value


cdef double evaluate_objective(
    NewtonWorkspace* newton, const NewtonOptions* options, int family,
    const double* theta,
) noexcept nogil:
    """Return the objective at `theta`; set the gradient, Hessian and `min_pivots` of
    `newton`.
    """
    cdef intp j, index, other, size = newton.factor.size
    cdef intp n_per_output = newton.packed.size
    cdef const double* centre = newton.packed.centre
    cdef double* hessian = newton.hessian
    cdef double value = compute_packed_derivatives(
        &newton.packed, family, theta, newton.gradient, hessian
    )
    for j in range(n_per_output):
        for index from j <= index < size by n_per_output:
            newton.min_pivots[index] = (
                1e-12 * hessian[(index - j) * (size + 1)] * centre[j] * centre[j]
            )
            hessian[index * size + index] += options.penalty[j]
            for other from index <= other < size by n_per_output:
                hessian[index * size + other] -= (
                    get_class_fraction(&newton.packed) * options.penalty[j]
                )
            newton.min_pivots[index] += 1e-8 * hessian[index * size + index]
            if not (j or options.fit_intercept):
                newton.min_pivots[index] = INFINITY
    return value + add_ridge(newton, options, theta)


cdef inline double bound_distance(const NewtonWorkspace* newton) noexcept nogil:
    """Return the decrement that can be left after the last step of `newton`."""
    return newton.decrement * newton.hessian_error * sqrt(1 + newton.hessian_error)


cdef inline double bound_hessian_error(double max_eta_change) noexcept nogil:
    """Return at least exp(max_eta_change) - 1, for a value up to 1."""
    return max_eta_change * (1 + max_eta_change)


cdef int run_newton(
    NewtonWorkspace* newton, const NewtonOptions* options, double* theta
) noexcept nogil:
    """Move `theta` to the optimum. Return the number of steps, or 0 on failure."""
    cdef intp j, size = newton.factor.size
    cdef StepState steps = StepState(newton.step, size, 1, INFINITY, 0, 4)
    cdef double value, decrement, condition, previous_decrement = INFINITY
    cdef int family = newton.packed.family
    while steps.count < options.max_iter and steps.halvings_left >= 0:
        if family == GAUSSIAN and steps.count:  # the Hessian is constant
            value = compute_packed_derivatives(
                &newton.packed, family, theta, newton.gradient, NULL
            )
            value += add_ridge(newton, options, theta)
        else:
            value = evaluate_objective(newton, options, family, theta)
        if halve_step(&steps, theta, value):
            continue

        if family != GAUSSIAN or steps.count == 0:
            factorise(&newton.factor, newton.hessian, newton.min_pivots, newton.pivots)
        solve_factored(&newton.factor, newton.gradient, newton.step)
        decrement = 0
        for j in range(size):
            if newton.pivots[j] > 0:
                decrement += newton.gradient[j] * newton.step[j]
            elif options.fit_intercept or j % newton.packed.size:
                return 0
        decrement = sqrt(abs(decrement))
        if not isfinite(decrement):
            return 0
        newton.max_eta_change, steps.step_size = INFINITY, 1
        if family == GAUSSIAN:  # a second step refines the first
            newton.max_eta_change = 0 if steps.count else INFINITY
        elif decrement <= options.check_decrement:
            newton.max_eta_change = bound_eta_change(&newton.packed, newton.step)
        elif steps.count == 0 and options.total_weight:
            steps.step_size /= max(
                1 - decrement * decrement / options.total_weight, 0.5
            )
        trace_step(newton, steps.count, value, decrement)
        take_step(&steps, theta, value)
        newton.decrement = decrement
        newton.hessian_error = bound_hessian_error(newton.max_eta_change)
        if (
            newton.max_eta_change < options.max_eta_change
            and bound_distance(newton) <= options.tol
        ):
            condition = estimate_condition(
                &newton.factor, newton.pivots, newton.hessian, size + 1, newton.gradient
            )
            newton.hessian_error += 1e-15 * condition
            newton.value = max(value - decrement * decrement / 2, 0)
            return steps.count if condition < 1e8 else 0
        if isfinite(newton.max_eta_change) and decrement > 0.3 * previous_decrement:
            return 0
        previous_decrement = decrement
    return 0


cdef inline NewtonOptions create_newton_options(
    const double* penalty, bint fit_intercept, double total_weight, double tol,
    double unit, int max_iter,
) noexcept nogil:
    """Return options to stop within `tol` standard errors; one has a decrement of
    `unit`.
    """
    cdef double check_decrement = max(3e-4, 30 * tol) * unit
    return NewtonOptions(
        penalty, fit_intercept, total_weight, tol * unit, check_decrement, 1e-3,
        max_iter,
    )


cdef tuple get_newton_result(const NewtonWorkspace* newton, int n_iter, log_step):
    """Return `n_iter`, and the objective, decrement and Hessian error of `newton`.

    Unless `log_step` is None, it is called with each step's objective and decrement.
    """
    cdef int index
    if log_step is not None:
        for index in range(min(n_iter, MAX_TRACED_STEPS)):
            log_step(newton.trace[0][index], newton.trace[1][index])
    if not n_iter:
        return 0, NAN, NAN, NAN
    return n_iter, newton.value, newton.decrement, newton.hessian_error


def solve_small_newton(
    Rows rows, theta, penalty, bint fit_intercept, double total_weight, double tol,
    double unit, int max_iter, log_step,
):
    """Move `theta` in place to the minimum of the loss of `rows` plus a ridge
    `penalty`.

    Return (n_iter, objective, decrement, Hessian error); n_iter is 0 on failure. See
    `create_newton_options` for `tol` and `unit`. A nonzero `total_weight` lengthens the
    first step from the null model.
    """
    cdef Scratch scratch = Scratch.__new__(Scratch)
    cdef NewtonOptions options = create_newton_options(
        get_data(penalty), fit_intercept, total_weight, tol, unit, max_iter
    )
    cdef double* theta_data = get_data(theta)
    cdef int n_iter
    cdef NewtonWorkspace newton
    pack_rows(rows, &newton, scratch)
    with nogil:
        n_iter = run_newton(&newton, &options, theta_data)
    return get_newton_result(&newton, n_iter, log_step)
