"""Link functions. SciPy is imported lazily, so that `fit_glm` does not load it."""

import math
from collections.abc import Callable
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from ..matrices import Array


class Link(NamedTuple):
    """A link function and its inverse."""

    to_eta: Callable[[float], float]  # of a single mean
    to_mean: Callable[[Array], Array]
    ratio_name: str = ""  # the usual name of exp(coefficient)


def _expit(eta: Array) -> Array:
    from scipy.special import expit

    return expit(eta)


def _normal_cdf(eta: Array) -> Array:
    from scipy.special import ndtr

    return ndtr(eta)


LINKS = {
    "identity": Link(float, np.asarray),
    "log": Link(math.log, np.exp, "rate ratio"),
    "inverse": Link(lambda mu: 1 / mu, np.reciprocal),
    "logit": Link(lambda p: math.log(p) - math.log1p(-p), _expit, "odds ratio"),
    "probit": Link(NormalDist().inv_cdf, _normal_cdf),
    "cloglog": Link(
        lambda p: math.log(-math.log1p(-p)),
        lambda eta: -np.expm1(-np.exp(np.minimum(eta, 50))),
        "hazard ratio",
    ),
}
