"""The models inside scikit-learn's meta-estimators, and the weights that those give."""

import numpy as np
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from oracle import simulate
from sklearn import metrics
from sklearn.base import clone
from sklearn.ensemble import BaggingClassifier
from sklearn.feature_selection import SelectFromModel
from sklearn.model_selection import GroupKFold, KFold, cross_val_score, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import fastlogit as fl

CLASSIFIERS = [
    fl.LogisticRegression(),
    fl.LogisticRegressionCV(3, cv=2),
    fl.OnlineLogisticRegression(),
    fl.LinearDiscriminantAnalysis(),
    fl.QuadraticDiscriminantAnalysis(),
    fl.ExponentialFamilyClassifier(),
]


@pytest.mark.parametrize(
    "model",
    [fl.GLM(alpha=60, l1_ratio=1), fl.GLMCV(alphas=[60], l1_ratio=[1])],
    ids=repr,
)
def test_select_from_model_keeps_a_lasso_support(model):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(500, 6))
    y = X @ [5, 1, 0.5, 0, 0, 0] + rng.normal(size=500)
    assert_array_equal(SelectFromModel(model).fit(X, y).get_support(True), [0, 1, 2])


@pytest.mark.filterwarnings("ignore:The least populated class")
@pytest.mark.parametrize("model", CLASSIFIERS, ids=repr)
def test_bagging_with_a_rare_class(model):
    X, y = simulate(200, 2)[0], np.arange(200) < 1
    bagging = BaggingClassifier(model, 12, random_state=0).fit(X, y)
    assert 0 < bagging.predict_proba(X)[:, 1].mean() < 0.05


@pytest.mark.parametrize(
    "model", [*CLASSIFIERS, fl.KernelLogisticRegression()], ids=repr
)
@pytest.mark.parametrize("invalid_label", [np.nan, 7.5])
def test_weightless_rows_may_have_any_label(model, invalid_label):
    X, y = simulate(90, 2, 3)
    weight = np.arange(90) % 4
    labels = np.where(weight, y, invalid_label)
    actual, expected = (
        clone(model).fit(X, labels, weight),
        clone(model).fit(X, y, weight),
    )
    assert_array_equal(actual.predict_proba(X), expected.predict_proba(X))
    assert actual.score(X, labels, weight) == expected.score(X, y, weight)


@pytest.mark.parametrize(
    "model",
    [fl.OnlineGLM("poisson"), fl.GLMCV("poisson", alphas=3, scoring="r2")],
    ids=repr,
)
def test_weightless_rows_may_have_any_response_and_offset(model):
    X, y = simulate(90, 2, 3)
    weight, offset = np.arange(90) % 4, X[:, 0] / 2
    invalid = np.where(weight, y, -1), weight, np.where(weight, offset, -np.inf)
    actual, expected = (
        clone(model).fit(X, *invalid),
        clone(model).fit(X, y, weight, offset),
    )
    assert_array_equal(actual.coef_, expected.coef_)
    assert actual.score(X, *invalid) == expected.score(X, y, weight, offset)


@pytest.mark.parametrize("model", [*CLASSIFIERS[2:], fl.OnlineGLM("poisson")], ids=repr)
def test_a_batch_with_no_weight_is_skipped(model):
    X, y = simulate(60, 2)
    classes = {} if isinstance(model, fl.OnlineGLM) else {"classes": [0, 1]}
    weightless = {"X": X, "y": np.full(60, np.nan), "sample_weight": np.zeros(60)}
    actual = clone(model).partial_fit(**weightless, **classes).partial_fit(X, y)
    actual.partial_fit(**weightless)
    expected = clone(model).partial_fit(X, y, **classes)
    assert_array_equal(actual.predict(X), expected.predict(X))


@pytest.mark.parametrize("is_piped", [False, True])
def test_an_offset_reaches_a_scorer(is_piped):
    X, y = simulate(200, 3)
    offset, model, expected = X[:, 0] ** 2, fl.LogisticRegression(0), []
    for train, test in KFold(3).split(X):
        fitted = clone(model).fit(X[train], y[train], offset=offset[train])
        probabilities = fitted.predict_proba(X[test], offset[test])
        expected.append(-metrics.log_loss(y[test], probabilities))
    model = make_pipeline(StandardScaler(), model) if is_piped else model
    settings = {"cv": KFold(3), "params": {"offset": offset}}
    with sklearn.config_context(enable_metadata_routing=True):
        scorer = fl.OffsetScorer("neg_log_loss")
        assert_allclose(
            cross_val_score(model, X, y, scoring=scorer, **settings), expected
        )
        scores = cross_validate(model, X, y, scoring={"loss": scorer}, **settings)
    assert_allclose(scores["test_loss"], expected)


@pytest.mark.parametrize("inner_cv", [3, GroupKFold(3)])
def test_groups_are_routed_to_a_splitter_that_uses_them(inner_cv):
    X, y = simulate(120, 3)
    model, params = fl.GLMCV(alphas=3, cv=inner_cv), {"groups": np.arange(120) % 8}
    with sklearn.config_context(enable_metadata_routing=True):
        scores = cross_val_score(model, X, y, cv=GroupKFold(2), params=params)
    assert np.isfinite(scores).all()


def test_weights_that_leave_one_class_predict_it():
    X, y = np.arange(10.0)[:, None], np.arange(10) % 2
    model = fl.LogisticRegression().fit(X, y, sample_weight=y)
    assert model.predict_proba(X)[:, 1] == pytest.approx(5.5 / 6)
    assert not model.converged_
    assert "from the class counts" in str(model.summary())
