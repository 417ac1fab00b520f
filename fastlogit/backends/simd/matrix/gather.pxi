# Copying selected rows or columns of X into the opposite memory layout.


def gather_rows(X, cnp.ndarray row_indices, cnp.ndarray out, intp start, intp stop):
    """Set out[:, start:stop] = X[row_indices, start:stop], and return True.

    `X` is stored by columns, and `out` is row-major float64.
    """
    cdef Scratch scratch = Scratch.__new__(Scratch)
    cdef const intp* rows = <intp*>get_data(row_indices)
    cdef double* target = get_data(out)
    cdef intp i, j, k, width, n = len(row_indices)
    cdef intp* run_ends = <intp*>allocate(&scratch.arena, (n + 1) * sizeof(intp))
    cdef intp n_ends = 0
    cdef double* tile = allocate_doubles(&scratch.arena, 8 * n)
    cdef const Column* column
    cdef Matrix matrix
    describe_matrix(&matrix, X, None, scratch)
    assert matrix.data == NULL
    scratch.check_status()
    with nogil:
        for i in range(n):  # a shuffled sample consists of runs of 8 rows
            run_ends[n_ends] = rows[i]
            n_ends += rows[i] % 8 in (0, 7)
        for j in range(start, stop, 8):
            width = min(stop - j, 8)
            for k in range(width):
                column = &matrix.columns[min(j + k + 2, stop - 1)]
                for i in range(n_ends):
                    prefetch(column.data + run_ends[i] * column.stride)
                copy_column(&matrix.columns[j + k], rows, 0, n, tile + k * n)
            transpose_matrix(tile, n, width, n, target + j, matrix.n_dense)
    return True


cdef inline void gather_block_columns(
    const Block* block, const intp* indices, intp count, real* out, intp stride
) noexcept nogil:
    """Copy the `count` columns `indices` of `block` to the rows of `out`."""
    cdef const real** lines = <const real**>block.lines
    cdef intp i, t, prefetch_offset = block.n_rows * block.X.row_stride
    for t in range(count):
        for i in range(block.n_rows):
            out[t * stride + i] = lines[i][indices[t]]
            prefetch(<const char*>(lines[i] + indices[t]) + prefetch_offset)


def gather_columns(
    X, cnp.ndarray column_indices, cnp.ndarray out, intp start, intp stop
):
    """Set out[:, start:stop] = X[start:stop, column_indices].T, and return True.

    `X` is row-major. `out` has contiguous rows, and is float32 if `X` is, else float64.
    """
    cdef Scratch scratch = Scratch.__new__(Scratch)
    cdef const intp* indices = <intp*>get_data(column_indices)
    cdef bint is_float32 = cnp.PyArray_ITEMSIZE(out) == 4
    cdef intp n = len(column_indices)
    cdef intp stride = cnp.PyArray_STRIDE(out, 0) // (8 - 4 * is_float32)
    cdef float* f32 = <float*>get_data(out)
    cdef double* f64 = get_data(out)
    cdef Matrix matrix
    cdef Block block
    describe_matrix(&matrix, X, None, scratch)
    assert matrix.data != NULL and matrix.is_float32 == is_float32
    init_block(&block, &matrix, NULL, stop - start, &scratch.arena)
    scratch.check_status()
    with nogil:
        while start < stop:
            read_block(&block, start, stop)
            if is_float32:
                gather_block_columns(&block, indices, n, f32 + start, stride)
            else:
                gather_block_columns(&block, indices, n, f64 + start, stride)
            start += block.n_rows
    return True
