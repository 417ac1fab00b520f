"""A default fit is at the optimum, or gives a warning that an oracle confirms.

The environment variable PROBLEMS is a count (5000) or a range (1000:2000) of problems,
of which 15% are wide. A test's ID holds its generator's seed; to describe the problem,
pass that to `tests/ill_conditioned_problems.py` or `tests/wide_problems.py`.
"""

import os
import warnings

import numpy as np
import pytest
from duality_bound import DualityOracle
from extended_precision import LONG, NewtonOracle, compute_inverse_factor
from identifiability import UnpenalizedBasis
from ill_conditioned_problems import generate_narrow_problem
from numpy.testing import assert_allclose
from scipy import linalg
from sklearn.exceptions import ConvergenceWarning
from wide_problems import generate_wide_problem

import fastlogit as fl
from fastlogit.solvers import cost_model, dispatch
from fastlogit.solvers.proximal import dispatch as proximal_dispatch
from fastlogit.solvers.proximal.lbfgs_route import LBFGSRoute

START, STOP = map(int, f"0:{os.environ.get('PROBLEMS', 180)}".split(":")[-2:])
WIDE_SEEDS = range(START * 15 // 100, STOP * 15 // 100)
NARROW_SEEDS = range(START - WIDE_SEEDS.start, STOP - WIDE_SEEDS.stop)
# A warm start on separated data, and a rank probe on nearly dependent columns.
REGRESSION_SEEDS = {2535, 2851}
WIDE_REGRESSION_SEEDS = {624, 629}
WIDE_LIMITS = {
    41: "an optimal fit on values of 1e16 gets no certificate, and warns",
    209: "with more columns than rows, a nearly dependent column is called aliased",
    341: "an unpenalised float32 timestamp is aliased with its penalised copies",
    357: "a column within 2e-6 of the others in float32 is called aliased",
    518: "beside true separation, nearly dependent columns are named too",
}
# A lasso on columns that differ by little more than rounding.
SLOWLY_CONVERGING_SEEDS = {5453}


def list_wide_seeds():
    """Return the seeds of the wide problems, with the known limits marked."""
    return [
        pytest.param(seed, marks=pytest.mark.xfail(reason=WIDE_LIMITS[seed]))
        if seed in WIDE_LIMITS
        else seed
        for seed in sorted({*WIDE_SEEDS, *WIDE_REGRESSION_SEEDS})
    ]


def list_applicable_solvers(objective):
    """Return every solver that may come first in a plan, however slow it would be."""
    is_applicable = {
        "row_space": cost_model.can_use_row_space(objective),
        "compiled": cost_model.can_run_compiled(objective),
        "sampled_classes": cost_model.can_sample_classes(objective),
        "lbfgs": objective.origin is None,
        "sketch": objective.origin is None,
        "barrier": dispatch.can_use_barrier(objective),
    }
    return [name for name in dispatch.SOLVERS if is_applicable.get(name, True)]


@pytest.fixture(autouse=True)
def force_solver(seed, monkeypatch):
    """On odd seeds, put a randomly chosen applicable solver first in the plan."""
    if seed % 2 == 0:
        return
    plan_solvers, quantile = dispatch.plan_solvers, np.random.default_rng([seed, 2])
    quantile = quantile.random()

    def plan_with_forced_solver(objective, options):
        names = list_applicable_solvers(objective)
        forced = names[int(quantile * len(names))]
        print(f"forced solver: {forced}")
        return [forced, *plan_solvers(objective, options)]

    monkeypatch.setattr(dispatch, "plan_solvers", plan_with_forced_solver)
    force_lasso_solver(quantile, monkeypatch)


def force_lasso_solver(quantile, monkeypatch):
    """Start an elastic net with the solver at `quantile` of those that it can use."""
    names = ["proximal_lbfgs", *proximal_dispatch.SOLVERS]
    forced, plan_solvers = (
        names[int(quantile * len(names))],
        proximal_dispatch.plan_solvers,
    )

    def plan_with_forced_solver(loss, working_set, *arguments):
        plan = plan_solvers(loss, working_set, *arguments)
        needs_working_set = forced == "coordinate_descent" and working_set is None
        if forced == "proximal_lbfgs" or needs_working_set:
            return plan
        return [forced, *(name for name in plan if name != forced)]

    monkeypatch.setattr(proximal_dispatch, "plan_solvers", plan_with_forced_solver)
    monkeypatch.setattr(cost_model, "suits_compiled", lambda *_: False)
    if forced == "coordinate_descent":
        monkeypatch.setattr(cost_model, "suits_gram", lambda *_: False)
    if forced == "proximal_lbfgs":
        monkeypatch.setattr(LBFGSRoute, "suits", lambda route, _: route.is_available)
        monkeypatch.setattr(LBFGSRoute, "estimate_alternative_cost", lambda *_: 1e10)


def fit_and_record_warnings(problem):
    """Return the fitted estimator and the set of the categories of its warnings."""
    print(problem.describe())
    with warnings.catch_warnings(record=True) as records:
        warnings.simplefilter("always")
        model = problem.fit()
    print(model.solver_report_)
    for record in records:
        print(f"{record.category.__name__}: {record.message}")
    return model, {record.category for record in records}


def compute_unpenalized_tolerance(oracle, minimum):
    """Return the excess objective at twice the default `tol`, in standard errors."""
    has_dispersion = oracle.family in ("gaussian", "gamma")
    dispersion = 2 * minimum / oracle.weight.sum() if has_dispersion else 1
    return 2e-3**2 / 2 * dispersion * min(oracle.weight.mean(), 1)


@pytest.mark.parametrize("seed", sorted({*NARROW_SEEDS, *REGRESSION_SEEDS}))
@np.errstate(all="ignore")
def test_narrow_problem(seed):
    problem = generate_narrow_problem(seed)
    oracle = NewtonOracle(problem)
    if not oracle.score_count or not oracle.y.any():
        with pytest.raises(ValueError, match=r"2 classes|mean 0|zero in every"):
            problem.fit()
        return
    model, categories = fit_and_record_warnings(problem)
    if seed in SLOWLY_CONVERGING_SEEDS and not model.converged_:
        assert categories == {ConvergenceWarning}
        return
    assert categories <= {fl.CollinearityWarning, fl.SeparationWarning}
    assert model.aliased_.any() == (fl.CollinearityWarning in categories)
    columns = np.append(problem.fit_intercept, ~model.aliased_)
    check_narrow_aliasing(problem, oracle, model.aliased_, columns)

    theta = np.atleast_2d(model.params_).astype(LONG)
    if fl.SeparationWarning in categories:
        assert not problem.alpha
        assert not model.converged_
        assert oracle.is_separated(columns) or is_flat(oracle, theta, columns)
        return
    assert model.converged_
    if not problem.alpha and oracle.compute_row_terms(theta)[0].min() < 1e-6:
        assert not oracle.is_separated(columns)
    minimizer = oracle.find_minimizer(theta, columns)
    check_narrow_objective(problem, oracle, theta, minimizer)
    if not problem.alpha and model.df_resid_ > 0:
        check_narrow_standard_errors(oracle, model, minimizer, columns)


def check_narrow_aliasing(problem, oracle, aliased, columns):
    """Check that the earlier columns determine each `aliased` one, as in R."""
    for j in 1 + np.flatnonzero(aliased):
        Z = oracle.Z[:, [*np.flatnonzero(columns[:j]), j]]
        summands = Z * compute_inverse_factor(Z)[:, -1]  # they add up to a unit vector
        min_norm = 1e6 if problem.X.dtype == np.float32 else 1e10
        assert not 0 < (summands**2).sum() ** 0.5 < min_norm


def is_flat(oracle, theta, columns):
    """Return whether only rows that are saturated at `theta` determine a direction."""
    root, root_at_zero = (
        oracle.compute_hessian_root(oracle.compute_row_terms(point)[2], columns)
        for point in (theta, 0 * theta)
    )
    whitened = (root @ compute_inverse_factor(root_at_zero)).astype(float)
    min_eigenvalue = np.linalg.svdvals(whitened).min() ** 2
    return oracle.family in ("binomial", "multinomial") and min_eigenvalue < 1e-7


def check_narrow_objective(problem, oracle, theta, minimizer):
    """Check that the objective at `theta` is close to that at `minimizer`."""
    minimum, weight = oracle.compute_objective(minimizer), oracle.weight
    if problem.l1_ratio:
        tolerance = 1e-8 * minimum
    else:
        tolerance = compute_unpenalized_tolerance(oracle, minimum)
    # Rounding the parameters to float64 perturbs eta, and the oracle rounds too.
    magnitude = abs(oracle.Z) @ abs(minimizer).T
    _, gradient_eta, row_hessians = oracle.compute_row_terms(minimizer)
    hessian_weights = np.einsum("iaa->ia", row_hessians)
    tolerance += (weight @ (hessian_weights * (2e-15 * magnitude) ** 2)).sum()
    noise = (weight**2 @ (gradient_eta * magnitude) ** 2).sum() ** 0.5
    noise += weight.sum() * (problem.family != "gaussian")
    tolerance += 10 * np.finfo(LONG).eps * noise
    assert oracle.compute_objective(theta) - minimum <= tolerance


def check_narrow_standard_errors(oracle, model, minimizer, columns):
    """Check `model.std_err_` against Fisher's information at `minimizer`."""
    _, gradient_eta, row_hessians = oracle.compute_row_terms(minimizer)
    dispersion = 1
    if oracle.family in ("gaussian", "gamma"):
        row_hessians = np.ones_like(row_hessians)
        dispersion = oracle.weight @ gradient_eta[:, 0] ** 2 / model.df_resid_
        if len(oracle.y) <= columns.sum():
            return  # a perfect fit, whose standard errors are rounding error
    T = compute_inverse_factor(oracle.compute_hessian_root(row_hessians, columns))
    expected = np.sqrt(dispersion * (T**2).sum(axis=1)).astype(float)
    assert_allclose(np.atleast_2d(model.std_err_)[:, columns].ravel(), expected, 2e-3)


@pytest.mark.parametrize("seed", list_wide_seeds())
@np.errstate(all="ignore")
def test_wide_problem(seed):
    problem = generate_wide_problem(seed)
    model, categories = fit_and_record_warnings(problem)
    oracle = DualityOracle(problem)
    theta = oracle.convert_parameters(model.intercept_, model.coef_)
    is_separated = fl.SeparationWarning in categories

    assert model.aliased_.any() == (fl.CollinearityWarning in categories)
    basis = UnpenalizedBasis(oracle, model.aliased_)
    check_wide_aliasing(problem, basis)
    if problem.family in ("gaussian", "gamma") or not len(basis.retained):
        assert not is_separated, "FALSE SEPARATION"
    else:
        check_wide_separation(problem, basis, theta, is_separated)
    is_variable = oracle.get_variable_mask(model.aliased_)
    check_wide_objective(problem, oracle, theta, is_variable, is_separated)

    assert model.converged_ != is_separated, "WRONG STATUS: the objective is optimal"
    assert categories <= {fl.CollinearityWarning, fl.SeparationWarning}
    has_residuals = len(basis.retained) < len(oracle.y)
    if not (problem.alpha or is_separated) and has_residuals and model.df_resid_ > 0:
        check_wide_standard_errors(oracle, model, theta, is_variable)


def check_wide_aliasing(problem, basis):
    """Check the aliased terms. Near the documented threshold, either result passes."""
    rank = len(basis.retained)
    assert rank <= len(basis.Q), f"MISSED ALIASING: {rank} terms on {len(basis.Q)} rows"
    retained, dropped = basis.compute_relative_residuals()
    missed = basis.retained[retained < 5e-15] - 1
    assert not len(missed), f"MISSED ALIASING of terms {missed}"
    threshold = 1e-6 if problem.X.dtype == np.float32 else 1e-10
    spurious = basis.dropped[dropped > threshold] - 1
    assert not len(spurious), (
        f"FALSE ALIASING of terms {spurious}: relative residual {dropped.max():.1e}"
    )


def check_wide_separation(problem, basis, theta, is_separated):
    """Check that separation is reported if it exists, and for the right terms."""
    directions = basis.find_separated_directions(theta)
    required = basis.compute_involvement(directions)[1:] > 1e-3
    if not is_separated:
        assert not directions.size, f"MISSED SEPARATION of {np.flatnonzero(required)}"
        return
    flat_directions = basis.find_flat_directions(theta)
    assert directions.size or flat_directions.size, "FALSE SEPARATION"
    permitted = required | (basis.compute_involvement(flat_directions)[1:] > 1e-13)
    reported = fl.fit_glm(
        *(problem.build_input(), problem.y, problem.family),
        sample_weight=problem.weight,
        offset=problem.offset,
        **problem.get_parameters(),
    ).separated
    missed, spurious = map(
        np.flatnonzero, (required & ~reported, reported & ~permitted)
    )
    assert not len(missed), f"MISSED SEPARATION of terms {missed}"
    assert not len(spurious), f"FALSE SEPARATION of terms {spurious}"


def check_wide_objective(problem, oracle, theta, is_variable, is_separated):
    """Check by a lower bound that the objective at `theta` is near the minimum.

    Separated data have no interior dual point, so the Newton decrement stands in.
    """
    value, total_weight = oracle.compute_objective(theta), oracle.weight.sum()
    assert np.isfinite(value), f"SUBOPTIMAL: the objective is {value}"
    for bounds in oracle.iterate_bounds(theta, is_variable):
        lower = bounds.lower
        tolerance = oracle.compute_rounding_allowance(bounds.theta)
        if problem.alpha:
            tolerance += 1e-8 * bounds.upper
        else:
            tolerance += compute_unpenalized_tolerance(oracle, bounds.upper)
        if not problem.alpha and is_variable.sum() >= len(oracle.y):
            # A perfect fit has no standard errors: allow residuals of 1e-8, relatively.
            y_variance = oracle.y.var() if problem.family == "gaussian" else 1
            tolerance += 1e-16 * total_weight * y_variance
        if is_separated:  # each fitted mean may be 1e-8 from its limit
            tolerance += 1e-8 * total_weight * max(oracle.y.shape[1], oracle.y.mean())
            lower = max(lower, bounds.upper - 2 * abs(bounds.predicted_decrease))
        if value - lower <= tolerance:
            return
        decrease = value - bounds.upper
        if decrease > max(tolerance, 10 * (bounds.upper - lower)):
            break
    summary = (
        f"the objective {value:.12g} exceeds the minimum by between {decrease:.2e} "
        f"and {value - lower:.2e} (tolerance {tolerance:.2e})"
    )
    if decrease > tolerance:
        pytest.fail(f"SUBOPTIMAL, as the oracle found a better point: {summary}")
    pytest.fail(f"UNPROVEN, though the oracle found no better point: {summary}")


def check_wide_standard_errors(oracle, model, theta, is_variable):
    """Check `model.std_err_` against a QR factor of Fisher's information at `theta`."""
    terms, dispersion = oracle.compute_row_terms(theta), 1
    if oracle.family in ("gaussian", "gamma"):
        terms = terms._replace(mean=np.ones_like(terms.mean))
        dispersion = oracle.weight @ terms.gradient[:, 0] ** 2 / model.df_resid_
    indices = np.flatnonzero(is_variable)
    R, scale = oracle.factorize_hessian(terms, indices, force_qr=True)
    root = np.zeros((theta.size, len(R)))
    root[indices] = linalg.solve_triangular(R, np.eye(len(R))) / scale[:, None]
    root = root.reshape(*theta.shape, -1)
    root[0] -= np.tensordot(oracle.center, root, 1)
    expected = np.sqrt(float(dispersion) * (root**2).sum(axis=2))
    reference_count = int(oracle.score_count > 1)  # std_err_ omits the first class
    actual = np.atleast_2d(model.std_err_).T[is_variable[:, reference_count:]]
    error = abs(actual / expected[is_variable] - 1).max()
    assert error <= 2e-3, f"WRONG STANDARD ERRORS, by up to {error:.1e} relatively"
