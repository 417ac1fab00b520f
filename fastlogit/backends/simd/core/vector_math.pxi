# Vectorised exp, log and normal tail probability.


cdef inline vec vec_exp_finite(vec x) noexcept nogil:
    """Return e^x for x <= 709, within two ulp.

    0 where the result would be subnormal.
    """
    return evaluate_exp(x, False)


cdef inline vec vec_exp(vec x) noexcept nogil:
    """Return e^x, which is infinite for x > 709."""
    return select_lanes(is_greater(x, splat(709)), splat(INFINITY), vec_exp_finite(x))


cdef inline vec evaluate_exp(vec x, bint MINUS_ONE) noexcept nogil:
    """Return e^x, or if MINUS_ONE, e^x - 1 with full relative accuracy near 0."""
    # x = k log 2 + r. Adding 1.5 * 2^52 rounds k into the low bits of `shifted`.
    cdef vec shifted = x * splat(1.4426950408889634) + splat(6755399441055744.0)
    cdef vec k = shifted - splat(6755399441055744.0)
    cdef vec r = x - k * splat(0.6931471803691238) - k * splat(1.9082149292705877e-10)
    # (e^r - 1 - r) / r^2 interpolated at Chebyshev nodes, in two independent chains.
    cdef vec s = r * r
    cdef vec even = splat(2.7620088445409746e-07) * s + splat(2.4801521295954376e-05)
    cdef vec odd = splat(2.510038549551032e-08) * s + splat(2.7557268459997064e-06)
    even = even * s + splat(0.0013888888917213717)
    odd = odd * s + splat(0.00019841269863053618)
    even = even * s + splat(0.04166666666662413)
    odd = odd * s + splat(0.008333333333330062)
    even = even * s + splat(0.5000000000000001)
    odd = odd * s + splat(0.16666666666666669)
    cdef vec expm1_r = r + s * (even + r * odd)
    cdef vec power = as_vec(as_bits(splat(1) + expm1_r) + (as_bits(shifted) << 52))
    power = mask_lanes(is_greater(x, splat(-708)), power)
    return (
        select_lanes(is_equal(k, splat(0)), expm1_r, power - splat(1))
        if MINUS_ONE
        else power
    )


cdef inline vec vec_log(vec u) noexcept nogil:
    """Return log(u) for finite u > 0 that is not subnormal."""
    return evaluate_log(u, u - splat(1))


cdef inline vec vec_log1p(vec x) noexcept nogil:
    """Return log(1 + x) for finite x >= 0, with full relative accuracy near 0."""
    return evaluate_log(splat(1) + x, x)


cdef inline vec evaluate_log(vec u, vec x) noexcept nogil:
    """Return log(u), where `x` is u - 1 without rounding error."""
    # u = 1 + x = 2^k (1 + f), with 1 + f between sqrt(1/2) and sqrt(2).
    cdef bits one = as_bits(splat(1))
    cdef bits biased = (as_bits(u) + one - as_bits(splat(0.7071067811865476))) >> 52
    cdef vec two_52 = splat(4503599627370496.0)
    cdef vec k = as_vec(biased | as_bits(two_52)) - (two_52 + splat(1023))
    cdef vec f = as_vec(as_bits(u) + one - (biased << 52)) - splat(1)
    f = select_lanes(is_equal(k, splat(0)), x, f)
    # log(1 + f) = 2 atanh(t) = 2 t + t^3 P(t^2), P interpolated at Chebyshev nodes.
    cdef vec t = f / (splat(2) + f)
    cdef vec s = t * t
    cdef vec p = splat(0.14616585424888623) * s + splat(0.15331710618210773)
    p = p * s + splat(0.18182889455674947)
    p = p * s + splat(0.22222211130259878)
    p = p * s + splat(0.2857142862600327)
    p = p * s + splat(0.39999999999899444)
    p = p * s + splat(0.666666666666667)
    return k * splat(0.6931471805599453) + t * (splat(2) + s * p)


# (1 + a) e^(a^2 / 2) P(Z > a) in powers of (a - 5) / (a + 5), from Chebyshev nodes.
cdef double[24] NORMAL_TAIL = [
    0.46151582985003775, -0.09155228183400893, 0.03103036842596369,
    0.010002352385220747, -0.02640104296630763, 0.02453696324390185,
    -0.015170415402525146, 0.006522000665119207, -0.0016760723444742157,
    7.79161509574746e-06, 0.00018233414474988366, -5.3607652870422455e-05,
    -9.896096712884405e-06, 9.060011716331426e-06, -7.034836922558877e-08,
    -1.3077682743993349e-06, 1.278804945396261e-07, 1.9663442631364518e-07,
    -2.6287875968778985e-08, -3.120147211147667e-08, 3.6280682399194867e-09,
    4.500725392479864e-09, -2.8233272215141205e-10, -3.9886338590692045e-10,
]


cdef inline vec vec_scaled_normal_tail(vec a) noexcept nogil:
    """Return e^(a^2 / 2) P(Z > a) for a >= 0 and a standard normal Z."""
    cdef vec t = (a - splat(5)) / (a + splat(5)), s = t * t
    cdef vec even = splat(0), odd = splat(0)
    cdef int i
    for i in range(22, -1, -2):
        even = even * s + splat(NORMAL_TAIL[i])
        odd = odd * s + splat(NORMAL_TAIL[i + 1])
    return (even + t * odd) / (splat(1) + a)
