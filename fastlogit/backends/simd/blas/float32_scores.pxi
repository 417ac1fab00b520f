# Many linear predictors of a block, from float32 products vectorised along the columns.


cdef enum:
    FLOAT32_STRIP = 6 * LANES  # columns in three float32 vectors
    FLOAT32_DEPTH = 128  # terms in a float32 sum
    COEF_PANEL_BYTES = 100_000  # of coefficients that stay in L2 beside the tile


cdef struct Float32Scores:
    BlockTile block_tile
    intp n_outputs
    intp length  # of a row of `coef`, in vectors
    fvec* coef


cdef void init_float32_scores(
    Float32Scores* scores, const Block* block, const double* coef, intp stride, intp K,
    const double* shift, Arena* arena,
) noexcept nogil:
    """Allocate `scores` for K rows of `coef`, `stride` apart, less any `shift`."""
    cdef intp j, k, d = block.X.n_dense
    cdef float* row
    init_block_tile(&scores.block_tile, block, arena, True)
    scores.n_outputs, scores.length = K, round_up(d, 2 * LANES) // (2 * LANES)
    scores.coef = <fvec*>allocate(arena, K * scores.length * sizeof(fvec))
    for k in range(0 if arena.failed else K):
        row = <float*>(scores.coef + k * scores.length)
        for j in range(d):
            row[j] = coef[k * stride + j] - (0 if shift == NULL else shift[j])


cdef inline void add_dot_products(
    const fvec* x, intp x_stride, const fvec* coef, intp length, double* out,
    intp out_stride, int N_ROWS, int N_OUTPUTS,
) noexcept nogil:
    """Add to out[k, i] the product of row k of `coef` with row i of `x`."""
    cdef fvec sums[24]
    cdef fvec factors[3]
    cdef fvec value
    cdef intp first, j
    cdef int i, k
    for first from 0 <= first < length by FLOAT32_DEPTH:
        for i in range(N_ROWS * N_OUTPUTS):
            sums[i] = splat_f32(0)
        for j in range(first, min(first + FLOAT32_DEPTH, length)):
            for k in range(N_OUTPUTS):
                factors[k] = coef[k * length + j]
            for i in range(N_ROWS):
                value = x[i * x_stride + j]
                for k in range(N_OUTPUTS):
                    sums[k * N_ROWS + i] = sums[k * N_ROWS + i] + value * factors[k]
        for k in range(N_OUTPUTS):
            for i in range(0, N_ROWS, 4):
                add_lane_sums_f32(out + k * out_stride + i, sums + k * N_ROWS + i)


cdef void add_float32_scores(
    Float32Scores* scores, Block* block, double* eta
) noexcept nogil:
    """Pack `block` into the tile of `scores`, and add its products to `eta`.

    Memory would otherwise be idle during the products, so they prefetch later rows.
    """
    cdef const Tile* tile = &scores.block_tile.tile
    cdef intp first, stop, i, k, K = scores.n_outputs, length = scores.length
    cdef intp stride = block.capacity, x_stride = tile.stride // (2 * LANES)
    cdef intp panel_size = 3 * (1 + COEF_PANEL_BYTES // (3 * length * sizeof(fvec)))
    cdef intp n_prefetched = block.n_prefetched
    cdef int height = ROW_PADDING  # as many rows as the registers hold
    cdef double progress = 0, step = 3.0 * height / K
    cdef const fvec* x
    cdef const fvec* coef
    cdef double* out
    block.n_prefetched = block.n_lines
    pack_block(&scores.block_tile, block)
    if block.X.data != NULL:
        block.n_prefetched = n_prefetched
    for first from 0 <= first < K by panel_size:
        stop = min(first + panel_size, K)
        for i from 0 <= i < block.n_rows by height:
            x = <fvec*>tile.data + i * x_stride
            for k in range(first, stop, 3):
                progress += step
                prefetch_block_lines(block, <intp>progress)
                coef, out = scores.coef + k * length, eta + k * stride + i
                if stop - k >= 3:
                    add_dot_products(x, x_stride, coef, length, out, stride, height, 3)
                elif stop - k == 2:
                    add_dot_products(x, x_stride, coef, length, out, stride, height, 2)
                else:
                    add_dot_products(x, x_stride, coef, length, out, stride, height, 1)


def multiply_float32(cnp.ndarray left, cnp.ndarray right, cnp.ndarray out):
    """Add `left @ right` to `out`, without the threads of BLAS.

    All are C-contiguous; `out` is float64 and the others float32. `left` has at least
    MIN_STRIP_ROWS rows, and the width of `right` is a multiple of 16.
    """
    cdef intp j, first, n_rows = left.shape[0]
    cdef intp depth = right.shape[0], width = right.shape[1]
    cdef const float* left_data = <float*>get_data(left)
    cdef const float* right_data = <float*>get_data(right)
    cdef double* out_data = get_data(out)
    with nogil:
        for first from 0 <= first < depth by FLOAT32_DEPTH:
            for j from 0 <= j < width by FLOAT32_STRIP:
                add_strip_product(
                    left_data + first, depth, <fvec*>(right_data + first * width + j),
                    width, min(depth - first, FLOAT32_DEPTH), out_data + j, width,
                    n_rows, width - j,
                )
