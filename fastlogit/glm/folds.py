"""Cross-validation folds. A fold is a vector of weights, so X is not copied."""

from typing import NamedTuple

import numpy as np

from ..datasets.engine import Engine
from ..datasets.in_memory import InMemoryDataset
from ..datasets.training_data import TrainingData
from ..families import get_classifier_family
from ..matrices import Array
from ..validation.labels import narrow_indices, sum_class_weights
from .fitting import create_dataset


class Fold(NamedTuple):
    """All the rows, with weight only where the fold trains, and its test rows."""

    rows: TrainingData
    data: InMemoryDataset
    test: Array  # indices of the test rows that can be scored


class UnusableFoldError(ValueError):
    """A fold has no model, or no test row to score it on."""


def build_fold(
    training_data: TrainingData,
    train: Array,
    test: Array,
    fit_intercept: bool,
    engine: Engine,
) -> Fold:
    """Return the fold with the row indices ``train`` and ``test``.

    Its model omits a class that ``train`` lacks. Every penalty gives such a class
    probability 0, so its test rows are omitted too, as are those of zero weight.
    """
    weights: Array = np.bincount(train, minlength=len(training_data.y))
    weights = weights > 0 if weights.max() == 1 else weights.astype(np.float64)
    if training_data.frequency_weights is not None:
        weights = weights * training_data.frequency_weights
        test = test[training_data.frequency_weights[test] > 0]
    rows = training_data.with_weights(weights, training_data.prior_weights)
    if rows.weight is None or not rows.weight.any():
        raise UnusableFoldError("no training row has weight")
    if rows.classes is not None and len(rows.classes) > 2:
        is_present = sum_class_weights(rows.y, rows.weight, len(rows.classes)) > 0
        if is_present.sum() < 2:
            raise UnusableFoldError("y holds only one class")
        if not is_present.all():
            test = test[is_present[rows.y[test]]]
            rows = select_classes(rows, is_present)
    if not len(test):
        raise UnusableFoldError("no test row has weight and a class seen in training")
    data = create_dataset(rows, fit_intercept, engine)
    try:
        _ = data.null_intercepts
    except ValueError as error:
        raise UnusableFoldError(error) from None
    return Fold(rows, data, test)


def select_classes(rows: TrainingData, mask: Array) -> TrainingData:
    """Return the multinomial ``rows`` with only the classes in ``mask``.

    The rows of the other classes get an arbitrary class, so they must not be used.
    """
    assert rows.classes is not None
    classes, offset = rows.classes[mask], rows.offset
    y = narrow_indices(np.maximum(np.cumsum(mask) - 1, 0), len(classes)).take(rows.y)
    if offset is not None:
        scores = np.column_stack([np.zeros(len(y)), offset])[:, mask]
        offset = scores[:, 1:] - scores[:, :1]
        offset = offset[:, 0] if len(classes) == 2 else offset
    family = get_classifier_family(len(classes))
    return rows._replace(y=y, offset=offset, family=family, classes=classes)
