"""A `PartitionedDataset` gives the sums of the `InMemoryDataset` on the same rows."""

from operator import methodcaller

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from partitioned_problems import make_problem, split_rows

from fastlogit.backends.protocol import EXACT
from fastlogit.datasets.in_memory import InMemoryDataset
from fastlogit.datasets.partitioned import PartitionedDataset
from fastlogit.design.design import DesignOptions
from fastlogit.families import Binomial
from fastlogit.glm.options import check_options, check_solver_options
from fastlogit.glm.preparation import prepare_training_data
from fastlogit.validation.settings import check_engine

X, RESPONSES = make_problem()
X, y = X[:, :2], RESPONSES["binomial"]
FAMILY, ENGINE = Binomial("probit"), check_engine("auto", 1)


def create_dataset(X, y):
    options = check_options(
        alpha=0,
        l1_ratio=0,
        standardize=False,
        fit_intercept=True,
        solver_options=check_solver_options(1e-3, 1, 0),
        engine=ENGINE,
    )
    _, rows = prepare_training_data(
        X, y, None, None, None, FAMILY, options, DesignOptions(False, True)
    )
    dataset = InMemoryDataset(rows, FAMILY, ENGINE, np.array([0.5, 0.0]))
    return PartitionedDataset(dataset, rows.summary) if rows.summary else dataset


DERIVATIONS = {
    "none": lambda dataset: dataset,
    "expected information": methodcaller("with_expected_information"),
    "columns": methodcaller("select_columns", np.array([1])),
    "transform": methodcaller("transform", methodcaller("to_least_squares", None)),
}


@pytest.mark.parametrize("first", DERIVATIONS)
@pytest.mark.parametrize("second", ["none", "expected information", "transform"])
def test_derived_datasets_match_those_in_memory(first, second):
    results = []
    for dataset in create_dataset(split_rows(X, y), None), create_dataset(X, y):
        derived = DERIVATIONS[second](DERIVATIONS[first](dataset))
        results.append(derived.compute_derivatives(np.full(1 + derived.d, 0.3), EXACT))
    for actual, expected in zip(*results, strict=True):
        assert_allclose(actual, expected, rtol=1e-10)


@pytest.mark.parametrize("is_partitioned", [False, True])
def test_a_subsample_has_the_null_model_of_all_rows(is_partitioned):
    dataset = create_dataset(*(split_rows(X, y), None) if is_partitioned else (X, y))
    subsample = dataset.subsample(100)[0]
    assert_array_equal(subsample.null_intercepts, dataset.null_intercepts)
