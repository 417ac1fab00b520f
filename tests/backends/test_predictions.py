"""The prediction kernels' special cases, against NumPy."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse

from fastlogit import backends
from fastlogit.backends import codes, simd
from fastlogit.matrices import SplitMatrix

BUILDS = list(map(simd.load_build, simd.AVAILABLE))
each_build = pytest.mark.parametrize("build", BUILDS, ids=simd.AVAILABLE)
each_backend = pytest.mark.parametrize(
    "build",
    [*BUILDS, backends.load_backend("reference")],
    ids=[*simd.AVAILABLE, "reference"],
)
generators = st.integers(0, 2**32).map(np.random.default_rng)


@each_backend
@given(
    rng=generators,
    n=st.integers(1, 60),
    d=st.integers(1, 20),
    layout=st.sampled_from(
        [
            np.asarray,
            np.asfortranarray,
            np.float32,
            lambda X: SplitMatrix.from_scipy(sparse.csr_array(X)),
        ]
    ),
    value=st.sampled_from([0, 4, -1, 5, 0.5]),
)
def test_one_value_outside_the_support(build, rng, n, d, layout, value):
    X = rng.integers(5, size=(n, d)).astype(float)
    X[rng.integers(n), rng.integers(d)] = value
    model = np.ones((1, d)), np.zeros(1), None, (0, 4, True), codes.SCORE
    assert build.predict(layout(X), *model, np.empty(n), 0, n) == (value in (0, 4))


@each_backend
@given(rng=generators, n=st.integers(1, 40), K=st.integers(1, 30))
def test_exponentials(build, rng, n, K):
    X, coef, out = rng.normal(size=(n, 13)), rng.normal(size=(K, 13)), np.empty((n, K))
    arguments = None, None, codes.EXPONENTIAL, out, 0, n
    assert build.predict(X, coef, np.zeros(K), *arguments)
    assert_allclose(out, np.exp(X @ coef.T), 1e-13)
    assert not build.predict(X, coef, 200.0 * (np.arange(K) == K // 2), *arguments)


@each_build
@given(
    rng=generators,
    shape=st.tuples(st.integers(16, 150), st.integers(1, 40), st.integers(8, 60)),
    layout=st.sampled_from([np.asarray, np.asfortranarray, np.float32]),
    kind=st.sampled_from([codes.SCORE, codes.EXPONENTIAL]),
)
def test_many_scores(build, rng, shape, layout, kind):
    """Rows outside start:stop belong to other threads, and must not be written."""
    n, d, K = shape
    X = layout(rng.normal(size=(n + 2, d)))
    coef, intercept = rng.normal(size=(K, d)) / 2, rng.normal(size=K)
    out, expected = np.zeros((n + 2, K), X.dtype), X @ coef.T + intercept
    expected = expected if kind == codes.SCORE else np.exp(expected)
    expected[[0, -1]] = 0
    arguments = X, coef, intercept, None, None, kind, out, 1, n + 1
    assert build.predict(*arguments)
    assert_allclose(out, expected, 1e-7 if X.dtype == "f4" else 1e-12, 1e-13)
    X[1 + rng.integers(n), rng.integers(d)] = rng.choice([np.nan, np.inf, -np.inf])
    assert not build.predict(*arguments)


@each_build
@given(
    rng=generators,
    n=st.integers(40, 99),
    K=st.integers(8, 60),
    is_categorical=st.booleans(),
)
def test_many_scores_of_sparse_rows(build, rng, n, K, is_categorical):
    """The code -1 means no column."""
    levels = rng.integers(-1, 9, n + 2, np.int32)
    dense = 1.0 * (levels[:, None] == np.arange(9))
    X = SplitMatrix(dense.shape, levels, None, None)
    if not is_categorical:
        dense = rng.normal(size=dense.shape) * (rng.random(dense.shape) < 0.3)
        X = SplitMatrix.from_scipy(sparse.csr_array(dense))
    coef, intercept = rng.normal(size=(K, 9)), rng.normal(size=K)
    out, expected = np.zeros((n + 2, K)), dense @ coef.T + intercept
    expected[[0, -1]] = 0
    assert build.predict(X, coef, intercept, None, None, codes.SCORE, out, 1, n + 1)
    assert_allclose(out, expected, 1e-12, 1e-13)


@each_build
@given(rng=generators, d=st.integers(60, 140), n=st.integers(1, 120))
def test_distances_on_many_columns(build, rng, d, n):
    X, means = rng.normal(size=(n, d)), rng.normal(size=(3, d))
    roots, out = np.triu(rng.normal(size=(3, d, d))), np.empty((n, 3))
    assert build.predict_gaussian(X, means, roots, np.zeros(3), codes.SCORE, out, 0, n)
    expected = (((X - means[:, None]) @ roots) ** 2).sum(axis=2).T / -2
    assert_allclose(out, expected, 1e-12)


@each_build
@given(
    rng=generators,
    shape=st.tuples(st.integers(512, 700), st.integers(128, 300), st.integers(24, 60)),
    layout=st.sampled_from([np.asarray, np.asfortranarray, np.float32, np.int64]),
    kind=st.sampled_from(["typical", "close", "tied", "large mean", "units", "huge"]),
)
def test_classes_are_those_of_float64_scores(build, rng, shape, layout, kind):
    """Float32 cannot separate close classes, nor any if a column has a large mean."""
    n, d, K = shape
    X, coef = 9 * rng.normal(size=(n + 2, d)), rng.normal(size=(K, d))
    intercept = rng.normal(size=K)
    if kind in ("close", "tied"):
        coef[1:5] = coef[0] + (kind == "close") * 1e-8 * rng.normal(size=(4, d))
        intercept[1:5] = intercept[0]
    if kind == "large mean":
        X[n // 2 :, :2] += 1e7
        coef[:, 1] = -coef[:, 0]
    if kind in ("units", "huge") and layout not in (np.float32, np.int64):
        units = 10 ** rng.uniform(-60, 60, d)
        X, coef = X * units, coef / units
        X[::9] *= 1e40 if kind == "huge" else 1
    X, out = layout(X), np.full(n + 2, K)
    scores = np.einsum("ij,kj->ik", X, coef, dtype=float) + intercept
    arguments = X, coef, intercept, None, None, codes.CLASS_INDEX, out, 1, n + 1
    assert build.predict(*arguments)
    assert out.tolist() == [K, *scores.argmax(axis=1)[1:-1], K]
    corrupted = coef if X.dtype.kind == "i" or rng.random() < 0.3 else X[1:-1]
    corrupted[tuple(rng.integers(corrupted.shape))] = rng.choice(
        [np.nan, np.inf, -np.inf]
    )
    assert not build.predict(*arguments)


@each_build
@pytest.mark.parametrize("value", [4, 5, 0.5])
def test_many_classes_of_a_value_outside_the_support(build, value):
    rng, out = np.random.default_rng(0), np.empty(600, np.intp)
    X, coef = 1.0 * rng.integers(5, size=(600, 130)), rng.normal(size=(30, 130))
    X[400, 7] = value
    arguments = None, (0, 4, True), codes.CLASS_INDEX, out, 0, 600
    assert build.predict(X, coef, np.zeros(30), *arguments) == (value == 4)
