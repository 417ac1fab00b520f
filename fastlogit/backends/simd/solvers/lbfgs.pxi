# The vector operations of L-BFGS: the two-loop recursion and a diagonal preconditioner.


def compute_lbfgs_direction(list pairs, gradient, solve):
    """Return -H^-1 gradient by the two-loop recursion.

    `pairs` lists (step, gradient change, their dot product), oldest first. `solve(x)`
    applies the initial inverse Hessian.
    """
    cdef cnp.ndarray x = as_contiguous(gradient).copy()
    cdef intp size = len(x)
    cdef double sy, multiplier
    alphas = []
    for step, gradient_change, sy in reversed(pairs):
        multiplier = compute_dot(get_data(step), get_data(x), size) / sy
        add_multiple(get_data(x), get_data(gradient_change), -multiplier, size)
        alphas.append(multiplier)
    x = as_contiguous(solve(x))
    for step, gradient_change, sy in pairs:
        multiplier = (
            alphas.pop()
            - compute_dot(get_data(gradient_change), get_data(x), size) / sy
        )
        add_multiple(get_data(x), get_data(step), multiplier, size)
    return -x


def apply_diagonal_preconditioner(
    gradient, cnp.ndarray means, cnp.ndarray scales, solve
):
    """Return M gradient, for the inverse Hessian M of centred and scaled columns.

    `means` and `scales` have a row per score: the weighted column means, and the
    inverse square roots of the diagonal. Unless it is None, `solve(rows)` applies an
    inverse correlation matrix to the scaled rows in place. With several scores,
    `gradient` and the result omit the first.
    """
    cdef cnp.ndarray array = as_contiguous(gradient)
    cdef intp j, k, K = len(means), size = cnp.PyArray_DIM(means, 1)
    cdef cnp.ndarray result = create_vector(K * size)
    cdef double* step = get_data(result)
    cdef double* row
    cdef const double* mean
    cdef const double* scale
    memset(step, 0, size * 8)
    memcpy(step + (K > 1) * size, get_data(array), len(array) * 8)
    for k in range(1, K):
        add_multiple(step, step + k * size, -1, size)
    for k in range(K):
        row, mean = step + k * size, get_data(means) + k * size
        scale = get_data(scales) + k * size
        add_multiple(row, mean, -row[0], size)
        for j in range(size):
            row[j] *= scale[j]
    if solve is not None:
        solve(result.reshape(K, size))
    for k in range(K):
        row, mean = step + k * size, get_data(means) + k * size
        scale = get_data(scales) + k * size
        for j in range(size):
            row[j] *= scale[j]
        row[0] -= compute_dot(row, mean, size)
        if k:
            add_multiple(row, step, -1, size)
    return result[(K > 1) * size:]
