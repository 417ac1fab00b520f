"""Exact probabilistic linear classification at memory speed."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from . import distributions, kernels
    from . import plot as plot
    from .config import get_include, show_config
    from .design.basis import Polynomial
    from .design.user_basis import Basis
    from .estimators.cross_validated import GLMCV, LogisticRegressionCV
    from .estimators.discriminant import (
        LinearDiscriminantAnalysis,
        QuadraticDiscriminantAnalysis,
    )
    from .estimators.exponential import ExponentialFamilyClassifier
    from .estimators.glm import GLM
    from .estimators.kernel import KernelLogisticRegression
    from .estimators.likelihood_ratio import likelihood_ratio_test
    from .estimators.logistic import LogisticRegression
    from .estimators.offset_scorer import OffsetScorer
    from .estimators.online import OnlineGLM, OnlineLogisticRegression
    from .exceptions import BoundaryWarning, CollinearityWarning, SeparationWarning
    from .families.custom import Family
    from .glm.fit_glm import fit_glm
    from .glm.fitting import FitResult
    from .glm.many import ManyResult, fit_many
    from .glm.path import PathResult, regularization_path
    from .glm.scan import ScanResult, scan
    from .sources.parquet import Parquet
    from .storage.archive import load, save

__version__ = "0.1.0"
__all__ = [
    "GLM",
    "GLMCV",
    "Basis",
    "BoundaryWarning",
    "CollinearityWarning",
    "ExponentialFamilyClassifier",
    "Family",
    "FitResult",
    "KernelLogisticRegression",
    "LinearDiscriminantAnalysis",
    "LogisticRegression",
    "LogisticRegressionCV",
    "ManyResult",
    "OffsetScorer",
    "OnlineGLM",
    "OnlineLogisticRegression",
    "Parquet",
    "PathResult",
    "Polynomial",
    "QuadraticDiscriminantAnalysis",
    "ScanResult",
    "SeparationWarning",
    "distributions",
    "fit_glm",
    "fit_many",
    "get_include",
    "kernels",
    "likelihood_ratio_test",
    "load",
    "regularization_path",
    "save",
    "scan",
    "show_config",
]

# Names load on first use, so that only the estimators pay for importing scikit-learn.
_HOMES = {
    "BoundaryWarning": "exceptions",
    "CollinearityWarning": "exceptions",
    "ExponentialFamilyClassifier": "estimators.exponential",
    "FitResult": "glm.fitting",
    "GLM": "estimators.glm",
    "likelihood_ratio_test": "estimators.likelihood_ratio",
    "LinearDiscriminantAnalysis": "estimators.discriminant",
    "LogisticRegression": "estimators.logistic",
    "Polynomial": "design.basis",
    "QuadraticDiscriminantAnalysis": "estimators.discriminant",
    "SeparationWarning": "exceptions",
    "fit_glm": "glm.fit_glm",
    "PathResult": "glm.path",
    "regularization_path": "glm.path",
    "GLMCV": "estimators.cross_validated",
    "LogisticRegressionCV": "estimators.cross_validated",
    "Basis": "design.user_basis",
    "Family": "families.custom",
    "KernelLogisticRegression": "estimators.kernel",
    "OffsetScorer": "estimators.offset_scorer",
    "OnlineGLM": "estimators.online",
    "OnlineLogisticRegression": "estimators.online",
    "get_include": "config",
    "fit_many": "glm.many",
    "ManyResult": "glm.many",
    "scan": "glm.scan",
    "ScanResult": "glm.scan",
    "Parquet": "sources.parquet",
    "save": "storage.archive",
    "load": "storage.archive",
    "show_config": "config",
}


def __getattr__(name: str) -> Any:
    if name not in __all__ and name not in (
        "jit",
        "plot",
    ):  # `import *` leaves these out
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    module = import_module(f"{__name__}.{_HOMES.get(name, name)}")
    globals()[name] = getattr(module, name) if name in _HOMES else module
    return globals()[name]


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
