# X'WX during a pass: which rows enter it, with what weights, for which class pairs.
# `protocol.Sketch` documents the options.


cdef struct GramAccumulator:
    Tile tile
    Tile pair_tile  # multinomial: `tile`, weighted for one pair of classes
    double* sqrt_probabilities  # multinomial: of the tile's rows, per class; else NULL
    double* sums
    intp n_grams
    double row_fraction
    double cutoff  # probabilities below it count as 0
    bint pearson
    double* scale
    double* inverse_scale
    const double* rates  # for importance sampling; NULL to sample runs of rows
    double* norm_weights  # padded: the weights of the squared columns in a row's norm
    intp* rows  # the selected rows of the block
    double* factors  # the square roots of their weights
    const Matrix* X
    intp* tile_rows  # sparse X: the indices in X of the tile's rows; else NULL
    double* cross  # sparse X: this and `out` are those of `add_nonzero_products`
    double* out


cdef void init_gram_accumulator(
    GramAccumulator* gram, const RowPass* row_pass, const double* scale,
    const double* rates, bint use_float32, Arena* arena,
) noexcept nogil:
    """Allocate `gram` for the exact X'WX of `row_pass`.

    `scale` standardises the columns, and `rates` enables importance sampling. Each may
    be NULL.
    """
    cdef const Block* block = &row_pass.block
    cdef intp j, d = block.X.n_dense, n = row_pass.n_hessian_weights
    gram.X, gram.tile_rows = block.X, NULL
    use_float32 &= gram.X.nonzeros.indices == NULL
    init_tile(&gram.tile, d + 1, use_float32, arena)
    gram.tile.signals = row_pass.signals
    gram.n_grams = max(n * (n - 1) // 2, 1)
    gram.rates = rates
    gram.sqrt_probabilities = NULL
    gram.row_fraction, gram.cutoff, gram.pearson = 1, 0, False
    if row_pass.problem.family == MULTINOMIAL:
        init_tile(&gram.pair_tile, d + 1, use_float32, arena)
        gram.pair_tile.signals = row_pass.signals
        gram.sqrt_probabilities = allocate_doubles(arena, n * gram.tile.capacity)
    gram.sums = allocate_doubles(arena, gram.n_grams * get_gram_size(&gram.tile))
    gram.scale = allocate_doubles(arena, block.padded_width)
    gram.inverse_scale = allocate_doubles(arena, block.padded_width)
    gram.norm_weights = allocate_doubles(arena, get_padded_size(block, 1))
    gram.rows = <intp*>allocate(arena, block.capacity * sizeof(intp))
    gram.factors = allocate_doubles(arena, block.capacity)
    cdef double* squares = allocate_doubles(arena, gram.X.n_columns + 1)
    if gram.X.nonzeros.indices != NULL:
        gram.tile_rows = <intp*>allocate(arena, gram.tile.capacity * sizeof(intp))
        gram.cross = allocate_doubles(arena, gram.n_grams * get_cross_size(gram))
    if arena.failed:
        return
    for j in range(d):
        gram.scale[j] = scale[get_column_index(gram.X, j)] if scale != NULL else 1
        gram.inverse_scale[j] = 1 / gram.scale[j]
    gram.scale[d] = gram.inverse_scale[d] = squares[0] = 1
    for j in range(gram.X.n_columns if rates != NULL else 0):
        squares[1 + j] = scale[j] * scale[j] if scale != NULL else 1
    pad_parameters(block, squares, 1, gram.norm_weights)


cdef inline intp get_cross_size(const GramAccumulator* gram) noexcept nogil:
    """Return the number of doubles in the sparse-dense products of one Gram matrix."""
    return (gram.X.n_columns + 1) * gram.tile.stride


cdef inline void add_to_gram(
    GramAccumulator* gram, const Tile* tile, intp k, const char* prefetch_start,
    intp n_bytes,
) noexcept nogil:
    """Add the rows of `tile`, and their nonzeros, to Gram matrix `k`."""
    cdef intp size = gram.X.n_columns + 1
    add_tile_gram(tile, gram.sums + k * get_gram_size(tile), prefetch_start, n_bytes)
    if gram.tile_rows != NULL:
        add_nonzero_products(
            gram.X, tile, gram.tile_rows, gram.cross + k * get_cross_size(gram),
            gram.out + k * size * size,
        )


cdef void flush_tile(
    GramAccumulator* gram, intp n_classes, const char* prefetch_start=NULL,
    intp n_bytes=0,
) noexcept nogil:
    """Add the tile to every Gram matrix of `gram`, and empty it."""
    cdef intp a, b, k = 0, n = gram.tile.capacity
    if gram.sqrt_probabilities == NULL:
        add_to_gram(gram, &gram.tile, 0, prefetch_start, n_bytes)
    else:
        for a in range(n_classes):
            for b in range(a + 1, n_classes):
                scale_tile_rows(
                    &gram.tile, gram.sqrt_probabilities + a * n,
                    gram.sqrt_probabilities + b * n, &gram.pair_tile,
                )
                add_to_gram(gram, &gram.pair_tile, k, NULL, 0)
                k += 1
    gram.tile.n_rows = 0


cdef inline double hash_to_uniform(intp key) noexcept nogil:
    """Return `key` times the golden ratio modulo 1, a value in (0, 1)."""
    return (<unsigned int>key * 2654435769U + 0.5) * (1 / 4294967296.0)


cdef intp sample_row_runs(
    GramAccumulator* gram, const RowPass* row_pass, intp start
) noexcept nogil:
    """Select each run of 16 rows with probability `gram.row_fraction`.

    Return the count.
    """
    cdef intp i, run, count = 0, stop = start + row_pass.block.n_rows
    cdef intp* rows = gram.rows
    cdef double* factors = gram.factors
    cdef double sampling_weight = 1 / gram.row_fraction
    for run in range(start // 16, (stop + 15) // 16):
        if gram.row_fraction > hash_to_uniform(run):
            for i in range(max(16 * run, start), min(16 * run + 16, stop)):
                rows[count], factors[count] = i - start, sampling_weight
                count += 1
    return count


cdef intp sample_by_importance(
    GramAccumulator* gram, RowPass* row_pass, intp start
) noexcept nogil:
    """Select each row with its probability under `gram.rates`; return the count."""
    cdef const RowBuffers* buffers = &row_pass.buffers
    cdef double* probability = row_pass.buffer
    cdef intp* rows = gram.rows
    cdef intp i, k, count = 0
    cdef vec rate
    compute_eta(&row_pass.block, gram.norm_weights, 1, probability, True)
    for i from 0 <= i < buffers.n_padded_rows by LANES:
        rate = splat(0)
        for k in range(row_pass.n_hessian_weights):
            rate = rate + splat(gram.rates[k]) * load_f64(
                buffers.hessian_weight + k * buffers.stride + i
            )
        store_f64(probability + i, load_f64(probability + i) * rate)
    for i in range(row_pass.block.n_rows):
        rows[count] = i
        count += probability[i] > hash_to_uniform(start + i)
    for k in range(count):
        gram.factors[k] = 1 / min(probability[rows[k]], 1)
    return count


cdef intp select_rows(
    GramAccumulator* gram, RowPass* row_pass, intp start
) noexcept nogil:
    """Fill `gram.rows` and `gram.factors` for the block at row `start`.

    Return the count.
    """
    cdef const double* weight = row_pass.buffers.weight
    cdef const double* hessian_weight = row_pass.buffers.hessian_weight
    cdef double* factors = gram.factors
    cdef intp* rows = gram.rows
    cdef intp i, k, count = row_pass.block.n_rows
    if (
        gram.rates == NULL and gram.row_fraction == 1
        and gram.sqrt_probabilities == NULL and not gram.cutoff
    ):
        for k in range(count):  # the exact case, in one vectorised loop
            rows[k], factors[k] = k, sqrt(hessian_weight[k])
        return count
    if gram.rates == NULL:
        count = sample_row_runs(gram, row_pass, start)
    else:
        count = sample_by_importance(gram, row_pass, start)
    if gram.sqrt_probabilities == NULL:
        for k in range(count):
            factors[k] *= hessian_weight[rows[k]]
        for k in range(count if gram.cutoff else 0):
            i = rows[k]
            if hessian_weight[i] < gram.cutoff * (weight[i] if weight != NULL else 1):
                factors[k] = 0
    elif weight != NULL:
        for k in range(count):
            factors[k] *= weight[rows[k]]
    for k in range(count):
        factors[k] = sqrt(factors[k])
    return count


cdef void add_block_to_gram(
    GramAccumulator* gram, RowPass* row_pass, intp start
) noexcept nogil:
    """Add the selected rows of the block at row `start` to `gram`."""
    cdef const RowBuffers* buffers = &row_pass.buffers
    cdef intp k, t, n_done = 0, count = select_rows(gram, row_pass, start)
    cdef Tile* tile = &gram.tile
    cdef const Matrix* X = row_pass.block.X
    cdef const char* prefetch_start
    cdef intp n_bytes
    cdef RowSelection selection
    cdef double p
    while n_done < count:
        selection = RowSelection(
            min(count - n_done, tile.capacity - tile.n_rows),
            gram.rows + n_done,
            gram.factors + n_done,
        )
        for k in range(
            row_pass.n_hessian_weights if gram.sqrt_probabilities != NULL else 0
        ):
            for t in range(selection.count):
                p = buffers.probability[k * buffers.stride + selection.rows[t]]
                gram.sqrt_probabilities[k * tile.capacity + tile.n_rows + t] = (
                    sqrt(p) * (p >= gram.cutoff)
                )
        for t in range(selection.count if gram.tile_rows != NULL else 0):
            gram.tile_rows[tile.n_rows + t] = get_row_index(
                &row_pass.block, selection.rows[t]
            )
        pack_tile(tile, &row_pass.block, selection, row_pass.block.centre, gram.scale)
        n_done += selection.count
        if tile.n_rows == tile.capacity:
            prefetch_start = (
                X.data + (start + n_done + row_pass.block.capacity) * X.row_stride
            )
            n_bytes = tile.capacity * X.row_stride if row_pass.gram_prefetches else 0
            flush_tile(gram, row_pass.n_hessian_weights, prefetch_start, n_bytes)
