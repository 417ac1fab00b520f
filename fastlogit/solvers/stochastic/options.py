"""The settings of SGD: those of a model, and those of one pass."""

from typing import NamedTuple

from ...backends import linalg


class SGDOptions(NamedTuple):
    """An online estimator's validated parameters."""

    learning_rate: float  # 0 selects the automatic rate, the inverse of the curvature
    batch_size: float  # 0 selects the automatic size, and infinity all the rows
    alpha: float  # the strength of the ridge penalty
    fit_intercept: bool


class EpochSchedule(NamedTuple):
    """The settings of one pass. The defaults are those of ``partial_fit``.

    Attributes
    ----------
    penalty_fraction : float
        The fraction of the penalty that a unit of row weight carries. 0 means 1 / the
        total weight so far, for a stream of unknown length.
    rate_multiplier : float
        Multiplies the automatic learning rate. 0 selects the default for a stream.
    updates_curvature : bool
        Whether the pass adds its rows to the curvature estimate.
    hessian_factor : Cholesky, optional
        A factor of the Hessian over all the scores, which replaces that estimate.
    """

    penalty_fraction: float = 0.0
    rate_multiplier: float = 0.0
    updates_curvature: bool = True
    hessian_factor: linalg.Cholesky | None = None
