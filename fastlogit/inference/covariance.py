"""The covariance of the estimate, from the exact float64 information."""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from ..backends import linalg
from ..datasets.influence import compute_weighted_mean
from ..datasets.training_data import TrainingData
from ..matrices import Array
from ..solvers.hessian.exact import ExactFactor
from ..solvers.hessian.operator import Hessian
from ..solvers.objective import Objective, Point
from ..solvers.result import Solution
from .estimability import NullVector, compute_null_vector
from .exact_directions import find_null_space, find_single_cluster_directions
from .likelihood import Likelihood
from .sandwich import Bread, compute_meat

COV_TYPES = ("model", "HC0", "HC1", "HC3", "cluster")
#: A sandwich variance below this fraction of the typical one is a rounding error.
MIN_RELATIVE_VARIANCE = 1e-11
#: The largest gap of a fit at the default ``tol``, in units of the dispersion.
MAX_CONVERGED_GAP = 5e-7
#: Scores that sum to 0 at the optimum leave a variance of up to twice the gap, which
#: the factor G / (G - 1) may double. The rest is a margin.
VARIANCE_PER_GAP = 8
#: Firth's estimate is away from the likelihood's maximum by design. That gap counts up
#: to this fraction of the typical variance.
MAX_FIRTH_GAP = 0.005
#: A sandwich may omit this fraction of a contrast's variance under the model.
MAX_OMITTED_VARIANCE = 0.5
#: A meat may be singular if a pivot is within this multiple of the zero threshold.
SINGULAR_PIVOT_MARGIN = 1e3


class Covariance(NamedTuple):
    """The covariance of the parameters, as a root for the intercept at ``centre``.

    ``centre`` is the weighted mean of X, so that the variance of a prediction is
    computed without cancellation.
    """

    kind: str  # one of COV_TYPES, or "sampling"
    centre: Array
    bread: Array  # R, where R R' is the inverse information
    root: Array  # R, where R diag(signs) R' is the covariance
    undefined: Array  # parameters that are absent, aliased or separated
    df: float | None = None  # of t and F tests, if clusters or a sampling design set it
    cluster_counts: tuple[int, ...] = ()  # for each column of clusters
    n_strata: int = 0
    signs: Array | None = None  # None for all 1; only multi-way clusters have -1
    #: A variance up to this multiple of the one from `bread` is zero by construction.
    zero_threshold: float = 0.0
    aliasing: NullVector | None = None
    separation: NullVector | None = None  # which includes the aliasing
    #: The part of `bread` for the rows or clusters that are fitted exactly.
    exact_root: Array | None = None

    def transform(self, function: Callable[[Array], Array]) -> "Covariance":
        """Return the record for ``function(parameters)``, which is a linear map."""
        return self._replace(
            bread=function(self.bread),
            root=function(self.root),
            aliasing=self.aliasing and self.aliasing.transform(function),
            separation=self.separation and self.separation.transform(function),
            exact_root=None if self.exact_root is None else function(self.exact_root),
        )

    def move_centre(self, centre: Array | float) -> "Covariance":
        """Return the record in which the intercept is that at X = ``centre``."""
        shift = centre - self.centre
        moved = self.transform(partial(_shift_intercepts, shift=shift))
        return moved._replace(centre=self.centre + shift)

    def recode_classes(self, coding: Array) -> "Covariance":
        """Return the record for ``coding @ parameters``, with a row per output."""
        shape = len(coding), -1
        recoded = self.transform(
            lambda matrix: (coding @ matrix.reshape(shape)).reshape(matrix.shape)
        )
        undefined = (np.abs(coding) @ self.undefined.reshape(shape)).ravel() > 0
        if len(coding) > 1 and (separation := recoded.move_centre(0).separation):
            # Two classes that are both separated from a third may have finite log odds.
            is_estimable = separation.find_estimable(lambda matrix: matrix)
            undefined &= ~(is_estimable & separation.root.any(axis=1))
        return recoded._replace(undefined=undefined)

    def find_estimable(self, contrasts: Array) -> Array:
        """Return the mask of the rows of ``contrasts`` that the data determine."""
        if null_vector := self.separation or self.aliasing:
            return null_vector.find_estimable(contrasts.__matmul__)
        return np.count_nonzero(contrasts[:, self.undefined], axis=1) == 0

    def compute_contrast_errors(self, multiply: Callable[[Array], Array]) -> Array:
        """Return contrasts' standard errors, where ``multiply(A)`` is contrasts @ A.

        A sandwich variance that is negative, or mostly zero by construction, gives NaN.
        """
        root = multiply(self.root)
        errors = np.hypot.reduce(root, axis=-1, initial=0)
        if self.signs is not None:
            unit_root = root / np.where(errors > 0, errors, 1)[..., None]
            errors *= np.sqrt(np.maximum(unit_root**2 @ self.signs, 0))
        if self.zero_threshold:
            scale = np.hypot.reduce(multiply(self.bread), axis=-1, initial=0)
            errors[errors / self.zero_threshold**0.5 < scale] = np.nan
            if self.exact_root is not None:
                omitted = np.hypot.reduce(multiply(self.exact_root), axis=-1, initial=0)
                errors[omitted > MAX_OMITTED_VARIANCE**0.5 * scale] = np.nan
        return errors

    def compute_standard_errors(self) -> Array:
        """Return the standard errors of ``params_``, with NaN where there are none."""
        errors = self.compute_contrast_errors(
            partial(_shift_intercepts, shift=-self.centre)
        )
        errors[self.undefined] = np.nan
        return errors

    def compute_matrix(self) -> Array:
        """Return the covariance of ``params_``, with NaN where there is no error."""
        root = _shift_intercepts(self.root, -self.centre)
        root[np.isnan(self.compute_standard_errors())] = np.nan
        return (root if self.signs is None else root * self.signs) @ root.T


def _shift_intercepts(root: Array, shift: Array) -> Array:
    """Return ``root`` for intercepts whose origin in X is moved by ``shift``."""
    blocks = root.reshape(-1, 1 + len(shift), root.shape[1]).copy()
    blocks[:, 0] += shift @ blocks[:, 1:]
    return blocks.reshape(root.shape)


def compute_covariance(
    kind: str,
    training_data: TrainingData,
    objective: Objective,
    point: Point,
    absent: Array,
    solution: Solution,
    likelihood: Likelihood,
) -> Covariance:
    """Return the covariance of type ``kind`` for ``solution``, which is at ``point``.

    ``objective`` must use the expected information, and ``point`` have its exact Gram
    matrices. The mask ``absent`` marks the parameters that are fixed at 0.
    """
    data, hessian = objective.data, Hessian(objective, point.theta, point.grams)
    factor = ExactFactor(hessian, absent, full_rank=True)
    mean = compute_weighted_mean(data, point.grams, objective.fit_intercept)
    shift_to_mean = partial(_shift_intercepts, shift=mean - data.centre)
    inverse_root, undefined = factor.compute_inverse_root(), absent | factor.dropped
    bread = shift_to_mean(inverse_root)

    aliasing = separation = None
    if np.count_nonzero(undefined):
        aliasing = compute_null_vector(hessian, factor, absent)
        aliasing = aliasing and aliasing.transform(shift_to_mean)
    if solution.separated is not None:
        undefined = undefined | solution.separated
        unsaturated = hessian.drop_saturated_rows()
        separation = compute_null_vector(
            unsaturated, ExactFactor(unsaturated, absent), absent
        )
        separation = separation and separation.transform(shift_to_mean)

    if kind == "model":
        root = bread * likelihood.dispersion**0.5
        return Covariance(
            kind, mean, bread, root, undefined, aliasing=aliasing, separation=separation
        )
    meat = compute_meat(
        kind,
        training_data,
        data,
        point.theta,
        Bread(inverse_root, mean, factor.is_well_conditioned()),
        likelihood,
    )
    if len(meat.cluster_counts) > 1:  # its subtracted terms can make it indefinite
        eigenvalues, eigenvectors = np.linalg.eigh(meat.matrix)
        meat_root = eigenvectors * np.sqrt(np.abs(eigenvalues))
        signs = np.sign(eigenvalues)
    else:
        meat_root, signs = _compute_lower_root(meat.matrix), None
    whitened_gradient = point.gradient @ inverse_root
    threshold = _compute_zero_threshold(
        meat.matrix, whitened_gradient, objective, solution, likelihood
    )
    is_saturated = likelihood.n_observations * objective.shape[0] <= likelihood.rank
    if is_saturated and kind != "HC3":  # which uses the model's variance instead
        threshold = math.inf
    exact, pivots = None, meat_root.diagonal()[~(absent | factor.dropped)] ** 2
    if signs is None and pivots.min(initial=np.inf) < SINGULAR_PIVOT_MARGIN * threshold:
        exact = (
            find_single_cluster_directions(
                training_data, data, point.theta, inverse_root
            )
            if meat.cluster_counts
            else find_null_space(meat.matrix, threshold)
        )
    return Covariance(
        kind,
        mean,
        bread,
        bread @ meat_root,
        undefined,
        meat.df,
        meat.cluster_counts,
        meat.n_strata,
        signs,
        threshold,
        aliasing,
        separation,
        bread @ exact if exact is not None and exact.size else None,
    )


def _compute_zero_threshold(
    meat: Array,
    gradient: Array,
    objective: Objective,
    solution: Solution,
    likelihood: Likelihood,
) -> float:
    """Return the largest variance that rounding and convergence errors can explain.

    It is relative to the inverse information, like the whitened ``meat`` and the
    loss's whitened ``gradient``.
    """
    typical = max(likelihood.deviance / likelihood.n_observations, float(meat.max()))
    unit = objective.compute_standard_error_unit(solution.value) ** 2
    gap = min(solution.gap, MAX_CONVERGED_GAP * max(unit, typical))
    gap = max(gap, min(gradient @ gradient / 2, MAX_FIRTH_GAP * typical))
    threshold = MIN_RELATIVE_VARIANCE * typical + VARIANCE_PER_GAP * gap
    return float(max(threshold, np.finfo(float).tiny))


def _compute_lower_root(matrix: Array) -> Array:
    """Return L with L L' = ``matrix``, which may be singular, as with few clusters.

    With U'U = A, L = U' = A U^-1.
    """
    min_pivots = 1e-12 * np.abs(matrix.diagonal()) + 1e-15 * np.abs(matrix).max()
    return matrix @ linalg.Cholesky(matrix, min_pivots).inverse()
