"""The order of the rows in an epoch."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from fastlogit.datasets.sampling import MIN_ROWS_FOR_RUNS, shuffle_row_indices


@given(seed=st.integers(0, 2**32), n=st.integers(1, 3 * MIN_ROWS_FOR_RUNS))
def test_a_shuffle_takes_each_row_once(seed, n):
    assert_array_equal(
        np.sort(shuffle_row_indices(n, np.random.default_rng(seed))), np.arange(n)
    )


def test_adjacent_shuffled_rows_come_from_different_runs():
    order = shuffle_row_indices(2 * MIN_ROWS_FOR_RUNS, np.random.default_rng(0))
    assert (np.diff(order // 8) != 0).all()
