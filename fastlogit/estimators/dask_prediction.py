"""Lazy predictions for a Dask collection, returned as a Dask array."""

from collections.abc import Callable, Sequence
from copy import copy
from functools import wraps
from inspect import signature
from typing import Any, TypeVar, cast

import numpy as np

from ..matrices import Array
from ..validation.alignment import warn_about_index_order
from ..validation.labels import factorise
from ..validation.numbers import as_array, check_finite
from ..validation.source_detection import is_dask, unwrap_xarray
from ..validation.vectors import as_weights, fill_weightless_rows

Method = TypeVar("Method", bound=Callable[..., Any])


def supports_dask(method: Method) -> Method:
    """Decorate ``method``, which has a result per row of X, to accept Dask input."""

    @wraps(method)
    def dispatch(self: Any, X: Any, *arguments: Any, **keywords: Any) -> Any:
        if type(X) is np.ndarray:
            return method(self, X, *arguments, **keywords)
        if not is_dask(X):
            if arguments or keywords:
                offset = arguments[0] if arguments else keywords.get("offset")
                warn_about_index_order(X, offset=offset)
            return method(self, X, *arguments, **keywords)
        bound = signature(method).bind(self, X, *arguments, **keywords).arguments
        return _predict_lazily(
            self, method.__name__, unwrap_xarray(X), bound.get("offset")
        )

    return cast(Method, dispatch)


def predict_with_targets(
    predict: Callable[..., Array], X: Any, y: Any, weight: Any, **offset: Any
) -> Sequence[Any]:
    """Return ``predict(X)``, ``y`` and ``weight`` in memory, even for Dask input."""
    if not is_dask(X):
        warn_about_index_order(X, y=y, sample_weight=weight)
        return _prepare_for_metrics(predict(X, **offset), y, weight)
    from ..sources.chunk import split_named_vectors
    from ..sources.dask_partitions import gather_vectors

    def predict_partition(
        X: Any, y: Any, sample_weight: Any = None, **offset: Any
    ) -> Any:
        X, vectors = split_named_vectors(
            X, {"y": y, "sample_weight": sample_weight} | offset
        )
        y, weight = vectors.pop("y"), vectors.pop("sample_weight")
        return _prepare_for_metrics(predict(X, **vectors), y, weight)

    vectors = {"y": y, "sample_weight": weight} | offset
    return gather_vectors(
        predict_partition, X, {k: v for k, v in vectors.items() if v is not None}
    )


def _prepare_for_metrics(predictions: Array, y: Any, weight: Any) -> Sequence[Any]:
    """Return ``predictions``, ``y`` and ``weight`` in types that scikit-learn reads."""
    weight = as_weights(weight, len(predictions), allow_all_zero=True)
    y = as_array(fill_weightless_rows(y, "y", weight), "y")
    if y.dtype.kind in "OT":
        classes, index = factorise(y.astype(object, copy=False), "y", len(predictions))
        y = classes.take(index)
    check_finite(y, "y")
    if predictions.dtype.kind == "T":
        predictions = predictions.astype(object)
    return predictions, y, weight


def _predict_lazily(model: Any, method_name: str, X: Any, offset: Any) -> Any:
    """Return a Dask array of the method ``method_name`` of ``model`` on ``X``.

    The columns are checked at once. The model is copied, so a later fit has no effect.
    """
    from ..sources.dask_partitions import map_partitions

    if isinstance(offset, str):
        raise ValueError(
            f"offset={offset!r} is a column name, but here offset must be a vector, "
            f"such as frame[{offset!r}]"
        )
    if hasattr(X, "columns"):
        example = X._meta_nonempty
    else:
        example = np.zeros((1, *X.shape[1:]), X.dtype)
    matrix = model._validate_table(example)[0]
    if hasattr(model, "_check_offset"):
        model._check_offset(offset)
    is_float32 = matrix.dtype == np.float32
    model = copy(model)
    model.n_threads = 1  # a task has one of its worker's threads
    classes = getattr(model, "classes_", ())
    dtype = np.float32 if is_float32 else np.float64
    trailing_shape: tuple[int, ...] = (len(classes),)
    if method_name == "predict":
        trailing_shape, dtype = (), getattr(classes, "dtype", dtype)
    elif method_name == "decision_function" and len(classes) == 2:
        trailing_shape = ()
    elif method_name == "transform":
        trailing_shape = (model.scalings_.shape[1],)
    keywords = {} if offset is None else {"offset": offset}
    return map_partitions(
        getattr(model, method_name), X, keywords, trailing_shape, dtype
    )
