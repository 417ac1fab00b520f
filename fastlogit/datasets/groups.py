"""The strata and clusters of rows, and sums over them that merge across partitions."""

from typing import NamedTuple

import numpy as np

from ..backends import linalg
from ..matrices import Array


class RowGroups(NamedTuple):
    """Assigns each row to a cell: a combination of one label from each grouping.

    The groupings are the strata, if there are any, and then each column of clusters.
    """

    labels: tuple[Array, ...]  # for each grouping, the label of each cell
    cell_indices: Array  # for each row
    has_strata: bool

    @property
    def n_cluster_columns(self) -> int:
        return len(self.labels) - self.has_strata

    def without_rows(self) -> "RowGroups":
        """Return a record of the same groupings that has no cells and no rows."""
        labels = tuple(column[:0].copy() for column in self.labels)
        return RowGroups(labels, np.empty(0, np.intp), self.has_strata)


def find_cells(columns: list[Array]) -> tuple[Array, Array]:
    """Return a row of each distinct combination of ``columns``, and each row's cell.

    The cells are in lexicographic order.
    """
    keys = np.zeros(len(columns[0]), np.intp)
    for column in columns:
        distinct, indices = np.unique(column, return_inverse=True)
        _, first_rows, keys = np.unique(
            keys * len(distinct) + indices, return_index=True, return_inverse=True
        )
    return first_rows, keys


def sum_by_group(values: Array, group_indices: Array) -> Array:
    """Return the sum of the rows of the matrix ``values`` for each group index."""
    n, d = values.shape
    sums = np.zeros((group_indices.max() + 1, 1, 1 + d))
    linalg.COMPILED_BACKEND.add_group_sums(
        values, np.zeros(d), np.ones((1, n)), group_indices, sums, 0, n
    )
    return sums[:, 0, 1:]


class CellSums(NamedTuple):
    """For each cell of `RowGroups`, its count of rows with weight and a vector sum."""

    labels: tuple[Array, ...]
    row_counts: Array
    sums: Array

    def aggregate(self, groupings: tuple[int, ...]) -> "CellSums":
        """Return the sums for the coarser cells that only ``groupings`` define."""
        labels = [self.labels[k] for k in groupings]
        first_rows, indices = find_cells(labels)
        return CellSums(
            tuple(column[first_rows] for column in labels),
            np.bincount(indices, self.row_counts),
            sum_by_group(self.sums, indices),
        )


def merge_cell_sums(blocks: list[CellSums]) -> CellSums:
    """Return the total of ``blocks``, in which the same cell may occur repeatedly."""
    if len(blocks) == 1:
        return blocks[0]
    labels, row_counts, sums = zip(*blocks, strict=True)
    stacked = CellSums(
        tuple(map(np.concatenate, zip(*labels, strict=True))),
        np.concatenate(row_counts),
        np.concatenate(sums),
    )
    return stacked.aggregate(tuple(range(len(stacked.labels))))


def append_cell_sums(first: list[CellSums], second: list[CellSums]) -> list[CellSums]:
    """Concatenate two lists of blocks, and merge them once they have doubled in size.

    Merging after every partition would take quadratic time if most cells are new.
    """
    blocks = first + second
    if sum(len(block.sums) for block in blocks) < 2 * len(blocks[0].sums):
        return blocks
    return [merge_cell_sums(blocks)]
