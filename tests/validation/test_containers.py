"""Other libraries' containers give the result of clean data, or name the fault."""

import datetime
from decimal import Decimal

import dask.array as da
import formulaic
import numpy as np
import pandas as pd
import patsy
import polars as pl
import pyarrow as pa
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from oracle import simulate

import fastlogit as fl
from fastlogit.validation.arrow import factorise_arrow, to_numpy

X, y = simulate(200, 3)
FRAME = pd.DataFrame(X, columns=["a", "b", "c"])
LEVELS = ["lo", "mid", "hi"]
CODES = np.arange(200) % 3
CLASSIFIERS = [fl.LogisticRegression, fl.LinearDiscriminantAnalysis]


def make_dictionary(codes, levels, index_type="int32", value_type=None):
    indices = pa.array(codes, index_type)
    return pa.DictionaryArray.from_arrays(indices, pa.array(levels, value_type))


def make_arrow_series(array):
    return pd.Series(pd.arrays.ArrowExtensionArray(array))


@st.composite
def draw_dictionary(draw):
    levels = draw(st.lists(st.sampled_from([*"abcd", None]), min_size=1, max_size=5))
    codes = draw(st.lists(st.none() | st.integers(0, len(levels) - 1), max_size=6))
    return make_dictionary(codes, levels, "uint8", "string")


@settings(derandomize=True, deadline=None)
@given(st.lists(draw_dictionary(), min_size=1, max_size=3))
def test_any_dictionary_is_decoded(chunks):
    column = pa.chunked_array(chunks)
    index, levels = factorise_arrow(column)
    values = [*levels.to_pylist(), None]
    assert len(set(values)) == len(values)
    assert [values[k] for k in index] == to_numpy(column).tolist() == column.to_pylist()


ARROW_CONTAINERS = {
    "array": lambda array: array,
    "chunked": lambda array: pa.chunked_array([array[:50], array[50:]]),
    "pandas": make_arrow_series,
    "table": lambda array: pa.table({"y": array}),
    "pandas frame": lambda array: make_arrow_series(array).to_frame(),
}


@pytest.mark.parametrize("container", ARROW_CONTAINERS)
@pytest.mark.parametrize("null_code", [None, 2])
def test_null_in_a_dictionary_vector(container, null_code):
    codes = [null_code if i == 7 else int(label) for i, label in enumerate(y)]
    levels = [0, 1] if null_code is None else [0, 1, None]
    vector = ARROW_CONTAINERS[container](make_dictionary(codes, levels))
    model = fl.LogisticRegression().fit(X, y)
    for call in (
        lambda: fl.fit_glm(X, vector),
        lambda: fl.fit_glm(X, vector, "multinomial"),
        lambda: fl.fit_glm(X, y, sample_weight=vector),
        lambda: fl.fit_glm(X, y, offset=vector),
        lambda: model.score(X, vector),
    ):
        with pytest.raises(ValueError, match=r"missing value\) in .*row 7"):
            call()


@pytest.mark.parametrize("make_frame", [pa.table, pd.DataFrame])
@pytest.mark.parametrize("levels", [["a", "b", None], [0.5, 1.5, np.nan]], ids=str)
def test_null_level_of_a_dictionary_column(make_frame, levels):
    def make_table(codes):
        column = make_dictionary(codes, levels)
        return make_frame(
            {"g": column if make_frame is pa.table else make_arrow_series(column)}
        )

    model = fl.LogisticRegression(handle_unknown="ignore").fit(make_table(CODES % 2), y)
    assert model.categories_ == {"g": levels[:2]}
    for call in model.predict, lambda table: model.fit(table, y):
        with pytest.raises(ValueError, match=r"missing value\) in column 'g', row 2"):
            call(make_table(CODES))


@pytest.mark.parametrize("in_pandas", [False, True])
@pytest.mark.parametrize(
    ("column", "levels"),
    [
        (make_dictionary(CODES, LEVELS), LEVELS),
        (make_dictionary(CODES, LEVELS, "uint32", "string_view"), LEVELS),
        (pa.array([LEVELS[k] for k in CODES], "string_view"), sorted(LEVELS)),
        (pa.array([LEVELS[k] for k in CODES], "large_string"), sorted(LEVELS)),
    ],
    ids=["dictionary", "dictionary of views", "views", "large strings"],
)
def test_arrow_text_columns(column, levels, in_pandas):
    table = (
        make_arrow_series(column).to_frame("g")
        if in_pandas
        else pa.table({"g": column})
    )
    clean = pd.DataFrame({"g": pd.Categorical(np.take(LEVELS, CODES), levels)})
    model, expected = (fl.GLM().fit(data, y) for data in (table, clean))
    assert model.categories_ == {"g": levels}
    assert_allclose(model.predict(table), expected.predict(clean))
    labels = make_arrow_series(column) if in_pandas else column
    assert fl.LogisticRegression().fit(table, labels).score(table, labels) == 1


@pytest.mark.parametrize("handle_unknown", ["error", "ignore"])
@pytest.mark.parametrize(
    ("levels", "value"),
    [
        ([1, 2, 10], "10"),
        (["1", "2", "10"], 10),
        ([False, True], "True"),
        ([datetime.date(2024, 1, k) for k in (1, 2)], "2024-01-01"),
    ],
)
def test_level_of_another_type(levels, value, handle_unknown):
    table = pd.DataFrame({"g": pd.Categorical.from_codes(CODES % len(levels), levels)})
    model = fl.GLM(handle_unknown=handle_unknown).fit(table, y)
    for row_count in 1, 200:
        for make_frame in pd.DataFrame, pl.DataFrame, pa.table:
            with pytest.raises(ValueError, match=r"in column 'g'.* convert the column"):
                model.predict(make_frame({"g": [value] * row_count}))


def test_unknown_level_of_the_same_kind_is_ignored():
    table = pd.DataFrame({"g": pd.Categorical(CODES)})
    model = fl.GLM(handle_unknown="ignore").fit(table, y)
    assert_allclose(model.predict(pd.DataFrame({"g": [7.0]})), model.intercept_)


@pytest.mark.parametrize(
    "make_matrix",
    [
        lambda: formulaic.model_matrix("0 + a + b + c", FRAME),
        lambda: formulaic.model_matrix("0 + a + b + c", FRAME, output="numpy"),
        lambda: formulaic.model_matrix("0 + a + b + c", FRAME, output="sparse"),
        lambda: patsy.dmatrix("0 + a + b + c", FRAME),
    ],
    ids=["pandas", "numpy", "sparse", "patsy"],
)
def test_model_matrix_keeps_its_names(make_matrix):
    model, expected = (fl.GLM().fit(data, y) for data in (make_matrix(), FRAME))
    assert model.term_names_ == ["a", "b", "c"]
    assert_allclose(model.predict(make_matrix()), expected.predict(FRAME))


@pytest.mark.parametrize("estimator", CLASSIFIERS)
@pytest.mark.parametrize("is_chunked", [False, True])
def test_xarray(estimator, is_chunked):
    data, labels = xr.DataArray(X, dims=["row", "column"]), xr.DataArray(y, dims="row")
    if is_chunked:
        data, labels = data.chunk(row=70), labels.chunk(row=90)
    model, expected = estimator().fit(data, labels), estimator().fit(X, y)
    assert_allclose(model.predict_proba(data), expected.predict_proba(X), atol=1e-4)
    assert model.score(data, labels) == expected.score(X, y)


def test_sparse_frame_of_mixed_types():
    dense = pd.DataFrame({"a": X[:, 0], "b": X[:, 1] > 0, "c": CODES})
    types = {"a": pd.SparseDtype("f4", 0), "b": "Sparse[bool]", "c": "Sparse[int]"}
    dense["a"] = dense["a"].astype("f4")
    model, expected = (fl.GLM().fit(data, y) for data in (dense.astype(types), dense))
    assert_allclose(model.coef_, expected.coef_)


@pytest.mark.parametrize(
    "convert",
    [
        lambda v: pd.Series(v, dtype="Int64"),
        lambda v: pd.Series(v, dtype="int8[pyarrow]"),
        lambda v: pd.Series(v, dtype=object),
        lambda v: pd.Series(v, dtype="category"),
        lambda v: pd.Series(v, dtype="Sparse[int]"),
        lambda v: pl.Series(v, dtype=pl.Decimal(9, 1)),
        lambda v: pa.array(list(map(Decimal, v.tolist()))),
        lambda v: pa.chunked_array([v]).dictionary_encode(),
    ],
)
def test_numeric_vectors(convert):
    def fit(y, weight, offset):
        model = fl.GLM("poisson").fit(X, y, sample_weight=weight, offset=offset)
        return [*model.coef_, model.score(X, y, weight, offset)]

    vectors = CODES, CODES[::-1] + 1, CODES % 2
    assert_allclose(fit(*map(convert, vectors)), fit(*vectors))


@pytest.mark.parametrize("dtype", ["boolean", "bool[pyarrow]", "Int8", object])
def test_pandas_na_is_a_missing_value(dtype):
    vector = pd.Series(
        [pd.NA if i == 7 else bool(v) for i, v in enumerate(y)], dtype=dtype
    )
    with pytest.raises(
        ValueError, match=r"y contains NaN \(a missing value\) in row 7"
    ):
        fl.fit_glm(X, vector)


@pytest.mark.parametrize("estimator", CLASSIFIERS)
@pytest.mark.parametrize(
    "labels",
    [
        np.array(["no", "yes"], "T")[y],
        np.array(["no", "yes"], np.dtypes.StringDType(na_object=None))[y],
        y.astype(object),
    ],
    ids=["StringDType", "nullable StringDType", "object"],
)
def test_score_reads_the_labels_that_fit_reads(estimator, labels):
    model, expected = estimator().fit(X, labels), estimator().fit(X, y)
    assert model.score(X, labels) == expected.score(X, y)


@pytest.mark.parametrize("chunks", [50, 70, 200])
def test_masked_dask_target(chunks):
    labels = da.from_array(np.ma.array(y, mask=np.arange(200) == 7), chunks)
    model = fl.LogisticRegression().fit(X, y)
    for method in model.fit, model.score:
        with pytest.raises(ValueError, match="y has a masked value in row 7"):
            method(da.from_array(X, (100, 3)), labels)


def test_index_order_at_prediction():
    offset = pd.Series(X[:, 0])
    model = fl.LogisticRegression().fit(FRAME, y, offset=offset)
    with pytest.warns(UserWarning, match="X and offset have the same index labels"):
        model.predict(FRAME[::-1], offset=offset)
    with pytest.warns(UserWarning, match="X and y have the same index labels"):
        model.score(FRAME, pd.Series(y)[::-1], offset=offset)
    for index in FRAME.index + 1, FRAME.index.astype("Int64"), FRAME.index.astype(str):
        model.predict(FRAME, offset.set_axis(index))


@pytest.mark.parametrize("weight", [[1.0, 2, 1, 0], [1, 2, 1, 0], [True] * 4])
def test_polars_weights_in_a_classifier(weight):
    X, y = [[0], [1], [2], [3]], [0, 1, 0, 1]
    model = fl.LogisticRegression().fit(X, y, pl.Series(weight))
    assert_allclose(model.coef_, fl.LogisticRegression().fit(X, y, weight).coef_)
