"""Bounds on the minimum of a GLM's objective, in extended precision.

It shares no code with the package. The objective is

    P(theta) = sum_i w_i loss_i(eta_i) + sum_j h_j(theta_j),    eta = Z theta + offset,

with h_j(b) = l1_j |b| + l2_j b^2 / 2. For any dual point s, with v = -Z'(w s), Fenchel
duality gives P(theta) - min P <= gap, where * marks a convex conjugate and

    gap = sum_i w_i (loss_i(eta_i) + loss_i*(s_i) - s_i eta_i)
        + sum_j (h_j(theta_j) + h_j*(v_j) - v_j theta_j).

An active-set Newton method proposes theta and s. Its float64 factors affect only how
tight the bounds are: the objective and the gap are evaluated in `np.longdouble`.
"""

from typing import NamedTuple

import numpy as np
from scipy import linalg, sparse
from scipy.linalg import lapack

LONG = np.longdouble
# Z'(w s) is known to this fraction of the sum of its terms' magnitudes.
SUMMATION_ERROR = 200 * np.finfo(LONG).eps
# On the diagonal of a factor with unit columns, so that a singular one can be solved.
DAMPING = 1e-14
MIN_CHOLESKY_RCOND = 1e-5
MAX_ITERATIONS = 60


class RowDerivatives(NamedTuple):
    """Each row's half deviance and its derivatives in eta.

    `mean` holds the class probabilities, the Poisson mean, y / mu for the gamma, or
    ones for the Gaussian. `gradient` has the same shape.
    """

    loss: np.ndarray
    gradient: np.ndarray
    mean: np.ndarray
    log_mean: np.ndarray


class Bounds(NamedTuple):
    """`lower <= min P <= upper`, where `upper` is the objective at `theta`."""

    lower: float
    upper: float
    theta: np.ndarray
    predicted_decrease: float


def build_design(problem, rows):
    """Return the sparse design of `problem` on `rows`, and its penalty strengths.

    The first term is the intercept. Factors are coded as docs/input.md specifies.
    """
    column_count = problem.X.shape[1]
    strength = np.full(column_count + len(problem.factors), float(problem.alpha))
    if problem.penalty_factor is not None:
        strength *= problem.penalty_factor
    blocks = [np.ones((rows.sum(), 1)), problem.X[rows].astype(float)]
    strengths = [[0], strength[:column_count]]
    has_constant = problem.fit_intercept
    for codes, value in zip(problem.factors, strength[column_count:], strict=True):
        levels, indices = np.unique(codes[rows], return_inverse=True)
        first_level = int(has_constant and not value)
        has_constant = has_constant or not value
        blocks.append(sparse.eye_array(len(levels)).tocsr()[indices][:, first_level:])
        strengths.append(np.full(len(levels) - first_level, value))
    design = sparse.hstack([sparse.csc_array(block) for block in blocks], format="csc")
    return design, np.concatenate(strengths)


class DualityOracle:
    """The objective of `problem` on its rows of positive weight.

    `theta` has a row for each term, and a column for each class of a multinomial, or
    else one. `Z` is centred on the medians `center` if there is an intercept.
    """

    def __init__(self, problem):
        weight = np.ones(len(problem.y)) if problem.weight is None else problem.weight
        rows, self.family = weight > 0, problem.family
        self.fit_intercept = problem.fit_intercept
        self.weight = weight[rows].astype(LONG)
        self.y = problem.y[rows, None].astype(LONG)
        self.offset = 0 if problem.offset is None else problem.offset[rows, None]
        self.is_classifier = self.family in ("binomial", "multinomial")
        self.score_count = 1
        if self.is_classifier:
            self.y = self.y == np.unique(self.y)
            self.score_count = self.y.shape[1] if self.y.shape[1] > 2 else 1

        self.raw_design, strength = build_design(problem, rows)
        self.is_penalized = strength > 0
        strength = np.tile(strength[:, None], self.score_count).astype(LONG)
        self.l1 = strength * problem.l1_ratio
        self.l2 = strength * (1 - problem.l1_ratio)
        self.center = np.zeros(len(strength))
        if self.fit_intercept:
            medians = np.quantile(problem.X[rows], 0.5, axis=0, method="lower")
            self.center[1 : 1 + len(medians)] = medians
        shift = self.raw_design[:, [0]] @ sparse.csc_array(self.center[None])
        self.Z = (self.raw_design.astype(LONG) - shift.astype(LONG)).tocsc()
        self.float_design = self.Z.astype(float)
        self.abs_design = abs(self.float_design)

    def convert_parameters(self, intercept, coef):
        """Return `theta` for a model's `intercept_` and `coef_`."""
        theta = np.vstack([np.ravel(intercept), np.atleast_2d(coef).T]).astype(LONG)
        if self.score_count > 1:  # the loss depends on differences between classes only
            theta[~self.is_penalized] -= theta[~self.is_penalized, :1]
        theta[0] += self.center @ theta
        return theta

    def get_variable_mask(self, aliased):
        """Return which entries of `theta` vary: all but unpenalised `aliased` ones."""
        is_variable = np.append(self.fit_intercept, ~aliased) | self.is_penalized
        mask = np.tile(is_variable[:, None], self.score_count)
        if self.score_count > 1:
            mask[~self.is_penalized, 0] = False
        return mask

    def expand_scores(self, eta):
        """Return `eta` with the first class's score of 0 added if there are two."""
        if self.is_classifier and self.score_count == 1:
            return np.column_stack([0 * eta, eta])
        return eta

    def balance_classes(self, gradient):
        """Return `gradient` with the observed class's entry set for a row sum of 0."""
        others = np.where(self.y, 0, gradient)
        return others - self.y * others.sum(axis=1, keepdims=True)

    def compute_row_terms(self, theta):
        eta, y = self.expand_scores(self.Z @ theta + self.offset), self.y
        if self.is_classifier:
            eta = eta - eta.max(axis=1, keepdims=True)
            log_p = eta - np.logaddexp.reduce(eta, axis=1, keepdims=True)
            p = np.exp(log_p)
            return RowDerivatives(-log_p[y], self.balance_classes(p), p, log_p)
        if self.family == "gaussian":
            return RowDerivatives((eta - y)[:, 0] ** 2 / 2, eta - y, 1 + 0 * y, 0 * y)
        if self.family == "poisson":
            mu = np.exp(eta)
            loss = mu - y + y * (np.log(y + (y == 0)) - eta)
            return RowDerivatives(loss[:, 0], mu - y, mu, eta)
        log_ratio = np.log(y) - eta
        ratio = np.exp(log_ratio)
        return RowDerivatives(
            (ratio - 1 - log_ratio)[:, 0], 1 - ratio, ratio, log_ratio
        )

    def compute_penalty(self, theta):
        return self.l1 * abs(theta) + self.l2 * theta**2 / 2

    def compute_objective(self, theta):
        loss = self.weight @ self.compute_row_terms(theta).loss
        return loss + self.compute_penalty(theta).sum()

    def multiply_transpose(self, s):
        """Return Z'(w s), in the shape of `theta`."""
        return self.Z.T @ (self.weight[:, None] * s[:, -self.score_count :])

    def compute_gradient_change(self, terms, step):
        """Return the first-order change of `terms.gradient` for `step` in theta."""
        change = self.expand_scores(self.Z @ step)
        if not self.is_classifier:
            return terms.mean * change
        differences = change[:, :, None] - change[:, None]
        return terms.mean * (differences * terms.mean[:, None]).sum(axis=2)

    def compute_row_roots(self, terms):
        """Return B, of shape (n, any, scores), with B_i'B_i the Hessian in eta_i."""
        if not self.is_classifier:
            return np.sqrt(terms.mean)[:, :, None]
        if self.score_count == 1:
            return np.sqrt(terms.mean.prod(axis=1))[:, None, None]
        roots = np.repeat(-terms.mean[:, None], self.score_count, axis=1)
        np.einsum("iaa->ia", roots)[:] = -np.expm1(terms.log_mean)
        return np.sqrt(terms.mean)[:, :, None] * roots

    def compute_hessian_weights(self, terms):
        """Return the diagonal of each row's Hessian in eta."""
        return (self.compute_row_roots(terms) ** 2).sum(axis=1)

    def factorize_hessian(self, terms, indices, force_qr=False):
        """Return R and `scale` with R'R = H / outer(scale, scale) over flat `indices`.

        R is from Cholesky where that is accurate, and otherwise from Householder QR.
        """
        columns, scores = np.divmod(indices, self.score_count)
        roots = self.compute_row_roots(terms) * np.sqrt(self.weight)[:, None, None]
        roots, l2 = roots.astype(float), self.l2.flat[indices].astype(float)
        Z = self.float_design[:, columns]
        entry_counts = np.diff(Z.indptr)
        entry_roots = roots[Z.indices, :, np.repeat(scores, entry_counts)]
        scale = np.sqrt(
            l2
            + np.bincount(
                np.repeat(np.arange(len(indices)), entry_counts),
                Z.data**2 * np.maximum((entry_roots**2).sum(axis=1), 1e-60),
                len(indices),
            )
        )
        scale[scale == 0] = 1
        values = Z.data / np.repeat(scale, entry_counts)
        blocks = [
            sparse.csc_array((values * root, Z.indices, Z.indptr), Z.shape)
            for root in entry_roots.T
        ]
        diagonal = l2 / scale**2 + DAMPING**2
        if not force_qr:
            if Z.nnz > 0.05 * np.prod(Z.shape):
                gram = sum(A.T @ A for A in (block.toarray() for block in blocks))
            else:
                gram = sum(block.T @ block for block in blocks).toarray()
            np.einsum("jj->j", gram)[:] += diagonal
            R, info = lapack.dpotrf(gram, overwrite_a=True)
            if not info and lapack.dpocon(R, 1.0)[0] > MIN_CHOLESKY_RCOND**2:
                return R, scale
        R = np.diag(np.sqrt(diagonal)).T
        for block in blocks:
            R = lapack.dtpqrt(0, min(32, len(R)), R, block.toarray(), 1, 1)[0]
        return R, scale

    def estimate_summation_error(self, terms):
        """Return a bound on the rounding error of Z'(w s) for s near the gradient."""
        magnitude = abs(terms.gradient[:, -self.score_count :])
        if self.family == "gaussian":
            magnitude = magnitude + magnitude.mean()
        else:
            magnitude = magnitude + self.compute_hessian_weights(terms)
        weighted = (self.weight[:, None] * magnitude).astype(float)
        return SUMMATION_ERROR * (self.abs_design.T @ weighted)

    def compute_newton_step(self, theta, terms, is_variable):
        """Return a Newton step from `theta` that keeps signs, and its dual point.

        The dual point is the gradient in eta, linearised along the step, so it meets
        the optimality conditions on the support to the accuracy of the linear solve.
        """
        gradient = self.multiply_transpose(terms.gradient) + self.l2 * theta
        signs = np.where(theta, np.sign(theta), -np.sign(gradient)) * (self.l1 > 0)
        in_support = is_variable & ((theta != 0) | (self.l1 == 0))
        error = self.estimate_summation_error(terms)
        violation = (abs(gradient) - error) / self.l1
        violation = np.where(is_variable & ~in_support, violation, 0).ravel()
        entering = np.argsort(-violation)[: min((violation > 1 + 1e-11).sum(), 100)]
        # Entries that may reach zero go last, where they are cheap to delete from R.
        support = np.flatnonzero(in_support)
        priority = np.where(signs, abs(theta), np.inf).flat[support]
        indices = np.append(support[np.argsort(-priority, kind="stable")], entering)
        step = np.zeros_like(theta)
        if not len(indices):
            return step, terms.gradient
        R, scale = self.factorize_hessian(terms, indices)

        def solve(residual):
            scaled = (residual.flat[indices] / scale).astype(float)
            return -linalg.cho_solve((R, False), scaled, check_finite=False) / scale

        residual = gradient + self.l1 * signs
        while len(indices):
            direction, position = solve(residual), (theta + step).flat[indices]
            is_shrinking = direction * signs.flat[indices] < 0
            limits = np.where(is_shrinking, abs(position / direction), np.inf)
            step_size = min(limits.min(), 1)
            step.flat[indices] += step_size * direction
            if step_size == 1:
                break
            is_kept = limits > step_size
            step.flat[indices[~is_kept]] = -theta.flat[indices[~is_kept]]
            R = delete_columns(R, is_kept)
            indices, scale = indices[is_kept], scale[is_kept]
            residual = residual * (1 - step_size)

        dual_point = terms.gradient + self.compute_gradient_change(terms, step)
        for refinement in range(7):
            subgradient = self.l1 * signs + self.l2 * (theta + step)
            residual = self.multiply_transpose(dual_point) + subgradient
            if (abs(residual) <= error / 4).flat[indices].all():
                break
            if refinement == 4:
                # Nearly singular directions amplify the rounding error of the residual.
                # They are solved by now, so the remaining corrections damp them.
                R = lapack.dtpqrt(0, min(32, len(R)), R, 1e-7 * np.eye(len(R)))[0]
            correction = np.zeros_like(theta)
            correction.flat[indices] = solve(residual)
            if (signs * (theta + step + correction) < 0).flat[indices].any():
                break
            step += correction
            dual_point = dual_point + self.compute_gradient_change(terms, correction)
        return step, dual_point

    def compute_gap(self, theta, terms, s, is_variable):
        """Return the duality gap between `theta` and `s`, once `s` is made feasible."""
        if self.is_classifier:
            s = self.balance_classes(np.maximum(s, 0))
        elif self.family != "gaussian":
            s = np.maximum(s, -self.y) if self.family == "poisson" else np.minimum(s, 1)
        v = -self.multiply_transpose(s) * is_variable

        # Within its rounding error, v is moved to the subdifferential of the penalty.
        # The gap is charged the first-order effect of that change on the minimum.
        error = self.estimate_summation_error(terms)
        target = np.where(theta, self.l1 * np.sign(theta), v.clip(-self.l1, self.l1))
        moved = np.clip(target + self.l2 * theta, v - error, v + error)
        rounding, v = abs((moved - v) * theta).sum(), moved

        # Without a ridge, h* is finite only for |v| <= l1.
        is_infeasible = (self.l2 == 0) & (abs(v) > self.l1)
        shrinkage = (self.l1 / abs(v))[is_infeasible].min(initial=1)
        s, v = shrinkage * s, shrinkage * v
        conjugate = np.maximum(abs(v) - self.l1, 0) ** 2 / (2 * self.l2)
        conjugate[self.l2 == 0] = 0
        penalty_gap = self.compute_penalty(theta) + conjugate - v * theta

        if self.family == "gaussian":
            row_gap = (s - terms.gradient) ** 2 / 2
        else:  # the generalised Kullback-Leibler divergence between the two means
            mean = 1 - s if self.family == "gamma" else self.y + s
            if mean.min() < -SUMMATION_ERROR:
                return np.inf
            row_gap = np.where(mean > 0, mean * (np.log(mean) - terms.log_mean), 0)
            row_gap += terms.mean - mean
        return self.weight @ row_gap.sum(axis=1) + penalty_gap.sum() + rounding

    def iterate_bounds(self, theta, is_variable):
        """Yield ever tighter `Bounds`, by Newton steps from `theta`."""
        lower, upper = 0, self.compute_objective(theta)
        for _ in range(MAX_ITERATIONS):
            terms = self.compute_row_terms(theta)
            step, dual_point = self.compute_newton_step(theta, terms, is_variable)
            gap = self.compute_gap(theta, terms, dual_point, is_variable)
            lower = np.fmax(lower, upper - gap)
            decrease = self.compute_penalty(theta) - self.compute_penalty(theta + step)
            decrease -= step * self.multiply_transpose(terms.gradient + dual_point) / 2
            yield Bounds(lower, upper, theta, decrease.sum())
            # Steps too small to lower the objective still improve the dual point.
            for step_size in 0.25 ** np.arange(60):
                value = self.compute_objective(theta + step_size * step)
                if value <= upper * (1 + 1e-12):
                    theta, upper = theta + step_size * step, value
                    break
            else:
                return

    def compute_rounding_allowance(self, theta):
        """Return the excess objective that rounding `theta` to float64 accounts for."""
        terms, raw_theta = self.compute_row_terms(theta), theta.copy()
        raw_theta[0] -= self.center @ theta
        magnitude = abs(self.raw_design) @ abs(raw_theta).astype(float)
        squared_error = self.compute_hessian_weights(terms) * (2e-15 * magnitude) ** 2
        # The oracle's own evaluation of the objective has rounding error too.
        first_order = terms.gradient[:, -self.score_count :] * magnitude
        noise = (self.weight**2 @ first_order**2).sum() ** 0.5
        noise += self.weight.sum() * (self.family != "gaussian")
        return (self.weight @ squared_error).sum() + 10 * np.finfo(LONG).eps * noise


def delete_columns(R, is_kept):
    """Return the triangular factor of the columns `is_kept` of the triangular `R`."""
    first, R = np.argmin(is_kept), R[:, is_kept]
    size = R.shape[1]
    if first < size:
        R[first:size, first:] = np.linalg.qr(R[first:, first:], mode="r")
    return np.asfortranarray(R[:size])
