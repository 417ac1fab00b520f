"""Chunks and Parquet files give the answers of the fit in memory."""

import sqlite3
import threading
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from partitioned_problems import (
    GENERATIVE_MODELS,
    LINEAR_MODELS,
    assert_same_fit,
    list_partition_bounds,
    make_frame,
    make_problem,
    split_rows,
)
from scipy import sparse
from sklearn.base import clone

import fastlogit as fl
from fastlogit.sources import first_pass

X, RESPONSES = make_problem()
y = RESPONSES["binomial"]


class PassCounter:
    def __init__(self, chunks):
        self.chunks, self.n_passes = chunks, 0

    def __iter__(self):
        self.n_passes += 1
        return iter(self.chunks)


@pytest.fixture(params=["full pilot", "subsampled pilot"])
def _pilot_size(request, monkeypatch):
    if request.param == "subsampled pilot":
        monkeypatch.setattr(first_pass, "PILOT_VALUE_COUNTS", (6000, 6000))


@pytest.mark.usefixtures("_pilot_size")
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(
    ("model", "key"),
    LINEAR_MODELS + [(m, "labels") for m in GENERATIVE_MODELS],
    ids=repr,
)
def test_equal_to_the_fit_in_memory(model, key, weighted):
    order = np.argsort(RESPONSES[key], kind="stable")  # so most chunks have one class
    data = X[order], RESPONSES[key][order], *[np.arange(len(X)) % 3 * 0.75] * weighted
    assert_same_fit(clone(model).fit(split_rows(*data)), clone(model).fit(*data), X)


@settings(max_examples=25)
@given(st.lists(st.integers(0, 300), max_size=6), st.booleans())
def test_any_partitioning_of_the_rows(cuts, is_float32):
    A = X[:300, :3].astype("f4" if is_float32 else "f8")
    chunks = list(zip(*(np.split(a, sorted(cuts)) for a in (A, y[:300])), strict=True))
    assert_allclose(fl.fit_glm(chunks).coef, fl.fit_glm(A, y[:300]).coef, rtol=1e-7)


def test_each_form_of_the_vector_arguments():
    offset, trials = np.sin(X[:, 0]), 1 + np.arange(len(X)) % 4
    model = fl.GLM("binomial")
    expected = clone(model).fit(X, y, offset=offset, trials=trials)
    xs, responses, offsets, sizes = map(
        list, zip(*split_rows(X, y, offset, trials), strict=True)
    )
    keys = "X", "y", "offset", "trials"
    dicts = [dict(zip(keys, c, strict=True)) for c in split_rows(X, y, offset, trials)]
    table = pd.DataFrame(X).rename(columns=str).assign(y=y, o=offset, t=trials)
    for actual in (
        clone(model).fit(dicts),
        clone(model).fit(lambda: iter(dicts)),
        clone(model).fit(xs, responses, offset=offsets, trials=lambda: iter(sizes)),
        clone(model).fit(xs, pd.Series(y, y), offset=offset, trials=trials.tolist()),
    ):
        assert_same_fit(actual, expected, X, offset=offset)
    named = model.fit([c for (c,) in split_rows(table)], "y", offset="o", trials="t")
    assert_allclose(named.std_err_, expected.std_err_)


@pytest.mark.usefixtures("_pilot_size")
@pytest.mark.parametrize(
    "kind", [pd.DataFrame, pl.from_pandas, pa.RecordBatch.from_pandas]
)
@pytest.mark.parametrize("alpha", [0, 1])
def test_a_class_and_a_level_may_come_last(kind, alpha):
    table = make_frame()
    columns = table.drop(columns=["w", "y"])
    actual = fl.LogisticRegression(alpha).fit(
        [kind(c) for (c,) in split_rows(table)], "y", "w"
    )
    expected = fl.LogisticRegression(alpha).fit(columns, table.y, table.w)
    assert actual.categories_ == {"city": ["Baku", "Lima", "Oslo", "Pune"]}
    assert_same_fit(actual, expected, columns)


def test_a_declared_order_of_levels_holds():
    table = make_frame().astype(
        {"city": pd.CategoricalDtype(["Pune", "Rome", "Oslo", "Lima", "Baku"])}
    )
    model = fl.LogisticRegression(0).fit([c for (c,) in split_rows(table)], "y")
    assert model.categories_["city"] == ["Pune", "Oslo", "Lima", "Baku"]


def test_a_class_without_weight_is_dropped():
    weight = RESPONSES["labels"] != "a"
    for model in (
        fl.LogisticRegression(0),
        fl.LinearDiscriminantAnalysis(shrinkage="auto"),
    ):
        actual = clone(model).fit(split_rows(X, RESPONSES["labels"], weight))
        assert_same_fit(
            actual, clone(model).fit(X[weight], RESPONSES["labels"][weight]), X
        )


@pytest.mark.usefixtures("_pilot_size")
@pytest.mark.parametrize("width", [30, 7000])
def test_sparse_chunks(width):
    S = sparse.random_array((len(X), width), density=5 / width, rng=0)
    S = sparse.hstack([S, X[:, [0, 3]]]).tocsr()
    for model in fl.LogisticRegression(), fl.QuadraticDiscriminantAnalysis("diagonal"):
        chunks = [(part.tocsc(), labels) for part, labels in split_rows(S, y)]
        assert_same_fit(clone(model).fit(chunks), clone(model).fit(S, y), S)


@pytest.mark.usefixtures("_pilot_size")
def test_aliased_and_separated_columns_are_named():
    flag = (np.arange(len(X)) % 50 == 0) & (y == 1)
    with pytest.warns(fl.CollinearityWarning, match="column 4"):
        fl.LogisticRegression(0).fit(split_rows(np.c_[X, 2 * X[:, 0]], y))
    with pytest.warns(fl.SeparationWarning, match="for column 4\\."):
        fl.LogisticRegression(0).fit(split_rows(np.c_[X, flag], y))


def test_parquet(tmp_path):
    table = make_frame().sample(frac=1, random_state=0)  # its index is stored too
    columns = table.drop(columns=["w", "y"])
    expected = fl.LogisticRegression(0).fit(columns, table.y, table.w)
    table.to_parquet(tmp_path / "one.parquet", row_group_size=700)
    table.to_parquet(tmp_path / "cities", partition_cols=["city"])
    for path in tmp_path / "one.parquet", str(tmp_path / "cities"):
        assert_same_fit(fl.LogisticRegression(0).fit(path, "y", "w"), expected, columns)
    selected_columns = fl.Parquet(tmp_path / "cities", ["b", "y", "a"])
    assert fl.LinearDiscriminantAnalysis().fit(
        selected_columns, "y"
    ).feature_names_in_.tolist() == ["b", "a"]
    with pytest.raises(ValueError, match="'z', which is not a column"):
        fl.GLM().fit(selected_columns, "z")
    with pytest.raises(ValueError, match=r"does not have the columns \['z'\]"):
        fl.GLM().fit(fl.Parquet(tmp_path / "cities", ["a", "z"]), "a")
    with pytest.raises(ValueError, match="y is missing"):
        fl.GLM().fit(selected_columns)


def test_parquet_directories(tmp_path):
    table = make_frame().drop(columns="w").assign(year=np.arange(3000) % 2)
    table.to_parquet(tmp_path / "two", partition_cols=["year", "city"])
    model = fl.LogisticRegression().fit(tmp_path / "two", "y")
    assert model.feature_names_in_.tolist() == ["a", "b", "year", "city"]
    files = sorted(tmp_path.rglob("*.parquet"))
    assert model.fit(files, "y").feature_names_in_.tolist()[2:] == ["year", "city"]
    assert model.fit(files[0], "y").feature_names_in_.tolist() == ["a", "b"]
    with pytest.raises(ValueError, match="must be the name of a column"):
        model.fit(tmp_path / "two", table.y)
    table.loc[5, "city"] = None
    table.to_parquet(tmp_path / "gap", partition_cols=["city"])
    with pytest.raises(ValueError, match=r"HIVE_DEFAULT.*NaN .* column 'city'"):
        model.fit(tmp_path / "gap", "y")


def generate_large_chunks(n_chunks=60, size=20_000):
    for k in range(n_chunks):
        rng = np.random.default_rng(k)
        A = rng.standard_normal((size, 30), np.float32)
        yield A, A[:, :8].sum(axis=1) / 3 > rng.logistic(size=size)


def test_few_passes_in_little_memory():
    passes = []
    tracemalloc.start()
    model = fl.LogisticRegression(0).fit(
        lambda: passes.append(1) or generate_large_chunks()
    )
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(passes) <= 5
    assert peak < 60e6  # of 144 MB
    A, b = map(np.concatenate, zip(*generate_large_chunks(), strict=True))
    assert_same_fit(model, fl.LogisticRegression(0).fit(A, b), A[:100])


def test_small_data_take_two_passes_and_a_generative_fit_one():
    for model, expected_passes in (
        (fl.LogisticRegression(0), 2),
        (fl.QuadraticDiscriminantAnalysis(), 1),
    ):
        model.fit(source := PassCounter(split_rows(X, y)))
        assert source.n_passes == expected_passes


def test_reading_overlaps_computing():
    """The first chunk's computation ends only once the second has been read."""
    read = threading.Event()

    class BlockingPoisson(fl.distributions.Poisson):
        def valid_rows(self, X):
            return np.full(len(X), read.wait(20))

    def chunks():
        yield [[1], [2]], [0, 1]
        read.set()
        yield [[3], [6]], [0, 1]

    model = fl.ExponentialFamilyClassifier(BlockingPoisson()).fit(chunks)
    assert_allclose(model.means_, [[2], [4]])


def test_a_reader_may_reuse_its_buffer_or_belong_to_its_thread():
    buffer, connection = np.empty((500, 4)), sqlite3.connect(":memory:")

    def chunks():
        for start in range(0, len(X), 500):
            connection.execute("select 1")
            buffer[:] = X[start : start + 500]
            yield buffer, y[start : start + 500]

    assert_allclose(fl.fit_glm(chunks).coef, fl.fit_glm(X, y).coef, rtol=1e-7)
    connection.close()


def make_changing_source(change):
    versions = iter([split_rows(X, y)])
    return lambda: next(versions, None) or change(split_rows(X.copy(), y.copy()))


def change_one_value(chunks):
    chunks[3][0][77, 1] += 1e-9
    return chunks


def insert_nan(chunks):
    chunks[3][0][5, 2] = np.nan
    return chunks


TABLE = make_frame().drop(columns="w")
INVALID_SOURCES = {
    "read only once": (c for c in split_rows(X, y)),
    "chunk 3.* changed between passes": make_changing_source(change_one_value),
    "gave 5 chunks, and then 4": make_changing_source(lambda chunks: chunks[:-1]),
    "was not there at first": make_changing_source(lambda chunks: chunks * 2),
    "held other values": make_changing_source(lambda chunks: chunks[::-1]),
    "chunk 3, which begins at row 572: X contains NaN .* column 2, row 5": insert_nan(
        split_rows(X.copy(), y)
    ),
    "chunk 1.* has 3 columns, while chunk 0 has 4": [(X, y), (X[:, :3], y)],
    "is sparse": [(X, y), (sparse.csr_array(X), y)],
    "has sample_weight": [(X, y), (X, y, y)],
    "has text in y": [(X, y), (X, RESPONSES["labels"])],
    "has the order": [(TABLE[c], TABLE.y) for c in (["a", "b"], ["b", "a"])],
    "lacks the columns .'b'.": [(TABLE[c], TABLE.y) for c in (["a", "b"], ["a"])],
    "has numbers in column 'city'": [
        (t, TABLE.y) for t in (TABLE, TABLE.assign(city=1))
    ],
    "not text in column 'city'": [
        (t, TABLE.y) for t in (TABLE, TABLE.assign(city=pd.Categorical([1] * 3000)))
    ],
    "X has no rows": [(X[:0], y[:0])],
    "y is missing": [X, X],
    "at least 2 classes": [(X, 0 * y), (X, 0 * y)],
    "zero in every row": [(X, y, 0 * y)],
    "has 4 items": [(X, y, y, y)],
    "needs the key 'X'": [{"X": X, "y": y, "weights": y}],
}


@pytest.mark.parametrize("message", INVALID_SOURCES)
def test_an_invalid_source_raises_and_leaves_the_model_unchanged(message):
    model = fl.LogisticRegression().fit(X, y)
    before = model.coef_
    with pytest.raises(ValueError, match=message):
        model.fit(INVALID_SOURCES[message])
    assert model.coef_ is before


def test_vectors_must_match_the_chunks():
    xs = [X[i:j] for i, j in list_partition_bounds(len(X))]
    with pytest.raises(ValueError, match="y has 8000 rows, but X has 4000"):
        fl.fit_glm(xs, np.tile(y, 2))
    with pytest.raises(ValueError, match="y has fewer chunks"):
        fl.fit_glm([X, X], [y])
    with pytest.raises(ValueError, match="both in the chunks and to fit"):
        fl.fit_glm([(X, y)], y)


def test_unsupported_calls_raise_before_any_pass():
    source = PassCounter(split_rows(X, y))
    for call in (
        lambda: fl.LogisticRegressionCV().fit(source),
        lambda: fl.OnlineGLM().fit(source, y),
        lambda: fl.regularization_path(source, y),
        lambda: fl.LogisticRegression().fit(X, y).predict(source),
    ):
        with pytest.raises(ValueError, match="source of chunks"):
            call()
    with pytest.raises(ValueError, match="alpha=0"):
        fl.GLM(alpha=1).fit(source, clusters=y)
    with pytest.raises(ValueError, match="tol"):
        fl.GLM(tol=-1).fit(source)
    assert source.n_passes == 0


def test_verbose_shows_each_pass(capsys):
    fl.fit_glm(split_rows(X, y), verbose=1)
    assert "pass 2 took" in capsys.readouterr().out


def test_a_saved_model_holds_no_source(tmp_path):
    model = fl.LogisticRegression(0).fit(split_rows(X, y))
    fl.save(model, tmp_path / "model")
    assert_allclose(fl.load(tmp_path / "model").std_err_, model.std_err_)
