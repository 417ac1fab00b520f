"""Fits with L1 meet the optimality conditions, as computed in NumPy."""

import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from oracle import labels, simulate
from scipy import sparse, special, stats
from sklearn import linear_model

import fastlogit as fl


def compute_probit_gradient(eta, y):
    return (
        stats.norm.pdf(eta)
        * (special.ndtr(eta) - y)
        / special.ndtr(eta)
        / special.ndtr(-eta)
    )


# How to draw y, and the gradient of the loss in eta.
FAMILIES = {
    ("binomial", None): (labels, lambda eta, y: special.expit(eta) - y),
    ("binomial", "probit"): (labels, compute_probit_gradient),
    ("gaussian", None): (lambda rng, eta: rng.normal(eta), lambda eta, y: eta - y),
    ("poisson", None): (
        lambda rng, eta: rng.poisson(np.exp(eta)),
        lambda eta, y: np.exp(eta) - y,
    ),
    ("gamma", "log"): (
        lambda rng, eta: rng.gamma(3, np.exp(eta)),
        lambda eta, y: 1 - y / np.exp(eta),
    ),
    ("gamma", None): (
        lambda rng, eta: rng.gamma(9, 1 / (3 + np.tanh(eta))),
        lambda eta, y: y - 1 / eta,
    ),
    ("multinomial", None): (
        lambda rng, eta: labels(rng, np.outer(eta, [1, 0, -1, 2])),
        lambda eta, y: special.softmax(eta, axis=1) - (y[:, None] == np.unique(y)),
    ),
}


def compute_kkt_violation(X, y, kind, coef, intercept, l1, l2, weight=1.0, offset=0.0):
    """Return the largest KKT violation, for columns of norm 1."""
    gradient_eta = FAMILIES[kind][1](X @ coef.T + intercept + offset, y).T * weight
    centred = X - X.mean(axis=0)
    gradient = gradient_eta @ centred + l2 * coef
    violations = np.where(
        coef, gradient + l1 * np.sign(coef), np.maximum(abs(gradient) - l1, 0)
    )
    return max(
        abs(violations / np.linalg.norm(centred, axis=0)).max(),
        abs(gradient_eta.mean(axis=-1)).max(),
    )


def generate_problem(rng, n, d, kind, density=1.0):
    Z = rng.normal(size=(n, d)) + rng.normal(size=(n, 1)) / 2
    Z *= rng.random((n, d)) < density
    Z[0] += ~Z.any(axis=0)
    return Z, FAMILIES[kind][0](rng, Z[:, :3].sum(axis=1) / 2)


@given(
    seed=st.integers(0, 2**32),
    kind=st.sampled_from(list(FAMILIES)),
    l1_ratio=st.sampled_from([1, 0.5, 0.01, 0]),
    layout=st.sampled_from([np.array, np.asfortranarray, sparse.csr_array]),
    standardize=st.booleans(),
    d=st.sampled_from([1, 5, 90]),
)
def test_small_paths_are_exact(seed, kind, l1_ratio, layout, standardize, d):
    rng = np.random.default_rng(seed)
    X, y = generate_problem(rng, 70, d, kind, 0.7)
    X *= 10.0 ** rng.integers(-1, 3, d)
    weight, factors = rng.uniform(0.5, 2, 70), rng.uniform(0.5, 2, d)
    factors[0] *= d == 1
    offset = None if kind[0] == "multinomial" else rng.random(70) / 10
    options = {
        "l1_ratio": l1_ratio,
        "penalty_factor": factors,
        "standardize": standardize,
        "sample_weight": weight,
        "offset": offset,
    }
    path = fl.regularization_path(
        layout(X), y, *kind, alphas=5, alpha_min_ratio=0.02, **options
    )
    assert path.converged.all()
    scale = np.cov(X.T, aweights=weight, ddof=0).reshape(d, d).diagonal() ** (
        standardize / 2
    )
    l1, l2 = l1_ratio * factors * scale, (1 - l1_ratio) * factors * scale**2
    rows = weight, 0 if offset is None else offset
    for alpha, coef, intercept in zip(
        path.alphas, path.coef, path.intercept, strict=True
    ):
        assert (
            compute_kkt_violation(
                X, y, kind, coef, intercept, alpha * l1, alpha * l2, *rows
            )
            < 2e-4
        )
    single_fit = fl.fit_glm(layout(X), y, *kind, alpha=alpha, **options)
    assert (
        compute_kkt_violation(
            X,
            y,
            kind,
            single_fit.coef,
            single_fit.intercept,
            alpha * l1,
            alpha * l2,
            *rows,
        )
        < 2e-4
    )


@pytest.mark.parametrize(
    "kind", [("binomial", None), ("poisson", None), ("multinomial", None)]
)
@pytest.mark.parametrize(
    ("n", "d", "density", "layout"),
    [
        (400, 3000, 1, np.array),
        (400, 3000, 1, lambda X: np.asfortranarray(X, "f4")),
        (1500, 2500, 0.01, sparse.csr_array),
        (1500, 2500, 0.01, sparse.csc_array),
        (30_000, 60, 1, np.array),
    ],
)
def test_large_paths(kind, n, d, density, layout):
    X, y = generate_problem(np.random.default_rng(0), n, d, kind, density)
    X = X.astype("f4").astype(float)
    options = {"alphas": 12, "alpha_min_ratio": 0.03}
    path = fl.regularization_path(layout(X), y, *kind, **options)
    assert path.converged.all()
    assert not path.coef[0].any()
    assert path.coef[1].any()
    for alpha, coef, intercept in zip(
        path.alphas, path.coef, path.intercept, strict=True
    ):
        assert compute_kkt_violation(X, y, kind, coef, intercept, alpha, 0) < 2e-3
    single_fit = fl.fit_glm(layout(X), y, *kind, alpha=alpha, l1_ratio=1, n_threads=1)
    assert (
        compute_kkt_violation(
            X, y, kind, single_fit.coef, single_fit.intercept, alpha, 0
        )
        < 2e-3
    )
    serial = fl.regularization_path(layout(X), y, *kind, n_threads=1, **options)
    assert_array_equal(serial.coef, path.coef)


def test_the_gaussian_path_is_that_of_least_angle_regression():
    X, y = generate_problem(np.random.default_rng(1), 200, 600, ("gaussian", None))
    lambdas, _, expected = linear_model.lars_path(
        X - X.mean(0), y - y.mean(), method="lasso", max_iter=80
    )
    path = fl.regularization_path(
        X, y, "gaussian", alphas=200 * lambdas[::-1], tol=1e-6
    )
    assert_allclose(path.coef[::-1], expected.T, atol=1e-6)
    residuals = y - path.intercept[:, None] - path.coef @ X.T
    assert_allclose(path.deviance, (residuals**2).sum(axis=1), rtol=1e-9)


@pytest.mark.filterwarnings("ignore:'C' was deprecated")
def test_the_multinomial_is_that_of_scikit_learn():
    X, y = simulate(300, 8, 3)
    expected = linear_model.LogisticRegression(
        C=0.1, l1_ratio=0.8, solver="saga", tol=1e-12, max_iter=9999, random_state=0
    )
    model = fl.LogisticRegression(C=0.1, l1_ratio=0.8).fit(X, y)
    assert_allclose(model.coef_, expected.fit(X, y).coef_, atol=1e-7)
    assert_array_equal(model.coef_ == 0, expected.coef_ == 0)
    assert_allclose(model.intercept_, expected.intercept_, atol=1e-7)


def test_collinear_columns_and_a_huge_value():
    rng = np.random.default_rng(2)
    year = rng.uniform(1990, 2020, 5000)
    X = np.c_[
        year, year**2, year**3, 1.7e9 + rng.normal(size=5000), rng.normal(size=5000)
    ]
    y = labels(rng, ((year - 2005) / 9) ** 2 - 1 + X[:, -1])
    X[np.argmax(y), -1] = 1e9
    unpenalized = fl.fit_glm(X, y, tol=1e-6)
    lasso = fl.fit_glm(X, y, alpha=1e-9, l1_ratio=1)
    assert lasso.converged
    values = [
        fl.kernels.log_likelihood(X, y, f.coef, f.intercept)
        for f in (lasso, unpenalized)
    ]
    assert_allclose(*values, rtol=1e-8)


def test_a_small_penalty_on_wide_skewed_columns():
    X = np.exp(3 * np.random.default_rng(1).normal(size=(200, 1000)))
    y = X[:, :9].sum(axis=1) > X[:, 9:18].sum(axis=1)
    fit = fl.fit_glm(X, y, alpha=0.01, l1_ratio=1)
    assert fit.converged
    gradient = X.T @ (special.expit(X @ fit.coef + fit.intercept) - y) / 0.01
    assert abs(gradient).max() < 1.01
    assert_allclose(
        gradient[fit.coef != 0], -np.sign(fit.coef[fit.coef != 0]), atol=0.01
    )


def test_the_grid_ends_at_a_negligible_ridge_in_any_units_of_y():
    X = simulate()[0]
    path = fl.regularization_path(X, 1e5 * X[:, 0], "gaussian", l1_ratio=0.5)
    assert_allclose(path.coef[-1, 0], 1e5, rtol=0.01)


def test_unpenalised_columns_are_diagnosed():
    X, y = simulate(200, 4)
    model = fl.LogisticRegression(l1_ratio=1, penalty_factor=[0, 0, 1, 1])
    with pytest.warns(fl.CollinearityWarning, match="column 1"):
        model.fit(X[:, [0, 0, 2, 3]], y)
    assert model.coef_[0, 1] == 0
    X[:, 1] = y * (np.arange(200) < 20)
    with pytest.warns(fl.SeparationWarning, match="column 1"):
        model.fit(X, y)


def test_a_warm_start_and_a_basis():
    X, y = simulate(3000, 30)
    model = fl.LogisticRegression(
        20, l1_ratio=1, basis=fl.Polynomial(2), warm_start=True
    )
    first = model.fit(X, y).coef_.copy()
    assert (
        compute_kkt_violation(
            fl.Polynomial(2)(X),
            y,
            ("binomial", None),
            first[0],
            model.intercept_,
            20,
            0,
        )
        < 1e-3
    )
    assert_allclose(model.fit(X, y).coef_, first, atol=1e-4)


def test_the_grid_reaches_columns_in_small_units():
    X, y = simulate(2000, 4)
    X *= [1e5, 1, 1, 1]
    for l1_ratio in 0, 1:
        path = fl.regularization_path(X, y, l1_ratio=l1_ratio)
        assert_allclose(path.coef[-1], fl.fit_glm(X, y).coef, rtol=0.05)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"alphas": [1, -1]}, "alphas must be"),
        ({"alphas": [np.nan]}, "alphas must be"),
        ({"alphas": 0.5}, "alphas must be"),
        ({"alphas": 10**9}, "limit"),
        ({"alpha_min_ratio": 2}, "alpha_min_ratio"),
        ({"l1_ratio": 1.5}, "l1_ratio"),
        ({"X": [[1.0], [np.nan]], "y": [0, 1], "l1_ratio": 0}, "NaN.* row 1"),
        (
            {"X": [[1.0], [np.nan]], "y": [0, 1], "l1_ratio": 0, "alphas": [1]},
            "NaN.* row 1",
        ),
        ({"X": [[1.0], [np.inf]], "y": [0, 1]}, "infinity.* row 1"),
    ],
)
def test_bad_input(options, message):
    with pytest.raises(ValueError, match=message):
        fl.regularization_path(**dict(zip("Xy", simulate(), strict=True)) | options)


def test_a_hundred_classes_on_a_small_sketch():
    X = sparse.random_array((10_000, 2), density=0.5, rng=7).tocsr()
    rng = np.random.default_rng([7, 1])
    eta = X @ (rng.standard_normal((2, 100)) * (rng.random((2, 1)) < 1))
    y = ((eta - eta.mean(axis=0)) / eta.std() + rng.gumbel(size=eta.shape)).argmax(1)
    y[:500] = np.arange(500) % 100

    def compute_objective(tol):
        model = fl.LogisticRegression(25, l1_ratio=1, tol=tol).fit(X, y)
        log_p = model.predict_log_proba(X)[np.arange(len(y)), y]
        return 25 * np.abs(model.coef_).sum() - log_p.sum()

    assert compute_objective(1e-3) <= compute_objective(1e-6) * (1 + 5e-9)


def test_a_lasso_that_keeps_most_columns_does_not_copy_them():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(40_000, 600))
    y = labels(rng, X[:, :280] @ rng.choice([-0.1, 0.1], 280))
    tracemalloc.start()
    fit = fl.fit_glm(X, y, alpha=300, l1_ratio=1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.nbytes / 4
    assert (
        compute_kkt_violation(X, y, ("binomial", None), fit.coef, fit.intercept, 300, 0)
        < 2e-3
    )


@pytest.mark.parametrize("density", [1, 0.03])
def test_a_lasso_with_many_classes(density):
    rng, kind = np.random.default_rng(1), ("multinomial", None)
    X = rng.normal(size=(20_000, 20)) * (rng.random((20_000, 20)) < density)
    y = labels(rng, X @ rng.normal(0, 0.3, (20, 30)))
    matrix = X if density == 1 else sparse.csr_array(X)
    fit = fl.fit_glm(matrix, y, *kind, alpha=5, l1_ratio=1)
    assert compute_kkt_violation(X, y, kind, fit.coef, fit.intercept, 5, 0) < 2e-3


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("distance", [1e-6, 1e-5, 1e-4])
@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_a_wide_lasso_chooses_between_near_duplicates(family, distance, layout):
    """Coordinate descent would leave weight on both of a pair."""
    rng = np.random.default_rng(6)
    X = rng.normal(size=(1000, 400)).repeat(2, 1)
    X += distance * rng.normal(size=X.shape)
    X *= (rng.random((1000, 400)) < 0.2).repeat(2, 1) * rng.choice([-1, 1], 800)
    y = rng.poisson(np.exp(X[:, :60:2] @ rng.normal(size=30) / 3))
    alpha = 0.03 * abs((y - y.mean()) @ X).max()
    fit = fl.fit_glm(layout(X), y, family, alpha=alpha, l1_ratio=1)
    eta = X @ fit.coef + fit.intercept
    abs_gradients = abs(FAMILIES[family, None][1](eta, y) @ X).reshape(-1, 2)
    is_nonzero = fit.coef.reshape(-1, 2) != 0
    assert is_nonzero.sum() > 100
    assert (
        is_nonzero.all(axis=1) & (np.ptp(abs_gradients, axis=1) > distance)
    ).sum() == 0
    assert (
        compute_kkt_violation(X, y, (family, None), fit.coef, fit.intercept, alpha, 0)
        < 1e-2
    )
