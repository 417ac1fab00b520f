"""Fit a model at many penalties."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..datasets.in_memory import InMemoryDataset
from ..datasets.training_data import TrainingData
from ..design.design import DesignOptions, build_design
from ..limits import check_memory
from ..matrices import Array
from ..solvers.proximal.null_fit import PathStart
from ..solvers.proximal.path import solve_path
from ..solvers.report import SolverReport
from ..solvers.result import Solution, SolverOptions, Status
from ..validation import settings
from ..validation.matrix import get_column_names, raise_for_non_finite_result
from .alpha_grid import check_alphas, derive_alpha_grid
from .fitting import create_dataset, fit_penalised_start
from .options import check_options, check_solver_options, compute_unit_penalty
from .parameters import from_symmetric_theta
from .preparation import build_training_data, check_family_or_multinomial


@dataclass(slots=True)
class PathResult:
    """The result of `regularization_path`, for each of m penalties.

    Attributes
    ----------
    alphas : ndarray of shape (m,)
    coef : ndarray of shape (m, d), or (m, K, d) for the multinomial
    intercept : ndarray of shape (m,), or (m, K)
    deviance : ndarray of shape (m,)
    converged : ndarray of bool, shape (m,)
    n_iter : ndarray of shape (m,)
    term_names : list of d strings
    classes : ndarray or None
        The multinomial's labels.
    solver_reports : list of m records
        As `LogisticRegression.solver_report_`.
    """

    alphas: Array
    coef: Array
    intercept: Array
    deviance: Array
    converged: Array
    n_iter: Array
    term_names: list[str]
    classes: Array | None
    solver_reports: list[SolverReport]


@np.errstate(all="ignore")
def regularization_path(
    X: Any,
    y: ArrayLike,
    family: Any = "binomial",
    link: str | None = None,
    *,
    l1_ratio: float = 1.0,
    alphas: ArrayLike | int | None = None,
    alpha_min_ratio: float | None = None,
    penalty_factor: Any = None,
    standardize: bool = False,
    sample_weight: ArrayLike | None = None,
    offset: ArrayLike | None = None,
    trials: ArrayLike | None = None,
    fit_intercept: bool = True,
    tol: float = 1e-3,
    max_iter: int = 200,
    backend: str = "auto",
    n_threads: int | None = None,
    verbose: int = 0,
) -> PathResult:
    """The lasso, elastic net or ridge at many values of ``alpha``.

    Parameters
    ----------
    alphas : int or array, optional
        The penalties, in any order, or how many to derive from the data: 100.
    alpha_min_ratio : float, optional
        The last of a derived grid over its first.
    verbose : int
        1 prints a line for each penalty, and 2 for each step too.
    X, y, family, link, l1_ratio, penalty_factor, standardize, sample_weight, offset, \
trials, fit_intercept, tol, max_iter, backend, n_threads
        As in `fit_glm`.

    Returns
    -------
    PathResult

    Examples
    --------
    >>> import fastlogit as fl
    >>> X, y = [[0, 1], [1, 0], [2, 1], [3, 1], [4, 0]], [0, 0, 1, 0, 1]
    >>> path = fl.regularization_path(X, y, alphas=[3, 1, 0.01])
    >>> (path.coef != 0).sum(axis=1)
    array([0, 1, 2])
    """
    grid, engine = check_alphas(alphas, 100), settings.check_engine(backend, n_threads)
    solver_options = check_solver_options(
        tol, max_iter, settings.check_number(verbose, "verbose") > 1
    )
    _, l1_ratio, standardize, fit_intercept, *_ = check_options(
        alpha=1,
        l1_ratio=l1_ratio,
        standardize=standardize,
        fit_intercept=fit_intercept,
        solver_options=solver_options,
        engine=engine,
    )
    design_options = DesignOptions(True, fit_intercept, penalty_factor, True)
    design = build_design(X, offset, sample_weight, design_options)
    names = get_column_names(design.term_names, design.n_terms)
    family = check_family_or_multinomial(family, link)
    training_data = build_training_data(design, y, family, sample_weight, trials)
    count = grid if isinstance(grid, int) else len(grid)
    K, d = training_data.family.n_scores, training_data.X.shape[1]
    check_memory(count * K * len(names), "the path's coefficients", "use fewer alphas")

    data = create_dataset(training_data, fit_intercept, engine)
    unit = compute_unit_penalty(
        training_data, l1_ratio, design.penalty_factor, standardize, engine
    )
    start = fit_penalised_start(
        training_data, data, unit, fit_intercept, solver_options
    )
    if isinstance(grid, int):
        grid = derive_alpha_grid(data, start, grid, alpha_min_ratio)
    shape = (count,) if K == 1 else (count, K)
    path = PathResult(
        grid,
        np.zeros((*shape, d)),
        np.zeros(shape),
        np.zeros(count),
        np.zeros(count, bool),
        np.zeros(count, int),
        names,
        training_data.classes,
        [SolverReport((), np.inf)] * count,
    )
    for k, solution in iterate_path(training_data, data, start, grid, solver_options):
        path.coef[k], path.intercept[k] = from_symmetric_theta(data, solution.theta)
        if l1_ratio == 1 and fit_intercept and design.spec.encoding:
            path.intercept[k] = design.shift_factor_levels(
                path.coef[k], path.intercept[k]
            )
        loss = solution.value - start.penalty.scale(grid[k]).compute_value(
            solution.theta
        )
        path.deviance[k] = 2 * max(loss - data.saturated_loss, 0)
        path.converged[k] = solution.status is Status.CONVERGED
        path.n_iter[k] = solution.n_iter
        path.solver_reports[k] = solution.build_report()
        if verbose:
            print(
                f"alpha {grid[k]:<10.4g}  "
                f"nonzero {np.count_nonzero(path.coef[k]):<7,}  "
                f"deviance {path.deviance[k]:.7g}"
            )
    path.coef = design.restore_dropped_terms(path.coef)
    return path


def iterate_path(
    training_data: TrainingData,
    data: InMemoryDataset,
    start: PathStart,
    alphas: Array,
    solver_options: SolverOptions,
    for_scores: bool = False,
) -> Iterator[tuple[int, Solution]]:
    """Yield each index into ``alphas`` with its solution, from the largest down.

    ``for_scores`` says that the solutions are only scored, and need no refinement.
    """
    order = np.argsort(-alphas, kind="stable").tolist()
    options = solver_options._replace(relative_only=for_scores)
    solutions = solve_path(data, start, alphas[order].tolist(), options)
    for k, solution in zip(order, solutions, strict=False):
        if solution.status is Status.NOT_FINITE:
            raise_for_non_finite_result(training_data.X, training_data.names)
        yield k, solution
