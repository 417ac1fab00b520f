"""The base classes of all estimators, and their validation of X and y."""

import warnings
from typing import Any, ClassVar

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import DataConversionWarning
from sklearn.metrics import accuracy_score
from sklearn.utils.validation import check_is_fitted, validate_data

from ..backends import codes
from ..datasets.engine import Engine
from ..matrices import Array, DesignMatrix
from ..validation.categories import Table
from ..validation.labels import drop_empty_classes, encode_labels, take_labels
from ..validation.matrix import (
    Names,
    as_table,
    raise_for_non_finite_result,
    require_numeric,
)
from ..validation.numbers import as_array, as_numbers
from ..validation.settings import check_engine
from ..validation.source_detection import is_dask
from ..validation.vectors import as_weights, fill_weightless_rows
from .dask_prediction import predict_with_targets, supports_dask
from .diagnoses import join_labels


class Estimator(BaseEstimator):
    """Stores the columns seen in the fit, and checks later input against them."""

    backend: str
    n_threads: int | None
    _column_names: Names = None
    _export_kind: ClassVar[str]  # selects the converter of `to_sklearn`

    def _store_parameters(self, arguments: dict[str, Any]) -> None:
        """Store ``arguments``, the ``locals()`` of a constructor, as attributes."""
        self.__dict__.update(arguments)
        del self.__dict__["self"]

    def to_sklearn(self) -> Any:
        """Return a fitted scikit-learn estimator or pipeline with the same predictions.

        Raise ValueError if scikit-learn has no such model.
        """
        from .export import to_sklearn

        return to_sklearn(self)

    def _get_engine(self) -> Engine:
        return check_engine(self.backend, self.n_threads)

    def _store_columns(self, d: int, names: Names) -> None:
        """Store the number ``d`` and the ``names`` of the columns of the fit."""
        self.n_features_in_, self._column_names = d, names
        self.__dict__.pop("_declared_classes", None)
        if names is not None and all(isinstance(name, str) for name in names):
            self.feature_names_in_ = np.array(names, dtype=object)
        else:
            self.__dict__.pop("feature_names_in_", None)

    def _is_weightless_batch(self, X: Any, sample_weight: Any) -> bool:
        """Return whether `partial_fit` skips ``X``, as ``sample_weight`` is all 0."""
        if sample_weight is None or np.count_nonzero(
            as_numbers(np.atleast_1d(sample_weight), "sample_weight")
        ):
            return False
        is_fitted = "n_features_in_" in vars(self)
        matrix = (self._validate_table(X) if is_fitted else as_table(X))[0]
        as_weights(sample_weight, matrix.shape[0], allow_all_zero=True)
        return True

    def _check_first_classes(self, classes: Any, is_skipped: bool) -> Array:
        """Return the sorted ``classes`` of a `partial_fit` on an unfitted classifier.

        If the batch ``is_skipped``, they are kept for the next call.
        """
        labels = check_declared_classes(classes, vars(self).get("_declared_classes"))
        if is_skipped:
            self._declared_classes = labels
        return labels

    def _validate_matrix(self, X: Any) -> tuple[DesignMatrix, Names]:
        """As `_validate_table`, but reject categorical columns."""
        return require_numeric(*self._validate_table(X))

    def _validate_table(self, X: Any) -> tuple[DesignMatrix | Table, Names]:
        """Return `as_table` of ``X``, checked against the columns of the fit.

        scikit-learn's slower checks run only on a mismatch.
        """
        matrix, names = as_table(X, "X", self.n_threads)
        if names != self._column_names or matrix.shape[1] != vars(self).get(
            "n_features_in_"
        ):
            check_is_fitted(self)
            placeholder = np.broadcast_to(0.0, matrix.shape)
            validate_data(
                self,
                placeholder if names is None else X,
                reset=False,
                skip_check_array=True,
            )
            if (
                names is not None
                and self._column_names is not None
                and names != self._column_names
            ):
                raise ValueError(
                    f"X has the columns {join_labels(map(repr, names))}, but the model "
                    f"was fitted on {join_labels(map(repr, self._column_names))}"
                )
        return matrix, names


class BaseClassifier(ClassifierMixin, Estimator):
    """A classifier whose predictions take X and no offset."""

    classes_: Array

    def _predict(self, X: Any, kind: int) -> Array:
        """Return the prediction for ``X`` that the code ``kind`` selects."""
        raise NotImplementedError

    @supports_dask
    def decision_function(self, X: Any) -> Array:
        """Return the log odds of ``classes_[1]``, or with K > 2, each class's score."""
        return self._predict(X, codes.SCORE)

    @supports_dask
    def predict_proba(self, X: Any) -> Array:
        """Return each class's probability for each row of ``X``: (n, K)."""
        return self._predict(X, codes.PROBABILITY)

    @supports_dask
    def predict_log_proba(self, X: Any) -> Array:
        """Return the log probabilities, which stay finite where those underflow."""
        return self._predict(X, codes.LOG_PROBABILITY)

    @supports_dask
    def predict(self, X: Any) -> Array:
        """Return the most probable class of each row of ``X``."""
        index = self._predict(X, codes.CLASS_INDEX)
        return take_labels(self.classes_, index)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the accuracy of the predictions for ``X`` against the labels ``y``."""
        y = fill_weightless_targets(X, sample_weight, y)[0]
        predictions, y, weight = predict_with_targets(self.predict, X, y, sample_weight)
        return accuracy_score(y, predictions, sample_weight=weight)


def require_finite(predictions: Array | None, X: DesignMatrix, names: Names) -> Array:
    """Return ``predictions``; for None, raise an error naming the cause in ``X``."""
    if predictions is None:
        raise_for_non_finite_result(X, names)
    return predictions


def warn_if_column(y: Any, n: int) -> Array | None:
    """Return ``y`` as an array, with scikit-learn's warning if its shape is (n, 1)."""
    values = None if y is None else as_array(y, "y")
    if values is not None and values.shape == (n, 1):
        warnings.warn(
            "A column-vector y was passed when a 1d array was expected; use y.ravel()",
            DataConversionWarning,
            stacklevel=3,
        )
    return values


def encode_class_labels(y: Any, n: int) -> tuple[Array, Array]:
    """Return the sorted classes of the ``n`` labels ``y``, and each row's index."""
    return encode_labels(warn_if_column(y, n), n)


def encode_weighted_labels(
    y: Any, n: int, weight: Array | None
) -> tuple[Array, Array, bool]:
    """As `encode_class_labels` for `fit`, which ignores the rows of zero ``weight``.

    The third value is True if `find_single_weighted_class` supplied the classes.
    """
    values = warn_if_column(y, n)
    if weight is not None and (labels := find_single_weighted_class(values, weight)):
        return *labels, True
    classes, index = encode_labels(fill_weightless_rows(values, "y", weight), n)
    return *drop_empty_classes(classes, index, None), False


def find_single_weighted_class(y: Any, weight: Array) -> tuple[Array, Array] | None:
    """If ``y`` has several classes but one has all the ``weight``, encode it.

    Return the classes and each row's index in them, or else None. A bootstrap of a rare
    class has such weights, and its ensemble needs a model with every class.
    """
    if weight.min() > 0:
        return None
    weighted = encode_labels(fill_weightless_rows(y, "y", weight), len(weight))[0]
    if len(weighted) > 1:
        return None
    try:
        classes, index = encode_labels(y, len(weight))
    except ValueError:  # the rows of zero weight hold no labels
        return None
    return (classes, index) if len(classes) > 1 else None


def fill_weightless_targets(
    X: Any, sample_weight: Any, y: Any, offset: Any = None
) -> tuple[Any, Any]:
    """Apply `fill_weightless_rows` to the ``y`` and ``offset`` of a score on ``X``."""
    if is_dask(X) or np.ndim(sample_weight) == 0:
        return y, offset
    weight = as_weights(sample_weight, len(sample_weight))
    return fill_weightless_rows(y, "y", weight), fill_weightless_rows(
        offset, "offset", weight
    )


def check_declared_classes(classes: Any, known_classes: Array | None) -> Array:
    """Return the sorted ``classes`` argument of `partial_fit`.

    It must equal the ``known_classes`` of any earlier call, and may then be None.
    """
    if classes is None:
        if known_classes is None:
            raise ValueError("classes must be passed on the first call to partial_fit")
        return known_classes
    labels = list(classes) if isinstance(classes, set) else classes
    declared = drop_empty_classes(*encode_labels(labels, np.size(labels)), None)[0]
    if known_classes is not None and not np.array_equal(declared, known_classes):
        raise ValueError(
            f"classes is {declared}, but earlier calls had {known_classes}"
        )
    return declared if known_classes is None else known_classes
