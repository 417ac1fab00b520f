"""The base class of LDA and QDA."""

from typing import Any

import numpy as np
from sklearn.utils import Tags

from ..backends import codes
from ..datasets.engine import Engine
from ..datasets.moments import Moments
from ..datasets.prediction import predict_gaussian
from ..datasets.training_data import TrainingData
from ..generative import gaussians
from ..generative.covariances import CovarianceOptions
from ..generative.discriminant import CovarianceEstimate, estimate_covariances
from ..generative.sufficient_statistics import (
    FitInput,
    SufficientStatistics,
    compute_checked_moments,
)
from ..limits import check_covariance_memory
from ..matrices import Array, DesignMatrix
from ..validation import settings
from ..validation.matrix import Names
from .generative import GenerativeClassifier


def _reject_sparse(X: DesignMatrix) -> None:
    """Raise ValueError if ``X`` is sparse, which a full covariance cannot use."""
    if X.is_sparse:
        raise ValueError(
            "X is sparse, but covariance='full' needs dense data; use toarray(), or "
            "covariance='diagonal'"
        )


class GaussianClassifier(GenerativeClassifier):
    """Gaussian classes, with a covariance each or one pooled covariance."""

    covariance: str
    shrinkage: Any
    unbiased: bool
    solver: str
    means_: Array
    covariance_: Array
    _precision_roots: Array
    _log_normalisers: Array
    _residuals: tuple[Array, ...] | None = None  # see `SufficientStatistics`
    _is_pooled: bool
    _covariance_types: tuple[str, ...]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = self.covariance != "full"
        return tags

    def _predict_gaussian(
        self, X: DesignMatrix, constants: Array, kind: int, log_odds: bool
    ) -> Array | None:
        """Return the prediction ``kind`` from the log densities plus ``constants``.

        With ``log_odds``, two classes have one score. None means a non-finite result.
        """
        if self._precision_roots.ndim == 3:
            _reject_sparse(X)
        model = self.means_, self._precision_roots, self._log_normalisers + constants
        return predict_gaussian(X, *model, kind, self._get_engine(), log_odds)

    def _check_parameters(self, is_full_fit: bool) -> None:
        settings.check_choice(self.covariance, "covariance", self._covariance_types)
        settings.check_flag(self.unbiased, "unbiased")
        settings.check_choice(self.solver, "solver", ("auto", "svd", "lsqr", "eigen"))
        if self._check_shrinkage() is None and not is_full_fit:
            raise ValueError(
                f"shrinkage={self.shrinkage!r} reads the rows twice, so it needs fit; "
                "for partial_fit give a number, such as the shrinkage_ of a first batch"
            )

    def _compute_statistics(
        self, rows: TrainingData, engine: Engine
    ) -> SufficientStatistics:
        assert rows.classes is not None
        X, form = rows.X, codes.DIAGONAL
        if self.covariance == "full":
            _reject_sparse(X)
            form = codes.POOLED if self._is_pooled else codes.PER_CLASS
            check_covariance_memory(
                X.shape[1], 1 if self._is_pooled else len(rows.classes)
            )
        return SufficientStatistics(
            rows.classes, compute_checked_moments(rows, form, engine)
        )

    def _get_statistics(self) -> SufficientStatistics:
        return super()._get_statistics()._replace(residuals=self._residuals)

    def _store_estimate(self, attributes: dict[str, Any]) -> None:
        self.__dict__.pop("_residuals", None)
        super()._store_estimate(attributes)

    def _estimate_gaussians(
        self, fit_input: FitInput, ridge: float = 0.0
    ) -> dict[str, Any]:
        """Return the class densities' attributes, with any ``ridge`` shrinkage."""
        shrinkage = self._check_shrinkage()
        options = CovarianceOptions(
            self.covariance, self._is_pooled, self.unbiased, shrinkage, ridge
        )
        estimate = estimate_covariances(fit_input, options)
        attributes = self._to_attributes(fit_input.statistics.moments, estimate)
        if estimate.residuals is not None:
            attributes["_residuals"] = tuple(estimate.residuals)
        return attributes

    def _to_attributes(
        self, moments: Moments, estimate: CovarianceEstimate
    ) -> dict[str, Any]:
        """Return the fitted attributes that hold ``moments`` and ``estimate``."""
        covariance, shrinkages, roots, _ = estimate
        log_normalisers = gaussians.compute_log_normalisers(roots)
        return {
            "means_": moments.means,
            "covariance_": covariance[0] if self._is_pooled else covariance,
            "shrinkage_": shrinkages[0] if self._is_pooled else shrinkages,
            "_precision_roots": roots,
            "_log_normalisers": np.resize(log_normalisers, len(moments.weights)),
        }

    def _check_shrinkage(self) -> float | None:
        """Return the validated ``shrinkage``, or None for the Ledoit-Wolf estimate."""
        is_full = self.covariance == "full"
        if not isinstance(self.shrinkage, str):
            return settings.check_fraction(self.shrinkage or 0, "shrinkage") * is_full
        settings.check_choice(self.shrinkage, "shrinkage", ("auto", "ledoit-wolf"))
        return None if is_full else 0.0

    def _compute_log_densities(self, X: DesignMatrix, names: Names) -> Array | None:
        return self._predict_gaussian(X, np.zeros(1), codes.SCORE, False)

    def _sample_class(self, k: int, n: int, rng: np.random.Generator) -> Array:
        covariance = self.covariance_ if self._is_pooled else self.covariance_[k]
        return gaussians.sample_gaussian(self.means_[k], covariance, n, rng)
