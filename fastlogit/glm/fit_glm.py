"""`fit_glm`: fit one model and return a record."""

from typing import Any

from numpy.typing import ArrayLike

from ..design.design import DesignOptions
from ..validation import settings
from .fitting import FitResult, fit_training_data, restore_design_terms
from .options import check_options, check_solver_options
from .preparation import check_family_or_multinomial, prepare_training_data


def fit_glm(
    X: Any,
    y: ArrayLike | None = None,
    family: Any = "binomial",
    link: str | None = None,
    *,
    alpha: float = 0.0,
    l1_ratio: float = 0.0,
    penalty_factor: ArrayLike | None = None,
    standardize: bool = False,
    sample_weight: ArrayLike | None = None,
    offset: ArrayLike | None = None,
    trials: ArrayLike | None = None,
    fit_intercept: bool = True,
    firth: bool = False,
    start: tuple[ArrayLike, ArrayLike] | None = None,
    solver: str = "auto",
    tol: float = 1e-3,
    max_iter: int = 200,
    backend: str = "auto",
    n_threads: int | None = None,
    verbose: int = 0,
) -> FitResult:
    """Minimise ``sum(w * loss) + alpha * sum(penalty_factor * penalty(coef))``.

    It never warns: the record carries the status.

    Parameters
    ----------
    X : array, sparse matrix or frame of shape (n, d)
        A text or categorical column has a term for each level. Or chunks, a Parquet
        path or a Dask collection, as for `LogisticRegression.fit`.
    y : array of shape (n,)
        Values from 0 to 1 for the binomial, any labels for the multinomial.
    family : str
        ``"multinomial"``, or one of those of `GLM`.
    link : str, optional
        By default, the family's first.
    alpha : float
        Strength of the penalty. The intercept is not penalised.
    l1_ratio : float from 0 to 1
        ``penalty(b)`` is ``l1_ratio * |b| + (1 - l1_ratio) / 2 * b ** 2``.
    penalty_factor : array of shape (d,), optional
        Multiplies ``alpha`` for each column.
    standardize : bool
        Penalise the coefficients of standardised columns. ``coef`` keeps X's units.
    sample_weight : array of shape (n,), optional
        Each row's weight in the loss. A row of weight 0 is ignored, whatever its y and
        offset hold.
    offset : array of shape (n,), or (n, K) for the multinomial, optional
        Added to the linear predictor.
    trials : array of shape (n,), optional
        For the binomial, the number of trials of which y is the proportion.
    fit_intercept : bool
    firth : bool
        Firth's bias-reduced estimate, which is finite under separation too.
    start : (coef, intercept), optional
        The initial parameters.
    solver : {"auto", "irls"}
        ``"irls"`` is unmodified Newton-Raphson on all the rows.
    tol : float
        Distance from the optimum at which to stop, in standard errors. With L1, the
        objective ends within ``tol ** 2 / 100`` of its minimum, relatively.
    max_iter : int
    backend : {"auto", "cython", "numba", "reference"}
    n_threads : int, optional
        By default, the cores that the process may use.
    verbose : int
        1 prints a line for each step.

    Returns
    -------
    FitResult

    Examples
    --------
    >>> import fastlogit as fl
    >>> X, y = [[0], [0], [1], [1]], [1, 0, 1, 0]
    >>> fit = fl.fit_glm(X, y, sample_weight=[10, 30, 30, 20])
    >>> fit.converged, fit.coef.round(4)
    (True, array([1.5041]))
    """
    options = check_options(
        alpha=alpha,
        l1_ratio=l1_ratio,
        standardize=standardize,
        fit_intercept=fit_intercept,
        firth=firth,
        solver=solver,
        solver_options=check_solver_options(tol, max_iter, verbose),
        engine=settings.check_engine(backend, n_threads),
    )
    alpha, fit_intercept = options.alpha, options.fit_intercept
    drop_empty_terms = bool(alpha) and start is None
    design, rows = prepare_training_data(
        X,
        y,
        sample_weight,
        offset,
        trials,
        check_family_or_multinomial(family, link),
        options,
        DesignOptions(
            bool(alpha),
            fit_intercept,
            penalty_factor,
            drop_empty_terms,
            allow_no_columns=True,
        ),
    )
    result = fit_training_data(rows, options, design.penalty_factor, start)
    restore_design_terms(design, result, options)
    result.classes, result.term_names = rows.classes, design.term_names
    return result
