"""The rows that the Numba back end samples for a `Sketch`: those that Cython does."""

from functools import partial

import numpy as np

from ...matrices import Array
from ..protocol import Sketch
from .caching import compile_cached

RUN_LENGTH = 16  # consecutive rows that uniform sampling takes together


def sample_rows(
    X: Array, centre: Array, hessian_weights: Array, sketch: Sketch, first_row: int
) -> tuple[Array, Array]:
    """Return the indices of the sampled rows of ``X``, and their probabilities.

    ``first_row`` is the index of ``X[0]`` in the dataset, so that the sample does not
    depend on how the rows are divided into chunks.
    """
    row_indices = np.arange(first_row, first_row + len(X))
    if sketch.rates is None:
        probabilities = np.full(len(X), float(sketch.row_fraction))
        uniform = _hash_to_uniform(row_indices // RUN_LENGTH)
    else:
        scale = np.ones(len(centre)) if sketch.scale is None else sketch.scale
        probabilities = _compute_importance(
            X, centre, scale, hessian_weights, sketch.rates
        )
        uniform = _hash_to_uniform(row_indices)
    indices = np.flatnonzero(probabilities > uniform)
    return indices, np.minimum(probabilities[indices], 1)


def _hash_to_uniform(keys: Array) -> Array:
    """Return ``keys`` times the golden ratio, modulo 1: even, and without a period."""
    return (keys.astype(np.uint32) * np.uint32(2654435769) + 0.5) / 2**32


@partial(compile_cached, fastmath={"reassoc", "contract"})
def _compute_importance(
    X: Array, centre: Array, scale: Array, hessian_weights: Array, rates: Array
) -> Array:
    """Return ``hessian_weights @ rates * (1 + |(x - centre) * scale|^2)`` per row."""
    importance = np.empty(len(X))
    for i in range(len(X)):
        rate, squared_norm = 0.0, 1.0
        for k in range(len(rates)):
            rate += rates[k] * hessian_weights[i, k]
        for j in range(len(centre)):
            squared_norm += ((X[i, j] - centre[j]) * scale[j]) ** 2
        importance[i] = rate * squared_norm
    return importance
