"""From the arguments of a fit to its design and its training data."""

from collections.abc import Callable
from typing import Any

from ..datasets.training_data import TrainingData, multiply_weights
from ..design.design import Design, DesignOptions, build_design
from ..families import Family, Multinomial
from ..validation.groups import as_row_groups, split_cluster_columns
from ..validation.labels import drop_empty_classes, encode_labels
from ..validation.response import as_response, as_weight_factors, check_family
from ..validation.source_detection import is_source
from ..validation.vectors import fill_weightless_rows
from .options import Options
from .parameters import to_output_offset

#: Has the parameters and the result of `build_training_data`.
RowBuilder = Callable[[Design, Any, Family | None, Any, Any], TrainingData]


def check_family_or_multinomial(family: Any, link: Any) -> Family | None:
    """Check ``family`` and ``link``. The multinomial gives None until y is read."""
    checked = check_family(family, link, n_classes=2)
    return None if checked.has_class_indices and checked is not family else checked


def build_training_data(
    design: Design, y: Any, family: Family | None, sample_weight: Any, trials: Any
) -> TrainingData:
    """Check ``y``, ``sample_weight`` and ``trials``, and join them to ``design``.

    If ``family`` is None, ``y`` holds labels, and the family is their multinomial.
    """
    n, classes = design.X.shape[0], None
    sample_weight, trials = as_weight_factors(sample_weight, trials, n, family)
    weight, offset = multiply_weights(sample_weight, trials), design.offset
    if weight is not None:
        y = fill_weightless_rows(y, "y", weight)
        offset = fill_weightless_rows(offset, "offset", weight)
    if family is None:
        classes, y = drop_empty_classes(*encode_labels(y, n), sample_weight)
        family = Multinomial(len(classes))
    else:
        y = as_response(y, n, family)
    offset = to_output_offset(offset, n, family)
    rows = TrainingData(
        design.X, y, weight, offset, None, design.names, family, classes
    )
    if trials is None:
        return rows
    return rows._replace(weight_factors=(sample_weight, trials))


def prepare_training_data(
    X: Any,
    y: Any,
    sample_weight: Any,
    offset: Any,
    trials: Any,
    family: Family | None,
    options: Options,
    design_options: DesignOptions,
    build_rows: RowBuilder = build_training_data,
    clusters: Any = None,
    strata: Any = None,
) -> tuple[Design, TrainingData]:
    """Return the design and the rows for ``X``, ``y`` and the vectors of `fit_glm`.

    If ``X`` is chunks, a Parquet path or a Dask collection, this makes the first pass
    over it, and the result is a pilot with a `PartitionSummary`. ``family`` is None
    where ``y`` holds labels. An estimator passes ``build_rows`` to check y its own way.
    """
    first_pass = None
    if is_source(X):
        from .partitioned import run_first_pass

        first_pass = run_first_pass(
            X, family, options, y, sample_weight, offset, trials, clusters, strata
        )
        X, y, sample_weight, offset, trials = first_pass.pilot
    design = build_design(X, offset, sample_weight, design_options)
    rows = build_rows(design, y, family, sample_weight, trials)
    if first_pass is not None:
        rows = first_pass.attach_summary(design, rows)
    elif clusters is not None or strata is not None:
        n = len(rows.y)
        columns = split_cluster_columns(clusters, n)
        rows = rows._replace(groups=as_row_groups(columns, strata, n, rows.weight))
    return design, rows
