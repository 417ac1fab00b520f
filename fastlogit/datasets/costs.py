"""Estimated CPU cycles. They choose chunks and algorithms, never a result."""

from ..backends import linalg
from ..matrices import DesignMatrix

CALL_OVERHEAD = 300_000  # cycles of Python in one iteration of a solver
WIDTH = 2 if linalg.N_LANES > 4 else 1  # of the SIMD vectors, relative to AVX2
MAX_CACHED_GRAM_COLUMNS = 400  # with more, each pair of nonzeros misses the L2 cache
CSR_ROW_OVERHEAD = 20  # for branches mispredicted on rows of varying length


def suits_concurrent_fits(X: DesignMatrix, n_outputs: int) -> bool:
    """Return whether fits of ``X`` spend enough time without the GIL to share it."""
    return X.shape[0] * estimate_gradient_cost(X, n_outputs) > 3 * CALL_OVERHEAD


def estimate_gradient_cost(X: DesignMatrix, n_outputs: int) -> float:
    """Estimate the cycles per row of ``X`` for a gradient with ``n_outputs``."""
    n_dense, n_nonzeros = X.row_contents
    sparse_cost = CSR_ROW_OVERHEAD * X.is_csr
    return (
        8
        + sparse_cost
        + 0.8 * n_dense
        + n_outputs * (8 + 0.35 * n_dense)
        + n_nonzeros * (3 + n_outputs)
    )


def estimate_sampling_cost(X: DesignMatrix, n_classes: int) -> float:
    """Estimate the cycles per row that sampling ``n_classes`` adds to a gradient.

    On sparse ``X``, this includes the cache misses of that many coefficients.
    """
    return n_classes * (25 + 4 * X.row_contents[1])


def estimate_gram_cost(
    X: DesignMatrix, n_grams: int, use_float32: bool = False, width: int = WIDTH
) -> float:
    """Estimate the cycles per row of ``X`` for ``n_grams`` Gram matrices."""
    n_dense, n_nonzeros = X.row_contents
    products = (n_dense + 8) ** 2 / (26 if use_float32 and not n_nonzeros else 14)
    is_scattered = X.is_csr and X.shape[1] > MAX_CACHED_GRAM_COLUMNS
    sparse_cost = n_nonzeros * (
        8 + n_dense / 2 + (4.5 if is_scattered else 1.5) * n_nonzeros
    )
    return 6 + 0.6 * n_dense + n_grams * (products / width + sparse_cost)


def estimate_packed_cost(n_dense: int, n_outputs: int) -> float:
    """Estimate the cycles per row for a step of the compiled small-problem solver."""
    pairs = n_outputs * (n_outputs + 1) / 2
    return (
        8
        + n_dense
        + (n_outputs * (12 + n_dense) + pairs * (n_dense + 4) ** 2 / 10) / WIDTH
    )


def estimate_factor_cost(n_parameters: int) -> float:
    """Estimate the cycles for one Cholesky factorisation of order ``n_parameters``."""
    return n_parameters**3 / 30 + 10 * n_parameters**2


def find_factor_size(cost: float) -> float:
    """Return about the order of the Cholesky factorisation that takes ``cost``."""
    return (30 * cost) ** (1 / 3)
