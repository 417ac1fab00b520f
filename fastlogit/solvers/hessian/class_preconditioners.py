"""Two approximate inverses of each class's block of the Hessian, on dense X."""

import os
import threading
from functools import partial
from operator import and_

import numpy as np

from ...backends import compiled, linalg
from ...backends.protocol import Sketch
from ...datasets import costs, parallel
from ...datasets.class_sample import ClassSample, sort_by_class
from ...datasets.in_memory import InMemoryDataset
from ...datasets.sampling import GOLDEN_RATIO
from ...matrices import Array
from .. import tuning
from ..objective import Objective

# The threads of BLAS would change the last bits, and busy-wait during passes. Their
# limit belongs to the process, so concurrent fits must set and restore it in turn.
_BLAS_LIMIT_LOCK = threading.Lock()
if hasattr(os, "register_at_fork"):  # a child must not inherit it locked
    os.register_at_fork(
        before=_BLAS_LIMIT_LOCK.acquire,
        after_in_parent=_BLAS_LIMIT_LOCK.release,
        after_in_child=_BLAS_LIMIT_LOCK.release,
    )


class PrincipalAxes:
    """Axes in which the ridge of ``objective`` is 1 and ``covariance`` is diagonal."""

    def __init__(self, objective: Objective, covariance: Array) -> None:
        from threadpoolctl import threadpool_limits  # slow to import

        scale, self._d = objective.ridge[1:] ** -0.5, objective.data.d
        with _BLAS_LIMIT_LOCK, threadpool_limits(1, "blas"):
            variances, axes = np.linalg.eigh(covariance * scale * scale[:, None])
        #: The variance along each axis, over the total variance of the columns.
        self.variances = np.maximum(variances, 0) / covariance.trace()
        axes, padding = axes * scale[:, None], ((0, 0), (0, -self._d % 16))
        self._forward = np.ascontiguousarray(np.pad(axes, padding), "f4")
        self._backward = np.ascontiguousarray(np.pad(axes.T, padding), "f4")
        self._n_threads = objective.data.engine.n_threads

    def scale_rows(self, rows: Array, factors: Array) -> Array:
        """Return ``rows`` with their component along each axis times ``factors``."""
        return self._multiply(
            self._multiply(rows, self._forward) * factors, self._backward
        )

    def _multiply(self, rows: Array, matrix: Array) -> Array:
        step = 2 * compiled.MIN_FLOAT32_OUTPUTS
        left = np.zeros((len(rows) + -len(rows) % step, self._d), "f4")
        left[: len(rows)] = rows
        out = np.zeros((len(left), matrix.shape[1]))
        task = partial(_multiply_rows, left, matrix, out)
        parallel.parallel_reduce(
            task, and_, len(left), matrix.size / 16, self._n_threads, step=step
        )
        return out[: len(rows), : self._d]


def _multiply_rows(
    left: Array, right: Array, out: Array, start: int, stop: int
) -> bool:
    compiled.multiply_float32(left[start:stop], right, out[start:stop])
    return True


class ClassFactors:
    """A factor of each class's block of ``objective``, from a part of ``sample``.

    They cost a few passes, and resolve the covariance of each class's own rows.
    """

    def __init__(self, objective: Objective, sample: ClassSample) -> None:
        data, size = objective.data, objective.shape[1]
        assert isinstance(data, InMemoryDataset)
        self._n_threads, count = data.engine.n_threads, data.family.n_scores
        self._factors = np.empty((count, size * (size + 1) // 2), "f4")
        indptr, rows, weights, fractions = sort_by_class(sample)
        sketch = Sketch(1 / np.where(data.spread > 0, data.spread, 1), None, True)
        min_pivots = np.append(
            0 if objective.fit_intercept else np.inf, np.zeros(data.d)
        )
        engine = data.engine.with_threads(1)
        serial = InMemoryDataset(data.rows, data.family, engine, data.centre)

        def factorize_classes(start: int, stop: int) -> bool:
            for k in range(start, stop):
                entries = slice(indptr[k], indptr[k + 1])
                weight = weights[entries] * (1.0 - fractions[entries].astype(float))
                kept, weight = _thin_rows(
                    weight, sample.row_scales[rows[entries]], size
                )
                gram = np.zeros((size, size))
                if len(kept):
                    subset = serial.select_rows(rows[entries][kept], weight)
                    gram = subset.compute_gram(sketch)
                diagonal = np.einsum("jj->j", gram)
                diagonal += tuning.FLOAT32_JITTER * diagonal + objective.ridge
                factor = linalg.Cholesky(gram, min_pivots)
                compiled.pack_factor(factor, self._factors[k])
            return True

        cost = estimate_factors_cost(data) / count
        parallel.parallel_reduce(
            factorize_classes, and_, count, cost, self._n_threads, step=1
        )

    def solve(self, gradient: Array) -> Array:
        """Return each row of ``gradient`` solved by its class's factor."""
        step, (count, size) = gradient.copy(), self._factors.shape
        task = partial(compiled.solve_packed_rows, self._factors, step)
        parallel.parallel_reduce(task, and_, count, size, self._n_threads, step=1)
        return step


def _thin_rows(weights: Array, scales: Array, size: int) -> tuple[Array, Array]:
    """Return enough indices for a Gram matrix of order ``size``, and unbiased weights.

    A row is kept in proportion to its entry of ``weights`` times that of ``scales``.
    """
    floors = weights.sum() / (tuning.FACTOR_ROWS_PER_COLUMN * size) / scales
    uniform = np.arange(1, 1 + len(weights)) * GOLDEN_RATIO % 1
    kept = np.flatnonzero(uniform * floors < weights)
    return kept, np.maximum(weights, floors)[kept]


def estimate_factors_cost(data: InMemoryDataset) -> float:
    """Return the CPU cycles for `ClassFactors`, or infinity if they are too large."""
    count, size = data.family.n_scores, 1 + data.d
    n_bytes = data.n * data.d * data.rows.X.dtype.itemsize
    max_bytes = max(tuning.MAX_FACTORS_MEMORY * n_bytes, tuning.SMALL_FACTORS_BYTES)
    if 2 * count * size**2 > max_bytes:
        return np.inf
    n_rows = min(tuning.FACTOR_ROWS_PER_COLUMN * size, data.n)
    cost = n_rows * costs.estimate_gram_cost(data.rows.X, 1, True, width=1)
    return count * (cost + costs.estimate_factor_cost(size) + costs.CALL_OVERHEAD)
