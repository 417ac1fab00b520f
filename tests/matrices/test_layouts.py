"""Every layout of `DesignMatrix` behaves as the dense array that it represents."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from fastlogit.datasets.selection import select_columns
from fastlogit.matrices import ColumnarMatrix, DenseMatrix, ExpandedMatrix, SplitMatrix

N_ROWS = 40
rng = np.random.default_rng(0)
#: The levels of two factors, as column indices; -1 is the reference level.
CODES = np.c_[rng.choice([-1, 1, 2], N_ROWS), rng.choice([4, 5], N_ROWS)].astype("i4")
NUMERIC = np.array([0, 3])
EXPECTED = (CODES[:, :, None] == np.arange(6)).sum(axis=1, dtype=float)
EXPECTED[:, NUMERIC] = rng.integers(-3, 4, (N_ROWS, 2))

STORED_LAYOUTS = {
    "row-major": lambda: DenseMatrix(EXPECTED),
    "column-major int8": lambda: DenseMatrix(np.asfortranarray(EXPECTED, "i1")),
    "columnar": lambda: ColumnarMatrix(list(EXPECTED.T), N_ROWS),
    "CSR": lambda: SplitMatrix.from_scipy(sparse.csr_array(EXPECTED)),
    "CSC": lambda: SplitMatrix.from_scipy(sparse.csc_array(EXPECTED)),
    "CSR and dense": lambda: STORED_LAYOUTS["CSR"]().with_dense_columns(NUMERIC),
    "CSR moved to dense": lambda: STORED_LAYOUTS["CSR"]().move_to_dense(NUMERIC),
    "codes and dense": lambda: SplitMatrix(
        EXPECTED.shape, CODES.ravel(), None, None, list(EXPECTED.T[NUMERIC]), NUMERIC
    ),
}
LAYOUTS = STORED_LAYOUTS | {
    "expanded": lambda: ExpandedMatrix(DenseMatrix(-EXPECTED), None, np.negative, 6)
}


@pytest.fixture(params=LAYOUTS)
def X(request):
    return LAYOUTS[request.param]()


def to_array(X):
    return X.take_rows(slice(None))


@pytest.mark.parametrize("rows", [slice(3, 17), np.array([39, 0, 7, 7])], ids=repr)
def test_take_rows_and_nonzeros(X, rows):
    result = X.take_rows(rows)
    assert result.dtype == np.float64
    assert result.flags.c_contiguous
    assert_array_equal(result, EXPECTED[rows])
    positions, columns, values = X.take_nonzeros(rows)
    scattered = np.zeros(result.shape)
    np.add.at(scattered, (positions, columns), values)
    assert_array_equal(scattered, EXPECTED[rows])


def test_take_occupied_columns_omits_only_zeros(X):
    rows, scattered = np.array([1, 2]), np.zeros((2, 6))
    columns, values = X.take_occupied_columns(rows)
    scattered[:, columns] = values
    assert_array_equal(scattered, EXPECTED[rows])


def test_column_selections(X):
    indices = np.array([1, 3, 4])
    for selected in X.select_columns(indices), select_columns(X, indices, 2):
        assert_array_equal(to_array(selected), EXPECTED[:, indices])
    assert_array_equal(to_array(X.slice_columns(slice(2, 5))), EXPECTED[:, 2:5])
    for index in 0, 2, 5:
        assert_array_equal(
            to_array(X.drop_column(index)), np.delete(EXPECTED, index, 1)
        )


@pytest.mark.parametrize("layout", STORED_LAYOUTS)
def test_take_columns(layout):
    X = STORED_LAYOUTS[layout]()
    assert_array_equal(X.take_columns([3, 1]), EXPECTED.T[[3, 1]])
    X.prepare_column_access()
    assert_array_equal(X.take_columns([3, 1]), EXPECTED.T[[3, 1]])


def test_the_dense_block_holds_the_dense_columns(X):
    block, indices = X.get_dense_block()
    assert block.shape[1] == X.row_contents[0]
    assert_array_equal(to_array(block), EXPECTED[:, indices])


@pytest.mark.parametrize("index", [0, 2, 5])
def test_dropping_a_dense_column_copies_nothing(index):
    for column in DenseMatrix(EXPECTED).drop_column(index).get_columns():
        assert np.shares_memory(column, EXPECTED)
