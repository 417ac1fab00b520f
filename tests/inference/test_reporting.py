"""Summaries, plots, and what a model says when a statistic does not exist."""

import io

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from oracle import simulate

import fastlogit as fl

X, y = simulate(200, 3)
frame = pd.DataFrame(X, columns=["<b>dose</b>", r"$\cost$", "two\nlines"])


def test_the_summary_has_names_ratios_and_the_event():
    model = fl.LogisticRegression(0).fit(frame, np.array(["well", "<ill>"])[y])
    summary = model.summary(0.9)
    table = summary.to_frame()
    assert list(table.index) == ["intercept", *frame.columns]
    assert_allclose(table[["ratio 5%", "ratio 95%"]], np.exp(model.conf_int(0.9)))
    assert_allclose(table[["estimate", "p"]], np.c_[model.params_, model.p_values_])
    assert "well (against <ill>)" in str(summary)
    assert r"'two\nlines'" in str(summary)
    assert "&lt;b&gt;dose" in summary._repr_html_()
    assert "<ill>" not in summary._repr_html_()


def test_a_multinomial_summary_is_indexed_by_class_and_term():
    model = fl.LogisticRegression(0, basis=fl.Polynomial(2), fit_intercept=False)
    table = model.fit(*simulate(300, 1, n_classes=3)).summary().to_frame()
    assert list(table.index) == [(1, "x0"), (1, "x0^2"), (2, "x0"), (2, "x0^2")]
    assert_allclose(table["std err"], model.std_err_[:, 1:].ravel())


def test_ridge_fit_reports_no_standard_errors():
    model = fl.LogisticRegression().fit(X, y)
    assert not hasattr(model, "std_err_")
    with pytest.raises(ValueError, match="alpha=0"):
        model.conf_int()
    assert "no standard errors" in str(model.summary())
    assert_allclose(
        model.loglik_, fl.kernels.log_likelihood(X, y, model.coef_, model.intercept_)
    )


@pytest.mark.parametrize("n", [20, 200_000])
@pytest.mark.parametrize("family", ["poisson", "quasipoisson", "binomial"])
@pytest.mark.parametrize("is_reference", [False, True])
def test_a_group_of_zeros_has_no_estimate_and_the_rest_is_as_without_it(
    n, family, is_reference
):
    X, y = simulate(n, 1, seed=1)
    group = np.arange(n) < 4
    X, y = pd.DataFrame({"x": X[:, 0], "group": group != is_reference}), y * ~group
    with pytest.warns(fl.SeparationWarning, match="for column 'group'\\."):
        model = fl.GLM(family).fit(X, y)
    rest = fl.GLM(family).fit(X[["x"]][~group], y[~group])
    assert_array_equal(np.isnan(model.p_values_), [is_reference, False, True])
    errors = [m.std_err_[1] / m.dispersion_**0.5 for m in (model, rest)]
    assert_allclose(*errors, rtol=1e-5)
    assert model.predict(X)[group].max() < 1e-8
    assert "separated" in str(model.summary())


def test_the_profile_of_a_separated_coefficient_is_one_sided():
    with pytest.warns(fl.SeparationWarning):
        model = fl.GLM("poisson", fit_intercept=False).fit(
            np.ones((5, 1)) * [[1], [1], [1], [1], [0]], [0, 0, 0, 0, 1]
        )
    bounds = model.profile_conf_int([[1], [1], [1], [1], [0]], [0, 0, 0, 0, 1])
    assert_allclose(bounds[1], [-np.inf, np.log(3.841458820694 / 8)], rtol=1e-6)


@pytest.mark.parametrize("link", ["logit", "probit", "cloglog"])
def test_strong_effect_gives_no_warning(link):
    x = np.linspace(-1, 1, 2001)
    y = (x > 0) * 1.0
    y[[999, 1002]] = 1, 0  # the only overlap
    model = fl.GLM("binomial", link).fit(x[:, None], y)
    assert model.converged_
    assert np.isfinite(model.std_err_).all()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: fl.GLM("poisson").fit(X, -y), "y must be at least 0"),
        (lambda: fl.GLM("poisson").fit(X, 0 * y), "mean 0"),
        (lambda: fl.GLM("gamma").fit(X, y), "y must be positive"),
        (lambda: fl.GLM("gamma", fit_intercept=False).fit(X, y + 1), "positive"),
        (lambda: fl.GLM("gamma").fit(X, y + 1).predict(1e3 * X), "outside the model"),
        (lambda: fl.GLM("tweedie").fit(X, y), "family"),
        (lambda: fl.GLM("poisson", "logit").fit(X, y), "link"),
        (lambda: fl.GLM().fit(X, y, trials=y + 1), "trials"),
        (lambda: fl.GLM(firth=True).fit(X, y), "firth"),
        (lambda: fl.LogisticRegression(firth=True).fit(X, y), "alpha=0"),
        (lambda: fl.LogisticRegression().fit(X, y, clusters=y), "alpha=0"),
        (lambda: fl.GLM(cov_type="cluster").fit(X, y), "clusters"),
        (lambda: fl.GLM().fit(X, y, clusters=0 * y), "at least 2"),
        (
            lambda: fl.GLM().fit(X, y, clusters=[None, "a"] * 100),
            "clusters contains NaN",
        ),
        (
            lambda: fl.GLM(weight_type="frequency").fit(X, y, 1 / 200).conf_int(),
            "weights are counts",
        ),
        (lambda: fl.GLM().fit(X, y).conf_int(95), "level"),
        (lambda: fl.GLM().fit(X, y).profile_conf_int(X[1:], y[1:]), "given to fit"),
        (lambda: fl.GLM().fit(X, y).wald_test([0, 0]), "singular"),
        (
            lambda: fl.likelihood_ratio_test(
                fl.GLM().fit(X, y), fl.GLM().fit(X[1:, :1], y[1:])
            ),
            "rows",
        ),
    ],
)
def test_errors_name_their_cause(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_the_coefficient_plot_draws_the_odds_ratios():
    model = fl.LogisticRegression(0).fit(frame, y)
    ax = fl.plot.coefficients(model, ax=Figure().subplots())
    assert_allclose(ax.lines[0].get_xdata(), np.exp(model.coef_[0]))
    assert_allclose(
        np.array(ax.collections[0].get_segments())[..., 0], np.exp(model.conf_int()[1:])
    )
    ax.figure.savefig(io.BytesIO())


@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_true_model_is_calibrated(n_classes):
    X, y = simulate(50_000, 3, n_classes)
    names = np.array(["a", r"$\b$", "_c"])[y]
    ax = fl.plot.calibration(
        fl.LogisticRegression().fit(X, names), X, names, ax=Figure().subplots()
    )
    for line in ax.lines:
        assert_allclose(*line.get_data(), atol=0.03)
    ax.figure.savefig(io.BytesIO())


@pytest.mark.parametrize("n", [50, 10_000, 200_000])
@pytest.mark.parametrize("link", ["probit", "cloglog"])
@pytest.mark.parametrize("outcome", [0, 1])
def test_separation_under_links_with_thin_tails(n, link, outcome):
    X, y = simulate(n, 2)
    X[:, 1], y[:5] = np.arange(n) < 5, outcome
    assert_array_equal(fl.fit_glm(X, y, "binomial", link).separated, [False, True])


def test_hc3_does_not_collapse_where_leverage_is_one():
    table = [[0], [1]], [0.2, 0.6]
    robust, model = (
        fl.GLM("binomial", cov_type=k).fit(*table, trials=50) for k in ("HC3", "model")
    )
    assert_allclose(robust.std_err_, model.std_err_)


@pytest.mark.parametrize("n", [100, 100_000])
@pytest.mark.parametrize(
    ("family", "link"), [("quasipoisson", "log"), ("gamma", "log"), ("gaussian", "log")]
)
def test_a_perfect_fit_converges(n, family, link):
    X = simulate(n, 2)[0]
    fit = fl.fit_glm(X, np.exp(X[:, 0]), family, link, max_iter=30)
    assert fit.converged
    assert_allclose(fit.coef, [1, 0], atol=1e-9)


@pytest.mark.parametrize("n", [100, 60_000])
def test_the_inverse_link_without_an_intercept(n):
    rng = np.random.default_rng(0)
    X = rng.lognormal(size=(n, 2))
    model = fl.GLM("gamma", fit_intercept=False).fit(
        X, rng.gamma(5, 0.2 / (X @ [1, 2]))
    )
    assert np.all(np.abs(model.coef_ - [1, 2]) < 4 * model.std_err_[1:])


def test_vector_contrast_and_null_model_comparison():
    model = fl.GLM().fit(X, y)
    assert model.wald_test([0, 1, -1, 0]) == model.wald_test([[0, 1, -1, 0]])
    assert_allclose(fl.likelihood_ratio_test(model), model.wald_test([0, 1, 2]))
