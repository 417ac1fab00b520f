"""Class priors, and the linear form of the posterior log odds."""

from typing import Any

import numpy as np

from ..matrices import Array
from ..validation import settings
from ..validation.vectors import as_shaped

LOG_ZERO = -1e30  # stands for log(0); it is finite, in float32 too


def compute_priors(priors: Any, classes: Array, weights: Array) -> tuple[Array, Array]:
    """Return the normalised priors of ``classes``, and the log priors to predict with.

    ``priors`` is the user's parameter, and None selects the class ``weights``. A class
    of zero weight has not been seen yet, so its log prior is `LOG_ZERO`.
    """
    priors = weights if priors is None else _check_priors(priors, classes)
    is_seen = weights > 0
    effective = priors * is_seen if priors[is_seen].any() else is_seen
    log_priors = np.where(effective > 0, np.log(effective / effective.sum()), LOG_ZERO)
    return priors / priors.sum(), log_priors


def _check_priors(priors: Any, classes: Array) -> Array:
    """Return ``priors`` as a vector over ``classes``; a mapping is matched by label."""
    if isinstance(priors, str):
        settings.check_choice(priors, "priors", ["uniform"])
        return np.ones(len(classes))
    if hasattr(priors, "keys"):
        if set(priors.keys()) != set(labels := classes.tolist()):
            raise ValueError(f"priors has keys {list(priors.keys())}, not {labels}")
        priors = [dict(priors)[label] for label in labels]
    values = as_shaped(priors, "priors", (len(classes),))
    if values.min() < 0 or not values.any():
        raise ValueError(f"priors must be at least 0 and not all 0, but are {values}")
    return values


def to_linear_form(coef: Array, intercept: Array) -> tuple[Array, Array]:
    """Convert ``coef`` and ``intercept``, a row per class, to scikit-learn's shapes.

    Two classes get a single row: the log odds of the second.
    """
    if len(coef) == 2:
        return coef[1:] - coef[0], intercept[1:] - intercept[0]
    return coef, intercept
