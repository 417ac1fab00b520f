"""The gamma family: positive y with a constant coefficient of variation."""

import math
from typing import ClassVar

import numpy as np

from ..backends import codes
from ..matrices import Array
from .base import Family, compute_weighted_sum


class Gamma(Family):
    distribution = "gamma"
    link_codes: ClassVar = {"inverse": codes.GAMMA_INVERSE, "log": codes.GAMMA_LOG}
    has_dispersion = True
    y_range = (1e-300, np.inf)

    def compute_unit_deviances(self, y: Array, eta: Array) -> Array:
        ratio = y / self.compute_mean(eta)
        return 2 * ((ratio - 1) - np.log(ratio))

    def compute_log_constant(
        self, y: Array, weight: Array | None, total_weight: float
    ) -> float:
        return -total_weight - compute_weighted_sum(np.log(y, dtype=np.float64), weight)

    def compute_null_loss(
        self, intercepts: Array, total_weight: float, log_constant: float
    ) -> float | None:
        log_mean = math.log(self.compute_mean(intercepts)[0])
        loss = total_weight * (log_mean + 1) + log_constant
        has_cancelled = not loss > 1e-4 * total_weight
        return None if has_cancelled else loss

    def compute_dispersion_term(self, deviance: float, total_weight: float) -> float:
        if deviance == 0:
            return math.inf
        shape = total_weight / deviance
        per_row = shape * (math.log(shape) - 1) - math.lgamma(shape)
        if shape > 1e6:  # those terms cancel; use Stirling's series
            per_row = math.log(shape / (2 * math.pi)) / 2 - 1 / (12 * shape)
        return total_weight * (per_row + 0.5) + deviance / 2
