"""The inference methods that read rows again, and the summary."""

import warnings
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import special
from sklearn.utils.validation import check_is_fitted

from ..backends import codes
from ..datasets.in_memory import InMemoryDataset
from ..datasets.influence import (
    RowDerivatives,
    map_rows,
    whiten_rows,
)
from ..datasets.training_data import TrainingData, multiply_weights
from ..glm.fitting import create_dataset
from ..glm.parameters import to_output_offset, to_theta
from ..inference import hypotheses
from ..inference.class_order import build_class_coding
from ..inference.covariance import Covariance
from ..inference.profile import Profile, find_bound
from ..inference.residuals import RESIDUAL_KINDS, compute_residuals
from ..inference.summary import Summary
from ..matrices import Array
from ..solvers.objective import Objective
from ..validation import settings
from ..validation.labels import narrow_indices
from ..validation.matrix import check_values
from ..validation.response import as_weight_factors
from ..validation.vectors import fill_weightless_rows
from .fit_statistics import FitStatistics
from .linear import describe_zero_variance
from .summary import build_summary


class Inference(FitStatistics):
    """Inference for a fitted linear model. Row arguments are as in `fit`."""

    def summary(self, level: float = 0.95) -> Summary:
        """Return the coefficients as a table, with intervals at ``level``.

        It prints in a terminal, renders in a notebook, and has ``to_frame()``.
        """
        return build_summary(self, level)

    def _create_dataset(
        self, X: Any, y: Any, sample_weight: Any, offset: Any, trials: Any
    ) -> tuple[InMemoryDataset, Array]:
        """Return a dataset of the rows, and the estimate in its coordinates.

        If ``y`` is None, a placeholder is used.
        """
        X, names, offset = self._apply_design(X, offset)
        n, family = X.shape[0], self._family
        check_values(X, names)
        factors = as_weight_factors(sample_weight, trials, n, family)
        weight = multiply_weights(*factors)
        if y is None:
            y = np.ones(n, dtype=bool)
        else:
            y = self._encode_response(fill_weightless_rows(y, "y", weight), n)
        offset = fill_weightless_rows(offset, "offset", weight)
        offset = to_output_offset(offset, n, family)
        training_data = TrainingData(X, y, None, offset, names=names, family=family)
        training_data = training_data.with_weights(*factors)
        data = create_dataset(training_data, self._has_intercept, self._get_engine())
        return data, to_theta(data, self.coef_, self.intercept_)

    @np.errstate(all="ignore")
    def profile_conf_int(
        self,
        X: Any,
        y: ArrayLike,
        level: float = 0.95,
        *,
        sample_weight: ArrayLike | None = None,
        offset: ArrayLike | None = None,
        clusters: ArrayLike | None = None,
        trials: ArrayLike | None = None,
        strata: ArrayLike | None = None,
        columns: Any = None,
    ) -> Array:
        """Return profile-likelihood intervals at ``level``, shaped like `conf_int`.

        ``X``, ``y`` and the other row arguments must be those of the fit. Each bound
        costs a few fits; ``columns`` limits them to some terms, factors or indices and
        leaves the rest NaN. A separated coefficient gets an infinite bound.
        """
        self._require_likelihood(
            "a profile", clusters is not None or strata is not None
        )
        likelihood, covariance = self._get_likelihood(), self._get_params_covariance()
        z = hypotheses.compute_critical_value(level, likelihood.reference_df)
        target = likelihood.dispersion * z**2 / 2  # the increase in the objective
        data, theta = self._create_dataset(X, y, sample_weight, offset, trials)
        if self._class_order is not None:
            data, theta = _reorder_classes(data, theta, self._class_order)
        deviance = 2 * (data.compute_derivatives(theta)[0] - data.saturated_loss)
        if not np.isclose(
            deviance, likelihood.deviance, rtol=1e-5, atol=1e-5 * likelihood.dispersion
        ):
            raise ValueError(
                "X, y and the other row arguments must be those given to fit"
            )

        size, params = 1 + data.d, self.params_.ravel()
        absent = np.tile(
            np.append(not self._has_intercept, self.aliased_), self._family.n_outputs
        )
        indices = (
            np.arange(len(params))
            if columns is None
            else self._get_parameter_names().find_indices(columns, "columns")
        )
        uncentred = InMemoryDataset(
            data.rows, data.family, data.engine, np.zeros(data.d)
        )
        bounds = np.full((len(params), 2), np.nan)
        for j in indices[~absent[indices]]:
            rows, estimate = (data, theta) if j % size else (uncentred, params)
            objective = Objective(rows, np.zeros(size), self._has_intercept)
            profile = Profile(objective, estimate, j, absent, self._is_firth)
            direction = np.zeros(len(params))
            if covariance.undefined[j]:
                initial_shift = 1 / (np.append(1, data.spread)[j % size] or 1)
            else:
                bread = covariance.move_centre(rows.centre).bread
                direction = np.where(
                    covariance.undefined & bool(self._separated.any()),
                    0,
                    bread @ bread[j],
                )
                initial_shift = 1.1 * (2 * target * direction[j]) ** 0.5
                direction /= direction[j]
            compute_increase = partial(profile.compute_increase, direction=direction)
            bounds[j] = [
                params[j] + find_bound(compute_increase, target, side * initial_shift)
                for side in (-1, 1)
            ]
        return bounds.reshape(*self.params_.shape, 2)

    @np.errstate(all="ignore")
    def predict_interval(
        self,
        X: Any,
        level: float = 0.95,
        *,
        offset: ArrayLike | None = None,
        kind: str = "mean",
    ) -> Array:
        """Return intervals at ``level`` for each row's mean or probability: (n, 2).

        With K > 2 classes the shape is (n, K, 2). They are formed on the scale of the
        link, so they stay in range. ``kind="observation"`` is for a new Gaussian y.
        A row that an aliased fit cannot determine gets NaN, with a warning.
        """
        covariance = self._get_covariance()
        family = self._family
        is_observation = (
            settings.check_choice(kind, "kind", ("mean", "observation")) != "mean"
        )
        if is_observation and not family.is_quadratic:
            raise ValueError(
                "kind='observation' needs the Gaussian family and identity link"
            )
        critical = hypotheses.compute_critical_value(level, self._get_reference_df())
        data, theta = self._create_dataset(X, None, None, offset, None)
        eta = self._predict(X, offset, codes.SCORE, double=True)
        covariance = covariance.move_centre(data.centre)
        errors = map_rows(
            data, theta, partial(_compute_link_errors, covariance, eta), True
        )
        is_estimable, errors = errors[:, 0] > 0, errors[:, 1:]
        if (is_zero := np.isnan(errors).any(axis=1)).any():
            warnings.warn(
                f"The interval is NaN for {is_zero.sum()} row(s) of X, first for row "
                f"{is_zero.argmax()}: its {describe_zero_variance(covariance)}.",
                stacklevel=3,
            )
        errors[~is_estimable] = np.nan  # `_predict` has warned about these rows
        if is_observation:
            errors = np.hypot(errors, self.dispersion_**0.5)
        z = np.array([-critical, critical])
        if eta.ndim == 2:
            log_odds = eta - _compute_other_class_scores(eta)
            return special.expit(log_odds[:, :, None] + z * errors[:, :, None])
        family.compute_checked_mean(eta)
        bounds = family.compute_mean_bounds(
            eta, eta[:, None] + z * np.nan_to_num(errors)
        )
        return np.where(np.isnan(errors), np.nan, bounds)

    @np.errstate(all="ignore")
    def residuals(
        self,
        X: Any,
        y: ArrayLike,
        kind: str = "deviance",
        *,
        sample_weight: ArrayLike | None = None,
        offset: ArrayLike | None = None,
        trials: ArrayLike | None = None,
    ) -> Array:
        """Return R's deviance, Pearson, response or working residuals, by ``kind``.

        ``kind`` is ``"deviance"``, ``"pearson"``, ``"response"`` or ``"working"``. With
        K > 2 classes, deviance residuals have no sign, Pearson and response residuals
        are (n, K), and there are no working residuals. If a row of weight 0 has no
        valid y or offset, the response and working residuals of those rows are NaN.
        """
        check_is_fitted(self)
        n_kinds = 4 if self._family.n_scores == 1 else 3
        settings.check_choice(kind, "kind", RESIDUAL_KINDS[:n_kinds])
        data, theta = self._create_dataset(X, y, sample_weight, offset, trials)
        weight = data.rows.weight
        needs_weightless_rows = (
            kind in ("response", "working") and data.n_active_rows < data.n
        )
        if needs_weightless_rows:
            with suppress(ValueError):  # raised if such a row has no valid y or offset
                return self.residuals(X, y, kind, offset=offset)
        offset = fill_weightless_rows(offset, "offset", weight)
        eta = self._predict(X, offset, codes.SCORE, double=True)
        residuals = compute_residuals(kind, data, theta, eta)
        if needs_weightless_rows:
            residuals[weight == 0] = np.nan
        return residuals

    @np.errstate(all="ignore")
    def leverage(
        self,
        X: Any,
        *,
        sample_weight: ArrayLike | None = None,
        offset: ArrayLike | None = None,
        trials: ArrayLike | None = None,
    ) -> Array:
        """Return R's ``hatvalues`` for ``X``. Those of the fit's rows sum to its rank.

        After a fit with ``class_weight``, include that in ``sample_weight``.
        """
        covariance = self._get_information()
        data, theta = self._create_dataset(X, None, sample_weight, offset, trials)
        bread = covariance.move_centre(data.centre).bread

        def compute_trace(terms: RowDerivatives) -> Array:
            Q = terms.compute_eta_covariances(bread, covariance.centre)
            return np.einsum("iab,iba->i", terms.compute_row_hessians(), Q)

        return map_rows(
            data.with_expected_information(), theta, compute_trace, copies_rows=True
        )


def _reorder_classes(
    data: InMemoryDataset, theta: Array, class_order: Array
) -> tuple[InMemoryDataset, Array]:
    """Return ``data`` and ``theta`` with the classes numbered in ``class_order``."""
    rows, coding = data.rows, build_class_coding(class_order)
    y = narrow_indices(np.argsort(class_order), len(class_order)).take(rows.y)
    if (offset := rows.offset) is not None:
        offset = (offset.reshape(data.n, -1) @ coding.T).reshape(offset.shape)
    rows = rows._replace(y=y, offset=offset)
    reordered = InMemoryDataset(rows, data.family, data.engine, data.centre)
    return reordered, (coding @ theta.reshape(len(coding), -1)).ravel()


def _compute_other_class_scores(eta: Array) -> Array:
    """Return, for each class, the log of the sum of exp(``eta``) over the others."""
    return np.column_stack(
        [special.logsumexp(np.delete(eta, k, 1), axis=1) for k in range(eta.shape[1])]
    )


def _compute_link_errors(
    covariance: Covariance, eta: Array, terms: RowDerivatives
) -> Array:
    """Return a column that is 1 for each estimable row, then its standard errors.

    With several scores in ``eta``, those are the errors of each class's log odds
    against all the others, by the delta method.
    """
    multiply = partial(whiten_rows, terms.build_design_rows())
    is_estimable: Any = np.ones(len(terms.gradient_eta), bool)
    if covariance.aliasing:
        is_estimable = covariance.aliasing.find_estimable(multiply).all(axis=1)
    if eta.ndim == 1:
        errors = covariance.compute_contrast_errors(multiply)
    else:
        identity = np.eye(eta.shape[1])
        others = np.where(identity, -np.inf, eta[terms.rows, None])
        gradients = (identity - special.softmax(others, axis=2))[:, :, 1:]
        errors = covariance.compute_contrast_errors(lambda A: gradients @ multiply(A))
    return np.column_stack([is_estimable, errors])
