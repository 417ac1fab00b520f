"""Newton's method in extended precision, for problems with few columns.

It shares no code with the package.
"""

import numpy as np
from scipy.optimize import linprog

LONG = np.longdouble


def compute_row_terms(family, eta, y):
    """Return each row's half deviance, and its gradient and Hessian in `eta`."""
    if family in ("binomial", "multinomial"):
        scores = np.column_stack([0 * eta[:, 0], eta])
        log_p = scores - np.logaddexp.reduce(scores, axis=1, keepdims=True)
        is_observed = y[:, None] == np.arange(scores.shape[1])
        p, complement = np.exp(log_p)[:, 1:], -np.expm1(log_p)[:, 1:]
        hessian = -p[:, :, None] * p[:, None]
        np.einsum("iaa->ia", hessian)[:] = p * complement
        gradient = np.where(is_observed[:, 1:], -complement, p)
        return -log_p[is_observed], gradient, hessian
    eta, y = eta[:, 0], y.astype(LONG)
    if family == "gaussian":
        terms = (y - eta) ** 2 / 2, eta - y, 1 + 0 * eta
    elif family == "poisson":
        mu = np.exp(eta)
        terms = mu - y + y * (np.log(y + (y == 0)) - eta), mu - y, mu
    else:
        ratio = y * np.exp(-eta)
        terms = ratio - 1 - np.log(y) + eta, 1 - ratio, ratio
    return terms[0], terms[1][:, None], terms[2][:, None, None]


def compute_inverse_factor(A):
    """Return the upper triangular T for which `A @ T` is orthonormal, by Gram-Schmidt.

    A column of `A` in the span of the earlier ones gives a column of zeros.
    """
    Q, T = A.copy(), np.eye(A.shape[1], dtype=LONG)
    column_norms = np.sqrt((A**2).sum(axis=0))
    for j in range(A.shape[1]):
        for _ in range(2):
            projection = Q[:, j] @ Q[:, :j]
            Q[:, j] -= Q[:, :j] @ projection
            T[:, j] -= T[:, :j] @ projection
        norm = np.sqrt(Q[:, j] @ Q[:, j])
        is_independent = norm > 1e-18 * column_norms[j]
        Q[:, j], T[:, j] = (v[:, j] / norm if is_independent else 0 for v in (Q, T))
    return T


class NewtonOracle:
    """The objective of `problem` on its rows of positive weight.

    `theta` has a row for each class but the first. `columns` is a mask over the
    intercept and the columns of X.
    """

    def __init__(self, problem):
        row_count = len(problem.y)
        weight = np.ones(row_count) if problem.weight is None else problem.weight
        rows, self.family = weight > 0, problem.family
        self.Z = np.column_stack([np.ones(row_count), problem.X])[rows].astype(LONG)
        self.y, self.weight = problem.y[rows], weight[rows].astype(LONG)
        self.offset = 0 if problem.offset is None else problem.offset[rows, None]
        score_count = 1
        if self.family in ("binomial", "multinomial"):
            self.y = np.unique(self.y, return_inverse=True)[1]
            score_count = self.y.max()
        self.score_count = score_count
        strength = problem.alpha * (np.arange(self.Z.shape[1]) > 0)
        self.l1 = strength * problem.l1_ratio
        self.l2 = strength * (1 - problem.l1_ratio)
        # The ridge on coefficients that sum to zero over classes, in reference coding.
        self.coupling = np.eye(score_count) - (score_count > 1) / (score_count + 1)

    def compute_row_terms(self, theta):
        return compute_row_terms(self.family, self.Z @ theta.T + self.offset, self.y)

    def compute_objective(self, theta):
        ridge = self.l2 * (self.coupling @ theta) / 2
        penalty = (ridge * theta + self.l1 * abs(theta)).sum()
        return self.weight @ self.compute_row_terms(theta)[0] + penalty

    def compute_gradient(self, theta):
        gradient_eta = self.weight[:, None] * self.compute_row_terms(theta)[1]
        return gradient_eta.T @ self.Z + self.l2 * (self.coupling @ theta)

    def compute_hessian_root(self, row_hessians, columns):
        """Return A for which A'A is the Hessian over `columns`."""
        values, vectors = np.linalg.eigh(row_hessians.astype(float))
        roots = vectors * np.sqrt(np.maximum(values, 0))[:, None]
        Z = self.Z[:, columns] * np.sqrt(self.weight)[:, None]
        rows = np.einsum("iab,ij->ibaj", roots, Z)
        ridge = np.kron(
            np.linalg.cholesky(self.coupling).T, np.diag(self.l2[columns] ** 0.5)
        )
        return np.vstack([rows.reshape(self.score_count * len(Z), -1), ridge])

    def find_minimizer(self, theta, columns):
        """Return the minimizer over `columns`, starting from `theta`.

        With L1, each step holds the signs fixed and clips coefficients at zero.
        """
        value = self.compute_objective(theta)
        for _ in range(60):
            gradient = self.compute_gradient(theta)
            signs = np.where(theta, np.sign(theta), -np.sign(gradient))
            violation = (abs(gradient) - self.l1)[0] * columns * (theta[0] == 0)
            free = columns & ((theta[0] != 0) | (self.l1 == 0))
            free[np.argmax(violation)] |= violation.max() > 0
            root = self.compute_hessian_root(self.compute_row_terms(theta)[2], free)
            T, step = compute_inverse_factor(root), 0 * theta
            whitened_gradient = (gradient + self.l1 * signs)[:, free].ravel() @ T
            step[:, free] = -(T @ whitened_gradient).reshape(self.score_count, -1)
            for step_size in 0.5 ** np.arange(40):
                trial = theta + step_size * step
                trial[(self.l1 > 0) & (trial * signs < 0)] = 0
                if (trial_value := self.compute_objective(trial)) <= value:
                    break
            if not trial_value < value * (1 - 1e-14):
                break
            theta, value = trial, trial_value
        return theta

    def is_separated(self, columns):
        """Return whether the likelihood has a direction of recession in `columns`."""
        if self.family in ("gaussian", "gamma"):
            return False
        Q = self.Z[:, columns] @ compute_inverse_factor(self.Z[:, columns])
        Q = (Q / (np.sqrt((Q**2).sum(axis=1, keepdims=True)) + 1e-300)).astype(float)
        if self.family == "poisson":
            margins, equalities = -Q[self.y == 0], Q[self.y > 0]
        else:
            classes = np.eye(self.score_count + 1)[:, 1:]
            contrasts = classes[self.y][:, None] - classes
            margins = np.einsum("ika,ij->ikaj", contrasts, Q)[contrasts.any(axis=2)]
            margins = margins.reshape(len(margins), -1)
            equalities = 0 * margins[:1]
        result = linprog(
            -margins.sum(axis=0),
            A_ub=-margins,
            b_ub=np.zeros(len(margins)),
            A_eq=equalities,
            b_eq=np.zeros(len(equalities)),
            bounds=(-1, 1),
        )
        return result.fun < -1e-5
