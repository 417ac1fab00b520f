# The loss and its gradient from float32 products, for dense X and many outputs.
#
# A block is packed once into a tile, which serves the predictors and the gradient.


MIN_FLOAT32_OUTPUTS = MIN_STRIP_ROWS

# A smaller derivative counts as 0, because subnormal products are slow.
cdef double MIN_FLOAT32_GRADIENT = 1e-20


cdef struct Float32Gradient:
    RowPass* row_pass
    const double* theta
    Float32Scores scores
    float* gradient_eta
    double* sums  # for each output, a row with the tile's stride


cdef void init_float32_gradient(
    Float32Gradient* state, RowPass* row_pass, const double* theta, Arena* arena
) noexcept nogil:
    """Allocate `state` for a pass of `row_pass` at `theta`."""
    cdef intp K = row_pass.buffers.n_outputs, size = row_pass.block.X.n_dense + 1
    init_float32_scores(&state.scores, &row_pass.block, theta + 1, size, K, NULL, arena)
    state.row_pass, state.theta = row_pass, theta
    state.sums = allocate_doubles(arena, K * state.scores.block_tile.tile.stride)
    state.gradient_eta = <float*>allocate(arena, K * row_pass.block.capacity * 4)


cdef void add_float32_gradient(Float32Gradient* state) noexcept nogil:
    """Add the gradient of the current block to `state.sums`."""
    cdef const Tile* tile = &state.scores.block_tile.tile
    cdef const RowBuffers* buffers = &state.row_pass.buffers
    cdef intp i, j, K = buffers.n_outputs
    cdef vec gradient_eta
    for i from 0 <= i < K * buffers.stride by LANES:
        gradient_eta = load_f64(buffers.gradient_eta + i)
        store_f32(
            state.gradient_eta + i,
            mask_lanes(
                is_greater(vec_abs(gradient_eta), splat(MIN_FLOAT32_GRADIENT)),
                gradient_eta,
            ),
        )
    for j from 0 <= j < tile.n_columns by FLOAT32_STRIP:
        add_strip_product(
            state.gradient_eta, buffers.stride, <fvec*>(<float*>tile.data + j),
            tile.stride, tile.n_rows, state.sums + j, tile.stride, K,
            tile.n_columns - j,
        )


cdef double sum_float32_gradient(
    Float32Gradient* state, intp start, intp stop, double* out
) noexcept nogil:
    """Return the loss of rows `start` to `stop`, and write its gradient to `out`."""
    cdef RowPass* row_pass = state.row_pass
    cdef intp k, d = row_pass.block.X.n_dense, K = row_pass.buffers.n_outputs
    cdef vec loss = splat(0)
    cdef const double* sums
    while (start := skip_masked_rows(&row_pass.problem.weight, start, stop)) < stop:
        read_rows(row_pass, start, stop)
        fill_intercepts(&row_pass.block, state.theta, d + 1, K, row_pass.buffers.eta)
        add_float32_scores(&state.scores, &row_pass.block, row_pass.buffers.eta)
        loss = loss + evaluate_with_offsets(row_pass, start)
        add_float32_gradient(state)
        start = get_next_start(row_pass, start, stop)
    for k in range(K):
        sums = state.sums + k * state.scores.block_tile.tile.stride
        out[k * (d + 1)] = sums[d]
        memcpy(out + k * (d + 1) + 1, sums, d * 8)
    return sum_lanes(loss)
