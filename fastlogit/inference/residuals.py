"""Residuals, by the definitions of R's ``residuals.glm``."""

from collections.abc import Callable

import numpy as np
from scipy import special

from ..datasets.in_memory import InMemoryDataset
from ..datasets.influence import map_rows
from ..matrices import Array
from .likelihood import compute_pearson_squares

RESIDUAL_KINDS = ("deviance", "pearson", "response", "working")


def _scale(multiplier: Array, values: Array) -> Array:
    """Return ``multiplier * values``, where 0 times an overflow is 0."""
    return np.where(multiplier == 0, 0, multiplier * values)


def _compute_mills_ratio(z: Array) -> Array:
    """Return P(Z > z) over the density at ``z``, for a standard normal Z."""
    return special.erfcx(z / np.sqrt(2)) * np.sqrt(np.pi / 2)


#: (y - mu) / (dmu / deta) by link, in forms that hold where both terms underflow.
_WORKING_RESIDUALS: dict[str, Callable[[Array, Array], Array]] = {
    "log": lambda y, eta: _scale(y, np.exp(-eta)) - 1,
    "logit": lambda y, eta: (
        _scale(y, 1 + np.exp(-eta)) - _scale(1 - y, 1 + np.exp(eta))
    ),
    "probit": lambda y, eta: (
        _scale(y, _compute_mills_ratio(eta)) - _scale(1 - y, _compute_mills_ratio(-eta))
    ),
    "cloglog": lambda y, eta: (
        _scale(y, np.exp(-eta)) - _scale(1 - y, special.exprel(np.exp(eta)))
    ),
}


def compute_residuals(
    kind: str, data: InMemoryDataset, theta: Array, eta: Array
) -> Array:
    """Return the residuals ``kind`` of ``data`` at ``theta``, whose scores are ``eta``.

    With several scores per row, ``kind`` cannot be ``"working"``.
    """
    y, family, is_multinomial = (
        data.rows.y.astype(np.float64),
        data.family,
        eta.ndim == 2,
    )
    weight = np.ones(data.n) if data.rows.weight is None else data.rows.weight
    if is_multinomial:
        mean = special.softmax(eta, axis=1)
        errors = (y[:, None] == np.arange(eta.shape[1])) - mean
    else:
        errors = y - family.compute_mean(eta)
    if kind == "response":
        return errors
    if kind == "deviance":
        deviances = weight * np.maximum(family.compute_unit_deviances(y, eta), 0)
        magnitudes = np.sqrt(deviances)
        return magnitudes if is_multinomial else np.copysign(magnitudes, errors)
    if is_multinomial:
        return errors * np.sqrt(weight[:, None] / np.maximum(mean, 1e-300))
    if kind == "pearson":
        squares = map_rows(
            data.with_expected_information(), theta, compute_pearson_squares
        )
        return np.copysign(np.sqrt(squares), errors)
    if not family.is_custom and family.link in _WORKING_RESIDUALS:
        return _WORKING_RESIDUALS[family.link](y, eta)
    unweighted = InMemoryDataset(
        data.rows.with_weights(None),
        family.with_expected_information(),
        data.engine,
        data.centre,
    )
    return map_rows(
        unweighted, theta, lambda t: -t.gradient_eta[:, 0] / t.hessian_weight
    )
