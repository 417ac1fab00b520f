"""The exported scikit-learn models, and their ONNX graphs, predict the same."""

import pytest
from fitted import COUNTS, MODELS, X, fit_model, predict_outputs
from numpy.testing import assert_allclose, assert_array_equal
from onnxruntime import InferenceSession
from sklearn import config_context

import fastlogit as fl


@pytest.mark.parametrize("name", sorted(set(MODELS) - {"GLM-offset"}))
@pytest.mark.parametrize("output", ["default", "pandas"])
def test_exported_model_predicts_the_same(name, output):
    model, X, _ = fit_model(name)
    with config_context(transform_output=output):
        check_export(model, X)


def check_export(model, X):
    exported = model.to_sklearn()
    assert type(exported).__module__.startswith("sklearn")
    assert_allclose(
        predict_outputs(exported, X), predict_outputs(model, X), rtol=1e-7, atol=1e-12
    )
    if hasattr(model, "classes_"):
        assert_array_equal(exported.predict(X), model.predict(X))
    if hasattr(model, "transform"):
        assert_allclose(exported.transform(X), model.transform(X), atol=1e-10)


def test_export_keeps_the_choice_of_set_output():
    model = fl.LinearDiscriminantAnalysis().set_output(transform="pandas")
    exported = model.fit(X, COUNTS % 3).to_sklearn()
    assert exported.transform(X).columns.equals(model.transform(X).columns)


@pytest.mark.parametrize(
    "model",
    [
        fl.LogisticRegression(),
        fl.LogisticRegression(basis=fl.Polynomial(2)),
        fl.LinearDiscriminantAnalysis(),
        fl.QuadraticDiscriminantAnalysis(),
        fl.QuadraticDiscriminantAnalysis("diagonal"),
        fl.ExponentialFamilyClassifier("multinomial"),
        fl.ExponentialFamilyClassifier("bernoulli"),
        fl.GLM(),
        fl.GLM("gaussian", "log"),
        fl.GLM("poisson"),
        fl.GLM("gamma", "log"),
    ],
    ids=repr,
)
@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_onnx(model, n_classes, dtype):
    # skl2onnx does not import beside scikit-learn 1.10.
    to_onnx = pytest.importorskip("skl2onnx", exc_type=ImportError).to_onnx
    rows = (X > 2 if "bernoulli" in repr(model) else X).to_numpy(dtype)
    exported = model.fit(rows, 1 + COUNTS % n_classes).to_sklearn()
    options = {"zipmap": False} if hasattr(model, "classes_") else None
    session = InferenceSession(
        to_onnx(exported, rows[:1], options=options).SerializeToString()
    )
    assert_allclose(
        session.run(None, {"X": rows})[-1].squeeze(),
        predict_outputs(model, rows),
        atol=1e-4,
    )


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (fl.GLM(offset_column="c"), "an offset"),
        (fl.GLM("gamma"), "gamma family and the inverse link"),
    ],
)
def test_unsupported_models_raise(model, message):
    with pytest.raises(ValueError, match=message):
        model.fit(X, 1 + COUNTS).to_sklearn()
