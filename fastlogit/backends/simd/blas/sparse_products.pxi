# The product of a block's nonzeros, or of their transpose, with a few vectors.
#
# Vectors over the columns are *interleaved*: each column has one *slot* with its value
# in every vector, so that a nonzero touches few cache lines. The slot before column 0
# serves the index -1, which means no column: it reads as 0 and is never read back.


cdef enum:
    SHORT_ROW_NNZ = 6  # with a lower mean, `multiply_short_rows` is faster
    MAX_FLAT_NNZ = 4096  # nonzeros in a block that it can process


cdef inline intp get_slot_size(intp count) noexcept nogil:
    """Return the number of doubles in one slot of `count` interleaved vectors."""
    return count if count == 1 else round_up(count, SHORT_LANES)


cdef inline double compute_row_dot(
    const real* values, const int* indices, Span span, const double* vector,
    bint IS_INDICATOR, bint SQUARE,
) noexcept nogil:
    """Return the dot product of the nonzeros in `span` with `vector`.

    They are taken four at a time. The last four overlap and are masked, to avoid a
    branch.
    """
    cdef double products[4]
    cdef double sums[4]
    cdef intp t = span.start, index
    cdef int lane
    sums[0] = sums[1] = sums[2] = sums[3] = 0
    if span.end - t < 4:
        for index in range(t, span.end):
            sums[0] += (
                read_nonzero(values, index, IS_INDICATOR, SQUARE)
                * vector[indices[index]]
            )
        return sums[0]
    while t < span.end - 4:
        for lane in range(4):
            index = t + lane
            sums[lane] += (
                read_nonzero(values, index, IS_INDICATOR, SQUARE)
                * vector[indices[index]]
            )
        t += 4
    for lane in range(4):
        index = span.end - 4 + lane
        products[lane] = (
            read_nonzero(values, index, IS_INDICATOR, SQUARE) * vector[indices[index]]
        )
        sums[lane] += products[lane] * TAIL_MASK[span.end - t - 1 + lane]
    return (sums[0] + sums[1]) + (sums[2] + sums[3])


cdef inline void add_row_dots(
    const real* values, const int* indices, Span span, const double* interleaved,
    intp slot_size, double* eta, intp stride, intp count, bint IS_INDICATOR,
    bint SQUARE, int WIDTH,
) noexcept nogil:
    """Add one row's dot products with WIDTH `interleaved` vectors to `eta`.

    Only the first `count` of the vectors are written.
    """
    cdef double products[32]
    cdef vec sums[16]
    cdef vec x
    cdef intp t, k
    for k in range(WIDTH // LANES):
        sums[k] = splat(0)
    for t in range(span.start, span.end):
        x = splat(read_nonzero(values, t, IS_INDICATOR, SQUARE))
        for k in range(WIDTH // LANES):
            sums[k] = (
                sums[k] + x * load_f64(interleaved + indices[t] * slot_size + k * LANES)
            )
    for k in range(WIDTH // LANES):
        store_f64(products + k * LANES, sums[k])
    for k in range(min(count, WIDTH)):
        eta[k * stride] += products[k]


cdef inline void add_row_multiples(
    const real* values, const int* indices, Span span, double* interleaved,
    intp slot_size, const double* gradient_eta, intp stride, intp count,
    bint IS_INDICATOR, bint SQUARE, int WIDTH,
) noexcept nogil:
    """Add one row times each of WIDTH values of `gradient_eta` to `interleaved`."""
    cdef double row_values[32]
    cdef vec factors[16]
    cdef vec x
    cdef double* target
    cdef intp t, k
    for k in range(WIDTH):
        row_values[k] = gradient_eta[min(k, count - 1) * stride]
    for k in range(WIDTH // LANES):
        factors[k] = pack_lanes(row_values + k * LANES)
    for t in range(span.start, span.end):
        x = splat(read_nonzero(values, t, IS_INDICATOR, SQUARE))
        target = interleaved + indices[t] * slot_size
        for k in range(WIDTH // LANES):
            add_to(target + k * LANES, x * factors[k])


cdef inline void multiply_sparse_rows(
    const real* values, const Block* block, const double* interleaved, intp count,
    double* eta, bint IS_INDICATOR, bint SQUARE,
) noexcept nogil:
    """Add the nonzeros of `block` times `count` interleaved vectors to `eta`."""
    cdef const int* indices = block.X.nonzeros.indices
    cdef intp i, k, t, lane, slot_size = get_slot_size(count)
    cdef intp end32 = slot_size - slot_size % 32, end8 = slot_size - slot_size % 8
    cdef intp stride = block.capacity
    cdef double products[8]
    cdef short_vec sums
    cdef Span span
    for i in range(block.n_rows):
        span = get_row_span(&block.X.nonzeros, get_row_index(block, i))
        if count == 1:
            eta[i] += compute_row_dot(
                values, indices, span, interleaved, IS_INDICATOR, SQUARE
            )
            continue
        for k in range(0, end32, 32):
            add_row_dots(
                values, indices, span, interleaved + k, slot_size, eta + k * stride + i,
                stride, count - k, IS_INDICATOR, SQUARE, 32,
            )
        for k in range(end32, end8, 8):
            add_row_dots(
                values, indices, span, interleaved + k, slot_size, eta + k * stride + i,
                stride, count - k, IS_INDICATOR, SQUARE, 8,
            )
        for k from end8 <= k < count by SHORT_LANES:
            sums = splat_short(0)
            for t in range(span.start, span.end):
                sums = (
                    sums
                    + splat_short(read_nonzero(values, t, IS_INDICATOR, SQUARE))
                    * load_short(interleaved + indices[t] * slot_size + k)
                )
            store_short(products, sums)
            for lane in range(min(count - k, SHORT_LANES)):
                eta[(k + lane) * stride + i] += products[lane]


cdef inline void multiply_sparse_transposed(
    const real* values, const Block* block, const double* gradient_eta, intp count,
    double* interleaved, bint IS_INDICATOR, bint SQUARE,
) noexcept nogil:
    """Add the transposed nonzeros times `gradient_eta` to `interleaved`.

    Memory would otherwise be idle, so the next block's nonzeros are prefetched.
    """
    cdef const Nonzeros* nonzeros = &block.X.nonzeros
    cdef const int* indices = nonzeros.indices
    cdef intp i, k, t, lane, slot_size = get_slot_size(count)
    cdef intp prefetch_offset = block.capacity * nonzeros.nnz_per_row
    cdef intp end32 = slot_size - slot_size % 32, end8 = slot_size - slot_size % 8
    cdef intp stride = block.capacity
    cdef double row_values[8]
    cdef double multiplier
    cdef short_vec factors
    cdef Span span
    for i in range(block.n_rows):
        span = get_row_span(nonzeros, get_row_index(block, i))
        for t in range(0, 0 if IS_INDICATOR else nonzeros.nnz_per_row + 8, 8):
            # The mean count keeps this loop predictable.
            prefetch(values + span.start + prefetch_offset + t)
            prefetch(indices + span.start + prefetch_offset + t)
        if count == 1:
            multiplier = gradient_eta[i]
            for t in range(span.start, span.end):
                interleaved[indices[t]] += (
                    multiplier * read_nonzero(values, t, IS_INDICATOR, SQUARE)
                )
            continue
        for k in range(0, end32, 32):
            add_row_multiples(
                values, indices, span, interleaved + k, slot_size,
                gradient_eta + k * stride + i, stride, count - k, IS_INDICATOR, SQUARE,
                32,
            )
        for k in range(end32, end8, 8):
            add_row_multiples(
                values, indices, span, interleaved + k, slot_size,
                gradient_eta + k * stride + i, stride, count - k, IS_INDICATOR, SQUARE,
                8,
            )
        for k from end8 <= k < count by SHORT_LANES:
            for lane in range(SHORT_LANES):
                row_values[lane] = gradient_eta[min(k + lane, count - 1) * stride + i]
            factors = pack_short_lanes(row_values)
            for t in range(span.start, span.end):
                add_to_short(
                    interleaved + indices[t] * slot_size + k,
                    factors
                    * splat_short(read_nonzero(values, t, IS_INDICATOR, SQUARE)),
                )


cdef inline bint multiply_short_rows(
    const real* values, const Block* block, const double* vector, double* out,
    bint transpose, bint IS_INDICATOR, bint SQUARE,
) noexcept nogil:
    """Add the product with one `vector` to `out`, in a single loop over all nonzeros.

    That avoids a mispredicted branch at the end of each row. Return False, with nothing
    done, unless the rows are short and consecutive.
    """
    cdef const Nonzeros* nonzeros = &block.X.nonzeros
    if nonzeros.indptr == NULL or block.X.row_indices != NULL:
        return False
    cdef Span span = get_rows_span(
        nonzeros, block.first_row, block.first_row + block.n_rows
    )
    cdef intp i, t, count = span.end - span.start
    if count >= min(SHORT_ROW_NNZ * block.n_rows, MAX_FLAT_NNZ):
        return False
    cdef const int* indices = nonzeros.indices + span.start
    # The row that starts at each nonzero, or 0.
    cdef unsigned short row_at[MAX_FLAT_NNZ]
    memset(row_at, 0, count * sizeof(short))
    for i in range(block.n_rows):
        row_at[get_row_span(nonzeros, block.first_row + i).start - span.start] = i
    i = 0
    for t in range(count):
        i = max(i, row_at[t])
        if transpose:
            out[indices[t]] += (
                vector[i] * read_nonzero(values, span.start + t, IS_INDICATOR, SQUARE)
            )
        else:
            out[i] += (
                vector[indices[t]]
                * read_nonzero(values, span.start + t, IS_INDICATOR, SQUARE)
            )
    return True


cdef inline void multiply_nonzeros_typed(
    const real* values, const Block* block, const double* vectors, double* out,
    intp count, bint transpose, bint IS_INDICATOR, bint SQUARE,
) noexcept nogil:
    """Compute `multiply_nonzeros` for one type of `values`."""
    if count == 1 and multiply_short_rows(
        values, block, vectors, out, transpose, IS_INDICATOR, SQUARE
    ):
        return
    if transpose:
        multiply_sparse_transposed(
            values, block, vectors, count, out, IS_INDICATOR, SQUARE
        )
    else:
        multiply_sparse_rows(values, block, vectors, count, out, IS_INDICATOR, SQUARE)


cdef void multiply_nonzeros(
    const Block* block, const double* vectors, double* out, intp count,
    bint transpose, bint squared,
) noexcept nogil:
    """Compute `multiply_dense` for the nonzeros of `block`.

    Column vectors are interleaved.
    """
    cdef const float* f32 = <const float*>block.X.nonzeros.values
    cdef const double* f64 = <const double*>block.X.nonzeros.values
    if f64 == NULL:
        multiply_nonzeros_typed(f64, block, vectors, out, count, transpose, True, False)
    elif block.X.nonzeros.is_float32 and squared:
        multiply_nonzeros_typed(f32, block, vectors, out, count, transpose, False, True)
    elif block.X.nonzeros.is_float32:
        multiply_nonzeros_typed(
            f32, block, vectors, out, count, transpose, False, False
        )
    elif squared:
        multiply_nonzeros_typed(f64, block, vectors, out, count, transpose, False, True)
    else:
        multiply_nonzeros_typed(
            f64, block, vectors, out, count, transpose, False, False
        )
