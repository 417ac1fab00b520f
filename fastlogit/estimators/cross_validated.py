"""Linear models that choose their penalty by cross-validation."""

import warnings
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import is_classifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import check_cv
from sklearn.utils.metadata_routing import MetadataRequest, get_routing_for_object

from ..datasets.training_data import TrainingData
from ..design.basis import Expansion
from ..design.design import Design, build_design
from ..glm.alpha_grid import check_alphas
from ..glm.cross_validation import (
    Scorer,
    SearchOptions,
    choose_penalty,
    cross_validate,
)
from ..glm.fitting import FitResult
from ..glm.options import check_solver_options
from ..matrices import Array
from ..validation import settings
from ..validation.alignment import warn_about_index_order
from ..validation.response import check_family
from .fold_scorer import CoefficientSetter, FoldScorer
from .glm import GLM
from .linear import LinearModel
from .logistic import LogisticRegression
from .single_class import fit_single_class

DEFAULT_ALPHA_COUNT = 30


class CrossValidated(LinearModel):
    """Chooses a penalty by cross-validation, and refits it on all the rows."""

    alphas: Any
    alpha_min_ratio: float | None
    l1_ratio: Any
    cv: Any
    scoring: Any
    rule: str
    _builtin_scoring: str  # the scoring that the kernels compute
    _loss_multiplier: float  # that score is -_loss_multiplier times the mean loss

    solver, firth, cov_type, warm_start = "auto", False, None, False

    def get_metadata_routing(self) -> MetadataRequest:
        """Return the requests; by default ``fit`` takes ``groups`` if ``cv`` does."""
        request = super().get_metadata_routing()
        if request.fit.requests["groups"] is None:
            uses_groups = get_routing_for_object(self.cv).consumes("split", ["groups"])
            request.fit.add_request(param="groups", alias=bool(uses_groups))
        return request

    def _get_candidates(self) -> tuple[Array | int, Any]:
        """Return the alphas, or how many to derive, and the L1 ratios to try."""
        return check_alphas(self.alphas, DEFAULT_ALPHA_COUNT), self.l1_ratio

    def _search_and_refit(
        self,
        split_arguments: tuple[Any, Any],
        design: Design,
        training_data: TrainingData,
        store_coefficients: CoefficientSetter,
    ) -> FitResult:
        """Store the scores and the chosen penalty, and return its fit on all rows.

        ``split_arguments`` is the user's (X, groups). ``store_coefficients`` sets
        those of a model, for a scorer.
        """
        alphas, ratios = self._get_candidates()
        if not np.size(ratios):
            raise ValueError("l1_ratio must have at least one value")
        rule = settings.check_choice(self.rule, "rule", ("min", "1se"))
        verbose = settings.check_number(self.verbose, "verbose")
        search = SearchOptions(
            [
                settings.check_fraction(ratio_index, "l1_ratio")
                for ratio_index in np.ravel(ratios).tolist()
            ],
            alphas,
            self.alpha_min_ratio,
            design.penalty_factor,
            settings.check_flag(self.standardize, "standardize"),
            settings.check_flag(self.fit_intercept, "fit_intercept"),
            check_solver_options(self.tol, self.max_iter, verbose > 1),
            self._get_engine(),
            print if verbose else None,
        )
        scorer: Scorer | float = -self._loss_multiplier
        if self.scoring is not None and self.scoring != self._builtin_scoring:
            scorer = FoldScorer(
                self,
                self.scoring,
                split_arguments[0],
                design,
                training_data,
                store_coefficients,
            )
        scores = cross_validate(
            training_data,
            self._make_folds(*split_arguments, training_data),
            search,
            scorer,
        )
        ratio_index, alpha_index = choose_penalty(scores, rule)
        if np.isneginf(scores.values).any():
            warnings.warn(
                "Some penalties were ruled out: they give a test row an impossible "
                "mean. Under link='log', every mean is possible.",
                stacklevel=3,
            )
        if scores.n_unconverged:
            warnings.warn(
                f"{scores.n_unconverged} of the folds' fits stopped short of the "
                "optimum.",
                ConvergenceWarning,
                stacklevel=3,
            )
        alpha, ratio = (
            float(scores.alphas[ratio_index, alpha_index]),
            search.l1_ratios[ratio_index],
        )
        result = self._fit(
            design, training_data, self._check_options(alpha, ratio), False
        )
        self.alpha_, self.l1_ratio_, self.scores_ = alpha, ratio, scores.values
        self.alphas_ = scores.alphas if len(scores.alphas) > 1 else scores.alphas[0]
        self.l1_ratios_ = np.array(search.l1_ratios)
        return result

    def _make_folds(
        self, X: Any, groups: Any, training_data: TrainingData
    ) -> list[tuple[Array, Array]]:
        """Return the (train, test) row indices of each fold of ``cv``.

        A number of folds divides only the rows that have weight.
        """
        y, classes, row_indices = training_data.y, training_data.classes, None
        if self.cv is None or isinstance(self.cv, int | np.integer):
            if groups is not None:
                raise ValueError(
                    "groups needs a cv that uses them, such as GroupKFold()"
                )
            if training_data.frequency_weights is not None:
                row_indices = np.flatnonzero(training_data.frequency_weights)
                y = y[row_indices]
            X = np.empty((len(y), 0))
        elif classes is not None:
            y = classes.take(y)
        if row_indices is None:
            row_indices = np.arange(len(y))
        splitter = check_cv(self.cv, training_data.y, classifier=is_classifier(self))
        folds = [
            (_select_rows(row_indices, train), _select_rows(row_indices, test))
            for train, test in splitter.split(X, y, groups)
        ]
        if not folds:
            raise ValueError("cv gives no folds; a generator can be used only once")
        return folds


def _select_rows(row_indices: Array, selection: Any) -> Array:
    """Return the ``row_indices`` that ``selection``, a mask or indices, refers to."""
    try:
        rows = row_indices[np.asarray(selection)]
    except IndexError as error:
        raise ValueError(f"cv gives rows that X does not have: {error}") from None
    if rows.ndim != 1 or not len(rows):
        raise ValueError("cv must give a list of rows for each side of each fold")
    return rows


class LogisticRegressionCV(CrossValidated, LogisticRegression):
    """`LogisticRegression` with ``alpha``, and perhaps ``l1_ratio``, cross-validated.

    Parameters
    ----------
    alphas : int or array, optional
        The penalties, or how many to derive from the data: 30.
    l1_ratio : float or list of floats
    cv : int, splitter or list of (train, test)
        A number of stratified folds, or any of scikit-learn's splitters.
    scoring : str or callable
        Any of scikit-learn's scorers.
    rule : {"min", "1se"}
        Take the best mean score, or the largest alpha within a standard error of it.
    alpha_min_ratio : float, optional
        The last of a derived grid over its first.
    Cs, l1_ratios : optional
        scikit-learn's names for ``1 / alphas`` and for a list of ``l1_ratio``.
    verbose : int
        1 prints a line for each fold and the steps of the last fit; 2, all steps.
    penalty_factor, standardize, fit_intercept, class_weight, offset_column, \
handle_unknown, solver, basis, tol, max_iter, backend, n_threads, random_state
        As in `LogisticRegression`.

    Attributes
    ----------
    alpha_, l1_ratio_, C_ : float
        The choice, with which the model was then fitted on all the rows.
    alphas_ : ndarray of shape (m,), or (ratios, m) with several ratios
    l1_ratios_ : ndarray of shape (ratios,)
    scores_ : ndarray of shape (folds, ratios, m)
        Larger is better.

    Examples
    --------
    >>> import fastlogit as fl
    >>> from sklearn.datasets import load_breast_cancer
    >>> X, y = load_breast_cancer(return_X_y=True)
    >>> model = fl.LogisticRegressionCV(l1_ratio=1, standardize=True).fit(X, y)
    >>> model.scores_.shape
    (5, 1, 30)
    """

    Cs: Any
    l1_ratios: Any
    _builtin_scoring, _loss_multiplier = "neg_log_loss", 1.0

    def __init__(
        self,
        alphas: ArrayLike | int | None = None,
        *,
        l1_ratio: ArrayLike = 0.0,
        cv: Any = 5,
        scoring: Any = "neg_log_loss",
        rule: str = "min",
        alpha_min_ratio: float | None = None,
        Cs: ArrayLike | int | None = None,
        l1_ratios: ArrayLike | None = None,
        penalty_factor: ArrayLike | None = None,
        standardize: bool = False,
        fit_intercept: bool = True,
        class_weight: dict[Any, float] | str | None = None,
        offset_column: str | int | None = None,
        handle_unknown: str = "error",
        solver: str = "auto",
        basis: Expansion | None = None,
        tol: float = 1e-3,
        max_iter: int = 200,
        backend: str = "auto",
        n_threads: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self._store_parameters(locals())

    def fit(  # type: ignore[override]
        self,
        X: Any,
        y: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        offset: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Fit as `LogisticRegression.fit` does; ``groups`` go to the splitter."""
        warn_about_index_order(
            X, y=y, sample_weight=sample_weight, offset=offset, groups=groups
        )
        if fit_single_class(self, X, y, sample_weight, offset):
            self.alpha_, self.l1_ratio_ = np.inf, 0.0  # every coefficient is 0
            self.alphas_, self.l1_ratios_ = np.array([np.inf]), np.zeros(1)
            self.scores_ = np.empty((0, 1, 1))
            return self
        design = build_design(X, offset, sample_weight, self._get_design_options(1.0))
        training_data = self._build_rows(design, y, None, sample_weight, None)
        classes = np.asarray(training_data.classes)

        self._store_result(
            self._search_and_refit(
                (X, groups), design, training_data, type(self)._store_coefficients
            ),
            classes,
        )
        return self

    def _get_candidates(self) -> tuple[Array | int, Any]:
        alphas, ratios = super()._get_candidates()
        if self.l1_ratios is not None:
            if np.any(ratios):
                raise ValueError("give either l1_ratio or l1_ratios, not both")
            ratios = self.l1_ratios
        if self.Cs is not None:
            if self.alphas is not None:
                raise ValueError("give either Cs or alphas, not both: C is 1 / alpha")
            Cs = check_alphas(self.Cs, 0, "Cs")
            Cs = np.logspace(-4, 4, Cs) if isinstance(Cs, int) else Cs
            alphas = 1 / np.array(
                [settings.check_number(C, "Cs", positive=True) for C in Cs]
            )
        return alphas, ratios

    @property
    def C_(self) -> float:
        return 1 / self.alpha_ if self.alpha_ else np.inf

    @property
    def Cs_(self) -> Array:
        with np.errstate(divide="ignore"):
            return 1 / self.alphas_


class GLMCV(CrossValidated, GLM):
    """`GLM` with ``alpha``, and perhaps ``l1_ratio``, cross-validated.

    Parameters
    ----------
    family, link : str
        As in `GLM`.
    scoring : str or callable
        ``"neg_deviance"``, the mean over the test rows, or a scorer of scikit-learn's.
    cv : int, splitter or list of (train, test)
        A number of consecutive folds, or any of scikit-learn's splitters.
    alphas, l1_ratio, rule, alpha_min_ratio, verbose
        As in `LogisticRegressionCV`, whose attributes it also has.
    penalty_factor, standardize, fit_intercept, offset_column, handle_unknown, basis, \
tol, max_iter, backend, n_threads
        As in `LogisticRegression`.

    Examples
    --------
    >>> import fastlogit as fl
    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True)
    >>> model = fl.GLMCV(l1_ratio=1, rule="1se").fit(X, y)
    >>> int((model.coef_ != 0).sum())
    7
    """

    _builtin_scoring, _loss_multiplier = "neg_deviance", 2.0

    def __init__(
        self,
        family: Any = "gaussian",
        link: str | None = None,
        *,
        alphas: ArrayLike | int | None = None,
        l1_ratio: ArrayLike = 0.0,
        cv: Any = 5,
        scoring: Any = "neg_deviance",
        rule: str = "min",
        alpha_min_ratio: float | None = None,
        penalty_factor: ArrayLike | None = None,
        standardize: bool = False,
        fit_intercept: bool = True,
        offset_column: str | int | None = None,
        handle_unknown: str = "error",
        basis: Expansion | None = None,
        tol: float = 1e-3,
        max_iter: int = 200,
        backend: str = "auto",
        n_threads: int | None = None,
        verbose: int = 0,
    ) -> None:
        self._store_parameters(locals())

    def fit(  # type: ignore[override]
        self,
        X: Any,
        y: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        offset: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        trials: ArrayLike | None = None,
    ) -> Self:
        """Fit as `GLM.fit` does; ``groups`` go to the splitter."""
        warn_about_index_order(
            X,
            y=y,
            sample_weight=sample_weight,
            offset=offset,
            groups=groups,
            trials=trials,
        )
        design = build_design(X, offset, sample_weight, self._get_design_options(1.0))
        family = check_family(self.family, self.link)
        training_data = self._build_rows(design, y, family, sample_weight, trials)

        def store_coefficients(
            model: Self, _: None, coef: Array, intercept: Any
        ) -> None:
            model._store_coefficients(coef, intercept)

        self._store_result(
            self._search_and_refit(
                (X, groups), design, training_data, store_coefficients
            )
        )
        return self
