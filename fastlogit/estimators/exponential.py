"""Classes whose columns follow exponential-family distributions."""

from copy import deepcopy
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import Tags

from ..backends import codes
from ..datasets.engine import Engine
from ..datasets.prediction import predict_linear
from ..datasets.training_data import TrainingData
from ..generative.bayes_rule import to_linear_form
from ..generative.column_groups import ColumnGroupBasis
from ..generative.exponential_family import (
    compute_group_statistics,
    estimate_natural_parameters,
)
from ..generative.sufficient_statistics import FitInput, SufficientStatistics
from ..matrices import Array, DesignMatrix, ExpandedMatrix
from ..validation.matrix import Names
from .generative import GenerativeClassifier


class ExponentialFamilyClassifier(GenerativeClassifier):
    """Naive Bayes over groups of columns, each with its own kind of distribution.

    The posterior is logistic in the groups' sufficient statistics.

    Parameters
    ----------
    distribution : str, Distribution, or list of (distribution, columns)
        One for all the columns, or pairs that list each column once, by name, position,
        slice or mask. The names are ``"gaussian"``, ``"bernoulli"``, ``"binomial"``,
        ``"multinomial"``, ``"poisson"``, ``"exponential"``, ``"gamma"`` and
        ``"dirichlet"``; see `fastlogit.distributions`.
    priors : "uniform" or array of shape (K,), optional
        By default, each class's fraction of the weight.
    backend : {"auto", "cython", "numba", "reference"}
    n_threads : int, optional

    Attributes
    ----------
    classes_, priors_ : ndarray of shape (K,)
    means_ : ndarray of shape (K, m)
        Each class's mean of the m statistics.
    natural_parameters_ : ndarray of shape (K, m)

    Examples
    --------
    >>> import fastlogit as fl
    >>> X, y = [[0, 1], [2, 1], [5, 0], [7, 0]], ["calm", "calm", "busy", "busy"]
    >>> kinds = [("poisson", [0]), ("bernoulli", [1])]
    >>> fl.ExponentialFamilyClassifier(kinds).fit(X, y).predict([[6, 1]]).tolist()
    ['busy']
    """

    _export_kind = "exponential"
    natural_parameters_: Array
    _group_basis: ColumnGroupBasis
    _log_partitions: Array
    _linear_form: tuple[Array, Array]
    _column_maxima: Array

    def __init__(
        self,
        distribution: Any = "gaussian",
        *,
        priors: ArrayLike | None = None,
        backend: str = "auto",
        n_threads: int | None = None,
    ) -> None:
        self.distribution = distribution
        self.priors = priors
        self.backend = backend
        self.n_threads = n_threads

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = self.distribution not in ("gamma", "dirichlet")
        return tags

    def _compute_statistics(
        self, rows: TrainingData, engine: Engine
    ) -> SufficientStatistics:
        return compute_group_statistics(self.distribution, rows, engine)

    def _get_statistics(self) -> SufficientStatistics:
        return SufficientStatistics(
            self.classes_, self._moments, self._group_basis, self._column_maxima
        )

    def _estimate(self, fit_input: FitInput) -> dict[str, Any]:
        statistics, log_priors = fit_input.statistics, fit_input.log_priors
        natural, log_partitions = estimate_natural_parameters(statistics)
        return {
            "means_": statistics.moments.means,
            "natural_parameters_": natural,
            "_linear_form": to_linear_form(natural, log_priors - log_partitions),
            "_group_basis": statistics.basis,
            "_log_partitions": log_partitions,
            "_column_maxima": statistics.column_maxima,
        }

    def _compute_predictions(
        self, X: DesignMatrix, names: Names, kind: int
    ) -> Array | None:
        engine, basis = self._get_engine(), self._group_basis
        if support := basis.get_common_support(X):  # the same pass checks X
            model = *self._linear_form, None, kind, engine
            if (predictions := predict_linear(X, *model, support=support)) is not None:
                return predictions
        basis.check_support(X, names, engine)
        terms = X if basis.is_linear else ExpandedMatrix(X, names, basis, basis.size)
        return predict_linear(terms, *self._linear_form, None, kind, engine)

    def _compute_log_densities(self, X: DesignMatrix, names: Names) -> Array | None:
        engine, basis = self._get_engine(), self._group_basis
        basis.check_support(X, names, engine)
        if X.is_sparse:
            shape = X.shape[0], len(self.classes_)
            base = np.broadcast_to(basis.compute_sparse_base(X)[:, None], shape)
            model = self.natural_parameters_, -self._log_partitions, base
            return predict_linear(X, *model, codes.SCORE, engine)
        terms = ExpandedMatrix(X, names, basis.compute_terms_and_base, basis.size + 1)
        coef = np.column_stack([self.natural_parameters_, np.ones(len(self.classes_))])
        return predict_linear(
            terms, coef, -self._log_partitions, None, codes.SCORE, engine
        )

    def _sample_class(self, k: int, n: int, rng: np.random.Generator) -> Array:
        X = np.empty((n, self.n_features_in_))
        for distribution, columns, terms in self._group_basis.groups:
            X[:, columns] = distribution.sample(
                self.natural_parameters_[k, terms], n, rng
            )
        return X

    def _to_logistic_form(self) -> tuple[Array, Array, ColumnGroupBasis | None]:
        basis = None if self._group_basis.is_linear else deepcopy(self._group_basis)
        return *deepcopy(self._linear_form), basis
