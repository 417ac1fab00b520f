# Sums of scaled rows: X' times a few vectors, over all rows or within groups.


cdef void add_to_groups(
    Block* block, BlockTile* block_tile, const double* factors, intp stride, intp K,
    const intp* group, double* sums,
) noexcept nogil:
    """Compute sums[group[i], k] += factors[k, i] * [1, x] for each row i of `block`."""
    cdef const Matrix* X = block.X
    cdef const double* row
    cdef double* target
    cdef double multiplier
    cdef intp i, j, k, t
    cdef Span span
    pack_block(block_tile, block)
    for i in range(block.n_rows):
        row = <double*>block_tile.tile.data + i * block_tile.tile.stride
        for k in range(K):
            target = sums + (group[i] * K + k) * (X.n_columns + 1)
            multiplier = factors[k * stride + i]
            target[0] += multiplier
            target += 1
            if X.nonzeros.indices == NULL:
                for j in range(X.n_dense):
                    target[j] += multiplier * row[j]
                continue
            for j in range(X.n_dense):
                target[X.column_indices[j]] += multiplier * row[j]
            span = get_row_span(&X.nonzeros, get_row_index(block, i))
            for t in range(span.start, span.end):
                j = X.nonzeros.indices[t]
                if j >= 0 and not is_dense_column(X, j):
                    target[j] += multiplier * get_nonzero(&X.nonzeros, t)


def add_group_sums(X, centre, factors, groups, out, intp start, intp stop):
    """Add rows `start` to `stop` of `X` to the sums `out`; see `protocol.Backend`."""
    cdef Scratch scratch = Scratch.__new__(Scratch)
    cdef const intp* group = <intp*>get_data(groups)
    cdef const double* factor = get_data(factors)
    cdef double* sums = get_data(out)
    cdef intp k, K = len(factors), n = stop - start, first = start
    cdef Column factor_column = Column(NULL, 8, b"f", 8)
    cdef double* block_factors = NULL
    cdef double* padded = NULL
    cdef double* block_factor
    cdef Matrix matrix
    cdef Block block
    cdef BlockTile block_tile
    describe_matrix(&matrix, X, None, scratch)
    centre = as_contiguous(centre)
    init_block(&block, &matrix, get_data(centre), n, &scratch.arena, K)
    if group != NULL:
        init_block_tile(&block_tile, &block, &scratch.arena)
    else:
        block_factors = allocate_doubles(&scratch.arena, K * block.capacity)
        padded = allocate_doubles(&scratch.arena, get_padded_size(&block, K))
        block.read_once = K <= 3 or block.panel != NULL
    scratch.check_status()
    with nogil:
        while start < stop:
            read_block(&block, start, stop)
            if group != NULL:
                add_to_groups(
                    &block, &block_tile, factor + start - first, n, K,
                    group + start - first, sums,
                )
            else:
                for k in range(K):
                    factor_column.data = <const char*>(factor + k * n)
                    block_factor = block_factors + k * block.capacity
                    memmove(
                        block_factor,
                        read_vector(
                            &factor_column, start - first, block.n_rows, block_factor
                        ),
                        round_up(block.n_rows, ROW_PADDING) * 8,
                    )
                add_transposed_product(&block, block_factors, K, padded, False)
            start += block.n_rows
        if group == NULL:
            unpad_sums(&block, padded, K, sums)
