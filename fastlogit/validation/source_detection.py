"""Distinguish in-memory input from chunks, Parquet paths and Dask collections."""

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

PARQUET_SUFFIXES = frozenset({"parquet", "parq", "pq"})


def is_dask(X: Any) -> bool:
    """Return whether ``X`` is a Dask collection, without importing Dask.

    An xarray has Dask's interface even in memory, where it has no chunks.
    """
    return hasattr(type(X), "__dask_graph__") and (
        not hasattr(type(X), "dims") or bool(X.chunks)
    )


def unwrap_xarray(X: Any) -> Any:
    """Return the array inside ``X`` if that is an xarray, and otherwise ``X``."""
    return getattr(X, "data", X) if hasattr(type(X), "dims") else X


def is_path(X: Any) -> bool:
    """Return whether ``X`` is a path, or a list or tuple of paths of Parquet files."""
    if not (isinstance(X, list | tuple) and X):
        return isinstance(X, str | os.PathLike)
    if not isinstance(first := X[0], str):
        return isinstance(first, os.PathLike)
    suffixes = os.path.basename(first).lower().split(".")[1:]
    return not PARQUET_SUFFIXES.isdisjoint(suffixes) or os.path.isfile(first)


def is_source(X: Any) -> bool:
    """Return whether ``X`` is a Dask collection, a path, or a source of chunks."""
    input_type = type(X)
    if input_type is np.ndarray:
        return False
    is_frame = getattr(input_type, "columns", None) is not None
    if is_frame or hasattr(input_type, "__array__") or hasattr(X, "shape"):
        return is_dask(X)
    if is_path(X):
        return True
    if isinstance(X, Sequence):
        return len(X) > 0 and _is_chunk(X[0])
    return (isinstance(X, Iterable) or callable(X)) and not isinstance(X, Mapping | set)


def _is_chunk(item: Any) -> bool:
    """Return whether ``item`` is a matrix, or a tuple or dict that holds one as X."""
    if isinstance(item, Mapping):
        item = item.get("X")
    elif isinstance(item, tuple | list) and item:
        item = item[0]
    return len(getattr(item, "shape", ())) == 2


def make_source_error(X: Any, name: str) -> ValueError:
    """Return the error for a source ``X`` where the rows must be in memory."""
    supported = "LogisticRegression, GLM, fit_glm and the generative classifiers"
    if is_dask(X):
        return ValueError(
            f"{name} is a Dask collection, which is supported only by predictions and "
            f"by the fit of {supported}; "
            f"here it must be in memory: {name}.compute()"
        )
    return ValueError(
        f"{name} is a path or a source of chunks ({type(X).__name__}), which only "
        f"{supported} can fit; here it must be an array or a frame, such as one chunk"
    )
