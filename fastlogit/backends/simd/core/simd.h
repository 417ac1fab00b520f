/* Vector types for the Cython kernels (GCC and Clang), and CPU detection. */
#include <stdint.h>
#include <string.h>

#ifdef __AVX2__
#include <immintrin.h>
#endif
#if defined(__AVX512F__)
#define LANES 8
#elif defined(__AVX2__)
#define LANES 4
#else
#define LANES 2
#endif
#define ROW_PADDING (LANES > 4 ? LANES : 4) /* of per-row buffers */
#define SHORT_LANES (LANES < 4 ? LANES : 4)  /* where more would pad too much */

/* No vector type needs more alignment than its elements. */
#define VECTOR(type, n) \
    __attribute__((vector_size(n * sizeof(type)), aligned(sizeof(type)), may_alias))
typedef double vec VECTOR(double, LANES);
typedef double short_vec VECTOR(double, SHORT_LANES);
typedef float fvec VECTOR(float, 2 * LANES);
typedef float half_fvec VECTOR(float, LANES);
typedef uint64_t bits VECTOR(uint64_t, LANES);
typedef uint32_t float_bits VECTOR(uint32_t, 2 * LANES);

/* Scratch arrays share allocations, so AddressSanitizer must be told their ends. */
#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#define SANITIZED 1
#define poison_memory(p, n) ASAN_POISON_MEMORY_REGION(p, n)
#else
#define SANITIZED 0
#define poison_memory(p, n)
#endif

/* Request huge pages for n bytes at p if n is large, as NumPy does. */
#ifdef __linux__
#include <sys/mman.h>
#define request_huge_pages(p, n) \
    if (n >= 1 << 22) madvise((void *)((uintptr_t)p & -4096), n, MADV_HUGEPAGE)
#else
#define request_huge_pages(p, n)
#endif

#define INLINE static inline __attribute__((always_inline))
#define prefetch(p) __builtin_prefetch(p, 0, 3)
#define is_greater(a, b) ((bits)((a) > (b)))
#define is_equal(a, b) ((bits)((a) == (b)))
#define as_bits(v) ((bits)(v))
#define as_vec(b) ((vec)(b))
#define abs_f32(v) ((fvec)((float_bits)(v) & 0x7fffffff))

INLINE vec splat(double x) { return x - (vec){0}; }
INLINE fvec splat_f32(float x) { return x - (fvec){0}; }
INLINE short_vec splat_short(double x) { return x - (short_vec){0}; }
INLINE vec load_f64(const double *p) { return *(const vec *)p; }
INLINE short_vec load_short(const double *p) { return *(const short_vec *)p; }
INLINE void store_f64(double *p, vec v) { *(vec *)p = v; }
INLINE void store_short(double *p, short_vec v) { *(short_vec *)p = v; }
INLINE void store_f32(float *p, vec v) {
    *(half_fvec *)p = __builtin_convertvector(v, half_fvec);
}
INLINE vec blend(bits m, vec a, vec b) { return (vec)((m & (bits)a) | (~m & (bits)b)); }

#ifdef __AVX2__
INLINE short_vec pack_short_lanes(const double *p) {
    return (short_vec){p[0], p[1], p[2], p[3]};
}
INLINE double sum_short_lanes(short_vec v) { return (v[0] + v[1]) + (v[2] + v[3]); }
INLINE void add_short_lane_sums(
    double *p, short_vec u, short_vec v, short_vec w, short_vec x
) {
    short_vec a = _mm256_unpacklo_pd(u, v) + _mm256_unpackhi_pd(u, v);
    short_vec b = _mm256_unpacklo_pd(w, x) + _mm256_unpackhi_pd(w, x);
    *(short_vec *)p += _mm256_permute2f128_pd(a, b, 0x21) + _mm256_blend_pd(a, b, 12);
}
INLINE void transpose_short(
    double *p, long stride, short_vec u, short_vec v, short_vec w, short_vec x
) {
    short_vec a = _mm256_unpacklo_pd(u, v), b = _mm256_unpacklo_pd(w, x);
    short_vec c = _mm256_unpackhi_pd(u, v), d = _mm256_unpackhi_pd(w, x);
    store_short(p, _mm256_permute2f128_pd(a, b, 0x20));
    store_short(p + stride, _mm256_permute2f128_pd(c, d, 0x20));
    store_short(p + 2 * stride, _mm256_permute2f128_pd(a, b, 0x31));
    store_short(p + 3 * stride, _mm256_permute2f128_pd(c, d, 0x31));
}
#else
INLINE short_vec pack_short_lanes(const double *p) { return (short_vec){p[0], p[1]}; }
INLINE double sum_short_lanes(short_vec v) { return v[0] + v[1]; }
INLINE void add_short_lane_sums(
    double *p, short_vec u, short_vec v, short_vec w, short_vec x
) {
    p[0] += u[0] + u[1], p[1] += v[0] + v[1], p[2] += w[0] + w[1], p[3] += x[0] + x[1];
}
INLINE void transpose_short(
    double *p, long stride, short_vec u, short_vec v, short_vec w, short_vec x
) {
    for (int i = 0; i < 2; i++, p += stride)
        p[0] = u[i], p[1] = v[i], p[2] = w[i], p[3] = x[i];
}
#endif

/* `pack_lanes` is `load_f64` for values that are still in registers. `load_partial_*`
   loads the first n < LANES values, then zeros; nothing beyond them is read. */
#if LANES == 8
#define low_lanes(v) ((short_vec)_mm512_castpd512_pd256(v))
#define high_lanes(v) ((short_vec)_mm512_extractf64x4_pd(v, 1))
#define add_halves(v) (low_lanes(v) + high_lanes(v))
#define select_lanes blend
#define vec_max(a, b) ((vec)_mm512_max_pd(a, b))
#define vec_round(v) ((vec)_mm512_roundscale_pd(v, 8))
INLINE vec pack_lanes(const double *p) {
    return (vec){p[0], p[1], p[2], p[3], p[4], p[5], p[6], p[7]};
}
INLINE vec load_f32(const float *p) { return _mm512_cvtps_pd(_mm256_loadu_ps(p)); }
INLINE vec load_partial_f64(const double *p, int n) {
    return _mm512_maskz_loadu_pd((1 << n) - 1, p);
}
INLINE vec load_partial_f32(const float *p, int n) {
    return _mm512_cvtps_pd(_mm256_maskz_loadu_ps((1 << n) - 1, p));
}
INLINE vec widen_lower_half(fvec v) {
    return _mm512_cvtps_pd(_mm512_castps512_ps256(v));
}
INLINE vec widen_upper_half(fvec v) {
    return _mm512_cvtps_pd(_mm512_extractf32x8_ps(v, 1));
}
#elif LANES == 4
#define pack_lanes pack_short_lanes
#define vec_max(a, b) ((vec)_mm256_max_pd(a, b))
#define vec_round(v) ((vec)_mm256_round_pd(v, 8))
INLINE vec select_lanes(bits m, vec a, vec b) { return _mm256_blendv_pd(b, a, (vec)m); }
INLINE vec load_f32(const float *p) { return _mm256_cvtps_pd(_mm_loadu_ps(p)); }
INLINE vec load_partial_f64(const double *p, int n) {
    return _mm256_maskload_pd(p, (__m256i){0, 1, 2, 3} < n);
}
INLINE vec load_partial_f32(const float *p, int n) {
    return _mm256_cvtps_pd(_mm_maskload_ps(p, (__m128i)((__v4si){0, 1, 2, 3} < n)));
}
INLINE vec widen_lower_half(fvec v) {
    return _mm256_cvtps_pd(_mm256_castps256_ps128(v));
}
INLINE vec widen_upper_half(fvec v) {
    return _mm256_cvtps_pd(_mm256_extractf128_ps(v, 1));
}
#else
#define pack_lanes pack_short_lanes
#define select_lanes blend
INLINE vec vec_max(vec a, vec b) { return blend(is_greater(a, b), a, b); }
INLINE vec vec_round(vec v) {
    return (vec){__builtin_rint(v[0]), __builtin_rint(v[1])};
}
INLINE vec load_f32(const float *p) { return (vec){p[0], p[1]}; }
INLINE vec load_partial_f64(const double *p, int n) { return (vec){n ? p[0] : 0, 0}; }
INLINE vec load_partial_f32(const float *p, int n) { return (vec){n ? p[0] : 0, 0}; }
INLINE vec widen_lower_half(fvec v) { return (vec){v[0], v[1]}; }
INLINE vec widen_upper_half(fvec v) { return (vec){v[2], v[3]}; }
#endif
#if LANES < 8
#define low_lanes(v) (v)
#define add_halves(v) (v)
#endif

#define EACH(f, v) f(v[0]), f(v[1]), f(v[2]), f(v[3])
INLINE double sum_lanes(vec v) { return sum_short_lanes(add_halves(v)); }
/* p[i] += sum_lanes(v[i]) for four vectors. */
INLINE void add_lane_sums(double *p, const vec *v) {
    add_short_lane_sums(p, EACH(add_halves, v));
}
#ifdef __AVX2__
INLINE __m256 fold_to_eight(fvec v) {
#if LANES == 8
    return _mm512_castps512_ps256(v) + _mm512_extractf32x8_ps(v, 1);
#else
    return v;
#endif
}
INLINE __m256 add_interleaved(fvec u, fvec v) {
    __m256 a = fold_to_eight(u), b = fold_to_eight(v);
    return _mm256_unpacklo_ps(a, b) + _mm256_unpackhi_ps(a, b);
}
INLINE void add_lane_sums_f32(double *p, const fvec *v) {
    __m256 a = add_interleaved(v[0], v[1]), b = add_interleaved(v[2], v[3]);
    __m256 c = _mm256_shuffle_ps(a, b, 0x44) + _mm256_shuffle_ps(a, b, 0xee);
    __m128 sums = _mm256_castps256_ps128(c) + _mm256_extractf128_ps(c, 1);
    *(short_vec *)p += _mm256_cvtps_pd(sums);
}
#else
INLINE void add_lane_sums_f32(double *p, const fvec *v) {
    for (int i = 0; i < 4; i++) p[i] += (v[i][0] + v[i][2]) + (v[i][1] + v[i][3]);
}
#endif
/* Store four vectors v as the columns of LANES rows at p, `stride` apart. */
INLINE void store_transposed(double *p, long stride, const vec *v) {
    transpose_short(p, stride, EACH(low_lanes, v));
#if LANES == 8
    transpose_short(p + 4 * stride, stride, EACH(high_lanes, v));
#endif
}

#ifdef __x86_64__
#define cpu_has_avx2() (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
#define cpu_has_avx512() \
    (__builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl"))
#else
#define cpu_has_avx2() 0
#define cpu_has_avx512() 0
#endif
