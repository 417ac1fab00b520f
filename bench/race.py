"""Time fastlogit beside its peers, each at its loosest tolerance that is accurate."""

import statistics
import time
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy.special import logsumexp
from threadpoolctl import threadpool_limits

MIN_TOTAL_SECONDS = 1.5  # for which a call is repeated
MIN_TOL = 1e-12


class Peer(NamedTuple):
    """Another library's way to do a job.

    If `first_tol` is given, `run` takes a tolerance, and the search starts there.
    """

    name: str
    run: Callable[..., Any]
    first_tol: float | None = None


class Race(NamedTuple):
    """A job on data of `shape`. `compute_objective` takes the result of any run."""

    shape: tuple[int, ...]
    run: Callable[[], Any]
    peers: list[Peer]
    compute_objective: Callable[[Any], float] | None = None
    accuracy: float = 1e-8  # by which a peer's objective may exceed ours, relatively
    is_cost: bool = False  # whether the peer is only a unit in which to state our time


class Result(NamedTuple):
    """fastlogit's `seconds`, and those of the fastest accurate `peer`."""

    shape: tuple[int, ...]
    seconds: float
    peer: str
    peer_seconds: float
    is_cost: bool = False


def measure_seconds(function: Callable[[], Any]) -> tuple[float, Any]:
    """Return the median time of `function`, and its last result."""
    time.sleep(0.3)  # until the threads of BLAS have stopped spinning
    times: list[float] = []
    while sum(times) < MIN_TOTAL_SECONDS or (len(times) < 3 and sum(times) < 8):
        start = time.perf_counter()
        result = function()
        times.append(time.perf_counter() - start)
    return statistics.median_low(times), result


def run_race(race: Race) -> Result:
    """Time fastlogit and every peer of `race`."""
    seconds, result = measure_seconds(race.run)
    limit = np.inf
    if race.compute_objective:
        value = race.compute_objective(result)
        limit = value + race.accuracy * abs(value)
    peer_seconds, name = min(time_peer(race, peer, limit) for peer in race.peers)
    return Result(race.shape, seconds, name, peer_seconds, race.is_cost)


def time_peer(race: Race, peer: Peer, limit: float) -> tuple[float, str]:
    """Return the time and the label of `peer`, with an objective of at most `limit`."""
    run, label, tol = peer.run, peer.name, peer.first_tol
    while tol:
        run, label = partial(peer.run, tol), f"{peer.name}, tol={tol:.0e}"
        start = time.perf_counter()
        result = run()
        seconds = time.perf_counter() - start
        if race.compute_objective(result) <= limit:
            if seconds > 4:
                return seconds, label
            break
        if (tol := tol / 10) < MIN_TOL:
            return np.inf, f"{peer.name}, never as accurate"
    seconds = measure_seconds(run)[0]
    if seconds < 1 and not race.is_cost:
        with threadpool_limits(1):
            seconds = min(seconds, measure_seconds(run)[0])
    return seconds, label


def compute_logistic_objective(
    X: Any, y: Any, model: Any, l2: float = 1.0, l1: float = 0.0
) -> float:
    """Return the summed log loss and the penalties of `model`, in float64 NumPy."""
    coef = np.atleast_2d(model.coef_).astype(np.float64)
    scores = X @ coef.T + model.intercept_
    if len(coef) == 1:
        scores = scores * [0, 1]
    losses = logsumexp(scores, axis=1) - scores[np.arange(len(y)), y.astype(int)]
    return float(losses.sum() + l2 / 2 * (coef**2).sum() + l1 * np.abs(coef).sum())


def format_duration(seconds: float) -> str:
    """Return `seconds` to three digits, in µs, ms or s."""
    if seconds < 1e-3:
        return f"{seconds * 1e6:.3g} µs"
    return f"{seconds * 1e3:.3g} ms" if seconds < 1 else f"{seconds:.3g} s"


def format_table(header: list[str], rows: Iterable[list[str]]) -> str:
    """Return a Markdown table."""
    lines = header, ["---"] * len(header), *rows
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)
