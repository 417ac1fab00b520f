"""From the columns of X to the terms that have coefficients."""

from copy import deepcopy
from typing import Any, NamedTuple

import numpy as np

from ..datasets.selection import select_columns
from ..matrices import Array, DesignMatrix, SplitMatrix
from ..validation import settings
from ..validation.categories import Factor, Table
from ..validation.matrix import (
    CheckedTable,
    Names,
    as_table,
    find_column,
    format_column,
    get_column_names,
    make_empty_error,
)
from ..validation.vectors import as_shaped, as_vector, as_weights, fill_weightless_rows
from .basis import Expansion, Polynomial, expand
from .encoding import Encoding, fit_encoding


class DesignSpec(NamedTuple):
    """How a fit made its terms, so that later input gets the same ones."""

    offset_index: int | None = None
    encoding: Encoding | None = None
    basis: Expansion | None = None

    def get_term_names(self, names: Names, d: int) -> list[str]:
        """Return the terms' names for an input of ``d`` columns with ``names``."""
        terms = get_column_names(names, d)
        if self.offset_index is not None:
            del terms[self.offset_index]
        if self.encoding:
            terms = self.encoding.term_names
        return self.basis.term_names(terms) if self.basis else terms


class Design(NamedTuple):
    """The terms of a fit, as the matrix ``X``, and the ``spec`` that made them."""

    X: DesignMatrix
    names: Names  # of the columns of X
    offset: Any
    spec: DesignSpec
    input_shape: tuple[int, Names]  # the column count and names of the user's X
    term_names: Names  # with the dropped terms
    penalty_factor: Array | None = None  # per term
    kept_terms: Array | None = None  # indices of the terms in X, if any were dropped

    @property
    def n_terms(self) -> int:
        """The number of terms, with the dropped ones."""
        if self.kept_terms is None:
            return self.X.shape[1]
        return self.input_shape[0] - (self.spec.offset_index is not None)

    def without_empty_terms(self) -> "Design":
        """Drop the penalised sparse columns that have no nonzeros, if most are such.

        Their coefficients are 0. Hashed features are mostly empty.
        """
        X, factors = self.X, self.penalty_factor
        if (
            not isinstance(X, SplitMatrix)
            or not X.is_csr
            or 20 * X.shape[1] < len(X.indices)
        ):
            return self
        is_used = np.zeros(X.shape[1], bool) if factors is None else factors == 0
        is_used[X.indices] = True
        kept_terms = np.flatnonzero(is_used)
        if not 0 < len(kept_terms) < X.shape[1] / 2:
            return self
        names = (
            kept_terms.tolist()
            if self.names is None
            else [self.names[j] for j in kept_terms.tolist()]
        )
        factors = None if factors is None else factors[kept_terms]
        return self._replace(
            X=select_columns(X, kept_terms),
            names=names,
            penalty_factor=factors,
            kept_terms=kept_terms,
        )

    def shift_factor_levels(self, coef: Array, intercept: Any) -> Any:
        """Shift a lasso's ``coef`` in place, and return the new ``intercept``.

        If no level of a factor is 0, a common shift can leave the objective unchanged.
        One level is made 0, so that the others are effects relative to it.
        """
        encoding, rows = self.spec.encoding, np.atleast_2d(coef)
        shifts = np.zeros(len(rows))
        for terms in encoding.find_full_factor_terms() if encoding else ():
            for k, levels in enumerate(rows[:, terms]):
                if levels.all() and levels.min() < 0 < levels.max():
                    nearest = levels[levels < 0].max(), levels[levels > 0].min()
                    shifts[k] += (shift := levels[np.isin(levels, nearest)][0])
                    levels -= shift
        if len(rows) == 1:
            return intercept + shifts.item()
        return intercept + (shifts - shifts.mean())

    def restore_dropped_terms(self, values: Array) -> Array:
        """Insert zeros for the dropped terms along the last axis of ``values``."""
        if self.kept_terms is None:
            return values
        out = np.zeros((*values.shape[:-1], self.n_terms), values.dtype)
        out[..., self.kept_terms] = values
        return out


IDENTITY_SPEC = DesignSpec()


class DesignOptions(NamedTuple):
    """The settings of a fit that decide its terms. `build_design` checks them."""

    is_penalised: bool  # a penalised factor keeps all its levels
    fit_intercept: Any
    penalty_factor: Any = None
    drop_empty_terms: bool = False  # see `Design.without_empty_terms`
    offset_column: Any = None
    basis: Any = None
    keep_unused_levels: bool = False  # for later calls of `partial_fit`
    allow_no_columns: bool = False  # for a model of the intercept alone


def build_design(
    X: Any, offset: Any, sample_weight: Any, options: DesignOptions
) -> Design:
    """Check ``X``, and turn its columns into the terms that ``options`` describe.

    A level whose rows all have ``sample_weight`` 0 gets no term. ``offset`` is stored
    unchecked.
    """
    fit_intercept, penalty_factor = options.fit_intercept, options.penalty_factor
    offset_column, basis = options.offset_column, options.basis
    # A pilot lists the levels of all the rows, and may lack their nonzeros.
    is_pilot = isinstance(X, CheckedTable)
    X, names = as_table(X)
    input_shape, offset_index, encoding, factors = (X.shape[1], names), None, None, None
    if offset_column is not None:
        offset_index = find_column(offset_column, "offset_column", names, X.shape[1])
        weight = as_weights(sample_weight, X.shape[0], allow_all_zero=True)
        X, names, offset = _split_offset(X, names, offset, offset_index, weight)
    if not X.shape[1]:
        _check_intercept_only(X.shape, options)
        basis = penalty_factor = None  # they apply to columns
    if basis is not None:
        if isinstance(X, Table):
            raise ValueError(f"basis needs numbers: {X.describe_first_factor(names)}")
        basis = deepcopy(basis)
        if (
            isinstance(basis, Polynomial)
            and fit_intercept
            and basis.n_terms(X.shape[1])
        ):
            with np.errstate(all="ignore"):
                basis = basis.with_centre_for(X)
        X, names = expand(basis, X, names)
    if penalty_factor is not None:
        factors = _check_penalty_factor(penalty_factor, X.shape[1], names)
    if isinstance(X, Table):
        strengths = np.ones(X.shape[1]) if factors is None else factors
        encoding, X = fit_encoding(
            X,
            names or (),
            as_weights(sample_weight, X.shape[0]),
            (strengths > 0) & options.is_penalised,
            settings.check_flag(fit_intercept, "fit_intercept"),
            options.keep_unused_levels or is_pilot,
        )
        names = encoding.term_names
        factors = None if factors is None else np.repeat(factors, encoding.widths)
    spec = DesignSpec(offset_index, encoding, basis)
    design = Design(X, names, offset, spec, input_shape, names, factors)
    if options.drop_empty_terms and not is_pilot:
        return design.without_empty_terms()
    return design


def _check_intercept_only(shape: tuple[int, ...], options: DesignOptions) -> None:
    """Raise ValueError unless ``options`` allow terms of ``shape``, with no column."""
    if not options.allow_no_columns:
        hint = (
            "For a model of the intercept alone, pass a frame without columns, such as "
            "frame[[]], to LogisticRegression or GLM, or use fit_glm."
        )
        raise make_empty_error(shape, "X", hint)
    if not options.fit_intercept:
        raise ValueError(
            "X gives no terms and fit_intercept is False, so there is nothing to fit"
        )


def apply_design_spec(
    spec: DesignSpec,
    X: DesignMatrix | Table,
    names: Names,
    offset: Any,
    ignore_unseen: bool,
) -> tuple[DesignMatrix, Names, Any]:
    """Return the terms, their names and the offset for ``X``, following ``spec``.

    ``X`` has the columns of the fit. An unseen level is an error unless
    ``ignore_unseen``.
    """
    offset_index, encoding, basis = spec
    if offset_index is not None:
        X, names, offset = _split_offset(X, names, offset, offset_index)
    if encoding:
        if not isinstance(X, Table) and X.is_sparse:
            raise ValueError("X is sparse, but the model was fitted on categories")
        columns = X.columns if isinstance(X, Table) else X.get_columns()
        X, names = (
            encoding.encode(columns, X.shape[0], ignore_unseen),
            encoding.term_names,
        )
    elif isinstance(X, Table):
        raise ValueError(
            f"{X.describe_first_factor(names)}, but held numbers in the fit"
        )
    if basis is not None:
        X, names = expand(basis, X, names)
    return X, names, offset


def _split_offset(
    X: Any, names: Names, offset: Any, j: int, weight: Array | None = None
) -> tuple[Any, Names, Array]:
    """Return ``X`` and ``names`` without column ``j``, and that column.

    It may hold anything in a row whose ``weight`` is 0.
    """
    n, d = X.shape
    if offset is not None:
        raise ValueError("offset cannot be given to a model that has an offset_column")
    label = f"the offset in {format_column(names, j)} of X"
    if isinstance(X, Table):
        offset, X = X.columns[j], Table(X.columns[:j] + X.columns[j + 1 :], (n, d - 1))
        if isinstance(offset, Factor):
            raise ValueError(f"{label} must hold numbers, not {offset.kind}")
    else:
        (offset,), X = X.take_columns([j]), X.drop_column(j)
    other_names = [name for k, name in enumerate(names or range(d)) if k != j]
    return (
        X,
        other_names,
        as_vector(fill_weightless_rows(offset, label, weight), label, n),
    )


def _check_penalty_factor(penalty_factor: Any, d: int, names: Names) -> Array:
    """Return a factor for each of ``d`` columns, from ``penalty_factor``.

    A dict, or a Series with string keys, is matched to ``names``; other columns get 1.
    """
    keys = list(penalty_factor.keys()) if hasattr(penalty_factor, "keys") else []
    if isinstance(penalty_factor, dict) or any(isinstance(key, str) for key in keys):
        if unknown := [key for key in keys if key not in (names or ())]:
            raise ValueError(
                f"penalty_factor has the keys {unknown}, which are not columns of X"
            )
        penalty_factor = [penalty_factor.get(name, 1) for name in names or range(d)]
    factors = as_shaped(penalty_factor, "penalty_factor", (d,))
    if factors.min() < 0:
        column = format_column(names, int(factors.argmin()))
        raise ValueError(f"penalty_factor is negative for {column}")
    return factors
