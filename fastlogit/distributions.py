"""Exponential-family densities for `ExponentialFamilyClassifier`.

A distribution describes a group of columns, with the density in class k

    log p(x) = log_base(x) + natural[k] @ statistic(x) - log_partition(natural)[k]

Subclass `Distribution` to add one.
"""

from .generative.distributions import (
    Bernoulli,
    Binomial,
    Dirichlet,
    Distribution,
    Exponential,
    Gamma,
    Gaussian,
    Multinomial,
    Poisson,
    Summary,
    Support,
)

__all__ = [
    "Bernoulli",
    "Binomial",
    "Dirichlet",
    "Distribution",
    "Exponential",
    "Gamma",
    "Gaussian",
    "Multinomial",
    "Poisson",
    "Summary",
    "Support",
]
