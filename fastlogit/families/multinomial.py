"""Several classes with the softmax link.

The kernels and solvers work with the log odds against the first class, which are
identified. Users see one row per class, summing to zero: of all the ways to write the
same model, that one has the smallest ridge penalty.
"""

from functools import cached_property
from typing import ClassVar

import numpy as np

from ..backends import codes
from ..matrices import Array
from .base import Family


class Multinomial(Family):
    distribution = "multinomial"
    link_codes: ClassVar = {"logit": codes.MULTINOMIAL}
    has_class_indices = True

    def __init__(self, n_classes: int) -> None:
        super().__init__()
        self.n_classes = self.n_scores = n_classes
        self.n_outputs = n_classes - 1
        self.n_grams = n_classes * (n_classes - 1) // 2
        self.y_range = (0, n_classes - 1)

    @cached_property
    def _class_pairs(self) -> tuple[Array, ...]:
        class_indices = np.arange(self.n_classes)
        return np.nonzero(class_indices[:, None] < class_indices)

    def compute_null_intercepts(
        self, y: Array, weight: Array | None, total_weight: float
    ) -> Array:
        log_p = np.log(np.bincount(y, weight, self.n_classes))
        return log_p[1:] - log_p[0]

    def compute_unit_deviances(self, y: Array, eta: Array) -> Array:
        own_class_eta = np.take_along_axis(eta, y.astype(np.intp)[:, None], 1)[:, 0]
        return 2 * (np.logaddexp.reduce(eta, axis=1) - own_class_eta)

    def _compute_log_probabilities(self, intercepts: Array) -> Array:
        scores = np.append(0, intercepts)
        return scores - np.logaddexp.reduce(scores)

    def compute_null_loss(
        self, intercepts: Array, total_weight: float, log_constant: float
    ) -> float:
        log_p = self._compute_log_probabilities(intercepts)
        return -total_weight * float(np.exp(log_p) @ log_p)

    def compute_null_hessian_weights(self, intercepts: Array) -> Array:
        p = np.exp(self._compute_log_probabilities(intercepts))
        return p * (1 - p)

    def _recover_probabilities(
        self, y: Array, weight: Array, gradient_eta: Array
    ) -> Array:
        """Solve ``gradient_eta = weight * (p - onehot(y))`` for each row's p."""
        return gradient_eta / weight[:, None] + (
            y[:, None] == np.arange(1, self.n_classes)
        )

    def compute_row_hessians(
        self, y: Array, weight: Array, gradient_eta: Array, hessian_weight: Array
    ) -> Array:
        p = self._recover_probabilities(y, weight, gradient_eta)
        return (weight[:, None] * p)[:, :, None] * (np.eye(self.n_outputs) - p[:, None])

    def sum_row_hessians(
        self, y: Array, weight: Array, gradient_eta: Array, hessian_weight: Array
    ) -> Array:
        p = self._recover_probabilities(y, weight, gradient_eta)
        weighted = weight[:, None] * p
        total = -weighted.T @ p
        np.fill_diagonal(total, np.einsum("ik,ik->k", weighted, 1 - p))
        return total

    def compute_firth_terms(
        self, y: Array, weight: Array, gradient_eta: Array, eta_covariance: Array
    ) -> Array:
        p = self._recover_probabilities(y, weight, gradient_eta)
        trace_terms = np.einsum("iaa->ia", eta_covariance) - 2 * np.einsum(
            "iab,ib->ia", eta_covariance, p
        )
        return (
            weight[:, None]
            * p
            * (trace_terms - (p * trace_terms).sum(axis=1, keepdims=True))
        )

    def find_rare_class_rows(self, y: Array, min_count: float) -> list[Array]:
        rare = np.flatnonzero(7 * np.bincount(y[::7], None, self.n_classes) < min_count)
        return [np.flatnonzero(y == k) for k in rare.tolist()]

    def assemble_hessian(self, grams: Array) -> Array:
        return self._assemble_blocks(grams, 1)

    def assemble_symmetric_hessian(self, grams: Array) -> Array:
        return self._assemble_blocks(grams, 0)

    def _assemble_blocks(self, grams: Array, first_class: int) -> Array:
        """Return the Hessian of the classes from ``first_class`` on, from ``grams``.

        There is a Gram matrix for each pair of classes, as diag(p) - pp' is the sum
        over pairs of p[a] p[b] (e_a - e_b)(e_a - e_b)'.
        """
        K, size, (a, b) = self.n_classes, grams.shape[1], self._class_pairs
        blocks = np.zeros((K, size, K, size))
        blocks[a, :, b] = blocks[b, :, a] = -grams
        np.einsum("aiaj->aij", blocks)[:] = -blocks.sum(axis=0).swapaxes(0, 1)
        return blocks[first_class:, :, first_class:].reshape(
            (K - first_class) * size, -1
        )

    def sum_hessian_weights(self, grams: Array) -> Array:
        first, second = (
            np.bincount(side, grams[:, 0, 0], self.n_classes)
            for side in self._class_pairs
        )
        return first + second

    def to_symmetric_coding(self, theta: Array) -> Array:
        mean = theta.sum(axis=0, keepdims=True) / self.n_classes
        return np.concatenate([-mean, theta - mean])

    def to_reference_coding(self, symmetric_theta: Array) -> Array:
        return symmetric_theta[1:] - symmetric_theta[0]

    def to_symmetric_gradient(self, gradient: Array) -> Array:
        return np.concatenate([-gradient.sum(axis=0, keepdims=True), gradient])
