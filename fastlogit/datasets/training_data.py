"""The checked rows of a fit: X, y, weights and offsets."""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np

from ..families import Family, Gaussian
from ..families.base import compute_weighted_sum
from ..matrices import Array, DesignMatrix, Names
from .engine import Engine
from .groups import RowGroups

T = TypeVar("T")


class LikelihoodConstants(NamedTuple):
    """The sums over the rows in a log-likelihood that no parameter affects."""

    n_observations: float
    log_constant: float  # see `Family.compute_log_constant`
    log_binomial_coefficients: float


class WeightSummary(NamedTuple):
    """What inference needs to know about the sample weights of partitioned rows."""

    is_fractional: bool
    exceeds_one: bool
    precision_constant: float  # see `TrainingData.compute_precision_constant`

    def merge(self, other: "WeightSummary") -> "WeightSummary":
        return WeightSummary(
            self.is_fractional or other.is_fractional,
            self.exceeds_one or other.exceeds_one,
            self.precision_constant + other.precision_constant,
        )


class PartitionReader(Protocol):
    """Reads rows that are not in memory, as a `TrainingData` for each partition."""

    @property
    def n_threads(self) -> int | None:
        """The threads for one partition, if partitions are processed in parallel."""

    def map_reduce(
        self, function: Callable[[Any], T], combine: Callable[[T, T], T]
    ) -> T:
        """Reduce ``function(partition)`` with ``combine``, in a fixed order.

        Both functions may be pickled and sent to another process.
        """


class PartitionSummary(NamedTuple):
    """A reader of partitioned rows, and the totals from a first pass over them."""

    reader: PartitionReader
    overhead: float  # see `Dataset`
    n: int
    n_active_rows: int
    total_weight: float
    null_intercepts: Array
    saturated_loss: float
    likelihood_constants: LikelihoodConstants
    has_rare_class: bool
    ranges: Array | None  # (2, d): the minimum and maximum of each term
    weights: WeightSummary | None = None  # None without sample weights


def multiply_weights(
    frequency_weights: Array | None, prior_weights: Array | None
) -> Array | None:
    """Return ``frequency_weights * prior_weights``, where None means 1."""
    if frequency_weights is None or prior_weights is None:
        return frequency_weights if prior_weights is None else prior_weights
    return frequency_weights * prior_weights


def _compute_log_binomial_coefficients(proportions: Array, trials: Array) -> Array:
    """Return the logarithm of ``trials`` choose ``proportions * trials``."""
    from scipy.special import betaln

    events = proportions * trials
    return -np.log1p(trials) - betaln(events + 1, trials - events + 1)


class TrainingData(NamedTuple):
    """Checked input. Only ``X`` and ``y`` are required.

    ``weight`` is a row's weight in the loss: `frequency_weights` times `prior_weights`.
    Estimates depend on that product alone, and standard errors on both factors. The
    constructor reads ``weight`` as frequency weights; `with_weights` sets both.
    """

    X: DesignMatrix
    y: Array
    weight: Array | None = None
    offset: Array | None = None  # for each of the family's outputs
    #: If set, the rows are ``X[row_indices]``, and the vectors hold only those rows.
    row_indices: Array | None = None
    names: Names = None  # of the columns of X
    #: The default serves callers that only take weighted sums of X.
    family: Family = Gaussian()
    classes: Array | None = None  # the labels, if y holds indices into them
    is_class_weighted: bool = False  # whether `prior_weights` are class weights
    groups: RowGroups | None = None  # strata and clusters; a pilot's has no rows
    #: If set, the rows are not in memory, and the fields above are a weighted
    #: subsample of them (the pilot), which never decides a result.
    summary: PartitionSummary | None = None
    weight_factors: tuple[Array | None, Array] | None = None  # set by `with_weights`
    #: The indices of `classes` in the order that y declares, unless that is sorted.
    class_order: Array | None = None

    @property
    def frequency_weights(self) -> Array | None:
        """The user's sample weights, which estimates treat as numbers of copies."""
        return self.weight if self.weight_factors is None else self.weight_factors[0]

    @property
    def prior_weights(self) -> Array | None:
        """The weight of one observation: its number of trials, or its class weight."""
        return None if self.weight_factors is None else self.weight_factors[1]

    @property
    def has_sample_weights(self) -> bool:
        """Whether the user gave sample weights; a pilot has weights regardless."""
        if self.summary is not None:
            return self.summary.weights is not None
        return self.frequency_weights is not None

    def classify_weights(self) -> tuple[bool, bool]:
        """Return whether a sample weight is fractional, and whether one exceeds 1."""
        if self.summary is not None and self.summary.weights is not None:
            return self.summary.weights[:2]
        weights = np.asarray(self.frequency_weights)
        is_fractional = weights.dtype.kind == "f" and (
            weights[0] % 1 > 0 or (np.rint(weights) != weights).any()
        )
        return bool(is_fractional), bool(weights.max() > 1)

    def compute_precision_constant(self) -> float:
        """Return the term of R's log-likelihood that only precision weights have.

        Normal errors have half the weights' logarithms. A binomial y without trials is
        a proportion of its weight, so it has binomial coefficients.
        """
        if self.summary is not None and self.summary.weights is not None:
            return self.summary.weights.precision_constant
        weights = np.asarray(self.frequency_weights)
        if self.family.has_normal_errors:
            return float(np.log(weights[weights > 0], dtype=np.float64).sum() / 2)
        if not self.family.supports_trials or self.weight_factors is not None:
            return 0.0
        rows = np.flatnonzero((self.y > 0) & (self.y < 1))
        if not len(rows):
            return 0.0
        trials = weights[rows].astype(np.float64)
        return float(_compute_log_binomial_coefficients(self.y[rows], trials).sum())

    def with_weights(
        self, frequency_weights: Array | None, prior_weights: Array | None = None
    ) -> "TrainingData":
        """Return the same rows with ``frequency_weights`` and ``prior_weights``."""
        if prior_weights is not None:
            return self._replace(
                weight=multiply_weights(frequency_weights, prior_weights),
                weight_factors=(frequency_weights, prior_weights),
            )
        if frequency_weights is self.weight and self.weight_factors is None:
            return self
        return self._replace(weight=frequency_weights, weight_factors=None)

    def map_reduce(
        self, function: Callable[["TrainingData"], T], combine: Callable[[T, T], T]
    ) -> T:
        """Reduce ``function(partition)`` over all the rows with ``combine``."""
        if self.summary is None:
            return function(self)
        return self.summary.reader.map_reduce(function, combine)

    def get_partition_engine(self, engine: Engine) -> Engine:
        """Return ``engine`` with the thread count that one partition may use."""
        if self.summary is None:
            return engine
        return engine.with_threads(self.summary.reader.n_threads)

    def compute_likelihood_constants(self, total_weight: float) -> LikelihoodConstants:
        """Return the constants over all rows, whose weights sum to ``total_weight``."""
        if self.summary is not None:
            return self.summary.likelihood_constants
        n_observations, log_coefficients = total_weight, 0.0
        if self.weight_factors is not None:
            frequency_weights, trials = self.weight_factors
            n_observations = compute_weighted_sum(trials > 0, frequency_weights)
            if not self.is_class_weighted:
                logs = _compute_log_binomial_coefficients(self.y, trials)
                log_coefficients = compute_weighted_sum(logs, frequency_weights)
        constant = self.family.compute_log_constant(self.y, self.weight, n_observations)
        return LikelihoodConstants(n_observations, constant, log_coefficients)
