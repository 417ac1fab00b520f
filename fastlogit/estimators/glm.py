"""Generalised linear models."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from ..design.basis import Expansion
from ..glm.fitting import FitResult
from ..matrices import Array
from ..validation.alignment import warn_about_index_order
from ..validation.response import check_family
from .inference import Inference
from .predictors import Regressor


class GLM(Regressor, Inference):
    """A generalised linear model, with R's estimates and standard errors.

    Parameters
    ----------
    family, link : str
        ``"gaussian"`` (identity, log), ``"binomial"`` and ``"quasibinomial"`` (logit,
        probit, cloglog), ``"poisson"`` and ``"quasipoisson"`` (log), ``"gamma"``
        (inverse, log). The default link is the first. Or a `Family` of your own.
    alpha : float
        Strength of the penalty. A penalised fit has no standard errors.
    firth : bool
        Firth's bias-reduced estimate, for the logit and Poisson models. It is finite
        even where the data are separated.
    cov_type : {"auto", "model", "HC0", "HC1", "HC3", "cluster", None}
        ``"auto"`` is ``"cluster"`` if `fit` is given clusters, ``"model"`` for any
        other unpenalised fit of up to 1,000 parameters, else None.
        Under sampling weights, ``"model"`` is the design's sandwich.
    weight_type : {"auto", "frequency", "precision", "sampling"}
        What a sample weight is: a number of copies of the row, an inverse variance, or
        an inverse probability. It changes standard errors, and never an estimate.
        ``"auto"`` is ``"sampling"`` for fractional weights and ``"frequency"`` for
        integers. If the family estimates a dispersion and an integer weight exceeds 1,
        whatever needs the dispersion raises an error that asks for this argument.
    l1_ratio, penalty_factor, standardize, fit_intercept, offset_column, \
handle_unknown, solver, basis, tol, max_iter, warm_start, backend, n_threads, verbose
        As in `LogisticRegression`.

    Attributes
    ----------
    coef_ : ndarray of shape (d,)
    intercept_ : float
    term_names_, categories_, converged_, solver_report_
        As in `LogisticRegression`.
    aliased_ : ndarray of bool, shape (d,)
    n_iter_ : int
    params_, std_err_, p_values_ : ndarray of shape (1 + d,)
        The intercept comes first.
    cov_params_ : ndarray of shape (1 + d, 1 + d)
    loglik_, deviance_, null_deviance_, aic_, bic_, dispersion_, df_resid_ : float

    Examples
    --------
    >>> import fastlogit as fl
    >>> model = fl.GLM("poisson").fit([[0], [0], [1], [1]], [3, 5, 14, 18])
    >>> model.predict([[0], [1]]).round(6), model.std_err_.round(3)
    (array([ 4., 16.]), array([0.354, 0.395]))
    """

    def __init__(
        self,
        family: Any = "gaussian",
        link: str | None = None,
        *,
        alpha: float = 0.0,
        l1_ratio: float = 0.0,
        firth: bool = False,
        cov_type: str | None = "auto",
        weight_type: str = "auto",
        penalty_factor: ArrayLike | None = None,
        standardize: bool = False,
        fit_intercept: bool = True,
        offset_column: str | int | None = None,
        handle_unknown: str = "error",
        solver: str = "auto",
        basis: Expansion | None = None,
        tol: float = 1e-3,
        max_iter: int = 200,
        warm_start: bool = False,
        backend: str = "auto",
        n_threads: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.family = family
        self.link = link
        self.alpha = alpha
        self.l1_ratio = l1_ratio
        self.firth = firth
        self.cov_type = cov_type
        self.weight_type = weight_type
        self.penalty_factor = penalty_factor
        self.standardize = standardize
        self.fit_intercept = fit_intercept
        self.offset_column = offset_column
        self.handle_unknown = handle_unknown
        self.solver = solver
        self.basis = basis
        self.tol = tol
        self.max_iter = max_iter
        self.warm_start = warm_start
        self.backend = backend
        self.n_threads = n_threads
        self.verbose = verbose

    def fit(
        self,
        X: Any,
        y: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        offset: ArrayLike | None = None,
        clusters: ArrayLike | None = None,
        trials: ArrayLike | None = None,
        strata: ArrayLike | None = None,
    ) -> Self:
        """Fit the model. If this fails or is interrupted, the model stays as it was.

        Parameters
        ----------
        X : array, sparse matrix or frame of shape (n, d)
            Or chunks, a Parquet path or a Dask collection; see
            `LogisticRegression.fit`.
        y : array of shape (n,)
            For the binomial, a proportion from 0 to 1.
        sample_weight : array of shape (n,), optional
            Each row's weight in the loss; see ``weight_type``. A row of weight 0 is
            ignored, whatever its y and offset hold.
        offset : array of shape (n,), optional
            Added to the linear predictor. Predictions then need an offset too.
        clusters : array of shape (n,), or array or frame of shape (n, m), optional
            Labels of groups of rows that may be correlated, for the standard errors.
            Several columns give multi-way clusters.
        trials : array of shape (n,), optional
            For the binomial, the number of trials of which y is the proportion.
        strata : array of shape (n,), optional
            Labels of the strata of a sampling design, within which the rows or the
            clusters were drawn. They imply ``weight_type="sampling"``.
        """
        warn_about_index_order(
            X,
            y=y,
            sample_weight=sample_weight,
            offset=offset,
            clusters=clusters,
            trials=trials,
            strata=strata,
        )
        options = self._check_options(self.alpha, self.l1_ratio)
        family = check_family(self.family, self.link)  # which rejects the multinomial
        design, training_data = self._prepare(
            X, y, sample_weight, offset, trials, clusters, strata, family, options
        )
        warm = hasattr(self, "coef_") and self._family.code == training_data.family.code
        self._store_result(self._fit(design, training_data, options, warm))
        return self

    def _store_result(self, result: FitResult) -> None:
        """Store the coefficients and the iteration count of ``result``."""
        self._store_coefficients(result.coef, result.intercept)
        self.n_iter_ = result.n_iter

    def _store_coefficients(self, coef: Array, intercept: Any) -> None:
        """Store ``coef`` as a vector and ``intercept`` as a float."""
        self.coef_, self.intercept_ = coef.ravel(), np.asarray(intercept).item()
