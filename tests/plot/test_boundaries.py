import io

import numpy as np
import pandas as pd
import polars as pl
import pytest
from matplotlib.contour import ContourSet
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from oracle import simulate
from sklearn.svm import LinearSVC

import fastlogit as fl
from fastlogit.plot.grid import GRID_SIZE

X, y = simulate(200, 2)


def list_contours(ax):
    """The points of each contour line, with its level."""
    sets = [c for c in ax.collections if isinstance(c, ContourSet)]
    return [
        (v, p.vertices)
        for c in sets
        for v, p in zip(c.levels, c.get_paths(), strict=True)
    ]


def test_lines_lie_at_their_probabilities():
    model = fl.QuadraticDiscriminantAnalysis().fit(X, y)
    ax = fl.plot.decision_boundary(model, X, y, levels=[0.45], ax=Figure().subplots())
    (_, boundary), (_, level) = list_contours(ax)
    assert_allclose(model.predict_proba(boundary)[:, 1], 0.5, atol=1e-3)
    assert_allclose(model.predict_proba(level)[:, 1], 0.45, atol=1e-3)


def test_multiclass_boundaries_are_ties_of_the_top_scores():
    X, y = simulate(400, 2, n_classes=4)
    model = fl.LogisticRegression().fit(X, y)
    ax = fl.plot.compare_boundaries([model], X, y, ax=Figure().subplots())
    ranked = np.sort(
        model.predict_proba(np.vstack([p for _, p in list_contours(ax)])), axis=1
    )
    cell = (
        np.ptp(X) / GRID_SIZE * np.abs(model.coef_).max() / 4
    )  # lines meet within one
    assert_allclose(ranked[:, -1], ranked[:, -2], atol=cell)


def test_density_contours_are_at_integer_standard_deviations():
    model = fl.LinearDiscriminantAnalysis("identity").fit(X, y)
    ax = fl.plot.class_densities(model, X, y, ax=Figure().subplots())
    for radius, (_, points) in zip([3, 2, 1], list_contours(ax), strict=False):
        assert_allclose(np.hypot(*(points - model.means_[0]).T), radius, atol=1e-2)


def test_a_classifier_without_probabilities():
    model = LinearSVC().fit(X, y)
    ax = fl.plot.decision_boundary(model, X, y, ax=Figure().subplots())
    assert_allclose(model.decision_function(list_contours(ax)[0][1]), 0, atol=0.02)


@pytest.mark.parametrize("library", [pd, pl])
def test_names_are_not_parsed_as_math(library):
    frame = library.DataFrame(
        {r"$\nope$": X[:, 0], "other": X[:, 0] ** 2, "$a$": X[:, 1]}
    )
    labels = np.array(["_low", r"$\frac$"])[y]
    model = fl.LogisticRegression().fit(frame, labels)
    ax, pair = Figure().subplots(), (r"$\nope$", "$a$")
    fl.plot.compare_boundaries({"$x^$": model}, frame, labels, columns=pair, ax=ax)
    ax.figure.savefig(io.BytesIO())  # as mathematics, these would raise
    assert len(ax.get_legend().get_texts()) == 3
    with pytest.raises(ValueError, match="columns="):
        fl.plot.decision_boundary(model, frame, ax=ax)


@pytest.mark.parametrize("name", ["poisson", "gamma"])
def test_models_with_a_bounded_support(name):
    counts = np.floor(3 * np.exp(X / 2)) + 1
    model = fl.ExponentialFamilyClassifier(name).fit(counts, y)
    ax = fl.plot.decision_boundary(model, counts, y, ax=Figure().subplots())
    assert len(list_contours(fl.plot.class_densities(model, counts, y, ax=ax))) > 6
