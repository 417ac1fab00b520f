"""What all the chunks of a source must have in common."""

from typing import NamedTuple

from ..validation.groups import MAX_CLUSTER_COLUMNS
from ..validation.matrix import Names, format_column
from .chunk import VECTORS, Chunk


class Schema(NamedTuple):
    """The columns and vectors of the chunk at ``location``."""

    location: str
    n_columns: int
    names: Names
    factors: dict[int, str]  # by column index: the kind of its levels
    traits: dict[str, bool]

    @classmethod
    def from_chunk(cls, chunk: Chunk, location: str) -> "Schema":
        traits = {f"has {name}": getattr(chunk, name) is not None for name in VECTORS}
        groups = chunk.groups
        traits["has strata"] = groups is not None and groups.has_strata
        for count in range(1, MAX_CLUSTER_COLUMNS + 1):
            traits[f"has {count} column(s) of clusters"] = (
                groups is not None and groups.n_cluster_columns == count
            )
        traits["is sparse"] = chunk.get_numeric_columns().is_sparse
        traits["is a frame"] = chunk.names is not None
        traits["has a column of offsets for each class"] = (
            getattr(chunk.offset, "ndim", 0) == 2
        )
        labels = chunk.labels
        traits["has text in y"] = labels is not None and isinstance(labels[0], str)
        factors = {
            j: "text" if isinstance(levels[0], str) else "categories that are not text"
            for j, (_, levels) in chunk.get_factors().items()
        }
        return cls(location, chunk.X.shape[1], chunk.names, factors, traits)

    def check_matches(self, later: "Schema") -> None:
        """Raise ValueError if the schema ``later`` differs from this one."""
        if difference := self._find_difference(later):
            actual, expected = difference
            raise ValueError(
                "the chunks of X must be alike, but "
                f"{later.location}{',' * (',' in later.location)} {actual}, "
                f"while {self.location} {expected}"
            )

    def _find_difference(self, later: "Schema") -> tuple[str, str] | None:
        """Describe the first difference, for ``later`` and then for this schema."""
        for trait, value in later.traits.items():
            if value != self.traits[trait]:
                negation = trait.replace("has", "does not have", 1).replace(
                    "is ", "is not ", 1
                )
                return (trait, negation) if value else (negation, trait)
        if later.names and self.names and later.names != self.names:
            if extra := [name for name in later.names if name not in self.names]:
                return f"has the columns {extra}", "does not"
            if missing := [name for name in self.names if name not in later.names]:
                return f"lacks the columns {missing}", "has them"
            return f"has the order {later.names}", f"has {self.names}"
        if later.n_columns != self.n_columns:
            return f"has {later.n_columns} columns", f"has {self.n_columns}"
        for j, _ in later.factors.items() ^ self.factors.items():
            actual, expected = (s.factors.get(j, "numbers") for s in (later, self))
            return f"has {actual} in {format_column(self.names, j)}", f"has {expected}"
        return None
