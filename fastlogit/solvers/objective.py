"""The loss plus a ridge penalty, as a function of one flat vector of parameters."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..backends.protocol import Sketch
from ..datasets.class_sample import ClassSample
from ..datasets.dataset import Dataset
from ..datasets.row_space import RowSpace
from ..matrices import Array
from . import tuning


class Point(NamedTuple):
    """The objective and its derivatives at ``theta``."""

    theta: Array
    value: float
    gradient: Array
    grams: Array  # the Gram matrices of the Hessian; empty unless requested
    noise: float = 0.0  # rounding in ``value`` that remains at a perfect fit

    def is_finite(self) -> bool:
        """Return whether the value and the gradient are finite."""
        return bool(np.isfinite(self.value + self.gradient.sum()))

    def has_finite_hessian(self) -> bool:
        """Return whether the Gram matrices are finite too."""
        return self.is_finite() and bool(np.isfinite(self.grams).all())


class PassCounter:
    """Counts passes over the data. One over a subsample counts as its fraction."""

    def __init__(self, n_rows: int) -> None:
        self._n_rows, self._n_passes = n_rows, 0.0

    def add(self, n_rows: float) -> None:
        """Record that ``n_rows`` rows were read."""
        self._n_passes += n_rows / self._n_rows

    def take(self) -> float:
        """Return the number of passes since the last call."""
        n_passes, self._n_passes = self._n_passes, 0.0
        return n_passes


class Objective:
    """``loss_scale * loss + sum(ridge * symmetric_coding(theta) ** 2) / 2``.

    Parameters
    ----------
    data : Dataset
    ridge : ndarray of shape (1 + d,)
        The penalty of each column, after a 0 for the intercept.
    fit_intercept : bool
    counter : PassCounter, optional
        That of the objective from which this one is derived.
    loss_scale : float
        Scales a subsample's loss to that of all the rows.
    origin : ndarray, optional
        Replaces the null model: where that is outside the family's domain, or where
        ``fixed`` parameters are not 0.
    fixed : ndarray of bool, optional
        The parameters that solvers leave unchanged; by default, absent intercepts.
    row_space : RowSpace, optional
        That of ``data`` and ``ridge``, if several objectives along a path share it.
    """

    def __init__(
        self,
        data: Dataset,
        ridge: Array,
        fit_intercept: bool,
        counter: PassCounter | None = None,
        loss_scale: float = 1.0,
        origin: Array | None = None,
        fixed: Array | None = None,
        row_space: RowSpace | None = None,
    ) -> None:
        self.data, self.ridge, self.fit_intercept = data, ridge, fit_intercept
        self.counter = counter or PassCounter(data.n)
        self.loss_scale, self.origin, self.row_space = loss_scale, origin, row_space
        #: Whether any column has a ridge penalty.
        self.is_penalized = bool(ridge[-1] or np.count_nonzero(ridge))
        self.shape = (data.family.n_outputs, data.d + 1)
        self.size = self.shape[0] * self.shape[1]
        if fixed is not None:
            self.fixed = fixed

    @cached_property
    def fixed(self) -> Array:
        """The mask of the parameters that solvers leave unchanged."""
        fixed = np.zeros(self.shape, dtype=bool)
        fixed[:, 0] = not self.fit_intercept
        return fixed.ravel()

    def with_data(self, data: Dataset, ridge: Array | None = None) -> "Objective":
        """Return the objective on other ``data``, by default with this ``ridge``."""
        ridge = self.ridge if ridge is None else ridge
        return Objective(data, ridge, self.fit_intercept, self.counter)

    def with_fixed(self, fixed: Array, values: Array) -> "Objective":
        """Return the objective with the ``fixed`` parameters held at ``values``."""
        origin = np.where(fixed, values, self.compute_null_theta())
        arguments = self.data, self.ridge, self.fit_intercept, self.counter
        return Objective(*arguments, origin=origin, fixed=fixed)

    def select_columns(self, columns: Array) -> "Objective":
        """Return the objective with all but ``columns`` removed."""
        ridge = self.ridge[to_parameter_indices(columns)]
        return self.with_data(self.data.select_columns(columns), ridge)

    def compute_null_theta(self) -> Array:
        """Return the parameters of the model with intercepts alone."""
        if self.origin is not None:
            return self.origin
        theta, intercepts = np.zeros(self.size), self.data.null_intercepts
        if self.fit_intercept:
            offset = self.data.compute_typical_offset()
            theta[:: self.shape[1]] = (
                intercepts if offset is None else intercepts - offset
            )
        return theta

    def evaluate(self, theta: Array, sketch: Sketch | None = None) -> Point:
        """Return the point at ``theta``, with Gram matrices if given a ``sketch``."""
        return self._build_point(theta, *self.data.compute_derivatives(theta, sketch))

    def evaluate_in_float32(self, theta: Array) -> Point:
        """Return the point at ``theta`` from float32 products, unless they overflow."""
        point = self._build_point(theta, *self.data.compute_gradient(theta, True))
        return point if point.is_finite() else self.evaluate(theta)

    def evaluate_and_sample(
        self, theta: Array, use_float32: bool, sample: ClassSample
    ) -> Point:
        """Return the point at ``theta``, and fill ``sample`` there."""
        sums = self.data.compute_gradient(theta, use_float32, sample)
        return self._build_point(theta, *sums)

    def _build_point(
        self, theta: Array, loss: float, gradient: Array, grams: Array
    ) -> Point:
        self.count_passes()
        if self.loss_scale != 1:
            loss *= self.loss_scale
            gradient *= self.loss_scale
            grams *= self.loss_scale
        ridge_gradient = self.multiply_ridge(theta)
        value = loss + 0.5 * dot(ridge_gradient, theta)
        return Point(theta, value, gradient + ridge_gradient, grams, self.noise)

    def count_passes(self, n_passes: float = 1) -> None:
        """Record ``n_passes`` over this objective's rows."""
        self.counter.add(n_passes * self.data.n)

    def compute_penalty(self, theta: Array) -> float:
        """Return the ridge penalty at ``theta``."""
        return 0.5 * dot(self.multiply_ridge(theta), theta)

    def multiply_ridge(self, vector: Array) -> Array:
        """Return the ridge penalty's Hessian times ``vector``."""
        if self.data.family.n_scores == 1:
            return vector * self.ridge
        symmetric = self.data.family.to_symmetric_coding(vector.reshape(self.shape))
        return (symmetric[1:] * self.ridge).ravel()

    def assemble_hessian(self, grams: Array) -> Array:
        """Return the objective's Hessian, given the Gram matrices of a `Point`."""
        family, (n_outputs, width) = self.data.family, self.shape
        matrix = family.assemble_hessian(grams)
        if family.n_scores == 1:
            matrix.ravel()[:: width + 1] += self.ridge
        else:
            coupling = family.to_symmetric_coding(np.eye(n_outputs))[-n_outputs:]
            diagonals = np.einsum("ajbj->abj", matrix.reshape(2 * self.shape))
            diagonals += coupling[:, :, None] * self.ridge
        return matrix

    def compute_max_eta_change(self, theta: Array, step: Array) -> float:
        """Return the most that ``step`` changes the log of a row's Hessian weight."""
        if self.eta_scale == np.inf:
            return 0.0
        self.count_passes()
        unit = self.eta_scale if self.data.family.is_custom else 1
        return self.data.compute_max_eta_change(theta, step) / unit

    def compute_standard_error_unit(self, loss: float | None = None) -> float:
        """Return the Newton decrement of a step of one standard error.

        Weights whose mean is below 1 are rescaled to a mean of 1. Any dispersion is
        estimated from ``loss``, or without it, deliberately underestimated.
        """
        mean_weight = self.data.total_weight / self.data.n_active_rows
        return (min(mean_weight, 1.0) * self.estimate_dispersion(loss)) ** 0.5

    def estimate_dispersion(self, loss: float | None) -> float:
        """Return the mean deviance at ``loss``, or 1 if the dispersion is fixed."""
        data = self.data
        if not data.family.has_dispersion:
            return 1.0
        if loss is None:
            return tuning.ASSUMED_DISPERSION * self._reference_dispersion
        deviance = 2 * (loss / self.loss_scale - data.saturated_loss)
        floor = tuning.MIN_DISPERSION * self._reference_dispersion
        return max(deviance / data.total_weight, floor)

    @cached_property
    def _reference_dispersion(self) -> float:
        """The dispersion of errors that are as large as the mean of y."""
        eta = self.data.family.compute_eta_per_mean(self.data.null_intercepts)
        return self.typical_hessian_weight * eta**2

    @property
    def noise(self) -> float:
        """The rounding error in the value that remains at a perfect fit."""
        if not self.data.family.has_dispersion:
            return 0.0
        total_weight = self.data.total_weight * self.loss_scale
        return tuning.PERFECT_FIT_NOISE * self._reference_dispersion * total_weight

    def add_eta_noise(self, point: Point, eta_rounding: float) -> Point:
        """Return ``point`` with the noise of `estimate_eta_rounding` in its value."""
        noise = eta_rounding * self.estimate_dispersion(point.value) ** 0.5
        mean_weight = self.data.total_weight / self.data.n_active_rows
        return point._replace(noise=self.noise + 10 * noise * mean_weight**0.5)

    @cached_property
    def typical_hessian_weight(self) -> float:
        """A row's Hessian weight at the null model if that has units, and else 1."""
        family = self.data.family
        if not family.has_dispersion:
            return 1.0
        return float(family.compute_null_hessian_weights(self.data.null_intercepts)[0])

    @cached_property
    def eta_scale(self) -> float:
        """The change in eta that multiplies a Hessian weight by about e."""
        return self.data.family.compute_eta_scale(self.data.null_intercepts)


def estimate_eta_rounding(theta: Array, hessian_diagonal: Array) -> float:
    """Return the decrement of the rounding errors in eta at ``theta``.

    It is large where the terms of eta cancel, as on nearly collinear columns.
    """
    roots = np.sqrt(np.abs(hessian_diagonal))
    return tuning.ETA_ROUNDING * dot(np.abs(theta), roots)


def to_parameter_indices(columns: Array) -> Array:
    """Return the indices of the intercept and of ``columns`` in a row of theta."""
    return np.append(0, 1 + columns)


def dot(a: Array, b: Array) -> float:
    """Return the sum of ``a * b``. BLAS would start threads that slow down ours."""
    a, b = a.ravel(), b.ravel()
    is_short = len(a) < tuning.MAX_BLAS_DOT_LENGTH
    return float(a.dot(b) if is_short else np.einsum("i,i->", a, b))
