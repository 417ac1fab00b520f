"""An approximate Hessian of the multinomial loss that is never formed.

Each class has its own means and scales of the columns. All share one matrix of their
correlations, and BFGS corrects the whole. As the loss does, it ignores a shift of a
column's coefficients in every class: otherwise L1 would find the best shift slowly.
"""

import numpy as np

from ...backends import codes, linalg
from ...datasets.engine import Engine
from ...datasets.prediction import predict_linear
from ...matrices import Array, DenseMatrix
from .. import tuning
from ..objective import dot
from ..penalties import FIXED_AT_ZERO, ElasticNet


class KroneckerHessian:
    """``means`` and ``diagonal``, like the arguments, have a row for each class.

    Inside, a step is *scaled*: to unit curvature, with intercepts at the class's means.
    """

    def __init__(
        self, means: Array, diagonal: Array, correlations: Array, n_threads: int | None
    ) -> None:
        self._means, self._correlations = means, DenseMatrix(correlations)
        self._engine = Engine(linalg.COMPILED_BACKEND, n_threads)
        typical = diagonal.mean(axis=0)
        floored = np.maximum(diagonal, tuning.MIN_CLASS_CURVATURE_FRACTION * typical)
        squares = np.where(typical > 0, floored, 1)
        self._roots, self._fractions = np.sqrt(squares), squares / squares.sum(axis=0)
        self._shift = np.sqrt(self._fractions)  # scaled, of unit length in each column
        self._corrections = np.empty((0, diagonal.size))  # added and subtracted in turn
        self._lipschitz = 1.0  # about the largest eigenvalue
        #: The products with the matrix in the last `minimize`.
        self.n_products = 0

    def apply_bfgs(self, pairs: list[tuple[Array, Array]]) -> None:
        """Replace the corrections by those of ``pairs``: (step, gradient change)."""
        vectors = np.zeros((2 * len(pairs), self._roots.size))
        for i, (step, gradient_change) in enumerate(pairs):
            self._corrections, step = vectors[: 2 * i], self._scale_step(step)
            terms = self._scale_gradient(gradient_change), self._multiply(step)
            for index, term in enumerate(terms, 2 * i):
                vectors[index] = term.ravel() / np.sqrt(dot(step, term))
        self._corrections = vectors

    def compute_rms_eta_change(self, step: Array) -> float:
        """Return the largest root mean square change in a class's eta by ``step``."""
        step = self._remove_shift(self._scale_step(step))
        squares = (step * self._correlate(step)).sum(axis=1)
        return float(np.sqrt(np.abs(squares) / self._roots[:, 0] ** 2).max())

    def minimize(
        self, theta: Array, gradient: Array, penalty: ElasticNet, target_gap: float
    ) -> tuple[Array, float]:
        """Return the step from ``theta`` to the model's minimum, and its decrease.

        This is FISTA with restarts (O'Donoghue and Candes, 2015). A decrease below
        ``target_gap`` is near the end, so flat directions then get more iterations.
        """
        l1 = np.minimum(penalty.l1 / self._roots, FIXED_AT_ZERO)
        scaled = ElasticNet(l1, penalty.l2 / self._roots**2)
        x = lookahead = start = theta * self._roots
        gradient = self._scale_gradient(gradient)
        product = lookahead_product = np.zeros_like(x)  # with the step from the start
        decreases, n_since_restart, lipschitz = [0.0], 0, max(self._lipschitz / 2, 1)
        for _ in range(tuning.MAX_FISTA_STEPS):
            linear = lipschitz * lookahead - gradient - lookahead_product
            new = scaled.apply_prox(linear, lipschitz)
            step, last = new - start, new - lookahead
            new_product = self._multiply(step)
            curvature = dot(last, new_product - lookahead_product)
            if curvature > 1.001 * lipschitz * dot(last, last):
                lipschitz *= 1.5
                continue
            n_since_restart = 0 if dot(last, new - x) < 0 else n_since_restart + 1
            momentum = max(n_since_restart - 1, 0) / (n_since_restart + 2)
            lookahead = new + momentum * (new - x)
            lookahead_product = new_product + momentum * (new_product - product)
            x, product = new, new_product
            smooth = gradient + (product + scaled.l2 * (x + start)) / 2
            decrease = -dot(step, smooth) - dot(l1, np.abs(x) - np.abs(start))
            decreases.append(decrease)
            recent = decrease - decreases[2 * len(decreases) // 3]
            min_steps = 6 if decrease > target_gap else 10 * lipschitz**0.5
            if recent <= tuning.FISTA_FORCING * decrease and len(decreases) > min_steps:
                break
        self._lipschitz, self.n_products = lipschitz, len(decreases)
        step = x / self._roots - theta
        step[:, 0] -= self._compute_eta_at_means(step)
        return step, abs(decreases[-1])

    def _compute_eta_at_means(self, step: Array) -> Array:
        return ((step - (self._fractions * step).sum(axis=0)) * self._means).sum(axis=1)

    def _scale_step(self, step: Array) -> Array:
        scaled = step * self._roots
        scaled[:, 0] += self._compute_eta_at_means(step) * self._roots[:, 0]
        return scaled

    def _scale_gradient(self, gradient: Array) -> Array:
        at_means = gradient[:, :1] * self._means
        centred = gradient - at_means + self._fractions * at_means.sum(axis=0)
        return centred / self._roots

    def _remove_shift(self, step: Array) -> Array:
        return step - self._shift * np.einsum("kj,kj->j", self._shift, step)

    def _correlate(self, step: Array) -> Array:
        arguments = self._correlations, step, np.zeros(len(step)), None, codes.SCORE
        product = predict_linear(*arguments, self._engine)
        return step * np.nan if product is None else product.T.copy()

    def _multiply(self, step: Array) -> Array:
        weights = np.einsum("ij,j->i", self._corrections, step.ravel())
        weights[1::2] *= -1
        correction = np.einsum("ij,i->j", self._corrections, weights)
        product = self._remove_shift(self._correlate(self._remove_shift(step)))
        return product + correction.reshape(step.shape)
