"""The logistic model of rows whose weights leave one class, as a bootstrap's may."""

from types import SimpleNamespace
from typing import Any

import numpy as np

from ..design.design import build_design
from ..families import get_classifier_family
from ..validation.matrix import as_table, check_values
from ..validation.source_detection import is_source
from ..validation.vectors import as_weights
from .base import find_single_weighted_class

PRIOR_COUNT = 0.5  # added to each class's rows: Jeffreys' prior


def fit_single_class(
    model: Any, X: Any, y: Any, sample_weight: Any, offset: Any
) -> bool:
    """If one class of ``y`` has all the weight, make ``model`` predict it; return True.

    ``model`` is a `LogisticRegression`. It keeps every class of ``y``, and its
    coefficients are 0. Otherwise return False, with ``model`` unchanged.
    """
    if sample_weight is None or is_source(X):
        return False
    weight = as_weights(sample_weight, as_table(X)[0].shape[0])
    if weight is None or weight.all():
        return False
    if (labels := find_single_weighted_class(y, weight)) is None:
        return False
    design = build_design(X, offset, weight, model._get_design_options(1.0))
    check_values(design.X, design.names)
    classes, index = labels
    scores = np.log(
        np.bincount(index[weight > 0], minlength=len(classes)) + PRIOR_COUNT
    )
    intercept = np.diff(scores) if len(classes) == 2 else scores - scores.mean()
    d, names = design.input_shape
    source = SimpleNamespace(classes_=classes, n_features_in_=d, _column_names=names)
    term_count = len(design.spec.get_term_names(names, d))
    model._initialise_from(source, np.zeros((len(intercept), term_count)), intercept)
    model._store_design(design, get_classifier_family(len(classes)))
    return True
