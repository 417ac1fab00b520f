"""Apply one of scikit-learn's scorers to the solutions on a fold."""

from collections.abc import Callable
from copy import copy
from inspect import signature
from typing import Any

import numpy as np
from sklearn.metrics import get_scorer
from sklearn.utils import _safe_indexing

from ..datasets.in_memory import InMemoryDataset
from ..datasets.training_data import TrainingData
from ..design.design import IDENTITY_SPEC, Design
from ..glm.folds import Fold, select_classes
from ..glm.parameters import from_symmetric_theta
from ..matrices import Array
from .linear import LinearModel
from .offset_scorer import bind_offset

#: Takes a model, its classes (None for a regressor), its coef and its intercept.
CoefficientSetter = Callable[[Any, Any, Array, Any], None]


class FoldScorer:
    """Scores each solution of a path on the test rows of one fold.

    A scoring function gets a model and a copy of the test rows. A named scorer needs
    only predictions, so X is not copied: its input is the linear predictors, and its
    model has the identity for coefficients.
    """

    def __init__(
        self,
        estimator: LinearModel,
        scoring: Any,
        X: Any,
        design: Design,
        training_data: TrainingData,
        store_coefficients: CoefficientSetter,
    ) -> None:
        self.scorer, self.is_named = get_scorer(scoring), isinstance(scoring, str)
        self.X = X.tocsr() if not self.is_named and hasattr(X, "tocsr") else X
        self.estimator, self.design = estimator, design
        self.store_coefficients = store_coefficients
        self.weight = (
            training_data.frequency_weights
            if training_data.is_class_weighted
            else training_data.weight
        )
        if self.is_named:
            return
        if not callable(self.scorer):
            raise ValueError(f"scoring must be a name or a function, not {scoring!r}")
        try:
            signature(self.scorer).bind(
                estimator, X, None, **self._get_weight_arguments(slice(0))
            )
        except TypeError as error:
            raise ValueError(
                f"scoring must take a model, X, y and any weights: {error}"
            ) from None

    def _get_weight_arguments(self, test: Any) -> dict[str, Array]:
        """Return the scorer's ``sample_weight`` keyword for the rows ``test``."""
        return {} if self.weight is None else {"sample_weight": self.weight[test]}

    def __call__(self, fold: Fold, thetas: Array) -> Array:
        """Return the score of each of ``thetas`` on the test rows of ``fold``.

        A metric such as the multiclass AUC rejects test rows that lack a class. It then
        gets the model of the classes that they have; for one class the score is NaN.
        """
        rows, data, test = fold
        if rows.classes is None:
            return self._score_path(fold, thetas)
        is_present = np.bincount(rows.y[test], minlength=len(rows.classes)) > 0
        try:
            return self._score_path(fold, thetas)
        except ValueError:
            if is_present.all():
                raise
        if is_present.sum() < 2:
            return np.full(len(thetas), np.nan)
        rows, thetas = select_classes(rows, is_present), thetas[:, is_present]
        if rows.family.n_scores == 1:
            thetas = np.diff(thetas, axis=1)
        data = InMemoryDataset(rows, rows.family, data.engine, data.centre)
        return self._score_path(Fold(rows, data, test), thetas)

    def _score_path(self, fold: Fold, thetas: Array) -> Array:
        """Call the scorer for each of ``thetas``, on a model of the fold's classes."""
        (rows, data, test), model, scores = fold, copy(self.estimator), []
        y, K = rows.y[test], rows.family.n_scores
        y = y if rows.classes is None else rows.classes.take(y)
        if self.is_named:
            held_out = data.select_rows(test, None)
            design = self.design._replace(
                offset=None, spec=IDENTITY_SPEC, input_shape=(K, None)
            )
            model._store_design(design, rows.family)
            self.store_coefficients(model, rows.classes, np.eye(K), np.zeros(K))
        else:
            X = _safe_indexing(self.X, test)
            model._store_design(self.design, rows.family)
        for theta in thetas:
            if self.is_named:
                X = held_out.compute_scores(theta)
            else:
                coef, intercept = from_symmetric_theta(data, theta)
                coef = self.design.restore_dropped_terms(coef)
                self.store_coefficients(model, rows.classes, coef, intercept)
            scored_model = model
            if model._needs_offset and rows.offset is not None:
                offset = rows.family.to_symmetric_coding(rows.offset[test].T).T
                scored_model = bind_offset(model, offset)
            try:
                weights = self._get_weight_arguments(test)
                scores.append(self.scorer(scored_model, X, y, **weights))
            except AttributeError as error:
                raise ValueError(
                    f"scoring is not compatible with this model: {error}"
                ) from error
        return np.array(scores, float)
