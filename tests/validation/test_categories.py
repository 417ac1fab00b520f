"""Frames with text and categorical columns give the fit of their dummies."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from oracle import distance, labels

import fastlogit as fl

rng = np.random.default_rng(0)
N = 600
frame = pd.DataFrame(
    {
        "town": rng.choice(["Oslo", "Bern", "Rome"], N),
        "time": 1.7e9 + 1e4 * rng.random(N),
        "size": pd.Categorical(rng.choice(["S", "M", "L"], N), ["XS", "S", "M", "L"]),
    }
)
y = labels(rng, (frame["town"] == "Oslo") - 1.0 * (frame["size"] == "L").to_numpy())
TERMS = ["town[Oslo]", "town[Rome]", "time", "size[M]", "size[L]"]
SIZES = pl.Enum(["XS", "S", "M", "L"])
FORMS = {
    "pandas": frame,
    "objects": frame.astype({"town": object}),
    "pandas on arrow": frame.astype({"town": pd.ArrowDtype(pa.string())}),
    "polars": pl.from_pandas(frame).cast({"size": SIZES}),
    "polars categorical": pl.from_pandas(frame).cast(
        {"size": SIZES, "town": pl.Categorical}
    ),
    "pyarrow": pa.Table.from_pandas(frame),
}


@pytest.mark.parametrize("form", FORMS)
def test_an_unpenalised_fit_is_that_of_a_formula(form):
    table = frame.assign(y=y, time=frame["time"] - 1.7e9)
    table["size"] = table["size"].cat.remove_unused_categories()
    expected = smf.logit("y ~ town + size + time", table).fit(disp=False)
    names = [name.replace("[", "[T.") for name in TERMS]
    model = fl.LogisticRegression(alpha=0).fit(FORMS[form], y)
    assert model.term_names_ == TERMS
    assert model.categories_ == {
        "town": ["Bern", "Oslo", "Rome"],
        "size": ["S", "M", "L"],
    }
    assert_allclose(model.coef_[0], expected.params[names], rtol=1e-7)
    assert_allclose(model.std_err_[1:], expected.bse[names], rtol=1e-6)
    assert "town[Oslo]" in str(model.summary())
    model = pickle.loads(pickle.dumps(model))
    for other in FORMS.values():
        for n in 1, 30, N:
            assert_allclose(
                model.predict_proba(other[:n])[:, 1], expected.predict()[:n], 1e-7
            )


@pytest.mark.parametrize("settings", [{}, {"l1_ratio": 0.5, "standardize": True}])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_penalised_fit_keeps_every_level(settings, n_classes):
    classes = y + (np.arange(N) % 3 == 0) * (n_classes - 2)
    dummies = pd.get_dummies(frame).drop(columns="size_XS")
    actual = fl.LogisticRegression(**settings).fit(frame, classes)
    expected = fl.LogisticRegression(**settings).fit(dummies, classes)
    assert actual.coef_.shape[1] == 7
    assert_allclose(
        actual.predict_proba(frame), expected.predict_proba(dummies), rtol=1e-6
    )


def test_which_columns_have_a_reference_level():
    factors = {"town": 0, "time": 1, "size": 2}
    names = fl.fit_glm(frame, y, alpha=1, penalty_factor=factors).term_names
    assert names == [*TERMS[:3], "size[S]", *TERMS[3:]]
    assert fl.fit_glm(frame, y, fit_intercept=False).term_names == [
        "town[Bern]",
        *TERMS,
    ]


def test_level_with_zero_weight_is_dropped():
    kept = (frame["town"] != "Bern").to_numpy()
    weighted = fl.LogisticRegression(0).fit(frame, y, kept)
    dropped = fl.LogisticRegression(0).fit(frame[kept], y[kept])
    assert weighted.term_names_ == dropped.term_names_
    assert_allclose(weighted.coef_, dropped.coef_, rtol=1e-7)


@pytest.mark.parametrize("n", [3, N])
def test_unseen_and_missing_levels(n):
    model = fl.LogisticRegression(0).fit(frame, y)
    rows = frame[:n].copy()
    rows.loc[2, "town"] = "Riga"
    with pytest.raises(ValueError, match="'Riga' in column 'town', row 2"):
        model.predict(rows)
    model.set_params(handle_unknown="ignore")
    assert_allclose(
        model.predict_proba(rows), model.predict_proba(rows.replace("Riga", "Bern"))
    )
    rows.loc[1, "town"] = None
    with pytest.raises(ValueError, match=r"missing value.* column 'town', row 1"):
        model.predict(rows)


def test_numbers_are_matched_to_levels_by_value():
    months = pd.DataFrame({"month": np.arange(N) % 12 + 1, "exposure": 0.1})
    model = fl.GLM("poisson", offset_column="exposure")
    model.fit(months.astype({"month": "category"}), y)
    means = pd.Series(y).groupby(months["month"]).transform("mean")
    assert_allclose(model.predict(months), means, rtol=1e-7)
    with pytest.raises(ValueError, match=r"'time' of X has type .* but held numbers"):
        fl.GLM().fit(frame, y).predict(frame.assign(time="noon"))


def test_numeric_only_models_reject_categories():
    for model in fl.LinearDiscriminantAnalysis(), fl.GLM(basis=fl.Polynomial()):
        with pytest.raises(ValueError, match="column 'town' of X has type"):
            model.fit(frame, y)


def test_many_nested_levels():
    rng = np.random.default_rng(1)
    plane = rng.integers(1100, size=12_000)
    X = pd.DataFrame(
        {"miles": rng.uniform(100, 3000, 12_000), "plane": plane, "line": plane % 9}
    )
    X = X.astype({"plane": "category", "line": "category"})
    late = labels(rng, rng.normal(size=1100)[plane] + plane % 9 / 4 - 1)
    model = fl.LogisticRegression().fit(X, late)
    assert distance(model, pd.get_dummies(X), late) < 1e-3


def test_a_lasso_leaves_one_level_at_zero():
    rng = np.random.default_rng(0)
    late = rng.random(400) < 0.5
    frame = pd.DataFrame({"shift": np.where(late, "late", "early")})
    y = 3 * late - 1.5 > rng.logistic(size=400)
    plain = fl.LogisticRegression(2, l1_ratio=1).fit(late[:, None], y)
    model = fl.LogisticRegression(2, l1_ratio=1).fit(frame, y)
    path = fl.regularization_path(frame, y, alphas=[20, 2])
    for coef in model.coef_[0], path.coef[1]:
        assert not coef.all()
        assert_allclose(np.diff(coef), plain.coef_[0], rtol=1e-4)
    assert_allclose(
        model.predict_proba(frame), plain.predict_proba(late[:, None]), 1e-4
    )
    with pytest.raises(ValueError, match="For one row"):
        model.predict(frame.iloc[0])
