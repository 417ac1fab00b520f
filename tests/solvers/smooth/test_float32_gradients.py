"""Float32 products speed up multinomial L-BFGS, and do not affect its accuracy."""

from unittest.mock import patch

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from optimality import count_passes
from oracle import distance, labels

import fastlogit as fl
from fastlogit.datasets.in_memory import InMemoryDataset


def generate_problem(kind):
    rng, n, d = np.random.default_rng(1), 2500, 90
    X, weight, alpha = rng.normal(size=(n, d)), np.ones(n), 1.0
    y = labels(rng, X @ rng.normal(size=(d, 12)) / 6)
    if kind == "unscaled":
        X = X * 10 ** rng.uniform(-3, 3, d) + 10 ** rng.uniform(0, 7, d)
    if kind == "near duplicates":  # the coefficients cancel, so float32 loses digits
        X[:, :45] += 300 * X[:, 45:]
    if kind == "beyond float32":
        X[0], weight[0] = 1e60, 0
    if kind == "tiny weights":  # the gradients in eta underflow in float32
        weight, alpha = weight * 1e-25, 1e-25
    if kind == "float32 columns":
        X = np.asfortranarray(X, np.float32)
    return X, y, weight, alpha


@pytest.mark.parametrize(
    "kind",
    [
        "standard",
        "unscaled",
        "near duplicates",
        "beyond float32",
        "tiny weights",
        "float32 columns",
    ],
)
def test_the_optimum_is_reached(kind):
    X, y, weight, alpha = generate_problem(kind)
    with patch.object(
        InMemoryDataset,
        "compute_gradient",
        autospec=True,
        side_effect=InMemoryDataset.compute_gradient,
    ) as spy:
        model = fl.LogisticRegression(alpha).fit(X, y, weight)
    assert 0 < spy.call_count < 150
    assert model.converged_
    assert distance(model.set_params(alpha=1), X, y, weight / alpha) < 2e-3


@pytest.mark.parametrize(("tol", "weight"), [(1e-3, 1), (1e-8, 1), (1e-3, 1e5)])
def test_float32_adds_few_passes(tol, weight):
    X, y, *_ = generate_problem("standard")
    model, pass_counts = fl.LogisticRegression(weight, tol=tol), []
    for supports_float32 in True, False:
        with patch.object(InMemoryDataset, "supports_float32", supports_float32):
            model.fit(X, y, weight)
        pass_counts.append(count_passes(model.solver_report_))
    assert pass_counts[0] <= pass_counts[1] + 4


def test_result_is_independent_of_the_thread_count():
    X, y, *_ = generate_problem("standard")
    serial, parallel = (fl.LogisticRegression(n_threads=k).fit(X, y) for k in (1, 3))
    assert_array_equal(serial.coef_, parallel.coef_)
