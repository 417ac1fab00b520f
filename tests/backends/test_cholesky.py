import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from fastlogit.backends import simd


@pytest.mark.parametrize("build", simd.AVAILABLE)
@given(size=st.integers(1, 150), seed=st.integers(0, 999))
def test_solves_over_the_columns_that_earlier_ones_do_not_determine(build, size, seed):
    rng = np.random.default_rng(seed)
    X, b = rng.normal(size=(2 * size + 5, size)), rng.normal(size=size)
    is_retained = np.append(True, rng.random(size - 1) < 0.9)
    for j in np.flatnonzero(~is_retained):
        X[:, j] = X[:, :j] @ rng.normal(size=j) / j**0.5
    A = X.T @ X
    factor = simd.load_build(build).Cholesky(A, 1e-9 * A.diagonal())

    assert_array_equal(factor.pivots > 0, is_retained)
    expected = np.zeros(size)
    expected[is_retained] = np.linalg.solve(
        A[np.ix_(is_retained, is_retained)], b[is_retained]
    )
    assert_allclose(factor.solve(b), expected, atol=1e-10)
    assert_allclose(factor.inverse() @ (b @ factor.inverse()), expected, atol=1e-10)
    for j in np.flatnonzero(~is_retained):
        direction = factor.residual_direction(j)
        assert direction[j] == 1
        assert_allclose(X @ direction, 0, atol=1e-9)
