# Reading X one block of rows at a time, whatever its layout and type.
#
# A block is a list of contiguous *lines*: its rows if X is row-major, and otherwise its
# columns. Floats are read in place. Other types, strided columns and subsampled rows of
# columns are converted into a buffer that stays in cache. For a sparse matrix the lines
# are its dense columns, of which there may be none.


cdef enum:
    PANEL_STRIDE = 72  # columns of X in a panel; see `blas/panel_products.pxi`
    WIDE_ROW_COLUMNS = 200  # with more columns, only the next panel is prefetched
    MAX_CACHED_COLUMNS = 512  # a block with more columns exceeds the L2 cache


cdef struct Block:
    const Matrix* X
    intp capacity  # in rows; a multiple of 8, and the stride of every per-row buffer
    intp max_rows  # a caller's limit for the next `read_block`
    intp first_row
    intp n_rows
    bint is_float32  # the type of the lines
    intp padded_width  # of a vector over the dense columns and the intercept
    double* centre
    const char** lines  # padded to a multiple of 4 by repeating the last
    const char** next_lines  # the lines of later rows; follows `lines` in memory
    const char** prefetch_lines  # `next_lines`, or with many columns, lines + 8
    intp n_prefetched  # of `prefetch_lines`
    bint fits_in_cache  # there are too few rows for prefetching to help
    bint read_once  # one product reads the block, not two
    intp prefetch_span  # in rows, a power of 2; see `set_prefetch_lines`
    intp n_lines
    intp line_length
    double* converted  # the buffer for lines that cannot be read in place
    double* panel  # the buffer for products with many vectors, or NULL
    Block* source  # the block of a basis's source matrix
    double* source_rows


cdef void init_block(
    Block* block, const Matrix* X, const double* centre, intp n_rows, Arena* arena,
    intp n_vectors=1, bint use_float32=False,
) noexcept nogil:
    """Prepare `block` to read `n_rows` rows of `X` less `centre`, which may be NULL.

    The capacity suits products with `n_vectors` vectors, in float32 if `use_float32`.
    """
    cdef intp j, n_lines, n_converted = 0
    block.X, block.read_once, block.prefetch_span = X, False, 4
    block.fits_in_cache = (
        X.data != NULL and n_rows * X.n_dense < 16384 and X.row_indices == NULL
    )
    block.padded_width = round_up(X.n_dense + 1, 8)
    if X.data != NULL:  # a block stays in the L1 cache, and two prefetch spans in L2
        block.capacity = min(max(3200 // X.n_dense, 16), 256)
        n_converted = (
            X.n_dense if needs_row_conversion(X) or X.basis.source != NULL else 0
        )
        while block.prefetch_span * X.n_dense * X.first_row.itemsize < 70_000:
            block.prefetch_span *= 2
    else:  # long runs of each column, within the L2 cache if X is not too wide
        block.capacity = 512 if X.n_dense <= 64 else 256 if X.n_dense <= 256 else 128
        if X.n_dense > MAX_CACHED_COLUMNS:
            block.capacity = 256
        block.capacity = min(block.capacity, max(2**20 // (X.n_dense + 1), 16))
        block.capacity = min(
            block.capacity, max(2000 // (X.nonzeros.nnz_per_row + 1), 16)
        )
        for j in range(X.n_dense):
            n_converted += X.row_indices != NULL or not is_readable_in_place(X, j)
    if n_vectors > 5:  # each vector has a few per-row buffers
        block.capacity = min(block.capacity, 48 if n_vectors > 32 else 144)
    block.capacity, block.panel = round_up(min(block.capacity, n_rows), 8), NULL
    # Vectors times lanes that repay the copy into a panel.
    cdef intp min_panel_work = 48
    if X.data != NULL:
        min_panel_work = 88 if X.n_dense > 1000 else 112
    if use_float32:  # a float32 tile replaces the panel
        block.capacity = round_up(min(96, n_rows, 2**20 // X.n_dense + 1), 8)
    elif n_vectors * LANES >= min_panel_work and X.n_dense >= 12 and n_rows >= 8:
        if X.data != NULL:
            block.capacity = 96 if n_vectors > 48 else 48
        else:
            block.capacity = 144 if X.n_dense > WIDE_ROW_COLUMNS else 72
        block.capacity = round_up(min(block.capacity, n_rows), 8)
        block.panel = allocate_doubles(arena, PANEL_STRIDE * block.capacity)
        block.prefetch_span = max(block.prefetch_span, 64)
    n_lines = block.capacity if X.data != NULL else round_up(X.n_dense, 4)
    block.lines = <const char**>allocate(arena, 2 * n_lines * sizeof(char*))
    block.centre = allocate_doubles(
        arena, block.padded_width + n_converted * block.capacity + LANES
    )
    block.max_rows, block.first_row = block.capacity, -1
    if X.basis.source != NULL:
        block.fits_in_cache, block.source = True, <Block*>allocate(arena, sizeof(Block))
        block.source_rows = allocate_doubles(
            arena, block.capacity * X.basis.source.n_dense
        )
        if not arena.failed:
            init_block(block.source, X.basis.source, NULL, block.capacity, arena)
    if arena.failed:
        return
    block.prefetch_lines = block.next_lines = block.lines + n_lines
    if X.data == NULL and X.n_dense > MAX_CACHED_COLUMNS and block.panel == NULL:
        block.prefetch_lines = block.lines + 8  # the next block would evict this one
    block.converted = block.centre + block.padded_width
    for j in range(X.n_dense if centre != NULL else 0):
        block.centre[j] = centre[get_column_index(X, j)]


cdef inline intp get_row_index(const Block* block, intp i) noexcept nogil:
    """Return the index in X of row `i` of `block`."""
    return (
        block.first_row + i
        if block.X.row_indices == NULL
        else block.X.row_indices[block.first_row + i]
    )


cdef inline void set_row_lines(
    const Matrix* X, intp start, intp count, const char** lines
) noexcept nogil:
    """Set `lines` to the addresses of `count` rows of `X` from `start`."""
    cdef const char* data = X.data
    cdef intp i, stride = X.row_stride
    if X.row_indices == NULL:
        for i in range(count):
            lines[i] = data + (start + i) * stride
    else:
        for i in range(count):
            lines[i] = data + X.row_indices[start + i] * stride


cdef inline void set_prefetch_lines(Block* block, intp start, intp stop) noexcept nogil:
    """Set `block.prefetch_lines` to the next span's rows, interleaving its quarters.

    Memory serves four streams a third faster than one. Prefetching past the end of X is
    harmless.
    """
    cdef const Matrix* X = block.X
    cdef const char* data = X.data
    cdef const intp* row_indices = X.row_indices
    cdef const char** prefetch_lines = block.prefetch_lines
    cdef intp i, k, first, span_offset, span = block.prefetch_span
    cdef intp stride = X.row_stride
    cdef intp count = block.n_rows, quarter = span >> 2
    for i in range(0, count, 4):
        span_offset = (start + i) & (span - 1)
        first = start + i - span_offset + span + (span_offset >> 2)
        if row_indices == NULL:
            for k in range(4):
                prefetch_lines[i + k] = data + first * stride + k * quarter * stride
        else:
            for k in range(4):
                prefetch_lines[i + k] = (
                    data + row_indices[min(first + k * quarter, stop - 1)] * stride
                )


cdef void convert_rows(Block* block) noexcept nogil:
    """Convert the rows of `block` to float64, or float16 ones to float32.

    Its lines then point at the results.
    """
    cdef Column row = block.X.first_row
    cdef intp i, j, d = block.X.n_dense
    cdef double* out
    for i in range(block.n_rows):
        row.data, out = block.lines[i], block.converted + i * d
        block.lines[i] = <const char*>out
        if block.X.is_float32:
            for j in range(d):
                (<float*>out)[j] = widen_float16((<uint16_t*>row.data)[j])
        else:
            copy_column(&row, NULL, 0, d, out)


cdef void set_column_lines(Block* block, intp start, intp stop) noexcept nogil:
    """Point the lines of `block` at the columns from row `start`, converting if needed.

    In a subsample, a run of 16 or more consecutive rows becomes the whole block, so
    that it is read in place.
    """
    cdef const Matrix* X = block.X
    cdef const intp* row_indices = X.row_indices
    cdef const Column* column
    cdef double* buffer = block.converted
    cdef intp j, run_length = 1, next_row = min(start + block.n_rows, stop - 1)
    if row_indices != NULL:
        while (
            run_length < block.n_rows
            and row_indices[start + run_length] == row_indices[start] + run_length
        ):
            run_length += 1
        if run_length >= 16:
            block.n_rows = run_length
            next_row = row_indices[min(start + run_length, stop - 1)]
            start, row_indices = row_indices[start], NULL
    block.is_float32 = X.is_float32 and row_indices == NULL
    for j in range(X.n_dense):
        column = &X.columns[j]
        if row_indices == NULL and is_readable_in_place(X, j):
            block.lines[j] = column.data + start * column.stride
            block.next_lines[j] = column.data + next_row * column.stride
        else:
            copy_column(column, row_indices, start, block.n_rows, buffer)
            block.lines[j] = block.next_lines[j] = <const char*>buffer
            buffer += block.capacity


cdef inline double get_block_value(const Block* block, intp i, intp j) noexcept nogil:
    """Return the value of `block` in row `i` and dense column `j`, not centred."""
    if block.X.data == NULL:
        i, j = j, i
    if block.is_float32:
        return (<const float*>block.lines[i])[j]
    return (<const double*>block.lines[i])[j]


cdef void copy_row(const Block* block, intp i, double* out) noexcept nogil:
    """Write the dense values of row `i` of `block` to `out`."""
    cdef intp j
    for j in range(block.X.n_dense):
        out[j] = get_block_value(block, i, j)


cdef inline void compute_polynomial_terms(
    const Basis* basis, double* terms
) noexcept nogil:
    """Complete one row of polynomial `terms`, which starts with the source's columns.

    Each run may overwrite up to LANES - 1 values after its end.
    """
    cdef double* out = terms + basis.source.n_dense
    cdef const intp* run = basis.runs
    cdef intp j
    cdef vec x
    for _ in range(basis.n_runs):
        x = splat(terms[max(run[2], 0)])
        for j from 0 <= j < run[1] by LANES:
            x = x if run[2] >= 0 else load_f64(terms + j)
            store_f64(out + j, x * load_f64(terms + run[0] + j))
        out, run = out + run[1], run + 3


cdef void expand_block(Block* block, intp start, intp stop) noexcept nogil:
    """Make the basis terms of the source's rows from `start` the block's lines."""
    cdef const Basis* basis = &block.X.basis
    cdef Block* source = block.source
    cdef intp i, j, d = source.X.n_dense, size = block.X.n_dense
    cdef double* row
    source.max_rows = block.n_rows
    read_block(source, start, stop)
    block.n_rows = source.n_rows
    for i in range(block.n_rows):
        block.lines[i] = <const char*>(block.converted + i * size)
        copy_row(source, i, block.source_rows + i * d)
    if basis.expand != NULL:
        basis.expand(block.n_rows, d, block.source_rows, block.converted)
        return
    for i in range(block.n_rows):
        row = block.converted + i * size
        for j in range(d):
            row[j] = block.source_rows[i * d + j] - basis.shift[j]
        compute_polynomial_terms(basis, row)


cdef void read_block(Block* block, intp start, intp stop) noexcept nogil:
    """Load as many of the rows from `start` up to `stop` as fit into `block`."""
    cdef const Matrix* X = block.X
    cdef intp j, n_lines
    block.first_row = start
    block.n_rows = min(block.capacity, block.max_rows, stop - start)
    if X.basis.source != NULL:
        expand_block(block, start, stop)
        n_lines, block.line_length, block.is_float32 = block.n_rows, X.n_dense, False
    elif X.data != NULL:
        set_row_lines(X, start, block.n_rows, block.lines)
        if not block.fits_in_cache:
            set_prefetch_lines(block, start, stop)
        if needs_row_conversion(X):
            convert_rows(block)
        n_lines = block.n_rows
        block.line_length = X.n_dense
        block.is_float32 = X.is_float32
    else:
        set_column_lines(block, start, stop)
        n_lines, block.line_length = X.n_dense, block.n_rows
    block.n_lines = round_up(n_lines, 4)
    block.n_prefetched = block.n_lines if block.fits_in_cache else 0
    for j in range(n_lines, block.n_lines):
        block.lines[j] = block.next_lines[j] = block.lines[n_lines - 1]
