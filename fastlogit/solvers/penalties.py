"""Penalties that are a sum over the parameters.

They act on symmetric coding: theta has a row of (intercept, coefficients) for each
score, so K rows for K > 2 classes.
"""

from typing import NamedTuple, Protocol

import numpy as np

from ..matrices import Array
from .objective import dot, to_parameter_indices

#: An L1 weight that keeps a parameter at 0.
FIXED_AT_ZERO = 1e300


class Penalty(Protocol):
    """What the proximal loop and the certificate need from a convex penalty R."""

    def compute_value(self, theta: Array) -> float:
        """Return R(theta)."""

    def apply_prox(self, linear: Array, curvature: Array | float) -> Array:
        """Return the x that minimises ``curvature * x**2 / 2 - linear * x + R(x)``."""

    def compute_dual_scale(self, dual: Array) -> float:
        """Return the largest c <= 1 at which the conjugate R*(c * dual) is finite."""

    def compute_fenchel_gap(self, theta: Array, dual: Array) -> float:
        """Return ``R(theta) + R*(dual) - theta . dual``, given that it is finite."""

    def center_classes(self, theta: Array) -> Array:
        """Return the parameters of the same model that have the minimum penalty."""


class ElasticNet(NamedTuple):
    """``l1 * |b| + l2 / 2 * b**2``, for the intercept and then each column."""

    l1: Array
    l2: Array

    @property
    def is_unpenalized(self) -> Array:
        """The mask of the columns, intercept first, that have neither penalty."""
        return (self.l1 == 0) & (self.l2 == 0)

    @property
    def has_l1(self) -> Array:
        """The mask of the columns with an L1 penalty that are not fixed at 0."""
        return (self.l1 > 0) & (self.l1 < FIXED_AT_ZERO)

    @property
    def has_linear_gap(self) -> bool:
        """Whether the duality gap is linear in the gradient's error, not quadratic."""
        return bool((self.has_l1 & (self.l2 == 0)).any())

    @property
    def stiffness_scale(self) -> Array:
        """The curvature against which a column's own counts as negligible or not."""
        return np.minimum(self.l1, FIXED_AT_ZERO**0.5) ** 2 + self.l2

    def scale(self, alpha: float) -> "ElasticNet":
        """Return ``alpha`` times this penalty."""
        l1 = np.where(self.l1 < FIXED_AT_ZERO, alpha * self.l1, FIXED_AT_ZERO)
        return ElasticNet(l1, alpha * self.l2)

    def select_columns(self, columns: Array) -> "ElasticNet":
        """Return the penalty of the intercept and ``columns``."""
        indices = to_parameter_indices(columns)
        return ElasticNet(self.l1[indices], self.l2[indices])

    def tile(self, n_scores: int) -> "ElasticNet":
        """Return the penalty with an entry for each parameter, as kernels take it."""
        if n_scores == 1:
            return self
        return ElasticNet(np.tile(self.l1, n_scores), np.tile(self.l2, n_scores))

    def compute_value(self, theta: Array) -> float:
        """See `Penalty.compute_value`."""
        magnitudes = np.abs(theta)
        return dot(magnitudes, self.l1 + self.l2 / 2 * magnitudes)

    def compute_subgradient(self, theta: Array) -> Array:
        """Return the gradient at ``theta``, with 0 for a parameter that is 0."""
        return self.l1 * np.sign(theta) + self.l2 * theta

    def apply_prox(self, linear: Array, curvature: Array | float) -> Array:
        """See `Penalty.apply_prox`. This is soft thresholding."""
        return (linear - np.clip(linear, -self.l1, self.l1)) / (curvature + self.l2)

    def compute_dual_scale(self, dual: Array) -> float:
        """See `Penalty.compute_dual_scale`. Without a ridge, |dual| must be <= l1."""
        magnitudes = np.abs(dual)
        limits = np.where(self.l2, np.inf, self.l1)
        ratios = np.where(magnitudes <= limits, 1, limits / magnitudes)
        return float(ratios.min())

    def compute_fenchel_gap(self, theta: Array, dual: Array) -> float:
        """See `Penalty.compute_fenchel_gap`. No terms cancel: each is at least 0."""
        l1_dual = np.minimum(np.maximum(dual, -self.l1), self.l1)
        gap = dot(np.abs(theta), self.l1 - np.sign(theta) * l1_dual)
        if np.count_nonzero(self.l2):
            residual = self.l2 * theta - (dual - l1_dual)
            gap += dot(residual, residual / np.where(self.l2, self.l2, np.inf)) / 2
        return gap

    def center_classes(self, theta: Array) -> Array:
        """See `Penalty.center_classes`.

        Adding a constant to a column's coefficient in every class changes no
        probability. The best constant is a median (Li and Osher, 2009).
        """
        n_scores = len(theta)
        if n_scores == 1:
            return theta
        pure_l1 = np.where(self.l1, FIXED_AT_ZERO, 0)
        ratios = np.divide(self.l1, self.l2, pure_l1, where=self.l2 > 0)
        ratios = np.minimum(ratios, FIXED_AT_ZERO)
        offsets = np.linspace(-1, 1, n_scores + 1)[:, None] * ratios
        # Among equally good constants, this takes the one that keeps the zeros.
        means = np.where(ratios < FIXED_AT_ZERO, theta.mean(axis=0), 0)
        return theta - np.sort(np.vstack([theta, means + offsets]), axis=0)[n_scores]
