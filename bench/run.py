"""Run the jobs of docs/benchmarks.md, and write their tables and chart."""

import argparse
import json
import re
import subprocess
import tempfile
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path

import many_class_jobs
import numpy as np
import table_jobs
from matplotlib.figure import Figure
from race import Race, Result, format_duration, format_table, measure_seconds, run_race
from simulated_data import generate_sparse_model

import fastlogit as fl

DIRECTORY = Path(__file__).parent
TICKS = 0.5, 1, 2, 5, 10, 20, 50, 100


def race_lasso_path(python: str, min_ratio: float) -> Result:
    """Race adelie, in the interpreter `python`, on 50 penalties to `min_ratio`."""
    X, y = generate_sparse_model(5000, 2000, 50)
    fit = partial(fl.regularization_path, X, y, alphas=50, alpha_min_ratio=min_ratio)
    seconds, path = measure_seconds(fit)
    with tempfile.NamedTemporaryFile(suffix=".npz") as file:
        solutions = {"coef": path.coef, "intercept": path.intercept}
        np.savez(file.name, X=X, y=y, alphas=path.alphas, **solutions)
        reply = subprocess.check_output(
            [python, DIRECTORY / "adelie_path.py", file.name]
        )
    peer_seconds, tol = json.loads(reply)
    return Result(X.shape, seconds, f"adelie, tol={tol:.0e}", peer_seconds)


def race_own_data(path: Path) -> Race:
    """Return the logistic race on the arrays X and y in the file `path`."""
    with np.load(path) as arrays:
        X, y = arrays["X"], np.unique(arrays["y"], return_inverse=True)[1]
    return table_jobs.race_logistic(X, y, ("lbfgs", "newton-cg"))


def list_jobs(options: argparse.Namespace) -> dict[str, Callable[[], Result]]:
    """Return the jobs that the command line's `options` select."""
    races = many_class_jobs.JOBS | table_jobs.JOBS
    if options.data:
        races = {options.data.name: partial(race_own_data, options.data)}
    jobs = {name: lambda race=race: run_race(race()) for name, race in races.items()}
    for ratio in (0.1, 0.01) if options.adelie else ():
        name = f"Simulated lasso path to {ratio}"
        jobs[name] = partial(race_lasso_path, options.adelie, ratio)
    return {name: job for name, job in jobs.items() if re.search(options.jobs, name)}


def format_row(name: str, result: Result) -> list[str]:
    """Return the cells of the table for `result`."""
    ratio = result.peer_seconds / result.seconds
    return [
        name,
        " x ".join(f"{length:,}" for length in result.shape),
        format_duration(result.seconds),
        result.peer,
        format_duration(result.peer_seconds),
        f"{1 / ratio if result.is_cost else ratio:.1f}",
    ]


def format_results(results: dict[str, Result]) -> str:
    """Return a table of the races, and one of the jobs that have no peer."""
    headers = {
        False: ["Job", "X", "fastlogit", "Fastest peer", "Its time", "Times faster"],
        True: ["Job", "X", "fastlogit", "Unit", "Its time", "Units"],
    }
    return "\n".join(
        format_table(header, rows)
        for is_cost, header in headers.items()
        if (
            rows := [format_row(*r) for r in results.items() if r[1].is_cost == is_cost]
        )
    )


def draw_chart(results: dict[str, Result]) -> Figure:
    """Return a bar chart of each peer's time divided by fastlogit's."""
    races = [item for item in results.items() if not item[1].is_cost]
    ratios = {name: result.peer_seconds / result.seconds for name, result in races}
    races.sort(key=lambda item: -ratios[item[0]])
    figure = Figure((9, 1 + 0.26 * len(races)), layout="constrained")
    ax = figure.subplots()
    for row, (name, result) in enumerate(races):
        ratio = ratios[name]
        ax.barh(name, ratio - 1, left=1, color="#2a6f97" if ratio > 1 else "#c1440e")
        label = f" {ratio:.1f}x {result.peer.partition(',')[0]}"
        ax.text(max(ratio, 1), row, label, va="center", fontsize=8)
    ax.set(xscale="log", xlim=(0.4, 1000), ylim=(len(races), -1))
    ax.set_xticks(TICKS, map(str, TICKS))
    ax.set_xlabel("times faster than the fastest peer")
    ax.spines[["top", "right"]].set_visible(False)
    return figure


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", default="", help="a regular expression of job names")
    parser.add_argument("--data", type=Path, help="an .npz file with your own X and y")
    parser.add_argument("--adelie", help="the Python of an environment with adelie")
    parser.add_argument("--out", type=Path, default=DIRECTORY / "results")
    options = parser.parse_args()
    warnings.simplefilter("ignore")  # the peers warn at every loose tolerance
    results = {}
    for name, job in list_jobs(options).items():
        results[name] = job()
        print(*format_row(name, results[name]), sep=" | ", flush=True)
    options.out.mkdir(parents=True, exist_ok=True)
    (options.out / "table.md").write_text(format_results(results), encoding="utf-8")
    draw_chart(results).savefig(options.out / "chart.png", dpi=100)
    print(f"The table and the chart are in {options.out}")


if __name__ == "__main__":
    main()
