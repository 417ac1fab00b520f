"""Decision boundaries and class densities over two columns."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.lines import Line2D

from ..matrices import Array
from .axes import add_to_legend, get_colour
from .grid import PredictionGrid

LINE_STYLES: tuple[Any, ...] = ("solid", "dashed", "dotted", "dashdot")
LINE_COLOURS = ("black", "#c1121f", "#6a4c93", "#2a9d8f", "#7f5539")


def decision_boundary(
    model: Any,
    X: Any,
    y: Any = None,
    *,
    columns: Sequence[Any] | None = None,
    levels: Sequence[float] = (0.1, 0.25, 0.75, 0.9),
    ax: Axes | None = None,
) -> Axes:
    """Draw any fitted classifier's regions, boundary and posterior level sets.

    Parameters
    ----------
    model : classifier
        One without ``predict_proba`` gets no level sets.
    X, y : the data to draw, as given to ``fit``
        At most 3,000 evenly spaced rows are drawn.
    columns : pair of names or positions, optional
        Needed if X has more than two. The others are held at their medians.
    levels : sequence of float
        Of the second class's probability; with more classes, of the largest.
    ax : matplotlib Axes, optional
        If you have set its limits, they are kept.

    Examples
    --------
    >>> import fastlogit as fl
    >>> from matplotlib.figure import Figure
    >>> X, y = [[0, 0], [1, 2], [2, 1], [3, 3]], [0, 0, 1, 1]
    >>> model = fl.LogisticRegression().fit(X, y)
    >>> ax = decision_boundary(model, X, y, ax=Figure().subplots())
    """
    grid = PredictionGrid(X, columns, ax)
    scores, coordinates = _compute_class_scores(grid, model), (grid.x, grid.y)
    colormap = ListedColormap([get_colour(k) for k in range(len(scores))])
    bounds: dict[str, Any] = {"vmin": -0.5, "vmax": len(scores) - 0.5}
    grid.ax.pcolormesh(
        *coordinates,
        scores.argmax(axis=0),
        cmap=colormap,
        alpha=0.12,
        rasterized=True,
        **bounds,
    )
    _draw_boundary(grid, scores, "black", "solid")
    if hasattr(model, "predict_proba"):
        posterior = scores[1] if len(scores) == 2 else scores.max(axis=0)
        if visible_levels := sorted(
            p for p in levels if posterior.min() < p < posterior.max()
        ):
            lines = grid.ax.contour(
                *coordinates, posterior, visible_levels, colors="grey", linewidths=0.7
            )
            grid.ax.clabel(lines, fontsize="x-small", fmt="%g")
    grid.scatter(y, model.classes_)
    return grid.ax


def compare_boundaries(
    models: Mapping[Any, Any] | Sequence[Any],
    X: Any,
    y: Any = None,
    *,
    columns: Sequence[Any] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw several classifiers' boundaries, labelled by their keys or their reprs.

    The other arguments are those of `decision_boundary`.

    Examples
    --------
    >>> import fastlogit as fl
    >>> from matplotlib.figure import Figure
    >>> X, y = [[0, 0], [1, 2], [2, 1], [3, 3]], [0, 0, 1, 1]
    >>> models = {a: fl.LogisticRegression(a).fit(X, y) for a in (0.1, 10)}
    >>> ax = compare_boundaries(models, X, y, ax=Figure().subplots())
    """
    labelled = list(
        models.items() if isinstance(models, Mapping) else ((m, m) for m in models)
    )
    if not labelled:
        raise ValueError("models is empty")
    grid = PredictionGrid(X, columns, ax)
    grid.scatter(y, labelled[0][1].classes_)
    for i, (name, model) in enumerate(labelled):
        line_colour = LINE_COLOURS[i % len(LINE_COLOURS)]
        style = LINE_STYLES[i % len(LINE_STYLES)]
        _draw_boundary(grid, _compute_class_scores(grid, model), line_colour, style)
        add_to_legend(
            grid.ax, [(Line2D([], [], color=line_colour, linestyle=style), name)]
        )
    return grid.ax


def class_densities(
    model: Any,
    X: Any,
    y: Any = None,
    *,
    columns: Sequence[Any] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw contours of each class's density, for a model with ``class_log_density``.

    The contours lie 0.5, 2 and 4.5 below each log density's peak: for a Gaussian, at 1,
    2 and 3 standard deviations. The arguments are those of `decision_boundary`.

    Examples
    --------
    >>> import fastlogit as fl
    >>> from matplotlib.figure import Figure
    >>> X, y = [[0, 0], [1, 2], [1, 0], [3, 1], [4, 4], [3, 3]], [0, 0, 0, 1, 1, 1]
    >>> model = fl.QuadraticDiscriminantAnalysis().fit(X, y)
    >>> ax = class_densities(model, X, y, ax=Figure().subplots())
    """
    if not hasattr(model, "class_log_density"):
        raise ValueError(f"model must be a generative classifier, not {model!r}")
    grid = PredictionGrid(X, columns, ax)
    for k, density in enumerate(grid.evaluate(model.class_log_density)):
        levels = np.nanmax(density) - np.array([4.5, 2, 0.5])
        style: dict[str, Any] = {
            "colors": [get_colour(k)],
            "linewidths": [0.5, 0.9, 1.4],
            "linestyles": "solid",
        }
        grid.ax.contour(grid.x, grid.y, density, levels, **style)
    grid.scatter(y, model.classes_)
    return grid.ax


def _compute_class_scores(grid: PredictionGrid, model: Any) -> Array:
    """Return each class's probability on ``grid``, or else its 0/1 prediction."""
    if hasattr(model, "predict_proba"):
        return grid.evaluate(model.predict_proba)
    return 1.0 * (grid.evaluate(model.predict) == model.classes_[:, None, None])


def _draw_boundary(
    grid: PredictionGrid, scores: Array, line_colour: str, style: str
) -> None:
    """Draw where the best of ``scores`` changes, each segment once to keep dashes."""
    for k in range(1, len(scores)):
        margin = scores[k] - scores[:k].max(axis=0)
        margin[scores.argmax(axis=0) > k] = np.nan
        if np.nanmin(margin, initial=0) < 0 < np.nanmax(margin, initial=0):
            grid.ax.contour(
                grid.x,
                grid.y,
                margin,
                [0],
                colors=line_colour,
                linestyles=style,
                linewidths=1.8,
                zorder=3,
            )
