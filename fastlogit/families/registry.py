"""The built-in families, by the names that ``family=`` takes."""

from .base import Family
from .binomial import Binomial
from .gamma import Gamma
from .gaussian import Gaussian
from .multinomial import Multinomial
from .poisson import Poisson

#: The multinomial is not listed, as it needs the number of classes.
FAMILIES: dict[str, type[Family]] = {
    "gaussian": Gaussian,
    "binomial": Binomial,
    "poisson": Poisson,
    "gamma": Gamma,
    "quasibinomial": Binomial,
    "quasipoisson": Poisson,
}

_BINARY = Binomial()


def create_family(name: str, link: str | None = None) -> Family:
    """Return the family ``name`` of `FAMILIES` with ``link``, by default its first."""
    return FAMILIES[name](link, name.startswith("quasi"))


def get_classifier_family(n_classes: int) -> Family:
    """Return the logit family for ``n_classes``; two classes have a single score."""
    return _BINARY if n_classes == 2 else Multinomial(n_classes)
