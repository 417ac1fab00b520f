"""A saved model loads unchanged, and an invalid file raises a clear error."""

import json
import os
import pickle
import zipfile
from concurrent.futures import ThreadPoolExecutor
from math import exp
from pathlib import Path

import numpy as np
import pytest
from fitted import COUNTS, EVENTS, MODELS, X, fit_model, predict_outputs
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

import fastlogit as fl

RELEASED_FILES = sorted(Path(__file__).parent.glob("version1/*.fastlogit"))


@pytest.mark.parametrize("name", MODELS)
def test_round_trip(name, tmp_path):
    model, X, y = fit_model(name)
    fl.save(model, tmp_path / "model")
    loaded = fl.load(tmp_path / "model")
    assert (repr(loaded), os.listdir(tmp_path)) == (repr(model), ["model"])
    assert_array_equal(predict_outputs(loaded, X), predict_outputs(model, X))
    assert_array_equal(loaded.predict(X), model.predict(X))
    if hasattr(model, "summary"):
        assert str(loaded.summary()) == str(model.summary())
    if hasattr(model, "partial_fit"):
        assert_array_equal(
            *(predict_outputs(m.partial_fit(X, y), X) for m in (model, loaded))
        )


@pytest.mark.parametrize(
    "path", RELEASED_FILES, ids=lambda path: f"{path.parent.name}-{path.stem}"
)
def test_released_files_load(path):
    """These files are never written again: a new format gets new fixtures."""
    model, (_, X, y) = fl.load(path), MODELS[path.stem]()
    expected = json.loads(path.with_name("expected.json").read_text())[path.stem]
    assert_allclose(predict_outputs(model, X[:3]), expected, rtol=1e-10)
    assert_allclose(predict_outputs(clone(model).fit(X, y), X[:3]), expected, atol=0.1)
    if hasattr(model, "summary"):
        assert "estimate" in str(model.summary())
    getattr(model, "partial_fit", model.fit)(X, y)


def test_every_estimator_has_a_released_file():
    estimators = {
        name for name in fl.__all__ if hasattr(getattr(fl, name), "get_params")
    }
    assert estimators <= {path.stem for path in RELEASED_FILES}


@given(position=st.floats(0, 1, exclude_max=True), truncate=st.booleans())
def test_corruption_is_detected_or_harmless(tmp_path_factory, position, truncate):
    source = Path(__file__).parent / "version1" / "GLM.fastlogit"
    content, path = bytearray(source.read_bytes()), tmp_path_factory.mktemp("bad") / "f"
    index = int(position * len(content))
    content[index] ^= 0x55
    path.write_bytes(content[:index] if truncate else content)
    try:
        result = str(fl.load(path).summary())
    except ValueError as error:
        result = str(error)
    assert "truncated or damaged" in result or result == str(fl.load(source).summary())


def test_foreign_and_newer_files(tmp_path):
    path = tmp_path / "model.npz"
    for write in (
        lambda: np.savez(path, a=[1]),
        lambda: path.write_bytes(pickle.dumps(1)),
    ):
        write()
        with pytest.raises(ValueError, match="not a fastlogit model"):
            fl.load(path)
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("header.json", '{"format": "fastlogit model", "version": 99}')
    with pytest.raises(ValueError, match=r"format version 99.*upgrade"):
        fl.load(path)


@pytest.mark.parametrize(
    ("model", "y", "attribute"),
    [
        (fl.GLM(basis=fl.Basis(lambda x: x[0], 1)), COUNTS, "GLM.basis"),
        (fl.GLM(fl.Family(exp, exp, log_partition=exp)), COUNTS, "GLM.family"),
        (fl.KernelLogisticRegression(lambda A, B: A @ B.T), EVENTS, "kernel"),
    ],
)
def test_user_code_is_rejected_and_the_old_file_is_kept(model, y, attribute, tmp_path):
    (path := tmp_path / "model").write_text("old")
    with pytest.raises(ValueError, match=f"{attribute} holds your own code"):
        fl.save(model.fit(X, y), path)
    assert path.read_text() == "old"


def test_a_failed_write_leaves_the_old_file(tmp_path, monkeypatch):
    def fail(descriptor):
        raise OSError(28, "No space left on device")

    (path := tmp_path / "model").write_text("old")
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(OSError, match="No space"):
        fl.save(fit_model("GLM")[0], path)
    assert (path.read_text(), os.listdir(tmp_path)) == ("old", ["model"])


def test_round_trip_through_a_pipe(tmp_path):
    model = fl.GLM().fit(X, COUNTS)
    os.mkfifo(path := tmp_path / "pipe")
    with ThreadPoolExecutor(1) as pool:
        saving = pool.submit(fl.save, model, path)
        loaded = fl.load(path)
        saving.result()
    assert path.is_fifo()
    assert_array_equal(loaded.coef_, model.coef_)
