import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal
from oracle import simulate

import fastlogit as fl


def test_proportions_with_weights_equal_their_rows():
    fit = fl.fit_glm([[0], [1]], [0.25, 0.6], sample_weight=[40, 50])
    assert_allclose([fit.intercept, *fit.coef], np.log([1 / 3, 4.5]), rtol=1e-10)


def test_multinomial_equals_statsmodels():
    X, y = simulate(n_classes=4)
    fit = fl.fit_glm(X, np.array(list("abcd"))[y], "multinomial")
    theta = np.column_stack([fit.intercept, fit.coef])
    expected = sm.MNLogit(y, sm.add_constant(X)).fit(disp=0).params.T
    assert_array_equal(fit.classes, list("abcd"))
    assert_allclose(theta[1:] - theta[0], expected, rtol=1e-8)
    assert_allclose(theta.sum(axis=0), 0, atol=1e-14)


@pytest.mark.parametrize("n", [300, 100_000])
def test_the_result_has_the_status_without_a_warning(n):
    fit = fl.fit_glm(*simulate(n), max_iter=1)
    assert (fit.status, fit.converged, fit.n_iter) == ("max_iter", False, 1)


@pytest.mark.parametrize(
    ("y", "message"),
    [([0, 2, 1], "y must be from 0 to 1.* row 1"), ([1, 1, 1], "one class")],
)
def test_invalid_y(y, message):
    with pytest.raises(ValueError, match=message):
        fl.fit_glm([[1], [2], [3]], y)
