"""A sparse matrix gives the same results as its dense copy."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from oracle import distance, labels, parameters, simulate
from scipy import sparse

import fastlogit as fl

X, y = simulate(400, 6)
X = np.round(4 * X) * (np.abs(X) > 0.6)


def make_unsorted(dense):
    matrix = sparse.csr_array(dense[:, ::-1])
    matrix.indices = dense.shape[1] - 1 - matrix.indices
    return matrix


def make_duplicated(kind):
    """Each entry is stored as two halves."""

    def make(dense):
        m = kind(dense)
        return kind(
            (np.repeat(m.data / 2, 2), np.repeat(m.indices, 2), 2 * m.indptr), m.shape
        )

    return make


def make_int64_indices(dense):
    matrix = sparse.csr_array(dense)
    matrix.indices, matrix.indptr = (
        matrix.indices.astype("i8"),
        matrix.indptr.astype("i8"),
    )
    return matrix


FORMS = {
    **{
        f: lambda X, f=f: sparse.csr_array(X).asformat(f)
        for f in ("csr", "csc", "coo", "lil", "dok", "bsr")
    },
    "matrix": sparse.csr_matrix,
    "integers": lambda X: sparse.csc_matrix(X.astype(int)),
    "float32": lambda X: sparse.csr_array(X.astype("f4")),
    "unsorted": make_unsorted,
    "repeated": make_duplicated(sparse.csr_array),
    "repeated csc": make_duplicated(sparse.csc_array),
    "64-bit": make_int64_indices,
    "pandas": lambda X: pd.DataFrame(X).astype(pd.SparseDtype(float, 0)),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(
    "model",
    [
        fl.LogisticRegression(alpha=0),
        fl.LogisticRegression(5, l1_ratio=1, standardize=True),
        fl.QuadraticDiscriminantAnalysis("diagonal"),
    ],
    ids=repr,
)
def test_every_form(model, form):
    expected = model.fit(X, y).predict_proba(X)
    matrix = FORMS[form](X)
    stored = [np.copy(getattr(matrix, name, 0)) for name in ("indices", "indptr")]
    assert_allclose(model.fit(matrix, y).predict_proba(matrix), expected, rtol=1e-6)
    for name, before in zip(("indices", "indptr"), stored, strict=True):
        assert_array_equal(getattr(matrix, name, 0), before)


@pytest.mark.parametrize("cov_type", ["model", "HC3", "cluster"])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_inference_with_a_unix_time_column(cov_type, n_classes):
    rng = np.random.default_rng(0)
    dense, classes = (
        np.c_[X, 1.7e9 + 100 * rng.random(400)],
        rng.integers(n_classes, size=400),
    )
    clusters = np.arange(400) // 5 if cov_type == "cluster" else None
    results = []
    for given_X in dense, sparse.csr_array(dense):
        model = fl.LogisticRegression(0, cov_type=cov_type).fit(
            given_X, classes, clusters=clusters
        )
        results.append(
            [
                model.params_,
                model.std_err_,
                model.leverage(given_X),
                model.predict_interval(given_X),
            ]
        )
    for pair in zip(*results, strict=True):
        assert_allclose(*pair, rtol=1e-6)


@pytest.mark.parametrize(
    "model",
    [
        *map(
            fl.ExponentialFamilyClassifier,
            ["gaussian", "poisson", "multinomial", "binomial", "exponential"],
        ),
        fl.LinearDiscriminantAnalysis("diagonal"),
        fl.QuadraticDiscriminantAnalysis("spherical"),
        fl.QuadraticDiscriminantAnalysis("diagonal"),
    ],
    ids=repr,
)
def test_generative_models(model):
    classes, weight = np.arange(400) % 3, np.arange(400) % 4
    dense = np.c_[np.abs(X), np.where(classes == 1, 3, np.abs(X[:, 0]))]
    if "Exponential" not in repr(model):
        dense[:, 0] += 1.7e9
    results = []
    for given_X in dense, sparse.csr_array(dense):
        model.fit(given_X, classes, weight)
        results.append(
            [
                model.means_,
                model.predict_proba(given_X),
                model.class_log_density(given_X),
            ]
        )
    for pair in zip(*results, strict=True):
        assert_allclose(*pair, rtol=1e-4, atol=1e-9)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (fl.LinearDiscriminantAnalysis(), "covariance='full' needs dense"),
        (fl.ExponentialFamilyClassifier("gamma"), "Gamma.* needs dense"),
        (fl.ExponentialFamilyClassifier("poisson"), "-3 in column 0, row 3"),
    ],
)
def test_unsupported_input_raises(model, message):
    dense = np.abs(X)
    dense[3, 0] = -3
    with pytest.raises(ValueError, match=message):
        model.fit(sparse.csr_array(dense), y)


@given(
    kind=st.sampled_from([sparse.csr_array, sparse.csc_array]),
    part=st.sampled_from(["indices", "indptr"]),
    place=st.integers(0, 6),
    value=st.sampled_from([-1, -(2**31), 2**31 - 1, 10_000]),
)
def test_a_damaged_structure_is_an_error(kind, part, place, value):
    matrix = kind(X)
    getattr(matrix, part)[place] = value
    with pytest.raises(ValueError, match="damaged sparse matrix"):
        fl.fit_glm(matrix, y)


def test_an_offset_column():
    model = fl.LogisticRegression(offset_column=2)
    expected = model.fit(X, y).predict_proba(X)
    matrix = sparse.csr_array(X)
    assert_allclose(model.fit(matrix, y).predict_proba(matrix), expected, rtol=1e-7)


def simulate_wide_problem(n, d, per_row, n_classes=2):
    rng = np.random.default_rng(1)
    columns = (d ** rng.random(n * per_row)).astype(int) - 1
    rows = np.repeat(np.arange(n), per_row)
    matrix = sparse.csr_array(
        (rng.exponential(size=len(rows)), (rows, columns)), (n, d)
    )
    return matrix, labels(rng, matrix @ rng.normal(size=(d, n_classes)) / 2)


@pytest.mark.parametrize(("d", "n_classes"), [(1200, 2), (400, 3)])
@pytest.mark.parametrize("per_row", [5, 40])
def test_many_columns_reach_the_optimum(d, n_classes, per_row):
    matrix, classes = simulate_wide_problem(3000, d, per_row, n_classes)
    model = fl.LogisticRegression().fit(matrix, classes)
    assert distance(model, matrix.toarray(), classes) < 1e-3
    again = fl.LogisticRegression(n_threads=1).fit(matrix, classes)
    assert_array_equal(parameters(again), parameters(model))


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_large_csc_matrix_is_scored_without_conversion(n_classes, dtype):
    matrix, classes = simulate_wide_problem(5000, 300, 20, n_classes)
    model, columns = (
        fl.LogisticRegression().fit(matrix, classes),
        matrix.astype(dtype).tocsc(),
    )
    assert_allclose(model.predict_proba(columns), model.predict_proba(matrix), 1e-4)
    assert model.predict_proba(columns).dtype == dtype
    columns.data[0] = np.nan
    with pytest.raises(ValueError, match=f"column 0, row {columns.indices[0]}"):
        model.predict(columns)


@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_empty_columns_change_nothing(l1_ratio):
    hashed = sparse.hstack(
        [sparse.csr_array((400, 10**5)), sparse.csr_array(X)]
    ).tocsr()
    for model in (
        fl.LogisticRegression(l1_ratio=l1_ratio),
        fl.LogisticRegressionCV([1, 9]),
    ):
        expected = model.fit(X, y).coef_
        assert_allclose(model.fit(hashed, y).coef_[:, -6:], expected, rtol=1e-7)
        assert not model.coef_[:, :-6].any()
    assert fl.regularization_path(hashed, y, alphas=2).coef.shape == (
        2,
        hashed.shape[1],
    )


@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_memory_scales_with_nonzeros(l1_ratio):
    matrix, classes = simulate_wide_problem(20_000, 50_000, 10)
    model = fl.LogisticRegression(l1_ratio=l1_ratio)
    tracemalloc.start()
    model.fit(matrix, classes).predict(matrix)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 30e6  # the dense matrix has 8e9 bytes


def corrupt(matrix, part, change):
    setattr(matrix, part, change(getattr(matrix, part)))
    return matrix


def lengthen_list(lists):
    lists[0] = lists[0] + [1] * 100_000
    return lists


MALFORMED = {
    "short data": corrupt(sparse.csr_array(X), "data", lambda a: a[:3]),
    "short indptr": corrupt(sparse.csc_array(X), "indptr", lambda a: a[:-1]),
    "float indices": corrupt(sparse.csr_array(X), "indices", lambda a: a + 0.5),
    "far coordinates": corrupt(
        sparse.coo_array(X), "coords", lambda c: (c[0] << 20, c[1])
    ),
    "few coordinates": corrupt(
        sparse.coo_array(X), "coords", lambda c: (c[0][:3], c[1])
    ),
    "far blocks": corrupt(sparse.bsr_array(X), "indices", lambda a: a + 10**6),
    "few diagonals": corrupt(sparse.dia_array(X[:20]), "offsets", lambda a: a[:2]),
    "long list of values": corrupt(sparse.lil_array(X), "data", lengthen_list),
    "long list of columns": corrupt(sparse.lil_array(X), "rows", lengthen_list),
}


@pytest.mark.parametrize("name", MALFORMED)
def test_malformed_matrices_of_every_format(name):
    with pytest.raises(ValueError, match="damaged sparse matrix"):
        fl.LogisticRegression().fit(X, y).predict(MALFORMED[name])
