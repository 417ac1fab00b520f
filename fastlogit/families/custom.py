"""A family that a user writes as scalar functions."""

import math
from collections.abc import Callable
from copy import copy
from functools import cached_property, partial
from typing import Any, Self

import numpy as np

from ..backends import user_code
from ..matrices import Array
from . import base
from .custom_formulas import DISTRIBUTIONS, VARIANCES, Formulas, compile_formulas
from .poisson import Poisson
from .registry import FAMILIES

Scalar = Callable[[float], float]
BOUNDARY_SLOPE_RATIO = (
    1e-6  # of the mean's derivative; below it, a mean only tends there
)
BOUNDARY_ROUNDING = 100  # units in the last place, by which a mean may pass its range
PROBE_ETAS = (0.3, -0.4, 1.1, -1.3, 2.3, -2.7)


class Family(base.Family):
    """Your own family for `GLM`, which Numba compiles into the threaded kernels.

    Give the response function and its derivative, and one of ``distribution``,
    ``log_partition``, or ``log_density`` with ``variance``. They are checked against
    each other. Values from outside a function are frozen when the family is first used.

    Parameters
    ----------
    mean, derivative : functions of eta
        The mean of y, which must be monotonic, and its derivative.
    distribution : {"gaussian", "binomial", "poisson", "gamma"}, optional
    log_partition : function of eta, optional
        For the density ``exp(y * eta - log_partition(eta) + log_base(y))``. Then
        ``mean`` is its first derivative, and ``derivative`` its second.
    log_base : function of y, optional
        Without it, ``loglik_``, ``aic_`` and ``bic_`` lack that constant.
    log_density : function of (y, mu), optional
    variance : function of mu, optional
    y_range : (low, high), optional
        Other values of y are refused.
    quasi : bool
        Estimate a dispersion for the standard errors, as the quasi families do.
    name : str

    Examples
    --------
    >>> import fastlogit as fl
    >>> from math import exp
    >>> poisson = fl.Family(exp, exp, log_partition=exp)
    >>> model = fl.GLM(poisson).fit([[0], [0], [1], [1]], [3, 5, 14, 18])
    >>> model.predict([[1]]).round(6)
    array([16.])
    """

    distribution, link = "custom", "custom"
    is_custom = True
    _uses_observed_information = False

    def __init__(
        self,
        mean: Scalar,
        derivative: Scalar,
        *,
        distribution: str | None = None,
        log_partition: Scalar | None = None,
        log_base: Scalar | None = None,
        log_density: Callable[[float, float], float] | None = None,
        variance: Scalar | None = None,
        y_range: tuple[float, float] | None = None,
        quasi: bool = False,
        name: str = "custom",
    ) -> None:
        has_form = [
            form is not None for form in (distribution, log_partition, log_density)
        ]
        if (
            sum(has_form) != 1
            or (variance is None) == has_form[2]
            or (log_base and not has_form[1])
        ):
            raise ValueError(
                "give one of distribution, log_partition (perhaps with log_base), or "
                "log_density with variance"
            )
        if distribution is not None and distribution not in DISTRIBUTIONS:
            raise ValueError(
                f"distribution must be one of {tuple(DISTRIBUTIONS)}, not "
                f"{distribution!r}"
            )
        functions = {
            "mean": mean,
            "derivative": derivative,
            "log_partition": log_partition,
            "log_base": log_base,
            "log_density": log_density,
            "variance": variance,
        }
        self.functions = {
            key: user_code.create_dispatcher(f, key)
            for key, f in functions.items()
            if f is not None or key in ("mean", "derivative")
        }
        self._builtin = FAMILIES[distribution](None, quasi) if distribution else None
        self.y_range = y_range or (self._builtin or self).y_range
        if np.shape(self.y_range) != (2,):
            raise ValueError(f"y_range must be (low, high), not {y_range!r}")
        self.quasi, self._name = bool(quasi), str(name)
        self.has_dispersion = (
            self._builtin.has_dispersion if self._builtin else self.quasi
        )

    def __repr__(self) -> str:
        return f"Family({self._name!r})"

    def __deepcopy__(self, memo: Any) -> Self:
        return self  # it never changes, and a clone should not compile again

    def __getstate__(self) -> dict[str, Any]:
        compiled = "_formulas", "_observed_family"
        return {key: value for key, value in vars(self).items() if key not in compiled}

    @property
    def name(self) -> str:
        return self._name

    @property
    def code(self) -> int:  # type: ignore[override]
        return self._formulas.code

    @property
    def _distribution(self) -> str | None:
        return self._builtin.distribution if self._builtin else None

    @cached_property
    def boundaries(self) -> dict[float, float]:
        """See `base.Family.boundaries`. The variance is 0 at an end of the range."""
        variance = VARIANCES.get(self._distribution) or self.functions.get("variance")
        if variance is None:  # a canonical link reaches no end
            return {}
        invert, derivative = self._formulas.invert, self.functions["derivative"]
        min_slope = BOUNDARY_SLOPE_RATIO * abs(derivative(self._initial_eta))
        low, high = self.y_range
        ends = [
            float(end)
            for end in {0.0, 1.0, low, high}
            if math.isfinite(end) and low <= end <= high and variance(float(end)) == 0
        ]
        etas = invert(np.array(ends), self._initial_eta).tolist()
        return {
            end: eta
            for end, eta in zip(ends, etas, strict=True)
            if abs(derivative(eta)) > min_slope
        }

    def with_observed_information(self) -> Self:
        return self if self._uses_observed_information else self._observed_family

    @cached_property
    def _observed_family(self) -> Self:
        family = copy(self)  # without the compiled formulas
        family._uses_observed_information = True
        return family

    @cached_property
    def _formulas(self) -> Formulas:
        formulas = compile_formulas(
            self.functions, self._distribution, self._uses_observed_information
        )
        self._initial_eta = _check_derivatives(self.functions, formulas.row)
        return formulas

    def compute_mean(self, eta: Array) -> Array:
        means = self._formulas.means(np.array(eta, np.float64).ravel())
        return means.astype(eta.dtype).reshape(eta.shape)

    def compute_mean_bounds(self, eta: Array, eta_bounds: Array) -> Array:
        is_increasing = self.functions["derivative"](eta[0]) > 0
        bounds, mean = (
            self.compute_mean(eta_bounds if is_increasing else eta_bounds[:, ::-1]),
            self.compute_mean(eta),
        )
        valid = (bounds - mean[:, None]) * [-1, 1] >= 0  # else outside the domain
        return np.where(valid, bounds.clip(*self.y_range), self.y_range)

    def compute_checked_mean(self, eta: Array) -> Array:
        mean, (low, high) = self.compute_mean(eta), self.y_range
        clipped, is_finite = mean.clip(low, high), np.isfinite(mean)
        scale = np.abs(clipped).max(initial=0, where=is_finite)
        rounding = BOUNDARY_ROUNDING * np.finfo(mean.dtype).eps * scale
        valid = is_finite & (clipped - rounding <= mean) & (mean <= clipped + rounding)
        if not valid.all():
            row = valid.argmin()
            raise ValueError(
                f"row {row} of X is outside the model: its mean is {mean[row]}"
            )
        return clipped

    def _compute_losses(self, y: Array, eta: Array) -> Array:
        y, out = np.array(y, np.float64), np.empty((3, len(y)))
        self._formulas.fill(
            np.array(np.broadcast_to(eta, y.shape), np.float64), y, *out
        )
        return out[0]

    def _compute_min_losses(self, y: Array) -> Array:
        y = np.array(y, np.float64)
        return self._compute_losses(y, self._formulas.invert(y, self._initial_eta))

    def compute_unit_deviances(self, y: Array, eta: Array) -> Array:
        distinct, index = np.unique(y, return_inverse=True)
        return 2 * (
            self._compute_losses(y, eta) - self._compute_min_losses(distinct)[index]
        )

    def compute_saturated_loss(self, y: Array, weight: Array | None) -> float:
        if self._builtin:
            return self._builtin.compute_saturated_loss(y, weight)
        y, weight = base.group_equal_counts(y, weight)
        return base.compute_weighted_sum(self._compute_min_losses(y), weight)

    def compute_log_constant(
        self, y: Array, weight: Array | None, total_weight: float
    ) -> float:
        if self._builtin:
            return self._builtin.compute_log_constant(y, weight, total_weight)
        if "log_base" not in self.functions:
            return 0.0
        y, weight = base.group_equal_counts(y, weight)
        return base.compute_weighted_sum(
            np.fromiter(map(self.functions["log_base"], y), float), weight
        )

    def compute_dispersion_term(self, deviance: float, total_weight: float) -> float:
        return (self._builtin or Poisson(None, self.quasi)).compute_dispersion_term(
            deviance, total_weight
        )

    def compute_null_intercepts(
        self, y: Array, weight: Array | None, total_weight: float
    ) -> Array:
        target = base.compute_weighted_sum(y, weight) / total_weight
        eta = self._formulas.invert(np.array([target]), self._initial_eta)
        if not math.isclose(
            self.compute_mean(eta)[0], target, rel_tol=1e-6, abs_tol=1e-12
        ) or (target in self.y_range):
            raise ValueError(
                f"y has the mean {target:g}, which the family's mean never gives"
            )
        return eta

    def _compute_hessian_weight(self, eta: float) -> float:
        return self._formulas.row(eta, self.functions["mean"](eta))[2]

    def compute_null_hessian_weights(self, intercepts: Array) -> Array:
        return np.array([self._compute_hessian_weight(intercepts[0])])

    def compute_eta_scale(self, intercepts: Array) -> float:
        eta, changes = float(intercepts[0]), 2.0 ** np.arange(-60, 60)
        null_weight = self._compute_hessian_weight(eta)
        for change in changes.tolist():
            if not all(
                0.3 * null_weight
                < self._compute_hessian_weight(eta + c)
                < 3 * null_weight
                for c in (change, -change)
            ):
                break
        return change / 2

    def compute_safe_eta_range(self, intercepts: Array) -> tuple[float, float]:
        eta, max_weight = (
            float(intercepts[0]),
            400 * self._compute_hessian_weight(intercepts[0]),
        )
        y, eta_bounds = self.functions["mean"](eta), []
        for side in -1, 1:
            change = 0.0
            for step in (
                self.compute_eta_scale(intercepts) * 2.0 ** np.arange(10, -7, -1)
            ).tolist():
                loss, _, hessian_weight = self._formulas.row(
                    eta + side * (change + step), y
                )
                change += step * (
                    math.isfinite(loss) and 0 <= hessian_weight < max_weight
                )
            eta_bounds.append(
                eta + side * change
                if change < 2000 * self.compute_eta_scale(intercepts)
                else side * np.inf
            )
        return eta_bounds[0], eta_bounds[1]

    def compute_eta_per_mean(self, intercepts: Array) -> float:
        return self.functions["mean"](intercepts[0]) / self.functions["derivative"](
            intercepts[0]
        )

    def find_rare_class_rows(self, y: Array, min_count: float) -> list[Array]:
        return (self._builtin or Poisson()).find_rare_class_rows(y, min_count)


def _check_derivatives(functions: dict[str, Any], row: Any) -> float:
    """Compare ``functions`` and the loss ``row`` with central differences.

    Return an eta inside the domain, or raise ValueError.
    """
    mean, derivative, valid = functions["mean"], functions["derivative"], []
    for eta in PROBE_ETAS:
        y = mean(1.2 * eta)
        if not (
            np.isfinite(row(eta, y)).all() and np.isfinite(row(1.2 * eta, y)).all()
        ):
            continue
        valid.append(eta)
        estimate = _differentiate(mean, eta)
        if not math.isclose(derivative(eta), estimate, rel_tol=1e-5, abs_tol=1e-9):
            raise ValueError(
                f"derivative is not that of mean: at eta = {eta} it gives "
                f"{derivative(eta):.6g}, but the slope of mean is {estimate:.6g}"
            )
        estimate = _differentiate(partial(lambda y, point: row(point, y)[0], y), eta)
        if math.isclose(row(eta, y)[1], estimate, rel_tol=1e-5, abs_tol=1e-7):
            continue
        if "log_partition" in functions:
            raise ValueError(
                f"mean is not the derivative of log_partition: at eta = {eta} it gives "
                f"{mean(eta):.6g}, but the slope of log_partition is {estimate + y:.6g}"
            )
        raise ValueError(
            f"variance does not suit log_density, whose slope in mu must be (y - mu) / "
            f"variance(mu); they disagree at mu = {mean(eta):.6g}, y = {y:.6g}"
        )
    if not valid:
        raise ValueError(
            f"the family's functions are not finite at any eta of {PROBE_ETAS}"
        )
    return valid[0]


def _differentiate(function: Scalar, point: float, step: float = 1e-5) -> float:
    """Return the central difference of ``function`` at ``point``."""
    return (function(point + step) - function(point - step)) / (2 * step)
