"""Deviance, log-likelihood and dispersion."""

import math
from typing import NamedTuple

import numpy as np

from ..backends.protocol import compute_pearson_terms
from ..datasets.dataset import Dataset
from ..datasets.influence import RowDerivatives, reduce_rows
from ..datasets.training_data import TrainingData
from ..families import Family
from ..matrices import Array
from ..solvers.dispatch import minimize
from ..solvers.objective import Objective
from ..solvers.result import SolverOptions, Status
from .weights import counts_rows


class Likelihood(NamedTuple):
    """The goodness-of-fit statistics of a fitted model."""

    loglik: float
    deviance: float
    null_deviance: float
    n_observations: float
    rank: int  # the number of estimated parameters, excluding the dispersion
    dispersion: float
    has_dispersion: bool
    weight_type: str | None = None  # the result of `resolve_weight_type`

    @property
    def df_resid(self) -> float:
        df = self.n_observations - self.rank
        return int(df) if df == int(df) else df

    @property
    def reference_df(self) -> float:
        """The degrees of freedom of the t distribution; infinite for the normal."""
        return self.df_resid if self.has_dispersion else math.inf

    @property
    def aic(self) -> float:
        return 2 * (self.rank + self.has_dispersion - self.loglik)

    @property
    def bic(self) -> float:
        n_parameters = self.rank + self.has_dispersion
        return n_parameters * math.log(self.n_observations) - 2 * self.loglik


def compute_likelihood(
    training_data: TrainingData,
    objective: Objective,
    theta: Array,
    loss: float,
    rank: int | None,
    weight_type: str | None,
    pearson: float | None = None,
) -> Likelihood:
    """Return the statistics of the estimate ``theta``, whose total loss is ``loss``.

    ``rank`` is None for a penalised fit, which has no estimate of the dispersion.
    Passing ``pearson``, the Pearson statistic at ``theta``, can save a pass.
    """
    data, family = objective.data, training_data.family
    deviance = max(2 * (loss - data.saturated_loss), 0.0)
    n, constant, log_binomial_coefficients = training_data.compute_likelihood_constants(
        data.total_weight
    )
    null_deviance = 2 * (_compute_null_loss(objective, constant) - data.saturated_loss)
    loglik = (
        constant
        - loss
        + family.compute_dispersion_term(deviance, n)
        + log_binomial_coefficients
    )
    pearson_scale = 1.0
    if weight_type == "precision":
        if family.has_normal_errors:  # row i has the variance dispersion / weight[i]
            row_count = data.n_active_rows
            loglik = family.compute_dispersion_term(deviance, row_count)
            loglik -= loss + row_count * math.log(2 * math.pi) / 2
        loglik += training_data.compute_precision_constant()
    elif weight_type == "sampling":  # whose units must not affect the dispersion
        pearson_scale = data.n_active_rows / n
    if counts_rows(weight_type):
        n = data.n_active_rows
    dispersion = 1.0 if not family.has_dispersion else math.nan
    if family.has_dispersion and rank is not None and n > rank:
        if pearson is None:
            pearson = (
                _compute_pearson_statistic(data, theta)
                if needs_pearson(family)
                else deviance
            )
        dispersion = pearson_scale * pearson / (n - rank)
    return Likelihood(
        loglik,
        deviance,
        null_deviance,
        n,
        rank or 0,
        dispersion,
        family.has_dispersion,
        weight_type,
    )


def needs_pearson(family: Family) -> bool:
    """Return whether the dispersion of ``family`` needs more than the deviance."""
    return family.has_dispersion and not family.has_normal_errors


def _compute_null_loss(objective: Objective, constant: float) -> float:
    """Return the minimum loss with only the intercept and the offset, or NaN.

    ``constant`` is the family's log constant.
    """
    data = objective.data
    has_closed_form = objective.fit_intercept and data.rows.offset is None
    if has_closed_form and (
        loss := data.family.compute_null_loss(
            data.null_intercepts, data.total_weight, constant
        )
    ):
        return loss
    empty = data.select_columns(np.empty(0, np.intp))
    null = Objective(empty, np.zeros(1), objective.fit_intercept)
    if has_closed_form or not objective.fit_intercept:
        return null.evaluate(null.compute_null_theta()).value
    solution = minimize(null, None, SolverOptions(1e-5, 200))
    return solution.value if solution.status is Status.CONVERGED else math.nan


def compute_pearson_squares(terms: RowDerivatives) -> Array:
    """Return the squared Pearson residual of each row of ``terms``."""
    return compute_pearson_terms(terms.gradient_eta[:, 0], terms.hessian_weight)


def _compute_pearson_statistic(data: Dataset, theta: Array) -> float:
    """Return the sum of the squared Pearson residuals of ``data`` at ``theta``."""
    total = reduce_rows(
        data.with_expected_information(),
        theta,
        lambda t: compute_pearson_squares(t).sum(),
        np.add,
    )
    return float(total)
