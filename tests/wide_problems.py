"""Seeded ill-conditioned problems with hundreds to thousands of columns.

`python tests/wide_problems.py SEED...` describes the problems.
"""

import sys

import numpy as np
from ill_conditioned_problems import LAYOUTS, Problem, generate_columns
from oracle import labels

FAMILIES = ["binomial"] * 3 + ["multinomial"] * 2 + ["poisson", "gamma", "gaussian"]
L1_RATIOS = {"none": 0.0, "ridge": 0.0, "elastic net": 0.5, "lasso": 1.0}
LARGE_FRACTION = 0.04  # of the problems, which have thousands of parameters
DEFECT_WIDTH = 6  # columns reserved for each defect


def draw_log_uniform(rng, low, high):
    return low * (high / low) ** rng.random()


def draw_shape(rng, kind, penalty, score_count):
    """Return the numbers of rows and of terms, within what the oracle can factorize."""
    is_large = rng.random() < LARGE_FRACTION
    has_few_rows = kind != "factors" and rng.random() < 0.35
    if is_large:
        # The oracle factorizes over the support of a lasso, and over at most as many
        # unpenalised columns as there are rows.
        if penalty in ("lasso", "none") and has_few_rows:
            max_size = 8000
        else:
            max_size = 1500 if penalty == "none" else 3500
        d = draw_log_uniform(rng, 1000, max_size) / score_count
        n = rng.uniform(100, 400) if has_few_rows else d * rng.uniform(1.5, 3)
    else:
        d = draw_log_uniform(rng, 100, 400 if score_count == 1 else 160)
        max_ratio = 20 if kind == "factors" else 8
        min_ratio = 3 if penalty == "none" else 1.2
        ratio = draw_log_uniform(rng, min_ratio, max_ratio)
        n = d * (rng.uniform(0.3, 0.9) if has_few_rows else ratio)
    return int(n), int(d)


def generate_dense(rng, n, d):
    """Return normal columns: independent, correlated, or with a few irregular ones."""
    X, structure = rng.normal(size=(n, d)), rng.integers(4)
    if structure == 1:  # autoregressive
        correlation = rng.choice([0.9, 0.99])
        for j in range(1, d):
            X[:, j] = correlation * X[:, j - 1] + (1 - correlation**2) ** 0.5 * X[:, j]
    elif structure == 2:  # nearly of rank 10
        X *= 10 ** rng.uniform(-3, -0.5)
        X += rng.normal(size=(n, 10)) @ rng.normal(size=(10, d)) / 3
    elif structure == 3:
        X[:, rng.choice(d, 30, replace=False)] = generate_columns(rng, n, 30)
    return X


def generate_sparse(rng, n, d):
    """Return nearly empty columns of ones or of normal values."""
    density = max(draw_log_uniform(rng, 0.005, 0.08), 3 / n)
    is_stored = rng.random((n, d)) < density
    return is_stored * (rng.normal(size=(n, d)) if rng.random() < 0.7 else 1.0)


def generate_tfidf(rng, n, d):
    """Return tf-idf rows of unit length, of words that follow Zipf's law."""
    rows = np.repeat(np.arange(n), 1 + rng.poisson(rng.choice([5, 20]), n))
    X = np.zeros((n, d))
    np.add.at(X, (rows, rng.zipf(rng.uniform(1.1, 1.5), len(rows)) % d), 1)
    X *= 1 + np.log((1 + n) / (1 + (X > 0).sum(axis=0)))
    return X / np.linalg.norm(X, axis=1, keepdims=True)


def generate_factors(rng, n, level_count):
    """Return the codes of a large factor, and perhaps of a crossed or a coarser one."""
    frequency = 1 / np.arange(1, level_count + 1) ** rng.choice([0, 0.5, 1])
    codes = rng.choice(level_count, n, p=frequency / frequency.sum())
    crossed, coarser = rng.integers(rng.integers(3, 40), size=n), codes % 7
    return [(codes,), (codes,), (codes, crossed), (coarser, codes)][rng.integers(4)]


# Each function below overwrites leading columns of `block`. It returns a tag, and a
# signal for y that a fit can recover only by resolving the defect.


def insert_timestamps(rng, block):
    """Write two or three Unix times that are seconds apart."""
    count, seconds = rng.integers(2, 4), rng.choice([1, 1, 30, 3600])
    durations = rng.exponential(size=(len(block), count - 1))
    block[:, :count] = 1.7e9 + rng.uniform(0, 3e7, (len(block), 1))
    block[:, 1:count] += seconds * durations.cumsum(axis=1)
    return f"{count} timestamps {seconds} s apart", durations.sum(axis=1)


def insert_sum(rng, block):
    """Write a column that is a copy or a sum of others, exactly or nearly."""
    count, unit = rng.integers(1, DEFECT_WIDTH), rng.choice([1, 1, 1e3, 1e6])
    noise = rng.choice([0, 1, 1, 1]) * 10 ** rng.uniform(-8, -2)
    signal = rng.normal(size=len(block)) * block[:, :count].any(axis=1)
    block[:, count] = block[:, :count].sum(axis=1) + noise * signal
    block[:, : count + 1] *= unit
    return f"sum of {count} to {noise:.0e} in units of {unit:g}", signal


def insert_polynomial(rng, block):
    """Write raw powers of a calendar year or of an age."""
    low, degree = rng.choice([1970, 1970, 20]), rng.integers(2, 6)
    value = rng.integers(low, low + 51, len(block)).astype(float)
    block[:, :degree] = value[:, None] ** np.arange(1, degree + 1)
    return f"powers 1 to {degree} from {low}", 1.5 * np.sin((value - low) / 8)


def insert_sentinels(rng, block):
    """Write a missing-value code into shared, overlapping or unrelated rows."""
    n, count = len(block), rng.integers(1, 5)
    sentinel = rng.choice([9999, 9999, 999_999, 999_999, 1e9])
    pattern = rng.choice(["shared", "overlapping", "partitioned", "unrelated"])
    rows = rng.choice(n, rng.integers(2, max(n // 15, 4)), replace=False)
    signal = block[:, :count] @ rng.choice([-1, 1], count)
    for j in range(count):
        selected = {
            "shared": rows,
            "overlapping": rows[rng.random(len(rows)) < 0.7],
            "partitioned": rows[j - 1 :: max(count - 1, 1)] if j else rows,
            "unrelated": rng.choice(n, len(rows)),
        }[pattern]
        block[selected, j] = sentinel
    return f"{sentinel:g} in {pattern} rows of {count}", signal / (signal.std() or 1)


DEFECTS = {  # with their probabilities
    insert_timestamps: 0.2,
    insert_sum: 0.25,
    insert_polynomial: 0.12,
    insert_sentinels: 0.3,
}
GENERATORS = {
    "dense": generate_dense,
    "sparse": generate_sparse,
    "tf-idf": generate_tfidf,
}


def generate_response(rng, eta, family):
    """Return a response of `family` for the scores `eta`, and the scale of its loss."""
    eta = eta - np.median(eta, axis=0)
    eta /= np.quantile(abs(eta), 0.9, axis=0) + 1e-3
    if family in ("binomial", "multinomial"):
        eta *= rng.choice([1, 3, 3, 10])
        eta[:, -1] -= rng.choice([0, 0, 2])
        y = labels(rng, eta if family == "multinomial" else eta[:, 0])
        y[:3] = np.arange(3) % max(eta.shape[1], 2)
        return y, 1
    eta = np.clip(eta[:, 0], -4, 4)
    if family == "poisson":
        y = rng.poisson(np.exp(eta + rng.choice([-1, 0, 2, 5])))
        y[0] += 1
        return y, 1
    unit = 10 ** (rng.uniform(-3, 3) * rng.integers(2))
    if family == "gamma":
        return unit * rng.gamma(rng.choice([1, 50]), np.exp(eta)), 1
    noise = 10 ** rng.uniform(-2, 0.5)
    return unit * rng.normal(eta + rng.choice([0, 0, 1000]), noise), unit


def generate_wide_problem(seed):
    """Return the problem of `seed`."""
    rng = np.random.default_rng([seed, 1])
    family = str(rng.choice(FAMILIES))
    kind = str(rng.choice([*GENERATORS, "factors"], p=[0.35, 0.2, 0.2, 0.25]))
    penalty = str(rng.choice(list(L1_RATIOS), p=[0.22, 0.3, 0.15, 0.33]))
    score_count = rng.integers(3, 5) if family == "multinomial" else 1
    n, d = draw_shape(rng, kind, penalty, score_count)

    defects = [insert for insert, p in DEFECTS.items() if rng.random() < p]
    factors, tags = (), [kind]
    if kind == "factors":
        factors = generate_factors(rng, n, d)
        d = 2 + DEFECT_WIDTH * len(defects)
        X = rng.normal(size=(n, d))
        if rng.random() < 0.3:
            X[:, -1] = rng.normal(size=factors[-1].max() + 1)[factors[-1]]
            tags.append("a column constant within levels")
    else:
        X = GENERATORS[kind](rng, n, d)

    is_relevant = rng.random((d, 1)) < rng.choice([0.1, 0.3, 1])
    eta = X @ (rng.normal(size=(d, score_count)) * is_relevant)
    for codes in factors:
        eta += rng.normal(size=(codes.max() + 1, score_count))[codes]
    eta /= np.quantile(abs(eta), 0.7) or 1
    if kind != "tf-idf" and rng.random() < 0.25:
        X *= 10 ** rng.uniform(-2, 3, d)
        tags.append("mixed units")
    shuffled_columns = rng.permutation(d)
    for index, insert_defect in enumerate(defects):
        columns = np.sort(shuffled_columns[DEFECT_WIDTH * index :][:DEFECT_WIDTH])
        block = X[:, columns]
        tag, signal = insert_defect(rng, block)
        X[:, columns] = block
        eta += signal[:, None] * rng.normal(0, 1.5, score_count)
        tags.append(tag)
    y, y_unit = generate_response(rng, eta, family)

    # alpha is scaled by the units of y and of the weights.
    alpha = 0.0 if penalty == "none" else rng.choice([10, 1, 1, 1, 0.1, 0.01, 1e-3])
    alpha *= y_unit if L1_RATIOS[penalty] else 1
    weight = offset = penalty_factor = None
    if rng.random() < 0.3:
        weight_unit = rng.choice([1, 1, 1e-6, 1000])
        weight = rng.integers(0, 4, n) if rng.random() < 0.6 else rng.lognormal(size=n)
        weight[:3] = 1
        weight, alpha = weight * weight_unit, alpha * weight_unit
    if rng.random() < 0.2 and family not in ("multinomial", "gaussian"):
        offset = rng.normal(rng.choice([0, 3]), 0.5, n)
    if alpha and rng.random() < 0.25:
        penalty_factor = 10 ** (rng.uniform(-1, 1, d + len(factors)) * rng.integers(2))
        penalty_factor[shuffled_columns[: rng.integers(1, 9)]] = 0
        if factors and rng.random() < 0.3 and factors[0].max() < 400:
            penalty_factor[d] = 0

    if factors:
        layouts = ["frame"] * 3 + ["chunks"]
    elif kind == "dense":
        layouts = ["C", *LAYOUTS]
    else:
        layouts = ["CSR"] * 4 + ["CSC", "CSR chunks", "C"]
    return Problem(
        X.astype(np.float32 if not factors and rng.random() < 0.1 else np.float64),
        *(y, weight, offset, family, float(alpha), L1_RATIOS[penalty]),
        fit_intercept=rng.random() < 0.9,
        layout=str(rng.choice(layouts)),
        penalty_factor=penalty_factor,
        factors=factors,
        tags=tuple(tags),
    )


if __name__ == "__main__":
    for argument in sys.argv[1:]:
        print(f"{argument}: {generate_wide_problem(int(argument)).describe()}")
