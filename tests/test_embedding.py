"""Cython and Numba callers get the results of the Python functions."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from oracle import simulate

import fastlogit as fl
from fastlogit import jit

EXAMPLES = Path(__file__).parents[1] / "examples"
FAMILIES = {
    jit.BINOMIAL: ("binomial", None),
    jit.PROBIT: ("binomial", "probit"),
    jit.CLOGLOG: ("binomial", "cloglog"),
    jit.GAUSSIAN: ("gaussian", None),
    jit.POISSON: ("poisson", None),
    jit.GAMMA_INVERSE: ("gamma", None),
    jit.GAMMA_LOG: ("gamma", "log"),
}
X, y = simulate(303, 5)


def run_python(directory, *arguments, **environment):
    process = subprocess.run(
        [sys.executable, *arguments],
        cwd=directory,
        env=os.environ | environment,
        capture_output=True,
        text=True,
    )
    assert process.returncode == 0, process.stderr
    return process.stdout


@pytest.mark.parametrize("code", FAMILIES)
@pytest.mark.parametrize(
    "layout", [np.array, np.asfortranarray, lambda X: X.repeat(2, 1)[::-1, ::2]]
)
def test_numba_and_bound_kernels(code, layout):
    rng, (family, link), rows = np.random.default_rng(0), FAMILIES[code], layout(X)
    values = 1.0 * (
        y
        if family == "binomial"
        else 1 + rng.poisson(1 + 299 * (code == jit.POISSON) * y)
    )
    vectors = {
        "sample_weight": rng.integers(3, size=303) / 2,
        "offset": rng.random(303) / 99,
    }
    model = fl.GLM(family, link, tol=1e-9, weight_type="frequency")
    model.fit(rows, values, **vectors)
    theta, std_err, status = jit.fit(rows, values, code, *vectors.values())
    assert status == jit.OK
    assert_allclose([theta, std_err], [model.params_, model.std_err_], rtol=1e-7)

    theta, vector = 1.05 * theta, rng.normal(size=6)
    options = {"family": family, "link": link, **vectors}
    arguments = rows, values, theta[1:], theta[0]
    expected = fl.kernels.value_and_gradient(*arguments, backend="reference", **options)
    information = fl.kernels.information(*arguments, backend="reference", **options)
    bound, jit_options = (
        fl.kernels.bind(rows, values, **options),
        (code, *vectors.values()),
    )
    for actual in (
        jit.value_and_gradient(rows, values, theta, *jit_options),
        bound.value_and_gradient(theta),
    ):
        assert_allclose(np.append(*actual), np.append(*expected), rtol=1e-9)
    for actual in (
        jit.information(rows, values, theta, *jit_options),
        bound.information(theta),
    ):
        assert_allclose(actual, information, rtol=1e-9)
    assert_allclose(
        jit.information_product(rows, values, theta, vector, *jit_options),
        information @ vector,
    )
    assert_allclose(bound.information_product(theta, vector), information @ vector)


def test_converted_arrays_and_a_ridge():
    rows = np.round(9 * X).astype(np.int32)
    theta, std_err, _ = jit.fit(rows, y == 1, alpha=3, fit_intercept=False)
    assert_allclose(theta[1:], fl.fit_glm(rows, y, alpha=3, fit_intercept=False).coef)
    assert np.isnan(std_err).all()


def test_a_field_of_a_record_array():
    records = np.zeros(303, [("x", "f8", 5), ("k", "i4")])
    records["x"] = X
    assert_allclose(jit.fit(records["x"], y)[0], jit.fit(X, y)[0])


def test_an_overflowing_theta_has_log_likelihood_minus_infinity():
    theta = np.full(6, 1e3)
    assert jit.value_and_gradient(X, y, theta, jit.POISSON)[0] == -np.inf
    assert (
        fl.kernels.bind(X, y, family="poisson").value_and_gradient(theta)[0] == -np.inf
    )


def test_statuses_and_errors():
    y, with_nan = 1.0 * (X[:, 0] > 0), np.where(X > 2, np.nan, X)
    for rows, values, status in [
        (X, y, jit.NEEDS_CARE),
        (0 * X, y, jit.NEEDS_CARE),
        (X, 0 * y, jit.NEEDS_CARE),
        (with_nan, y, jit.NOT_FINITE),
        (X, 2 * y, jit.BAD_ARGUMENT),
        (X[:0], y[:0], jit.BAD_ARGUMENT),
    ]:
        theta, _, actual_status = jit.fit(rows, values)
        assert actual_status == status
        assert np.isnan(theta).all()
    for arguments, message in [
        ((X, y[1:], np.zeros(6)), "a value per row"),
        ((X, y, np.zeros(5)), "a value per row"),
        ((X, y - 1, np.zeros(6)), "out of range"),
        ((with_nan, y, np.zeros(6)), "NaN"),
    ]:
        with pytest.raises(ValueError, match=message):
            jit.value_and_gradient(*arguments)
    with pytest.raises(ValueError, match="theta must have shape"):
        fl.kernels.bind(X, y).value_and_gradient(np.zeros(5))


def test_a_bound_multinomial_takes_flat_parameters():
    X, y = simulate(50, 2, 3)
    theta = np.arange(9.0).reshape(3, 3) ** 0.5
    expected = fl.kernels.gradient(
        X, y, theta[:, 1:], theta[:, 0], family="multinomial"
    )
    bound = fl.kernels.bind(X, y, family="multinomial")
    assert_allclose(bound.value_and_gradient(theta.ravel())[1], expected.ravel())


def test_the_sampler_runs_again_from_its_cache(tmp_path):
    shutil.copy(EXAMPLES / "sampler.py", tmp_path)
    code = (
        "import numpy as np, sampler, oracle; X, y = oracle.simulate(2000, 3);"
        "draws = sampler.sample(X, 1.0 * y, 2, 1500);"
        "print(len(sampler.sample.stats.cache_hits), *draws.mean((0, 1)), "
        "*draws.std((0, 1)))"
    )
    path = str(Path(__file__).parent)
    first, second = (
        np.array(run_python(tmp_path, "-c", code, PYTHONPATH=path).split(), float)
        for _ in "ab"
    )
    assert (first[0], second[0]) == (0, 1)
    model = fl.LogisticRegression(0).fit(*simulate(2000, 3))
    assert_allclose(second[1:5], model.params_, atol=0.01)
    assert_allclose(second[5:], model.std_err_, rtol=0.1)


def test_a_separate_package_builds_and_runs(tmp_path):
    shutil.copytree(EXAMPLES / "embedding", tmp_path, dirs_exist_ok=True)
    run_python(tmp_path, "setup.py", "build_ext", "--inplace", CFLAGS="-O0")
    np.savez(tmp_path / "input.npz", X=X, y=1.0 * y)
    code = (
        "import numpy as np, rolling;"
        "np.savez('output.npz', *rolling.fit_windows(*np.load('input.npz').values(), "
        "300))"
    )
    run_python(tmp_path, "-c", code)
    with np.load(tmp_path / "output.npz") as output:
        thetas, values = output.values()
    model = fl.LogisticRegression(0).fit(X[2:302], y[2:302])
    assert_allclose([*thetas[2], values[2]], [*model.params_, model.loglik_], rtol=1e-8)


def test_a_bound_multinomial_of_two_classes_takes_two_rows_of_parameters():
    X = np.random.default_rng(0).normal(size=(50, 3))
    bound = fl.kernels.bind(X, X[:, 0] > 0, family="multinomial")
    assert bound.value_and_gradient(np.ones(8))[0] == pytest.approx(-50 * np.log(2))
    with pytest.raises(ValueError, match="theta"):
        bound.value_and_gradient(np.ones(4))
