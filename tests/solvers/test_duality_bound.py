"""The differential test's oracle brackets the minimum from any starting point."""

import numpy as np
import pytest
from duality_bound import DualityOracle
from extended_precision import LONG, NewtonOracle
from ill_conditioned_problems import Problem
from oracle import simulate

CASES = [
    (family, alpha, l1_ratio)
    for family in ("binomial", "multinomial", "poisson", "gamma", "gaussian")
    for alpha, l1_ratio in ((0, 0), (5, 0), (5, 0.5), (5, 1))
    if not (family == "multinomial" and l1_ratio)  # which NewtonOracle lacks
]


@pytest.mark.parametrize(("family", "alpha", "l1_ratio"), CASES)
@np.errstate(all="ignore")
def test_bounds_bracket_the_minimum(family, alpha, l1_ratio):
    X, y = simulate(200, 6, 2 if family == "binomial" else 3)
    weight = np.arange(200) % 3 * 1.5
    y = y + (family == "gamma")
    problem = Problem(X + 3, y, weight, None, family, alpha, l1_ratio, True, "C")
    newton = NewtonOracle(problem)
    start = np.zeros((newton.score_count, 7), LONG)
    minimum = newton.compute_objective(newton.find_minimizer(start, np.ones(7, bool)))

    oracle = DualityOracle(problem)
    start = np.zeros((7, oracle.score_count), LONG)
    for bounds in oracle.iterate_bounds(
        start, oracle.get_variable_mask(np.zeros(6) > 0)
    ):
        assert bounds.lower <= minimum * (1 + 1e-13)
        assert bounds.upper >= minimum * (1 - 1e-13)
        if bounds.upper - bounds.lower < 1e-13 * minimum:
            return
    pytest.fail(f"the bounds do not meet: {bounds.lower} and {bounds.upper}")
