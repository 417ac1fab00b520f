"""A container's limits, and the number of threads."""

import os
from types import SimpleNamespace

import numpy as np
import proclimits
import pytest
from scipy import sparse

import fastlogit as fl
from fastlogit import limits
from fastlogit.datasets import parallel


@pytest.fixture(autouse=True)
def _clear_cached_limits():
    readers = limits.read_cpu_limit, limits.read_memory_limit
    for reader in readers:
        reader.cache_clear()
    yield
    for reader in readers:
        reader.cache_clear()


@pytest.mark.parametrize(("limit", "expected"), [(0.5, 1), (2.5, 3), (None, 8)])
def test_cpu_limit_caps_the_threads(monkeypatch, limit, expected):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(8), raising=False)
    monkeypatch.setattr(proclimits, "get_cpu_limit", lambda: limit)
    assert parallel.get_default_thread_count() == expected


def test_memory_limit_refuses_a_large_matrix(monkeypatch):
    budget = SimpleNamespace(limit=2**29)
    monkeypatch.setattr(proclimits, "get_memory_budget", lambda: budget)
    with pytest.raises(ValueError, match=r"this process may use 0\.5 GiB"):
        fl.QuadraticDiscriminantAnalysis().fit(np.eye(4, 3000), [0, 0, 1, 1])


@pytest.mark.parametrize("layout", ["csr", "csc"])
@pytest.mark.parametrize(
    "model",
    [
        fl.LogisticRegression(n_threads=1),
        fl.LogisticRegression(l1_ratio=1, n_threads=1),
        fl.LinearDiscriminantAnalysis("diagonal", n_threads=1),
    ],
    ids=["ridge", "lasso", "lda"],
)
def test_one_thread_on_sparse_input(monkeypatch, model, layout):
    rng, worker_counts = np.random.default_rng(0), [0]
    X = sparse.random_array((100_000, 50), density=0.2, format=layout, random_state=rng)
    monkeypatch.setattr(parallel, "get_default_thread_count", lambda: 4)
    monkeypatch.setattr(
        parallel._pool, "submit", lambda _, count: worker_counts.append(count)
    )
    model.fit(X, rng.random(100_000) < 0.5).predict(X)
    assert max(worker_counts) == 0
