"""From the status of a fit to warnings."""

import warnings
from collections.abc import Iterable

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from ..datasets.engine import Engine
from ..datasets.moments import compute_column_moments
from ..datasets.sampling import get_active_probe_rows
from ..datasets.training_data import TrainingData
from ..exceptions import BoundaryWarning, CollinearityWarning, SeparationWarning
from ..glm.fitting import FitResult, create_dataset
from ..inference.covariance import Covariance
from ..inference.estimability import find_undetermined_row
from ..matrices import Array, DesignMatrix
from ..solvers.result import Status
from ..validation.matrix import Names, format_column

HUGE_RATIO = 1e6  # of a column's standard deviation to the range of its close values
MIN_RELATIVE_GAP = 1e-6  # between two values; a smaller one is rounding or jitter
MIN_GAP = 0.01


def warn_about_result(
    result: FitResult, training_data: TrainingData, names: Names, engine: Engine
) -> None:
    """Warn if ``result`` has aliased or separated columns, or has no certificate."""

    def format_columns(mask: Array) -> str:
        return join_labels(
            format_column(names, j) for j in np.flatnonzero(mask).tolist()
        )

    if result.solver_report and result.solver_report.is_on_boundary:
        warnings.warn(
            "The optimum is on the boundary of the link's domain: some fitted means "
            "are at the end of their range. Any standard errors treat those means as "
            "known; for valid tests, use a link that has no such boundary.",
            BoundaryWarning,
            stacklevel=4,
        )
    if result.converged and not np.count_nonzero(result.aliased):
        return
    remark = ""
    if (is_huge := _find_huge_columns(training_data, engine)).any():
        remark = (
            f" Also, some values in {format_columns(is_huge)} are over a million times "
            "the rest, and rounding can then hide the others; replace any codes for "
            "missing values."
        )

    if np.count_nonzero(result.aliased):
        warnings.warn(
            "X is collinear: the intercept and earlier columns determine "
            f"{format_columns(result.aliased)}. Each such coefficient is set to 0."
            + remark,
            CollinearityWarning,
            stacklevel=4,
        )
    if result.status is Status.SEPARATED:
        warnings.warn(
            "The data are separated: no finite estimate exists for "
            f"{format_columns(result.separated)}. The fitted values are at their "
            "limit, but these coefficients are arbitrary. Use firth=True or alpha > 0."
            + remark,
            SeparationWarning,
            stacklevel=4,
        )
    elif not result.converged:
        warnings.warn(
            _describe_failure(result) + remark, ConvergenceWarning, stacklevel=4
        )


def warn_about_offset_sign(classes: Array | None) -> None:
    """Warn that an offset follows the sorted ``classes``, not y's declared order."""
    if classes is not None and len(classes) == 2:
        first, second = classes.tolist()
        warnings.warn(
            f"The offset is added to the log odds of {second!r}, the later class in "
            f"sorted order, although y declares {first!r} as the event. For an offset "
            f"on either class without this warning, pass y == {first!r} or "
            f"y == {second!r} as y.",
            stacklevel=4,
        )


def warn_about_undetermined_rows(
    X: DesignMatrix, covariance: Covariance, engine: Engine
) -> None:
    """Warn if the aliased fit of ``covariance`` cannot determine a row of ``X``."""
    assert covariance.aliasing is not None
    row = find_undetermined_row(X, covariance.aliasing, covariance.centre, engine)
    if row is not None:
        warnings.warn(
            f"The fit cannot determine the prediction for row {row} of X, and perhaps "
            "later rows: it breaks a linear relation between the columns that held in "
            "the fit. Its value assumes that the aliased columns have no effect, and "
            "its interval is NaN.",
            CollinearityWarning,
            stacklevel=5,
        )


def _describe_failure(result: FitResult) -> str:
    gap = result.solver_report.gap if result.solver_report else np.inf
    bound = "no bound on the distance to the optimum"
    if np.isfinite(gap):
        bound = f"an objective that may be {gap:.2g} above its minimum"
    if result.status is Status.MAX_ITER:
        return (
            f"The fit did not converge: it reached its limit at iteration "
            f"{result.n_iter}, with {bound}. Increase max_iter."
        )
    return (
        f"The fit did not converge: every solver stopped making progress by "
        f"iteration {result.n_iter}, with {bound}. Remove nearly collinear columns, "
        "or increase alpha."
    )


@np.errstate(all="ignore")
def _find_huge_columns(training_data: TrainingData, engine: Engine) -> Array:
    """Return the mask of the columns whose variance is due to a few huge values.

    The range of the other values is estimated from the gaps between those of a few
    rows, which holds even if most rows have a sentinel.
    """
    rows = create_dataset(training_data, True, engine).rows
    total, _, scatter, _ = compute_column_moments(rows, engine)
    probe_rows = get_active_probe_rows(len(rows.y), rows.weight)
    columns, values = rows.X.take_occupied_columns(probe_rows)
    values = np.sort(values, axis=0)
    gaps = np.diff(values, axis=0, prepend=values[:1])
    gaps[gaps < MIN_RELATIVE_GAP * np.abs(values)] = 0
    n_gaps = np.count_nonzero(gaps, axis=0)
    medians = np.sort(gaps, axis=0)[len(gaps) - 1 - n_gaps // 2, np.arange(len(n_gaps))]
    ranges = np.zeros(rows.X.shape[1])
    ranges[columns] = np.maximum(medians, MIN_GAP) * n_gaps
    return (ranges > 0) & (np.sqrt(scatter[0] / total) > HUGE_RATIO * ranges)


def join_labels(labels: Iterable[str], max_count: int = 20) -> str:
    """Return the first ``max_count`` of ``labels``, and the number of the others."""
    items = list(labels)
    rest = f" and {len(items) - max_count} more" if len(items) > max_count else ""
    return ", ".join(items[:max_count]) + rest
