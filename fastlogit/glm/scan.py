"""Test many candidate columns, each beside the same covariates."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..backends import compiled
from ..datasets.selection import select_columns
from ..datasets.training_data import TrainingData
from ..design.design import DesignOptions, build_design
from ..inference import hypotheses
from ..inference.likelihood import Likelihood
from ..inference.weights import (
    AMBIGUITY_MESSAGE,
    AMBIGUOUS,
    check_weight_type,
    resolve_weight_type,
)
from ..matrices import Array, ColumnarMatrix
from ..validation import settings
from ..validation.matrix import (
    MAX_ABS_VALUE,
    Names,
    as_matrix,
    check_values,
    format_column,
)
from ..validation.numbers import describe_non_finite
from ..validation.response import as_response, check_family
from ..validation.vectors import as_offset, as_weights, fill_weightless_rows
from .batches import Batch, as_dense
from .fitting import FitResult


@dataclass(slots=True)
class ScanResult:
    """The result of `scan`, for each of m candidates.

    Attributes
    ----------
    names : ndarray of shape (m,)
        The candidates' names, or their positions.
    effect, std_err, p_value : ndarray of shape (m,)
        The candidate's coefficient and its Wald test. A separated candidate has an
        arbitrary effect, no error, and the p-value of the likelihood ratio, which is
        NaN under sampling weights.
    status : ndarray of str, shape (m,)
        As in `FitResult`, or ``"aliased"``: it is constant, or the covariates determine
        it, and its effect is 0.
    converged : ndarray of bool, shape (m,)
    """

    names: Array
    effect: Array
    std_err: Array
    p_value: Array
    status: Array
    converged: Array


def scan(
    X: Any,
    y: ArrayLike,
    candidates: Any,
    family: Any = "binomial",
    link: str | None = None,
    *,
    sample_weight: ArrayLike | None = None,
    weight_type: str = "auto",
    offset: ArrayLike | None = None,
    fit_intercept: bool = True,
    backend: str = "auto",
    n_threads: int | None = None,
) -> ScanResult:
    """Add each candidate column to X in turn, and refit all the coefficients.

    It never warns: each candidate has its own status.

    Parameters
    ----------
    X : array, sparse matrix or frame of shape (n, d), or None
        The covariates.
    candidates : array, sparse matrix or frame of shape (n, m)
    weight_type : {"auto", "frequency", "precision", "sampling"}
        As in `GLM`. Ambiguous weights are an error at once.
    y, family, link, sample_weight, offset, fit_intercept, backend, n_threads
        As in `fit_glm`, except for the multinomial.

    Returns
    -------
    ScanResult

    Examples
    --------
    >>> import fastlogit as fl
    >>> genes = [[0, 1], [0, 0], [1, 1], [1, 0]]
    >>> fl.scan(None, [3, 5, 14, 18], genes, "poisson").p_value.round(4)
    array([0.0005, 0.3446])
    """
    checked_family, engine = (
        check_family(family, link),
        settings.check_engine(backend, n_threads),
    )
    G, names = as_matrix(candidates, "candidates")
    (n, count), covariates, covariate_names = G.shape, [], None
    if X is not None:
        design = build_design(
            X, offset, sample_weight, DesignOptions(False, fit_intercept)
        )
        if design.X.shape[0] != n:
            raise ValueError(f"candidates has {n} rows, but X has {design.X.shape[0]}")
        check_values(design.X, design.names)
        covariates, covariate_names = as_dense(design.X).get_columns(), design.names
    weight = as_weights(sample_weight, n)
    vectors = weight, as_offset(fill_weightless_rows(offset, "offset", weight), n, 1)
    training_data = TrainingData(
        ColumnarMatrix(covariates, n),
        as_response(fill_weightless_rows(y, "y", weight), n, checked_family),
        *vectors,
        None,
        covariate_names,
        checked_family,
    )

    resolved_type = resolve_weight_type(
        check_weight_type(weight_type), training_data, checked_family.has_dispersion
    )
    if resolved_type == AMBIGUOUS:
        raise ValueError(AMBIGUITY_MESSAGE)
    batch_arguments = checked_family, 0, fit_intercept, engine, resolved_type
    null_batch = Batch(1, 1 + len(covariates), *batch_arguments)
    null_likelihood = _check_null_fit(
        null_batch.fit_individually(0, training_data), covariate_names
    )
    unaliased = np.flatnonzero(~null_batch.aliased[0])
    covariates = [covariates[j] for j in unaliased.tolist()]
    batch = Batch(count, 2 + len(unaliased), *batch_arguments)
    batch.theta[:] = np.concatenate(
        [null_batch.theta[0, :1], null_batch.theta[0, 1 + unaliased], [0]]
    )
    with_candidate_slot = ColumnarMatrix([*covariates, np.zeros(n)], n)
    rows = batch.create_kernel_rows(with_candidate_slot, training_data.y, *vectors)
    G.prepare_column_access()  # once, before the threads take their columns

    def task(start: int, stop: int) -> None:
        indices = np.arange(start, stop)
        columns = (
            ColumnarMatrix(G.take_columns(indices), n)
            if G.is_sparse
            else select_columns(G, indices, 1)
        )
        compiled.fit_columns(
            rows, columns.kernel_input, True, *batch.get_kernel_outputs(start, stop)
        )

    batch.run_compiled(task, n)
    likelihood_ratios = np.full(count, np.nan)
    for k in batch.iterate_unfinished():
        (column,) = G.take_columns([k])
        if not (is_valid := np.abs(column, dtype=np.float64) <= MAX_ABS_VALUE).all():
            row = is_valid.argmin()
            value = (
                f"{column[row]:g}"
                if np.isfinite(column[row])
                else describe_non_finite(column[row])
            )
            raise ValueError(
                f"candidates contains {value} in {format_column(names, k)}, row {row}"
            )
        X = ColumnarMatrix([*covariates, column], n)
        if (
            (fit := batch.fit_individually(k, training_data._replace(X=X, names=None)))
            and fit.likelihood
            and resolved_type != "sampling"
        ):
            likelihood_ratios[k] = (
                max(null_likelihood.deviance - fit.likelihood.deviance, 0)
                / null_likelihood.dispersion
            )

    status = np.where(batch.aliased[:, -1], "aliased", batch.status)
    converged = status == "converged"
    effect, std_err = (
        batch.theta[:, -1].copy(),
        np.where(converged, batch.std_err[:, -1], np.nan),
    )
    uses_t = checked_family.has_dispersion or resolved_type == "sampling"
    df = null_likelihood.df_resid - 1 if uses_t else np.inf
    with np.errstate(divide="ignore", invalid="ignore"):
        z = np.where(
            status == "separated", np.sqrt(likelihood_ratios), effect / std_err
        )
        p_value = hypotheses.compute_p_values(z, df)
    candidate_names = np.arange(count) if names is None else np.array(names)
    return ScanResult(candidate_names, effect, std_err, p_value, status, converged)


def _check_null_fit(fit: FitResult | None, names: Names) -> Likelihood:
    """Return the likelihood of ``fit``, or raise ValueError if it has no estimate."""
    if fit is None or fit.likelihood is None:
        cause = "y has one class, or only zeros"
    elif fit.separated.any():
        cause = f"{format_column(names, int(fit.separated.argmax()))} separates y"
    elif not fit.converged:
        cause = f"its fit ends as {fit.status.value!r}"
    elif not fit.likelihood.deviance > 1e-20 * fit.likelihood.null_deviance:
        cause = "it fits y exactly"
    else:
        return fit.likelihood
    raise ValueError(f"the model of X alone has no estimate to test against: {cause}")
