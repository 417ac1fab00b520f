"""Each fit warns if X and y have the same pandas index in different orders."""

import numpy as np
import pandas as pd
import pytest
from oracle import simulate

import fastlogit as fl

X, y = simulate(100, 2)
FRAME, LABELS = pd.DataFrame(X), pd.Series(y)


@pytest.mark.parametrize(
    "model",
    [
        fl.LogisticRegression(),
        fl.GLM(),
        fl.LogisticRegressionCV(2, cv=2),
        fl.GLMCV(alphas=2, cv=2),
        fl.KernelLogisticRegression(),
        fl.LinearDiscriminantAnalysis(),
        fl.OnlineLogisticRegression(),
        fl.OnlineGLM(),
    ],
    ids=repr,
)
def test_fit_warns(model):
    model.fit(FRAME[::-1], LABELS[::-1])
    with pytest.warns(UserWarning, match="X and y have the same index labels"):
        model.fit(FRAME[::-1], LABELS)
    if hasattr(model, "partial_fit"):
        with pytest.warns(UserWarning, match="X and sample_weight have the same"):
            model.partial_fit(FRAME, y, sample_weight=pd.Series(np.ones(100))[::-1])


def test_a_function_does_not_warn():
    fl.fit_glm(FRAME[::-1], LABELS)


def test_categorical_indexes_with_different_categories():
    X = pd.DataFrame({"x": [1.0, 2, 3, 4]}, pd.CategoricalIndex(list("abcd")))
    y = pd.Series([1.0, 3, 2, 4], pd.CategoricalIndex(list("abce")))
    assert fl.GLM().fit(X, y).coef_ == pytest.approx([0.8])
