"""The base class of logistic regression and the GLM, which runs their fit."""

import warnings
from typing import Any

import numpy as np

from ..datasets.training_data import TrainingData
from ..design.basis import Expansion
from ..design.design import Design, DesignOptions
from ..families import Family
from ..glm.fitting import FitResult, fit_training_data, restore_design_terms
from ..glm.options import Options, check_options, check_solver_options
from ..glm.preparation import build_training_data, prepare_training_data
from ..inference.class_order import build_class_coding
from ..inference.covariance import COV_TYPES, Covariance
from ..inference.likelihood import Likelihood
from ..inference.nesting import (
    MAX_FINGERPRINT_TERMS,
    Fingerprint,
    FingerprintReader,
    compute_fingerprint,
)
from ..inference.weights import check_weight_type, resolve_weight_type
from ..matrices import Array
from ..solvers.report import SolverReport
from ..validation import settings
from ..validation.matrix import Names, format_column
from ..validation.source_detection import is_source
from .base import warn_if_column
from .diagnoses import join_labels, warn_about_offset_sign, warn_about_result
from .predictors import Predictor

SKLEARN_SOLVERS = (
    *("lbfgs", "liblinear", "sag", "saga"),
    *("newton-cd", "newton-cd-gram", "newton-cg", "newton-cholesky"),
)
MAX_AUTO_COV_SIZE = 1000  # parameters; above it, cov_type="auto" means None


class LinearModel(Predictor):
    """A model whose fit is `fit_training_data`."""

    penalty_factor: Any
    standardize: bool
    solver: str
    basis: Expansion | None
    firth: bool
    cov_type: str | None
    weight_type: str = "auto"
    tol: float
    max_iter: int
    warm_start: bool
    verbose: int

    coef_: Array
    intercept_: Any
    solver_report_: SolverReport | None
    _likelihood: Likelihood | None = None
    _separated: Array
    _has_intercept: bool
    _is_penalised: bool
    _has_l1: bool
    _is_firth: bool
    _is_class_weighted: bool
    _class_order: Array | None = None  # see `TrainingData.class_order`
    _fingerprint: Fingerprint | None = None

    def _get_coefficients(self) -> tuple[Array, Array]:
        return np.atleast_2d(self.coef_), np.asarray(self.intercept_)

    def _check_options(self, alpha: Any, l1_ratio: Any) -> Options:
        """Return the validated fit options for the penalty ``alpha``, ``l1_ratio``."""
        return check_options(
            alpha=alpha,
            l1_ratio=l1_ratio,
            standardize=self.standardize,
            fit_intercept=self.fit_intercept,
            firth=self.firth,
            solver="auto" if self.solver in SKLEARN_SOLVERS else self.solver,
            solver_options=check_solver_options(self.tol, self.max_iter, self.verbose),
            engine=self._get_engine(),
        )

    def _prepare(
        self,
        X: Any,
        y: Any,
        sample_weight: Any,
        offset: Any,
        trials: Any,
        clusters: Any,
        strata: Any,
        family: Family | None,
        options: Options,
    ) -> tuple[Design, TrainingData]:
        """Call `prepare_training_data` with this model's settings."""
        # scikit-learn's checks require an error for a bare array without columns.
        has_offset = offset is not None or self.offset_column is not None
        design_options = self._get_design_options(options.alpha)._replace(
            allow_no_columns=has_offset or type(X) is not np.ndarray
        )
        if is_source(X):  # check the settings before the first pass
            check_weight_type(self.weight_type)
            self._choose_cov_type(
                0,
                options.alpha > 0 and self.penalty_factor is None,
                # Chunks may hold their own clusters.
                clusters is not None or self.cov_type == "cluster",
                strata is not None,
            )
        return prepare_training_data(
            X,
            y,
            sample_weight,
            offset,
            trials,
            family,
            options,
            design_options,
            self._build_rows,
            clusters,
            strata,
        )

    def _build_rows(
        self,
        design: Design,
        y: Any,
        family: Family | None,
        sample_weight: Any,
        trials: Any,
    ) -> TrainingData:
        """As `build_training_data`, with scikit-learn's conventions for ``y``."""
        if not isinstance(y, np.ma.MaskedArray):  # whose masked rows may have weight 0
            y = warn_if_column(y, design.X.shape[0])
        return build_training_data(design, y, family, sample_weight, trials)

    def _get_design_options(self, alpha: float) -> DesignOptions:
        """Return the settings for `build_design` under the penalty ``alpha``."""
        self._ignores_unseen()
        return DesignOptions(
            bool(alpha),
            self.fit_intercept,
            self.penalty_factor,
            bool(alpha) and not self.warm_start,
            self.offset_column,
            self.basis,
        )

    def _fit(
        self,
        design: Design,
        training_data: TrainingData,
        options: Options,
        can_warm_start: bool,
    ) -> FitResult:
        """Fit, warn, store all but the coefficients and ``n_iter_``; return the result.

        ``can_warm_start`` says that the stored coefficients are for the same family and
        classes.
        """
        d, start, penalty_factors = (
            training_data.X.shape[1],
            None,
            design.penalty_factor,
        )
        penalised = bool(
            options.alpha and (penalty_factors is None or penalty_factors.any())
        )
        family, groups = training_data.family, training_data.groups
        weight_type = resolve_weight_type(
            check_weight_type(self.weight_type),
            training_data,
            family.has_dispersion and not penalised,
        )
        cov_type = self._choose_cov_type(
            (d + 1) * family.n_outputs,
            penalised,
            groups is not None and groups.n_cluster_columns > 0,
            groups is not None and groups.has_strata,
        )
        if cov_type == "model" and weight_type == "sampling":
            cov_type = "sampling"
        elif cov_type == "model" and training_data.is_class_weighted:
            cov_type = "HC0"
        if (
            settings.check_flag(self.warm_start, "warm_start")
            and can_warm_start
            and self.coef_.shape[-1] == d
        ):
            start = self.coef_, self.intercept_
        needs_fingerprint = not penalised and d <= MAX_FINGERPRINT_TERMS
        fingerprint = reader = None
        if needs_fingerprint and (summary := training_data.summary):
            engine = training_data.get_partition_engine(options.engine)
            reader = FingerprintReader(summary.reader, engine)
            training_data = training_data._replace(
                summary=summary._replace(reader=reader)
            )
        result = fit_training_data(
            training_data, options, penalty_factors, start, True, cov_type, weight_type
        )
        if reader is not None:
            fingerprint = reader.fingerprint
        elif needs_fingerprint:
            fingerprint = compute_fingerprint(training_data, options.engine)
        warn_about_result(result, training_data, design.names, options.engine)
        if result.covariance and result.covariance.zero_threshold:
            _warn_about_zero_variances(
                result.covariance, training_data.class_order, design.names
            )
        if training_data.offset is not None and training_data.class_order is not None:
            warn_about_offset_sign(training_data.classes)
        restore_design_terms(design, result, options)

        self._store_design(design, training_data.family)
        self._has_intercept = options.fit_intercept
        self._has_l1 = penalised and options.l1_ratio > 0
        self._likelihood, self._covariance = result.likelihood, result.covariance
        self._is_penalised, self._is_firth = penalised, options.firth
        self._is_class_weighted = training_data.is_class_weighted
        self._separated, self._fingerprint = result.separated, fingerprint
        self._class_order = training_data.class_order
        self.converged_, self.aliased_ = result.converged, result.aliased
        self.solver_report_ = result.solver_report
        return result

    def _choose_cov_type(
        self, size: int, penalised: bool, clustered: bool, stratified: bool
    ) -> str | None:
        """Return the covariance type for a fit of ``size`` parameters, or None."""
        cov_type, has_groups = self.cov_type, clustered or stratified
        if cov_type is None and not has_groups:
            return None
        if (
            cov_type is not None
            and settings.check_choice(cov_type, "cov_type", ("auto", *COV_TYPES))
            == "auto"
        ):
            if not has_groups and (penalised or size > MAX_AUTO_COV_SIZE):
                return None
            cov_type = "cluster" if clustered else "model"
        if penalised:
            raise ValueError(
                "cov_type, clusters and strata need alpha=0: a penalised fit has no "
                "standard errors"
            )
        if clustered != (cov_type == "cluster"):
            raise ValueError(
                f"cov_type={cov_type!r} "
                f"{'cannot use' if clustered else 'needs'} clusters="
            )
        if stratified and cov_type not in ("model", "cluster"):
            raise ValueError(f"cov_type={cov_type!r} cannot use strata=; use 'auto'")
        return cov_type


def describe_zero_variance(covariance: Covariance) -> str:
    """Return why a variance of ``covariance`` may be unusable."""
    if covariance.kind == "model":
        return "variance is zero, as the model fits y exactly"
    if covariance.signs is not None:
        return (
            "multi-way cluster-robust variance is negative or zero, as happens with "
            "few clusters in one column or with a term for each cluster"
        )
    if covariance.cluster_counts:
        return (
            "cluster-robust variance is wholly or mostly zero by construction, as "
            "happens when a term is estimated from a single cluster"
        )
    return (
        "sandwich variance is wholly or mostly zero by construction, as happens when "
        "a term is estimated from rows that are fitted exactly, such as the only row "
        "of a level; cov_type='HC3' allows for such rows"
    )


def _warn_about_zero_variances(
    covariance: Covariance, class_order: Array | None, names: Names
) -> None:
    """Warn if a parameter with an estimate has no sandwich standard error."""
    if class_order is not None:
        covariance = covariance.recode_classes(build_class_coding(class_order))
    is_zero = np.isnan(covariance.compute_standard_errors()) & ~covariance.undefined
    if np.count_nonzero(is_zero):
        indices = np.flatnonzero(is_zero.reshape(-1, 1 + len(covariance.centre)).any(0))
        labels = join_labels(
            format_column(names, j - 1) if j else "the intercept"
            for j in indices.tolist()
        )
        warnings.warn(
            f"The standard error is NaN for {labels}: its "
            f"{describe_zero_variance(covariance)}.",
            stacklevel=4,
        )
