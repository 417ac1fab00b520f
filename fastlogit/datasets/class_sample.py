"""Passes with a multinomial Hessian that keeps a few sampled classes of each row.

backends/simd/glm/class_sample.pxi explains the sampling.
"""

from functools import partial
from operator import and_, iadd
from typing import NamedTuple

import numpy as np

from ..backends import compiled
from ..matrices import Array
from .in_memory import InMemoryDataset

CAPACITY_RANGE = 12, 32  # of a row; the kernel needs at least 10
ENTRY_BYTES = 6
MAX_MEMORY_FRACTION = 0.125  # of X
MAX_ROW_SCALE = 1e20
ENTRY_COST = 0.4  # CPU cycles for each column of a sampled class


class ClassSample(NamedTuple):
    """The sampled classes of each row, and their weights in its Hessian.

    A pass keeps a class with about the probability ``weight * row_scale * p * rate``,
    where the rate is the sum of its own and that of the row's best class.
    """

    classes: Array  # uint16, (rows, capacity)
    weights: Array  # float32, (rows, capacity)
    counts: Array  # uint8: the entries of each row that are in use
    rates: Array  # one for each class
    row_scales: Array  # float32: above 1 for a row that is much longer than most
    label_floor: float = 0.0  # the least probability that a row's own class counts as


class ClassRows(NamedTuple):
    """The entries of a `ClassSample`, sorted by class as in a CSR matrix."""

    indptr: Array
    rows: Array
    weights: Array  # float32
    fractions: Array  # float32: each weight over the sum of its row's


def allocate_class_sample(data: InMemoryDataset, diagonal: Array) -> ClassSample:
    """Return an empty sample for the rows of ``data``, whose rates are still to set.

    The rows' lengths are measured against ``diagonal``, that of a class's Hessian.
    """
    n_classes, X = data.family.n_scores, data.rows.X
    capacity = MAX_MEMORY_FRACTION * data.d * X.dtype.itemsize / ENTRY_BYTES
    shape = data.n, int(np.clip(min(capacity, n_classes + 2), *CAPACITY_RANGE))
    arrays = np.zeros(shape, "u2"), np.empty(shape, "f4"), np.zeros(data.n, "u1")
    return ClassSample(
        *arrays, np.zeros(n_classes), _compute_row_scales(data, diagonal)
    )


def _compute_row_scales(data: InMemoryDataset, diagonal: Array) -> Array:
    """Return `ClassSample.row_scales`, since leverage grows with the squared length."""
    norms, rows = np.empty(data.n), data.to_least_squares(None)
    factors = np.append(0, 1 / diagonal)
    task = partial(compiled.write_squared_norms, rows.kernels, factors, norms)
    data.engine.parallel_reduce(data.rows.X, task, and_, rows.row_cost, data.d, data.n)
    typical_norm = 2 * np.median(norms[:: 1 + data.n // 1000]) or np.inf
    return np.clip(norms / typical_norm, 1, MAX_ROW_SCALE).astype(np.float32)


def sort_by_class(sample: ClassSample) -> ClassRows:
    """Return the entries of ``sample`` for each class."""
    return ClassRows(*compiled.sort_sample_by_class(sample))


def multiply_sampled_hessian(
    data: InMemoryDataset, sample: ClassSample, vector: Array | None
) -> tuple[Array, Array]:
    """Return the two parts of `compiled.multiply_sampled_hessian` over all the rows."""
    task = partial(compiled.multiply_sampled_hessian, data.kernels, sample, vector)
    n_classes, row_cost = data.family.n_scores, estimate_row_cost(data, sample)
    size = n_classes * (1 + data.d)
    sums = data.engine.parallel_reduce(data.rows.X, task, iadd, row_cost, size, data.n)
    return sums[:size].reshape(n_classes, -1), sums[size:]


def estimate_row_cost(data: InMemoryDataset, sample: ClassSample) -> float:
    """Return the CPU cycles for a dense row in a product with ``sample``."""
    counts = sample.counts[:: 1 + data.n // 1000]
    return 10 + data.d * float((counts > 0).mean() + ENTRY_COST * counts.mean())
