"""A user's family gives the answers of a built-in one, or of statsmodels."""

import pickle
from math import atan, exp, lgamma, log, pi

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import special

import fastlogit as fl

rng = np.random.default_rng(0)
X = rng.normal(size=(400, 3))
MEAN = np.exp(0.5 + X @ [0.4, -0.3, 0])
COUNTS, WEIGHT, OFFSET = (
    rng.poisson(MEAN),
    rng.integers(3, size=400),
    rng.random(400) / 5,
)
POISSON = fl.Family(
    exp, exp, log_partition=exp, log_base=lambda y: -lgamma(y + 1), y_range=(0, np.inf)
)
ADDITIVE = fl.Family(lambda e: e, lambda e: 1.0, distribution="poisson")
STATISTICS = [
    "params_",
    "std_err_",
    "p_values_",
    "loglik_",
    "deviance_",
    "null_deviance_",
    "aic_",
    "dispersion_",
]


@pytest.mark.parametrize(
    ("family", "builtin_arguments", "y"),
    [
        (POISSON, ["poisson"], COUNTS),
        (
            fl.Family(exp, exp, distribution="poisson", quasi=True),
            ["quasipoisson"],
            COUNTS,
        ),
        (
            fl.Family(lambda e: 1 / e, lambda e: -1 / e**2, distribution="gamma"),
            ["gamma"],
            1e4 * rng.gamma(9, MEAN),
        ),
        (
            fl.Family(lambda e: e, lambda e: 1, distribution="gaussian"),
            ["gaussian"],
            1e6 * COUNTS,
        ),
    ],
)
@pytest.mark.parametrize("cov_type", ["model", "HC3"])
def test_against_a_built_in(family, builtin_arguments, y, cov_type):
    offset = None if builtin_arguments == ["gamma"] else OFFSET
    actual, expected = (
        fl.GLM(*f, cov_type=cov_type, weight_type="frequency").fit(X, y, WEIGHT, offset)
        for f in ([family], builtin_arguments)
    )
    for name in STATISTICS:
        assert_allclose(
            getattr(actual, name), getattr(expected, name), rtol=2e-6, err_msg=name
        )
    for method, arguments in (
        ("predict_interval", [X]),
        ("residuals", [X, y]),
        ("score", [X, y]),
    ):
        results = (
            getattr(m, method)(*arguments, offset=offset) for m in (actual, expected)
        )
        assert_allclose(*results, rtol=1e-6, atol=1e-7)
    assert "custom family" in str(actual.summary())


def test_a_custom_link():
    cauchit = fl.Family(
        lambda e: 0.5 + atan(e) / pi,
        lambda e: 1 / pi / (1 + e * e),
        distribution="binomial",
    )
    actual = fl.GLM(cauchit).fit(X, COUNTS > 1)
    family = sm.families.Binomial(sm.families.links.Cauchy())
    expected = sm.GLM(1.0 * (COUNTS > 1), sm.add_constant(X), family).fit(tol=1e-13)
    assert_allclose(
        [actual.params_, actual.std_err_], [expected.params, expected.bse], rtol=1e-5
    )


def test_penalties_large_data_and_pickles():
    rows, y = np.tile(X, (200, 1)), np.tile(COUNTS, 200)
    for make_model in (
        lambda f: fl.GLM(f),
        lambda f: fl.GLM(f, alpha=3000, l1_ratio=0.9),
        lambda f: fl.GLMCV(f, alphas=3),
        lambda f: fl.OnlineGLM(f),
    ):
        actual, expected = (make_model(f).fit(rows, y) for f in (POISSON, "poisson"))
        assert_allclose(actual.coef_, expected.coef_, atol=2e-3)
    assert_allclose(pickle.loads(pickle.dumps(actual)).predict(X), actual.predict(X))


@pytest.mark.parametrize("seed", range(4))
def test_gradient_ascent_in_a_bounded_domain(seed):
    rng = np.random.default_rng(seed)
    U = rng.random((600, 2))
    y = rng.poisson(0.3 + 5 * U[:, 0])
    expected, actual = (
        kind(ADDITIVE).fit(U, y).score(U, y) for kind in (fl.GLM, fl.OnlineGLM)
    )
    assert_allclose(actual, expected, atol=0.005)


def test_separation():
    with pytest.warns(fl.SeparationWarning, match="column 3"):
        fl.GLM(POISSON).fit(np.c_[X, (COUNTS == 0) & (X[:, 2] > 0)], COUNTS)


@pytest.mark.parametrize(
    ("make_family", "message"),
    [
        (
            lambda: fl.Family(exp, lambda e: 2 * exp(e), distribution="poisson"),
            "derivative is not that of mean",
        ),
        (
            lambda: fl.Family(exp, exp, log_partition=lambda e: e * e),
            "not the derivative of log_partition",
        ),
        (
            lambda: fl.Family(
                exp,
                exp,
                log_density=lambda y, m: y * log(m) - m,
                variance=lambda m: m * m,
            ),
            "variance does not suit",
        ),
        (
            lambda: fl.Family(lambda e: special.expit(e), exp, distribution="poisson"),
            "Numba cannot compile mean",
        ),
        (lambda: fl.Family(exp, exp), "give one of"),
        (lambda: fl.Family(exp, exp, distribution="tweedie"), "distribution must be"),
    ],
)
def test_an_invalid_family(make_family, message):
    with pytest.raises(ValueError, match=message):
        fl.GLM(make_family()).fit(X, COUNTS)


@pytest.mark.parametrize(
    ("y", "message"), [(-COUNTS, "y must be at least 0"), (0 * COUNTS, "never gives")]
)
def test_invalid_y(y, message):
    with pytest.raises(ValueError, match=message):
        fl.GLM(POISSON).fit(X, y)
