"""The text and categorical columns of a frame, before they are encoded as terms."""

from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ..matrices import Array, find_float_dtype


class Factor(NamedTuple):
    """A categorical column, which is factorised on demand.

    ``factorise(ordered)`` returns each row's index (-1 if it is missing) and the list
    of values. Those are distinct and in the column's own order only if ``ordered``.
    """

    factorise: Callable[[bool], tuple[Array, list[Any]]]
    kind: Any  # the column's dtype, for messages

    def materialise(self, name: Any) -> "Factor":
        """Return a copy that caches its factorisation, and reject missing values."""
        factorisation = self.factorise(True)
        check_no_missing(factorisation[0] < 0, name)
        return self._replace(factorise=partial(get_factorisation, factorisation))


class Table(NamedTuple):
    """The columns of a frame in which at least one column is categorical."""

    columns: list[Any]  # arrays and factors
    shape: tuple[int, int]

    @property
    def dtype(self) -> np.dtype[Any]:
        return find_float_dtype(
            {c.dtype for c in self.columns if not isinstance(c, Factor)}
        )

    def describe_first_factor(
        self, names: Sequence[Hashable] | None, argument: str = "X"
    ) -> str:
        """Return the name and dtype of the first categorical column, for a message."""
        j = [isinstance(column, Factor) for column in self.columns].index(True)
        name = names[j] if names else j
        return f"column {name!r} of {argument} has type {self.columns[j].kind}"


def check_no_missing(missing: Array, name: Any) -> None:
    """Raise ValueError if the mask ``missing`` marks a row of the column ``name``."""
    if missing.any():
        raise ValueError(
            f"X contains NaN (a missing value) in column {name!r}, "
            f"row {missing.argmax()}; drop such rows, or give them a category"
        )


def get_factorisation(result: Any, ordered: bool) -> Any:
    """Return ``result``. Bound by `partial`, this is a picklable ``factorise``."""
    return result
