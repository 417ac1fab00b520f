"""Time adelie's lasso path. It needs NumPy 1, so this runs in its own environment.

usage: adelie_path.py INPUT.npz
"""

import json
import os
import sys
import time

import adelie
import numpy as np
from numpy.typing import NDArray


def fit_path(X: NDArray, y: NDArray, alphas: NDArray, tol: float) -> tuple:
    """Return the coefficients and the intercepts at each of `alphas`."""
    state = adelie.grpnet(
        adelie.matrix.dense(X, n_threads=os.cpu_count()),
        adelie.glm.binomial(y),
        lmda_path=alphas / len(y),
        tol=tol,
        irls_tol=max(tol, 1e-9),
        n_threads=os.cpu_count(),
        early_exit=False,
        progress_bar=False,
    )
    return state.betas.toarray(), state.intercepts


def compute_objectives(X: NDArray, y: NDArray, alphas: NDArray, path: tuple) -> NDArray:
    """Return the lasso objective of `path` at each of `alphas`."""
    eta = X @ path[0].T + path[1]
    losses = np.logaddexp(0, eta * (1 - 2 * y[:, None])).sum(axis=0)
    return losses + alphas * np.abs(path[0]).sum(axis=1)


def main() -> None:
    """Print the time at the loosest `tol` that matches the path in the input file."""
    arrays = np.load(sys.argv[1])
    problem = np.asfortranarray(arrays["X"]), arrays["y"] * 1.0, arrays["alphas"]
    minima = compute_objectives(*problem, (arrays["coef"], arrays["intercept"]))
    for tol in 10.0 ** -np.arange(7, 14):
        objectives = compute_objectives(*problem, fit_path(*problem, tol))
        if (objectives / minima - 1).max() <= 1e-8:
            break
    times = []
    while sum(times) < 2:
        start = time.perf_counter()
        fit_path(*problem, tol)
        times.append(time.perf_counter() - start)
    print(json.dumps([np.median(times), tol]))


if __name__ == "__main__":
    main()
