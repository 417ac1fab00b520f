# The product of a block, or of its transpose, with many vectors.
#
# PANEL_STRIDE columns at a time are copied, centred, into a *panel* that stays in L1.


cdef inline void fill_panel_lines(
    const real* TYPE, const Block* block, intp start, intp stop, bint ROW_MAJOR,
    bint TRANSPOSE,
) noexcept nogil:
    """Copy each line into a row of the panel, or if TRANSPOSE, into a column."""
    cdef intp first, index, length = stop - start if ROW_MAJOR else block.line_length
    cdef intp vector_end = length - length % LANES
    cdef intp stride = block.capacity if ROW_MAJOR == TRANSPOSE else PANEL_STRIDE
    cdef const char** line = block.lines + (0 if ROW_MAJOR else start)
    cdef double* out
    cdef LineGroup lines
    cdef int i
    for first in range(0, block.n_lines if ROW_MAJOR else stop - start, 4):
        for i in range(4):
            lines.line[i] = line[first + i] + ROW_MAJOR * start * sizeof(real)
        lines.centre = block.centre + start + (0 if ROW_MAJOR else first)
        out = block.panel + (first if TRANSPOSE else first * stride)
        for index from 0 <= index < vector_end by LANES:
            fill_panel_step(
                TYPE, &lines, index, LANES, out, stride, ROW_MAJOR, TRANSPOSE
            )
        if vector_end < length:
            fill_panel_step(
                TYPE, &lines, vector_end, length - vector_end, out, stride, ROW_MAJOR,
                TRANSPOSE,
            )


cdef inline void fill_panel_step(
    const real* TYPE, const LineGroup* lines, intp index, int n, double* out,
    intp stride, bint ROW_MAJOR, bint TRANSPOSE,
) noexcept nogil:
    """Copy `n` centred values from `index` of each of four `lines` to `out`."""
    cdef vec x[4]
    cdef int i
    for i in range(4):
        x[i] = load_centred(TYPE, lines, i, index, n, ROW_MAJOR, False)
    if TRANSPOSE:
        store_transposed(out + index * stride, stride, x)
    else:
        for i in range(4):
            store_f64(out + i * stride + index, x[i])


cdef void fill_panel(
    const real* TYPE, const Block* block, intp start, intp stop, bint row_major
) noexcept nogil:
    """Copy columns `start` to `stop` of `block` into its panel, `row_major` or not."""
    if block.X.data != NULL and row_major:
        fill_panel_lines(TYPE, block, start, stop, True, False)
    elif block.X.data != NULL:
        fill_panel_lines(TYPE, block, start, stop, True, True)
    elif row_major:
        fill_panel_lines(TYPE, block, start, stop, False, True)
    else:
        fill_panel_lines(TYPE, block, start, stop, False, False)


cdef inline void prefetch_block_lines(Block* block, intp n_lines) noexcept nogil:
    """Prefetch `block.prefetch_lines` until `n_lines` of them have been requested."""
    cdef intp index, n_bytes = block.line_length * (4 if block.is_float32 else 8)
    while block.n_prefetched < min(n_lines, block.n_lines):
        for index in range(0, n_bytes, 64):
            prefetch(block.prefetch_lines[block.n_prefetched] + index)
        block.n_prefetched += 1


cdef inline void prefetch_next_panel(
    const Block* block, intp start, intp stop
) noexcept nogil:
    """Prefetch columns `start` to `stop` of the next panel or the next block."""
    cdef intp index, j, n_bytes = block.line_length * (4 if block.is_float32 else 8)
    for j in range(start + PANEL_STRIDE, stop + PANEL_STRIDE):
        for index in range(0, n_bytes, 64):
            prefetch(
                (
                    block.lines[j]
                    if j < block.X.n_dense
                    else block.next_lines[j - block.X.n_dense]
                )
                + index
            )


cdef void multiply_panels(
    Block* block, const double* vectors, intp vector_stride, double* out, intp count,
    bint transpose, bint squared=False,
) noexcept nogil:
    """Compute `multiply_dense` through the panel, for `vectors` `vector_stride` apart.

    Memory would otherwise be idle, so later lines are prefetched.
    """
    cdef intp d = block.X.n_dense, n_rows = block.n_rows
    cdef intp stride = PANEL_STRIDE if transpose else block.capacity
    cdef intp out_stride = block.padded_width if transpose else block.capacity
    cdef bint prefetch_by_panel = block.X.data == NULL and d > WIDE_ROW_COLUMNS
    cdef intp start, stop, j, depth, width, n_done
    cdef intp n_prefetched = 0 if prefetch_by_panel else block.n_prefetched
    cdef intp n_to_prefetch = block.n_lines if block.read_once else block.n_lines // 2
    cdef const double* left
    for start from 0 <= start < d by PANEL_STRIDE:
        stop = min(start + PANEL_STRIDE, d)
        if block.is_float32:
            fill_panel(<const float*>NULL, block, start, stop, transpose)
        else:
            fill_panel(<const double*>NULL, block, start, stop, transpose)
        for j in range(PANEL_STRIDE * block.capacity if squared else 0):
            # The padding is squared too.
            block.panel[j] *= block.panel[j]
        depth = n_rows if transpose else stop - start
        width = stop - start if transpose else n_rows
        left = vectors + (0 if transpose else start)
        for j from 0 <= j < width by 3 * LANES:
            n_done = start + (stop - start) * min(j + 3 * LANES, width) // width
            if prefetch_by_panel:
                prefetch_next_panel(block, n_prefetched, n_done)
                n_prefetched = n_done
            else:
                prefetch_block_lines(block, n_prefetched + n_to_prefetch * n_done // d)
            add_strip_product(
                left, vector_stride, <vec*>(block.panel + j), stride, depth,
                out + j + (start if transpose else 0), out_stride, count, width - j,
            )
