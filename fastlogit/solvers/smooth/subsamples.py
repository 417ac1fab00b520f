"""A starting point for tall data, from fits on subsamples of growing size."""

import math
from collections.abc import Callable
from functools import partial

from ...matrices import Array
from .. import tuning
from ..hessian.sketch import Sketcher
from ..line_search import backtrack
from ..objective import Objective, Point, dot
from ..result import SolverOptions


def fit_subsamples(
    objective: Objective, start: Array | None, options: SolverOptions
) -> tuple[Array, float, Sketcher]:
    """Fit subsamples of ``objective`` from ``start``, unless the null model is better.

    Return the estimate, the decrement to expect there on all the rows, and the sketcher
    with what it has measured.
    """
    data, sketcher, null = (
        objective.data,
        Sketcher(objective),
        objective.compute_null_theta(),
    )
    theta, distance = (null, math.inf) if start is None else (start, 0.0)
    for n_rows in _choose_subsample_sizes(objective):
        subsample, loss_scale, inflation = data.subsample(n_rows)
        stage = Objective(
            subsample,
            objective.ridge,
            objective.fit_intercept,
            objective.counter,
            loss_scale=loss_scale,
        )
        if start is not None and not (
            stage.evaluate(theta).value <= stage.evaluate(null).value
        ):
            return fit_subsamples(objective, None, options)
        variance = inflation * data.total_weight / data.n_active_rows
        theta, distance = _fit_subsample(
            stage, theta, options, sketcher, variance, is_warm=start is not None
        )
    return theta, distance, sketcher


def _choose_subsample_sizes(objective: Objective) -> list[int]:
    data, sizes = objective.data, []
    min_rows = max(
        tuning.SUBSAMPLE_ROWS_PER_PARAMETER * objective.size,
        (tuning.MIN_SUBSAMPLE_COST + data.overhead / 4) / data.row_cost,
    )
    n_rows = data.n // tuning.SUBSAMPLE_GROWTH
    while n_rows >= min_rows:
        sizes.append(n_rows)
        n_rows //= tuning.SUBSAMPLE_GROWTH
    if not sizes and data.n >= tuning.SUBSAMPLE_GROWTH / 2 * min_rows:
        return [int(min_rows)]
    return sizes[::-1]


def _fit_subsample(
    objective: Objective,
    theta: Array,
    options: SolverOptions,
    sketcher: Sketcher,
    variance: float,
    is_warm: bool,
) -> tuple[Array, float]:
    """Take Newton steps until the rest is below the subsample's own sampling error.

    ``variance`` is that of the subsample's estimate, in squared standard errors. It
    also damps the steps, to hold back columns that the subsample has hardly seen.
    Return the estimate, and the decrement to expect there on all the rows.
    """
    data, sampling_error = objective.data, 0.0
    is_cold = sketcher.cholesky is None and not is_warm
    n_rows = sketcher.choose_size(data, 1)
    evaluate = partial(sketcher.evaluate, objective, n_rows)
    is_exact = data.family.is_quadratic and n_rows > tuning.MAX_SKETCH_FRACTION * data.n
    point = evaluate_in_domain(objective, evaluate, theta)
    for n_iter in range(tuning.MAX_SUBSAMPLE_STEPS):
        if not point.is_finite():
            break
        if not sketcher.factorize(objective, point.grams, variance):
            point = evaluate(point.theta)
            continue
        dispersion = objective.estimate_dispersion(point.value)
        sampling_error = (objective.size * variance * dispersion) ** 0.5
        step = -sketcher.solve(point.gradient)
        decrement = abs(dot(point.gradient, step)) ** 0.5
        options.log_step(data.n, point.value, decrement)
        is_first = n_iter == 0
        tolerated = tuning.WARM_START_MARGIN * sampling_error * (is_warm and is_first)
        if not decrement > tolerated:
            break
        if is_exact:
            return point.theta + step, sampling_error
        if is_cold and is_first:
            step *= compute_first_step_size(objective, decrement)
        else:
            rate = min(sketcher.estimate_eta_change(step, decrement) / 3, 1)
            remaining = max(rate, tuning.MIN_SUBSAMPLE_RATE) * decrement
            if remaining <= tuning.SUBSAMPLE_ACCURACY * sampling_error:
                return point.theta + step, sampling_error
        if not (result := backtrack(evaluate, point, step, tuning.MAX_SKETCH_TRIALS)):
            break
        point, step_size = result
        if step_size < tuning.MIN_SKETCH_STEP_SIZE:
            break
    return point.theta, sampling_error


def compute_first_step_size(objective: Objective, decrement: float) -> float:
    """Return the factor that lengthens a logit's step of ``decrement`` from the null.

    That step is a least-squares fit with R^2 = decrement^2 / weight. Divided by
    1 - R^2 it is the linear discriminant, which is much nearer to the optimum.
    """
    weight = compute_discriminant_weight(objective)
    return 1 / max(1 - decrement**2 / weight, 0.5) if weight else 1.0


def compute_discriminant_weight(objective: Objective) -> float:
    """Return the weight in `compute_first_step_size`; 0 unless the link is logit."""
    data = objective.data
    total_weight = objective.loss_scale * data.total_weight
    return total_weight * objective.shape[0] * data.family.is_logit


def evaluate_in_domain(
    objective: Objective, evaluate: Callable[[Array], Point], theta: Array
) -> Point:
    """Return ``evaluate`` at ``theta``, moved towards the null model if it is invalid.

    A subsample's estimate may give other rows an impossible mean.
    """
    point = evaluate(theta)
    for _ in range(tuning.MAX_DOMAIN_RETREATS):
        if point.value != math.inf:
            break
        towards_null = objective.compute_null_theta() - point.theta
        point = evaluate(point.theta + tuning.DOMAIN_RETREAT_FRACTION * towards_null)
    return point
