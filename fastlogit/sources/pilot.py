"""The pilot: a subsample of bounded size, drawn before the row count is known.

Each row has a random key from 0 to 1, and is kept while that is below its class's
sampling fraction. The fractions only decrease as rows are read, so subsamples of two
chunks merge into one of both.
"""

from typing import Any

import numpy as np

from ..datasets.sampling import draw_spaced_indices
from ..matrices import Array
from .chunk import VECTORS, Chunk

#: Arrays over the same rows: "X", each factor's position, the vectors, "key", "label".
Subsample = dict[Any, Any]


def compute_sampling_fractions(size: int, row_counts: Array, by_class: bool) -> Array:
    """Return each class's fraction, for a subsample of ``size`` to twice as many.

    ``row_counts`` has each class's active rows. With ``by_class``, rare classes are
    oversampled.
    """
    uniform = np.full(len(row_counts), size / max(row_counts.sum(), 1))
    rows_per_class = size / (int(np.count_nonzero(row_counts)) or 1) * by_class
    return np.maximum(uniform, rows_per_class / np.maximum(row_counts, 1))


def draw_rows(
    chunk: Chunk, labels: Array, label_indices: Array, fractions: Array, seed: int
) -> Subsample:
    """Draw ``fractions`` of each label's rows from ``chunk``, using ``seed``.

    Every label that has weight gets at least one row.
    """
    weight, rng = chunk.compute_weight(), np.random.default_rng(seed)
    n, is_active = len(label_indices), True if weight is None else weight > 0
    rows = draw_spaced_indices(n, count := min(int(n * fractions.max()) + 1, n))
    keys = (rng.permutation(count) + rng.random(count)) / n
    is_kept = keys < fractions.take(label_indices[rows])
    is_kept &= is_active if weight is None else weight[rows] > 0
    rows, keys = rows[is_kept], keys[is_kept]
    for k in np.setdiff1d(np.arange(len(labels)), label_indices[rows]).tolist():
        if (is_member := (label_indices == k) & is_active).any():
            rows, keys = np.append(rows, is_member.argmax()), np.append(keys, 1)
    X = chunk.get_numeric_columns()
    subsample: Subsample = {"key": keys, "label": labels.take(label_indices[rows])}
    subsample["X"] = (
        X.to_scipy()[rows]
        if X.is_sparse
        else X.take_rows(rows).astype("f4" if X.dtype == "f4" else "f8", copy=False)
    )
    for j, (codes, levels) in chunk.get_factors().items():
        subsample[j] = np.fromiter(levels, object, len(levels))[codes[rows]]
    for name in VECTORS:
        if (vector := getattr(chunk, name)) is not None:
            subsample[name] = vector[rows]
    return subsample


def merge_subsamples(
    subsamples: list[Subsample], labels: Array, fractions: Array
) -> Subsample:
    """Return the rows of ``subsamples`` still below their label's ``fractions``."""
    keys = np.concatenate([subsample["key"] for subsample in subsamples])
    label_indices = np.searchsorted(
        labels, np.concatenate([p["label"] for p in subsamples])
    )
    min_keys = np.full(len(labels), np.inf)
    np.minimum.at(min_keys, label_indices, keys)
    is_kept = keys < fractions[label_indices]
    min_key_rows = np.flatnonzero(keys == min_keys[label_indices])
    is_kept[
        min_key_rows[np.unique(label_indices[min_key_rows], return_index=True)[1]]
    ] = True
    masks = np.split(
        is_kept, np.cumsum([len(subsample["key"]) for subsample in subsamples])[:-1]
    )
    return {
        name: _stack_rows(
            [p[name][mask] for p, mask in zip(subsamples, masks, strict=True)]
        )
        for name in subsamples[0]
    }


def _stack_rows(arrays: list[Any]) -> Any:
    if isinstance(arrays[0], np.ndarray):
        return np.concatenate(arrays)
    from scipy import sparse

    return sparse.vstack(arrays, "csr")
