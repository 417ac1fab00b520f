"""The binomial family: two classes, or proportions."""

import math
from typing import ClassVar

import numpy as np

from ..backends import codes
from ..matrices import Array
from .base import Family, compute_weighted_sum
from .links import LINKS


def _x_log_x(x: Array) -> Array:
    return x * np.log(np.where(x > 0, x, 1))


class Binomial(Family):
    distribution = "binomial"
    link_codes: ClassVar = {
        "logit": codes.BINOMIAL,
        "probit": codes.PROBIT,
        "cloglog": codes.CLOGLOG,
    }
    y_range = (0.0, 1.0)
    supports_trials = True

    def compute_unit_deviances(self, y: Array, eta: Array) -> Array:
        from scipy.special import rel_entr

        complement = (
            np.exp(-np.exp(eta)) if self.link == "cloglog" else self.compute_mean(-eta)
        )
        return 2 * (rel_entr(y, self.compute_mean(eta)) + rel_entr(1 - y, complement))

    def compute_saturated_loss(self, y: Array, weight: Array | None) -> float:
        if y.dtype.kind != "f":
            return 0.0
        y = y.astype(np.float64, copy=False)
        return -compute_weighted_sum(_x_log_x(y) + _x_log_x(1 - y), weight)

    def compute_null_intercepts(
        self, y: Array, weight: Array | None, total_weight: float
    ) -> Array:
        events = compute_weighted_sum(y, weight)
        non_events = total_weight - events
        if not non_events > 1e-6 * total_weight:  # catastrophic cancellation
            non_events = compute_weighted_sum(
                y < 1 if y.dtype == np.bool_ else 1 - y, weight
            )
        if events == 0 or non_events == 0:
            raise ValueError(
                f"y holds only one class: it is {int(events > 0)} in every row that "
                "has weight"
            )
        if self.link == "logit":
            return np.array([math.log(events) - math.log(non_events)])
        return np.array(
            [LINKS[self.link].to_eta(min(events / total_weight, 1 - 1e-16))]
        )

    def compute_null_loss(
        self, intercepts: Array, total_weight: float, log_constant: float
    ) -> float | None:
        if self.link != "logit":
            return None
        abs_eta = abs(intercepts.item())
        e = math.exp(-abs_eta)
        entropy = math.log1p(e) + abs_eta * e / (1 + e)
        return total_weight * entropy

    def find_rare_class_rows(self, y: Array, min_count: float) -> list[Array]:
        events = y if y.dtype == np.bool_ else y > 0.5
        count = np.count_nonzero(events)
        if min(count, len(y) - count) >= min_count:
            return []
        return [np.flatnonzero(events if count < min_count else ~events)]

    def compute_firth_terms(
        self, y: Array, weight: Array, gradient_eta: Array, eta_covariance: Array
    ) -> Array:
        p = y[:, None] + gradient_eta / weight[:, None]
        return weight[:, None] * p * (1 - p) * (1 - 2 * p) * eta_covariance[:, 0]
