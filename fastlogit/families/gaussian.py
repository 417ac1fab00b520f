"""The Gaussian family: least squares."""

import math
from typing import ClassVar

from ..backends import codes
from ..matrices import Array
from .base import Family


class Gaussian(Family):
    distribution = "gaussian"
    link_codes: ClassVar = {"identity": codes.GAUSSIAN, "log": codes.GAUSSIAN_LOG}
    has_dispersion = True
    has_normal_errors = True

    def compute_unit_deviances(self, y: Array, eta: Array) -> Array:
        return (y - self.compute_mean(eta)) ** 2

    def compute_log_constant(
        self, y: Array, weight: Array | None, total_weight: float
    ) -> float:
        return -total_weight * math.log(2 * math.pi) / 2

    def compute_dispersion_term(self, deviance: float, total_weight: float) -> float:
        if deviance == 0:
            return math.inf
        return (
            deviance - total_weight - total_weight * math.log(deviance / total_weight)
        ) / 2
