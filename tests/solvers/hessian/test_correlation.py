"""Many classes on correlated columns, where L-BFGS needs more than a diagonal."""

from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from optimality import list_solvers
from oracle import distance, labels

import fastlogit as fl
from fastlogit.backends import simd
from fastlogit.datasets.in_memory import InMemoryDataset


def generate_problem(kind):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3000, 40))
    for j in range(1, 40):
        X[:, j] = 0.95 * X[:, j - 1] + 0.3 * X[:, j]
    if kind == "dummies":
        X[:, :8] = np.eye(8)[np.minimum(rng.geometric(0.5, 3000) - 1, 7)]
    if kind == "duplicates":
        X[:, 1], X[:, 2], X[:, 3] = X[:, 0], 7, 0
    y = labels(rng, X @ rng.normal(size=(40, 20)) / 6)
    if kind == "unscaled":
        X = X * 10 ** rng.uniform(-1, 3, 40) + 10 ** rng.uniform(0, 5, 40)
    return X, y, rng.integers(3, size=3000) if kind == "weights" else None


@pytest.mark.parametrize(
    ("kind", "fit_intercept"),
    [
        ("standard", False),
        ("unscaled", True),
        ("dummies", True),
        ("duplicates", True),
        ("weights", True),
    ],
)
def test_few_passes_reach_the_optimum(kind, fit_intercept):
    X, y, weight = generate_problem(kind)
    with patch.object(
        InMemoryDataset,
        "compute_derivatives",
        autospec=True,
        side_effect=InMemoryDataset.compute_derivatives,
    ):
        model = fl.LogisticRegression(fit_intercept=fit_intercept).fit(X, y, weight)
        calls = InMemoryDataset.compute_derivatives.call_args_list
    assert len(calls) < 60  # a diagonal preconditioner takes over 100
    assert list_solvers(model.solver_report_) == ["lbfgs"]
    assert all(len(call.args) < 3 or call.args[2] is None for call in calls[3:])
    assert distance(model, X, y, weight) < 2e-3


@pytest.mark.parametrize("build", simd.AVAILABLE)
@given(seed=st.integers(0, 2**32), K=st.integers(2, 35), size=st.integers(2, 75))
def test_classes_share_one_factor(build, seed, K, size):
    """Some columns are omitted from the factor."""
    rng, kernels = np.random.default_rng(seed), simd.load_build(build)
    A, kept = rng.normal(size=(2 * size, size)), rng.random(size) < 0.9
    factor = kernels.Cholesky(A.T @ A, np.where(kept, 0, np.inf))
    gradient, roots = rng.normal(size=(K - 1, size)), rng.uniform(1, 2, (K, size))
    inverse = np.zeros((size, size))
    inverse[np.ix_(kept, kept)] = np.linalg.inv(A[:, kept].T @ A[:, kept])
    rows = (np.vstack([-gradient.sum(axis=0), gradient]) * roots) @ inverse * roots

    def solve_rows(rows):
        factor.solve_rows(rows, 0, K // 3)
        factor.solve_rows(rows, K // 3, K)

    result = kernels.apply_diagonal_preconditioner(
        gradient.ravel(), 0 * roots, roots, solve_rows
    )
    np.testing.assert_allclose(result, (rows[1:] - rows[0]).ravel(), 1e-8, 1e-9)
