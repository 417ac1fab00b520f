"""Choose how far to go along a step."""

from collections.abc import Callable
from typing import NamedTuple, TypeVar

import numpy as np

from ..matrices import Array
from . import tuning
from .objective import Point, dot

T = TypeVar("T")


class _Trial(NamedTuple):
    step_size: float
    point: Point
    directional_derivative: float


def backtrack(
    evaluate: Callable[[Array], Point],
    start: Point,
    step: Array,
    max_trials: int = tuning.MAX_LINE_SEARCH_TRIALS,
) -> tuple[Point, float] | None:
    """Return a point along ``step`` from ``start`` and its step size, or None.

    The point meets Armijo's condition, and if the step was shortened, Wolfe's curvature
    condition too. Without the latter, a fit would only approach the steep rise that one
    extreme row causes, and the Hessian would never include that row.
    """
    derivative, step_size = dot(start.gradient, step), 1.0
    lower, upper = _Trial(0.0, start, derivative), None
    noise = start.noise + tuning.VALUE_NOISE * abs(start.value)
    for n_trials in range(max_trials):
        point = evaluate(start.theta + step_size * step)
        trial = _Trial(step_size, point, dot(point.gradient, step))
        increase, expected = point.value - start.value, step_size * derivative
        # Near the optimum the values differ by rounding alone, so the derivative
        # decides: the approximate Wolfe condition of Hager and Zhang (2005).
        has_decreased = increase <= tuning.ARMIJO_FRACTION * expected or (
            increase <= noise - 10 * tuning.ARMIJO_FRACTION * expected
            and trial.directional_derivative <= -derivative / 2
        )
        is_flatter = trial.directional_derivative >= tuning.WOLFE_FRACTION * derivative
        if not (has_decreased and point.is_finite()):
            upper = trial
        elif upper is None or is_flatter:
            return point, step_size
        else:
            lower = trial
        assert upper is not None
        step_size = _interpolate(lower, upper, n_trials)
        if n_trials == 0 and start.value:  # a nearly singular Hessian gives huge steps
            step_size = min(step_size, 10 * abs(start.value / derivative))
    return (lower.point, lower.step_size) if lower.step_size else None


def _interpolate(lower: _Trial, upper: _Trial, n_trials: int) -> float:
    """Return the next step size between those of ``lower`` and ``upper``."""
    width = upper.step_size - lower.step_size
    secant = (upper.point.value - lower.point.value) / np.float64(width)
    first, last = lower.directional_derivative, upper.directional_derivative
    if not (upper.point.is_finite() and last > first):
        fraction = 0.5 if lower.step_size else 0.1
    elif not lower.step_size:  # the minimum of a parabola, safeguarded
        fraction = 0.5 / ((1 - secant / first) or 1)
        fraction = min(max(fraction, 0.1 if n_trials < 3 else 0.01), 0.5)
    else:  # where the tangents meet, which is exact for a kink; else bisection
        fraction = (last - secant) / (last - first)
        fraction = fraction if 0 < fraction < 1 and n_trials % 3 else 0.5
    return float(lower.step_size + fraction * width)


def backtrack_proximal(
    evaluate: Callable[[float], tuple[float, T]],
    value: float,
    predicted_decrease: float,
    noise: float,
) -> tuple[float, T] | None:
    """Return a step size that meets Armijo's condition and its trial, or None.

    ``evaluate`` maps a step size to the objective and the trial. Only values are used,
    as an L1 penalty has kinks; an increase of ``noise`` over ``value`` is tolerated. A
    much shortened step is then extended by bisection, for the reason in `backtrack`.
    """
    step_size = upper = 1.0
    required = tuning.PROXIMAL_ARMIJO_FRACTION * predicted_decrease
    for _ in range(tuning.MAX_LINE_SEARCH_TRIALS):
        best_value, best = evaluate(step_size)
        if best_value <= value - step_size * required + noise:
            break
        is_close = best_value < value + 100 * predicted_decrease
        upper, step_size = step_size, step_size * (0.4 if is_close else 0.05)
    else:
        return None
    for _ in range(tuning.PROXIMAL_BISECTIONS if step_size < 0.3 else 0):
        middle = (step_size * upper) ** 0.5
        if (trial := evaluate(middle))[0] < best_value:
            step_size, (best_value, best) = middle, trial
        else:
            upper = middle
    return step_size, best


def search_newton_step(
    evaluate: Callable[[Array], Point],
    evaluate_gradient: Callable[[Array], Point],
    start: Point,
    step: Array,
) -> Point | None:
    """Return ``evaluate`` at a multiple of ``step`` from ``start``, or None.

    Extensions are tried with ``evaluate_gradient``, which may be cheaper.
    """
    if not (result := backtrack(evaluate, start, step)):
        return None
    point, step_size = result
    remaining = dot(point.gradient, step) / (dot(start.gradient, step) or 1)
    if step_size == 1 and remaining > tuning.EXPONENTIAL_TAIL_FRACTION:
        step_size = _extrapolate(evaluate_gradient, start, step)
        if step_size > 1:
            return evaluate(start.theta + step_size * step)
    return point


def _extrapolate(
    evaluate: Callable[[Array], Point], start: Point, step: Array
) -> float:
    """Return the largest power of two of ``step`` at which the objective still falls.

    In the exponential tail of a loss, a Newton step changes eta by only 1.
    """
    step_size, noise = 1.0, start.noise + tuning.VALUE_NOISE * abs(start.value)
    while step_size < tuning.MAX_EXTRAPOLATION:
        point = evaluate(start.theta + 2 * step_size * step)
        if not (point.value <= start.value + noise and dot(point.gradient, step) < 0):
            break
        step_size *= 2
    return step_size


def minimize_quadratic_on_line(start: Point, end: Point) -> Point:
    """Return a quadratic's minimum on the line through two points, with no pass.

    Going far past ``end`` would magnify rounding errors, so ``end`` is returned then.
    """
    step, gradient_change = end.theta - start.theta, end.gradient - start.gradient
    derivative, curvature = dot(end.gradient, step), dot(gradient_change, step)
    if not 0 < abs(derivative) < 2 * curvature:
        return end
    extension = -derivative / curvature
    return end._replace(
        theta=end.theta + extension * step,
        value=end.value + extension * derivative / 2,
        gradient=end.gradient + extension * gradient_change,
    )
