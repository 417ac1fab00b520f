"""Validate the ``family`` argument, and y and ``trials`` against that family."""

from typing import Any

import numpy as np

from ..families import FAMILIES, Family, Multinomial, create_family
from ..matrices import Array
from . import settings
from .vectors import as_vector, as_weights, fill_weightless_rows


def check_family(name: Any, link: Any, n_classes: int = 0) -> Family:
    """Return the family for the user's ``name`` and ``link``.

    ``"multinomial"`` is accepted only if the caller gives ``n_classes``.
    """
    if isinstance(name, Family):
        if link is not None:
            raise ValueError(
                f"link must be None, not {link!r}: a custom Family defines its own mean"
            )
        return name
    is_multinomial = name == "multinomial" and n_classes
    if not is_multinomial:
        settings.check_choice(name, "family", FAMILIES)
    if link is not None:
        links = (Multinomial if is_multinomial else FAMILIES[name]).link_codes
        settings.check_choice(link, f"link for the {name} family", links)
    return Multinomial(n_classes) if is_multinomial else create_family(name, link)


def as_response(y: Any, n: int, family: Family) -> Array:
    """Return ``y`` as a vector of ``n`` values within the range of ``family``."""
    if y is None:
        raise ValueError("fitting requires y to be passed, but the target y is None")
    try:
        y = as_vector(y, "y", n, *family.y_range)
    except ValueError as error:
        if family.supports_trials:
            error.add_note(
                "For counts of successes, pass y=successes / trials and trials=. "
                "For labels, use family='multinomial' or a classifier."
            )
        raise
    if family.has_class_indices and y.dtype.kind == "f" and (y % 1).any():
        raise ValueError(
            f"y must hold class indices, but does not in row {np.argmax(y % 1 > 0)}"
        )
    return y


def as_trials(
    trials: Any, n: int, family: Family, allow_all_zero: bool = False
) -> Array | None:
    """Return ``trials``, a number or a vector, as ``n`` float64 values, or None.

    At least one must be nonzero, unless ``allow_all_zero``.
    """
    if trials is None:
        return None
    if not family.supports_trials:
        raise ValueError(f"trials needs a binomial family, not {family.name!r}")
    trials = as_vector(
        np.full(n, trials) if np.isscalar(trials) else trials, "trials", n, 0
    )
    if not (allow_all_zero or trials.any()):
        raise ValueError("trials is zero in every row")
    return trials.astype(np.float64, copy=False)


def as_weight_factors(
    sample_weight: Any,
    trials: Any,
    n: int,
    family: Family | None,
    allow_all_zero: bool = False,
) -> tuple[Array | None, Array | None]:
    """Return `as_weights` and `as_trials`. A row of weight 0 may have any trials.

    ``family`` is None where y holds labels.
    """
    weight = as_weights(sample_weight, n, allow_all_zero)
    if trials is None or (weight is not None and not weight.any()):
        return weight, None
    if family is None:
        raise ValueError("trials needs a binomial family, as in GLM('binomial')")
    trials = fill_weightless_rows(trials, "trials", weight)
    return weight, as_trials(trials, n, family, allow_all_zero)
