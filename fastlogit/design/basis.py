"""Terms made from the columns of X, for ``basis=``."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import combinations_with_replacement, groupby
from math import comb
from typing import Any, Protocol, runtime_checkable

import numpy as np
from numpy.typing import ArrayLike

from ..datasets.sampling import get_probe_rows
from ..limits import MAX_TERMS
from ..matrices import Array, DesignMatrix, ExpandedMatrix
from ..validation import settings
from ..validation.matrix import Names, get_column_names
from ..validation.vectors import as_shaped

#: A column is centred if lower powers explain all but this fraction of its highest.
MIN_UNEXPLAINED_FRACTION = 1e-8


@runtime_checkable
class Expansion(Protocol):
    """The interface of ``basis=``."""

    def n_terms(self, d: int) -> int:
        """Return the number of terms for ``d`` columns, or raise ValueError."""

    def term_names(self, names: list[str]) -> list[str]:
        """Return the names of the terms, given the ``names`` of the columns."""

    def __call__(self, X: Array) -> Array:
        """Return the terms for the rows ``X``."""


@dataclass
class Polynomial:
    """All products of up to ``degree`` columns, without the constant.

    The terms come in the order of scikit-learn's ``PolynomialFeatures``.

    Parameters
    ----------
    degree : int
    interactions : bool
        False keeps only the powers of single columns.
    centre : array of shape (d,), optional
        Subtracted from the columns first. By default a fit centres only a column whose
        raw powers would lose 8 digits, such as a Unix time; the terms' names show it.

    Examples
    --------
    >>> import fastlogit as fl
    >>> fl.Polynomial(2).term_names(["a", "b"])
    ['a', 'b', 'a^2', 'a b', 'b^2']
    """

    degree: int = 2
    interactions: bool = True
    centre: ArrayLike | None = None

    def n_terms(self, d: int) -> int:
        degree = settings.check_count(self.degree, "degree")
        if self.centre is not None:
            as_shaped(self.centre, "centre", (d,))
        if settings.check_flag(self.interactions, "interactions"):
            return comb(d + degree, degree) - 1
        return d * degree

    def term_names(self, names: list[str]) -> list[str]:
        if self.centre is not None:
            shifts = zip(names, np.ravel(self.centre), strict=True)
            names = [f"({name}{-c:+.15g})" if c else name for name, c in shifts]
        columns, terms = range(len(names)), []
        for degree in range(1, self.degree + 1):
            for term in (
                combinations_with_replacement(columns, degree)
                if self.interactions
                else ((j,) * degree for j in columns)
            ):
                powers = ((names[j], len(list(run))) for j, run in groupby(term))
                terms.append(" ".join(f"{x}^{p}" if p > 1 else x for x, p in powers))
        return terms

    def build_runs(self, d: int) -> Array:
        """Return how to compute the terms of ``d`` columns, as (first, count, j) rows.

        Each row appends ``terms[first : first + count]`` times column j. With j = -1,
        each of those terms is multiplied by its own column.
        """
        # starts[j] is the first term of the previous degree with no column before j.
        runs, starts, end = [], list(range(d)), d
        for _ in range(1, self.degree):
            last = end
            for j in range(d) if self.interactions else [-1]:
                first, starts[j] = starts[j] if j >= 0 else last - d, end
                runs.append((first, last - first, j))
                end += last - first
        return np.array(runs, np.intp).reshape(-1, 3)

    def _get_centre(self, d: int) -> Array:
        return (
            np.zeros(d) if self.centre is None else np.array(self.centre, float).ravel()
        )

    def compiled(self, d: int) -> tuple[int, Array, Array]:
        """Return the `CompiledBasis` for ``d`` columns."""
        return 0, self.build_runs(d), self._get_centre(d)

    def __call__(self, X: Array) -> Array:
        end = d = np.shape(X)[1]
        terms = np.empty((self.n_terms(d), len(X)))
        np.subtract(X, self._get_centre(d), terms[:d].T)
        for first, count, j in self.build_runs(d).tolist():
            factor = terms[j] if j >= 0 else terms[:d]
            np.multiply(terms[first : first + count], factor, terms[end : end + count])
            end += count
        return terms.T

    def with_centre_for(self, X: DesignMatrix) -> "Polynomial":
        """Return the basis, centred where raw powers of ``X`` would lose digits."""
        if self.centre is not None:
            return self
        rows = X.take_rows(get_probe_rows(X.shape[0]))
        medians = np.median(rows, axis=0)
        spread = np.quantile(np.abs(rows - medians), 0.75, axis=0)
        spread = np.where(spread > 0, spread, np.ptp(rows, axis=0))
        is_distant = (spread > 0) & (
            spread < np.abs(medians) * MIN_UNEXPLAINED_FRACTION ** (1 / self.degree)
        )
        if self.degree == 1 or not is_distant.any():
            return self
        digits = -np.floor(np.log10(np.where(is_distant, spread, 1))).astype(int)
        centre = map(round, np.where(is_distant, medians, 0).tolist(), digits.tolist())
        return replace(self, centre=list(centre))


class TermNames(Sequence[str]):
    """The terms' names, built on first use: only messages and summaries need them."""

    def __init__(self, basis: Expansion, X: ExpandedMatrix) -> None:
        self.basis, self.size = basis, X.shape[1]
        stored, stored_names = X.get_stored_matrix()
        self.source = stored_names, stored.shape[1]
        self._names: list[str] = []

    def __len__(self) -> int:
        return self.size

    def __getitem__(self, index: Any) -> Any:
        self._names = self._names or self.basis.term_names(
            get_column_names(*self.source)
        )
        return self._names[index]


def expand(basis: Any, X: DesignMatrix, names: Names) -> tuple[ExpandedMatrix, Names]:
    """Return the matrix of ``basis`` applied to ``X``, and the terms' names.

    ``names`` are those of the columns of ``X``. The terms are never stored in full.
    """
    if isinstance(basis, type) or not isinstance(basis, Expansion):
        raise ValueError(f"basis must be None or like fl.Polynomial(2), not {basis!r}")
    n_terms = basis.n_terms(X.shape[1]) if callable(basis.n_terms) else basis.n_terms
    if n_terms > MAX_TERMS:
        raise ValueError(f"basis gives {n_terms:,} terms; the limit is {MAX_TERMS:,}")
    compiled = None
    if hasattr(basis, "compiled") and not X.is_sparse:
        compiled = basis.compiled(X.shape[1])
    terms = ExpandedMatrix(X, names, basis, n_terms, compiled)
    return terms, TermNames(basis, terms)
