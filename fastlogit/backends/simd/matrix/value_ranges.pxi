# The minimum and maximum of each column or of a block, and whether all are integers.


cdef struct ValueRange:  # lane-wise
    vec negated_min
    vec max
    vec integer_distance  # summed distances to the nearest integer; NaN propagates


cdef struct Support:  # the values that a distribution allows
    double low
    double high
    bint is_integer


cdef inline void update_range(ValueRange* bounds, vec x) noexcept nogil:
    """Extend `bounds` to include the lanes of `x`."""
    bounds.negated_min = vec_max(-x, bounds.negated_min)
    bounds.max = vec_max(x, bounds.max)
    bounds.integer_distance = bounds.integer_distance + vec_abs(x - vec_round(x))


cdef inline void update_range_from_line(
    ValueRange* bounds, const real* x, intp length
) noexcept nogil:
    """Extend `bounds` by `length` values at `x`. The last two vectors may overlap."""
    cdef intp j
    if length < LANES:
        for j in range(length):
            update_range(bounds, splat(x[j]))
        return
    for j from 0 <= j < length - LANES by LANES:
        update_range(bounds, load(x + j, LANES))
    update_range(bounds, load(x + length - LANES, LANES))


cdef inline void update_range_from_lines(
    ValueRange* bounds, const char** lines, intp count, intp length, bint is_float32
) noexcept nogil:
    """Extend `bounds` by `count` lines of `length` values each."""
    cdef intp i
    for i in range(count):
        if is_float32:
            update_range_from_line(bounds, <const float*>lines[i], length)
        else:
            update_range_from_line(bounds, <const double*>lines[i], length)


cdef bint is_block_in_support(const Block* block, Support support) noexcept nogil:
    """Return whether every stored value of `block`, other than NaN, is in `support`."""
    cdef const Nonzeros* nonzeros = &block.X.nonzeros
    cdef ValueRange bounds = ValueRange(
        splat(-support.low), splat(support.high), splat(0)
    )
    cdef const char* values
    cdef Span span
    update_range_from_lines(
        &bounds, block.lines, block.n_lines, block.line_length, block.is_float32
    )
    if nonzeros.values != NULL:
        span = get_rows_span(nonzeros, block.first_row, block.first_row + block.n_rows)
        values = nonzeros.values + span.start * (4 if nonzeros.is_float32 else 8)
        update_range_from_lines(
            &bounds, &values, 1, span.end - span.start, nonzeros.is_float32
        )
    return (
        max_lanes(bounds.negated_min) == -support.low
        and max_lanes(bounds.max) == support.high
        and not (support.is_integer and sum_lanes(bounds.integer_distance))
    )


cdef inline void update_ranges_typed(
    const real* TYPE, const Block* block, ValueRange* ranges
) noexcept nogil:
    """Extend `ranges`: one per LANES columns if X is row-major, else one per column."""
    cdef intp i, j, d = block.X.n_dense, count = block.n_rows
    cdef const char** lines = block.lines
    cdef const char** prefetch_lines = block.prefetch_lines
    cdef ValueRange bounds
    cdef int n
    if block.X.data != NULL:
        for j from 0 <= j < d by LANES:
            bounds, n = ranges[j // LANES], min(d - j, LANES)
            for i in range(count):
                update_range(&bounds, load(<const real*>lines[i] + j, n))
                prefetch(prefetch_lines[i] + j * sizeof(real))
            ranges[j // LANES] = bounds
        return
    for j in range(d):
        bounds = ranges[j]
        for i in range(count // LANES):
            update_range(&bounds, load(<const real*>lines[j] + i * LANES, LANES))
            prefetch(prefetch_lines[j] + i * LANES * sizeof(real))
        for i in range(count - count % LANES, count):
            update_range(&bounds, splat((<const real*>lines[j])[i]))
        ranges[j] = bounds


cdef ValueRange* allocate_ranges(intp d, Arena* arena) noexcept nogil:
    """Return `d` empty ranges from `arena`."""
    cdef ValueRange* ranges = <ValueRange*>allocate(arena, d * sizeof(ValueRange))
    cdef intp j
    for j in range(0 if arena.failed else d):
        ranges[j].negated_min = ranges[j].max = splat(-INFINITY)
    return ranges


cdef void update_ranges(Block* block, ValueRange* ranges) noexcept nogil:
    """Extend the column `ranges` by the values of `block`."""
    if block.is_float32:
        update_ranges_typed(<const float*>NULL, block, ranges)
    else:
        update_ranges_typed(<const double*>NULL, block, ranges)
    block.n_prefetched = block.n_lines


cdef void write_ranges(const Matrix* X, ValueRange* ranges, double* out) noexcept:
    """Write the `ranges` of the columns of `X` to `out`, as `compute_ranges`."""
    cdef intp j, d = X.n_dense
    cdef const double* values
    cdef ValueRange* bounds
    for j in range(d):
        if X.data != NULL:
            values = <double*>&ranges[j // LANES] + j % LANES
            out[j], out[d + j] = -values[0], values[LANES]
            out[2 * d + j] = values[2 * LANES]
        else:
            bounds = &ranges[j]
            out[j], out[d + j] = -max_lanes(bounds.negated_min), max_lanes(bounds.max)
            out[2 * d + j] = sum_lanes(bounds.integer_distance)


cdef compute_sparse_ranges(const Matrix* X, intp start, intp stop, Scratch scratch):
    """Return `compute_ranges` for a CSR `X` with no dense or indicator columns."""
    cdef intp j, t, d = X.n_columns
    cdef intp* counts = <intp*>allocate(&scratch.arena, d * sizeof(intp))
    scratch.check_status()
    result = zeros((3, d))
    result[0], result[1] = INFINITY, -INFINITY
    cdef double* out = get_data(result)
    cdef double x
    cdef Span span = (
        get_rows_span(&X.nonzeros, start, stop) if start < stop else Span(0, 0)
    )
    with nogil:
        for t in range(span.start, span.end):
            j, x = X.nonzeros.indices[t], get_nonzero(&X.nonzeros, t)
            out[j], out[d + j] = min(out[j], x), max(out[d + j], x)
            counts[j] += 1
            if x != rint(x):
                out[2 * d + j] += fabs(x - rint(x))
        for j in range(d):
            if counts[j] < stop - start:
                out[j], out[d + j] = min(out[j], 0), max(out[d + j], 0)
    return result


def compute_ranges(X, intp start, intp stop):
    """Return the ranges of the columns of X[start:stop]; see `protocol.Backend`."""
    cdef Scratch scratch = Scratch.__new__(Scratch)
    cdef Matrix matrix
    cdef Block block
    describe_matrix(&matrix, X, None, scratch)
    if matrix.nonzeros.indices != NULL:
        return compute_sparse_ranges(&matrix, start, stop, scratch)
    init_block(&block, &matrix, NULL, stop - start, &scratch.arena)
    cdef ValueRange* ranges = allocate_ranges(matrix.n_dense, &scratch.arena)
    scratch.check_status()
    with nogil:
        while start < stop:
            read_block(&block, start, stop)
            update_ranges(&block, ranges)
            start += block.n_rows
    result = empty((3, matrix.n_dense))
    write_ranges(&matrix, ranges, get_data(result))
    return result
