"""The declared order of a categorical y, which sets the reference class."""

from typing import Any

import numpy as np

from ..matrices import Array


def find_class_order(classes: Array, declared_levels: list[Any] | None) -> Array | None:
    """Return the indices of the sorted ``classes`` in the order ``declared_levels``.

    Return None if that is the sorted order, or if it omits a class.
    """
    if declared_levels is None:
        return None
    indices = {label: k for k, label in enumerate(classes.tolist())}
    order = [indices[level] for level in declared_levels if level in indices]
    return (
        np.array(order)
        if len(order) == len(classes) and order != sorted(order)
        else None
    )


def build_class_coding(class_order: Array) -> Array:
    """Return the matrix from log odds against class 0 to those in ``class_order``.

    The results are those of ``class_order[1:]`` against ``class_order[0]``.
    """
    indicators = np.eye(len(class_order))[class_order, 1:]
    return indicators[1:] - indicators[0]
