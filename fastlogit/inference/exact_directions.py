"""Find the directions of the parameters in which a sandwich sees no residual.

A term that only one row or one cluster has fits that unit exactly, whatever y is. The
meat is then singular, and omits the variance that the unit contributes to a contrast.
"""

from functools import partial

import numpy as np

from ..datasets.dataset import Dataset
from ..datasets.influence import RowDerivatives
from ..datasets.training_data import TrainingData
from ..matrices import Array
from .sandwich import sum_cell_scores

MAX_SIMULATIONS = 20
MIN_RELATIVE_EIGENVALUE = 1e-12  # of a simulated meat; a smaller one is rounding


def find_null_space(meat: Array, threshold: float) -> Array:
    """Return the eigenvectors of ``meat`` whose eigenvalue is at most ``threshold``."""
    eigenvalues, eigenvectors = np.linalg.eigh(meat)
    return eigenvectors[:, eigenvalues <= threshold]


def find_single_cluster_directions(
    training_data: TrainingData, data: Dataset, theta: Array, inverse_root: Array
) -> Array | None:
    """Return the whitened directions in which no cluster has a score for any y.

    With few clusters a meat is singular by chance too. So this adds up the meats of
    simulated residuals until their rank stops growing, or returns None if it does not.
    """
    sum_scores = partial(sum_cell_scores, training_data, data, theta)
    meat, n_directions = np.zeros_like(inverse_root), -1
    for seed in range(MAX_SIMULATIONS):
        noise = sum_scores(partial(_draw_residuals, seed)).sums
        step = inverse_root @ (noise.sum(axis=0) @ inverse_root)
        scores = (noise - sum_scores(partial(_apply_step, step)).sums) @ inverse_root
        meat += scores.T @ scores
        scale = np.square(noise @ inverse_root).sum()
        directions = find_null_space(meat, MIN_RELATIVE_EIGENVALUE * scale)
        if directions.shape[1] in (0, n_directions):
            return directions
        n_directions = directions.shape[1]
    return None


def _draw_residuals(seed: int, terms: RowDerivatives) -> Array:
    """Return the gradients in eta of random working residuals."""
    rng = np.random.default_rng([seed, terms.rows.start])
    noise = rng.normal(size=terms.gradient_eta.shape)
    return np.einsum("iab,ib->ia", terms.compute_row_hessians(), noise)


def _apply_step(step: Array, terms: RowDerivatives) -> Array:
    """Return the change in the gradients in eta from a ``step`` in the parameters."""
    rows = step.reshape(-1, 1 + terms.data.d)
    eta = np.einsum("ij,aj->ia", terms.build_design_rows(), rows)
    return np.einsum("iab,ib->ia", terms.compute_row_hessians(), eta)
