"""The exponential-family densities that `fastlogit.distributions` exports."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator
from scipy import special

from ..backends import codes
from ..datasets.prediction import predict_gaussian
from ..matrices import Array, SplitMatrix
from ..validation import settings
from . import gaussians
from .covariances import compute_column_scales
from .distant_classes import choose_reference_class

MIN_POSITIVE = 5e-324  # as a lower bound, it excludes 0 itself


class Support(NamedTuple):
    """The values that a column may take: ``low`` to ``high``, inclusive.

    ``whole=True`` allows only integers.
    """

    low: float = -np.inf
    high: float = np.inf
    whole: bool = False

    def __str__(self) -> str:
        low = "above 0" if self.low == MIN_POSITIVE else f"from {self.low:g}"
        high = f" to {self.high:g}" if self.high < np.inf else ""
        return f"{'whole ' * self.whole}numbers {low}{high}"


class Summary(NamedTuple):
    """The m statistics of a group of columns, in each of the K classes seen so far."""

    weights: Array  # (K,)
    means: Array  # (K, m)
    variances: Array  # (K, m)
    largest: float  # the maximum of the columns of X; NaN if no support has a bound


class Distribution(ABC):
    """The base class of densities. The classifier fits a copy of each instance."""

    support = Support()
    #: Describes the rows that `valid_rows` accepts, where a rule spans the columns.
    row_rule = "be valid"

    def statistic(self, X: Array) -> Array:
        """Return the sufficient statistic of the rows ``X``, (n, m); by default, X."""
        return X

    def term_names(self, names: list[str]) -> list[str]:
        """Return the names of the m statistics, given the columns' ``names``.

        If the result does not have m entries, the statistics are numbered.
        """
        return names

    def valid_rows(self, X: Array) -> Array:
        """Return a mask of the rows of ``X`` that obey `row_rule`."""
        return np.ones(len(X), dtype=bool)

    def log_base(self, X: Array) -> Array:
        """Return the part of the log density of ``X`` that all classes share, (n,)."""
        return np.zeros(len(X))

    def sparse_log_base(self, X: Any) -> Array:
        """Return `log_base` of the CSR matrix ``X``; by default, in dense blocks."""
        step = max(2**18 // X.shape[1], 1)
        starts = range(0, X.shape[0], step)
        return np.concatenate(
            [self.log_base(X[i : i + step].toarray()) for i in starts]
        )

    @abstractmethod
    def estimate(self, summary: Summary) -> Array:
        """Return the natural parameters, (K, m), estimated from ``summary``.

        Store any parameter that the classes share on ``self``.
        """

    @abstractmethod
    def log_partition(self, natural: Array) -> Array:
        """Return each class's log normaliser, (K,), for the parameters ``natural``."""

    @abstractmethod
    def sample(self, natural: Array, n: int, rng: Generator) -> Array:
        """Return ``n`` rows from the class whose parameters are ``natural``, (m,)."""


def _sum_rows(function: Callable[[Array], Array], X: Any) -> Array:
    """Return the row sums of ``function(X)``. ``function(0)`` must be 0.

    ``X`` may be dense or CSR.
    """
    if isinstance(X, np.ndarray):
        return function(X).sum(axis=1)
    return type(X)((function(X.data), X.indices, X.indptr), X.shape).sum(axis=1)


def _compute_log_factorial(x: Array) -> Array:
    return special.gammaln(x + 1)


@dataclass
class Gaussian(Distribution):
    """Each column is normal, with one variance for all the classes.

    The base is the normal at one class's mean, so that no large squares cancel.
    """

    def estimate(self, summary: Summary) -> Array:
        weights, means, variances, _ = summary
        scales = compute_column_scales(weights, means, variances)
        self.variance = weights @ variances / weights.sum()
        self.precision_root = gaussians.compute_diagonal_root(self.variance, scales)
        self.centre = means[choose_reference_class(means * self.precision_root)]
        return (means - self.centre) * self.precision_root**2

    def _compute_mean_shifts(self, natural: Array) -> Array:
        """Return the class means minus ``centre``, for the parameters ``natural``."""
        return natural / np.where(self.precision_root > 0, self.precision_root, 1) ** 2

    def log_base(self, X: Array) -> Array:
        distances = (((X - self.centre) * self.precision_root) ** 2).sum(axis=1)
        return (
            gaussians.compute_log_normalisers(self.precision_root[None]) - distances / 2
        )

    def sparse_log_base(self, X: Any) -> Array:
        model = (
            self.centre[None],
            self.precision_root[None],
            gaussians.compute_log_normalisers(self.precision_root[None]),
        )
        engine = settings.check_engine("auto", None)
        log_base = predict_gaussian(
            SplitMatrix.from_scipy(X), *model, codes.SCORE, engine, False
        )
        return np.full(X.shape[0], np.nan) if log_base is None else log_base

    def log_partition(self, natural: Array) -> Array:
        return (natural * (self.centre + self._compute_mean_shifts(natural) / 2)).sum(
            axis=1
        )

    def sample(self, natural: Array, n: int, rng: Generator) -> Array:
        return gaussians.sample_gaussian(
            self.centre + self._compute_mean_shifts(natural), self.variance, n, rng
        )


def _smooth_rates(means: Array, weights: Array, smoothing: float) -> Array:
    """Return ``means`` with each 0 replaced by ``smoothing`` / the class weight.

    A replacement never exceeds the pooled rate of all the classes.
    """
    pseudo_count = settings.check_number(smoothing, "smoothing", positive=True)
    pseudo_count *= min(weights.min(), 1)
    counts = weights @ means
    pooled_rates = np.where(counts > 0, counts, pseudo_count) / weights.sum()
    rates = np.minimum(pseudo_count / weights[:, None], pooled_rates)
    rates *= means <= 0  # with no branch, which would be mispredicted
    return np.maximum(rates, means, out=rates)


@dataclass
class Binomial(Distribution):
    """Each column counts successes in ``trials``: by default, the maximum seen."""

    trials: int | None = None
    smoothing: float = 0.5

    def __post_init__(self) -> None:
        maximum = (
            np.inf
            if self.trials is None
            else settings.check_count(self.trials, "trials")
        )
        self.support = Support(0, maximum, whole=True)

    def estimate(self, summary: Summary) -> Array:
        self.fitted_trials = self.trials or max(int(summary.largest), 1)
        self.support = Support(0, self.fitted_trials, whole=True)
        successes, failures = (
            _smooth_rates(means, summary.weights, self.smoothing)
            for means in (summary.means, self.fitted_trials - summary.means)
        )
        return np.log(successes / failures)

    def log_base(self, X: Array) -> Array:
        def compute_log_combinations(x: Array) -> Array:
            return -np.log1p(self.fitted_trials) - special.betaln(
                x + 1, self.fitted_trials - x + 1
            )

        return _sum_rows(compute_log_combinations, X)

    sparse_log_base = log_base

    def log_partition(self, natural: Array) -> Array:
        return self.fitted_trials * np.logaddexp(0, natural).sum(axis=1)

    def sample(self, natural: Array, n: int, rng: Generator) -> Array:
        return rng.binomial(
            self.fitted_trials, special.expit(natural), (n, len(natural))
        )


@dataclass
class Bernoulli(Binomial):
    """Each column is 0 or 1."""

    trials: int | None = field(default=1, init=False, repr=False)


@dataclass
class Poisson(Distribution):
    """Each column is a count."""

    smoothing: float = 0.5
    support = Support(0, whole=True)

    def estimate(self, summary: Summary) -> Array:
        return np.log(_smooth_rates(summary.means, summary.weights, self.smoothing))

    def log_base(self, X: Array) -> Array:
        return -_sum_rows(_compute_log_factorial, X)

    sparse_log_base = log_base

    def log_partition(self, natural: Array) -> Array:
        return np.exp(natural).sum(axis=1)

    def sample(self, natural: Array, n: int, rng: Generator) -> Array:
        return rng.poisson(np.exp(natural), (n, len(natural)))


@dataclass
class Multinomial(Distribution):
    """The columns partition each row's total: counts, or fractions such as tf-idf.

    The density is conditional on that total, so the total says nothing about the class.
    Samples have the mean total, rounded.
    """

    smoothing: float = 0.5
    support = Support(0)

    def estimate(self, summary: Summary) -> Array:
        weights, means = summary.weights, summary.means
        self.mean_row_total = max(round(weights @ means.sum(axis=1) / weights.sum()), 1)
        rates = _smooth_rates(means, weights, self.smoothing)
        rates /= rates.sum(axis=1, keepdims=True)
        return np.log(rates, rates)

    def log_base(self, X: Array) -> Array:
        return _compute_log_factorial(X.sum(axis=1)) - _sum_rows(
            _compute_log_factorial, X
        )

    sparse_log_base = log_base

    def log_partition(self, natural: Array) -> Array:
        return np.zeros(len(natural))  # the parameters are log probabilities

    def sample(self, natural: Array, n: int, rng: Generator) -> Array:
        return rng.multinomial(self.mean_row_total, special.softmax(natural), n)


@dataclass
class Exponential(Distribution):
    """Each column is a waiting time."""

    support = Support(0)

    def sparse_log_base(self, X: Any) -> Array:
        return np.zeros(X.shape[0])

    def estimate(self, summary: Summary) -> Array:
        max_means = summary.means.max(axis=0)
        fallback = np.where(max_means > 0, 1e-6 * max_means, 1)
        return -1 / np.where(summary.means > 0, summary.means, fallback)

    def log_partition(self, natural: Array) -> Array:
        return -np.log(-natural).sum(axis=1)

    def sample(self, natural: Array, n: int, rng: Generator) -> Array:
        return rng.exponential(-1 / natural, (n, len(natural)))


@dataclass
class Gamma(Distribution):
    """Each column is positive, with a shape and a rate in each class."""

    support = Support(MIN_POSITIVE)

    def statistic(self, X: Array) -> Array:
        return np.hstack([X, np.log(X)])

    def term_names(self, names: list[str]) -> list[str]:
        return names + [f"log({name})" for name in names]

    def estimate(self, summary: Summary) -> Array:
        """Newton's method in 1 / shape, on log(shape) - digamma(shape) = gap."""
        means, logs = np.hsplit(summary.means, 2)
        gap = np.log(means) - logs
        # A small gap has lost its digits, and is half the squared relative spread.
        gap = np.where(gap > 1e-7, gap, np.hsplit(summary.variances, 2)[1] / 2)
        gap = np.maximum(gap, 1e-13)
        shape = (3 - gap + np.sqrt((gap - 3) ** 2 + 24 * gap)) / (12 * gap)
        for _ in range(5):  # beyond 1e4 the start is exact, and a step only adds noise
            error = np.log(shape) - special.digamma(shape) - gap
            derivative = shape - shape**2 * special.polygamma(1, shape)
            shape = np.where(shape < 1e4, 1 / (1 / shape + error / derivative), shape)
        return np.hstack([-shape / means, shape - 1])

    def log_partition(self, natural: Array) -> Array:
        rate, shape = -np.hsplit(natural, 2)[0], np.hsplit(natural, 2)[1] + 1
        return (special.gammaln(shape) - shape * np.log(rate)).sum(axis=1)

    def sample(self, natural: Array, n: int, rng: Generator) -> Array:
        rate, power = np.split(natural, 2)
        return np.maximum(rng.gamma(power + 1, -1 / rate, (n, len(rate))), MIN_POSITIVE)


MIN_DIRICHLET_GAP = 1e-8  # caps the concentration of a class of identical rows


@dataclass
class Dirichlet(Distribution):
    """The columns are positive proportions that sum to 1."""

    support = Support(MIN_POSITIVE, 1)
    row_rule = "sum to 1 within 1e-5"

    def valid_rows(self, X: Array) -> Array:
        return np.abs(X.sum(axis=1) - 1) < 1e-5

    def statistic(self, X: Array) -> Array:
        return np.log(X)

    def term_names(self, names: list[str]) -> list[str]:
        return [f"log({name})" for name in names]

    def estimate(self, summary: Summary) -> Array:
        """Newton's method; the Hessian is a diagonal plus a constant."""
        gap = -special.logsumexp(summary.means, axis=1, keepdims=True)
        logs = summary.means + gap - np.maximum(gap, MIN_DIRICHLET_GAP)
        alpha = 0.5 + np.exp(logs) * (logs.shape[1] - 1) / 2 / np.maximum(
            gap, MIN_DIRICHLET_GAP
        )
        for _ in range(100):
            total = alpha.sum(axis=1, keepdims=True)
            gradient = special.digamma(total) - special.digamma(alpha) + logs
            inverse = 1 / special.polygamma(1, alpha)
            common = (gradient * inverse).sum(axis=1, keepdims=True) / (
                1 / special.polygamma(1, total) - inverse.sum(axis=1, keepdims=True)
            )
            step = (gradient + common) * inverse
            alpha = np.maximum(alpha + step, alpha / 4)
            if np.abs(step / alpha).max() < 1e-7:
                break
        return alpha - 1

    def log_partition(self, natural: Array) -> Array:
        alpha = natural + 1
        return special.gammaln(alpha).sum(axis=1) - special.gammaln(alpha.sum(axis=1))

    def sample(self, natural: Array, n: int, rng: Generator) -> Array:
        return np.maximum(rng.dirichlet(natural + 1, n), MIN_POSITIVE)


DISTRIBUTIONS: dict[str, type[Distribution]] = {
    kind.__name__.lower(): kind
    for kind in (
        Gaussian,
        Bernoulli,
        Binomial,
        Multinomial,
        Poisson,
        Exponential,
        Gamma,
        Dirichlet,
    )
}
