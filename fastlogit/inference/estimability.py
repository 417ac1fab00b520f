"""Decide which linear functions of the parameters the data determine.

A contrast c is estimable if it is orthogonal to the null space of the information H.
One random null vector v shows that with probability 1. If v is null only to within
rounding, an estimable c has ``|c'v| <= sqrt(c'H^-1 c) sqrt(v'Hv)``, by Cauchy-Schwarz,
which gives a tolerance that does not depend on any units.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..backends import codes
from ..datasets.engine import MAX_COPIED_VALUES, Engine
from ..datasets.prediction import predict_linear
from ..matrices import Array, DesignMatrix
from ..solvers.hessian.exact import ExactFactor
from ..solvers.hessian.operator import Hessian

TOLERANCE_MARGIN = 100  # multiplies that bound
MIN_RELATIVE_RESIDUAL = 1e-10  # the least sqrt(v'Hv), relative to the terms of X v
MAX_REFINEMENT_PASSES = 3
FLOAT32_ROUNDING = 2.0**-22  # of a new row's values, with a margin


class NullVector(NamedTuple):
    """A random null vector, scaled so that c is estimable if ``|c'v| <= |c' root|``."""

    vector: Array  # (parameters, 1)
    root: Array  # of the generalised inverse of the information

    def transform(self, function: Callable[[Array], Array]) -> "NullVector":
        """Apply ``function``, a linear map of the parameters, to both arrays."""
        return NullVector(function(self.vector), function(self.root))

    def find_estimable(
        self, multiply: Callable[[Array], Array], slack: Array | float = 0.0
    ) -> Array:
        """Return which contrasts are estimable; ``multiply(A)`` is contrasts @ A.

        ``slack`` is added to the tolerance, for contrasts that have been rounded.
        """
        tolerance = slack + np.hypot.reduce(multiply(self.root), axis=-1, initial=0)
        return np.abs(multiply(self.vector)[..., 0]) <= tolerance


def compute_null_vector(
    hessian: Hessian, factor: ExactFactor, absent: Array
) -> NullVector | None:
    """Return a null vector of ``hessian``, or None if it has full rank.

    ``factor`` is that of the parameters outside the mask ``absent``.
    """
    is_free = (absent | factor.dropped) & ~hessian.fixed
    if not np.count_nonzero(is_free):
        return None
    diagonal = np.where(factor.diagonal > 0, factor.diagonal, factor.diagonal[0] or 1)
    vector = np.random.default_rng(0).uniform(1, 2, len(diagonal))
    vector *= is_free / np.sqrt(diagonal)
    vector -= factor.solve(hessian.assemble() @ vector)
    floors = MIN_RELATIVE_RESIDUAL**2 * diagonal
    floors += hessian.compute_rounding_floor(factor.diagonal, assume_float64=False)
    for _ in range(MAX_REFINEMENT_PASSES):
        product, floor = hessian.multiply(vector), vector**2 @ floors
        squared_residual = abs(vector @ product) + floor
        correction = factor.solve(product)
        vector -= correction
        if correction @ product <= floor:
            break
    vector /= TOLERANCE_MARGIN * squared_residual**0.5
    return NullVector(vector[:, None], factor.compute_inverse_root())


@np.errstate(all="ignore")
def find_undetermined_row(
    X: DesignMatrix, aliasing: NullVector, centre: Array, engine: Engine
) -> int | None:
    """Return the first row of ``X`` whose prediction is not estimable, or None.

    The intercept of ``aliasing`` is that at ``centre``. Every output has the same
    aliased columns, so the first one decides.
    """
    size = 1 + len(centre)
    first = aliasing.transform(lambda matrix: matrix[:size])
    coef = np.ascontiguousarray(first.vector[1:].T)
    intercept = first.vector[0] - coef @ centre
    products = predict_linear(X, coef, intercept, None, codes.SCORE, engine, True)
    if products is None:  # X is not finite, which the prediction reports
        return None
    # No row has a smaller tolerance than the centre, so few need their own.
    rows = np.flatnonzero(np.abs(products) > np.linalg.norm(first.root[0]))
    roundings = np.abs(first.vector[:, 0]) * (X.dtype == np.float32) * FLOAT32_ROUNDING
    step = max(MAX_COPIED_VALUES // size, 1)
    for start in range(0, len(rows), step):
        block = rows[start : start + step]
        design = np.column_stack([np.ones(len(block)), X.take_rows(block) - centre])
        slack = np.abs(design + np.append(-1, centre)) @ roundings
        if not (is_estimable := first.find_estimable(design.__matmul__, slack)).all():
            return int(block[is_estimable.argmin()])
    return None
