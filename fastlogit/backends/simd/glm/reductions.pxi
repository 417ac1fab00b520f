# Sums over the rows from `start` up to `stop`, each in one read of X.
# `backends/reference/` has the same sums as textbook formulas.


cdef double sum_derivatives(
    RowPass* row_pass, GramAccumulator* gram, intp start, intp stop,
    const double* theta, double* gradient, double* grams,
) noexcept nogil:
    """Return the loss at `theta`.

    Write its `gradient` and, unless `gram` is NULL, `grams`.
    """
    cdef Block* block = &row_pass.block
    cdef const RowBuffers* buffers = &row_pass.buffers
    cdef intp k, K = buffers.n_outputs, size = block.X.n_columns + 1
    cdef double nnz = block.X.nonzeros.nnz_per_row
    cdef vec block_loss, loss = splat(0)
    cdef double* sums
    if (
        gram != NULL and gram.rates == NULL and gram.row_fraction == 1 and K == 1
        and 24 < size < 200
    ):
        row_pass.gram_prefetches = (
            has_contiguous_rows(block.X) and not block.fits_in_cache
        )
    if gram != NULL and gram.tile_rows != NULL:
        gram.out = <double*>memset(grams, 0, gram.n_grams * size * size * 8)
        memset(gram.cross, 0, gram.n_grams * get_cross_size(gram) * 8)
    if gram != NULL:  # the tiles count their own work
        row_pass.row_work += gram.n_grams * nnz * (nnz + block.X.n_dense)
    begin_pass(row_pass, theta)
    while (start := skip_masked_rows(&row_pass.problem.weight, start, stop)) < stop:
        block_loss = evaluate_next_block(row_pass, start, stop)
        if gram != NULL and gram.pearson:
            block_loss = sum_pearson_terms(
                buffers.gradient_eta, buffers.hessian_weight, buffers.n_padded_rows
            )
        loss = loss + block_loss
        add_transposed_product(block, buffers.gradient_eta, K, row_pass.sums, False)
        if gram != NULL:
            add_block_to_gram(gram, row_pass, start)
        start = get_next_start(row_pass, start, stop)
    unpad_sums(block, row_pass.sums, K, gradient)
    if gram != NULL and not poll_signals(row_pass.signals, 0):
        flush_tile(gram, row_pass.n_hessian_weights)
        for k in range(gram.n_grams):
            sums = gram.sums + k * get_gram_size(&gram.tile)
            if gram.tile_rows == NULL:
                unpack_gram(
                    &gram.tile, sums, gram.inverse_scale, grams + k * size * size
                )
            else:
                merge_grams(
                    gram.X, &gram.tile, sums, gram.cross + k * get_cross_size(gram),
                    gram.inverse_scale, grams + k * size * size,
                )
    return sum_lanes(loss)


cdef void sum_losses(
    RowPass* row_pass, intp start, intp stop, const double* padded, intp count,
    double* etas, double* out,
) noexcept nogil:
    """Add the loss at each of `count` `padded` parameter vectors to `out`.

    `etas` is a buffer for the predictors of all of them.
    """
    cdef RowBuffers* buffers = &row_pass.buffers
    cdef intp m, K = buffers.n_outputs
    while start < stop:
        read_rows(row_pass, start, stop)
        compute_eta(&row_pass.block, padded, count * K, etas, False)
        for m in range(count):
            buffers.eta = etas + m * K * buffers.stride
            out[m] += sum_lanes(evaluate_with_offsets(row_pass, start))
        start = get_next_start(row_pass, start, stop)


cdef void sum_hessian_diagonal(
    RowPass* row_pass, intp start, intp stop, const double* theta, double* squares,
    double* out,
) noexcept nogil:
    """Write the first row of X'WX at `theta`, then its diagonal, to `out`.

    `squares` is a zeroed, padded buffer for the diagonal.
    """
    cdef intp n = row_pass.n_hessian_weights
    begin_pass(row_pass, theta)
    while start < stop:
        evaluate_next_block(row_pass, start, stop)
        add_transposed_product(
            &row_pass.block, row_pass.buffers.hessian_weight, n, row_pass.sums, False
        )
        add_transposed_product(
            &row_pass.block, row_pass.buffers.hessian_weight, n, squares, True
        )
        start = get_next_start(row_pass, start, stop)
    unpad_sums(&row_pass.block, row_pass.sums, n, out)
    unpad_sums(&row_pass.block, squares, n, out + n * (row_pass.block.X.n_columns + 1))


cdef void sum_hessian_product(
    RowPass* row_pass, intp start, intp stop, const double* theta, const double* padded,
    double* out,
) noexcept nogil:
    """Write the Hessian at `theta` times the vector `padded` to `out`."""
    cdef RowBuffers* buffers = &row_pass.buffers
    begin_pass(row_pass, theta)
    while start < stop:
        evaluate_next_block(row_pass, start, stop)
        compute_eta(
            &row_pass.block, padded, buffers.n_outputs, buffers.gradient_eta, False
        )
        multiply_eta_hessian(row_pass.problem.family, buffers, buffers.gradient_eta)
        add_transposed_product(
            &row_pass.block, buffers.gradient_eta, buffers.n_outputs, row_pass.sums,
            False,
        )
        start = get_next_start(row_pass, start, stop)
    unpad_sums(&row_pass.block, row_pass.sums, buffers.n_outputs, out)


cdef double write_row_derivatives(
    RowPass* row_pass, intp start, intp stop, const double* theta, double* out
) noexcept nogil:
    """Return the loss at `theta`, and write each row's derivatives in eta to `out`.

    `out` has a row for the gradient of each output, then one for the first Hessian
    weight.
    """
    cdef vec loss = splat(0)
    cdef RowBuffers* buffers = &row_pass.buffers
    cdef intp k, n = stop - start
    begin_pass(row_pass, theta)
    row_pass.block.read_once = True
    while start < stop:
        loss = loss + evaluate_next_block(row_pass, start, stop)
        for k in range(buffers.n_outputs + 1):
            # `hessian_weight` follows `gradient_eta` in memory.
            memcpy(
                out + k * n, buffers.gradient_eta + k * buffers.stride,
                row_pass.block.n_rows * 8,
            )
        start = get_next_start(row_pass, start, stop)
        out += row_pass.block.n_rows
    return sum_lanes(loss)


cdef double find_max_eta_change(
    RowPass* row_pass, intp start, intp stop, const double* theta, const double* padded
) noexcept nogil:
    """Return the maximum change in eta that the step `padded` makes from `theta`.

    `protocol.Rows.compute_max_eta_change` defines its units.
    """
    cdef RowBuffers* buffers = &row_pass.buffers
    cdef intp i, k, index, K = buffers.n_outputs
    cdef const double* hessian_weight = buffers.hessian_weight
    cdef vec maximum = splat(0), change, eta_scale, eta
    cdef int family = row_pass.problem.family & ~EXPECTED
    cdef bint is_relative = family == GAMMA_INVERSE
    cdef bits has_weight
    hessian_weight += (row_pass.n_hessian_weights - K) * buffers.stride
    begin_pass(row_pass, theta)
    while start < stop:
        evaluate_next_block(row_pass, start, stop)
        compute_eta(&row_pass.block, padded, K, buffers.gradient_eta, False)
        for i from 0 <= i < buffers.n_padded_rows by LANES:
            eta_scale = splat(0 if is_relative else 700)
            for k in range(K):
                index = k * buffers.stride + i
                eta_scale = vec_max(vec_abs(load_f64(buffers.eta + index)), eta_scale)
            for k in range(K):
                index = k * buffers.stride + i
                eta = load_f64(buffers.eta + index)
                change = vec_abs(load_f64(buffers.gradient_eta + index))
                has_weight = is_greater(load_f64(hessian_weight + index), splat(0))
                change = (
                    change / eta_scale
                    if is_relative
                    else select_lanes(has_weight, change, change / eta_scale)
                )
                change = change * select_lanes(
                    has_weight, bound_log_weight_derivative(family, eta), splat(1)
                )
                if buffers.weight != NULL:
                    change = mask_lanes(
                        is_greater(load_f64(buffers.weight + i), splat(0)), change
                    )
                maximum = vec_max(change, maximum)
        start = get_next_start(row_pass, start, stop)
    return max_lanes(maximum)
