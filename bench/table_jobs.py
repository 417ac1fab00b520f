"""Jobs on tables: numbers, dummies and categories."""

from functools import cache, partial
from typing import Any

import numpy as np
import pandas as pd
import public_data
import simulated_data
import statsmodels.api as sm
from glum import GeneralizedLinearRegressor
from race import Peer, Race, compute_logistic_objective
from scipy.special import kl_div
from sklearn import discriminant_analysis, linear_model
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import fastlogit as fl

FLIGHT_COLUMNS = ["hour", "distance", "carrier", "origin", "dest", "month"]


def fit_scikit_learn(solver: str, X: Any, y: Any, tol: float) -> Any:
    model = linear_model.LogisticRegression(solver=solver, tol=tol, max_iter=1000)
    return model.fit(X, y)


def fit_glum(X: Any, y: Any, tol: float) -> Any:
    options = {"alpha": 1 / len(y), "l1_ratio": 0, "gradient_tol": tol}
    return GeneralizedLinearRegressor(family="binomial", **options).fit(X, y)


def fit_statsmodels(X: Any, y: Any) -> Any:
    design = np.column_stack([np.ones(len(y)), X])
    return sm.Logit(y, design, check_rank=False).fit(disp=0).bse


def race_logistic(X: Any, y: Any, iterative_solvers: tuple[str, ...] = ()) -> Race:
    """Race the Newton solvers, and `iterative_solvers`, which need scaled columns."""
    peers = [
        Peer(f"scikit-learn {solver}", partial(fit_scikit_learn, solver, X, y), 1e-2)
        for solver in ("newton-cholesky", *iterative_solvers)
    ]
    if y.max() == 1:
        peers.append(Peer("glum", partial(fit_glum, X, y), 1e-2))
    fit = partial(fl.LogisticRegression().fit, X, y)
    return Race(X.shape, fit, peers, partial(compute_logistic_objective, X, y))


def encode_dummies(frame: pd.DataFrame) -> np.ndarray:
    dummies = pd.get_dummies(frame, drop_first=True)
    return np.ascontiguousarray(dummies.to_numpy(np.float64))


def load_flight_frame(*extra_columns: str) -> tuple[pd.DataFrame, np.ndarray]:
    """Return the flights with `extra_columns`, and whether each was late."""
    table = public_data.load_flights()
    table = table.assign(flight=table["carrier"] + table["flight"].astype(str))
    X = table[[*FLIGHT_COLUMNS, *extra_columns]].astype({"month": "category"})
    return X, (table["arr_delay"] > 15).to_numpy(np.int64)


def race_flight_dummies() -> Race:
    frame, y = load_flight_frame()
    return race_logistic(encode_dummies(frame.astype({"month": int})), y)


def race_fertility() -> Race:
    table = public_data.load_fertility()
    y = (table["morekids"] == "yes").to_numpy(np.int64)
    return race_logistic(encode_dummies(table.drop(columns="morekids")), y)


def fit_pipeline(X: pd.DataFrame, y: Any, tol: float) -> Any:
    encoder = OneHotEncoder(), list(X.select_dtypes(exclude="number"))
    return make_pipeline(
        make_column_transformer(encoder, remainder="passthrough"),
        linear_model.LogisticRegression(solver="newton-cg", tol=tol),
    ).fit(X, y)


def race_flight_frame() -> Race:
    X, y = load_flight_frame("tailnum")

    def compute_objective(model: Any) -> float:
        coef = (model[-1] if hasattr(model, "steps") else model).coef_
        probabilities = model.predict_proba(X)[np.arange(len(y)), y]
        return (coef**2).sum() / 2 - np.log(probabilities).sum()

    peer = Peer("scikit-learn newton-cg", partial(fit_pipeline, X, y), 1e-6)
    fit = partial(fl.LogisticRegression().fit, X, y)
    return Race(X.shape, fit, [peer], compute_objective)


def race_one_row() -> Race:
    X, y = load_flight_frame("tailnum")
    pipeline, model = fit_pipeline(X, y, 1), fl.LogisticRegression().fit(X, y)
    peer = Peer("scikit-learn", partial(pipeline.predict_proba, X[:1]))
    return Race(X[:1].shape, partial(model.predict_proba, X[:1]), [peer])


def measure_flight_cv() -> Race:
    X, y = load_flight_frame("tailnum", "flight")
    unit = Peer("one fit", partial(fl.LogisticRegression().fit, X, y))
    fit = partial(fl.LogisticRegressionCV().fit, X, y)
    return Race(X.shape, fit, [unit], is_cost=True)


@cache
def simulate_raw_columns() -> tuple[np.ndarray, np.ndarray]:
    return simulated_data.simulate_classification(1_000_000, 50, 0.9, raw=True)


def race_standard_errors() -> Race:
    X, y = simulate_raw_columns()
    peer = Peer("statsmodels", partial(fit_statsmodels, X, y))
    return Race(X.shape, lambda: fl.LogisticRegression(0).fit(X, y).std_err_, [peer])


def race_poisson() -> Race:
    X = simulate_raw_columns()[0]
    y = simulated_data.generate_counts(X)

    def fit_peer(tol: float) -> Any:
        options = {"alpha": 0, "solver": "newton-cholesky", "tol": tol}
        return linear_model.PoissonRegressor(**options).fit(X, y)

    return Race(
        X.shape,
        partial(fl.GLM("poisson").fit, X, y),
        [Peer("scikit-learn newton-cholesky", fit_peer, 1)],
        lambda model: kl_div(y, model.predict(X)).sum(),
    )


def race_qda() -> Race:
    X, y = simulate_raw_columns()
    peer = discriminant_analysis.QuadraticDiscriminantAnalysis(solver="eigen", tol=0)
    peers = [Peer("scikit-learn eigen", partial(peer.fit, X, y))]
    return Race(X.shape, partial(fl.QuadraticDiscriminantAnalysis().fit, X, y), peers)


def race_small_fit() -> Race:
    X, y = simulated_data.simulate_classification(1000, 10)
    race = race_logistic(X, y, ("lbfgs", "newton-cg"))

    def fit_unpenalised() -> Any:
        model = sm.Logit(y, np.column_stack([np.ones(len(y)), X]), check_rank=False)
        return model.fit(tol=1e-2, disp=False, skip_hessian=True)

    race.peers.append(Peer("statsmodels, unpenalised", fit_unpenalised))
    return race


def race_gaussian_ridge() -> Race:
    X, y = simulated_data.simulate_classification(10_000, 1000)

    def fit_peer(solver: str, tol: float) -> Any:
        return linear_model.Ridge(solver=solver, tol=tol).fit(X, y)

    return Race(
        X.shape,
        partial(fl.GLM("gaussian", alpha=1).fit, X, y),
        [
            Peer(f"scikit-learn {solver}", partial(fit_peer, solver), 1e-2)
            for solver in ("cholesky", "lsqr", "sparse_cg")
        ],
        lambda model: ((y - model.predict(X)) ** 2).sum() + (model.coef_**2).sum(),
    )


def race_epoch() -> Race:
    X, y = simulated_data.generate_words()
    peer = linear_model.SGDClassifier(
        "log_loss", alpha=1 / len(y), max_iter=1, tol=None
    )
    fit = partial(fl.OnlineLogisticRegression(max_epochs=1).fit, X, y)
    return Race(X.shape, fit, [Peer("scikit-learn", partial(peer.fit, X, y))])


def race_groups() -> Race:
    X, y = simulated_data.simulate_classification(300_000, 6)
    groups = np.random.default_rng(0).permutation(len(y)) % 2000

    def fit_in_loop() -> None:
        for rows in np.argsort(groups).reshape(2000, -1):
            fit_statsmodels(X[rows], y[rows])

    fit = partial(fl.fit_many, X, y, groups=groups)
    return Race(X.shape, fit, [Peer("statsmodels in a loop", fit_in_loop)])


JOBS = {
    "Flights as dummies": race_flight_dummies,
    "Flights frame, 4,200 levels": race_flight_frame,
    "Flights frame, one prediction": race_one_row,
    "Flights frame, 9,900 levels, default CV": measure_flight_cv,
    "Fertility": race_fertility,
    "Simulated raw columns": lambda: race_logistic(*simulate_raw_columns()),
    "Simulated raw columns, with errors": race_standard_errors,
    "Simulated raw columns, Poisson": race_poisson,
    "Simulated raw columns, QDA": race_qda,
    "Simulated 0/1 dummies": lambda: race_logistic(
        *simulated_data.generate_dummies(1_000_000, 15), ("lbfgs",)
    ),
    "Simulated small fit": race_small_fit,
    "Simulated Gaussian ridge": race_gaussian_ridge,
    "Simulated words, one online epoch": race_epoch,
    "Simulated 2,000 groups by fit_many": race_groups,
}
