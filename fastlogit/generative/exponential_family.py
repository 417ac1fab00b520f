"""The estimates of a classifier whose column groups follow exponential families."""

from typing import Any

import numpy as np

from ..backends import codes
from ..datasets.engine import Engine
from ..datasets.moments import compute_column_ranges
from ..datasets.training_data import TrainingData
from ..design.basis import expand
from ..matrices import Array
from ..validation.vectors import as_shaped
from .column_groups import ColumnGroupBasis
from .distributions import Summary
from .sufficient_statistics import SufficientStatistics, compute_checked_moments


@np.errstate(all="ignore")
def compute_group_statistics(
    distribution: Any, rows: TrainingData, engine: Engine
) -> SufficientStatistics:
    """Check ``rows`` against the user's ``distribution``; return their statistics."""
    assert rows.classes is not None
    X, weight, names = rows.X, rows.weight, rows.names
    basis = ColumnGroupBasis(distribution, X, names)
    if basis.is_linear:  # one pass gives the moments and the ranges to check
        ranges = np.empty((3, X.shape[1])) if basis.is_bounded() else None
        moments = compute_checked_moments(rows, codes.DIAGONAL, engine, ranges)
        maxima = basis.check_support(X, names, engine, ranges)
    else:
        maxima = basis.check_support(X, names, engine)
        terms, term_names = expand(basis, X, names)
        expanded = rows._replace(X=terms, names=term_names)
        moments = compute_checked_moments(expanded, codes.DIAGONAL, engine)
    if weight is not None and not (weight.all() or np.isnan(maxima).all()):
        # Rows of zero weight must not affect the estimate.
        maxima = (
            compute_column_ranges(X, engine, weight > 0)[1]
            if weight.any()
            else np.nan * maxima
        )
    return SufficientStatistics(rows.classes, moments, basis, maxima)


def estimate_natural_parameters(
    statistics: SufficientStatistics,
) -> tuple[Array, Array]:
    """Return the natural parameters, (K, m), and each class's log partition, (K,).

    This fits the distributions of ``statistics.basis``. An unseen class gets zeros.
    """
    _, (weights, means, scatter, _), basis, maxima, _ = statistics
    assert basis is not None
    assert maxima is not None
    seen = slice(None) if weights.all() else weights > 0
    blocks, log_partitions = [], np.zeros(len(means))
    for group in basis.groups:
        distribution, index = group.distribution, group.index_terms(seen)
        variances = scatter[index] / weights[seen, None]
        maximum = maxima[group.columns].max()
        summary = Summary(weights[seen].copy(), means[index].copy(), variances, maximum)
        name = f"the estimate of {distribution!r}"
        natural = as_shaped(distribution.estimate(summary), name, variances.shape)
        blocks.append((index, natural))
        log_partitions[seen] += as_shaped(
            distribution.log_partition(natural),
            f"log_partition at {name}",
            (len(natural),),
        )
    return _assemble_blocks(blocks, means.shape), log_partitions


def _assemble_blocks(blocks: list[tuple[Any, Array]], shape: tuple[int, ...]) -> Array:
    """Return an array of ``shape`` from the (index, values) pairs ``blocks``.

    A single block that covers it in order is not copied.
    """
    index, values = blocks[0]
    if values.shape == shape and isinstance(index[1], slice):
        return values
    result = np.zeros(shape)
    for index, values in blocks:
        result[index] = values
    return result
