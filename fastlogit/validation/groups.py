"""Validate the ``clusters`` and ``strata`` arguments."""

from typing import Any

import numpy as np

from ..datasets.groups import RowGroups, find_cells
from ..matrices import Array
from .labels import factorise
from .numbers import as_array
from .vectors import fill_weightless_rows

MAX_CLUSTER_COLUMNS = 8  # the covariance has a term for each subset of them


def split_cluster_columns(clusters: Any, n: int) -> list[Any]:
    """Return the columns of ``clusters``: a vector, matrix, frame or list."""
    if clusters is None:
        return []
    if hasattr(clusters, "columns"):
        names = getattr(clusters, "column_names", clusters.columns)
        columns = [clusters[name] for name in names]
    elif (
        isinstance(clusters, list | tuple)
        and len(clusters) != n
        and all(np.ndim(column) == 1 for column in clusters)
    ):
        columns = list(clusters)
    elif getattr(clusters, "ndim", 2) == 1:
        columns = [clusters]
    else:
        array = as_array(clusters, "clusters")
        columns = list(array.T) if array.ndim == 2 else [array]
    if not 1 <= len(columns) <= MAX_CLUSTER_COLUMNS:
        raise ValueError(
            f"clusters must have from 1 to {MAX_CLUSTER_COLUMNS} columns of {n} "
            f"labels, but has {len(columns)} columns"
        )
    return columns


def as_row_groups(
    cluster_columns: list[Any], strata: Any, n: int, weight: Array | None
) -> RowGroups | None:
    """Return the groups of ``n`` rows, or None if there are no clusters or ``strata``.

    A row whose ``weight`` is 0 may have any label.
    """
    arguments = [("clusters", column) for column in cluster_columns]
    if strata is not None:
        if len(cluster_columns) > 1:
            raise ValueError(
                f"beside strata, clusters must be one column, not {len(arguments)}: "
                "that of the primary sampling units"
            )
        arguments.insert(0, ("strata", strata))
    if not arguments:
        return None
    factors = [
        factorise(fill_weightless_rows(values, name, weight), name, n)
        for name, values in arguments
    ]
    if len(factors) == 1:
        labels, indices = factors[0]
        return RowGroups((labels,), indices.astype(np.intp), strata is not None)
    codes = [indices.astype(np.intp) for _, indices in factors]
    first_rows, cell_indices = find_cells(codes)
    cell_labels = tuple(
        labels[indices[first_rows]]
        for (labels, _), indices in zip(factors, codes, strict=True)
    )
    return RowGroups(cell_labels, cell_indices, strata is not None)
