# A multinomial Hessian that keeps a few sampled classes of each row.
#
# A row's Hessian in its scores is the sum over pairs of classes of
# p_a p_b (e_a - e_b)(e_a - e_b)'. A class is kept with a probability that follows the
# leverage of its pair with the row's best class, and gets a weight q that corrects for
# this. The sampled Hessian diag(q) - q q' / sum(q) is positive semi-definite and, like
# the exact one, ignores a shift of all the scores.


cdef enum:
    MAX_SAMPLE_CAPACITY = 64


cdef double MIN_CLASS_RATE = 8  # in a row that is kept; sparser samples drop whole rows


cdef struct ClassSample:  # see `datasets.class_sample.ClassSample`
    cnp.npy_uint16* classes  # `capacity` for each row
    float* weights
    cnp.npy_uint8* counts
    const double* rates
    const float* row_scales
    double label_floor
    intp capacity


cdef ClassSample describe_class_sample(sample):
    """Return the descriptor of the arrays in the Python `sample`."""
    classes, weights, counts, rates, row_scales, label_floor = sample
    assert 10 <= classes.shape[1] <= MAX_SAMPLE_CAPACITY and len(rates) <= 2**16
    return ClassSample(
        <cnp.npy_uint16*>get_data(classes), <float*>get_data(weights),
        <cnp.npy_uint8*>get_data(counts), get_data(rates),
        <float*>get_data(row_scales), label_floor, classes.shape[1],
    )


cdef inline vec compute_inclusion_probabilities(
    const ClassSample* sample, const RowBuffers* buffers, intp i, vec w, double* out
) noexcept nogil:
    """Return the probability of keeping each of LANES rows from `i`, of importance `w`.

    Write that of each class, given its row, to `out`. They sum to at most the capacity.
    """
    cdef intp k, stride = buffers.stride, n_classes = buffers.n_outputs + 1
    cdef const double* probability = buffers.probability + i
    cdef vec one = splat(1), best = splat(0), best_rate = splat(0), peak = splat(0)
    cdef vec p, rate, total = splat(0), others = splat(1e-300), scale, row_probability
    cdef vec capacity = splat(sample.capacity - 1)
    cdef bits is_over
    for k in range(n_classes):
        p = load_f64(probability + k * stride)
        best_rate = select_lanes(is_greater(p, best), splat(sample.rates[k]), best_rate)
        best = vec_max(p, best)
    for k in range(n_classes):
        p = load_f64(probability + k * stride)
        p = mask_lanes(is_greater(best, p) | is_greater(splat(0.75), p), p)
        rate = p * (splat(sample.rates[k]) + best_rate)
        total, peak, others = total + rate, vec_max(rate, peak), others + p
    rate = w * vec_max(peak, total / (others * splat(MIN_CLASS_RATE)))
    row_probability = select_lanes(is_greater(rate, one), one, rate)
    scale = w / (row_probability + splat(1e-300))
    for _ in range(40):
        total = splat(0)
        for k in range(n_classes):
            p = load_f64(probability + k * stride)
            rate = scale * (splat(sample.rates[k]) + best_rate)
            rate = p * vec_max(rate, splat(MIN_CLASS_RATE))
            rate = select_lanes(is_greater(rate, one), one, rate)
            store_f64(out + k * stride, rate)
            total = total + rate
        is_over = is_greater(total, capacity)
        if not sum_lanes(mask_lanes(is_over, one)):
            break
        rate = capacity / total
        scale = select_lanes(is_over, splat(0.9) * scale * rate * rate, scale)
    return row_probability


cdef inline double compute_uniform(intp row, double step) noexcept nogil:
    """Return a number from 0 to 1 for `row`, evenly spread by an irrational `step`."""
    cdef double position = (row + 1) * step
    return position - <intp>position


cdef void sample_classes(
    const ClassSample* sample, const RowBuffers* buffers, intp start, intp n_rows,
    double* row_probabilities,
) noexcept nogil:
    """Sample the `n_rows` rows from `start`, whose probabilities are in `buffers`.

    The sampling is systematic, from a position that depends on the row alone.
    The probabilities, the Hessian weights and `row_probabilities` are overwritten.
    """
    cdef intp i, k, e, count, stride = buffers.stride, n_classes = buffers.n_outputs + 1
    cdef double* inclusion = buffers.hessian_weight
    cdef cnp.npy_uint16* classes
    cdef float* q
    cdef double position, total
    cdef vec importance
    for i in range(n_rows if sample.label_floor else 0):
        k = <intp>buffers.y[i] * stride + i
        buffers.probability[k] = max(buffers.probability[k], sample.label_floor)
    for i from 0 <= i < n_rows by LANES:
        importance = load(sample.row_scales + start + i, min(n_rows - i, LANES))
        if buffers.weight != NULL:
            importance = importance * load_f64(buffers.weight + i)
        store_f64(
            row_probabilities + i,
            compute_inclusion_probabilities(
                sample, buffers, i, importance, inclusion + i
            ),
        )
    for i in range(n_rows):
        sample.counts[start + i] = count = 0
        if not compute_uniform(start + i, 0.4142135623730951) < row_probabilities[i]:
            continue
        classes = sample.classes + (start + i) * sample.capacity
        q = sample.weights + (start + i) * sample.capacity
        position, total = compute_uniform(start + i, 0.6180339887498949), 0
        for k in range(n_classes):  # without a branch, which would be mispredicted
            classes[count] = k
            position += inclusion[k * stride + i]
            count = <intp>min(sample.capacity - 1.0, position)
        if count < 2:
            continue
        for e in range(count):
            k = classes[e] * stride + i
            q[e] = buffers.probability[k] / max(inclusion[k], 1e-300)
            total += q[e]
        total *= 1 if buffers.weight == NULL else buffers.weight[i]
        for e in range(count):  # so that a pair's weight is unbiased
            q[e] *= total / row_probabilities[i]
        sample.counts[start + i] = count


cdef inline double sum_row_weights(const ClassSample* sample, intp row) noexcept nogil:
    """Return the sum of the weights of `row`, which is always positive."""
    cdef double total = 1e-300
    cdef intp e
    for e in range(sample.counts[row]):
        total += sample.weights[row * sample.capacity + e]
    return total


def sort_sample_by_class(sample):
    """Return the fields of `datasets.class_sample.ClassRows` for `sample`."""
    cdef ClassSample rows = describe_class_sample(sample)
    cdef intp i, e, n_rows = len(sample.counts), n_classes = len(sample.rates)
    cdef intp size = sample.counts.sum(dtype="p")
    indptr, indices = zeros(n_classes + 2, "p"), empty(size, "p")
    weights, fractions = empty((2, size), "f4")
    cdef intp* positions = <intp*>get_data(indptr) + 1
    cdef intp* out_indices = <intp*>get_data(indices)
    cdef float* out_weights = <float*>get_data(weights)
    cdef float* out_fractions = <float*>get_data(fractions)
    cdef intp position
    cdef double total
    with nogil:
        for i in range(n_rows):
            for e in range(i * rows.capacity, i * rows.capacity + rows.counts[i]):
                positions[rows.classes[e] + 1] += 1
        for e in range(n_classes):
            positions[e + 1] += positions[e]
        for i in range(n_rows):
            total = sum_row_weights(&rows, i)
            for e in range(i * rows.capacity, i * rows.capacity + rows.counts[i]):
                position = positions[rows.classes[e]]
                positions[rows.classes[e]] += 1
                out_indices[position], out_weights[position] = i, rows.weights[e]
                out_fractions[position] = rows.weights[e] / total
    return indptr[: n_classes + 1], indices, weights, fractions


def assemble_sampled_intercepts(sample):
    """Return the block of the Hessian of `sample` for the intercepts of all classes."""
    cdef ClassSample rows = describe_class_sample(sample)
    cdef intp i, a, b, n_rows = len(sample.counts), n_classes = len(sample.rates)
    result = zeros((n_classes, n_classes))
    cdef double* out = get_data(result)
    cdef const cnp.npy_uint16* classes
    cdef const float* q
    cdef double total, coupling
    with nogil:
        for i in range(n_rows):
            classes = rows.classes + i * rows.capacity
            q, total = rows.weights + i * rows.capacity, sum_row_weights(&rows, i)
            for a in range(rows.counts[i]):
                coupling = q[a] / total
                for b in range(a + 1, rows.counts[i]):
                    out[classes[a] * n_classes + classes[b]] -= coupling * q[b]
    result += result.T
    result.flat[:: n_classes + 1] = -result.sum(axis=1)
    return result
