"""Precision roots, normalising constants and samples of Gaussian densities.

A precision root is a matrix R, or its diagonal, with R R' the inverse covariance.
"""

import numpy as np
from scipy import linalg

from ..backends import codes
from ..backends.linalg import COMPILED_BACKEND, Cholesky
from ..matrices import Array
from .covariances import (
    ColumnScales,
    compute_inverse_deviations,
    factorise_full_rank,
    get_diagonals,
)

# The minimum variance in any direction, in units of `ColumnScales.variance`.
VARIANCE_FLOOR = 1e-10
MIN_LOW_RANK_COLUMNS = 100  # above this many, a low rank is worth exploiting


def compute_diagonal_root(variances: Array, scales: ColumnScales) -> Array:
    """As `compute_precision_root`, for any number of diagonals ``variances``."""
    floor = np.where(scales.variance > 0, VARIANCE_FLOOR * scales.variance, np.inf)
    varies = variances > np.where(scales.variance > 0, scales.rounding, np.inf)
    roots = np.where(varies, variances, floor)
    return np.reciprocal(np.sqrt(roots, roots), roots)


def compute_full_rank_roots(covariance: Array, scales: ColumnScales) -> Array | None:
    """Return a `compute_precision_root` for each matrix in ``covariance``.

    Return None if any of them is singular or nearly so.
    """
    roots = []
    for matrix in covariance:
        if (factor := factorise_full_rank(matrix, scales)) is None:
            return None
        roots.append(factor.inverse())
        if not _is_above_floor(roots[-1], matrix):
            return None
    return np.array(roots)


def _is_above_floor(root: Array, covariance: Array) -> bool:
    """Return whether every eigenvalue of the correlations exceeds `VARIANCE_FLOOR`."""
    inverse_eigenvalue_sum = np.einsum("ij,ij->i", root, root) @ covariance.diagonal()
    return inverse_eigenvalue_sum < 1 / VARIANCE_FLOOR


def compute_precision_root(covariance: Array, scales: ColumnScales) -> Array:
    """Return the upper triangular R for which (x - mean) R has unit covariance.

    A column that is constant over all classes is ignored: its row of R is 0. Otherwise
    a singular ``covariance`` has its variances raised to `VARIANCE_FLOOR`, which gives
    the result of ``covariance + eps * I`` for a tiny eps, on standardised columns.
    """
    inverse_deviations, varies = (
        compute_inverse_deviations(covariance.diagonal(), scales),
        scales.variance > 0,
    )
    if varies.all():
        return _compute_inverse_root(covariance, inverse_deviations, scales.variance)
    root, block = np.zeros_like(covariance), np.ix_(varies, varies)
    if varies.any():
        root[block] = _compute_inverse_root(
            covariance[block], inverse_deviations[varies], scales.variance[varies]
        )
    return root


def _compute_inverse_root(
    covariance: Array, inverse_deviations: Array, variances: Array
) -> Array:
    """Implement `compute_precision_root` where the scales ``variances`` are above 0."""
    factor = Cholesky(covariance, np.zeros(len(inverse_deviations)))
    if factor.pivots.all() and inverse_deviations.all():
        root = factor.inverse()
        if _is_above_floor(root, covariance):
            return root
    # In common units, a direction with no variance in any of them cancels.
    inverse_scales = variances**-0.5
    scaled = covariance * inverse_scales * inverse_scales[:, None]
    is_wide = len(scaled) > MIN_LOW_RANK_COLUMNS
    if is_wide and (low_rank_root := _compute_low_rank_root(scaled)) is not None:
        return low_rank_root * inverse_scales[:, None]
    values, vectors = linalg.eigh(scaled, driver="evd")
    root = linalg.rq(vectors / np.sqrt(np.maximum(values, VARIANCE_FLOOR)), mode="r")
    return root * inverse_scales[:, None]


def _compute_low_rank_root(matrix: Array) -> Array | None:
    """Return a precision root of ``matrix + VARIANCE_FLOOR * I``, or None.

    It applies if ``matrix`` has low rank, and needs no eigenvalues. With matrix = U'U,
    it is the QR factorisation of U below a diagonal, which squares nothing.
    """
    d = len(matrix)
    upper, order, rank, _ = linalg.lapack.dpstrf(matrix, VARIANCE_FLOOR / 100)
    if not 0 < rank < 0.8 * d:
        return None
    rows = np.empty((rank, d), order="F")
    rows[:, order - 1] = np.triu(upper[:rank])
    floor = np.diag(np.full(d, VARIANCE_FLOOR**0.5)).T
    factor = linalg.lapack.dtpqrt(0, 32, floor, rows, True, True)[0]
    return linalg.lapack.dtrtri(factor, overwrite_c=True)[0]


class LowRankRoot:
    """A precision root of ``multiplier * rows' rows + diag(diagonal)``, in factors.

    With D that diagonal, (multiplier / D)^1/2 rows' = Q [R; 0] and C'C = I + R R', it
    is D^-1/2 Q diag(C^-1, I).
    """

    def __init__(self, rows: Array, multiplier: Array, diagonal: Array) -> None:
        self.scale, m = (
            compute_diagonal_root(diagonal, ColumnScales(diagonal, 0 * diagonal)),
            len(rows),
        )
        block_size, scaled = min(m, 32), rows * (np.sqrt(multiplier) * self.scale)
        self.V, self.T, _ = linalg.lapack.dgeqrt(block_size, scaled.T, True)
        self.C = linalg.lapack.dtpqrt(0, block_size, np.eye(m), np.triu(self.V[:m]).T)[
            0
        ]

    def __call__(self, rows: Array, transpose: bool = False) -> Array:
        """As `multiply_root`."""
        lapack, m = linalg.lapack, len(self.C)
        if transpose:
            columns = rows.copy().T
            columns[:m] = lapack.dtrtrs(self.C, columns[:m])[0]
            return lapack.dgemqrt(self.V, self.T, columns)[0].T * self.scale
        columns = lapack.dgemqrt(self.V, self.T, (rows * self.scale).T, trans="T")[0]
        columns[:m] = lapack.dtrtrs(self.C, columns[:m], trans=1)[0]
        return columns.T


def compute_log_normalisers(roots: Array) -> Array:
    """Return each log density at its mean, omitting the columns ``roots`` ignore."""
    factors = np.abs(get_diagonals(roots))
    factors *= (2 * np.pi) ** -0.5
    factors[factors == 0] = 1
    return np.log(factors, factors).sum(axis=1)


def multiply_root(rows: Array, root: Array, transpose: bool = False) -> Array:
    """Return ``rows @ root``, or with ``transpose``, ``rows @ root.T``.

    It avoids BLAS, whose threads would go on spinning beside ours.
    """
    if root.ndim == 1:
        return rows * root
    out, zeros = np.full(rows.T.shape, np.nan), np.zeros(len(rows))
    arguments = root if transpose else root.T, rows, zeros, None, None, codes.SCORE
    COMPILED_BACKEND.predict(*arguments, out, 0, len(out))  # an overflow leaves NaN
    return np.ascontiguousarray(out.T)


def sample_gaussian(
    mean: Array, covariance: Array, n: int, rng: np.random.Generator
) -> Array:
    """Return ``n`` rows from N(``mean``, ``covariance``), which may be singular."""
    noise = rng.standard_normal((n, len(mean)))
    deviations = np.sqrt(np.maximum(get_diagonals(covariance[None])[0], 0))
    if covariance.ndim == 2:
        scale = np.where(deviations > 0, deviations, 1)
        values, vectors = linalg.eigh(covariance / scale / scale[:, None])
        noise = noise @ (vectors * np.sqrt(np.where(values > 1e-14, values, 0))).T
    return mean + noise * deviations
