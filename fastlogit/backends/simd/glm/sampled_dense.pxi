# Products with the Hessian of a `ClassSample` on dense X, one row at a time in float32.


cdef inline void compute_class_scores(
    const fvec* x, const fvec* vectors, intp length, const cnp.npy_uint16* classes,
    double* scores, int COUNT,
) noexcept nogil:
    """Set four `scores`: the products of `x` with COUNT rows `classes` of `vectors`."""
    cdef const fvec* rows[4]
    cdef fvec sums[4]
    cdef intp j
    cdef int a
    for a in range(4):
        rows[a] = vectors + classes[min(a, COUNT - 1)] * length
        sums[a], scores[a] = splat_f32(0), 0
    for j in range(length):
        for a in range(COUNT):
            sums[a] = sums[a] + x[j] * rows[a][j]
    add_lane_sums_f32(scores, sums)


cdef inline void add_to_classes(
    const fvec* x, fvec* sums, intp length, const cnp.npy_uint16* classes,
    const double* factors, int COUNT,
) noexcept nogil:
    """Add `factors` times `x` to COUNT distinct rows `classes` of `sums`."""
    cdef fvec* rows[4]
    cdef fvec splats[4]
    cdef fvec value
    cdef intp j
    cdef int a
    for a in range(COUNT):
        rows[a], splats[a] = sums + classes[a] * length, splat_f32(factors[a])
    for j in range(length):
        value = x[j]
        for a in range(COUNT):
            rows[a][j] = rows[a][j] + splats[a] * value


cdef void add_sampled_row(
    const ClassSample* sample, intp row, const fvec* x, const fvec* vectors,
    intp length, fvec* sums, double* squares,
) noexcept nogil:
    """Add the Hessian of `row`, whose values are `x`, times `vectors` to `sums`.

    If `vectors` is NULL, add `x` under each class's diagonal weight instead, and to
    `squares` its squared norm under that weight.
    """
    cdef const cnp.npy_uint16* classes = sample.classes + row * sample.capacity
    cdef const float* q = sample.weights + row * sample.capacity
    cdef intp e, count = sample.counts[row]
    cdef double factors[MAX_SAMPLE_CAPACITY + 4]
    cdef double total = sum_row_weights(sample, row), mean = 0, norm
    cdef cnp.npy_uint16 first = 0
    if vectors == NULL:
        compute_class_scores(x, x, length, &first, factors, 1)
        norm = factors[0]
        for e in range(count):
            factors[e] = q[e] * (1 - q[e] / total)
            squares[classes[e]] += factors[e] * norm
    else:
        for e in range(0, count, 4):
            if count - e >= 4:
                compute_class_scores(x, vectors, length, classes + e, factors + e, 4)
            elif count - e == 3:
                compute_class_scores(x, vectors, length, classes + e, factors + e, 3)
            elif count - e == 2:
                compute_class_scores(x, vectors, length, classes + e, factors + e, 2)
            else:
                compute_class_scores(x, vectors, length, classes + e, factors + e, 1)
        for e in range(count):
            mean += q[e] * factors[e]
        mean /= total
        for e in range(count):
            factors[e] = q[e] * (factors[e] - mean)
    for e in range(0, count - 1, 2):
        add_to_classes(x, sums, length, classes + e, factors + e, 2)
    if count % 2:
        add_to_classes(x, sums, length, classes + count - 1, factors + count - 1, 1)


cdef void sum_sampled_rows(
    const ClassSample* sample, const Problem* problem, const double* vector,
    intp start, intp stop, double* out, Arena* arena, SignalMonitor* signals,
) noexcept nogil:
    """Write the sum of `add_sampled_row` over rows `start` to `stop` to `out`.

    `vector` and `out` have a row for each class. The squares follow those of `out`.
    """
    cdef Matrix X = problem.X
    cdef intp i, j, k, n_rows = 0, d = X.n_dense, n_classes = problem.n_outputs + 1
    cdef intp* rows = <intp*>allocate(arena, 2 * (stop - start) * sizeof(intp))
    cdef intp* row_indices = rows + (stop - start)
    # Columns and bases are read in long runs, but stored rows can be skipped.
    cdef bint skips_rows = X.data != NULL and X.basis.source == NULL
    cdef intp first = 0 if skips_rows else start
    cdef Block block
    cdef BlockTile block_tile
    for i in range(start, start if arena.failed else stop):
        rows[n_rows] = i
        row_indices[n_rows] = i if X.row_indices == NULL else X.row_indices[i]
        n_rows += sample.counts[i] > 0 or not skips_rows
    if skips_rows:
        X.row_indices = row_indices
    init_block(&block, &X, problem.centre, stop - start, arena, 1, True)
    if arena.failed:
        return
    block.max_rows = 4 if X.data != NULL else block.capacity  # to stay in L1
    init_block_tile(&block_tile, &block, arena, True)
    cdef intp stride = block_tile.tile.stride, length = d // (2 * LANES) + 1
    cdef intp width = 2 * LANES * length, position = 0
    cdef float* sums = <float*>allocate(arena, 2 * n_classes * width * 4)
    cdef float* vectors = sums + n_classes * width if vector != NULL else NULL
    if arena.failed:
        return
    for k in range(n_classes if vector != NULL else 0):
        vectors[k * width + d] = vector[k * (d + 1)]
        for j in range(d):
            vectors[k * width + j] = vector[k * (d + 1) + 1 + j]
    memset(out + n_classes * (d + 1), 0, n_classes * 8)
    while position < n_rows and not poll_signals(signals, 8 * sample.capacity * d):
        read_block(&block, first + position, first + n_rows)
        pack_block(&block_tile, &block)
        for i in range(block.n_rows):
            add_sampled_row(
                sample, rows[position + i],
                <fvec*>(<float*>block_tile.tile.data + i * stride), <fvec*>vectors,
                length, <fvec*>sums, out + n_classes * (d + 1),
            )
        position += block.n_rows
    for k in range(n_classes):
        out[k * (d + 1)] = sums[k * width + d]
        for j in range(d):
            out[k * (d + 1) + 1 + j] = sums[k * width + j]
