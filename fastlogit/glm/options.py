"""The settings of a fit, checked."""

from typing import Any, NamedTuple

import numpy as np

from ..datasets.engine import Engine
from ..datasets.moments import compute_column_moments, merge_moments
from ..datasets.training_data import TrainingData
from ..matrices import Array
from ..solvers.penalties import ElasticNet
from ..solvers.result import SolverOptions
from ..validation import settings
from ..validation.training_data import raise_non_finite_error

SOLVERS = ("auto", "irls")


class Options(NamedTuple):
    """The settings of a fit that can be checked before any row is read."""

    alpha: float
    l1_ratio: float
    standardize: bool
    fit_intercept: bool
    firth: bool
    force_irls: bool  # solver="irls"
    solver_options: SolverOptions
    engine: Engine

    def compute_penalty(
        self, training_data: TrainingData, penalty_factor: Array | None
    ) -> tuple[Array, Array | None]:
        """Return the L2 and L1 strengths, for the intercept and then each column.

        The second is None if there is no L1 penalty. ``penalty_factor`` has an entry
        per column of ``training_data``.
        """
        if self.alpha and (
            self.l1_ratio or self.standardize or penalty_factor is not None
        ):
            l1, l2 = compute_unit_penalty(
                training_data,
                self.l1_ratio,
                penalty_factor,
                self.standardize,
                self.engine,
            )
            return self.alpha * l2, self.alpha * l1 if l1.any() else None
        ridge = np.zeros(1 + training_data.X.shape[1])
        ridge[1:] = self.alpha
        return ridge, None


def check_options(
    *,
    alpha: Any,
    l1_ratio: Any,
    standardize: Any,
    fit_intercept: Any,
    solver_options: SolverOptions,
    engine: Engine,
    firth: Any = False,
    solver: Any = "auto",
) -> Options:
    """Return the arguments of `fit_glm` as `Options`, or raise ValueError."""
    return Options(
        settings.check_number(alpha, "alpha"),
        settings.check_fraction(0 if l1_ratio is None else l1_ratio, "l1_ratio"),
        settings.check_flag(standardize, "standardize"),
        settings.check_flag(fit_intercept, "fit_intercept"),
        settings.check_flag(firth, "firth"),
        settings.check_choice(solver, "solver", SOLVERS) == "irls",
        solver_options,
        engine,
    )


def check_solver_options(tol: Any, max_iter: Any, verbose: Any) -> SolverOptions:
    """Check ``tol``, ``max_iter`` and ``verbose``, and return them for a solver."""
    return SolverOptions(
        settings.check_number(tol, "tol"),
        settings.check_count(max_iter, "max_iter"),
        print if settings.check_number(verbose, "verbose") else None,
    )


@np.errstate(all="ignore")
def compute_unit_penalty(
    training_data: TrainingData,
    l1_ratio: float,
    penalty_factor: Array | None,
    standardize: bool,
    engine: Engine,
) -> ElasticNet:
    """Return the penalty at alpha = 1, in the units of ``training_data.X``.

    With ``standardize``, it applies to standardised columns; a constant column is not
    scaled.
    """
    strength, scale = np.ones((2, 1 + training_data.X.shape[1]))
    strength[0], strength[1:] = 0, 1 if penalty_factor is None else penalty_factor
    if standardize:
        engine = training_data.get_partition_engine(engine)
        moments = training_data.map_reduce(
            lambda partition: compute_column_moments(partition, engine), merge_moments
        )
        deviations = np.sqrt(np.maximum(moments.scatter[0], 0) / moments.weights[0])
        if not np.isfinite(deviations).all():
            raise_non_finite_error(training_data)
        scale[1:] = np.where(deviations > 0, deviations, 1)
    return ElasticNet(l1_ratio * strength * scale, (1 - l1_ratio) * strength * scale**2)
