# Many scores of few columns, or of sparse rows. Vectors run along a row of the result,
# which is written directly from the registers.


cdef struct ManyScores:
    intp n_scores
    intp n_vectors  # per row of the result; the last overlaps the previous one
    double* coef  # a row for each column, then the intercepts
    const Block* block
    BlockTile block_tile


cdef inline bint should_use_many_scores(
    const Matrix* X, intp n_scores, intp n_rows
) noexcept nogil:
    """Return whether packing `X` costs less than transposing its scores."""
    cdef intp max_columns = min(64, n_scores if X.data == NULL else 3 * n_scores)
    if X.nonzeros.indices != NULL:
        return n_scores >= 8 and X.n_dense == 0 and n_rows >= 4 * X.n_columns
    return n_scores >= 8 and X.n_dense <= max_columns and n_rows >= 16


cdef void init_many_scores(
    ManyScores* model, const Block* block, const double* intercept, const double* coef,
    intp n_scores, Arena* arena,
) noexcept nogil:
    """Allocate `model`, and transpose `coef` and `intercept` into it."""
    cdef intp j, k, lane, d = block.X.n_columns, stride = round_up(n_scores, LANES)
    model.block, model.n_scores, model.n_vectors = block, n_scores, stride // LANES
    model.coef = allocate_doubles(arena, (d + 1) * stride)
    init_block_tile(&model.block_tile, block, arena)
    for lane in range(0 if arena.failed else stride):
        k = lane if lane < stride - LANES else lane - stride + n_scores
        for j in range(d):
            model.coef[j * stride + lane] = coef[k * d + j]
        model.coef[d * stride + lane] = intercept[k]


cdef inline void compute_sparse_scores(
    const ManyScores* model, intp row, intp first, vec* scores, int WIDTH
) noexcept nogil:
    """Set WIDTH vectors of `scores`, from vector `first`, for one sparse `row`."""
    cdef const Nonzeros* nonzeros = &model.block.X.nonzeros
    cdef const vec* coef = <const vec*>model.coef + first
    cdef Span span = get_row_span(nonzeros, model.block.first_row + row)
    cdef intp j, t
    cdef int b
    for b in range(WIDTH):
        scores[b] = coef[model.block.X.n_columns * model.n_vectors + b]
    for t in range(span.start, span.end):
        j = nonzeros.indices[t] * model.n_vectors
        for b in range(WIDTH if j >= 0 else 0):
            scores[b] = scores[b] + splat(get_nonzero(nonzeros, t)) * coef[j + b]


cdef inline vec write_score_microtile(
    const ManyScores* model, intp row, intp first, real* out, bint EXPONENTIATE,
    int WIDTH,
) noexcept nogil:
    """Write four rows by WIDTH vectors of `out`. Return NaN in lanes that are invalid.

    Rows past the end of the block are written to its last row, before that row itself.
    """
    cdef const Tile* tile = &model.block_tile.tile
    cdef intp index, n_scores = model.n_scores, last = model.block.n_rows - 1
    cdef vec score, nan_flags = splat(0)
    cdef vec scores[12]
    cdef int a, b
    if model.block.X.nonzeros.indices != NULL:
        for a in range(4):
            compute_sparse_scores(
                model, min(row + a, last), first, scores + 3 * a, WIDTH
            )
    else:
        sum_outer_products(
            <const vec*>(<double*>tile.data + row * tile.stride), tile.stride,
            <const vec*>model.coef + first, 1, model.n_vectors, tile.n_columns, scores,
            WIDTH, 4,
        )
    for a in range(3, -1, -1):
        for b in range(WIDTH):
            score = scores[3 * a + b]
            nan_flags = flag_non_finite(nan_flags, score)
            if EXPONENTIATE:
                nan_flags = as_vec(
                    as_bits(nan_flags) | is_greater(score, splat(MAX_EXPONENT))
                )
            index = (
                min(row + a, last) * n_scores
                + min((first + b) * LANES, n_scores - LANES)
            )
            store(out + index, vec_exp_finite(score) if EXPONENTIATE else score)
    return nan_flags


cdef inline bint write_score_microtiles(
    const ManyScores* model, real* out, bint EXPONENTIATE
) noexcept nogil:
    """Write the block's scores to `out`. Return whether all are valid."""
    cdef intp row, first
    cdef vec nan_flags = splat(0)
    for row in range(0, model.block.n_rows, 4):
        for first in range(0, model.n_vectors, 3):
            if model.n_vectors - first >= 3:
                nan_flags = (
                    nan_flags
                    + write_score_microtile(model, row, first, out, EXPONENTIATE, 3)
                )
            elif model.n_vectors - first == 2:
                nan_flags = (
                    nan_flags
                    + write_score_microtile(model, row, first, out, EXPONENTIATE, 2)
                )
            else:
                nan_flags = (
                    nan_flags
                    + write_score_microtile(model, row, first, out, EXPONENTIATE, 1)
                )
    return sum_lanes(nan_flags) == 0


cdef bint write_many_scores(
    const ManyScores* model, real* out, bint exponentiate
) noexcept nogil:
    """Write the block's scores, or their exponentials, to `out`.

    Return whether valid.
    """
    return (
        write_score_microtiles(model, out, True)
        if exponentiate
        else write_score_microtiles(model, out, False)
    )


cdef predict_many_scores(
    const Matrix* X, cnp.ndarray intercept, cnp.ndarray coef, Output out, intp start,
    intp stop,
):
    """Compute `predict` for SCORE or EXPONENTIAL, with no offset or support."""
    cdef Scratch scratch = Scratch.__new__(Scratch)
    cdef intp K = cnp.PyArray_SIZE(intercept)
    cdef bint is_finite = True, exponentiate = out.kind == EXPONENTIAL
    cdef ManyScores model
    cdef Block block
    init_block(&block, X, NULL, stop - start, &scratch.arena, K)
    scratch.check_status()
    init_many_scores(
        &model, &block, get_data(intercept), get_data(coef), K, &scratch.arena
    )
    scratch.check_status()
    with nogil:
        while is_finite and start < stop:
            read_block(&block, start, stop)
            if X.nonzeros.indices == NULL:
                pack_block(&model.block_tile, &block)
            if out.is_float32:
                is_finite = write_many_scores(
                    &model, <float*>out.data + start * K, exponentiate
                )
            else:
                is_finite = write_many_scores(
                    &model, <double*>out.data + start * K, exponentiate
                )
            start += block.n_rows
    return is_finite
