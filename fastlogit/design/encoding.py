"""Encode text and categorical columns as integer codes, with one term per level."""

from collections.abc import Collection, Hashable, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cached_property
from itertools import accumulate
from numbers import Number
from typing import Any

import numpy as np

from ..matrices import Array, SplitMatrix
from ..validation.categories import Factor, Table, check_no_missing
from ..validation.numbers import is_missing

# The codes of levels that have no term
REFERENCE_LEVEL = -1
UNSEEN_LEVEL = -2
#: pandas reads a Parquet directory's Boolean partitions as categories of this text.
_BOOLEAN_NAMES = {"false": False, "False": False, "true": True, "True": True}


@dataclass
class Encoding:
    """The levels of each column in a fit; None for a numeric column."""

    names: list[Hashable]
    levels: list[list[Any] | None]
    has_reference: list[bool]  # whether the first level has no term

    @cached_property
    def widths(self) -> list[int]:
        """The number of terms of each column."""
        pairs = zip(self.levels, self.has_reference, strict=True)
        return [
            1 if levels is None else len(levels) - n_dropped
            for levels, n_dropped in pairs
        ]

    @cached_property
    def term_names(self) -> list[str]:
        return [
            f"{name}" if levels is None else f"{name}[{level}]"
            for name, levels, n_dropped in self._zip_columns()
            for level in (levels or [None])[n_dropped:]
        ]

    def find_full_factor_terms(self) -> list[slice]:
        """Return the slice of terms of each factor that has no reference level."""
        ends = zip(self._zip_columns(), accumulate(self.widths), strict=True)
        return [
            slice(end - len(levels), end)
            for (_, levels, n_dropped), end in ends
            if levels and not n_dropped
        ]

    def _zip_columns(self) -> Any:
        return zip(self.names, self.levels, self.has_reference, strict=True)

    @cached_property
    def _layout(self) -> tuple[dict[int, dict[Any, int]], Array]:
        """The term index of each level by column, and those of the numeric columns."""
        term_starts, lookups, numeric_terms = accumulate([0, *self.widths]), {}, []
        for j, (_, levels, n_dropped) in enumerate(self._zip_columns()):
            start = next(term_starts)
            if levels is None:
                numeric_terms.append(start)
            else:
                terms = [REFERENCE_LEVEL] * n_dropped + list(
                    range(start, start + self.widths[j])
                )
                lookups[j] = dict(zip(levels, terms, strict=True))
        return lookups, np.array(numeric_terms, np.intp)

    def encode(
        self, columns: Sequence[Any], n: int, ignore_unseen: bool
    ) -> SplitMatrix:
        """Return the terms of the ``n`` rows of ``columns``.

        Levels are matched by value, whatever the column's dtype. An unseen level is an
        error, unless it has the type of the others and ``ignore_unseen`` gives it no
        term.
        """
        lookups, numeric_terms = self._layout
        dense: list[Array] = []
        codes = np.empty((n, len(lookups)), np.int32)
        for j, column in enumerate(columns):
            if j in lookups:
                column_codes, name = codes[:, j - len(dense)], self.names[j]
                column_codes[:] = _look_up_terms(
                    column, name, lookups[j], ignore_unseen
                )
            elif isinstance(column, Factor):
                raise ValueError(
                    f"column {self.names[j]!r} of X has type {column.kind}, but held "
                    "numbers in the fit"
                )
            else:
                dense.append(column)
        return SplitMatrix(
            (n, sum(self.widths)), codes.ravel(), None, None, dense, numeric_terms
        )


def _look_up_terms(
    column: Any, name: Any, lookup: dict[Any, int], ignore_unseen: bool
) -> Array:
    """Return the term index in ``lookup`` of each row of ``column``."""
    if isinstance(column, Factor):
        index, values = column.factorise(False)
    else:
        distinct, index = np.unique(column, return_inverse=True)
        values = distinct.tolist()
    try:
        terms = [lookup.get(value, UNSEEN_LEVEL) for value in values]
    except TypeError as error:
        raise ValueError(f"column {name!r} of X has an {error}") from None
    if UNSEEN_LEVEL not in terms and (
        len(values) == len(index) == 1 or index.min() >= 0
    ):
        return np.array(terms, np.int32).take(index)

    check_no_missing(np.array([*map(is_missing, values), True])[index], name)
    is_partition = isinstance(column, Factor) and "categor" in str(column.kind).lower()
    if is_partition and all(isinstance(level, bool | np.bool_) for level in lookup):
        terms = [lookup.get(_BOOLEAN_NAMES.get(v, v), UNSEEN_LEVEL) for v in values]
    row_terms = np.array(terms, np.int32).take(index)
    is_unseen = row_terms == UNSEEN_LEVEL
    unseen = np.flatnonzero(np.bincount(index[is_unseen])).tolist()
    _check_level_types([values[k] for k in unseen], name, lookup)
    if not ignore_unseen and unseen:
        row = int(np.argmax(is_unseen))
        raise ValueError(
            f"X has {values[index[row]]!r} in column {name!r}, row {row}, a level that "
            "the fit did not see; handle_unknown='ignore' would give it no effect"
        )
    return np.maximum(row_terms, REFERENCE_LEVEL)


def _check_level_types(unseen: list[Any], name: Any, levels: Collection[Any]) -> None:
    """Raise ValueError for a value in ``unseen`` whose type none of ``levels`` has.

    Such a value, as "10" for the level 10, is a column read in another way.
    """
    missing_types = set(map(_classify_type, set(map(type, unseen))))
    for level in levels:
        missing_types.discard(_classify_type(type(level)))
        if not missing_types:
            return
    value = next(v for v in unseen if _classify_type(type(v)) in missing_types)
    raise ValueError(
        f"X has {value!r} of type {type(value).__name__} in column {name!r}, but the "
        f"fit's levels, such as {level!r}, have type {type(level).__name__}; convert "
        "the column to that type"
    )


def _classify_type(value_type: type) -> type:
    """Return the base type whose instances can equal those of ``value_type``."""
    if value_type is np.bool_:
        return Number
    bases = (str, Number, datetime, timedelta)
    return next((base for base in bases if issubclass(value_type, base)), value_type)


def fit_encoding(
    table: Table,
    names: Sequence[Hashable],
    weight: Array | None,
    penalised: Array,
    fit_intercept: bool,
    keep_unused: bool,
) -> tuple[Encoding, SplitMatrix]:
    """Return the encoding of ``table``, and its encoded terms.

    Only the levels with nonzero ``weight`` are kept, unless ``keep_unused`` keeps all
    that are declared, as a stream needs. A factor that is not ``penalised`` has a
    reference level. As in R, without an intercept the first such factor keeps all its
    levels.
    """
    encoding, columns = Encoding(list(names), [], []), list(table.columns)
    active_rows = slice(None) if weight is None or weight.all() else weight > 0
    for j, column in enumerate(columns):
        levels, has_reference = None, False
        if isinstance(column, Factor):
            columns[j] = column.materialise(names[j])
            index, values = columns[j].factorise(True)
            is_used = np.full(len(values), keep_unused)
            is_used[index[active_rows]] = True
            levels = [values[k] for k in np.flatnonzero(is_used).tolist()]
            if not penalised[j]:
                has_reference, fit_intercept = fit_intercept, True
        encoding.levels.append(levels)
        encoding.has_reference.append(has_reference)
    if not sum(encoding.widths):
        raise ValueError("X gives no terms: each of its columns has a single level")
    return encoding, encoding.encode(columns, table.shape[0], ignore_unseen=True)
