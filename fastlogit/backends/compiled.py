"""The compiled kernels outside `protocol.Backend` and `linalg`, with their types.

At run time each name is the Cython object itself, so a call has no Python overhead.
An argument ``rows`` of type `Rows` must satisfy `linalg.is_compiled`.
"""

from typing import TYPE_CHECKING, Any

from ..matrices import Array, Matrix
from . import simd
from .protocol import Rows

#: The minimum number of outputs for float32 products in `compute_gradient`.
MIN_FLOAT32_OUTPUTS: int = simd.active.MIN_FLOAT32_OUTPUTS
#: The address of the C function that implements ``api.pxd``.
REQUEST_HANDLER_ADDRESS: int = simd.active.REQUEST_HANDLER_ADDRESS

if TYPE_CHECKING:

    def gather_rows(
        X: Matrix, row_indices: Array, out: Array, start: int, stop: int, /
    ) -> bool:
        """Set ``out[:, start:stop] = X[row_indices, start:stop]``, and return True.

        ``X`` is stored by columns, and ``out`` is row-major float64.
        """

    def gather_columns(
        X: Matrix, column_indices: Array, out: Array, start: int, stop: int, /
    ) -> bool:
        """Set ``out[:, start:stop] = X[start:stop, column_indices].T``; return True.

        ``X`` is row-major. ``out`` is float32 if ``X`` is, and otherwise float64.
        """

    def sort_rows_by_group(groups: Array, n_groups: int, /) -> tuple[Array, Array]:
        """Return the row indices sorted by ``groups``, and the groups' boundaries."""

    def check_sparse_structure(
        indices: Array, indptr: Array, n_columns: int, start: int, stop: int, /
    ) -> int:
        """Return the worst status in `codes` of some rows of a CSR matrix."""

    def find_frequent_columns(X: Matrix, rows: Array, /) -> list[int]:
        """Return the columns of a CSR ``X`` stored in over half of a few ``rows``."""

    def compute_gradient(
        rows: Rows,
        theta: Array,
        use_float32: bool,
        sample: Any,
        start: int,
        stop: int,
        /,
    ) -> Array:
        """Return the loss at ``theta`` and its gradient, concatenated.

        ``use_float32`` needs dense X. Unless ``sample``, a `ClassSample`, is None,
        these rows of it are sampled at ``theta``.
        """

    def write_squared_norms(
        rows: Rows, factors: Array, out: Array, start: int, stop: int, /
    ) -> bool:
        """Set ``out[start:stop] = [1, X - centre] ** 2 @ factors``; return True."""

    def multiply_sampled_hessian(
        rows: Rows, sample: Any, vector: Array | None, start: int, stop: int, /
    ) -> Array:
        """Return the Hessian of ``sample`` times ``vector``, then a 0 for each class.

        Both have a row for each class. If ``vector`` is None, return instead each
        class's sum of [1, x] under its Hessian weights, then that of its squared norm.
        """

    def assemble_sampled_intercepts(sample: Any, /) -> Array:
        """Return the block of the Hessian of ``sample`` for all the intercepts."""

    def sort_sample_by_class(sample: Any, /) -> tuple[Array, Array, Array, Array]:
        """Return the fields of `ClassRows` for ``sample``."""

    class SparseClassHessian:
        """The Hessian of ``class_rows``, a `ClassRows`, on a CSR matrix.

        ``start`` and ``stop`` are classes, and vectors follow a `CompactLayout`.
        """

        def __init__(self, rows: Rows, class_rows: Any, /) -> None: ...

        def compute_diagonal(self, k: int, /) -> tuple[Array, Array]:
            """Return the touched columns of class ``k``, and their sums and squares."""

        def compute_scores(
            self, layout: Any, vector: Array, scores: Array, start: int, stop: int, /
        ) -> Array:
            """Write the entries' ``scores``; return their part of each row's mean."""

        def write_product(
            self,
            layout: Any,
            vector: Array,
            ridge: Array,
            scores: Array,
            row_means: Array,
            out: Array,
            start: int,
            stop: int,
            /,
        ) -> bool:
            """Complete the product that `compute_scores` began, and return True."""

    def solve_compact_diagonal(
        layout: Any,
        means: Array,
        inverses: Array,
        gradient: Array,
        out: Array,
        start: int,
        stop: int,
        /,
    ) -> Array:
        """Write the solve by a diagonal about ``means``, which has ``inverses``.

        Return the sum of the classes ``start:stop`` of ``out`` in each column.
        """

    def subtract_column_values(
        layout: Any, values: Array, out: Array, start: int, stop: int, /
    ) -> bool:
        """Subtract each column's entry of ``values`` from ``out``; return True."""

    def pack_factor(cholesky: Any, out: Array, /) -> None:
        """Write the triangle of a `linalg.Cholesky` to the float32 vector ``out``."""

    def solve_packed_rows(
        factors: Array, rows: Array, start: int, stop: int, /
    ) -> bool:
        """Solve ``rows[start:stop]`` in place by their packed factors; return True."""

    def multiply_float32(left: Array, right: Array, out: Array, /) -> None:
        """Add ``left @ right``, which are float32, to the float64 ``out``.

        All are C-contiguous. ``left`` has at least `MIN_FLOAT32_OUTPUTS` rows, and the
        width of ``right`` is a multiple of 16.
        """

    def compute_value_and_gradient(
        rows: Rows, constant: float, theta: object, /
    ) -> tuple[float, Array] | None:
        """Return ``constant`` minus the loss at ``theta``, and the gradient of that.

        The family has one output. The result is None unless ``theta`` is a contiguous
        float64 vector of the right length and the sums are finite.
        """

    def fit_groups(
        rows: Rows,
        indptr: Array,
        options: dict[str, Any],
        thetas: Array,
        std_errs: Array,
        n_iters: Array,
        /,
    ) -> None:
        """Fit rows ``indptr[g]`` to ``indptr[g + 1]`` into row g of each output.

        ``options`` has alpha, fit_intercept, has_dispersion, counts_rows and
        use_sandwich. ``n_iters`` is int32, and 0 where a fit fails. An aliased column's
        standard error is -1.
        """

    def fit_columns(
        rows: Rows,
        columns: Matrix,
        are_candidates: bool,
        options: dict[str, Any],
        thetas: Array,
        std_errs: Array,
        n_iters: Array,
        /,
    ) -> None:
        """Fit once for each of ``columns``, with the outputs of `fit_groups`.

        Each is the response, or if ``are_candidates``, the last column of X. For
        candidates, every row of ``thetas`` must hold the fit without them on entry.
        """

else:
    gather_rows = simd.active.gather_rows
    gather_columns = simd.active.gather_columns
    sort_rows_by_group = simd.active.sort_rows_by_group
    check_sparse_structure = simd.active.check_sparse_structure
    find_frequent_columns = simd.active.find_frequent_columns
    compute_gradient = simd.active.Rows.compute_gradient
    write_squared_norms = simd.active.Rows.write_squared_norms
    multiply_sampled_hessian = simd.active.Rows.multiply_sampled_hessian
    assemble_sampled_intercepts = simd.active.assemble_sampled_intercepts
    sort_sample_by_class = simd.active.sort_sample_by_class
    SparseClassHessian = simd.active.SparseClassHessian
    solve_compact_diagonal = simd.active.solve_compact_diagonal
    subtract_column_values = simd.active.subtract_column_values
    pack_factor = simd.active.pack_factor
    solve_packed_rows = simd.active.solve_packed_rows
    multiply_float32 = simd.active.multiply_float32
    compute_value_and_gradient = simd.active.compute_value_and_gradient
    fit_groups = simd.active.fit_groups
    fit_columns = simd.active.fit_columns
