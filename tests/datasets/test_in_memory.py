"""The special cases of `InMemoryDataset` give the kernels' sums."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from oracle import simulate
from scipy import sparse

from fastlogit.datasets.in_memory import InMemoryDataset
from fastlogit.datasets.training_data import TrainingData
from fastlogit.families import Multinomial
from fastlogit.validation.matrix import as_matrix
from fastlogit.validation.settings import check_engine


@pytest.mark.parametrize("layout", [np.array, sparse.csr_array])
def test_the_hessian_diagonal_with_only_intercepts(layout):
    X, y = simulate(n_classes=4)
    rows = TrainingData(as_matrix(layout(X))[0], y, np.arange(len(y)) % 3)
    data = InMemoryDataset(rows, Multinomial(4), check_engine("auto", None), None)
    theta = np.outer([0.5, -2, 1], [1, 0, 0, 0, 0]).ravel()
    expected = data.kernels.compute_hessian_diagonal(theta, 0, len(y)).reshape(2, 4, 5)
    assert_allclose(data.compute_hessian_diagonal(theta), expected, rtol=1e-11)


def test_row_selections_compose():
    X, y = simulate(n_classes=4)
    rows = TrainingData(as_matrix(X)[0], y)
    data = InMemoryDataset(rows, Multinomial(4), check_engine("auto", None), None)
    first, second = np.arange(5, 90, 2), np.array([3, 11, 40])
    nested = data.select_rows(first, None).select_rows(second, None)
    direct, thetas = data.select_rows(first[second], None), np.full((1, 15), 0.1)
    assert nested.compute_losses(thetas) == direct.compute_losses(thetas)
