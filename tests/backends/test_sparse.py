"""Sparse kernels, in every back end, give the dense reference's sums."""

from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse

from fastlogit import backends
from fastlogit.backends import codes, linalg, simd
from fastlogit.backends.protocol import EXACT, Sketch
from fastlogit.matrices import SplitMatrix, take_rows

reference = backends.load_backend("reference")
numba_backend = backends.load_backend("numba")
each_backend = pytest.mark.parametrize(
    "backend",
    [*map(simd.load_build, simd.AVAILABLE), numba_backend],
    ids=[*simd.AVAILABLE, "numba"],
)


def make_csr_matrix(rng, n, d, kind):
    dense = rng.normal(size=(n, d)) * (rng.random((n, d)) < rng.random())
    dense = dense.astype("f4" if kind == "float32" else "f8")
    X = SplitMatrix.from_scipy(sparse.csr_array(dense))
    if kind == "split":
        column_indices = np.flatnonzero(rng.random(d) < 0.4)
        X = X.with_dense_block(list(dense.T[column_indices].copy()), column_indices)
    return X, dense.astype(float)


def make_categorical_matrix(rng, n, d):
    """Return a factor, a numeric column, and a factor with a reference level."""
    first, second = rng.integers(d, size=n), rng.integers(-1, 3, size=n)
    number = rng.integers(9, size=n)
    dense = np.column_stack([np.eye(d)[first], number, second[:, None] == range(3)])
    indices = np.c_[first, np.where(second < 0, -1, d + 1 + second)].astype("i4")
    return SplitMatrix(
        dense.shape, indices.ravel(), None, None, [number], np.array([d])
    ), dense


@st.composite
def draw_case(draw, kinds=("float64", "float32", "split", "categories")):
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    n, d = draw(st.integers(1, 30) | st.just(530)), draw(st.integers(1, 9))
    kind, K = draw(st.sampled_from(kinds)), draw(st.sampled_from([1, 1, 2, 5]))
    X, dense = (
        make_categorical_matrix(rng, n, d)
        if kind == "categories"
        else make_csr_matrix(rng, n, d, kind)
    )
    K, d = K if n < 100 else min(K, 2), dense.shape[1]
    centre = np.zeros(d)
    centre[X.column_indices] = rng.normal(size=len(X.column_indices))
    return SimpleNamespace(
        rng=rng,
        n=n,
        K=K,
        X=X,
        dense=dense,
        centre=centre,
        y=rng.integers(K + 1, size=n),
        weight=rng.exponential(size=n) * (rng.random(n) < 0.8),
        offset=rng.normal(size=(n, K)),
        row_indices=rng.integers(n, size=n) if draw(st.booleans()) else None,
        theta=rng.normal(size=K * (d + 1)) / 2,
        start=draw(st.integers(0, n - 1) | st.just(0)),
    )


def assert_close(actual, expected):
    assert_allclose(actual, expected, rtol=1e-9, atol=1e-11)


@given(case=draw_case())
def test_rows_are_those_of_the_dense_matrix(case):
    rows = slice(case.start, None) if case.row_indices is None else case.row_indices
    assert_close(take_rows(case.X, rows), case.dense[rows])


@each_backend
@given(case=draw_case())
def test_passes(backend, case):
    family = codes.MULTINOMIAL if case.K > 1 else codes.BINOMIAL
    shared_arguments = (
        case.y,
        case.weight,
        case.offset,
        family,
        case.K,
        case.centre,
        case.row_indices,
    )
    rows, reference_rows = (
        backend.Rows(case.X, *shared_arguments),
        reference.Rows(case.dense, *shared_arguments),
    )
    vector = case.rng.normal(size=case.theta.size)
    for method, *arguments in [
        ("compute_derivatives", case.theta, EXACT),
        ("compute_derivatives", case.theta, Sketch(cutoff=0.1)),
        ("compute_derivatives", case.theta / 30, Sketch(pearson=case.K == 1)),
        ("compute_hessian_diagonal", case.theta),
        ("multiply_hessian", case.theta, vector),
        ("compute_max_eta_change", case.theta, vector),
        ("compute_losses", np.array([case.theta, vector])),
    ]:
        assert_close(
            *(
                getattr(r, method)(*arguments, case.start, case.n)
                for r in (rows, reference_rows)
            )
        )


@each_backend
@given(case=draw_case(), K=st.integers(8, 80))
def test_passes_of_many_classes(backend, case, K):
    n, theta = min(case.n, 30), case.rng.normal(size=K * (1 + len(case.centre)))
    y = case.rng.integers(K + 1, size=case.n)
    shared_arguments = (
        y,
        case.weight,
        None,
        codes.MULTINOMIAL,
        K,
        case.centre,
        case.row_indices,
    )
    rows = (
        backend.Rows(case.X, *shared_arguments),
        reference.Rows(case.dense, *shared_arguments),
    )
    assert_close(*(r.compute_derivatives(theta, None, 0, n) for r in rows))
    assert_close(*(r.compute_hessian_diagonal(theta, 0, n) for r in rows))


@given(case=draw_case())
def test_a_sketch_samples_the_same_rows_as_for_the_dense_matrix(case):
    family = codes.MULTINOMIAL if case.K > 1 else codes.BINOMIAL
    shared_arguments = (
        case.y,
        case.weight,
        case.offset,
        family,
        case.K,
        case.centre,
        case.row_indices,
    )
    rates = case.rng.random(case.K + (case.K > 1)) / 3
    sketch = Sketch(case.rng.uniform(0.5, 2, len(case.centre)), rates, False, 0.4)
    assert_close(
        linalg.COMPILED_BACKEND.Rows(case.X, *shared_arguments).compute_derivatives(
            case.theta, sketch, case.start, case.n
        ),
        numba_backend.Rows(case.dense, *shared_arguments).compute_derivatives(
            case.theta, sketch, case.start, case.n
        ),
    )


@each_backend
@given(case=draw_case(), grouped=st.booleans())
def test_scores_and_transposed_products(backend, case, grouped):
    theta, rows = case.theta.reshape(case.K, -1), slice(case.start, None)
    out = np.zeros((case.n, case.K))
    assert backend.predict(
        case.X,
        theta[:, 1:],
        theta[:, 0],
        None,
        None,
        codes.SCORE,
        out,
        case.start,
        case.n,
    )
    assert_close(out[rows], case.dense[rows] @ theta[:, 1:].T + theta[:, 0])

    factors = case.rng.normal(size=(case.K, case.n - case.start))
    groups = case.rng.integers(1 + 2 * grouped, size=case.n - case.start)
    design = np.c_[np.ones(case.n), case.dense - case.centre][rows]
    for X in case.X, case.dense:
        sums = np.zeros((3, *theta.shape))
        backend.add_group_sums(
            X,
            case.centre,
            factors,
            groups if grouped else None,
            sums,
            case.start,
            case.n,
        )
        assert_close(sums, [factors * (groups == g) @ design for g in range(3)])


@each_backend
@given(case=draw_case(("float64", "float32")))
def test_moments_and_ranges(backend, case):
    shared_arguments = (
        case.y,
        case.weight,
        case.K + 1,
        codes.DIAGONAL,
        case.start,
        case.n,
    )
    for pair in zip(
        backend.compute_moments(case.X, *shared_arguments),
        reference.compute_moments(case.dense, *shared_arguments),
        strict=True,
    ):
        assert_close(*pair)
    assert_allclose(
        backend.compute_ranges(case.X, case.start, case.n),
        reference.compute_ranges(case.dense, case.start, case.n),
        1e-5,
    )


@each_backend
@given(seed=st.integers(0, 2**32), n=st.integers(2, 40), weighted=st.booleans())
def test_moments_of_classes_that_are_processed_one_at_a_time(
    backend, seed, n, weighted
):
    rng, K = np.random.default_rng(seed), 30
    X, dense = make_csr_matrix(rng, n, 700, "float64")
    y, weight = rng.integers(K, size=n), rng.integers(3, size=n) if weighted else None
    actual = backend.compute_moments(X, y, weight, K, codes.DIAGONAL, 1, n)
    w = ((y == np.arange(K)[:, None]) * (1.0 if weight is None else weight))[:, 1:]
    means = w @ dense[1:] / np.maximum(w.sum(axis=1), 1)[:, None]
    scatter = np.einsum("ki,kij->kj", w, (dense[1:] - means[:, None]) ** 2)
    for pair in zip(actual, (w.sum(axis=1), means, scatter), strict=True):
        assert_close(*pair)


@each_backend
@given(seed=st.integers(0, 2**32), d=st.integers(1, 40))
def test_rows_of_every_length(backend, seed, d):
    rng = np.random.default_rng(seed)
    dense = np.tril(rng.normal(size=(d + 1, d)), -1)
    X, coef, out = (
        SplitMatrix.from_scipy(sparse.csr_array(dense)),
        rng.normal(size=d),
        np.empty(d + 1),
    )
    assert backend.predict(X, coef[None], np.ones(1), None, None, 0, out, 0, d + 1)
    assert_close(out, dense @ coef + 1)
