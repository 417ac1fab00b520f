"""The Poisson family: counts."""

from typing import ClassVar

import numpy as np

from ..backends import codes
from ..matrices import Array
from .base import Family, compute_weighted_sum, group_equal_counts


class Poisson(Family):
    distribution = "poisson"
    link_codes: ClassVar = {"log": codes.POISSON}
    y_range = (0.0, np.inf)

    def compute_unit_deviances(self, y: Array, eta: Array) -> Array:
        from scipy.special import kl_div

        return 2 * kl_div(y, self.compute_mean(eta))

    def compute_log_constant(
        self, y: Array, weight: Array | None, total_weight: float
    ) -> float:
        from scipy.special import gammaln, xlogy

        y, weight = group_equal_counts(y, weight)
        return compute_weighted_sum(xlogy(y, y) - y - gammaln(y + 1), weight)

    def find_rare_class_rows(self, y: Array, min_count: float) -> list[Array]:
        return [np.flatnonzero(y)] if np.count_nonzero(y > 0) < min_count else []

    def compute_firth_terms(
        self, y: Array, weight: Array, gradient_eta: Array, eta_covariance: Array
    ) -> Array:
        return ((weight * y)[:, None] + gradient_eta) * eta_covariance[:, 0]
