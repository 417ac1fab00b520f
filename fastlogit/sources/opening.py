"""The source for an X that is not in memory."""

from typing import Any

from ..families import Family
from ..validation.source_detection import is_dask, is_path, unwrap_xarray
from .chunk import GROUPINGS, VECTORS, expand_cluster_names
from .parquet import Parquet
from .source import Report, Source
from .stream import Stream


def open_source(X: Any, family: Family | None, report: Report, *values: Any) -> Source:
    """Return the source for ``X``, with ``values`` for the first of the `VECTORS`.

    The `GROUPINGS` follow those. See `Source` for ``family`` and ``report``.
    """
    vectors = {
        name: value
        for name, value in zip(VECTORS + GROUPINGS, values, strict=False)
        if value is not None
    }
    vectors = expand_cluster_names(vectors)
    chunks = Parquet(X) if is_path(X) else X
    if "y" not in vectors and (is_dask(X) or isinstance(chunks, Parquet)):
        raise ValueError("y is missing: give the target, or the name of its column")
    for name, value in vectors.items() if isinstance(chunks, Parquet) else ():
        if not isinstance(value, str | int | float):
            raise ValueError(
                f"beside Parquet, {name} must be the name of a column: libraries "
                "disagree on the order of a directory's rows"
            )
    if is_dask(X):
        from .cluster import Cluster

        return Cluster(unwrap_xarray(X), vectors, family, report)
    return Stream(chunks, vectors, family, report)
