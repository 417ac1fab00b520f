"""Choose the batch sizes of an SGD pass, and the rows of each kernel call."""

from bisect import bisect

from ...datasets.sampling import MIN_ROWS_FOR_RUNS
from ...matrices import DesignMatrix
from .options import EpochSchedule

# The maximum automatic batch size, by the form of the curvature estimate.
MAX_BATCH_SIZE_WITH_MATRIX = 256
MAX_BATCH_SIZE_WITH_DIAGONAL = 16
# With a diagonal, a step visits every dense parameter, so more classes need more rows:
# the maximum doubles at each of these numbers of scores.
SCORE_COUNT_THRESHOLDS = 8, 32
# While the curvature accumulates, a batch is about 1 / BATCH_DIVISOR of the rows seen.
MIN_BATCH_SIZE = 8
BATCH_DIVISOR = 16
# Ctrl-C is handled between kernel calls, and a copy of a call's rows stays in cache.
VALUES_PER_CALL = 2**18


def compute_max_call_rows(X: DesignMatrix, row_count: int) -> int:
    """Return the rows per kernel call, for a pass over ``row_count`` rows of ``X``."""
    # A call may visit every column, and gathering scattered rows reads most of X.
    budget = max(
        VALUES_PER_CALL * (1 if row_count >= MIN_ROWS_FOR_RUNS else 8), 16 * X.shape[1]
    )
    return int(budget / max(sum(X.row_contents) + 1, 16))


def compute_max_batch_size(
    X: DesignMatrix, score_count: int, has_matrix: bool, schedule: EpochSchedule
) -> int:
    """Return the maximum automatic batch size on ``X``.

    ``has_matrix`` says whether the curvature estimate is a matrix for each score.
    """
    if schedule.hessian_factor or (has_matrix and schedule.updates_curvature):
        return MAX_BATCH_SIZE_WITH_MATRIX
    if X.is_sparse:
        return MAX_BATCH_SIZE_WITH_DIAGONAL
    return MAX_BATCH_SIZE_WITH_DIAGONAL << bisect(SCORE_COUNT_THRESHOLDS, score_count)


def choose_batch_size(
    row_count: int, rows_seen: int, max_batch_size: int, schedule: EpochSchedule
) -> tuple[int, int | None]:
    """Return the automatic batch size, and the number of rows until it doubles, if any.

    The size is a power of 2: a small fraction of the ``rows_seen`` by the curvature
    estimate, or where that estimate is fixed, of the ``row_count`` of the pass.
    """
    if not schedule.updates_curvature:
        return min(1 << (row_count // 64).bit_length(), max_batch_size), None
    batch_size = 1 << max(rows_seen // BATCH_DIVISOR, MIN_BATCH_SIZE - 1).bit_length()
    if batch_size >= max_batch_size:
        return max_batch_size, None
    return batch_size, BATCH_DIVISOR * batch_size - rows_seen
