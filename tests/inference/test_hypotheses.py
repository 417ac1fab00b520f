"""Nested models, contrasts by name, estimability, and the declared order of y."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from oracle import simulate
from scipy import sparse, stats

import fastlogit as fl


def make_frame(n=400):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(n, 3)), columns=list("abc"))
    frame["zone"] = rng.choice(list("pqrs"), n)
    frame["time"] = 1.7e9 + rng.integers(1000, size=n)
    return frame, (frame["a"] / 2 + frame["b"] > rng.logistic(size=n)).to_numpy()


FRAME, Y = make_frame()


def fit_logit(X, y=Y, chunk_size=None, **arguments):
    if chunk_size:
        X = [X[i : i + chunk_size] for i in range(0, len(y), chunk_size)]
    return fl.LogisticRegression(0).fit(X, y, **arguments)


@pytest.mark.parametrize(
    ("n", "chunk_sizes"),
    [(60, (None, 25)), (400, (None, None)), (400, (150, 70)), (70_000, (None, None))],
)
def test_nesting_is_judged_by_the_span_of_the_columns(n, chunk_sizes):
    frame, y = make_frame(n)
    large = fit_logit(frame.drop(columns="c"), y, chunk_sizes[0])
    for columns, is_nested in [
        ({"sum": frame["a"] + frame["b"]}, True),
        ({"scaled": (frame["b"] * 3 + 7).astype(np.float32)}, True),
        ({"north": frame["zone"].isin(["p", "s"]), "t": frame["time"] - 1.7e9}, True),
        ({"a": frame["c"]}, False),
        ({"a": frame["a"] ** 2}, False),
        ({"a": frame["a"] * (frame["zone"] == "p")}, False),
        ({"time": frame["time"] + frame["c"]}, False),
    ]:
        small = fit_logit(pd.DataFrame(columns), y, chunk_sizes[1])
        if is_nested:
            statistic = fl.likelihood_ratio_test(large, small).statistic
            assert_allclose(statistic, small.deviance_ - large.deviance_)
        else:
            with pytest.raises(ValueError, match="not nested"):
                fl.likelihood_ratio_test(small, large)


def test_nesting_of_offsets_bases_and_sparse_columns():
    X = FRAME[["a", "b"]].to_numpy()
    large, a = fit_logit(sparse.csr_array(X)), X[:, :1]
    assert fl.likelihood_ratio_test(fit_logit(a, offset=X[:, 1]), large).df == 1
    with pytest.raises(ValueError, match="offset"):
        fl.likelihood_ratio_test(fit_logit(a, offset=FRAME["c"]), large)
    quadratic = fl.LogisticRegression(0, basis=fl.Polynomial(2)).fit(X, Y)
    assert fl.likelihood_ratio_test(fit_logit(a**2), quadratic).df == 4


@pytest.mark.parametrize("y", [np.roll(Y, 1), ~Y, FRAME["c"] > 0])
@pytest.mark.parametrize("offset", [None, FRAME["c"]])
def test_different_responses_are_refused(y, offset):
    large = fit_logit(FRAME[["a", "b"]], offset=offset)
    with pytest.raises(ValueError, match="different responses"):
        fl.likelihood_ratio_test(fit_logit(FRAME[["a"]], y, offset=offset), large)


def test_the_same_observations_in_other_rows_are_accepted():
    large, counts = fit_logit(FRAME[["a", "b"]]), np.arange(400) % 3
    assert (
        fl.likelihood_ratio_test(fit_logit(FRAME[["a"]][::-1], Y[::-1]), large).df == 1
    )
    large = fit_logit(FRAME[["a", "b"]], sample_weight=counts)
    copies = fit_logit(FRAME[["a"]].to_numpy().repeat(counts, 0), Y.repeat(counts))
    assert fl.likelihood_ratio_test(copies, large).df == 1


def test_contrasts_by_name():
    model = fit_logit(FRAME[["a", "zone"]])
    assert model.wald_test("zone") == model.wald_test(np.eye(5)[2:])
    assert model.wald_test(["a", "zone"]).df == 4
    contrast = {"zone[q]": 2, "intercept": -1}
    expected = model.wald_test([-1, 0, 2, 0, 0], 0.3)
    assert model.wald_test(contrast, 0.3) == expected
    assert model.wald_test(pd.Series(contrast), 0.3) == expected
    assert model.wald_test([contrast, {"a": 1}]).df == 2
    bounds = model.profile_conf_int(FRAME[["a", "zone"]], Y, columns="zone")
    assert_array_equal(np.isnan(bounds[:, 0]), [True, True, False, False, False])
    assert model.summary().metadata["Reference level"] == "zone = p"
    for invalid, message in [
        ({"zone": 1}, "3 terms"),
        ({"z": 1}, "'z'"),
        ({}, "singular"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.wald_test(invalid)


def test_contrasts_between_classes():
    model = fit_logit(FRAME[["a"]], FRAME["zone"])
    expected = model.wald_test([0, 1, 0, 0, 0, -1])
    assert model.wald_test({("q", "a"): 1, ("s", "a"): -1}) == expected
    assert model.wald_test({"a": 1}) == model.wald_test("a")


@pytest.mark.filterwarnings("ignore::fastlogit.CollinearityWarning")
@given(
    seed=st.integers(0, 2**32),
    dtype=st.sampled_from([np.float64, np.float32]),
    n_classes=st.sampled_from([2, 3]),
    origin=st.sampled_from([0, 30]),
)
def test_estimability_of_contrasts_and_rows(seed, dtype, n_classes, origin):
    rng, (Z, y) = np.random.default_rng(seed), simulate(300, 2, n_classes)
    units = 10.0 ** rng.integers(-6, 7, 3)
    Z = Z + origin
    X = (np.c_[Z, Z[:, 0] - Z[:, 1]] * units).astype(dtype)
    model, reduced = fit_logit(X, y), fit_logit(X[:, :2], y)
    actual = model.wald_test({0: units[0], 2: units[2]})
    assert_allclose(actual[:3], reduced.wald_test(0)[:3], rtol=1e-4)
    for column in 0, 2:
        with pytest.raises(ValueError, match="not estimable"):
            model.wald_test(column)
    X[7, 2] += 0.1 * units[2]
    interval, expected = model.predict_interval(X), reduced.predict_interval(X[:, :2])
    expected[7] = np.nan
    assert_allclose(interval, expected, rtol=1e-4)


@pytest.mark.parametrize("layout", [np.array, sparse.csc_array])
def test_undetermined_predictions_warn(layout):
    rng = np.random.default_rng(0)
    start, duration = rng.integers(10**7, size=20_000), rng.integers(100, size=20_000)
    X = np.c_[1.7e9 + start, 1.7e9 + start + duration, duration]
    with pytest.warns(fl.CollinearityWarning):
        model = fl.GLM().fit(X, rng.normal(size=20_000))
    assert np.isfinite(model.predict_interval(layout(X))).all()
    X[5, 2] += 1
    with pytest.warns(fl.CollinearityWarning, match="row 5"):
        model.predict(layout(X))


def test_contrast_of_levels_whose_reference_is_separated():
    X, y = FRAME[["a", "zone"]], Y & (FRAME["zone"] != "p")
    with pytest.warns(fl.SeparationWarning):
        model = fit_logit(X, y)
    rest = FRAME["zone"] != "p"
    expected = fit_logit(X[rest], y[rest]).wald_test("zone[r]")
    actual = model.wald_test({"zone[r]": 1, "zone[q]": -1})
    assert_allclose(actual.p_value, expected.p_value, rtol=1e-4)
    with pytest.raises(ValueError, match="not estimable"):
        model.wald_test("zone[r]")


@pytest.mark.parametrize("levels", [["well", "ill"], ["mid", "unused", "top", "low"]])
@pytest.mark.parametrize(
    "container",
    ["pandas", "polars", "arrow", "parquet", "chunks", "dask", "dask series"],
)
def test_declared_order_sets_the_reference_class(levels, container, tmp_path):
    used = [level for level in levels if level != "unused"]
    X, codes = simulate(300, 2, len(used))
    frame = pd.DataFrame(X, columns=["a", "b"])
    y = pd.Series(pd.Categorical(np.array(used)[codes], levels))
    frame.assign(y=y).to_parquet(tmp_path / "rows.parquet")
    data = {
        "pandas": (frame, y),
        "polars": (frame, pl.Series(y.tolist(), dtype=pl.Enum(levels))),
        "arrow": (frame, pa.array(y)),
        "parquet": (tmp_path / "rows.parquet", "y"),
        "chunks": ([frame[:99], frame[99:]], y),
        "dask": (dd.from_pandas(frame.assign(y=y), 3), "y"),
        "dask series": (dd.from_pandas(frame, 3), dd.from_pandas(y, 2)),
    }[container]
    model = fl.LogisticRegression(0, tol=1e-8).fit(*data)
    expected = sm.MNLogit(codes, sm.add_constant(X)).fit(disp=0)
    assert model.classes_.tolist() == sorted(used)
    assert_allclose(model.params_.ravel(), expected.params.T.ravel(), rtol=1e-6)
    assert_allclose(model.cov_params_, expected.cov_params(), rtol=1e-5)


@pytest.mark.parametrize("levels", [["well", "ill"], ["mid", "top", "low"]])
@pytest.mark.filterwarnings("ignore:The offset is added")
def test_everything_that_derives_from_params_follows_the_declared_order(
    levels, tmp_path
):
    X, codes = simulate(300, 2, len(levels))
    y, order = pd.Categorical.from_codes(codes, levels), np.argsort(levels)
    offset = np.random.default_rng(0).normal(size=(300, len(levels))) / 3
    declared_offset, sorted_offset = offset, offset[:, order]
    if len(levels) == 2:
        declared_offset, sorted_offset = offset[:, 0], -offset[:, 0]
    fl.save(fit_logit(X, y, offset=sorted_offset), tmp_path / "model")
    model, expected = (
        fl.load(tmp_path / "model"),
        fit_logit(X, codes, offset=declared_offset),
    )
    assert_allclose(
        model.summary().to_frame(), expected.summary().to_frame(), rtol=1e-6
    )
    assert levels[0] in str(model.summary()).splitlines()[1].split()[-1]
    contrast = np.arange(model.params_.size)
    assert_allclose(
        model.wald_test(contrast, 1)[:3], expected.wald_test(contrast, 1)[:3]
    )
    assert_allclose(
        model.profile_conf_int(X, y, offset=sorted_offset),
        expected.profile_conf_int(X, codes, offset=declared_offset),
        atol=1e-6,
    )
    interval = model.predict_interval(X, offset=sorted_offset)
    probability = model.predict_proba(X, sorted_offset)[:, len(levels) == 2 :].squeeze()
    assert ((interval[..., 0] < probability) & (probability < interval[..., 1])).all()


def test_a_separated_class_does_not_remove_the_errors_of_the_others():
    X, codes = simulate(300, 2, 3)
    X[:, 1] = (np.arange(300) < 60) & (codes != 2)
    y = pd.Categorical.from_codes(codes, ["b", "c", "a"])
    with pytest.warns(fl.SeparationWarning):
        actual, expected = fit_logit(X, y), fit_logit(X, codes)
    assert np.isfinite(expected.std_err_[0]).all()
    assert_allclose(actual.std_err_, expected.std_err_, rtol=1e-4)


@pytest.mark.parametrize(
    ("link", "eta", "expected"),
    [
        ("logit", 800, 1),
        ("probit", 60, np.exp(stats.norm.logsf(60) - stats.norm.logpdf(60))),
        ("cloglog", 20, np.exp(-20)),
    ],
)
def test_working_residuals_where_the_derivative_underflows(link, eta, expected):
    model = fl.GLM("binomial", link).fit(FRAME[["b"]].to_numpy(), Y)
    X = (
        np.array([[eta], [-800 if link == "cloglog" else -eta]]) - model.intercept_
    ) / model.coef_
    lower = -1 if link == "cloglog" else -expected
    assert_allclose(model.residuals(X, [1, 0], "working"), [expected, lower])


def test_rows_rounded_to_float32_are_still_determined():
    rng = np.random.default_rng(0)
    a, b, y = rng.normal(size=(3, 400))
    X = np.c_[a, b, a + b]
    with pytest.warns(fl.CollinearityWarning):
        model = fl.GLM().fit(X, y)
    assert_allclose(model.predict(X.astype("f4")), model.predict(X), atol=1e-6)
    with pytest.warns(fl.CollinearityWarning, match="row 0"):
        model.predict(np.float32(X + 1e-3))


def test_an_offset_beside_a_reversed_declared_order_warns():
    x, y = np.arange(20.0)[:, None], pd.Categorical.from_codes([0, 1] * 10, ["b", "a"])
    with pytest.warns(UserWarning, match="log odds of 'b'.*declares 'a'"):
        fl.LogisticRegression(0).fit(x, y, offset=np.ones(20))
