"""The record kinds that a model file may hold, and the fields of each.

Every table maps a field name in the file to the attribute that holds its value.

- To rename an attribute, change the right-hand side of its line.
- To add, remove or rename a field, or to change its meaning, increment
  `archive.VERSION` and add a step to `migrations`.
"""

from collections.abc import Callable, Collection, Mapping
from typing import Any, NamedTuple

from sklearn import model_selection

from .. import families
from ..backends import codes
from ..datasets.moments import Moments
from ..design.basis import Polynomial
from ..design.design import DesignSpec
from ..design.encoding import Encoding
from ..design.kernel_features import KernelTerms
from ..estimators.cross_validated import GLMCV, LogisticRegressionCV
from ..estimators.discriminant import (
    LinearDiscriminantAnalysis,
    QuadraticDiscriminantAnalysis,
)
from ..estimators.exponential import ExponentialFamilyClassifier
from ..estimators.glm import GLM
from ..estimators.kernel import KernelLogisticRegression
from ..estimators.logistic import LogisticRegression
from ..estimators.online import OnlineGLM, OnlineLogisticRegression
from ..generative import distributions
from ..generative.column_groups import ColumnGroup, ColumnGroupBasis
from ..inference.covariance import Covariance
from ..inference.estimability import NullVector
from ..inference.likelihood import Likelihood
from ..inference.nesting import Fingerprint
from ..solvers.report import SolverAttempt, SolverReport
from ..solvers.stochastic.options import SGDOptions
from ..solvers.stochastic.state import SGDState


class RecordSchema(NamedTuple):
    """How the instances of one class are stored.

    Attributes
    ----------
    record_class : type
    fields : mapping from field name in the file to attribute name
    optional : collection of field names
        Fields whose attribute an instance may lack. The file marks them as unset.
    export, build : callable, optional
        For a class whose attributes are not its stored form: ``export(instance)``
        returns the values by attribute name, and ``build(**values)`` is its inverse.
    """

    record_class: type
    fields: Mapping[str, str]
    optional: Collection[str] = ()
    export: Callable[[Any], Mapping[str, Any]] | None = None
    build: Callable[..., Any] | None = None


def _list_public(names: str) -> dict[str, str]:
    """Return a table for the space-separated public ``names``, which never change."""
    return {name: name for name in names.split()}


# Estimators: constructor parameters

_ENGINE = _list_public("backend n_threads")
_PREDICTOR = _ENGINE | _list_public(
    "fit_intercept offset_column handle_unknown tol verbose"
)
_LINEAR = _PREDICTOR | _list_public(
    "l1_ratio penalty_factor standardize basis max_iter"
)
_SINGLE_FIT = _list_public("alpha solver firth cov_type weight_type warm_start")
_SEARCH = _list_public("alphas cv scoring rule alpha_min_ratio")
_FAMILY = _list_public("family link")
_CLASSIFIER = _list_public("class_weight random_state")
_ONLINE = _PREDICTOR | _list_public(
    "alpha batch_size learning_rate max_epochs shuffle random_state record"
)
_GAUSSIAN = _ENGINE | _list_public(
    "covariance priors shrinkage unbiased solver store_covariance"
)
_KERNEL = _ENGINE | _list_public(
    "kernel alpha n_components gamma degree coef0 kernel_params fit_intercept tol "
    "max_iter verbose"
)

# Estimators: fitted state

_INPUT_STATE = {
    **_list_public("n_features_in_ feature_names_in_"),
    "column_names": "_column_names",
}
_PREDICTOR_STATE = _INPUT_STATE | {
    **_list_public("converged_ n_iter_"),
    "design_spec": "_design_spec",
    "fitted_family": "_family",
    "requires_offset": "_needs_offset",
}
_LINEAR_STATE = _PREDICTOR_STATE | {
    **_list_public("coef_ intercept_ aliased_ solver_report_"),
    "separated": "_separated",
    "likelihood": "_likelihood",
    "parameter_covariance": "_covariance",
    "has_intercept": "_has_intercept",
    "is_penalised": "_is_penalised",
    "has_l1_penalty": "_has_l1",
    "is_firth": "_is_firth",
    "is_class_weighted": "_is_class_weighted",
    "class_order": "_class_order",
    "fingerprint": "_fingerprint",
}
_SEARCH_STATE = _list_public("alpha_ l1_ratio_ alphas_ l1_ratios_ scores_")
_CLASSES = _list_public("classes_")
_ONLINE_STATE = _PREDICTOR_STATE | {
    **_list_public("solver_report_"),
    "sgd_state": "_sgd_state",
    "validated_parameters": "_validated_parameters",
    "extreme_rows": "_extreme_rows",
}
_GENERATIVE_STATE = _INPUT_STATE | {
    **_list_public("classes_ priors_ means_"),
    "moments": "_moments",
    "log_priors": "_log_priors",
}
_GAUSSIAN_STATE = _GENERATIVE_STATE | {
    **_list_public("covariance_ shrinkage_"),
    "precision_roots": "_precision_roots",
    "log_normalisers": "_log_normalisers",
    "residual_scatter": "_residuals",
}
_LDA_STATE = _GAUSSIAN_STATE | {
    **_list_public("coef_ intercept_ xbar_ scalings_ explained_variance_ratio_"),
    "output_feature_count": "_n_features_out",
    "scatter_divisor": "_scatter_divisor",
}
# Only a fit on few rows has a divisor, and it computes the other three on first use.
_LDA_OPTIONAL = ("scatter_divisor", "covariance_", "precision_roots", "log_normalisers")
_EXPONENTIAL_STATE = _GENERATIVE_STATE | {
    **_list_public("natural_parameters_"),
    "sufficient_statistic": "_group_basis",
    "log_partitions": "_log_partitions",
    "linear_form": "_linear_form",
    "column_maxima": "_column_maxima",
}
_KERNEL_STATE = _INPUT_STATE | {
    **_list_public("classes_ centres_ dual_coef_ intercept_ converged_ n_iter_"),
    **_list_public("solver_report_"),
    "kernel_terms": "_kernel_terms",
}

#: The parameters and the fitted state of each estimator.
ESTIMATORS: dict[type, tuple[dict[str, str], dict[str, str]]] = {
    LogisticRegression: (
        _LINEAR | _SINGLE_FIT | _CLASSIFIER | _list_public("C"),
        _LINEAR_STATE | _CLASSES,
    ),
    LogisticRegressionCV: (
        _LINEAR | _SEARCH | _CLASSIFIER | _list_public("Cs l1_ratios solver"),
        _LINEAR_STATE | _SEARCH_STATE | _CLASSES,
    ),
    GLM: (_LINEAR | _SINGLE_FIT | _FAMILY, _LINEAR_STATE),
    GLMCV: (_LINEAR | _SEARCH | _FAMILY, _LINEAR_STATE | _SEARCH_STATE),
    OnlineLogisticRegression: (_ONLINE, _ONLINE_STATE | _CLASSES),
    OnlineGLM: (_ONLINE | _FAMILY, _ONLINE_STATE),
    LinearDiscriminantAnalysis: (_GAUSSIAN | _list_public("n_components"), _LDA_STATE),
    QuadraticDiscriminantAnalysis: (
        _GAUSSIAN | _list_public("reg_param"),
        _GAUSSIAN_STATE,
    ),
    ExponentialFamilyClassifier: (
        _ENGINE | _list_public("distribution priors"),
        _EXPONENTIAL_STATE,
    ),
    KernelLogisticRegression: (_KERNEL | _CLASSIFIER, _KERNEL_STATE),
}


def _describe_estimators() -> dict[str, RecordSchema]:
    """Return two schemas for each estimator: before and after a call of ``fit``."""
    schemas = {}
    for estimator, (parameters, state) in ESTIMATORS.items():
        optional = ["feature_names_in_", "extreme_rows", "residual_scatter"]
        if estimator is LinearDiscriminantAnalysis:
            optional += _LDA_OPTIONAL
        name = estimator.__name__
        schemas[f"unfitted.{name}"] = RecordSchema(estimator, parameters)
        schemas[name] = RecordSchema(estimator, parameters | state, optional)
    return schemas


# Families and splitters are stored as the arguments of their constructors.


def _describe_constructor(record_class: type, arguments: str) -> RecordSchema:
    """Return the schema of a class that is rebuilt from the named ``arguments``."""

    def export(instance: Any) -> dict[str, Any]:
        # scikit-learn's repeated splitters keep n_splits in cvargs.
        forwarded = getattr(instance, "cvargs", {})
        return {
            name: forwarded[name] if name in forwarded else getattr(instance, name)
            for name in arguments.split()
        }

    return RecordSchema(record_class, _list_public(arguments), (), export, record_class)


_K_FOLD = "n_splits shuffle random_state"
_SHUFFLE_SPLIT = "n_splits test_size train_size random_state"
_SPLITTER_ARGUMENTS = {
    "KFold": _K_FOLD,
    "StratifiedKFold": _K_FOLD,
    "GroupKFold": _K_FOLD,
    "StratifiedGroupKFold": _K_FOLD,
    "RepeatedKFold": "n_splits n_repeats random_state",
    "RepeatedStratifiedKFold": "n_splits n_repeats random_state",
    "ShuffleSplit": _SHUFFLE_SPLIT,
    "StratifiedShuffleSplit": _SHUFFLE_SPLIT,
    "GroupShuffleSplit": _SHUFFLE_SPLIT,
    "TimeSeriesSplit": "n_splits max_train_size test_size gap",
    "LeaveOneOut": "",
    "LeaveOneGroupOut": "",
    "LeavePOut": "p",
    "LeavePGroupsOut": "n_groups",
    "PredefinedSplit": "test_fold",
}

# Records with a value that is an enumeration in memory and a string in the file

_SCATTER_FORMS = {
    "pooled": codes.POOLED,
    "per_class": codes.PER_CLASS,
    "diagonal": codes.DIAGONAL,
    "factored": codes.FACTORED,
}


def _export_moments(moments: Moments) -> dict[str, Any]:
    form_names = {code: name for name, code in _SCATTER_FORMS.items()}
    return moments._asdict() | {"form": form_names[moments.form]}


def _build_moments(form: str, **arrays: Any) -> Moments:
    return Moments(form=_SCATTER_FORMS[form], **arrays)


def _export_attempt(attempt: SolverAttempt) -> dict[str, Any]:
    return attempt._asdict() | {"status": str(attempt.status)}


_BINOMIAL_DISTRIBUTION = {
    **_list_public("smoothing support"),
    "fitted_trials": "fitted_trials",
}

#: The schema of every record kind, by its name in the file.
SCHEMAS: dict[str, RecordSchema] = {
    **_describe_estimators(),
    **{
        f"splitter.{name}": _describe_constructor(getattr(model_selection, name), names)
        for name, names in _SPLITTER_ARGUMENTS.items()
    },
    "family.Binomial": _describe_constructor(families.Binomial, "link quasi"),
    "family.Gamma": _describe_constructor(families.Gamma, "link quasi"),
    "family.Gaussian": _describe_constructor(families.Gaussian, "link quasi"),
    "family.Poisson": _describe_constructor(families.Poisson, "link quasi"),
    "family.Multinomial": _describe_constructor(families.Multinomial, "n_classes"),
    # A distribution lacks its optional fields where it is a parameter, so unfitted.
    "distribution.gaussian": RecordSchema(
        distributions.Gaussian,
        {
            "centre": "centre",
            "variance": "variance",
            "precision_root": "precision_root",
        },
        optional=("centre", "variance", "precision_root"),
    ),
    "distribution.bernoulli": RecordSchema(
        distributions.Bernoulli, _BINOMIAL_DISTRIBUTION, optional=("fitted_trials",)
    ),
    "distribution.binomial": RecordSchema(
        distributions.Binomial,
        _list_public("trials") | _BINOMIAL_DISTRIBUTION,
        optional=("fitted_trials",),
    ),
    "distribution.multinomial": RecordSchema(
        distributions.Multinomial,
        {
            "smoothing": "smoothing",
            "mean_row_total": "mean_row_total",
        },
        optional=("mean_row_total",),
    ),
    "distribution.poisson": RecordSchema(
        distributions.Poisson, _list_public("smoothing")
    ),
    "distribution.exponential": RecordSchema(distributions.Exponential, {}),
    "distribution.gamma": RecordSchema(distributions.Gamma, {}),
    "distribution.dirichlet": RecordSchema(distributions.Dirichlet, {}),
    "Support": RecordSchema(
        distributions.Support,
        {
            "low": "low",
            "high": "high",
            "is_integer": "whole",
        },
    ),
    "SufficientStatistic": RecordSchema(
        ColumnGroupBasis,
        {
            "column_count": "d",
            "term_count": "size",
            "is_linear": "is_linear",
            "groups": "groups",
        },
    ),
    "ColumnGroup": RecordSchema(
        ColumnGroup,
        {
            "distribution": "distribution",
            "column_indices": "columns",
            "term_indices": "terms",
        },
    ),
    "Moments": RecordSchema(
        Moments,
        {
            "class_weights": "weights",
            "means": "means",
            "scatter": "scatter",
            "scatter_form": "form",
        },
        export=_export_moments,
        build=_build_moments,
    ),
    "DesignSpec": RecordSchema(
        DesignSpec,
        {
            "offset_index": "offset_index",
            "encoding": "encoding",
            "basis": "basis",
        },
    ),
    "Encoding": RecordSchema(
        Encoding,
        {
            "column_names": "names",
            "levels": "levels",
            "has_reference": "has_reference",
        },
    ),
    "Polynomial": RecordSchema(Polynomial, _list_public("degree interactions centre")),
    "KernelTerms": RecordSchema(
        KernelTerms,
        {
            "kernel": "kernel",
            "parameters": "parameters",
            "shift": "shift",
            "scale": "scale",
            "centres": "centres",
        },
    ),
    "Likelihood": RecordSchema(
        Likelihood,
        {
            "log_likelihood": "loglik",
            "deviance": "deviance",
            "null_deviance": "null_deviance",
            "observation_count": "n_observations",
            "rank": "rank",
            "dispersion": "dispersion",
            "has_dispersion": "has_dispersion",
            "weight_type": "weight_type",
        },
    ),
    "Covariance": RecordSchema(
        Covariance,
        {
            "cov_type": "kind",
            "centre": "centre",
            "bread_root": "bread",
            "covariance_root": "root",
            "is_undefined": "undefined",
            "degrees_of_freedom": "df",
            "cluster_counts": "cluster_counts",
            "stratum_count": "n_strata",
            "root_signs": "signs",
            "zero_threshold": "zero_threshold",
            "aliasing": "aliasing",
            "separation": "separation",
            "exact_root": "exact_root",
        },
    ),
    "NullVector": RecordSchema(
        NullVector,
        {
            "vector": "vector",
            "root": "root",
        },
    ),
    "Fingerprint": RecordSchema(
        Fingerprint,
        {
            "row_count": "row_count",
            "is_complete": "is_complete",
            "sums": "sums",
            "offset_sums": "offset_sums",
        },
    ),
    "SolverReport": RecordSchema(
        SolverReport,
        {
            "attempts": "attempts",
            "gap": "gap",
        },
    ),
    "SolverAttempt": RecordSchema(
        SolverAttempt,
        {
            "solver": "solver",
            "pass_count": "n_passes",
            "iteration_count": "n_iter",
            "status": "status",
        },
        export=_export_attempt,
    ),
    "SGDOptions": RecordSchema(
        SGDOptions,
        {
            "learning_rate": "learning_rate",
            "batch_size": "batch_size",
            "alpha": "alpha",
            "fit_intercept": "fit_intercept",
        },
    ),
    "SGDState": RecordSchema(
        SGDState,
        {
            "family": "family",
            "options": "options",
            "centre": "centre",
            "parameters": "parameters",
            "learning_rates": "learning_rates",
            "total_weight": "total_weight",
            "row_count": "row_count",
            "coefficient_scale": "coefficient_scale",
            "pending_penalty": "pending_penalty",
            "max_abs_response": "max_abs_response",
            "factored_curvatures": "factored_curvatures",
            "gram_matrices": "gram_matrices",
            "cholesky_factors": "cholesky_factors",
            "eta_range": "eta_range",
            "max_eta_change": "max_eta_change",
            "step_count": "n_steps",
            "history_interval": "history_interval",
            "history": "history",
        },
        export=SGDState.export_values,
        build=SGDState.from_values,
    ),
}
_KINDS = {
    schema.record_class: kind
    for kind, schema in SCHEMAS.items()
    if not kind.startswith("unfitted.")
}


def get_record_kind(instance: Any) -> str | None:
    """Return the key of ``instance`` in `SCHEMAS`, or None if it has no schema.

    An estimator counts as unfitted until ``fit`` has set one of its private
    attributes, even if the user has assigned public ones such as ``coef_``.
    """
    kind = _KINDS.get(type(instance))
    if type(instance) in ESTIMATORS:
        state = ESTIMATORS[type(instance)][1].values()
        if not any(name.startswith("_") and name in vars(instance) for name in state):
            return f"unfitted.{kind}"
    return kind
