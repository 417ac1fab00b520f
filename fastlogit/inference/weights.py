"""What sample weights mean for standard errors: the ``weight_type``."""

from typing import Any

from ..datasets.training_data import TrainingData
from ..validation import settings

WEIGHT_TYPES = ("auto", "frequency", "precision", "sampling")
#: Integer weights beside an estimated dispersion, which could be any of the three.
AMBIGUOUS = "ambiguous"
AMBIGUITY_MESSAGE = (
    "sample_weight holds integers and the family estimates a dispersion, so this "
    "result depends on what a weight is: set weight_type='frequency' for copies of a "
    "row, 'precision' for an inverse variance (such as the size of the cell that y "
    "averages), or 'sampling' for an inverse probability"
)


def check_weight_type(weight_type: Any) -> str:
    """Return the argument ``weight_type``, or raise ValueError."""
    return settings.check_choice(weight_type, "weight_type", WEIGHT_TYPES)


def resolve_weight_type(
    weight_type: str, training_data: TrainingData, estimates_dispersion: bool
) -> str | None:
    """Return the meaning of the weights of ``training_data`` under ``weight_type``.

    It is one of the explicit `WEIGHT_TYPES`, `AMBIGUOUS`, or None without weights.
    """
    groups = training_data.groups
    if weight_type == "sampling" or (groups is not None and groups.has_strata):
        if weight_type not in ("auto", "sampling"):
            raise ValueError(
                "strata describe a sampling design, so weight_type must be 'sampling' "
                f"or 'auto', not {weight_type!r}"
            )
        return "sampling"
    if not training_data.has_sample_weights:
        return None
    if weight_type != "auto":
        return weight_type
    is_fractional, exceeds_one = training_data.classify_weights()
    if is_fractional:
        return "sampling"
    return AMBIGUOUS if estimates_dispersion and exceeds_one else "frequency"


def counts_rows(weight_type: str | None) -> bool:
    """Return whether, under ``weight_type``, each row is a single observation."""
    return weight_type in ("precision", "sampling")
