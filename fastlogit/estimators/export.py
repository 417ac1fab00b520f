"""Convert fitted models to scikit-learn estimators with the same predictions.

Each ``_convert_`` function returns the steps of a pipeline.
"""

from typing import Any

import numpy as np
from sklearn import discriminant_analysis, linear_model, naive_bayes
from sklearn.compose import ColumnTransformer
from sklearn.kernel_approximation import Nystroem
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, PolynomialFeatures, StandardScaler
from sklearn.utils.validation import check_is_fitted

from .. import distributions
from ..design.basis import Polynomial
from ..matrices import Array

REGRESSORS = {
    ("gaussian", "identity"): linear_model.LinearRegression,
    ("gaussian", "log"): lambda: linear_model.TweedieRegressor(link="log"),
    ("poisson", "log"): linear_model.PoissonRegressor,
    ("gamma", "log"): linear_model.GammaRegressor,
}


def to_sklearn(model: Any) -> Any:
    """Return the fitted scikit-learn estimator or pipeline equivalent to ``model``."""
    check_is_fitted(model)
    steps = _CONVERTERS[model._export_kind](model)
    for step in steps[
        :-1
    ]:  # the next step expects an array, whatever `set_config` says
        step.set_output(transform="default")
    if hasattr(steps[-1], "set_output"):
        steps[-1].set_output(**getattr(model, "_sklearn_output_config", {}))
    steps[0].n_features_in_ = model.n_features_in_
    if hasattr(model, "feature_names_in_"):
        steps[0].feature_names_in_ = model.feature_names_in_.copy()
    return make_pipeline(*steps) if len(steps) > 1 else steps[0]


def _set_attributes(estimator: Any, **attributes: Any) -> Any:
    """Set ``attributes`` on ``estimator``, copying arrays, and return it."""
    for name, value in attributes.items():
        setattr(
            estimator, name, value.copy() if isinstance(value, np.ndarray) else value
        )
    return estimator


def _make_unsupported_error(feature: str) -> ValueError:
    return ValueError(
        f"scikit-learn has no equivalent model with {feature}; see fl.save"
    )


def _make_logistic(classes: Array, coef: Array, intercept: Array, alpha: Any) -> Any:
    """Return a fitted scikit-learn ``LogisticRegression`` with these parameters."""
    estimator = linear_model.LogisticRegression(C=1 / alpha if alpha else np.inf)
    shape = {"n_features_in_": coef.shape[1], "n_iter_": np.zeros(1, int)}
    return _set_attributes(
        estimator, classes_=classes, coef_=coef, intercept_=intercept, **shape
    )


def _make_scaler(shift: Array, scale: Array) -> Any:
    """Return a fitted ``StandardScaler`` that computes ``(X - shift) / scale``."""
    counts = {"n_features_in_": len(shift), "n_samples_seen_": 1}
    return _set_attributes(
        StandardScaler(), mean_=shift, scale_=scale, var_=scale**2, **counts
    )


def _convert_linear(model: Any) -> list[Any]:
    (position, encoding, basis), family = model._design_spec, model._family
    if model._needs_offset or position is not None:
        raise _make_unsupported_error("an offset")
    (coef, intercept), steps = model._get_coefficients(), []
    if encoding:
        encoder, order = _make_encoder(model, encoding)
        steps, coef = [encoder], coef[:, order]
    elif basis is not None:
        steps, coef = _convert_polynomial(basis, model.n_features_in_, coef)
    if hasattr(model, "classes_"):
        alpha = (
            model.alpha_
            if hasattr(model, "alpha_")
            else model.alpha / (getattr(model, "C", 1) or 1)
        )
        return [*steps, _make_logistic(model.classes_, coef, intercept, alpha)]
    if (kind := (family.distribution, family.link)) not in REGRESSORS:
        hint = " (for two classes, fit a LogisticRegression)" * (family.link == "logit")
        raise _make_unsupported_error(
            f"the {family.name} family and the {family.link} link{hint}"
        )
    estimator = REGRESSORS[kind]().fit(np.eye(2), np.ones(2))  # which sets up its link
    shape = {"n_features_in_": coef.shape[1]}
    return [
        *steps,
        _set_attributes(
            estimator, coef_=coef[0], intercept_=intercept.ravel()[0], **shape
        ),
    ]


def _make_encoder(model: Any, encoding: Any) -> tuple[Any, Array]:
    """Return a ``ColumnTransformer`` for ``encoding``, and the order of its terms.

    It lists the factors' terms first.
    """
    import pandas as pd

    columns = list(zip(encoding.levels, encoding.has_reference, strict=True))
    factors = [j for j, (levels, _) in enumerate(columns) if levels is not None]
    numbers = [j for j, (levels, _) in enumerate(columns) if levels is None]
    transformers: list[Any] = []
    for j in factors:
        levels, has_reference = columns[j]
        settings = {
            "handle_unknown": model.handle_unknown,
            "drop": levels[:1] if has_reference else None,
        }
        ordered = levels if isinstance(levels[0], str) else sorted(levels)
        transformers.append(
            (f"factor{j}", OneHotEncoder(categories=[ordered], **settings), [j])
        )
    transformers += [("numbers", "passthrough", numbers)] * bool(numbers)
    example = {
        name: [(levels or [0.0])[0]]
        for name, (levels, _) in zip(encoding.names, columns, strict=True)
    }
    starts, order = np.cumsum([0, *encoding.widths]), []
    for j in factors + numbers:
        term_levels = (columns[j][0] or ["x"])[columns[j][1] :]
        indices = (
            np.argsort(term_levels)
            if term_levels and not isinstance(term_levels[0], str)
            else np.arange(len(term_levels))
        )
        order.append(starts[j] + indices)
    encoder = ColumnTransformer(transformers).set_output(transform="default")
    return encoder.fit(pd.DataFrame(example)), np.concatenate(order)


def _convert_polynomial(basis: Any, d: int, coef: Array) -> tuple[list[Any], Array]:
    """Return the steps that compute ``basis``, and ``coef`` for their terms."""
    if not isinstance(basis, Polynomial):
        raise _make_unsupported_error(f"the basis {basis!r}")
    terms = PolynomialFeatures(basis.degree, include_bias=False).fit(np.zeros((1, d)))
    if not basis.interactions:
        power_coef, coef = coef, np.zeros((len(coef), terms.n_output_features_))
        coef[:, np.count_nonzero(terms.powers_, axis=1) == 1] = power_coef
    if basis.centre is None:
        return [terms], coef
    return [
        _make_scaler(np.array(basis.centre, float).ravel(), np.ones(d)),
        terms,
    ], coef


def _convert_kernel(model: Any) -> list[Any]:
    terms = model._kernel_terms
    if callable(terms.kernel):
        raise _make_unsupported_error("your own kernel")
    centres, size = (terms.centres - terms.shift) / terms.scale, len(terms.centres)
    values = _set_attributes(
        Nystroem(terms.kernel, n_components=size, **terms.parameters),
        components_=centres,
        normalization_=np.eye(size),
        n_features_in_=centres.shape[1],
        _n_features_out=size,
    )
    linear = _make_logistic(
        model.classes_, model.dual_coef_, model.intercept_, model.alpha
    )
    return [_make_scaler(terms.shift, terms.scale), values, linear]


def _convert_lda(model: Any) -> list[Any]:
    if len(model.classes_) == 2:  # skl2onnx would double an LDA's log odds
        return _convert_linear(model.to_logistic())
    names = [
        "classes_",
        "priors_",
        "means_",
        "coef_",
        "intercept_",
        "xbar_",
        "scalings_",
    ]
    names += ["explained_variance_ratio_"]
    attributes = {name: getattr(model, name) for name in names}
    count = model.scalings_.shape[1]
    estimator = discriminant_analysis.LinearDiscriminantAnalysis(
        n_components=model.n_components
    )
    return [
        _set_attributes(
            estimator, _max_components=count, _n_features_out=count, **attributes
        )
    ]


def _convert_qda(model: Any) -> list[Any]:
    """Return a QDA or ``GaussianNB`` in which ignored columns affect no class."""
    roots = model._precision_roots
    priors = np.maximum(np.exp(model._log_priors), 1e-300)
    if roots.ndim == 2:
        variances = 1 / np.where(roots > 0, roots**2, 1e-300)
        attributes = {
            "theta_": model.means_,
            "var_": variances,
            "class_prior_": priors,
            "epsilon_": 0.0,
        }
        return [
            _set_attributes(
                naive_bayes.GaussianNB(), classes_=model.classes_, **attributes
            )
        ]
    # scikit-learn whitens by rotations_ / sqrt(scalings_), and normalises by the
    # latter.
    variances = 1 / np.where(
        precisions := np.einsum("kii->ki", roots) ** 2, precisions, 1
    )
    attributes = {
        "means_": model.means_,
        "priors_": priors,
        "scalings_": list(variances),
    }
    attributes["rotations_"] = list(roots * np.sqrt(variances)[:, None])
    estimator = discriminant_analysis.QuadraticDiscriminantAnalysis()
    return [_set_attributes(estimator, classes_=model.classes_, **attributes)]


def _convert_exponential(model: Any) -> list[Any]:
    groups, natural = model._group_basis.groups, model.natural_parameters_
    kind = type(groups[0].distribution) if len(groups) == 1 else None
    attributes = {"classes_": model.classes_, "class_log_prior_": model._log_priors}
    if kind is distributions.Multinomial:
        return [
            _set_attributes(
                naive_bayes.MultinomialNB(), feature_log_prob_=natural, **attributes
            )
        ]
    if kind is distributions.Bernoulli:
        logs = -np.logaddexp(0, -natural)
        counts = model._moments.weights
        attributes |= {
            "class_count_": counts,
            "feature_count_": model.means_ * counts[:, None],
        }
        return [
            _set_attributes(
                naive_bayes.BernoulliNB(), feature_log_prob_=logs, **attributes
            )
        ]
    return _convert_linear(model.to_logistic())


#: By `Estimator._export_kind`. The estimators import this module, so it names none.
_CONVERTERS = {
    "linear": _convert_linear,
    "kernel": _convert_kernel,
    "lda": _convert_lda,
    "qda": _convert_qda,
    "exponential": _convert_exponential,
}
