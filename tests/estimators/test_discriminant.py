import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats
from sklearn import discriminant_analysis as theirs
from sklearn.base import clone
from sklearn.covariance import ledoit_wolf_shrinkage
from sklearn.datasets import load_digits
from sklearn.naive_bayes import GaussianNB

import fastlogit as fl

LDA, QDA = fl.LinearDiscriminantAnalysis, fl.QuadraticDiscriminantAnalysis
SCALE_INVARIANT = [
    LDA(),
    LDA("diagonal"),
    LDA(shrinkage=0.3, unbiased=True),
    QDA(priors="uniform"),
    QDA("diagonal", unbiased=True),
    QDA(shrinkage=0.3),
]
MODELS = [
    *SCALE_INVARIANT,
    LDA("spherical"),
    LDA("identity"),
    QDA("spherical"),
    QDA(reg_param=0.2),
]
AUTO = [LDA(shrinkage="auto"), QDA(shrinkage="auto")]


def parametrize_models(models):
    return pytest.mark.parametrize("model", models, ids=repr)


def simulate_gaussian_classes(n=240, d=5, n_classes=3, seed=0):
    rng = np.random.default_rng(seed)
    y = rng.permutation(np.arange(n) % (n_classes + 1) % n_classes)
    mixing = np.eye(d) + rng.normal(size=(n_classes, d, d)) / 3
    noise = np.einsum("ij,ijk->ik", rng.normal(size=(n, d)), mixing[y])
    return noise + rng.normal(size=(n_classes, d))[y], y


X, y = simulate_gaussian_classes()


@pytest.mark.parametrize("backend", ["cython", "numba", "reference"])
@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize(
    ("kind", "shape"),
    [(k, s) for k in (LDA, QDA) for s in ("full", "diagonal", "spherical")]
    + [(LDA, "identity")],
)
def test_posteriors_follow_bayes_rule(kind, shape, n_classes, backend):
    X, y = simulate_gaussian_classes(n_classes=n_classes)
    groups = [X[y == k] for k in range(n_classes)]
    covariances = np.array([np.cov(rows.T, ddof=0) for rows in groups])
    if kind is LDA:
        covariances[:] = np.average(covariances, axis=0, weights=np.bincount(y))
    restrict = {
        "full": lambda S: S,
        "diagonal": lambda S: np.diag(S.diagonal()),
        "spherical": lambda S: S.diagonal().mean(),
        "identity": lambda S: 1,
    }[shape]
    densities = np.transpose(
        [
            stats.multivariate_normal(rows.mean(axis=0), restrict(S)).logpdf(X)
            for rows, S in zip(groups, covariances, strict=True)
        ]
    )
    priors = np.arange(1, n_classes + 1) / sum(range(n_classes + 1))
    model = kind(shape, priors=priors, backend=backend).fit(X, y)
    expected = special.log_softmax(densities + np.log(priors), axis=1)
    assert_allclose(model.class_log_density(X), densities)
    assert_allclose(model.predict_log_proba(X), expected, atol=1e-11)
    assert_array_equal(model.predict(X), expected.argmax(axis=1))


@pytest.mark.parametrize(
    ("model", "sklearn_model"),
    [
        (LDA(), theirs.LinearDiscriminantAnalysis(solver="lsqr")),
        (QDA("diagonal"), GaussianNB(var_smoothing=0)),
        (
            QDA(shrinkage="auto"),
            theirs.QuadraticDiscriminantAnalysis(solver="eigen", shrinkage="auto"),
        ),
    ],
    ids=repr,
)
def test_equals_scikit_learn(model, sklearn_model):
    assert_allclose(
        model.fit(X, y).predict_proba(X), sklearn_model.fit(X, y).predict_proba(X)
    )


def test_pooled_ledoit_wolf_is_that_of_the_standardised_residuals():
    model = LDA(shrinkage="auto").fit(X, y)
    residuals = X - model.means_[y]
    assert_allclose(
        model.shrinkage_, ledoit_wolf_shrinkage(residuals / residuals.std(axis=0))
    )


def test_transform_whitens_within_the_classes():
    scores = LDA().fit_transform(X, y)
    sklearn_model = theirs.LinearDiscriminantAnalysis(solver="eigen").fit(X, y)
    assert_allclose(fl.kernels.pooled_covariance(scores, y)[2], np.eye(2), atol=1e-12)
    assert_allclose(np.abs(scores), np.abs(sklearn_model.transform(X - X.mean(axis=0))))
    assert_allclose(LDA(n_components=1).fit_transform(X, y), scores[:, :1])


@parametrize_models(SCALE_INVARIANT + AUTO)
@given(seed=st.integers(0, 999))
def test_units_and_means_change_nothing(model, seed):
    rng = np.random.default_rng(seed)
    raw = (X + rng.normal(size=5) * 10 ** rng.uniform(0, 7, 5)) * 10 ** rng.uniform(
        -9, 9, 5
    )
    expected = clone(model).fit(X, y).predict_proba(X)
    fitted = clone(model).fit(raw, y)
    assert_allclose(fitted.predict_proba(raw), expected, atol=1e-6)
    assert_allclose(fitted.to_logistic().predict_proba(raw), expected, atol=1e-6)


@parametrize_models(MODELS + AUTO)
def test_weights_are_frequency_weights(model):
    counts = np.random.default_rng(0).integers(4, size=len(y))
    repeated = clone(model).fit(X.repeat(counts, axis=0), y.repeat(counts))
    weighted = clone(model).fit(X, y, counts)
    assert_allclose(weighted.class_log_density(X), repeated.class_log_density(X))
    assert_allclose(weighted.predict_proba(X), repeated.predict_proba(X))


@parametrize_models(MODELS)
def test_partial_fit_is_exact_on_sorted_rows(model):
    streamed = clone(model)
    for rows in np.split(np.argsort(y), [1, 2, 50, 200]):
        streamed.partial_fit(X[rows], y[rows], classes=[0, 1, 2])
        assert not streamed.predict_proba(X)[:, y[rows].max() + 1 :].any()
    assert_allclose(streamed.predict_proba(X), clone(model).fit(X, y).predict_proba(X))


@parametrize_models(SCALE_INVARIANT + AUTO)
def test_constant_columns_are_ignored(model):
    expected = clone(model).fit(X, y).predict_proba(X)
    fitted = clone(model).fit(np.c_[np.full(len(X), 0.1), X], y)
    assert_allclose(fitted.predict_proba(np.c_[np.full(len(X), 99), X]), expected)


@parametrize_models([LDA(), QDA()])
def test_duplicated_columns_change_nothing(model):
    more = np.c_[X, X[:, 0], 1e6 * (X[:, 1] - X[:, 2])]
    fitted, expected = (
        clone(model).fit(more, y),
        clone(model).fit(X, y).predict_proba(X),
    )
    assert_allclose(fitted.predict_proba(more), expected, atol=1e-8)
    assert_allclose(fitted.to_logistic().predict_proba(more), expected, atol=1e-4)


def test_more_columns_than_rows_is_the_limit_of_a_ridge():
    X, y = simulate_gaussian_classes(20, 50, 2)
    model = LDA().fit(X, y)
    S = model.covariance_
    limit = np.linalg.solve(
        S + 1e-10 * np.diag(S.diagonal()), np.diff(model.means_, axis=0)[0]
    )
    assert_allclose(model.coef_[0], limit, atol=1e-4 * np.abs(limit).max())


@pytest.mark.parametrize("shrinkage", [0, 0.3])
@pytest.mark.parametrize("weighted", [False, True])
def test_few_rows_need_no_covariance(shrinkage, weighted, tmp_path):
    rng = np.random.default_rng(0)
    X, y = (
        rng.normal(size=(45, 130)) * 10.0 ** rng.integers(-3, 4, 130),
        np.arange(45) % 3,
    )
    X[:, 5] = 7
    weight = rng.integers(3, size=45) if weighted else np.ones(45, int)
    model = LDA(shrinkage=shrinkage, unbiased=True).fit(X[:, :9], y)
    model.fit(X, y, weight if weighted else None)
    assert "covariance_" not in vars(model)
    fl.save(model, tmp_path / "wide")
    model = fl.load(tmp_path / "wide").set_params(unbiased=False, shrinkage=0.9)

    X, y = np.repeat(X, weight, axis=0), np.repeat(y, weight)
    means = np.array([X[y == k].mean(axis=0) for k in range(3)])
    S = (X - means[y]).T @ (X - means[y]) / (len(y) - 3)
    S += shrinkage * (np.diag(S.diagonal()) - S)
    varying = np.arange(130) != 5
    unit, S_varying = np.sqrt(S.diagonal()[varying]), S[np.ix_(varying, varying)]
    scaled = S_varying / unit / unit[:, None] + 1e-10 * np.eye(129)
    expected = np.linalg.solve(scaled, (means[1] - means[0])[varying] / unit)
    actual = model.coef_[1] - model.coef_[0]
    assert_allclose(actual[varying] * unit, expected, atol=1e-4 * abs(expected).max())
    assert actual[5] == 0
    assert_allclose(model.covariance_[np.ix_(varying, varying)], S_varying, 1e-8)
    assert_array_equal(model.class_log_density(X).argmax(axis=1), model.predict(X))


def test_a_covariance_too_large_to_form_is_absent():
    X = np.random.default_rng(0).normal(size=(6, 200_000))
    assert not hasattr(LDA().fit(X, [0, 1] * 3), "covariance_")


def test_partial_fit_after_a_low_rank_fit():
    X, y = simulate_gaussian_classes(400, 110, 2)
    model = LDA().fit(X[::20], y[::20])
    assert model.covariance_.shape == (110, 110)
    model.partial_fit(rest := np.delete(X, np.s_[::20], 0), np.delete(y, np.s_[::20]))
    full_fit = LDA().fit(X, y)
    assert_allclose(model.covariance_, full_fit.covariance_, 1e-7)
    assert_allclose(model.predict_proba(rest), full_fit.predict_proba(rest), atol=1e-7)


@parametrize_models([LDA("diagonal"), LDA("spherical"), QDA("diagonal")])
def test_a_hundred_thousand_columns(model):
    y = np.arange(40) % 2
    X = np.random.default_rng(0).normal(size=(40, 100_000)) + y[:, None]
    assert_array_equal(clone(model).fit(X, y).to_logistic().predict(X), y)
    with pytest.raises(ValueError, match="diagonal"):
        clone(model).set_params(covariance="full").fit(X, y).covariance_  # noqa: B018


@parametrize_models(MODELS)
@pytest.mark.parametrize("n_classes", [2, 3])
def test_to_logistic_refits_to_the_discriminative_optimum(model, n_classes):
    X, y = simulate_gaussian_classes(2000, 2, n_classes)
    logistic = (fitted := clone(model).fit(X, y)).to_logistic()
    assert_allclose(logistic.predict_proba(X), fitted.predict_proba(X))
    cold = clone(logistic).fit(X, y)
    assert_allclose(
        logistic.fit(X, y).predict_proba(X), cold.predict_proba(X), atol=1e-7
    )


@parametrize_models([LDA(), QDA(), QDA("diagonal")])
def test_refit_on_samples_recovers_the_model(model):
    fitted = clone(model).fit(X, y)
    refitted = clone(model).fit(*fitted.sample(200_000, random_state=0))
    error = (2 / 50_000) ** 0.5  # of a unit variance, in the smallest class
    for name in "priors_", "means_", "covariance_":
        assert_allclose(
            getattr(refitted, name),
            getattr(fitted, name),
            rtol=4 * error,
            atol=6 * error,
        )


@pytest.mark.parametrize(
    "setting",
    [
        {"covariance": "tied"},
        {"priors": [0.5, 0.5]},
        {"priors": [1, 1, -1]},
        {"priors": "equal"},
        {"shrinkage": 2},
        {"n_components": 3},
    ],
    ids=str,
)
def test_invalid_parameters(setting):
    with pytest.raises(ValueError, match=next(iter(setting))):
        LDA(**setting).fit(X, y)


@pytest.mark.parametrize(
    ("rows", "labels", "message"),
    [([[1, 2, np.nan, 4, 5]], [0], "column 2, row 0"), (X[:1], [7], r"labels \[7\]")],
)
def test_invalid_batch_leaves_the_model_unchanged(rows, labels, message):
    model = QDA().fit(X, y)
    with pytest.raises(ValueError, match=message):
        model.partial_fit(rows, labels)
    assert_array_equal(model.partial_fit(X, y).means_, QDA().fit(X, y).means_)


@pytest.mark.parametrize("shift", [0, 100, 900])
def test_the_logistic_form_of_a_redundant_column_far_from_zero(shift):
    more = np.c_[X, X[:, 0] + X[:, 1]] + shift
    model = QDA().fit(more, y)
    assert_allclose(
        model.to_logistic().predict_proba(more), model.predict_proba(more), atol=1e-4
    )


def test_shrinkage_helps_where_pixels_are_constant_in_a_class():
    X, y = load_digits(return_X_y=True)
    sklearn_model = theirs.QuadraticDiscriminantAnalysis(
        solver="eigen", shrinkage="auto"
    )
    actual_model, expected = (
        m.fit(X[::2], y[::2]).score(X[1::2], y[1::2])
        for m in (QDA(shrinkage="auto"), sklearn_model)
    )
    assert actual_model == pytest.approx(expected, abs=0.02)


def test_an_outlier_of_negligible_weight_costs_no_digits():
    far, weight = np.r_[[[1e9] * 5], X], np.r_[1e-30, np.ones(len(y))]
    assert_allclose(LDA().fit(far, np.r_[0, y], weight).coef_, LDA().fit(X, y).coef_)


def test_priors_by_label():
    assert_allclose(LDA(priors={2: 5, 0: 2, 1: 3}).fit(X, y).priors_, [0.2, 0.3, 0.5])


def test_many_more_columns_than_rows():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(30, 150)), np.arange(30) % 2
    model = fl.LinearDiscriminantAnalysis().fit(X, y)
    residuals = X - model.means_[y]
    scale = residuals.std(axis=0)
    span = np.linalg.svd(residuals / scale, full_matrices=False)[2][:28]
    gap = np.diff(model.means_, axis=0)[0] / scale
    outside = (gap - span.T @ (span @ gap)) / scale  # which decides, at the floor
    assert_allclose(1e-10 * model.coef_[0], outside, atol=1e-8)
