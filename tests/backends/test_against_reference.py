"""Every instruction-set build, and Numba, gives the reference's sums."""

from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import log_softmax

from fastlogit import backends
from fastlogit.backends import codes, simd
from fastlogit.backends.protocol import EXACT, Sketch
from fastlogit.matrices import ColumnarMatrix, take_rows

reference = backends.load_backend("reference")
BACKENDS = [*map(simd.load_build, simd.AVAILABLE), backends.load_backend("numba")]
BACKEND_IDS = [*simd.AVAILABLE, "numba"]
each_backend = pytest.mark.parametrize("backend", BACKENDS, ids=BACKEND_IDS)

MIXED_DTYPES = ["f8", "f4", "i8", "i4", "i2", "i1", "u1", "?"]
LAYOUTS = {
    "C": lambda X: X,
    "F": np.asfortranarray,
    "C float32": lambda X: X.astype(np.float32),
    "F float32": lambda X: np.asfortranarray(X, np.float32),
    "integer": lambda X: (3 * X).astype(np.int64),
    "strided rows": lambda X: np.repeat(X, 2, axis=0)[::-2],
    "strided columns": lambda X: np.repeat(X, 2, axis=1)[:, ::2],
    "mixed columns": lambda X: ColumnarMatrix(
        [np.abs(3 * x).astype(MIXED_DTYPES[j % 8]) for j, x in enumerate(X.T)], len(X)
    ),
}

# Each family's number of outputs and a function that draws y.
FAMILIES = {
    "binary": (codes.BINOMIAL, 1, lambda rng, n: rng.random(n) < 0.4),
    "proportions": (codes.BINOMIAL, 1, lambda rng, n: rng.random(n)),
    "poisson": (codes.POISSON, 1, lambda rng, n: rng.poisson(2, n)),
    "gaussian": (codes.GAUSSIAN, 1, lambda rng, n: rng.normal(size=n)),
    **{
        f"{K} classes": (
            codes.MULTINOMIAL,
            K - 1,
            lambda rng, n, K=K: rng.integers(K, size=n),
        )
        for K in (2, 3, 5, 7)
    },
}


@st.composite
def draw_case(draw):
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    n = draw(st.integers(1, 40) | st.sampled_from([131, 257, 515]))
    d = draw(st.integers(1, 9) if n > 40 else st.integers(1, 70))
    family, K, response = FAMILIES[draw(st.sampled_from(list(FAMILIES)))]
    max_scale = 0.3 if family == codes.POISSON else 1000  # or a mean overflows
    if K > 2:
        d = d % 14 + 1
    weight = rng.exponential(size=n) * (rng.random(n) < 0.8)
    return SimpleNamespace(
        rng=rng,
        n=n,
        d=d,
        K=K,
        family=family,
        X=LAYOUTS[draw(st.sampled_from(list(LAYOUTS)))](rng.normal(size=(n, d))),
        y=response(rng, n),
        weight=weight if draw(st.booleans()) else None,
        offset=rng.normal(size=(n, K)) if draw(st.booleans()) else None,
        centre=rng.normal(size=d),
        row_indices=rng.integers(n, size=n) if draw(st.booleans()) else None,
        theta=rng.normal(size=K * (d + 1))
        * min(draw(st.sampled_from([0, 0.3, 10, 1000])), max_scale),
        start=draw(st.integers(0, n - 1) | st.just(0)),
    )


def call_method(backend, case, method, *arguments):
    rows = backend.Rows(
        case.X,
        case.y,
        case.weight,
        case.offset,
        case.family,
        case.K,
        case.centre,
        case.row_indices,
    )
    return getattr(rows, method)(case.theta, *arguments, case.start, case.n)


def call_with_reference(backend, case, method, *arguments):
    """Return the results of ``method`` for ``backend`` and for the reference."""
    return [call_method(b, case, method, *arguments) for b in (backend, reference)]


def assert_close(actual, expected, rtol=1e-9):
    atol = max(1e-2 * rtol * np.abs(expected).max(), 1e-280)
    assert_allclose(actual, expected, rtol=rtol, atol=atol)


@each_backend
@given(
    case=draw_case(),
    K=st.integers(6, 60),
    d=st.integers(12, 260),
    layout=st.sampled_from(list(LAYOUTS)),
)
def test_many_classes_on_many_columns(backend, case, K, d, layout):
    """The oracle is NumPy, as the reference is too slow."""
    X = LAYOUTS[layout](case.rng.normal(size=(case.n, d)))
    y, centre = case.rng.integers(K + 1, size=case.n), case.rng.normal(size=d)
    theta = case.rng.normal(size=(K, 1 + d)) / 9
    rows = backend.Rows(
        X, y, None, None, codes.MULTINOMIAL, K, centre, case.row_indices
    )
    A = take_rows(X, slice(None) if case.row_indices is None else case.row_indices)
    Z = np.column_stack([np.ones(case.n), A - centre])[case.start :]
    logs = log_softmax(np.column_stack([0 * Z[:, 0], Z @ theta.T]), axis=1)
    is_observed = y[case.start :, None] == np.arange(K + 1)
    actual = rows.compute_derivatives(theta.ravel(), None, case.start, case.n)
    assert_close(actual[0], -logs[is_observed].sum())
    assert_close(actual[1:], ((np.exp(logs) - is_observed)[:, 1:].T @ Z).ravel())
    variances = np.exp(logs) * -np.expm1(logs)
    actual = rows.compute_hessian_diagonal(theta.ravel(), case.start, case.n)
    assert_close(actual, np.ravel([variances.T @ Z, variances.T @ Z**2]))
    out = np.empty((case.n, K))
    backend.predict(
        X, theta[:, 1:], theta[:, 0], None, None, codes.SCORE, out, 0, case.n
    )
    assert_close(out, take_rows(X, slice(None)) @ theta[:, 1:].T + theta[:, 0])


@pytest.mark.parametrize("build", simd.AVAILABLE)
@given(
    case=draw_case(),
    K=st.integers(6, 110),
    d=st.integers(1, 270),
    layout=st.sampled_from(list(LAYOUTS)),
)
def test_the_float32_gradient_is_close_to_the_float64_one(build, case, K, d, layout):
    X, y = (
        LAYOUTS[layout](case.rng.normal(size=(case.n, d))),
        case.rng.integers(K + 1, size=case.n),
    )
    offset = None if case.offset is None else case.rng.normal(size=(case.n, K))
    model = codes.MULTINOMIAL, K, case.rng.normal(size=d)
    rows = simd.load_build(build).Rows(
        X, y, case.weight, offset, *model, case.row_indices
    )
    theta = case.rng.normal(size=K * (1 + d)) / (1 + d) ** 0.5
    exact = rows.compute_derivatives(theta, None, case.start, case.n)
    assert_allclose(
        rows.compute_gradient(theta, True, None, case.start, case.n),
        exact,
        1e-5,
        1e-4,
    )


@each_backend
@pytest.mark.parametrize(
    ("d", "use_float32"), [(301, False), (530, False), (1021, True), (325, False)]
)
def test_the_gram_matrix_of_many_columns(backend, d, use_float32):
    """Wide tiles are repacked. The oracle is NumPy, as the reference is too slow."""
    Z = np.random.default_rng(d).normal(size=(421, 1 + d))
    Z[:, 0], zeros = 1, np.zeros(1 + d)
    rows = backend.Rows(
        Z[:, 1:], Z[:, 0], None, None, codes.GAUSSIAN, 1, zeros[1:], None
    )
    actual = rows.compute_derivatives(
        zeros, Sketch(np.ones(d), None, use_float32), 0, len(Z)
    )
    assert_allclose(
        actual[2 + d :], (Z.T @ Z).ravel(), 0, 1e-3 if use_float32 else 1e-11
    )


@each_backend
@given(case=draw_case())
def test_loss_gradient_and_information(backend, case):
    actual, expected = call_with_reference(backend, case, "compute_derivatives", EXACT)
    boundaries = [1, 1 + case.theta.size]
    for actual_part, expected_part in zip(
        np.split(actual, boundaries), np.split(expected, boundaries), strict=True
    ):
        assert_close(actual_part, expected_part)
    assert_array_equal(
        call_with_reference(backend, case, "compute_derivatives", None)[0],
        actual[: boundaries[1]],
    )


@pytest.mark.parametrize("build", simd.AVAILABLE)
@given(case=draw_case(), use_float32=st.booleans(), by_importance=st.booleans())
def test_cython_and_numba_sample_the_same_rows(build, case, use_float32, by_importance):
    """`test_sketch.py` compares a sampled Gram matrix with the exact one."""
    if use_float32:  # Hessian weights must lie within the range of float32
        case.theta = np.tanh(case.theta) / case.d**0.5
    rates = case.rng.random(case.K + (case.family == codes.MULTINOMIAL)) / case.d
    sketch = Sketch(
        case.rng.uniform(0.5, 2, case.d),
        rates if by_importance else None,
        use_float32,
        0.4,
    )
    actual, expected = (
        call_method(backend, case, "compute_derivatives", sketch)
        for backend in (simd.load_build(build), backends.load_backend("numba"))
    )
    grams = slice(1 + case.theta.size, None)
    assert_close(actual[grams], expected[grams], 1e-3 if use_float32 else 1e-9)


@pytest.mark.parametrize(
    "backend", [*BACKENDS, reference], ids=[*BACKEND_IDS, "reference"]
)
def test_an_unknown_family_code_is_rejected(backend):
    X, y = np.ones((3, 1)), np.ones(3)
    for code in set(range(-2, 40)) - {codes.CUSTOM}:
        arguments = X, y, None, None, code, 1, np.zeros(1), None
        if code in codes.FAMILY_CODES:
            backend.Rows(*arguments)
        else:
            with pytest.raises(ValueError, match=f"unknown family code {code}"):
                backend.Rows(*arguments)


@each_backend
@given(case=draw_case().filter(lambda case: case.family != codes.MULTINOMIAL))
def test_pearsons_statistic_in_place_of_the_loss(backend, case):
    case.theta = np.clip(case.theta, -0.3, 0.3)
    actual, expected = call_with_reference(
        backend, case, "compute_derivatives", Sketch(pearson=True)
    )
    assert_close(actual[0], expected[0])
    assert_close(
        actual[1:],
        call_with_reference(backend, case, "compute_derivatives", EXACT)[1][1:],
    )


@each_backend
@pytest.mark.parametrize("layout", ["F", "F float32", "mixed columns"])
@pytest.mark.parametrize("d", [512, 513, 519])
def test_blocks_of_many_columns(backend, layout, d):
    """Over 512 columns, prefetching changes. The oracle is NumPy."""
    rng = np.random.default_rng(d)
    X, y = LAYOUTS[layout](rng.normal(size=(601, d))), rng.normal(size=601)
    Z, theta = np.c_[np.ones(601), take_rows(X, slice(None))], rng.normal(size=1 + d)
    rows = backend.Rows(X, y, None, None, codes.GAUSSIAN, 1, np.zeros(d), None)
    assert_close(rows.compute_derivatives(theta, None, 0, 601)[1:], (Z @ theta - y) @ Z)


@each_backend
@given(case=draw_case())
def test_information_without_saturated_rows(backend, case):
    assert_close(
        *call_with_reference(backend, case, "compute_derivatives", Sketch(cutoff=0.013))
    )


@each_backend
@given(case=draw_case())
def test_hessian_diagonal_product_and_max_eta_change(backend, case):
    assert_close(*call_with_reference(backend, case, "compute_hessian_diagonal"))
    case.theta = (
        np.tanh(case.theta) / case.d
    )  # the two underflow at slightly different points
    vector = case.rng.normal(size=case.theta.size)
    assert_close(*call_with_reference(backend, case, "multiply_hessian", vector))
    assert_close(*call_with_reference(backend, case, "compute_max_eta_change", vector))


@each_backend
@given(case=draw_case(), kind=st.sampled_from(range(4)))
def test_predictions(backend, case, kind):
    theta = case.theta.reshape(case.K, -1)
    width = (
        1
        if kind == codes.CLASS_INDEX
        else case.K
        if kind == codes.SCORE
        else max(case.K, 2)
    )
    dtype = np.intp if kind == codes.CLASS_INDEX else float
    actual, expected = np.zeros((2, case.n, width), dtype)
    for b, out in (backend, actual), (reference, expected):
        assert b.predict(
            case.X,
            theta[:, 1:],
            theta[:, 0],
            case.offset,
            None,
            kind,
            out,
            case.start,
            case.n,
        )
    assert_allclose(actual, expected, rtol=1e-9, atol=1e-300)


@each_backend
@given(case=draw_case(), form=st.sampled_from(range(3)), n_classes=st.integers(1, 5))
def test_moments(backend, case, form, n_classes):
    arguments = (
        case.X,
        case.rng.integers(n_classes, size=case.n),
        case.weight,
        n_classes,
        form,
    )
    actual, expected = (
        b.compute_moments(*arguments, case.start, case.n) for b in (backend, reference)
    )
    for actual_part, expected_part in zip(actual, expected, strict=True):
        assert_allclose(actual_part, expected_part, rtol=1e-9, atol=1e-10)


@each_backend
@given(case=draw_case(), value=st.sampled_from([np.nan, np.inf, -np.inf]))
def test_a_value_that_is_not_finite_shows_in_the_gradient(backend, case, value):
    case.X, case.row_indices, case.start = (
        take_rows(case.X, slice(None)).copy(),
        None,
        0,
    )
    case.X[case.rng.integers(case.n), case.rng.integers(case.d)] = value
    with np.errstate(all="ignore"):
        for sums in call_with_reference(backend, case, "compute_derivatives", None):
            assert not np.isfinite(sums).all()


@each_backend
def test_exp_and_log_are_accurate_over_their_range(backend):
    eta = np.r_[-np.geomspace(1e-9, 700, 4000), np.geomspace(1e-9, 700, 4000)]
    extended_eta = eta.astype(np.longdouble)
    log_probabilities = -np.log1p(
        np.exp(np.column_stack([extended_eta, -extended_eta]))
    )
    for kind, expected in (
        (codes.LOG_PROBABILITY, log_probabilities),
        (codes.PROBABILITY, np.exp(log_probabilities)),
    ):
        out = np.empty((len(eta), 2))
        backend.predict(
            eta[:, None],
            np.ones((1, 1)),
            np.zeros(1),
            None,
            None,
            kind,
            out,
            0,
            len(eta),
        )
        assert_allclose(out, expected.astype(float), rtol=1e-15 if kind == 2 else 1e-13)


@each_backend
@given(
    case=draw_case(),
    kind=st.sampled_from(range(4)),
    diagonal=st.booleans(),
    shared=st.booleans(),
)
def test_gaussian_predictions(backend, case, kind, diagonal, shared):
    K = case.K + 1
    roots = np.triu(case.rng.normal(size=(1 if shared else K, case.d, case.d))) / case.d
    roots = roots[:, 0] if diagonal else roots
    model = case.rng.normal(size=(K, case.d)), roots, case.rng.normal(size=K)
    vector = kind == codes.CLASS_INDEX or (kind == codes.SCORE and K == 2 and shared)
    dtype = np.intp if kind == codes.CLASS_INDEX else float
    actual, expected = np.zeros((2, case.n) if vector else (2, case.n, K), dtype)
    for b, out in (backend, actual), (reference, expected):
        assert b.predict_gaussian(case.X, *model, kind, out, case.start, case.n)
    assert_allclose(actual, expected, rtol=1e-9, atol=1e-12)


@each_backend
@given(case=draw_case())
def test_ranges(backend, case):
    actual, expected = (
        b.compute_ranges(case.X, case.start, case.n) for b in (backend, reference)
    )
    y, from_moments = np.zeros(case.n, bool), np.empty_like(actual)
    backend.compute_moments(
        case.X, y, None, 1, codes.DIAGONAL, case.start, case.n, from_moments
    )
    for ranges in actual, from_moments:
        assert_array_equal(ranges[:2], expected[:2])
        assert_array_equal(ranges[2] == 0, expected[2] == 0)


SINGLE_OUTPUT_FAMILIES = [
    "GAUSSIAN",
    "GAUSSIAN_LOG",
    "POISSON",
    "GAMMA_INVERSE",
    "GAMMA_LOG",
    "PROBIT",
    "CLOGLOG",
]


@each_backend
@pytest.mark.parametrize(
    ("name", "fisher_flag"),
    [(n, 0) for n in SINGLE_OUTPUT_FAMILIES]
    + [(n, codes.EXPECTED) for n in SINGLE_OUTPUT_FAMILIES[-3:]],
)
def test_each_familys_formulas_over_their_range(backend, name, fisher_flag):
    family, sizes = getattr(codes, name) + fisher_flag, np.geomspace(1e-7, 300, 300)
    if name in ("PROBIT", "CLOGLOG"):
        sizes = np.append(sizes, [650, 1e4, 1e9])
    eta = sizes if name == "GAMMA_INVERSE" else np.append(sizes, -sizes)
    ys = [0, 0.3, 1] if name in ("PROBIT", "CLOGLOG", "POISSON") else [1e-9, 0.3, 1e6]
    for y in ys:
        arguments = (
            eta[:, None],
            np.full(len(eta), float(y)),
            None,
            None,
            family,
            1,
            np.zeros(1),
            None,
        )
        results = []
        for rows in backend.Rows(*arguments), reference.Rows(*arguments):
            theta = np.array([0.0, 1.0])
            with np.errstate(all="ignore"):
                losses = [
                    rows.compute_derivatives(theta, None, i, i + 1)[0]
                    for i in range(len(eta))
                ]
            eta_changes = [
                rows.compute_max_eta_change(theta, 1 - theta, i, i + 1)
                for i in range(100, 280)
            ]
            results.append(
                [
                    np.resize(eta_changes, len(eta)),
                    losses,
                    *rows.compute_row_derivatives(theta, 0, len(eta))[1],
                ]
            )
        assert_allclose(*results, rtol=1e-9, atol=1e-15)


@each_backend
@given(case=draw_case())
def test_row_derivatives_losses_and_group_sums(backend, case):
    case.theta = np.tanh(case.theta) / case.d
    for pair in zip(
        *call_with_reference(backend, case, "compute_row_derivatives"), strict=True
    ):
        assert_close(*pair)
    case.theta = np.outer([1, -1, 0.5, 2], case.theta)
    assert_close(*call_with_reference(backend, case, "compute_losses"))
    factors, groups = (
        case.rng.normal(size=(case.K, case.n - case.start)),
        case.rng.integers(4, size=case.n - case.start),
    )
    actual, expected = np.zeros((2, 4, case.K, case.d + 1))
    for b, out in (backend, actual), (reference, expected):
        b.add_group_sums(case.X, case.centre, factors, groups, out, case.start, case.n)
    assert_close(actual, expected)
