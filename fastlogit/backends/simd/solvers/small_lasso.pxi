# The proximal Newton loop for a small problem. Like `small_newton.pxi`, it handles only
# well-conditioned problems and leaves the others to Python. Its parameters have a row
# per score, which for the multinomial is one row more than the kernels take.


cdef void add_reference_class(GramCoordinateDescent model, intp size) noexcept nogil:
    """Fill the gradient and Hessian of the first `size` parameters from the other
    classes.

    A common shift of all classes does not change the loss, so it is given some
    curvature; little under L1, which has to find the best shift.
    """
    cdef intp i, j, k, stride = model.stride, K = model.size // size
    cdef double* hessian = model.hessian
    cdef double value
    for j in range(size):
        model.gradient[j] = 0
        memset(hessian + j * stride, 0, stride * 8)
        for i from size + j <= i < model.size by size:
            model.gradient[j] -= model.gradient[i]
            subtract_row(hessian + j * stride, hessian + i * stride, 1, 0, model.size)
    for i in range(model.size):
        for j in range(size):
            value = 0
            for k in range(1, K):
                value -= hessian[i * stride + k * size + j]
            hessian[i * stride + j] = value
    for j in range(size):
        value = 0
        for i from j <= i < model.size by size:
            value += hessian[i * stride + i] * (1e-4 if model.l1[j] else 1) / (K * K)
        for i from j <= i < model.size by size:
            for k in range(K):
                hessian[i * stride + k * size + j] += value


cdef double solve_subproblem(
    NewtonWorkspace* newton, GramCoordinateDescent model, const double* theta,
    double* gradient, double tol, Arena* arena,
) noexcept nogil:
    """Set `model.x` to the minimiser of the quadratic model at `theta`; return its
    decrease. Write the loss's `gradient` in every class.
    """
    cdef intp i, j, size = newton.factor.size, stride = model.stride
    cdef intp first = model.size - size
    cdef double* hessian = model.hessian + first * stride + first
    for i in range(size):
        for j in range(i, size):
            hessian[i * stride + j] = hessian[j * stride + i] = (
                newton.hessian[i * size + j]
            )
    memcpy(model.gradient + first, newton.gradient, size * 8)
    memcpy(model.x, theta, model.size * 8)
    if first:
        add_reference_class(model, first)
    memcpy(gradient, model.gradient, model.size * 8)
    model.use_cholesky = True
    return model.solve(tol * tol, 1e-3, arena)


cdef inline double* to_reference_coding(
    NewtonWorkspace* newton, const double* theta
) noexcept nogil:
    """Return `theta` with the first class subtracted from the others, in `newton.step`.
    """
    cdef intp j, size = newton.packed.size
    cdef bint is_single_output = newton.packed.family != MULTINOMIAL
    for j in range(newton.factor.size):
        newton.step[j] = (
            theta[j] if is_single_output else theta[size + j] - theta[j % size]
        )
    return newton.step


cdef int run_proximal_newton(
    NewtonWorkspace* newton, GramCoordinateDescent model, double* theta, double* dual,
    double tol, int max_iter, Arena* arena,
) noexcept nogil:
    """Move `theta` to the optimum, and write the `dual` point of the last step.

    Return the number of steps, or 0 on failure.
    """
    cdef double value, decrease, eta_change
    cdef int family = newton.packed.family
    cdef double* step = model.x + model.size
    cdef double* gradient = step + model.size
    cdef StepState steps = StepState(step, model.size, 1, INFINITY, 0, 4)
    cdef double* reference_theta
    cdef intp j
    while steps.count < min(max_iter, 30) and steps.halvings_left >= 0:
        reference_theta = to_reference_coding(newton, theta)
        value = compute_packed_derivatives(
            &newton.packed, family, reference_theta, newton.gradient, newton.hessian
        )
        for j in range(model.size):
            value += fabs(theta[j]) * (model.l1[j] + model.l2[j] / 2 * fabs(theta[j]))
        if halve_step(&steps, theta, value):
            continue
        decrease = solve_subproblem(newton, model, theta, gradient, tol, arena)
        if not (isfinite(decrease) and model.min_pivot_ratio > 1e-8) or arena.failed:
            return 0
        for j in range(model.size):
            step[j] = theta[j] - model.x[j]
        trace_step(newton, steps.count, value, sqrt(2 * fabs(decrease)))
        # The subproblem is itself solved only to a fraction of its decrease.
        eta_change = INFINITY
        if decrease <= 1e-10 * value + tol * tol:
            eta_change = (
                0
                if family == GAUSSIAN
                else bound_eta_change(&newton.packed, to_reference_coding(newton, step))
            )
        if eta_change < 1e-3 and sqrt(2 * fabs(decrease)) * eta_change <= tol:
            newton.hessian_error = model.find_dual_point(theta, dual, arena)
            for j in range(model.size):
                step[j] = theta[j] - model.x[j]
            if family != GAUSSIAN:
                newton.hessian_error += bound_hessian_error(
                    bound_eta_change(&newton.packed, to_reference_coding(newton, step))
                )
            newton.decrement = model.compute_decrement(theta, gradient)
            newton.value = value - decrease
            memcpy(theta, model.x, model.size * 8)
            return steps.count + 1 if newton.hessian_error < 0.1 else 0
        steps.step_size = 1
        take_step(&steps, theta, value)
    return 0


def solve_small_lasso(Rows rows, theta, l1, l2, double tol, int max_iter, log_step):
    """Move `theta` in place to the minimum of the loss of `rows` plus an elastic net.

    `l1` and `l2` have an entry for each of `theta`. Return the result of
    `solve_small_newton`, and the dual point of the last step.
    """
    cdef Scratch scratch = Scratch.__new__(Scratch)
    cdef Scratch subproblem_scratch = Scratch.__new__(Scratch)
    cdef GramCoordinateDescent model = GramCoordinateDescent(
        zeros((len(l1), len(l1))), 0
    )
    cdef double* theta_data = get_data(theta)
    cdef cnp.ndarray dual = create_vector(len(l1))
    cdef double* dual_data = get_data(dual)
    cdef int n_iter
    cdef NewtonWorkspace newton
    model.x = allocate_doubles(&scratch.arena, 3 * model.size)
    model.l1, model.l2 = get_data(l1), get_data(l2)
    pack_rows(rows, &newton, scratch)
    with nogil:
        n_iter = run_proximal_newton(
            &newton, model, theta_data, dual_data, tol, max_iter,
            &subproblem_scratch.arena,
        )
    model.check_status()
    return *get_newton_result(&newton, n_iter, log_step), dual
