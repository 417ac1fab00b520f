"""Gaussian classes: linear and quadratic discriminant analysis."""

from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags

from ..backends import codes
from ..datasets.engine import Engine
from ..datasets.moments import to_factored_moments
from ..datasets.prediction import predict_linear
from ..datasets.training_data import TrainingData
from ..design.basis import Polynomial
from ..exceptions import UnavailableError
from ..generative import covariances, gaussians
from ..generative.bayes_rule import to_linear_form
from ..generative.covariances import CovarianceOptions
from ..generative.discriminant import (
    estimate_low_rank_root,
    expand_quadratic_discriminant,
    factorise_covariances,
    solve_linear_discriminant,
)
from ..generative.distant_classes import find_local_references, recentre_linear_form
from ..generative.sufficient_statistics import (
    FitInput,
    SufficientStatistics,
    compute_checked_moments,
)
from ..matrices import Array, DesignMatrix
from ..validation import settings
from ..validation.matrix import Names
from .base import require_finite
from .dask_prediction import supports_dask
from .gaussian_base import GaussianClassifier

# They need a d x d matrix, which a fit on few rows does not form.
LAZY_ATTRIBUTES = ("covariance_", "_precision_roots", "_log_normalisers")


class LinearDiscriminantAnalysis(
    ClassNamePrefixFeaturesOutMixin, TransformerMixin, GaussianClassifier
):
    """Gaussian classes with one covariance, whose boundaries are straight.

    Parameters
    ----------
    covariance : {"full", "diagonal", "spherical", "identity"}
        Only ``"full"`` forms a d x d matrix; with over 100 columns and under half as
        many rows in memory, not until ``covariance_`` or a density is asked for.
    priors : "uniform" or array of shape (K,), optional
        By default, each class's fraction of the weight. Priors shift the log odds, and
        do not affect the covariance.
    shrinkage : float from 0 to 1 or "auto", optional
        Shrink a full covariance towards its diagonal; ``"auto"`` is Ledoit-Wolf.
    unbiased : bool
        Divide the scatter by n - K, as R does, not by n.
    n_components : int, optional
        How many directions `transform` keeps; by default min(K - 1, d).
    backend : {"auto", "cython", "numba", "reference"}
    n_threads : int, optional
    solver, store_covariance
        Accepted for compatibility with scikit-learn, and ignored.

    Attributes
    ----------
    classes_, priors_ : ndarray of shape (K,)
    means_ : ndarray of shape (K, d)
    covariance_ : ndarray of shape (d, d), or (d,) unless it is full
    shrinkage_ : float
    coef_ : ndarray of shape (1, d) for two classes, else (K, d)
    intercept_ : ndarray of shape (1,) or (K,)
    xbar_, scalings_ : ndarray of shape (d,) and (d, n_components)
        `transform` is ``(X - xbar_) @ scalings_``.
    explained_variance_ratio_ : ndarray of shape (n_components,)

    Examples
    --------
    >>> import fastlogit as fl
    >>> model = fl.LinearDiscriminantAnalysis().fit([[0], [2], [4], [6]], [0, 0, 1, 1])
    >>> model.coef_, model.intercept_
    (array([[4.]]), array([-12.]))
    """

    _export_kind = "lda"
    coef_: Array
    intercept_: Array
    xbar_: Array
    scalings_: Array
    _is_pooled = True
    _covariance_types = ("full", "diagonal", "spherical", "identity")

    def __init__(
        self,
        covariance: str = "full",
        *,
        priors: ArrayLike | None = None,
        shrinkage: float | str | None = None,
        unbiased: bool = False,
        n_components: int | None = None,
        backend: str = "auto",
        n_threads: int | None = None,
        solver: str = "auto",
        store_covariance: bool = True,
    ) -> None:
        self.covariance = covariance
        self.priors = priors
        self.shrinkage = shrinkage
        self.unbiased = unbiased
        self.n_components = n_components
        self.backend = backend
        self.n_threads = n_threads
        self.solver = solver
        self.store_covariance = store_covariance

    def _compute_statistics(
        self, rows: TrainingData, engine: Engine
    ) -> SufficientStatistics:
        assert rows.classes is not None
        X = rows.X
        n, d = X.shape
        if (
            d <= max(2 * n, gaussians.MIN_LOW_RANK_COLUMNS)
            or self.covariance != "full"
            or X.is_sparse
            or self._check_shrinkage() is None
        ):
            return super()._compute_statistics(rows, engine)
        moments = compute_checked_moments(rows, codes.DIAGONAL, engine)
        return SufficientStatistics(rows.classes, to_factored_moments(rows, moments))

    def _store_estimate(self, attributes: dict[str, Any]) -> None:
        for name in LAZY_ATTRIBUTES:  # those of an earlier fit
            self.__dict__.pop(name, None)
        super()._store_estimate(attributes)

    def __getattr__(self, name: str) -> Any:
        """After a fit on few rows, compute the `LAZY_ATTRIBUTES` on first access."""
        if name not in LAZY_ATTRIBUTES or "_scatter_divisor" not in vars(self):
            return object.__getattribute__(self, name)
        moments, divisor = self._moments, self._scatter_divisor
        try:
            covariance = covariances.compute_covariances(moments, True, divisor)
        except ValueError as error:
            raise UnavailableError(error) from None
        variances = covariances.get_diagonals(covariance)
        scales = covariances.compute_column_scales(*moments[:2], variances)
        options = CovarianceOptions("full", True, self.unbiased, self.shrinkage_)
        shrinkages = np.array([self.shrinkage_])
        estimate = factorise_covariances(covariance, scales, shrinkages, options)
        self.__dict__.update(self._to_attributes(moments, estimate))
        return vars(self)[name]

    def _estimate(self, fit_input: FitInput) -> dict[str, Any]:
        moments = fit_input.statistics.moments
        n_components = self._check_n_components(*moments.means.shape)
        attributes: dict[str, Any]
        multiply_root: Callable[..., Array]
        if moments.form == codes.FACTORED:
            shrinkage = self._check_shrinkage() or 0.0
            divisor = covariances.compute_divisors(moments, True, self.unbiased)
            multiply_root = estimate_low_rank_root(fit_input, divisor, shrinkage)
            attributes = {
                "means_": moments.means,
                "shrinkage_": shrinkage,
                "_scatter_divisor": divisor,
            }
        else:
            attributes = self._estimate_gaussians(fit_input)
            root = attributes["_precision_roots"][0]
            multiply_root = partial(gaussians.multiply_root, root=root)
        solution = solve_linear_discriminant(fit_input, multiply_root, n_components)
        return attributes | {
            "coef_": solution.coef,
            "intercept_": solution.intercept,
            "xbar_": solution.centre,
            "scalings_": solution.scalings,
            "explained_variance_ratio_": solution.explained_variance_ratio,
            "_n_features_out": n_components,
            "_local_references": find_local_references(
                solution.coef, moments.means, moments.weights > 0
            ),
        }

    def _check_n_components(self, n_classes: int, d: int) -> int:
        """Return the validated ``n_components``, for ``n_classes`` and ``d``."""
        maximum = min(n_classes - 1, d)
        if self.n_components is None:
            return maximum
        count = settings.check_count(self.n_components, "n_components")
        if count > maximum:
            raise ValueError(f"n_components is {count}, but min(K - 1, d) is {maximum}")
        return count

    def _compute_predictions(
        self, X: DesignMatrix, names: Names, kind: int
    ) -> Array | None:
        engine, model = self._get_engine(), (self.coef_, self.intercept_, None)
        predictions = predict_linear(X, *model, kind, engine)
        if predictions is None or (references := self._local_references) is None:
            return predictions
        row_references = references[
            predict_linear(X, *model, codes.CLASS_INDEX, engine)
        ]
        for k in np.unique(row_references[row_references >= 0]):
            form = recentre_linear_form(self.coef_, self.means_, self._log_priors, k)
            if (local := predict_linear(X, *form, None, kind, engine)) is None:
                return None
            predictions[row_references == k] = local[row_references == k]
        return predictions

    @cached_property
    def _local_references(self) -> Array | None:
        """The result of `find_local_references` for a model from a file."""
        return find_local_references(self.coef_, self.means_, self._moments.weights > 0)

    def _to_logistic_form(self) -> tuple[Array, Array, None]:
        return self.coef_.copy(), self.intercept_.copy(), None

    @supports_dask
    def transform(self, X: Any) -> Array:
        """Project ``X`` on Fisher's directions, with unit variance within classes."""
        X, names = self._validate_matrix(X)
        coef, intercept = self.scalings_.T, -self.xbar_ @ self.scalings_
        scores = predict_linear(
            X, coef, intercept, None, codes.SCORE, self._get_engine()
        )
        return require_finite(scores, X, names).reshape(-1, len(coef))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


class QuadraticDiscriminantAnalysis(GaussianClassifier):
    """Gaussian classes with a covariance each, whose boundaries are conics.

    Parameters
    ----------
    covariance : {"full", "diagonal", "spherical"}
        ``"diagonal"`` is Gaussian naive Bayes. Only ``"full"`` forms d x d matrices.
    priors : "uniform" or array of shape (K,), optional
        By default, each class's fraction of the weight.
    shrinkage : float from 0 to 1 or "auto", optional
        Shrink each full covariance towards its diagonal; ``"auto"`` is Ledoit-Wolf.
    unbiased : bool
        Divide each class's scatter by its size less 1, as R does.
    reg_param : float from 0 to 1
        scikit-learn's shrinkage towards the identity, which depends on the units of X.
    backend : {"auto", "cython", "numba", "reference"}
    n_threads : int, optional
    solver, store_covariance
        Accepted for compatibility with scikit-learn, and ignored.

    Attributes
    ----------
    classes_, priors_, shrinkage_ : ndarray of shape (K,)
    means_ : ndarray of shape (K, d)
    covariance_ : ndarray of shape (K, d, d), or (K, d) unless it is full

    Examples
    --------
    >>> import fastlogit as fl
    >>> X, y = [[-1], [1], [-5], [5]], ["narrow", "narrow", "wide", "wide"]
    >>> fl.QuadraticDiscriminantAnalysis().fit(X, y).predict([[0], [4]]).tolist()
    ['narrow', 'wide']
    """

    _export_kind = "qda"
    _is_pooled = False
    _covariance_types = ("full", "diagonal", "spherical")

    def __init__(
        self,
        covariance: str = "full",
        *,
        priors: ArrayLike | None = None,
        shrinkage: float | str | None = None,
        unbiased: bool = False,
        reg_param: float = 0.0,
        backend: str = "auto",
        n_threads: int | None = None,
        solver: str = "auto",
        store_covariance: bool = True,
    ) -> None:
        self.covariance = covariance
        self.priors = priors
        self.shrinkage = shrinkage
        self.unbiased = unbiased
        self.reg_param = reg_param
        self.backend = backend
        self.n_threads = n_threads
        self.solver = solver
        self.store_covariance = store_covariance

    def _estimate(self, fit_input: FitInput) -> dict[str, Any]:
        ridge = settings.check_fraction(self.reg_param, "reg_param")
        return self._estimate_gaussians(fit_input, ridge)

    def _compute_predictions(
        self, X: DesignMatrix, names: Names, kind: int
    ) -> Array | None:
        return self._predict_gaussian(
            X, self._log_priors, kind, len(self.classes_) == 2
        )

    def _to_logistic_form(self) -> tuple[Array, Array, Polynomial]:
        coef, intercept, basis = expand_quadratic_discriminant(
            self.means_,
            covariances.get_diagonals(self.covariance_),
            self._precision_roots,
            self._log_normalisers,
            self._moments.weights > 0,
        )
        return *to_linear_form(coef, intercept + self._log_priors), basis
