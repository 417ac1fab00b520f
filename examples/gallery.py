"""Draw the figures of docs/choosing.md. The data are simulated.

Usage: python examples/gallery.py [output_directory]
"""

import sys
from itertools import product
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

import fastlogit as fl

LDA, QDA = fl.LinearDiscriminantAnalysis, fl.QuadraticDiscriminantAnalysis


def simulate_two_classes(
    *gaussians: tuple, n: int = 150
) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(0)
    X = np.vstack([rng.multivariate_normal(*gaussian, n) for gaussian in gaussians])
    return X, np.repeat(["a", "b"], n)


def create_panels(*titles: str, limit: float = 5) -> list[Axes]:
    figure = Figure((3.5 * len(titles), 3.7), layout="constrained")
    axes = list(figure.subplots(1, len(titles)))
    for ax, title in zip(axes, titles, strict=True):
        ax.set(xlim=(-limit, limit), ylim=(-limit, limit), aspect="equal")
        ax.set_title(title, fontsize="medium")
    return axes


def plot_model(model: object, X: np.ndarray, y: np.ndarray, ax: Axes) -> None:
    fl.plot.decision_boundary(model, X, y, levels=[], ax=ax)
    fl.plot.class_densities(model, X, y, ax=ax)


CORRELATED_COVARIANCE = [[1.5, 1.0], [1.0, 1.1]]


def plot_equal_covariances() -> list[Axes]:
    X, y = simulate_two_classes(
        ([-1.5, 0], CORRELATED_COVARIANCE), ([1.5, 0], CORRELATED_COVARIANCE)
    )
    axes = create_panels(
        "identity: perpendicular to the means", "shared covariance: tilted"
    )
    for ax, shape in zip(axes, ["identity", "full"], strict=True):
        model = LDA(shape).fit(X, y)
        plot_model(model, X, y, ax)
        ax.plot(*model.means_.T, "k:o", markersize=4, zorder=4)
    return axes


def plot_priors() -> list[Axes]:
    X, y = simulate_two_classes(
        ([-1, 0], CORRELATED_COVARIANCE), ([1, 0], CORRELATED_COVARIANCE)
    )
    axes = create_panels(
        "posterior of b, with equal priors", "the prior shifts the line"
    )
    fl.plot.decision_boundary(LDA().fit(X, y), X, y, levels=[0.01, 0.99], ax=axes[0])
    models = {
        f"P(b) = {p}": LDA(priors=[1 - p, p]).fit(X, y) for p in (0.5, 0.02, 0.98)
    }
    fl.plot.compare_boundaries(models, X, y, ax=axes[1])
    return axes


def plot_conics() -> list[Axes]:
    cases = {
        "hyperbola": [([-1, 0], np.diag([2, 0.3])), ([1, 0], np.diag([0.3, 2]))],
        "nearly a parabola": [
            ([-1.5, 0], np.diag([0.6, 3])),
            ([1, 0], np.diag([0.6, 0.3])),
        ],
        "ellipse: beyond b is a again": [
            ([-2, 0], 2 * np.eye(2)),
            ([1, 0], 0.2 * np.eye(2)),
        ],
    }
    axes = create_panels(*cases)
    for ax, gaussians in zip(axes, cases.values(), strict=True):
        X, y = simulate_two_classes(*gaussians)
        model = QDA().fit(X, y)
        plot_model(model, X, y, ax)
    axes[2].plot(4, 0, "kx")
    label = f'called "{model.predict([[4, 0]])[0]}"'
    axes[2].annotate(label, (4, 0), (3.7, 0.5), ha="center", fontsize="small")
    return axes


def plot_wrong_assumption() -> list[Axes]:
    axes = create_panels(
        "Gaussian classes: they agree", "a second cluster of b: they differ", limit=9
    )
    X, y = simulate_two_classes(([-3, 1], np.eye(2)), ([0, 1], np.eye(2)))
    for ax in axes:
        models = {"LDA": LDA(), "logistic": fl.LogisticRegression(alpha=0)}
        fitted = {name: model.fit(X, y) for name, model in models.items()}
        fl.plot.compare_boundaries(fitted, X, y, ax=ax)
        X = X.copy()
        X[-50:] += [7, -7]
    return axes


def plot_curved_boundaries() -> list[Axes]:
    X = np.random.default_rng(0).uniform(-2, 2, (300, 2))
    labels = {"ring": np.hypot(*X.T) < 1.3, "XOR": X[:, 0] * X[:, 1] > 0}
    models = {
        "quadratic basis": fl.LogisticRegression(basis=fl.Polynomial(2)),
        "RBF kernel": fl.KernelLogisticRegression(alpha=0.1),
    }
    axes = create_panels(*(f"{a}: {b}" for a in labels for b in models), limit=2)
    for ax, (y, model) in zip(
        axes, product(labels.values(), models.values()), strict=True
    ):
        fl.plot.decision_boundary(model.fit(X, y), X, y, levels=[], ax=ax)
    return axes


def plot_stochastic_steps() -> list[Axes]:
    X, y = simulate_two_classes(
        ([-1, 0], CORRELATED_COVARIANCE), ([1, 0], CORRELATED_COVARIANCE)
    )
    ax = Figure((6, 4.5), layout="constrained").subplots()
    sgd_options = {
        "one row at a time": {"learning_rate": 0.1, "max_epochs": 3},
        "all the rows at once": {"learning_rate": 0.004, "batch_size": None},
        "automatic": {},
    }
    for name, options in sgd_options.items():
        tol = None if "max_epochs" in options else 1e-3
        model = fl.OnlineLogisticRegression(record=True, tol=tol, **options).fit(X, y)
        fl.plot.trajectory(model, X, y, label=name, ax=ax)
    return [ax]


def plot_outlier() -> list[Axes]:
    figure = Figure((8, 3.4), layout="constrained")
    x = np.linspace(0, 6, 20)
    y, grid = 1.0 * (x + np.cos(9 * x) > 3), np.linspace(-1, 26, 300)[:, None]
    families = {
        "LMS: the threshold moves": "gaussian",
        "logistic: it stays": "binomial",
    }
    for ax, (title, family) in zip(
        figure.subplots(1, 2), families.items(), strict=True
    ):
        for name, extra in ("without", []), ("with the far rows", [23, 24, 25]):
            X, labels = np.append(x, extra)[:, None], np.append(y, np.ones(len(extra)))
            mean = fl.OnlineGLM(family).fit(X, labels).predict(grid)
            (line,) = ax.plot(grid, mean, label=name)
            ax.axvline(grid[np.argmax(mean > 0.5), 0], color=line.get_color(), ls=":")
        ax.plot(X, labels, "k.")
        ax.set(ylim=(-0.2, 1.3), xlabel="x", title=title)
    ax.legend(loc="lower right")
    return [ax]


if __name__ == "__main__":
    default = Path(__file__).parents[1] / "docs" / "images"
    output_directory = Path(sys.argv[1]) if len(sys.argv) > 1 else default
    for plot_figure in (
        plot_equal_covariances,
        plot_priors,
        plot_conics,
        plot_wrong_assumption,
        plot_curved_boundaries,
        plot_stochastic_steps,
        plot_outlier,
    ):
        name = plot_figure.__name__.removeprefix("plot_").replace("_", "-")
        plot_figure()[0].figure.savefig(output_directory / f"{name}.png", dpi=90)
