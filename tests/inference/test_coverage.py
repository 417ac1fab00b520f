"""95% intervals cover the true value about 95% of the time, in seeded simulations."""

import numpy as np
import pytest
from oracle import labels

import fastlogit as fl

REPLICATE_COUNT, SLOPE = 1000, 0.7


def simulate_logistic(rng, x):
    return fl.LogisticRegression(0).fit(x[:, None], labels(rng, SLOPE * x - 1))


def simulate_class_weighted(rng, x):
    """Class weights move the intercept alone."""
    model = fl.LogisticRegression(0, class_weight={1: 10})
    return model.fit(x[:, None], labels(rng, SLOPE * x - 1))


def simulate_clustered(rng, x):
    """Five copies of a row are one cluster; model errors would be far too small."""
    rows = np.arange(len(x)).repeat(5)
    y = labels(rng, SLOPE * x - 1)
    return fl.LogisticRegression(0).fit(x[rows, None], y[rows], clusters=rows)


def simulate_overdispersed(rng, x):
    return fl.GLM("quasipoisson").fit(x[:, None], 4 * rng.poisson(np.exp(SLOPE * x)))


def simulate_heteroscedastic(rng, x):
    return fl.GLM(cov_type="HC3").fit(x[:, None], rng.normal(SLOPE * x, np.abs(x)))


def simulate_gamma(rng, x):
    return fl.GLM("gamma", "log").fit(x[:, None], rng.gamma(2, np.exp(SLOPE * x)))


def simulate_frequency_weights(rng, x):
    """The rows of a table count the observations that have the same x and y."""
    rows = np.c_[x.round(), rng.poisson(np.exp(SLOPE * x.round()))]
    cells, counts = np.unique(rows, axis=0, return_counts=True)
    return fl.GLM("quasipoisson", weight_type="frequency").fit(
        cells[:, :1], cells[:, 1], counts
    )


def simulate_precision_weights(rng, x):
    """Each y is the mean of a cell."""
    size = rng.integers(1, 200, 30)
    y = rng.normal(SLOPE * x[:30], size**-0.5)
    return fl.GLM(weight_type="precision").fit(x[:30, None], y, size)


def simulate_sampling_weights(rng, x):
    """The probability of selection depends on both x and y."""
    x = np.append(x, rng.normal(size=1500))
    y = labels(rng, SLOPE * x - 1)
    probability = np.where((y == 1) & (x > 0), 0.7, 0.3)
    keep = rng.random(len(x)) < probability
    return fl.LogisticRegression(0).fit(x[keep, None], y[keep], 1 / probability[keep])


def simulate_strata(rng, x):
    """Two strata of a fixed size differ in x, in variance and in weight."""
    strata = np.arange(len(x)) % 2
    x = np.where(strata, 1, -1) + x / 4
    y = rng.normal(SLOPE * x, 1 + strata)
    return fl.GLM().fit(x[:, None], y, np.where(strata, 10, 40), strata=strata)


def simulate_eight_clusters(rng, x):
    """The slope varies between the clusters."""
    clusters = np.arange(len(x)) % 8
    intercepts, slopes = rng.normal(size=(2, 8))[:, clusters] / 2
    y = rng.normal(intercepts + (SLOPE + slopes) * x)
    return fl.GLM().fit(x[:, None], y, clusters=clusters)


@pytest.mark.parametrize(
    "fit",
    [
        simulate_logistic,
        simulate_class_weighted,
        simulate_clustered,
        simulate_overdispersed,
        simulate_heteroscedastic,
        simulate_gamma,
        simulate_frequency_weights,
        simulate_precision_weights,
        simulate_sampling_weights,
        simulate_strata,
        simulate_eight_clusters,
    ],
)
def test_intervals_cover_the_slope(fit):
    rng = np.random.default_rng(0)
    low, high = np.transpose(
        [fit(rng, rng.normal(size=500)).conf_int()[1] for _ in range(REPLICATE_COUNT)]
    )
    assert 0.93 <= np.mean((low < SLOPE) & (high > SLOPE)) <= 0.97


def test_intervals_cover_multinomial_probabilities():
    rng, slopes, hits = np.random.default_rng(0), np.array([0, 1, -0.5]), []
    true_probabilities = np.exp(slopes) / np.exp(slopes).sum()
    for _ in range(REPLICATE_COUNT):
        X = rng.normal(size=(400, 1))
        low, high = (
            fl.LogisticRegression(0)
            .fit(X, labels(rng, X * slopes))
            .predict_interval([[1]])[0]
            .T
        )
        hits.append((low < true_probabilities) & (true_probabilities < high))
    assert np.mean(hits, axis=0) == pytest.approx(0.95, abs=0.021)
