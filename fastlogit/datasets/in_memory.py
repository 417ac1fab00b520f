"""Passes over a matrix in memory, on threads."""

from collections.abc import Callable
from functools import cached_property, partial
from operator import add, iadd
from typing import Any, TypeVar

import numpy as np

from ..backends import compiled, linalg
from ..backends.protocol import EXACT, Sketch
from ..families import Family, Gaussian
from ..matrices import Array, DesignMatrix, wrap_matrix
from . import costs, sampling
from .dataset import Dataset, RandomAccessDataset, compute_centre
from .engine import Engine
from .selection import densify_distant_columns, select_columns
from .training_data import TrainingData

T = TypeVar("T")

MIN_FLOAT32_COLUMNS = 64  # with fewer, float32 products save no time
#: The cached properties that do not depend on X.
_TOTALS = "_weight_sums", "null_intercepts", "saturated_loss", "_rare_class_rows"


class InMemoryDataset(RandomAccessDataset):
    """A dataset whose passes run the kernels of ``engine`` over chunks of ``rows``.

    If ``centre`` is None, `compute_centre` chooses it. A subsample has a ``parent``,
    whose `null_intercepts` it shares.
    """

    def __init__(
        self,
        rows: TrainingData,
        family: Family,
        engine: Engine,
        centre: Array | None,
        parent: Dataset | None = None,
    ) -> None:
        self._parent = parent
        if centre is None and rows.X.is_csr:
            rows = rows._replace(X=densify_distant_columns(rows.X, rows.weight))
        self.rows, self.family, self.engine = rows, family, engine
        self.n, self.d = len(rows.y), rows.X.shape[1]
        self.centre = compute_centre(rows) if centre is None else centre
        self.row_cost = costs.estimate_gradient_cost(rows.X, family.n_outputs)
        self.kernels = engine.get_backend(rows.X).Rows(
            rows.X.kernel_input,
            *rows[1:4],
            family.code,
            family.n_outputs,
            self.centre,
            rows.row_indices,
        )

    @property
    def n_active_rows(self) -> int:
        return self.n if self.rows.weight is None else self._weight_sums[0]

    @property
    def total_weight(self) -> float:
        return self.n if self.rows.weight is None else self._weight_sums[1]

    @cached_property
    def _weight_sums(self) -> tuple[int, float]:
        weight = np.asarray(self.rows.weight)
        return int(np.count_nonzero(weight > 0)), float(weight.sum(dtype=np.float64))

    @property
    def has_rare_class(self) -> bool:
        return bool(self._rare_class_rows)

    @cached_property
    def null_intercepts(self) -> Array:
        if self._parent is not None:
            return self._parent.null_intercepts
        return self.family.compute_null_intercepts(
            self.rows.y, self.rows.weight, self.total_weight
        )

    @cached_property
    def saturated_loss(self) -> float:
        return self.family.compute_saturated_loss(self.rows.y, self.rows.weight)

    def with_expected_information(self) -> "InMemoryDataset":
        family = self.family.with_expected_information()
        if family is self.family:
            return self
        return InMemoryDataset(self.rows, family, self.engine, self.centre)

    def compute_derivatives(
        self, theta: Array, sketch: Sketch | None = None
    ) -> tuple[float, Array, Array]:
        cost, size, p = self.row_cost, self.d + 1, theta.size
        n_grams = self.family.n_grams if sketch else 0
        if sketch:
            cost += sketch.row_fraction * self.estimate_gram_cost(sketch.use_float32)
        task = partial(self.kernels.compute_derivatives, theta, sketch)
        sums = self._sum(task, cost, p + n_grams * size**2)
        return float(sums[0]), sums[1 : 1 + p], sums[1 + p :].reshape(-1, size, size)

    @property
    def supports_float32(self) -> bool:
        return (
            self.family.n_outputs >= compiled.MIN_FLOAT32_OUTPUTS
            and self.d >= MIN_FLOAT32_COLUMNS
            and not self.rows.X.is_sparse
            and linalg.is_compiled(self.kernels)
        )

    def compute_gradient(
        self, theta: Array, use_float32: bool, sample: Any = None
    ) -> tuple[float, Array, Array]:
        arguments = self.kernels, theta, use_float32, sample
        task = partial(compiled.compute_gradient, *arguments)
        cost = self.row_cost / (1 + use_float32)
        if sample is not None:
            cost += costs.estimate_sampling_cost(self.rows.X, self.family.n_scores)
        sums = self._sum(task, cost, theta.size)
        return float(sums[0]), sums[1:], np.empty(0)

    def compute_hessian_diagonal(self, theta: Array) -> Array:
        theta_rows = theta.reshape(-1, 1 + self.d)
        if (
            len(theta_rows) > 1
            and self.rows.offset is None
            and not theta_rows[:, 1:].any()
        ):
            # Every row has the same Hessian weights, so one class's sums serve all.
            sums = self.to_least_squares(self.rows.weight).compute_hessian_diagonal(
                0 * theta_rows[0]
            )
            return (
                sums
                * self.family.compute_null_hessian_weights(theta_rows[:, 0])[:, None]
            )
        task = partial(self.kernels.compute_hessian_diagonal, theta)
        sums = self._sum(task, 1.5 * self.row_cost, 2 * theta.size)
        return sums.reshape(2, -1, self.d + 1)

    def compute_row_derivatives(self, theta: Array) -> tuple[float, Array]:
        out = np.empty((self.family.n_outputs + 1, self.n))

        def task(start: int, stop: int) -> float:
            loss, out[:, start:stop] = self.kernels.compute_row_derivatives(
                theta, start, stop
            )
            return loss

        X, cost = self.rows.X, self.row_cost
        return self.engine.parallel_reduce(X, task, add, cost, theta.size, self.n), out

    def compute_chunk_derivatives(
        self, theta: Array, start: int, stop: int
    ) -> tuple[float, Array]:
        return self.kernels.compute_row_derivatives(theta, start, stop)

    def compute_losses(self, thetas: Array) -> Array:
        """Return the loss at each row of ``thetas``, up to 12 for each read of X."""
        batches = np.array_split(np.ascontiguousarray(thetas), -(-len(thetas) // 12))
        tasks = (partial(self.kernels.compute_losses, batch) for batch in batches)
        cost, size = len(batches[0]) * self.row_cost / 3, batches[0].size
        return np.concatenate([self._sum(task, cost, size) for task in tasks])

    def with_added_offset(self, eta: Array) -> "InMemoryDataset":
        offset = eta[0] if len(eta) == 1 else eta.T
        if self.rows.offset is not None:
            offset = offset + self.rows.offset
        rows = self.rows._replace(offset=offset)
        return InMemoryDataset(rows, self.family, self.engine, self.centre)

    def multiply_transposed(self, vectors: Array) -> Array:
        X, count = self.rows.X, len(vectors)
        add_group_sums = self.engine.get_backend(X).add_group_sums

        def task(start: int, stop: int) -> Array:
            out, batch = np.zeros((1, count, 1 + self.d)), vectors[:, start:stop].copy()
            add_group_sums(X.kernel_input, self.centre, batch, None, out, start, stop)
            return out[0]

        return self._sum(
            task, costs.estimate_gradient_cost(X, count), count * (1 + self.d)
        )

    def make_hessian_operator(self, theta: Array) -> Callable[[Array], Array]:
        """With one output, the Hessian weights at ``theta`` are computed only once."""
        if self.family.n_outputs > 1:
            return super().make_hessian_operator(theta)
        least_squares = self.to_least_squares(self.compute_row_derivatives(theta)[1][1])
        return lambda vector: least_squares.compute_derivatives(vector)[1]

    def multiply_hessian(self, theta: Array, vector: Array) -> Array:
        if vector.ndim == 2:
            return np.array([self.multiply_hessian(theta, row) for row in vector])
        task = partial(self.kernels.multiply_hessian, theta, vector)
        return self._sum(task, 1.3 * self.row_cost, theta.size)

    def compute_max_eta_change(self, theta: Array, step: Array) -> float:
        task = partial(self.kernels.compute_max_eta_change, theta, step)
        return self.engine.parallel_reduce(
            self.rows.X, task, max, self.row_cost, n_rows=self.n
        )

    def _sum(self, task: Callable[[int, int], Array], cost: float, size: int) -> Array:
        """Add up ``task(start, stop)``: ``size`` numbers, at ``cost`` cycles a row."""
        return self.engine.parallel_reduce(self.rows.X, task, iadd, cost, size, self.n)

    def select_columns(
        self, columns: Array, X: DesignMatrix | None = None
    ) -> "InMemoryDataset":
        if X is None:
            X = select_columns(self.rows.X, columns, self.engine.n_threads)
        rows, centre = self.rows._replace(X=X), self.centre[columns]
        selected = InMemoryDataset(rows, self.family, self.engine, centre, self._parent)
        selected._inherit_cached_totals(self)
        return selected

    def _inherit_cached_totals(self, source: "InMemoryDataset") -> None:
        """Copy what ``source``, with the same y and weights, has computed of them."""
        known = vars(source)
        vars(self).update({name: known[name] for name in _TOTALS if name in known})

    def subsample(
        self, count: int, weighted: bool = False
    ) -> tuple["InMemoryDataset", float, float]:
        """As `Dataset.subsample`. If ``weighted``, the weights include the factor."""
        weight, rare_class_rows = self.rows.weight, self._rare_class_rows
        indices, sampling_weights = sampling.draw_subsample(
            self.n, count, rare_class_rows
        )
        weight = None if weight is None else weight[indices]
        factor = inflation = self.n / len(indices)
        if weighted and sampling_weights is None:
            sampling_weights = np.full(len(indices), factor)
        if sampling_weights is not None:
            weight = sampling_weights if weight is None else weight * sampling_weights
            factor, inflation = (
                1.0,
                sampling_weights[-1] if len(rare_class_rows) == 1 else inflation,
            )
        rows = self._take_rows(indices, weight)
        subsample = InMemoryDataset(rows, self.family, self.engine, self.centre, self)
        return subsample, factor, inflation

    def select_rows(self, indices: Array, weight: Array | None) -> "InMemoryDataset":
        rows = self._take_rows(indices, weight)
        return InMemoryDataset(rows, self.family, self.engine, self.centre)

    def _take_rows(self, indices: Array, weight: Array | None) -> TrainingData:
        X, y, _, offset, row_indices = self.rows[:5]
        row_indices = indices if row_indices is None else row_indices[indices]
        offset = None if offset is None else offset[indices]
        return TrainingData(X, y[indices], weight, offset, row_indices)

    def compute_eta(self, thetas: Array) -> Array:
        least_squares = self.to_least_squares(None)  # whose gradient in eta is eta
        return np.array(
            [least_squares.compute_row_derivatives(theta)[1][0] for theta in thetas]
        )

    def compute_gram(self, sketch: Sketch = EXACT) -> Array:
        least_squares = self.to_least_squares(self.rows.weight)
        return least_squares.compute_derivatives(np.zeros(1 + self.d), sketch)[2][0]

    def to_least_squares(self, weight: Array | None) -> "InMemoryDataset":
        y = np.zeros(self.n, np.bool_)
        rows = TrainingData(self.rows.X, y, weight, None, self.rows.row_indices)
        return InMemoryDataset(rows, Gaussian(), self.engine, self.centre)

    @cached_property
    def _rare_class_rows(self) -> list[Array]:
        min_count = self.n / (10 * (self.family.n_outputs + 1))
        return self.family.find_rare_class_rows(self.rows.y, min_count)


def compute_weighted_gram(
    X: Array | DesignMatrix,
    weight: Array | None,
    engine: Engine,
    centre: Array | None = None,
) -> Array:
    """Return the Gram matrix of ``[1, X - centre]`` under ``weight``.

    It uses the kernels of ``engine``, as BLAS would leave its threads spinning.
    """
    return create_least_squares_dataset(X, weight, engine, centre).compute_gram()


def create_least_squares_dataset(
    X: Array | DesignMatrix,
    weight: Array | None,
    engine: Engine,
    centre: Array | None = None,
) -> InMemoryDataset:
    """Return a dataset for products with ``[1, X - centre]`` under ``weight``."""
    n, d = X.shape
    rows = TrainingData(wrap_matrix(X), np.zeros(n, dtype=bool), weight)
    return InMemoryDataset(
        rows, Gaussian(), engine, np.zeros(d) if centre is None else centre
    )
