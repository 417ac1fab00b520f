"""A wrong factor would only slow a fit, which checks it, so it is tested alone."""

from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse

from fastlogit.datasets import row_space
from fastlogit.datasets.in_memory import InMemoryDataset
from fastlogit.datasets.training_data import TrainingData
from fastlogit.families import Gaussian
from fastlogit.matrices import ColumnarMatrix, ExpandedMatrix, SplitMatrix, wrap_matrix
from fastlogit.validation.settings import check_engine

FORMS = {
    "C": np.asarray,
    "Fortran": np.asfortranarray,
    "float32": np.float32,
    "integer": np.int64,
    "columns": lambda X: ColumnarMatrix(list(X.T), len(X)),
    "CSR": lambda X: SplitMatrix.from_scipy(sparse.csr_array(X)),
    "CSC": lambda X: SplitMatrix.from_scipy(sparse.csc_array(X)),
    "terms": lambda X: ExpandedMatrix(wrap_matrix(-X), None, np.negative, X.shape[1]),
}


@pytest.mark.parametrize("form", FORMS)
@given(seed=st.integers(0, 2**32), n=st.integers(2, 12), d=st.integers(6, 90))
def test_the_factor_has_the_products_of_the_centred_rows(form, seed, n, d):
    rng = np.random.default_rng(seed)
    X = rng.integers(-9, 9, (n, d)) * (rng.random((n, d)) < 0.3) * 1.0
    X[:, 4] += 1e6  # a sparse matrix holds such a column as dense
    rows, penalty = (
        TrainingData(wrap_matrix(FORMS[form](X)), np.zeros(n)),
        rng.uniform(0.5, 2, d),
    )
    data = InMemoryDataset(rows, Gaussian(), check_engine("auto", None), None)
    with patch.object(row_space, "BLOCK_VALUES", 1):
        L = row_space.RowSpace(data, np.append(0, penalty)).data.rows.X.kernel_input
    Z = X - data.centre
    assert_allclose(L @ L.T, Z / (penalty / penalty.max()) @ Z.T, 1e-9, 1e-7)
