"""Linear models fitted by SGD, on all the rows or on a stream of them."""

from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from ..datasets.training_data import TrainingData
from ..design.design import Design
from ..families import get_classifier_family
from ..glm.parameters import to_output_offset
from ..glm.preparation import build_training_data
from ..matrices import Array
from ..validation.alignment import warn_about_index_order
from ..validation.labels import reindex_labels
from ..validation.response import check_family
from ..validation.vectors import as_weights, fill_weightless_rows
from .base import (
    check_declared_classes,
    encode_class_labels,
    encode_weighted_labels,
    warn_if_column,
)
from .online_base import OnlineModel
from .predictors import Classifier, Regressor


class OnlineLogisticRegression(Classifier, OnlineModel):
    """Logistic regression by gradient ascent, binary or multinomial.

    Parameters
    ----------
    alpha : float
        Strength of the ridge penalty, as in `LogisticRegression`. For `partial_fit`,
        the loss beside it is that of all the rows so far.
    batch_size : int, None or "auto"
        Rows in each step: 1 is the online rule, and None the batch rule. ``"auto"`` is
        1 at a fixed rate, and else grows with the rows seen.
    learning_rate : float or "auto"
        A number gives ``theta += rate * sum(w * (y - mu) * x)`` over each batch, from
        0. ``"auto"`` is the inverse of the curvature so far, and needs no scaling of X.
    max_epochs : int
    tol : float or None
        `fit` stops once the objective is within about this fraction of its minimum.
        None runs every epoch.
    shuffle : bool
        Whether `fit` takes the rows in a new order in each epoch. `partial_fit` never
        does.
    random_state : int or Generator, optional
        For that order. None is a fixed seed.
    record : bool
        Keep the trajectory.
    fit_intercept, offset_column, handle_unknown, backend, n_threads, verbose
        As in `LogisticRegression`.

    Attributes
    ----------
    classes_, coef_, intercept_, term_names_
        As in `LogisticRegression`.
    converged_ : bool
    solver_report_ : record or None
        As in `LogisticRegression`: the epochs, then the solvers that certified them.
        It is None after `partial_fit`.
    n_iter_, n_steps_ : int
        The epochs of `fit`, and all the updates so far.
    trajectory_ : ndarray of shape (steps, 1 + d), or (steps, K, 1 + d)
        The intercept and the coefficients, at the start and after each update. Past
        10,000 of them, every second is dropped.

    Examples
    --------
    >>> import fastlogit as fl
    >>> model = fl.OnlineLogisticRegression(0, learning_rate=0.1)
    >>> model.partial_fit([[2.0]], [1], classes=[0, 1]).coef_
    array([[0.1]])
    """

    def __init__(
        self,
        alpha: float = 1.0,
        *,
        batch_size: int | str | None = "auto",
        learning_rate: float | str = "auto",
        max_epochs: int = 1000,
        tol: float | None = 1e-3,
        shuffle: bool = True,
        random_state: Any = None,
        record: bool = False,
        fit_intercept: bool = True,
        offset_column: str | int | None = None,
        handle_unknown: str = "error",
        backend: str = "auto",
        n_threads: int | None = None,
        verbose: int = 0,
    ) -> None:
        self._store_parameters(locals())

    @property
    def coef_(self) -> Array:
        return self._get_coefficients()[0]

    @property
    def intercept_(self) -> Array:
        return self._get_coefficients()[1]

    def fit(
        self,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        offset: ArrayLike | None = None,
    ) -> Self:
        """Fit a new model by epochs of SGD. If this fails, the model is unchanged."""
        warn_about_index_order(X, y=y, sample_weight=sample_weight, offset=offset)
        design = self._build_initial_design(X, offset, sample_weight, True)
        weight = as_weights(sample_weight, design.X.shape[0])
        classes, index, is_single = encode_weighted_labels(y, design.X.shape[0], weight)
        # A single class has no optimum to converge to, so it gets one pass.
        self._start_fit(design, classes, index, weight, not is_single)
        return self

    def partial_fit(
        self,
        X: Any,
        y: ArrayLike,
        classes: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        offset: ArrayLike | None = None,
    ) -> Self:
        """Run one pass over ``X`` and ``y``; the first call needs all ``classes``."""
        warn_about_index_order(X, y=y, sample_weight=sample_weight, offset=offset)
        known_classes = vars(self).get("classes_")
        if known_classes is not None:
            if classes is not None and list(classes) != list(self._class_indices):  # type: ignore[arg-type]
                check_declared_classes(classes, known_classes)
            self._update(X, y, sample_weight, offset)
            return self
        is_skipped = self._is_weightless_batch(X, sample_weight)
        labels = self._check_first_classes(classes, is_skipped)
        if is_skipped:
            return self
        design = self._build_initial_design(X, offset, sample_weight, False)
        n = design.X.shape[0]
        weight = as_weights(sample_weight, n)
        y = fill_weightless_rows(y, "y", weight)
        index = reindex_labels(labels, *encode_class_labels(y, n))
        self._start_fit(design, labels, index, weight, False)
        return self

    def _start_fit(
        self,
        design: Design,
        classes: Array,
        index: Array,
        weight: Array | None,
        is_full_fit: bool,
    ) -> None:
        """Fit a new model to the class indices ``index``, and store ``classes``."""
        family = get_classifier_family(len(classes))
        offset = fill_weightless_rows(design.offset, "offset", weight)
        offset = to_output_offset(offset, len(index), family)
        self._fit_new_model(
            design,
            TrainingData(design.X, index, weight, offset, None, design.names, family),
            is_full_fit,
        )
        self.classes_ = classes
        self.__dict__.pop("_class_indices", None)

    @cached_property
    def _class_indices(self) -> dict[Any, int]:
        """The index of each label in ``classes_``, for fast single-row updates."""
        return {label: k for k, label in enumerate(self.classes_.tolist())}

    def _encode_response(self, y: Any, n: int) -> Array:
        if n == 1 and (label := np.asarray(y)).shape == (1,):
            class_index = self._class_indices.get(label.item())
            if class_index is not None:
                return np.array([class_index])
        return super()._encode_response(y, n)


class OnlineGLM(Regressor, OnlineModel):
    """A generalised linear model by gradient ascent. The Gaussian case is LMS.

    Parameters
    ----------
    family, link, alpha
        As in `GLM`.
    batch_size, learning_rate, max_epochs, tol, shuffle, random_state, record, \
fit_intercept, offset_column, handle_unknown, backend, n_threads, verbose
        As in `OnlineLogisticRegression`, whose attributes it also has.

    Examples
    --------
    >>> import fastlogit as fl
    >>> model = fl.OnlineGLM(learning_rate=0.1).partial_fit([[2.0]], [3.0])
    >>> model.coef_.round(6), round(model.intercept_, 6)
    (array([0.6]), 0.3)
    """

    def __init__(
        self,
        family: Any = "gaussian",
        link: str | None = None,
        *,
        alpha: float = 0.0,
        batch_size: int | str | None = "auto",
        learning_rate: float | str = "auto",
        max_epochs: int = 1000,
        tol: float | None = 1e-3,
        shuffle: bool = True,
        random_state: Any = None,
        record: bool = False,
        fit_intercept: bool = True,
        offset_column: str | int | None = None,
        handle_unknown: str = "error",
        backend: str = "auto",
        n_threads: int | None = None,
        verbose: int = 0,
    ) -> None:
        self._store_parameters(locals())

    def _get_sgd_parameters(self) -> tuple[Any, ...]:
        return *super()._get_sgd_parameters(), self.family, self.link

    @property
    def coef_(self) -> Array:
        return self._get_coefficients()[0][0]

    @property
    def intercept_(self) -> float:
        return float(self._get_coefficients()[1][0])

    def fit(
        self,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        offset: ArrayLike | None = None,
    ) -> Self:
        """Fit a new model by epochs of SGD. If this fails, the model is unchanged."""
        warn_about_index_order(X, y=y, sample_weight=sample_weight, offset=offset)
        self._start_fit(X, y, sample_weight, offset, True)
        return self

    def partial_fit(
        self,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        offset: ArrayLike | None = None,
    ) -> Self:
        """Run one pass of SGD over the rows ``X`` and ``y``."""
        warn_about_index_order(X, y=y, sample_weight=sample_weight, offset=offset)
        if "_sgd_state" in vars(self):
            self._update(X, y, sample_weight, offset)
        elif not self._is_weightless_batch(X, sample_weight):
            self._start_fit(X, y, sample_weight, offset, False)
        return self

    def _start_fit(
        self, X: Any, y: Any, weight: Any, offset: Any, is_full_fit: bool
    ) -> None:
        """Fit a new model to the rows ``X`` and ``y``."""
        family = check_family(self.family, self.link)  # which rejects the multinomial
        design = self._build_initial_design(X, offset, weight, is_full_fit)
        y = warn_if_column(y, design.X.shape[0])
        self._fit_new_model(
            design, build_training_data(design, y, family, weight, None), is_full_fit
        )
