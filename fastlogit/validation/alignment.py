"""Detect pandas arguments whose rows are probably not meant to match by position."""

import warnings
from typing import Any

import numpy as np

from .source_detection import is_dask


def warn_about_index_order(X: Any, **vectors: Any) -> None:
    """Warn if ``X`` and ``vectors`` have the same index labels in different orders."""
    first_name, first_index = None, None
    for name, values in (("X", X), *vectors.items()):
        if values is None or type(values) is np.ndarray:
            continue
        if not hasattr(type(values), "iloc") or is_dask(values):
            continue
        if first_index is None:
            first_name, first_index = name, values.index
        elif _is_permutation(values.index, first_index):
            warnings.warn(
                f"{first_name} and {name} have the same index labels in different "
                "orders, but rows are matched by position. To match them by label, "
                f"pass {name}.loc[{first_name}.index]; to keep the positions, pass "
                f"{name}.to_numpy()",
                UserWarning,
                stacklevel=3,
            )
            return


def _is_permutation(index: Any, other: Any) -> bool:
    """Return whether ``index`` has the labels of ``other``, in another order."""
    return (
        len(index) == len(other)
        and index.nlevels == other.nlevels
        and not index.equals(other)
        and index.tolist() != other.tolist()  # `equals` tells Int64 from int64
        and index.isin(other).all()
        and other.isin(index).all()
    )
