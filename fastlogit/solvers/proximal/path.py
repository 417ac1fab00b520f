"""The elastic net at falling penalties."""

from collections.abc import Iterator

import numpy as np

from ...datasets.dataset import Dataset
from ...datasets.in_memory import InMemoryDataset
from ...datasets.row_space import RowSpace
from ...matrices import Array
from .. import cost_model, tuning
from ..boundary import minimize_within_domain
from ..dispatch import minimize, refine_if_cheap
from ..objective import Objective
from ..penalties import ElasticNet
from ..result import Solution, SolverOptions, Status, count_iterations
from .dispatch import solve_unscreened
from .null_fit import PathStart
from .screening import ScreenedPath


def solve_path(
    data: Dataset,
    start: PathStart,
    alphas: list[float],
    options: SolverOptions,
    guess: Array | None = None,
) -> Iterator[Solution]:
    """Yield the solution for each of the ``alphas``, from ``start`` or ``guess``.

    Each theta has a row for each score. With L1, or under ``options.relative_only``,
    a solution is held to the relative gap alone.
    """
    null = start.solution
    if null.status is Status.NOT_FINITE:
        yield null
        return
    loss = Objective(data, np.zeros(1 + data.d), not start.penalty.l1[0])
    has_l1 = bool(start.penalty.has_l1.any())
    theta = null.theta if guess is None else guess
    # One Hessian serves several ridges, but a small ridge has a compiled Newton loop.
    is_proximal = has_l1 or (
        cost_model.suits_gram(data, data.d)
        and not cost_model.suits_compiled(loss, tuning.UNSAMPLED_COMPILED_FACTOR)
    )
    positive = [alpha for alpha in alphas if alpha > 0 and is_proximal]
    for solution in _solve_proximal(loss, start, positive, theta, options):
        theta = solution.theta
        yield solution._replace(
            status=null.status if null.status is Status.SEPARATED else solution.status,
            n_iter=count_iterations(solution.attempts),
            aliased=null.aliased,
            separated=null.separated,
        )
    yield from _solve_ridges(loss, start, alphas[len(positive) :], theta, options)


def _solve_ridges(
    loss: Objective,
    start: PathStart,
    alphas: list[float],
    theta: Array,
    options: SolverOptions,
) -> Iterator[Solution]:
    """Yield the smooth solvers' solution for each of ``alphas``, from ``theta``."""
    data, family, row_space = loss.data, loss.data.family, None
    options = options._replace(relative_only=False)
    theta = family.to_reference_coding(theta).ravel()
    previous: list[tuple[float, Array]] = []
    for alpha in alphas:
        arguments = data, alpha * start.penalty.l2, loss.fit_intercept
        if not row_space and cost_model.suits_row_space(Objective(*arguments)):
            assert isinstance(data, InMemoryDataset)
            row_space = RowSpace(data, start.penalty.l2)
        if len(previous) > 1 and alpha > 0 and not family.has_positive_eta_domain:
            theta = _extrapolate_solutions(previous, alpha)
        solution = minimize(Objective(*arguments, row_space=row_space), theta, options)
        theta, is_converged = solution.theta, solution.status is Status.CONVERGED
        previous = [*previous[-2:], (alpha, theta)] if is_converged else []
        yield solution._replace(
            theta=family.to_symmetric_coding(theta.reshape(loss.shape))
        )


def _extrapolate_solutions(previous: list[tuple[float, Array]], alpha: float) -> Array:
    """Return theta at ``alpha``, on a polynomial in log alpha through ``previous``.

    Of those (alpha, theta), it uses the last whose spacing is like that of ``alpha``.
    """
    logs = np.log([*(previous_alpha for previous_alpha, _ in previous), alpha])
    spacings, count = -np.diff(logs), 1
    while count < len(previous) and 0 < spacings[-1] < 1.5 * spacings[-1 - count]:
        count += 1
    weights = np.linalg.solve(
        np.vander(logs[-1 - count : -1] - logs[-1], increasing=True).T, np.eye(count)[0]
    )
    return np.einsum("k,kj->j", weights, [theta for _, theta in previous[-count:]])


def _solve_proximal(
    loss: Objective,
    start: PathStart,
    alphas: list[float],
    theta: Array,
    options: SolverOptions,
) -> Iterator[Solution]:
    if not alphas:
        return iter(())
    has_boundary = bool(loss.data.family.boundaries)
    if not (options.relative_only or has_boundary):
        options = refine_if_cheap(loss, options)
    if start.penalty.has_l1.any():
        options = options._replace(relative_only=True)
    if start.solution.separated is not None:
        start = _bound_separated_columns(start, max(alphas))
    if has_boundary:
        return (_solve_within_domain(loss, start, alpha, options) for alpha in alphas)
    if isinstance(loss.data, InMemoryDataset):
        return ScreenedPath(loss, start, theta, options).solve(alphas)
    return solve_unscreened(loss, theta, start.penalty, alphas, options)


def _solve_within_domain(
    loss: Objective, start: PathStart, alpha: float, options: SolverOptions
) -> Solution:
    """Return the solution for ``alpha`` under a link whose domain has a boundary."""

    def solve(
        relaxed: Objective, theta: Array | None, stage: SolverOptions
    ) -> Solution:
        theta = start.solution.theta if theta is None else theta
        return next(solve_unscreened(relaxed, theta, start.penalty, [alpha], stage))

    return minimize_within_domain(solve, loss, options, start.penalty.scale(alpha))


def _bound_separated_columns(start: PathStart, max_alpha: float) -> PathStart:
    """Give the separated columns a negligible ridge, so that a minimum exists."""
    theta, separated = start.solution.theta, start.solution.separated
    assert separated is not None
    is_separated = separated.reshape(-1, theta.shape[1]).sum(axis=0) > 0
    is_separated[0] = False
    squares = (theta**2).sum(axis=0)
    ridge = tuning.SEPARATED_PENALTY / max_alpha / np.where(squares > 0, squares, 1)
    l1, l2 = start.penalty
    return start._replace(penalty=ElasticNet(l1, np.where(is_separated, ridge, l2)))
