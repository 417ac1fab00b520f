"""Small fitted models that cover every kind of state in a model file.

Only the public API is used, so that any release can write its own fixture archive:

    python tests/storage_cases.py tests/storage/cases/version2.zip
"""

import datetime
import json
import sys
import tempfile
import warnings
import zipfile
from collections.abc import Callable
from copy import deepcopy
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn import model_selection

import fastlogit as fl
from fastlogit import distributions

ROW_COUNT = 60
INDEX = np.arange(ROW_COUNT)


def make_uniform(column_count, row_count=ROW_COUNT):
    """Return values in (0, 1) that do not depend on NumPy's random generators."""
    i, j = np.ogrid[1 : row_count + 1, 1 : column_count + 1]
    return ((i * i * 7919 + j * 104729) * (i + j * j) % 1009 + 1) / 1010


UNIFORM = make_uniform(4)
X, NOISE = UNIFORM[:, :3], UNIFORM[:, 3]
SIGNAL = X[:, 0] - X[:, 1] / 2 + 1.5 * NOISE
POSITIVE, COUNTS, EVENTS = 1 + SIGNAL, (3 * SIGNAL + 1).astype(int), SIGNAL > 1
LABELS = np.array(["low", "mid", "top"])[np.digitize(SIGNAL, [0.75, 1.3])]
WEIGHTS, GROUPS = 1 + INDEX % 3, INDEX % 4
FRAME = pd.DataFrame(X, columns=list("abc"))
CATEGORIES = FRAME[["a"]].assign(
    town=np.array(["Oslo", "Bern", "Łódź"])[INDEX % 7 % 3],
    band=pd.cut(X[:, 1], [0, 0.5, 1]),
    day=pd.Categorical(pd.to_datetime(["2020-01-01", "2021-06-01"])[INDEX % 5 % 2]),
)
DATES = np.array([datetime.date(2020, 1, 1), datetime.date(2021, 1, 1)])[1 * EVENTS]
INTEGERS = (5 * X).astype(int)
PROPORTIONS = X / X.sum(axis=1, keepdims=True)
SPARSE = sparse.csr_array(INTEGERS * (INTEGERS > 1) * 1.0)
ALIASED = np.column_stack([X, X[:, 0] + X[:, 1]])
SEPARATED = np.column_stack([X, EVENTS & (INDEX % 4 == 0)])
WIDE = make_uniform(110, 8)
MIXED = pd.DataFrame(
    np.column_stack([X, INTEGERS, PROPORTIONS]), columns=list("abcdefghi")
)


class Case(NamedTuple):
    """An estimator, its training data, and the keyword arguments of ``fit``.

    ``prepare(case, estimator)`` returns the model to save, in place of a plain fit.
    """

    estimator: Any
    X: Any
    y: Any
    arguments: dict[str, Any] = {}  # noqa: RUF012
    prepare: Callable[["Case", Any], Any] | None = None
    has_unique_optimum: bool = True

    def fit(self):
        estimator = deepcopy(self.estimator)
        with warnings.catch_warnings(action="ignore"):
            if self.prepare:
                return self.prepare(self, estimator)
            return estimator.fit(self.X, self.y, **self.arguments)


def fit_chunks(case, estimator):
    return estimator.fit([(case.X[:25], case.y[:25]), (case.X[25:], case.y[25:])])


def fit_parquet(case, estimator):
    with tempfile.TemporaryDirectory() as directory:
        case.X.assign(target=case.y).to_parquet(path := f"{directory}/rows.parquet")
        return estimator.fit(path, "target")


def fit_first_batch(case, estimator):
    """Leave the model between two calls of ``partial_fit``, with one class unseen."""
    if not hasattr(estimator, "predict_proba"):
        return estimator.partial_fit(case.X[:25], case.y[:25])
    classes = np.unique(case.y)
    rows = INDEX[:25] if len(classes) == 2 else np.flatnonzero(case.y != classes[-1])
    return estimator.partial_fit(case.X[rows], case.y[rows], classes=classes)


def fit_twice(case, estimator):
    return estimator.fit(case.X, case.y).partial_fit(case.X, case.y)


def fit_and_read_covariance(case, estimator):
    assert estimator.fit(case.X, case.y).covariance_.any()
    return estimator


def convert_to_logistic(case, estimator):
    return estimator.fit(case.X, case.y).to_logistic()


def convert_and_refit(case, estimator):
    return convert_to_logistic(case, estimator).fit(case.X, case.y)


def fit_and_annotate(case, estimator):
    estimator.fit(case.X, case.y).set_output(transform="pandas")
    estimator.note, estimator.threshold_, estimator._owner = "audited", 0.25, {"id": 7}
    estimator.baseline = fl.GLM("poisson")
    return estimator


def fit_and_change_parameters(case, estimator):
    return estimator.fit(case.X, case.y).set_params(family="gamma", fit_intercept=False)


def assign_coefficients(case, estimator):
    estimator.coef_, estimator.intercept_ = np.array([[1.0, -2, 3]]), np.array([0.5])
    estimator.classes_, estimator.n_features_in_ = np.array([False, True]), 3
    return estimator


def list_linear_cases():
    logistic, weighted = fl.LogisticRegression, {"sample_weight": WEIGHTS}
    yield "logistic-ridge", Case(logistic(), X, EVENTS)
    yield "logistic-float32", Case(logistic(0), X.astype(np.float32), EVENTS, weighted)
    yield "logistic-multinomial", Case(logistic(0, cov_type="HC3"), FRAME, LABELS)
    yield "logistic-elastic-net", Case(logistic(0.3, l1_ratio=0.5), SPARSE, LABELS)
    yield "logistic-firth", Case(logistic(0, firth=True), SEPARATED, EVENTS)
    yield "logistic-aliased", Case(logistic(0), ALIASED, EVENTS)
    yield "logistic-separated", Case(logistic(0), SEPARATED, EVENTS, {}, None, False)
    yield "logistic-clusters", Case(logistic(0), X, EVENTS, {"clusters": INDEX % 9})
    survey = {"sample_weight": WEIGHTS + 0.5, "strata": GROUPS}
    yield "logistic-survey", Case(logistic(0), X, EVENTS, survey)
    two_way = {"clusters": np.c_[INDEX % 9, INDEX % 11]}
    yield "logistic-two-way", Case(logistic(0), X, EVENTS, two_way)
    yield "logistic-balanced", Case(logistic(0, class_weight="balanced"), X, LABELS)
    yield "logistic-no-intercept", Case(logistic(0, fit_intercept=False), X, DATES)
    yield "logistic-offset", Case(logistic(0), X, EVENTS, {"offset": NOISE})
    yield "logistic-categories", Case(logistic(0), CATEGORIES, EVENTS)
    yield "logistic-chunks", Case(logistic(0), X, LABELS, {}, fit_chunks)
    yield "logistic-parquet", Case(logistic(), FRAME, LABELS, {}, fit_parquet)
    yield "logistic-assigned", Case(logistic(), X, EVENTS, {}, assign_coefficients)
    estimator = logistic(penalty_factor={"a": 0.0}, handle_unknown="ignore")
    yield "logistic-penalty-factor", Case(estimator, CATEGORIES, LABELS)
    estimator = logistic(basis=fl.Polynomial(2))
    yield "logistic-polynomial", Case(estimator, X[:, :2] + [0, 1e6], EVENTS)
    for family, link, y in [
        ("gaussian", "identity", POSITIVE),
        ("gaussian", "log", POSITIVE),
        ("binomial", "logit", EVENTS),
        ("binomial", "probit", EVENTS),
        ("binomial", "cloglog", EVENTS),
        ("quasibinomial", "probit", NOISE),
        ("poisson", "log", COUNTS),
        ("quasipoisson", "log", COUNTS),
        ("gamma", "inverse", POSITIVE),
        ("gamma", "log", POSITIVE),
    ]:
        yield f"glm-{family}-{link}", Case(fl.GLM(family, link), X, y)
        estimator = fl.OnlineGLM(family, link)
        yield f"online-{family}-{link}", Case(estimator, X, y, {}, fit_first_batch)
    trials = {"trials": np.full(ROW_COUNT, 10)}
    yield "glm-trials", Case(fl.GLM("binomial"), X, COUNTS / 10, trials)
    yield "glm-firth", Case(fl.GLM("poisson", firth=True), X, COUNTS)
    yield "glm-hc0", Case(fl.GLM(cov_type="HC0"), pd.DataFrame(X), POSITIVE, weighted)
    yield "glm-no-errors", Case(fl.GLM(cov_type=None), X, POSITIVE)
    yield "glm-offset-column", Case(fl.GLM("poisson", offset_column="c"), FRAME, COUNTS)
    yield "glm-lasso", Case(fl.GLM(alpha=1, l1_ratio=1, standardize=True), X, POSITIVE)
    yield (
        "glm-changed",
        Case(fl.GLM(), X, POSITIVE, {}, fit_and_change_parameters, False),
    )


def list_cross_validated_cases():
    splitters = [
        model_selection.KFold(2, shuffle=True, random_state=1),
        model_selection.StratifiedKFold(2),
        model_selection.GroupKFold(2),
        model_selection.StratifiedGroupKFold(2),
        model_selection.RepeatedKFold(n_splits=2, n_repeats=1, random_state=2),
        model_selection.RepeatedStratifiedKFold(
            n_splits=3, n_repeats=1, random_state=3
        ),
        model_selection.ShuffleSplit(2, random_state=4),
        model_selection.StratifiedShuffleSplit(2, test_size=0.3, random_state=5),
        model_selection.GroupShuffleSplit(2, train_size=2, random_state=6),
        model_selection.TimeSeriesSplit(2, max_train_size=30, gap=1),
        model_selection.LeaveOneOut(),
        model_selection.LeaveOneGroupOut(),
        model_selection.LeavePOut(1),
        model_selection.LeavePGroupsOut(2),
        model_selection.PredefinedSplit(INDEX % 3 - 1),
    ]
    for splitter in splitters:
        name = type(splitter).__name__
        estimator = fl.LogisticRegressionCV([1.0, 0.1], cv=splitter)
        arguments = {"groups": GROUPS} if "Group" in name else {}
        yield f"cv-{name}", Case(estimator, X, EVENTS, arguments)
    folds = [(INDEX[:30], range(30, 60)), (INDEX >= 30, list(range(30)))]
    estimator = fl.GLMCV("poisson", alphas=3, l1_ratio=[0.5, 1], cv=folds, rule="1se")
    yield "cv-explicit-folds", Case(estimator, FRAME, COUNTS)
    estimator = fl.LogisticRegressionCV(Cs=2, cv=2, scoring="accuracy")
    yield "cv-scorer", Case(estimator, X, LABELS)


def list_online_cases():
    online = fl.OnlineLogisticRegression
    for name, estimator, features, y in [
        ("multinomial", online(), X, LABELS),
        ("padded-matrix", online(), make_uniform(57), EVENTS),
        ("diagonal", online(), make_uniform(151), EVENTS),
        ("fixed-rate", online(learning_rate=0.1, record=True), X, LABELS),
        ("sparse", online(batch_size=4), SPARSE, EVENTS),
        (
            "sparse-fixed-rate",
            online(learning_rate=0.05, batch_size=None),
            SPARSE,
            DATES,
        ),
        ("categories", online(handle_unknown="ignore"), CATEGORIES, LABELS),
        ("offset-column", fl.OnlineGLM("poisson", offset_column=2), X, COUNTS),
    ]:
        prepare = None if name == "categories" else fit_first_batch
        yield f"online-{name}", Case(estimator, features, y, {}, prepare)
    estimator = online(record=True, max_epochs=2, tol=None, random_state=1)
    yield "online-epochs", Case(estimator, X, EVENTS, {"offset": NOISE})


def list_generative_cases():
    lda, qda = fl.LinearDiscriminantAnalysis, fl.QuadraticDiscriminantAnalysis
    exponential = fl.ExponentialFamilyClassifier
    for shape in "diagonal", "spherical", "identity":
        yield f"lda-{shape}", Case(lda(shape, unbiased=True), X, LABELS)
    estimator = lda(shrinkage="auto", priors="uniform", n_components=1)
    yield "lda-ledoit-wolf", Case(estimator, X, LABELS)
    yield "lda-few-rows", Case(lda(shrinkage=0.3), WIDE, INDEX[:8] % 3)
    yield "lda-annotated", Case(lda(), FRAME, LABELS, {}, fit_and_annotate)
    yield "lda-parquet", Case(lda(), FRAME, EVENTS, {}, fit_parquet)
    yield "lda-first-batch", Case(lda(shrinkage=0.1), X, LABELS, {}, fit_first_batch)
    # Constant columns keep the two 110 x 110 matrices small once compressed.
    padded = np.pad(WIDE[:, :4], [(0, 0), (0, 106)])
    for prepare in fit_and_read_covariance, fit_twice:
        name = f"lda-few-rows-{prepare.__name__.replace('_', '-')}"
        yield name, Case(lda(shrinkage=0.3), padded, INDEX[:8] % 2, {}, prepare)
    priors = {"low": 1, "mid": 2, "top": 1}
    yield "qda-shrinkage", Case(qda(shrinkage="auto", priors=priors), X, LABELS)
    yield "qda-spherical", Case(qda("spherical", reg_param=0.1), SPARSE, EVENTS)
    yield "qda-chunks", Case(qda(), X, LABELS, {}, fit_chunks)
    yield "qda-first-batch", Case(qda(), X, LABELS, {}, fit_first_batch)
    for name, features in [
        ("gaussian", X),
        ("bernoulli", X > 0.5),
        ("binomial", INTEGERS),
        ("multinomial", SPARSE),
        ("poisson", INTEGERS),
        ("exponential", X),
        ("gamma", X),
        ("dirichlet", PROPORTIONS),
    ]:
        case = Case(exponential(name), features, LABELS, {}, fit_first_batch)
        yield f"distribution-{name}", case
    mixed = exponential(
        [
            (distributions.Gaussian(), ["a"]),
            (distributions.Gamma(), slice(1, 3)),
            (distributions.Binomial(6, smoothing=1.0), 3),
            (distributions.Multinomial(0.1), range(4, 6)),
            ("dirichlet", np.arange(9) > 5),
        ]
    )
    yield "distribution-mixed", Case(mixed, MIXED, LABELS)
    estimator = exponential(distributions.Bernoulli(2.0))
    yield "distribution-instance", Case(estimator, X > 0.5, EVENTS)
    for name, estimator, features, y in [
        ("lda", lda(), FRAME, LABELS),
        ("qda", qda(), X[:, :2], EVENTS),
        ("gamma", exponential("gamma"), X[:, :2], EVENTS),
    ]:
        yield (
            f"to-logistic-{name}",
            Case(estimator, features, y, {}, convert_to_logistic),
        )
    yield (
        "to-logistic-refitted",
        Case(qda("diagonal"), X, EVENTS, {}, convert_and_refit),
    )


def list_kernel_cases():
    for kernel in "rbf", "poly":
        estimator = fl.KernelLogisticRegression(kernel, n_components=5, degree=2)
        yield f"kernel-{kernel}", Case(estimator, FRAME, LABELS)


CASES = {
    name: case
    for list_cases in (
        list_linear_cases,
        list_cross_validated_cases,
        list_online_cases,
        list_generative_cases,
        list_kernel_cases,
    )
    for name, case in list_cases()
}
ATTRIBUTES = """classes_ coef_ intercept_ n_features_in_ feature_names_in_ term_names_
    categories_ converged_ aliased_ n_iter_ params_ std_err_ p_values_ cov_params_
    loglik_ deviance_ null_deviance_ aic_ bic_ dispersion_ df_resid_ alpha_ l1_ratio_
    alphas_ l1_ratios_ scores_ n_steps_ trajectory_ priors_ means_ covariance_
    shrinkage_ xbar_ scalings_ explained_variance_ratio_ natural_parameters_ centres_
    dual_coef_ note threshold_ _owner"""


def observe_model(model, case):
    """Return the result of every public attribute and method of ``model``, by name.

    A name that starts with "solve_" has run an iterative solver. The result is None
    where the model has no such attribute or rejects the call.
    """
    X, y, arguments = case.X, case.y, case.arguments
    offset = {k: v for k, v in arguments.items() if k == "offset"}
    weights = {
        k: v for k, v in arguments.items() if k not in ("clusters", "groups", "strata")
    }

    def predict(fitted):
        return getattr(fitted, "predict_proba", fitted.predict)(X, **offset)

    def get_summary_lines():
        lines = str(model.summary()).splitlines()
        unrecorded = "Note:", "Reference level"
        return [line for line in lines if not line.startswith(unrecorded)]

    def continue_fit():
        updated = deepcopy(model).partial_fit(X, y, **offset)
        return predict(updated.partial_fit(X[:1], y[:1]) if not offset else updated)

    def refit_from_estimate():
        updated = deepcopy(model).set_params(warm_start=True, tol=1e-6)
        return predict(updated.fit(X, y, **arguments | {"sample_weight": 4 - WEIGHTS}))

    def list_folds():
        folds = model.cv.split(X, y, arguments.get("groups"))
        return [(train * 7 % 11).sum() + 1000 * test.sum() for train, test in folds]

    calls = {name: lambda n=name: getattr(model, n) for name in ATTRIBUTES.split()}
    calls |= {
        "baseline": lambda: repr(model.baseline),
        "repr": lambda: "".join(repr(model).split()),
        "predict": lambda: model.predict(X, **offset),
        "predict_proba": lambda: model.predict_proba(X, **offset),
        "predict_without_offset": lambda: model.predict(X),
        "decision_function": lambda: model.decision_function(X, **offset),
        "score": lambda: model.score(X, y, **offset),
        "summary": get_summary_lines,
        "conf_int": lambda: model.conf_int(0.9),
        "wald_test": lambda: model.wald_test([0, 1])[:3],
        "likelihood_ratio_test": lambda: fl.likelihood_ratio_test(model)[:3],
        "predict_interval": lambda: model.predict_interval(X, **offset),
        "residuals": lambda: model.residuals(X, y, "pearson", **weights),
        "leverage": lambda: model.leverage(X, **weights),
        "transform": lambda: np.asarray(model.transform(X)),
        "transform_type": lambda: type(model.transform(X)).__name__,
        "class_log_density": lambda: model.class_log_density(X),
        "sample": lambda: model.sample(3, random_state=0)[0],
        "to_logistic": lambda: predict(model.to_logistic()),
        "to_sklearn": lambda: model.to_sklearn().predict(X),
        "folds": list_folds,
        "partial_fit": continue_fit,
    }
    if case.has_unique_optimum:
        calls["solve_warm_start"] = refit_from_estimate
        calls["solve_profile"] = lambda: model.profile_conf_int(
            X, y, columns=[0], **weights
        )
    results = {}
    for name, call in calls.items():
        try:
            with warnings.catch_warnings(action="ignore"):
                results[name] = np.asarray(call())
        except (AttributeError, TypeError, ValueError):
            results[name] = None
    return results


def summarise_results(results):
    """Return the available ``results`` as JSON values, with 12 entries of each array.

    ``sample`` is left out, since NumPy may change the streams of its generators.
    """
    summaries = {}
    for name, array in results.items():
        if array is not None and name != "sample":
            step = 1 if name == "summary" else -(-array.size // 12)
            values = array.ravel()[:: step or 1].tolist()
            is_numeric = array.dtype.kind in "fiu"
            summaries[name] = [array.shape, values if is_numeric else str(values)]
    return summaries


def write_fixtures(output_path):
    """Write a zip archive with each case's model file and its expected results."""
    with (
        tempfile.TemporaryDirectory() as directory,
        zipfile.ZipFile(output_path, "x") as archive,
    ):
        for name, case in CASES.items():
            fl.save(case.fit(), path := Path(directory, "model"))
            expected = summarise_results(observe_model(fl.load(path), case))
            archive.writestr(
                zipfile.ZipInfo(f"{name}.fastlogit"),
                path.read_bytes(),
                zipfile.ZIP_DEFLATED,
            )
            archive.writestr(
                zipfile.ZipInfo(f"{name}.json"),
                json.dumps(expected),
                zipfile.ZIP_DEFLATED,
            )


if __name__ == "__main__":
    write_fixtures(sys.argv[1])
