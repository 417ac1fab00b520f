"""From the names that a user gives to parameter indices and contrast matrices."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from ..design.encoding import Encoding
from ..matrices import Array
from ..validation.matrix import find_column
from ..validation.vectors import as_shaped


class ParameterNames(NamedTuple):
    """The names of the entries of ``params_.ravel()``."""

    terms: list[str]
    encoding: Encoding | None
    classes: list[Any]  # of the rows of ``params_``; [None] for a single row

    @property
    def size(self) -> int:
        return len(self.classes) * (1 + len(self.terms))

    def find_indices(self, columns: Any, argument: str) -> Array:
        """Return the parameter indices of ``columns``, in every class.

        ``argument`` names the user's argument in an error.
        """
        columns = [columns] if np.isscalar(columns) else list(columns)
        if any(isinstance(c, int | np.integer) and c < 0 for c in columns):
            raise ValueError(
                f"{argument} has a negative position; a contrast needs "
                f"{self.size} values"
            )
        indices = [j for column in columns for j in self._find_terms(column, argument)]
        class_offsets = np.arange(len(self.classes)) * (1 + len(self.terms))
        return (class_offsets[:, None] + np.array(indices, dtype=int)).ravel()

    def _find_terms(self, column: Any, argument: str) -> list[int]:
        """Return the indices in one class of a term, a factor or the intercept."""
        if isinstance(column, str) and column not in self.terms:
            if self.encoding and column in self.encoding.names:
                j = self.encoding.names.index(column)
                start = 1 + sum(self.encoding.widths[:j])
                return list(range(start, start + self.encoding.widths[j]))
            if column == "intercept":
                return [0]
        return [1 + find_column(column, argument, self.terms, len(self.terms))]

    def build_contrasts(self, hypothesis: Any) -> Array:
        """Return the matrix, with a row per contrast, that ``hypothesis`` describes."""
        if _is_labelled(hypothesis):
            return self._build_labelled_contrast(hypothesis)
        if isinstance(hypothesis, list | tuple) and any(map(_is_labelled, hypothesis)):
            return np.vstack([self.build_contrasts(item) for item in hypothesis])
        if np.shape(hypothesis) == (self.size,) and not any(
            isinstance(item, str) for item in hypothesis
        ):
            hypothesis = [hypothesis]  # too long for positions of columns
        if np.ndim(hypothesis) == 2:
            return as_shaped(hypothesis, "hypothesis", (len(hypothesis), self.size))
        indices = self.find_indices(hypothesis, "hypothesis")
        return 1.0 * (indices[:, None] == np.arange(self.size))

    def _build_labelled_contrast(self, multipliers: Any) -> Array:
        """Return the contrast of ``multipliers``, a dict by term or by (class, term).

        A dict by term gives the same contrast in each class.
        """
        items = list(multipliers.items())
        values = as_shaped([v for _, v in items], "hypothesis", (len(items),))
        n_classes = len(self.classes)
        names_classes = n_classes > 1 and any(isinstance(k, tuple) for k, _ in items)
        contrast = np.zeros((n_classes if names_classes else 1, 1 + len(self.terms)))
        for (key, _), value in zip(items, values, strict=True):
            row, term = 0, key
            if names_classes:
                if not (
                    isinstance(key, tuple) and len(key) == 2 and key[0] in self.classes
                ):
                    raise ValueError(
                        f"hypothesis has the key {key!r}, which is not (class, term) "
                        f"for one of the classes {self.classes}"
                    )
                row, term = self.classes.index(key[0]), key[1]
            indices = self._find_terms(term, "hypothesis")
            if len(indices) != 1:
                raise ValueError(
                    f"hypothesis has the key {term!r}, a factor with {len(indices)} "
                    f"terms; name a term, or test them all with wald_test([{term!r}])"
                )
            contrast[row, indices[0]] += value
        if names_classes:
            return contrast.reshape(1, -1)
        return np.kron(np.eye(n_classes), contrast)


def _is_labelled(hypothesis: Any) -> bool:
    """Return whether ``hypothesis`` is a dict, or a series with names as its index."""
    if isinstance(hypothesis, Mapping):
        return True
    is_series = hasattr(hypothesis, "keys") and hypothesis.ndim == 1
    return is_series and all(isinstance(key, str | tuple) for key in hypothesis.index)
