"""The kernels that only move or inspect values, against NumPy."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from scipy import sparse

from fastlogit.backends import codes, simd

BUILDS = list(map(simd.load_build, simd.AVAILABLE))
each_build = pytest.mark.parametrize("build", BUILDS, ids=simd.AVAILABLE)
generators = st.integers(0, 2**32).map(np.random.default_rng)


@each_build
@given(rng=generators, n=st.integers(1, 33), d=st.integers(0, 20))
def test_sort_columns(build, rng, n, d):
    values = rng.choice([-np.inf, np.inf, 0, *rng.normal(size=20)], (n, d))
    assert_array_equal(build.sort_columns(values), np.sort(values, axis=0))


@each_build
@given(
    rng=generators,
    n=st.integers(2, 600),
    d=st.integers(4, 30),
    dtype=st.sampled_from(["f8", "f4", "i2"]),
)
def test_gather_rows_and_columns(build, rng, n, d, dtype):
    X = (9 * rng.normal(size=(n, d))).astype(dtype)
    row_indices = rng.integers(n, size=rng.integers(1, n))
    out = np.zeros((len(row_indices), d))
    build.gather_rows(np.asfortranarray(X), row_indices, out, 0, d)
    assert_array_equal(out, X[row_indices])
    column_indices = np.unique(row_indices % d)
    out = np.zeros((len(column_indices), n), "f4" if dtype == "f4" else "f8")
    build.gather_columns(X[::-1], column_indices, out, 0, n)
    assert_array_equal(out, X[::-1, column_indices].T)


@each_build
@given(
    rng=generators,
    n=st.integers(1, 700),
    types=st.tuples(*[st.sampled_from(["i4", "i8"])] * 2),
    corruption=st.sampled_from(["none", "shuffle", "repeat", "index", "indptr"]),
)
def test_check_sparse_structure(build, rng, n, types, corruption):
    X = sparse.random_array((n, 5), density=rng.random(), rng=rng).tocsr()
    indices, indptr = X.indices.astype(types[0]), X.indptr.astype(types[1])
    row = rng.integers(n)
    row_slice, expected = indices[indptr[row] : indptr[row + 1]], codes.VALID_STRUCTURE
    if corruption == "shuffle":
        rng.shuffle(row_slice)
    elif corruption == "repeat" and len(row_slice) > 1:
        row_slice[-1], expected = row_slice[0], codes.DUPLICATE_INDEX
    elif corruption == "index" and len(row_slice):
        row_slice[rng.integers(len(row_slice))], expected = (
            rng.choice([-1, 5]),
            codes.INDEX_OUT_OF_RANGE,
        )
    elif corruption == "indptr":
        indptr[row + 1], expected = rng.choice([-1, X.nnz + 1]), codes.INVALID_INDPTR
    assert build.check_sparse_structure(indices, indptr, 5, 0, n) == expected
