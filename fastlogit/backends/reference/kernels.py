"""The kernels as textbook formulas, one row at a time.

Numba compiles this source too, so it keeps to loops over float64 arrays. ``data`` is
the tuple ``(family, X, centre, y, weight, offset)``. ``theta`` has a row of (intercept,
coefficients) per output, and acts on the design row ``x = [1, X[i] - centre]``.
`protocol` specifies the results.
"""

from math import exp, isfinite, log1p
from typing import TypeAlias

import numpy as np

from ...matrices import Array
from ..codes import (
    CLASS_INDEX,
    DIAGONAL,
    EXPONENTIAL,
    GAMMA_INVERSE,
    MAX_EXPONENT,
    MULTINOMIAL,
    PER_CLASS,
    PROBABILITY,
    SCORE,
)
from .formulas import bound_log_weight_derivative, evaluate_family

Data: TypeAlias = tuple[int, Array, Array, Array, Array, Array]
#: Each row's (gradient_eta, hessian_weights, probabilities). The last two have a column
#: per class for the multinomial; other families leave the probabilities at 0.
RowTerms: TypeAlias = tuple[Array, Array, Array]


def compute_dot(a: Array, b: Array) -> float:
    """Return the dot product of the vectors ``a`` and ``b``."""
    total = 0.0
    for j in range(len(a)):
        total += a[j] * b[j]
    return total


def add_multiple(target: Array, multiplier: float, x: Array) -> None:
    """Compute ``target += multiplier * x``."""
    for j in range(len(target)):
        target[j] += multiplier * x[j]


def add_outer_product(matrix: Array, multiplier: float, x: Array) -> None:
    """Add ``multiplier * x x'`` to the lower triangle of ``matrix``."""
    for j in range(len(x)):
        add_multiple(matrix[j, : j + 1], multiplier * x[j], x)


def symmetrise(matrix: Array) -> None:
    """Copy the lower triangle of ``matrix`` to its upper triangle."""
    for j in range(len(matrix)):
        matrix[:j, j] = matrix[j, :j]


def apply_log_softmax(scores: Array) -> None:
    """Replace ``scores`` by the logarithm of their softmax."""
    argmax = np.argmax(scores)
    scores -= scores[argmax]
    others = 0.0
    for k in range(len(scores)):
        others += exp(scores[k]) if k != argmax else 0.0
    scores -= log1p(others)


def load_row(X: Array, centre: Array, i: int, x: Array) -> None:
    """Set ``x[1:] = X[i] - centre``."""
    for j in range(len(centre)):
        x[1 + j] = X[i, j] - centre[j]


def allocate_row_terms(data: Data, theta: Array) -> RowTerms:
    """Return zeroed `RowTerms` for the rows of ``data``."""
    n, K = len(data[1]), len(theta)
    n_weights = K + (data[0] == MULTINOMIAL)
    return np.zeros((n, K)), np.zeros((n, n_weights)), np.zeros((n, n_weights))


def evaluate_row(data: Data, theta: Array, i: int, x: Array, terms: RowTerms) -> float:
    """Set ``x`` and row ``i`` of ``terms``, and return that row's weighted loss."""
    family, X, centre, y, weight, offset = data
    gradient_eta, hessian_weights, p = terms
    load_row(X, centre, i, x)
    w = weight[i]
    if w == 0:
        return 0.0
    if family != MULTINOMIAL:
        eta = compute_dot(x, theta[0]) + offset[i, 0]
        loss, first, second = evaluate_family(family, eta, y[i])
        gradient_eta[i, 0], hessian_weights[i, 0] = w * first, w * second
        return w * loss

    for k in range(len(theta)):  # class 0 has the score 0
        p[i, 1 + k] = compute_dot(x, theta[k]) + offset[i, k]
    apply_log_softmax(p[i])
    loss = -p[i, int(y[i])]
    for k in range(1 + len(theta)):
        one_minus_p, p[i, k] = -np.expm1(p[i, k]), exp(p[i, k])
        hessian_weights[i, k] = w * p[i, k] * one_minus_p
        if k > 0:
            gradient_eta[i, k - 1] = w * (-one_minus_p if k == y[i] else p[i, k])
    return w * loss


def compute_derivatives(data: Data, theta: Array) -> tuple[float, Array, RowTerms]:
    """Return the loss at ``theta``, its gradient, and each row's terms."""
    x, terms = np.ones(theta.shape[1]), allocate_row_terms(data, theta)
    loss, gradient, gradient_eta = 0.0, np.zeros(theta.shape), terms[0]
    for i in range(len(gradient_eta)):
        loss += evaluate_row(data, theta, i, x, terms)
        for k in range(len(theta)):
            add_multiple(gradient[k], gradient_eta[i, k], x)
    return loss, gradient, terms


def compute_gram(X: Array, centre: Array, weight: Array) -> Array:
    """Return the sum of ``weight[i] * x x'`` over the rows i of ``X``."""
    x = np.ones(1 + len(centre))
    gram = np.zeros((len(x), len(x)))
    for i in range(len(X)):
        load_row(X, centre, i, x)
        add_outer_product(gram, weight[i], x)
    symmetrise(gram)
    return gram


def compute_hessian_diagonal(data: Data, theta: Array) -> Array:
    """Return the sums of w x and of w x^2, for each Hessian weight w at ``theta``."""
    x, terms = np.ones(theta.shape[1]), allocate_row_terms(data, theta)
    hessian_weights = terms[1]
    result = np.zeros((2, hessian_weights.shape[1], len(x)))
    for i in range(len(hessian_weights)):
        evaluate_row(data, theta, i, x, terms)
        for k in range(hessian_weights.shape[1]):
            for j in range(len(x)):
                result[0, k, j] += hessian_weights[i, k] * x[j]
                result[1, k, j] += hessian_weights[i, k] * x[j] ** 2
    return result


def multiply_hessian(data: Data, theta: Array, vector: Array) -> Array:
    """Return the Hessian of the loss at ``theta`` times ``vector``."""
    family, weight = data[0], data[4]
    x, terms = np.ones(theta.shape[1]), allocate_row_terms(data, theta)
    _, hessian_weights, p = terms
    result, change = np.zeros(theta.shape), np.zeros(len(theta))
    for i in range(len(weight)):
        evaluate_row(data, theta, i, x, terms)
        for k in range(len(theta)):
            change[k] = compute_dot(x, vector[k]) if weight[i] > 0 else 0.0
        if family != MULTINOMIAL:
            add_multiple(result[0], hessian_weights[i, 0] * change[0], x)
            continue
        mean = compute_dot(change, p[i, 1:])
        change -= mean
        mean = compute_dot(change, p[i, 1:]) - p[i, 0] * mean  # its rounding error
        for k in range(len(theta)):
            add_multiple(result[k], weight[i] * p[i, 1 + k] * (change[k] - mean), x)
    return result


def compute_max_eta_change(data: Data, theta: Array, step: Array) -> float:
    """Return the maximum scaled change in eta that ``step`` makes from ``theta``."""
    family, weight, offset = data[0], data[4], data[5]
    x, terms = np.ones(theta.shape[1]), allocate_row_terms(data, theta)
    hessian_weights, eta, maximum = terms[1], np.zeros(len(theta)), 0.0
    for i in range(len(weight)):
        if not weight[i] > 0:
            continue
        evaluate_row(data, theta, i, x, terms)
        eta_scale = 0.0 if family == GAMMA_INVERSE else 700.0
        for k in range(len(theta)):
            eta[k] = compute_dot(x, theta[k]) + offset[i, k]
            eta_scale = max(eta_scale, abs(eta[k]))
        for k in range(len(theta)):
            change = abs(compute_dot(x, step[k]))
            if hessian_weights[i, k - len(theta)] > 0 and family != GAMMA_INVERSE:
                change *= bound_log_weight_derivative(family, eta[k])
            else:
                change /= eta_scale
            maximum = max(maximum, change)
    return maximum


def write_prediction(scores: Array, kind: int, out: Array) -> bool:
    """Write one row's prediction of the given ``kind``; return whether it is valid.

    Where ``out`` has one value for two classes, the first of ``scores`` is omitted.
    """
    for score in scores:
        if not isfinite(score):
            return False
    if kind == CLASS_INDEX:
        out[0] = np.argmax(scores)
    elif kind == EXPONENTIAL:
        if scores.max() > MAX_EXPONENT:
            return False
        out[:] = np.exp(scores[len(scores) - len(out) :])
    elif kind == SCORE:
        out[:] = scores[len(scores) - len(out) :]
    else:
        apply_log_softmax(scores)
        for k in range(len(scores)):
            out[k] = exp(scores[k]) if kind == PROBABILITY else scores[k]
    return True


def predict(
    X: Array, coef: Array, intercept: Array, offset: Array, kind: int, out: Array
) -> bool:
    """Write predictions for the scores ``intercept + X coef' + offset`` to ``out``."""
    scores = np.zeros(max(len(coef), 2))
    for i in range(len(X)):
        scores[0] = 0.0  # two classes have one score, relative to the first class
        for k in range(len(coef)):
            eta = intercept[k] + compute_dot(X[i], coef[k]) + offset[i, k]
            scores[k - len(coef)] = eta
        if not write_prediction(scores, kind, out[i]):
            return False
    return True


def predict_gaussian(
    X: Array, means: Array, roots: Array, constants: Array, kind: int, out: Array
) -> bool:
    """Write predictions for ``constants[k] - |(x - means[k]) roots[k]|^2 / 2``.

    ``roots[k]`` is a matrix, or one row that holds a diagonal.
    """
    scores, z = np.zeros(len(means)), np.zeros(X.shape[1])
    for i in range(len(X)):
        for k in range(len(means)):
            root = roots[k % len(roots)]
            z[:] = 0.0
            for j in range(len(z)):
                if len(root) == 1:
                    z[j] = (X[i, j] - means[k, j]) * root[0, j]
                else:
                    add_multiple(z, X[i, j] - means[k, j], root[j])
            scores[k] = constants[k] - compute_dot(z, z) / 2
        if kind == SCORE and out.shape[1] < len(scores):
            scores[1] -= scores[0]
        if not write_prediction(scores, kind, out[i]):
            return False
    return True


def compute_ranges(X: Array) -> Array:
    """Return each column's minimum, maximum and summed distance from integers."""
    result = np.zeros((3, X.shape[1]))
    result[0], result[1] = np.inf, -np.inf
    for row in X:
        for j, x in enumerate(row):
            result[0, j], result[1, j] = min(result[0, j], x), max(result[1, j], x)
            result[2, j] += 0.0 if x == np.rint(x) else abs(x - np.rint(x))
    return result


def add_group_sums(
    X: Array, centre: Array, factors: Array, groups: Array, out: Array
) -> None:
    """Compute ``out[groups[i], k] += factors[k, i] * x`` for every row i and k."""
    x = np.ones(1 + len(centre))
    for i in range(len(X)):
        load_row(X, centre, i, x)
        for k in range(len(factors)):
            add_multiple(out[groups[i], k], factors[k, i], x)


def compute_moments(
    X: Array, y: Array, weight: Array, n_classes: int, form: int
) -> tuple[Array, Array, Array]:
    """Return each class's weight and mean, and the scatter in the given ``form``.

    This is West's update: each row moves its class's mean and adds to the scatter.
    """
    d = X.shape[1]
    totals, means, delta = np.zeros(n_classes), np.zeros((n_classes, d)), np.zeros(d)
    scatter = np.zeros(
        (n_classes if form == PER_CLASS else 1, n_classes if form == DIAGONAL else d, d)
    )
    for i in range(len(X)):
        k, w = int(y[i]), weight[i]
        previous_total = totals[k]
        totals[k] += w
        fraction = w / totals[k] if w > 0 else 0.0
        for j in range(d):
            delta[j] = X[i, j] - means[k, j]
            means[k, j] += fraction * delta[j]
        multiplier = previous_total * fraction
        if form == DIAGONAL:
            for j in range(d):
                scatter[0, k, j] += multiplier * delta[j] * delta[j]
        else:
            add_outer_product(scatter[k if form == PER_CLASS else 0], multiplier, delta)
    if form != DIAGONAL:
        for matrix in scatter:
            symmetrise(matrix)
    return totals, means, scatter
