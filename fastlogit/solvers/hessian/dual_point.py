"""Evidence for a penalised fit that needs no factor of the whole Hessian."""

import numpy as np

from ...matrices import Array
from ..certificate import Evidence, bound_hessian_error
from ..objective import Objective, Point, dot
from ..penalties import ElasticNet
from .diagonal import BlockFactor
from .operator import Hessian, SymmetricHessian


def take_block_step(
    hessian: Hessian, gradient: Array, columns: Array
) -> tuple[Array, Array, float]:
    """Take an exact Newton step in the intercepts and ``columns`` alone.

    The duality gap is infinite unless the gradient of every unpenalised parameter is
    0, and loose unless that of every stiff one is. This step makes them so. Return it,
    the model's gradient at its end, and its `Evidence.hessian_error`.
    """
    objective, family = hessian.objective, hessian.data.family
    if not len(columns) and not objective.fit_intercept:
        return np.zeros_like(gradient), gradient * ~hessian.fixed, 0.0
    if not len(columns) and hessian.shape[0] == 1:  # one product is the whole block
        step = np.eye(1, hessian.size)[0]
        product = hessian.multiply(step)
        step_size = -gradient[0] / product[0]
        step, residual = step_size * step, gradient + step_size * product
        residual[0], rounding_error = 0, 0.0
    else:
        block = BlockFactor(hessian, columns)
        step = -block.solve(gradient)
        residual = (gradient + hessian.multiply(step)) * ~block.solved.ravel()
        rounding_error = block.factor.rounding_error

    eta_step = hessian.to_reference_coding(step)
    if not len(columns) and family.has_unscaled_eta_change:
        max_eta_change = float(np.abs(eta_step).max())
    else:
        max_eta_change = objective.compute_max_eta_change(hessian.theta, eta_step)
    return step, residual, bound_hessian_error(max_eta_change, rounding_error)


def build_ridge_evidence(
    objective: Objective,
    point: Point,
    step: Array,
    residual: Array,
    hessian_error: float,
) -> Evidence:
    """Return the evidence of a ``step`` from ``point`` whose model gradient is left
    at ``residual``."""
    family, theta = objective.data.family, point.theta + step
    residual = np.where(objective.fixed, 0, residual)
    dual = objective.ridge * family.to_symmetric_coding(theta.reshape(objective.shape))
    dual -= family.to_symmetric_gradient(residual.reshape(objective.shape))
    decrement = abs(dot(residual - point.gradient, step)) ** 0.5
    value = point.value + dot(point.gradient + residual, step) / 2
    return Evidence(theta, value, decrement, hessian_error, dual)


def build_lasso_evidence(
    loss: Objective,
    penalty: ElasticNet,
    theta: Array,
    value: float,
    loss_gradient: Array,
    columns: Array,
) -> Evidence:
    """Return the evidence of a step in the nonzero parameters of ``columns``.

    ``theta``, where the objective is ``value``, and ``loss_gradient`` are in symmetric
    coding. ``columns`` must include every unpenalised column.
    """
    hessian = SymmetricHessian(
        loss,
        loss.data.family.to_reference_coding(theta).ravel(),
        penalty,
        np.broadcast_to(penalty.l2, theta.shape),
        fixed=(theta == 0) & (penalty.l1 > 0),
    )
    subgradient = penalty.compute_subgradient(theta)
    gradient = (loss_gradient + subgradient).ravel()
    step, residual, hessian_error = take_block_step(hessian, gradient, columns)
    if not step.any():
        return Evidence(theta, value, 0.0, hessian_error, -loss_gradient)
    squared_decrement, step = abs(dot(gradient, step)), step.reshape(theta.shape)
    dual = penalty.l1 * np.sign(theta) + penalty.l2 * (theta + step)
    dual -= residual.reshape(theta.shape)
    value -= squared_decrement / 2
    return Evidence(theta + step, value, squared_decrement**0.5, hessian_error, dual)
