# Class weights, means and diagonal scatter of a CSR matrix. Only `values` are read, so
# X must have no dense or indicator columns.


cdef struct NonzeroMoments:  # of one column's nonzeros in one class
    double shift  # the first of them, which is subtracted from all
    double weight
    double sum
    double squares


cdef inline double add_row_moments(
    NonzeroMoments* accumulators, const Nonzeros* nonzeros, const Column* weights,
    intp row,
) noexcept nogil:
    """Add the nonzeros of `row` to their columns' `accumulators`.

    Return the row's weight.
    """
    cdef Span span = get_row_span(nonzeros, row)
    cdef NonzeroMoments* moments
    cdef double x, weight = 1
    cdef intp t
    if weights.data != NULL:
        copy_column(weights, NULL, row, 1, &weight)
    for t in range(span.start, span.end):
        moments, x = &accumulators[nonzeros.indices[t]], get_nonzero(nonzeros, t)
        moments.shift = x if moments.weight == 0 else moments.shift
        x -= moments.shift
        moments.weight += weight
        moments.sum += weight * x
        moments.squares += weight * x * x
    return weight


cdef void finalise_sparse_moments(
    const NonzeroMoments* accumulators, intp d, double weight, double* means,
    double* scatter,
) noexcept nogil:
    """Write the `means` and `scatter` of `d` columns, including their implicit zeros.

    `weight` is the total weight of the class.
    """
    cdef double shifted_mean, mean, divisor = weight or 1
    cdef NonzeroMoments moments
    cdef intp j
    for j in range(d):
        moments = accumulators[j]
        shifted_mean = moments.sum / (moments.weight if moments.weight > 0 else 1)
        mean = moments.shift + shifted_mean
        means[j] = moments.weight / divisor * mean
        scatter[j] = moments.squares - shifted_mean * moments.sum
        scatter[j] += (weight - moments.weight) * means[j] * mean


cdef compute_sparse_moments(
    const Matrix* X, Column classes, Column weights, intp n_classes, intp start,
    intp stop, Scratch scratch,
):
    """Return `compute_moments` in DIAGONAL form for a CSR matrix `X`.

    If the accumulators of all classes would not stay in cache, the rows are sorted by
    class and one class is processed at a time.
    """
    cdef intp i, k, t = 0, d = X.n_columns, n = stop - start
    cdef bint by_class = n_classes * d > 20_000
    cdef intp n_sorted = n * by_class, class_stride = 0 if by_class else d
    cdef Arena* arena = &scratch.arena
    cdef NonzeroMoments* accumulators = <NonzeroMoments*>allocate(
        arena, max(n_classes * class_stride, d) * sizeof(NonzeroMoments)
    )
    cdef intp* rows = <intp*>allocate(arena, (n_sorted + n_classes + 1) * sizeof(intp))
    cdef double* labels = allocate_doubles(arena, n_sorted + 1)
    scratch.check_status()
    result = zeros(n_classes), empty((n_classes, d)), empty((n_classes, d))
    cdef double* totals = get_data(result[0])
    cdef double* means = get_data(result[1])
    cdef double* scatter = get_data(result[2])
    cdef intp* ends = rows + n_sorted
    with nogil:
        copy_column(&classes, NULL, start, n_sorted, labels)
        sort_by_class(labels, n_sorted, n_classes, ends, rows)
        for i in range(start + n_sorted, stop):
            copy_column(&classes, NULL, i, 1, labels)
            k = <intp>labels[0]
            totals[k] += add_row_moments(accumulators + k * d, &X.nonzeros, &weights, i)
        for k in range(n_classes):
            while t < ends[k]:
                prefetch_nonzeros(&X.nonzeros, start + rows[min(t + 2, n - 1)])
                totals[k] += add_row_moments(
                    accumulators, &X.nonzeros, &weights, start + rows[t]
                )
                t += 1
            i = k * d
            finalise_sparse_moments(
                accumulators + k * class_stride, d, totals[k], means + i, scatter + i
            )
            if by_class:
                memset(accumulators, 0, d * sizeof(NonzeroMoments))
    return result
