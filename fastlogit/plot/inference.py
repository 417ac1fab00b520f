"""Coefficients with their intervals, and calibration."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from sklearn.calibration import CalibrationDisplay

from .axes import add_to_legend, escape_text, get_colour, get_or_create_axes


def coefficients(
    model: Any, *, level: float = 0.95, ratios: bool = True, ax: Axes | None = None
) -> Axes:
    """Draw each coefficient of a `GLM` or `LogisticRegression` with its interval.

    Where the link makes them odds or rate ratios, those are drawn on a log scale,
    unless ``ratios`` is False. Aliased and separated terms are labelled, not drawn.

    Examples
    --------
    >>> import fastlogit as fl
    >>> from matplotlib.figure import Figure
    >>> model = fl.GLM("poisson").fit([[0], [0], [1], [1]], [3, 5, 14, 18])
    >>> ax = coefficients(model, ax=Figure().subplots())
    """
    table, ax = model.summary(level), get_or_create_axes(ax)
    ratio = (
        [name for name in table.columns if name.endswith(" ratio")] if ratios else []
    )
    bounds = [name for name in table.columns if name[0].isdigit()] or ["estimate"] * 2
    n_classes = len(np.atleast_2d(model.params_))
    d = model.params_.shape[-1] - 1  # a class's last d rows omit the intercept
    remarks = np.reshape(table.remarks, (n_classes, -1))[:, -d:]
    values = np.array([table.columns[name] for name in ("estimate", *bounds)])
    values = np.where(remarks == "", values.reshape(3, n_classes, -1)[..., -d:], np.nan)
    centres, lows, highs = np.exp(np.clip(values, -200, 200)) if ratio else values

    for k in range(n_classes):
        positions = np.arange(d) + 0.7 * ((k + 0.5) / n_classes - 0.5)
        ax.hlines(positions, lows[k], highs[k], color=get_colour(k))
        (dots,) = ax.plot(centres[k], positions, "o", color=get_colour(k))
        if n_classes > 1:
            reference, *classes = model._get_ordered_classes()
            add_to_legend(ax, [(dots, f"{classes[k]} against {reference}")])
    names = zip(table.labels["term"][-d:], remarks[0], strict=True)
    ax.set_yticks(
        range(d),
        [escape_text(f"{name} ({note})" if note else name) for name, note in names],
    )
    ax.axvline(1 if ratio else 0, color="grey", linewidth=0.8, zorder=0)
    label = ratio[0] if ratio else "coefficient"
    if bounds[0] != "estimate":
        label += f", with {100 * level:g}% interval"
    ax.set(xscale="log" if ratio else "linear", xlabel=label, ylim=(d - 0.5, -0.5))
    if ratio:  # 0.6, not 6 x 10^-1
        ax.xaxis.set_major_formatter("{x:g}")
        is_narrow = np.ptp(np.log10(ax.get_xlim())) < 1
        ax.xaxis.set_minor_formatter("{x:g}" if is_narrow else "")
    return ax


def calibration(
    model: Any,
    X: Any,
    y: Any,
    *,
    n_bins: int = 10,
    ax: Axes | None = None,
    **predict: Any,
) -> Axes:
    """Draw observed against predicted frequency, in bins with equal numbers of rows.

    It takes any classifier with ``predict_proba``, or a binomial `GLM` of 0 and 1.
    Other keywords, such as ``offset``, go to the prediction.

    Examples
    --------
    >>> import fastlogit as fl
    >>> from matplotlib.figure import Figure
    >>> X, y = [[0], [1], [2], [3]], [0, 1, 0, 1]
    >>> model = fl.LogisticRegression().fit(X, y)
    >>> ax = calibration(model, X, y, ax=Figure().subplots())
    """
    if hasattr(model, "predict_proba"):
        curves = list(
            zip(
                model.classes_.tolist(),
                model.predict_proba(X, **predict).T,
                strict=True,
            )
        )
        curves = curves[1:] if len(curves) == 2 else curves
    else:
        if not np.isin(y, [0, 1]).all():
            raise ValueError("a GLM must be binomial, with y of 0 or 1 in every row")
        curves = [(1, model.predict(X, **predict))]
    ax, entries = get_or_create_axes(ax), []
    for label, predicted in curves:
        display = CalibrationDisplay.from_predictions(
            np.ravel(y) == label,
            predicted,
            n_bins=n_bins,
            strategy="quantile",
            name=escape_text(label),
            ax=ax,
        )
        entries.append((display.line_, label))
    add_to_legend(ax, entries)
    ax.set(xlabel="predicted probability", ylabel="observed frequency")
    return ax
