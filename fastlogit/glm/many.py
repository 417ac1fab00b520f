"""One model for each group of rows, or for each column of y."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..backends import compiled
from ..datasets.costs import suits_concurrent_fits
from ..datasets.parallel import parallel_map
from ..datasets.training_data import TrainingData
from ..design.design import DesignOptions, build_design
from ..exceptions import UnavailableError
from ..inference.weights import (
    AMBIGUITY_MESSAGE,
    AMBIGUOUS,
    check_weight_type,
    resolve_weight_type,
)
from ..limits import check_memory
from ..matrices import Array, ColumnarMatrix, DenseMatrix, DesignMatrix
from ..validation import settings
from ..validation.labels import factorise
from ..validation.matrix import as_matrix, check_values, format_column, get_column_names
from ..validation.response import as_response, check_family
from ..validation.vectors import as_offset, as_weights, fill_weightless_rows
from .batches import Batch, as_dense


@dataclass(slots=True)
class ManyResult:
    """The result of `fit_many`, for each of m models.

    Attributes
    ----------
    groups : ndarray of shape (m,)
        The sorted labels, or the names or positions of the columns of y.
    coef : ndarray of shape (m, d)
    intercept : ndarray of shape (m,)
    std_err : ndarray of shape (m, 1 + d)
        The intercept first. NaN under a penalty, or where there is no estimate. If the
        weights are ambiguous, reading it raises an error that asks for ``weight_type``.
    status : ndarray of str, shape (m,)
        As in `FitResult`, or ``"degenerate"``: y has one class, or only zeros, or no
        weight. Such a model's parameters are NaN.
    converged : ndarray of bool, shape (m,)
    aliased : ndarray of bool, shape (m, d)
    n_iter : ndarray of shape (m,)
    term_names : list of d strings
    """

    groups: Array
    coef: Array
    intercept: Array
    _std_err: Array | None
    status: Array
    converged: Array
    aliased: Array
    n_iter: Array
    term_names: list[str]

    @property
    def std_err(self) -> Array:
        if self._std_err is None:
            raise UnavailableError(AMBIGUITY_MESSAGE)
        return self._std_err


def fit_many(
    X: Any,
    y: Any,
    family: Any = "binomial",
    link: str | None = None,
    *,
    groups: ArrayLike | None = None,
    alpha: float = 0.0,
    sample_weight: ArrayLike | None = None,
    weight_type: str = "auto",
    offset: ArrayLike | None = None,
    fit_intercept: bool = True,
    backend: str = "auto",
    n_threads: int | None = None,
) -> ManyResult:
    """Fit a model to each group of rows, or to each column of a 2-D y.

    It never warns: each model has its own status.

    Parameters
    ----------
    groups : array of shape (n,), optional
        Labels of any sortable type, in any order.
    weight_type : {"auto", "frequency", "precision", "sampling"}
        As in `GLM`. ``"auto"`` makes one choice for all the models.
    X, y, family, link, alpha, sample_weight, offset, fit_intercept, backend, n_threads
        As in `fit_glm`, except for the multinomial. The penalty is ridge.

    Returns
    -------
    ManyResult

    Examples
    --------
    >>> import fastlogit as fl
    >>> X, y = [[0], [1], [0], [1]], [3, 6, 5, 20]
    >>> fl.fit_many(X, y, "poisson", groups=["a", "a", "b", "b"]).coef.round(3)
    array([[0.693],
           [1.386]])
    """
    checked_family, engine = (
        check_family(family, link),
        settings.check_engine(backend, n_threads),
    )
    is_penalised = settings.check_number(alpha, "alpha") > 0
    design = build_design(
        X, offset, sample_weight, DesignOptions(is_penalised, fit_intercept)
    )
    (n, d), names = design.X.shape, design.names
    weight = as_weights(sample_weight, n)
    offset = as_offset(fill_weightless_rows(offset, "offset", weight), n, 1)
    rows = TrainingData(
        design.X, np.zeros(n), weight, offset, None, names, checked_family
    )
    resolved_type = resolve_weight_type(
        check_weight_type(weight_type),
        rows,
        checked_family.has_dispersion and not is_penalised,
    )
    batch_arguments = 1 + d, checked_family, alpha, fit_intercept, engine, resolved_type
    if groups is not None:
        labels, group_indices = factorise(groups, "groups", n)
        batch = Batch(len(labels), *batch_arguments)
        y = as_response(fill_weightless_rows(y, "y", weight), n, checked_family)
        _fit_groups(batch, rows._replace(y=y), group_indices)
    else:
        if np.ndim(y) != 2:
            raise ValueError("give groups, or a 2-D y with a column for each model")
        Y, y_names = as_matrix(y, "y")
        labels = np.arange(Y.shape[1]) if y_names is None else np.array(y_names)
        batch = Batch(len(labels), *batch_arguments)
        _fit_responses(batch, rows, Y, y_names)
    return ManyResult(
        labels,
        batch.theta[:, 1:].copy(),
        batch.theta[:, 0].copy(),
        None if batch.weight_type == AMBIGUOUS else batch.std_err,
        batch.status,
        batch.status == "converged",
        batch.aliased,
        batch.n_iter,
        get_column_names(names, d),
    )


def _fit_groups(
    batch: Batch, training_data: TrainingData, group_indices: Array
) -> None:
    """Fill ``batch`` with a fit for each value of ``group_indices``."""
    group_indices, order = np.ascontiguousarray(group_indices, np.intp), None
    if (group_indices[1:] >= group_indices[:-1]).all():
        group_indptr = np.searchsorted(group_indices, np.arange(len(batch.theta) + 1))
    else:
        order, group_indptr = compiled.sort_rows_by_group(
            group_indices, len(batch.theta)
        )

    def select_groups(start: int, stop: int) -> TrainingData:
        """Return the rows of the groups ``start:stop``, sorted by group."""
        row_range = slice(group_indptr[start], group_indptr[stop])
        rows = row_range if order is None else order[row_range]
        weight, offset = (
            None if v is None else v[rows]
            for v in (training_data.weight, training_data.offset)
        )
        X, y = DenseMatrix(training_data.X.take_rows(rows)), training_data.y[rows]
        return training_data._replace(X=X, y=y, weight=weight, offset=offset)

    def task(start: int, stop: int) -> None:
        X, y, weight, offset, *_ = select_groups(start, stop)
        local_indptr = group_indptr[start : stop + 1] - group_indptr[start]
        compiled.fit_groups(
            batch.create_kernel_rows(X, y, weight, offset),
            local_indptr,
            *batch.get_kernel_outputs(start, stop),
        )

    check_memory(
        3 * np.diff(group_indptr).max() * training_data.X.shape[1],
        "the largest group",
        "use fit_glm",
    )
    batch.run_compiled(task, len(group_indices) / len(batch.theta))
    if not batch.n_iter.all():
        check_values(training_data.X, training_data.names)
    for k in batch.iterate_unfinished():
        batch.fit_individually(k, select_groups(k, k + 1))


def _fit_responses(
    batch: Batch, training_data: TrainingData, Y: DesignMatrix, names: Any
) -> None:
    """Fill ``batch`` with a fit for each column of ``Y``, which has ``names``."""
    n = len(training_data.y)
    if Y.shape[0] != n:
        raise ValueError(f"y has {Y.shape[0]} rows, but X has {n}")
    check_values(training_data.X, training_data.names)
    Y.prepare_column_access()

    def check_responses(start: int, stop: int) -> list[Array]:
        columns = [
            fill_weightless_rows(column, "y", training_data.weight)
            for column in Y.take_columns(range(start, stop))
        ]
        for k, column in enumerate(columns, start):
            try:
                as_response(column, n, training_data.family)
            except ValueError as error:
                raise ValueError(f"{error}, of {format_column(names, k)}") from None
        return columns

    if batch.suits_compiled(n, training_data.X):
        X, y, weight, offset, *_ = training_data
        rows = batch.create_kernel_rows(as_dense(X), y, weight, offset)

        def task(start: int, stop: int) -> None:
            columns = ColumnarMatrix(check_responses(start, stop), n)
            compiled.fit_columns(
                rows, columns, False, *batch.get_kernel_outputs(start, stop)
            )

        batch.run_compiled(task, n)

    def fit_response(k: int) -> None:
        batch.fit_individually(
            k, training_data._replace(y=check_responses(k, k + 1)[0])
        )

    is_concurrent = suits_concurrent_fits(training_data.X, 1)
    n_threads = batch.engine.n_threads if is_concurrent else 1
    parallel_map(fit_response, list(batch.iterate_unfinished()), n_threads)
