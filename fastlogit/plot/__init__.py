"""Plots of fitted models, with matplotlib (the extra ``plot``).

Each function draws on ``ax``, or on a new figure, and returns the axes.
"""

from .boundaries import class_densities, compare_boundaries, decision_boundary
from .inference import calibration, coefficients
from .paths import cv_curve, path
from .trajectory import trajectory

__all__ = [
    "calibration",
    "class_densities",
    "coefficients",
    "compare_boundaries",
    "cv_curve",
    "decision_boundary",
    "path",
    "trajectory",
]
