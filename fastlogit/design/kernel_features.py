"""Nyström features: their inner products equal a kernel's on the centres."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from operator import iadd
from typing import Any

import numpy as np
from sklearn.metrics.pairwise import pairwise_kernels

from ..backends import codes, linalg
from ..datasets import parallel
from ..datasets.engine import Engine
from ..datasets.prediction import predict_linear
from ..matrices import Array, DenseMatrix, DesignMatrix

CHUNK_VALUES = 2**20  # kernel values that are computed at once
RANK_TOL = 1e-14  # relative to the largest eigenvalue; a smaller one is rounding error
#: float32 is too noisy where the relative inverse eigenvalues sum to over 1 / this.
FLOAT32_TOL = 1e-6


@dataclass
class KernelTerms:
    """The kernel of ``(x - shift) / scale`` with each centre."""

    kernel: str | Callable[..., Any]
    parameters: dict[str, Any]
    shift: Array
    scale: Array
    centres: Array  # in the units of X

    def __call__(self, X: Array, dtype: Any = np.float64) -> Array:
        if self.kernel == "rbf":
            return self._compute_rbf(X, dtype)
        A, B = ((rows - self.shift) / self.scale for rows in (X, self.centres))
        if callable(self.kernel) and self._takes_matrices:
            return np.asarray(self.kernel(A, B, **self.parameters), dtype)
        return pairwise_kernels(A, B, self.kernel, **self.parameters).astype(
            dtype, copy=False
        )

    def _compute_rbf(self, X: Array, dtype: Any) -> Array:
        right = self._right_factor
        kind = dtype if right[-1].min() > -30 else np.float64  # avoid cancellation
        values = np.matmul(self._build_left_factor(X), right, dtype=kind).astype(
            dtype, copy=False
        )
        return np.exp(values, out=values)

    def _build_left_factor(self, X: Array) -> Array:
        """Return L for ``X``, such that ``L @ _right_factor`` is -gamma |a - b|^2."""
        left = np.empty((len(X), X.shape[1] + 2))
        A = np.subtract(X, self.shift, left[:, :-2])
        A /= self.scale
        left[:, -2], left[:, -1] = np.einsum("ij,ij->i", A, A), 1
        return left

    @cached_property
    def _right_factor(self) -> Array:
        B = (self.centres - self.shift) / self.scale
        blocks = [-2 * B.T, np.ones(len(B)), np.einsum("ij,ij->i", B, B)]
        return np.asfortranarray(-self.parameters["gamma"] * np.vstack(blocks))

    def predict(
        self, X: DesignMatrix, coef: Array, intercept: Array, kind: int, engine: Engine
    ) -> list[Array | None]:
        """Call `predict_linear` on the terms of ``X``, and return a result per chunk.

        The RBF kernel does so without BLAS.
        """
        model, serial_engine = (coef, intercept, None, kind), engine.with_threads(1)
        if self.kernel != "rbf":
            return [
                predict_linear(DenseMatrix(chunk), *model, engine)
                for _, chunk in self.iterate_chunks(X)
            ]
        (n, d), m = X.shape, len(self.centres)
        exponents = (
            self._right_factor.T,
            np.zeros(m),
            None,
            codes.EXPONENTIAL,
            serial_engine,
        )

        def task(start: int, stop: int) -> list[Array | None]:
            left = self._build_left_factor(X.take_rows(slice(start, stop)))
            if (values := predict_linear(DenseMatrix(left), *exponents)) is None:
                return [None]
            return [
                predict_linear(
                    DenseMatrix(values.reshape(-1, m)), *model, serial_engine
                )
            ]

        cost, max_rows = m * (10 + (d + len(coef)) / 8), CHUNK_VALUES / max(m, d) / 2
        return parallel.parallel_reduce(
            task, iadd, n, cost, engine.n_threads, 1, max_rows, 48
        )

    def iterate_chunks(
        self, X: DesignMatrix, dtype: Any = np.float64
    ) -> Iterator[tuple[slice, Array]]:
        """Yield slices of the rows of ``X``, each with its terms as ``dtype``.

        They are computed in sequence, since BLAS has threads of its own.
        """
        step = max(CHUNK_VALUES // max(len(self.centres), X.shape[1]), 16)
        for start in range(0, X.shape[0], step):
            rows = slice(start, start + step)
            yield rows, self(X.take_rows(rows), dtype)

    @cached_property
    def _takes_matrices(self) -> bool:
        """Whether a callable kernel takes matrices, as in `SVC`, or two rows.

        scikit-learn's `Nystroem` uses the second convention.
        """
        assert callable(self.kernel)
        matrices = self.centres[[0, -1]], self.centres[[0, -1, 0]]
        try:
            return np.shape(self.kernel(*matrices, **self.parameters)) == (2, 3)
        except (ValueError, TypeError, IndexError):
            return False


def compute_features(terms: KernelTerms, X: DesignMatrix) -> tuple[Array, Array]:
    """Return the features of ``X``, and the matrix that maps ``terms`` to them."""
    gram = terms(terms.centres)
    if not (
        np.isfinite(gram).all()
        and np.allclose(gram, gram.T, 1e-6, 1e-9 * abs(gram).max())
    ):
        raise ValueError(
            "kernel must be symmetric and finite, but is not on the rows of X"
        )
    root, is_triangular = _compute_inverse_root(gram)
    is_large, m = X.shape[0] * root.shape[1] > 2**22, root.shape[1]
    needs_float64 = not is_large or (root**2).sum() * abs(gram).max() > 1 / FLOAT32_TOL
    out = np.empty((X.shape[0], m), np.float32 if is_large else np.float64)
    factor = root.astype(np.float64 if needs_float64 else np.float32)
    edges = np.linspace(0, m, 5 if is_triangular else 2).astype(int)
    for rows, chunk in terms.iterate_chunks(X, factor.dtype):
        for first, end in pairwise(edges):
            depth = end if is_triangular else None
            np.matmul(
                chunk[:, :depth], factor[:depth, first:end], out=out[rows, first:end]
            )
    return out, root


def _compute_inverse_root(gram: Array) -> tuple[Array, bool]:
    """Return R with ``R.T @ gram @ R = I``, and whether it is upper triangular.

    As in scikit-learn's `Nystroem`, a negative eigenvalue counts by its magnitude.
    """
    factor = linalg.Cholesky(gram, 1e-8 * np.abs(gram.diagonal()))
    if factor.pivots.all():
        root = factor.inverse()
        if (root**2).sum() * gram.max() < 1e9:
            return root, True
    values, vectors = np.linalg.eigh(gram)
    magnitudes = np.abs(values)
    is_retained = magnitudes > RANK_TOL * magnitudes.max()
    if not is_retained.any():
        raise ValueError("kernel is 0 on the rows of X")
    return vectors[:, is_retained] / np.sqrt(magnitudes[is_retained]), False
