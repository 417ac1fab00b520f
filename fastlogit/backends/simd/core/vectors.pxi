# SIMD types and lane-wise primitives. Cython treats `vec` as a double; the C compiler
# sees a vector of LANES doubles. `simd.h` has the implementation for each instruction
# set.


cdef extern from "core/simd.h" nogil:
    enum: LANES  # doubles in a `vec`
    enum: ROW_PADDING  # per-row buffers are padded to a multiple of this
    enum: SHORT_LANES  # doubles in a `short_vec`
    enum: SANITIZED  # 1 under AddressSanitizer
    ctypedef double short_vec
    ctypedef double vec
    ctypedef float fvec  # 2 * LANES floats
    ctypedef uint64_t bits  # the bit patterns of a `vec`, or a lane mask

    void prefetch(const void* p)
    void request_huge_pages(void* p, size_t n_bytes)
    void poison_memory(const void* p, size_t n_bytes)
    bits is_greater(vec a, vec b)
    bits is_equal(vec a, vec b)
    bits as_bits(vec v)
    vec as_vec(bits b)
    fvec abs_f32(fvec v)
    vec splat(double x)
    fvec splat_f32(float x)
    vec load_f64(const double* p)
    vec load_f32(const float* p)
    vec pack_lanes(const double* values)
    vec load_partial_f64(const double* p, int n)
    vec load_partial_f32(const float* p, int n)
    void store_f64(double* p, vec v)
    void store_f32(float* p, vec v)
    vec widen_lower_half(fvec v)
    vec widen_upper_half(fvec v)
    vec select_lanes(bits mask, vec a, vec b)  # a where mask is set, else b
    vec vec_max(vec a, vec b)  # b if either is NaN
    vec vec_round(vec x)
    double sum_lanes(vec v)
    void add_lane_sums(double* p, const vec* v)
    void add_lane_sums_f32(double* p, const fvec* v)
    void store_transposed(double* p, long stride, const vec* v)
    short_vec splat_short(double x)
    short_vec load_short(const double* p)
    short_vec pack_short_lanes(const double* values)
    void store_short(double* p, short_vec v)
    double sum_short_lanes(short_vec v)
    bint cpu_has_avx2()
    bint cpu_has_avx512()


ctypedef Py_ssize_t intp

ctypedef fused real:
    float
    double


N_LANES = LANES

# TAIL_MASK[i : i + 4] keeps the last 1 + i of four values.
cdef double[7] TAIL_MASK = [0, 0, 0, 1, 1, 1, 1]


def get_supported_instruction_sets():
    """Return the instruction sets that this CPU can run, the fastest last."""
    count = 1 + cpu_has_avx2() + (cpu_has_avx2() and cpu_has_avx512())
    return ("baseline", "avx2", "avx512")[:count]


cdef inline intp round_up(intp n, intp multiple) noexcept nogil:
    """Return the smallest multiple of `multiple` that is at least `n`."""
    return (n + multiple - 1) // multiple * multiple


cdef inline vec load(const real* p, int n) noexcept nogil:
    """Return the first `n` <= LANES values at `p` as float64, then zeros."""
    if real is float:
        return load_f32(p) if n == LANES else load_partial_f32(p, n)
    else:
        return load_f64(p) if n == LANES else load_partial_f64(p, n)


cdef inline void store(real* p, vec v) noexcept nogil:
    """Store `v` at `p`, converted to the element type of `p`."""
    if real is float:
        store_f32(p, v)
    else:
        store_f64(p, v)


cdef inline void add_to(double* p, vec v) noexcept nogil:
    """Add `v` to the LANES doubles at `p`."""
    store_f64(p, load_f64(p) + v)


cdef inline void add_to_short(double* p, short_vec v) noexcept nogil:
    """Add `v` to the SHORT_LANES doubles at `p`."""
    store_short(p, load_short(p) + v)


cdef inline double max_lanes(vec v) noexcept nogil:
    """Return the maximum of the lanes of `v`."""
    cdef double lane[LANES]
    cdef int i
    store_f64(lane, v)
    for i in range(1, LANES):
        lane[0] = max(lane[0], lane[i])
    return lane[0]


cdef inline double sum_lanes_f32(fvec v) noexcept nogil:
    """Return the sum of the lanes of `v`, added in float64."""
    return sum_lanes(widen_lower_half(v) + widen_upper_half(v))


cdef inline vec vec_abs(vec x) noexcept nogil:
    """Return the absolute value of each lane of `x`."""
    return as_vec(as_bits(x) & ~as_bits(splat(-0.0)))


cdef inline vec mask_lanes(bits mask, vec x) noexcept nogil:
    """Return `x` in the lanes where `mask` is set, and 0 in the others."""
    return as_vec(mask & as_bits(x))


cdef inline vec flag_non_finite(vec nan_flags, vec x) noexcept nogil:
    """Return `nan_flags` with NaN added in the lanes where `x` is not finite."""
    return as_vec(as_bits(nan_flags) | as_bits(x - x))


cdef bint is_all_finite(
    const double* values, intp count, intp n_lines=1, intp stride=0
) noexcept nogil:
    """Return whether `n_lines` runs of `count` values are all finite."""
    cdef vec nan_flags = splat(0)
    cdef intp i, vector_end = count - count % LANES
    for _ in range(n_lines):
        for i from 0 <= i < vector_end by LANES:
            nan_flags = flag_non_finite(nan_flags, load_f64(values + i))
        if vector_end < count:
            nan_flags = flag_non_finite(
                nan_flags, load_partial_f64(values + vector_end, count - vector_end)
            )
        values += stride
    return sum_lanes(nan_flags) == 0


cdef double compute_dot(const double* a, const double* x, intp size) noexcept nogil:
    """Return the dot product of the `size` values at `a` and at `x`."""
    cdef vec even = splat(0), odd = splat(0)
    cdef intp j, vector_end = size - size % (2 * LANES)
    cdef double remainder = 0
    for j from 0 <= j < vector_end by 2 * LANES:
        even = even + load_f64(a + j) * load_f64(x + j)
        odd = odd + load_f64(a + j + LANES) * load_f64(x + j + LANES)
    for j in range(vector_end, size):
        remainder += a[j] * x[j]
    return sum_lanes(even + odd) + remainder


cdef inline void add_multiple(
    double* x, const double* a, double multiplier, intp n
) noexcept nogil:
    """Compute x += multiplier * a over `n` values (BLAS axpy)."""
    cdef intp j
    for j in range(n):
        x[j] += multiplier * a[j]


cdef void transpose_matrix(
    const double* source, intp stride, intp n_rows, intp n_columns, double* out,
    intp out_stride,
) noexcept nogil:
    """Write the transpose of `source`, of shape (n_rows, n_columns), to `out`.

    `stride` and `out_stride` are the row strides in elements. The last tile in each
    direction overlaps the previous one.
    """
    cdef vec tile[4]
    cdef intp i, j, k, row, column
    if n_rows < 4 or n_columns < LANES:
        for i in range(n_rows):
            for j in range(n_columns):
                out[j * out_stride + i] = source[i * stride + j]
        return
    for j from 0 <= j < n_columns by LANES:
        column = min(j, n_columns - LANES)
        for i in range(0, n_rows, 4):
            row = min(i, n_rows - 4)
            for k in range(4):
                tile[k] = load_f64(source + (row + k) * stride + column)
            store_transposed(out + column * out_stride + row, out_stride, tile)
