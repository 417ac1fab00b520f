# The parts of X'WX that involve nonzeros. A float64 tile holds the dense columns of the
# same rows, and its constant column is the square root of each row's weight.


cdef void add_nonzero_products(
    const Matrix* X, const Tile* tile, const intp* rows, double* cross, double* out
) noexcept nogil:
    """Add the products of the nonzeros of the tile's `rows` to `cross` and `out`.

    `cross` gets those with the dense columns, in one row of `tile.stride` values per
    parameter. `out` gets each pair of nonzeros once. The index -1 writes to the
    intercept's row, which `merge_grams` overwrites.
    """
    cdef const Nonzeros* nonzeros = &X.nonzeros
    cdef const int* indices = nonzeros.indices
    cdef const double* dense
    cdef double* target
    cdef intp i, a, b, j, size = X.n_columns + 1
    cdef double x
    cdef Span span
    for i in range(tile.n_rows):
        dense = <double*>tile.data + i * tile.stride
        span = get_row_span(nonzeros, rows[i])
        for a in range(span.start, span.end):
            x = get_nonzero(nonzeros, a) * dense[X.n_dense]
            target = cross + (1 + indices[a]) * tile.stride
            for j from 0 <= j <= X.n_dense by LANES:
                add_to(target + j, splat(x) * load_f64(dense + j))
            target, x = out + (1 + indices[a]) * size + 1, x * dense[X.n_dense]
            for b in range(a, span.end):
                target[indices[b]] += x * get_nonzero(nonzeros, b)


cdef void merge_grams(
    const Matrix* X, const Tile* tile, const double* sums, const double* cross,
    const double* inverse_scale, double* out,
) noexcept nogil:
    """Complete the Gram matrix `out` from the dense `sums` and the mixed `cross`."""
    cdef intp a, b, row, column, size = X.n_columns + 1
    cdef double value
    for a in range(size):
        for b in range(a):
            value = out[a * size + b] + out[b * size + a]
            out[a * size + b] = out[b * size + a] = value
    for a in range(X.n_dense + 1):
        row = 1 + X.column_indices[a] if a < X.n_dense else 0
        for b in range(size):
            value = cross[b * tile.stride + a] * inverse_scale[a]
            out[row * size + b] = out[b * size + row] = value
    for a in range(X.n_dense + 1):
        row = 1 + X.column_indices[a] if a < X.n_dense else 0
        for b in range(a, X.n_dense + 1):
            column = 1 + X.column_indices[b] if b < X.n_dense else 0
            value = sums[a * tile.stride + b] * inverse_scale[a] * inverse_scale[b]
            out[row * size + column] = out[column * size + row] = value
