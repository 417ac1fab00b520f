"""Compile a user's scalar functions into a family's kernel."""

from functools import partial
from math import inf, isfinite, log, log1p
from typing import Any, NamedTuple

import numpy as np
from numba import carray, cfunc, njit, types

from ..backends import codes, user_code
from ..matrices import Array

_compile = njit(**user_code.JIT_OPTIONS)
_POINTER = types.CPointer(types.float64)
_MIN_PROBABILITY = 2.0**-52  # as in R, a probability stays this far from 0 and 1


def _gaussian(y: float, mu: float) -> tuple[float, float]:
    return (y - mu) ** 2 / 2, 1.0


def _binomial(y: float, mu: float) -> tuple[float, float]:
    if not 0 <= mu <= 1:
        return inf, 1.0
    mu = min(max(mu, _MIN_PROBABILITY), 1 - _MIN_PROBABILITY)
    return -y * log(mu) - (1 - y) * log1p(-mu), mu * (1 - mu)


def _poisson(y: float, mu: float) -> tuple[float, float]:
    return ((y * log(y / mu) if y else 0.0) + mu - y if mu >= 0 else inf), mu


def _gamma(y: float, mu: float) -> tuple[float, float]:
    return y / mu - 1 - log(y / mu), mu * mu


#: The loss, as the built-in family has it, and the variance.
DISTRIBUTIONS = {
    "gaussian": _gaussian,
    "binomial": _binomial,
    "poisson": _poisson,
    "gamma": _gamma,
}
#: The variances that are 0 at an end of the range, continued beyond that end.
VARIANCES: dict[str | None, Any] = {
    "binomial": lambda mu: mu * (1 - mu),
    "poisson": lambda mu: mu,
}
_DIFFERENCE_STEP = 1e-5
_MIN_OBSERVED_FRACTION = 1e-6  # of the expected information; it keeps a weight positive


class Formulas(NamedTuple):
    code: codes.CustomFamilyCode
    row: Any  # (eta, y) -> the loss, its derivative and the expected information
    fill: Any  # (eta, y, and an array for each of those)
    means: Any
    invert: Any  # (means, an initial eta) -> eta


def compile_formulas(
    functions: dict[str, Any], distribution: str | None, is_observed: bool
) -> Formulas:
    """Compile ``functions``, keyed as the arguments of `fastlogit.Family`.

    ``distribution`` is a key of `DISTRIBUTIONS`, or None if they define the loss. The
    information is the expected one, unless it ``is_observed``.
    """
    for name, function in functions.items():
        arguments = (types.float64,) * (2 if name == "log_density" else 1)
        user_code.run_compiler(
            name, partial(function.compile, types.float64(*arguments))
        )
    mean, derivative = functions["mean"], functions["derivative"]
    row = _compile(_build_row_formula(functions, distribution))
    if is_observed:
        row = _compile(_build_observed_formula(functions, distribution, row))

    @_compile
    def fill(
        eta: Array, y: Array, loss: Array, gradient_eta: Array, hessian_weight: Array
    ) -> None:
        for i in range(len(eta)):
            value, gradient_eta[i], hessian_weight[i] = row(eta[i], y[i])
            loss[i] = value if isfinite(value) else inf

    @cfunc(types.void(types.intp, *[_POINTER] * 5))
    def block(
        n: int, eta: Any, y: Any, loss: Any, gradient_eta: Any, hessian_weight: Any
    ) -> None:
        losses = carray(loss, n)
        try:
            fill(
                carray(eta, n),
                carray(y, n),
                losses,
                carray(gradient_eta, n),
                carray(hessian_weight, n),
            )
        except Exception:  # a function that raises marks the end of its domain
            losses[:] = inf

    @_compile
    def means(eta: Array) -> Array:
        out = np.empty(len(eta))
        for i in range(len(eta)):
            out[i] = mean(eta[i])
        return out

    @_compile
    def invert(targets: Array, start: float) -> Array:
        """Solve ``mean(eta) = targets`` by damped Newton steps from ``start``.

        A target at the end of the mean's range is only approached.
        """
        out = np.empty(len(targets))
        for i, target in enumerate(targets):
            eta, residual, max_step = start, mean(start) - target, 1.0 + abs(start)
            for _ in range(300):
                step = min(max(residual / derivative(eta), -max_step), max_step)
                if not abs(step) > 1e-15 * abs(eta) or abs(residual) < 1e-40:
                    break
                new_residual = mean(eta - step) - target
                if (
                    abs(new_residual) < abs(residual)
                    and derivative(eta - step) * derivative(eta) > 0
                    and isfinite(row(eta - step, target)[0])
                ):
                    eta, residual, max_step = eta - step, new_residual, 2 * max_step
                else:
                    max_step = abs(step) / 4
            out[i] = eta
        return out

    code = codes.CustomFamilyCode(codes.CUSTOM)
    code.address, code.owner = block.address or 0, block
    return Formulas(code, row, fill, means, invert)


def _build_row_formula(functions: dict[str, Any], distribution: str | None) -> Any:
    mean, derivative = functions["mean"], functions["derivative"]
    if "log_partition" in functions:
        partition = functions["log_partition"]
        return lambda eta, y: (partition(eta) - y * eta, mean(eta) - y, derivative(eta))
    if distribution:
        loss_and_variance = _compile(DISTRIBUTIONS[distribution])
    else:
        density, variance = functions["log_density"], functions["variance"]
        loss_and_variance = _compile(lambda y, mu: (-density(y, mu), variance(mu)))

    def row(eta: float, y: float) -> tuple[float, float, float]:
        mu, mu_derivative = mean(eta), derivative(eta)
        loss, mu_variance = loss_and_variance(y, mu)
        ratio = mu_derivative / mu_variance if mu_derivative else 0.0
        return loss, (mu - y) * ratio, mu_derivative * ratio

    return row


def _build_observed_formula(
    functions: dict[str, Any], distribution: str | None, expected_row: Any
) -> Any:
    """Return ``expected_row`` with the loss's second derivative as its information.

    Only the smooth parts are differenced, so it stays accurate beside a boundary.
    """
    mean, derivative = functions["mean"], functions["derivative"]
    variance = functions.get("variance") or _compile(VARIANCES[distribution])

    def row(eta: float, y: float) -> tuple[float, float, float]:
        loss, gradient, expected = expected_row(eta, y)
        mu, slope, h = mean(eta), derivative(eta), _DIFFERENCE_STEP * (1 + abs(eta))
        if not (slope and variance(mu) > 0):
            return loss, gradient, expected
        slope_change = (derivative(eta + h) - derivative(eta - h)) / slope
        variance_change = variance(mu + h * slope) - variance(mu - h * slope)
        log_change = slope_change - variance_change / variance(mu)
        observed = expected + gradient * log_change / (2 * h)
        return loss, gradient, max(_MIN_OBSERVED_FRACTION * expected, observed)

    return row
