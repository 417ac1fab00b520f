"""What solvers see of the rows, wherever those are: sums over them, and a few facts."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import Any, TypeVar

import numpy as np

from ..backends import linalg
from ..backends.protocol import EXACT, Sketch
from ..families import Family
from ..matrices import Array, DesignMatrix
from . import costs, sampling
from .engine import Engine
from .training_data import TrainingData

T = TypeVar("T")
#: Maps one `RandomAccessDataset` to another.
Transform = Callable[[Any], Any]


class Dataset(ABC):
    """Training data bound to a family, with the passes over it that solvers need.

    ``theta`` is a flat vector with 1 + d entries for each output, the intercept first.
    It acts on ``X - centre``. The centre is a median of a few rows: close enough to the
    mean that a Unix time loses no digits, unaffected by outliers, and exactly 0 for a
    rare dummy. For a sparse column it is 0.
    """

    rows: TrainingData  # all the rows, or if they are not in memory, the pilot
    family: Family
    engine: Engine
    centre: Array
    n: int  # rows
    d: int  # columns, without the intercept
    row_cost: float  # CPU cycles for one row's gradient
    overhead = 0.0  # CPU cycles that a pass spends reading or waiting

    @cached_property
    @abstractmethod
    def null_intercepts(self) -> Array:
        """The intercepts of the model with no columns or offset."""

    @cached_property
    @abstractmethod
    def saturated_loss(self) -> float:
        """The loss of a model that fits every row exactly."""

    @property
    @abstractmethod
    def n_active_rows(self) -> int:
        """The number of rows whose weight is not 0."""

    @property
    @abstractmethod
    def total_weight(self) -> float:
        """The sum of the rows' weights."""

    @property
    @abstractmethod
    def has_rare_class(self) -> bool:
        """Whether some class is too rare for a uniform subsample."""

    @abstractmethod
    def map_reduce(
        self,
        function: Callable[["RandomAccessDataset"], T],
        combine: Callable[[T, T], T],
    ) -> T:
        """Reduce ``function(partition)`` with ``combine``, in a fixed order.

        A dataset in memory is its own only partition.
        """

    @abstractmethod
    def compute_derivatives(
        self, theta: Array, sketch: Sketch | None = None
    ) -> tuple[float, Array, Array]:
        """Return the loss at ``theta``, its gradient, and the Gram matrices.

        Those have the shape (n_grams, 1 + d, 1 + d), and use the rows that ``sketch``
        selects. Without a sketch there are none.
        """

    @abstractmethod
    def compute_hessian_diagonal(self, theta: Array) -> Array:
        """Return the first row and the diagonal of X'WX at ``theta``, for each score.

        The shape is (2, n_scores, 1 + d).
        """

    @abstractmethod
    def multiply_hessian(self, theta: Array, vector: Array) -> Array:
        """Return the Hessian at ``theta`` times ``vector``, or each row of it."""

    @abstractmethod
    def compute_max_eta_change(self, theta: Array, step: Array) -> float:
        """Return the largest change that ``step`` from ``theta`` makes in any eta.

        See `Family.has_unscaled_eta_change` for its unit.
        """

    @abstractmethod
    def with_expected_information(self) -> "Dataset":
        """Return the dataset for `Family.with_expected_information`, maybe ``self``."""

    @abstractmethod
    def select_columns(self, columns: Array) -> "Dataset":
        """Return the same rows with only ``columns``, which are increasing indices."""

    @abstractmethod
    def subsample(self, count: int) -> tuple["Dataset", float, float]:
        """Return about ``count`` rows, with the same `null_intercepts` and X uncopied.

        Also return the factor that scales their sums to those of all the rows, and
        about how many times larger the variance of their estimate is.
        """

    @abstractmethod
    def transform(self, function: Transform) -> "Dataset":
        """Return the dataset whose partitions are ``function(partition)``.

        In memory it is called at once. Otherwise it is pickled and called in each pass,
        and ``n``, `total_weight`, `null_intercepts` and the other totals keep their
        values, as no pass recomputes them.
        """

    def precompute_derivatives(
        self, calls: Sequence[tuple[Array, Sketch | None]]
    ) -> None:
        """Announce ``calls`` of `compute_derivatives`, which may share one pass."""
        return

    @property
    def supports_float32(self) -> bool:
        """Whether `compute_gradient` can use float32 products."""
        return False

    def compute_gradient(
        self, theta: Array, use_float32: bool, sample: Any = None
    ) -> tuple[float, Array, Array]:
        """As `compute_derivatives`, with options that need the compiled kernels.

        With ``use_float32``, the result may choose a step, but must not decide
        convergence. ``sample`` is a `ClassSample` to fill at ``theta``.
        """
        raise NotImplementedError

    def bound_max_eta_change(self, step: Array) -> float:
        """Return an upper bound on `compute_max_eta_change` that needs no pass."""
        return np.inf

    def make_hessian_operator(self, theta: Array) -> Callable[[Array], Array]:
        """Return `multiply_hessian` at ``theta``, prepared for many products."""
        return partial(self.multiply_hessian, theta)

    @property
    def pass_cost(self) -> float:
        """The estimated CPU cycles for one gradient."""
        return self.n * self.row_cost + self.overhead

    def estimate_gram_cost(self, use_float32: bool = False) -> float:
        """Estimate the CPU cycles that one row adds to the Gram matrices."""
        return costs.estimate_gram_cost(self.rows.X, self.family.n_grams, use_float32)

    def compute_typical_offset(self) -> Array | None:
        """Return the offset's median in a few rows, or None if there is no offset.

        Where eta must stay positive, return its minimum.
        """
        offset = self.rows.offset
        if offset is None:
            return None
        if self.family.has_positive_eta_domain:
            return self.map_reduce(
                lambda partition: np.asarray(partition.rows.offset).min(), min
            )
        probe = offset[sampling.get_probe_rows(len(offset))]
        return _select_median(probe.reshape(len(probe), -1))

    @cached_property
    def probe(self) -> tuple[Any, Array]:
        """The result of `DesignMatrix.take_occupied_columns` for a few rows."""
        indices = sampling.get_active_probe_rows(len(self.rows.y), self.rows.weight)
        return self.rows.X.take_occupied_columns(indices)

    @cached_property
    def spread(self) -> Array:
        """Each column's median nonzero distance from its centre in a few rows, or 0."""
        columns, probe = self.probe
        spread = np.zeros(self.d)
        spread[columns] = _select_nonzero_median(np.abs(probe - self.centre[columns]))
        return spread


class RandomAccessDataset(Dataset):
    """A dataset that can return a result for each row, and select any of its rows."""

    @abstractmethod
    def compute_row_derivatives(self, theta: Array) -> tuple[float, Array]:
        """Return the loss at ``theta``, and its derivatives in each row's eta.

        Those have the shape (n_outputs + 1, n): the gradient for each output, then the
        Hessian weight of the first. Both include the rows' weights.
        """

    @abstractmethod
    def compute_chunk_derivatives(
        self, theta: Array, start: int, stop: int
    ) -> tuple[float, Array]:
        """As `compute_row_derivatives`, on the rows ``start:stop`` and one thread."""

    @abstractmethod
    def compute_losses(self, thetas: Array) -> Array:
        """Return the loss at each row of ``thetas``."""

    @abstractmethod
    def compute_eta(self, thetas: Array) -> Array:
        """Return ``thetas @ [1, X - centre]'``, without the offset."""

    @abstractmethod
    def multiply_transposed(self, vectors: Array) -> Array:
        """Return ``vectors @ [1, X - centre]``, for ``vectors`` of shape (count, n)."""

    @abstractmethod
    def compute_gram(self, sketch: Sketch = EXACT) -> Array:
        """Return the Gram matrix of ``[1, X - centre]`` under the rows' own weights.

        ``sketch`` says which rows enter it, and in what precision.
        """

    @abstractmethod
    def to_least_squares(self, weight: Array | None) -> "RandomAccessDataset":
        """Return the dataset on the same X with the loss ``weight * eta**2 / 2``."""

    @abstractmethod
    def with_added_offset(self, eta: Array) -> "RandomAccessDataset":
        """Return the dataset with ``eta``, (n_outputs, n), added to the offset."""

    @abstractmethod
    def select_rows(
        self, indices: Array, weight: Array | None
    ) -> "RandomAccessDataset":
        """Return the rows ``indices`` with a new ``weight`` each. X is not copied."""

    @abstractmethod
    def select_columns(
        self, columns: Array, X: DesignMatrix | None = None
    ) -> "RandomAccessDataset":
        """As `Dataset.select_columns`. ``X`` may hold those ``columns`` already."""

    @abstractmethod
    def with_expected_information(self) -> "RandomAccessDataset": ...

    def map_reduce(
        self,
        function: Callable[["RandomAccessDataset"], T],
        combine: Callable[[T, T], T],
    ) -> T:
        return function(self)

    def transform(self, function: Transform) -> "RandomAccessDataset":
        return function(self)

    def compute_scores(self, symmetric_theta: Array) -> Array:
        """Return `decision_function` at ``symmetric_theta``, (n, n_scores)."""
        scores = self.compute_eta(symmetric_theta).T
        if (offset := self.rows.offset) is not None:
            scores[:, -self.family.n_outputs :] += offset.reshape(self.n, -1)
        return scores


def _select_nonzero_median(magnitudes: Array) -> Array:
    """Return each column's median over its nonzero ``magnitudes``, or 0."""
    magnitudes = linalg.sort_columns(magnitudes)
    middle = (len(magnitudes) + (magnitudes == 0).sum(axis=0) - 1) // 2
    return magnitudes[middle, np.arange(len(middle))]


def compute_centre(rows: TrainingData) -> Array:
    """Return each dense column's median over a few ``rows``, and 0 for sparse ones."""
    X, indices = rows.X, sampling.get_active_probe_rows(len(rows.y), rows.weight)
    if not X.is_sparse:
        return _select_median(X.take_rows(indices))
    centre, (dense, column_indices) = np.zeros(X.shape[1]), X.get_dense_block()
    if dense.shape[1]:
        centre[column_indices] = _select_median(dense.take_rows(indices))
    return centre


def _select_median(values: Array) -> Array:
    """Return each column's upper median, which is one of the ``values``."""
    return linalg.sort_columns(values)[len(values) // 2]
