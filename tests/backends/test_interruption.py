"""A signal handler's exception ends a long kernel call within a second."""

import signal
import time

import numpy as np
import pytest

from fastlogit.backends import codes, compiled, linalg
from fastlogit.backends.protocol import EXACT

SIZE = 4000
SIGNAL_DELAY = 0.05  # seconds of CPU time, which other processes do not affect


class SignalReceivedError(Exception):
    """Raised by the handler, in place of KeyboardInterrupt."""


def raise_signal_received(*_):
    raise SignalReceivedError


def assert_interruptible(function, *arguments):
    previous_handler = signal.signal(signal.SIGVTALRM, raise_signal_received)
    start_time = time.process_time()
    signal.setitimer(signal.ITIMER_VIRTUAL, SIGNAL_DELAY)
    try:
        with pytest.raises(SignalReceivedError) as raised:
            function(*arguments)
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, previous_handler)
    assert time.process_time() - start_time < SIGNAL_DELAY + 1
    # The handler ran inside the kernel, not after it had returned.
    assert str(raised.traceback[-2].path).endswith(".pxi")


@pytest.fixture(scope="module")
def matrix():
    return np.eye(SIZE) + 0.5


def test_cholesky_factorisation(matrix):
    assert_interruptible(linalg.Cholesky, matrix, np.zeros(SIZE))


def test_cholesky_inverse_and_row_solves(matrix):
    factor = linalg.Cholesky(matrix, np.zeros(SIZE))
    assert_interruptible(factor.inverse)
    assert_interruptible(factor.solve_rows, matrix.copy(), 0, SIZE)
    np.testing.assert_allclose(factor.solve(matrix[0]), np.eye(1, SIZE)[0], atol=1e-12)


def test_gram_coordinate_descent(matrix):
    solver, zeros = linalg.GramCoordinateDescent(matrix, 0), np.zeros(SIZE)
    gradient = np.random.default_rng(0).normal(size=SIZE)
    assert_interruptible(solver.minimise, zeros, gradient, zeros, zeros, 0, 0, True)
    assert solver.minimise(zeros, zeros, zeros, zeros, 0, 0, True)[1] == 0


def test_gram_and_scatter_of_one_chunk():
    n, d, backend = 200_000, 2000, linalg.COMPILED_BACKEND
    X, y = np.broadcast_to(np.ones(d), (n, d)), np.zeros(n)
    rows = backend.Rows(X, y, None, None, codes.GAUSSIAN, 1, np.zeros(d), None)
    assert_interruptible(rows.compute_derivatives, np.zeros(1 + d), EXACT, 0, n)
    assert_interruptible(backend.compute_moments, X, y, None, 1, codes.POOLED, 0, n)


def test_passes_over_one_chunk_of_many_classes():
    n, d, K = 200_000, 1000, 300
    X, theta = np.broadcast_to(np.ones(d), (n, d)), np.zeros(K * (1 + d))
    rows = linalg.COMPILED_BACKEND.Rows(
        X, np.zeros(n), None, None, codes.MULTINOMIAL, K, np.zeros(d), None
    )
    assert_interruptible(rows.compute_derivatives, theta, None, 0, n)
    assert_interruptible(compiled.compute_gradient, rows, theta, True, None, 0, n)
    assert_interruptible(rows.compute_losses, theta[None], 0, n)
    assert_interruptible(rows.compute_hessian_diagonal, theta, 0, n)
    assert_interruptible(rows.multiply_hessian, theta, theta, 0, n)
    assert_interruptible(rows.compute_max_eta_change, theta, theta, 0, n)
