"""The moments of a wide, column-major X are summed in strips of columns."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fastlogit.backends import codes
from fastlogit.datasets.moments import STRIP_WIDTH, compute_class_moments
from fastlogit.datasets.training_data import TrainingData
from fastlogit.matrices import ColumnarMatrix, DenseMatrix
from fastlogit.validation.settings import check_engine


@pytest.mark.parametrize("backend", ["auto", "numba"])
@pytest.mark.parametrize("d", [STRIP_WIDTH + 1, 3 * STRIP_WIDTH + 9])
@pytest.mark.parametrize("is_frame", [False, True])
def test_strips_give_each_columns_moments_and_range(backend, d, is_frame):
    rng = np.random.default_rng(d)
    X, y = rng.normal(size=(d, 900)).round(1).T, rng.integers(5, size=900)
    X[:, ::7], weight = X[:, ::7].round(), rng.integers(3, size=900)
    rows = TrainingData(
        ColumnarMatrix(list(X.T), 900) if is_frame else DenseMatrix(X), y, weight
    )
    ranges = np.empty((3, d))
    result = compute_class_moments(
        rows, 5, codes.DIAGONAL, check_engine(backend, 2), ranges
    )
    class_weights = (y == np.arange(5)[:, None]) * weight
    assert_allclose(result.weights, class_weights.sum(axis=1))
    assert_allclose(
        result.means, class_weights @ X / result.weights[:, None], atol=1e-13
    )
    assert_allclose(result.scatter, class_weights @ (X - result.means[y]) ** 2)
    assert_array_equal(ranges[:2], [X.min(axis=0), X.max(axis=0)])
    assert_array_equal(ranges[2] == 0, np.arange(d) % 7 == 0)
