"""Find the columns that earlier ones determine, as R does, at any width."""

from collections.abc import Callable

import numpy as np

from ...datasets import costs
from ...datasets.in_memory import InMemoryDataset
from ...matrices import Array
from .. import tuning
from ..hessian.conjugate_gradient import probe_rank
from ..hessian.diagonal import Preconditioner
from ..hessian.exact import Factor
from ..hessian.operator import Hessian
from ..hessian.schur import Factorizer, SchurFactor
from ..objective import Objective


def find_aliased_columns(objective: Objective) -> Array:
    """Return the mask of the unpenalised columns that earlier such ones determine.

    That depends on X and the weights alone, so one output's Gram matrix serves all the
    classes. If every method is past its size limit, no column is marked.
    """
    columns = np.flatnonzero(objective.ridge[1:] == 0)
    data = objective.data.transform(_to_least_squares)
    squares = objective.with_data(data, np.zeros(1 + data.d))
    if len(columns) < data.d:
        squares = squares.select_columns(columns)
    max_rows = tuning.MAX_FACTOR_SIZE
    if objective.data.family.can_separate:  # then separation names those columns too
        max_rows = tuning.MAX_DIRECT_SIZE
    aliased = np.zeros(objective.data.d, bool)
    aliased[columns] = _find_aliased(squares, max_rows, tuning.MAX_RANK_PROBES)
    return aliased


def _to_least_squares(data: InMemoryDataset) -> InMemoryDataset:
    return data.to_least_squares(data.rows.weight)


def _find_aliased(squares: Objective, max_rows: int, n_probes: int) -> Array:
    """Return `find_aliased_columns` of ``squares``, by the cheapest method.

    It may spend up to ``n_probes`` calls of `probe_rank`.
    """
    data, hessian = squares.data, Hessian(squares, np.zeros(squares.size))
    factorizer, aliased = Factorizer(data), np.zeros(data.d, bool)
    n_passes = factorizer.estimate_cost() / (data.pass_cost + costs.CALL_OVERHEAD)
    can_factor = factorizer.size <= tuning.MAX_FACTOR_SIZE
    if factorizer.size > data.n_active_rows:
        if isinstance(data, InMemoryDataset) and data.n_active_rows <= max_rows:
            return _find_aliased_in_row_space(hessian, data)
    elif n_probes and n_passes > tuning.MIN_PROBE_PASSES:
        preconditioner = Preconditioner(hessian, tuning.MAX_STRONG_BLOCK_SIZE // 4)
        null_vector, bound = probe_rank(
            hessian.make_operator(),
            preconditioner.apply,
            preconditioner.compute_parameter_scales(),
            int(min(n_passes, tuning.MAX_CG_ITER)),
        )
        if bound < tuning.MAX_PROBED_CONDITION:
            return aliased
        if null_vector is not None:
            involved = np.flatnonzero(null_vector[1:])
            subset = squares.select_columns(involved)
            if Factorizer(subset.data).size <= tuning.MAX_DIRECT_SIZE:
                aliased[involved] = _find_aliased(subset, max_rows, 0)
                return aliased
            # A random null vector ends at an aliased column. Probe without that one.
            rest = subset.select_columns(np.arange(len(involved) - 1))
            aliased[involved] = np.append(
                _find_aliased(rest, max_rows, n_probes - 1), True
            )
            return aliased
    if not can_factor:
        return aliased
    return find_aliased_parameters(factorizer.factorize(hessian), squares.shape)[1:]


def find_aliased_parameters(factor: Factor, shape: tuple[int, int]) -> Array:
    """Return the mask of the aliased parameters, given the null model's ``factor``.

    Of each collinear group the last column is aliased, in every one of the ``shape[0]``
    outputs.
    """
    if isinstance(factor, SchurFactor):
        return _move_aliasing_to_last_columns(factor)
    return np.tile(factor.dropped.reshape(shape).any(axis=0), shape[0])


def _move_aliasing_to_last_columns(factor: SchurFactor) -> Array:
    """Return the parameters that a factor in the columns' own order would drop.

    They are the pivots of the null space's basis in echelon form, from the right.
    """
    aliased = factor.dropped.copy()
    early = factor.rest[aliased[factor.rest] & (factor.rest < factor.eliminated[-1])]
    early = early[factor.diagonal[early] > 0]
    if not len(early):
        return aliased
    scale = np.sqrt(factor.diagonal)
    basis = np.array([factor.compute_null_direction(j) * scale for j in early])
    basis /= np.abs(basis).max(axis=1, keepdims=True)
    aliased[early] = False
    is_pivot = select_independent_columns(
        lambda complement, chunk: complement @ basis[:, ::-1][:, chunk],
        np.eye(len(early)),
        np.full(len(aliased), tuning.NULL_VECTOR_THRESHOLD**2),
    )
    return aliased | is_pivot[::-1]


def _find_aliased_in_row_space(hessian: Hessian, data: InMemoryDataset) -> Array:
    """Return the aliased columns of ``data``, which has fewer rows than columns."""
    weight = np.ones(data.n) if data.rows.weight is None else data.rows.weight
    rows = np.flatnonzero(weight)
    roots = np.sqrt(weight[rows], dtype=np.float64)
    diagonal = hessian.compute_diagonal()[1].ravel()
    floors = tuning.ALIASED_PIVOT_RATIO * diagonal
    floors += hessian.compute_rounding_floor(diagonal, assume_float64=False)
    complement = np.eye(len(rows))
    if hessian.objective.fit_intercept:
        complement = _remove_from_complement(complement, roots[:, None])

    def project(complement: Array, chunk: slice) -> Array:
        indices = np.arange(data.d)[chunk]
        columns = data.select_columns(indices).rows.X.take_rows(rows)
        columns = (columns - data.centre[indices]) * roots[:, None]
        used = np.flatnonzero(columns.any(axis=1))  # few, if X is sparse
        return complement[:, used] @ columns[used]

    hessian.objective.count_passes()
    return ~select_independent_columns(project, complement, floors[1:])


def select_independent_columns(
    project: Callable[[Array, slice], Array], complement: Array, floors: Array
) -> Array:
    """Return the mask of a wide matrix's columns that are independent of earlier ones.

    The rows of ``complement`` are an orthonormal basis of the directions that the
    columns so far do not span, and ``project`` multiplies such a basis by a slice of
    the columns. A column is independent if the square of that residual is above its
    entry of ``floors``. This is Householder QR that skips dependent columns.
    """
    is_independent = np.zeros(len(floors), bool)
    for start in range(0, len(floors), tuning.QR_BLOCK_SIZE):
        if not len(complement):
            break
        chunk = slice(start, start + tuning.QR_BLOCK_SIZE)
        projected = project(complement, chunk)
        residuals = projected.T.copy()
        chosen: list[int] = []
        for j, floor in enumerate(floors[chunk].tolist()):
            squared_norm = np.einsum("i,i->", residuals[j], residuals[j])
            if squared_norm > floor and len(chosen) < len(complement):
                chosen.append(j)
                overlaps = np.einsum("ij,j->i", residuals[j + 1 :], residuals[j])
                residuals[j + 1 :] -= np.outer(overlaps / squared_norm, residuals[j])
        if chosen:
            is_independent[chunk][chosen] = True
            complement = _remove_from_complement(complement, projected[:, chosen])
    return is_independent


def _remove_from_complement(complement: Array, projected: Array) -> Array:
    """Return the basis of the part of ``complement`` orthogonal to ``projected``."""
    reflectors, factors = np.linalg.qr(projected, "raw")
    count = len(factors)
    vectors = np.triu(reflectors, 1) + np.eye(*reflectors.shape)
    # The compact WY form of the reflections (Joffrain and others, 2006).
    coupling = np.tril(vectors @ vectors.T, -1) * factors[:, None] + np.eye(count)
    along = np.linalg.solve(coupling, factors[:, None] * (vectors @ complement))
    return complement[count:] - vectors[:, count:].T @ along
