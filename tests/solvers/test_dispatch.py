"""Default fits of ill-conditioned data are within `tol` of the optimum."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from optimality import assert_optimal, build_problem, fit_problem
from oracle import distance, labels, parameters, simulate
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning

import fastlogit as fl


def generate_unix_times(rng, X, eta):
    y = labels(rng, eta)
    X[:, 0], X[:, 1], X[:, 2] = 1.7e9 + 20 * X[:, 0], 1e-12 * X[:, 1], 1e15 * X[:, 2]
    return X, y


def generate_rare_events(rng, X, eta):
    return X, labels(rng, eta - np.log(len(X) / 40))


def generate_rare_dummies(rng, X, eta):
    y = labels(rng, eta)
    for j, count in enumerate([4, 12, 40]):
        rows = rng.choice(len(X), count, replace=False)
        X[:, j] = 0
        X[rows, j], y[rows] = 1, np.arange(count) % 4 == 0
    return X, y


def generate_rare_reference_level(rng, X, eta):
    """No column is rare, but the sum of the dummies is 1 in all but six rows."""
    y = labels(rng, eta)
    X[:, :3] = np.eye(3)[rng.integers(3, size=len(X))]
    rows = rng.choice(len(X), 6, replace=False)
    X[rows, :3], y[rows] = 0, [0, 0, 0, 0, 0, 1]
    return X, y


def generate_heavy_tails(rng, X, eta):
    X[:, 0], X[:, 1] = rng.standard_cauchy(len(X)), rng.lognormal(0, 3, len(X))
    return X, labels(rng, eta + 0.3 * X[:, 0] + 0.01 * X[:, 1])


def generate_fitted_sentinel(rng, X, eta):
    y = labels(rng, eta + 2 * X[:, 0])
    X[5, 0], y[5] = 1e30, 1
    return X, y


def generate_misfitted_sentinel(rng, X, eta):
    y = labels(rng, eta + 2 * X[:, 0])
    X[5, 0], y[5] = 999_999_999, 0
    return X, y


def generate_sorted_by_label(rng, X, eta):
    y = labels(rng, eta)
    order = np.lexsort([X[:, 0], y])
    return X[order], y[order]


def generate_nearly_collinear(rng, X, eta):
    X[:, 1] = X[:, 0] + 1e-5 * X[:, 1]
    return X, labels(rng, eta)


def generate_nearly_separated(rng, X, eta):
    return X, labels(rng, 15 * eta)


def generate_rare_class(rng, X, eta):
    scores = np.column_stack([0 * eta, eta, X[:, 0], X[:, 1] - np.log(len(X) / 60)])
    return X, labels(rng, scores)


GENERATORS = [
    generate_unix_times,
    generate_rare_events,
    generate_rare_dummies,
    generate_rare_reference_level,
    generate_heavy_tails,
    generate_fitted_sentinel,
    generate_misfitted_sentinel,
    generate_sorted_by_label,
    generate_nearly_collinear,
    generate_nearly_separated,
    generate_rare_class,
]


@pytest.mark.parametrize("alpha", [0, 1])
@pytest.mark.parametrize("n", [1500, 120_000])
@pytest.mark.parametrize("generate", GENERATORS)
def test_ill_conditioned_data(generate, n, alpha):
    rng = np.random.default_rng(n)
    X = rng.normal(size=(n, 8))
    X, y = generate(rng, X, X @ np.linspace(0.1, 0.6, 8))
    model = fl.LogisticRegression(alpha).fit(X, y)
    assert model.converged_
    assert distance(model, X, y) < 1e-3


@given(
    seed=st.integers(0, 9999),
    n=st.sampled_from([400, 3000, 30_000]),
    d=st.integers(1, 25),
    n_classes=st.sampled_from([2, 2, 3, 5]),
    alpha=st.sampled_from([1e-3, 1, 1e4]),
    fit_intercept=st.booleans(),
    mean_weight=st.sampled_from([1e-9, 1, 50]),
)
def test_any_units_weights_and_offsets(
    seed, n, d, n_classes, alpha, fit_intercept, mean_weight
):
    rng = np.random.default_rng(seed)
    X, y = simulate(n, d, n_classes, seed)
    X = (X + rng.normal(size=d) * 10) * 10 ** rng.uniform(-6, 6, d)
    weight = mean_weight * rng.exponential(size=n) * (rng.random(n) < 0.9)
    offset = rng.normal(size=n if n_classes == 2 else (n, n_classes))
    model = fl.LogisticRegression(alpha * mean_weight, fit_intercept=fit_intercept)
    model.fit(X, y, weight, offset)
    assert distance(model, X, y, weight, offset) < 1e-3 * min(mean_weight, 1) ** 0.5


@pytest.mark.parametrize("tol", [1e-1, 1e-6, 1e-9, 0])
@pytest.mark.parametrize("solver", ["auto", "irls"])
def test_tol_bounds_the_distance(solver, tol):
    X, y = simulate(100_000, 12)
    model = fl.LogisticRegression(tol=tol, solver=solver).fit(X, y)
    assert distance(model, X, y) < max(tol, 1e-11)


@pytest.mark.parametrize(("n", "d", "n_classes"), [(60, 1500, 2), (300, 120, 12)])
def test_more_parameters_than_rows(n, d, n_classes):
    X, y = simulate(n, d, n_classes)
    X = (X + 3) * np.geomspace(0.1, 10, d)
    assert distance(fl.LogisticRegression().fit(X, y), X, y) < 1e-3


def test_very_wide_data_needs_no_square_matrix():
    X, y = simulate(40, 200_000)
    model = fl.LogisticRegression().fit(X, y)
    residual = y - model.predict_proba(X)[:, 1]
    assert_allclose(model.coef_[0], residual @ X, atol=1e-5)


@pytest.mark.parametrize("n", [500, 100_000])
def test_a_cubic_in_the_year_fits_as_its_centred_form(n):
    rng = np.random.default_rng(0)
    t = rng.integers(-15, 16, n).astype(float)[:, None]
    y = labels(rng, (t**3 / 2000 - t / 10)[:, 0])
    uncentred, centred = (t + 2005) ** [1, 2, 3], t ** [1, 2, 3]
    scores = [
        fl.LogisticRegression(0).fit(X, y).decision_function(X)
        for X in (uncentred, centred)
    ]
    assert_allclose(*scores, atol=1e-5)


@pytest.mark.parametrize("backend", ["numba", "reference"])
@pytest.mark.parametrize(("n", "n_classes"), [(200, 2), (200, 3), (30_000, 2)])
def test_backends_give_the_same_fit(backend, n, n_classes):
    X, y = simulate(n, 3, n_classes)
    model, other = (
        fl.LogisticRegression(backend=b).fit(X, y) for b in ("cython", backend)
    )
    assert_allclose(parameters(other), parameters(model), atol=1e-7)
    assert_allclose(other.predict_proba(X[:50]), model.predict_proba(X[:50]), atol=1e-7)


@pytest.mark.parametrize("n", [1000, 200_000])
def test_a_start_with_zero_hessian_weights_in_a_rare_column(n):
    X, y = simulate(n, 2)
    X[:, 0] = 0
    X[:20, 0], y[:20] = 1e7, 0
    model = fl.LogisticRegression(warm_start=True).fit(X / [1e4, 1], y).fit(X, y)
    assert model.predict_proba(X[:1])[0, 1] < 1e-10
    assert distance(model, X, y) < 1e-3


@pytest.mark.parametrize("layout", [np.asarray, np.asfortranarray, sparse.csr_array])
@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("log10_range", [0, 1, 6])
def test_a_ridge_in_the_span_of_the_rows(layout, n_classes, log10_range):
    """Some rows are copies, some have no weight, and the penalties differ."""
    X, y = simulate(40, 200, n_classes)
    rng = np.random.default_rng(0)
    X = (X + 3) * 10 ** rng.uniform(-log10_range, log10_range, 200)
    X[:5], weight = X[5:10], rng.integers(0, 3, 40)
    model = fl.LogisticRegression(penalty_factor=rng.uniform(0.5, 2, 200))
    assert distance(model.fit(layout(X), y, weight), X, y, weight) < 2e-3


@pytest.mark.parametrize("d", [40, 120])
@pytest.mark.parametrize(("unit", "shift"), [(1e4, 0), (1e5, 0), (1, 1e4), (1e7, 0)])
@pytest.mark.parametrize("alpha", [1e-3, 1, 30])
def test_a_weak_ridge_on_more_columns_than_rows(d, unit, shift, alpha):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(20, d)) * unit + shift, rng.normal(size=20)
    U, singular_values, V = np.linalg.svd(X, full_matrices=False)
    expected = V.T @ (singular_values / (singular_values**2 + alpha) * (y @ U))
    coef = fl.GLM(alpha=alpha, fit_intercept=False).fit(X, y).coef_
    assert np.linalg.norm(coef - expected) < 1e-3 * np.linalg.norm(expected)


@pytest.mark.parametrize(
    ("n", "d", "n_classes", "size"),
    [
        (320, 150, 2, 1e14),
        (320, 150, 2, 1e20),
        (60, 400, 2, 1e20),
        (5000, 40, 10, 1e14),
    ],
)
def test_a_huge_value_in_a_row_that_is_fitted_perfectly(n, d, n_classes, size):
    """The optimum is that of the other rows."""
    X, y = simulate(n, d, n_classes)
    without_outliers = fl.LogisticRegression(tol=1e-7).fit(X[1:], y[1:])
    X[0, 3] = size
    y[0] = without_outliers.predict(X[:1])[0]
    assert distance(fl.LogisticRegression().fit(X, y), X[1:], y[1:]) < 2e-3


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
def test_an_unconverged_fit_names_the_columns_with_huge_values(layout):
    X, y = simulate(500, 4, 5)
    with pytest.warns(ConvergenceWarning, match=r"max_iter\.$"):
        fl.LogisticRegression(max_iter=1).fit(layout(X), y)
    X[0, 2] = 1e18
    with pytest.warns(ConvergenceWarning, match="values in column 2 are over"):
        fl.LogisticRegression(max_iter=1).fit(layout(X), y)


@pytest.mark.parametrize(("n", "d", "n_huge"), [(100, 400, 1), (1000, 4, 2)])
@pytest.mark.parametrize("seed", range(24, 32))
def test_several_rows_with_huge_values(n, d, n_huge, seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, d))
    y = 1 * (X[:, 0] + X[:, 1] > rng.logistic(size=n))
    X[:5, :n_huge], y[:5] = 1e20, 1
    assert distance(fl.LogisticRegression().fit(X, y), X[5:], y[5:]) < 2e-3


def generate_shared_sentinels(n, d, sentinel, fraction=0.04):
    """Return X and y, with `sentinel` in three columns of a `fraction` of rows."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, d))
    y = 1 * (2 * X[:, 0] - X[:, 1] > rng.logistic(size=n))
    X[: int(fraction * n), :3] = sentinel
    return X, y


@pytest.mark.parametrize(
    ("sentinel", "fraction"), [(999_999, 0.04), (999_999_999, 0.04), (99_999_999, 0.7)]
)
@pytest.mark.parametrize("l1_ratio", [0, 1])
@pytest.mark.parametrize("layout", [np.array, sparse.csr_array])
@pytest.mark.parametrize(("n", "d"), [(2000, 8), (100, 320)])
def test_a_sentinel_in_several_columns(n, d, layout, l1_ratio, sentinel, fraction):
    """It constrains their coefficients' sum to 0, as a far smaller sentinel does."""
    options = {"alpha": n**0.5 / 2, "l1_ratio": l1_ratio}
    expected = fl.fit_glm(
        *generate_shared_sentinels(n, d, 3000, fraction), tol=1e-6, **options
    )
    X, y = generate_shared_sentinels(n, d, sentinel, fraction)
    fit = fl.fit_glm(layout(X), y, **options)
    assert fit.converged
    assert np.abs(fit.coef - expected.coef).max() < 5e-3


def generate_sparse_sentinels(pattern, sentinel):
    """Return X, y and the weights, with `sentinel` in the first three columns."""
    rng = np.random.default_rng(5 if pattern == "either" else 3)
    X, weight = rng.normal(size=(400, 600)) * (rng.random((400, 600)) < 0.01), None
    y = 1 * (4 * X[:, 0] - 3 * X[:, 1] + X[:, 5] > rng.logistic(size=400))
    if pattern == "either":
        X[:16, 0] = X[:8, 1] = X[8:16, 2] = sentinel
    else:
        X[:16, :3] = (
            sentinel,
            sentinel,
            sentinel / 10 if pattern == "two sentinels" else sentinel,
        )
    if pattern == "varying":
        X[:16, :3] *= np.linspace(1, 2, 16)[:, None]
    if pattern == "unshared rows":
        X[20, 0] = X[21, 1] = X[22, 2] = sentinel
    if pattern == "no weight":
        X[30, 0], X[31, 1], X[32, 2], weight = 1e9, 2e9, 3e9, np.arange(400) // 10 != 3
    return X, y, weight


@pytest.mark.parametrize("l1_ratio", [0, 1])
@pytest.mark.parametrize("layout", [np.array, sparse.csr_array])
@pytest.mark.parametrize(
    "pattern", ["two sentinels", "varying", "unshared rows", "either", "no weight"]
)
def test_sentinels_in_columns_that_are_otherwise_nearly_empty(
    pattern, layout, l1_ratio
):
    X, y, weight = generate_sparse_sentinels(pattern, 5000)
    options = {"alpha": 0.3, "l1_ratio": l1_ratio, "sample_weight": weight}
    expected = fl.fit_glm(X, y, tol=1e-6, solver="irls", **options)
    fit = fl.fit_glm(
        layout(generate_sparse_sentinels(pattern, 999_999)[0]), y, **options
    )
    assert fit.converged
    assert np.abs(fit.coef - expected.coef)[:3].max() < 5e-3


def test_sentinels_in_a_frame_with_categories():
    fits = []
    for sentinel in 5000, 999_999:
        X, y, _ = generate_sparse_sentinels("unshared rows", sentinel)
        frame = pd.DataFrame(X).add_prefix("x").assign(kind=list("abcd") * 100)
        fits.append(fl.fit_glm(frame, y, alpha=0.3, l1_ratio=1))
    assert fits[1].converged
    assert np.abs(fits[1].coef - fits[0].coef)[:3].max() < 5e-3


@pytest.mark.parametrize("size", [1e18, 1e20, 1e30])
def test_a_lasso_converges_despite_huge_terms_that_cancel(size):
    X, y = generate_shared_sentinels(1000, 4, 0)
    X[:4, :2], y[:4] = [size, size / 4], 1
    fit, without_outliers = (
        fl.fit_glm(X[k:], y[k:], alpha=1, l1_ratio=1) for k in (0, 4)
    )
    assert fit.converged
    assert np.abs(fit.coef - without_outliers.coef).max() < 2e-3


def test_a_lasso_warns_if_rounding_hides_columns():
    X, y = generate_shared_sentinels(2000, 8, 1e16)
    y[::3] = 1
    with pytest.warns(ConvergenceWarning, match="are over a million times"):
        fl.LogisticRegression(20, l1_ratio=1).fit(X, y)


def test_a_multinomial_lasso_resolves_columns_beside_a_sentinel_of_1e11():
    X, y = generate_shared_sentinels(2000, 8, 1e11)
    y[::3] = 2
    problem = build_problem(X, y, "multinomial", 20, 1)
    assert_optimal(problem, fit_problem(problem))


@pytest.mark.parametrize(("level", "jitter"), [(1, 1e-7), (1e4, 1e-12)])
def test_jittered_dummies_are_not_reported_as_huge_values(level, jitter):
    rng, (X, y) = np.random.default_rng(0), generate_shared_sentinels(300, 4, 0)
    X[:, 2:] = level * (1 + (X[:, 2:] > 0)) + jitter * rng.normal(size=(300, 2))
    with pytest.warns(ConvergenceWarning) as records:
        fl.LogisticRegression(max_iter=1).fit(X, y)
    assert "million" not in str(records[0].message)
