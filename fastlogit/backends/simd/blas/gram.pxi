# X'WX: rows are centred, scaled by the square root of their weight and packed into a
# *tile*, and the microkernel adds the tile's Gram matrix to one triangle of the sums.
#
# A float32 tile doubles the speed. Its products are added to the float64 sums after
# each tile, so the error stays near that of one float32 rounding.


cdef enum:
    MAX_L2_TILE_BYTES = 400_000  # a larger tile is repacked into strips


cdef struct Tile:  # row-major rows of [x - centre, 1]
    char* data
    char* strips  # the buffer for repacking a large tile, or NULL
    intp capacity  # in rows
    intp n_rows
    intp n_columns
    intp stride  # elements in a row, here and in the Gram matrix
    bint is_float32
    SignalMonitor* signals  # NULL if its products cannot be interrupted


ctypedef fused tile_real:
    float
    double


cdef struct RowSelection:  # the rows of a block to pack into a tile
    intp count
    const intp* rows
    const double* factors  # that multiply each row


cdef struct BlockTile:  # a tile that holds every row of a block
    Tile tile
    intp* rows  # 0, 1, 2, ...
    double* ones
    float* centre  # that of the block, if the tile is float32


cdef inline void prefetch_sums(
    const double* sums, intp stride, intp width, int height
) noexcept nogil:
    """Prefetch `height` rows of `sums`, since a wide Gram matrix is not in L2."""
    cdef intp a, b
    for a in range(height):
        for b in range(0, width, 8):
            prefetch(sums + a * stride + b)


cdef inline void copy_strips(
    const char* rows, intp row_bytes, intp depth, intp count, char* out, int BYTES
) noexcept nogil:
    """Copy `count` strips of `depth` rows and BYTES bytes contiguously to `out`."""
    cdef intp first, k, t
    cdef char* strip
    for first in range(0, depth, 8):
        for k in range(count):
            for t in range(first, min(first + 8, depth)):
                strip = out + k * depth * BYTES
                memcpy(strip + t * BYTES, rows + t * row_bytes + k * BYTES, BYTES)


cdef void add_gram(
    const lanes* tile, intp stride, intp depth, intp first, intp size, double sign,
    double* out, const char* prefetch_start, intp n_bytes, char* strips,
    SignalMonitor* signals,
) noexcept nogil:
    """Add sign * tile' tile to the upper triangle of out[first:size, first:size].

    `tile` has `depth` rows. Memory would otherwise be idle, so `n_bytes` from
    `prefetch_start` are prefetched gradually. Unless `strips` is NULL, both operands
    are read from copies there, in address order.
    """
    cdef int itemsize = 4 if lanes is fvec else 8
    cdef int per_vector = sizeof(lanes) // itemsize
    cdef intp i, j, n, panel_start, row_bytes = stride * itemsize
    cdef intp end = round_up(size, per_vector) // per_vector
    cdef int height = max(LANES, 4)  # as many rows as the registers hold
    cdef intp index, n_prefetched = 0
    cdef intp prefetch_step = round_up(
        n_bytes * 6 * height // (size * end + 6 * height), 64
    )
    cdef const char* left_data = <const char*>tile
    cdef intp left_stride = itemsize  # between the left operand's columns
    # The steps between each operand's rows.
    cdef intp left_step = stride, right_step = stride // per_vector
    cdef const lanes* panel
    cdef const lanes* left
    cdef const lanes* right
    cdef double* sums
    if strips != NULL:  # the stride is a multiple of `height`, so the last strip fits
        left_data, left_stride = strips + 3 * sizeof(lanes) * depth, itemsize * depth
        left_step, right_step = height, 3
        copy_strips(
            <const char*>tile, row_bytes, depth, (size + height - 1) // height,
            <char*>left_data, height * itemsize,
        )
    while end * per_vector > first:  # a panel three vectors wide stays in L1
        panel_start = max(end - 3, 0)
        panel = tile + panel_start
        if strips != NULL:
            copy_strips(<char*>panel, row_bytes, depth, 1, strips, 3 * sizeof(lanes))
            panel = <const lanes*>strips
        for i from first <= i < min(size, end * per_vector) by height:
            for index in range(
                n_prefetched, min(n_prefetched + prefetch_step, n_bytes), 64
            ):
                prefetch(prefetch_start + index)
            n_prefetched += prefetch_step
            j = max(panel_start, i // per_vector)
            left = <const lanes*>(left_data + i * left_stride)
            right = panel + (j - panel_start)
            sums = out + i * stride + j * per_vector
            n = end - j
            if height == 8 and size - i > 4:
                prefetch_sums(sums, stride, n * per_vector, 8)
                add_microtile(
                    left, 1, left_step, right, right_step, depth, sign, sums, stride, n,
                    8,
                )
            else:
                prefetch_sums(sums, stride, n * per_vector, 4)
                add_microtile(
                    left, 1, left_step, right, right_step, depth, sign, sums, stride, n,
                    4,
                )
        if poll_signals(signals, 3 * per_vector * depth * (end * per_vector - first)):
            return
        end -= 3


cdef void init_tile(
    Tile* tile, intp n_columns, bint is_float32, Arena* arena, intp capacity=0
) noexcept nogil:
    """Allocate an empty `tile` of `n_columns`.

    A `capacity` of 0 is chosen for the cache.
    """
    cdef intp itemsize = 4 if is_float32 else 8
    tile.n_columns, tile.is_float32, tile.n_rows = n_columns, is_float32, 0
    tile.stride = round_up(choose_stride(n_columns, itemsize), 8 * LANES // itemsize)
    # A narrow tile stays in L1, and so does one panel of a wide tile. It is as deep as
    # that allows, so that the sums are read rarely.
    tile.capacity = capacity or (
        192 if n_columns > 200 and LANES < 8
        else 64 if 256 < n_columns * itemsize <= 512
        else 128
    )
    tile.data = <char*>allocate(arena, (tile.capacity * tile.stride + LANES) * itemsize)
    cdef intp n_bytes = tile.capacity * (tile.stride * itemsize + 3 * sizeof(vec))
    tile.strips, tile.signals = NULL, NULL
    if n_bytes > MAX_L2_TILE_BYTES and not capacity:
        tile.strips = <char*>allocate(arena, n_bytes, True)


cdef inline intp get_gram_size(const Tile* tile) noexcept nogil:
    """Return the number of doubles in the padded Gram matrix of `tile`."""
    return round_up(tile.n_columns, 4) * tile.stride


cdef void add_tile_gram(
    const Tile* tile, double* sums, const char* prefetch_start=NULL, intp n_bytes=0
) noexcept nogil:
    """Add the Gram matrix of `tile` to `sums`; see `add_gram` for the prefetching."""
    cdef intp stride = tile.stride, n = tile.n_rows, size = tile.n_columns
    if tile.is_float32:
        add_gram(
            <fvec*>tile.data, stride, n, 0, size, 1, sums, prefetch_start, n_bytes,
            tile.strips, tile.signals,
        )
    else:
        add_gram(
            <vec*>tile.data, stride, n, 0, size, 1, sums, prefetch_start, n_bytes,
            tile.strips, tile.signals,
        )


cdef inline vec load_row(
    const real* TYPE, const char** lines, const char** prefetch_lines, intp row, intp j,
    int n, bint ROW_MAJOR,
) noexcept nogil:
    """Return `n` columns from `j` of one `row` of a block's `lines`, then zeros."""
    cdef double values[LANES]
    cdef int i
    if ROW_MAJOR:
        prefetch(prefetch_lines[row] + j * sizeof(real))
        return load(<const real*>lines[row] + j, n)
    for i in range(LANES):
        values[i] = (<const real*>lines[j + i])[row] if i < n else 0
    return pack_lanes(values)


cdef inline void pack_columns(
    const real* TYPE, const Block* block, RowSelection selection, intp j, int n,
    vec centre, vec scale, tile_real* out, intp stride,
) noexcept nogil:
    """Pack `n` <= LANES columns from `j` of the rows in `selection` into `out`."""
    cdef const char** lines = block.lines
    cdef const char** prefetch_lines = (
        lines if block.n_prefetched else block.prefetch_lines
    )
    cdef intp t
    cdef vec x
    if block.X.data != NULL:
        for t in range(selection.count):
            x = (
                load_row(TYPE, lines, prefetch_lines, selection.rows[t], j, n, True)
                - centre
            )
            store(out + t * stride + j, x * scale * splat(selection.factors[t]))
    else:
        for t in range(selection.count):
            x = (
                load_row(TYPE, lines, prefetch_lines, selection.rows[t], j, n, False)
                - centre
            )
            store(out + t * stride + j, x * scale * splat(selection.factors[t]))


cdef inline void pack_by_rows(
    const real* TYPE, const Block* block, RowSelection selection, intp length,
    const double* centre, const double* scale, tile_real* out, intp stride,
) noexcept nogil:
    """Pack `length` columns of a row-major `block`, writing full cache lines."""
    cdef const char** prefetch_lines = (
        block.lines if block.n_prefetched else block.prefetch_lines
    )
    cdef const char* line
    cdef const char* next_line
    cdef intp t, j
    cdef vec x, factor
    for t in range(selection.count):
        line = block.lines[selection.rows[t]]
        next_line = prefetch_lines[selection.rows[t]]
        factor = splat(selection.factors[t])
        for j from 0 <= j < length by LANES:
            x = (
                load_row(TYPE, &line, &next_line, 0, j, LANES, True)
                - load_f64(centre + j)
            )
            store(out + t * stride + j, x * load_f64(scale + j) * factor)


cdef inline void store_four(tile_real* out, const double* values) noexcept nogil:
    """Copy four `values` to `out`, converting them to the tile's type."""
    cdef int a
    for a in range(4):
        out[a] = values[a]


cdef inline void pack_consecutive_rows(
    const real* TYPE, const Block* block, RowSelection selection, intp length,
    const double* centre, const double* scale, tile_real* out, intp stride,
) noexcept nogil:
    """Pack `length` columns of a column-major `block`; the rows are consecutive."""
    cdef const real** lines = <const real**>block.lines
    cdef double transposed[4 * LANES]
    cdef vec x[4]
    cdef intp j, t, index, first = selection.rows[0]
    cdef int a, b
    for j in range(0, length, 4):
        for t from 0 <= t < selection.count by LANES:
            index = min(t, selection.count - LANES)
            for a in range(4):
                prefetch(lines[min(j + 8 + a, length - 1)] + first + index)
                x[a] = load(lines[j + a] + first + index, LANES) - splat(centre[j + a])
                x[a] = x[a] * splat(scale[j + a]) * load_f64(selection.factors + index)
            store_transposed(transposed, 4, x)
            for b in range(LANES):
                store_four(out + (index + b) * stride + j, transposed + 4 * b)


cdef inline bint is_consecutive(RowSelection selection) noexcept nogil:
    """Return whether `selection` is LANES or more consecutive rows."""
    cdef intp t
    for t in range(selection.count):
        if selection.rows[t] != selection.rows[0] + t:
            return False
    return selection.count >= LANES


cdef inline void pack_tile_typed(
    const real* TYPE, const Block* block, RowSelection selection, const double* centre,
    const double* scale, tile_real* out, intp stride,
) noexcept nogil:
    """Compute `pack_tile` for one type of block and one type of tile."""
    cdef int remainder = block.X.n_dense & (LANES - 1)
    cdef intp j, vector_end = block.X.n_dense - remainder
    cdef intp n_done = 0
    if block.X.data != NULL and vector_end >= 24:
        n_done = vector_end
        pack_by_rows(TYPE, block, selection, n_done, centre, scale, out, stride)
    elif block.X.data == NULL and is_consecutive(selection):
        n_done = vector_end - vector_end % 4
        pack_consecutive_rows(
            TYPE, block, selection, n_done, centre, scale, out, stride
        )
    for j from n_done <= j < vector_end by LANES:
        pack_columns(
            TYPE, block, selection, j, LANES, load_f64(centre + j), load_f64(scale + j),
            out, stride,
        )
    # The constant column is 0 minus a centre of -1.
    cdef double last[LANES]
    for j in range(LANES):
        last[j] = centre[vector_end + j] if j < remainder else -(j == remainder)
    pack_columns(
        TYPE, block, selection, vector_end, remainder, pack_lanes(last),
        load_f64(scale + vector_end), out, stride,
    )


cdef void pack_tile(
    Tile* tile, const Block* block, RowSelection selection, const double* centre,
    const double* scale,
) noexcept nogil:
    """Append factor * [x - centre, 1] * scale to `tile` for each row in `selection`.

    The tile must have the capacity for them.
    """
    cdef float* f32 = <float*>tile.data + tile.n_rows * tile.stride
    cdef double* f64 = <double*>tile.data + tile.n_rows * tile.stride
    if block.is_float32 and tile.is_float32:
        pack_tile_typed(
            <const float*>NULL, block, selection, centre, scale, f32, tile.stride
        )
    elif block.is_float32:
        pack_tile_typed(
            <const float*>NULL, block, selection, centre, scale, f64, tile.stride
        )
    elif tile.is_float32:
        pack_tile_typed(
            <const double*>NULL, block, selection, centre, scale, f32, tile.stride
        )
    else:
        pack_tile_typed(
            <const double*>NULL, block, selection, centre, scale, f64, tile.stride
        )
    tile.n_rows += selection.count


cdef void init_block_tile(
    BlockTile* block_tile, const Block* block, Arena* arena, bint is_float32=False
) noexcept nogil:
    """Allocate `block_tile` with the capacity of `block`."""
    cdef intp i, size = max(block.capacity, block.padded_width)
    init_tile(&block_tile.tile, block.X.n_dense + 1, is_float32, arena, block.capacity)
    block_tile.rows = <intp*>allocate(arena, size * sizeof(intp))
    block_tile.ones = allocate_doubles(arena, size)
    for i in range(0 if arena.failed else size):
        block_tile.rows[i], block_tile.ones[i] = i, 1
    block_tile.centre = <float*>allocate(arena, 4 * size) if is_float32 else NULL
    for i in range(block.X.n_dense if is_float32 and not arena.failed else 0):
        block_tile.centre[i] = block.centre[i]


cdef void pack_float32_rows(BlockTile* block_tile, const Block* block) noexcept nogil:
    """Compute `pack_block` for row-major float32, without widening it."""
    cdef Tile* tile = &block_tile.tile
    cdef intp i, j, d = block.X.n_dense, length = d // (2 * LANES)
    cdef const fvec* centre = <fvec*>block_tile.centre
    cdef const fvec* row
    cdef const fvec* later_row
    cdef fvec* out
    for i in range(block.n_rows):
        row, out = <fvec*>block.lines[i], <fvec*>(<float*>tile.data + i * tile.stride)
        later_row = row if block.n_prefetched else <fvec*>block.prefetch_lines[i]
        for j in range(length):
            prefetch(later_row + j)
            out[j] = row[j] - centre[j]
        for j in range(2 * LANES * length, d):
            (<float*>out)[j] = (<float*>row)[j] - block_tile.centre[j]
        (<float*>out)[d] = 1
    tile.n_rows = block.n_rows


cdef void pack_block(BlockTile* block_tile, Block* block) noexcept nogil:
    """Pack every row of `block`, centred, into `block_tile`."""
    cdef RowSelection selection = RowSelection(
        block.n_rows, block_tile.rows, block_tile.ones
    )
    block_tile.tile.n_rows = 0
    if block_tile.tile.is_float32 and block.is_float32 and block.X.data != NULL:
        pack_float32_rows(block_tile, block)
    else:
        pack_tile(&block_tile.tile, block, selection, block.centre, block_tile.ones)
    block.n_prefetched = block.n_lines


cdef inline void scale_tile_rows_typed(
    const real* rows, const Tile* tile, const double* a, const double* b, real* out
) noexcept nogil:
    """Compute `scale_tile_rows` for one type of tile, whose data is `rows`."""
    cdef intp t, j, stride = tile.stride
    cdef real factor
    for t in range(tile.n_rows):
        factor = a[t] * b[t]
        for j in range(t * stride, (t + 1) * stride):
            out[j] = rows[j] * factor


cdef void scale_tile_rows(
    const Tile* tile, const double* a, const double* b, Tile* out
) noexcept nogil:
    """Copy `tile` to `out`, with row t multiplied by a[t] * b[t]."""
    if tile.is_float32:
        scale_tile_rows_typed(<const float*>tile.data, tile, a, b, <float*>out.data)
    else:
        scale_tile_rows_typed(<const double*>tile.data, tile, a, b, <double*>out.data)
    out.n_rows = tile.n_rows


cdef void unpack_gram(
    const Tile* tile, const double* sums, const double* inverse_scale, double* out
) noexcept nogil:
    """Write the triangle `sums` to `out` as a symmetric matrix in the units of X.

    The constant column moves from last to first.
    """
    cdef intp i, j, start, row, column, size = tile.n_columns
    cdef double value, column_factor
    for start in range(0, size, 16):
        # In strips, so that the transposed writes stay in cache.
        if poll_signals(tile.signals, 16 * COPY_WORK * (size - start)):
            return
        for j in range(start, size):
            column, column_factor = j + 1 if j + 1 < size else 0, inverse_scale[j]
            for i in range(start, min(start + 16, j + 1)):
                row = i + 1 if i + 1 < size else 0
                value = sums[i * tile.stride + j] * column_factor * inverse_scale[i]
                out[row * size + column] = out[column * size + row] = value
