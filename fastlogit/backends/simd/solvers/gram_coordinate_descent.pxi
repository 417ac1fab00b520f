# Minimise a quadratic with an explicit Hessian, plus an elastic-net penalty.
#
# Coordinate descent finds the support. Once it has cost as much as a factorisation
# would, a Newton step on that support finishes, however correlated the columns are.


cdef struct CoordinateUpdate:
    double value
    double decrease  # of the objective


cdef inline CoordinateUpdate minimise_coordinate(
    double x, double gradient, double hessian, double l1, double l2
) noexcept nogil:
    """Return the best value of a coefficient now at `x`, and the objective's decrease.

    `gradient` and `hessian` are the loss's derivatives in it; `l1` and `l2` are its
    penalties.
    """
    if not hessian + l2 > 0:
        return CoordinateUpdate(0 if l1 > 0 else x, 0)
    cdef double target = hessian * x - gradient, threshold = min(max(target, -l1), l1)
    cdef double value = (target - threshold) / (hessian + l2)
    cdef double decrease = (hessian + l2) / 2 * (value - x) * (value - x)
    return CoordinateUpdate(
        value, decrease + (l1 - (threshold if x > 0 else -threshold)) * fabs(x)
    )


cdef void drop_column(CholeskyFactor* factor, intp j) noexcept nogil:
    """Remove column `j` from `factor`, by Givens rotations of row `j` into the later
    rows.
    """
    cdef double* dropped = factor.upper + j * factor.stride
    cdef double* row
    cdef double radius, c, s, value
    cdef intp i, k
    dropped[j] = 0
    for i in range(j + 1, factor.size):
        row = factor.upper + i * factor.stride
        if row[i] and dropped[i]:
            radius = hypot(row[i], dropped[i])
            c, s = row[i] / radius, dropped[i] / radius
            for k in range(i, factor.size):
                value = c * row[k] + s * dropped[k]
                row[k], dropped[k] = value, c * dropped[k] - s * row[k]
        dropped[i] = 0


cdef struct SupportSystem:  # the Newton equations of the free coefficients
    intp count
    intp* indices
    double* matrix
    double* gradient  # of the penalised quadratic
    double* step
    double* x
    double* pivots
    CholeskyFactor factor


cdef class GramCoordinateDescent(Scratch):
    """An elastic-net solver for the Hessian `matrix`.

    The diagonal is multiplied by 1 + `jitter`, to cover the matrix's rounding errors.
    """

    cdef intp size
    cdef intp stride
    cdef double* hessian
    cdef double precision  # the relative error of its entries
    cdef double* gradient  # of the quadratic at x
    cdef double* x
    cdef const double* l1
    cdef const double* l2
    cdef bint use_cholesky  # finish with a Newton step, however fast the descent is
    cdef bint has_grown  # a coefficient has entered the support
    cdef readonly double min_pivot_ratio  # the minimum pivot / diagonal entry so far

    def __init__(self, matrix, double jitter):
        cdef cnp.ndarray array = as_contiguous(matrix)
        cdef intp j, size = len(array)
        self.size, self.stride, self.min_pivot_ratio = size, choose_stride(size, 8), 1
        self.precision = max(jitter, 1e-15)
        self.hessian = allocate_doubles(&self.arena, (size + 1) * self.stride)
        self.check_status()
        self.gradient = self.hessian + size * self.stride
        for j in range(size):
            memcpy(self.hessian + j * self.stride, get_data(array) + j * size, size * 8)
            self.hessian[j * self.stride + j] *= 1 + jitter

    cdef inline void set_coordinate(self, intp j, double value) noexcept nogil:
        """Set x[j] to `value`, and update the gradient."""
        cdef const double* row = self.hessian + j * self.stride
        if value != self.x[j]:
            subtract_row(self.gradient, row, self.x[j] - value, 0, self.size)
            self.has_grown |= self.x[j] == 0
            self.x[j] = value

    cdef double run_pass(self) noexcept nogil:
        """Minimise over each coordinate in turn. Return the objective's decrease."""
        cdef double decrease = 0
        cdef CoordinateUpdate update
        cdef intp j
        for j in range(self.size):
            update = minimise_coordinate(
                self.x[j], self.gradient[j], self.hessian[j * self.stride + j],
                self.l1[j], self.l2[j],
            )
            self.set_coordinate(j, update.value)
            decrease += update.decrease
        return decrease

    cdef inline bint is_free(self, intp j) noexcept nogil:
        """Return whether coefficient `j` is nonzero or has no L1 penalty."""
        return self.x[j] != 0 or self.l1[j] == 0

    cdef inline double get_subgradient(self, intp j) noexcept nogil:
        """Return the penalty's gradient in the free coefficient `j`."""
        return self.l2[j] * self.x[j] + copysign(self.l1[j], self.x[j])

    cdef bint factorise_support(
        self, SupportSystem* system, double min_pivot_ratio, Arena* arena
    ) noexcept nogil:
        """Fill in `system`, skipping the pivots below `min_pivot_ratio` of their
        diagonal. Return False if memory runs out or a signal arrives.
        """
        cdef intp a = 0, b, j, count = 0
        for j in range(self.size):
            count += self.is_free(j)
        system.count = count
        init_factor(&system.factor, count, arena)
        system.indices = <intp*>allocate(arena, count * sizeof(intp))
        system.matrix = allocate_doubles(arena, (count + 4) * count)
        if arena.failed:
            return False
        system.gradient = system.matrix + count * count
        system.step, system.x = system.gradient + count, system.gradient + 2 * count
        system.pivots = system.x + count
        for j in range(self.size):
            if self.is_free(j):
                system.indices[a], system.x[a] = j, self.x[j]
                system.gradient[a] = self.gradient[j] + self.get_subgradient(j)
                a += 1
        for a in range(count):
            j = system.indices[a] * self.stride
            for b in range(a, count):
                system.matrix[a * count + b] = self.hessian[j + system.indices[b]]
            system.matrix[a * count + a] += self.l2[system.indices[a]]
            system.step[a] = min_pivot_ratio * system.matrix[a * count + a]
        factorise(
            &system.factor, system.matrix, system.step, system.pivots, &self.signals
        )
        return not self.signals.is_interrupted

    cdef double solve_on_support(self, Arena* arena) noexcept nogil:
        """Take a Newton step on the free coefficients, and return the decrease.

        Each coefficient that reaches 0 along the step is dropped from the factor.
        """
        cdef SupportSystem system
        if not self.factorise_support(&system, 0, arena):
            return 0
        cdef CholeskyFactor factor = system.factor
        cdef const intp* support = system.indices
        cdef double* gradient = system.gradient
        cdef double* step = system.step
        cdef double* x = system.x
        cdef intp a, count = system.count, blocking = 0
        cdef double step_size, decrease = 0
        for a in range(count):
            if system.matrix[a * count + a] > 0:
                self.min_pivot_ratio = min(
                    self.min_pivot_ratio,
                    system.pivots[a] / system.matrix[a * count + a],
                )
        while blocking >= 0 and not poll_signals(&self.signals, count * count):
            solve_factored(&factor, gradient, step)
            step_size, blocking = 1, -1
            for a in range(count):
                if self.l1[support[a]] and x[a] and step_size * step[a] / x[a] > 1:
                    step_size, blocking = x[a] / step[a], a
            for a in range(count):
                decrease += step_size * (1 - step_size / 2) * gradient[a] * step[a]
                x[a] -= step_size * step[a]
                gradient[a] *= 1 - step_size
            if blocking >= 0:
                x[blocking] = 0
                drop_column(&factor, blocking)
        for a in range(count):
            self.set_coordinate(support[a], x[a])
        return decrease

    cdef double solve(self, double tol, double rtol, Arena* arena) noexcept nogil:
        """Move x to the minimum. Return the decrease, to within tol + rtol * decrease.
        """
        cdef double decrease, previous_decrease, total_decrease = 0
        cdef intp j, previous_count, n_passes, n_rounds, count = 0
        cdef bint is_stable
        for n_rounds in range(100):
            previous_decrease, n_passes = 0, 0
            while True:
                if poll_signals(&self.signals, self.size * self.size):
                    return NAN
                decrease = self.run_pass()
                total_decrease, n_passes = total_decrease + decrease, n_passes + 1
                # The remaining decrease is extrapolated from the last two.
                if not decrease > 0 or (
                    not self.use_cholesky
                    and n_passes > 2
                    and decrease * decrease
                    <= (previous_decrease - decrease) * (tol + rtol * total_decrease)
                ):
                    return total_decrease
                previous_decrease, previous_count, count = decrease, count, 0
                for j in range(self.size):
                    count += self.is_free(j)
                # A pass costs about as much as dropping one column from a factor.
                is_stable = n_passes > 1 and -1 <= count - previous_count <= 1
                if (self.use_cholesky and is_stable) or n_passes > 3 + count // 8:
                    break
            self.use_cholesky = True
            total_decrease += self.solve_on_support(arena)
            free_arena(arena)
            self.has_grown = False
            decrease = self.run_pass()
            total_decrease += decrease
            # Beside a nearly collinear column, a new one decreases the objective far
            # more than it does alone.
            self.has_grown &= self.size < 64 or total_decrease < 200 * tol
            if self.has_grown and n_rounds < 8:
                continue
            if not decrease > 1e-3 * (tol + rtol * total_decrease) or arena.failed:
                break
        return total_decrease

    cdef bint correct_support(self, SupportSystem* system) noexcept nogil:
        """Take the Newton step of `system`. Return whether x is then optimal.

        The gradient follows the step itself, as rounding x could move it by over l1.
        """
        cdef bint is_optimal = True
        cdef const double* row
        cdef double previous
        cdef intp a, j
        solve_factored(&system.factor, system.gradient, system.step)
        for a in range(system.count):
            j = system.indices[a]
            previous, row = self.x[j], self.hessian + j * self.stride
            self.x[j] -= system.step[a]
            subtract_row(self.gradient, row, system.step[a], 0, self.size)
            is_optimal &= self.l1[j] == 0 or previous * self.x[j] > 0
        for j in range(self.size):
            is_optimal &= (
                self.is_free(j) or fabs(self.gradient[j]) <= (1 + 1e-10) * self.l1[j]
            )
        return is_optimal

    cdef double find_dual_point(
        self, const double* theta, double* dual, Arena* arena
    ) noexcept nogil:
        """Make x, which is near the minimum, exact on its support; write the `dual`
        point of the step to it from `theta`. Return the relative error of that solve.

        `dual` is minus the quadratic's gradient. Where the factor does not resolve a
        coefficient, it is increased in magnitude by a bound on its rounding error.
        """
        cdef SupportSystem system
        cdef double min_pivot_ratio = max(100 * self.precision, 1e-10), step_norm = 0
        cdef intp a, j, n_rounds
        for n_rounds in range(4):
            free_arena(arena)
            if not self.factorise_support(&system, min_pivot_ratio, arena):
                return INFINITY
            if self.correct_support(&system) or n_rounds == 3:
                break
            self.run_pass()
        for j in range(self.size):
            dual[j] = sqrt(fabs(self.hessian[j * self.stride + j]))
            step_norm += dual[j] * fabs(self.x[j] - theta[j])
        for j in range(self.size):
            dual[j] *= 2 * self.precision * step_norm
            dual[j] = -self.gradient[j] - copysign(dual[j], self.gradient[j])
        for a in range(system.count):
            if system.pivots[a] > 0:
                j = system.indices[a]
                dual[j] = self.l2[j] * self.x[j] + copysign(self.l1[j], system.x[a])
        return self.precision * estimate_condition(
            &system.factor, system.pivots, system.matrix, system.count + 1, system.step
        )

    cdef double compute_decrement(
        self, const double* theta, const double* gradient
    ) noexcept nogil:
        """Return the length under the Hessian of the step to x from `theta`, where the
        loss has the given `gradient`.
        """
        cdef double square = 0
        cdef intp j
        for j in range(self.size):
            square += (self.x[j] - theta[j]) * (self.gradient[j] - gradient[j])
        return sqrt(fabs(square))

    def refine(self, solution, theta, gradient, l1, l2):
        """Apply `find_dual_point` to a copy of the `solution` of the last `minimise`.

        The other arguments are those of that call. Return the copy, the step's
        decrement, its relative error and the dual point.
        """
        cdef Scratch scratch = Scratch.__new__(Scratch)
        cdef cnp.ndarray refined = solution.copy(), dual = create_vector(self.size)
        cdef const double* start = get_data(theta)
        cdef double* dual_data = get_data(dual)
        cdef double error
        self.x, self.l1, self.l2 = get_data(refined), get_data(l1), get_data(l2)
        with nogil:
            error = self.find_dual_point(start, dual_data, &scratch.arena)
        self.check_status()
        scratch.check_status()
        return refined, self.compute_decrement(start, get_data(gradient)), error, dual

    def minimise(
        self, theta, gradient, l1, l2, double tol, double rtol, bint use_cholesky
    ):
        """Return the minimiser of the penalised quadratic model, and its decrease from
        `theta`.

        `gradient` is that of the loss at `theta`; `l1` and `l2` have an entry per
        parameter. The decrease is accurate to tol + rtol * decrease. With
        `use_cholesky`, the last step is a Newton step on the support.
        """
        cdef Scratch scratch = Scratch.__new__(Scratch)
        cdef cnp.ndarray solution = theta.copy()
        cdef double decrease
        self.x, self.l1, self.l2 = get_data(solution), get_data(l1), get_data(l2)
        self.use_cholesky = use_cholesky
        memcpy(self.gradient, get_data(gradient), self.size * 8)
        with nogil:
            decrease = self.solve(tol, rtol, &scratch.arena)
        self.check_status()
        scratch.check_status()
        return solution, decrease

    def update(self, step, gradient_change):
        """Apply the BFGS update for `step` and `gradient_change` to the Hessian.

        It is skipped unless the observed curvature is within a factor of 5 of the
        model's.
        """
        cdef const double* s = get_data(step)
        cdef const double* y = get_data(gradient_change)
        cdef double* Hs = self.gradient
        cdef double* row
        cdef double sy = 0, sHs = 0, a, b
        cdef intp i, j, size = self.size
        memset(Hs, 0, self.stride * 8)
        for j in range(size):
            if s[j]:
                subtract_row(Hs, self.hessian + j * self.stride, -s[j], 0, size)
        for j in range(size):
            sy, sHs = sy + s[j] * y[j], sHs + s[j] * Hs[j]
        if not 0.2 * sHs < sy < 5 * sHs:
            return
        for i in range(size):
            row = self.hessian + i * self.stride
            a, b = y[i] / sy, Hs[i] / sHs
            for j in range(size):
                row[j] += a * y[j] - b * Hs[j]
