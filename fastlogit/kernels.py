"""The sums over rows that a fit computes, each in one threaded pass over X.

The likelihood kernels share their arguments:

X : array, sparse matrix or frame of shape (n, d)
y : array of shape (n,)
    From 0 to 1 for the binomial; class indices 0 to K - 1 for the multinomial.
coef : array of shape (d,), or (K, d) for the multinomial
intercept : float, or array of shape (K,) for the multinomial
family : str
    ``"multinomial"``, or one of those of `GLM`. The dispersion is 1.
link : str, optional
sample_weight : array of shape (n,), optional
offset : array of shape (n,), or (n, K) for the multinomial, optional
backend : {"auto", "cython", "numba", "reference"}
n_threads : int, optional

A vector over the parameters lists the intercept first. The multinomial has one such
row for each class.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from .backends import codes
from .backends.protocol import EXACT
from .datasets.engine import Engine
from .datasets.in_memory import InMemoryDataset
from .datasets.moments import compute_class_moments
from .datasets.training_data import TrainingData
from .families import Family, Gaussian
from .glm.bound_likelihood import BoundLikelihood
from .glm.parameters import from_theta, stack_parameters, to_output_offset, to_theta
from .limits import MAX_CLASSES, check_matrix_memory
from .matrices import Array
from .solvers.hessian.exact import ExactFactor
from .solvers.hessian.operator import Hessian
from .solvers.objective import Objective
from .solvers.result import SolverOptions, Status
from .solvers.smooth.factored_system import solve_by_factor
from .validation import settings
from .validation.labels import encode_labels
from .validation.matrix import (
    as_matrix,
    check_finite_results,
    check_no_underflow,
    raise_for_non_finite_result,
)
from .validation.response import as_response, check_family
from .validation.vectors import as_vector, as_weights, fill_weightless_rows

__all__ = [
    "bind",
    "gradient",
    "information",
    "information_product",
    "irls_step",
    "log_likelihood",
    "pooled_covariance",
    "value_and_gradient",
    "weighted_least_squares",
]


T = TypeVar("T")


class _BoundArguments(NamedTuple):
    """Validated data, and the parameters at which to evaluate their likelihood."""

    likelihood: BoundLikelihood
    theta: Array


def _with_kernel_signature(body: Callable[[_BoundArguments], T]) -> Callable[..., T]:
    """Return ``body`` wrapped in the signature that the likelihood kernels share."""

    def kernel(
        X: Any,
        y: ArrayLike,
        coef: ArrayLike,
        intercept: ArrayLike = 0.0,
        *,
        family: Any = "binomial",
        link: str | None = None,
        sample_weight: ArrayLike | None = None,
        offset: ArrayLike | None = None,
        backend: str = "auto",
        n_threads: int | None = None,
    ) -> T:
        engine = settings.check_engine(backend, n_threads)
        return body(
            _bind_arguments(
                X, y, coef, intercept, family, link, sample_weight, offset, engine
            )
        )

    kernel.__name__ = kernel.__qualname__ = body.__name__
    kernel.__doc__ = body.__doc__
    return kernel


@_with_kernel_signature
def value_and_gradient(bound: _BoundArguments) -> tuple[float, Array]:
    """Return the log-likelihood of ``y`` and its gradient at ``(intercept, coef)``.

    See `fastlogit.kernels` for the arguments.

    Examples
    --------
    >>> value, grad = value_and_gradient([[1.0], [3.0]], [0, 1], [0.0])
    >>> round(value, 4), grad
    (-1.3863, array([0., 1.]))
    """
    return _compute_checked_value_and_gradient(*bound)


@_with_kernel_signature
def log_likelihood(bound: _BoundArguments) -> float:
    """Return the log-likelihood of ``y`` given ``X``, at ``(intercept, coef)``.

    See `fastlogit.kernels` for the arguments.

    Examples
    --------
    >>> round(log_likelihood([[1.0], [3.0]], [0, 1], [0.0]), 4)
    -1.3863
    """
    return _compute_checked_value_and_gradient(*bound)[0]


@_with_kernel_signature
def gradient(bound: _BoundArguments) -> Array:
    """Return the gradient of the log-likelihood of ``y`` at ``(intercept, coef)``.

    See `fastlogit.kernels` for the arguments.

    Examples
    --------
    >>> gradient([[1.0], [3.0]], [0, 1], [0.0])
    array([0., 1.])
    """
    return _compute_checked_value_and_gradient(*bound)[1]


@_with_kernel_signature
def information(bound: _BoundArguments) -> Array:
    """Return the Fisher information X'WX at ``(intercept, coef)``.

    The shape is (1 + d, 1 + d), with the intercept first; the multinomial has K by K
    such blocks. See `fastlogit.kernels` for the arguments.

    Examples
    --------
    >>> information([[1.0], [3.0]], [0, 1], [0.0])
    array([[0.5, 1. ],
           [1. , 2.5]])
    """
    return bound.likelihood.information(bound.theta)


def information_product(
    X: Any,
    y: ArrayLike,
    coef: ArrayLike,
    intercept: ArrayLike = 0.0,
    *,
    vector: ArrayLike,
    family: Any = "binomial",
    link: str | None = None,
    sample_weight: ArrayLike | None = None,
    offset: ArrayLike | None = None,
    backend: str = "auto",
    n_threads: int | None = None,
) -> Array:
    """Return the Fisher information X'WX times ``vector``, without forming X'WX.

    ``vector`` has the shape of the gradient. See `fastlogit.kernels` for the other
    arguments.

    Examples
    --------
    >>> information_product([[1.0], [3.0]], [0, 1], [0.0], vector=[0, 1])
    array([1. , 2.5])
    """
    engine = settings.check_engine(backend, n_threads)
    likelihood, theta = _bind_arguments(
        X, y, coef, intercept, family, link, sample_weight, offset, engine
    )
    return likelihood.information_product(theta, vector)


@_with_kernel_signature
@np.errstate(all="ignore")
def irls_step(bound: _BoundArguments) -> tuple[Array, Any]:
    """Return ``(coef, intercept)`` after one full IRLS step from the given values.

    A column that is a linear combination of earlier ones keeps its coefficient. See
    `fastlogit.kernels` for the arguments.

    Examples
    --------
    >>> coef, intercept = irls_step([[1.0], [3.0]], [0, 1], [0.0])
    >>> coef, round(intercept, 6)
    (array([2.]), -4.0)
    """
    uncentred, names = bound.likelihood.data, bound.likelihood.names
    data = InMemoryDataset(uncentred.rows, uncentred.family, uncentred.engine, None)
    theta = to_theta(data, bound.theta[..., 1:], bound.theta[..., 0])
    check_matrix_memory(theta.size, "irls_step", "fit_glm forms no such matrix")
    objective = Objective(data, np.zeros(1 + data.d), True)
    point = objective.evaluate(theta, EXACT)
    check_finite_results(data.rows.X, names, point.value, point.gradient, point.grams)
    factor = ExactFactor(Hessian(objective, theta, point.grams), objective.fixed)
    check_no_underflow(
        data.rows.X, names, np.flatnonzero(factor.dropped[1 : 1 + data.d]).tolist()
    )
    return from_theta(data, theta - factor.solve(point.gradient))


@np.errstate(all="ignore")
def weighted_least_squares(
    X: Any,
    z: ArrayLike,
    sample_weight: ArrayLike | None = None,
    *,
    fit_intercept: bool = True,
    backend: str = "auto",
    n_threads: int | None = None,
) -> tuple[Array, float]:
    """Return ``(coef, intercept)`` from the least-squares fit of ``z`` on ``X``.

    They minimise ``sum(sample_weight * (z - intercept - X coef)^2)``; the intercept is
    0 unless ``fit_intercept``. A second pass over X refines the solution. A column that
    is a linear combination of earlier ones gets the coefficient 0.

    Examples
    --------
    >>> coef, intercept = weighted_least_squares([[0], [1], [2]], [1, 3, 5])
    >>> coef.round(6), round(intercept, 6)
    (array([2.]), 1.0)
    """
    X, names = as_matrix(X)
    n, d = X.shape
    check_matrix_memory(1 + d, "weighted_least_squares", "fit_glm forms no such matrix")
    rows = TrainingData(X, as_vector(z, "z", n), as_weights(sample_weight, n))
    centre = (
        None if settings.check_flag(fit_intercept, "fit_intercept") else np.zeros(d)
    )
    data = InMemoryDataset(
        rows, Gaussian(), settings.check_engine(backend, n_threads), centre
    )
    objective = Objective(data, np.zeros(1 + d), fit_intercept)
    solution = solve_by_factor(objective, None, SolverOptions(1e-9, 10))
    if solution.status is Status.NOT_FINITE:
        raise_for_non_finite_result(X, names)
    if solution.aliased is not None:
        check_no_underflow(X, names, np.flatnonzero(solution.aliased[1:]).tolist())
    return from_theta(data, solution.theta)


@np.errstate(all="ignore")
def pooled_covariance(
    X: Any,
    y: ArrayLike,
    sample_weight: ArrayLike | None = None,
    *,
    backend: str = "auto",
    n_threads: int | None = None,
) -> tuple[Array, Array, Array]:
    """Return the weight and mean of each class in ``y``, and the pooled covariance.

    ``y`` holds labels of any type. The classes are sorted, and one whose
    ``sample_weight`` sums to 0 is omitted. The covariance is that of ``X`` about the
    class means, divided by the total weight.

    Examples
    --------
    >>> X, y = [[0], [2], [5], [7]], ["a", "a", "b", "b"]
    >>> weights, means, covariance = pooled_covariance(X, y)
    >>> weights, means.ravel(), covariance
    (array([2., 2.]), array([1., 6.]), array([[1.]]))
    """
    X, names = as_matrix(X)
    n, d = X.shape
    check_matrix_memory(d, "pooled_covariance", "use fewer columns")
    if X.is_sparse:
        raise ValueError(
            "X is sparse, but a covariance needs dense data; use toarray()"
        )
    classes, index = encode_labels(y, n)
    rows = TrainingData(X, index, as_weights(sample_weight, n))
    engine = settings.check_engine(backend, n_threads)
    weights, means, scatter, _ = compute_class_moments(
        rows, len(classes), codes.POOLED, engine
    )
    check_finite_results(X, names, means, scatter)
    return weights[weights > 0], means[weights > 0], scatter / weights.sum()


def bind(
    X: Any,
    y: ArrayLike,
    *,
    family: Any = "binomial",
    link: str | None = None,
    sample_weight: ArrayLike | None = None,
    offset: ArrayLike | None = None,
    backend: str = "auto",
    n_threads: int | None = None,
) -> BoundLikelihood:
    """Validate ``X`` and ``y`` once, and return a likelihood for many evaluations.

    A multinomial has max(y) + 1 classes. The result has ``value_and_gradient(theta)``,
    ``information(theta)`` and ``information_product(theta, vector)``, where theta lists
    the intercept first.

    Examples
    --------
    >>> bind([[1.0], [3.0]], [0, 1]).value_and_gradient([0, 0])[1]
    array([0., 1.])
    """
    n_classes = 0
    if family == "multinomial":
        n_classes = max(int(as_vector(y, "y", np.size(y), 0, MAX_CLASSES).max()) + 1, 2)
    engine = settings.check_engine(backend, n_threads)
    model = check_family(family, link, n_classes)
    return _bind_data(X, y, model, sample_weight, offset, engine)


def _bind_data(
    X: Any, y: Any, family: Family, sample_weight: Any, offset: Any, engine: Engine
) -> BoundLikelihood:
    X, names = as_matrix(X)
    (n, d), family = X.shape, family.with_expected_information()
    weight = as_weights(sample_weight, n)
    y = as_response(fill_weightless_rows(y, "y", weight), n, family)
    offset = to_output_offset(fill_weightless_rows(offset, "offset", weight), n, family)
    rows = TrainingData(X, y, weight, offset)
    return BoundLikelihood(InMemoryDataset(rows, family, engine, np.zeros(d)), names)


def _bind_arguments(
    X: Any,
    y: Any,
    coef: Any,
    intercept: Any,
    family: Any,
    link: Any,
    sample_weight: Any,
    offset: Any,
    engine: Engine,
) -> _BoundArguments:
    if family == "multinomial" and (np.ndim(coef) != 2 or len(coef) < 2):
        raise ValueError(
            "coef must have a row for each of at least 2 classes, but its shape is "
            f"{np.shape(coef)}"
        )
    model = check_family(family, link, len(coef) if family == "multinomial" else 0)
    likelihood = _bind_data(X, y, model, sample_weight, offset, engine)
    theta = stack_parameters(coef, intercept, model.n_scores, likelihood.data.d)
    return _BoundArguments(likelihood, theta if len(theta) > 1 else theta[0])


def _compute_checked_value_and_gradient(
    likelihood: BoundLikelihood, theta: Array
) -> tuple[float, Array]:
    value, gradient = likelihood.value_and_gradient(theta)
    if value == -np.inf and likelihood.data.family.has_positive_eta_domain:
        raise ValueError("coef and intercept give a mean that is not positive")
    check_finite_results(likelihood.data.rows.X, likelihood.names, value)
    return value, gradient
