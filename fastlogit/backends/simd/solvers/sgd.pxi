# Stochastic gradient descent: one loop for single rows, mini-batches and all rows.
#
# A step is the learning rate times the batch's gradient. An automatic step is shortened
# where it would overshoot on its own batch; with diagonal rates, the step on nonzeros
# is shortened row by row. A batch is the rows from `start` up to `end`, and `stop` is
# the end of the pass.


cdef inline void add_nonzero_term(
    SGDParameter* sums, const real* values, const int* indices, intp t,
    const SGDParameter* parameters, intp K, bint IS_INDICATOR,
) noexcept nogil:
    """Add the nonzero at position `t` to `sums`: x theta, and x^2 rate."""
    cdef double x = indices[t] >= 0 if IS_INDICATOR else values[t]
    sums.theta += x * parameters[indices[t] * K].theta
    sums.rate += x * x * parameters[indices[t] * K].rate


cdef inline void add_sparse_scores(
    const real* values, SGDWorkspace* sgd, intp batch_offset, bint IS_INDICATOR
) noexcept nogil:
    """Add the block's nonzeros to `sgd.scores`, and record each row's x' rate x."""
    cdef const Block* block = &sgd.row_pass.block
    cdef const int* indices = sgd.nonzeros.indices
    cdef intp i, k, t, K = sgd.K
    cdef SGDParameter even, odd
    cdef Span span
    for i in range(block.n_rows):
        span = get_row_span(sgd.nonzeros, get_row_index(block, i))
        for k in range(K):
            even = odd = SGDParameter(0, 0)
            for t in range(span.start, span.end - 1, 2):
                add_nonzero_term(
                    &even, values, indices, t, sgd.parameters + K + k, K, IS_INDICATOR
                )
                add_nonzero_term(
                    &odd, values, indices, t + 1, sgd.parameters + K + k, K,
                    IS_INDICATOR,
                )
            if (span.end - span.start) & 1:
                add_nonzero_term(
                    &even, values, indices, span.end - 1, sgd.parameters + K + k, K,
                    IS_INDICATOR,
                )
            sgd.scores[k * block.capacity + i] += sgd.counters.coef_scale * (
                even.theta + odd.theta
            )
            sgd.batch_buffers[(2 * K + k) * sgd.batch_size + batch_offset + i] = (
                even.rate + odd.rate
            )


cdef inline void step_on_row(
    const real* values, const int* indices, Span span, SGDParameter* parameters, intp K,
    double gradient_eta, double hessian_weight, bint IS_INDICATOR,
) noexcept nogil:
    """Update theta and the rate of each parameter that has a nonzero in `span`."""
    cdef SGDParameter* parameter
    cdef double scaled_x
    cdef intp t
    for t in range(span.start, span.end):
        parameter = parameters + indices[t] * K
        scaled_x = indices[t] >= 0 if IS_INDICATOR else values[t]
        scaled_x *= parameter.rate
        parameter.theta -= gradient_eta * scaled_x
        parameter.rate -= hessian_weight * scaled_x * scaled_x


cdef inline void step_on_nonzeros(
    const real* values, SGDWorkspace* sgd, intp start, intp end, intp stop,
    bint IS_INDICATOR,
) noexcept nogil:
    """Step on the batch's nonzeros, or with matrix rates, add them to the gradient."""
    cdef const intp* row_indices = sgd.dense.row_indices
    cdef const int* indices = sgd.nonzeros.indices
    cdef SGDOptions options = sgd.options
    cdef intp i, k, t, next_row, K = sgd.K
    cdef double x, gradient_eta, hessian_weight, leverage
    cdef SGDParameter* parameter
    cdef Span span
    for i in range(start, end):
        next_row = min(i + sgd.batch_size, stop - 1)
        if not IS_INDICATOR:
            prefetch_nonzeros(
                sgd.nonzeros, next_row if row_indices == NULL else row_indices[next_row]
            )
        span = get_row_span(sgd.nonzeros, i if row_indices == NULL else row_indices[i])
        for k in range(K):
            gradient_eta = sgd.batch_buffers[k * sgd.batch_size + i - start]
            hessian_weight = sgd.batch_buffers[(K + k) * sgd.batch_size + i - start]
            leverage = sgd.batch_buffers[(2 * K + k) * sgd.batch_size + i - start]
            if options.rate:
                gradient_eta *= options.rate / sgd.counters.coef_scale
            elif not sgd.n_factors:
                x = fabs(gradient_eta) * leverage / options.max_eta_change
                gradient_eta /= max(
                    1 / options.rate_multiplier + hessian_weight * leverage, x
                )
                if hessian_weight * leverage < 1e4:
                    # The Sherman-Morrison formula avoids the divisions.
                    hessian_weight *= (
                        options.updates_rates / (1 + hessian_weight * leverage)
                    )
                    parameter = sgd.parameters + K + k
                    step_on_row(
                        values, indices, span, parameter, K, gradient_eta,
                        hessian_weight, IS_INDICATOR,
                    )
                    continue
            for t in range(span.start, span.end):
                x = indices[t] >= 0 if IS_INDICATOR else values[t]
                parameter = sgd.parameters + (1 + indices[t]) * K + k
                if sgd.n_factors:
                    sgd.steps[k * sgd.size + 1 + indices[t]] += gradient_eta * x
                else:
                    parameter.theta -= (
                        gradient_eta * x * (1 if options.rate else parameter.rate)
                    )
                if options.updates_rates:
                    update_rate(parameter, hessian_weight * x * x)


cdef void process_nonzeros(
    SGDWorkspace* sgd, intp start, intp end, intp stop, bint is_step
) noexcept nogil:
    """Call `step_on_nonzeros` if `is_step`, else `add_sparse_scores`.

    For the latter, `start` is the number of the batch's rows before the block.
    """
    cdef const float* f32 = <const float*>sgd.nonzeros.values
    cdef const double* f64 = <const double*>sgd.nonzeros.values
    if sgd.nonzeros.indices == NULL:
        return
    if f64 == NULL and is_step:
        step_on_nonzeros(f64, sgd, start, end, stop, True)
    elif f64 == NULL:
        add_sparse_scores(f64, sgd, start, True)
    elif sgd.nonzeros.is_float32 and is_step:
        step_on_nonzeros(f32, sgd, start, end, stop, False)
    elif sgd.nonzeros.is_float32:
        add_sparse_scores(f32, sgd, start, False)
    elif is_step:
        step_on_nonzeros(f64, sgd, start, end, stop, False)
    else:
        add_sparse_scores(f64, sgd, start, False)


cdef inline intp get_parameter_index(
    const SGDWorkspace* sgd, intp step_index
) noexcept nogil:
    """Return the index among all parameters of entry `step_index` of `sgd.steps`."""
    return (
        step_index
        if sgd.n_factors or not step_index
        else 1 + get_column_index(&sgd.dense, step_index - 1)
    )


cdef inline intp get_step_index(const SGDWorkspace* sgd, intp j) noexcept nogil:
    """Return the index in `sgd.steps` of dense column `j`."""
    return 1 + (get_column_index(&sgd.dense, j) if sgd.n_factors else j)


cdef void pad_dense_parameters(SGDWorkspace* sgd, bint use_steps) noexcept nogil:
    """Write the dense parameters, or their steps if `use_steps`, to `sgd.padded`."""
    cdef intp j, k, K = sgd.K, width = sgd.row_pass.block.padded_width
    cdef const double* step
    cdef double value
    for k in range(K):
        step = sgd.steps + k * sgd.n_steps
        sgd.padded[K * width + k * LANES] = (
            step[0] if use_steps else sgd.parameters[k].theta
        )
        for j in range(sgd.dense.n_dense):
            value = sgd.parameters[(1 + get_column_index(&sgd.dense, j)) * K + k].theta
            value *= sgd.counters.coef_scale
            sgd.padded[k * width + j] = (
                step[get_step_index(sgd, j)] if use_steps else value
            )


cdef bint evaluate_sgd_block(SGDWorkspace* sgd, intp start, intp row) noexcept nogil:
    """Set `sgd.scores` to each score's gradient_eta for the block at `row`.

    Return False if the model has diverged.
    """
    cdef RowBuffers* buffers = &sgd.row_pass.buffers
    cdef Block* block = &sgd.row_pass.block
    cdef const Problem* problem = sgd.row_pass.problem
    cdef intp i, k, stride = buffers.stride, K = buffers.n_outputs
    cdef double* eta = buffers.eta
    cdef double limit, check_sum = 0, max_eta = sgd.options.max_eta
    cdef bint has_log_link = problem.family == POISSON or problem.family == GAUSSIAN_LOG
    compute_eta(block, sgd.padded, sgd.K, sgd.scores, False)
    process_nonzeros(sgd, row - start, 0, 0, False)
    memcpy(eta, sgd.scores + (sgd.K - K) * stride, K * stride * 8)
    for k in range(K if sgd.K > 1 else 0):
        subtract_row(eta + k * stride, sgd.scores, 1, 0, buffers.n_padded_rows)
    add_offsets(block, problem.offsets, row, K, eta, sgd.row_pass.buffer)
    for i in range(block.n_rows if sgd.options.rate or has_log_link else 0):
        sgd.counters.max_abs_y = max(sgd.counters.max_abs_y, fabs(buffers.y[i]))
    limit = 1e8 * (1 + sgd.counters.max_abs_y) if sgd.options.rate else 1e300
    # Unclipped, an outlier's mean would dominate the accumulated Hessian permanently.
    if has_log_link and not sgd.options.rate and sgd.counters.max_abs_y:
        max_eta = log(sgd.counters.max_abs_y) + 1
    if problem.family & ~EXPECTED == GAMMA_LOG and not sgd.options.rate:
        for i in range(block.n_rows):
            eta[i] = max(log(buffers.y[i]) - 5, eta[i])
    for k in range(K):
        for i in range(k * stride, k * stride + block.n_rows):
            if not fabs(eta[i]) < limit:
                check_sum = INFINITY
            eta[i] = min(max(eta[i], sgd.options.min_eta), max_eta)
    check_sum += sum_lanes(evaluate_loss(problem.family, buffers))
    memcpy(sgd.scores + (sgd.K - K) * stride, buffers.gradient_eta, K * stride * 8)
    memset(sgd.scores, 0, (sgd.K - K) * stride * 8)
    for k in range(1, sgd.K):
        subtract_row(sgd.scores, sgd.scores + k * stride, 1, 0, buffers.n_padded_rows)
    return isfinite(check_sum)


cdef double compute_step_size(
    SGDWorkspace* sgd, intp start, intp end, intp stop
) noexcept nogil:
    """Return a step size within the batch's minimiser and `max_eta_change`."""
    cdef Block* block = &sgd.row_pass.block
    cdef vec change, derivative = splat(0), second_derivative = splat(0)
    cdef vec maximum = splat(0)
    cdef intp i, k, t, row = start
    cdef const double* gradient_eta
    cdef double* changes
    cdef Span span
    pad_dense_parameters(sgd, True)
    while row < end:
        if block.first_row != row:
            block.max_rows = end - row
            read_block(block, row, stop)
        block.n_prefetched = block.n_lines
        compute_eta(block, sgd.padded, sgd.K, sgd.scores, False)
        for k in range(sgd.K):
            changes = sgd.scores + k * block.capacity
            gradient_eta = sgd.batch_buffers + k * sgd.batch_size + row - start
            for i in range(
                block.n_rows if sgd.n_factors and sgd.nonzeros.indices else 0
            ):
                span = get_row_span(sgd.nonzeros, get_row_index(block, i))
                for t in range(span.start, span.end):
                    if sgd.nonzeros.indices[t] >= 0:
                        changes[i] += get_nonzero(sgd.nonzeros, t) * sgd.steps[
                            k * sgd.size + 1 + sgd.nonzeros.indices[t]
                        ]
            for i from 0 <= i < block.n_rows by LANES:
                change = load(changes + i, min(block.n_rows - i, LANES))
                derivative = derivative + load_f64(gradient_eta + i) * change
                second_derivative = (
                    second_derivative
                    + load_f64(gradient_eta + sgd.K * sgd.batch_size + i) * change
                    * change
                )
                maximum = vec_max(vec_abs(change), maximum)
        row += block.n_rows
    cdef double minimiser = (
        fabs(sum_lanes(derivative)) / sum_lanes(second_derivative)
        if sum_lanes(second_derivative)
        else 1
    )
    return min(
        minimiser if minimiser < 0.5 else 1,
        sgd.options.max_eta_change / (max_lanes(maximum) + 1e-300),
    )


cdef double compute_batch_gradient(
    SGDWorkspace* sgd, intp start, intp end, intp stop
) noexcept nogil:
    """Set `sgd.steps` to the gradient of the dense columns, and update their rates.

    Return the batch's total weight, or NaN if the model has diverged.
    """
    cdef Block* block = &sgd.row_pass.block
    cdef RowBuffers* buffers = &sgd.row_pass.buffers
    cdef intp i, j, k, K = sgd.K, row = start, padded_size = get_padded_size(block, K)
    cdef double* gradient = sgd.padded + padded_size
    cdef double* squares = gradient + padded_size
    cdef double weight = 0
    # About 20 rows per parameter are sampled while the row count grows e-fold.
    sgd.sample_fraction = min(20.0 * sgd.size / (sgd.counters.n_rows + 1), 1)
    pad_dense_parameters(sgd, False)
    memset(gradient, 0, 2 * padded_size * 8)
    memset(sgd.steps, 0, K * sgd.n_steps * 8)
    while row < end:
        block.max_rows = end - row
        read_rows(&sgd.row_pass, row, stop)
        if not evaluate_sgd_block(sgd, start, row):
            return NAN
        add_transposed_product(block, sgd.scores, K, gradient, False)
        if sgd.options.updates_rates:
            add_transposed_product(block, buffers.hessian_weight, K, squares, True)
        if sgd.options.updates_rates and sgd.n_factors:
            update_grams(sgd)
        for k in range(K):
            i, j = k * sgd.batch_size + row - start, k * buffers.stride
            memcpy(sgd.batch_buffers + i, sgd.scores + j, block.n_rows * 8)
            memcpy(
                sgd.batch_buffers + K * sgd.batch_size + i, buffers.hessian_weight + j,
                block.n_rows * 8,
            )
        weight += block.n_rows if buffers.weight == NULL else 0
        for i in range(block.n_rows if buffers.weight != NULL else 0):
            weight += buffers.weight[i]
        sgd.counters.n_rows += block.n_rows * sgd.options.updates_rates
        row += block.n_rows
    for k in range(K):
        i = K * block.padded_width + k * LANES
        sgd.steps[k * sgd.n_steps] = (
            sum_lanes(load_f64(gradient + i)) * sgd.options.fit_intercept
        )
        update_rate(sgd.parameters + k, sum_lanes(load_f64(squares + i)))
        for j in range(sgd.dense.n_dense):
            sgd.steps[k * sgd.n_steps + get_step_index(sgd, j)] = (
                gradient[k * block.padded_width + j]
            )
        for j in range(sgd.dense.n_dense if sgd.options.updates_rates else 0):
            i = (1 + get_column_index(&sgd.dense, j)) * K + k
            update_rate(sgd.parameters + i, squares[k * block.padded_width + j])
    return weight


cdef bint step_on_batch(
    SGDWorkspace* sgd, intp start, intp end, intp stop
) noexcept nogil:
    """Take one step on the batch. Return False if the model has diverged."""
    cdef SGDOptions options = sgd.options
    cdef double weight = compute_batch_gradient(sgd, start, end, stop), step_size = 1
    cdef double multiplier, nan_flag = 0
    cdef double penalty_fraction = weight * options.penalty_fraction
    cdef intp j, k
    cdef SGDParameter* parameter
    if not weight > 0:
        return weight == 0
    sgd.counters.total_weight += weight
    if not options.penalty_fraction:
        # At a rate multiplier of 1, the Hessian accounts for all of the penalty.
        penalty_fraction = (
            weight / sgd.counters.total_weight
            * (1 if options.rate else 1 - 1 / options.rate_multiplier)
        )
    apply_weight_decay(sgd, penalty_fraction, end == stop and options.penalty_fraction)
    process_nonzeros(sgd, start, end, stop, True)
    for k in range(sgd.K):
        for j in range(sgd.n_steps):
            parameter = sgd.parameters + get_parameter_index(sgd, j) * sgd.K + k
            if not sgd.n_factors:
                sgd.steps[k * sgd.n_steps + j] *= (
                    options.rate or options.rate_multiplier * parameter.rate
                )
            elif j:
                sgd.steps[k * sgd.n_steps + j] += (
                    penalty_fraction * options.alpha * parameter.theta
                )
    if sgd.n_factors:
        apply_factors(sgd)
    if not options.rate:
        step_size = compute_step_size(sgd, start, end, stop)
    for k in range(sgd.K):
        for j in range(sgd.n_steps):
            parameter = sgd.parameters + get_parameter_index(sgd, j) * sgd.K + k
            multiplier = step_size / sgd.counters.coef_scale if j else step_size
            parameter.theta -= multiplier * sgd.steps[k * sgd.n_steps + j]
            nan_flag += 0 * parameter.theta
    return nan_flag == 0


def run_sgd_pass(
    Rows rows, cnp.ndarray parameters, cnp.ndarray state, Cholesky factor,
    tuple options, intp batch_size, intp start, intp stop,
):
    """Step on rows `start` to `stop` in batches, updating `parameters` and `state`.

    `options` has the fields of `SGDOptions`. Unless it is None, `factor` is the inverse
    learning rate of every score. Return False, leaving the state invalid, if the model
    has diverged. The arrays are checked because they may come from a file.
    """
    cdef Scratch scratch = Scratch.__new__(Scratch)
    cdef Arena* arena = &scratch.arena
    cdef intp k, size = rows.problem.X.n_columns + 1
    cdef intp K = rows.problem.n_outputs + (rows.problem.n_outputs > 1)
    cdef intp end = start, stride = choose_stride(size, 8)
    cdef bint is_finite = True
    cdef SGDWorkspace sgd
    if not (
        is_writable_float64(parameters, 2 * size * K)
        and (
            is_writable_float64(state, 5)
            or is_writable_float64(state, get_sgd_state_size(size, K))
        )
    ):
        raise ValueError(
            f"the model's state does not suit its columns: parameters and state must "
            f"be writable float64 arrays for {K} scores of {size} parameters"
        )
    (
        sgd.options.rate, sgd.options.rate_multiplier, sgd.options.alpha,
        sgd.options.penalty_fraction, sgd.options.max_eta_change, sgd.options.min_eta,
        sgd.options.max_eta, sgd.options.fit_intercept, sgd.options.updates_rates,
    ) = options
    sgd.K = K
    sgd.size = size
    sgd.batch_size = min(batch_size, stop - start)
    sgd.n_factors = 0
    sgd.parameters = <SGDParameter*>get_data(parameters)
    sgd.counters = <SGDCounters*>get_data(state)
    sgd.dense, sgd.nonzeros = rows.problem.X, &rows.problem.X.nonzeros
    sgd.dense.nonzeros.indices = NULL
    init_pass(&sgd.row_pass, &rows.problem, sgd.batch_size, arena, &sgd.dense)
    sgd.row_pass.block.fits_in_cache &= stop - start < 1000
    if factor is not None:
        sgd.factors, sgd.n_factors = &factor.factor, 1
    elif cnp.PyArray_SIZE(state) > 5 and sgd.options.updates_rates:
        sgd.factored_diagonal, sgd.n_factors = get_data(state) + 5, K
        sgd.grams = sgd.factored_diagonal + K * size
        sgd.factors = <CholeskyFactor*>allocate(arena, K * sizeof(CholeskyFactor))
        sgd.max_sampled = min(sgd.batch_size, 32)
        sgd.sampled_rows = <intp*>allocate(arena, sgd.max_sampled * sizeof(intp))
        sgd.sampled_values = allocate_doubles(
            arena, 3 * sgd.max_sampled * round_up(size, 8)
        )
    sgd.n_steps = size if sgd.n_factors else 1 + sgd.dense.n_dense
    cdef intp n_doubles = 3 * get_padded_size(&sgd.row_pass.block, K)
    sgd.padded = allocate_doubles(
        arena, n_doubles + K * (sgd.row_pass.block.capacity + 3 * sgd.batch_size) + 8
    )
    sgd.steps = allocate_doubles(
        arena, K * sgd.n_steps + (3 * size + stride if sgd.n_factors else 0)
    )
    scratch.check_status()
    sgd.scores, sgd.work = sgd.padded + n_doubles, sgd.steps + K * sgd.n_steps
    sgd.batch_buffers = sgd.scores + K * sgd.row_pass.block.capacity
    for k in range(sgd.n_factors if factor is None else 0):
        n_doubles = K * size * size + k * round_up(size, 4) * stride
        sgd.factors[k] = CholeskyFactor(
            size, stride, sgd.grams + n_doubles, sgd.work + 3 * size
        )
    with nogil:
        while is_finite and end < stop:
            start, end = end, min(end + sgd.batch_size, stop)
            is_finite = step_on_batch(&sgd, start, end, stop)
        if is_finite and sgd.options.rate:  # the last step has not been evaluated yet
            is_finite = isfinite(compute_batch_gradient(&sgd, start, end, stop))
    return is_finite
