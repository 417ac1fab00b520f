"""The compiled linear algebra and solvers, with their types.

At run time each name is the Cython object itself, so a call has no Python overhead.
None checks its arguments: arrays must be C-contiguous float64 of matching sizes, and
indices ``np.intp``, unless stated otherwise. `compiled` has the other compiled kernels.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING

from ..matrices import Array
from . import simd
from .protocol import Backend, Rows

#: The Cython back end, in the build for this CPU's instruction set.
COMPILED_BACKEND: Backend = simd.active
#: The number of float64 values in one SIMD vector of that build.
N_LANES: int = simd.active.N_LANES


def is_compiled(kernels: Rows) -> bool:
    """Return whether ``kernels`` was made by `COMPILED_BACKEND`."""
    return type(kernels) is simd.active.Rows


#: Takes the objective and the decrement of a step.
StepLogger = Callable[[float, float], None]

if TYPE_CHECKING:

    class Cholesky:
        """The factor U, with U'U = ``matrix``, of a symmetric matrix A.

        Columns are taken in order. One whose pivot is not above its entry of
        ``min_pivots`` is skipped: its entry of ``pivots`` and its row of U are 0.
        """

        pivots: Array

        def __init__(self, matrix: Array, min_pivots: Array, /) -> None: ...

        def upper(self) -> Array:
            """Return U."""

        def inverse(self) -> Array:
            """Return U^-1, with zeros for the skipped columns."""

        def solve(self, b: Array, /) -> Array:
            """Return A^-1 b over the retained columns, and 0 for the skipped ones."""

        def estimate_condition(self, diagonal: Array, /) -> float:
            """Estimate 1 / the smallest eigenvalue of A with a unit ``diagonal``."""

        def solve_rows(self, rows: Array, start: int, stop: int, /) -> bool:
            """Apply `solve` in place to ``rows[start:stop]``, and return True."""

        def residual_direction(self, j: int, /) -> Array:
            """Return v such that Xv is column j minus its regression on X[:, :j].

            X is any matrix with X'X = A.
            """

    class GramCoordinateDescent:
        """An elastic-net solver for the Hessian ``matrix``, which it copies.

        The diagonal is multiplied by ``1 + jitter``, to cover its rounding errors.
        """

        #: The minimum ratio of a pivot to its diagonal entry in any factorisation.
        min_pivot_ratio: float

        def __init__(self, matrix: Array, jitter: float, /) -> None: ...

        def minimise(
            self,
            theta: Array,
            gradient: Array,
            l1: Array,
            l2: Array,
            tol: float,
            rtol: float,
            use_cholesky: bool,
            /,
        ) -> tuple[Array, float]:
            """Return the penalised quadratic's minimiser, and its decrease.

            ``gradient`` is that of the loss at ``theta``; ``l1`` and ``l2`` have an
            entry per parameter. The decrease is accurate to ``tol + rtol * decrease``.
            With ``use_cholesky``, the last step is a Newton step on the support.
            """

        def refine(
            self,
            solution: Array,
            theta: Array,
            gradient: Array,
            l1: Array,
            l2: Array,
            /,
        ) -> tuple[Array, float, float, Array]:
            """Make the ``solution`` of the last `minimise` exact on its support.

            The other arguments are those of that call. Return the new solution, the
            decrement of the step to it, the solve's relative error, and the dual point:
            minus the quadratic's gradient there, enlarged by any rounding error.
            """

        def update(self, step: Array, gradient_change: Array, /) -> None:
            """Apply the BFGS update for ``step`` and ``gradient_change``.

            It is skipped unless their curvature is within 5 times the Hessian's.
            """

    class ColumnCoordinateDescent:
        """An elastic-net solver on ``d`` columns of ``n_rows`` rows.

        The columns are those of a CSC matrix (``indptr``, int32 ``rows``, ``values``),
        if one is given, and dense ones from `add`. Methods work on a ``working_set``
        of column indices. Parameters list the intercept first.
        """

        def __init__(
            self,
            n_rows: int,
            d: int,
            indptr: Array | None = None,
            rows: Array | None = None,
            values: Array | None = None,
            /,
        ) -> None: ...

        def add(self, j: int, vector: Array, centre: float, /) -> None:
            """Set column ``j`` to the float32 or float64 ``vector - centre``."""

        def product(
            self, working_set: Array, coef: Array, start: int, stop: int, /
        ) -> Array:
            """Return ``(X - centre) @ coef`` over ``working_set[start:stop]``."""

        def sums(
            self,
            working_set: Array,
            gradient_eta: Array,
            hessian_weights: Array,
            out: Array,
            start: int,
            stop: int,
            /,
        ) -> bool:
            """Write three sums for each column x to ``out[start:stop]``; return True.

            They are x . gradient_eta, x . hessian_weights and x^2 . hessian_weights.
            """

        def descend(
            self,
            working_set: Array,
            order: Array,
            theta: Array,
            column_sums: Array,
            gradient_change: Array,
            hessian_weights: Array,
            weight_scale: float,
            l1: Array,
            l2: Array,
            /,
        ) -> float:
            """Run one pass over the quadratic in ``order``, and return its decrease.

            It updates ``theta`` and ``gradient_change``, the change in the rows'
            gradient since ``column_sums`` were computed by `sums` (the constant
            column's first). That and ``hessian_weights`` are float32, in units of
            ``weight_scale``.
            """

    def compute_lbfgs_direction(
        pairs: list[tuple[Array, Array, float]],
        gradient: Array,
        solve: Callable[[Array], Array],
        /,
    ) -> Array:
        """Return -H^-1 gradient by the two-loop recursion of L-BFGS.

        ``pairs`` lists (step, gradient change, their dot product), oldest first.
        ``solve`` applies the initial inverse Hessian.
        """

    def apply_diagonal_preconditioner(
        gradient: Array,
        means: Array,
        scales: Array,
        solve: Callable[[Array], object] | None,
        /,
    ) -> Array:
        """Return M gradient, for the inverse Hessian M of centred, scaled columns.

        ``means`` and ``scales`` have a row per score: the weighted column means, and
        the inverse square roots of the diagonal. Any ``solve`` applies an inverse
        correlation matrix to the scaled rows in place. With several scores,
        ``gradient`` and the result omit the first.
        """

    def sort_columns(values: Array, /) -> Array:
        """Return ``np.sort(values, axis=0)`` for a few rows; NaN may be in any row."""

    def solve_small_newton(
        rows: Rows,
        theta: Array,
        penalty: Array,
        fit_intercept: bool,
        total_weight: float,
        tol: float,
        unit: float,
        max_iter: int,
        log_step: StepLogger | None,
        /,
    ) -> tuple[int, float, float, float]:
        """Move ``theta`` in place to the minimum of the loss plus a ridge ``penalty``.

        ``rows`` must satisfy `is_compiled`, here and in the next two functions. ``tol``
        is in standard errors, of which one has a Newton decrement of ``unit``. A
        nonzero ``total_weight`` lengthens the first step from the null model. Return
        n_iter, which is 0 on failure, the objective, and the last step's decrement and
        relative Hessian error.
        """

    def solve_small_lasso(
        rows: Rows,
        theta: Array,
        l1: Array,
        l2: Array,
        tol: float,
        max_iter: int,
        log_step: StepLogger | None,
        /,
    ) -> tuple[int, float, float, float, Array]:
        """Move ``theta`` in place to the minimum of the loss plus an elastic net.

        ``theta`` has a row per score, and ``l1`` and ``l2`` an entry per parameter.
        Return the result of `solve_small_newton`, and the last step's dual point.
        """

    def solve_small_firth(
        rows: Rows,
        theta: Array,
        ridge: Array | None,
        fit_intercept: bool,
        total_weight: float,
        tol: float,
        max_iter: int,
        log_step: StepLogger | None,
        /,
    ) -> tuple[int, float, float, float, float]:
        """Move ``theta`` in place to Firth's estimate, by way of any ``ridge`` fit.

        Return the result of `solve_small_newton`, and the maximum variance of any eta.
        """

    def get_sgd_state_size(size: int, n_scores: int, /) -> int:
        """Return the length of SGD's state for ``size`` parameters per score."""

else:
    Cholesky = simd.active.Cholesky
    GramCoordinateDescent = simd.active.GramCoordinateDescent
    ColumnCoordinateDescent = simd.active.ColumnCoordinateDescent
    compute_lbfgs_direction = simd.active.compute_lbfgs_direction
    apply_diagonal_preconditioner = simd.active.apply_diagonal_preconditioner
    sort_columns = simd.active.sort_columns
    solve_small_newton = simd.active.solve_small_newton
    solve_small_lasso = simd.active.solve_small_lasso
    solve_small_firth = simd.active.solve_small_firth
    get_sgd_state_size = simd.active.get_sgd_state_size
