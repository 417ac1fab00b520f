"""The loss of one row under each single-output family, and its derivatives in eta.

Except for the binomial, each loss is half the unit deviance. Numba's cache does not
detect a change to this file: touch `kernels.py` after one.
"""

from math import erfc, exp, expm1, inf, log, log1p, pi, sqrt
from typing import TypeAlias

from .. import codes

#: (loss, gradient_eta, hessian_weight).
LossTerms: TypeAlias = tuple[float, float, float]


def exp_or_inf(z: float) -> float:
    """Return e^z, or infinity where that would overflow."""
    return inf if z > 709 else exp(z)


def evaluate_logit(eta: float, y: float) -> LossTerms:
    """Return the binomial terms for p = 1 / (1 + e^-eta), with q = 1 - p."""
    e = exp(-abs(eta))
    p, q = (1 / (1 + e), e / (1 + e)) if eta > 0 else (e / (1 + e), 1 / (1 + e))
    loss = y * max(-eta, 0.0) + (1 - y) * max(eta, 0.0) + log1p(e)
    return loss, (1 - y) * p - y * q, p * q


def evaluate_normal_tail(z: float) -> LossTerms:
    """Return -log P(Z > z) for a standard normal Z, and its two derivatives."""
    if z > 30:  # Laplace's continued fraction for hazard - z
        excess = 0.0
        for k in range(20, 0, -1):
            excess = k / (z + excess)
        hazard = z + excess
        return z * z / 2 + log(hazard * sqrt(2 * pi)), hazard, hazard * excess
    tail = erfc(z / sqrt(2)) / 2
    hazard = exp(-z * z / 2) / sqrt(2 * pi) / tail
    loss = -log(tail) if z > 0 else -log1p(-erfc(-z / sqrt(2)) / 2)
    return loss, hazard, hazard * (hazard - z)


def evaluate_probit(eta: float, y: float, use_expected: bool) -> LossTerms:
    """Return the binomial terms for mu = Phi(eta)."""
    loss0, hazard0, weight0 = evaluate_normal_tail(eta)  # for y = 0
    loss1, hazard1, weight1 = evaluate_normal_tail(-eta)
    weight = hazard0 * hazard1 if use_expected else (1 - y) * weight0 + y * weight1
    return (1 - y) * loss0 + y * loss1, (1 - y) * hazard0 - y * hazard1, weight


def evaluate_cloglog(eta: float, y: float, use_expected: bool) -> LossTerms:
    """Return the binomial terms for mu = 1 - e^-t, with t = e^eta."""
    t = exp(min(max(eta, -700.0), 700.0))
    mu = -expm1(-t)
    log_mu = eta if eta < -700 else log(mu) if t < 1 else log1p(-exp(-t))
    g = t * exp(-t) / mu  # the derivative of log_mu
    minus_dg = g * (g + t - 1) if t > 1e-6 else t / 2
    weight = t * g if use_expected else (1 - y) * t + y * minus_dg
    return (1 - y) * t - y * log_mu, (1 - y) * t - y * g, weight


def evaluate_family(family: int, eta: float, y: float) -> LossTerms:
    """Return the terms at ``eta`` and ``y`` of the family whose code is ``family``.

    With `codes.EXPECTED` added to the code, the Hessian weight is Fisher's.
    """
    use_expected, family = family >= codes.EXPECTED, family % codes.EXPECTED
    if family == codes.BINOMIAL:
        return evaluate_logit(eta, y)
    if family == codes.PROBIT:
        return evaluate_probit(eta, y, use_expected)
    if family == codes.CLOGLOG:
        return evaluate_cloglog(eta, y, use_expected)
    if family == codes.GAUSSIAN:
        return (eta - y) ** 2 / 2, eta - y, 1.0
    if family == codes.GAUSSIAN_LOG:  # Fisher's weight: the observed can be negative
        mu = exp_or_inf(eta)
        return (mu - y) * (mu - y) / 2, (mu - y) * mu, mu * mu
    if family == codes.GAMMA_INVERSE:
        loss = y * eta - 1 - log(y * eta) if y * eta > 0 else inf
        return loss, y - 1 / eta, 1 / eta**2
    if family == codes.GAMMA_LOG:
        ratio = y * exp_or_inf(-eta)
        return ratio - 1 - log(y) + eta, 1 - ratio, 1.0 if use_expected else ratio
    if family == codes.POISSON:
        mu = exp_or_inf(eta)
        return (y * (log(y) - eta) if y > 0 else 0.0) + mu - y, mu - y, mu
    raise ValueError("family is not the code of a built-in single-output family")


def bound_log_weight_derivative(family: int, eta: float) -> float:
    """Return a bound on |d log(hessian_weight) / d eta|, clipped to [1, 700]."""
    if family % codes.EXPECTED == codes.PROBIT:
        return min(max(abs(eta), 1.0), 700.0)
    if family % codes.EXPECTED == codes.CLOGLOG:
        return min(max(exp_or_inf(eta), 1.0), 700.0)
    return 1.0
