"""A file with a valid checksum and inconsistent fields must not crash the process."""

import warnings
from io import BytesIO
from pathlib import Path

import numpy as np
import pytest
from fitted import MODELS, predict_outputs
from model_files import read_members, write_members

import fastlogit as fl

ARRAY_MUTATIONS = [
    lambda a: a[:1],
    lambda a: a[..., :1],
    lambda a: np.concatenate([a] * 50),
    lambda a: np.concatenate([a] * 50, axis=-1),
    lambda a: a.astype(np.int8),
    lambda a: np.asfortranarray(a),
    lambda a: a.ravel()[0],
    lambda a: a + 10**6,
]


def list_mutations(members):
    """Yield copies of ``members`` with one array or one integer changed."""
    for name in [name for name in members if name.endswith(".npy")]:
        array = np.load(BytesIO(members[name]))
        for mutate in ARRAY_MUTATIONS if array.size > 0 < array.ndim else ():
            if array.dtype.kind in "fiu":
                np.save(buffer := BytesIO(), mutate(array))
                yield members | {name: buffer.getvalue()}
    lines = members["model.json"].decode().splitlines()
    for k, line in enumerate(lines):
        start, _, number = line.rstrip(",").rpartition(" ")
        for other in (0, int(number) + 1, 3000) if number.isdigit() else ():
            edited = f"{start} {other}" + "," * line.endswith(",")
            text = "\n".join([*lines[:k], edited, *lines[k + 1 :]])
            yield members | {"model.json": text.encode()}


@pytest.mark.parametrize(
    ("name", "version"),
    [(name, 1) for name in MODELS] + [(name, 2) for name in MODELS if "Online" in name],
)
def test_mutated_file_works_or_raises(name, version, tmp_path):
    """Only the online models' arrays differ between the two versions."""
    (_, X, y), path, error_count = MODELS[name](), tmp_path / "model", 0
    source = Path(__file__).parent / f"version1/{name}.fastlogit"
    if version == 2:
        fl.save(fl.load(source), source := path)
    for members in list_mutations(read_members(source)):
        write_members(path, members)
        with warnings.catch_warnings(action="ignore"):
            try:
                predict_outputs(model := fl.load(path), X[:9])
                if hasattr(model, "partial_fit"):
                    model.partial_fit(X, y)
            except Exception:
                error_count += 1
    assert error_count
