"""A tall fit's errors and dispersion come from passes that the solver also uses."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import fastlogit as fl
from fastlogit.datasets.in_memory import InMemoryDataset

N = 600_000


@pytest.fixture
def sketches(monkeypatch):
    """Record the sketch of each pass over all the rows and columns, in order."""
    seen, derivatives = [], InMemoryDataset.compute_derivatives

    def record_sketch(data, theta, sketch=None):
        if data.n == N and data.d:
            seen.append(sketch)
        return derivatives(data, theta, sketch)

    monkeypatch.setattr(InMemoryDataset, "compute_derivatives", record_sketch)
    return seen


def counts(X, rng):
    return rng.poisson(np.exp(3 + X[:, :3] @ [0.3, -0.2, 0.1]))


def compute_poisson_errors(X, model):
    Z = np.column_stack([np.ones(len(X)), X])
    R = np.linalg.qr(Z * np.sqrt(model.predict(X))[:, None], "r")
    return np.linalg.norm(np.linalg.inv(R), axis=1)


def test_standard_errors_need_no_extra_pass_on_tall_data(sketches):
    rng = np.random.default_rng(0)
    y = counts(X := rng.normal(size=(N, 12)), rng)
    fl.GLM("poisson", cov_type=None).fit(X, y)
    without = len(sketches)
    model = fl.GLM("poisson").fit(X, y)
    assert len(sketches) == 2 * without
    assert_allclose(model.std_err_, compute_poisson_errors(X, model), 1e-5)


@pytest.mark.parametrize("oddity", ["far value", "rare dummy", "few rows differ"])
@pytest.mark.parametrize("seed", range(3))
def test_standard_errors_that_depend_on_few_rows(oddity, seed):
    rng = np.random.default_rng(seed)
    X, rows = rng.normal(size=(N, 8)), rng.integers(N, size=3)
    y = counts(X, rng)
    if oddity == "far value":
        X[rows[0], -1] = 700
    else:
        X[:, -1] = X[:, -2] * (oddity == "few rows differ")
        X[rows, -1] += 1
    model = fl.GLM("poisson").fit(X, y)
    assert_allclose(model.std_err_, compute_poisson_errors(X, model), 2e-5)


@pytest.mark.parametrize("backend", ["cython", "numba"])
@pytest.mark.parametrize("cov_type", ["model", None])
def test_the_dispersion_is_pearsons(backend, cov_type):
    rng = np.random.default_rng(0)
    X, weight = rng.normal(size=(50_000, 9)), rng.integers(3, size=50_000)
    y = rng.gamma(2, np.exp(X[:, 0] / 2))
    model = fl.GLM(
        "gamma", "log", cov_type=cov_type, backend=backend, weight_type="frequency"
    )
    ratio = y / model.fit(X, y, weight).predict(X)
    assert_allclose(model.dispersion_, weight @ (ratio - 1) ** 2 / (weight.sum() - 10))
    assert_allclose(model.deviance_, 2 * weight @ (ratio - 1 - np.log(ratio)), 1e-9)
