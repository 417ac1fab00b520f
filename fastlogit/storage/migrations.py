"""Upgrade the JSON tree of an earlier format version to the current one.

A step works on the tree alone and imports nothing from the package. Its strings are
names in files, not in the code: renaming an attribute never changes this module.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

Arrays = list[NDArray[Any]]
Fields = dict[str, Any]


def migrate(tree: Any, arrays: Arrays, version: int) -> Any:
    """Return ``tree``, which has format ``version``, in the current format.

    A step may append to ``arrays``. It leaves a missing field missing, for the codec
    to reject, unless ``version`` could omit that field.
    """
    for source_version in range(version, len(_STEPS) + 1):
        tree = _STEPS[source_version](tree, arrays)
    return tree


# Version 1 stored each object's __dict__ under the attribute names of release 0.1.0.
# A specification lists a record's fields; "old:new" marks one that version 2 renames.

_INPUT = "n_features_in_ feature_names_in_ _columns:column_names"
_PREDICTOR = f"""{_INPUT} converged_ n_iter_ _recipe:design_spec _family:fitted_family
    _needs_offset:requires_offset"""
_LINEAR = f"""{_PREDICTOR} coef_ intercept_ aliased_ _separated:separated
    _likelihood:likelihood _covariance:parameter_covariance _has_intercept:has_intercept
    _penalised:is_penalised _has_l1:has_l1_penalty _firth:is_firth
    _class_weighted:is_class_weighted"""
_SEARCH = "alpha_ l1_ratio_ alphas_ l1_ratios_ scores_"
_ONLINE = f"{_PREDICTOR} _learner:sgd_state _given:validated_parameters"
_GENERATIVE = (
    f"{_INPUT} classes_ priors_ means_ _moments:moments _log_priors:log_priors"
)
_GAUSSIAN = f"""{_GENERATIVE} covariance_ shrinkage_ _roots:precision_roots
    _log_normalisers:log_normalisers"""

_PREDICTOR_PARAMETERS = """backend n_threads fit_intercept offset_column handle_unknown
    tol verbose"""
_LINEAR_PARAMETERS = f"""{_PREDICTOR_PARAMETERS} l1_ratio penalty_factor standardize
    basis max_iter"""
_FIT_PARAMETERS = f"{_LINEAR_PARAMETERS} alpha solver firth cov_type warm_start"
_SEARCH_PARAMETERS = f"{_LINEAR_PARAMETERS} alphas cv scoring rule alpha_min_ratio"
_ONLINE_PARAMETERS = f"""{_PREDICTOR_PARAMETERS} alpha batch_size learning_rate
    max_epochs shuffle random_state record"""
_GAUSSIAN_PARAMETERS = """backend n_threads covariance priors shrinkage unbiased solver
    store_covariance"""

#: The parameters and the fitted state of each estimator.
_ESTIMATORS = {
    "LogisticRegression": (
        f"{_FIT_PARAMETERS} C class_weight random_state",
        f"{_LINEAR} classes_",
    ),
    "LogisticRegressionCV": (
        f"{_SEARCH_PARAMETERS} Cs l1_ratios solver class_weight random_state",
        f"{_LINEAR} {_SEARCH} classes_",
    ),
    "GLM": (f"{_FIT_PARAMETERS} family link", _LINEAR),
    "GLMCV": (f"{_SEARCH_PARAMETERS} family link", f"{_LINEAR} {_SEARCH}"),
    "OnlineLogisticRegression": (_ONLINE_PARAMETERS, f"{_ONLINE} classes_"),
    "OnlineGLM": (f"{_ONLINE_PARAMETERS} family link", _ONLINE),
    "LinearDiscriminantAnalysis": (
        f"{_GAUSSIAN_PARAMETERS} n_components",
        f"""{_GAUSSIAN} coef_ intercept_ xbar_ scalings_ explained_variance_ratio_
        _n_features_out:output_feature_count _divisor:scatter_divisor""",
    ),
    "QuadraticDiscriminantAnalysis": (f"{_GAUSSIAN_PARAMETERS} reg_param", _GAUSSIAN),
    "ExponentialFamilyClassifier": (
        "backend n_threads distribution priors",
        f"""{_GENERATIVE} natural_parameters_ _statistic:sufficient_statistic
        _log_partitions:log_partitions _linear_form:linear_form
        _largest:column_maxima""",
    ),
    "KernelLogisticRegression": (
        """backend n_threads kernel alpha n_components gamma degree coef0 kernel_params
        fit_intercept tol max_iter verbose class_weight random_state""",
        f"""{_INPUT} classes_ centres_ dual_coef_ intercept_ converged_ n_iter_
        _basis:kernel_terms""",
    ),
}
_RECORDS = {
    "distribution.gaussian": "centre variance root:precision_root",
    "distribution.bernoulli": "smoothing support size:fitted_trials",
    "distribution.binomial": "trials smoothing support size:fitted_trials",
    "distribution.multinomial": "smoothing total:mean_row_total",
    "distribution.poisson": "smoothing",
    "distribution.exponential": "",
    "distribution.gamma": "",
    "distribution.dirichlet": "",
    "Support": "low high whole:is_integer",
    "SufficientStatistic": "d:column_count size:term_count linear:is_linear groups",
    "Group": "distribution columns:column_indices terms:term_indices",
    "Moments": "weights:class_weights means scatter form:scatter_form",
    "Recipe": "offset_position:offset_index encoding basis",
    "Encoding": "names:column_names levels has_reference",
    "Polynomial": "degree interactions centre",
    "KernelTerms": "kernel parameters shift scale centres",
    "Likelihood": """loglik:log_likelihood deviance null_deviance rank dispersion
        n_observations:observation_count has_dispersion""",
    "Covariance": """kind:cov_type centre bread:bread_root root:covariance_root
        undefined:is_undefined n_clusters:cluster_count""",
    "Rule": "rate:learning_rate batch:batch_size alpha fit_intercept",
    "Learner": """family rule:options centre range:eta_range reach:max_eta_change
        n_steps:step_count every:history_interval trail:history""",
}
_RENAMED_KINDS = {
    "Group": "ColumnGroup",
    "Recipe": "DesignSpec",
    "Rule": "SGDOptions",
    "Learner": "SGDState",
}
#: The fields that a distribution lacks until it is fitted.
_DISTRIBUTION_STATE = {
    "distribution.gaussian": ("centre", "variance", "precision_root"),
    "distribution.bernoulli": ("fitted_trials",),
    "distribution.binomial": ("fitted_trials",),
    "distribution.multinomial": ("mean_row_total",),
}
#: Attributes that follow from the other fields, by the prefix of the record kind.
_DERIVED = {
    "OnlineLogisticRegression": "_labels _places",
    "Learner": "has_matrix far",
    "family.Multinomial": "link quasi n_scores n_outputs n_grams y_range",
    "family.": "code has_dispersion",
    "splitter.TimeSeriesSplit": "shuffle random_state",
    "splitter.": "_default_test_size unique_folds",
}
_SCATTER_FORMS = {0: "pooled", 1: "per_class", 2: "diagonal", 3: "factored"}
_UNSET = {"unset": True}


def _upgrade_version_1(tree: Any, arrays: Arrays) -> Any:
    """Return the version-2 form of the version-1 ``tree``."""
    if isinstance(tree, list):
        return [_upgrade_version_1(item, arrays) for item in tree]
    if not isinstance(tree, dict):
        return tree
    if "repeated" in tree:
        names = "n_splits", "n_repeats", "random_state"
        fields = dict(zip(names, tree["arguments"], strict=True))
        return {"record": f"splitter.{tree['repeated']}", "fields": fields}
    if "record" not in tree:
        return {tag: _upgrade_version_1(item, arrays) for tag, item in tree.items()}

    kind = tree["record"]
    derived = " ".join(v for k, v in _DERIVED.items() if kind.startswith(k)).split()
    attributes = {
        name: _upgrade_version_1(value, arrays)
        for name, value in tree["fields"].items()
        if name not in derived
    }
    if kind in _ESTIMATORS:
        return _upgrade_estimator(kind, attributes, arrays)
    if kind not in _RECORDS:  # a family or a splitter: only its arguments are left
        return {"record": kind, "fields": attributes}
    fields = _pop_fields(attributes, _RECORDS[kind])
    if kind in _DISTRIBUTION_STATE:
        _mark_unset(fields, _DISTRIBUTION_STATE[kind])
    elif kind == "Moments" and "scatter_form" in fields:
        fields["scatter_form"] = _SCATTER_FORMS[fields["scatter_form"]]
    elif kind == "Likelihood":
        fields["weight_type"] = None
    elif kind == "Covariance":
        _upgrade_covariance(fields)
    elif kind == "Learner":
        cells, state = (arrays[attributes.pop(k)["array"]] for k in ("cells", "state"))
        fields |= _unpack_sgd_buffers(cells, state, arrays)
    kind = _RENAMED_KINDS.get(kind, kind)
    return {"record": kind, "fields": fields, "attributes": attributes}


def _parse_specification(specification: str) -> dict[str, str]:
    """Return the version-2 name of each version-1 field in ``specification``."""
    entries = (entry.split(":") for entry in specification.split())
    return {names[0]: names[-1] for names in entries}


def _pop_fields(attributes: Fields, specification: str) -> Fields:
    """Remove the specified fields from ``attributes``, and return them renamed."""
    return {
        new_name: attributes.pop(old_name)
        for old_name, new_name in _parse_specification(specification).items()
        if old_name in attributes
    }


def _mark_unset(fields: Fields, names: tuple[str, ...]) -> None:
    """Mark ``names``, which are always set together, as unset if all are missing."""
    if not any(name in fields for name in names):
        fields.update(dict.fromkeys(names, _UNSET))


def _upgrade_covariance(fields: Fields) -> None:
    """Add the fields under which a version-1 covariance keeps its errors and tests."""
    if "cluster_count" in fields:
        count = fields.pop("cluster_count")
        fields["cluster_counts"] = {"tuple": [count] if count else []}
    fields |= dict.fromkeys(
        ("degrees_of_freedom", "root_signs", "aliasing", "separation", "exact_root")
    )
    fields |= {"stratum_count": 0, "zero_threshold": 0.0}


def _upgrade_estimator(kind: str, attributes: Fields, arrays: Arrays) -> Fields:
    """Return the record of an estimator. Unlisted ``attributes`` are the user's."""
    parameters, state = _ESTIMATORS[kind]
    fields = _pop_fields(attributes, parameters)
    if "cov_type" in fields:
        fields["weight_type"] = "auto"
    private_names = [name for name in _parse_specification(state) if name[0] == "_"]
    if not any(name in attributes for name in private_names):
        return {
            "record": f"unfitted.{kind}",
            "fields": fields,
            "attributes": attributes,
        }

    fields |= _pop_fields(attributes, state)
    _mark_unset(fields, ("feature_names_in_",))
    if "converged_" in fields:
        fields["solver_report_"] = None
    if kind.startswith("Online"):
        fields["extreme_rows"] = _UNSET
    if kind.endswith("DiscriminantAnalysis"):
        fields["residual_scatter"] = _UNSET
    if "aliased_" in fields:
        fields["class_order"] = fields["fingerprint"] = None
    if kind == "LogisticRegression":
        _fill_to_logistic_defaults(fields, arrays)
    elif kind == "LinearDiscriminantAnalysis" and "moments" in fields:
        if fields["moments"]["fields"].get("scatter_form") == "factored":
            _mark_unset(fields, ("covariance_", "precision_roots", "log_normalisers"))
        else:
            _mark_unset(fields, ("scatter_divisor",))
    return {"record": kind, "fields": fields, "attributes": attributes}


def _fill_to_logistic_defaults(fields: Fields, arrays: Arrays) -> None:
    """Add the fields that ``to_logistic`` left to class defaults, if all are missing.

    ``fit`` set every one of them, so a file that lacks only some is damaged.
    """
    defaults = {
        "requires_offset": False,
        "separated": {"array": len(arrays)},
        "likelihood": None,
        "parameter_covariance": None,
        "has_intercept": True,
        "is_penalised": False,
        "has_l1_penalty": False,
        "is_firth": False,
        "is_class_weighted": False,
    }
    if not any(name in fields for name in defaults):
        arrays.append(np.zeros(0, dtype=bool))
        fields.update(defaults)


def _unpack_sgd_buffers(
    cells: NDArray[Any], state: NDArray[Any], arrays: Arrays
) -> Fields:
    """Return named fields for the two buffers that held the SGD kernel's C structs.

    ``cells`` has shape (size, K, 2): each parameter beside its learning rate. ``state``
    has five totals and then, optionally, the curvatures (K, size), the Gram matrices
    (K, size, size) and K Cholesky factors with padded rows and columns.
    """

    def store(array: NDArray[Any]) -> dict[str, int]:
        arrays.append(array)
        return {"array": len(arrays) - 1}

    size, score_count, _ = cells.shape
    totals = "total_weight row_count coefficient_scale pending_penalty max_abs_response"
    fields: Fields = dict(zip(totals.split(), state[:5].tolist(), strict=True))
    fields["parameters"] = store(cells[:, :, 0].T)
    fields["learning_rates"] = store(cells[:, :, 1].T)
    names = "factored_curvatures", "gram_matrices", "cholesky_factors"
    if len(state) == 5:
        return fields | dict.fromkeys(names)
    curvatures, grams, factors = np.split(
        state[5:], [score_count * size, score_count * size * (1 + size)]
    )
    padded_size = -(-size // 4) * 4
    matrices = (
        curvatures.reshape(score_count, size),
        np.triu(grams.reshape(score_count, size, size)),
        np.triu(factors.reshape(score_count, padded_size, -1)[:, :size, :size]),
    )
    return fields | dict(zip(names, map(store, matrices), strict=True))


#: The step from each version to the next.
_STEPS: dict[int, Callable[[Any, Arrays], Any]] = {1: _upgrade_version_1}
