"""Data as users hold it gives the fit of clean float64 data."""

import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracle import parameters, simulate

import fastlogit as fl


def make_named_frame(X):
    return {name: column.copy() for name, column in zip("abc", X.T, strict=True)}


def make_unaligned(X):
    return np.frombuffer(b"\0" + X.tobytes(), offset=1).reshape(X.shape)


FORMS = {
    "Fortran": np.asfortranarray,
    "list": np.ndarray.tolist,
    "reversed view": lambda X: X[::-1, ::-1].copy()[::-1, ::-1],
    "unaligned": make_unaligned,
    "masked array": np.ma.array,
    **{
        dtype: lambda X, dtype=dtype: X.astype(dtype)
        for dtype in ["f4", "f2", ">f8", "g", "i8", "i1", "u1", "u2", "u8", "O"]
    },
    "pandas": lambda X: pd.DataFrame(make_named_frame(X)),
    "pandas mixed": lambda X: pd.DataFrame(make_named_frame(X)).astype(
        {"a": "u2", "c": bool}
    ),
    "pandas nullable": lambda X: pd.DataFrame(make_named_frame(X)).astype(
        {"a": "Int64", "b": "float64[pyarrow]", "c": "boolean"}
    ),
    "pandas object": lambda X: pd.DataFrame(make_named_frame(X), dtype=object),
    "polars": lambda X: pl.DataFrame(make_named_frame(X)).cast(
        {"a": pl.Decimal(9, 1), "c": bool}
    ),
    "pyarrow": lambda X: pa.table(make_named_frame(X)),
}


@pytest.mark.parametrize("n", [200, 40_000])
@pytest.mark.parametrize("form", FORMS)
def test_forms_of_x(form, n):
    X, y = simulate(n, 3)
    X = np.round(np.abs(X + 2) * 4)
    X[:, 2] = X[:, 2] > 8
    clean, model = (
        fl.LogisticRegression().fit(data, y) for data in (X, FORMS[form](X))
    )
    assert_allclose(parameters(model), parameters(clean), atol=1e-8)
    assert_allclose(
        model.predict_proba(FORMS[form](X)), clean.predict_proba(X), atol=1e-7
    )


@pytest.mark.parametrize(
    "convert",
    [
        lambda y: y * 2.0 - 1,
        lambda y: y * 3 + 7,
        lambda y: y * 10**12,
        lambda y: y.astype(np.uint64),
        lambda y: y.astype(np.float16),
        lambda y: y.astype(object),
        lambda y: np.array(["a", "bb", "c"])[y],
        lambda y: np.array(["a", "bb", "c"])[y].tolist(),
        lambda y: np.datetime64("2020-01-01") + y,
        lambda y: pd.Series(y).map({0: "a", 1: "b", 2: "c"}),
        lambda y: pd.Series(y).map({0: "a", 1: "b", 2: "c"}).astype("category"),
        lambda y: pd.Series(y, dtype="Int8"),
        lambda y: pl.Series(y).cast(str),
    ],
)
@pytest.mark.parametrize("n_classes", [2, 3])
def test_any_labels(convert, n_classes):
    X, y = simulate(n_classes=n_classes)
    clean, model = (
        fl.LogisticRegression().fit(X, labels) for labels in (y, convert(y))
    )
    assert_array_equal(parameters(model), parameters(clean))
    assert_array_equal(model.predict(X), np.asarray(convert(clean.predict(X))))


def test_a_label_that_appears_once_among_many_rows():
    X, y = simulate(5000)
    names = np.array(["a", "c"])[y]
    names[1] = "b"
    assert_array_equal(fl.LogisticRegression().fit(X, names).classes_, ["a", "b", "c"])


def test_float32_gives_float32_predictions():
    X, y = simulate()
    model = fl.LogisticRegression().fit(X, y)
    assert model.predict_proba(X.astype(np.float32)).dtype == np.float32
    assert model.predict_proba(X.astype(int)).dtype == np.float64


@pytest.mark.parametrize(
    "form",
    [
        np.asarray,
        np.asfortranarray,
        np.float32,
        lambda X: pd.DataFrame(dict(enumerate(X.T))),
    ],
)
def test_x_is_not_copied(form):
    X, y = simulate(200_000, 50)
    data = form(X)
    fl.LogisticRegression().fit(data, y)
    tracemalloc.start()
    fl.LogisticRegression().fit(data, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.05 * X.nbytes
