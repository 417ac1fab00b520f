# A small problem, copied once into centred columns. Vectors then run across the rows,
# which suits narrow X, and a pass needs no set-up.


cdef enum:
    PACKED_BLOCK_ROWS = 256  # rows that stay in the L1 cache


cdef struct PackedProblem:
    int family
    intp n_rows
    intp size  # parameters per output
    intp n_outputs
    intp stride  # of the columns of Z and of the per-row vectors
    double* Z  # [1, X - centre], then three columns of zeros
    double* centre  # 0 for the intercept, then one value per column
    double* is_aliased  # 1 for a constant column that `centre_at_mean` has zeroed
    double* y
    double* weight
    double* offset  # this and the next four are laid out as in `RowBuffers`
    double* eta
    double* gradient_eta
    double* hessian_weight
    double* probability
    double* factors  # one value per row, for temporary use
    bint is_weighted
    const Nonzeros* nonzeros  # of X, if they give the Hessian faster than Z; else NULL
    double* sums  # rows of size + 4: one per output, then size + 2 per pair of outputs


cdef void init_packed_problem(
    PackedProblem* packed, const Problem* problem, intp n_rows, Arena* arena
) noexcept nogil:
    """Allocate `packed` for up to `n_rows` rows of `problem`."""
    packed.family = problem.family
    packed.size = problem.X.n_columns + 1
    packed.stride = round_up(n_rows, 16) + 8
    packed.is_weighted = problem.weight.data != NULL
    cdef intp K = problem.n_outputs, n_classes = K + (packed.family == MULTINOMIAL)
    cdef intp n_vectors = packed.size + 6 + 3 * K + 2 * n_classes
    packed.n_outputs, packed.nonzeros = K, NULL
    packed.Z = allocate_doubles(
        arena, n_vectors * packed.stride + 2 * packed.size + get_sums_size(packed)
    )
    packed.y = packed.Z + (packed.size + 3) * packed.stride
    packed.weight = packed.y + packed.stride
    packed.factors = packed.y + 2 * packed.stride
    packed.offset = packed.factors + packed.stride
    packed.eta = packed.offset + K * packed.stride
    packed.gradient_eta = packed.offset + 2 * K * packed.stride
    packed.hessian_weight = packed.gradient_eta + K * packed.stride
    packed.probability = packed.hessian_weight + n_classes * packed.stride
    packed.centre = packed.probability + n_classes * packed.stride
    packed.is_aliased = packed.centre + packed.size
    packed.sums = packed.centre + 2 * packed.size


cdef inline intp get_sums_size(const PackedProblem* packed) noexcept nogil:
    """Return the number of doubles in `packed.sums`."""
    cdef intp K = packed.n_outputs
    return (K + K * (K + 1) // 2 * (packed.size + 2)) * (packed.size + 4)


cdef void pack_vector(
    const Column* column, double default, intp start, intp n, double* out
) noexcept nogil:
    """Copy `n` values of `column` from `start` to `out`; `default` if absent."""
    cdef intp i
    if column != NULL and column.data != NULL:
        copy_column(column, NULL, start, n, out)
    else:
        for i in range(n):
            out[i] = default
    for i in range(n, round_up(n, ROW_PADDING)):
        out[i] = 0


cdef void pack_problem(
    PackedProblem* packed, const Problem* problem, Block* block, intp start, intp stop
) noexcept nogil:
    """Copy rows `start` to `stop` of `problem` into `packed`, without centring.

    For a sparse matrix, `packed.Z` must be all zeros on entry.
    """
    cdef intp i, j, t, row = start, d = problem.X.n_dense
    cdef const Nonzeros* nonzeros = &problem.X.nonzeros
    cdef const Column* offset
    cdef double* out
    cdef Span span
    packed.n_rows = stop - start
    pack_vector(&problem.y, 0, start, packed.n_rows, packed.y)
    pack_vector(&problem.weight, 1, start, packed.n_rows, packed.weight)
    for j in range(packed.n_outputs):
        offset = problem.offsets + j if problem.offsets != NULL else NULL
        pack_vector(offset, 0, start, packed.n_rows, packed.offset + j * packed.stride)
    while row < stop:
        read_block(block, row, stop)
        out, row = packed.Z + packed.stride + row - start, row + block.n_rows
        for i in range(block.n_rows if nonzeros.indices != NULL else 0):
            span = get_row_span(nonzeros, get_row_index(block, i))
            for t in range(span.start, span.end):
                out[nonzeros.indices[t] * packed.stride + i] = get_nonzero(nonzeros, t)
        if has_contiguous_rows(block.X) and is_contiguous_float(&block.X.first_row, 8):
            transpose_matrix(
                <const double*>block.lines[0], d, block.n_rows, d, out, packed.stride
            )
            continue
        for j in range(d):
            t = get_column_index(block.X, j) * packed.stride
            for i in range(block.n_rows):
                out[t + i] = get_block_value(block, i, j)
    # Nonzeros with the index -1 were written here.
    pack_vector(NULL, 1, 0, packed.n_rows, packed.Z)


cdef inline double compute_packed_dot(
    const PackedProblem* packed, const double* a, const double* b
) noexcept nogil:
    """Return the dot product of `a` and `b`, two per-row vectors of `packed`."""
    return compute_dot(a, b, round_up(packed.n_rows, LANES))


cdef void centre_column(PackedProblem* packed, intp j, double centre) noexcept nogil:
    """Subtract `centre` from column `j` of `packed.Z`, and record it."""
    cdef double* z = packed.Z + j * packed.stride
    cdef intp i
    packed.centre[j] = centre
    for i in range(packed.n_rows):
        z[i] -= centre
    for i in range(packed.n_rows, round_up(packed.n_rows, ROW_PADDING)):
        z[i] = 0


cdef inline vec compute_packed_eta(
    const PackedProblem* packed, intp i, const double* theta
) noexcept nogil:
    """Return Z theta for the LANES rows from `i`."""
    cdef vec even = splat(0), odd = splat(0)
    cdef const double* z = packed.Z + i
    cdef intp j
    for j in range(0, packed.size - 1, 2):
        even = even + splat(theta[j]) * load_f64(z + j * packed.stride)
        odd = odd + splat(theta[j + 1]) * load_f64(z + (j + 1) * packed.stride)
    if packed.size % 2:
        even = (
            even
            + splat(theta[packed.size - 1])
            * load_f64(z + (packed.size - 1) * packed.stride)
        )
    return even + odd


cdef inline void add_weighted_products(
    const double* left, const double* right, const double* factors, intp stride,
    intp count, double* out, intp out_stride, int HEIGHT,
) noexcept nogil:
    """Compute out[a, b] += sum(factors * left[a] * right[b]), for HEIGHT by 4."""
    cdef vec sums[12]
    cdef vec scaled[3]
    cdef vec z
    cdef intp i
    cdef int a, b
    for a in range(4 * HEIGHT):
        sums[a] = splat(0)
    for i from 0 <= i < count by LANES:
        for a in range(HEIGHT):
            scaled[a] = load_f64(factors + i) * load_f64(left + a * stride + i)
        for b in range(4):
            z = load_f64(right + b * stride + i)
            for a in range(HEIGHT):
                sums[4 * a + b] = sums[4 * a + b] + scaled[a] * z
    for a in range(HEIGHT):
        add_lane_sums(out + a * out_stride, sums + 4 * a)


cdef vec evaluate_packed_rows(
    const PackedProblem* packed, int family, intp first, intp end, bint is_weighted
) noexcept nogil:
    """Return `evaluate_loss` for the rows of `packed` from `first` up to `end`."""
    cdef RowBuffers buffers
    buffers.n_padded_rows = end - first
    buffers.y = packed.y + first
    buffers.eta = packed.eta + first
    buffers.weight = packed.weight + first if is_weighted else NULL
    buffers.gradient_eta = packed.gradient_eta + first
    buffers.hessian_weight = packed.hessian_weight + first
    buffers.probability = packed.probability + first
    buffers.stride, buffers.n_outputs = packed.stride, packed.n_outputs
    return evaluate_loss(family, &buffers) if end > first else splat(0)


cdef inline const double* compute_pair_weights(
    const PackedProblem* packed, intp a, intp b, intp first, intp end
) noexcept nogil:
    """Return the second derivatives in outputs `a` and `b` of rows `first` to `end`."""
    cdef const double* left = packed.probability + (a + 1) * packed.stride
    cdef const double* right = packed.probability + (b + 1) * packed.stride
    cdef intp i
    if a == b:
        return (
            packed.hessian_weight + (a + (packed.family == MULTINOMIAL)) * packed.stride
            + first
        )
    for i from first <= i < end by LANES:
        store_f64(
            packed.factors + i,
            -load_f64(packed.weight + i) * load_f64(left + i) * load_f64(right + i),
        )
    return packed.factors + first


cdef inline bint should_use_nonzeros(const Matrix* X) noexcept nogil:
    """Return whether the Hessian is cheaper from the nonzeros of `X` than from Z.

    That requires no dense column: X then has no centre, so its nonzeros are those of Z.
    """
    cdef intp row_cost = X.nonzeros.nnz_per_row + 3
    cdef bint is_cheaper = 2 * LANES * row_cost * row_cost < X.n_columns * X.n_columns
    return (
        is_cheaper and X.n_dense == 0 and X.nonzeros.values != NULL
        and X.row_indices == NULL
    )


cdef void add_nonzero_pairs(
    const PackedProblem* packed, const double* factors, intp first, intp end,
    double* gram,
) noexcept nogil:
    """Add the nonzeros of rows `first` to `end`, weighted by `factors`, to `gram`."""
    cdef const int* indices = packed.nonzeros.indices
    cdef intp i, t, u, j, width = packed.size + 4
    cdef double x
    cdef Span span
    for i in range(first, min(end, packed.n_rows)):
        span = get_row_span(packed.nonzeros, i)
        gram[0] += factors[i - first]
        for t in range(span.start, span.end):
            x, j = factors[i - first] * get_nonzero(packed.nonzeros, t), 1 + indices[t]
            gram[j] += x
            for u in range(t, span.end):
                gram[min(j, 1 + indices[u]) * width + max(j, 1 + indices[u])] += (
                    x * get_nonzero(packed.nonzeros, u)
                )


cdef inline void add_packed_hessian(
    const PackedProblem* packed, intp first, intp end
) noexcept nogil:
    """Add rows `first` to `end` to the Gram matrix of each pair of outputs."""
    cdef intp a, b, i, j, size = packed.size, stride = packed.stride, width = size + 4
    cdef double* gram = packed.sums + packed.n_outputs * width
    cdef const double* Z = packed.Z + first
    cdef const double* factors
    for a in range(packed.n_outputs):
        for b in range(a, packed.n_outputs):
            factors = compute_pair_weights(packed, a, b, first, end)
            if packed.nonzeros != NULL:
                add_nonzero_pairs(packed, factors, first, end, gram)
            else:
                for i in range(0, size, 3):
                    for j in range(i, size, 4):
                        add_weighted_products(
                            Z + i * stride, Z + j * stride, factors, stride,
                            end - first, gram + i * width + j, width, 3,
                        )
            gram += (size + 2) * width


cdef inline void write_packed_hessian(
    const PackedProblem* packed, double* hessian
) noexcept nogil:
    """Write the blocks of `hessian` on and above the diagonal from `packed.sums`."""
    cdef intp a, b, i, j, size = packed.size, width = size + 4, K = packed.n_outputs
    cdef const double* gram = packed.sums + K * width
    cdef double* out
    for a in range(K):
        for b in range(a, K):
            out = hessian + (a * K * size + b) * size
            for i in range(size):
                for j in range(i, size):
                    out[i * K * size + j] = out[j * K * size + i] = gram[i * width + j]
            gram += (size + 2) * width


cdef double compute_packed_derivatives(
    const PackedProblem* packed, int family, const double* theta, double* gradient,
    double* hessian,
) noexcept nogil:
    """Return the loss at `theta`, and write its `gradient`.

    Unless `hessian` is NULL, its upper triangle is written too.
    """
    cdef intp i, j, k, index, first, end, padding_start, size = packed.size
    cdef intp stride = packed.stride
    cdef vec eta, loss = splat(0)
    memset(packed.sums, 0, get_sums_size(packed) * 8)
    for first from 0 <= first < packed.n_rows by PACKED_BLOCK_ROWS:
        end = min(first + PACKED_BLOCK_ROWS, round_up(packed.n_rows, ROW_PADDING))
        for k in range(packed.n_outputs):
            for i from first <= i < end by LANES:
                index = k * stride + i
                eta = compute_packed_eta(packed, i, theta + k * size)
                store_f64(packed.eta + index, eta + load_f64(packed.offset + index))
        padding_start = (
            end if end <= packed.n_rows or packed.is_weighted else end - ROW_PADDING
        )
        loss = loss + evaluate_packed_rows(
            packed, family, first, padding_start, packed.is_weighted
        )
        loss = loss + evaluate_packed_rows(packed, family, padding_start, end, True)
        for k in range(packed.n_outputs):
            for j in range(0, size, 4):
                add_weighted_products(
                    packed.Z + first, packed.Z + j * stride + first,
                    packed.gradient_eta + k * stride + first, stride, end - first,
                    packed.sums + k * (size + 4) + j, 0, 1,
                )
        if hessian != NULL:
            add_packed_hessian(packed, first, end)
    for k in range(packed.n_outputs):
        memcpy(gradient + k * size, packed.sums + k * (size + 4), size * 8)
    if hessian != NULL:
        write_packed_hessian(packed, hessian)
    return sum_lanes(loss)


cdef double bound_eta_change(
    const PackedProblem* packed, const double* step
) noexcept nogil:
    """Return max |Z step|, relative to eta for GAMMA_INVERSE.

    See `find_max_eta_change`.
    """
    cdef vec change, maximum = splat(0)
    cdef intp i, k
    for k in range(packed.n_outputs):
        for i from 0 <= i < packed.n_rows by LANES:
            change = compute_packed_eta(packed, i, step + k * packed.size)
            if packed.family == GAMMA_INVERSE:
                change = apply_weight(
                    change / load_f64(packed.eta + i), load_f64(packed.weight + i)
                )
            maximum = vec_max(vec_abs(change), maximum)
    return max_lanes(maximum)
