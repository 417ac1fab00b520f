"""A fixed rate takes the textbook's steps; the automatic one reaches the optimum."""

import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from oracle import labels, simulate
from scipy import sparse, special
from sklearn.datasets import load_breast_cancer, load_wine
from sklearn.exceptions import ConvergenceWarning

import fastlogit as fl

MEANS = {
    "binary": special.expit,
    "three classes": lambda eta: special.softmax(eta, axis=1),
    "gaussian": lambda eta: eta,
    "poisson": np.exp,
}


def make_online_model(kind, **settings):
    if kind in ("gaussian", "poisson"):
        return fl.OnlineGLM(kind, **settings)
    return fl.OnlineLogisticRegression(**settings)


@given(
    seed=st.integers(0, 2**32),
    kind=st.sampled_from(list(MEANS)),
    batch=st.sampled_from([1, 3, 300, None]),
    alpha=st.sampled_from([0, 2]),
    layout=st.sampled_from([np.array, np.asfortranarray, sparse.csr_array]),
    backend=st.sampled_from(["cython", "cython", "reference"]),
    fit_intercept=st.booleans(),
)
def test_each_step_follows_the_update_rule(
    seed, kind, batch, alpha, layout, backend, fit_intercept
):
    rng, n, rate = np.random.default_rng(seed), 610 if batch == 300 else 14, 0.002
    X, weight = rng.normal(size=(n, 5)) * (rng.random((n, 5)) < 0.5), rng.random(n)
    y = np.arange(n) % (2 if kind == "binary" else 3)
    settings = {
        "learning_rate": rate,
        "batch_size": batch,
        "shuffle": False,
        "tol": None,
    }
    model = make_online_model(
        kind,
        alpha=alpha,
        max_epochs=2,
        record=True,
        backend=backend,
        fit_intercept=fit_intercept,
        **settings,
    )
    model.fit(layout(X), y, weight)

    Y = np.eye(3)[y] if kind == "three classes" else y[:, None]
    Z, steps = np.c_[np.full(n, fit_intercept), X], [np.zeros((Y.shape[1], 6))]
    for start in 2 * list(range(0, n, batch or n)):
        theta, rows = steps[-1], slice(start, start + (batch or n))
        residuals = weight[rows, None] * (Y[rows] - MEANS[kind](Z[rows] @ theta.T))
        penalty_gradient = (
            alpha * theta * [0, 1, 1, 1, 1, 1] * weight[rows].sum() / weight.sum()
        )
        steps.append(theta + rate * (residuals.T @ Z[rows] - penalty_gradient))
    assert_allclose(model.trajectory_, np.squeeze(steps), rtol=1e-10, atol=1e-15)


@pytest.mark.parametrize("rate", ["auto", 0.05])
def test_a_stream_of_single_rows_is_one_call(rate):
    X, y = simulate(200, 4, 3)
    full_fit, single = (
        fl.OnlineLogisticRegression(batch_size=1, learning_rate=rate) for _ in "ab"
    )
    for model in full_fit, single:
        model.partial_fit(X[:20], y[:20], classes=[0, 1, 2])
    full_fit.partial_fit(X[20:], y[20:])
    for i in range(20, 200):
        single = pickle.loads(pickle.dumps(single)).partial_fit(
            X[i : i + 1], y[i : i + 1]
        )
    assert_allclose(single.coef_, full_fit.coef_, rtol=1e-12)


def compute_objective(model, X, y):
    if hasattr(model, "classes_"):
        loss = -model.predict_log_proba(X)[np.arange(len(y)), y].sum()
        return loss + (model.coef_**2).sum() / 2
    return 1 - model.score(X, y)


def simulate_unscaled(n, d, n_classes=2):
    X, y = simulate(n, d, n_classes)
    X = (X + X[:, :1]) * 10.0 ** (np.arange(d) % 7 - 2) + 1.7e9 * (np.arange(d) == 3)
    return X[np.argsort(y)], np.sort(y)


def simulate_word_counts(d):
    rng = np.random.default_rng(0)
    X = sparse.random_array((3000, d), density=10 / d, rng=rng).tocsr()
    return X, labels(rng, X @ rng.normal(size=d))


def simulate_frame():
    X, y = simulate_unscaled(2000, 5)
    return pd.DataFrame(X, columns=list("abcde")).assign(
        town=np.where(X[:, 0] > 0, "x", "y")
    ), y


PROBLEMS = {
    "200 rows": lambda: simulate_unscaled(200, 5),
    "sorted": lambda: simulate_unscaled(60_000, 8),
    "four classes": lambda: simulate_unscaled(3000, 6, 4),
    "300 columns": lambda: simulate_unscaled(3000, 300),
    "breast cancer": lambda: load_breast_cancer(return_X_y=True),
    "wine": lambda: load_wine(return_X_y=True),
    "narrow sparse": lambda: simulate_word_counts(50),
    "wide sparse": lambda: simulate_word_counts(5000),
    "sparse with a Unix time": lambda: (
        sparse.csr_array(simulate_unscaled(900, 5)[0]),
        simulate_unscaled(900, 5)[1],
    ),
    "frame": simulate_frame,
}


@pytest.mark.parametrize("name", PROBLEMS)
@pytest.mark.parametrize("batch", ["auto", 1, None])
def test_the_default_rate_ends_near_the_optimum(name, batch):
    X, y = PROBLEMS[name]()
    minimum = compute_objective(fl.LogisticRegression().fit(X, y), X, y)
    model = fl.OnlineLogisticRegression(batch_size=batch).fit(X, y)
    assert compute_objective(model, X, y) < 1.01 * minimum


@pytest.mark.parametrize("family", ["gaussian", "poisson", "gamma", "binomial"])
@pytest.mark.parametrize("n", [200, 20_000])
def test_glms_on_raw_columns(family, n):
    X, rng = simulate_unscaled(n, 5)[0], np.random.default_rng(1)
    mean = np.exp(X[:, 0] / X[:, 0].std() / 2)
    y = (
        mean / (1 + mean) + rng.normal(0, 0.01, n)
        if family == "binomial"
        else 1e3 * rng.gamma(5, mean)
    )
    minimum = compute_objective(fl.GLM(family).fit(X, y), X, y)
    assert compute_objective(fl.OnlineGLM(family).fit(X, y), X, y) < 1.01 * minimum


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("family", ["poisson", "gamma", "gaussian"])
def test_the_log_link_on_skewed_columns(family, seed):
    rng = np.random.default_rng(seed)
    Z = rng.normal(size=(5000, 5))
    X, y = np.exp(2 * Z), 1 + rng.poisson(np.exp(Z.sum(axis=1) / 2))
    minimum = compute_objective(fl.GLM(family, "log").fit(X, y), X, y)
    assert (
        compute_objective(fl.OnlineGLM(family, "log").fit(X, y), X, y) < 1.01 * minimum
    )


def test_perfect_fit_terminates():
    X = simulate()[0]
    assert fl.OnlineGLM().fit(X, X.sum(axis=1)).converged_


def test_partial_fit_keeps_declared_levels_and_copies_its_state():
    X = pd.DataFrame({"town": pd.Categorical(list("zxy"))})
    model = fl.OnlineGLM(alpha=1).partial_fit(X[:1], [1.0])
    model._sgd_state.parameters_and_rates.flags.writeable = (
        False  # as after joblib's memory map
    )
    buffer, before = (
        model._sgd_state.parameters_and_rates,
        model._sgd_state.parameters_and_rates.copy(),
    )
    assert model.partial_fit(X[1:], [5.0, 9.0]).coef_.all()
    assert_array_equal(buffer, before)
    with pytest.raises(ValueError, match="settings have changed"):
        model.set_params(alpha=2).partial_fit(X, [1, 2, 3])


def test_a_stream_of_raw_rows():
    X, y = simulate_unscaled(20_000, 8)
    model = fl.OnlineLogisticRegression()
    for rows in np.split(
        np.random.default_rng(0).permutation(20_000), [1, 2, 3, 50, 900]
    ):
        model.partial_fit(X[rows], y[rows], classes=[0, 1])
    assert compute_objective(model, X, y) < 1.01 * compute_objective(
        fl.LogisticRegression().fit(X, y), X, y
    )


def test_fit_is_deterministic_with_or_without_history():
    X, y = simulate(3000)
    settings = [{}, {"record": True}, {"n_threads": 1}, {"random_state": 5}]
    first, *same, other = (
        fl.OnlineLogisticRegression(**s).fit(X, y).coef_ for s in settings
    )
    assert_array_equal(same, [first, first])
    assert (other != first).all()


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
@pytest.mark.parametrize(
    ("value", "message"), [(1e7, "diverged.*learning_rate"), (np.nan, "NaN.*row 0")]
)
@pytest.mark.parametrize("n", [1, 100])
def test_failure_leaves_the_model_unchanged(method, value, message, n):
    X, y = simulate()
    model = (
        fl.OnlineGLM(learning_rate=0.01, tol=None, max_epochs=2)
        .fit(X, y)
        .partial_fit(X, y)
    )
    before = pickle.dumps(model)
    with pytest.raises(ValueError, match=message):
        getattr(model, method)(value * X[:n], y[:n] + 1)
    assert pickle.dumps(model) == before


def test_max_epochs_warns():
    with pytest.warns(ConvergenceWarning, match="max_epochs=2"):
        model = fl.OnlineLogisticRegression(max_epochs=2).fit(
            *load_wine(return_X_y=True)
        )
    assert not model.converged_


def test_a_long_trajectory_is_thinned_and_drawn():
    X, y = simulate(300, 2)
    model = fl.OnlineLogisticRegression(
        learning_rate=0.01, tol=None, max_epochs=51, record=True
    )
    steps = model.fit(X, y).trajectory_
    assert len(steps) == 1 + 51 * 300 // 2
    assert_array_equal(steps[-1], np.append(model.intercept_, model.coef_))
    ax = fl.plot.trajectory(
        model, X, y, terms=["intercept", "x1"], ax=Figure().subplots()
    )
    assert_array_equal(ax.lines[0].get_xydata(), steps[:, [0, 2]])
    top = fl.kernels.log_likelihood(X, y, model.coef_[0], model.intercept_[0])
    assert top - 3 < ax.collections[0].levels.max() < top


@pytest.mark.parametrize(("d", "K"), [(5, 2), (200, 2), (13, 9)])
def test_a_shuffle_reads_columns_as_it_does_rows(d, K, monkeypatch):
    monkeypatch.setattr("fastlogit.solvers.stochastic.batching.VALUES_PER_CALL", 20_000)
    X, y = simulate(3000, d, K)
    given = y, np.linspace(0, 2, 3000), X[:, :K] / 3 if K > 2 else X[:, 0] / 3
    model = fl.OnlineLogisticRegression(max_epochs=2, tol=None)
    expected = model.fit(X, *given).coef_
    columns = pd.concat([pd.Series(x, name=j) for j, x in enumerate(X.T)], axis=1)
    for form in np.asfortranarray(X), columns:
        assert_allclose(model.fit(form, *given).coef_, expected, 1e-6, 1e-9)


@pytest.mark.parametrize("layout", [np.array, sparse.csr_array])
@pytest.mark.parametrize("order", ["shuffled", "one call", "descending"])
@pytest.mark.parametrize(
    ("family", "link"),
    [("poisson", "log"), ("gamma", "log"), ("gaussian", "log"), ("gamma", "inverse")],
)
def test_a_stream_on_skewed_columns(family, link, order, layout, tmp_path):
    rng = np.random.default_rng(3)
    Z = rng.normal(size=(5000, 3))
    Z = Z[np.argsort(-Z[:, 0])] if order == "descending" else Z
    X, mean = layout(np.exp(1.5 * Z)), np.exp(Z @ [0.4, -0.3, 0.2])
    y = rng.gamma(2, mean / 2) if family == "gamma" else rng.poisson(mean)
    model = fl.OnlineGLM(family, link)
    for rows in np.split(np.arange(5000), 1 if order == "one call" else 50):
        model.partial_fit(X[rows], y[rows])
        if rows[0] == 1000:
            fl.save(model, tmp_path / "model")
            model = fl.load(tmp_path / "model")
    exact = fl.GLM(family, link, cov_type=None).fit(X, y)
    assert model.predict(X).max() < 10 * exact.predict(X).max()
    assert compute_objective(model, X, y) < 1.25 * compute_objective(exact, X, y)
