"""The fitted statistics of a linear model. An unavailable one raises an error."""

import warnings
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from ..exceptions import UnavailableError
from ..inference import hypotheses
from ..inference.class_order import build_class_coding
from ..inference.covariance import Covariance
from ..inference.likelihood import Likelihood
from ..inference.weights import AMBIGUITY_MESSAGE, AMBIGUOUS
from ..matrices import Array
from ..validation.vectors import as_shaped
from .linear import MAX_AUTO_COV_SIZE, LinearModel, describe_zero_variance
from .parameter_names import ParameterNames


class FitStatistics(LinearModel):
    """Likelihoods, standard errors and Wald tests.

    A vector over the parameters lists the intercept first.
    """

    def _get_likelihood(self, unpenalised: bool = True) -> Likelihood:
        """Return the likelihood record, requiring an ``unpenalised`` fit if set."""
        check_is_fitted(self)
        if self._likelihood is None:
            raise UnavailableError(
                "these coefficients come from another model, or from weights that "
                "leave one class; call fit on two or more classes first"
            )
        if unpenalised and self._is_penalised:
            raise UnavailableError(
                "a ridge or lasso penalty leaves no standard errors or degrees of "
                "freedom; use alpha=0"
            )
        return self._likelihood

    def _get_unambiguous_likelihood(self, unpenalised: bool = True) -> Likelihood:
        """As `_get_likelihood`, for a result that depends on the weight type."""
        likelihood = self._get_likelihood(unpenalised)
        if likelihood.weight_type == AMBIGUOUS:
            raise UnavailableError(AMBIGUITY_MESSAGE)
        return likelihood

    def _get_comparable_likelihood(self) -> Likelihood:
        """As `_get_unambiguous_likelihood`, for an information criterion."""
        likelihood = self._get_unambiguous_likelihood()
        if likelihood.weight_type == "sampling":
            raise UnavailableError(
                "AIC and BIC are not valid with sampling weights; use wald_test, or if "
                "the weights are not inverse probabilities, set weight_type"
            )
        return likelihood

    def _require_likelihood(self, purpose: str, has_groups: bool = False) -> None:
        """Raise ValueError if clusters or weights invalidate ``purpose``."""
        has_groups |= self._get_likelihood().weight_type == "sampling"
        has_groups |= (
            self._covariance is not None and self._covariance.kind == "cluster"
        )
        if has_groups or self._is_class_weighted:
            raise ValueError(
                f"{purpose} is not valid with clusters, strata, class_weight or "
                "sampling weights (see weight_type); use conf_int or wald_test"
            )
        self._get_unambiguous_likelihood()

    def _get_information(self) -> Covariance:
        """Return the covariance record, of which only the bread may be valid."""
        self._get_likelihood()
        if self._covariance is None:
            raise UnavailableError(
                "no standard errors were computed: cov_type was None, or 'auto' with "
                f"over {MAX_AUTO_COV_SIZE} parameters; use cov_type='model'"
            )
        return self._covariance

    def _get_covariance(self) -> Covariance:
        """Return the covariance record, or raise an error that says why it has none.

        Its classes are in sorted order.
        """
        covariance = self._get_information()
        if covariance.kind == "cluster" and covariance.df:  # for any weight type
            return covariance
        likelihood = self._get_unambiguous_likelihood()
        if self._get_reference_df() <= 0 or (
            covariance.kind == "HC1" and likelihood.df_resid <= 0
        ):
            raise UnavailableError(
                f"no standard errors: {likelihood.n_observations:g} "
                "observation(s) leave no degrees of freedom after "
                f"{likelihood.rank} parameters"
                + f" and {covariance.n_strata} strata" * (covariance.n_strata > 0)
                + " (frequency weights are counts)"
                * (likelihood.weight_type == "frequency")
            )
        return covariance

    def _get_params_covariance(self) -> Covariance:
        """As `_get_covariance`, with the classes in the order of `params_`."""
        covariance = self._get_covariance()
        if self._class_order is None:
            return covariance
        return covariance.recode_classes(build_class_coding(self._class_order))

    def _get_reference_df(self) -> float:
        """Return the degrees of freedom of t and F tests; infinite for the normal."""
        df = self._get_information().df
        return self._get_likelihood().reference_df if df is None else df

    def _get_ordered_classes(self) -> list[Any]:
        """Return the reference class and then those of `params_`; none for a GLM."""
        classes = getattr(self, "classes_", np.empty(0))
        return (
            classes if self._class_order is None else classes[self._class_order]
        ).tolist()

    def _get_parameter_names(self) -> ParameterNames:
        classes = self._get_ordered_classes()[1:] or [None]
        return ParameterNames(self.term_names_, self._design_spec.encoding, classes)

    @property
    def params_(self) -> Array:
        """The parameters, (1 + d,); with K > 2, (K - 1, 1 + d).

        A classifier's are log odds against its first class: the first declared level of
        a categorical y, and otherwise ``classes_[0]``.
        """
        check_is_fitted(self)
        rows = np.column_stack([np.ravel(self.intercept_), np.atleast_2d(self.coef_)])
        if len(rows) == 1:
            return rows[0] if self._class_order is None else 0 - rows[0]
        rows = rows if self._class_order is None else rows[self._class_order]
        return rows[1:] - rows[0]

    @property
    def std_err_(self) -> Array:
        """The standard errors of `params_`; NaN if absent, aliased or separated."""
        errors = self._get_params_covariance().compute_standard_errors()
        return errors.reshape(self.params_.shape)

    @property
    def cov_params_(self) -> Array:
        """The covariance of ``params_.ravel()``."""
        return self._get_params_covariance().compute_matrix()

    @property
    def p_values_(self) -> Array:
        """Two-sided p-values: from t with a dispersion, clusters or sampling, or z."""
        with np.errstate(divide="ignore", invalid="ignore"):
            z = self.params_ / self.std_err_
        return hypotheses.compute_p_values(z, self._get_reference_df())

    @property
    def loglik_(self) -> float:
        """The log-likelihood, without any penalty; NaN for a quasi family."""
        if np.isnan(self._get_likelihood(False).loglik):
            return np.nan
        return self._get_unambiguous_likelihood(False).loglik

    @property
    def deviance_(self) -> float:
        return self._get_likelihood(False).deviance

    @property
    def null_deviance_(self) -> float:
        """The deviance of the model with only the intercept and the offset."""
        return self._get_likelihood(False).null_deviance

    @property
    def aic_(self) -> float:
        return self._get_comparable_likelihood().aic

    @property
    def bic_(self) -> float:
        return self._get_comparable_likelihood().bic

    @property
    def dispersion_(self) -> float:
        """Pearson's chi-square over `df_resid_`; 1 for the binomial and Poisson."""
        return self._get_unambiguous_likelihood().dispersion

    @property
    def df_resid_(self) -> float:
        return self._get_unambiguous_likelihood().df_resid

    def conf_int(self, level: float = 0.95) -> Array:
        """Return Wald intervals at ``level``, of shape ``(*params_.shape, 2)``."""
        half_width = self.std_err_ * hypotheses.compute_critical_value(
            level, self._get_reference_df()
        )
        return self.params_[..., None] + half_width[..., None] * [-1, 1]

    def wald_test(self, hypothesis: Any, value: Any = 0.0) -> hypotheses.HypothesisTest:
        """Test jointly that some coefficients, or contrasts of them, equal ``value``.

        Parameters
        ----------
        hypothesis : list of names or positions, dict, list of dicts, or matrix
            A name stands for its coefficient in every class, and a categorical column's
            name for all its terms. A dict of multipliers by term is one contrast; with
            K > 2 classes it applies to each, unless its keys are ``(class, term)``. A
            matrix has a row per contrast, over ``params_.ravel()``.
        value : float or array

        Returns
        -------
        HypothesisTest
            ``statistic``, ``df`` and ``p_value``: F where `p_values_` use t, and
            otherwise chi-square.
        """
        covariance = self._get_params_covariance().move_centre(0)
        contrasts = self._get_parameter_names().build_contrasts(hypothesis)
        if not len(contrasts):
            raise ValueError("hypothesis must name at least one parameter")
        if not (is_estimable := covariance.find_estimable(contrasts)).all():
            raise ValueError(
                f"contrast {is_estimable.argmin()} of hypothesis is not estimable and "
                "has no standard error: it depends on an aliased, separated or absent "
                "parameter; remove the aliased columns, or test another contrast"
            )
        value = np.full(len(contrasts), value) if np.isscalar(value) else value
        differences = contrasts @ self.params_.ravel()
        differences -= as_shaped(value, "value", (len(contrasts),))
        test = hypotheses.run_wald_test(
            contrasts, differences, covariance, self._get_reference_df()
        )
        if np.isnan(test.statistic):
            warnings.warn(
                f"The test is NaN: a contrast's {describe_zero_variance(covariance)}.",
                stacklevel=2,
            )
        return test
