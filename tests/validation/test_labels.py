"""Labels in the containers that users hold them in."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from fastlogit.validation.labels import get_declared_levels

LEVELS = ["lo", "mid", "hi"]
LABELS = pd.Series(pd.Categorical(["hi", "lo", "hi"], LEVELS), name="y")
ARROW_LABELS = pa.array(LABELS)


@pytest.mark.parametrize(
    "y",
    [
        LABELS,
        LABELS.array,
        LABELS.to_frame(),
        pd.CategoricalIndex(LABELS),
        pd.Series(pd.arrays.ArrowExtensionArray(ARROW_LABELS)),
        ARROW_LABELS,
        pa.chunked_array([ARROW_LABELS[:1], ARROW_LABELS[1:]]),
        pa.table({"y": ARROW_LABELS}),
        pl.Series(["hi", "lo", "hi"], dtype=pl.Enum(LEVELS)),
        pl.Series(["hi", "lo", "hi"], dtype=pl.Enum(LEVELS)).to_frame(),
        dd.from_pandas(LABELS, npartitions=2),
    ],
    ids=lambda y: type(y).__name__,
)
def test_declared_levels(y):
    assert get_declared_levels(y) == LEVELS


@pytest.mark.parametrize(
    "y",
    [
        None,
        "y",
        LEVELS,
        np.array(LEVELS),
        pd.Series(LEVELS),
        pa.array(LEVELS),
        pl.Series(LEVELS, dtype=pl.Categorical),
        dd.from_pandas(pd.Series(LEVELS), npartitions=2).astype("category"),
    ],
    ids=lambda y: type(y).__name__,
)
def test_no_declared_levels(y):
    assert get_declared_levels(y) is None
