"""The estimates of linear and quadratic discriminant analysis."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import linalg

from ..datasets.moments import compute_fourth_moments
from ..design.basis import Polynomial
from ..matrices import Array
from ..validation.matrix import check_no_underflow
from . import covariances, gaussians
from .bayes_rule import to_linear_form
from .covariances import ColumnScales, CovarianceOptions, get_diagonals
from .distant_classes import MAX_CENTRE_DISTANCE, choose_reference_class
from .residuals import ResidualScatter, measure_residuals
from .sufficient_statistics import FitInput

# The polynomial form of a QDA has an error of 1e-16 times this in its log odds.
MAX_POLYNOMIAL_CONDITION = 1e13
MIN_SAFE_VARIANCE = 1e-290  # a smaller one may have underflowed


class CovarianceEstimate(NamedTuple):
    """The regularised covariances: one if the classes are pooled, else one each."""

    covariance: Array
    shrinkages: Array
    precision_roots: Array
    residuals: ResidualScatter | None = None


def estimate_covariances(
    fit_input: FitInput, options: CovarianceOptions
) -> CovarianceEstimate:
    """Return the covariances of the rows of ``fit_input`` under ``options``."""
    moments, pooled = fit_input.statistics.moments, options.pooled
    divisors = covariances.compute_divisors(moments, pooled, options.unbiased)
    covariance = covariances.compute_covariances(moments, pooled, divisors)
    scales = _compute_checked_scales(fit_input, get_diagonals(covariance))
    if options.shrinkage is None:
        shrinkages = _estimate_shrinkage(fit_input, scales, pooled)
    else:
        shrinkages = np.full(len(covariance), options.shrinkage)
    if covariance.ndim == 2 or shrinkages.any() or options.ridge:
        _fill_from_pooled(covariance, moments.weights, scales, options)
        return factorise_covariances(covariance, scales, shrinkages, options)
    if (roots := gaussians.compute_full_rank_roots(covariance, scales)) is not None:
        return CovarianceEstimate(covariance, shrinkages, roots)
    residuals = measure_residuals(fit_input, scales)
    if residuals is None or not residuals.has_variance.any():
        _fill_from_pooled(covariance, moments.weights, scales, options)
        estimate = factorise_covariances(covariance, scales, shrinkages, options)
        return estimate._replace(residuals=residuals)

    varying = residuals.select_varying()
    variances = np.einsum("kii->i", varying.scatter) / moments.weights.sum()
    scales = varying.transform_scales(scales, variances)
    varying = varying._replace(scatter=varying.scatter / divisors[:, None, None])
    transformed = varying.substitute_into(covariance)
    _fill_from_pooled(transformed, moments.weights, scales, options)
    roots = factorise_covariances(transformed, scales, shrinkages, options)[2]
    transform = varying.build_transform()
    inverse = 2 * np.eye(len(transform)) - transform
    roots = np.array([_triangularise(transform @ root) for root in roots])
    covariance = inverse.T @ transformed @ inverse
    return CovarianceEstimate(covariance, shrinkages, roots, residuals)


def _triangularise(root: Array) -> Array:
    """Return the upper triangular equivalent of ``root``, keeping its zero rows."""
    is_used, result = root.any(axis=1), np.zeros_like(root)
    block = np.ix_(is_used, is_used)
    result[block] = linalg.rq(root[block], mode="r")
    return result


def _fill_from_pooled(
    covariance: Array, weights: Array, scales: ColumnScales, options: CovarianceOptions
) -> None:
    """Give each class the pooled variance where it has none of its own, in place.

    ``weights`` are the classes' totals. A ridge sets those variances itself.
    """
    if options.pooled or options.ridge:
        return
    degrees_of_freedom = np.maximum(weights - options.unbiased, 0)
    pooling_weights = degrees_of_freedom / (degrees_of_freedom.sum() or 1)
    is_eligible = weights > 0
    if covariance.ndim == 3:
        covariances.fill_null_directions(
            covariance, pooling_weights, is_eligible, scales
        )
        return
    if options.covariance_type == "spherical":  # one varying column serves them all
        is_eligible &= (covariance <= scales.rounding).all(axis=1)
    covariances.fill_null_variances(
        covariance, pooling_weights, is_eligible, scales.rounding
    )


def _compute_checked_scales(fit_input: FitInput, variances: Array) -> ColumnScales:
    """Call `compute_column_scales`, and reject a column whose variance underflows."""
    weights, means, *_ = fit_input.statistics.moments
    scales = covariances.compute_column_scales(weights, means, variances)
    is_tiny = np.maximum(scales.variance, scales.rounding) < MIN_SAFE_VARIANCE
    if column_indices := np.flatnonzero(is_tiny & means.any(axis=0)).tolist():
        fit_input.map_reduce(
            lambda rows: check_no_underflow(rows.X, rows.names, column_indices),
            lambda first, second: None,
        )
    return scales


def _estimate_shrinkage(
    fit_input: FitInput, scales: ColumnScales, pooled: bool
) -> Array:
    """Return the Ledoit-Wolf shrinkage of each covariance, by one more pass."""
    moments, engine = fit_input.statistics.moments, fit_input.engine
    weights, means = moments.weights, moments.means
    divisors = covariances.compute_divisors(moments, pooled, False)
    covariance = covariances.compute_covariances(moments, pooled, divisors)
    inverses = covariances.compute_inverse_deviations(get_diagonals(covariance), scales)
    per_class = np.broadcast_to(inverses, means.shape)
    fourth = fit_input.map_reduce(
        lambda rows: compute_fourth_moments(rows, means, per_class, engine), np.add
    )
    if pooled:
        weights, fourth = weights.sum(keepdims=True), fourth.sum(keepdims=True)
    return np.array(
        list(
            map(covariances.compute_ledoit_wolf, covariance, inverses, fourth, weights)
        )
    )


def factorise_covariances(
    covariance: Array,
    scales: ColumnScales,
    shrinkages: Array,
    options: CovarianceOptions,
) -> CovarianceEstimate:
    """Regularise ``covariance`` in place, and return it with its precision roots."""
    scales = covariances.regularise_covariances(covariance, scales, shrinkages, options)
    if covariance.ndim == 2:
        roots = gaussians.compute_diagonal_root(covariance, scales)
    else:
        roots = np.array(
            [gaussians.compute_precision_root(c, scales) for c in covariance]
        )
    return CovarianceEstimate(covariance, shrinkages, roots)


def estimate_low_rank_root(
    fit_input: FitInput, divisor: Array, shrinkage: float
) -> gaussians.LowRankRoot:
    """Return the precision root of a pooled covariance, forming no d x d matrix.

    The scatter of ``fit_input`` must be in factored form. It is divided by ``divisor``,
    and shrunk towards its diagonal by ``shrinkage``.
    """
    rows = fit_input.statistics.moments.scatter
    variances = np.einsum("ij,ij->j", rows, rows) / divisor
    scales = _compute_checked_scales(fit_input, variances[None])
    floor = gaussians.VARIANCE_FLOOR * scales.variance
    diagonal = np.maximum(shrinkage * variances, floor)
    diagonal *= scales.variance > 0
    return gaussians.LowRankRoot(rows, (1 - shrinkage) / divisor, diagonal)


class LinearDiscriminant(NamedTuple):
    """LDA's decision function, and its projection ``(X - centre) @ scalings``."""

    coef: Array
    intercept: Array
    centre: Array
    scalings: Array
    explained_variance_ratio: Array


def solve_linear_discriminant(
    fit_input: FitInput, multiply_root: Callable[..., Array], n_components: int
) -> LinearDiscriminant:
    """Return LDA's coefficients and the first ``n_components`` of Fisher's directions.

    ``multiply_root(rows, transpose=False)`` multiplies by the pooled precision root.
    """
    weights, means, *_ = fit_input.statistics.moments
    is_seen, priors = weights > 0, np.exp(fit_input.log_priors)
    centre = means[is_seen.argmax()] + priors @ (means - means[is_seen.argmax()])
    whitened = multiply_root((means - centre) * is_seen[:, None])

    origin, positions = centre, whitened
    squares = np.einsum("kj,kj->k", whitened, whitened)
    if len(means) > 2 and squares.max() > MAX_CENTRE_DISTANCE**2:
        origin = means[is_seen][choose_reference_class(whitened[is_seen])]
        positions = multiply_root((means - origin) * is_seen[:, None])
        squares = np.einsum("kj,kj->k", positions, positions)
    coef = multiply_root(positions, transpose=True)
    intercept = fit_input.log_priors - squares / 2 - coef @ origin

    between_root = whitened * np.sqrt(priors)[:, None]
    scores, singular_values, axes = linalg.svd(between_root, full_matrices=False)
    # Each direction's sign gives the first class with a prior a negative score.
    signs = np.where(scores[(priors > 0).argmax(), :n_components] > 0, -1, 1)
    scalings = multiply_root(axes[:n_components], transpose=True).T * signs
    variances = singular_values**2
    ratios = variances[:n_components] / (variances.sum() or 1)
    return LinearDiscriminant(
        *to_linear_form(coef, intercept), centre, scalings, ratios
    )


def expand_quadratic_discriminant(
    means: Array, variances: Array, roots: Array, log_normalisers: Array, is_seen: Array
) -> tuple[Array, Array, Polynomial]:
    """Return each class's log density as (coef, intercept) on a quadratic basis.

    With the mean m and P = R R' for the precision root R,
    -(x - m)' P (x - m) / 2 = -m'Pm / 2 + (Pm)'x - x'Px / 2.
    The classes outside the mask ``is_seen`` get zeros. ``variances`` are the diagonals
    of the covariances; raise ValueError if P dwarfs them so that the terms cancel.
    """
    is_full, d = roots.ndim == 3, means.shape[1]
    precisions = roots @ roots.mT if is_full else roots**2
    conditions = (get_diagonals(precisions) * variances).max(axis=0)
    if conditions.max() > MAX_POLYNOMIAL_CONDITION:
        raise ValueError(
            f"to_logistic would lose the posteriors to rounding: other columns nearly "
            f"determine column {conditions.argmax()} of X; replace it by its "
            "difference from them, and fit again"
        )
    inverse_deviations = np.sqrt(get_diagonals(precisions)[is_seen].max(axis=0))
    centre = means[is_seen][choose_reference_class(means[is_seen] * inverse_deviations)]
    centre = np.where(
        np.abs(centre) * inverse_deviations > MAX_CENTRE_DISTANCE, centre, 0
    )
    means = means - centre

    linear = np.einsum("kij,kj->ki" if is_full else "ki,ki->ki", precisions, means)
    get_diagonals(precisions)[:] /= 2
    quadratic = -(precisions[:, *np.triu_indices(d)] if is_full else precisions)
    intercept = log_normalisers - (linear * means).sum(axis=1) / 2
    basis = Polynomial(2, is_full, centre.tolist() if centre.any() else None)
    return np.hstack([linear, quadratic]) * is_seen[:, None], intercept * is_seen, basis
