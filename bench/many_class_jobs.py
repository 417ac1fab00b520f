"""Jobs on embeddings, pixels and text."""

from functools import partial
from typing import Any

import numpy as np
import public_data as data
from race import Peer, Race, compute_logistic_objective
from sklearn import discriminant_analysis, linear_model, naive_bayes
from sklearn.preprocessing import StandardScaler

import fastlogit as fl

ACCURACY = 1e-5  # a peer needs several times as long for fastlogit's 1e-8


def race_ridge(X: Any, y: Any, C: float, first_tol: float) -> Race:
    """Race newton-cg. scikit-learn's other solvers are slower on each of these jobs."""

    def fit_peer(tol: float) -> Any:
        model = linear_model.LogisticRegression(C=C, solver="newton-cg", tol=tol)
        return model.fit(X, y)

    return Race(
        X.shape,
        partial(fl.LogisticRegression(C=C).fit, X, y),
        [Peer("scikit-learn newton-cg", fit_peer, first_tol)],
        partial(compute_logistic_objective, X, y, l2=1 / C),
        ACCURACY,
    )


def race_standardised_embeddings() -> Race:
    X = StandardScaler().fit_transform(data.load_embeddings())
    return race_ridge(X, data.load_nouns().topics, 1, 1e-5)


def measure_hypernyms(alpha: float) -> Race:
    X, y = data.load_embeddings(), data.load_nouns().hypernyms
    coef = np.ones((y.max() + 1, X.shape[1]), np.float32)
    unit = Peer("float32 `X @ W.T` and `R.T @ X`", lambda: (X @ coef.T).T @ X)
    fit = partial(fl.LogisticRegression(alpha).fit, X, y)
    return Race(X.shape, fit, [unit], is_cost=True)


def measure_ridge_path() -> Race:
    problem = data.load_embeddings(), data.load_nouns().topics, "multinomial"
    alphas = np.geomspace(100, 0.03, 10)
    path = partial(fl.regularization_path, *problem, l1_ratio=0, alphas=alphas)
    unit = Peer("one fit at the weakest", partial(fl.fit_glm, *problem, alpha=0.03))
    return Race(problem[0].shape, path, [unit], is_cost=True)


def race_text_lasso() -> Race:
    X, topics = data.load_tfidf(), data.load_nouns().topics
    y = topics == np.bincount(topics).argmax()

    def fit_peer(tol: float) -> Any:
        options = {"solver": "liblinear", "intercept_scaling": 10, "max_iter": 1000}
        model = linear_model.LogisticRegression(C=10, l1_ratio=1, tol=tol, **options)
        return model.set_params(random_state=0).fit(X, y)

    return Race(
        X.shape,
        partial(fl.LogisticRegression(C=10, l1_ratio=1).fit, X, y),
        [Peer("LIBLINEAR", fit_peer, 1e-2)],
        partial(compute_logistic_objective, X, y, l2=0, l1=0.1),
        ACCURACY,
    )


def race_multilabel() -> Race:
    X, Y = data.load_tfidf(), data.load_nouns().topics[:, None] == np.arange(26)
    loop = Peer(
        "fastlogit in a loop", lambda: [fl.LogisticRegression().fit(X, y) for y in Y.T]
    )
    return Race(X.shape, partial(fl.fit_many, X, Y, alpha=1), [loop])


def race_prediction(method: str) -> Race:
    X = data.load_embeddings()
    model = fl.LogisticRegression().fit(X, data.load_nouns().topics)
    twin = model.to_sklearn()
    twin.coef_, twin.intercept_ = np.float32(twin.coef_), np.float32(twin.intercept_)
    peer = Peer("scikit-learn", partial(getattr(twin, method), X))
    return Race(X.shape, partial(getattr(model, method), X), [peer])


def race_pixel_lda() -> Race:
    X, y = data.load_fashion()
    peer = discriminant_analysis.LinearDiscriminantAnalysis(solver="lsqr")
    peers = [Peer("scikit-learn lsqr", partial(peer.fit, X, y))]
    return Race(X.shape, partial(fl.LinearDiscriminantAnalysis().fit, X, y), peers)


def race_text_naive_bayes() -> Race:
    X, y = data.load_tfidf(), data.load_nouns().topics
    peers = [Peer("scikit-learn", partial(naive_bayes.MultinomialNB().fit, X, y))]
    model = fl.ExponentialFamilyClassifier("multinomial")
    return Race(X.shape, partial(model.fit, X, y), peers)


JOBS = {
    "Embeddings, 26 classes": lambda: race_ridge(
        data.load_embeddings(), data.load_nouns().topics, 1, 1e-4
    ),
    "Standardised embeddings, 26 classes": race_standardised_embeddings,
    "Fashion-MNIST, 10 classes": lambda: race_ridge(*data.load_fashion(), 1, 1e-5),
    "Tf-idf, 26 classes, C=10": lambda: race_ridge(
        data.load_tfidf(), data.load_nouns().topics, 10, 1e-5
    ),
    "Tf-idf, binary lasso, C=10": race_text_lasso,
    "Tf-idf, 26 labels by fit_many": race_multilabel,
    "Tf-idf, naive Bayes": race_text_naive_bayes,
    "Fashion-MNIST, LDA": race_pixel_lda,
    "Embeddings, predict": partial(race_prediction, "predict"),
    "Embeddings, predict_proba": partial(race_prediction, "predict_proba"),
    "Embeddings, 506 classes": partial(measure_hypernyms, 1),
    "Embeddings, 506 classes, alpha=0.03": partial(measure_hypernyms, 0.03),
    "Embeddings, 10 ridges from 100 to 0.03": measure_ridge_path,
}
