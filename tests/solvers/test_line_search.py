"""Line searches agree with closed forms."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from fastlogit.solvers.line_search import minimize_quadratic_on_line
from fastlogit.solvers.objective import Point


@given(seed=st.integers(0, 2**32), overshoot=st.floats(0.35, 2))
def test_minimum_of_a_quadratic_needs_no_pass(seed, overshoot):
    rng = np.random.default_rng(seed)
    A, b = rng.normal(size=(9, 4)), rng.normal(size=9)

    def evaluate(theta):
        residuals = A @ theta - b
        return Point(theta, residuals @ residuals / 2, residuals @ A, np.empty(0))

    start = evaluate(rng.normal(size=4))
    step = -start.gradient * (start.gradient**2).sum()
    step /= ((A @ start.gradient) ** 2).sum()
    result = minimize_quadratic_on_line(start, evaluate(start.theta + overshoot * step))
    for field, expected in zip(result, evaluate(start.theta + step), strict=True):
        assert_allclose(field, expected, atol=1e-10)
