"""Checks of the values in a fit's rows, in memory or in partitions."""

from typing import NoReturn

from ..datasets.training_data import TrainingData
from .matrix import check_terms, raise_for_non_finite_result


def check_training_values(rows: TrainingData) -> None:
    """Raise ValueError for the first non-finite or overflowing value in ``rows.X``."""
    rows.map_reduce(_check_partition, lambda first, second: None)


def raise_non_finite_error(rows: TrainingData) -> NoReturn:
    """Raise the ValueError that says why a pass over ``rows`` was not finite."""
    if rows.summary:
        check_training_values(rows)
    raise_for_non_finite_result(rows.X, rows.names)


def _check_partition(rows: TrainingData) -> None:
    check_terms(rows.X, rows.names)
