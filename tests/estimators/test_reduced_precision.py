"""float16 X, and predictions from float32 products."""

import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special
from sklearn.base import clone

import fastlogit as fl

MODELS = [
    fl.LogisticRegression(),
    fl.LogisticRegression(0, cov_type="HC0"),
    fl.LogisticRegression(l1_ratio=1),
    fl.LogisticRegression(standardize=True, basis=fl.Polynomial(2)),
    fl.LogisticRegressionCV(alphas=3, cv=2),
    fl.GLM("poisson"),
    fl.LinearDiscriminantAnalysis(),
    fl.QuadraticDiscriminantAnalysis(),
    fl.ExponentialFamilyClassifier("gamma"),
    fl.OnlineLogisticRegression(random_state=0),
    fl.KernelLogisticRegression(random_state=0),
    fl.LogisticRegression(backend="reference"),
]


@pytest.mark.parametrize("model", MODELS, ids=repr)
@pytest.mark.parametrize("d", [2, 9])
def test_float16_gives_the_result_of_float32(model, d):
    rng = np.random.default_rng(0)
    X = rng.uniform(1, 300, (400, d)).astype(np.float16)  # their squares overflow
    y = (X[:, 0] / 50 + rng.logistic(size=400) > 3).astype(int)
    method = "predict_proba" if hasattr(model, "predict_proba") else "predict"
    result, expected = (
        getattr(clone(model).fit(Z, y), method)(Z) for Z in (X, X.astype(np.float32))
    )
    assert result.dtype == expected.dtype
    assert_allclose(result, expected, atol=1e-5)


@pytest.mark.parametrize("d", [1, 4])
def test_every_finite_float16_is_read_exactly(d):
    values = np.arange(2**16, dtype=np.uint16).view(np.float16)
    X = np.repeat(values[np.isfinite(values)][:, None], d, axis=1)
    model = fl.GLM("gaussian", alpha=1).fit(np.eye(5, d), np.arange(5))
    model.coef_, model.intercept_ = np.eye(d)[-1], 0.0
    assert_array_equal(model.predict(X), X[:, 0])


@pytest.mark.parametrize(("value", "name"), [(np.nan, "NaN"), (-np.inf, "infinity")])
def test_a_float16_that_is_not_finite_is_named(value, name):
    X = np.random.default_rng(0).normal(size=(50, 6)).astype(np.float16)
    X[7, 4] = value
    with pytest.raises(ValueError, match=f"{name}.* column 4, row 7"):
        fl.LogisticRegression().fit(X, np.arange(50) % 2)


def test_a_float16_memory_map_is_not_copied(tmp_path):
    rng = np.random.default_rng(0)
    np.save(tmp_path / "X.npy", rng.standard_normal((40_000, 128), "f4").astype("f2"))
    X, y = np.load(tmp_path / "X.npy", "r"), rng.integers(16, size=40_000)
    model = fl.LogisticRegression().fit(X[:2000], y[:2000])  # imports the solvers
    tracemalloc.start()
    model.fit(X, y).predict(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert model.converged_
    assert peak < X.nbytes / 2


@settings(max_examples=25, derandomize=True, deadline=None)
@given(
    class_count=st.integers(4, 40),
    d=st.sampled_from([128, 131, 1100]),
    mean=st.sampled_from([0, 3, 2000]),
    order=st.sampled_from("CF"),
)
def test_float32_predictions_are_accurate(class_count, d, mean, order):
    """A column with a large ``mean`` in some rows needs float64 products there."""
    rng = np.random.default_rng(0)
    X = rng.standard_normal((603, d), np.float32)
    X[::9, 5] += mean
    X[::9, 6] -= mean
    model = fl.LogisticRegression(1e6).fit(X[:80], np.arange(80) % class_count)
    model.coef_ = rng.normal(size=(class_count, d)) / d**0.5
    model.coef_[:, 5] = model.coef_[:, 6] = rng.normal(size=class_count)
    scores, X = X @ model.coef_.T + model.intercept_, np.asarray(X, order=order)
    assert_allclose(model.decision_function(X), scores, atol=2e-5)
    assert_allclose(model.predict_proba(X), special.softmax(scores, axis=1), atol=1e-5)
    assert_array_equal(model.predict(X), scores.argmax(axis=1))
