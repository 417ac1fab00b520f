"""Hypothesis tests, and the critical values of confidence intervals.

``df`` and ``df_resid`` are residual degrees of freedom. Infinity selects the normal or
chi-square distribution in place of t or F.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy import special

from ..matrices import Array
from .covariance import Covariance
from .likelihood import Likelihood

MIN_SINGULAR_RATIO = 1e-7  # below it, the contrasts are linearly dependent


class HypothesisTest(NamedTuple):
    """A chi-square test, or with an estimated dispersion or a design, an F test."""

    statistic: float
    df: int
    p_value: float
    df_resid: float | None = None  # of an F test


def compute_critical_value(level: Any, df: float) -> float:
    """Return the half-width of an interval at ``level``, in standard errors."""
    if not (isinstance(level, float | np.floating) and 0 < level < 1):
        raise ValueError(f"level must be between 0 and 1, such as 0.95, not {level!r}")
    tail = (1 - level) / 2
    return float(-special.ndtri(tail) if df == np.inf else -special.stdtrit(df, tail))


def compute_p_values(z: Array, df: float) -> Array:
    """Return the two-sided p-values of the z or t statistics ``z``."""
    return 2 * (
        special.ndtr(-np.abs(z)) if df == np.inf else special.stdtr(df, -np.abs(z))
    )


def _make_test(chi_square: float, df: int, df_resid: float) -> HypothesisTest:
    """Return the test of ``chi_square`` on ``df`` degrees of freedom, or its F form."""
    if df_resid == np.inf:
        return HypothesisTest(chi_square, df, float(special.chdtrc(df, chi_square)))
    ratio = chi_square / df
    return HypothesisTest(
        ratio, df, float(special.fdtrc(df, df_resid, ratio)), df_resid
    )


def run_wald_test(
    contrasts: Array, differences: Array, covariance: Covariance, df_resid: float
) -> HypothesisTest:
    """Test that ``differences``, the estimates of ``contrasts`` less a value, are 0.

    The statistic is NaN if some combination of them has no positive variance.
    """
    bread, df = contrasts @ covariance.bread, len(contrasts)
    scale = np.hypot.reduce(bread, axis=1, initial=0)
    scale[scale == 0] = 1
    left_vectors, singular_values, _ = np.linalg.svd(bread / scale[:, None], False)
    if (
        len(singular_values) < df
        or not singular_values[-1] > MIN_SINGULAR_RATIO * singular_values[0]
        or (len(covariance.cluster_counts) == 1 and df > df_resid)
    ):
        raise ValueError(
            "the hypotheses have a singular covariance: some are linearly dependent, "
            "or there are no more clusters than hypotheses"
        )
    whitening = (left_vectors / singular_values).T / scale
    root = whitening @ (contrasts @ covariance.root)
    signed_root = root if covariance.signs is None else root * covariance.signs
    variances, directions = np.linalg.eigh(signed_root @ root.T)
    errors = covariance.compute_contrast_errors(contrasts.__matmul__)
    if not variances[0] > covariance.zero_threshold or np.isnan(errors).any():
        return _make_test(np.nan, df, df_resid)
    components = whitening @ differences @ directions
    return _make_test(float((components**2 / variances).sum()), df, df_resid)


def run_likelihood_ratio_test(small: Likelihood, large: Likelihood) -> HypothesisTest:
    """Compare the fit ``small`` with ``large``, in which it is nested."""
    chi_square = (small.deviance - large.deviance) / large.dispersion
    if small.rank == large.rank or not chi_square > -1e-5:
        raise ValueError(
            "the models are not nested: one must add parameters and fit no worse"
        )
    return _make_test(max(chi_square, 0.0), large.rank - small.rank, large.reference_df)
