"""Score a path on folds, and choose a penalty from the scores."""

from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from typing import Any, NamedTuple

import numpy as np

from ..datasets.costs import suits_concurrent_fits
from ..datasets.engine import Engine
from ..datasets.in_memory import InMemoryDataset
from ..datasets.parallel import get_default_thread_count, parallel_map
from ..datasets.training_data import TrainingData
from ..limits import check_memory
from ..matrices import Array
from ..solvers.proximal.null_fit import PathStart
from ..solvers.result import SolverOptions, Status
from .alpha_grid import derive_alpha_grid
from .fitting import create_dataset, fit_penalised_start
from .folds import Fold, UnusableFoldError, build_fold
from .options import compute_unit_penalty
from .path import iterate_path

#: Takes a fold and a solution for each alpha; larger is better.
Scorer = Callable[[Fold, Array], Array]
TIE_TOL = 1e-12  # mean scores this close, relatively, differ only by rounding
MAX_CONCURRENT_COEFFICIENTS = 2**25  # of the folds that run beside the first
FINISHED_STATUSES = Status.CONVERGED, Status.SEPARATED


class SearchOptions(NamedTuple):
    """The checked settings of a search over penalties."""

    l1_ratios: list[float]
    alphas: Array | int
    alpha_min_ratio: Any
    penalty_factor: Array | None
    standardize: bool
    fit_intercept: bool
    solver_options: SolverOptions
    engine: Engine
    report: Callable[[str], None] | None

    def fit_start(
        self, training_data: TrainingData, data: InMemoryDataset, l1_ratio: float
    ) -> PathStart:
        """Return the start of the path on ``data`` for ``l1_ratio``."""
        unit = compute_unit_penalty(
            training_data, l1_ratio, self.penalty_factor, self.standardize, self.engine
        )
        return fit_penalised_start(
            training_data, data, unit, self.fit_intercept, self.solver_options
        )


class SearchScores(NamedTuple):
    """The penalties of a search, and their scores on each fold."""

    alphas: Array  # (ratios, alphas)
    values: Array  # (folds, ratios, alphas); NaN for a fold that has no score
    log_likelihoods: Array  # the same for minus the mean excess loss, to break ties
    n_unconverged: int  # fits that did not converge


class FittedFold(NamedTuple):
    """A ``fold`` and its solutions."""

    fold: Fold
    thetas: Array  # (ratios, alphas, scores, 1 + d)
    n_unconverged: int


@np.errstate(all="ignore")
def cross_validate(
    training_data: TrainingData,
    folds: list[tuple[Array, Array]],
    search: SearchOptions,
    scorer: Scorer | float,
) -> SearchScores:
    """Fit the paths of ``search`` on each of ``folds``, and apply ``scorer``.

    A fold is a pair of index arrays into ``training_data``: training rows, then test
    rows. A fold that cannot be fitted or scored is skipped; if all are, raise
    ValueError. A number for ``scorer`` multiplies the mean excess loss.
    """
    data = create_dataset(training_data, search.fit_intercept, search.engine)
    training_data = training_data._replace(X=data.rows.X)
    grids = np.array(
        [_get_alphas(training_data, data, search, ratio) for ratio in search.l1_ratios]
    )
    values, log_likelihoods = np.full((2, len(folds), *grids.shape), np.nan)
    n_unconverged, errors = 0, []
    fitted_folds = _fit_folds(training_data, folds, search, grids)
    for fold_index, fitted in enumerate(fitted_folds):
        if isinstance(fitted, UnusableFoldError):
            errors.append(fitted)
            continue
        fold, n_unconverged = fitted.fold, n_unconverged + fitted.n_unconverged
        for r, thetas in enumerate(fitted.thetas):
            losses = _compute_held_out_losses(training_data, fold, thetas)
            log_likelihoods[fold_index, r] = -losses
            values[fold_index, r] = (
                scorer(fold, thetas) if callable(scorer) else scorer * losses
            )
            if search.report:
                best = np.nan_to_num(values[fold_index, r], nan=-np.inf).argmax()
                search.report(
                    f"fold {fold_index + 1} of {len(folds)}  "
                    f"l1_ratio {search.l1_ratios[r]:g}  "
                    f"best score {values[fold_index, r, best]:.6g} "
                    f"at alpha {grids[r, best]:.4g}"
                )
    if len(errors) == len(folds):
        raise ValueError(
            f"no fold can be fitted and scored: in fold 0 of cv, {errors[0]}; "
            "use another cv"
        )
    return SearchScores(grids, values, log_likelihoods, n_unconverged)


def _fit_folds(
    training_data: TrainingData,
    folds: list[tuple[Array, Array]],
    search: SearchOptions,
    grids: Array,
) -> Iterator[FittedFold | UnusableFoldError]:
    """Yield the paths over ``grids`` on each of ``folds``, fitting several at once."""
    X, family, is_cancelled = training_data.X, training_data.family, False
    size = grids.size * family.n_scores * X.shape[1]
    check_memory(size, "a fold's coefficients", "use fewer alphas")

    def fit_fold(split: tuple[Array, Array]) -> FittedFold | UnusableFoldError:
        try:
            fold = build_fold(
                training_data, *split, search.fit_intercept, search.engine
            )
        except UnusableFoldError as error:
            return error
        thetas = np.empty((*grids.shape, fold.data.family.n_scores, 1 + fold.data.d))
        n_unconverged, options = 0, search.solver_options
        for r, ratio in enumerate(search.l1_ratios):
            start = search.fit_start(fold.rows, fold.data, ratio)
            path = iterate_path(
                fold.rows, fold.data, start, grids[r], options, for_scores=True
            )
            for k, solution in path:
                if is_cancelled:
                    raise CancelledError
                thetas[r, k] = solution.theta
                n_unconverged += solution.status not in FINISHED_STATUSES
        return FittedFold(fold, thetas, n_unconverged)

    batch_size = 1
    if suits_concurrent_fits(X, family.n_outputs) and not search.solver_options.log:
        n_threads = search.engine.n_threads or get_default_thread_count()
        batch_size = min(n_threads, 1 + MAX_CONCURRENT_COEFFICIENTS // (size or 1))
    try:
        for first in range(0, len(folds), batch_size):
            batch = folds[first : first + batch_size]
            yield from parallel_map(fit_fold, batch, search.engine.n_threads)
    finally:
        is_cancelled = True  # after an error or Ctrl-C, the other threads stop too


def _get_alphas(
    training_data: TrainingData,
    data: InMemoryDataset,
    search: SearchOptions,
    l1_ratio: float,
) -> Array:
    if not isinstance(search.alphas, int):
        return search.alphas
    start = search.fit_start(training_data, data, l1_ratio)
    return derive_alpha_grid(data, start, search.alphas, search.alpha_min_ratio)


def _compute_held_out_losses(
    training_data: TrainingData, fold: Fold, thetas: Array
) -> Array:
    """Return the mean excess loss on the test rows of ``fold``.

    There is one value for each of ``thetas``. The excess is over the saturated loss,
    and the mean has the weights of ``training_data``, without class weights.
    """
    _, data, test = fold
    weight = (
        None
        if training_data.frequency_weights is None
        else training_data.frequency_weights[test]
    )
    if training_data.prior_weights is not None and not training_data.is_class_weighted:
        weight = training_data.prior_weights[test] * (1 if weight is None else weight)
    held_out = data.select_rows(test, weight)
    if not held_out.total_weight > 0:
        return np.full(len(thetas), np.nan)
    flat = data.family.to_reference_coding(thetas.swapaxes(0, 1)).swapaxes(0, 1)
    losses = held_out.compute_losses(flat.reshape(len(thetas), -1))
    return (losses - held_out.saturated_loss) / held_out.total_weight


def choose_penalty(scores: SearchScores, rule: str) -> tuple[int, int]:
    """Return the indices of the best l1_ratio, and of the alpha ``rule`` picks.

    Among penalties that share the best score, ``rule`` is applied to the likelihood.
    """
    means = _average_folds(scores.values)[0]
    if not np.isfinite(means).any():
        raise ValueError(
            "scoring gave no alpha a finite mean score over the folds; use a cv whose "
            "test rows suit the metric, or the default scoring"
        )
    is_best = np.isclose(means, means.max(), TIE_TOL, 0)
    index = _apply_rule(scores.values, scores.alphas, rule)
    likelihoods = np.where(is_best, scores.log_likelihoods, np.nan)
    if is_best[index] and np.isfinite(_average_folds(likelihoods)[0]).any():
        return _apply_rule(likelihoods, scores.alphas, rule)
    return index


def _average_folds(values: Array) -> tuple[Array, Array]:
    """Return the mean of ``values`` over the folds that have any, and those folds'.

    A mean that is NaN becomes -inf.
    """
    scored = values[~np.isnan(values).all(axis=(1, 2))]
    means = scored.mean(axis=0) if len(scored) else np.full(values.shape[1:], np.nan)
    return np.where(np.isnan(means), -np.inf, means), scored


def _apply_rule(values: Array, alphas: Array, rule: str) -> tuple[int, int]:
    """Return the indices into ``alphas`` that ``rule`` picks for ``values``."""
    means, scored = _average_folds(values)
    r, k = np.unravel_index(means.argmax(), means.shape)
    threshold = means[r, k]
    if rule == "1se" and len(scored) > 1:
        threshold -= scored[:, r, k].std(ddof=1) / len(scored) ** 0.5
    return int(r), int(np.where(means[r] >= threshold, alphas[r], -1).argmax())
