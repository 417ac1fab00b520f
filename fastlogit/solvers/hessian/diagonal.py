"""A preconditioner: the Hessian's diagonal, and an exact block of stiff columns."""

from functools import partial
from operator import and_

import numpy as np
from numpy.typing import ArrayLike

from ...backends import linalg
from ...datasets import costs, parallel
from ...matrices import Array
from .. import tuning
from ..objective import to_parameter_indices
from .correlation import factorize_correlations
from .exact import Factor
from .operator import Hessian
from .schur import Factorizer


class CentredDiagonal:
    """The diagonal of ``hessian`` once the columns are centred on their means.

    Each array has a row for each score, and weights the rows by that score's Hessian
    weights. About its mean, a column is orthogonal to the intercept.
    """

    def __init__(self, hessian: Hessian) -> None:
        sums, squares = hessian.compute_diagonal()
        totals = np.where(sums[:, :1] > 0, sums[:, :1], np.inf)
        self.means = sums / totals * hessian.objective.fit_intercept
        self.means[:, 0] = 0
        self.uncentred = squares + hessian.ridge
        # The factor keeps a constant column's entry positive despite rounding.
        self.loss = squares - (1 - tuning.FLOAT64_JITTER) * sums * self.means
        self.values = self.loss + hessian.ridge


def select_stiff_columns(
    penalty_curvature: Array,
    diagonal: Array,
    max_size: int,
    candidates: ArrayLike = True,
) -> Array:
    """Return the ``candidates`` whose ``diagonal`` dwarfs ``penalty_curvature``.

    Only their penalty's weakness can hide a large gap, as along the difference of two
    timestamps or of columns that share a sentinel value. If there are more than fit in
    ``max_size`` parameters, those that stand out from the rest are returned.
    """
    curvature = penalty_curvature[1:]
    stiffness = np.where(curvature > 0, diagonal.max(axis=0)[1:] / curvature, np.inf)
    stiffness = np.where(candidates, stiffness, 0)
    columns = np.flatnonzero(stiffness > tuning.STIFF_CURVATURE_RATIO)
    if len(columns) > (count := max(max_size // len(diagonal) - 1, 0)):
        excluded = -np.partition(-stiffness[columns], count)[count]
        return np.flatnonzero(stiffness > tuning.STIFFNESS_SEPARATION * excluded)
    return columns


class BlockFactor:
    """The exact factor of ``hessian`` over the intercepts and ``columns``."""

    def __init__(self, hessian: Hessian, columns: Array) -> None:
        self.shape, self.indices = hessian.shape, to_parameter_indices(columns)
        block = hessian.restrict(columns)
        self.factor: Factor = Factorizer(block.data).factorize(block, full_rank=True)
        #: The mask of the parameters whose gradient `solve` eliminates.
        self.solved = np.zeros(self.shape, bool)
        is_solved = ~block.fixed & ~self.factor.dropped
        self.solved[:, self.indices] = is_solved.reshape(block.shape)

    def solve(self, gradient: Array) -> Array:
        """Solve the block for its part of ``gradient``; the other entries are 0."""
        result = np.zeros(self.shape)
        self.add_solution(gradient, result)
        return result.ravel()

    def add_solution(self, gradient: Array, out: Array) -> None:
        """Add the result of `solve` to ``out``."""
        part = gradient.reshape(self.shape)[:, self.indices].ravel()
        rows = out.reshape(self.shape)
        rows[:, self.indices] += self.factor.solve(part).reshape(len(rows), -1)


class Preconditioner:
    """An approximate inverse of ``hessian``: a `CentredDiagonal` and a `BlockFactor`.

    The block has up to ``max_block_size`` parameters. It takes the stiff columns, and
    the heaviest columns of a sparse matrix with short rows: the numbers and small
    factors of a frame, which are the strongly correlated ones. Given the columns'
    ``covariance``, all the classes share one factor of their correlations.
    """

    def __init__(
        self, hessian: Hessian, max_block_size: int, covariance: Array | None = None
    ) -> None:
        self._hessian, self.diagonal = hessian, CentredDiagonal(hessian)
        values, width = self.diagonal.values, hessian.shape[1]
        self.stiff_columns = select_stiff_columns(
            hessian.penalty_curvature, self.diagonal.loss, max_block_size
        )
        columns = np.union1d(self.stiff_columns, self._select_heavy_columns())
        self._block = BlockFactor(hessian, columns) if len(columns) else None
        is_fixed = hessian.fixed.reshape(hessian.shape)
        is_fixed = is_fixed if hessian.is_symmetric_coding else is_fixed[0, :width]
        self._scales = 1 / np.sqrt(np.where((values > 0) & ~is_fixed, values, np.inf))
        if self._block:
            self._scales[:, self._block.indices] = 0
        self.correlations: linalg.Cholesky | None = None
        if covariance is not None:
            self.add_correlations(covariance)

    def add_correlations(self, covariance: Array) -> None:
        """Couple the columns by the correlations in ``covariance``, if that helps."""
        self.correlations = factorize_correlations(
            covariance, self.diagonal.values, self._hessian.ridge
        )

    def apply(self, gradient: Array) -> Array:
        """Return the approximate inverse times ``gradient``."""
        means, scales = self.diagonal.means, self._scales
        if self._hessian.is_symmetric_coding and len(means) > 1:
            rows = gradient.reshape(means.shape)
            rows = (rows - rows[:, :1] * means) * scales**2
            rows[:, 0] -= np.einsum("kj,kj->k", rows, means)
            step = rows.ravel()
        else:
            solve = self._solve_correlations if self.correlations else None
            step = linalg.apply_diagonal_preconditioner(gradient, means, scales, solve)
        if self._block:
            self._block.add_solution(gradient, step)
        return step

    def compute_parameter_scales(self) -> Array:
        """Return each parameter's change of unit curvature; 0 if it is fixed."""
        values = self.diagonal.uncentred[-self._hessian.shape[0] :].ravel()
        return ~self._hessian.fixed / np.sqrt(np.where(values > 0, values, 1))

    def _select_heavy_columns(self) -> Array:
        data = self._hessian.data
        count = 0
        if (
            data.rows.X.is_sparse
            and not data.overhead
            and data.estimate_gram_cost() < tuning.CHEAP_GRAM_PASSES * data.row_cost
            and data.rows.X.row_contents[1] < tuning.MAX_FRAME_NONZEROS
        ):
            size = min(costs.find_factor_size(data.pass_cost), tuning.MAX_HEAVY_BLOCK)
            count = int(size / data.family.n_outputs)
        if not count:
            return np.empty(0, np.intp)
        curvature = self._hessian.penalty_curvature[1:] + tuning.MIN_NORMAL_NUMBER**0.5
        ratios = self.diagonal.values.sum(axis=0)[1:] / curvature
        return np.argsort(-ratios)[:count]

    def _solve_correlations(self, rows: Array) -> None:
        assert self.correlations is not None
        task = partial(self.correlations.solve_rows, rows)
        n_threads = self._hessian.data.engine.n_threads
        parallel.parallel_reduce(
            task, and_, len(rows), rows.shape[1] ** 2 / 4, n_threads
        )
