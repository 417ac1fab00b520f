# A linear model's predictions for a range of rows.


cdef void compute_scores_unpadded(
    const Block* block, const double* intercept, const double* coef, intp count,
    double* eta,
) noexcept nogil:
    """Set `eta` from the nonzeros of `block`, reading `coef` in place."""
    cdef const Nonzeros* nonzeros = &block.X.nonzeros
    cdef intp i, j, k, t
    cdef double score
    cdef Span span
    for k in range(count):
        for i in range(block.n_rows):
            score, span = intercept[k], get_row_span(nonzeros, get_row_index(block, i))
            for t in range(span.start, span.end):
                j = nonzeros.indices[t]
                if j >= 0:
                    score += get_nonzero(nonzeros, t) * coef[k * block.X.n_columns + j]
            eta[k * block.capacity + i] = score


cdef predict_rows(
    const Matrix* matrix, cnp.ndarray intercept, cnp.ndarray coef, offset,
    const Support* support, Output output, intp start, intp stop,
):
    """Compute `predict` from float64 scores, for any matrix and kind of `output`."""
    cdef Scratch scratch = Scratch.__new__(Scratch)
    cdef intp K = cnp.PyArray_SIZE(intercept)
    cdef const Column* offsets = describe_columns(offset, K, scratch)
    cdef bint is_finite = True
    cdef Block block
    init_block(&block, matrix, NULL, stop - start, &scratch.arena, K)
    block.read_once = K <= 3 or block.panel != NULL
    # With fewer nonzeros than columns, padding the coefficients would dominate.
    cdef bint skip_padding = (
        matrix.n_dense == 0
        and (stop - start) * (matrix.nonzeros.nnz_per_row + 1) < matrix.n_columns
    )
    cdef bint use_panel = block.panel != NULL and matrix.nonzeros.indices == NULL
    cdef intp padded_size = (
        0 if skip_padding or use_panel else get_padded_size(&block, K)
    )
    cdef double* padded = allocate_doubles(&scratch.arena, padded_size)
    cdef double* eta = allocate_doubles(&scratch.arena, 2 * K * block.capacity)
    cdef const double* coef_data = get_data(coef)
    cdef const double* intercept_data = get_data(intercept)
    scratch.check_status()
    with nogil:
        if padded_size:
            pad_coefficients(
                &block, intercept_data, 1, coef_data, matrix.n_columns, K, padded
            )
        while is_finite and start < stop:
            read_block(&block, start, stop)
            if skip_padding:
                compute_scores_unpadded(&block, intercept_data, coef_data, K, eta)
            elif use_panel:  # reads the coefficients in place
                fill_intercepts(&block, intercept_data, 1, K, eta)
                multiply_panels(&block, coef_data, matrix.n_dense, eta, K, False)
            else:
                compute_eta(&block, padded, K, eta, False)
            add_offsets(&block, offsets, start, K, eta, eta + K * block.capacity)
            is_finite = write_predictions(&block, eta, K, start, output)
            is_finite &= support == NULL or is_block_in_support(&block, support[0])
            start += block.n_rows
    return is_finite


def predict(X, coef, intercept, offset, support, int kind, out, intp start, intp stop):
    """Write the predictions of rows `start` to `stop` to `out`.

    See `protocol.Backend`.
    """
    cdef Scratch scratch = Scratch.__new__(Scratch)
    cdef cnp.ndarray coef_array = as_contiguous(coef)
    cdef cnp.ndarray intercept_array = as_contiguous(intercept)
    cdef intp K = cnp.PyArray_SIZE(intercept_array)
    cdef Output output = describe_output(kind, out)
    cdef Support limits
    cdef const Support* support_pointer = NULL
    cdef Matrix matrix
    if support is not None:
        limits, support_pointer = Support(support[0], support[1], support[2]), &limits
    describe_matrix(&matrix, X, None, scratch)
    if kind in (SCORE, EXPONENTIAL) and offset is None and support is None:
        if should_use_many_scores(&matrix, K, stop - start):
            return predict_many_scores(
                &matrix, intercept_array, coef_array, output, start, stop
            )
    if offset is None and should_use_float32(&matrix, K, stop - start, output):
        start = predict_in_float32(
            &matrix, intercept_array, coef_array, support_pointer, output, start, stop
        )
    return start == stop or predict_rows(
        &matrix, intercept_array, coef_array, offset, support_pointer, output, start,
        stop,
    )
