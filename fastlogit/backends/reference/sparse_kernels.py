"""The reference's column statistics for a sparse matrix, from SciPy's products.

``Z`` is a CSR matrix from `build_design`. `protocol.Backend` specifies the results.
"""

from typing import Any

import numpy as np
from scipy import sparse

from ...matrices import Array, SplitMatrix


def build_design(
    X: SplitMatrix, rows: slice | Array, centre: Array | float = 0.0
) -> Any:
    """Return ``[1, X[rows] - centre]`` as CSR. Only dense columns have a centre."""
    row, column, value = X.take_nonzeros(rows)
    n = len(X.to_row_indices(rows))
    value = value - np.broadcast_to(centre, X.shape[1])[column]
    Z = sparse.csr_array((value, (row, column)), (n, X.shape[1]))
    return sparse.hstack([sparse.csr_array(np.ones((n, 1))), Z], format="csr")


def add_group_sums(Z: Any, factors: Array, groups: Array, out: Array) -> None:
    """Compute ``out[groups[i], k] += factors[k, i] * Z[i]`` for every row i and k."""
    for k, factor in enumerate(factors):
        out[:, k] += (_build_membership(groups, factor, len(out)) @ Z).toarray()


def compute_ranges(Z: Any) -> Array:
    """Return each column's minimum, maximum and summed distance from integers."""
    low, high = Z.min(axis=0).toarray(), Z.max(axis=0).toarray()
    return np.vstack([low, high, abs(Z - Z.rint()).sum(axis=0)])[:, 1:]


def compute_moments(
    Z: Any, y: Array, weight: Array, n_classes: int
) -> tuple[Array, Array, Array]:
    """Return each class's weight, mean and diagonal scatter, in two passes.

    Each implicit zero adds its weight times the square of its class's mean.
    """
    membership = _build_membership(y, weight, n_classes)
    sums = (membership @ Z).toarray()
    totals = sums[:, :1]
    means = sums / np.where(totals > 0, totals, 1)
    coo, squares, is_stored = Z.tocoo(), Z.copy(), Z.copy()
    squares.data = (coo.data - means[y.astype(np.intp)[coo.row], coo.col]) ** 2
    is_stored.data[:] = 1
    weight_of_zeros = totals - (membership @ is_stored).toarray()
    scatter = (membership @ squares).toarray() + weight_of_zeros * means**2
    return totals[:, 0], means[:, 1:], scatter[:, 1:]


def _build_membership(groups: Array, weight: Array, n_groups: int) -> Any:
    """Return the CSR matrix with ``weight[i]`` in row ``groups[i]``, column i."""
    n = len(groups)
    return sparse.csr_array(
        (weight, (groups.astype(np.intp), np.arange(n))), (n_groups, n)
    )
