"""Coefficients and cross-validated scores against the penalty."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from sklearn.utils.validation import check_is_fitted

from ..glm.path import PathResult
from .axes import add_to_legend, get_colour, get_or_create_axes

MAX_LINES = 500


def path(
    result: Any, *, label: Any = None, n_named: int = 10, ax: Axes | None = None
) -> Axes:
    """Draw the coefficients of a `regularization_path`, the largest penalty first.

    The ``n_named`` terms that enter first are named, and at most 500 are drawn. A
    multinomial path needs the ``label`` of one class.

    Examples
    --------
    >>> import fastlogit as fl
    >>> from matplotlib.figure import Figure
    >>> result = fl.regularization_path([[0, 1], [1, 0], [2, 1], [3, 1]], [0, 1, 0, 1])
    >>> ax = path(result, ax=Figure().subplots())
    """
    if not isinstance(result, PathResult):
        raise ValueError(
            f"result must come from regularization_path, not be {result!r}"
        )
    coef = result.coef
    if result.classes is not None:
        if label not in (labels := result.classes.tolist()):
            raise ValueError(
                f"label must be one of the classes {labels}, not {label!r}"
            )
        coef = coef[:, labels.index(label)]
    indices = _sort_positive_alphas(result.alphas)
    alphas, coef, ax = result.alphas[indices], coef[indices], get_or_create_axes(ax)
    entered = np.flatnonzero(coef.any(axis=0))
    keys = -np.abs(coef[-1, entered]), (coef[:, entered] != 0).argmax(axis=0)
    order = entered[np.lexsort(keys)][:MAX_LINES]
    others = [np.column_stack([alphas, coef[:, j]]) for j in order[n_named:]]
    ax.add_collection(LineCollection(others, colors="lightgrey", linewidths=0.7))
    lines = [
        (ax.plot(alphas, coef[:, j], color=get_colour(k))[0], result.term_names[j])
        for k, j in enumerate(order[:n_named])
    ]
    add_to_legend(ax, lines)
    ax.axhline(0, color="grey", linewidth=0.8, zorder=0)
    return _format_alpha_axes(ax, "coefficient")


def cv_curve(model: Any, *, ax: Axes | None = None) -> Axes:
    """Draw the mean score of each penalty with its standard error, and the choice.

    Examples
    --------
    >>> import fastlogit as fl
    >>> from matplotlib.figure import Figure
    >>> model = fl.GLMCV(cv=2).fit([[0], [1], [2], [3]], [1, 2, 2, 4])
    >>> ax = cv_curve(model, ax=Figure().subplots())
    """
    check_is_fitted(model, "scores_")
    ax, entries = get_or_create_axes(ax), []
    for r, grid in enumerate(np.atleast_2d(model.alphas_)):
        indices = _sort_positive_alphas(grid)
        scores = np.ma.masked_invalid(model.scores_[:, r, indices])
        mean = scores.mean(axis=0)
        error = scores.std(axis=0, ddof=1) / len(scores) ** 0.5
        (line,) = ax.plot(grid[indices], mean, ".-", color=get_colour(r))
        ax.vlines(
            grid[indices], mean - error, mean + error, color=get_colour(r), alpha=0.4
        )
        entries.append((line, f"l1_ratio {model.l1_ratios_[r]:g}"))
    chosen = ax.axvline(model.alpha_, color="grey", linestyle="--")
    add_to_legend(ax, [*entries, (chosen, f"alpha {model.alpha_:.3g} ({model.rule})")])
    return _format_alpha_axes(
        ax, model.scoring if isinstance(model.scoring, str) else "score"
    )


def _sort_positive_alphas(alphas: Any) -> Any:
    """Return the indices of the positive ``alphas``, largest first, for a log axis."""
    order = np.argsort(-alphas)
    return order[alphas[order] > 0]


def _format_alpha_axes(ax: Axes, label: str) -> Axes:
    """Give ``ax`` a decreasing log axis of alpha and the y ``label``; return it."""
    ax.set(xscale="log", xlabel="alpha", ylabel=label)
    ax.xaxis.set_inverted(True)
    return ax
