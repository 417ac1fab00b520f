"""Convert between a user's parameters and theta, the solvers' flat, centred vector."""

from typing import Any

import numpy as np

from ..datasets.dataset import Dataset
from ..families import Family
from ..matrices import Array
from ..solvers.objective import dot
from ..validation.vectors import as_offset, as_shaped


def to_output_offset(offset: Any, n: int, family: Family) -> Array | None:
    """Check ``offset``, given per score for ``n`` rows, and return it per output."""
    offsets = as_offset(offset, n, family.n_scores)
    return None if offsets is None else family.to_reference_coding(offsets.T).T


def stack_parameters(
    coef: Any, intercept: Any, n_scores: int, d: int, label_suffix: str = ""
) -> Array:
    """Check ``coef`` and ``intercept``, and return them as (n_scores, 1 + d).

    ``label_suffix`` follows their names in an error message.
    """
    if np.isscalar(intercept):
        intercept = np.full(n_scores, intercept)
    theta = np.empty((n_scores, 1 + d))
    theta[:, 1:] = as_shaped(
        coef, f"coef{label_suffix}", (n_scores, d)[n_scores == 1 :]
    )
    theta[:, 0] = as_shaped(intercept, f"intercept{label_suffix}", (n_scores,))
    return theta


def to_theta(data: Dataset, coef: Any, intercept: Any, label_suffix: str = "") -> Array:
    """Convert ``coef`` and ``intercept`` to the theta of ``data``."""
    theta = stack_parameters(
        coef, intercept, data.family.n_scores, data.d, label_suffix
    )
    theta[:, 0] += (theta[:, 1:] * data.centre).sum(axis=1)
    return data.family.to_reference_coding(theta).ravel()


def from_theta(data: Dataset, theta: Array) -> tuple[Array, Any]:
    """Convert ``theta`` of ``data`` to ``(coef, intercept)``."""
    if data.family.n_scores == 1:
        return theta[1:], float(theta[0]) - dot(theta[1:], data.centre)
    return from_symmetric_theta(
        data, data.family.to_symmetric_coding(theta.reshape(-1, 1 + data.d))
    )


def from_symmetric_theta(data: Dataset, symmetric_theta: Array) -> tuple[Array, Any]:
    """As `from_theta`, from ``symmetric_theta``, which has a row for each score."""
    if len(symmetric_theta) == 1:
        return from_theta(data, symmetric_theta[0])
    return split_parameters(symmetric_theta, data.centre)


def split_parameters(symmetric_theta: Array, centre: Array) -> tuple[Array, Array]:
    """Return ``(coef, intercept)`` for X from ``symmetric_theta`` for X - centre.

    Both keep an entry for each score. Several scores' intercepts sum to 0.
    """
    coef = symmetric_theta[:, 1:].copy()
    intercept = symmetric_theta[:, 0] - (coef * centre).sum(axis=1)
    return coef, intercept - intercept.mean() if len(coef) > 1 else intercept
