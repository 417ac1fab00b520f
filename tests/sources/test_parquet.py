"""Parquet, as each library writes it, gives the fit of the frame in memory."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_allclose

import fastlogit as fl

LEVELS = ["lo", "mid", "hi"]
ROW_COUNT = 300


@pytest.fixture
def frame():
    rng = np.random.default_rng(0)
    x, group = rng.normal(size=ROW_COUNT), rng.choice(LEVELS, ROW_COUNT)
    y = x + (group == "hi") + rng.logistic(size=ROW_COUNT) > 0.5
    return pd.DataFrame({"x": x, "group": group, "y": y.astype(int)})


def assert_same_fit(source, frame):
    model = fl.LogisticRegression(alpha=0, tol=1e-8).fit(source, "y")
    X = frame.drop(columns="y")
    expected = fl.LogisticRegression(alpha=0).fit(X, frame["y"])
    assert model.term_names_ == expected.term_names_
    assert model.classes_.tolist() == expected.classes_.tolist()
    assert_allclose(model.predict_proba(X), expected.predict_proba(X), atol=1e-6)


def list_files(directory):
    return sorted(str(path) for path in directory.rglob("*") if path.is_file())


def write_with_pandas(frame, path, key):
    frame.to_parquet(path, partition_cols=[key])


def write_with_polars(frame, path, key):
    pl.from_pandas(frame).write_parquet(path, partition_by=key)


def write_with_dask(frame, path, key):
    dd.from_pandas(frame, npartitions=2).to_parquet(path, partition_on=[key])


WRITERS = [write_with_pandas, write_with_polars, write_with_dask]


@pytest.mark.parametrize("write", WRITERS)
@pytest.mark.parametrize(
    "levels", [LEVELS, [1, 2, 10], [True, False, True], ["a/b", "c d", "é=1"]], ids=str
)
def test_partition_key_is_a_factor(tmp_path, frame, write, levels):
    if write is write_with_dask and "a/b" in levels:
        levels = ["c d", "é", "f"]  # Dask does not escape a directory's name
    frame["group"] = frame["group"].map(dict(zip(LEVELS, levels, strict=True)))
    write(frame, path := tmp_path / "run=1" / "rows", "group")
    for source in path, list_files(path), tuple(list_files(path)):
        assert_same_fit(source, frame.astype({"group": "category"}))


@pytest.mark.parametrize("write", WRITERS)
@pytest.mark.parametrize("dtype", [int, bool, str])
def test_target_as_partition_key(tmp_path, frame, write, dtype):
    frame["y"] = frame["y"].map({0: "no", 1: "yes"} if dtype is str else dtype)
    write(frame, tmp_path / "rows", "y")
    assert_same_fit(tmp_path / "rows", frame)


def test_relative_path_and_uri(tmp_path, frame, monkeypatch):
    write_with_pandas(frame, tmp_path / "rows", "group")
    monkeypatch.chdir(tmp_path)
    for source in "rows", "./rows/", (tmp_path / "rows").as_uri():
        assert_same_fit(source, frame)
    with pytest.raises(FileNotFoundError, match="absent"):
        fl.GLM().fit("absent.parquet", "y")


def test_spark_layout(tmp_path, frame):
    """Spark adds marker, checksum and empty files, and stores no Arrow schema."""
    for level, rows in frame.groupby("group"):
        (directory := tmp_path / f"group={level}").mkdir()
        table = pa.table({"x": rows["x"].values, "y": rows["y"].values})
        for k, part in enumerate([table[:0], table]):
            name = f"part-0000{k}.c000.snappy.parquet"
            pq.write_table(part, directory / name, store_schema=False)
            (directory / f".{name}.crc").write_bytes(b"crc")
    (tmp_path / "_SUCCESS").touch()
    assert_same_fit(tmp_path, frame)


@pytest.mark.parametrize("name", ["{}.parquet.gzip", "{}.PARQUET", "00000{}_0"])
def test_files_with_any_name_and_column_order(tmp_path, frame, name):
    frame[:100].to_parquet(tmp_path / name.format(0), compression="gzip")
    frame[100:].iloc[:, ::-1].to_parquet(tmp_path / name.format(1))
    assert_same_fit(list_files(tmp_path), frame)


@pytest.mark.parametrize("dtype", [pl.Categorical, pl.Enum(LEVELS), pl.String], ids=str)
def test_polars_categories(tmp_path, frame, dtype):
    table = pl.from_pandas(frame).cast({"group": dtype})
    table.write_parquet(path := tmp_path / "rows.parquet", row_group_size=100)
    if dtype == pl.Enum:
        frame["group"] = pd.Categorical(frame["group"], LEVELS)
    assert_same_fit(path, frame)
    assert_same_fit([pq.read_table(path)], frame)
    assert_same_fit([table.to_arrow(compat_level=pl.CompatLevel.newest())], frame)


def test_null_in_a_polars_categorical():
    table = pl.DataFrame({"g": ["b", None, "a"]}, {"g": pl.Categorical}).to_arrow()
    with pytest.raises(ValueError, match=r"missing value\) in column 'g', row 1"):
        fl.GLM().fit(table, [1, 2, 3])


@pytest.mark.parametrize("levels", [[1, 2, 10], [0.5, 1.5, 2.5], LEVELS], ids=str)
def test_pandas_categories(tmp_path, frame, levels):
    values = frame["group"].map(dict(zip(LEVELS, levels, strict=True)))
    frame["group"] = pd.Categorical(values, levels)
    frame.to_parquet(path := tmp_path / "rows.parquet", row_group_size=100)
    assert_same_fit(path, frame)


@pytest.mark.parametrize("column", ["group", "y"])
@pytest.mark.parametrize("levels", [["no", "yes"], [0, 1]], ids=str)
def test_null_in_a_categorical_column(tmp_path, frame, column, levels):
    codes = np.where(frame.index == 7, -1, frame["y"])
    frame[column] = pd.Categorical.from_codes(codes, levels)
    frame.to_parquet(path := tmp_path / "rows.parquet")
    for model in fl.LogisticRegression(), fl.LinearDiscriminantAnalysis():
        if column == "y" or isinstance(model, fl.LogisticRegression):
            source = fl.Parquet(path, list({"x", "y", column}))
            with pytest.raises(ValueError, match=r"missing value.*row 7"):
                model.fit(source, "y")


@pytest.mark.parametrize("has_index", [True, False])
def test_dask_predictions_can_be_assigned_to_the_frame(tmp_path, frame, has_index):
    if has_index:
        dd.from_pandas(frame, npartitions=12).to_parquet(tmp_path)
    else:  # each file's index starts at 0
        for k in range(12):
            frame[k::12].to_parquet(tmp_path / f"{k}.parquet", index=False)
    parts = dd.read_parquet(tmp_path)
    model = fl.LogisticRegression().fit(parts, "y")
    for rows in parts, parts[parts["x"] > 0]:
        rows = rows.assign(p=model.predict_proba(rows[["x", "group"]])[:, 1])
        result = rows.compute()
        assert_allclose(result["p"], model.predict_proba(result[["x", "group"]])[:, 1])


def test_boolean_partitions_as_pandas_reads_them(tmp_path):
    frame = pd.DataFrame({"flag": [True, False] * 4, "y": [1.0, 2] * 4})
    frame.to_parquet(tmp_path, partition_cols=["flag"])
    model, frame = fl.GLM(alpha=1e-9).fit(tmp_path, "y"), pd.read_parquet(tmp_path)
    assert_allclose(model.predict(frame[["flag"]]), frame["y"])
