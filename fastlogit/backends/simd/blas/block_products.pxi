# The linear predictor and the gradient of a block, for any layout of X.
#
# Vectors over the parameters are held *padded*: `block.padded_width` doubles each for
# the dense columns, then one `vec` each for the intercept, then, if X is sparse, the
# interleaved slots of `sparse_products.pxi`.


cdef inline intp get_interleaved_offset(const Block* block, intp count) noexcept nogil:
    """Return the offset of the interleaved slots within `count` padded vectors."""
    return round_up(count * (block.padded_width + LANES) + get_slot_size(count), 8)


cdef inline intp get_padded_size(const Block* block, intp count) noexcept nogil:
    """Return the number of doubles in `count` padded vectors."""
    cdef intp n_slots = block.X.n_columns if block.X.nonzeros.indices != NULL else 0
    return get_interleaved_offset(block, count) + n_slots * get_slot_size(count)


cdef void pad_coefficients(
    const Block* block, const double* intercept, intp intercept_stride,
    const double* coef, intp stride, intp count, double* padded,
) noexcept nogil:
    """Write `count` padded vectors from `intercept` and rows of `coef`."""
    cdef const Matrix* X = block.X
    cdef double* interleaved = padded + get_interleaved_offset(block, count)
    cdef intp j, k, slot_size = get_slot_size(count)
    for k in range(count):
        padded[count * block.padded_width + k * LANES] = intercept[k * intercept_stride]
        if X.nonzeros.indices == NULL:
            memcpy(
                padded + k * block.padded_width, coef + k * stride,
                X.n_dense * sizeof(double),
            )
    if X.nonzeros.indices == NULL:
        return
    if count == 1:
        memcpy(interleaved, coef, X.n_columns * sizeof(double))
    else:
        transpose_matrix(coef, stride, count, X.n_columns, interleaved, slot_size)
    for j in range(X.n_dense):
        for k in range(count):
            padded[k * block.padded_width + j] = (
                interleaved[X.column_indices[j] * slot_size + k]
            )
            interleaved[X.column_indices[j] * slot_size + k] = 0


cdef inline void pad_parameters(
    const Block* block, const double* theta, intp count, double* padded
) noexcept nogil:
    """Write `count` padded vectors from `theta`, rows of (intercept, coefficients)."""
    cdef intp size = block.X.n_columns + 1
    pad_coefficients(block, theta, size, theta + 1, size, count, padded)


cdef void unpad_sums(
    const Block* block, const double* padded, intp count, double* out
) noexcept nogil:
    """Write `count` `padded` sums to `out` as rows of (intercept, columns)."""
    cdef const Matrix* X = block.X
    cdef const double* interleaved = padded + get_interleaved_offset(block, count)
    cdef intp j, k, size = X.n_columns + 1, slot_size = get_slot_size(count)
    if X.nonzeros.indices != NULL and count == 1:
        memcpy(out + 1, interleaved, X.n_columns * sizeof(double))
    elif X.nonzeros.indices != NULL:
        transpose_matrix(interleaved, slot_size, X.n_columns, count, out + 1, size)
    for k in range(count):
        for j in range(X.n_dense):
            out[k * size + 1 + get_column_index(X, j)] = (
                padded[k * block.padded_width + j]
            )
        out[k * size] = sum_lanes(
            load_f64(padded + count * block.padded_width + k * LANES)
        )


cdef inline bint should_use_panel(const Block* block, intp count) noexcept nogil:
    """Return whether `multiply_panels` is the faster product with `count` vectors."""
    return block.panel != NULL and count >= MIN_STRIP_ROWS and block.n_rows >= 8


cdef inline void fill_intercepts(
    const Block* block, const double* intercepts, intp stride, intp count, double* eta
) noexcept nogil:
    """Fill each of `count` rows of `eta` with one of `intercepts`, `stride` apart."""
    cdef intp i, k, n = round_up(block.n_rows, ROW_PADDING)
    cdef vec intercept
    for k in range(count):
        intercept = splat(intercepts[k * stride])
        for i from 0 <= i < n by LANES:
            store_f64(eta + k * block.capacity + i, intercept)


cdef void compute_eta(
    Block* block, const double* padded, intp count, double* eta, bint squared
) noexcept nogil:
    """Set eta[k] = intercept[k] + X coef[k] for `count` `padded` vectors.

    X is the centred `block`, squared elementwise if `squared`.
    """
    fill_intercepts(block, padded + count * block.padded_width, LANES, count, eta)
    if should_use_panel(block, count):
        multiply_panels(block, padded, block.padded_width, eta, count, False, squared)
    else:
        multiply_dense(block, padded, eta, count, False, squared)
    if block.X.nonzeros.indices != NULL:
        padded += get_interleaved_offset(block, count)
        multiply_nonzeros(block, padded, eta, count, False, squared)


cdef void add_transposed_product(
    Block* block, const double* gradient_eta, intp count, double* padded, bint squared
) noexcept nogil:
    """Compute padded[k] += [1, X]' gradient_eta[k] for `count` vectors.

    X is the centred `block`, squared elementwise if `squared`.
    """
    cdef intp i, k, n = round_up(block.n_rows, ROW_PADDING)
    cdef const double* values
    cdef vec sums
    for k in range(count):
        values, sums = gradient_eta + k * block.capacity, splat(0)
        for i from 0 <= i < n by LANES:
            sums = sums + load_f64(values + i)
        add_to(padded + count * block.padded_width + k * LANES, sums)
    if should_use_panel(block, count):
        multiply_panels(
            block, gradient_eta, block.capacity, padded, count, True, squared
        )
    else:
        multiply_dense(block, gradient_eta, padded, count, True, squared)
    if block.X.nonzeros.indices != NULL:
        padded += get_interleaved_offset(block, count)
        multiply_nonzeros(block, gradient_eta, padded, count, True, squared)


cdef void add_offsets(
    const Block* block, const Column* offsets, intp start, intp count, double* eta,
    double* buffer,
) noexcept nogil:
    """Add the rows from `start` of `count` `offsets`, which may be NULL, to `eta`."""
    cdef const double* offset
    cdef intp i, k
    if offsets == NULL:
        return
    for k in range(count):
        offset = read_vector(&offsets[k], start, block.n_rows, buffer)
        for i from 0 <= i < block.n_rows by LANES:
            add_to(eta + k * block.capacity + i, load_f64(offset + i))
