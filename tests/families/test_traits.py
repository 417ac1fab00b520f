"""A family's traits agree with the derivatives that its kernel computes."""

import numpy as np
import pytest

from fastlogit.datasets.in_memory import InMemoryDataset
from fastlogit.datasets.training_data import TrainingData
from fastlogit.families import FAMILIES, create_family
from fastlogit.matrices import DenseMatrix
from fastlogit.validation.settings import check_engine

ALL_FAMILIES = [
    create_family(name, link)
    for name, family_class in FAMILIES.items()
    for link in family_class.link_codes
]
each_family = pytest.mark.parametrize(
    "family", ALL_FAMILIES, ids=lambda family: f"{family.name}-{family.link}"
)


def compute_derivatives(family, eta):
    """Return the loss, its derivative and the Hessian weight of a row with y = 0.25."""
    rows = TrainingData(DenseMatrix(np.zeros((1, 1))), np.array([0.25]))
    dataset = InMemoryDataset(rows, family, check_engine("auto", 1), np.zeros(1))
    loss, derivatives = dataset.compute_row_derivatives(np.array([eta, 0.0]))
    return loss, *derivatives[:, 0]


@each_family
def test_has_exact_hessian_matches_a_central_difference(family):
    for variant in family, family.with_expected_information():
        low, middle, high = (
            compute_derivatives(variant, 0.7 + step) for step in (-1e-5, 0, 1e-5)
        )
        is_exact = np.isclose((high[1] - low[1]) / 2e-5, middle[2], rtol=1e-6)
        assert variant.has_exact_hessian == is_exact


@each_family
def test_is_quadratic_means_a_constant_hessian_weight(family):
    first, second = (compute_derivatives(family, eta)[2] for eta in (0.5, 1.5))
    assert family.is_quadratic == (first == second)


@each_family
def test_has_positive_eta_domain_means_no_loss_below_zero(family):
    loss = compute_derivatives(family, -1.0)[0]
    assert family.has_positive_eta_domain == (not np.isfinite(loss))


def test_the_registry_gives_each_family_its_name():
    assert [create_family(name).name for name in FAMILIES] == list(FAMILIES)
