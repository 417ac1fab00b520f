"""The penalties of a path: those given, or a grid derived from the data."""

from typing import Any

import numpy as np

from ..datasets.in_memory import InMemoryDataset
from ..matrices import Array, SplitMatrix
from ..solvers.proximal.null_fit import PathStart
from ..validation import settings
from ..validation.numbers import as_numbers

MAX_ALPHAS = 100_000


def check_alphas(alphas: Any, default: int, name: str = "alphas") -> Array | int:
    """Return ``alphas`` as an array of penalties, or as the number to derive.

    None means ``default`` of them. ``name`` is the argument's name in error messages.
    """
    if alphas is None or isinstance(alphas, int | np.integer):
        count = settings.check_count(default if alphas is None else alphas, name)
        if count > MAX_ALPHAS:
            raise ValueError(f"{name} is {count:,}; the limit is {MAX_ALPHAS:,}")
        return count
    values = np.array(as_numbers(alphas, name), np.float64)
    if (
        values.ndim != 1
        or not len(values)
        or not 0 <= values.min() <= values.max() < np.inf
    ):
        raise ValueError(
            f"{name} must be a count, or a list of finite numbers of at least 0, "
            f"not {alphas!r}"
        )
    return values


def derive_alpha_grid(
    data: InMemoryDataset, start: PathStart, count: int, min_ratio: Any
) -> Array:
    """Return ``count`` geometrically decreasing penalties for ``data``.

    The first leaves almost nothing beyond ``start``. The last is ``min_ratio`` times
    the first; by default it is lower where some columns have much smaller units than
    the others.
    """
    l1, l2 = start.penalty.l1[1:], start.penalty.l2[1:]
    has_l1 = start.penalty.has_l1[1:]
    theta = data.family.to_reference_coding(start.solution.theta).ravel()
    sums, squares = data.compute_hessian_diagonal(theta).mean(axis=1)
    weight_sum, n = sums[0], data.n_active_rows  # the sum of the Hessian weights
    variances = np.maximum(squares / weight_sum - (sums / weight_sum) ** 2, 0)[1:]
    magnitudes = _estimate_column_magnitudes(data, variances)
    l2_scale = _compute_low_quantile(np.where(l2 > 0, magnitudes**2 / l2, 0), n)
    if has_l1.any():
        max_alpha = float(start.entry_alphas.max()) or 1.0
        l1_scales = np.where(has_l1, magnitudes / l1, 0)
        scale_ratio = _compute_low_quantile(l1_scales, n)
        scale_ratio /= l1_scales[start.entry_alphas.argmax()]
        l1_fraction, l2_fraction = (1e-4, 1e-3) if n > data.d else (1e-2, 0.03)
        ratio = l1_fraction * (scale_ratio if scale_ratio < 0.1 else 1)
        if l2.any():  # the ridge must become negligible too, in any units of y
            ratio = min(ratio, l2_fraction * (weight_sum * l2_scale) / max_alpha)
    else:
        information = np.where(l2 > 0, variances / l2, 0) * weight_sum
        per_row = information.sum() / data.total_weight
        max_alpha = 10 * max(information.max(), 4 * per_row) or 1.0
        mean_weight = weight_sum / data.total_weight
        ratio = min(0.1 * mean_weight * l2_scale / max_alpha, 1e-4)
    if min_ratio is not None:
        ratio = settings.check_number(min_ratio, "alpha_min_ratio", positive=True)
        settings.check_fraction(ratio, "alpha_min_ratio")
    return max_alpha * np.geomspace(1, ratio if ratio > 0 else 1e-4, count)


def _compute_low_quantile(values: Array, max_count: int) -> float:
    """Return the 10% quantile of the ``max_count`` largest positive ``values``.

    Callers pass the row count, since as many columns as rows already fit exactly.
    """
    positive = np.sort(values[values > 0])[-max_count:]
    return np.quantile(positive, 0.1, method="lower") if len(positive) else np.nan


def _estimate_column_magnitudes(data: InMemoryDataset, variances: Array) -> Array:
    """Return the root of a dense column's ``variances``, or its mean |nonzero|."""
    magnitudes, X = np.sqrt(variances), data.rows.X
    if not isinstance(X, SplitMatrix):
        return magnitudes
    mean_magnitudes = np.ones(data.d)
    if X.values is not None:
        sampled = slice(None, None, 1 + len(X.indices) // 200_000)
        sums = np.bincount(X.indices[sampled], np.abs(X.values[sampled]), data.d)
        counts = np.bincount(X.indices[sampled], None, data.d)
        mean_magnitudes = np.where(sums > 0, sums / np.maximum(counts, 1), 0)
    mean_magnitudes[X.column_indices] = magnitudes[X.column_indices]
    return np.where(
        mean_magnitudes > 0,
        mean_magnitudes,
        _compute_low_quantile(mean_magnitudes, data.d),
    )
