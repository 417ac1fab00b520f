"""What a back end provides: kernels over the rows ``start:stop`` of one dataset.

Kernels do not validate arrays. ``theta`` is one flat float64 array, with a row of
(intercept, coefficients) per output, and acts on ``X - centre``. A multinomial family
with K classes has K - 1 outputs, the log odds against the first class. In a sparse
matrix, only the dense columns can have a nonzero centre.

``gradient_eta`` and ``hessian_weight`` are the first and second derivatives of a row's
weighted loss in its linear predictor eta. W is the diagonal matrix of the latter.
"""

from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np

from ..matrices import Array, Matrix


class Sketch(NamedTuple):
    """How to compute X'WX. The defaults give the exact float64 matrix.

    ``rates``, ``use_float32`` and ``row_fraction`` only permit an approximation: a back
    end may ignore them. A sampled row's weight is divided by its probability, so the
    estimate is unbiased. The sample depends on the row indices, not on the chunks.

    Attributes
    ----------
    scale : array of shape (d,), optional
        Multipliers that standardise the columns, for ``rates`` and the float32 range.
    rates : array with an entry per Hessian weight of a row, optional
        Sample each row with probability
        ``rates @ hessian_weights * (1 + |(x - centre) * scale|^2)``, at most 1. Rows
        with a large Hessian weight, large values or a rare indicator are all included.
    use_float32 : bool
        Whether float32 products are accurate enough.
    row_fraction : float
        Without ``rates``, sample runs of 16 rows with this probability, which is
        cheaper. With ``rates``, an estimate of the fraction sampled.
    cutoff : float
        Fitted probabilities below it count as 0. For one output, that applies to
        ``hessian_weight / weight``.
    pearson : bool
        Return the sum of `compute_pearson_terms` in place of the loss. The family must
        have one output.
    """

    scale: Array | None = None
    rates: Array | None = None
    use_float32: bool = False
    row_fraction: float = 1.0
    cutoff: float = 0.0
    pearson: bool = False


EXACT = Sketch()


def compute_pearson_terms(gradient_eta: Array, hessian_weight: Array) -> Array:
    """Return w (y - mu)^2 / V(mu) for each row; ``hessian_weight`` must be Fisher's."""
    is_positive = hessian_weight > 0
    return gradient_eta**2 * is_positive / np.where(is_positive, hessian_weight, 1)


class Rows(Protocol):
    """Data bound to a family. Each method covers the rows ``start:stop``."""

    def compute_derivatives(
        self, theta: Array, sketch: Sketch | None, start: int, stop: int
    ) -> Array:
        """Return the loss at ``theta``, its gradient and any Gram matrices, flattened.

        Without a ``sketch`` there is no Gram matrix. One output has one, X'WX. The
        multinomial has one for each pair of classes a < b, weighted by ``p[a] * p[b]``.
        """

    def compute_losses(self, thetas: Array, start: int, stop: int) -> Array:
        """Return the loss at each row of ``thetas``."""

    def compute_hessian_diagonal(self, theta: Array, start: int, stop: int) -> Array:
        """Return the first row of X'WX at ``theta``, then its diagonal, flattened.

        The multinomial has both for every class, with W = p (1 - p).
        """

    def compute_row_derivatives(
        self, theta: Array, start: int, stop: int
    ) -> tuple[float, Array]:
        """Return the loss at ``theta``, and an array of shape (n_outputs + 1, n_rows).

        That holds each output's gradient_eta, then the (first class's) hessian_weight.
        """

    def multiply_hessian(
        self, theta: Array, vector: Array, start: int, stop: int
    ) -> Array:
        """Return the Hessian of the loss at ``theta`` times ``vector``."""

    def compute_max_eta_change(
        self, theta: Array, step: Array, start: int, stop: int
    ) -> float:
        """Return the maximum change that ``step`` makes in any row's eta at ``theta``.

        The unit is a change that can multiply the row's Hessian weight by e. Under the
        inverse link, and where that weight has underflowed, the change is relative to
        eta. Rows of weight 0 are ignored.
        """


class Backend(Protocol):
    """One implementation of the kernels. Each covers the rows ``start:stop`` of X."""

    #: ``Rows(X, y, weight, offset, family, n_outputs, centre, row_indices)``. With
    #: ``row_indices``, the rows are ``X[row_indices]``, and y, weight and offset hold
    #: just those rows. A ``family`` outside `codes.FAMILY_CODES` is a ValueError.
    Rows: Callable[..., Rows]

    def predict(
        self,
        X: Matrix,
        coef: Array,
        intercept: Array,
        offset: Array | None,
        support: tuple[float, float, bool] | None,
        kind: int,
        out: Array,
        start: int,
        stop: int,
    ) -> bool:
        """Write the predictions of the given ``kind`` to ``out[start:stop]``.

        The scores are ``intercept + X @ coef.T + offset``. Return False if one is not
        finite, or for `codes.EXPONENTIAL` above `codes.MAX_EXPONENT`, or if a stored
        value of X is outside ``support``: (minimum, maximum, must be an integer).
        """

    def predict_gaussian(
        self,
        X: Matrix,
        means: Array,
        roots: Array,
        constants: Array,
        kind: int,
        out: Array,
        start: int,
        stop: int,
    ) -> bool:
        """As `predict`, for the scores ``constants[k] - |(x - means[k]) R|^2 / 2``.

        ``roots`` holds R for each class, or one for all: upper triangular matrices, or
        their diagonals. Two classes' scores become log odds if ``out`` is a vector.
        """

    def compute_moments(
        self,
        X: Matrix,
        y: Array,
        weight: Array | None,
        n_classes: int,
        form: int,
        start: int,
        stop: int,
        ranges: Array | None = None,
    ) -> tuple[Array, Array, Array]:
        """Return each class's weight and mean, and the scatter about those means.

        ``y`` holds class indices, and ``form`` is a form of scatter from `codes`. For a
        stored X, the same read writes `compute_ranges` to any ``ranges``.
        """

    def compute_ranges(self, X: Matrix, start: int, stop: int) -> Array:
        """Return an array of shape (3, d) that describes the columns of ``X``.

        Its rows are the minimum, the maximum, and a value that is 0 exactly if the
        column holds only integers.
        """

    def add_group_sums(
        self,
        X: Matrix,
        centre: Array,
        factors: Array,
        groups: Array | None,
        out: Array,
        start: int,
        stop: int,
    ) -> None:
        """Compute ``out[groups[i], k] += factors[k, i] * [1, X[start + i] - centre]``.

        If ``groups`` is None there is one group, and ``out`` must be 0 on entry.
        """
