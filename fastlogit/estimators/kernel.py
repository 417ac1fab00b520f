"""Logistic regression in the feature space of a kernel."""

import warnings
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.metrics.pairwise import KERNEL_PARAMS

from ..backends import codes
from ..datasets.moments import compute_class_moments
from ..datasets.training_data import TrainingData
from ..design.kernel_features import RANK_TOL, KernelTerms, compute_features
from ..limits import check_matrix_memory, check_memory
from ..matrices import Array, DesignMatrix
from ..validation import settings
from ..validation.alignment import warn_about_index_order
from ..validation.matrix import (
    Names,
    as_matrix,
    check_values,
    format_column,
    raise_for_non_finite_result,
)
from ..validation.vectors import as_weights
from .base import BaseClassifier, encode_weighted_labels, require_finite
from .logistic import LogisticRegression

MAX_EXACT_ROWS = 1000
DISTANCE_KERNELS = ("rbf", "laplacian")
POLYNOMIAL_KERNELS = ("poly", "polynomial")
#: These standardise the columns, unless ``gamma`` is given.
STANDARDISED_KERNELS = (*DISTANCE_KERNELS, *POLYNOMIAL_KERNELS, "sigmoid")
#: The linear kernel's matrix loses 8 digits of a column this much smaller than another.
MAX_LINEAR_SCALE_RATIO = 1e4


class KernelLogisticRegression(BaseClassifier):
    """Minimises ``sum(w * log loss) + alpha / 2 * |f|^2`` over a kernel's functions f.

    Parameters
    ----------
    kernel : str or callable
        A name of scikit-learn's ``pairwise_kernels``, a function of two matrices of
        rows, or (slowly) one of two rows.
    alpha : float
        Above 0.
    n_components : int, None or "auto"
        How many rows, drawn at random, are centres. With all of them (None) the fit is
        exact. ``"auto"`` is all of up to 1,000 rows, and beyond, ``2 sqrt(n)`` but from
        500 to 1,000.
    gamma : float, optional
        As in scikit-learn. By default it is 1 / d, and the ``"rbf"``, ``"laplacian"``,
        ``"poly"`` and ``"sigmoid"`` kernels then standardise each column.
    degree, coef0, kernel_params
        As in scikit-learn's ``Nystroem``.
    random_state : int or Generator, optional
        For the centres. None is a fixed seed.
    fit_intercept, class_weight, tol, max_iter, backend, n_threads, verbose
        As in `LogisticRegression`.

    Attributes
    ----------
    classes_, intercept_, converged_, solver_report_, n_iter_
        As in `LogisticRegression`.
    centres_ : ndarray of shape (m, d)
        Rows of X.
    dual_coef_ : ndarray of shape (1, m) or (K, m)
        Multiplies the kernel with each centre.

    Examples
    --------
    >>> import fastlogit as fl
    >>> X, y = [[0, 0], [1, 1], [0, 1], [1, 0]], [0, 0, 1, 1]
    >>> fl.KernelLogisticRegression().fit(X, y).predict(X)
    array([0, 0, 1, 1])
    """

    _export_kind = "kernel"
    kernel: Any
    alpha: float
    n_components: Any
    gamma: float | None
    degree: float
    coef0: float
    kernel_params: dict[str, Any] | None
    random_state: Any

    def __init__(
        self,
        kernel: Any = "rbf",
        alpha: float = 1.0,
        n_components: int | str | None = "auto",
        *,
        gamma: float | None = None,
        degree: float = 3,
        coef0: float = 1.0,
        kernel_params: dict[str, Any] | None = None,
        random_state: Any = None,
        fit_intercept: bool = True,
        class_weight: dict[Any, float] | str | None = None,
        tol: float = 1e-3,
        max_iter: int = 200,
        backend: str = "auto",
        n_threads: int | None = None,
        verbose: int = 0,
    ) -> None:
        self._store_parameters(locals())

    def fit(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit as `LogisticRegression.fit` does. ``X`` must be dense and numeric."""
        warn_about_index_order(X, y=y, sample_weight=sample_weight)
        X, names = as_matrix(X)
        (n, d) = _require_dense(X).shape
        alpha = settings.check_number(self.alpha, "alpha", positive=True)
        weight = as_weights(sample_weight, n)
        labels, index, _ = encode_weighted_labels(y, n, weight)
        terms = self._build_kernel_terms(X, names, weight)
        shared_parameters = (
            "fit_intercept",
            "class_weight",
            "tol",
            "max_iter",
            "backend",
            "n_threads",
            "verbose",
        )
        linear = LogisticRegression(
            alpha, **{name: getattr(self, name) for name in shared_parameters}
        )
        y = labels[index.astype(np.intp)]
        if (
            self.kernel == "linear"
            and (scale := _find_disparate_scales(terms)) is not None
        ):
            terms, dual_coef, intercept = _fit_on_columns(
                linear, terms, scale, X, y, weight
            )
        else:
            with np.errstate(all="ignore"):
                kernel_features, root = compute_features(terms, X)
                _warn_if_truncated(terms, root, alpha, names)
            linear.fit(kernel_features, y, weight)
            dual_coef, intercept = linear.coef_ @ root.T, linear.intercept_

        self._store_columns(d, names)
        self._kernel_terms, self.centres_ = terms, terms.centres
        self.dual_coef_, self.intercept_ = dual_coef, intercept
        self.classes_ = linear.classes_
        self.converged_, self.solver_report_ = linear.converged_, linear.solver_report_
        self.n_iter_ = linear.n_iter_
        return self

    def _build_kernel_terms(
        self, X: DesignMatrix, names: Names, weight: Array | None
    ) -> KernelTerms:
        """Return the kernel with its parameters, its scaling of ``X``, and centres."""
        (n, d), parameters = X.shape, dict(self.kernel_params or {})
        if not callable(self.kernel):
            settings.check_choice(self.kernel, "kernel", sorted(KERNEL_PARAMS))
            gamma = (
                1 / d
                if self.gamma is None
                else settings.check_number(self.gamma, "gamma", positive=True)
            )
            if unknown := set(parameters) - set(KERNEL_PARAMS[self.kernel]):
                raise ValueError(
                    f"the {self.kernel} kernel has no kernel_params {unknown}"
                )
            defaults = {
                "gamma": gamma,
                "degree": settings.check_number(self.degree, "degree"),
                "coef0": self.coef0,
            }
            parameters = {
                key: defaults[key] for key in KERNEL_PARAMS[self.kernel]
            } | parameters
        rows = TrainingData(X, np.zeros(n, np.bool_), weight)
        with np.errstate(all="ignore"):
            total, mean, scatter, _ = compute_class_moments(
                rows, 1, codes.DIAGONAL, self._get_engine()
            )
        if not np.isfinite(scatter + mean).all():
            raise_for_non_finite_result(X, names)
        shift, scale = np.zeros(d), np.ones(d)
        if self.kernel == "linear" and self.fit_intercept:  # a shift changes nothing
            shift = mean[0]
        if self.kernel in DISTANCE_KERNELS:
            shift = mean[0]
        has_gamma = self.gamma is not None or "gamma" in (self.kernel_params or ())
        if self.kernel in STANDARDISED_KERNELS and not has_gamma:
            shift = mean[0]
            scale = np.sqrt(np.where(scatter[0] > 0, scatter[0] / total, 1))
        return KernelTerms(
            self.kernel,
            parameters,
            shift,
            scale,
            X.take_rows(self._choose_centres(n, weight)),
        )

    def _choose_centres(self, n: int, weight: Array | None) -> Array:
        """Return the indices of the centres among ``n`` rows, drawn by ``weight``."""
        rows = np.arange(n) if weight is None else np.flatnonzero(weight)
        count = self.n_components
        if isinstance(count, str) and count == "auto":
            count = (
                None
                if len(rows) <= MAX_EXACT_ROWS
                else int(np.clip(2 * len(rows) ** 0.5, 500, 1000))
            )
        count = (
            len(rows)
            if count is None
            else min(settings.check_count(count, "n_components"), len(rows))
        )
        check_matrix_memory(count, "the centres' kernel", "use a smaller n_components")
        check_memory(n * count, "the features", "use a smaller n_components")
        if count == len(rows):
            return rows
        rng = settings.check_generator(self.random_state)
        probabilities = (
            None if weight is None else weight[rows] / weight.sum(dtype=np.float64)
        )
        return np.sort(rng.choice(rows, count, replace=False, p=probabilities))

    def _predict(self, X: Any, kind: int) -> Array:
        X, names = self._validate_matrix(X)
        model = self.dual_coef_, self.intercept_, kind, self._get_engine()
        if self._kernel_terms.kernel != "rbf":  # others may hide a NaN, or fail on it
            check_values(_require_dense(X), names)
        with np.errstate(all="ignore"):
            blocks = self._kernel_terms.predict(_require_dense(X), *model)
        predictions = [require_finite(block, X, names) for block in blocks]
        is_float32 = X.dtype == np.float32 and kind != codes.CLASS_INDEX
        return np.concatenate(predictions, dtype=np.float32 if is_float32 else None)


def _find_disparate_scales(terms: KernelTerms) -> Array | None:
    """Return the columns' sizes if they are too unequal for a linear kernel's matrix.

    Return None otherwise, or if the centres are too few to span the columns.
    """
    sizes = np.abs(terms.centres - terms.shift).max(axis=0)
    varying_sizes = sizes[np.ptp(terms.centres, axis=0) > 0]
    is_disparate = (MAX_LINEAR_SCALE_RATIO * varying_sizes < sizes.max()).any()
    if not is_disparate or len(terms.centres) <= len(sizes):
        return None
    return np.where(sizes > 0, sizes, 1)


def _fit_on_columns(
    linear: LogisticRegression,
    terms: KernelTerms,
    scale: Array,
    X: DesignMatrix,
    y: Array,
    weight: Array | None,
) -> tuple[KernelTerms, Array, Array]:
    """Fit ``linear`` on ``X``, which is the feature space of the linear kernel.

    Return the same function as (terms, dual coefficients, intercept) for the linear
    kernel of the columns divided by ``scale``.
    """
    linear.fit(X.take_rows(slice(None)) - terms.shift, y, weight)
    centres = (terms.centres - terms.shift) / scale
    dual_coef = np.linalg.lstsq(centres.T, (linear.coef_ * scale).T)[0].T
    return replace(terms, scale=scale), dual_coef, linear.intercept_


def _warn_if_truncated(
    terms: KernelTerms, root: Array, alpha: float, names: Names
) -> None:
    """Warn if ``root`` omits eigenvalues that ``alpha`` would not suppress."""
    is_unbounded = terms.kernel in (*POLYNOMIAL_KERNELS, "linear")
    max_eigenvalue = 1 / np.einsum("ij,ij->j", root, root).min()
    if is_unbounded and len(root) > root.shape[1] and RANK_TOL * max_eigenvalue > alpha:
        sizes = np.abs((terms.centres - terms.shift) / terms.scale).max(axis=0)
        warnings.warn(
            f"The {terms.kernel} kernel loses the smaller columns of X to rounding, "
            f"since {format_column(names, int(sizes.argmax()))} reaches "
            f"{sizes.max():.3g}; standardise X, or for a polynomial leave gamma=None.",
            stacklevel=3,
        )


def _require_dense(X: DesignMatrix) -> DesignMatrix:
    """Return ``X``, or raise ValueError if it is sparse."""
    if X.is_sparse:
        raise ValueError(
            "X is sparse, but a kernel model needs dense data; use toarray()"
        )
    return X
