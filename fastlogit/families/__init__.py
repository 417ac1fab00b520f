"""What a solver needs to know about a distribution, beside its kernel."""

from .base import Family
from .binomial import Binomial
from .gamma import Gamma
from .gaussian import Gaussian
from .multinomial import Multinomial
from .poisson import Poisson
from .registry import FAMILIES, create_family, get_classifier_family

__all__ = [
    "FAMILIES",
    "Binomial",
    "Family",
    "Gamma",
    "Gaussian",
    "Multinomial",
    "Poisson",
    "create_family",
    "get_classifier_family",
]
