"""Each weight type against R, and rows of weight 0.

The figures are from R 4.5.3 with survey 4.5 and sandwich 3.1.3.
"""

import numpy as np
import pandas as pd
import pytest
from birth_weights import load_births
from numpy.testing import assert_allclose, assert_array_equal
from oracle import simulate
from scipy import stats

import fastlogit as fl

BIRTHS = load_births()
X = BIRTHS[["lwt", "smoke"]]


@pytest.mark.parametrize(
    ("design", "expected", "df"),
    [
        ({}, [0.813585012908, 0.006115393063, 0.352066221167], 186),
        ({"strata": "stratum"}, [0.800493209537, 0.006118074693, 0.353683722541], 182),
        ({"clusters": "clinic"}, [0.782977005839, 0.005992037219, 0.330647217932], 22),
        (
            {"strata": "stratum", "clusters": "unit"},
            [0.802666776779, 0.006660986355, 0.363304539102],
            15,
        ),
    ],
)
@pytest.mark.parametrize("unit", [1, 1e-7, np.pi * 1e6])
def test_sampling_weights_equal_svyglm(design, expected, df, unit):
    arguments = {name: BIRTHS[column] for name, column in design.items()}
    model = fl.LogisticRegression(0)
    model.fit(X, BIRTHS["low"], unit * BIRTHS["weight"], **arguments)
    assert_allclose(model.std_err_, expected, rtol=1e-6)
    assert_allclose(
        model.p_values_, 2 * stats.t.sf(abs(model.params_) / expected, df), rtol=1e-5
    )
    assert model.summary().metadata["Weight type"] == "sampling"


def test_stratified_gamma_equals_svyglm():
    model = fl.GLM("gamma", "log")
    model.fit(X, BIRTHS["bwt"], BIRTHS["weight"], strata=BIRTHS["stratum"])
    expected = [0.0725272153232, 0.0004990207573, 0.0386628747349]
    assert_allclose(model.std_err_, expected, rtol=1e-6)
    assert_allclose(model.p_values_[1], 2.680712006e-03, rtol=1e-5)


# The slope's model, HC1 and HC3 errors and its p-value; the dispersion, AIC and BIC.
PRECISION_RESULTS = {
    ("gaussian", "identity", "bwt"): (
        [1.721259631, 1.753168836, 1.810197986],
        [1.223521884e-02, 2.503874927e06, 3057.099485, 3070.066474],
    ),
    ("gamma", "log", "bwt"): (
        [5.838089416e-04, 5.773686549e-04, 5.949583280e-04],
        [1.181248899e-02, 0.2880456690, 15169.43234, 15182.39932],
    ),
    ("poisson", "log", "ftv"): (
        [1.106633741e-03, 3.216173577e-03, 3.432744885e-03],
        [1.002209337e-05, 1, 2352.097943, 2361.823184],
    ),
    ("binomial", "logit", "proportion"): (
        [2.348424393e-03, 3.386441236e-03, 3.546453439e-03],
        [0.8000467472, 1, 658.2434147, 667.9686558],
    ),
}


@pytest.mark.parametrize(("family", "link", "response"), PRECISION_RESULTS)
@pytest.mark.parametrize("is_chunked", [False, True])
def test_precision_weights_equal_glm(family, link, response, is_chunked):
    errors, statistics = PRECISION_RESULTS[family, link, response]
    data = X, BIRTHS[response], BIRTHS["size"]
    if is_chunked:
        data = ([tuple(v[i : i + 50] for v in data) for i in range(0, 189, 50)],)
    models = [
        fl.GLM(family, link, weight_type="precision", cov_type=kind, tol=1e-8).fit(
            *data
        )
        for kind in ("model", "HC1", "HC3")
    ]
    assert_allclose([model.std_err_[1] for model in models], errors, rtol=1e-6)
    model = models[0]
    actual = model.p_values_[1], model.dispersion_, model.aic_, model.bic_
    assert_allclose(actual, statistics, rtol=1e-5)
    assert model.df_resid_ == 186


def test_precision_weights_in_profiles_and_likelihood_ratios():
    """For least squares, both equal their Wald counterparts."""
    y, size = BIRTHS["bwt"], BIRTHS["size"]
    small, large = (
        fl.GLM(weight_type="precision").fit(columns, y, size)
        for columns in (X[["lwt"]], X)
    )
    assert_allclose(fl.likelihood_ratio_test(small, large), large.wald_test("smoke"))
    assert_allclose(
        large.profile_conf_int(X, y, sample_weight=size), large.conf_int(), rtol=1e-6
    )


def test_weight_type_changes_no_estimate():
    estimates = [
        fl.GLM("gamma", weight_type=name).fit(X, BIRTHS["bwt"], BIRTHS["size"]).params_
        for name in ("auto", "frequency", "precision", "sampling")
    ]
    assert_array_equal(estimates, [estimates[0]] * 4)


def test_ambiguous_weights_refuse_only_what_needs_the_dispersion():
    y, size = BIRTHS["bwt"], BIRTHS["size"]
    model = fl.GLM().fit(X, y, size)
    for name in [
        "std_err_",
        "p_values_",
        "dispersion_",
        "df_resid_",
        "loglik_",
        "aic_",
    ]:
        with pytest.raises(AttributeError, match="weight_type"):
            getattr(model, name)
    for call in (
        model.conf_int,
        lambda: model.wald_test(0),
        lambda: model.predict_interval(X),
        lambda: model.profile_conf_int(X, y, sample_weight=size),
        lambda: fl.likelihood_ratio_test(model),
        lambda: fl.scan(None, y, X, "gaussian", sample_weight=size),
        lambda: fl.fit_many(X, y.to_frame(), "gaussian", sample_weight=size).std_err,
    ):
        with pytest.raises(ValueError, match="weight_type"):
            call()
    assert "weight_type" in str(model.summary())
    assert_allclose(model.leverage(X, sample_weight=size).sum(), 3)
    assert_allclose(model.deviance_, size @ (y - model.predict(X)) ** 2)
    assert fl.GLM().fit(X, y, size > 3).df_resid_ == (size > 3).sum() - 3
    clustered = [
        fl.GLM(weight_type=name).fit(X, y, size, clusters=BIRTHS["clinic"]).p_values_
        for name in ("auto", "precision")
    ]
    assert_allclose(*clustered)


def test_sampling_weights_have_no_likelihood_inference():
    y, weight = BIRTHS["low"], BIRTHS["weight"]
    model = fl.LogisticRegression(0).fit(X, y, weight)
    for call in (
        lambda: model.aic_,
        lambda: model.profile_conf_int(X, y, sample_weight=weight),
        lambda: fl.likelihood_ratio_test(model),
    ):
        with pytest.raises(ValueError, match="sampling weights"):
            call()


def test_sampling_weights_multiply_trials_and_class_weights():
    weight, size = BIRTHS["weight"], BIRTHS["size"]
    model, y = fl.GLM("binomial"), BIRTHS["proportion"]
    expected = model.fit(X, y, weight * size + 1e-9).std_err_
    assert_allclose(model.fit(X, y, weight, trials=size).std_err_, expected)
    y = BIRTHS["race"]
    expected = fl.LogisticRegression(0).fit(X, y, weight * np.where(y == 2, 3, 1))
    actual = fl.LogisticRegression(0, class_weight={2: 3}).fit(X, y, weight)
    assert_allclose(actual.p_values_, expected.p_values_)


@pytest.mark.parametrize(
    ("parameters", "arguments", "message"),
    [
        ({"weight_type": "survey"}, {}, "weight_type must be one of"),
        ({"weight_type": "precision"}, {"strata": BIRTHS["stratum"]}, "'sampling'"),
        ({"cov_type": "HC3"}, {"strata": BIRTHS["stratum"]}, "cannot use strata"),
        ({"alpha": 1}, {"strata": BIRTHS["stratum"]}, "alpha=0"),
        ({}, {"strata": np.arange(189) // 2}, "94 in only one row"),
        ({}, dict.fromkeys(["strata", "clusters"], BIRTHS["unit"]), "one cluster"),
        ({}, {"strata": BIRTHS["unit"], "clusters": X}, "one column"),
        ({}, {"strata": [1, 2]}, "strata has 2 rows"),
        ({}, {"strata": [None, "a", "b"] * 63}, "strata contains NaN"),
    ],
)
def test_invalid_designs(parameters, arguments, message):
    with pytest.raises(ValueError, match=message):
        fl.GLM(**parameters).fit(X, BIRTHS["bwt"], **arguments)


@pytest.mark.parametrize("weight_type", ["frequency", "precision", "sampling"])
@pytest.mark.parametrize(
    ("family", "link"), [("binomial", "probit"), ("poisson", None), ("gaussian", None)]
)
@pytest.mark.parametrize("backend", ["cython", "reference"])
def test_many_models_equal_single_fits(weight_type, family, link, backend):
    X, y = simulate(601, 3)
    weight, groups = np.arange(601) % 4 * 0.7, np.arange(601) % 3
    options = {"sample_weight": weight, "weight_type": weight_type, "backend": backend}
    model = fl.GLM(family, link, weight_type=weight_type)
    dirty_y = np.where(weight > 0, y, np.nan)
    fits = fl.fit_many(X, dirty_y, family, link, groups=groups, **options)
    model.fit(X[1::3], y[1::3], weight[1::3])
    assert_allclose(fits.std_err[1], model.std_err_, rtol=1e-6)
    model.fit(X, y, weight)
    fits = fl.fit_many(X, dirty_y[:, None], family, link, **options)
    assert_allclose(fits.std_err[0], model.std_err_, rtol=1e-6)
    tests = fl.scan(X[:, :2], dirty_y, X[:, [2, 2]], family, link, **options)
    assert_allclose(tests.p_value, model.p_values_[3], rtol=1e-5)


def test_many_models_give_no_error_for_a_zero_variance():
    X, y = np.c_[np.arange(9) == 0], np.c_[np.arange(9.0) ** 2]
    fits = fl.fit_many(X, y, "gaussian", sample_weight=np.full(9, 1.5))
    assert_array_equal(np.isnan(fits.std_err), [[False, True]])


@pytest.mark.parametrize("filler", [np.nan, -np.inf, 1e15, -7])
@pytest.mark.parametrize("weight_type", ["frequency", "precision", "sampling"])
@pytest.mark.parametrize("is_chunked", [False, True])
def test_rows_of_weight_zero_may_hold_anything(filler, weight_type, is_chunked):
    keep = (np.arange(189) >= 60) & (np.arange(189) % 5 > 0)
    clean = pd.DataFrame(
        {
            "y": BIRTHS["proportion"],
            "offset": BIRTHS["age"] / 50,
            "trials": BIRTHS["size"],
            "clusters": BIRTHS["clinic"],
        }
    )
    dirty = clean.where(pd.Series(keep), filler, axis=0).assign(sample_weight=1 * keep)
    model = fl.GLM("binomial", weight_type=weight_type, tol=1e-8)
    expected = model.fit(X[keep], **clean[keep]).p_values_, model.deviance_
    if is_chunked:
        model.fit(
            [{"X": X[i : i + 50], **dirty[i : i + 50]} for i in range(0, 189, 50)]
        )
    else:
        model.fit(X, **dirty)
    assert_allclose(model.p_values_, expected[0], rtol=1e-6)
    residuals = model.residuals(X, **dirty.drop(columns="clusters"))
    assert_allclose(residuals @ residuals, expected[1])


def test_rows_of_no_trials_and_labels_of_weight_zero():
    trials = BIRTHS["size"] * (np.arange(189) > 2)
    y = BIRTHS["proportion"].where(trials > 0)
    expected = fl.fit_glm(X[3:], y[3:], trials=trials[3:])
    assert_allclose(fl.fit_glm(X, y, trials=trials).coef, expected.coef)
    labels = BIRTHS["race"].map({1: "a", 2: "b", 3: "c"})
    expected = fl.LogisticRegression().fit(X[3:], labels[3:])
    masked = np.ma.masked_array(labels.to_numpy(str), trials == 0)
    for dirty in labels.where(trials > 0), masked:
        actual = fl.LogisticRegression().fit(X, dirty, trials > 0)
        assert_allclose(actual.coef_, expected.coef_)


def test_offset_column_may_be_infinite_at_weight_zero():
    keep, y = np.arange(189) % 5 > 0, BIRTHS["ftv"]
    frame = X.assign(exposure=np.where(keep, BIRTHS["age"] / 50, -np.inf))
    model = fl.GLM("poisson", offset_column="exposure", tol=1e-8)
    expected = model.fit(frame[keep], y[keep]).std_err_
    assert_allclose(model.fit(frame, y, keep).std_err_, expected)


def test_response_residuals_of_valid_rows_of_weight_zero():
    y, keep = BIRTHS["bwt"], np.arange(189) > 9
    model = fl.GLM().fit(X, y, keep)
    actual = model.residuals(X, y, "response", sample_weight=keep)
    assert_allclose(actual, y - model.predict(X))
    dirty = model.residuals(X, y.where(keep), "response", sample_weight=keep)
    assert_allclose(dirty, np.where(keep, actual, np.nan))
