"""Passes over partitioned rows: chunks of a file, or partitions on a cluster."""

from collections.abc import Callable, Sequence
from functools import cached_property, partial
from operator import add, methodcaller
from typing import NamedTuple, TypeVar

import numpy as np

from ..backends.protocol import EXACT, Sketch
from ..matrices import Array
from .dataset import Dataset, RandomAccessDataset, Transform
from .engine import Engine
from .in_memory import InMemoryDataset
from .training_data import PartitionSummary, TrainingData

T = TypeVar("T")
Derivatives = tuple[float, Array, Array]


class PartitionBinding(NamedTuple):
    """What is sent to a partition to make it an `InMemoryDataset`."""

    centre: Array
    engine: Engine
    transforms: tuple[Transform, ...] = ()

    def create_dataset(self, rows: TrainingData) -> InMemoryDataset:
        """Return the dataset for ``rows``, one partition's training data."""
        if rows.X.is_csr:
            X = rows.X.with_dense_columns(np.flatnonzero(self.centre))
            rows = rows._replace(X=X)
        dataset = InMemoryDataset(rows, rows.family, self.engine, self.centre)
        for transform in self.transforms:
            dataset = transform(dataset)
        return dataset


class PartitionedDataset(Dataset):
    """A dataset whose passes reduce those of an `InMemoryDataset` on each partition.

    ``pilot`` is a weighted subsample in memory, which gives the centre. ``summary`` has
    the reader and the totals of all the rows.
    """

    def __init__(
        self,
        pilot: InMemoryDataset,
        summary: PartitionSummary,
        binding: PartitionBinding | None = None,
    ) -> None:
        self.pilot, self.summary = pilot, summary
        self.rows, self.family, self.engine = pilot.rows, pilot.family, pilot.engine
        self.centre, self.d, self.row_cost = pilot.centre, pilot.d, pilot.row_cost
        self.n, self.overhead = summary.n, summary.overhead
        self.binding = binding or PartitionBinding(
            self.centre, self.engine.with_threads(summary.reader.n_threads)
        )
        self._precomputed: dict[bytes, Derivatives] = {}

    @cached_property
    def null_intercepts(self) -> Array:
        return self.summary.null_intercepts

    @cached_property
    def saturated_loss(self) -> float:
        return self.summary.saturated_loss

    @property
    def n_active_rows(self) -> int:
        return self.summary.n_active_rows

    @property
    def total_weight(self) -> float:
        return self.summary.total_weight

    @property
    def has_rare_class(self) -> bool:
        return self.summary.has_rare_class

    def map_reduce(
        self, function: Callable[[RandomAccessDataset], T], combine: Callable[[T, T], T]
    ) -> T:
        return self.summary.reader.map_reduce(
            partial(_apply_to_partition, self.binding, function), combine
        )

    def precompute_derivatives(
        self, calls: Sequence[tuple[Array, Sketch | None]]
    ) -> None:
        results = zip(
            calls,
            self.map_reduce(partial(_compute_derivatives, calls), _add_derivatives),
            strict=True,
        )
        self._precomputed = {theta.tobytes(): result for (theta, _), result in results}

    def compute_derivatives(
        self, theta: Array, sketch: Sketch | None = None
    ) -> Derivatives:
        cached = self._precomputed.get(theta.tobytes())
        if cached and sketch is None:
            return cached[0], cached[1].copy(), cached[2][:0]
        self._precomputed = {}
        if cached and sketch is EXACT and len(cached[2]):
            return cached
        return self.map_reduce(
            partial(_compute_derivatives, [(theta, sketch)]), _add_derivatives
        )[0]

    def compute_hessian_diagonal(self, theta: Array) -> Array:
        return self.map_reduce(methodcaller("compute_hessian_diagonal", theta), add)

    def multiply_hessian(self, theta: Array, vector: Array) -> Array:
        return self.map_reduce(methodcaller("multiply_hessian", theta, vector), add)

    def compute_max_eta_change(self, theta: Array, step: Array) -> float:
        if (bound := self.bound_max_eta_change(step)) < 1e-2:
            return bound
        return self.map_reduce(methodcaller("compute_max_eta_change", theta, step), max)

    def bound_max_eta_change(self, step: Array) -> float:
        if self.summary.ranges is None or not self.family.has_unscaled_eta_change:
            return np.inf
        extent = np.append(1, np.abs(self.summary.ranges - self.centre).max(axis=0))
        return float((np.abs(step).reshape(-1, 1 + self.d) * extent).sum(axis=1).max())

    def transform(self, function: Transform) -> "PartitionedDataset":
        summary = self.summary._replace(ranges=None)
        return self._derive(function(self.pilot), summary, function)

    def with_expected_information(self) -> "PartitionedDataset":
        pilot = self.pilot.with_expected_information()
        if pilot is self.pilot:
            return self
        return self._derive(
            pilot, self.summary, methodcaller("with_expected_information")
        )

    def select_columns(self, columns: Array) -> "PartitionedDataset":
        summary, select = self.summary, methodcaller("select_columns", columns)
        if summary.ranges is not None:
            summary = summary._replace(ranges=summary.ranges[:, columns])
        return self._derive(select(self.pilot), summary, select)

    def subsample(self, count: int) -> tuple["PartitionedDataset", float, float]:
        fraction = count / self.n
        n_active_rows = int(fraction * self.n_active_rows) or 1
        summary = self.summary._replace(n=count, n_active_rows=n_active_rows)
        subsample = partial(_subsample_partition, fraction)
        return self._derive(self.pilot, summary, subsample), 1.0, 1 / fraction

    def _derive(
        self, pilot: InMemoryDataset, summary: PartitionSummary, transform: Transform
    ) -> "PartitionedDataset":
        """Return a dataset that also applies ``transform`` to each partition."""
        transforms = *self.binding.transforms, transform
        binding = self.binding._replace(transforms=transforms)
        return PartitionedDataset(pilot, summary, binding)


def _subsample_partition(fraction: float, dataset: InMemoryDataset) -> InMemoryDataset:
    """Return ``fraction`` of the rows of ``dataset``, weighted to represent all."""
    if fraction >= 1:
        return dataset
    return dataset.subsample(max(int(fraction * dataset.n), 1), weighted=True)[0]


def _apply_to_partition(
    binding: PartitionBinding,
    function: Callable[[RandomAccessDataset], T],
    rows: TrainingData,
) -> T:
    return function(binding.create_dataset(rows))


def _compute_derivatives(
    calls: Sequence[tuple[Array, Sketch | None]], dataset: Dataset
) -> list[Derivatives]:
    return [dataset.compute_derivatives(*call) for call in calls]


def _add_derivatives(
    first: list[Derivatives], second: list[Derivatives]
) -> list[Derivatives]:
    return [
        (a[0] + b[0], a[1] + b[1], a[2] + b[2])
        for a, b in zip(first, second, strict=True)
    ]
