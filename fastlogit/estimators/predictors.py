"""Prediction from a linear predictor, whichever solver found its coefficients."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.metrics import accuracy_score, r2_score
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from ..backends import codes
from ..datasets.prediction import compute_scores_from_transpose, predict_linear
from ..design.design import IDENTITY_SPEC, Design, DesignSpec, apply_design_spec
from ..families import Family
from ..inference.covariance import Covariance
from ..matrices import Array, DesignMatrix
from ..validation import settings
from ..validation.labels import reindex_labels, take_labels
from ..validation.matrix import Names, as_matrix
from ..validation.response import as_response
from ..validation.vectors import as_offset, as_weights
from .base import (
    Estimator,
    encode_class_labels,
    fill_weightless_targets,
    require_finite,
)
from .dask_prediction import predict_with_targets, supports_dask
from .diagnoses import warn_about_undetermined_rows

_OFFSET_REQUEST = {"offset": True}


class Predictor(Estimator):
    """An estimator with coefficients, and the design that gives their terms."""

    _export_kind = "linear"
    fit_intercept: bool
    offset_column: Any
    handle_unknown: str

    _family: Family
    _covariance: Covariance | None = None
    _design_spec: DesignSpec = IDENTITY_SPEC
    _needs_offset = False

    # An offset that is passed is never meant to be ignored, so routing requests it.
    __metadata_request__fit = __metadata_request__partial_fit = _OFFSET_REQUEST
    __metadata_request__predict = __metadata_request__score = _OFFSET_REQUEST
    __metadata_request__predict_proba = _OFFSET_REQUEST
    __metadata_request__predict_log_proba = _OFFSET_REQUEST
    __metadata_request__decision_function = _OFFSET_REQUEST

    def _get_coefficients(self) -> tuple[Array, Array]:
        """Return (coef, intercept), with a row and an entry for each score."""
        raise NotImplementedError

    def _encode_response(self, y: Any, n: int) -> Array:
        """Return the ``n`` values of ``y``, validated and encoded for the family."""
        return as_response(y, n, self._family)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    @property
    def term_names_(self) -> list[str]:
        """A name for each entry of a row of ``coef_``."""
        check_is_fitted(self)
        return list(
            self._design_spec.get_term_names(self._column_names, self.n_features_in_)
        )

    @property
    def categories_(self) -> dict[Any, list[Any]]:
        """The levels of each text or categorical column, any reference level first."""
        check_is_fitted(self)
        encoding = self._design_spec.encoding
        pairs = zip(encoding.names, encoding.levels, strict=True) if encoding else ()
        return {name: list(levels) for name, levels in pairs if levels is not None}

    @property
    def penalty(self) -> str | None:
        """``"l1"`` for a lasso, by which ``SelectFromModel`` keeps what is nonzero."""
        values = vars(self)
        ratios = (values.get(name) for name in ("l1_ratio_", "l1_ratios", "l1_ratio"))
        ratio = next((ratio for ratio in ratios if ratio is not None), 0)
        return "l1" if np.all(np.equal(ratio, 1)) else None

    def _ignores_unseen(self) -> bool:
        """Validate ``handle_unknown``, and return whether it is ``"ignore"``."""
        choices = ("error", "ignore")
        return (
            settings.check_choice(self.handle_unknown, "handle_unknown", choices)
            != "error"
        )

    def _store_design(self, design: Design, family: Family) -> None:
        """Store what predictions need from the fit's ``design`` and ``family``."""
        self._store_columns(*design.input_shape)
        self._design_spec, self._family = design.spec, family
        self._needs_offset = (
            design.offset is not None and design.spec.offset_index is None
        )

    def _check_offset(self, offset: Any) -> None:
        """Raise ValueError if the fit had an offset and ``offset`` is None."""
        if offset is None and self._needs_offset:
            raise ValueError(
                "the model was fitted with an offset, so it needs offset= here. "
                "scikit-learn's scorers and calibrators pass only X: make the offset "
                "a column of X and set offset_column, or score with fl.OffsetScorer"
            )

    def _apply_design(self, X: Any, offset: Any) -> tuple[DesignMatrix, Names, Any]:
        """Return the terms of ``X``, their names and the offset, as in the fit."""
        X, names = self._validate_table(X)
        self._check_offset(offset)
        ignore_unseen = (
            self._design_spec.encoding is not None and self._ignores_unseen()
        )
        return apply_design_spec(self._design_spec, X, names, offset, ignore_unseen)

    def _predict_by_columns(self, X: Any, kind: int, double: bool) -> Array | None:
        """Predict from a large CSC matrix ``X`` without converting it to CSR.

        Return None if this path does not apply; the general one then reports any error.
        """
        is_direct = (
            self._design_spec == IDENTITY_SPEC
            and not self._needs_offset
            and self._column_names is None
            and not (self._covariance and self._covariance.aliasing)
        )
        if not (
            is_direct
            and X.nnz > 50_000
            and X.shape[1] == vars(self).get("n_features_in_")
        ):
            return None
        (coef, intercept), engine = self._get_coefficients(), self._get_engine()
        if coef.shape != (intercept.size, X.shape[1]):
            return None
        scores = compute_scores_from_transpose(
            as_matrix(X.T, "X", engine.n_threads)[0], coef, engine
        )
        return predict_linear(
            scores, np.eye(len(coef)), intercept, None, kind, engine, double
        )

    def _predict(self, X: Any, offset: Any, kind: int, double: bool = False) -> Array:
        """Return the prediction that the code ``kind`` selects.

        ``double`` forces a float64 result for float32 ``X``.
        """
        is_csc = getattr(X, "format", None) == "csc" and offset is None
        if (
            is_csc
            and (predictions := self._predict_by_columns(X, kind, double)) is not None
        ):
            return predictions
        X, names, offset = self._apply_design(X, offset)
        coef, intercept = self._get_coefficients()
        if offset is not None:
            offset = as_offset(offset, X.shape[0], len(coef))
        model, engine = (X, coef, intercept, offset), self._get_engine()
        if self._covariance is not None and self._covariance.aliasing:
            warn_about_undetermined_rows(X, self._covariance, engine)
        predictions = predict_linear(*model, kind, engine, double)
        if (
            predictions is None and kind == codes.EXPONENTIAL
        ):  # exp(eta) is out of range
            eta = require_finite(predict_linear(*model, codes.SCORE, engine), X, names)
            return self._family.compute_checked_mean(eta)
        return require_finite(predictions, X, names)


class Classifier(ClassifierMixin, Predictor):
    """A linear classifier, whose predictions may take an offset."""

    classes_: Array

    def _encode_response(self, y: Any, n: int) -> Array:
        return reindex_labels(self.classes_, *encode_class_labels(y, n))

    @supports_dask
    def decision_function(self, X: Any, offset: ArrayLike | None = None) -> Array:
        """Return the log odds of ``classes_[1]``, or with K > 2, each class's score."""
        return self._predict(X, offset, codes.SCORE)

    @supports_dask
    def predict_proba(self, X: Any, offset: ArrayLike | None = None) -> Array:
        """Return each class's probability for each row of ``X``: (n, K)."""
        return self._predict(X, offset, codes.PROBABILITY)

    @supports_dask
    def predict_log_proba(self, X: Any, offset: ArrayLike | None = None) -> Array:
        """Return the log probabilities, which stay finite where those underflow."""
        return self._predict(X, offset, codes.LOG_PROBABILITY)

    @supports_dask
    def predict(self, X: Any, offset: ArrayLike | None = None) -> Array:
        """Return the most probable class of each row of ``X``."""
        index = self._predict(X, offset, codes.CLASS_INDEX)
        return take_labels(self.classes_, index)

    def score(
        self,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        offset: ArrayLike | None = None,
    ) -> float:
        """Return the accuracy of the predictions for ``X`` against the labels ``y``."""
        y, offset = fill_weightless_targets(X, sample_weight, y, offset)
        predictions, y, weight = predict_with_targets(
            self.predict, X, y, sample_weight, offset=offset
        )
        return accuracy_score(y, predictions, sample_weight=weight)


class Regressor(RegressorMixin, Predictor):
    """A generalised linear regressor, whose predictions may take an offset."""

    family: Any
    link: str | None

    @supports_dask
    def predict(self, X: Any, offset: ArrayLike | None = None) -> Array:
        """Return the predicted mean of y for each row of ``X``."""
        if getattr(vars(self).get("_family"), "link", None) == "log":
            return self._predict(X, offset, codes.EXPONENTIAL)
        eta = self._predict(X, offset, codes.SCORE)
        return self._family.compute_checked_mean(eta)

    def _predict_float64_scores(self, X: Any, offset: Any = None) -> Array:
        return self._predict(X, offset, codes.SCORE, double=True)

    @np.errstate(all="ignore")
    def score(
        self,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        offset: ArrayLike | None = None,
    ) -> float:
        """Return the fraction of the deviance of ``y`` that is explained: R^2, or D^2.

        For a binomial model, pass any ``trials`` as ``sample_weight``.
        """
        y, offset = fill_weightless_targets(X, sample_weight, y, offset)
        eta, y, sample_weight = predict_with_targets(
            self._predict_float64_scores, X, y, sample_weight, offset=offset
        )
        family = self._family
        if family.has_normal_errors:
            return r2_score(y, family.compute_mean(eta), sample_weight=sample_weight)
        values = self._encode_response(y, len(eta)).astype(np.float64)
        weight = as_weights(sample_weight, len(eta))
        deviance = np.average(
            family.compute_unit_deviances(values, eta), weights=weight
        )
        if not np.ptp(values if weight is None else values[weight > 0]):
            return float(deviance == 0)  # as scikit-learn scores a constant y
        null_eta = family.compute_null_intercepts(
            values, weight, len(eta) if weight is None else weight.sum()
        )
        null_deviance = np.average(
            family.compute_unit_deviances(values, null_eta), weights=weight
        )
        return -np.inf if np.isnan(deviance) else float(1 - deviance / null_deviance)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = self.family != "gaussian" or self.link == "log"
        return tags
