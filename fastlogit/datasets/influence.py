"""Passes that need each row's own score or leverage."""

from collections.abc import Callable
from typing import NamedTuple, TypeVar

import numpy as np

from ..backends import codes
from ..matrices import Array
from .dataset import Dataset, RandomAccessDataset

T = TypeVar("T")


class RowDerivatives(NamedTuple):
    """The derivatives in eta of the weighted loss, for ``rows`` of ``data``."""

    data: RandomAccessDataset
    rows: slice
    gradient_eta: Array  # (rows, n_outputs)
    hessian_weight: Array  # of the first output

    def build_design_rows(self) -> Array:
        """Return ``[1, X - centre]`` for these rows."""
        design = np.ones((len(self.gradient_eta), 1 + self.data.d))
        np.subtract(
            self.data.rows.X.take_rows(self.rows), self.data.centre, design[:, 1:]
        )
        return design

    def get_family_arguments(self) -> tuple[Array, Array, Array]:
        """Return y, the weights and `gradient_eta`; a weight of 0 becomes 1e-300.

        The family divides by the weights.
        """
        y, weight = self.data.rows.y[self.rows], self.data.rows.weight
        if weight is None:
            return y, np.ones(len(y)), self.gradient_eta
        return (
            y,
            np.maximum(weight[self.rows], 1e-300, dtype=np.float64),
            self.gradient_eta,
        )

    def compute_eta_covariances(self, root: Array, mean: Array) -> Array:
        """Return the covariance of each row's eta, (rows, n_outputs, n_outputs).

        ``root`` is the triangular root of the inverse information. ``mean`` is that of
        X under the same weights: centred there, the intercept is independent of the
        coefficients.
        """
        if self.gradient_eta.shape[1] > 1:
            return compute_outer_products(whiten_rows(self.build_design_rows(), root))
        rows = self.data.rows.X.take_rows(self.rows)
        out = np.empty((len(rows), 1))
        model = mean[None], root[None, 1:, 1:], -(root[0, :1] ** 2) / 2
        self.data.engine.backend.predict_gaussian(
            rows, *model, codes.SCORE, out, 0, len(out)
        )
        return -2 * out[:, :, None]

    def sum_scores(
        self, multipliers: Array, groups: Array | None = None, n_groups: int = 1
    ) -> Array:
        """Return ``[1, X - centre]' multipliers`` by group, (n_groups, parameters).

        ``multipliers`` has the shape of `gradient_eta`. ``groups`` has an index for
        each row of ``data``, or is None for one group.
        """
        X = self.data.rows.X
        groups = None if groups is None else groups[self.rows].astype(np.intp)
        sums = np.zeros((n_groups, multipliers.shape[1], 1 + self.data.d))
        arguments = self.data.centre, np.ascontiguousarray(multipliers.T), groups, sums
        self.data.engine.get_backend(X).add_group_sums(
            X.kernel_input, *arguments, self.rows.start, self.rows.stop
        )
        return sums.reshape(n_groups, -1)

    def compute_row_hessians(self) -> Array:
        """Return each row's second derivatives, (rows, n_outputs, n_outputs)."""
        return self.data.family.compute_row_hessians(
            *self.get_family_arguments(), self.hessian_weight
        )


def whiten_rows(design: Array, root: Array) -> Array:
    """Return ``design`` times each output's block of ``root``.

    The shape is (rows, n_outputs, columns of root). If ``root`` is that of the
    parameters' covariance, `compute_outer_products` then gives the covariance of eta.
    """
    blocks = root.reshape(-1, design.shape[1], root.shape[1])
    return (design @ blocks).transpose(1, 0, 2)


def compute_outer_products(whitened: Array) -> Array:
    """Return ``whitened[i] @ whitened[i].T`` for each row i."""
    return np.einsum("iap,ibp->iab", whitened, whitened)


def reduce_rows(
    data: Dataset,
    theta: Array,
    function: Callable[[RowDerivatives], T],
    combine: Callable[[T, T], T],
    copies_rows: bool = False,
    result_size: int = 1,
) -> T:
    """Reduce ``function`` of each chunk's `RowDerivatives` at ``theta``, in order.

    ``copies_rows`` says that ``function`` makes a dense, whitened copy of its rows, and
    ``result_size`` how many numbers it returns. Both only set the chunk size.
    """

    def reduce_partition(partition: RandomAccessDataset) -> T:
        def task(start: int, stop: int) -> T:
            _, derivatives = partition.compute_chunk_derivatives(theta, start, stop)
            return function(
                RowDerivatives(
                    partition, slice(start, stop), derivatives[:-1].T, derivatives[-1]
                )
            )

        cost = 2 * partition.row_cost + copies_rows * theta.size**2 / 8
        return partition.engine.parallel_reduce(
            partition.rows.X, task, combine, cost, result_size, copies_rows=copies_rows
        )

    return data.map_reduce(reduce_partition, combine)


def map_rows(
    data: RandomAccessDataset,
    theta: Array,
    function: Callable[[RowDerivatives], Array],
    copies_rows: bool = False,
) -> Array:
    """As `reduce_rows`, but concatenate the results, which have an entry per row."""
    results = reduce_rows(
        data,
        theta,
        lambda derivatives: [function(derivatives)],
        list.__iadd__,
        copies_rows,
    )
    return np.concatenate(results)


def compute_weighted_mean(data: Dataset, grams: Array, fit_intercept: bool) -> Array:
    """Return X's mean under the weights of ``grams``, or without an intercept, 0."""
    sums = grams[:, 0].sum(axis=0)
    return data.centre + sums[1:] / (sums[0] or 1) * fit_intercept
