"""A likelihood whose data are checked once."""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..backends import compiled, linalg
from ..backends.protocol import EXACT
from ..datasets.in_memory import InMemoryDataset
from ..datasets.parallel import MIN_CHUNK_CYCLES
from ..limits import check_matrix_memory
from ..matrices import Array
from ..validation.matrix import Names, check_finite_results, check_values
from ..validation.vectors import as_shaped


class BoundLikelihood:
    """What `kernels.bind` returns. X is read in place, so it must not change.

    ``theta`` is the intercept and then the coefficients: (1 + d,), or for the
    multinomial (K, 1 + d), perhaps flattened. Results have its shape.
    """

    def __init__(self, data: InMemoryDataset, names: Names) -> None:
        self.data, self.names, family = data, names, data.family
        is_small = (
            data.n * data.row_cost < 2 * MIN_CHUNK_CYCLES and family.n_scores == 1
        )
        self._compiled_rows = (
            data.kernels if is_small and linalg.is_compiled(data.kernels) else None
        )

    @cached_property
    def constant(self) -> float:
        """The log-likelihood plus the loss, which no parameter affects."""
        data = self.data
        return data.family.compute_log_constant(
            data.rows.y, data.rows.weight, data.total_weight
        )

    def value_and_gradient(self, theta: ArrayLike) -> tuple[float, Array]:
        """The log-likelihood and its gradient; -inf and 0 where theta is impossible."""
        if self._compiled_rows is not None and (
            result := _compute_value_and_gradient(
                self._compiled_rows, self.constant, theta
            )
        ):
            return result
        loss, gradient, _ = self.data.compute_derivatives(
            self._check_parameters(theta, "theta")
        )
        if not np.isfinite(loss + gradient.sum()):
            check_values(self.data.rows.X, self.names)
            return -np.inf, np.zeros(np.shape(theta))
        return self.constant - loss, self._shape_gradient(0 - gradient, theta)

    def information(self, theta: ArrayLike) -> Array:
        """X'WX with the intercept; the multinomial has K blocks each way."""
        flat = self._check_parameters(theta, "theta")
        check_matrix_memory(
            flat.size, "information", "information_product forms no matrix"
        )
        _, gradient, grams = self.data.compute_derivatives(flat, EXACT)
        check_finite_results(self.data.rows.X, self.names, gradient, grams)
        return self.data.family.assemble_symmetric_hessian(grams)

    def information_product(self, theta: ArrayLike, vector: ArrayLike) -> Array:
        """X'WX times a vector that is shaped like theta."""
        product = self.data.multiply_hessian(
            self._check_parameters(theta, "theta"),
            self._check_parameters(vector, "vector"),
        )
        check_finite_results(self.data.rows.X, self.names, product)
        return self._shape_gradient(product, theta)

    def _check_parameters(self, values: Any, name: str) -> Array:
        """Check ``values``, the argument ``name``, and apply the reference coding."""
        K, size = self.data.family.n_scores, 1 + self.data.d
        rows = as_shaped(
            values, name, (K * size,) if np.ndim(values) == 1 else (K, size)
        )
        return self.data.family.to_reference_coding(rows.reshape(K, size)).ravel()

    def _shape_gradient(self, flat: Array, theta: Any) -> Array:
        """Return the gradient ``flat`` in symmetric coding, shaped like ``theta``."""
        return self.data.family.to_symmetric_gradient(
            flat.reshape(-1, 1 + self.data.d)
        ).reshape(np.shape(theta))


_compute_value_and_gradient = compiled.compute_value_and_gradient
