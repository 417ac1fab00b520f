"""Each of many models is the one that statsmodels, or a single fit, gives."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from oracle import simulate
from scipy import sparse
from scipy.stats import chi2

import fastlogit as fl

FAMILIES_AND_LINKS = [
    *(("binomial", link) for link in (None, "probit", "cloglog")),
    *((name, None) for name in ("quasipoisson", "poisson", "gaussian", "gamma")),
    ("gamma", "log"),
    ("gaussian", "log"),
]


@given(
    seed=st.integers(0, 2**32),
    kind=st.sampled_from(FAMILIES_AND_LINKS),
    d=st.integers(1, 9),
    layout=st.sampled_from([np.array, pd.DataFrame, sparse.csr_array]),
    weighted=st.booleans(),
    alpha=st.sampled_from([0, 0, 2]),
)
def test_groups(seed, kind, d, layout, weighted, alpha):
    rng, n = np.random.default_rng(seed), 900
    X, groups = (
        rng.normal(size=(n, d)),
        rng.choice(["b", "c", "a"], n, p=[0.5, 0.3, 0.2]),
    )
    y = 1 + rng.poisson(np.exp(X[:, 0] / 4))
    y, X = (
        y > 1 if kind[0] == "binomial" else y,
        (X + 40) * 10.0 ** rng.integers(-2, 4, d),
    )
    weight, offset = (
        (rng.integers(3, size=n), rng.random(n) / 50) if weighted else (None, None)
    )
    fits = fl.fit_many(
        layout(X),
        y,
        *kind,
        groups=groups,
        alpha=alpha,
        sample_weight=weight,
        weight_type="frequency",
        offset=offset,
    )
    assert fits.groups.tolist() == ["a", "b", "c"]
    assert fits.converged.all()
    for k, label in enumerate(fits.groups):
        rows = groups == label
        vectors = (weight[rows], offset[rows]) if weighted else ()
        single_fit = fl.GLM(
            *kind, alpha=alpha, weight_type="frequency", backend="numba"
        ).fit(X[rows], y[rows], *vectors)
        assert_allclose(
            [fits.intercept[k], *fits.coef[k]], single_fit.params_, rtol=2e-5
        )
        assert_allclose(
            fits.std_err[k], np.nan if alpha else single_fit.std_err_, rtol=1e-6
        )


def test_degenerate_groups_do_not_affect_the_others():
    X, y = simulate(6000, 3)
    groups, weight = np.arange(6000) % 60, np.ones(6000)
    clean = fl.fit_many(X, y, groups=groups)
    y[groups == 1], y[groups == 2] = X[groups == 1, 0] > 0, 1
    X[groups == 3, 2], weight[groups == 4] = 7, 0
    fits = fl.fit_many(X, y, groups=groups, sample_weight=weight)
    assert fits.status[1:5].tolist() == [
        "separated",
        "degenerate",
        "converged",
        "degenerate",
    ]
    assert fits.aliased[3].tolist() == [False, False, True]
    assert np.isnan([*fits.std_err[1], *fits.coef[2], fits.std_err[3, 3]]).all()
    assert_allclose(fits.coef[5:], clean.coef[5:], rtol=1e-9)
    assert_array_equal(
        fl.fit_many(X, y, groups=groups, sample_weight=weight, n_threads=1).coef,
        fits.coef,
    )


def test_a_column_that_is_constant_in_a_group():
    X, y = simulate(90, 3)
    X[:, 1] = groups = np.arange(90) % 3
    fits = fl.fit_many(X, y, "gaussian", groups=groups)
    expected = sm.OLS(y[2::3], sm.add_constant(X[2::3, ::2])).fit()
    assert fits.aliased.tolist() == [[False, True, False]] * 3
    assert_allclose(fits.std_err[2], np.insert(expected.bse, 2, np.nan))
    assert_allclose(
        [fits.intercept[2], *fits.coef[2]], np.insert(expected.params, 2, 0)
    )


def test_response_columns():
    X, y = simulate(200, 3)
    Y = pd.DataFrame({"first": y, "none": 0, "second": np.roll(y, 1)})
    fits = fl.fit_many(X, Y)
    assert fits.groups.tolist() == list(Y)
    assert fits.converged.tolist() == [True, False, True]
    expected = sm.Logit(Y["second"].to_numpy(), sm.add_constant(X)).fit(disp=0)
    assert_allclose([fits.intercept[2], *fits.coef[2]], expected.params, rtol=1e-7)
    assert_allclose(fits.std_err[2], expected.bse, rtol=1e-6)


@pytest.mark.parametrize(
    "layout", [np.int8, np.asfortranarray, sparse.csr_array, pd.DataFrame]
)
@pytest.mark.parametrize(
    ("family", "reference_model"),
    [("binomial", sm.Logit), ("gaussian", sm.OLS), ("poisson", sm.Poisson)],
)
def test_scan(layout, family, reference_model):
    X, y = simulate(501, 4)
    X[:, 3] = X[:, 0] > 0
    genes = np.random.default_rng(0).binomial(2, 0.3, (501, 9))
    genes[:, 1], genes[:, 2], genes[:, 3] = 1, X[:, 3], (y == 0) * (np.arange(501) < 20)
    result = fl.scan(np.c_[X, X[:, 1]], y, layout(genes), family)
    assert result.status[1:4].tolist() == [
        "aliased",
        "aliased",
        "converged" if family == "gaussian" else "separated",
    ]
    assert np.isnan(result.p_value[1:3]).all()
    if family == "binomial":  # the separated rows are fitted perfectly
        fits = (
            reference_model(y[r], sm.add_constant(X[r])).fit(disp=0)
            for r in (genes[:, 3] == 0, slice(None))
        )
        assert_allclose(
            result.p_value[3],
            chi2.sf(2 * (next(fits).llf - next(fits).llf), 1),
            rtol=1e-5,
        )
    for k in 0, 8:
        expected = reference_model(y, np.c_[np.ones(501), X, genes[:, k]]).fit(disp=0)
        actual = [result.effect[k], result.std_err[k], result.p_value[k]]
        assert_allclose(
            actual,
            [expected.params[-1], expected.bse[-1], expected.pvalues[-1]],
            rtol=1e-6,
        )


X, y = simulate(100, 3)
X_WITH_NAN = np.where(np.arange(300).reshape(100, 3) == 23, np.nan, X)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: fl.fit_many(X, y), "give groups"),
        (lambda: fl.fit_many(X, y, groups=y[1:]), "groups has 99 rows"),
        (
            lambda: fl.fit_many(X_WITH_NAN, y, groups=np.arange(100) % 2),
            "NaN.* column 2, row 7",
        ),
        (lambda: fl.fit_many(X, np.c_[y, 2 * y]), "from 0 to 1.* of column 1"),
        (lambda: fl.fit_many(X, y, "multinomial", groups=y), "family must be"),
        (
            lambda: fl.scan(X, y, X_WITH_NAN),
            "candidates contains NaN.* column 2, row 7",
        ),
        (lambda: fl.scan(X, y, X[1:]), "candidates has 99 rows"),
        (lambda: fl.scan(X, X[:, 0] > 0, X), "X alone has no estimate.*separates"),
        (lambda: fl.scan(X, 2 * X[:, 0], X, "gaussian"), "fits y exactly"),
        (lambda: fl.scan(X, y, 1e200 * X), r"candidates contains .*e\+199"),
    ],
)
def test_invalid_input(call, message):
    with pytest.raises(ValueError, match=message):
        call()
