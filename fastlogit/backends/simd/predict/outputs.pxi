# From a block's scores to the requested kind of prediction.


cdef struct Output:
    int kind  # SCORE, PROBABILITY, LOG_PROBABILITY, CLASS_INDEX or EXPONENTIAL
    char* data  # row-major
    bint is_float32


cdef inline Output describe_output(int kind, cnp.ndarray out) noexcept:
    """Return the descriptor of the array `out` for predictions of the given `kind`."""
    return Output(kind, cnp.PyArray_BYTES(out), cnp.PyArray_TYPE(out) == cnp.NPY_FLOAT)


cdef void compute_binary_probabilities(
    double* scores, intp count, intp stride, bint use_log
) noexcept nogil:
    """Turn one row of log odds into two rows of (log) probabilities, in place."""
    cdef vec eta, e, p_max, p_min
    cdef intp i
    for i from 0 <= i < count by LANES:
        eta = load_f64(scores + i)
        e = vec_exp_finite(-vec_abs(eta))
        if use_log:
            p_max = -vec_log1p(e)
            p_min = p_max - vec_abs(eta)
        else:
            p_max = splat(1) / (splat(1) + e)
            p_min = e * p_max
        store_f64(scores + i, select_lanes(is_greater(eta, splat(0)), p_min, p_max))
        store_f64(
            scores + stride + i, select_lanes(is_greater(eta, splat(0)), p_max, p_min)
        )


cdef void compute_softmax(
    double* scores, intp n_classes, intp count, intp stride, bint use_log
) noexcept nogil:
    """Turn `n_classes` rows of `count` `scores` into (log) probabilities, in place.

    `scores` must have `n_classes` more rows as workspace.
    """
    cdef double* e = scores + n_classes * stride
    cdef vec max_score, norm
    cdef intp i, k, index
    for i from 0 <= i < count by LANES:
        max_score = load_f64(scores + i)
        for k in range(1, n_classes):
            max_score = vec_max(load_f64(scores + k * stride + i), max_score)
        for k in range(n_classes):
            add_to(scores + k * stride + i, -max_score)
    exponentiate_scores(scores, n_classes, count, stride, e)
    for i from 0 <= i < count by LANES:
        norm = sum_all_but_max(e + i, n_classes, stride)
        norm = vec_log1p(norm) if use_log else splat(1) / (splat(1) + norm)
        for k in range(n_classes):
            index = k * stride + i
            if use_log:
                add_to(scores + index, -norm)
            else:
                store_f64(scores + index, load_f64(e + index) * norm)


cdef inline void write_transposed(
    double* values, intp n_columns, intp count, intp stride, real* out
) noexcept nogil:
    """Write `values`, which has a row per column, to the row-major `out`.

    For float32 output, `values` must have `n_columns` more rows as workspace.
    """
    cdef double* workspace = values + n_columns * stride
    cdef intp i
    if n_columns == 1:
        for i in range(count):
            out[i] = values[i]
    elif n_columns == 2:
        for i in range(count):
            out[2 * i], out[2 * i + 1] = values[i], values[stride + i]
    elif real is double:
        transpose_matrix(values, stride, n_columns, count, out, n_columns)
    else:
        transpose_matrix(values, stride, n_columns, count, workspace, n_columns)
        for i in range(count * n_columns):
            out[i] = workspace[i]


cdef void write_classes(
    double* scores, intp n_scores, intp count, intp stride, intp* out
) noexcept nogil:
    """Write the index of each row's maximum score to `out`; one score is a log odds."""
    cdef intp i, k
    cdef vec max_score, argmax, score
    if n_scores == 1:
        for i in range(count):
            out[i] = scores[i] > 0
        return
    for i from 0 <= i < count by LANES:
        max_score, argmax = load_f64(scores + i), splat(0)
        for k in range(1, n_scores):
            score = load_f64(scores + k * stride + i)
            max_score, argmax = (
                vec_max(score, max_score),
                select_lanes(is_greater(score, max_score), splat(k), argmax)
            )
        store_f64(scores + i, argmax)
    for i in range(count):
        out[i] = <int>scores[i]


cdef bint exponentiate_in_place(double* scores, intp count) noexcept nogil:
    """Set scores = e^scores. Return False if a score exceeds MAX_EXPONENT."""
    cdef vec score, maximum = splat(0)
    cdef intp i
    for i from 0 <= i < count by LANES:
        score = load(scores + i, min(count - i, LANES))
        maximum = vec_max(score, maximum)
        store_f64(scores + i, vec_exp_finite(score))
    return max_lanes(maximum) <= MAX_EXPONENT


cdef bint write_predictions(
    const Block* block, double* scores, intp n_scores, intp start, Output out
) noexcept nogil:
    """Write the predictions for `scores` to `out` from row `start`.

    Two classes have one score. Return False if a score is not finite, or too large for
    EXPONENTIAL.
    """
    cdef intp k, n = n_scores, count = block.n_rows, stride = block.capacity
    if not is_all_finite(scores, count, n_scores, stride):
        return False
    if out.kind == CLASS_INDEX:
        write_classes(scores, n_scores, count, stride, <intp*>out.data + start)
        return True
    if out.kind == EXPONENTIAL:
        for k in range(n_scores):
            if not exponentiate_in_place(scores + k * stride, count):
                return False
    elif out.kind != SCORE and n_scores == 1:
        compute_binary_probabilities(scores, count, stride, out.kind == LOG_PROBABILITY)
        n = 2
    elif out.kind != SCORE:
        compute_softmax(scores, n, count, stride, out.kind == LOG_PROBABILITY)
    if out.is_float32:
        write_transposed(scores, n, count, stride, <float*>out.data + start * n)
    else:
        write_transposed(scores, n, count, stride, <double*>out.data + start * n)
    return True
