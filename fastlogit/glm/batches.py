"""Many small fits: in compiled code where that succeeds, and otherwise one by one."""

from collections.abc import Callable, Iterator
from operator import and_
from typing import Any

import numpy as np

from ..backends import linalg
from ..datasets import costs, parallel
from ..datasets.engine import Engine
from ..datasets.training_data import TrainingData
from ..families import Family
from ..inference.weights import counts_rows
from ..limits import check_matrix_memory, check_memory
from ..matrices import Array, DenseMatrix, DesignMatrix
from ..solvers.result import SolverOptions, Status
from ..solvers.tuning import DEFAULT_TOL
from ..validation import settings
from .fitting import FitResult, fit_training_data
from .options import Options

DEGENERATE = "degenerate"  # y has one class or only zeros, or the rows have no weight
MAX_COMPILED_STEP_CYCLES = 1e8  # per Newton step; a larger model is faster alone
MAX_DENSIFIED_VALUES = 2**17  # a dense copy of so small a sparse X stays in cache
SOLVER_OPTIONS = SolverOptions(1e-7, 200)
PENALISED_SOLVER_OPTIONS = SolverOptions(DEFAULT_TOL, 200)  # as those of `fit_glm`


class Batch:
    """The results of ``count`` models that each have ``size`` parameters.

    ``weight_type`` is the result of `resolve_weight_type`.
    """

    def __init__(
        self,
        count: int,
        size: int,
        family: Family,
        alpha: Any,
        fit_intercept: Any,
        engine: Engine,
        weight_type: str | None,
    ) -> None:
        self.family, self.engine, self.weight_type = family, engine, weight_type
        self.alpha = settings.check_number(alpha, "alpha")
        if not self.alpha:  # the standard errors need the whole Hessian
            check_matrix_memory(size, "each fit", "use a penalty")
        check_memory(2 * count * size, "the coefficients", "fit fewer models at once")
        self.fit_intercept = settings.check_flag(fit_intercept, "fit_intercept")
        self.theta, self.std_err = np.full((2, count, size), np.nan)
        self.aliased = np.zeros((count, size - 1), bool)
        self.n_iter = np.zeros(count, np.intc)
        self.status = np.full(count, Status.CONVERGED.value, "U10")

    def create_kernel_rows(
        self, X: DesignMatrix, y: Array, weight: Any, offset: Any
    ) -> Any:
        """Bind ``X``, ``y``, ``weight`` and ``offset``, uncentred, to a kernel."""
        centre = np.zeros(X.shape[1])
        return linalg.COMPILED_BACKEND.Rows(
            X.kernel_input, y, weight, offset, self.family.code, 1, centre, None
        )

    def get_kernel_outputs(self, start: int, stop: int) -> tuple[Any, ...]:
        """Return the last arguments of a compiled fit of the models ``start:stop``."""
        options = {
            "alpha": self.alpha,
            "fit_intercept": self.fit_intercept,
            "has_dispersion": self.family.has_dispersion,
            "counts_rows": counts_rows(self.weight_type),
            "use_sandwich": self.weight_type == "sampling",
        }
        return options, *(
            a[start:stop] for a in (self.theta, self.std_err, self.n_iter)
        )

    def suits_compiled(self, n_rows: float, X: DesignMatrix | None = None) -> bool:
        """Return whether compiled fits are best for models of about ``n_rows`` rows.

        They read dense rows, so they do not suit an ``X`` that is large and sparse.
        """
        if X is not None and X.is_sparse and n_rows * X.shape[1] > MAX_DENSIFIED_VALUES:
            return False
        return (
            self.family.supports_compiled_solver
            and self.engine.backend is linalg.COMPILED_BACKEND
            and self._estimate_step_cycles(n_rows) < MAX_COMPILED_STEP_CYCLES
        )

    def _estimate_step_cycles(self, n_rows: float) -> float:
        size = self.theta.shape[1]
        return n_rows * (30 + size**2 / 7) + costs.estimate_factor_cost(size)

    def run_compiled(self, task: Callable[[int, int], Any], n_rows: float) -> None:
        """Call ``task(start, stop)`` on ranges of models, if compiled fits apply.

        Each model has about ``n_rows`` rows.
        """
        size, step_cycles = self.theta.shape[1], self._estimate_step_cycles(n_rows)
        if self.suits_compiled(n_rows):
            count, max_models = len(self.theta), max(2**22 / (n_rows * size), 16)

            def run_chunk(start: int, stop: int) -> bool:
                task(start, stop)
                return True

            parallel.parallel_reduce(
                run_chunk,
                and_,
                count,
                5 * step_cycles,
                self.engine.n_threads,
                1,
                max_models,
                1,
            )
            self.aliased[:] = self.std_err[:, 1:] < 0
            self.std_err[:, 1:][self.aliased] = np.nan

    def iterate_unfinished(self) -> Iterator[int]:
        """Iterate over the indices of the models that `run_compiled` did not fit."""
        return iter(np.flatnonzero(self.n_iter == 0).tolist())

    def fit_individually(self, k: int, training_data: TrainingData) -> FitResult | None:
        """Fit model ``k`` to ``training_data`` by the general solvers, and store it.

        Those also diagnose it. Return None if it is degenerate.
        """
        self.theta[k] = self.std_err[k] = np.nan
        if _is_degenerate(training_data):
            self.status[k], self.aliased[k] = DEGENERATE, False
            return None
        options = Options(
            self.alpha,
            0,
            False,
            self.fit_intercept,
            False,
            False,
            PENALISED_SOLVER_OPTIONS if self.alpha else SOLVER_OPTIONS,
            self.engine,
        )
        cov_type = "sampling" if self.weight_type == "sampling" else "model"
        fit = fit_training_data(
            training_data,
            options,
            infer=not self.alpha,
            cov_type=None if self.alpha else cov_type,
            weight_type=self.weight_type,
        )
        self.theta[k, 0], self.theta[k, 1:] = fit.intercept, fit.coef
        self.status[k], self.n_iter[k], self.aliased[k] = (
            fit.status.value,
            fit.n_iter,
            fit.aliased,
        )
        if fit.covariance:
            self.std_err[k] = fit.covariance.compute_standard_errors()
        return fit


def _is_degenerate(training_data: TrainingData) -> bool:
    """Return whether ``training_data`` has no null model."""
    weight = training_data.weight
    total_weight = (
        len(training_data.y) if weight is None else weight.sum(dtype=np.float64)
    )
    if not total_weight:
        return True
    try:
        training_data.family.compute_null_intercepts(
            training_data.y, weight, total_weight
        )
    except ValueError:
        return True
    return False


def as_dense(X: DesignMatrix) -> DesignMatrix:
    """Return ``X``, or a dense copy if it is sparse, for the compiled fits."""
    if not X.is_sparse:
        return X
    check_memory(4 * X.shape[0] * X.shape[1], "a dense copy of X", "use fit_glm")
    return DenseMatrix(X.take_rows(slice(None)))
