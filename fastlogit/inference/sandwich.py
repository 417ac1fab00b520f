"""The meat of a sandwich covariance: the sum of the whitened scores' outer products."""

from collections.abc import Callable
from functools import partial
from itertools import combinations
from operator import add, iadd
from typing import NamedTuple, TypeVar

import numpy as np

from ..datasets.dataset import Dataset
from ..datasets.engine import Engine
from ..datasets.groups import CellSums, append_cell_sums, merge_cell_sums, sum_by_group
from ..datasets.in_memory import InMemoryDataset, compute_weighted_gram
from ..datasets.influence import RowDerivatives, map_rows, reduce_rows, whiten_rows
from ..datasets.partitioned import PartitionedDataset
from ..datasets.training_data import TrainingData
from ..matrices import Array
from .likelihood import Likelihood
from .weights import counts_rows

T = TypeVar("T")


class Bread(NamedTuple):
    """The factor of the inverse information that whitens the scores."""

    root: Array  # of the inverse information
    mean: Array  # of X, under the information's weights
    well_conditioned: bool  # so that scores may be squared before they are whitened


class Meat(NamedTuple):
    """The whitened meat, and the fields of `Covariance` that describe its design."""

    matrix: Array
    df: float | None
    cluster_counts: tuple[int, ...] = ()
    n_strata: int = 0


class RowOptions(NamedTuple):
    """How the scores of independent rows enter the meat."""

    counts_copies: bool  # whether a sample weight is a number of independent copies
    #: For HC3, the dispersion, which stands in where a row's leverage is 1.
    hc3_dispersion: float | None = None
    is_sampled: bool = False  # whether the weights are sampling weights
    #: The sorted labels of the strata, and a factor for the rows of each.
    stratum_factors: tuple[Array, Array] | None = None


def compute_meat(
    kind: str,
    training_data: TrainingData,
    data: Dataset,
    theta: Array,
    bread: Bread,
    likelihood: Likelihood,
) -> Meat:
    """Return the meat of the sandwich ``kind`` for ``data`` at ``theta``."""
    n, groups = likelihood.n_observations, training_data.groups
    if groups is None:
        is_sampled = likelihood.weight_type == "sampling"
        options = RowOptions(
            not counts_rows(likelihood.weight_type),
            likelihood.dispersion if kind == "HC3" else None,
            is_sampled,
        )
        function = partial(_compute_row_meat, theta, bread, options)
        meat = _reduce_partitions(training_data, data, function, add)
        if kind == "HC1" and likelihood.df_resid > 0:
            meat *= n / likelihood.df_resid
        elif kind == "sampling" and n > 1:
            meat *= n / (n - 1)
        return Meat(meat, likelihood.df_resid if is_sampled else None)

    cells = sum_cell_scores(training_data, data, theta)
    if not groups.has_strata:
        return _compute_cluster_meat(cells, bread, data.engine)
    if groups.n_cluster_columns:
        return _compute_stratified_cluster_meat(cells, bread, data.engine)

    # Within each stratum, sum((s - mean)^2) = sum(s^2) - sum(s)^2 / count.
    counts, n_strata = cells.row_counts, len(cells.sums)
    factors = _compute_stratum_factors(cells.labels[0], counts, "row")
    options = RowOptions(False, stratum_factors=(cells.labels[0], factors))
    function = partial(_compute_row_meat, theta, bread, options)
    meat = _reduce_partitions(training_data, data, function, add)
    meat -= _sum_outer_products(cells.sums, factors / counts, bread, data.engine)
    return Meat(meat, likelihood.df_resid - n_strata + 1, (), n_strata)


def sum_cell_scores(
    training_data: TrainingData,
    data: Dataset,
    theta: Array,
    compute_gradients: Callable[[RowDerivatives], Array] | None = None,
) -> CellSums:
    """Return each cell's summed scores at ``theta``, or for ``compute_gradients``."""
    function = partial(_sum_partition_cells, theta, compute_gradients)
    blocks = _reduce_partitions(training_data, data, function, append_cell_sums)
    return merge_cell_sums(blocks)


def _reduce_partitions(
    training_data: TrainingData,
    data: Dataset,
    function: Callable[[TrainingData, InMemoryDataset], T],
    combine: Callable[[T, T], T],
) -> T:
    """Reduce ``function`` of each partition's rows and dataset with ``combine``."""
    if isinstance(data, InMemoryDataset):
        return function(training_data, data)
    assert isinstance(data, PartitionedDataset)
    binding = data.binding
    return training_data.map_reduce(
        lambda partition: function(partition, binding.create_dataset(partition)),
        combine,
    )


def _compute_row_meat(
    theta: Array,
    bread: Bread,
    options: RowOptions,
    training_data: TrainingData,
    data: InMemoryDataset,
) -> Array:
    """Return the whitened meat of the independent rows of one partition."""
    weights, use_hc3 = (
        training_data.frequency_weights,
        options.hc3_dispersion is not None,
    )
    factors = None  # of each row's squared score
    if options.counts_copies and weights is not None:
        factors = (weights > 0) / np.where(weights > 0, weights, 1).astype(np.float64)
    elif options.stratum_factors is not None:
        assert training_data.groups is not None
        (labels,), cell_indices, _ = training_data.groups
        all_labels, stratum_factors = options.stratum_factors
        # A stratum without weight is absent from all_labels, and its scores are 0.
        strata = np.searchsorted(all_labels, labels)
        factors = stratum_factors.take(strata, mode="clip")[cell_indices]

    def compute_gradients(terms: RowDerivatives) -> Array:
        """Return each row's gradient in eta, adjusted for its leverage under HC3."""
        if options.hc3_dispersion is None:
            return terms.gradient_eta
        inverse_counts = np.ones(len(terms.gradient_eta))
        variances = options.hc3_dispersion * terms.hessian_weight
        if factors is not None:
            inverse_counts = factors[terms.rows]
        if weights is not None and (options.counts_copies or options.is_sampled):
            variances *= weights[terms.rows]
        Q = terms.compute_eta_covariances(bread.root, bread.mean)
        return _adjust_for_leverage(terms, inverse_counts, Q, variances)

    def sum_whitened_squares(terms: RowDerivatives) -> Array:
        gradients = compute_gradients(terms)
        if factors is not None:
            gradients = gradients * np.sqrt(factors[terms.rows])[:, None]
        rows = whiten_rows(terms.build_design_rows(), bread.root)
        scores = np.einsum("ia,iap->ip", gradients, rows)
        return scores.T @ scores

    if data.family.n_outputs > 1 or not bread.well_conditioned:
        return reduce_rows(data, theta, sum_whitened_squares, iadd, copies_rows=True)
    squares = map_rows(
        data, theta, lambda terms: compute_gradients(terms)[:, 0] ** 2, use_hc3
    )
    if factors is not None:
        squares *= factors
    gram = compute_weighted_gram(data.rows.X, squares, data.engine, data.centre)
    return bread.root.T @ gram @ bread.root


def _sum_partition_cells(
    theta: Array,
    compute_gradients: Callable[[RowDerivatives], Array] | None,
    training_data: TrainingData,
    data: InMemoryDataset,
) -> list[CellSums]:
    """Return the summed scores of each cell that has weight in one partition."""
    assert training_data.groups is not None
    (labels, cell_indices, _), weight = training_data.groups, data.rows.weight
    n_cells = len(labels[0])

    def sum_scores(terms: RowDerivatives) -> Array:
        gradients = (
            compute_gradients(terms) if compute_gradients else terms.gradient_eta
        )
        return terms.sum_scores(gradients, cell_indices, n_cells)

    sums = reduce_rows(
        data,
        theta,
        sum_scores,
        iadd,
        copies_rows=bool(compute_gradients),
        result_size=n_cells * theta.size,
    )
    counts = np.bincount(cell_indices, None if weight is None else weight > 0)
    if not counts.all():
        active = np.flatnonzero(counts)
        labels = tuple(column[active] for column in labels)
        counts, sums = counts[active], sums[active]
    return [CellSums(labels, counts, sums)]


def _sum_outer_products(
    scores: Array, factors: Array | None, bread: Bread, engine: Engine
) -> Array:
    """Return the sum of ``factors`` times the whitened ``scores``' outer products."""
    if bread.well_conditioned:
        gram = compute_weighted_gram(scores, factors, engine)[1:, 1:]
        return bread.root.T @ gram @ bread.root
    return compute_weighted_gram(scores @ bread.root, factors, engine)[1:, 1:]


def _compute_cluster_meat(cells: CellSums, bread: Bread, engine: Engine) -> Meat:
    """Return the meat for one or more columns of clusters.

    By inclusion and exclusion, it has a term for the intersection of each subset of the
    columns, with that intersection's own G / (G - 1), as in R's ``vcovCL``.
    """
    n_columns, counts = len(cells.labels), []
    meat = np.zeros_like(bread.root)
    for size in range(1, n_columns + 1):
        for subset in combinations(range(n_columns), size):
            sums = cells.sums if size == n_columns else cells.aggregate(subset).sums
            counts.append(count := len(sums))
            if count < 2:
                raise ValueError(
                    "clusters must have at least 2 different values among rows with "
                    "weight" + f", but its column {subset[0]} has 1" * (n_columns > 1)
                )
            factor = (-1) ** (size + 1) * count / (count - 1)
            meat += factor * _sum_outer_products(sums, None, bread, engine)
    return Meat(meat, min(counts) - 1, tuple(counts[:n_columns]))


def _compute_stratified_cluster_meat(
    cells: CellSums, bread: Bread, engine: Engine
) -> Meat:
    """Return the meat for clusters that were sampled within each stratum."""
    labels, strata, counts = np.unique(
        cells.labels[0], return_inverse=True, return_counts=True
    )
    factors = _compute_stratum_factors(labels, counts, "cluster")
    means = sum_by_group(cells.sums, strata) / counts[:, None]
    deviations = cells.sums - means[strata]
    meat = _sum_outer_products(deviations, factors[strata], bread, engine)
    return Meat(meat, len(strata) - len(labels), (len(strata),), len(labels))


def _compute_stratum_factors(labels: Array, counts: Array, unit: str) -> Array:
    """Return n / (n - 1) for the strata ``labels``, with ``counts`` of a ``unit``."""
    if counts.min() < 2:
        raise ValueError(
            f"strata has the value {labels.tolist()[counts.argmin()]!r} in only one "
            f"{unit} with weight, which gives that stratum no variance; merge it with "
            "a similar stratum"
        )
    return counts / (counts - 1)


def _adjust_for_leverage(
    terms: RowDerivatives, inverse_counts: Array, Q: Array, variances: Array
) -> Array:
    """Return the gradients of ``terms`` divided by 1 - leverage, as HC3 requires.

    ``Q`` is the variance of each row's eta. At a leverage of 1, the result is the
    root of ``variances``, which are those of the gradients under the model.
    """
    if Q.shape[1] == 1:
        complement = 1 - inverse_counts * terms.hessian_weight * Q[:, 0, 0]
        expected = np.sqrt(variances)
        return np.where(
            complement > 1e-10, terms.gradient_eta[:, 0] / complement, expected
        )[:, None]
    complement = (
        np.eye(Q.shape[1])
        - inverse_counts[:, None, None] * terms.compute_row_hessians() @ Q
    )
    return (np.linalg.pinv(complement, 1e-10) @ terms.gradient_eta[:, :, None])[:, :, 0]
