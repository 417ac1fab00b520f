"""From checked input to a result: solve, diagnose, and compute the inference."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..backends.protocol import EXACT, Sketch
from ..datasets.dataset import Dataset
from ..datasets.engine import Engine
from ..datasets.in_memory import InMemoryDataset
from ..datasets.partitioned import PartitionedDataset
from ..datasets.training_data import TrainingData
from ..design.design import Design
from ..families import Gaussian
from ..inference.covariance import Covariance, compute_covariance
from ..inference.likelihood import Likelihood, compute_likelihood, needs_pearson
from ..limits import check_matrix_memory
from ..matrices import Array
from ..solvers.dispatch import minimize
from ..solvers.objective import Objective, Point
from ..solvers.penalties import ElasticNet
from ..solvers.pilot import fit_pilot
from ..solvers.proximal.null_fit import PathStart, fit_path_start
from ..solvers.report import SolverReport
from ..solvers.result import Solution, SolverOptions, Status
from ..solvers.smooth.factored_system import solve_by_factor
from ..solvers.tuning import MAX_LASSO_GRAM_SIZE
from ..validation.matrix import MIN_COLUMN_RANGE, Names, check_no_underflow
from ..validation.training_data import check_training_values, raise_non_finite_error
from .options import Options
from .parameters import from_symmetric_theta, from_theta, to_theta


@dataclass(slots=True)
class FitResult:
    """The result of `fit_glm`.

    Attributes
    ----------
    coef : ndarray of shape (d,), or (K, d) for the multinomial
    intercept : float, or ndarray of shape (K,) for the multinomial
        Multinomial parameters sum to zero over the classes.
    status : str
        ``"converged"``, ``"separated"`` (no finite estimate exists), ``"max_iter"``
        or ``"stalled"`` (no solver could certify the result).
    n_iter : int
        Steps taken on all the rows.
    aliased : ndarray of bool, shape (d,)
        Columns that earlier ones determine. Their coefficients are 0.
    separated : ndarray of bool, shape (d,)
        Columns whose coefficients have no finite estimate.
    classes : ndarray or None
        The multinomial's labels, in the order of the rows of ``coef``.
    term_names : list or None
        Of the entries of ``coef``, if X was a frame.
    solver_report : SolverReport
        The solvers that ran, in ``attempts``, and in ``gap`` a bound on the objective
        minus its minimum.
    """

    coef: Array
    intercept: Any
    status: Status
    n_iter: int
    aliased: Array
    separated: Array
    classes: Array | None = None
    term_names: Names = None
    likelihood: Likelihood | None = None  # estimators ask for these two
    covariance: Covariance | None = None
    solver_report: SolverReport | None = None

    @property
    def converged(self) -> bool:
        """Whether the estimate is within ``tol`` of the optimum."""
        return self.status is Status.CONVERGED


def restore_design_terms(
    design: Design, result: FitResult, options: Options
) -> FitResult:
    """Restore the terms that ``design`` dropped, in ``result``, and return it.

    Under a pure lasso in ``options``, also shift each factor's levels so that one is 0.
    """
    if options.l1_ratio == 1 and options.fit_intercept:
        result.intercept = design.shift_factor_levels(result.coef, result.intercept)
    if design.kept_terms is not None:
        for name in "coef", "aliased", "separated":
            setattr(result, name, design.restore_dropped_terms(getattr(result, name)))
    return result


@np.errstate(all="ignore")
def fit_training_data(
    training_data: TrainingData,
    options: Options,
    penalty_factor: Array | None = None,
    start: Any = None,
    infer: bool = False,
    cov_type: str | None = None,
    weight_type: str | None = None,
) -> FitResult:
    """Fit ``training_data`` under ``options``.

    ``penalty_factor`` multiplies the penalty of each column, and ``start`` is ``(coef,
    intercept)``. With ``infer``, the result has the likelihood, and with a ``cov_type``
    also the covariance. Both follow ``weight_type``, from `resolve_weight_type`.
    """
    ridge, l1 = options.compute_penalty(training_data, penalty_factor)
    data: Dataset = create_dataset(training_data, options.fit_intercept, options.engine)
    if training_data.summary:
        assert isinstance(data, InMemoryDataset)
        data = PartitionedDataset(data, training_data.summary)
    objective = Objective(data, ridge, options.fit_intercept)
    if options.firth:
        _check_firth(training_data, l1 is not None or ridge.any())
    if cov_type or options.firth:
        check_matrix_memory(
            objective.size, "firth=True or a cov_type", "fit without them"
        )
    if start is not None:
        if not (isinstance(start, tuple | list) and len(start) == 2):
            raise ValueError("start must be a pair: (coef, intercept)")
        start = to_theta(data, start[0], start[1], " in start")
        start[:: data.d + 1] *= options.fit_intercept
    if l1 is not None:
        return _fit_lasso(
            training_data, objective, l1, start, options, infer, weight_type
        )
    if data.family.has_positive_eta_domain and not options.fit_intercept:
        origin = _find_positive_start(training_data, objective, options)
        objective = Objective(data, ridge, fit_intercept=False, origin=origin)
    if options.firth:
        from ..solvers.firth_search import minimize_firth  # seldom needed

        solution = minimize_firth(objective, options.solver_options)
    else:
        start = (
            fit_pilot(objective, options.solver_options.tol) if start is None else start
        )
        solver_options = options.solver_options
        if options.force_irls or cov_type:
            limits = solver_options[:3]
            solver_options = SolverOptions(*limits, options.force_irls, bool(cov_type))
        solution = minimize(objective, start, solver_options)
    result = _build_result(training_data, solution, *from_theta(data, solution.theta))
    if infer:
        result.likelihood, result.covariance = _compute_inference(
            training_data, objective, solution, options, cov_type, weight_type
        )
    return result


def _check_firth(training_data: TrainingData, penalised: Any) -> None:
    if penalised:
        raise ValueError("firth=True needs alpha=0: it is a penalty of its own")
    if not training_data.family.supports_firth:
        raise ValueError("firth=True needs the logit link or the Poisson family")


def create_dataset(
    training_data: TrainingData, fit_intercept: bool, engine: Engine
) -> InMemoryDataset:
    """Return the dataset of ``training_data``, centred only if ``fit_intercept``."""
    centre = None if fit_intercept else np.zeros(training_data.X.shape[1])
    return InMemoryDataset(training_data, training_data.family, engine, centre)


def fit_penalised_start(
    training_data: TrainingData,
    data: Dataset,
    unit: ElasticNet,
    fit_intercept: bool,
    solver_options: SolverOptions,
) -> PathStart:
    """Fit the parameters that ``unit``, the penalty at alpha = 1, leaves free."""
    if data.family.has_positive_eta_domain and not fit_intercept:
        raise ValueError(
            "under the inverse link, a path or an L1 penalty needs fit_intercept=True: "
            "zero coefficients give no mean"
        )
    start = fit_path_start(data, unit, fit_intercept, solver_options.tol)
    if start.solution.status is Status.NOT_FINITE:
        raise_non_finite_error(training_data)
    return start


def check_lasso_width(size: int) -> None:
    """Raise ValueError if an L1 fit on partitions cannot have ``size`` parameters.

    Coordinate descent on more would need the columns in memory.
    """
    if size > MAX_LASSO_GRAM_SIZE:
        raise ValueError(
            f"on chunks or a cluster, an L1 penalty takes up to "
            f"{MAX_LASSO_GRAM_SIZE:,} parameters, not {size:,}; use l1_ratio=0, or fit "
            "in memory"
        )


def _fit_lasso(
    training_data: TrainingData,
    objective: Objective,
    l1: Array,
    initial_theta: Array | None,
    options: Options,
    infer: bool,
    weight_type: str | None,
) -> FitResult:
    from ..solvers.proximal.path import solve_path  # a tenth of the import time

    data, penalty = objective.data, ElasticNet(l1, objective.ridge)
    if training_data.summary:
        check_lasso_width(data.family.n_scores * (1 + data.d))
    initial_theta = (
        fit_pilot(objective, options.solver_options.tol)
        if initial_theta is None
        else initial_theta
    )
    start = fit_penalised_start(
        training_data, data, penalty, options.fit_intercept, options.solver_options
    )
    if initial_theta is not None:
        loss = data.compute_derivatives(initial_theta)[0]
        initial_theta = penalty.center_classes(
            data.family.to_symmetric_coding(initial_theta.reshape(objective.shape))
        )
        initial_theta = (
            initial_theta
            if loss + start.penalty.compute_value(initial_theta) < start.solution.value
            else None
        )
    (solution,) = solve_path(data, start, [1.0], options.solver_options, initial_theta)
    result = _build_result(
        training_data, solution, *from_symmetric_theta(data, solution.theta)
    )
    if infer:
        theta = data.family.to_reference_coding(solution.theta).ravel()
        loss = solution.value - penalty.compute_value(solution.theta)
        result.likelihood = compute_likelihood(
            training_data, objective, theta, loss, None, weight_type
        )
    return result


def _build_result(
    training_data: TrainingData, solution: Solution, coef: Array, intercept: Any
) -> FitResult:
    d = training_data.X.shape[1]
    if solution.status is Status.NOT_FINITE:
        raise_non_finite_error(training_data)
    if training_data.family.has_normal_errors and solution.value < MIN_COLUMN_RANGE**2:
        _check_response_scale(training_data.y)
    aliased = _to_column_mask(solution.aliased, d)
    separated = _to_column_mask(solution.separated, d)
    if np.count_nonzero(aliased):
        check_no_underflow(
            training_data.X, training_data.names, np.flatnonzero(aliased).tolist()
        )
    return FitResult(
        coef,
        intercept,
        solution.status,
        solution.n_iter,
        aliased,
        separated,
        solver_report=solution.build_report(),
    )


def _check_response_scale(y: Array) -> None:
    """Raise ValueError if the squares of ``y`` underflow, mimicking a perfect fit."""
    if 0 < max(float(y.max()), -float(y.min())) < MIN_COLUMN_RANGE:
        raise ValueError(
            f"y is within {MIN_COLUMN_RANGE:g} of 0, which underflows; rescale it"
        )


def _compute_inference(
    training_data: TrainingData,
    objective: Objective,
    solution: Solution,
    options: Options,
    cov_type: str | None,
    weight_type: str | None,
) -> tuple[Likelihood, Covariance | None]:
    theta = solution.theta
    arguments = training_data, objective, theta
    if objective.is_penalized:
        loss = solution.value - objective.compute_penalty(theta)
        return compute_likelihood(*arguments, loss, None, weight_type), None
    absent = (
        objective.fixed
        if solution.aliased is None
        else objective.fixed | solution.aliased
    )
    rank = objective.size - int(np.count_nonzero(absent))
    if not cov_type:
        loss = objective.evaluate(theta).value if options.firth else solution.value
        return compute_likelihood(*arguments, loss, rank, weight_type), None

    fisher = Objective(
        objective.data.with_expected_information(),
        objective.ridge,
        options.fit_intercept,
    )
    pearson = None
    if solution.grams is not None and fisher.data is objective.data:
        point = Point(theta, solution.value, np.zeros(objective.size), solution.grams)
    elif needs_pearson(training_data.family):
        pearson, gradient, grams = fisher.data.compute_derivatives(
            theta, Sketch(pearson=True)
        )
        point = Point(theta, solution.value, gradient, grams)
    else:
        point = fisher.evaluate(theta, EXACT)
    fit = compute_likelihood(*arguments, point.value, rank, weight_type, pearson)
    return fit, compute_covariance(
        cov_type, training_data, fisher, point, absent, solution, fit
    )


def _find_positive_start(
    training_data: TrainingData, objective: Objective, options: Options
) -> Array:
    """Return a theta with eta > 0, by regressing the null model's eta on X.

    Without an intercept, theta = 0 is outside the inverse link's domain.
    """
    data = objective.data
    rows = data.rows._replace(y=np.full(len(data.rows.y), data.null_intercepts[0]))
    squares = InMemoryDataset(rows, Gaussian(), data.engine, data.centre)
    zeros = np.zeros(objective.size)
    regression = Objective(squares, zeros, fit_intercept=False)
    theta = solve_by_factor(regression, None, options.solver_options).theta
    if not objective.evaluate(theta).is_finite():
        check_training_values(training_data)
        raise ValueError(
            "found no coefficients that make every mean positive under the inverse "
            "link; use fit_intercept=True or link='log'"
        )
    return theta


def _to_column_mask(mask: Array | None, d: int) -> Array:
    """Reduce ``mask``, with an entry per parameter, to an entry per column."""
    if mask is None:
        return np.zeros(d, bool)
    return mask.reshape(-1, 1 + d)[:, 1:].sum(axis=0) > 0
