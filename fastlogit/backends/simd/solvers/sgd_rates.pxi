# The state of stochastic gradient descent, and its automatic learning rate: the inverse
# of the Hessian of all rows so far, as a matrix for each score or as its diagonal.
# With more than two classes there is a score for each.


# Python holds `SGDParameter` and `SGDCounters` as float64 arrays, in this field order.
cdef struct SGDParameter:
    double theta  # the coefficient is this times `SGDCounters.coef_scale`
    double rate  # 1 / (its diagonal entry of the Hessian + alpha)


cdef struct SGDCounters:
    double total_weight  # of the rows so far
    double n_rows
    double coef_scale  # the product of the ridge's decay factors
    double pending_decay  # the fraction of the ridge that is yet to be applied
    double max_abs_y


cdef struct SGDOptions:
    double rate  # 0 for the automatic rate
    double rate_multiplier  # of the automatic rate
    double alpha
    double penalty_fraction  # per unit of weight; 0 for 1 / the total weight so far
    double max_eta_change  # of one step
    double min_eta
    double max_eta
    bint fit_intercept
    bint updates_rates  # the Hessian accumulates


cdef struct SGDWorkspace:
    RowPass row_pass  # over the dense columns
    Matrix dense
    const Nonzeros* nonzeros
    SGDOptions options
    intp K  # scores
    intp size  # parameters per score
    SGDCounters* counters
    SGDParameter* parameters  # (size, K)
    double* factored_diagonal  # (K, size): of the Hessian, when `factors` were computed
    double* grams  # (K, size, size), from a sample of the rows
    CholeskyFactor* factors
    intp n_factors  # 0 for diagonal rates
    double* padded  # three sets of padded vectors: parameters, gradient and diagonal
    double* scores  # (K, block capacity)
    double* batch_buffers  # (3, K, batch_size): gradient_eta, hessian_weight, x' rate x
    intp batch_size
    double* steps  # (K, n_steps): all parameters, or without factors the dense ones
    intp n_steps
    double* work
    double sample_fraction  # of a batch's rows that enter the Gram matrices
    intp* sampled_rows  # of a block
    intp max_sampled
    double* sampled_values  # three matrices: those rows, weighted, and transposed


cdef inline void update_rate(
    SGDParameter* parameter, double hessian_increment
) noexcept nogil:
    """Add `hessian_increment` to the inverse of `parameter.rate`."""
    parameter.rate /= 1 + parameter.rate * hessian_increment


cdef void add_sampled_rows(SGDWorkspace* sgd, intp count) noexcept nogil:
    """Add the `count` sampled rows to each score's Gram matrix.

    Full vectors overrun the rows of a Gram matrix, but add only zeros there.
    """
    cdef intp j, k, m, t, size = sgd.size, stride = round_up(size, 8)
    cdef double* scaled = sgd.sampled_values + sgd.max_sampled * stride
    cdef double* columns = scaled + sgd.max_sampled * stride
    cdef const double* left
    cdef double* out
    cdef double multiplier
    transpose_matrix(sgd.sampled_values, stride, count, stride, columns, count)
    for k in range(sgd.K):
        for t in range(count):
            multiplier = sgd.row_pass.buffers.hessian_weight[
                k * sgd.row_pass.buffers.stride + sgd.sampled_rows[t]
            ]
            multiplier /= sgd.sample_fraction
            for j from t * stride <= j < (t + 1) * stride by LANES:
                store_f64(
                    scaled + j, splat(multiplier) * load_f64(sgd.sampled_values + j)
                )
        for j in range(0, size, 4):
            left, out = columns + j * count, sgd.grams + (k * size + j) * size
            for m from j - j % LANES <= m < size by LANES:
                add_outer_products(
                    <vec*>left, count, 1, <vec*>(scaled + m), stride // LANES, count, 1,
                    out + m, size, 1, 4,
                )


cdef void update_grams(SGDWorkspace* sgd) noexcept nogil:
    """Add a sample of the current block's rows to the Gram matrices."""
    cdef const Block* block = &sgd.row_pass.block
    cdef intp i, j, t, count = 0, n_seen = <intp>sgd.counters.n_rows
    cdef intp stride = round_up(sgd.size, 8)
    cdef double* x
    cdef Span span
    for i in range(block.n_rows):
        if hash_to_uniform(n_seen + i) >= sgd.sample_fraction:
            continue
        x, sgd.sampled_rows[count] = sgd.sampled_values + count * stride, i
        memset(x, 0, stride * 8)
        span = get_row_span(sgd.nonzeros, get_row_index(block, i))
        for t in range(span.start, span.end):
            x[1 + sgd.nonzeros.indices[t]] = get_nonzero(sgd.nonzeros, t)
        x[0] = 1
        for j in range(block.X.n_dense):
            x[1 + get_column_index(block.X, j)] = (
                get_block_value(block, i, j) - block.centre[j]
            )
        count += 1
        if count == sgd.max_sampled:
            add_sampled_rows(sgd, count)
            count = 0
    if count:
        add_sampled_rows(sgd, count)


cdef void refresh_factor(SGDWorkspace* sgd, intp k) noexcept nogil:
    """Refactorise Gram matrix `k` if a diagonal entry has grown by a third."""
    cdef intp j, size = sgd.size
    cdef double* factored_diagonal = sgd.factored_diagonal + k * size
    cdef double* gram = sgd.grams + k * size * size
    cdef double* gram_diagonal = sgd.work
    cdef double* min_pivots = gram_diagonal + size
    cdef bint is_stale = False
    for j in range(size):
        is_stale |= 1.33 * factored_diagonal[j] * sgd.parameters[j * sgd.K + k].rate < 1
    if not is_stale:
        return
    for j in range(size):
        factored_diagonal[j] = 1 / sgd.parameters[j * sgd.K + k].rate
        gram_diagonal[j], min_pivots[j] = gram[j * size + j], 0
        # The sample may have missed a rare column, and few rows give a singular matrix.
        gram[j * size + j] = max(
            gram_diagonal[j] + (sgd.options.alpha if j else 0), factored_diagonal[j] / 2
        )
        gram[j * size + j] += factored_diagonal[j] * size / sgd.counters.n_rows
    min_pivots[0] = 0 if sgd.options.fit_intercept else INFINITY
    factorise(&sgd.factors[k], gram, min_pivots, min_pivots + size)
    for j in range(size):
        gram[j * size + j] = gram_diagonal[j]


cdef void apply_factors(SGDWorkspace* sgd) noexcept nogil:
    """Multiply the gradients in `sgd.steps` by the matrix learning rates."""
    cdef intp j, k, size = sgd.size
    cdef double multiplier
    for k in range(sgd.n_factors):
        if sgd.options.updates_rates:
            refresh_factor(sgd, k)
        solve_factored(&sgd.factors[k], sgd.steps + k * size, sgd.steps + k * size)
    for k in range(sgd.K):
        multiplier = (
            sgd.factored_diagonal[k * size] * sgd.parameters[k].rate
            if sgd.options.updates_rates
            else 1
        )
        for j in range(k * size, (k + 1) * size):
            sgd.steps[j] *= sgd.options.rate_multiplier * multiplier


cdef void apply_weight_decay(
    SGDWorkspace* sgd, double penalty_fraction, bint is_last_batch
) noexcept nogil:
    """Apply `penalty_fraction` of the ridge to the coefficients.

    It is applied lazily, so that a batch need not visit every column.
    """
    cdef SGDCounters* counters = sgd.counters
    cdef double alpha = sgd.options.alpha
    cdef intp j
    if sgd.options.rate:
        counters.coef_scale *= 1 - sgd.options.rate * alpha * penalty_fraction
        if not 1e-6 < fabs(counters.coef_scale) < 1e6:
            for j in range(sgd.K, sgd.size * sgd.K):
                sgd.parameters[j].theta *= counters.coef_scale
            counters.coef_scale = 1
    elif alpha and not sgd.n_factors:
        counters.pending_decay += sgd.options.rate_multiplier * penalty_fraction
        if counters.pending_decay > 0.1 or is_last_batch:
            alpha *= counters.pending_decay
            for j in range(sgd.K, sgd.size * sgd.K):
                sgd.parameters[j].theta /= 1 + alpha * sgd.parameters[j].rate
            counters.pending_decay = 0


def get_sgd_state_size(intp size, intp K):
    """Return the state's length for matrix rates: `K` scores of `size` parameters.

    It holds the `SGDCounters`, then the factored diagonals, Gram matrices and factors.
    """
    return 5 + K * (size + size * size + round_up(size, 4) * choose_stride(size, 8))
