"""Estimate class covariances from moments, with optional shrinkage.

``covariance`` holds m matrices, (m, d, d), or m diagonals, (m, d). m is 1 if the
classes are pooled, and else the number of classes.
"""

from typing import NamedTuple

import numpy as np
from scipy import linalg

from ..backends import codes
from ..backends.linalg import Cholesky
from ..datasets.moments import Moments
from ..matrices import Array

ROUNDING_RATIO = 1e-28  # a variance below this times the squared mean is rounding error
#: A column is nearly dependent if earlier ones leave this fraction of its variance.
MIN_PIVOT_RATIO = 1e-6
RANK_TOL = 1e-12  # a pivot below this fraction of its variance is rounding error


class ColumnScales(NamedTuple):
    """A scale for each column, so that a variance floor is independent of units."""

    variance: Array  # within the classes; if that is 0, between them; or else 0
    rounding: Array  # a variance up to this is rounding error


def compute_column_scales(
    weights: Array, means: Array, variances: Array
) -> ColumnScales:
    """Return the scales for the classes' ``weights``, ``means`` and ``variances``.

    ``variances`` has a row per class, or a single pooled row.
    """
    fractions, deviations = weights / weights.sum(), means - means[weights.argmax()]
    deviations -= np.einsum("k,kj->j", fractions, deviations)
    between = np.einsum("k,kj->j", fractions, np.square(deviations, deviations))
    within = np.einsum("k,kj->j", fractions, variances)
    rounding = ROUNDING_RATIO * np.square(means, deviations).max(axis=0)
    between[between <= rounding] = 0
    return ColumnScales(np.where(within > rounding, within, between), rounding)


def compute_divisors(moments: Moments, pooled: bool, unbiased: bool) -> Array:
    """Return the divisor of each class's scatter, or of the ``pooled`` scatter.

    ``unbiased`` subtracts the number of estimated means.
    """
    weights, scatter, n_means = moments.weights, moments.scatter, 1
    if pooled:
        n_means, weights = int(np.count_nonzero(weights)), weights.sum(keepdims=True)
        scatter = scatter[None]
    divisors = weights - n_means * unbiased
    if scatter[divisors <= 0].any():
        raise ValueError(
            "unbiased=True counts sample_weight as rows, and there are too few; "
            "use unbiased=False or larger weights"
        )
    return np.where(divisors > 0, divisors, 1)


def compute_covariances(moments: Moments, pooled: bool, divisors: Array) -> Array:
    """Return the scatter of ``moments`` divided by each of the ``divisors``."""
    _, _, scatter, form = moments.to_pooled()
    if pooled:
        scatter = (scatter if form == codes.POOLED else scatter.sum(axis=0))[None]
    return (scatter.T / divisors).T


def get_diagonals(covariance: Array) -> Array:
    """Return a writable (m, d) view of the diagonals of ``covariance``."""
    return np.einsum("kii->ki", covariance) if covariance.ndim == 3 else covariance


def compute_inverse_deviations(variances: Array, scales: ColumnScales) -> Array:
    """Return 1 / sqrt(``variances``), or 0 where a column is constant."""
    varies = variances > scales.rounding
    return varies / np.sqrt(np.where(varies, variances, 1))


def compute_ledoit_wolf(
    covariance: Array, inverse: Array, fourth: float, weight: float
) -> float:
    """Return the optimal shrinkage of a correlation matrix towards the identity.

    ``inverse`` holds the inverse standard deviations of ``covariance``, ``weight`` is
    the total weight, and ``fourth`` the sum of ``|(x - mean) * inverse| ** 4`` (Ledoit
    and Wolf, 2004).
    """
    squares = (covariance * inverse * inverse[:, None]) ** 2
    distance = squares.sum() - squares.trace()
    noise = (fourth / weight - squares.sum()) / weight if weight else 0
    return float(np.clip(noise / distance, 0, 1)) if distance > 0 else 0.0


class CovarianceOptions(NamedTuple):
    """A discriminant model's validated parameters."""

    covariance_type: str  # "full", "diagonal", "spherical" or "identity"
    pooled: bool
    unbiased: bool
    shrinkage: float | None  # towards the diagonal; None selects Ledoit-Wolf
    ridge: float = 0.0  # the shrinkage towards the identity


def factorise_full_rank(covariance: Array, scales: ColumnScales) -> Cholesky | None:
    """Return the factor of ``covariance``, or None if it is singular or nearly so.

    A column that is constant over all classes is skipped.
    """
    varies = scales.variance > 0
    min_pivots = np.maximum(MIN_PIVOT_RATIO * covariance.diagonal(), scales.rounding)
    factor = Cholesky(covariance, np.where(varies, min_pivots, np.inf))
    is_full_rank = np.count_nonzero(factor.pivots) == np.count_nonzero(varies)
    return factor if is_full_rank else None


def fill_null_variances(
    variances: Array, pooling_weights: Array, is_seen: Array, rounding: Array
) -> None:
    """Give the ``pooling_weights`` mean of ``variances`` to those that are 0, in place.

    Only the classes in the mask ``is_seen`` change.
    """
    is_null = variances <= rounding
    if is_null.any():
        pooled = np.einsum("k,kj->j", pooling_weights, variances)
        is_null[~is_seen] = False
        np.putmask(variances, is_null, pooled)  # which repeats ``pooled`` in each row


def fill_null_directions(
    covariance: Array, pooling_weights: Array, is_seen: Array, scales: ColumnScales
) -> None:
    """As `fill_null_variances`, for every direction of the matrices ``covariance``.

    In coordinates where the pooled covariance is the identity, a class gains the
    projection on its null space. No linear map of X changes the result.
    """
    singular_classes = [
        k
        for k in np.flatnonzero(is_seen)
        if factorise_full_rank(covariance[k], scales) is None
    ]
    if not singular_classes:
        return
    pooled = np.einsum("k,kij->ij", pooling_weights, covariance)
    pooled_factor, pivots = _compute_rank_factor(pooled, scales.rounding)
    for k in singular_classes:
        factor = _compute_rank_factor(covariance[k], scales.rounding)[0]
        if (rank := factor.shape[1]) < len(pivots):
            whitened = linalg.solve_triangular(
                pooled_factor[pivots], factor[pivots], lower=True
            )
            addition = pooled_factor @ linalg.qr(whitened)[0][:, rank:]
            covariance[k] += addition @ addition.T


def _compute_rank_factor(covariance: Array, rounding: Array) -> tuple[Array, Array]:
    """Return L of shape (d, rank), with L L' = ``covariance``, and its pivot rows.

    L is lower triangular on those rows. ``rounding`` is that of `ColumnScales`.
    """
    units = np.sqrt(RANK_TOL * np.abs(covariance.diagonal()) + rounding)
    units[units == 0] = 1
    scaled = covariance / units / units[:, None]
    upper, order, rank, _ = linalg.lapack.dpstrf(scaled, 1.0)
    if scaled.diagonal().max() <= 1:  # LAPACK accepts any positive first pivot
        rank = 0
    factor = np.empty((len(units), rank))
    factor[order - 1] = np.triu(upper[:rank]).T
    return factor * units[:, None], order[:rank] - 1


def regularise_covariances(
    covariance: Array,
    scales: ColumnScales,
    shrinkages: Array,
    options: CovarianceOptions,
) -> ColumnScales:
    """Apply ``shrinkages`` and ``options`` to ``covariance``, in place.

    Return ``scales``, with one common scale if the result depends on the units of X.
    """
    variances, is_spherical = (
        get_diagonals(covariance),
        options.covariance_type == "spherical",
    )
    if shrinkages.any():
        # A column that is constant within every class has no variance to keep.
        fallback = shrinkages[:, None] * scales.variance * (not options.pooled)
        diagonal = np.where(variances > scales.rounding, variances, fallback)
        covariance *= 1 - shrinkages[:, None, None]
        variances[:] = diagonal
    if is_spherical:
        variances[:] = variances.mean(axis=1, keepdims=True)
    if ridge := 1.0 if options.covariance_type == "identity" else options.ridge:
        covariance *= 1 - ridge
        variances += ridge
    if not (ridge or is_spherical):
        return scales
    common_variance = variances.mean() or scales.variance.mean()
    return ColumnScales(
        np.full(variances.shape[1], common_variance), 0 * scales.rounding
    )
