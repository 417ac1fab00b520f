"""Small deterministic subsamples of rows. They guide a fit, and never decide it."""

from functools import lru_cache

import numpy as np

from ..matrices import Array

GOLDEN_RATIO = (5**0.5 - 1) / 2
PROBE_ROWS = 31
MIN_ROWS_FOR_RUNS = 4096  # from which a shuffle keeps neighbouring rows together


def draw_spaced_indices(n: int, count: int) -> Array:
    """Return ``count <= n`` increasing integers below ``n``, one per equal interval.

    Their offsets in the intervals vary, so that they follow no period in the data.
    """
    order = np.arange(count + 1)
    edges = order * n // count
    jitter = order[1:] * GOLDEN_RATIO
    jitter -= np.floor(jitter)
    return edges[:-1] + (jitter * (edges[1:] - edges[:-1])).astype(np.intp)


@lru_cache(maxsize=64)
def get_probe_rows(n: int) -> Array:
    """Return the indices of a few of ``n`` rows, enough to locate each column."""
    return draw_spaced_indices(n, min(n, PROBE_ROWS))


def get_active_probe_rows(n: int, weight: Array | None) -> Array:
    """As `get_probe_rows`, among those of ``n`` rows whose ``weight`` is not 0."""
    if weight is None or weight.min() > 0:
        return get_probe_rows(n)
    active_rows = np.flatnonzero(weight)
    return active_rows[get_probe_rows(len(active_rows))]


def draw_subsample(
    n: int, count: int, rare_class_rows: list[Array]
) -> tuple[Array, Array | None]:
    """Return the indices of about ``count`` of ``n`` rows, in short contiguous runs.

    Each class in ``rare_class_rows`` is oversampled. Also return each row's sampling
    weight, or None if all are equal.
    """
    run_length = 1 << min((count // 400).bit_length(), 9)
    rows = (
        draw_spaced_indices(n // run_length, count // run_length)[:, None] * run_length
        + np.arange(run_length)
    ).ravel()
    if not rare_class_rows:
        return rows, None
    is_common = np.ones(n, dtype=bool)
    for class_rows in rare_class_rows:
        is_common[class_rows] = False
    strata = [(rows[is_common[rows]], int(np.count_nonzero(is_common)))]
    rows_per_class = max(count // (2 * len(rare_class_rows) + 2), 1)
    strata += [
        (
            class_rows[
                draw_spaced_indices(
                    len(class_rows), min(len(class_rows), rows_per_class)
                )
            ],
            len(class_rows),
        )
        for class_rows in rare_class_rows
        if len(class_rows)
    ]
    sampling_weights = [
        np.full(len(stratum), size / max(len(stratum), 1)) for stratum, size in strata
    ]
    return np.concatenate([stratum for stratum, _ in strata]), np.concatenate(
        sampling_weights
    )


def shuffle_row_indices(n: int, rng: np.random.Generator) -> Array:
    """Return a random order of ``n`` rows, drawn from ``rng``.

    Many rows are shuffled in runs that share cache lines, with a few runs interleaved.
    """
    if n < MIN_ROWS_FOR_RUNS:
        return rng.permutation(n)
    run_length, n_interleaved = 8, 32
    run_starts = run_length * rng.permutation(
        -(-n // (run_length * n_interleaved)) * n_interleaved
    )
    order = (
        run_starts.reshape(-1, 1, n_interleaved) + np.arange(run_length)[:, None]
    ).ravel()
    return order[order < n]
