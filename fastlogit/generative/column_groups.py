"""Groups of columns that each follow one distribution."""

from copy import deepcopy
from typing import Any, NamedTuple

import numpy as np

from ..datasets.engine import Engine
from ..datasets.moments import compute_column_ranges
from ..matrices import Array, DesignMatrix
from ..validation import settings
from ..validation.matrix import (
    Names,
    check_values,
    find_first_failure,
    find_invalid_value,
    format_column,
)
from .distributions import DISTRIBUTIONS, Distribution, Support


class ColumnGroup(NamedTuple):
    """A distribution, with the indices of its columns and of its terms."""

    distribution: Distribution
    columns: Array
    terms: Array  # the indices of its statistics in the basis

    def index_terms(self, classes: slice | Array) -> tuple[Any, ...]:
        """Return the index of the group's terms in the rows ``classes`` of an array.

        It uses slices where possible, so that indexing makes no copy.
        """
        terms = self.terms
        if len(terms) and (terms[1:] - terms[:-1] == 1).all():
            return classes, slice(terms[0], terms[-1] + 1)
        return (
            (classes, terms) if isinstance(classes, slice) else np.ix_(classes, terms)
        )

    def select_columns(self, rows: Array) -> Array:
        """Return the group's columns of ``rows``, read-only, for a user's code."""
        in_order = (
            len(self.columns) == rows.shape[1] and (np.diff(self.columns) > 0).all()
        )
        selected = rows.view() if in_order else rows[:, self.columns]
        selected.flags.writeable = False
        return selected


class ColumnGroupBasis:
    """The sufficient statistics of all the groups, as a basis.

    ``specification`` is the classifier's ``distribution`` parameter. If every statistic
    is the column itself (``is_linear``), the terms are the columns of ``X`` in order.
    """

    def __init__(self, specification: Any, X: DesignMatrix, names: Names) -> None:
        self.d = X.shape[1]
        pairs = _check_pairs(specification, self.d, names)
        self.is_linear = all(
            type(distribution).statistic is Distribution.statistic
            for distribution, _ in pairs
        )
        self.groups, self.size, row = [], 0, X.take_rows(slice(1))
        for distribution, columns in pairs:
            count = np.size(distribution.statistic(row[:, columns]))
            terms = (
                columns if self.is_linear else np.arange(self.size, self.size + count)
            )
            self.groups.append(ColumnGroup(distribution, columns, terms))
            self.size += count

    def __repr__(self) -> str:
        return f"SufficientStatistic({[group.distribution for group in self.groups]})"

    def get_layout(self) -> list[tuple[type, list[int]]]:
        """Return the distribution type and the column indices of each group."""
        return [(type(g.distribution), g.columns.tolist()) for g in self.groups]

    def n_terms(self, d: int) -> int:
        if d != self.d:
            raise ValueError(f"X has {d} columns, but the basis was made for {self.d}")
        return self.size

    def term_names(self, names: list[str]) -> list[str]:
        result = np.array([f"term {j}" for j in range(self.size)], dtype=object)
        for distribution, columns, terms in self.groups:
            if len(
                group_names := distribution.term_names([names[j] for j in columns])
            ) == len(terms):
                result[terms] = group_names
        return result.tolist()

    def __call__(self, X: Array) -> Array:
        if self.is_linear:
            return X
        blocks = [
            group.distribution.statistic(group.select_columns(X))
            for group in self.groups
        ]
        return np.column_stack(blocks) if len(blocks) > 1 else blocks[0]

    def compute_terms_and_base(self, X: Array) -> Array:
        """Return the terms of ``X``, and the log base density as a last column."""
        base = sum(
            group.distribution.log_base(group.select_columns(X))
            for group in self.groups
        )
        return np.column_stack([self(X), base])

    def compute_sparse_base(self, X: DesignMatrix) -> Array:
        """Return the log base density of each row of the sparse ``X``."""
        rows = X.to_scipy().astype(np.float64, copy=False)
        return np.sum(
            [
                distribution.sparse_log_base(rows[:, j])
                for distribution, j, _ in self.groups
            ],
            0,
        )

    def is_bounded(self) -> bool:
        """Return whether any distribution restricts the values of its columns."""
        return any(group.distribution.support != Support() for group in self.groups)

    def get_common_support(self, X: DesignMatrix) -> Support | None:
        """Return the support of all the columns of ``X``, if that is the only check.

        Return None if `check_support` has more to test, or nothing.
        """
        distributions = [group.distribution for group in self.groups]
        support = distributions[0].support
        is_uniform = self.is_linear and all(
            distribution.support == support
            and type(distribution).valid_rows is Distribution.valid_rows
            for distribution in distributions
        )
        allows_zeros = not X.is_sparse or support.low <= 0 <= support.high
        return support if is_uniform and allows_zeros and support != Support() else None

    def check_support(
        self, X: DesignMatrix, names: Names, engine: Engine, ranges: Array | None = None
    ) -> Array:
        """Raise ValueError for the first value of ``X`` outside its support.

        Return each column's maximum, or NaN if no support has a bound. ``ranges`` is
        the result of `compute_column_ranges`, if that is known.
        """
        for distribution, _, _ in self.groups if X.is_sparse else ():
            linear = type(distribution).statistic is Distribution.statistic
            if not (
                linear and distribution.support.low <= 0 <= distribution.support.high
            ):
                raise ValueError(f"X is sparse, but {distribution!r} needs dense data")
        low, high, fraction = np.full((3, self.d), np.nan)
        if self.is_bounded():
            low, high, fraction = (
                compute_column_ranges(X, engine) if ranges is None else ranges
            )
        for group in self.groups:
            support, j = group.distribution.support, group.columns
            outside = (low[j] < support.low) | (high[j] > support.high)
            if outside.any() or (support.whole and (fraction[j] != 0).any()):
                _raise_support_error(X, names, group)
            if type(group.distribution).valid_rows is not Distribution.valid_rows:
                _check_rows(X, names, group)
        return high


def _raise_support_error(X: DesignMatrix, names: Names, group: ColumnGroup) -> None:
    """Raise ValueError for the first value of ``group`` outside its support."""
    distribution, (low, high, is_integer) = (
        group.distribution,
        group.distribution.support,
    )

    def is_in_support(x: Array) -> Array:
        return (x >= low) & (x <= high) & (x == np.rint(x) if is_integer else True)

    check_values(X, names)
    if invalid := find_invalid_value(X, is_in_support, group.columns):
        i, j, value = invalid
        raise ValueError(
            f"X has {value:.15g} in {format_column(names, j)}, "
            f"row {i}, but {distribution!r} takes {distribution.support}"
        )


def _check_rows(X: DesignMatrix, names: Names, group: ColumnGroup) -> None:
    """Raise ValueError for the first row that breaks the row rule of ``group``."""
    distribution = group.distribution
    if index := find_first_failure(
        X, lambda rows: distribution.valid_rows(group.select_columns(rows))
    ):
        check_values(X, names)
        first, last = (format_column(names, j) for j in group.columns[[0, -1]].tolist())
        raise ValueError(
            f"the values of {distribution!r} ({first} to {last} of X) "
            f"must {distribution.row_rule}, "
            f"but do not in row {index[0]}"
        )


def _check_pairs(
    specification: Any, d: int, names: Names
) -> list[tuple[Distribution, Array]]:
    """Return a (distribution, column indices) pair for each nonempty group."""
    if isinstance(specification, str | Distribution | type):
        return [(_create_distribution(specification), np.arange(d))]
    if not isinstance(specification, list | tuple) or not all(
        isinstance(pair, list | tuple) and len(pair) == 2 for pair in specification
    ):
        raise ValueError(
            f"distribution must be a name or a list of (name, columns), "
            f"not {specification!r}"
        )
    pairs = [
        (_create_distribution(distribution), _find_column_indices(c, d, names))
        for distribution, c in specification
    ]
    use_counts = np.zeros(d, dtype=int)
    for _, columns in pairs:
        np.add.at(use_counts, columns, 1)
    for j in np.flatnonzero(use_counts != 1).tolist():
        raise ValueError(
            f"distribution must list each column once, but lists "
            f"{format_column(names, j)} {use_counts[j]} times"
        )
    return [pair for pair in pairs if len(pair[1])]


def _create_distribution(distribution: Any) -> Distribution:
    """Return a new instance of ``distribution``: a name, a class or an instance."""
    if isinstance(distribution, type) and issubclass(distribution, Distribution):
        return distribution()
    if isinstance(distribution, Distribution):
        return deepcopy(distribution)
    return DISTRIBUTIONS[
        settings.check_choice(distribution, "distribution", DISTRIBUTIONS)
    ]()


def _find_column_indices(columns: Any, d: int, names: Names) -> Array:
    """Return the indices of ``columns``: names, indices, a slice or a mask."""
    if not isinstance(columns, slice):
        indices = {
            name: j for j, name in enumerate(names or []) if isinstance(name, str)
        }
        columns = list(columns) if np.ndim(columns) else [columns]
        if unknown := [c for c in columns if isinstance(c, str) and c not in indices]:
            raise ValueError(f"distribution names {unknown}, which X does not have")
        columns = [indices.get(column, column) for column in columns]
    try:
        return np.arange(d)[columns]
    except (IndexError, TypeError) as error:
        raise ValueError(
            f"distribution has a column that X does not: {error}"
        ) from None
