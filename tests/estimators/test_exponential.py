import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats
from sklearn.base import clone

import fastlogit as fl
from fastlogit.distributions import Binomial, Distribution, Support

Classifier = fl.ExponentialFamilyClassifier
rng = np.random.default_rng(0)
y = np.arange(600) % 3
level = rng.uniform(0.2, 0.8, (3, 4))[y]
DATA = {
    "gaussian": rng.normal(level),
    "bernoulli": rng.binomial(1, level),
    "binomial": rng.binomial(5, level),
    "multinomial": rng.multinomial(9, level / level.sum(axis=1, keepdims=True)),
    "poisson": rng.poisson(5 * level),
    "exponential": rng.exponential(level),
    "gamma": rng.gamma(4 * level, 10),
    "dirichlet": np.array([rng.dirichlet(5 * row) for row in level]),
}
each_distribution = pytest.mark.parametrize("name", DATA)


def compute_scipy_density(name, X, k):
    own, mean = X[y == k], X[y == k].mean(axis=0)
    if name == "multinomial":
        return stats.multinomial.logpmf(X, 9, mean / 9)
    if name == "gaussian":
        pooled = np.mean([X[y == c].var(axis=0) for c in range(3)], axis=0)
        return stats.norm.logpdf(X, mean, pooled**0.5).sum(axis=1)
    if name == "gamma":
        shape, _, scale = np.transpose([stats.gamma.fit(x, floc=0) for x in own.T])
        return stats.gamma.logpdf(X, shape, scale=scale).sum(axis=1)
    if (
        name == "dirichlet"
    ):  # a slow but reliable fixed-point iteration for the likelihood equations
        alpha, logs = np.ones(4), np.log(own).mean(axis=0)
        for _ in range(3000):
            alpha *= np.exp(
                0.3 * (logs + special.digamma(alpha.sum()) - special.digamma(alpha))
            )
        return stats.dirichlet.logpdf(X.T, alpha)
    return {
        "bernoulli": lambda: stats.bernoulli.logpmf(X, mean),
        "binomial": lambda: stats.binom.logpmf(X, 5, mean / 5),
        "poisson": lambda: stats.poisson.logpmf(X, mean),
        "exponential": lambda: stats.expon.logpdf(X, scale=mean),
    }[name]().sum(axis=1)


@each_distribution
def test_densities_are_scipys_at_the_maximum_likelihood(name):
    X, priors = DATA[name], [0.2, 0.3, 0.5]
    model = Classifier(name, priors=priors).fit(X, y)
    densities = np.transpose([compute_scipy_density(name, X, k) for k in range(3)])
    posterior = special.softmax(densities + np.log(priors), axis=1)
    assert_allclose(model.class_log_density(X), densities, atol=1e-7)
    assert_allclose(model.predict_proba(X), posterior, atol=1e-7)
    assert_allclose(model.to_logistic().predict_proba(X), posterior, atol=1e-7)


@each_distribution
def test_refit_on_samples_recovers_the_model(name):
    model = Classifier(name).fit(DATA[name], y)
    refitted = clone(model).fit(*model.sample(150_000, random_state=0))
    assert_allclose(refitted.means_, model.means_, rtol=0.03, atol=0.03)


def simulate_mixed_columns():
    frame = pd.concat({name: pd.DataFrame(X) for name, X in DATA.items()}, axis=1).pipe(
        lambda f: f.set_axis([f"{name}{j}" for name, j in f.columns], axis=1)
    )
    groups = [(name, [f"{name}{j}" for j in range(4)]) for name in DATA]
    return frame.sample(frac=1, axis=1, random_state=0), Classifier(groups)


def test_mixed_columns_multiply_their_densities():
    frame, model = simulate_mixed_columns()
    parts = sum(
        Classifier(name).fit(X, y).class_log_density(X) for name, X in DATA.items()
    )
    assert_allclose(model.fit(frame, y).class_log_density(frame), parts)
    assert_allclose(
        model.to_logistic().predict_proba(frame), special.softmax(parts, axis=1)
    )


def test_weighted_batches_equal_repeated_rows():
    (frame, model), counts = (
        simulate_mixed_columns(),
        np.random.default_rng(0).integers(1, 4, len(y)),
    )
    for rows in np.split(np.argsort(y), [1, 100, 450]):
        model.partial_fit(frame.iloc[rows], y[rows], [0, 1, 2], counts[rows])
    repeated = clone(model).fit(frame.loc[frame.index.repeat(counts)], y.repeat(counts))
    assert_allclose(model.class_log_density(frame), repeated.class_log_density(frame))


@pytest.mark.parametrize(
    "name", ["bernoulli", "binomial", "multinomial", "poisson", "exponential"]
)
def test_a_count_never_seen_in_a_class_has_a_finite_score(name):
    X, y = np.array([[0, 1, 0]] * 50 + [[1, 1, 0]] * 5), [0] * 50 + [1] * 5
    model = Classifier(name).fit(X, y)
    assert np.isfinite(model.predict_log_proba([[1, 0, 1]])).all()
    assert model.score(X, y) == 1


def test_gaussian_columns_far_from_zero():
    X = DATA["gaussian"]
    expected = fl.LinearDiscriminantAnalysis("diagonal").fit(X, y).predict_proba(X)
    assert_allclose(
        Classifier().fit(X + 1e8, y).predict_proba(X + 1e8), expected, atol=1e-6
    )


@pytest.mark.parametrize(
    ("kind", "value"),
    [
        ("bernoulli", 2),
        (Binomial(trials=5), 6),
        ("multinomial", -1),
        ("poisson", 0.5),
        ("poisson", np.nan),
        ("exponential", -1e-9),
        ("gamma", 0),
        ("dirichlet", 0),
        ("gaussian", np.inf),
    ],
    ids=str,
)
def test_values_outside_the_support_name_their_column(kind, value):
    valid = pd.DataFrame(
        DATA.get(str(kind), DATA["binomial"]), columns=list("abcd"), dtype=float
    )
    model, invalid = Classifier(kind).fit(valid, y), valid.copy()
    invalid.loc[17, "c"] = value
    for call in model.predict, model.class_log_density, lambda X: model.fit(X, y):
        with pytest.raises(ValueError, match="column 'c', row 17"):
            call(invalid)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ("dirichlet", "sum to 1.* row 0"),
        ("normal", "must be one of"),
        ([("gamma", [0, 1, 2])], "column 3 0 times"),
        ([("gamma", slice(None)), ("gaussian", 1)], "column 1 2 times"),
        ([("gamma", ["a"])], "does not have"),
        ([("gamma", [9])], "column that X does not"),
    ],
)
def test_invalid_distributions(given, message):
    with pytest.raises(ValueError, match=message):
        Classifier(given).fit(level, y)


class Rayleigh(Distribution):
    support = Support(low=0)

    def statistic(self, X):
        return X**2

    def log_base(self, X):
        return np.log(X).sum(axis=1)

    def estimate(self, summary):
        return -1 / summary.means

    def log_partition(self, natural):
        return -np.log(-2 * natural).sum(axis=1)

    def sample(self, natural, n, rng):
        return rng.rayleigh(np.sqrt(-0.5 / natural), (n, len(natural)))


def test_custom_distribution():
    X = DATA["gamma"]
    scales = [np.sqrt((X[y == k] ** 2).mean(axis=0) / 2) for k in range(3)]
    expected = np.transpose(
        [stats.rayleigh.logpdf(X, scale=s).sum(axis=1) for s in scales]
    )
    assert_allclose(Classifier(Rayleigh()).fit(X, y).class_log_density(X), expected)


def test_a_row_of_weight_zero_does_not_set_the_trials():
    X, weight = np.r_[DATA["binomial"], [[50] * 4]], np.r_[np.ones(len(y)), 0]
    model = Classifier("binomial").fit(X, np.r_[y, 0], weight)
    assert_allclose(
        model.natural_parameters_, clone(model).fit(X[:-1], y).natural_parameters_
    )


def test_a_gamma_far_from_zero_is_nearly_gaussian():
    X = DATA["gaussian"] + 1e5
    expected = fl.QuadraticDiscriminantAnalysis("diagonal").fit(X, y).predict_proba(X)
    assert_allclose(Classifier("gamma").fit(X, y).predict_proba(X), expected, atol=2e-3)
