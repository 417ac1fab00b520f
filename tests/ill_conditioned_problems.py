"""Seeded ill-conditioned problems with few columns, or few rows.

`python tests/ill_conditioned_problems.py SEED...` describes the problems.
"""

import sys
from typing import NamedTuple

import numpy as np
import pandas as pd
from oracle import labels
from scipy import sparse

import fastlogit as fl

FAMILIES = ["binomial"] * 3 + ["multinomial", "poisson", "gamma", "gaussian"]
LAYOUTS = {
    "C": np.ascontiguousarray,
    "Fortran": np.asfortranarray,
    "strided": lambda X: np.repeat(X[::-1], 2, axis=1)[::-1, ::2],
    "frame": pd.DataFrame,
    "CSR": sparse.csr_array,
    "CSC": sparse.csc_array,
    "chunks": lambda X: np.array_split(X, 3),
}


class Problem(NamedTuple):
    """The data and the parameters of one fit.

    `X` is a dense array, which `layout` converts. `factors` holds the level codes of
    categorical columns that follow it, and `tags` describes how it was generated.
    """

    X: np.ndarray
    y: np.ndarray
    weight: np.ndarray | None
    offset: np.ndarray | None
    family: str
    alpha: float
    l1_ratio: float
    fit_intercept: bool
    layout: str
    penalty_factor: np.ndarray | None = None
    factors: tuple[np.ndarray, ...] = ()
    tags: tuple[str, ...] = ()

    def build_input(self):
        """Return X, with any factors, in the form that `layout` names."""
        if self.layout == "CSR chunks":
            return [sparse.csr_array(chunk) for chunk in np.array_split(self.X, 3)]
        if not self.factors:
            return LAYOUTS[self.layout](self.X)
        columns = {f"x{j}": column for j, column in enumerate(self.X.T)}
        for j, codes in enumerate(self.factors):
            columns[f"factor{j}"] = pd.Categorical(codes)
        frame = pd.DataFrame(columns)
        if self.layout == "chunks":
            return [frame.iloc[rows] for rows in np.array_split(frame.index, 3)]
        return frame

    def get_parameters(self):
        """Return the keyword arguments that the estimators and `fit_glm` share."""
        names = "alpha", "l1_ratio", "fit_intercept", "penalty_factor"
        return {name: getattr(self, name) for name in names}

    def get_link(self):
        return "log" if self.family == "gamma" else None

    def fit(self):
        """Return the fitted estimator."""
        if self.family in ("binomial", "multinomial"):
            model = fl.LogisticRegression(**self.get_parameters())
        else:
            model = fl.GLM(self.family, self.get_link(), **self.get_parameters())
        model.set_params(weight_type="frequency")  # as the oracles read weights
        return model.fit(self.build_input(), self.y, self.weight, self.offset)

    def describe(self):
        """Return a one-line description."""
        class_count = len(np.unique(self.y)) if self.family == "multinomial" else ""
        items = [
            f"{self.family} {class_count}".strip(),
            "{} x {} {} {}".format(*self.X.shape, self.X.dtype, self.layout),
            *(f"factor of {len(np.unique(codes))} levels" for codes in self.factors),
            f"alpha={self.alpha:.3g}",
            f"l1_ratio={self.l1_ratio:g}",
            *self.tags,
        ]
        if self.penalty_factor is not None:
            items.append(f"{(self.penalty_factor == 0).sum()} zeros in penalty_factor")
        if self.weight is not None:
            items.append(f"weights up to {self.weight.max():.3g}")
        if self.offset is not None:
            items.append("offset")
        if not self.fit_intercept:
            items.append("no intercept")
        return ", ".join(items)


def generate_columns(rng, n, d):
    """Return (n, d) columns: normal, heavy-tailed, rare, skewed or collinear."""
    Z = rng.normal(size=(n, d))
    for j in range(d):
        kind = rng.integers(10)
        if kind == 0:
            Z[:, j] = rng.standard_t(1.5, n)
        elif kind == 1:
            Z[:, j] = rng.random(n) < max(10 ** rng.uniform(-3, 0), 3 / n)
        elif kind == 2:
            Z[:, j] = np.exp(1.5 * Z[:, j]) * (rng.random(n) < 0.4)
        elif kind == 3 and j:  # nearly collinear, or exactly
            noise = 10 ** rng.uniform(-7, -1) * (rng.random() < 0.85)
            Z[:, j] = Z[:, rng.choice(j, 2)] @ [1, 0.5] + noise * Z[:, j]
    return Z


def generate_response(rng, Z, family):
    """Return a response of `family` that depends on the columns of `Z`."""
    n, K = len(Z), rng.integers(3, 6) if family == "multinomial" else 1
    eta = Z @ rng.normal(size=(Z.shape[1], K))
    eta -= np.median(eta, axis=0)
    eta /= np.quantile(abs(eta), 0.9, axis=0) + 1e-3
    rarity = np.log(max(n / 5, 1)) * rng.random() * (rng.random() < 0.3)
    if family in ("binomial", "multinomial"):
        eta *= rng.choice([0.3, 2, 2, 8, 60])  # up to nearly separated
        eta[:, -1] -= rarity
        return labels(rng, eta if K > 1 else eta[:, 0])
    eta = np.clip(eta[:, 0], -5, 5)
    if family == "poisson":
        return rng.poisson(np.exp(eta - rarity + rng.choice([0, 0, 9])))
    unit = 10 ** rng.uniform(-9, 9)
    if family == "gamma":
        return unit * rng.gamma(rng.choice([0.5, 50]), np.exp(eta))
    return unit * rng.normal(eta + rng.choice([0, 1000]), 10 ** rng.uniform(-4, 1))


def generate_narrow_problem(seed):
    """Return the problem of `seed`: at most 12 columns, unless under 100 rows."""
    rng = np.random.default_rng(seed)

    def draw_flag(probability):
        return rng.random() < probability

    n, d = int(10 ** rng.uniform(1, 4.6)), rng.integers(1, 13)
    family, alpha = rng.choice(FAMILIES), rng.choice([0, 0, 0, 1, 1, 1e-3])
    if alpha and n < 100 and draw_flag(0.3):
        d = int(n * rng.uniform(0.8, 4) / (1 + 2 * (family == "multinomial")))
    X = generate_columns(rng, n, d)
    y, fit_intercept = generate_response(rng, X, family), draw_flag(0.9)
    if fit_intercept:
        X += (rng.random(d) < 0.25) * 10 ** rng.uniform(0, 6, d)
    X *= 10 ** (rng.uniform(-9, 9, d) * rng.choice([0, 0.3, 1]))
    weight = offset = None
    if draw_flag(0.4):
        weight = rng.integers(0, 4, n) * rng.choice([1, 1, 1e-6, 1000])
        X[weight == 0] *= rng.choice([1, 1e3])
    if draw_flag(0.2) and family not in ("multinomial", "gaussian"):
        offset = rng.normal(rng.choice([0, 3]), 0.5, n)
    return Problem(
        X.astype(np.float32 if draw_flag(0.15) else np.float64),
        *(y, weight, offset, str(family), alpha),
        float(alpha and family != "multinomial" and rng.choice([0, 0, 0.5, 1])),
        fit_intercept,
        str(rng.choice(list(LAYOUTS))),
    )


if __name__ == "__main__":
    for argument in sys.argv[1:]:
        print(f"{argument}: {generate_narrow_problem(int(argument)).describe()}")
