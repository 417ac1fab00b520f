"""A fit on a basis is the fit on its explicit terms."""

import math
import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from oracle import simulate
from scipy import sparse, special
from sklearn.preprocessing import PolynomialFeatures

import fastlogit as fl

LAYOUTS = [
    np.array,
    np.asfortranarray,
    pd.DataFrame,
    sparse.csr_array,
    lambda X: X.astype("f4"),
]


@given(
    d=st.integers(1, 6),
    degree=st.integers(1, 4),
    interactions=st.booleans(),
    layout=st.sampled_from(LAYOUTS),
    n=st.sampled_from([7, 301, 9000]),
)
def test_polynomials(d, degree, interactions, layout, n):
    X = np.random.default_rng(d).integers(-8, 9, (n, d)) / 4
    y = np.sin(X).sum(axis=1)
    terms = PolynomialFeatures(degree, include_bias=False).fit_transform(X)
    if not interactions:
        terms = np.hstack([X**p for p in range(1, degree + 1)])
    actual = fl.GLM(alpha=1, basis=fl.Polynomial(degree, interactions), tol=1e-7).fit(
        layout(X), y
    )
    expected = fl.GLM(alpha=1, tol=1e-7).fit(terms, y)
    assert_allclose(actual.coef_, expected.coef_, atol=1e-6)
    assert_allclose(actual.predict(layout(X)), expected.predict(terms), atol=1e-5)


@pytest.mark.parametrize(
    ("centre", "width", "degree"),
    [(2005, 15, 3), (2005, 15, 6), (1.7e9, 4e4, 3), (5e4, 4e4, 5)],
)
def test_raw_columns_stay_accurate(centre, width, degree):
    t = np.linspace(-1, 1, 400)
    y, X = np.sin(3 * t) + np.cos(50 * t) / 10, (centre + width * t)[:, None]
    model = fl.GLM(basis=fl.Polynomial(degree)).fit(X, y)
    assert_allclose(
        model.predict(X), np.polyval(np.polyfit(t, y, degree), t), atol=1e-7
    )


def write_terms(x, out):
    out[0], out[1], out[2] = math.sin(x[0]), x[0] * x[1], x[1] > 0


@pytest.mark.parametrize(
    "function",
    [
        write_terms,
        lambda x: (math.sin(x[0]), x[0] * x[1], x[1] > 0),
        lambda x: np.array([np.sin(x[0]), x.prod(), x[1] > 0]),
    ],
)
def test_a_users_function(function):
    X, y = simulate(30_000, 2, 3)
    terms = np.c_[np.sin(X[:, 0]), X.prod(axis=1), X[:, 1] > 0]
    expected = fl.LogisticRegression(0, cov_type="HC1", tol=1e-7).fit(terms, y)
    basis = fl.Basis(function, 3, names=["wave", "product", "sign"])
    for layout in LAYOUTS[:4]:
        model = fl.LogisticRegression(0, basis=basis, cov_type="HC1", tol=1e-7).fit(
            layout(X), y
        )
        assert_allclose(model.params_, expected.params_, atol=1e-7)
        assert_allclose(model.std_err_, expected.std_err_, rtol=1e-6)
    assert "product" in str(model.summary())
    assert_allclose(
        pickle.loads(pickle.dumps(model)).predict_proba(X),
        expected.predict_proba(terms),
        1e-6,
    )


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (
            lambda x: (special.zeta(x[0]), 1.0),
            "Numba cannot compile the basis function",
        ),
        (lambda x: (x[0], x[1], x[2]), "gave 3 terms, but n_terms is 2"),
        (lambda x: (x[0], x[9]), "failed on a row of 4 columns.*IndexError"),
        (
            lambda x: (x[0], np.log(x[1])),
            "term 'term 1' of the basis is not finite in row 0",
        ),
        ("x ** 2", "must be a function"),
    ],
)
def test_an_invalid_function(function, message):
    with pytest.raises(ValueError, match=message):
        fl.LogisticRegression(basis=fl.Basis(function, 2)).fit(*simulate())


def test_the_terms_are_never_materialised():
    X, y = simulate(40_000, 20)
    model = fl.LogisticRegression(basis=fl.Polynomial(2))
    tracemalloc.start()
    model.fit(X, y).predict(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 40_000 * 230 * 8 / 10
