"""Solve with the Hessian from its products alone, where it is too large to factor."""

from collections.abc import Callable, Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np

from ...matrices import Array
from .. import tuning
from ..objective import dot

Operator = Callable[[Array], Array]


class Iterate(NamedTuple):
    """An approximate solution of H x = b by preconditioned conjugate gradients."""

    solution: Array
    residual: Array  # b - H x
    residual_norm: float  # its square under the preconditioner
    energy: float  # x'Hx, which increases to b' H^-1 b
    inverse_ritz_sum: float  # the sum of the reciprocals of the Ritz values


def iterate_conjugate_gradient(
    multiply: Operator, precondition: Operator, b: Array
) -> Iterator[Iterate]:
    """Yield the iterates for H x = ``b``, from x = 0 until H has no more curvature."""
    direction = precondition(b)
    iterate = Iterate(np.zeros_like(b), b, dot(b, direction), 0.0, 0.0)
    # The recurrence on an eigenvalue of 0 gives the residual polynomial's slope there.
    null_direction = 1.0
    while True:
        yield iterate
        norm, product = iterate.residual_norm, multiply(direction)
        if not ((curvature := dot(direction, product)) > 0 and norm > 0):
            return
        step_size = norm / curvature
        residual = iterate.residual - step_size * product
        preconditioned = precondition(residual)
        iterate = Iterate(
            iterate.solution + step_size * direction,
            residual,
            dot(residual, preconditioned),
            iterate.energy + step_size * norm,
            iterate.inverse_ritz_sum + step_size * null_direction,
        )
        direction = preconditioned + iterate.residual_norm / norm * direction
        null_direction = 1 + iterate.residual_norm / norm * null_direction


def solve_approximately(
    iterates: Iterator[Iterate], relative_error: float, max_iter: int
) -> tuple[Iterate, bool]:
    """Return the first of ``iterates`` that seems accurate, and whether one did.

    The energy still to come is the squared error, and the increase over the last
    iterations stands for it (Hestenes and Stiefel, 1952). It must be within
    ``relative_error`` of the energy, in at most ``max_iter`` iterations.
    """
    energies: list[float] = []
    for iterate in iterates:
        energies.append(iterate.energy)
        window = max(tuning.MIN_CG_WINDOW, len(energies) // 4)
        if len(energies) > window and (
            iterate.energy - energies[-1 - window] <= relative_error * iterate.energy
        ):
            break
        if len(energies) > max_iter:
            return iterate, False
    return iterate, True


class RankProbe(NamedTuple):
    """What a random vector shows about the smallest eigenvalue of a Hessian."""

    null_vector: Array | None  # a random vector of the null space, if there is one
    max_inverse_eigenvalue: float  # after preconditioning; infinite if unknown


def probe_rank(
    multiply: Operator, precondition: Operator, scale: Array, max_iter: int
) -> RankProbe:
    """Recover a random vector v, of standard deviations ``scale``, from H v.

    The error is p(H) v for a polynomial with p(0) = 1 whose roots are the Ritz values.
    If it vanishes, then p is below 1/2 at every eigenvalue, unless v is by chance
    almost orthogonal to its eigenvector; so no eigenvalue is below half the reciprocal
    of `Iterate.inverse_ritz_sum`. If the residual vanishes and the error does not, the
    error is in the null space.
    """
    vector = scale * np.random.default_rng(0).normal(size=len(scale))
    inverse_scale = 1 / np.where(scale > 0, scale, np.inf)
    iterates = iterate_conjugate_gradient(multiply, precondition, multiply(vector))
    floor = tuning.NULL_VECTOR_RESIDUAL * len(scale)
    for n_iter, iterate in enumerate(islice(iterates, max_iter + 1)):
        error = vector - iterate.solution
        if np.abs(error * inverse_scale).max() <= tuning.RANK_PROBE_ERROR:
            return RankProbe(None, 2 * iterate.inverse_ritz_sum)
        if iterate.residual_norm <= floor:
            break
        if n_iter == max_iter:
            return RankProbe(None, np.inf)
    is_nonzero = np.abs(error * inverse_scale) > tuning.NULL_VECTOR_THRESHOLD
    return RankProbe(error * is_nonzero, np.inf)
