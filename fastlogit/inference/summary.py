"""A table of coefficients, for terminals, notebooks and data frames."""

from dataclasses import dataclass
from html import escape
from typing import Any

import numpy as np

from ..matrices import Array


@dataclass(frozen=True, repr=False)
class Summary:
    """The result of ``summary()``. Print it, display it, or call `to_frame`."""

    title: str
    metadata: dict[str, str]
    labels: dict[str, list[Any]]  # "term", and for the multinomial "class" before it
    columns: dict[str, Array]
    printed_columns: list[str]
    remarks: list[str]  # one per row, or ""
    notes: list[str]

    def to_frame(self) -> Any:
        """Return a pandas frame of every column at full precision, indexed by term."""
        import pandas as pd

        return pd.DataFrame(self.labels | self.columns).set_index(list(self.labels))

    def _format_cells(self) -> list[list[str]]:
        """Return the printed table's text: the header, then a list for each row."""
        table = [
            [name, *map(_format_text, values)] for name, values in self.labels.items()
        ]
        table += [
            [name, *(_format_number(name, x) for x in self.columns[name])]
            for name in self.printed_columns
        ]
        if any(self.remarks):
            table.append(["", *self.remarks])
        return [list(row) for row in zip(*table, strict=True)]

    def __repr__(self) -> str:
        cells, n_labels = self._format_cells(), len(self.labels)
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
        rows = [
            "  ".join(
                cell.ljust(width) if j < n_labels else cell.rjust(width)
                for j, (cell, width) in enumerate(zip(row, widths, strict=True))
            ).rstrip()
            for row in cells
        ]
        separator, width = "-" * max(map(len, rows)), max(map(len, self.metadata))
        metadata = [
            f"{name:<{width}}  {_format_text(value)}"
            for name, value in self.metadata.items()
        ]
        return "\n".join(
            [
                self.title,
                *metadata,
                "",
                rows[0],
                separator,
                *rows[1:],
                separator,
                *self.notes,
            ]
        )

    def _repr_html_(self) -> str:
        def format_row(cells: Any, tag: str, n_labels: int) -> str:
            alignments = ["left"] * n_labels + ["right"] * len(cells)
            parts = (
                f'<{tag} style="text-align: {alignment}">{escape(cell)}</{tag}>'
                for cell, alignment in zip(cells, alignments, strict=False)
            )
            return f"<tr>{''.join(parts)}</tr>"

        (header, *body), n = self._format_cells(), len(self.labels)
        metadata = "".join(format_row(pair, "td", 2) for pair in self.metadata.items())
        rows = "".join(format_row(cells, "td", n) for cells in body)
        notes = "".join(f"<p>{escape(note)}</p>" for note in self.notes)
        return (  # the classes keep MathJax away from dollar signs in names
            f'<div class="tex2jax_ignore mathjax_ignore">'
            f"<p><b>{escape(self.title)}</b></p>"
            f"<table>{metadata}</table>"
            f"<table><thead>{format_row(header, 'th', n)}</thead>"
            f"<tbody>{rows}</tbody></table>{notes}</div>"
        )


def _format_text(value: Any) -> str:
    """Return ``value`` as a string, escaped if it has unprintable characters."""
    text = str(value)
    return text if text.isprintable() else repr(text)


def _format_number(column: str, value: float) -> str:
    """Return ``value`` at the precision that suits the ``column`` of that name."""
    if np.isnan(value):
        return "-"
    if column == "p":
        if value < 1e-300:
            return "<1e-300"
        return f"{value:.1e}" if value < 1e-3 else f"{value:.3f}"
    if column in ("z", "t"):
        return f"{value:.2f}" if abs(value) < 1e5 else f"{value:.2e}"
    if "ratio" in column and 0 < abs(value - 1) < 5e-3:  # as when X has small units
        return f"{value:.{min(2 - int(np.log10(abs(value - 1))) + 1, 12)}f}"
    return f"{value:#.4g}".rstrip(".")
