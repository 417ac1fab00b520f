# The register-blocked kernel of every matrix-matrix product.


cdef enum:
    MIN_STRIP_ROWS = 6  # from this count on, rows divide into threes and fours


ctypedef fused lanes:
    vec
    fvec


cdef inline void sum_outer_products(
    const lanes* left, intp left_stride, const lanes* right, intp left_step,
    intp right_step, intp depth, lanes* sums, int WIDTH, int HEIGHT,
) noexcept nogil:
    """Set sums[HEIGHT, :WIDTH] to the sum of `depth` outer products.

    `sums` has 3 columns. Each product is of HEIGHT scalars of `left`, `left_stride`
    apart, and WIDTH vectors of `right`. From one product to the next, `left` advances
    by `left_step` scalars and `right` by `right_step` vectors.
    """
    cdef lanes vectors[3]
    cdef lanes scalar
    cdef intp t, index
    cdef int a, b
    for a in range(3 * HEIGHT):
        memset(sums + a, 0, sizeof(lanes))
    for t in range(depth):
        for b in range(WIDTH):
            vectors[b] = right[t * right_step + b]
        for a in range(HEIGHT):
            index = t * left_step + a * left_stride
            if lanes is fvec:
                scalar = splat_f32((<const float*>left)[index])
            else:
                scalar = splat((<const double*>left)[index])
            for b in range(WIDTH):
                sums[3 * a + b] = sums[3 * a + b] + scalar * vectors[b]


cdef inline void add_widened(
    double* out, const lanes* sums, double multiplier
) noexcept nogil:
    """Add multiplier * sums[0] to `out`, converting float32 lanes to float64."""
    if lanes is fvec:
        add_to(out, splat(multiplier) * widen_lower_half(sums[0]))
        add_to(out + LANES, splat(multiplier) * widen_upper_half(sums[0]))
    else:
        add_to(out, splat(multiplier) * sums[0])


cdef inline void add_outer_products(
    const lanes* left, intp left_stride, intp left_step, const lanes* right,
    intp right_step, intp depth, double sign, double* out, intp stride, int WIDTH,
    int HEIGHT,
) noexcept nogil:
    """Add `sign` times the result of `sum_outer_products` to `out`."""
    cdef lanes sums[24]
    cdef int a, b, n = 2 * LANES if lanes is fvec else LANES
    sum_outer_products(
        left, left_stride, right, left_step, right_step, depth, sums, WIDTH, HEIGHT
    )
    for a in range(HEIGHT):
        for b in range(WIDTH):
            add_widened(out + a * stride + b * n, &sums[3 * a + b], sign)


cdef inline void add_microtile(
    const lanes* left, intp left_stride, intp left_step, const lanes* right,
    intp right_step, intp depth, double sign, double* out, intp stride, intp width,
    int HEIGHT,
) noexcept nogil:
    """Call `add_outer_products` for a `width` of 1 to 3 that is not a constant."""
    if width == 3:
        add_outer_products(
            left, left_stride, left_step, right, right_step, depth, sign, out, stride,
            3, HEIGHT,
        )
    elif width == 2:
        add_outer_products(
            left, left_stride, left_step, right, right_step, depth, sign, out, stride,
            2, HEIGHT,
        )
    else:
        add_outer_products(
            left, left_stride, left_step, right, right_step, depth, sign, out, stride,
            1, HEIGHT,
        )


cdef void add_strip_product(
    const void* rows, intp left_stride, const lanes* right, intp stride, intp depth,
    double* out, intp out_stride, intp n_rows, intp n_columns,
) noexcept nogil:
    """Compute out += rows @ right for one strip of `right`, which has `depth` rows.

    A strip is the vectors that cover `n_columns`, but at most three. `n_rows` must be
    at least MIN_STRIP_ROWS. The strides are in elements.
    """
    cdef const lanes* left = <const lanes*>rows
    cdef int n, per_vector = 2 * LANES if lanes is fvec else LANES
    cdef intp right_step = stride // per_vector
    cdef intp width = 1 + (n_columns > per_vector) + (n_columns > 2 * per_vector)
    while n_rows > 0:  # 8 rows at a time where the registers hold them
        n = 3 if n_rows % 4 else 8 if n_rows > 4 and (LANES == 8 or width == 1) else 4
        if n == 8:
            add_microtile(
                left, left_stride, 1, right, right_step, depth, 1, out, out_stride,
                width, 8,
            )
        elif n == 4:
            add_microtile(
                left, left_stride, 1, right, right_step, depth, 1, out, out_stride,
                width, 4,
            )
        else:
            add_microtile(
                left, left_stride, 1, right, right_step, depth, 1, out, out_stride,
                width, 3,
            )
        left = <const lanes*>(
            <const char*>left + n * left_stride * (4 if lanes is fvec else 8)
        )
        out, n_rows = out + n * out_stride, n_rows - n


cdef inline intp choose_stride(intp size, intp itemsize) noexcept nogil:
    """Return the row stride, in elements, for `size` values of `itemsize` bytes.

    Long rows get an odd number of cache lines, so that they use every cache set.
    Pickled online models hold matrices with this stride, so all builds must agree.
    """
    cdef intp per_line = 64 // itemsize
    if size <= 56:
        return round_up(size, per_line // 2)
    return (round_up(size, per_line) // per_line | 1) * per_line
