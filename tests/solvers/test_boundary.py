"""An optimum on the boundary of a link's domain, against a constrained optimiser."""

import pickle
from math import exp

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special

import fastlogit as fl

LOG_BINOMIAL = fl.Family(exp, exp, distribution="binomial")
IDENTITY_BINOMIAL = fl.Family(lambda e: e, lambda e: 1.0, distribution="binomial")
IDENTITY_POISSON = fl.Family(lambda e: e, lambda e: 1.0, distribution="poisson")
FAMILIES = {
    "log": LOG_BINOMIAL,
    "identity": IDENTITY_BINOMIAL,
    "poisson": IDENTITY_POISSON,
}


def simulate(name, seed, row_count=200):
    rng = np.random.default_rng(seed)
    X = rng.uniform(-1, 1, (row_count, 3))
    eta = X @ [5, 1, 0]
    if name == "poisson":
        return X, rng.poisson(np.maximum(eta + 1, 0)).astype(float)
    return X, 1.0 * (rng.random(row_count) < special.expit(eta + 2 * (name == "log")))


def compute_loss(name, y, eta):
    mean = np.maximum(np.exp(eta) if name == "log" else eta, 1e-300)
    if name == "poisson":
        return (mean - special.xlogy(y, mean)).sum()
    complement = np.maximum(1 - mean, 1e-300)
    return -(special.xlogy(y, mean) + special.xlogy(1 - y, complement)).sum()


def find_minimum(name, X, y, alpha=0.0, l1_ratio=0.0):
    """Return the minimum by SLSQP, over each coefficient's two signed parts."""
    Z = np.c_[np.ones(len(X)), X, -X]

    def compute_objective(theta):
        coef = theta[1:4] - theta[4:]
        penalty = l1_ratio * theta[1:].sum() + (1 - l1_ratio) * coef @ coef / 2
        return compute_loss(name, y, Z @ theta) + alpha * penalty

    limits = {"log": (-np.inf, 0), "identity": (0, 1), "poisson": (0, np.inf)}[name]
    return optimize.minimize(
        compute_objective,
        np.r_[np.log(y.mean()) if name == "log" else y.mean(), np.zeros(6)],
        method="SLSQP",
        jac="3-point",
        bounds=[(None, None)] + 6 * [(0, None)],
        constraints=optimize.LinearConstraint(Z, *limits),
        options={"ftol": 1e-13, "maxiter": 500},
    ).fun


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("alpha", "l1_ratio"), [(0, 0), (2, 0), (2, 1)])
@pytest.mark.parametrize("name", FAMILIES)
def test_the_constrained_optimum_is_reached(name, alpha, l1_ratio, seed):
    X, y = simulate(name, seed)
    with pytest.warns(fl.BoundaryWarning, match="boundary"):
        model = fl.GLM(FAMILIES[name], alpha=alpha, l1_ratio=l1_ratio).fit(X, y)
    coef = model.coef_
    value = compute_loss(name, y, X @ coef + model.intercept_)
    value += alpha * (l1_ratio * abs(coef).sum() + (1 - l1_ratio) * coef @ coef / 2)
    assert model.converged_
    assert value < find_minimum(name, X, y, alpha, l1_ratio) + 2e-6
    for dtype in np.float32, np.float64:
        means = model.predict(X.astype(dtype))
        assert 0 <= means.min() <= means.max() <= FAMILIES[name].y_range[1]


def test_a_group_with_only_events_has_the_risk_1():
    X, y = np.repeat([[0], [1]], 40, axis=0), np.arange(80) >= 30
    with pytest.warns(fl.BoundaryWarning):
        model = fl.GLM(LOG_BINOMIAL).fit(X, y)
    assert_allclose(model.params_, np.log([0.25, 4]), atol=1e-6)
    # The risk of 1 is taken as known, so the ratio has the other group's variance.
    assert_allclose(model.std_err_, (0.75 / 10) ** 0.5, rtol=1e-4)
    assert model.predict_interval(X).max() <= 1
    assert_allclose(pickle.loads(pickle.dumps(model)).predict([[1]]), 1)


def test_an_interior_optimum_gives_no_warning():
    X, y = (
        np.repeat([[0], [1]], 40, axis=0),
        np.arange(80) % 40 < np.repeat([10, 30], 40),
    )
    model = fl.GLM(LOG_BINOMIAL).fit(X, y)
    assert_allclose(model.params_, np.log([0.25, 3]), atol=1e-7)


def test_a_group_with_no_events_is_still_separated():
    X, y = np.repeat([[0], [1]], 40, axis=0), np.arange(80) < 10
    with pytest.warns(fl.SeparationWarning):
        assert not fl.GLM(LOG_BINOMIAL).fit(X, y).converged_


def test_chunks_and_paths():
    X, y = simulate("log", 0, 10_000)
    expected = fl.fit_glm(X, y, LOG_BINOMIAL)
    chunks = list(zip(np.split(X, 5), np.split(y, 5), strict=True))
    result = fl.fit_glm(chunks, None, LOG_BINOMIAL)
    assert expected.converged
    assert result.converged
    assert result.solver_report.is_on_boundary
    assert_allclose(result.coef, expected.coef, atol=1e-5)
    path = fl.regularization_path(X[:300], y[:300], LOG_BINOMIAL, alphas=6)
    assert path.converged.all()
    assert not path.coef[0].any()
