# Access to the nonzeros of one row of a sparse matrix.


cdef struct Span:  # a half-open range of positions in `Nonzeros.indices` and `.values`
    intp start
    intp end


cdef inline Span get_row_span(const Nonzeros* nonzeros, intp row) noexcept nogil:
    """Return the positions of the nonzeros of `row`."""
    cdef const void* indptr = nonzeros.indptr
    if indptr == NULL:
        return Span(row * nonzeros.nnz_per_row, (row + 1) * nonzeros.nnz_per_row)
    if nonzeros.has_int32_indptr:
        return Span((<const int*>indptr)[row], (<const int*>indptr)[row + 1])
    return Span((<const intp*>indptr)[row], (<const intp*>indptr)[row + 1])


cdef inline Span get_rows_span(
    const Nonzeros* nonzeros, intp start, intp end
) noexcept nogil:
    """Return the positions of the nonzeros of the rows from `start` up to `end`."""
    return Span(
        get_row_span(nonzeros, start).start, get_row_span(nonzeros, end - 1).end
    )


cdef inline double get_nonzero(const Nonzeros* nonzeros, intp t) noexcept nogil:
    """Return the value of the nonzero at position `t`."""
    if nonzeros.values == NULL:
        return 1
    if nonzeros.is_float32:
        return (<const float*>nonzeros.values)[t]
    return (<const double*>nonzeros.values)[t]


cdef inline double read_nonzero(
    const real* values, intp t, bint IS_INDICATOR, bint SQUARE
) noexcept nogil:
    """Return values[t], squared if SQUARE; or 1 if IS_INDICATOR."""
    if IS_INDICATOR:
        return 1
    return <double>values[t] * values[t] if SQUARE else values[t]


cdef inline void prefetch_nonzeros(const Nonzeros* nonzeros, intp row) noexcept nogil:
    """Prefetch the nonzeros of `row`; taking the mean count avoids a branch miss."""
    cdef intp t, first = get_row_span(nonzeros, row).start
    cdef intp itemsize = 4 if nonzeros.is_float32 else 8
    for t in range(first, first + nonzeros.nnz_per_row + 8, 8):
        prefetch(nonzeros.values + t * itemsize)
        prefetch(nonzeros.indices + t)
