"""The sufficient statistics of a generative fit, which merge exactly across rows."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ..backends import codes
from ..datasets.engine import Engine
from ..datasets.moments import Moments, compute_class_moments, merge_moments
from ..datasets.training_data import TrainingData
from ..matrices import Array
from ..validation.labels import merge_classes, scatter_rows
from ..validation.matrix import raise_for_non_finite_result
from .column_groups import ColumnGroupBasis


@np.errstate(all="ignore")
def compute_checked_moments(
    rows: TrainingData, form: int, engine: Engine, ranges: Array | None = None
) -> Moments:
    """Call `compute_class_moments`, and raise ValueError if that is not finite."""
    assert rows.classes is not None
    moments = compute_class_moments(rows, len(rows.classes), form, engine, ranges)
    squares = np.einsum("ki,ki->", moments.means, moments.means)
    if not np.isfinite(moments.scatter.sum() + squares):
        raise_for_non_finite_result(rows.X, rows.names)
    return moments


#: `TrainingData.map_reduce`, or that of a `PartitionReader`.
MapReduce = Callable[[Callable[[TrainingData], Any], Callable[[Any, Any], Any]], Any]


class SufficientStatistics(NamedTuple):
    """All that a generative model's estimate needs to know about some rows."""

    classes: Array
    moments: Moments
    # For exponential families: the basis whose terms have those moments.
    basis: ColumnGroupBasis | None = None
    column_maxima: Array | None = None
    # For a full covariance that is nearly singular: the fields of a `ResidualScatter`.
    residuals: tuple[Array, ...] | None = None

    def merge_with(self, later: "SufficientStatistics") -> "SufficientStatistics":
        """Return the statistics of these rows and those of ``later`` together."""
        own_moments, later_moments = (
            self.moments.to_pooled(),
            later.moments.to_pooled(),
        )
        if own_moments.form != later_moments.form:
            raise ValueError(
                "covariance has changed since the last call; use fit to start again"
            )
        if (
            self.basis
            and later.basis
            and self.basis.get_layout() != later.basis.get_layout()
        ):
            raise ValueError(
                "distribution has changed since the last call; use fit to start again"
            )
        classes, own_indices, later_indices = merge_classes(self.classes, later.classes)
        moments = merge_moments(
            _map_class_arrays(
                own_moments, lambda v: scatter_rows(v, own_indices, len(classes))
            ),
            _map_class_arrays(
                later_moments, lambda v: scatter_rows(v, later_indices, len(classes))
            ),
        )
        if self.column_maxima is None or later.column_maxima is None:
            return SufficientStatistics(classes, moments)
        return SufficientStatistics(
            classes,
            moments,
            later.basis,
            np.fmax(self.column_maxima, later.column_maxima),
        )

    def select_classes(self, mask: Array) -> "SufficientStatistics":
        """Return the statistics of the classes in ``mask``."""
        moments = _map_class_arrays(self.moments, lambda v: v[mask])
        return self._replace(classes=self.classes[mask], moments=moments)


def _map_class_arrays(moments: Moments, function: Callable[[Array], Array]) -> Moments:
    """Apply ``function`` to each array of ``moments`` that has a row per class."""
    weights, means, scatter, form = moments
    scatter = scatter if form in (codes.POOLED, codes.FACTORED) else function(scatter)
    return Moments(function(weights), function(means), scatter, form)


class FitInput(NamedTuple):
    """What a generative model's parameters are estimated from."""

    statistics: SufficientStatistics  # of all the rows so far
    log_priors: Array
    map_reduce: MapReduce  # over the rows of the current call
    engine: Engine  # for one partition of those rows
    earlier_statistics: SufficientStatistics | None  # of the rows before that call
