"""A start for rows that are slow to read, from the sample of them that is in memory."""

import numpy as np

from ..datasets.partitioned import PartitionedDataset
from ..matrices import Array
from . import tuning
from .dispatch import minimize
from .objective import Objective
from .result import SolverOptions, Status


def fit_pilot(objective: Objective, tol: float) -> Array | None:
    """Return a start for ``objective`` if its data are partitioned, and else None.

    A ridge as large as the pilot's variance holds back columns that it has hardly seen.
    If the pilot has every row, it is fitted well within ``tol``.
    """
    data = objective.data
    if not isinstance(data, PartitionedDataset) or objective.origin is not None:
        return None
    inflation = data.n_active_rows / data.pilot.n
    ridge, tol = objective.ridge, tuning.COMPLETE_PILOT_TOL_FRACTION * tol
    if inflation > 1:
        min_rows = max(tuning.PILOT_ROWS_PER_COLUMN * data.d, tuning.MIN_PILOT_ROWS)
        if data.pilot.n < min_rows:
            return None
        ranges = data.summary.ranges
        spread = np.ones(data.d) if ranges is None else np.ptp(ranges, axis=0)
        if data.d < tuning.MAX_PROBED_PILOT_COLUMNS:
            spread = np.where(data.spread > 0, data.spread, spread)
        damping = inflation * objective.typical_hessian_weight * spread**2
        ridge, tol = ridge + np.append(0, damping) / 4, inflation**0.5 / 10
    pilot = Objective(data.pilot, ridge, objective.fit_intercept)
    solution = minimize(pilot, None, SolverOptions(tol, tuning.AUXILIARY_MAX_ITER))
    return None if solution.status is Status.NOT_FINITE else solution.theta
