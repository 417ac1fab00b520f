"""The interface of a family, with defaults for one that has a single output."""

from abc import ABC, abstractmethod
from copy import copy
from typing import ClassVar, Self

import numpy as np

from ..backends import codes
from ..backends.reference.formulas import evaluate_family
from ..matrices import Array
from .links import LINKS

_LOGIT_CODES = frozenset([codes.BINOMIAL, codes.MULTINOMIAL])
_LOGIT_OR_POISSON_CODES = _LOGIT_CODES | {codes.POISSON}
#: These kernels have only the expected information.
_FISHER_SCORING_CODES = frozenset([codes.GAUSSIAN_LOG, codes.CUSTOM])
#: These kernels have both the observed and the expected information.
_TWO_INFORMATION_CODES = frozenset([codes.GAMMA_LOG, codes.PROBIT, codes.CLOGLOG])


def compute_weighted_sum(values: Array, weight: Array | None) -> float:
    """Return ``sum(weight * values)`` in float64; a ``weight`` of None means 1.

    It avoids BLAS, whose threads would keep spinning beside those of the kernels.
    """
    if weight is not None:
        return float(np.einsum("i,i->", values, weight, dtype=np.float64))
    if values.dtype.kind == "b":
        return float(np.count_nonzero(values))
    return float(values.sum(dtype=np.float64))


def group_equal_counts(y: Array, weight: Array | None) -> tuple[Array, Array | None]:
    """Return ``y`` as float64 and its weights, merging equal small integers."""
    if (
        y.min() >= 0
        and y.max() < len(y)
        and np.array_equal(integers := y.astype(np.intp, copy=False), y)
    ):
        weight = np.bincount(integers, weight)
        y = np.flatnonzero(weight)
        weight = weight[y]
    return y.astype(np.float64, copy=False), weight


class Family(ABC):
    """A distribution with its link. It sees y and the parameters, never X.

    Code outside this package tests the traits (`is_quadratic`, `is_logit`, ...), never
    ``code`` or ``link``. Throughout, ``weight`` is each row's weight in the loss or
    None for 1, and ``intercepts`` are those of `compute_null_intercepts`.
    """

    distribution: ClassVar[str]
    link_codes: ClassVar[dict[str, int]]  # the kernel for each link, the default first
    #: Parameters of the distribution itself, such as a power or a shape.
    parameters: tuple[float, ...] = ()
    has_dispersion = False  # whether the dispersion is estimated, not 1
    n_outputs = 1  # linear predictors in the kernels (reference coding)
    n_scores = 1  # linear predictors that users see (symmetric coding)
    n_grams = 1  # Gram matrices that make up the Hessian
    y_range = (-np.inf, np.inf)

    #: Whether y is a proportion of a number of trials.
    supports_trials: ClassVar[bool] = False
    #: Whether y is a class index.
    has_class_indices: ClassVar[bool] = False
    #: Whether the errors are normal, so that the Pearson statistic is the deviance.
    has_normal_errors: ClassVar[bool] = False
    #: Whether user functions define it, so that its domain is known only by probing.
    is_custom: ClassVar[bool] = False

    def __init__(self, link: str | None = None, quasi: bool = False) -> None:
        self.link, self.quasi = link or next(iter(self.link_codes)), quasi
        self.code = self.link_codes[self.link]
        self.has_dispersion |= quasi

    @property
    def name(self) -> str:
        """The value of ``family=`` that selects this family."""
        return "quasi" * self.quasi + self.distribution

    @property
    def is_quadratic(self) -> bool:
        """Whether the loss is quadratic in eta, so that one Newton step is exact."""
        return self.code == codes.GAUSSIAN

    @property
    def is_logit(self) -> bool:
        """Whether this is the binomial or the multinomial with the logit link."""
        return self.code in _LOGIT_CODES

    @property
    def has_exact_hessian(self) -> bool:
        """Whether the kernel's Hessian weight is the loss's second derivative.

        Otherwise it is the expected information, and Newton's method (then Fisher
        scoring) converges only linearly.
        """
        return self.code < codes.EXPECTED and self.code not in _FISHER_SCORING_CODES

    @property
    def supports_firth(self) -> bool:
        """Whether `compute_firth_terms` is available."""
        return self.code in _LOGIT_OR_POISSON_CODES and not self.quasi

    @property
    def supports_compiled_solver(self) -> bool:
        """Whether the compiled Newton solvers for small problems accept this family."""
        return self.code not in _FISHER_SCORING_CODES

    @property
    def has_positive_eta_domain(self) -> bool:
        """Whether the loss is finite only where eta > 0 (the inverse link)."""
        return self.link == "inverse"

    @property
    def can_separate(self) -> bool:
        """Whether a row's loss can approach its infimum as eta goes to infinity.

        Only then can an unpenalised fit of full rank have no finite estimate.
        """
        return self.y_range[0] <= 0 and not self.is_quadratic

    @property
    def has_polynomial_loss(self) -> bool:
        """Whether the loss grows at most quadratically in eta, and has no pole."""
        return self.is_logit or self.is_quadratic

    @property
    def has_unscaled_eta_change(self) -> bool:
        """Whether `Dataset.compute_max_eta_change` is at most ``max |X step|``.

        Other kernels scale each row's change by a function of its eta.
        """
        return self.code in _LOGIT_OR_POISSON_CODES or self.code == codes.GAMMA_LOG

    @property
    def boundaries(self) -> dict[float, float]:
        """The eta of each end of the mean's range that a finite eta reaches."""
        return {}

    def with_observed_information(self) -> Self:
        """Return the family whose Hessian weight is the loss's second derivative."""
        return self

    def with_expected_information(self) -> Self:
        """Return the family whose Hessian weight is the expected information.

        It is ``self`` if the kernel computes that already.
        """
        if self.code not in _TWO_INFORMATION_CODES:
            return self
        family = copy(self)
        family.code += codes.EXPECTED
        return family

    def compute_mean(self, eta: Array) -> Array:
        """Return the mean of y at each ``eta``."""
        return LINKS[self.link].to_mean(eta)

    def compute_mean_bounds(self, eta: Array, eta_bounds: Array) -> Array:
        """Map ``eta_bounds``, an (n, 2) interval about each ``eta``, to the mean."""
        if self.has_positive_eta_domain:  # below 0, the mean has no upper bound
            eta_bounds = np.maximum(eta_bounds[:, ::-1], 0)
        return self.compute_mean(eta_bounds)

    def compute_checked_mean(self, eta: Array) -> Array:
        """Return the mean at each ``eta``, or raise ValueError naming a row without."""
        with np.errstate(all="ignore"):
            mean = self.compute_mean(eta)
        if self.has_positive_eta_domain and not eta.min() > 0:
            raise ValueError(
                f"row {eta.argmin()} of X is outside the model: the inverse link gives "
                "it no positive mean; link='log' always does"
            )
        if self.link == "log" and mean.max() == np.inf:
            raise ValueError(f"the mean of row {eta.argmax()} of X overflows")
        return mean

    @abstractmethod
    def compute_unit_deviances(self, y: Array, eta: Array) -> Array:
        """Return the deviance of each ``y`` at its ``eta``, with weight 1."""

    def compute_log_constant(
        self, y: Array, weight: Array | None, total_weight: float
    ) -> float:
        """Return the log-likelihood at dispersion 1 plus the loss, a constant."""
        return 0.0

    def compute_dispersion_term(self, deviance: float, total_weight: float) -> float:
        """Return the log-likelihood's change from dispersion 1 to its estimate.

        The estimate is ``deviance / total_weight``. A quasi family gives NaN.
        """
        return np.nan if self.quasi else 0.0

    def compute_saturated_loss(self, y: Array, weight: Array | None) -> float:
        """Return the loss of a model that fits every ``y`` exactly."""
        return 0.0

    def compute_null_intercepts(
        self, y: Array, weight: Array | None, total_weight: float
    ) -> Array:
        """Return the intercepts of the null model, which has no columns or offset."""
        mean = compute_weighted_sum(y, weight) / total_weight
        if self.link != "identity" and not mean > 0:
            raise ValueError(
                f"y has the mean {mean:g}, but the {self.link} link needs one above 0"
            )
        return np.array([LINKS[self.link].to_eta(mean)])

    def compute_null_loss(
        self, intercepts: Array, total_weight: float, log_constant: float
    ) -> float | None:
        """Return the null model's loss, or None if it needs a pass over the rows."""
        return None

    def compute_null_hessian_weights(self, intercepts: Array) -> Array:
        """Return each score's Hessian weight in the null model, for a unit weight."""
        code = self.with_expected_information().code
        return np.array([evaluate_family(code, intercepts[0], 1.0)[2]])

    def compute_eta_scale(self, intercepts: Array) -> float:
        """Estimate the change in eta that multiplies the Hessian weight by e."""
        if self.has_positive_eta_domain:
            return abs(intercepts[0]) / 2
        return np.inf if self.link == "identity" else 1.0

    def compute_safe_eta_range(self, intercepts: Array) -> tuple[float, float]:
        """Return an interval of eta that lies well inside the family's domain."""
        return 0.05 * intercepts[0] if self.has_positive_eta_domain else -np.inf, np.inf

    def compute_eta_per_mean(self, intercepts: Array) -> float:
        """Return the change in eta that, to first order, doubles the null mean."""
        return float(intercepts[0]) if self.link in ("identity", "inverse") else 1.0

    def find_rare_class_rows(self, y: Array, min_count: float) -> list[Array]:
        """Return the row indices of each class with fewer than ``min_count`` rows."""
        return []

    def compute_row_hessians(
        self, y: Array, weight: Array, gradient_eta: Array, hessian_weight: Array
    ) -> Array:
        """Return each row's second derivatives in eta, (n, n_outputs, n_outputs).

        ``gradient_eta`` (n, n_outputs) and ``hessian_weight`` (n,), which is that of
        the first output, come from the kernel and include ``weight``.
        """
        return hessian_weight[:, None, None]

    def sum_row_hessians(
        self, y: Array, weight: Array, gradient_eta: Array, hessian_weight: Array
    ) -> Array:
        """Return the sum over the rows of `compute_row_hessians`."""
        return np.array([[hessian_weight.sum()]])

    def compute_firth_terms(
        self, y: Array, weight: Array, gradient_eta: Array, eta_covariance: Array
    ) -> Array:
        """Return each row's derivative in eta of ``trace(eta_covariance @ W)``.

        W is the row's matrix from `compute_row_hessians`, and ``eta_covariance``, of
        the same shape, is held fixed. Firth's penalty has these terms in its gradient.
        """
        raise NotImplementedError

    def assemble_hessian(self, grams: Array) -> Array:
        """Return a new Hessian in reference coding from the kernel's ``grams``."""
        return grams[0].copy()

    def assemble_symmetric_hessian(self, grams: Array) -> Array:
        """Return the Hessian in symmetric coding; it may be a view of ``grams``."""
        return grams[0]

    def regularize_class_shifts(self, hessian: Array, columns: Array) -> None:
        """Remove the null space of ``hessian``, in symmetric coding, in place.

        The loss is unchanged by a common shift of all classes' coefficients. Adding
        curvature along it changes no step in the ``columns`` (a mask), whose
        coefficients sum to 0.
        """
        K, size = self.n_scores, len(columns)
        if K > 1:
            blocks = np.einsum("ajbj->abj", hessian.reshape(K, size, K, size))
            blocks += columns * np.einsum("aaj->j", blocks) / K**2

    def sum_hessian_weights(self, grams: Array) -> Array:
        """Return each score's Hessian weight summed over the rows, from ``grams``."""
        return grams[:, 0, 0]

    def to_symmetric_coding(self, theta: Array) -> Array:
        """Convert ``theta``, a row per output, to a row per score.

        Users see, and penalties apply to, the symmetric coding.
        """
        return theta

    def to_reference_coding(self, symmetric_theta: Array) -> Array:
        """Convert ``symmetric_theta``, a row per score, to a row per output."""
        return symmetric_theta

    def to_symmetric_gradient(self, gradient: Array) -> Array:
        """Apply the transpose of `to_reference_coding` to ``gradient``."""
        return gradient
