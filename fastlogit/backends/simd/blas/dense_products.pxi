# The product of a block, or of its transpose, with a few vectors.
#
# Four lines are processed at a time. For row-major X, the linear predictor is
# `add_line_dots` and the gradient is `add_line_combination`; for columns it is the
# reverse. X is centred as it is loaded, before any product is formed.


cdef struct LineGroup:
    const char* line[4]
    const char* prefetch_lines[4]
    int n_prefetch_lines  # 0, 2 or 4
    const double* centre  # along the lines if they are rows, else one value per line


cdef inline vec load_centred(
    const real* TYPE, const LineGroup* lines, int i, intp index, int n, bint ROW_MAJOR,
    bint SQUARE,
) noexcept nogil:
    """Return `n` values of line `i` from `index`, less the centre.

    Squared if SQUARE.
    """
    cdef vec centre = (
        load_f64(lines.centre + index) if ROW_MAJOR else splat(lines.centre[i])
    )
    cdef vec x = load(<const real*>lines.line[i] + index, n) - centre
    return x * x if SQUARE else x


cdef inline void prefetch_line_group(
    const LineGroup* lines, intp n_bytes
) noexcept nogil:
    """Prefetch the cache line at offset `n_bytes` in each of `lines.prefetch_lines`."""
    if lines.n_prefetch_lines > 0:
        prefetch(lines.prefetch_lines[0] + n_bytes)
        prefetch(lines.prefetch_lines[1] + n_bytes)
    if lines.n_prefetch_lines > 2:
        prefetch(lines.prefetch_lines[2] + n_bytes)
        prefetch(lines.prefetch_lines[3] + n_bytes)


cdef inline void add_dots_step(
    const real* TYPE, const LineGroup* lines, intp index, int n, const double* vectors,
    intp stride, vec* sums, int K, bint ROW_MAJOR, bint SQUARE,
) noexcept nogil:
    """Add the terms of `add_line_dots` for `n` values from `index` to `sums`."""
    cdef int i, k
    cdef vec x
    for i in range(4):
        x = load_centred(TYPE, lines, i, index, n, ROW_MAJOR, SQUARE)
        for k in range(K):
            sums[4 * k + i] = (
                sums[4 * k + i] + x * load_f64(vectors + k * stride + index)
            )
    prefetch_line_group(lines, index * sizeof(real))


cdef inline void add_line_dots(
    const real* TYPE, const LineGroup* lines, intp length, const double* vectors,
    intp stride, double* out, intp out_stride, int K, bint ROW_MAJOR, bint SQUARE,
) noexcept nogil:
    """Compute out[k, i] += line[i] .

    Vectors[k] for K vectors, which are zero-padded.
    """
    cdef vec sums[12]
    cdef int k, remainder = length & (LANES - 1)
    cdef intp index, vector_end = length - remainder
    for k in range(4 * K):
        sums[k] = splat(0)
    for index from 0 <= index < vector_end by LANES:
        add_dots_step(
            TYPE, lines, index, LANES, vectors, stride, sums, K, ROW_MAJOR, SQUARE
        )
    if remainder:
        add_dots_step(
            TYPE, lines, vector_end, remainder, vectors, stride, sums, K, ROW_MAJOR,
            SQUARE,
        )
    for k in range(K):
        add_lane_sums(out + k * out_stride, sums + 4 * k)


cdef inline void add_combination_step(
    const real* TYPE, const LineGroup* lines, intp index, int n, const vec* factors,
    double* out, intp stride, int K, bint ROW_MAJOR, bint SQUARE,
) noexcept nogil:
    """Add the terms of `add_line_combination` for `n` values from `index` to `out`."""
    cdef vec sums[3]
    cdef int i, k
    cdef vec x
    for i in range(4):
        x = load_centred(TYPE, lines, i, index, n, ROW_MAJOR, SQUARE)
        for k in range(K):
            sums[k] = sums[k] + x * factors[4 * k + i] if i else x * factors[4 * k]
    for k in range(K):
        add_to(out + k * stride + index, sums[k])
    prefetch_line_group(lines, index * sizeof(real))


cdef inline void add_line_combination(
    const real* TYPE, const LineGroup* lines, intp length, const double* vectors,
    intp stride, double* out, intp out_stride, int K, bint ROW_MAJOR, bint SQUARE,
) noexcept nogil:
    """Compute out[k] += sum_i vectors[k, i] * line[i] for K vectors.

    The padding of `out` is overwritten.
    """
    cdef vec factors[12]
    cdef int i, k, remainder = length & (LANES - 1)
    cdef intp index, vector_end = length - remainder
    for k in range(K):
        for i in range(4):
            factors[4 * k + i] = splat(vectors[k * stride + i])
    for index from 0 <= index < vector_end by LANES:
        add_combination_step(
            TYPE, lines, index, LANES, factors, out, out_stride, K, ROW_MAJOR, SQUARE
        )
    if remainder:
        add_combination_step(
            TYPE, lines, vector_end, remainder, factors, out, out_stride, K, ROW_MAJOR,
            SQUARE,
        )


cdef inline void multiply_lines(
    const real* TYPE, Block* block, const double* vectors, double* out,
    int K, bint ROW_MAJOR, bint TRANSPOSE, bint SQUARE,
) noexcept nogil:
    """Add the product of `block` with K `vectors` to `out`, for one type and layout."""
    cdef intp stride = block.capacity if TRANSPOSE else block.padded_width
    cdef intp out_stride = block.padded_width if TRANSPOSE else block.capacity
    cdef intp first, n_lines = block.n_lines, length = block.line_length
    cdef const char** line = block.lines
    cdef const char** prefetch_lines = block.prefetch_lines + block.n_prefetched
    cdef const double* centre = block.centre
    cdef LineGroup lines
    cdef int i
    # If two products read a block, each prefetches half of the next lines.
    lines.n_prefetch_lines = (
        0 if block.n_prefetched == n_lines else 4 if block.read_once else 2
    )
    block.n_prefetched += n_lines // 4 * lines.n_prefetch_lines
    if not ROW_MAJOR and block.prefetch_lines != block.next_lines:
        # Each product prefetches its own lines.
        lines.n_prefetch_lines, prefetch_lines = 4, block.prefetch_lines
    for first in range(0, n_lines, 4):
        for i in range(4):
            lines.line[i] = line[first + i]
            lines.prefetch_lines[i] = (
                prefetch_lines[i] if i < lines.n_prefetch_lines else NULL
            )
        prefetch_lines += lines.n_prefetch_lines
        lines.centre = centre if ROW_MAJOR else centre + first
        if ROW_MAJOR != TRANSPOSE:
            add_line_dots(
                TYPE, &lines, length, vectors, stride, out + first, out_stride,
                K, ROW_MAJOR, SQUARE,
            )
        else:
            add_line_combination(
                TYPE, &lines, length, vectors + first, stride, out, out_stride,
                K, ROW_MAJOR, SQUARE,
            )


cdef inline void dispatch_layout(
    Block* block, const double* vectors, double* out, int K, bint TRANSPOSE,
    bint SQUARE,
) noexcept nogil:
    """Call `multiply_lines` for the type and layout of `block`."""
    cdef const float* f32 = NULL
    cdef const double* f64 = NULL
    if block.X.data != NULL and block.is_float32:
        multiply_lines(f32, block, vectors, out, K, True, TRANSPOSE, SQUARE)
    elif block.X.data != NULL:
        multiply_lines(f64, block, vectors, out, K, True, TRANSPOSE, SQUARE)
    elif block.is_float32:
        multiply_lines(f32, block, vectors, out, K, False, TRANSPOSE, SQUARE)
    else:
        multiply_lines(f64, block, vectors, out, K, False, TRANSPOSE, SQUARE)


cdef inline void multiply_dense(
    Block* block, const double* vectors, double* out, intp count, bint TRANSPOSE,
    bint squared,
) noexcept nogil:
    """Add the product of the dense columns of `block` with `count` `vectors` to `out`.

    The block is transposed if TRANSPOSE, and its values are squared if `squared`. Up to
    three vectors share one read.
    """
    cdef intp n_vectors
    while count > 0:
        n_vectors = 1 if squared else 2 if count == 4 else min(count, 3)
        if squared:
            dispatch_layout(block, vectors, out, 1, TRANSPOSE, True)
        elif n_vectors == 1:
            dispatch_layout(block, vectors, out, 1, TRANSPOSE, False)
        elif n_vectors == 2:
            dispatch_layout(block, vectors, out, 2, TRANSPOSE, False)
        else:
            dispatch_layout(block, vectors, out, 3, TRANSPOSE, False)
        vectors += n_vectors * (block.capacity if TRANSPOSE else block.padded_width)
        out += n_vectors * (block.padded_width if TRANSPOSE else block.capacity)
        count -= n_vectors
