"""The schema lists all fitted state, and loading enforces it."""

import json
from pathlib import Path

import pytest
from model_files import list_records, read_members, write_members
from storage_cases import CASES

import fastlogit as fl
from fastlogit.solvers.report import SolverAttempt, SolverReport
from fastlogit.solvers.result import Status
from fastlogit.storage.schema import ESTIMATORS, SCHEMAS

ARCHIVES = sorted(Path(__file__).parent.glob("cases/*.zip"))
CASES_WITH_USER_ATTRIBUTES = "lda-annotated", "logistic-assigned"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model"


def read_fixture(name, version, path):
    """Return the members and the tree of the case ``name`` in format ``version``."""
    if version == 1:
        path.write_bytes(read_members(ARCHIVES[0])[f"{name}.fastlogit"])
    else:
        fl.save(CASES[name].fit(), path)
    members = read_members(path)
    return members, json.loads(members["model.json"])


def load_tree(tree, members, path):
    write_members(path, members | {"model.json": json.dumps(tree).encode()})
    return fl.load(path)


def test_schema_lists_every_attribute_and_cases_cover_every_kind(path):
    kinds = set()
    for name in CASES:
        for record in list_records(read_fixture(name, 2, path)[1]):
            kinds.add(record["record"])
            assert not [field for field in record["fields"] if field[0] == "_"]
            assert "attributes" not in record or name in CASES_WITH_USER_ATTRIBUTES
    uncovered = {kind for kind in SCHEMAS.keys() - kinds if "unfitted" not in kind}
    assert uncovered <= {"SolverReport", "SolverAttempt"}


def test_schema_lists_every_estimator_with_its_parameters():
    classes = [getattr(fl, name) for name in fl.__all__]
    assert {c for c in classes if hasattr(c, "get_params")} == ESTIMATORS.keys()
    for estimator, (parameters, _) in ESTIMATORS.items():
        assert set(parameters.values()) == estimator().get_params().keys()


# Version 1 also held values that follow from others. feature_names_in_ is optional.
REDUNDANT_IN_VERSION_1 = """feature_names_in_ _labels _places has_matrix far code
    has_dispersion n_scores n_outputs n_grams y_range"""


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize(
    "name",
    [
        "logistic-offset",
        "logistic-categories",
        "to-logistic-qda",
        "cv-KFold",
        "online-offset-column",
        "lda-few-rows",
        "lda-diagonal",
        "distribution-gaussian",
        "kernel-rbf",
    ],
)
def test_missing_field_is_rejected(name, version, path):
    members, tree = read_fixture(name, version, path)
    for record in list(list_records(tree)):
        for field in list(record["fields"]):
            if version == 1 and field in REDUNDANT_IN_VERSION_1.split():
                continue
            value = record["fields"].pop(field)
            is_buffer = version == 1 and field in ("cells", "state")
            message = field if is_buffer else "lacks the required fields"
            with pytest.raises(ValueError, match=message):
                load_tree(tree, members, path)
            record["fields"][field] = value


def test_errors_name_the_record_and_the_field(path):
    members, tree = read_fixture("glm-firth", 2, path)
    fields = tree["fields"]["likelihood"]["fields"]
    fields["colour"] = 1
    with pytest.raises(ValueError, match=r"GLM.likelihood has the unknown.*'colour'"):
        load_tree(tree, members, path)
    fields["rank"] = {"unset": True}
    with pytest.raises(ValueError, match=r"GLM.likelihood lacks the required.*'rank'"):
        load_tree(tree, members, path)
    tree["fields"]["likelihood"]["record"] = "os.system"
    with pytest.raises(ValueError, match=r"unknown record kind 'os\.system'"):
        load_tree(tree, members, path)


def test_extra_attribute_cannot_replace_a_field(path):
    members, tree = read_fixture("glm-firth", 2, path)
    with pytest.raises(ValueError, match=r"GLM has the unknown fields \['coef_'\]"):
        load_tree(tree | {"attributes": {"coef_": 0}}, members, path)


def test_save_rejects_incomplete_state(path):
    model = CASES["glm-firth"].fit()
    del model.aliased_
    with pytest.raises(ValueError, match="GLM has no attribute 'aliased_'"):
        fl.save(model, path)


def test_solver_report_is_stored_and_is_none_after_migration(path):
    read_fixture("glm-firth", 1, path)
    model = fl.load(path)
    assert model.solver_report_ is None
    attempts = (
        SolverAttempt("lbfgs", 9, 7, Status.MAX_ITER),
        SolverAttempt("newton", 3, 2, "converged"),
    )
    model.solver_report_ = SolverReport(attempts, float("inf"))
    fl.save(model, path)
    report = fl.load(path).solver_report_
    assert (report, report.attempts[1].n_passes) == (model.solver_report_, 3)
