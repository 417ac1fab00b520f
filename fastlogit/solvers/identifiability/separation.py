"""Tell a likelihood that has no maximum from one whose maximum is merely far away.

Where the gradient has vanished, the rows that are not fitted perfectly may determine
every parameter. Then the maximum exists, and the other rows are outliers on the right
side. Otherwise the parameters that they leave undetermined are separated: those are
the support of the null space of their Hessian.
"""

import numpy as np

from ...matrices import Array
from .. import tuning
from ..hessian.exact import Factor
from ..hessian.operator import Hessian
from ..objective import Objective


def can_be_separated(objective: Objective) -> bool:
    """Return whether ``objective`` has columns that could lack a finite estimate."""
    return objective.data.family.can_separate and not objective.ridge[1:].all()


def find_null_vector(hessian: Hessian, factor: Factor) -> Array | None:
    """Return a random null vector of ``hessian`` by its ``factor``, if there is one.

    An entry that is within its rounding error is set to 0.
    """
    if not factor.dropped.any():
        return None
    scale = 1 / np.sqrt(np.where(factor.diagonal > 0, factor.diagonal, 1))
    vector = scale * factor.dropped * np.random.default_rng(0).uniform(1, 2, len(scale))
    for _ in range(3):  # iterative refinement; the last correction is the error
        correction = factor.solve(hessian.multiply(vector))
        vector -= correction
    threshold = np.maximum(
        tuning.NULL_VECTOR_THRESHOLD * scale, tuning.NOISE_MARGIN * np.abs(correction)
    )
    return vector * ((np.abs(vector) > threshold) | factor.dropped)


def find_separated_parameters(
    objective: Objective, null_vector: Array | None
) -> Array | None:
    """Return the mask of the parameters that ``null_vector`` changes, or None.

    ``null_vector`` is that of the Hessian without saturated rows. The intercept in the
    mask is the one at X = 0, so it is unchanged if its terms cancel there.
    """
    if null_vector is None:
        return None
    direction = null_vector.reshape(objective.shape)
    separated = (direction != 0) & (objective.ridge == 0)
    terms = direction * np.append(1, -objective.data.centre)
    separated[:, 0] = np.abs(terms.sum(axis=1)) > (
        tuning.NULL_VECTOR_THRESHOLD * np.abs(terms).sum(axis=1)
    )
    return separated.ravel() if separated[:, 1:].any() else None
