# Checks on the index arrays of a compressed sparse matrix.


ctypedef fused index_type:
    cnp.npy_int
    cnp.npy_longlong


ctypedef fused indptr_type:
    cnp.npy_int
    cnp.npy_longlong


cdef inline int check_row_run(
    const index_type* indices, const indptr_type* indptr, intp start, intp stop,
    intp n_columns, intp nnz, intp* last_row,
) noexcept nogil:
    """Return the status code of the rows from `start` up to `stop`.

    If `indices` descend only where a row starts, the rows are sorted and have no
    duplicates. Otherwise duplicates are found with `last_row`, the last row (plus 1) in
    which each column was seen.
    """
    cdef intp i, t, first = indptr[start], end = indptr[stop]
    cdef int is_decreasing = 0, status = VALID_STRUCTURE
    for i in range(start, stop):
        is_decreasing |= indptr[i + 1] < indptr[i]
    if is_decreasing or first < 0 or end > nnz:
        return INVALID_INDPTR
    if end - first < 1:
        return VALID_STRUCTURE
    cdef index_type low = indices[first], high = low, n_descents = 0
    for t in range(first + 1, end):
        low, high = min(low, indices[t]), max(high, indices[t])
        n_descents += indices[t] <= indices[t - 1]
    if low < 0 or high >= n_columns:
        return INDEX_OUT_OF_RANGE
    while indptr[start] == first:
        start += 1
    while indptr[stop - 1] == end and start < stop:
        stop -= 1
    for i in range(start, stop):
        t = indptr[i]
        n_descents -= (indices[t] <= indices[t - 1]) & (t < indptr[i + 1])
    for i in range(start - 1, stop if n_descents else 0):
        for t in range(indptr[i], indptr[i + 1]):
            status |= last_row[indices[t]] == i + 1
            last_row[indices[t]] = i + 1
    return status


cdef int check_rows(
    const index_type* indices, Column indptr, intp start, intp stop, intp n_columns,
    intp nnz, intp* last_row,
) noexcept nogil:
    """Apply `check_row_run` to runs of rows that stay in cache.

    Return the worst status.
    """
    cdef const cnp.npy_int* indptr32 = <const cnp.npy_int*>indptr.data
    cdef const cnp.npy_longlong* indptr64 = <const cnp.npy_longlong*>indptr.data
    cdef intp end, status = VALID_STRUCTURE
    while start < stop:
        end = min(start + 256, stop)
        status = max(
            status,
            check_row_run(indices, indptr32, start, end, n_columns, nnz, last_row)
            if indptr.itemsize == 4
            else check_row_run(indices, indptr64, start, end, n_columns, nnz, last_row),
        )
        start = end
    return status


def check_sparse_structure(
    cnp.ndarray indices, indptr, intp n_columns, intp start, intp stop
):
    """Return the worst status code of rows `start` to `stop` of a CSR matrix.

    For a CSC matrix, exchange rows and columns.
    """
    cdef Scratch scratch = Scratch.__new__(Scratch)
    cdef intp* last_row = <intp*>allocate(
        &scratch.arena, n_columns * sizeof(intp), True
    )
    cdef Column pointers = describe_column(indptr, 0)
    cdef void* data = cnp.PyArray_DATA(indices)
    cdef bint is_int32 = cnp.PyArray_ITEMSIZE(indices) == 4
    cdef intp nnz = len(indices)
    cdef int status
    scratch.check_status()
    with nogil:
        if is_int32:
            status = check_rows(
                <cnp.npy_int*>data, pointers, start, stop, n_columns, nnz, last_row
            )
        else:
            status = check_rows(
                <cnp.npy_longlong*>data, pointers, start, stop, n_columns, nnz, last_row
            )
    return status


def find_frequent_columns(X, const intp[::1] rows):
    """Return the columns of `X` stored in over half of a few `rows`, unsorted."""
    cdef Scratch scratch = Scratch.__new__(Scratch)
    cdef char* counts = <char*>allocate(&scratch.arena, X.shape[1], True)
    cdef intp i, t
    cdef Matrix matrix
    cdef Span span
    describe_matrix(&matrix, X, None, scratch)
    scratch.check_status()
    frequent = []
    for i in range(len(rows)):
        span = get_row_span(&matrix.nonzeros, rows[i])
        for t in range(span.start, span.end):
            counts[matrix.nonzeros.indices[t]] += 1
            if counts[matrix.nonzeros.indices[t]] == len(rows) // 2 + 1:
                frequent.append(matrix.nonzeros.indices[t])
    return frequent
