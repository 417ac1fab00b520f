"""A file of any format version gives the results of the release that wrote it.

The archives in cases/ are never written again: a new format version gets a new one.
"""

import json
import zipfile
from pathlib import Path

import pytest
from numpy.testing import assert_allclose, assert_equal
from storage_cases import CASES, observe_model, summarise_results

import fastlogit as fl

FIXTURES = [
    zipfile.Path(archive, name)
    for archive in map(
        zipfile.ZipFile, sorted(Path(__file__).parent.glob("cases/*.zip"))
    )
    for name in archive.namelist()
    if name.endswith(".fastlogit")
]


@pytest.mark.parametrize(
    "fixture", FIXTURES, ids=lambda f: f"{Path(f.root.filename).stem}-{f.stem}"
)
def test_released_file_gives_the_recorded_results(fixture, tmp_path):
    (path := tmp_path / "model").write_bytes(fixture.read_bytes())
    fl.save(fl.load(path), path)  # so a migrated model must be saveable too
    actual = summarise_results(observe_model(fl.load(path), CASES[fixture.stem]))
    expected = json.loads((fixture.parent / f"{fixture.stem}.json").read_text())
    assert expected.keys() <= actual.keys()
    for name, (shape, values) in expected.items():
        assert list(actual[name][0]) == shape, name
        if isinstance(values, str):
            assert actual[name][1] == values, name
        else:
            is_float32 = "float32" in fixture.stem
            rtol = 1e-4 if name.startswith("solve_") or is_float32 else 1e-8
            assert_allclose(actual[name][1], values, rtol, rtol / 100, err_msg=name)


@pytest.mark.parametrize("name", CASES)
def test_round_trip_is_exact(name, tmp_path):
    case = CASES[name]
    fl.save(model := case.fit(), tmp_path / "model")
    loaded = fl.load(tmp_path / "model")
    assert_equal(*(getattr(m, "solver_report_", None) for m in (loaded, model)))
    assert_equal(observe_model(loaded, case), observe_model(model, case))
