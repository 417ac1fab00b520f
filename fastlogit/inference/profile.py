"""Confidence intervals from the profile likelihood."""

from collections.abc import Callable

import numpy as np
from scipy.optimize import brentq

from ..matrices import Array
from ..solvers.objective import Objective
from ..solvers.result import Solution, SolverOptions, Status
from ..solvers.smooth.factored_system import solve_by_factor
from ..solvers.smooth.firth import minimize_firth_locally

SOLVER_OPTIONS = SolverOptions(1e-6, 200)
MAX_DOUBLINGS = 30


class Profile:
    """The minimum of ``objective`` as a function of parameter ``j``.

    ``theta`` is the estimate. The mask ``absent`` marks the parameters that are fixed
    at 0, and ``use_firth`` adds Firth's penalty.
    """

    def __init__(
        self, objective: Objective, theta: Array, j: int, absent: Array, use_firth: bool
    ) -> None:
        self.objective = objective
        self.j = j
        self.absent = absent
        self.use_firth = use_firth
        self.estimate = theta[j]
        self.solutions = {0.0: self._minimise(theta)}

    def compute_increase(self, shift: float, direction: Array) -> float:
        """Return the increase in that minimum when the parameter moves by ``shift``.

        ``direction`` predicts the change in all parameters per unit of ``shift``, for a
        warm start.
        """
        if shift not in self.solutions:
            nearest = min(self.solutions, key=lambda other: abs(other - shift))
            starts = (
                self.solutions[nearest].theta + (shift - nearest) * d
                for d in (direction, 0)
            )
            for start in starts:
                start[self.j] = self.estimate + shift
                solution = self._minimise(start)
                if solution.status in (Status.CONVERGED, Status.SEPARATED):
                    break
            else:
                if abs(shift - nearest) < 1e-3 * abs(shift):
                    raise ValueError(
                        f"the profile likelihood of parameter {self.j} did not "
                        f"converge at {self.estimate + shift:g}; use conf_int"
                    )
                # Solve at the midpoint first, to get a closer warm start.
                self.compute_increase((shift + nearest) / 2, direction)
                return self.compute_increase(shift, direction)
            self.solutions[shift] = solution
        return self.solutions[shift].value - self.solutions[0.0].value

    def _minimise(self, start: Array) -> Solution:
        """Minimise the objective from ``start``, with parameter j held fixed."""
        is_fixed = self.absent.copy()
        is_fixed[self.j] = True
        objective = self.objective.with_fixed(is_fixed, start)
        if self.use_firth:
            return minimize_firth_locally(objective, start, SOLVER_OPTIONS, self.absent)
        return solve_by_factor(objective, start, SOLVER_OPTIONS)


def find_bound(
    compute_increase: Callable[[float], float], target: float, initial_shift: float
) -> float:
    """Return the shift at which ``compute_increase(shift)`` equals ``target``.

    It has the sign of ``initial_shift``, and is infinite if there is none. The square
    root of the increase is nearly linear in the shift, so few fits are needed.
    """

    def compute_excess(shift: float) -> float:
        return max(compute_increase(shift), 0) ** 0.5 - target**0.5

    inside, outside = 0.0, initial_shift
    for _ in range(MAX_DOUBLINGS):
        if compute_excess(outside) >= 0:
            return brentq(
                compute_excess, inside, outside, xtol=1e-7 * abs(initial_shift)
            )
        if compute_increase(outside) < 1e-6 * target and abs(outside) > 200 * abs(
            initial_shift
        ):
            break
        inside, outside = outside, 2 * outside
    return np.copysign(np.inf, initial_shift)
