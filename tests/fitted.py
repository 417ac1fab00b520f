"""One model of each kind, with its data: those of tests/storage/version1."""

import numpy as np
import pandas as pd
from sklearn.model_selection import RepeatedKFold, StratifiedKFold

import fastlogit as fl

# Made without a random generator, so that it is the same with every NumPy.
_ORDER = np.arange(90)
X = pd.DataFrame({"a": _ORDER * 7 % 5, "b": _ORDER * 11 % 13, "c": _ORDER**2 % 7})
COUNTS = (X["a"] + _ORDER % 4 + X["c"] // 3).to_numpy()
LABELS, EVENTS = np.array(["low", "mid", "top"])[np.minimum(COUNTS // 3, 2)], COUNTS > 3
FRAME = X[["a"]].assign(
    town=np.array(["Oslo", "Bern", "Łódź"])[_ORDER % 7 % 3],
    band=pd.cut(X["b"], [-1, 5, 12]),
)
TEXT = FRAME[["town", "a"]].assign(size=pd.Categorical(_ORDER % 3, [2, 0, 1]))

MODELS = {
    "LogisticRegression": lambda: (
        fl.LogisticRegression(0, cov_type="HC1"),
        FRAME,
        EVENTS,
    ),
    "LogisticRegression-lasso": lambda: (
        fl.LogisticRegression(C=2, l1_ratio=1),
        TEXT,
        LABELS,
    ),
    "LogisticRegression-basis": lambda: (
        fl.LogisticRegression(
            basis=fl.Polynomial(2, False, [1, 2, 3]), class_weight={"low": 2}
        ),
        X,
        LABELS,
    ),
    "LogisticRegressionCV": lambda: (
        fl.LogisticRegressionCV(3, cv=StratifiedKFold(3, shuffle=True, random_state=0)),
        X,
        LABELS,
    ),
    "GLM": lambda: (fl.GLM("quasipoisson"), TEXT, COUNTS),
    "GLM-offset": lambda: (fl.GLM("gamma", "log", offset_column="c"), X, 1 + COUNTS),
    "GLMCV": lambda: (
        fl.GLMCV(alphas=3, cv=RepeatedKFold(n_splits=2, n_repeats=2, random_state=0)),
        X,
        COUNTS,
    ),
    "LinearDiscriminantAnalysis": lambda: (fl.LinearDiscriminantAnalysis(), X, LABELS),
    "QuadraticDiscriminantAnalysis": lambda: (
        fl.QuadraticDiscriminantAnalysis(),
        X,
        LABELS,
    ),
    "QuadraticDiscriminantAnalysis-diagonal": lambda: (
        fl.QuadraticDiscriminantAnalysis("diagonal"),
        X,
        EVENTS,
    ),
    "ExponentialFamilyClassifier": lambda: (
        fl.ExponentialFamilyClassifier(
            [("gaussian", ["a"]), (fl.distributions.Binomial(), slice(1, 3))]
        ),
        X,
        LABELS,
    ),
    "ExponentialFamilyClassifier-multinomial": lambda: (
        fl.ExponentialFamilyClassifier("multinomial"),
        X,
        LABELS,
    ),
    "ExponentialFamilyClassifier-bernoulli": lambda: (
        fl.ExponentialFamilyClassifier("bernoulli"),
        X > 2,
        LABELS,
    ),
    "OnlineLogisticRegression": lambda: (fl.OnlineLogisticRegression(), X, LABELS),
    "OnlineGLM": lambda: (fl.OnlineGLM("poisson"), X, COUNTS),
    "KernelLogisticRegression": lambda: (
        fl.KernelLogisticRegression(n_components=9),
        X,
        EVENTS,
    ),
}


def fit_model(name):
    model, X, y = MODELS[name]()
    return model.fit(X, y), X, y


def predict_outputs(model, X):
    return getattr(model, "predict_proba", model.predict)(X)
