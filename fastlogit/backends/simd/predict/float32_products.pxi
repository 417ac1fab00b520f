# A linear model's scores from float32 products, in the rows whose error is small.
#
# Each lane of a row's product sums terms that are at most |x| times the largest
# coefficient of their column. The totals of those bounds limit the rounding error.


cdef double UNIT_ROUNDOFF = 2.0**-24
cdef double MAX_SCORE_ERROR = 2e-5  # its standard deviation if no terms cancel
cdef double MAX_ROW_NORM = 1e37  # below it nothing overflows


cdef struct Float32Model:
    Float32Scores scores
    const double* intercept
    const double* coef
    fvec* scale  # the largest magnitude in each column of `scores.coef`
    double min_norm  # added to that of every row, to cover underflow
    double* errors  # of each row's scores
    double* row


cdef bint should_use_float32(
    const Matrix* X, intp K, intp n_rows, Output output
) noexcept nogil:
    """Return whether float32 products are faster, and precise enough for `output`."""
    if X.nonzeros.indices != NULL or X.n_dense < 16 * LANES or n_rows < 512:
        return False
    if X.is_float32:
        return K >= 4 and (output.is_float32 or output.kind == CLASS_INDEX)
    return K >= 8 and output.kind == CLASS_INDEX


cdef void init_float32_model(
    Float32Model* model, const Block* block, const double* intercept,
    const double* coef, intp K, int kind, Arena* arena,
) noexcept nogil:
    """Allocate `model` for K rows of `coef`.

    Where `kind` depends only on differences of scores, each column is centred.
    """
    cdef intp j, k, d = block.X.n_dense
    cdef double* low = allocate_doubles(arena, 2 * d)
    cdef double* high = low + d
    cdef double midpoint
    model.intercept, model.coef, model.min_norm = intercept, coef, 1e-25
    model.scale = <fvec*>allocate(arena, 4 * d + sizeof(fvec))
    model.errors = allocate_doubles(arena, block.capacity)
    model.row = allocate_doubles(arena, d)
    if arena.failed:
        return
    memcpy(low, coef, d * 8)
    memcpy(high, coef, d * 8)
    for k in range(1, K):
        for j in range(d):
            low[j] = min(low[j], coef[k * d + j])
            high[j] = max(high[j], coef[k * d + j])
    for j in range(d):
        midpoint = 0 if kind in (SCORE, EXPONENTIAL) else (low[j] + high[j]) / 2
        high[j] = max(high[j] - midpoint, midpoint - low[j]) + 1e-30
        (<float*>model.scale)[j], low[j] = high[j], midpoint
        model.min_norm += 1e-37 * high[j]
    init_float32_scores(&model.scores, block, coef, d, K, low, arena)


cdef void estimate_score_errors(Float32Model* model, bint is_worst_case) noexcept nogil:
    """Set `model.errors` to a bound if `is_worst_case`, else to a standard deviation.

    A row that may overflow gets NaN.
    """
    cdef const Tile* tile = &model.scores.block_tile.tile
    cdef intp i, j, length = model.scores.length
    cdef double norm, n_roundings = min(length, FLOAT32_DEPTH) + 8
    cdef double error_per_norm = UNIT_ROUNDOFF * (
        n_roundings if is_worst_case else sqrt(n_roundings / 8)
    )
    cdef const fvec* x
    cdef fvec even, odd
    for i in range(tile.n_rows):
        x = <fvec*>(<float*>tile.data + i * tile.stride)
        even, odd = abs_f32(x[length - 1]) * model.scale[length - 1], splat_f32(0)
        for j in range(0, length - 1, 2):
            even = even + abs_f32(x[j]) * model.scale[j]
            odd = odd + abs_f32(x[j + 1]) * model.scale[j + 1]
        even = even + odd
        norm = sum_lanes_f32(even if is_worst_case else even * even)
        norm = model.min_norm + (norm if is_worst_case else sqrt(norm))
        model.errors[i] = error_per_norm * norm if norm < MAX_ROW_NORM else NAN


cdef void flag_close_classes(
    const double* eta, intp K, const Block* block, double* errors
) noexcept nogil:
    """Replace `errors` by 0 where they cannot change the best class, and else by 1."""
    cdef intp i, k, stride = block.capacity
    cdef vec threshold, n_dominated
    for i from 0 <= i < block.n_rows by LANES:
        threshold, n_dominated = load_f64(eta + i), splat(0)
        for k in range(1, K):
            threshold = vec_max(load_f64(eta + k * stride + i), threshold)
        threshold = threshold - splat(2) * load_f64(errors + i)
        for k in range(K):
            n_dominated = n_dominated + mask_lanes(
                is_greater(threshold, load_f64(eta + k * stride + i)), splat(1)
            )
        store_f64(
            errors + i, mask_lanes(~is_equal(n_dominated, splat(K - 1)), splat(1))
        )


cdef intp compute_checked_scores(
    Float32Model* model, Block* block, int kind, double* eta
) noexcept nogil:
    """Write the scores of `block` to `eta`, accurately enough for the output `kind`.

    Return the number of rows that had to be repeated in float64.
    """
    cdef intp i, k, n_repeated = 0, K = model.scores.n_outputs, d = block.X.n_dense
    fill_intercepts(block, model.intercept, 1, K, eta)
    add_float32_scores(&model.scores, block, eta)
    estimate_score_errors(model, kind == CLASS_INDEX)
    if kind == CLASS_INDEX:
        flag_close_classes(eta, K, block, model.errors)
    for i in range(block.n_rows):
        if not model.errors[i] <= MAX_SCORE_ERROR:
            n_repeated += 1
            copy_row(block, i, model.row)
            for k in range(K):
                eta[k * block.capacity + i] = (
                    model.intercept[k] + compute_dot(model.coef + k * d, model.row, d)
                )
    return n_repeated


cdef intp predict_in_float32(
    const Matrix* X, cnp.ndarray intercept, cnp.ndarray coef, const Support* support,
    Output output, intp start, intp stop,
) except -1:
    """Write the predictions from row `start`, and return the row that it stopped at.

    It stops early once float64 would be faster, or at a block with an invalid value.
    """
    cdef Scratch scratch = Scratch.__new__(Scratch)
    cdef intp K = cnp.PyArray_SIZE(intercept), first = start, n_repeated = 0
    cdef const double* intercept_data = get_data(intercept)
    cdef const double* coef_data = get_data(coef)
    cdef Float32Model model
    cdef Block block
    init_block(&block, X, NULL, stop - start, &scratch.arena, K, True)
    cdef double* eta = allocate_doubles(&scratch.arena, 2 * K * block.capacity)
    scratch.check_status()
    with nogil:
        init_float32_model(
            &model, &block, intercept_data, coef_data, K, output.kind, &scratch.arena
        )
        while start < stop and not scratch.arena.failed:
            read_block(&block, start, stop)
            n_repeated += compute_checked_scores(&model, &block, output.kind, eta)
            if not write_predictions(&block, eta, K, start, output):
                break
            if support != NULL and not is_block_in_support(&block, support[0]):
                break
            start += block.n_rows
            if 4 * n_repeated > start - first:
                break
    scratch.check_status()
    return start
