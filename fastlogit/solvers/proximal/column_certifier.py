"""Dual points for coordinate descent, from the sums that each of its steps computes."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from ...datasets.working_set import WorkingSet
from ...matrices import Array
from .. import cost_model, tuning
from ..certificate import Evidence, bound_gap
from ..hessian.diagonal import select_stiff_columns
from ..hessian.dual_point import build_lasso_evidence
from ..objective import Objective, dot
from ..penalties import ElasticNet


class DescentState(NamedTuple):
    """A point of `ColumnModel`, with the exact sums there."""

    theta: Array
    value: float
    derivatives: Array  # of the rows, from `compute_row_derivatives`
    column_sums: Array  # from `WorkingSet.compute_sums`
    is_damped: bool  # whether the Hessian weights in those sums were raised
    is_stalled: bool  # whether the last decrease was only rounding


class ColumnCertifier:
    """Builds evidence for ``loss`` on a ``working_set``.

    A step in the intercept alone costs no pass. Where that is not enough, it takes an
    exact step in the unpenalised and the stiff columns.
    """

    #: The rows' part of the last dual point, where that is known exactly.
    dual_gradient_eta: Array | None = None

    def __init__(self, loss: Objective, working_set: WorkingSet) -> None:
        self._loss, self._working_set = loss, working_set

    def propose(
        self, state: DescentState, penalty: ElasticNet, target: float
    ) -> tuple[Evidence | None, float]:
        """Return any evidence that might meet ``target``, and about the duality gap."""
        loss, theta, self.dual_gradient_eta = self._loss, state.theta, None
        gradient, sums, squares = np.moveaxis(state.column_sums, 2, 0)
        inverse_totals = loss.fit_intercept / sums[:, :1]
        shift = -gradient[:, :1] * inverse_totals
        dual = np.where(penalty.is_unpenalized, 0, -(gradient + shift * sums))
        decrement = float(np.sqrt((shift**2 * sums[:, :1]).sum()))
        evidence = Evidence(theta, state.value, decrement, 1.0, dual)
        gap = bound_gap(loss, evidence, penalty)
        if self._is_shift_exact(state, penalty):
            # Scaling the dual point changes the rows' gradient as a step in eta would.
            gradient_eta, hessian_weights = state.derivatives
            scale = penalty.compute_dual_scale(dual)
            change = (scale - 1) * gradient_eta + scale * shift.item() * hessian_weights
            eta_step = change / np.where(change, hessian_weights, 1)
            if self._is_short(eta_step):
                extra_gap = dot(change, eta_step)
                evidence = Evidence(theta, state.value, 0, 0, scale * dual, extra_gap)
                gap = bound_gap(loss, evidence, penalty)
                if gap <= target:
                    self.dual_gradient_eta = (gradient_eta + change)[None]
                    return evidence, gap

        stiff = select_stiff_columns(
            penalty.stiffness_scale,
            squares - sums**2 * inverse_totals,
            self._block_size,
            theta[:, 1:].any(axis=0),
        )
        if len(stiff):  # a step in those columns would remove their part of the gap
            is_solved = np.zeros(theta.shape, bool)
            is_solved[:, 1 + stiff] = ((theta != 0) | (penalty.l1 == 0))[:, 1 + stiff]
            dual = np.where(is_solved, penalty.compute_subgradient(theta), dual)
            gap = bound_gap(loss, evidence._replace(dual=dual), penalty)
        if gap > target and not state.is_stalled:
            return None, gap
        columns = np.union1d(stiff, np.flatnonzero(penalty.is_unpenalized[1:]))
        evidence = build_lasso_evidence(
            self._member_loss, penalty, theta, state.value, gradient, columns
        )
        return evidence, bound_gap(loss, evidence, penalty)

    def _is_short(self, eta_step: Array) -> bool:
        """Return whether the Hessian weights hold along ``eta_step``."""
        loss = self._loss
        steepness = (
            1 if loss.data.family.has_unscaled_eta_change else tuning.MAX_STEEPNESS
        )
        limit = tuning.MAX_CERTIFIED_ETA_CHANGE * loss.eta_scale / steepness
        return bool(np.abs(eta_step).max() < limit)

    def _is_shift_exact(self, state: DescentState, penalty: ElasticNet) -> bool:
        """Return whether the sums alone give the Newton step in all free parameters."""
        family = self._loss.data.family
        return family.n_scores == 1 and not (
            state.is_damped
            or family.has_positive_eta_domain
            or penalty.is_unpenalized[1:].any()
        )

    @cached_property
    def _member_loss(self) -> Objective:
        data = self._working_set.create_dataset()
        return self._loss.with_data(data, np.zeros(1 + data.d))

    @cached_property
    def _block_size(self) -> int:
        return cost_model.choose_block_size(self._loss.data, is_strong=False)
