"""The steps of gradient ascent, over the contours of the likelihood."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from ..datasets.in_memory import InMemoryDataset
from ..datasets.training_data import TrainingData
from ..glm.parameters import to_output_offset
from ..validation.matrix import find_column
from ..validation.vectors import as_weights
from .axes import add_to_legend, escape_text, get_colour, get_or_create_axes

GRID_SIZE = 50


def trajectory(
    model: Any,
    X: Any,
    y: Any,
    *,
    terms: Sequence[Any] | None = None,
    sample_weight: Any = None,
    offset: Any = None,
    label: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw two parameters of an online model that was fitted with ``record=True``.

    ``terms`` names two of ``term_names_``, or ``"intercept"``; by default the last two.
    The contours are those of the penalised log-likelihood of X and y, with the other
    parameters at their final values. On axes that have contours, only the steps are
    added.

    Examples
    --------
    >>> import fastlogit as fl
    >>> from matplotlib.figure import Figure
    >>> X, y = [[0], [1], [2], [3]], [0, 1, 0, 1]
    >>> model = fl.OnlineLogisticRegression(record=True).fit(X, y)
    >>> ax = trajectory(model, X, y, ax=Figure().subplots())
    """
    if not hasattr(model, "trajectory_") or model.trajectory_.ndim != 2:
        raise ValueError(
            "model must be an online one with two classes or a GLM, fitted with "
            "record=True"
        )
    steps, names = model.trajectory_, ["intercept", *model.term_names_]
    if terms is not None and len(terms) != 2:
        raise ValueError(f"terms must be two of {names[:10]}, not {terms!r}")
    indices = [
        find_column(term, "terms", names, len(names)) for term in terms or (-2, -1)
    ]
    ax, points = get_or_create_axes(ax), steps[:, indices]
    if not ax.collections:
        low, high = points.min(axis=0), points.max(axis=0)
        margin = np.where(high > low, 0.3 * (high - low), 1)
        grid = np.meshgrid(*np.linspace(low - margin, high + margin, GRID_SIZE).T)
        thetas = np.tile(steps[-1], (GRID_SIZE**2, 1))
        thetas[:, indices] = np.reshape(grid, (2, -1)).T
        values = -_compute_objective(
            model, X, y, sample_weight, offset, thetas
        ).reshape(GRID_SIZE, GRID_SIZE)
        levels = np.quantile(
            values[np.isfinite(values)], 1 - np.linspace(0.05, 1, 12) ** 2
        )
        ax.contour(
            *grid,
            values,
            np.unique(levels),
            colors="lightgrey",
            linestyles="solid",
            zorder=0,
        )
    colour = get_colour(len(ax.lines) // 2)
    (line,) = ax.plot(
        *points.T, color=colour, linewidth=0.9, marker="." * (len(points) < 60)
    )
    ax.plot(*points[-1], "*", color=colour, markersize=11, markeredgecolor="black")
    add_to_legend(ax, [(line, label)] if label else [])
    ax.set(xlabel=escape_text(names[indices[0]]), ylabel=escape_text(names[indices[1]]))
    return ax


def _compute_objective(
    model: Any, X: Any, y: Any, weight: Any, offset: Any, thetas: Any
) -> Any:
    """Return the penalised loss of ``model`` on the rows at each of ``thetas``."""
    X, _, offset = model._apply_design(X, offset)
    (n, d), family = X.shape, model._family
    vectors = (
        model._encode_response(y, n),
        as_weights(weight, n),
        to_output_offset(offset, n, family),
    )
    data = InMemoryDataset(
        TrainingData(X, *vectors), family, model._get_engine(), np.zeros(d)
    )
    return data.compute_losses(thetas) + model.alpha / 2 * (thetas[:, 1:] ** 2).sum(
        axis=1
    )
