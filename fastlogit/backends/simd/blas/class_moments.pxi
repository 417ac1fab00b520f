# Class weights, means and scatter in one read of X.
#
# Each class is shifted by its row of maximum weight in its first block, so the sums are
# of small numbers, and a constant column has a scatter of exactly 0.


cdef struct Moments:
    int form  # POOLED, PER_CLASS or DIAGONAL
    intp n_classes
    intp padded_width
    double* ones
    double* shifts  # a padded vector per class
    double* weights  # this and the next two are the results, which start at 0
    double* sums  # of the shifted rows; `write_moments` turns them into means
    double* squares  # the scatter if DIAGONAL; else one vector that is never read
    Tile* tiles  # one per class, or one for all
    double* grams
    intp* ends  # of each class in `rows`
    intp* rows  # of the block, sorted by class
    double* factors  # the square roots of their weights
    intp n_prefetched  # rows of X


cdef void init_moments(
    Moments* moments, const Block* block, intp n_classes, int form, Arena* arena,
    SignalMonitor* signals,
) noexcept nogil:
    """Allocate `moments` for `n_classes` classes and the given `form` of scatter."""
    cdef intp k, n_tiles = n_classes if form == PER_CLASS else form == POOLED
    memset(moments, 0, sizeof(Moments))
    moments.form = form
    moments.n_classes = n_classes
    moments.padded_width = block.padded_width
    moments.ones = allocate_doubles(arena, (2 + n_classes) * block.padded_width)
    moments.tiles = <Tile*>allocate(arena, n_tiles * sizeof(Tile))
    moments.ends = <intp*>allocate(
        arena, (n_classes + 1 + block.capacity) * sizeof(intp)
    )
    moments.factors = allocate_doubles(arena, block.capacity)
    if arena.failed:
        return
    for k in range(n_tiles):
        init_tile(&moments.tiles[k], block.X.n_dense + 1, False, arena)
        moments.tiles[k].signals = signals
    if form != DIAGONAL:
        moments.grams = allocate_doubles(arena, n_tiles * get_gram_size(moments.tiles))
    moments.squares = moments.ones + block.padded_width
    moments.shifts = moments.ones + 2 * block.padded_width
    moments.rows = moments.ends + n_classes + 1
    for k in range(block.X.n_dense + 1):
        moments.ones[k] = 1


cdef inline void add_column_sums(
    const real* TYPE, const Block* block, RowSelection selection, intp j, int n,
    const double* shift, double* sums, double* squares, bint ROW_MAJOR,
) noexcept nogil:
    """Add `n` columns from `j` of `selection`, less `shift`, to `sums` and `squares`.

    Two rows are taken at a time, to halve the chain of dependent additions. Lanes past
    the last column add exact zeros to the next class's sums.
    """
    cdef vec first[2]
    cdef vec second[2]
    cdef vec z, sqrt_weight
    cdef const char** prefetch_lines = (
        block.lines if block.n_prefetched else block.prefetch_lines
    )
    cdef intp t, index
    cdef int parity
    first[0] = first[1] = second[0] = second[1] = splat(0)
    for t in range(0, selection.count, 2):
        for parity in range(2):
            index = t + parity
            if index < selection.count:
                z = load_row(
                    TYPE, block.lines, prefetch_lines, selection.rows[index], j, n,
                    ROW_MAJOR,
                )
                sqrt_weight = splat(selection.factors[index])
                z = (z - load_f64(shift + j)) * sqrt_weight
                first[parity] = first[parity] + z * sqrt_weight
                second[parity] = second[parity] + z * z
    add_to(sums + j, first[0] + first[1])
    add_to(squares + j, second[0] + second[1])


cdef inline RowSelection get_class_rows(const Moments* moments, intp k) noexcept nogil:
    """Return the rows of the current block that belong to class `k`."""
    cdef intp first = moments.ends[k - 1] if k else 0
    return RowSelection(
        moments.ends[k] - first, moments.rows + first, moments.factors + first
    )


cdef inline void add_class_sums_typed(
    const real* TYPE, Moments* moments, Block* block, bint ROW_MAJOR
) noexcept nogil:
    """Compute `add_class_sums` for one type and layout of `block`.

    Columns of X are taken a few at a time, so that they stay in cache for all classes.
    With many classes more are taken, so that each class reads a longer run of its sums.
    """
    cdef intp start, stop, j, k, d = block.X.n_dense, vector_end = d - d % LANES
    cdef intp step = d if ROW_MAJOR else 8 if moments.n_classes < 32 else 64
    cdef const double* shift
    cdef double* sums
    cdef double* squares
    cdef RowSelection selection
    for start from 0 <= start < d by step:
        stop = min(start + step, d)
        if not ROW_MAJOR:
            prefetch_block_lines(block, stop)
        for k in range(moments.n_classes):
            selection = get_class_rows(moments, k)
            shift = moments.shifts + k * moments.padded_width
            sums = moments.sums + k * d
            squares = moments.squares + k * d * (moments.form == DIAGONAL)
            if selection.count == 0:
                continue
            for j from start <= j < min(stop, vector_end) by LANES:
                add_column_sums(
                    TYPE, block, selection, j, LANES, shift, sums, squares, ROW_MAJOR
                )
            if vector_end < stop:
                j = vector_end
                add_column_sums(
                    TYPE, block, selection, j, d - j, shift, sums, squares, ROW_MAJOR
                )


cdef void add_class_sums(Moments* moments, Block* block) noexcept nogil:
    """Add each class's weighted rows of `block`, less its shift, and their squares."""
    if block.X.data != NULL and block.is_float32:
        add_class_sums_typed(<const float*>NULL, moments, block, True)
    elif block.X.data != NULL:
        add_class_sums_typed(<const double*>NULL, moments, block, True)
    elif block.is_float32:
        add_class_sums_typed(<const float*>NULL, moments, block, False)
    else:
        add_class_sums_typed(<const double*>NULL, moments, block, False)


cdef void flush_class_tile(
    Moments* moments, const Matrix* X, intp tile_index
) noexcept nogil:
    """Add tile `tile_index` to its Gram matrix, and empty it.

    Later rows of `X` are prefetched meanwhile.
    """
    cdef Tile* tile = &moments.tiles[tile_index]
    cdef intp n_bytes = tile.n_rows * X.row_stride if has_contiguous_rows(X) else 0
    cdef const char* prefetch_start = X.data + moments.n_prefetched * X.row_stride
    add_tile_gram(
        tile, moments.grams + tile_index * get_gram_size(tile), prefetch_start, n_bytes
    )
    moments.n_prefetched += tile.n_rows
    tile.n_rows = 0


cdef void add_class_rows(
    Moments* moments, const Block* block, intp k, const double* row_weight
) noexcept nogil:
    """Update the shift and weight of class `k`, and pack its rows into any tile."""
    cdef intp t, tile_index = k if moments.form == PER_CLASS else 0
    cdef double* shift = moments.shifts + k * moments.padded_width
    cdef Tile* tile = &moments.tiles[tile_index]
    cdef RowSelection selection = get_class_rows(moments, k)
    cdef intp max_index = 0
    cdef double weight = moments.weights[k]
    if selection.count == 0:
        return
    if weight == 0:
        for t in range(selection.count):
            max_index = (
                t if selection.factors[t] > selection.factors[max_index] else max_index
            )
        if selection.factors[max_index] > 0:
            copy_row(block, selection.rows[max_index], shift)
    if row_weight == NULL:
        weight += selection.count
    for t in range(selection.count if row_weight != NULL else 0):
        weight += row_weight[selection.rows[t]]
    moments.weights[k] = weight
    while moments.form != DIAGONAL and selection.count:
        t = min(selection.count, tile.capacity - tile.n_rows)
        pack_tile(
            tile, block, RowSelection(t, selection.rows, selection.factors), shift,
            moments.ones,
        )
        selection = RowSelection(
            selection.count - t, selection.rows + t, selection.factors + t
        )
        if tile.n_rows == tile.capacity:
            flush_class_tile(moments, block.X, tile_index)


cdef void write_moments(Moments* moments, intp d, double* scatter) noexcept nogil:
    """Turn each class's shifted sums into its mean, and write the `scatter`."""
    cdef intp i, j, k, tile_index
    cdef intp stride = moments.tiles.stride if moments.form != DIAGONAL else 0
    cdef double* gram
    cdef double* sums
    cdef const double* shift
    cdef double shifted_mean, weight
    for k in range(moments.n_classes):
        tile_index, sums = k if moments.form == PER_CLASS else 0, moments.sums + k * d
        gram = (
            moments.grams + tile_index * get_gram_size(moments.tiles)
            if moments.form != DIAGONAL
            else NULL
        )
        if moments.form == PER_CLASS or (moments.form == POOLED and k == 0):
            add_tile_gram(&moments.tiles[tile_index], gram)
        for i in range(d if moments.form == PER_CLASS else 0):
            sums[i] = gram[i * stride + d]
        shift = moments.shifts + k * moments.padded_width
        weight = moments.weights[k] or 1
        for i in range(d if gram != NULL else 0):
            shifted_mean = sums[i] / weight
            add_multiple(gram + i * stride + i, sums + i, -shifted_mean, d - i)
        for i in range(d):
            shifted_mean = sums[i] / weight
            if gram == NULL:
                scatter[k * d + i] -= shifted_mean * sums[i]
            sums[i] = shift[i] + shifted_mean
        if (
            moments.form == PER_CLASS
            or (moments.form == POOLED and k == moments.n_classes - 1)
        ):
            for i in range(d):
                for j in range(i, d):
                    scatter[(tile_index * d + i) * d + j] = gram[i * stride + j]
                    scatter[(tile_index * d + j) * d + i] = gram[i * stride + j]


def compute_moments(
    X, y, weight, intp n_classes, int form, intp start, intp stop, ranges=None
):
    """Return the class moments of rows `start` to `stop`; see `protocol.Backend`."""
    cdef Scratch scratch = Scratch.__new__(Scratch)
    cdef Column classes = describe_column(y, 0), weights = describe_column(weight, 0)
    cdef Matrix matrix
    cdef Block block
    cdef Moments moments
    describe_matrix(&matrix, X, None, scratch)
    if matrix.nonzeros.indices != NULL:
        if ranges is not None:
            ranges[:] = compute_sparse_ranges(&matrix, start, stop, scratch)
        return compute_sparse_moments(
            &matrix, classes, weights, n_classes, start, stop, scratch
        )
    init_block(&block, &matrix, NULL, stop - start, &scratch.arena)
    init_moments(&moments, &block, n_classes, form, &scratch.arena, &scratch.signals)
    cdef double* buffer = allocate_doubles(&scratch.arena, 2 * block.capacity)
    cdef ValueRange* bounds = NULL
    if ranges is not None:
        bounds = allocate_ranges(matrix.n_dense, &scratch.arena)
    scratch.check_status()
    cdef intp k, d = matrix.n_dense
    shape = [d, d] if form == POOLED else [n_classes, d, d]
    result = (
        zeros(n_classes),
        create_padded_zeros(n_classes, d),
        create_padded_zeros(n_classes, d) if form == DIAGONAL else empty(shape),
    )
    cdef const double* w = NULL
    cdef const double* labels
    cdef double* scatter = get_data(result[2])
    moments.weights, moments.sums = get_data(result[0]), get_data(result[1])
    if form == DIAGONAL:
        moments.squares = scatter
    with nogil:
        while start < stop:
            read_block(&block, start, stop)
            if bounds != NULL:
                update_ranges(&block, bounds)
            if form != DIAGONAL and has_contiguous_rows(&matrix):
                block.n_prefetched = block.n_lines
                moments.n_prefetched = max(
                    moments.n_prefetched, start + 3 * block.capacity
                )
            if weights.data != NULL:
                w = read_vector(&weights, start, block.n_rows, buffer + block.capacity)
            labels = read_vector(&classes, start, block.n_rows, buffer)
            sort_by_class(labels, block.n_rows, n_classes, moments.ends, moments.rows)
            for k in range(block.n_rows):
                # Rows of weight 0 are kept, so that a NaN in them is detected.
                moments.factors[k] = sqrt(w[moments.rows[k]]) if w != NULL else 1
            for k in range(n_classes):
                add_class_rows(&moments, &block, k, w)
            if form != PER_CLASS:
                # Else the sums are the constant column of each Gram matrix.
                add_class_sums(&moments, &block)
            start += block.n_rows
            if poll_signals(&scratch.signals, block.n_rows * d):
                break
        if not scratch.signals.is_interrupted:
            write_moments(&moments, d, scatter)
    scratch.check_status()
    if bounds != NULL:
        write_ranges(&matrix, bounds, get_data(ranges))
    return result
