"""The scores are those of separate fits on copies of each fold."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from oracle import simulate
from scipy import sparse
from sklearn import metrics
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, TimeSeriesSplit

import fastlogit as fl

ALPHAS = [0.1, 30, 3]


def compute_grid_search_scores(model, X, y, scoring, cv, **fit):
    grid = {"alpha": ALPHAS}
    results = (
        GridSearchCV(model, grid, scoring=scoring, cv=cv).fit(X, y, **fit).cv_results_
    )
    return np.array(
        [values for name, values in results.items() if name.startswith("split")]
    )


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("layout", [np.array, sparse.csr_array, pd.DataFrame])
@pytest.mark.parametrize(
    ("scoring", "cv", "settings"),
    [
        ("neg_log_loss", 4, {}),
        ("neg_log_loss", TimeSeriesSplit(3), {"l1_ratio": 1, "standardize": True}),
        ("roc_auc_ovr", KFold(3, shuffle=True, random_state=0), {"l1_ratio": 0.5}),
        (lambda model, X, y: model.predict_proba(X)[y == "0", 0].mean(), 3, {}),
    ],
)
def test_classifier_scores(n_classes, layout, scoring, cv, settings):
    X, y = simulate(300, 6, n_classes)
    X, y = layout(X), y.astype(str)
    model = fl.LogisticRegressionCV(ALPHAS, cv=cv, scoring=scoring, **settings).fit(
        X, y
    )
    expected = compute_grid_search_scores(
        fl.LogisticRegression(**settings), X, y, scoring, cv
    )
    assert_allclose(model.scores_[:, 0], expected, rtol=1e-4)
    assert model.alpha_ == ALPHAS[expected.mean(axis=0).argmax()]
    refit = fl.LogisticRegression(model.alpha_, **settings).fit(X, y)
    assert_allclose(model.coef_, refit.coef_)


@pytest.mark.parametrize("scoring", ["neg_deviance", "neg_mean_poisson_deviance"])
def test_deviance_with_weights_offsets_and_groups(scoring):
    rng = np.random.default_rng(0)
    X, offset, weight = (
        rng.normal(size=(200, 4)),
        rng.random(200),
        rng.integers(3, size=200),
    )
    y, groups = rng.poisson(np.exp(X[:, 0] / 2 + offset)), np.arange(200) % 9
    model = fl.GLMCV(
        "poisson", alphas=ALPHAS, l1_ratio=[0, 1], cv=GroupKFold(3), scoring=scoring
    )
    model.fit(X, y, weight, offset, groups)
    for f, (a, b) in enumerate(GroupKFold(3).split(X, y, groups)):
        for r, k in np.ndindex(2, 3):
            fold_model = fl.GLM("poisson", alpha=ALPHAS[k], l1_ratio=r).fit(
                X[a], y[a], weight[a], offset[a]
            )
            expected = metrics.mean_poisson_deviance(
                y[b], fold_model.predict(X[b], offset[b]), sample_weight=weight[b]
            )
            assert_allclose(model.scores_[f, r, k], -expected, rtol=1e-4)


def test_the_one_standard_error_rule():
    X, y = simulate(200, 20)
    best, simple = (
        fl.LogisticRegressionCV(l1_ratio=1, rule=r).fit(X, y) for r in ("min", "1se")
    )
    means = best.scores_[:, 0].mean(axis=0)
    error = best.scores_[:, 0, means.argmax()].std(ddof=1) / 5**0.5
    assert (
        simple.alpha_ == best.alphas_[means >= means.max() - error].max() > best.alpha_
    )


def test_level_present_in_one_fold_only():
    X, y = simulate(60, 1)
    frame = pd.DataFrame({"x": X[:, 0], "town": ["Riga"] + ["Oslo"] * 59})
    model = fl.LogisticRegressionCV(Cs=3).fit(frame, y)
    assert_allclose(model.Cs_, [1e-4, 1, 1e4])
    assert np.isfinite(model.scores_).all()


@pytest.mark.parametrize("scoring", ["neg_log_loss", "accuracy"])
def test_x_is_not_copied(scoring):
    X, y = simulate(20_000, 100)
    model = fl.LogisticRegressionCV(4, scoring=scoring)
    tracemalloc.start()
    model.fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.nbytes / 5


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"rule": "best"}, "rule must be"),
        ({"l1_ratio": []}, "l1_ratio"),
        ({"Cs": 3, "alphas": 3}, "either Cs or alphas"),
        ({"cv": [([0, 999], [1])]}, "rows that X does not have"),
        ({"cv": [([0], [1])]}, "fold 0 of cv, y holds only one class"),
        ({"cv": []}, "no folds"),
        ({"scoring": lambda model, X, y: np.nan}, "no alpha a finite"),
    ],
)
def test_invalid_parameters(settings, message):
    model = fl.LogisticRegressionCV(**settings)
    with pytest.raises(ValueError, match=message):
        model.fit(*simulate())
    assert not hasattr(model, "n_features_in_")


def test_verbose_output(capsys):
    fl.GLMCV(cv=3, verbose=1).fit(*simulate())
    fl.regularization_path(*simulate(), alphas=7, verbose=1)
    lines = capsys.readouterr().out
    assert (lines.count("fold "), lines.count("nonzero")) == (3, 7)


def test_plots():
    X, y = simulate(200, 3)
    X = pd.DataFrame(X, columns=["$a$", "_b", "c"])
    path = fl.regularization_path(X, y, alphas=9)
    ax = fl.plot.path(path, ax=Figure().subplots())
    drawn = dict(
        zip([t.get_text() for t in ax.get_legend().get_texts()], ax.lines, strict=False)
    )
    assert_allclose(drawn["_b"].get_ydata(), path.coef[:, 1])
    assert r"\$a\$" in drawn

    model = fl.LogisticRegressionCV(6).fit(X, y)
    ax = fl.plot.cv_curve(model, ax=Figure().subplots())
    assert_allclose(ax.lines[0].get_ydata(), model.scores_[:, 0].mean(axis=0))
    ax.figure.canvas.draw()


@pytest.mark.parametrize("n_classes", [3, 4])
@pytest.mark.parametrize(
    "scoring",
    ["neg_log_loss", "roc_auc_ovr", metrics.get_scorer("neg_log_loss")],
    ids=str,
)
def test_a_fold_that_lacks_a_class_scores_the_others(n_classes, scoring):
    X, y = simulate(150, 3, n_classes - 1)
    y, offset = np.r_[0, y[1:] + 1], np.random.default_rng(0).random((150, n_classes))
    model = fl.LogisticRegressionCV(ALPHAS, cv=KFold(3), scoring=scoring)
    assert np.isfinite(model.fit(X, y, offset=offset).scores_).all()
    others = fl.LogisticRegressionCV(
        ALPHAS, cv=[(np.arange(49, 149), np.arange(49))], scoring=scoring
    )
    offset = offset[1:, 1:] if n_classes > 3 else offset[1:, 2] - offset[1:, 1]
    others.fit(X[1:], y[1:], offset=offset)
    assert_allclose(model.scores_[0], others.scores_[0], rtol=1e-4)


@pytest.mark.parametrize("family", ["binomial", "poisson"])
def test_a_fold_with_no_event_is_skipped(family):
    model = fl.GLMCV(family, alphas=ALPHAS).fit(simulate(100, 2)[0], np.arange(100) < 5)
    assert np.isnan(model.scores_[0]).all()
    assert np.isfinite(model.scores_[1:]).all()


@pytest.mark.parametrize("rule", ["min", "1se"])
def test_tied_scores_are_decided_by_log_loss(rule):
    X, y = simulate(500, 1)
    actual = fl.LogisticRegressionCV(scoring="roc_auc", rule=rule).fit(X, y)
    assert actual.alpha_ == fl.LogisticRegressionCV(rule=rule).fit(X, y).alpha_
