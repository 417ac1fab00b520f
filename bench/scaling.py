"""Time large fits on 1, 2, 4, ... threads, and measure their serial fraction.

That is the part of a one-thread fit that is spent outside the thread pool's jobs.
"""

import argparse
import re
import resource
import time
from collections.abc import Callable
from typing import Any
from unittest.mock import patch

import public_data as data
from race import format_duration, format_table
from simulated_data import generate_embeddings
from table_jobs import load_flight_frame, simulate_raw_columns
from threadpoolctl import threadpool_limits

import fastlogit as fl
from fastlogit.datasets import parallel

#: The parameters of `LogisticRegression` for each job, and what loads its X and y.
JOBS: dict[str, tuple[dict[str, float], Callable[[], Any]]] = {
    "Embeddings, 26 classes": (
        {},
        lambda: (data.load_embeddings(), data.load_nouns().topics),
    ),
    "Embeddings, 506 classes": (
        {},
        lambda: (data.load_embeddings(), data.load_nouns().hypernyms),
    ),
    "Fashion-MNIST, 10 classes": ({}, data.load_fashion),
    "Tf-idf, 26 classes, C=10": (
        {"C": 10},
        lambda: (data.load_tfidf(), data.load_nouns().topics),
    ),
    "Flights frame, 4,200 levels": ({}, lambda: load_flight_frame("tailnum")),
    "Simulated raw columns, with errors": ({"alpha": 0}, simulate_raw_columns),
}


def time_fit(model: Any, X: Any, y: Any) -> tuple[float, float]:
    """Return the seconds of one fit, and those in the outermost jobs of the pool."""
    run_job, intervals = parallel._Job.run, []

    def run_timed_job(*arguments: Any) -> Any:
        start = time.perf_counter()
        result = run_job(*arguments)
        while intervals and intervals[-1][0] > start:  # a job inside this one
            intervals.pop()
        intervals.append((start, time.perf_counter()))
        return result

    with patch.object(parallel._Job, "run", run_timed_job):
        start = time.perf_counter()
        model.fit(X, y)
        seconds = time.perf_counter() - start
    return seconds, sum(end - start for start, end in intervals)


def measure_scaling(pattern: str) -> str:
    """Return the table for the jobs whose names match `pattern`."""
    core_count, rows = parallel.get_default_thread_count(), []
    counts = [2**k for k in range(1, core_count.bit_length())]
    for name, (parameters, load) in JOBS.items():
        if not re.search(pattern, name):
            continue
        X, y = load()
        times = []
        for count in *counts[::-1], 1:  # the last is measured with warm imports
            with threadpool_limits(count):
                model = fl.LogisticRegression(n_threads=count, **parameters)
                trials = [time_fit(model, X, y)]
                while sum(seconds for seconds, _ in trials) < 4:
                    trials.append(time_fit(model, X, y))
            times.append(min(trials))
        seconds, parallel_seconds = times.pop()
        speedups = (f"{seconds / trial[0]:.2f}" for trial in times[::-1])
        fraction = f"{1 - parallel_seconds / seconds:.0%}"
        rows.append([name, format_duration(seconds), fraction, *speedups])
    speedup_labels = (f"Speed-up on {count}" for count in counts)
    return format_table(["Job", "One thread", "Serial", *speedup_labels], rows)


def measure_largest_fit() -> str:
    """Return the time and memory of 300,000 x 768 in 1,000 classes, on Linux."""
    X, y = generate_embeddings(300_000, 768, 1000)
    model = fl.LogisticRegression()
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    seconds = time_fit(model, X, y)[0]
    growth = (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) * 1024
    return (
        f"{format_duration(seconds)}, and {growth / 1e6:.0f} MB beyond the "
        f"{X.nbytes / 1e6:.0f} MB of X; {model.solver_report_}"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", default="", help="a regular expression of job names")
    parser.add_argument("--largest", action="store_true", help="run the largest fit")
    options = parser.parse_args()
    print(measure_largest_fit() if options.largest else measure_scaling(options.jobs))
