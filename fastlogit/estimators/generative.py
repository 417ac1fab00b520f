"""The base class of the generative classifiers, which apply Bayes' rule."""

from abc import ABC, abstractmethod
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import clone
from sklearn.utils.validation import check_is_fitted

from ..datasets.engine import Engine
from ..datasets.moments import Moments
from ..datasets.training_data import TrainingData
from ..design.basis import Expansion
from ..generative.bayes_rule import LOG_ZERO, compute_priors
from ..generative.distant_classes import MAX_CENTRE_DISTANCE
from ..generative.sufficient_statistics import FitInput, MapReduce, SufficientStatistics
from ..matrices import Array, DesignMatrix
from ..validation import settings
from ..validation.alignment import warn_about_index_order
from ..validation.labels import reindex_labels
from ..validation.matrix import Names, as_matrix
from ..validation.source_detection import is_source
from ..validation.vectors import as_weights, fill_weightless_rows
from .base import (
    BaseClassifier,
    check_declared_classes,
    encode_class_labels,
    encode_weighted_labels,
    require_finite,
)
from .dask_prediction import supports_dask
from .logistic import LogisticRegression


class GenerativeClassifier(BaseClassifier, ABC):
    """A classifier with a density for each class.

    A fit depends on the rows only through their sufficient statistics, which merge
    exactly.
    """

    priors: Any
    classes_: Array
    priors_: Array
    _moments: Moments
    _log_priors: Array

    def _check_parameters(self, is_full_fit: bool) -> None:
        """Validate the parameters; ``is_full_fit`` is False for `partial_fit`."""
        return

    @abstractmethod
    def _compute_statistics(
        self, rows: TrainingData, engine: Engine
    ) -> SufficientStatistics:
        """Return the sufficient statistics of ``rows``."""

    @abstractmethod
    def _estimate(self, fit_input: FitInput) -> dict[str, Any]:
        """Return the fitted attributes by name, except the classes and priors."""

    def _get_statistics(self) -> SufficientStatistics:
        """Return the sufficient statistics of all the rows so far."""
        return SufficientStatistics(self.classes_, self._moments)

    @abstractmethod
    def _compute_predictions(
        self, X: DesignMatrix, names: Names, kind: int
    ) -> Array | None:
        """Return the prediction ``kind`` for ``X``, or None if it is not finite."""

    @abstractmethod
    def _compute_log_densities(self, X: DesignMatrix, names: Names) -> Array | None:
        """Return each class's log density of ``X``, or None if one is not finite."""

    @abstractmethod
    def _sample_class(self, k: int, n: int, rng: np.random.Generator) -> Array:
        """Return ``n`` random rows of class ``k``."""

    @abstractmethod
    def _to_logistic_form(self) -> tuple[Array, Array, Expansion | None]:
        """Return (coef, intercept, basis) of the posterior; see `to_linear_form`."""

    def fit(
        self, X: Any, y: ArrayLike | None = None, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Fit by maximum likelihood. If this fails, the model stays as it was.

        Parameters
        ----------
        X : array, sparse matrix or frame of shape (n, d)
            Or chunks, a Parquet path or a Dask collection; see
            `LogisticRegression.fit`.
        y : array of shape (n,)
            Labels of any sortable type.
        sample_weight : array of shape (n,), optional
            Frequency weights: a weight of 3 equals three copies of the row.
        """
        warn_about_index_order(X, y=y, sample_weight=sample_weight)
        self._check_parameters(is_full_fit=True)
        map_reduce: MapReduce
        engine = self._get_engine()
        if is_source(X):
            from ..generative.partitioned import compute_partitioned_statistics

            compute_statistics = clone(
                self
            )._compute_statistics  # with no fitted state to send
            statistics, map_reduce, engine, shape = compute_partitioned_statistics(
                X, y, sample_weight, compute_statistics, engine
            )
        else:
            X, names = as_matrix(X, "X", engine.n_threads)
            n, shape = X.shape[0], (X.shape[1], names)
            weight = as_weights(sample_weight, n)
            classes, index, _ = encode_weighted_labels(y, n, weight)
            rows = TrainingData(X, index, weight, names=names, classes=classes)
            statistics, map_reduce = (
                self._compute_statistics(rows, engine),
                rows.map_reduce,
            )
        self._fit_statistics(statistics, map_reduce, engine)
        self._store_columns(*shape)
        return self

    def partial_fit(
        self,
        X: Any,
        y: ArrayLike,
        classes: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Add the rows ``X`` and ``y``. The result is that of `fit` on all rows so far.

        The first call needs ``classes``, every label that will occur. A class has
        probability 0 until it has been seen. A batch with no weight is skipped.
        """
        warn_about_index_order(X, y=y, sample_weight=sample_weight)
        known_classes = getattr(self, "classes_", None)
        self._check_parameters(is_full_fit=False)
        is_skipped = self._is_weightless_batch(X, sample_weight)
        if known_classes is None:
            labels = self._check_first_classes(classes, is_skipped)
        else:
            labels = check_declared_classes(classes, known_classes)
        if is_skipped:
            return self
        X, names = as_matrix(X) if known_classes is None else self._validate_matrix(X)
        weight, engine = as_weights(sample_weight, X.shape[0]), self._get_engine()
        y = fill_weightless_rows(y, "y", weight)
        index = reindex_labels(labels, *encode_class_labels(y, X.shape[0]))
        rows = TrainingData(X, index, weight, names=names, classes=labels)
        statistics = self._compute_statistics(rows, engine)
        earlier = None if known_classes is None else self._get_statistics()
        if earlier is not None:
            statistics = earlier.merge_with(statistics)
        self._fit_statistics(statistics, rows.map_reduce, engine, earlier)
        if known_classes is None:
            self._store_columns(X.shape[1], names)
        return self

    @np.errstate(all="ignore")
    def _fit_statistics(
        self,
        statistics: SufficientStatistics,
        map_reduce: MapReduce,
        engine: Engine,
        earlier: SufficientStatistics | None = None,
    ) -> None:
        """Estimate the parameters from ``statistics``, and store both.

        ``map_reduce`` and ``engine`` serve any further pass over the rows of this call.
        ``earlier`` has the statistics of the previous calls of `partial_fit`.
        """
        classes, moments = statistics.classes, statistics.moments
        priors, log_priors = compute_priors(self.priors, classes, moments.weights)
        fit_input = FitInput(statistics, log_priors, map_reduce, engine, earlier)
        self._store_estimate(self._estimate(fit_input))
        self.classes_, self._moments = classes, moments
        self.priors_, self._log_priors = priors, log_priors

    def _store_estimate(self, attributes: dict[str, Any]) -> None:
        """Replace the fitted attributes by ``attributes``, a result of `_estimate`."""
        self.__dict__.update(attributes)

    def _predict(self, X: Any, kind: int) -> Array:
        X, names = self._validate_matrix(X)
        return require_finite(self._compute_predictions(X, names, kind), X, names)

    @supports_dask
    def class_log_density(self, X: Any) -> Array:
        """Return the normalised ``log p(x | class)`` of each row of ``X``: (n, K)."""
        X, names = self._validate_matrix(X)
        densities = require_finite(self._compute_log_densities(X, names), X, names)
        densities[:, self._moments.weights == 0] = LOG_ZERO
        return densities

    def sample(self, n: int = 1, random_state: Any = None) -> tuple[Array, Array]:
        """Return ``n`` random rows ``(X, y)``: y from the priors, then X given y."""
        check_is_fitted(self)
        n, rng = settings.check_count(n, "n"), np.random.default_rng(random_state)
        priors = np.exp(self._log_priors)
        index = rng.choice(len(priors), n, p=priors / priors.sum())
        X = np.empty((n, self.n_features_in_))
        for k, count in zip(*np.unique(index, return_counts=True), strict=True):
            X[index == k] = self._sample_class(k, count, rng)
        return X, self.classes_[index]

    def to_logistic(self) -> LogisticRegression:
        """Return a fitted `LogisticRegression` with the same posteriors for any X.

        It has ``alpha=0`` and ``warm_start=True``, so its `fit` continues from these
        coefficients to the discriminative optimum.
        """
        check_is_fitted(self)
        coef, intercept, basis = self._to_logistic_form()
        model = LogisticRegression(
            0.0,
            basis=basis,
            warm_start=True,
            backend=self.backend,
            n_threads=self.n_threads,
        )
        is_seen = self._log_priors > LOG_ZERO
        # A mean over far-apart classes would round away the near ones' differences.
        if len(coef) > 2 and np.ptp(intercept[is_seen]) < MAX_CENTRE_DISTANCE**2:
            coef = coef - coef.mean(axis=0)
            intercept = intercept - intercept[is_seen].mean()
        model._initialise_from(self, coef, intercept)
        return model
