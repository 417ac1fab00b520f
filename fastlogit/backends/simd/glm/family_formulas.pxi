# The loss of each single-output family, and its derivatives in eta. The logistic loss
# is in `block_loss.pxi`. Except for the binomial, each loss is half the unit deviance.


cdef struct LossTerms:
    vec loss
    vec gradient_eta
    vec observed_weight  # the second derivative
    vec expected_weight  # its expectation: the Fisher weight


cdef inline LossTerms evaluate_gaussian(vec eta, vec y) noexcept nogil:
    """Return the terms of the Gaussian family with mu = eta."""
    return LossTerms(splat(0.5) * (eta - y) * (eta - y), eta - y, splat(1), splat(1))


cdef inline LossTerms evaluate_gaussian_log(vec eta, vec y) noexcept nogil:
    """Return the terms of the Gaussian family with mu = e^eta.

    The observed weight can be negative, so the expected weight replaces it.
    """
    cdef vec mu = vec_exp(eta)
    return LossTerms(splat(0.5) * (mu - y) * (mu - y), (mu - y) * mu, mu * mu, mu * mu)


cdef inline LossTerms evaluate_poisson(vec eta, vec y) noexcept nogil:
    """Return the terms of the Poisson family with mu = e^eta."""
    cdef vec mu = vec_exp(eta)
    cdef vec y_log_ratio = mask_lanes(is_greater(y, splat(0)), y * (vec_log(y) - eta))
    return LossTerms(y_log_ratio + (mu - y), mu - y, mu, mu)


cdef inline LossTerms evaluate_gamma_inverse(vec eta, vec y) noexcept nogil:
    """Return the terms of the gamma family with mu = 1 / eta.

    Infinite loss if eta <= 0.
    """
    cdef vec ratio = y * eta, mu = splat(1) / eta
    cdef vec loss = (ratio - splat(1)) - vec_log(ratio)
    loss = select_lanes(is_greater(eta, splat(0)), loss, splat(INFINITY))
    return LossTerms(loss, y - mu, mu * mu, mu * mu)


cdef inline LossTerms evaluate_gamma_log(vec eta, vec y) noexcept nogil:
    """Return the terms of the gamma family with mu = e^eta."""
    cdef vec one = splat(1), ratio = y * vec_exp(-eta)
    return LossTerms((ratio - one) - (vec_log(y) - eta), one - ratio, ratio, one)


cdef inline LossTerms evaluate_probit(vec eta, vec y) noexcept nogil:
    """Return the terms of the binomial family with mu = Phi(eta).

    With a = |eta|, the *tail* outcome has probability P(Z > a) and the *bulk* outcome
    the remainder. A hazard is the normal density divided by the outcome's probability.
    """
    cdef bits is_positive = is_greater(eta, splat(0))
    cdef vec one = splat(1), a = vec_abs(eta), half_square = splat(0.5) * a * a
    cdef vec scaled = vec_scaled_normal_tail(a), density = vec_exp_finite(-half_square)
    cdef vec tail = scaled * density, inverse = one / (one - tail)
    cdef vec tail_hazard = splat(0.3989422804014327) / scaled
    cdef vec bulk_hazard = splat(0.3989422804014327) * density * inverse
    cdef vec y_tail = select_lanes(is_positive, one - y, y)
    cdef vec y_bulk = select_lanes(is_positive, y, one - y)
    cdef vec gradient_eta = y_tail * tail_hazard - y_bulk * bulk_hazard
    # tail_hazard * (tail_hazard - a) tends to 1, but the difference cancels.
    cdef vec second_derivative = tail_hazard * (tail_hazard - a)
    second_derivative = select_lanes(
        is_greater(a, splat(1e3)), one - one / (a * a), second_derivative
    )
    cdef vec loss = y_tail * (half_square - vec_log(scaled))
    return LossTerms(
        loss + y_bulk * vec_log1p(tail * inverse),
        select_lanes(is_positive, gradient_eta, -gradient_eta),
        y_tail * second_derivative + y_bulk * bulk_hazard * (bulk_hazard + a),
        tail_hazard * bulk_hazard,
    )


cdef inline LossTerms evaluate_cloglog(vec eta, vec y) noexcept nogil:
    """Return the terms of the binomial family with mu = 1 - e^-t and t = e^eta.

    g is the derivative of log(mu) in eta.
    """
    cdef vec one = splat(1)
    cdef vec t = vec_exp(-vec_max(-vec_max(eta, splat(-700)), splat(-700)))
    cdef vec mu = -evaluate_exp(-t, True), one_minus_mu = vec_exp_finite(-t)
    cdef vec g = t * one_minus_mu / mu
    cdef vec minus_log_mu = select_lanes(
        is_greater(eta, splat(-700)), vec_log1p(one_minus_mu / mu), -eta
    )
    cdef vec second_derivative = select_lanes(
        is_greater(t, splat(1e-6)), g * (g + t - one), splat(0.5) * t
    )
    return LossTerms(
        (one - y) * t + y * minus_log_mu,
        (one - y) * t - y * g,
        (one - y) * t + y * second_derivative,
        t * g,
    )


cdef inline vec bound_log_weight_derivative(int family, vec eta) noexcept nogil:
    """Return a bound on |d log(hessian_weight) / d eta|, clipped to [1, 700]."""
    if family != PROBIT and family != CLOGLOG:
        return splat(1)
    cdef vec rate = vec_abs(eta) if family == PROBIT else vec_exp(eta)
    return vec_max(-vec_max(-rate, splat(-700)), splat(1))


cdef inline LossTerms evaluate_family(int FAMILY, vec eta, vec y) noexcept nogil:
    """Return the terms of FAMILY, which is not BINOMIAL, MULTINOMIAL or CUSTOM."""
    if FAMILY == GAUSSIAN:
        return evaluate_gaussian(eta, y)
    if FAMILY == GAUSSIAN_LOG:
        return evaluate_gaussian_log(eta, y)
    if FAMILY == POISSON:
        return evaluate_poisson(eta, y)
    if FAMILY == GAMMA_INVERSE:
        return evaluate_gamma_inverse(eta, y)
    if FAMILY == GAMMA_LOG:
        return evaluate_gamma_log(eta, y)
    if FAMILY == PROBIT:
        return evaluate_probit(eta, y)
    return evaluate_cloglog(eta, y)
