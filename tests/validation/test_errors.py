"""Bad input raises a ValueError that names the cause, and the model stays as it was."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from oracle import simulate
from scipy import sparse

import fastlogit as fl

X, y = simulate(50, 3)
frame = pd.DataFrame(X, columns=["age", "dose", "mass"])


def replace_value(array, index, value, dtype=float):
    changed = array.astype(dtype)
    changed[index] = value
    return changed


INVALID_DATA = [
    ({"X": replace_value(X, (7, 2), np.nan)}, r"NaN.* column 2, row 7"),
    ({"X": replace_value(X, (7, 2), -np.inf)}, r"infinity in column 2, row 7"),
    ({"X": replace_value(X, (7, 2), 1e200)}, r"column 2, row 7.*overflow"),
    ({"X": replace_value(X, (7, 2), None, object)}, r"NaN.* column 2, row 7"),
    ({"X": replace_value(X, (7, 2), "n/a", object)}, r"'n/a' in column 2, row 7"),
    ({"X": np.ma.masked_equal(X, X[7, 2])}, r"masked value in column 2, row 7"),
    ({"X": frame.mask(X[7, 1] == X).astype("Float64")}, r"column 'dose', row 7"),
    ({"X": pl.DataFrame({"flag": [True, None] * 25})}, r"column 'flag', row 1"),
    ({"X": frame.assign(town=["Oslo", None] * 25)}, r"missing.*'town', row 1"),
    ({"X": frame.assign(town=["Oslo", 3] * 25)}, r"'town' of X mixes text"),
    (
        {"X": frame.assign(grade=pd.Categorical(y).remove_categories(1))},
        r"missing.*'grade'",
    ),
    ({"X": pl.DataFrame({"town": ["a", "b", None, "a", "b"] * 10})}, r"'town', row 2"),
    ({"X": frame.assign(day=pd.Timestamp(0))}, r"'day'.*encode"),
    ({"X": frame[["age", "age"]]}, r"duplicate column names"),
    ({"X": pl.from_pandas(frame).lazy()}, r"collect"),
    ({"X": frame[:0]}, r"0 sample"),
    ({"X": X[:, 0]}, r"2 dimensions"),
    ({"X": [[1, 2], [3]]}, r"rectangular"),
    (
        {"X": sparse.csc_array(replace_value(X, (7, 2), np.nan))},
        r"NaN.* column 2, row 7",
    ),
    ({"X": sparse.csr_array(1j * X)}, r"Complex"),
    ({"X": sparse.coo_array(X[:, 0])}, r"2 dimensions"),
    ({"X": sparse.coo_array((50, 2**31))}, r"limit for a sparse matrix"),
    ({"y": sparse.csr_array(y[:, None])}, r"y is sparse"),
    ({"y": y[1:]}, r"y has 49 rows, but X has 50"),
    ({"y": np.c_[y, y]}, r"y should be a 1d array"),
    ({"y": np.ones(50)}, r"1 class"),
    ({"y": X[:, 0]}, r"continuous"),
    ({"y": replace_value(y, 4, np.nan)}, r"y contains NaN.* row 4"),
    ({"y": replace_value(np.zeros(50), 4, np.inf)}, r"y contains infinity in row 4"),
    ({"y": replace_value(y.astype(str), 4, None, object)}, r"y contains NaN.* row 4"),
    (
        {"y": pd.Series(y.astype(str), dtype="string").shift()},
        r"y contains NaN.* row 0",
    ),
    ({"y": ["a", "b", np.nan, "a", "b"] * 10}, r"y contains NaN.* row 2"),
    ({"X": replace_value(X, (7, 2), "02139", object)}, r"'02139' in column 2, row 7"),
    ({"y": replace_value(y, 4, "a", object)}, r"cannot be sorted"),
    (
        {"sample_weight": replace_value(y + 1, 3, -1)},
        r"sample_weight must be at least 0.* row 3",
    ),
    (
        {"sample_weight": replace_value(y + 1, 3, np.inf)},
        r"sample_weight contains infinity in row 3",
    ),
    ({"sample_weight": np.zeros(50)}, r"zero"),
    ({"offset": replace_value(y, 3, np.nan)}, r"offset contains NaN.* row 3"),
    ({"offset": np.zeros(49)}, r"offset has 49 rows"),
]


@pytest.mark.parametrize(("change", "message"), INVALID_DATA)
def test_invalid_data(change, message):
    model = fl.LogisticRegression().fit(frame[["age"]], y)
    before = pickle.dumps(model)
    with pytest.raises(ValueError, match=message):
        model.fit(**{"X": X, "y": y} | change)
    assert pickle.dumps(model) == before


@pytest.mark.parametrize("row", [0, 77_777, 99_999])
@pytest.mark.parametrize("backend", ["cython", "numba"])
def test_one_nan_among_many_rows(row, backend):
    X, y = simulate(100_000, 5)
    model = fl.LogisticRegression(backend=backend).fit(X, y)
    X[row, 3] = np.nan
    for call in model.predict, lambda X: model.fit(X, y):
        with pytest.raises(ValueError, match=f"column 3, row {row}"):
            call(X)


def test_underflowing_column_is_not_treated_as_constant():
    with pytest.raises(ValueError, match=r"column 1.*rescale"):
        fl.fit_glm(X * [1, 1e-200, 1], y)


@pytest.mark.parametrize(
    "setting",
    [
        {"alpha": -1},
        {"alpha": np.nan},
        {"alpha": "1"},
        {"C": 0},
        {"C": 2, "alpha": 3},
        {"l1_ratio": 2},
        {"penalty_factor": [1, 1]},
        {"penalty_factor": [1, -1, 1]},
        {"fit_intercept": "no"},
        {"class_weight": "even"},
        {"class_weight": {"1": 2}},
        {"class_weight": {1: -2}},
        {"offset_column": "height"},
        {"solver": "magic"},
        {"tol": -1},
        {"max_iter": 0},
        {"backend": "fortran"},
        {"n_threads": 0},
    ],
    ids=str,
)
def test_invalid_parameters(setting):
    with pytest.raises(ValueError, match=next(iter(setting))):
        fl.LogisticRegression(**setting).fit(frame, y)


def test_too_many_classes_or_columns_are_rejected():
    with pytest.raises(ValueError, match="20,000 classes"):
        fl.LogisticRegression().fit(np.zeros((20_000, 1)), np.arange(20_000))
    with pytest.raises(ValueError, match=r"too wide.*solver='auto'"):
        fl.LogisticRegression(solver="irls").fit(np.zeros((2, 1_000_000)), [0, 1])


@pytest.mark.parametrize("names", [["age", "dose", "mass"], [0, 1, 2]])
def test_reordered_columns_are_rejected(names):
    data = frame.set_axis(names, axis=1)
    with pytest.raises(ValueError, match=r"order|fitted on"):
        fl.LogisticRegression().fit(data, y).predict(data[names[::-1]])


def test_error_for_dict_rows_suggests_a_frame():
    with pytest.raises(ValueError, match=r"list of dicts; pass DataFrame\(X\)"):
        fl.LogisticRegression().fit([{"a": 1.0}, {"a": 2.0}], [0, 1])
