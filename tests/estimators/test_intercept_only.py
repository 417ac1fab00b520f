"""A model without columns has the closed form of the mean."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import fastlogit as fl

EVENTS = np.array([1, 0, 0, 1, 0, 0, 0, 1])
NO_COLUMNS = pd.DataFrame(index=range(8))
COUNTS, EXPOSURE = np.array([3, 0, 7, 2]), np.array([1.0, 0.5, 2.5, 1.0])


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"alpha": 1, "l1_ratio": 1},
        {"alpha": 1, "standardize": True},
        {"solver": "irls"},
    ],
    ids=str,
)
@pytest.mark.parametrize("X", [np.empty((8, 0)), NO_COLUMNS], ids=["array", "frame"])
def test_fit_glm(X, options):
    assert_allclose(fl.fit_glm(X, EVENTS, **options).intercept, np.log(3 / 5))


@pytest.mark.parametrize(
    ("cov_type", "factor"), [("model", 1), ("HC0", 1), ("HC3", 8 / 7)]
)
def test_logistic_regression(tmp_path, cov_type, factor):
    model = fl.LogisticRegression(alpha=0, cov_type=cov_type).fit(NO_COLUMNS, EVENTS)
    assert_allclose(model.std_err_, factor * np.sqrt(1 / 3 + 1 / 5))
    assert "-0.5108" in str(model.summary())
    fl.save(model, tmp_path / "model")
    assert_allclose(fl.load(tmp_path / "model").predict_proba(NO_COLUMNS)[:, 1], 3 / 8)


def test_rate():
    offset, expected = np.log(EXPOSURE), 12 / 5 * EXPOSURE
    model = fl.GLM("poisson").fit(np.empty((4, 0)), COUNTS, offset=offset)
    assert_allclose(model.predict(np.empty((4, 0)), offset), expected)
    model = fl.GLM("poisson", offset_column=0).fit(offset[:, None], COUNTS)
    assert_allclose(model.predict(offset[:, None]), expected)


def test_chunks():
    model = fl.GLM().fit([pd.DataFrame({"y": COUNTS})] * 2, "y")
    assert_allclose(model.intercept_, 3)


def test_nothing_to_fit():
    with pytest.raises(ValueError, match="fit_intercept is False"):
        fl.fit_glm(NO_COLUMNS, EVENTS, fit_intercept=False)
    with pytest.raises(ValueError, match="pass a frame without columns"):
        fl.GLM().fit(np.empty((8, 0)), EVENTS)
