"""Epochs of SGD over data in memory, until the objective is near its minimum."""

import numpy as np

from ...datasets.in_memory import InMemoryDataset
from ...datasets.sampling import shuffle_row_indices
from ...datasets.training_data import TrainingData
from .. import tuning
from ..objective import Point
from ..report import SolverAttempt, SolverReport
from ..result import SolverOptions, Status
from .monitor import ConvergenceMonitor
from .options import EpochSchedule
from .state import SGDState

Result = tuple[SGDState, Status, int]


def run_epochs(
    data: InMemoryDataset,
    state: SGDState,
    options: SolverOptions,
    checks_convergence: bool,
    rng: np.random.Generator | None,
) -> tuple[SGDState, Status, int, SolverReport]:
    """Run SGD on ``data`` from ``state``; return (state, status, epochs, report).

    ``options.tol`` is relative. Without ``checks_convergence``, every epoch is run.
    ``rng`` shuffles the rows, if it is given.
    """
    run = _run_at_fixed_rate if state.options.learning_rate else _run_at_automatic_rate
    monitor = ConvergenceMonitor(data, state.copy())
    state, status, n_epochs = run(
        data, state, monitor, options, checks_convergence, rng
    )
    attempts = (SolverAttempt("sgd", n_epochs, n_epochs, status.value),)
    if not (exact := monitor.exact_solution) or status is Status.NOT_FINITE:
        return state, status, n_epochs, SolverReport(attempts, np.inf)
    gap = max(monitor.compute_value(state.theta) - exact.value, 0) + exact.gap
    return state, status, n_epochs, SolverReport(attempts + exact.attempts, float(gap))


def _run_at_fixed_rate(
    data: InMemoryDataset,
    state: SGDState,
    monitor: ConvergenceMonitor,
    options: SolverOptions,
    checks_convergence: bool,
    rng: np.random.Generator | None,
) -> Result:
    """Every step is the user's own rule, so no other solver moves the parameters."""
    schedule = EpochSchedule(1 / data.total_weight)
    for epoch in range(1, options.max_iter + 1):
        if not state.run_pass(_order_rows(data, state, rng), data.engine, schedule):
            return state, Status.NOT_FINITE, epoch
        if checks_convergence:
            if not (point := monitor.evaluate(state.theta)).is_finite():
                return state, Status.NOT_FINITE, epoch
            is_near = _seems_converged(data, monitor, point, options)
            if is_near and _is_certified(monitor, point, options.tol):
                return state, Status.CONVERGED, epoch
    limit = tuning.SGD_DIVERGENCE_RATIO * abs(monitor.initial_value)
    is_finite = monitor.compute_value(state.theta) <= limit
    return state, Status.MAX_ITER if is_finite else Status.NOT_FINITE, options.max_iter


def _run_at_automatic_rate(
    data: InMemoryDataset,
    state: SGDState,
    monitor: ConvergenceMonitor,
    options: SolverOptions,
    checks_convergence: bool,
    rng: np.random.Generator | None,
) -> Result:
    """After the first, an epoch takes a fraction of the Newton step in total.

    The fraction grows while the objective falls, and a failed epoch is rolled back.
    If SGD seems done without a certificate, or is slow, an exact solver finishes.
    """
    initial_state, schedule, multiplier = state.copy(), EpochSchedule(), 1.0
    best = None
    for epoch in range(1, options.max_iter + 1):
        previous_state = state.copy() if best else initial_state
        is_finite = state.run_pass(_order_rows(data, state, rng), data.engine, schedule)
        if not (is_finite or np.isfinite(monitor.initial_value)):
            return state, Status.NOT_FINITE, epoch
        is_single = options.max_iter == 1 and data.family.has_polynomial_loss
        if is_finite and is_single:  # no row's loss can have exploded
            break
        point = monitor.evaluate(state.theta if is_finite else previous_state.theta)
        is_slow = tuning.MAX_SGD_EPOCHS <= epoch < options.max_iter
        if best and not (is_finite and point.value < best.value):
            state, multiplier = previous_state, multiplier / 3
            if checks_convergence and is_slow:
                return state, _finish(monitor, state, best, options.tol), epoch
            schedule = schedule._replace(rate_multiplier=multiplier)
            continue
        if not (best or (is_finite and point.value <= monitor.initial_value)):
            state, point = initial_state.copy(), monitor.evaluate(initial_state.theta)
        is_near = _seems_converged(data, monitor, point, options)
        if checks_convergence and (is_near or is_slow):
            return state, _finish(monitor, state, point, options.tol), epoch
        if best:
            expected = monitor.previous_decrease * min(multiplier, 1)
            multiplier *= 1.3 if best.value - point.value > 0.3 * expected else 0.7
        schedule, best = monitor.make_schedule(point, state, multiplier), point
    return state, Status.MAX_ITER, options.max_iter


def _seems_converged(
    data: InMemoryDataset,
    monitor: ConvergenceMonitor,
    point: Point,
    options: SolverOptions,
) -> bool:
    gap = monitor.estimate_gap(point)
    options.log_step(data.n, point.value, abs(2 * gap) ** 0.5)
    return gap <= options.tol * monitor.compute_excess(point)


def _is_certified(monitor: ConvergenceMonitor, point: Point, tol: float) -> bool:
    """Return whether ``point`` is within ``tol`` of a certified lower bound."""
    exact = monitor.solve_exactly(point, tol)
    return point.value - exact.value + exact.gap <= tol * monitor.compute_excess(point)


def _finish(
    monitor: ConvergenceMonitor, state: SGDState, point: Point, tol: float
) -> Status:
    """Certify ``state``, which is at ``point``, or move it to the exact solution."""
    if _is_certified(monitor, point, tol):
        return Status.CONVERGED
    exact = monitor.solve_exactly(point, tol)
    if exact.value < point.value:
        state.step_to(monitor.to_symmetric_coding(exact.theta))
    is_certified = exact.status in (Status.CONVERGED, Status.SEPARATED)
    return Status.CONVERGED if is_certified else Status.STALLED


def _order_rows(
    data: InMemoryDataset, state: SGDState, rng: np.random.Generator | None
) -> TrainingData:
    if rng is None or state.options.batch_size >= data.n:
        return data.rows
    order, weight = shuffle_row_indices(data.n, rng), data.rows.weight
    return data.select_rows(order, None if weight is None else weight[order]).rows
