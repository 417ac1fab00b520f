"""The record of which solvers a fit ran, and of the accuracy that it certified."""

from typing import NamedTuple

#: The status of an attempt that has found the optimum on the boundary of the domain.
BOUNDARY = "boundary"


class SolverAttempt(NamedTuple):
    """One run of one solver.

    Attributes
    ----------
    solver : str
        The solver's name.
    n_passes : int
        Passes over the training data.
    n_iter : int
        Iterations.
    status : str
        Why the solver stopped, such as ``"converged"`` or ``"max_iter"``.
    """

    solver: str
    n_passes: int
    n_iter: int
    status: str


class SolverReport(NamedTuple):
    """The solvers that a fit ran, and the accuracy of its result.

    Attributes
    ----------
    attempts : tuple of SolverAttempt
        In the order in which they ran.
    gap : float
        The certified bound on the objective's distance above its minimum.
    """

    attempts: tuple[SolverAttempt, ...]
    gap: float

    @property
    def is_on_boundary(self) -> bool:
        """Whether some row's mean is at the end of its range, at a finite eta."""
        return bool(self.attempts) and self.attempts[-1].status == BOUNDARY
