# From a block's linear predictors and responses to its loss and the derivatives of that
# in eta. Nothing here reads X.


# A user's compiled family: (n_rows, eta, y, loss, gradient_eta, hessian_weight).
ctypedef void (*LossFunction)(
    intp, const double*, const double*, double*, double*, double*
) noexcept nogil


cdef struct RowBuffers:  # each has `stride` doubles per output or class
    intp n_padded_rows  # a multiple of ROW_PADDING; the padding has weight 0
    intp stride
    intp n_outputs
    const double* y
    const double* weight  # NULL for all ones
    double* eta
    double* gradient_eta
    double* hessian_weight  # per class if multinomial
    double* probability  # per class if multinomial; else the losses of a CUSTOM family
    LossFunction loss_function


cdef inline vec apply_weight(vec value, vec weight) noexcept nogil:
    """Return value * weight, or 0 where `weight` is 0, even if `value` is inf."""
    return mask_lanes(is_greater(weight, splat(0)), value * weight)


cdef inline vec evaluate_logistic_block(
    const RowBuffers* buffers, bint WEIGHTED
) noexcept nogil:
    """Compute `evaluate_loss` for loss = log(1 + e^eta) - y eta.

    The terms are functions of e = e^-|eta|, so that both tails keep their relative
    accuracy.
    """
    cdef vec one = splat(1), loss = splat(0), product = splat(0)
    cdef vec eta, e, p_max, p_min, sign_residual, w, gradient, variance
    cdef const double* y = buffers.y
    cdef const double* weight = buffers.weight
    cdef double* etas = buffers.eta
    cdef double* gradients = buffers.gradient_eta
    cdef double* hessian_weights = buffers.hessian_weight
    cdef intp i, count = buffers.n_padded_rows
    # Short loops let the CPU overlap the long dependency chains of several vectors.
    for i from 0 <= i < count by LANES:
        store_f64(gradients + i, vec_exp_finite(-vec_abs(load_f64(etas + i))))
    if WEIGHTED:
        for i from 0 <= i < count by LANES:
            loss = loss + load_f64(weight + i) * vec_log1p(load_f64(gradients + i))
    for i from 0 <= i < count by LANES:
        eta, e = load_f64(etas + i), load_f64(gradients + i)
        p_max = one / (one + e)
        p_min = e * p_max
        sign_residual = mask_lanes(is_greater(eta, splat(0)), one) - load_f64(y + i)
        gradient = (
            sign_residual + select_lanes(is_greater(eta, splat(0)), -p_min, p_min)
        )
        variance = p_min * p_max
        if WEIGHTED:
            w = load_f64(weight + i)
            loss = loss + apply_weight(sign_residual * eta, w)
            gradient, variance = gradient * w, variance * w
        else:  # one log serves the block: 1 + product is the product of all 1 + e
            loss = loss + sign_residual * eta
            product = product * (one + e) + e
        store_f64(gradients + i, gradient)
        store_f64(hessian_weights + i, variance)
    return loss if WEIGHTED else loss + vec_log1p(product)


cdef void exponentiate_scores(
    const double* scores, intp n_classes, intp count, intp stride, double* out
) noexcept nogil:
    """Set out = e^scores for `n_classes` rows of `count` scores, all at most 0."""
    cdef intp i, k
    for k in range(n_classes):
        for i from k * stride <= i < k * stride + count by LANES:
            store_f64(out + i, vec_exp_finite(load_f64(scores + i)))


cdef inline vec sum_all_but_max(
    const double* e, intp count, intp stride
) noexcept nogil:
    """Return sum(e) - 1 without cancellation, where the maximum of `e` is 1."""
    cdef vec value, others = splat(0), ties = splat(-1)
    cdef bits is_max
    cdef intp k
    for k in range(count):
        value = load_f64(e + k * stride)
        is_max = is_equal(value, splat(1))
        others = others + mask_lanes(~is_max, value)
        ties = ties + mask_lanes(is_max, value)
    return vec_max(others + ties, splat(0))


cdef vec evaluate_softmax_block(const RowBuffers* buffers) noexcept nogil:
    """Compute `evaluate_loss` for loss = log(sum e^eta) - eta[y].

    Class 0 has eta = 0.
    """
    cdef intp i, k, index, count = buffers.n_padded_rows, stride = buffers.stride
    cdef intp n_classes = buffers.n_outputs + 1
    cdef vec one = splat(1), loss = splat(0)
    cdef vec y, w, class_index, max_score, eta, e, observed_eta, others, inverse, p
    cdef vec one_minus_p
    cdef double* probability = buffers.probability
    cdef double* hessian_weight = buffers.hessian_weight
    cdef double* gradient_eta = buffers.gradient_eta
    cdef const double* etas = buffers.eta
    cdef bits is_observed
    for i from 0 <= i < count by LANES:
        w = load_f64(buffers.weight + i) if buffers.weight != NULL else one
        y = load_f64(buffers.y + i)
        class_index = one
        max_score = splat(0)
        observed_eta = splat(0)
        for k in range(n_classes - 1):
            eta = load_f64(etas + k * stride + i)
            max_score = vec_max(eta, max_score)
            observed_eta = observed_eta + mask_lanes(is_equal(y, class_index), eta)
            class_index = class_index + one
        loss = loss + apply_weight(max_score - observed_eta, w)
        store_f64(probability + i, -max_score)
        for k in range(n_classes - 1):
            eta = load_f64(etas + k * stride + i)
            store_f64(probability + (k + 1) * stride + i, eta - max_score)
    exponentiate_scores(probability, n_classes, count, stride, probability)
    for i from 0 <= i < count by LANES:
        w = load_f64(buffers.weight + i) if buffers.weight != NULL else one
        others = sum_all_but_max(probability + i, n_classes, stride)
        loss = loss + w * vec_log1p(others)
        inverse = mask_lanes(is_greater(w, splat(0)), one / (one + others))
        y, class_index, others = load_f64(buffers.y + i), splat(0), others * inverse
        for k in range(n_classes):
            index = k * stride + i
            e, is_observed = load_f64(probability + index), is_equal(y, class_index)
            p = e * inverse
            # For the most probable class, 1 - p would cancel.
            one_minus_p = select_lanes(is_equal(e, one), others, one - p)
            store_f64(probability + index, p)
            store_f64(hessian_weight + index, w * p * one_minus_p)
            if k:
                store_f64(
                    gradient_eta + index - stride,
                    w * select_lanes(is_observed, -one_minus_p, p),
                )
            class_index = class_index + one
    return loss


cdef inline vec evaluate_glm_block(
    int FAMILY, bint use_expected, const RowBuffers* buffers
) noexcept nogil:
    """Compute `evaluate_loss` for FAMILY, with the Fisher weight if `use_expected`."""
    cdef vec w, hessian_weight, loss = splat(0)
    cdef RowBuffers local = buffers[0]
    cdef LossTerms row
    cdef intp i
    for i from 0 <= i < local.n_padded_rows by LANES:
        w = load_f64(local.weight + i) if local.weight != NULL else splat(1)
        row = evaluate_family(FAMILY, load_f64(local.eta + i), load_f64(local.y + i))
        loss = loss + apply_weight(row.loss, w)
        store_f64(local.gradient_eta + i, apply_weight(row.gradient_eta, w))
        hessian_weight = row.expected_weight if use_expected else row.observed_weight
        store_f64(local.hessian_weight + i, apply_weight(hessian_weight, w))
    return loss


cdef vec evaluate_custom_block(const RowBuffers* buffers) noexcept nogil:
    """Compute `evaluate_loss` by calling `buffers.loss_function`."""
    cdef vec w, loss = splat(0)
    cdef intp i
    buffers.loss_function(
        buffers.n_padded_rows, buffers.eta, buffers.y, buffers.probability,
        buffers.gradient_eta, buffers.hessian_weight,
    )
    for i from 0 <= i < buffers.n_padded_rows by LANES:
        w = load_f64(buffers.weight + i) if buffers.weight != NULL else splat(1)
        loss = loss + apply_weight(load_f64(buffers.probability + i), w)
        store_f64(
            buffers.gradient_eta + i,
            apply_weight(load_f64(buffers.gradient_eta + i), w),
        )
        store_f64(
            buffers.hessian_weight + i,
            apply_weight(load_f64(buffers.hessian_weight + i), w),
        )
    return loss


cdef vec evaluate_loss(int family, const RowBuffers* buffers) noexcept nogil:
    """Fill the weighted derivatives in `buffers`, and return the loss summed per lane.

    `family` must be a valid code, as `check_family` ensures.
    """
    cdef bint use_expected = family & EXPECTED
    family &= ~EXPECTED
    if family == MULTINOMIAL:
        return evaluate_softmax_block(buffers)
    if family == CUSTOM:
        return evaluate_custom_block(buffers)
    if family == GAUSSIAN:
        return evaluate_glm_block(GAUSSIAN, use_expected, buffers)
    if family == GAUSSIAN_LOG:
        return evaluate_glm_block(GAUSSIAN_LOG, use_expected, buffers)
    if family == POISSON:
        return evaluate_glm_block(POISSON, use_expected, buffers)
    if family == GAMMA_INVERSE:
        return evaluate_glm_block(GAMMA_INVERSE, use_expected, buffers)
    if family == GAMMA_LOG:
        return evaluate_glm_block(GAMMA_LOG, use_expected, buffers)
    if family == PROBIT:
        return evaluate_glm_block(PROBIT, use_expected, buffers)
    if family == CLOGLOG:
        return evaluate_glm_block(CLOGLOG, use_expected, buffers)
    if buffers.weight != NULL:
        return evaluate_logistic_block(buffers, True)
    return evaluate_logistic_block(buffers, False)


cdef inline vec sum_pearson_terms(
    const double* gradient_eta, const double* hessian_weights, intp count
) noexcept nogil:
    """Return w (y - mu)^2 / V(mu) over `count` rows, summed per lane.

    `hessian_weights` must be Fisher weights, and 0 in the padding.
    """
    cdef vec gradient, hessian_weight, sums = splat(0)
    cdef intp i
    for i from 0 <= i < count by LANES:
        gradient = load_f64(gradient_eta + i)
        hessian_weight = load_f64(hessian_weights + i)
        sums = sums + mask_lanes(
            is_greater(hessian_weight, splat(0)), gradient * gradient / hessian_weight
        )
    return sums


cdef void multiply_eta_hessian(
    int family, const RowBuffers* buffers, double* u
) noexcept nogil:
    """Multiply `u`, a change in eta, by the Hessian of the loss in eta, in place.

    For the multinomial, the mean of `u` is refined, so that a shift of all the probable
    classes gives 0 to the square of the rounding error. Rank tests depend on that.
    """
    cdef intp i, k, index, stride = buffers.stride
    cdef const double* p = buffers.probability + stride
    cdef vec mean, correction, w
    for i from 0 <= i < buffers.n_padded_rows by LANES:
        if family != MULTINOMIAL:
            store_f64(
                u + i,
                apply_weight(load_f64(u + i), load_f64(buffers.hessian_weight + i)),
            )
            continue
        mean = splat(0)
        w = load_f64(buffers.weight + i) if buffers.weight != NULL else splat(1)
        for k in range(buffers.n_outputs):
            index = k * stride + i
            mean = mean + load_f64(p + index) * load_f64(u + index)
        correction = -mean * load_f64(buffers.probability + i)
        for k in range(buffers.n_outputs):
            index = k * stride + i
            store_f64(u + index, load_f64(u + index) - mean)
            correction = correction + load_f64(p + index) * load_f64(u + index)
        for k in range(buffers.n_outputs):
            index = k * stride + i
            store_f64(
                u + index,
                apply_weight(load_f64(u + index) - correction, w * load_f64(p + index)),
            )
