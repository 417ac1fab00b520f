"""`TrainingData` keeps the two factors of a row's weight apart."""

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import comb

from fastlogit.datasets.training_data import TrainingData
from fastlogit.families import Binomial
from fastlogit.matrices import DenseMatrix

FREQUENCIES, TRIALS = np.array([2.0, 1.0, 3.0]), np.array([4.0, 0.0, 5.0])
ROWS = TrainingData(
    DenseMatrix(np.eye(3)), np.array([0.5, 0, 0.2]), FREQUENCIES, family=Binomial()
)


def test_the_constructor_takes_frequency_weights():
    assert ROWS.frequency_weights is FREQUENCIES
    assert ROWS.prior_weights is None


def test_the_weight_is_the_product_of_both_factors():
    rows = ROWS.with_weights(FREQUENCIES, TRIALS)
    assert_array_equal(rows.weight, [8, 0, 15])
    assert rows.frequency_weights is FREQUENCIES
    assert rows.prior_weights is TRIALS
    unweighted = rows.with_weights(None)
    assert (unweighted.weight, unweighted.prior_weights) == (None, None)


def test_likelihood_constants_count_observations_and_not_trials():
    constants = ROWS.with_weights(FREQUENCIES, TRIALS).compute_likelihood_constants(23)
    assert constants.n_observations == 5
    expected = 2 * np.log(comb(4, 2)) + 3 * np.log(comb(5, 1))
    assert_allclose(constants.log_binomial_coefficients, expected)
