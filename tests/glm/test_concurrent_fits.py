"""Folds and responses that are fitted on several threads at once."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.linear_model import LogisticRegression

import fastlogit as fl
from fastlogit.datasets.costs import suits_concurrent_fits
from fastlogit.matrices import SplitMatrix


@pytest.fixture(scope="module")
def multilabel():
    rng = np.random.default_rng(0)
    X = sparse.random_array((20_000, 3000), density=0.003, format="csr", rng=rng)
    assert suits_concurrent_fits(SplitMatrix.from_scipy(X), 1)
    return X, X @ rng.normal(size=(3000, 4)) > rng.logistic(size=(20_000, 4))


@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array])
def test_sparse_responses_are_fitted_without_a_dense_copy(multilabel, convert):
    X, Y = multilabel
    tracemalloc.start()
    fits = fl.fit_many(X, convert(Y), alpha=1, n_threads=3)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < np.prod(X.shape) / 2
    assert fits.converged.all()
    expected = LogisticRegression(solver="newton-cg", tol=1e-10).fit(X, Y[:, 3])
    assert_allclose(fits.coef[3], expected.coef_[0], atol=1e-3)


def test_an_invalid_response_is_named_from_any_thread(multilabel):
    X, Y = multilabel
    with pytest.raises(ValueError, match="of column 2"):
        fl.fit_many(X, Y * [1, 1, 7, 1], alpha=1, n_threads=3)


@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_fold_scores_do_not_depend_on_the_thread_count(multilabel, l1_ratio):
    X, Y = multilabel
    options = {"alphas": [5, 3, 2], "l1_ratio": l1_ratio, "cv": 4}
    serial, threaded = (
        fl.LogisticRegressionCV(n_threads=count, **options).fit(X, Y[:, 0])
        for count in (1, 3)
    )
    assert_array_equal(serial.scores_, threaded.scores_)
