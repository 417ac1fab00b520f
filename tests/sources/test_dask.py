"""Dask collections, on a cluster of worker processes and on the local scheduler."""

import os
import signal

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pytest
from distributed import Client, LocalCluster, get_task_stream, wait
from numpy.testing import assert_allclose, assert_array_equal
from partitioned_problems import (
    GENERATIVE_MODELS,
    LINEAR_MODELS,
    assert_same_fit,
    list_partition_bounds,
    make_frame,
    make_problem,
    split_rows,
)
from scipy import sparse
from sklearn.base import clone

import fastlogit as fl
from fastlogit.sources.cluster import Cluster

X, RESPONSES = make_problem()
y = RESPONSES["binomial"]
SIZES = tuple(j - i for i, j in list_partition_bounds(len(X)))


@pytest.fixture(scope="module")
def cluster():
    with LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        processes=True,
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False},
        silence_logs=50,
    ) as cluster:
        yield cluster


@pytest.fixture
def client(cluster):
    with Client(cluster) as client:
        client.wait_for_workers(2)
        yield client


def to_dask_frame(table):
    return dd.from_delayed(
        [dask.delayed(c) for (c,) in split_rows(table)], meta=table[:0]
    )


@pytest.mark.parametrize(
    ("model", "key"),
    LINEAR_MODELS + [(m, "labels") for m in GENERATIVE_MODELS],
    ids=repr,
)
def test_equal_to_the_fit_in_memory(client, model, key):
    """The partitions are uneven, one is empty, and most have one class."""
    order = np.argsort(RESPONSES[key], kind="stable")
    A, b, weight = X[order], RESPONSES[key][order], np.arange(len(X)) % 3
    actual = clone(model).fit(
        da.from_array(A, (SIZES, 3)), da.from_array(b, 900), weight
    )
    assert_same_fit(actual, clone(model).fit(A, b, weight), X)


@pytest.mark.parametrize("on_cluster", [True, False])
def test_frames(request, on_cluster):
    if on_cluster:
        request.getfixturevalue("client")
    table = make_frame()
    columns, partitioned = table.drop(columns=["w", "y"]), to_dask_frame(table)
    expected, model = (fl.LogisticRegression(0) for _ in "12")
    expected.fit(columns, table.y, table.w)
    assert_same_fit(model.fit(partitioned, "y", "w"), expected, columns)
    other = dd.from_pandas(table, npartitions=4)
    assert_same_fit(
        model.fit(partitioned[list(columns)], other.y, partitioned.w), expected, columns
    )
    labels = model.predict(partitioned[list(columns)])
    assert isinstance(labels, da.Array)
    assert_array_equal(labels.compute(), model.predict(columns))
    scored = other.assign(p=model.predict_proba(other[list(columns)])[:, 1])
    assert_allclose(scored.p.compute(), model.predict_proba(columns)[:, 1])


def test_unknown_sizes_and_sparse_blocks(client):
    A, b, is_selected = da.from_array(X, (700, 4)), da.from_array(y, 700), X[:, 0] > -1
    actual = fl.fit_glm(A[A[:, 0] > -1], b[A[:, 0] > -1])
    assert_allclose(
        actual.coef, fl.fit_glm(X[is_selected], y[is_selected]).coef, rtol=1e-7
    )
    actual = fl.fit_glm(A.map_blocks(sparse.csr_array), b)
    assert_allclose(actual.coef, fl.fit_glm(X, y).coef, rtol=1e-7)


def test_a_users_family_and_basis_are_compiled_on_the_workers(client):
    family = fl.Family(np.exp, np.exp, distribution="poisson")
    model = fl.GLM(family, basis=fl.Basis(lambda x: (x[0], x[0] ** 2), 2))
    actual = clone(model).fit(da.from_array(X, (2000, 4)), RESPONSES["poisson"])
    assert_same_fit(actual, model.fit(X, RESPONSES["poisson"]), X)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_predictions_are_lazy(client, dtype):
    A, offset = X[:, :3].astype(dtype), np.sin(X[:, 0])
    partitioned, classifier = (
        da.from_array(A, (SIZES, 2)),
        ["predict", "predict_proba", "predict_log_proba", "decision_function"],
    )
    cases = [
        (fl.LogisticRegression().fit(A, y), classifier, {}),
        (fl.GLM("poisson").fit(A, y, offset=offset), ["predict"], {"offset": offset}),
        (
            fl.LinearDiscriminantAnalysis().fit(A, RESPONSES["labels"]),
            [*classifier, "transform", "class_log_density"],
            {},
        ),
    ]
    for model, methods, arguments in cases:
        for method in (getattr(model, name) for name in methods):
            actual, expected = method(partitioned, **arguments), method(A, **arguments)
            assert isinstance(actual, da.Array)
            assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
            if expected.dtype.kind == "f":
                assert_allclose(actual.compute(), expected, rtol=1e-5)
            else:
                assert_array_equal(actual.compute(), expected)


def test_scores():
    table = make_frame()
    columns, partitioned = table[["a", "b"]], to_dask_frame(table)
    for model, key in [
        (fl.LogisticRegression(), "y"),
        (fl.LinearDiscriminantAnalysis(), "y"),
        (fl.GLM("poisson"), "w"),
    ]:
        expected = model.fit(columns, table[key]).score(columns, table[key], table.w)
        assert (
            model.score(partitioned[["a", "b"]], partitioned[key], table.w) == expected
        )
        named = model.score(partitioned[["a", "b", key]], key)
        assert named == model.score(columns, table[key])


def test_a_shuffle_keeps_x_and_y_aligned():
    table = make_frame()
    mixed = dd.from_pandas(table, npartitions=5).shuffle("b")
    model = fl.LinearDiscriminantAnalysis()
    expected = clone(model).fit(table[["a", "b"]], table.y)
    assert_allclose(model.fit(mixed[["a", "b"]], mixed.y).coef_, expected.coef_)


def test_errors_name_the_partition(client):
    A = X.copy()
    A[1203, 1] = np.nan
    with pytest.raises(
        ValueError, match=r"in partition 2: X contains NaN .* column 1, row 203"
    ):
        fl.fit_glm(da.from_array(A, (500, 4)), y)
    with pytest.raises(ValueError, match="y has 3999 rows, but X has 4000"):
        fl.fit_glm(da.from_array(X, (500, 4)), y[1:])


def test_partitions_that_change_are_an_error():
    noisy = da.from_array(X, (500, 4)).map_blocks(
        lambda A: np.random.default_rng().permutation(A)
    )
    with pytest.raises(ValueError, match="changed between passes"):
        fl.fit_glm(noisy, y)


def test_unsupported_calls_raise_before_any_computation():
    def fail(block):
        raise AssertionError("a partition was computed")

    uncomputable = da.zeros((4000, 4000), chunks=(1000, -1)).map_blocks(
        fail, meta=np.empty((0, 0))
    )
    fitted = fl.GLM().fit(X, y)
    for message, call in [
        ("Dask collection", lambda: fl.LogisticRegressionCV().fit(uncomputable, y)),
        ("Dask collection", lambda: fl.KernelLogisticRegression().fit(uncomputable, y)),
        ("Dask collection", lambda: fl.OnlineGLM().partial_fit(uncomputable, y)),
        ("Dask collection", lambda: fl.fit_many(uncomputable, y, groups=y)),
        ("Dask collection", lambda: fitted.residuals(uncomputable[:, :4], y)),
        ("alpha=0", lambda: fl.GLM(alpha=1).fit(uncomputable, y, clusters=y)),
        (
            "an L1 penalty takes up to",
            lambda: fl.fit_glm(uncomputable, y, alpha=1, l1_ratio=1),
        ),
        (
            "covariance must be",
            lambda: fl.LinearDiscriminantAnalysis("round").fit(uncomputable, y),
        ),
        ("expecting 4 features", lambda: fitted.predict(uncomputable)),
    ]:
        with pytest.raises(ValueError, match=message):
            call()


def generate_dask_arrays(n=1_200_000):
    rng = da.random.default_rng(0)
    A = rng.standard_normal((n, 20), chunks=(n // 6, 20))
    return A, A[:, :5].sum(axis=1) / 3 > rng.logistic(size=n, chunks=n // 6)


def test_only_small_results_are_transferred(client):
    A, b = client.persist(generate_dask_arrays())
    wait([A, b])

    with get_task_stream() as stream:
        model = fl.LogisticRegression(0).fit(A, b)
    moved = [
        entry["total"]
        for log in client.run(
            lambda dask_worker: list(dask_worker.transfer_incoming_log)
        ).values()
        for entry in log
    ]
    assert max(moved) < A.nbytes / 6 / 10
    partition_tasks = [
        task for task in stream.data if "process_partition" in str(task["key"])
    ]
    assert len({task["worker"] for task in partition_tasks}) == 2
    assert len(partition_tasks) <= 6 * 12
    assert_same_fit(
        model, fl.LogisticRegression(0).fit(*dask.compute(A, b)), X[:, [0] * 20]
    )


def test_a_fit_survives_the_loss_of_a_worker(client, monkeypatch):
    A, b = client.persist(generate_dask_arrays(120_000))
    expected, map_reduce = fl.LogisticRegression(0).fit(A, b), Cluster.map_reduce
    before = client.run(os.getpid)
    assert os.getpid() not in before.values()

    def map_reduce_and_kill(self, *arguments):
        result = map_reduce(self, *arguments)
        if self.n_passes == 3:
            keys_by_worker = client.has_what()
            os.kill(
                before[max(keys_by_worker, key=lambda w: len(keys_by_worker[w]))],
                signal.SIGKILL,
            )
        return result

    monkeypatch.setattr(Cluster, "map_reduce", map_reduce_and_kill)
    actual = fl.LogisticRegression(0).fit(A, b)
    assert set(before) - set(client.nthreads())
    assert_array_equal(actual.params_, expected.params_)
    assert_array_equal(actual.std_err_, expected.std_err_)


def test_sampling_design_on_a_cluster(client):
    frame = make_frame().assign(unit=np.arange(3000) % 7, region=np.arange(3000) // 700)
    frame = frame[["a", "b", "w", "y", "unit", "region"]]
    design = {"y": "y", "sample_weight": "w", "clusters": "unit", "strata": "region"}
    vectors = {name: frame[column] for name, column in design.items()}
    expected = fl.LogisticRegression(0).fit(frame[["a", "b"]], **vectors)
    actual = fl.LogisticRegression(0).fit(dd.from_pandas(frame, 4), **design)
    assert_allclose(actual.std_err_, expected.std_err_, rtol=1e-4)
