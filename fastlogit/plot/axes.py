"""Axes, colours and text. Users' names are drawn literally, never as math text."""

from collections.abc import Iterable
from typing import Any

from matplotlib import colormaps, pyplot
from matplotlib.artist import Artist
from matplotlib.axes import Axes


def get_or_create_axes(ax: Axes | None) -> Axes:
    """Return ``ax``, or the axes of a new figure if it is None."""
    return ax or pyplot.subplots(layout="constrained")[1]


def get_colour(k: int) -> Any:
    """Return the colour of series ``k``: ten dark colours, then ten light ones."""
    return colormaps["tab20"](2 * (k % 10) + k // 10 % 2)


def escape_text(text: Any) -> str:
    """Return ``text`` as a string in which matplotlib finds no math text."""
    return str(text).replace("$", r"\$")


def add_to_legend(ax: Axes, entries: Iterable[tuple[Artist, Any]]) -> None:
    """Add the (artist, label) ``entries`` to the legend of ``ax``, keeping its own."""
    handles: dict[str, Any] = {}
    if legend := ax.get_legend():
        texts = (text.get_text() for text in legend.get_texts())
        handles.update(zip(texts, legend.legend_handles, strict=True))
    handles.update((escape_text(label), handle) for handle, label in entries)
    if handles:
        # Under the default loc, matplotlib warns if the search for one takes a second.
        legend = ax.legend(
            list(handles.values()), ["."] * len(handles), loc="best", fontsize="small"
        )
        for text, label in zip(legend.get_texts(), handles, strict=True):
            text.set_text(label)  # legend() may drop a label that starts with _
