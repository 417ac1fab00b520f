"""An exact fit has dual coefficients (y - p) / alpha; Nyström's is scikit-learn's."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from oracle import labels, simulate
from scipy import sparse
from sklearn.kernel_approximation import Nystroem
from sklearn.metrics.pairwise import pairwise_kernels, rbf_kernel

import fastlogit as fl


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize(
    ("kernel", "settings", "reference"),
    [
        ("rbf", {"gamma": 0.3}, "rbf"),
        ("laplacian", {"gamma": 0.3}, "laplacian"),
        ("poly", {"gamma": 0.3}, "poly"),
        (rbf_kernel, {"kernel_params": {"gamma": 0.3}}, "rbf"),
        (lambda a, b: np.exp(-0.3 * ((a - b) ** 2).sum()), {}, "rbf"),
    ],
)
def test_the_exact_fit_is_stationary(n_classes, kernel, settings, reference):
    X, y = simulate(80, 3, n_classes)
    weight = np.arange(80) % 3
    model = fl.KernelLogisticRegression(kernel, 0.5, tol=1e-8, **settings).fit(
        X, y, weight
    )
    residuals = weight[:, None] * (np.eye(n_classes)[y] - model.predict_proba(X))
    scores = pairwise_kernels(X + 0.1, X, reference, gamma=0.3) @ residuals / 0.5
    expected = scores[:, n_classes == 2 :] + model.intercept_
    assert_allclose(model.decision_function(X + 0.1), expected.squeeze(), atol=1e-5)


@pytest.mark.parametrize("d", [2, 15])
def test_nystroem(d):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(20_000, d))
    y = labels(rng, 2 * X[:, 0] * X[:, 1])
    model = fl.KernelLogisticRegression(gamma=1 / d, n_components=300).fit(X, y)
    mapped = Nystroem(gamma=1 / d, n_components=300).fit(model.centres_).transform(X)
    reference = fl.LogisticRegression().fit(mapped, y)
    # Far from the centres, tiny eigenvalues matter, and the two truncate differently.
    near = np.abs(X[:, :2]).max(axis=1) < 2.5
    assert_allclose(
        model.predict_proba(X[near]), reference.predict_proba(mapped[near]), atol=1e-3
    )


def test_units_do_not_matter_by_default():
    X, y = simulate(200, 3)
    raw = X * [1e-4, 1, 1e3] + [0, 0, 1.7e9]
    first, second = (
        fl.KernelLogisticRegression().fit(Z, y).predict_proba(Z) for Z in (X, raw)
    )
    assert_allclose(first, second, atol=1e-5)


@pytest.mark.parametrize(
    ("settings", "X", "message"),
    [
        ({"alpha": 0}, np.eye(4), "alpha must be"),
        ({"kernel": "precomputed"}, np.eye(4), "kernel must be one of"),
        ({"kernel": lambda a, b: a[0] - b[1]}, np.eye(4), "symmetric"),
        ({}, sparse.eye_array(4), "dense"),
        ({}, np.diag([1, 2, np.nan, 4]), "NaN.* column 2, row 2"),
        ({"n_components": None}, np.ones((10**6, 1)), "smaller n_components"),
    ],
)
def test_invalid_input_raises(settings, X, message):
    with pytest.raises(ValueError, match=message):
        fl.KernelLogisticRegression(**settings).fit(X, np.arange(X.shape[0]) % 2)


@pytest.mark.parametrize("kernel", ["poly", "sigmoid"])
def test_a_unix_time_hides_no_column(kernel):
    X, y = simulate(200, 3)
    raw = X * [1, 1, 1e7] + [0, 0, 1.7e9]
    actual, expected = (
        fl.KernelLogisticRegression(kernel).fit(Z, y).predict_proba(Z) for Z in (raw, X)
    )
    assert_allclose(actual, expected, atol=1e-5)
    with pytest.warns(UserWarning, match="column 2 reaches"):
        fl.KernelLogisticRegression("poly", gamma=1e-9).fit(raw, y)


def test_the_linear_kernel_beside_a_unix_time_is_a_ridge():
    X, y = simulate(200, 3)
    X = X * [1, 1, 1e7] + [0, 0, 1.7e9]
    model = fl.KernelLogisticRegression("linear").fit(X, y)
    expected = fl.LogisticRegression().fit(X, y).predict_proba(X)
    for form in model, model.to_sklearn():
        assert_allclose(form.predict_proba(X), expected, atol=1e-6)
