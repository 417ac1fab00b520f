"""Aliasing by QR and separation by linear programming, for a `DualityOracle`.

It shares no code with the package. Only unpenalised terms can be aliased or separated.
"""

import numpy as np
from scipy import linalg, sparse
from scipy.optimize import linprog


class UnpenalizedBasis:
    """A QR factorization of the unpenalised terms that are not `aliased`, in order.

    `retained` and `dropped` are indices of terms, of which 0 is the intercept.
    """

    def __init__(self, oracle, aliased):
        self.oracle = oracle
        is_retained = np.append(oracle.fit_intercept, ~aliased)
        self.retained = np.flatnonzero(is_retained & ~oracle.is_penalized)
        self.dropped = 1 + np.flatnonzero(aliased & ~oracle.is_penalized[1:])
        design = oracle.float_design[:, self.retained].toarray()
        self.Q, self.R = np.linalg.qr(design)

    def compute_relative_residuals(self):
        """Return how far each retained and each dropped term is from the earlier ones.

        A term is regressed on the earlier retained terms. Its relative residual is the
        norm of the residual over that of the uncentred summands that cancel to give it.
        """
        oracle, rank = self.oracle, len(self.retained)
        terms = np.append(self.retained, self.dropped)
        is_earlier = self.retained[:, None] < terms
        dropped_columns = oracle.float_design[:, self.dropped].toarray()
        projection = (self.Q.T @ dropped_columns) * is_earlier[:, rank:]
        residuals = np.append(
            abs(self.R.diagonal()),
            np.linalg.norm(dropped_columns - self.Q @ projection, axis=0),
        )
        nonsingular = self.R + np.diag(1e-100 * (self.R.diagonal() == 0))
        coef = linalg.solve_triangular(
            nonsingular, np.hstack([np.triu(self.R, 1), projection])
        )
        if oracle.fit_intercept:
            coef[0] += oracle.center[terms] - oracle.center[self.retained] @ coef
        squared_norms = oracle.raw_design.power(2).sum(axis=0)
        summands = squared_norms[terms] + squared_norms[self.retained] @ coef**2
        relative = np.nan_to_num(residuals / np.sqrt(summands))
        return relative[:rank], relative[rank:]

    def build_margins(self, theta):
        """Return the constraints of separation, and their fitted means at `theta`.

        A row of the first result maps a direction, in the basis Q, to a margin that it
        must not lower: that of a row's class over another class, or minus the predictor
        of a zero count. The mean is infinite where the margin must stay constant.
        """
        oracle = self.oracle
        mean = oracle.compute_row_terms(theta).mean.astype(float)
        if not oracle.is_classifier:
            return -self.Q, np.where(oracle.y == 0, mean, np.inf)[:, 0]
        rows, classes = np.nonzero(~oracle.y)
        contrasts = (oracle.y[rows] * 1.0 - np.eye(oracle.y.shape[1])[classes])[:, 1:]
        margins = contrasts[:, :, None] * self.Q[rows, None]
        return margins.reshape(len(rows), -1), mean[rows, classes]

    def find_separated_directions(self, theta):
        """Return a basis of the directions along which the likelihood has no maximum.

        `theta` is near the infimum, so only margins with a small mean can be unbounded.
        """
        margins, mean = self.build_margins(theta)
        is_saturated = mean < 1e-4
        if not is_saturated.any():
            return np.zeros((margins.shape[1], 0))
        basis = compute_null_space(margins[~is_saturated], 1e-12)
        candidates = margins[is_saturated] @ basis
        norms = np.linalg.norm(candidates, axis=1)
        candidates = candidates[norms > 1e-11] / norms[norms > 1e-11, None]
        if not candidates.size:
            return basis[:, :0]
        # The fit's own direction usually raises every such margin.
        scores = self.oracle.expand_scores((self.oracle.Z @ theta).astype(float))
        if self.oracle.is_classifier:
            scores = scores[:, 1:] - scores[:, :1]
        direction = (scores.T @ self.Q).ravel() @ basis
        if (candidates @ direction > 1e-9 * np.linalg.norm(direction)).all():
            return basis
        is_bounded = ~find_unbounded_margins(candidates)
        return basis @ compute_null_space(candidates[is_bounded], 1e-12)

    def find_flat_directions(self, theta):
        """Return a basis of the directions that only saturated rows determine."""
        margins, mean = self.build_margins(theta)
        return compute_null_space(margins[mean >= 1e-6], 1e-6)

    def compute_involvement(self, directions):
        """Return, for each term, the fraction of its standard error in `directions`."""
        involvement = np.zeros(len(self.oracle.center))
        if directions.size:
            inverse = linalg.solve_triangular(self.R, np.eye(len(self.R)))
            inverse /= np.linalg.norm(inverse, axis=1, keepdims=True)
            by_class = directions.reshape(-1, len(inverse), directions.shape[1])
            involvement[self.retained] = np.linalg.norm(inverse @ by_class, axis=(0, 2))
        return involvement


def compute_null_space(A, tolerance):
    """Return the right singular vectors of `A` with singular values below `tolerance`.

    `A` has norm about 1, so its Gram matrix can select the candidates.
    """
    values, vectors = np.linalg.eigh(A.T @ A)
    candidates = vectors[:, values < 1e-4]
    padding = np.zeros((candidates.shape[1],) * 2)
    product = np.vstack([A @ candidates, padding])
    _, singular_values, rotation = np.linalg.svd(product, full_matrices=False)
    return candidates @ rotation[singular_values < tolerance].T


def find_unbounded_margins(margins):
    """Return the mask of rows that are positive for some x with `margins @ x >= 0`."""
    row_count, size = margins.shape
    result = linprog(
        np.append(np.zeros(size), -np.ones(row_count)),
        A_ub=sparse.hstack([sparse.csr_array(-margins), sparse.eye_array(row_count)]),
        b_ub=np.zeros(row_count),
        bounds=[(-1e4, 1e4)] * size + [(0, 1)] * row_count,
    )
    assert result.success, f"ORACLE FAILED: {result.message}"
    return result.x[size:] > 0.5
