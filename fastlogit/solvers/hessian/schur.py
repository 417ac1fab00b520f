"""Factor a Hessian after eliminating a large factor, whose block is diagonal."""

import numpy as np

from ...datasets import costs
from ...datasets.dataset import Dataset
from ...datasets.in_memory import InMemoryDataset, create_least_squares_dataset
from ...matrices import Array, SplitMatrix
from .. import tuning
from ..objective import to_parameter_indices
from .exact import ExactFactor, Factor
from .operator import Hessian


class Factorizer:
    """Makes the cheapest exact `Factor` of each Hessian on the columns of ``data``."""

    def __init__(self, data: Dataset) -> None:
        self._data, n_outputs = data, data.family.n_outputs
        #: Columns that share no row, such as the levels of one factor.
        self.eliminated = np.empty(0, np.intp)
        if (
            isinstance(data, InMemoryDataset)
            and n_outputs == 1
            and data.d > tuning.MIN_ELIMINATED_COLUMNS
            and costs.estimate_factor_cost(data.d) > self._elimination_cost
        ):
            columns = data.rows.X.find_disjoint_columns()
            if len(columns) > tuning.MIN_ELIMINATED_FRACTION * data.d:
                self.eliminated = columns
        #: The order of the matrix that is factored.
        self.size = n_outputs * (1 + data.d - len(self.eliminated))
        self._partition: _ColumnPartition | None = None

    @property
    def uses_grams(self) -> bool:
        """Whether a factor needs the Gram matrices of all the columns."""
        return not len(self.eliminated)

    def estimate_cost(self) -> float:
        """Return the cycles for one Hessian and its factor."""
        gram_cost = self._data.n * self._data.estimate_gram_cost()
        cost = gram_cost + 2 * costs.estimate_factor_cost(self.size)
        return cost if self.uses_grams else cost + self._elimination_cost

    @property
    def _elimination_cost(self) -> float:
        n_values = self._data.n * sum(self._data.rows.X.row_contents)
        return tuning.ELIMINATION_COST * n_values

    def factorize(
        self, hessian: Hessian, omitted: Array | bool = False, full_rank: bool = False
    ) -> Factor:
        """Return the factor of ``hessian`` without the ``omitted`` parameters."""
        fixed = hessian.redundant | omitted
        if self.uses_grams:
            return ExactFactor(hessian, fixed, full_rank)
        if self._partition is None:
            assert isinstance(self._data, InMemoryDataset)
            self._partition = _ColumnPartition(self._data, self.eliminated)
        return SchurFactor(hessian, self._partition, fixed, full_rank)


class _ColumnPartition:
    """The columns of ``data``, split into the ``eliminated`` ones and the rest."""

    def __init__(self, data: InMemoryDataset, eliminated: Array) -> None:
        assert isinstance(data.rows.X, SplitMatrix)
        rest = np.setdiff1d(np.arange(data.d), eliminated)
        self.eliminated_indices = 1 + eliminated
        self.rest_indices = to_parameter_indices(rest)
        self.rest = data.select_columns(rest)
        self._levels = (
            data.rows.X.select_scipy_columns(eliminated).T.tocsr().astype(np.float64)
        )
        self._rest_entries = data.rows.X.select_scipy_columns(rest).tocsr()

    def compute_blocks(self, hessian_weights: Array) -> tuple[Array, SplitMatrix]:
        """Return the eliminated block's diagonal, and its products with the rest."""
        from scipy.sparse import csr_array, hstack

        weighted = self._levels.copy()
        weighted.data *= hessian_weights[weighted.indices]
        diagonal = np.asarray(weighted.multiply(self._levels).sum(axis=1)).ravel()
        (X, indices), centre = self.rest.rows.X.get_dense_block(), self.rest.centre
        dense_indices = np.arange(self.rest.d)[indices]
        dense = [np.asarray(weighted.sum(axis=1)).ravel()]
        for j, column in zip(dense_indices, X.get_columns(), strict=True):
            dense.append(weighted @ (column.astype(np.float64) - centre[j]))
        blocks = [csr_array((len(diagonal), 1)), weighted @ self._rest_entries]
        entries = SplitMatrix.from_scipy(hstack(blocks, "csr"))
        return diagonal, entries.with_dense_block(
            dense, to_parameter_indices(dense_indices)
        )


class SchurFactor:
    """The `Factor` of ``[[D, B], [B', C]]``, by an `ExactFactor` of ``C - B' D^-1 B``.

    Unlike in `ExactFactor`, a dropped column need not be the last of its collinear
    group: the eliminated columns come first.
    """

    def __init__(
        self,
        hessian: Hessian,
        partition: _ColumnPartition,
        fixed: Array,
        full_rank: bool,
    ) -> None:
        data, ridge = hessian.data, hessian.ridge.ravel()
        assert isinstance(data, InMemoryDataset)
        self._hessian = hessian
        self.eliminated, self.rest = (
            partition.eliminated_indices,
            partition.rest_indices,
        )
        hessian.objective.count_passes(2)
        hessian_weights = data.compute_row_derivatives(hessian.theta)[1][-1]
        block, cross = partition.compute_blocks(hessian_weights)
        block += ridge[self.eliminated]
        is_kept = (block > tuning.MIN_NORMAL_NUMBER) & ~fixed[self.eliminated]
        self._inverse_block = 1 / np.where(is_kept, block, np.inf)
        self._cross = create_least_squares_dataset(
            cross, self._inverse_block, data.engine
        )
        matrix = partition.rest.to_least_squares(hessian_weights).compute_gram()
        matrix += np.diag(ridge[self.rest])
        self.diagonal = np.empty(hessian.size)
        self.diagonal[self.eliminated] = block
        self.diagonal[self.rest] = matrix.diagonal()
        self._complement = matrix - self._cross.compute_gram()[1:, 1:]
        self._factor = ExactFactor(
            self, fixed[self.rest], full_rank, self.diagonal[self.rest]
        )

        self.rounding_error = self._factor.rounding_error
        self.dropped = np.zeros(hessian.size, bool)
        self.dropped[self.eliminated] = ~is_kept & ~fixed[self.eliminated]
        self.ill_conditioned = self.dropped.copy()
        self.dropped[self.rest] = self._factor.dropped
        self.ill_conditioned[self.rest] = self._factor.ill_conditioned

    def solve(self, gradient: Array) -> Array:
        """See `Factor.solve`."""
        solution = self._extend(self._factor.solve(self._reduce(gradient)))
        solution[self.eliminated] += self._inverse_block * gradient[self.eliminated]
        return solution

    def compute_null_direction(self, index: int) -> Array:
        """Return the v with Hv = 0 that is 1 at the dropped ``index`` of the rest."""
        position = np.searchsorted(self.rest, index)
        direction = -self._factor.solve(self._complement[position])
        direction[position] = 1
        return self._extend(direction)

    def assemble(self) -> Array:
        """Return the Schur complement."""
        return self._complement

    def multiply(self, vectors: Array) -> Array:
        """Return the Schur complement's product with a vector, or with each row."""
        if vectors.ndim == 2:
            return np.array([self.multiply(vector) for vector in vectors])
        return self._reduce(self._hessian.multiply(self._extend(vectors)))

    def compute_rounding_floor(self, diagonal: Array, assume_float64: bool) -> Array:
        """See `Hessian.compute_rounding_floor`."""
        floor = self._hessian.compute_rounding_floor(self.diagonal, assume_float64)
        return floor[self.rest]

    def _reduce(self, gradient: Array) -> Array:
        """Return the gradient in the rest once the eliminated parameters are solved."""
        solved = self._inverse_block * gradient[self.eliminated]
        return (
            gradient[self.rest] - self._cross.multiply_transposed(solved[None])[0, 1:]
        )

    def _extend(self, step: Array) -> Array:
        """Return ``step`` in the rest with the eliminated parameters' best response."""
        extended = np.empty(self._hessian.size)
        products = self._cross.compute_eta(np.append(0, step)[None])[0]
        extended[self.rest] = step
        extended[self.eliminated] = -self._inverse_block * products
        return extended
