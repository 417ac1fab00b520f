"""Data in uneven partitions, and the comparison of its fit with that in memory."""

from itertools import pairwise

import numpy as np
import pandas as pd
from numpy.testing import assert_allclose, assert_array_equal

import fastlogit as fl


def make_problem(n=4000, seed=0):
    """Return ``n`` rows of unscaled columns, and a response for each family."""
    rng = np.random.default_rng(seed)
    Z = rng.normal(size=(n, 4))
    X = Z * [1, 1e-3, 50, 1e6] + [0, 0, 300, 1.7e9]
    eta = Z @ [0.8, -0.5, 0.3, 0.2]
    scores = np.column_stack([eta, 0 * eta, Z[:, 1]]) + rng.gumbel(size=(n, 3))
    return X, {
        "binomial": (eta > rng.logistic(size=n)).astype(int),
        "labels": np.array(["b", "a", "c"])[scores.argmax(axis=1)],
        "poisson": rng.poisson(np.exp(eta / 2)),
        "gamma": rng.gamma(3, 1 / (3 + np.tanh(eta))),
        "gaussian": 20 + eta + rng.normal(size=n),
    }


def make_frame(n=3000, seed=1):
    """Return a frame in which one level and one class occur only in the last rows."""
    X, responses = make_problem(n, seed)
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(X[:, :2], columns=["a", "b"])
    table["city"] = rng.choice(["Oslo", "Lima", "Pune"], n)
    table["w"], table["y"] = rng.integers(0, 3, n), responses["labels"]
    table.loc[n - 150 :, "city"] = np.resize(["Oslo", "Lima", "Pune", "Baku"], 150)
    table.loc[n - 150 :, "y"] = np.resize(np.repeat(list("0abc"), 4), 150)
    return table


def list_partition_bounds(n):
    """Return (start, stop) pairs over ``n`` rows; one is empty, and one has one row."""
    return list(pairwise([0, n // 7, n // 7, n // 7 + 1, n // 2, n - 150, n]))


def split_rows(*arrays):
    return [
        tuple(a[i:j] for a in arrays)
        for i, j in list_partition_bounds(arrays[0].shape[0])
    ]


LINEAR_MODELS = [
    (fl.LogisticRegression(), "binomial"),
    (fl.LogisticRegression(0), "labels"),
    (fl.LogisticRegression(0, class_weight="balanced"), "binomial"),
    (fl.LogisticRegression(0, cov_type="HC3"), "labels"),
    (fl.LogisticRegression(0, firth=True), "binomial"),
    (fl.LogisticRegression(30, l1_ratio=1, standardize=True), "binomial"),
    (fl.LogisticRegression(30, l1_ratio=0.5, standardize=True), "labels"),
    (fl.LogisticRegression(0, basis=fl.Polynomial(2, False)), "binomial"),
    (fl.LogisticRegression(fit_intercept=False, backend="numba"), "binomial"),
    (fl.GLM(), "gaussian"),
    (fl.GLM(link="log", cov_type="HC1"), "gaussian"),
    (fl.GLM("binomial", "probit"), "binomial"),
    (fl.GLM("quasipoisson"), "poisson"),
    (fl.GLM("poisson", cov_type="HC0", offset_column=0), "poisson"),
    (fl.GLM("gamma"), "gamma"),
    (fl.GLM("gamma", "log"), "gamma"),
]
GENERATIVE_MODELS = [
    fl.LinearDiscriminantAnalysis(),
    fl.LinearDiscriminantAnalysis(shrinkage="auto", priors="uniform"),
    fl.QuadraticDiscriminantAnalysis(),
    fl.QuadraticDiscriminantAnalysis("diagonal"),
    fl.ExponentialFamilyClassifier([("gaussian", [0, 1]), ("gamma", [2, 3])]),
]


def assert_same_fit(actual, expected, X, **offset):
    assert_array_equal(getattr(actual, "classes_", 0), getattr(expected, "classes_", 0))
    predict = "predict_proba" if hasattr(actual, "classes_") else "predict"
    predictions = (getattr(model, predict)(X, **offset) for model in (actual, expected))
    assert_allclose(*predictions, rtol=1e-3, atol=1e-6)
    if hasattr(expected, "converged_"):
        assert actual.converged_
        assert actual.term_names_ == expected.term_names_
        assert_array_equal(actual.coef_ == 0, expected.coef_ == 0)
    if hasattr(expected, "std_err_"):
        distances = np.nan_to_num(
            abs(actual.params_ - expected.params_) / expected.std_err_
        )
        assert distances.max() < 2e-3  # each is within tol
        assert_allclose(actual.std_err_, expected.std_err_, rtol=1e-4)
    for name in "deviance_", "null_deviance_", "loglik_", "bic_", "df_resid_":
        if hasattr(expected, name):
            assert_allclose(getattr(actual, name), getattr(expected, name), rtol=1e-5)
