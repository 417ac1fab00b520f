"""Generative fits with singular classes, distant classes and nearly equal columns."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse, special, stats
from sklearn.base import clone
from sklearn.datasets import load_digits, make_classification
from sklearn.naive_bayes import GaussianNB, MultinomialNB

import fastlogit as fl

LDA, QDA = fl.LinearDiscriminantAnalysis, fl.QuadraticDiscriminantAnalysis


def fit_by_route(model, X, y, route, directory=None):
    model = clone(model)
    if route == "memory":
        return model.fit(X, y)
    batches = np.split(np.arange(len(y)), [1, 2, 3, 4, 5, 9, 50, 150])
    if route == "chunks":
        return model.fit([(X[rows], y[rows]) for rows in batches])
    for rows in batches:
        model.partial_fit(X[rows], y[rows], classes=np.unique(y))
        fl.save(model, directory / "model")
        model = fl.load(directory / "model")
    return model


@pytest.mark.parametrize("route", ["memory", "chunks", "stream"])
@pytest.mark.parametrize(
    ("model", "row_count"),
    [
        (QDA(), 4),
        (QDA(unbiased=True), 1),
        (QDA(shrinkage=0.001), 2),
        (QDA("diagonal"), 1),
        (QDA("spherical"), 1),
    ],
    ids=repr,
)
def test_a_small_class_is_recognised(model, row_count, route, tmp_path):
    rng = np.random.default_rng(5)
    y = np.repeat([0, 1], [200, row_count])
    X, new = rng.normal(size=(len(y), 5)) + 6 * y[:, None], rng.normal(6, 1, (200, 5))
    model = fit_by_route(model, X, y, route, tmp_path)
    for form in model, model.to_logistic(), model.to_sklearn():
        assert form.predict(new).mean() > 0.9


@given(seed=st.integers(0, 999), row_count=st.integers(1, 5))
def test_null_directions_get_the_pooled_variance(seed, row_count):
    rng = np.random.default_rng(seed)
    y = np.repeat([0, 1], [50, row_count])
    X = rng.normal(size=(len(y), 5)) @ (np.eye(5) + rng.normal(size=(5, 5)) / 4)
    own = [np.cov(X[y == k].T, ddof=0).reshape(5, 5) for k in (0, 1)]
    pooled = np.average(own, axis=0, weights=[50, row_count])
    null = np.linalg.eigh(own[1])[1][:, : 6 - row_count]
    products = pooled @ null
    expected = own[1] + products @ np.linalg.solve(null.T @ products, products.T)
    assert_allclose(QDA().fit(X, y).covariance_, [own[0], expected], atol=1e-7)


@pytest.mark.parametrize("layout", [np.array, sparse.csr_array])
def test_naive_bayes_on_digits(layout):
    X, y = load_digits(return_X_y=True)
    model = QDA("diagonal").fit(layout(X[::2]), y[::2])
    baseline = GaussianNB().fit(X[::2], y[::2]).score(X[1::2], y[1::2])
    assert model.score(layout(X[1::2]), y[1::2]) > baseline + 0.03


@pytest.mark.parametrize("route", ["memory", "chunks", "stream"])
@pytest.mark.parametrize("seconds", [30, 1, 0.01])
@pytest.mark.parametrize("model", [LDA(), QDA()], ids=repr)
def test_the_difference_of_two_timestamps(model, seconds, route, tmp_path):
    """Both models are invariant under a linear map, and this one is exact."""
    rng = np.random.default_rng(0)
    y = rng.integers(3, size=400)
    start = np.sort(1.7e9 + rng.uniform(0, 3e7, 400))
    end, other = start + seconds * rng.gamma(2 + y), rng.normal(y)
    X = np.c_[other, start, np.ones(400), end]
    differences = np.c_[other, start, end - start]
    expected = clone(model).fit(differences, y)
    model = fit_by_route(model, X, y, route, tmp_path)
    tol = 1e-4 / seconds
    assert_allclose(
        model.predict_proba(X), expected.predict_proba(differences), atol=tol
    )
    assert_allclose(
        model.class_log_density(X), expected.class_log_density(differences), tol
    )


def test_a_polynomial_that_would_cancel_is_an_error():
    rng = np.random.default_rng(0)
    start = rng.uniform(0, 3e7, 100)
    model = QDA().fit(np.c_[start, start + rng.random(100)], np.arange(100) % 2)
    with pytest.raises(ValueError, match="nearly determine column"):
        model.to_logistic()


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_float32_rounding_in_redundant_columns_is_not_variation(dtype):
    X, y = make_classification(500, 6, shuffle=False, random_state=0)
    X = X.astype(np.float32).astype(dtype)
    independent = X[:, [0, 1, 4, 5]]
    expected = QDA().fit(independent, y).predict_proba(independent)
    assert_allclose(QDA().fit(X, y).predict_proba(X), expected, atol=1e-3)


def compute_posteriors(X, y, model):
    groups = [X[y == k] for k in np.unique(y)]
    pooled = np.mean([np.cov(rows.T, ddof=0) for rows in groups], axis=0)
    is_diagonal = getattr(model, "covariance", "diagonal") == "diagonal"
    density = stats.multivariate_normal(
        [0, 0], np.diag(pooled) if is_diagonal else pooled
    )
    return special.softmax([density.logpdf(X - g.mean(axis=0)) for g in groups], 0).T


@pytest.mark.parametrize("far_class", [0, 2])
@pytest.mark.parametrize(
    "model", [LDA(), LDA("diagonal"), fl.ExponentialFamilyClassifier()], ids=repr
)
def test_near_classes_beside_a_sentinel(model, far_class):
    y = np.arange(600) % 3
    X = np.random.default_rng(0).normal(size=(600, 2)) + y[:, None]
    X[y == far_class, 0] = 999_999_999
    model = clone(model).fit(X, y)
    for form in model, model.to_logistic(), model.to_sklearn():
        assert_allclose(
            form.predict_proba(X), compute_posteriors(X, y, model), atol=1e-6
        )
    model = QDA().fit(X, y)
    assert_allclose(
        model.to_logistic().predict_proba(X), model.predict_proba(X), 0, 1e-6
    )


@pytest.mark.parametrize("model", [LDA(), LDA("diagonal")], ids=repr)
def test_two_distant_groups_of_classes(model):
    y = np.arange(600) % 5
    X = np.random.default_rng(0).normal(size=(600, 2)) + y[:, None]
    X[y >= 3, 0] += 1e9
    expected = compute_posteriors(X, y, model)
    assert_allclose(clone(model).fit(X, y).predict_proba(X), expected, atol=1e-5)


def test_multinomial_fractions_equal_scikit_learn():
    X, y = np.random.default_rng(0).random((60, 4)), np.arange(60) % 3
    model = fl.ExponentialFamilyClassifier("multinomial").fit(X, y)
    expected = MultinomialNB(alpha=1e-12).fit(X, y)
    assert_allclose(model.predict_proba(X), expected.predict_proba(X))
