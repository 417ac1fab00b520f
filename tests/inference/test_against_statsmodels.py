"""Every family and link equals statsmodels, and closed forms where it has none."""

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from oracle import simulate
from scipy import optimize, special, stats
from statsmodels.genmod import families as F

import fastlogit as fl

pytestmark = pytest.mark.filterwarnings(
    "ignore:.*link function does not respect", "ignore::RuntimeWarning:statsmodels"
)
L = F.links
STATSMODELS_FAMILIES = {
    ("gaussian", "identity"): F.Gaussian,
    ("gaussian", "log"): F.Gaussian,
    ("binomial", "logit"): F.Binomial,
    ("binomial", "probit"): F.Binomial,
    ("binomial", "cloglog"): F.Binomial,
    ("poisson", "log"): F.Poisson,
    ("gamma", "inverse"): F.Gamma,
    ("gamma", "log"): F.Gamma,
}
LINKS = {
    "identity": L.Identity,
    "log": L.Log,
    "logit": L.Logit,
    "probit": L.Probit,
    "cloglog": L.CLogLog,
    "inverse": L.InversePower,
}
each_family = pytest.mark.parametrize(("family", "link"), STATSMODELS_FAMILIES)


def simulate_response(family, link, n=400, seed=0):
    rng = np.random.default_rng(seed)
    X, offset = rng.uniform(-1, 1, (n, 3)), rng.uniform(0, 0.3, n)
    mu = LINKS[link]().inverse(
        (family != "binomial") * 1.5 + X @ [0.6, -0.4, 0.1] + offset
    )
    y = {
        "gaussian": lambda: rng.normal(mu, 0.3),
        "binomial": lambda: rng.binomial(1, mu),
        "poisson": lambda: rng.poisson(mu),
        "gamma": lambda: rng.gamma(4, mu / 4),
    }[family]()
    return X, y, offset


def fit_statsmodels(family, link, X, y, **rows):
    model = sm.GLM(
        y, sm.add_constant(X), STATSMODELS_FAMILIES[family, link](LINKS[link]()), **rows
    )
    return model.fit(tol=1e-14, tol_criterion="params", rtol=1e-12)


@each_family
@pytest.mark.parametrize("backend", ["cython", "numba", "reference"])
def test_estimates_and_statistics(family, link, backend):
    X, y, offset = simulate_response(family, link)
    counts = np.random.default_rng(1).integers(4, size=len(y))
    actual = fl.GLM(family, link, weight_type="frequency", backend=backend)
    actual.fit(X, y, counts, offset)
    reference = fit_statsmodels(
        family,
        link,
        X.repeat(counts, 0),
        y.repeat(counts),
        offset=offset.repeat(counts),
    )
    assert_allclose(actual.params_, reference.params, rtol=1e-8)
    assert_allclose(actual.cov_params_, reference.cov_params(), rtol=1e-6)
    assert_allclose(
        [actual.deviance_, actual.null_deviance_],
        [reference.deviance, reference.null_deviance],
    )
    assert_allclose(
        [actual.dispersion_, actual.df_resid_], [reference.scale, reference.df_resid]
    )
    scale = reference.deviance / counts.sum() if family in ("gaussian", "gamma") else 1
    assert_allclose(
        actual.loglik_, reference.model.loglike(reference.params, scale=scale)
    )


@each_family
def test_kernels(family, link):
    X, y, offset = simulate_response(family, link)
    model, theta = (
        fit_statsmodels(family, link, X, y, offset=offset).model,
        np.array([1.4, 0.5, -0.3, 0.2]),
    )
    at, given = (
        (X, y, theta[1:], theta[0]),
        {"family": family, "link": link, "offset": offset},
    )
    information = -model.hessian(theta, scale=1, observed=False)
    assert_allclose(
        fl.kernels.log_likelihood(*at, **given), model.loglike(theta, scale=1)
    )
    assert_allclose(
        fl.kernels.gradient(*at, **given), model.score(theta, scale=1), rtol=1e-6
    )
    assert_allclose(fl.kernels.information(*at, **given), information, rtol=1e-6)


@each_family
def test_residuals_leverage_and_intervals(family, link):
    X, y, offset = simulate_response(family, link)
    actual, reference = (
        fl.GLM(family, link).fit(X, y, offset=offset),
        fit_statsmodels(family, link, X, y, offset=offset),
    )
    for kind in "deviance", "pearson", "response", "working":
        expected = getattr(reference, f"resid_{kind}")
        assert_allclose(
            actual.residuals(X, y, kind, offset=offset), expected, atol=1e-7
        )
    assert_allclose(
        actual.leverage(X, offset=offset),
        reference.get_hat_matrix_diag(observed=False),
        rtol=1e-6,
    )
    linear = reference.get_prediction(sm.add_constant(X), offset=offset).linpred
    z = stats.t.interval(
        0.95, reference.df_resid if family in ("gaussian", "gamma") else 1e12
    )
    ends = linear.predicted_mean[:, None] + linear.se_mean[:, None] * z
    expected = np.sort(LINKS[link]().inverse(ends), axis=1)
    assert_allclose(actual.predict_interval(X, offset=offset), expected, rtol=1e-6)


@each_family
@pytest.mark.parametrize("unit", [1e-9, 1, 1e9])
@pytest.mark.parametrize("cov_type", ["auto", None])
def test_tall_raw_data_in_any_units(family, link, unit, cov_type):
    X, y, _ = simulate_response(family, link, n=60_000)
    X = (X + np.array([1e7, 0, 5])) * [1, 1e-8, 1e6]
    if family != "binomial":
        y, family = y * unit, family.replace("poisson", "quasipoisson")
    fit = fl.GLM(family, link, cov_type=cov_type).fit(X, y)
    exact = fl.GLM(family, link, solver="irls", tol=1e-8).fit(X, y)
    assert fit.converged_
    assert np.all(np.abs(fit.params_ - exact.params_) < 1e-3 * exact.std_err_)
    assert_allclose(fit.deviance_, exact.deviance_, rtol=1e-9)
    if cov_type:
        assert_allclose(fit.std_err_, exact.std_err_, rtol=1e-5)


def test_least_squares_equals_ols():
    X, y, _ = simulate_response("gaussian", "identity", n=40)
    actual, reference = fl.GLM().fit(X, y), sm.OLS(y, sm.add_constant(X)).fit()
    assert_allclose(actual.p_values_, reference.pvalues)
    assert_allclose(actual.profile_conf_int(X, y), reference.conf_int(), rtol=1e-6)
    assert_allclose(
        actual.predict_interval(X, kind="observation"),
        reference.get_prediction().conf_int(obs=True),
    )
    test = reference.f_test(np.eye(4)[2:])
    for actual_test in (
        actual.wald_test([1, "x2"]),
        fl.likelihood_ratio_test(fl.GLM().fit(X[:, :1], y), actual),
    ):
        assert_allclose(actual_test[:3], [test.fvalue, 2, test.pvalue])
    for kind in "HC0", "HC1", "HC3":
        assert_allclose(
            fl.GLM(cov_type=kind).fit(X, y).std_err_, getattr(reference, f"{kind}_se")
        )


def test_trials_and_quasi_families():
    X, _, _ = simulate_response("binomial", "logit", n=60)
    rng = np.random.default_rng(0)
    trials = rng.integers(1, 30, 60)
    events = rng.binomial(trials, special.expit(X[:, 0] + rng.normal(size=60)))
    reference = fit_statsmodels("binomial", "logit", X, np.c_[events, trials - events])
    plain, quasi = (
        fl.GLM(f).fit(X, events / trials, trials=trials)
        for f in ("binomial", "quasibinomial")
    )
    assert_allclose(
        [plain.aic_, plain.deviance_, plain.df_resid_],
        [reference.aic, reference.deviance, 56],
    )
    assert_allclose(
        quasi.std_err_, reference.bse * (reference.pearson_chi2 / 56) ** 0.5
    )
    assert np.isnan(quasi.aic_)


@pytest.mark.parametrize("n", [500, 50_000])
def test_cluster_errors(n):
    X, y = simulate(n)
    groups = np.random.default_rng(0).integers(30, size=n)
    options = {"groups": groups, "use_correction": False}
    reference = sm.Logit(y, sm.add_constant(X)).fit(
        disp=0, cov_type="cluster", cov_kwds=options
    )
    actual = fl.LogisticRegression(0).fit(X, y, clusters=groups.astype(str))
    assert_allclose(actual.std_err_, reference.bse * (30 / 29) ** 0.5, rtol=1e-5)


@pytest.mark.parametrize("cov_type", ["model", "HC0", "HC1", "HC3", "cluster"])
@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("class_weight", [None, {1: 4}])
def test_weights_are_frequency_weights(cov_type, n_classes, class_weight):
    X, y = simulate(n_classes=n_classes)
    counts, groups = np.random.default_rng(0).integers([[4], [20]], size=(2, len(y)))
    model = fl.LogisticRegression(0, cov_type=cov_type, class_weight=class_weight)
    clustered = cov_type == "cluster"
    weighted = (
        model.fit(X, y, counts, clusters=groups if clustered else None).cov_params_,
        model.bic_,
    )
    model.fit(
        X.repeat(counts, 0),
        y.repeat(counts),
        clusters=groups.repeat(counts) if clustered else None,
    )
    assert_allclose(weighted[0], model.cov_params_, atol=1e-12)
    assert_allclose(weighted[1], model.bic_)


def test_multinomial_inference():
    X, y = simulate(n_classes=3)
    actual, reference = (
        fl.LogisticRegression(0).fit(X, y),
        sm.MNLogit(y, sm.add_constant(X)).fit(disp=0),
    )
    assert_allclose(actual.cov_params_, reference.cov_params(), atol=1e-10)
    assert_allclose(actual.conf_int(), reference.conf_int())
    assert_allclose(
        [actual.aic_, actual.bic_, actual.leverage(X).sum()],
        [reference.aic, reference.bic, 10],
    )
    assert_allclose((actual.residuals(X, y) ** 2).sum(), actual.deviance_)
    smaller = fl.LogisticRegression(0).fit(X[:, :3], y)
    drop = 2 * (
        reference.llf - sm.MNLogit(y, sm.add_constant(X[:, :3])).fit(disp=0).llf
    )
    assert_allclose(
        fl.likelihood_ratio_test(actual, smaller)[:3], [drop, 2, stats.chi2.sf(drop, 2)]
    )
    assert_allclose(actual.wald_test(3).statistic, drop, rtol=0.2)
    errors = (
        np.abs(actual.profile_conf_int(X, y) - actual.conf_int())
        / actual.std_err_[..., None]
    )
    assert errors.max() < 0.2


def test_robust_errors_of_a_cubic_in_the_year():
    t = np.arange(-15.0, 16)[:, None]
    y = (t**3 - 100 * t)[:, 0] + np.random.default_rng(0).normal(size=31)
    for kind in "HC0", "HC3":
        raw, centred = (
            fl.GLM(cov_type=kind).fit(u ** [1, 2, 3], y) for u in (t + 2005, t)
        )
        assert_allclose(raw.std_err_[3], centred.std_err_[3], rtol=1e-6)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_firth_maximises_the_penalised_likelihood(n_classes):
    X, y = simulate(30, 2, n_classes)
    X[:, 1] = (y == 1) & (np.arange(30) < 12)  # separated
    fit_statsmodels = sm.MNLogit(y, sm.add_constant(X))

    def penalised(theta):
        return (
            -fit_statsmodels.loglike(theta)
            - np.linalg.slogdet(-fit_statsmodels.hessian(theta))[1] / 2
        )

    model = fl.LogisticRegression(0, firth=True).fit(X, y)
    best = optimize.minimize(
        penalised, np.zeros(3 * n_classes - 3), jac="3-point", tol=1e-10
    )
    assert_allclose(model.params_.ravel(), best.x, atol=1e-6)
    for end in model.profile_conf_int(X, y).reshape(-1, 2)[2]:
        others = np.delete(best.x, 2)
        held = optimize.minimize(
            lambda t, end=end: penalised(np.insert(t, 2, end)), others
        )
        assert_allclose(2 * (held.fun - best.fun), stats.chi2.ppf(0.95, 1), rtol=1e-5)


@pytest.mark.parametrize("n", [10, 100_000])
def test_firth_adds_a_half_to_each_cell_of_a_table(n):
    X = np.repeat([0, 1], [n, 6])[:, None]
    y = np.r_[np.arange(n) % 2, np.zeros(6)]
    logistic, poisson = (
        fl.GLM(f, firth=True, tol=1e-7).fit(X, y) for f in ("binomial", "poisson")
    )
    assert_allclose(logistic.predict([[1]]), 0.5 / 7, rtol=1e-6)
    assert_allclose(poisson.predict([[1]]), 0.5 / 6, rtol=1e-6)


def test_cluster_errors_with_a_dummy_for_each_cluster():
    X, y, _ = simulate_response("gaussian", "identity")
    groups = np.arange(len(y)) % 5
    X, options = (
        np.c_[np.eye(5)[groups, 1:], X],
        {"groups": groups, "use_correction": False},
    )
    reference = sm.OLS(y, sm.add_constant(X)).fit(cov_type="cluster", cov_kwds=options)
    # statsmodels' errors for the dummies omit the clusters' own variance.
    with pytest.warns(UserWarning, match="zero by construction"):
        errors = fl.GLM().fit(X, y, clusters=groups).std_err_
    assert np.isnan(errors[:5]).all()
    assert_allclose(errors[5:], reference.bse[5:] * (5 / 4) ** 0.5)
