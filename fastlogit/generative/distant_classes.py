"""Keep the log odds between near classes accurate when other classes are far away.

A Gaussian score that is expanded about a centre D standard deviations from its class
has terms of size D^2, so its rounding error is 1e-16 D^2. A sentinel value such as
999999999 in one class makes that larger than the log odds between the others.
"""

import numpy as np
from scipy.spatial.distance import cdist

from ..matrices import Array

# In standard deviations. The square of a larger distance loses 6 digits.
MAX_CENTRE_DISTANCE = 1000


def choose_reference_class(standardised_means: Array) -> int:
    """Return the index of the row of ``standardised_means`` to use as the centre.

    It is 0, unless that class is far from the two classes nearest to each other.
    """
    differences = standardised_means - standardised_means[0]
    is_far = np.einsum("kj,kj->k", differences, differences) > MAX_CENTRE_DISTANCE**2
    if not is_far.any():
        return 0
    distances = cdist(standardised_means, standardised_means)
    np.fill_diagonal(distances, np.inf)
    nearest = int(distances.min(axis=1).argmin())
    return nearest if is_far[nearest] else 0


def find_local_references(coef: Array, means: Array, is_seen: Array) -> Array | None:
    """Return for each class of an LDA a near class to centre its rows' scores on.

    The entry is -1 where the centre of ``coef`` is adequate; None means all are.
    """
    if len(coef) < 4:  # at most one group of near classes, and the centre is in it
        return None
    references, seen = np.full(len(coef), -1), np.flatnonzero(is_seen)
    coef, means = coef[seen], means[seen]
    # coef = P (means - centre), so these products are squared Mahalanobis distances.
    central = np.abs(coef).sum(axis=1).argmin()
    squares = np.einsum("kj,kj->k", coef - coef[central], means - means[central])
    for k in np.flatnonzero(squares > MAX_CENTRE_DISTANCE**2):
        squares = np.einsum("kj,kj->k", coef - coef[k], means - means[k])
        if len(near := seen[squares <= MAX_CENTRE_DISTANCE**2]) > 1:
            references[seen[k]] = near[0]
    return references if references.max() >= 0 else None


def recentre_linear_form(
    coef: Array, means: Array, log_priors: Array, reference: int
) -> tuple[Array, Array]:
    """Return an LDA's (coef, intercept) as log odds against the class ``reference``."""
    coef = coef - coef[reference]
    midpoints = (means + means[reference]) / 2
    return coef, log_priors - np.einsum("kj,kj->k", coef, midpoints)
