"""What a solver is asked for, and what it returns."""

import math
from collections.abc import Callable
from enum import StrEnum
from functools import partial
from typing import NamedTuple

from ..matrices import Array
from .report import SolverAttempt, SolverReport


class Status(StrEnum):
    """How a fit ended."""

    CONVERGED = "converged"  # the certificate met its target
    SEPARATED = "separated"  # the likelihood has no maximum
    MAX_ITER = "max_iter"
    STALLED = "stalled"  # progress ended before the certificate met its target
    NOT_FINITE = "not_finite"  # fit_glm raises an error that names the cause


class SolverOptions(NamedTuple):
    """The accuracy, the iteration limit and the route that the caller asks for."""

    tol: float  # distance from the optimum, in standard errors
    max_iter: int
    log: Callable[[str], None] | None = None  # receives a line for each step
    force_irls: bool = False  # take exact Newton steps throughout
    needs_hessian: bool = False  # the caller will factor the Hessian at the solution
    relative_only: bool = False  # hold a ridge fit to its relative gap alone

    def log_step(self, n_rows: int, value: float, decrement: float) -> None:
        """Log a step on ``n_rows`` rows from the objective ``value``."""
        if self.log:
            self.log(
                f"{n_rows:>13,} rows  objective {value:<18.12g}  step {decrement:.2e}"
            )

    def bind_logger(self, n_rows: int) -> Callable[[float, float], None] | None:
        """Return `log_step` for ``n_rows`` rows, or None if nothing is logged."""
        return partial(self.log_step, n_rows) if self.log else None


class Solution(NamedTuple):
    """A solver's last point, and what is known about it."""

    theta: Array
    status: Status
    n_iter: int
    value: float = math.nan  # of the objective
    gap: float = math.inf  # a bound on ``value`` minus the minimum
    aliased: Array | None = None  # a mask of parameters, or None for none
    separated: Array | None = None  # likewise; its intercept is that at X = 0
    grams: Array | None = None  # exact, at theta or a negligible step from it
    attempts: tuple[SolverAttempt, ...] = ()

    def with_attempt(
        self, solver: str, n_passes: float, previous: tuple[SolverAttempt, ...]
    ) -> "Solution":
        """Return this result of ``solver``, listed after ``previous`` attempts."""
        attempt = SolverAttempt(
            solver, math.ceil(n_passes), self.n_iter, self.status.value
        )
        return self._replace(attempts=(*previous, attempt))

    def build_report(self) -> SolverReport:
        """Return the attempts and the gap, as users see them."""
        return SolverReport(self.attempts, float(self.gap))


def count_iterations(attempts: tuple[SolverAttempt, ...]) -> int:
    """Return the total number of iterations of ``attempts``."""
    return sum(attempt.n_iter for attempt in attempts)
