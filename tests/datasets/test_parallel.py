import multiprocessing
import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from oracle import parameters, simulate

import fastlogit as fl
from fastlogit.datasets import parallel

X, y = simulate(150_000, 20)


def fit_parameters(n_threads=2, X=X, y=y):
    return parameters(fl.LogisticRegression(n_threads=n_threads).fit(X, y))


@pytest.mark.parametrize("n_classes", [2, 4])
def test_any_number_of_threads_gives_the_same_bits(n_classes):
    data = simulate(150_000, 20, n_classes)
    for n_threads in 2, 3, 8:
        assert_array_equal(fit_parameters(n_threads, *data), fit_parameters(1, *data))


def test_fits_from_several_threads_at_once():
    with ThreadPoolExecutor(4) as pool:
        for result in pool.map(fit_parameters, [2] * 8):
            assert_array_equal(result, fit_parameters(1))


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_starts_its_own_threads():
    expected = fit_parameters()
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert_array_equal(
            pool.apply_async(fl.fit_glm, (X, y), {"alpha": 1}).get(60).coef,
            expected[0, 1:],
        )


@pytest.fixture
def _sigint_handler():
    """Install Python's default handler, as a background job ignores SIGINT."""
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, previous)


@pytest.mark.usefixtures("_sigint_handler")
def test_sigint_stops_a_fit_and_leaves_the_model_unchanged():
    model = fl.LogisticRegression().fit(X[:100], y[:100])
    before = parameters(model)
    slow = simulate(200_000, 60, n_classes=25)
    timer = threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT))
    timer.start()
    with pytest.raises(KeyboardInterrupt):
        model.set_params(solver="irls").fit(*slow)
    timer.join()
    assert_array_equal(parameters(model), before)
    assert_array_equal(fit_parameters(2), fit_parameters(1))


def test_an_error_in_a_chunk_reaches_the_caller():
    def task(start, stop):
        return 1 / (stop - 10_000)

    with pytest.raises(ZeroDivisionError):
        parallel.parallel_reduce(task, max, 10_000, 1e5, 3)


def test_chunks_cover_the_rows_in_order():
    rows = parallel.parallel_reduce(np.arange, np.append, 10_007, 1e5, 4)
    assert_array_equal(rows, np.arange(10_007))


def test_omp_num_threads_is_respected(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    assert parallel.get_default_thread_count() == 1
