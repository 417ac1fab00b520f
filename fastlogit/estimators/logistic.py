"""Binary and multinomial logistic regression."""

from copy import deepcopy
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from ..datasets.training_data import TrainingData, multiply_weights
from ..design.basis import Expansion
from ..design.design import Design, DesignSpec
from ..families import Family, get_classifier_family
from ..glm.fitting import FitResult
from ..glm.parameters import to_output_offset
from ..inference.class_order import find_class_order
from ..matrices import Array
from ..validation import settings
from ..validation.alignment import warn_about_index_order
from ..validation.labels import (
    drop_empty_classes,
    get_declared_levels,
    sum_class_weights,
)
from ..validation.vectors import as_weights, fill_weightless_rows
from .base import encode_class_labels
from .inference import Inference
from .predictors import Classifier
from .single_class import fit_single_class


class LogisticRegression(Classifier, Inference):
    """Logistic regression that reaches the optimum on raw, unscaled data.

    It minimises ``sum(w * log loss) + alpha * sum(penalty_factor * penalty(coef))``,
    which by default is scikit-learn's objective. Three or more classes are fitted as
    one multinomial model.

    Parameters
    ----------
    alpha : float
        Strength of the penalty; 0 gives maximum likelihood.
    C : float, optional
        scikit-learn's ``1 / alpha``. Give one of the two.
    l1_ratio : float from 0 to 1
        ``penalty(b)`` is ``l1_ratio * |b| + (1 - l1_ratio) / 2 * b ** 2``: 0 is ridge
        and 1 the lasso.
    penalty_factor : array of shape (d,) or dict by name, optional
        Multiplies ``alpha`` for each column.
    standardize : bool
        Penalise the coefficients of standardised columns. ``coef_`` keeps X's units.
    fit_intercept : bool
    class_weight : dict or "balanced", optional
        Multiplies the weights of each class's rows.
    offset_column : str or int, optional
        A column of X that is an offset and gets no coefficient. Unlike ``offset=``, it
        passes through pipelines and cross-validation.
    handle_unknown : {"error", "ignore"}
        For a level of a categorical column that the fit did not see. If it is ignored,
        it adds nothing to the predictor.
    solver : {"auto", "irls"}
        ``"irls"`` is plain Newton-Raphson. scikit-learn's names all mean ``"auto"``.
    basis : Polynomial or Basis, optional
        Fit on terms made from the columns. They are computed a block of rows at a time.
        ``coef_`` and ``penalty_factor`` then have an entry for each term.
    firth, cov_type, weight_type
        As in `GLM`. Standard errors, tests and ``summary()`` need ``alpha=0``.
    tol : float
        Distance from the optimum at which to stop, in standard errors. With L1, the
        objective ends within ``tol ** 2 / 100`` of its minimum, relatively.
    max_iter : int
    warm_start : bool
        Begin at the last fit, if it had the same classes and number of columns.
    backend : {"auto", "cython", "numba", "reference"}
    n_threads : int, optional
        By default, the cores that the process may use. It never changes the result.
    random_state : ignored
        Fits are deterministic.
    verbose : int
        1 prints a line for each step.

    Attributes
    ----------
    classes_ : ndarray of shape (K,)
    coef_ : ndarray of shape (1, d) for two classes, else (K, d)
    intercept_ : ndarray of shape (1,) or (K,)
    term_names_ : list of d strings
        Such as ``carrier[UA]`` for a level of a categorical column.
    categories_ : dict
        The levels of each such column.
    converged_ : bool
        Whether a bound certifies that the fit is within ``tol``.
    solver_report_ : record
        ``gap`` bounds the objective minus its minimum. ``attempts`` has the ``solver``,
        ``n_passes``, ``n_iter`` and ``status`` of each solver that ran.
    aliased_ : ndarray of bool, shape (d,)
        Columns that earlier ones determine. Their coefficients are 0.
    n_iter_ : ndarray of shape (1,)
        Steps taken on all the rows.
    n_features_in_, feature_names_in_
        As in scikit-learn.
    params_, std_err_, p_values_, cov_params_, loglik_, deviance_, aic_, ...
        As in `GLM`. With K > 2 they have a row for each class against the first.
        For a categorical y, the first class is its first declared level.

    Examples
    --------
    >>> import fastlogit as fl
    >>> X, y = [[1], [2], [3], [4], [5]], ["no", "no", "yes", "no", "yes"]
    >>> model = fl.LogisticRegression().fit(X, y)
    >>> model.predict_proba([[5]]).round(2)
    array([[0.31, 0.69]])
    """

    def __init__(
        self,
        alpha: float = 1.0,
        *,
        C: float | None = None,
        l1_ratio: float = 0.0,
        penalty_factor: ArrayLike | None = None,
        standardize: bool = False,
        fit_intercept: bool = True,
        class_weight: dict[Any, float] | str | None = None,
        offset_column: str | int | None = None,
        handle_unknown: str = "error",
        solver: str = "auto",
        basis: Expansion | None = None,
        firth: bool = False,
        cov_type: str | None = "auto",
        weight_type: str = "auto",
        tol: float = 1e-3,
        max_iter: int = 200,
        warm_start: bool = False,
        backend: str = "auto",
        n_threads: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self.alpha = alpha
        self.C = C
        self.l1_ratio = l1_ratio
        self.penalty_factor = penalty_factor
        self.standardize = standardize
        self.fit_intercept = fit_intercept
        self.class_weight = class_weight
        self.offset_column = offset_column
        self.handle_unknown = handle_unknown
        self.solver = solver
        self.basis = basis
        self.firth = firth
        self.cov_type = cov_type
        self.weight_type = weight_type
        self.tol = tol
        self.max_iter = max_iter
        self.warm_start = warm_start
        self.backend = backend
        self.n_threads = n_threads
        self.random_state = random_state
        self.verbose = verbose

    def fit(
        self,
        X: Any,
        y: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        offset: ArrayLike | None = None,
        clusters: ArrayLike | None = None,
        strata: ArrayLike | None = None,
    ) -> Self:
        """Fit the model. If this fails or is interrupted, the model stays as it was.

        Parameters
        ----------
        X : array, sparse matrix or frame of shape (n, d)
            Or rows that are not in memory: a Parquet path, a Dask array or frame, or
            chunks (a re-iterable, or a function that returns an iterator). A chunk may
            be ``(X, y)``; with frames, each vector may be the name of a column.
        y : array of shape (n,)
            Labels of any sortable type.
        sample_weight : array of shape (n,), optional
            Each row's weight in the loss; see ``weight_type``. A row of weight 0 is
            ignored, whatever its y and offset hold.
        offset : array of shape (n,), or (n, K) for three or more classes, optional
            Added to the linear predictor. Predictions then need an offset too.
        clusters : array of shape (n,), or array or frame of shape (n, m), optional
            Labels of groups of rows that may be correlated, for the standard errors.
            Several columns give multi-way clusters.
        strata : array of shape (n,), optional
            Labels of the strata of a sampling design, within which the rows or the
            clusters were drawn. They imply ``weight_type="sampling"``.
        """
        warn_about_index_order(
            X,
            y=y,
            sample_weight=sample_weight,
            offset=offset,
            clusters=clusters,
            strata=strata,
        )
        options = self._check_options(self._get_alpha(), self.l1_ratio)
        if fit_single_class(self, X, y, sample_weight, offset):
            return self
        design, training_data = self._prepare(
            X, y, sample_weight, offset, None, clusters, strata, None, options
        )
        classes = training_data.classes
        assert classes is not None
        warm = self.warm_start and np.array_equal(
            getattr(self, "classes_", ()), classes
        )
        self._store_result(self._fit(design, training_data, options, warm), classes)
        return self

    def _build_rows(
        self,
        design: Design,
        y: Any,
        family: Family | None,
        sample_weight: Any,
        trials: Any,
    ) -> TrainingData:
        """Encode the labels ``y`` and weight the classes, which decide the family."""
        n = design.X.shape[0]
        frequency_weights, offset = as_weights(sample_weight, n), design.offset
        declared_levels = None if type(y) is np.ndarray else get_declared_levels(y)
        if frequency_weights is not None:
            y = fill_weightless_rows(y, "y", frequency_weights)
            offset = fill_weightless_rows(offset, "offset", frequency_weights)
        classes, index = encode_class_labels(y, n)
        class_weights = self._compute_class_weights(classes, index, frequency_weights)
        prior_weights = None if class_weights is None else class_weights.take(index)
        weight = multiply_weights(frequency_weights, prior_weights)
        classes, index = drop_empty_classes(classes, index, weight)
        family = get_classifier_family(len(classes))
        if design.spec.offset_index is not None and len(classes) > 2:
            raise ValueError(
                "offset_column needs two classes; pass offset of shape (n, K)"
            )
        offsets = to_output_offset(offset, n, family)
        rows = TrainingData(
            design.X,
            index,
            frequency_weights,
            offsets,
            None,
            design.names,
            family,
            classes,
            prior_weights is not None,
            class_order=find_class_order(classes, declared_levels),
        )
        return rows.with_weights(frequency_weights, prior_weights)

    def _store_result(self, result: FitResult, classes: Array) -> None:
        """Store the coefficients and the iteration count of ``result``."""
        self._store_coefficients(classes, result.coef, result.intercept)
        self.n_iter_ = np.array([result.n_iter])

    def _store_coefficients(self, classes: Array, coef: Array, intercept: Any) -> None:
        """Store ``classes``, ``coef`` and ``intercept`` in scikit-learn's shapes."""
        self.classes_, self.intercept_ = classes, np.array(intercept, ndmin=1)
        self.coef_ = coef.reshape(len(self.intercept_), -1)

    def _initialise_from(self, source: Any, coef: Array, intercept: Array) -> None:
        """Become a fit of 0 iterations, with the classes and columns of ``source``."""
        self._design_spec = DesignSpec(basis=deepcopy(self.basis))
        self._family = get_classifier_family(len(source.classes_))
        self._store_columns(source.n_features_in_, source._column_names)
        self._store_coefficients(source.classes_.copy(), coef, intercept)
        self.converged_, self.aliased_ = False, np.zeros(coef.shape[1], dtype=bool)
        self.n_iter_, self.solver_report_ = np.array([0]), None
        self._likelihood = self._covariance = None
        self._class_order = self._fingerprint = None
        self._separated = np.zeros_like(self.aliased_)
        self._has_intercept, self._needs_offset = True, False
        self._is_penalised = self._has_l1 = self._is_firth = self._is_class_weighted = (
            False
        )

    def _get_alpha(self) -> Any:
        """Return the penalty strength, from ``alpha`` or from ``C``."""
        if self.C is None:
            return self.alpha
        if self.alpha != 1.0:
            raise ValueError("give either C or alpha, not both: C is 1 / alpha")
        return (
            0.0
            if np.inf == self.C
            else 1 / settings.check_number(self.C, "C", positive=True)
        )

    def _compute_class_weights(
        self, classes: Array, index: Array, weight: Array | None
    ) -> Array | None:
        """Return the ``class_weight`` of each of ``classes``, or None."""
        class_weight = self.class_weight
        if class_weight is None:
            return None
        if isinstance(class_weight, dict):
            labels = classes.tolist()
            # A fold may lack a class. An extra key beside a missing one is a typo.
            if set(class_weight) - set(labels) and set(labels) - set(class_weight):
                raise ValueError(
                    f"class_weight has keys {list(class_weight)}, "
                    f"but the classes are {labels}"
                )
            class_weights = np.array(
                [
                    settings.check_number(class_weight.get(c, 1), "class_weight")
                    for c in labels
                ]
            )
        elif isinstance(class_weight, str) and class_weight == "balanced":
            totals = sum_class_weights(index, weight, len(classes))
            class_weights = (
                totals.sum() / np.count_nonzero(totals) / np.where(totals, totals, 1)
            )
        else:
            raise ValueError(
                f"class_weight must be a dict or 'balanced', not {class_weight!r}"
            )
        return class_weights
