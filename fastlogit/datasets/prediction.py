"""Run a model over the rows of a matrix.

Predictions have the precision of X, unless ``double``.
They are None where the back end fails, as for a score that is not finite.
"""

from functools import partial
from operator import and_, iadd

import numpy as np

from ..backends import codes
from ..matrices import (
    Array,
    ColumnarMatrix,
    DesignMatrix,
    SplitMatrix,
    find_float_dtype,
)
from . import costs
from .engine import Engine

_MIN_PARALLEL_VALUES = 20_000
_MIN_FLOAT32_ROWS = 4096  # with fewer, no chunk is long enough for float32 products
_MAX_STANDARDISED_MEAN = 1000  # the square of a larger one loses 6 digits
_DENSE_BATCH_COLUMNS = 32


def predict_linear(
    X: DesignMatrix,
    coef: Array,
    intercept: Array,
    offset: Array | None,
    kind: int,
    engine: Engine,
    double: bool = False,
    support: tuple[float, float, bool] | None = None,
) -> Array | None:
    """Return the prediction ``kind`` (see `codes`) from ``X @ coef.T + intercept``.

    Any ``offset`` is added. One score means two classes. With ``support``, (low, high,
    integers only), a value of X outside it gives None.
    """
    (n, d), n_scores = X.shape, intercept.size
    if coef.shape != (n_scores, d):  # users may assign to them
        raise ValueError(
            f"coef_ has shape {coef.shape} and intercept_ size {n_scores}, which do "
            f"not suit {d} columns"
        )
    out, predict = (
        _allocate_output(X, n_scores, kind, double),
        engine.get_backend(X).predict,
    )
    arguments = X.kernel_input, coef, intercept, offset, support, kind, out
    if n * d * n_scores < _MIN_PARALLEL_VALUES:  # planning chunks would add latency
        return _finish_output(predict(*arguments, 0, n), out, kind)
    cost = costs.estimate_gradient_cost(X, n_scores)
    may_use_float32 = kind == codes.CLASS_INDEX or out.dtype == np.float32
    is_long = n >= _MIN_FLOAT32_ROWS and not X.is_sparse
    # Each chunk lays out the coefficients, which costs more for float32 products.
    setup_size = coef.size // (1 if may_use_float32 and is_long else 8) + 1
    task = partial(predict, *arguments)
    return _finish_output(
        engine.parallel_reduce(X, task, and_, cost, setup_size), out, kind
    )


def compute_scores_from_transpose(
    transposed: DesignMatrix, coef: Array, engine: Engine
) -> ColumnarMatrix:
    """Return ``X @ coef.T`` from ``transposed``, which is X'.

    A CSC matrix then needs no conversion.
    """
    n, count = transposed.shape[1], len(coef)

    def task(start: int, stop: int) -> Array:
        out, batch = (
            np.zeros((1, count, 1 + n)),
            np.array(coef[:, start:stop], float, order="C"),
        )
        engine.backend.add_group_sums(
            transposed.kernel_input, np.zeros(n), batch, None, out, start, stop
        )
        return out[0]

    cost = costs.estimate_gradient_cost(transposed, count)
    return ColumnarMatrix(
        list(engine.parallel_reduce(transposed, task, iadd, cost, count * n)[:, 1:]),
        n,
        find_float_dtype({transposed.dtype}),
    )


def predict_gaussian(
    X: DesignMatrix,
    means: Array,
    roots: Array,
    constants: Array,
    kind: int,
    engine: Engine,
    log_odds: bool,
) -> Array | None:
    """Return the prediction ``kind`` from the scores of `Backend.predict_gaussian`.

    ``means``, ``roots`` and ``constants`` describe each class's density. With
    ``log_odds``, two classes share one score.
    """
    K, d = len(constants), X.shape[1]
    shapes = [(count, *side) for count in (1, K) for side in ((d,), (d, d))]
    if means.shape != (K, d) or roots.shape not in shapes or not K:
        raise ValueError(f"means_ and covariance_ do not suit {K} classes, {d} columns")
    if isinstance(X, SplitMatrix):
        return _predict_sparse_gaussian(
            X, means, roots, constants, kind, engine, log_odds
        )
    n_classes = len(means)
    out = _allocate_output(X, 1 if log_odds else n_classes, kind)
    task = partial(
        engine.backend.predict_gaussian,
        X.kernel_input,
        means,
        roots,
        constants,
        kind,
        out,
    )
    cost = costs.estimate_gradient_cost(X, n_classes)
    cost += n_classes * costs.estimate_gram_cost(X, 1) if roots.ndim == 3 else 0
    return _finish_output(
        engine.parallel_reduce(X, task, and_, cost, roots.size), out, kind
    )


def _predict_sparse_gaussian(
    X: SplitMatrix,
    means: Array,
    roots: Array,
    constants: Array,
    kind: int,
    engine: Engine,
    log_odds: bool,
) -> Array | None:
    """As `predict_gaussian`, using that diagonal scores are linear in x and x^2.

    Columns in which those terms would cancel are made dense.
    """
    assert X.values is not None
    n, roots = X.shape[0], np.broadcast_to(roots, means.shape)
    is_distant = (np.abs(means * roots) > _MAX_STANDARDISED_MEAN).any(axis=0)
    precisions = roots**2 * ~is_distant
    constants = constants - (precisions * means**2).sum(axis=1) / 2
    scores = None
    for batch in np.array_split(
        np.flatnonzero(is_distant), 1 + is_distant.sum() // _DENSE_BATCH_COLUMNS
    ):
        if len(batch):
            dense = ColumnarMatrix(
                [c.astype(np.float64) for c in X.take_columns(batch)], n
            )
            model = means[:, batch], roots[:, batch], 0 * constants
            batch_scores = predict_gaussian(dense, *model, codes.SCORE, engine, False)
            if batch_scores is None:
                return None
            scores = batch_scores if scores is None else scores + batch_scores
    squared = SplitMatrix(X.shape, X.indices, X.indptr, np.square(X.values, dtype="f8"))
    scores = predict_linear(
        squared, -precisions / 2, constants, scores, codes.SCORE, engine
    )
    if scores is None:
        return None
    coef = precisions * means
    if log_odds:
        coef, scores = coef[1:] - coef[0], scores[:, 1] - scores[:, 0]
    return predict_linear(X, coef, np.zeros(len(coef)), scores, kind, engine)


def _allocate_output(
    X: DesignMatrix, n_scores: int, kind: int, double: bool = False
) -> Array:
    """Return an empty array for the prediction ``kind`` on ``X``."""
    n, dtype = X.shape[0], X.dtype if X.dtype.char == "f" and not double else None
    if kind == codes.CLASS_INDEX:
        return np.empty(n, np.intp)
    if n_scores > 1:
        return np.empty((n, n_scores), dtype)
    return np.empty(n if kind in (codes.SCORE, codes.EXPONENTIAL) else (n, 2), dtype)


def _finish_output(is_finite: bool, out: Array, kind: int) -> Array | None:
    """Return ``out``, or None unless ``is_finite``."""
    if kind == codes.LOG_PROBABILITY and out.dtype == np.float32:
        out[out > -(2**-25)] = 0  # as the log of a probability that has rounded to 1
    return out if is_finite else None
