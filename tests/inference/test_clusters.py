"""Multi-way clusters, designs on rows that are not in memory, and zero variances."""

import dask.dataframe as dd
import numpy as np
import polars as pl
import pytest
from birth_weights import load_births
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import fastlogit as fl

BIRTHS = load_births()
X, y = BIRTHS[["lwt", "smoke"]], BIRTHS["low"]


@pytest.mark.parametrize(
    ("columns", "variances", "df"),
    [
        (["clinic", "month"], [0.7541602020, 4.691038366e-05, 3.176221318e-02], 3),
        (
            ["clinic", "month", "unit"],
            [0.7753128238, 5.397853719e-05, 0.04153933560],
            3,
        ),
    ],
)
@pytest.mark.parametrize(
    "convert",
    [
        lambda frame: frame,
        lambda frame: frame.to_numpy(),
        lambda frame: pl.from_pandas(frame.astype({"month": str})),
        lambda frame: [frame[name] for name in frame],
    ],
)
def test_multiway_clusters_equal_vcovcl(columns, variances, df, convert):
    """The figures are from R's sandwich 3.1.3. Both matrices are indefinite."""
    model = fl.LogisticRegression(0).fit(X, y, clusters=convert(BIRTHS[columns]))
    assert_allclose(model.std_err_**2, variances, rtol=1e-6)
    assert_allclose(model.cov_params_.diagonal(), variances, rtol=1e-6)
    assert_allclose(
        model.conf_int().T, stats.t.interval(0.95, df, model.params_, model.std_err_)
    )
    assert_allclose(model.wald_test("smoke").p_value, model.p_values_[2])
    with pytest.warns(UserWarning, match="negative"):
        assert np.isnan(model.wald_test(np.eye(3)).p_value)


@pytest.mark.parametrize(
    "design",
    [
        {},
        {"clusters": "clinic"},
        {"clusters": ["clinic", "stratum"]},
        {"strata": "stratum"},
        {"strata": "stratum", "clusters": "unit"},
    ],
)
@pytest.mark.parametrize(
    "source", ["chunks", "vectors", "parquet", "dask", "dask series"]
)
@pytest.mark.parametrize("response", ["low", "race"])
def test_rows_not_in_memory(design, source, response, tmp_path):
    design = design | {"y": response, "sample_weight": "weight"}
    frame = BIRTHS[[*X, *np.hstack(list(design.values()))]]
    if "clinic" in frame:
        frame = frame.astype({"clinic": str})
    vectors = {name: frame[columns] for name, columns in design.items()}
    model = fl.LogisticRegression(0, tol=1e-8)
    expected = model.fit(X, **vectors).conf_int()
    if source == "chunks":
        model.fit([frame[i : i + 40] for i in range(0, 189, 40)], **design)
    elif source == "vectors":
        model.fit([X[i : i + 40] for i in range(0, 189, 40)], **vectors)
    elif source == "parquet":
        frame.to_parquet(tmp_path / "rows.parquet")
        model.fit(tmp_path / "rows.parquet", **design)
    elif source == "dask":
        model.fit(dd.from_pandas(frame, 3), **design)
    else:
        lazy = {name: dd.from_pandas(v, 2) for name, v in vectors.items()}
        model.fit(dd.from_pandas(X, 3), **lazy)
    assert_allclose(model.conf_int(), expected, rtol=1e-5)


def test_one_fractional_chunk_makes_all_weights_sampling_weights():
    weight = np.where(np.arange(189) == 188, 2.5, 2)
    expected = fl.GLM("poisson", weight_type="sampling").fit(X, y, weight)
    actual = fl.GLM("poisson").fit([X[:99], X[99:]], y, weight)
    assert_allclose(actual.std_err_, expected.std_err_, rtol=1e-4)


def test_chunks_must_all_have_clusters():
    chunks = [{"X": X, "y": y, "clusters": BIRTHS["clinic"]}, {"X": X, "y": y}]
    with pytest.raises(ValueError, match="clusters"):
        fl.GLM().fit(chunks)


@pytest.mark.parametrize("n", [200, 100_000])
@pytest.mark.parametrize("family", ["binomial", "poisson", "gaussian"])
def test_terms_of_a_single_cluster_have_no_error(n, family):
    """Site 0 is the reference, and site 1 has its own term. The others share one.

    Their mean has an error, but its difference from site 0 lacks most of its variance.
    """
    rng = np.random.default_rng(0)
    site, y = rng.integers(8, size=n), rng.random(n) < 0.4
    X = np.c_[site == 1, site > 1]
    with pytest.warns(UserWarning, match="column 0, column 1: its cluster-robust"):
        model = fl.GLM(family).fit(X, y, clusters=site)
    assert np.isnan(model.p_values_).all()
    assert np.isfinite(model.wald_test(np.array([1.0, 0, 1])).p_value)
    assert "zero by construction" in str(model.summary())
    with pytest.warns(UserWarning, match="cluster"):
        assert np.isnan(model.wald_test([0, 1]).p_value)
    with pytest.warns(UserWarning, match="row 0"):
        interval = model.predict_interval([[1, 0], [0, 1]])
    assert_array_equal(np.isnan(interval), [[True, True], [False, False]])


@pytest.mark.parametrize("cov_type", ["HC0", "HC1"])
def test_a_row_that_is_fitted_exactly_gives_no_error(cov_type):
    X = np.c_[np.arange(189) > 0]
    with pytest.warns(UserWarning, match="intercept, column 0: its sandwich"):
        model = fl.GLM(cov_type=cov_type).fit(X, BIRTHS["bwt"])
    assert np.isnan(model.std_err_).all()
    assert np.isfinite(model.predict_interval([[1]])).all()


def test_firth_with_one_treated_and_one_control_cluster():
    site = BIRTHS["smoke"]
    with pytest.warns(UserWarning, match="cluster"):
        model = fl.LogisticRegression(0, firth=True).fit(X[["smoke"]], y, clusters=site)
    assert np.isnan(model.std_err_).all()
    assert np.isfinite(model.fit(X, y, clusters=BIRTHS["clinic"]).std_err_).all()


def test_a_saturated_table_has_no_sandwich_errors():
    with pytest.warns(UserWarning, match="zero by construction"):
        model = fl.GLM("binomial", cov_type="HC0").fit(
            [[0], [1]], [0.2, 0.6], trials=50
        )
    assert np.isnan(model.std_err_).all()


@pytest.mark.parametrize(("family", "unit"), [("gaussian", 1), ("poisson", 1e-9)])
def test_a_small_variance_is_not_zero(family, unit):
    group = np.arange(200) % 2
    y = unit * (
        10 + np.random.default_rng(0).normal(size=200) * np.where(group, 1, 1e-4)
    )
    model = fl.GLM(family, cov_type="HC0").fit(group[:, None], y)
    expected = y[::2].std() / 10 / (y[::2].mean() if family == "poisson" else 1)
    assert_allclose(model.std_err_[0], expected, rtol=1e-4)


@pytest.mark.parametrize("is_chunked", [False, True])
@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_cluster_effects_have_no_error_beside_a_covariate(family, is_chunked):
    rng = np.random.default_rng(0)
    site, x, y = np.arange(400) % 8, rng.normal(size=400), rng.poisson(3, 400)
    X = np.c_[x, site[:, None] == np.arange(1, 8)]
    rows = [{"X": X[s], "y": y[s], "clusters": site[s]} for s in np.s_[:150, 150:]]
    arguments = {"X": rows} if is_chunked else {"X": X, "y": y, "clusters": site}
    with pytest.warns(UserWarning, match="single cluster"):
        model = fl.GLM(family, cov_type="cluster").fit(**arguments)
    assert_array_equal(np.isfinite(model.std_err_), np.arange(9) == 1)
    with pytest.warns(UserWarning, match="cluster"):
        assert np.isnan(model.wald_test([3]).p_value)


def test_more_terms_than_clusters_keep_their_errors():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(400, 20)), rng.normal(size=400)
    assert np.isfinite(fl.GLM().fit(X, y, clusters=np.arange(400) % 5).std_err_).all()


def test_a_level_seen_once_has_no_sampling_error():
    rng = np.random.default_rng(0)
    X, y = np.c_[rng.normal(size=200), np.arange(200) == 0], rng.normal(size=200)
    weight = rng.uniform(0.9, 1.1, 200)
    with pytest.warns(UserWarning, match="column 1: its sandwich"):
        model = fl.GLM().fit(X, y, weight)
    assert_array_equal(np.isnan(model.p_values_), [False, False, True])
    scan = fl.scan(X[:, :1], y, X[:, 1:], "gaussian", sample_weight=weight)
    assert np.isnan(scan.std_err).all()
