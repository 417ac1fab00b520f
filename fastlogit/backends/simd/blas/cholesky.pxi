# A Cholesky factorisation that skips columns with small pivots in order, as R's `glm`
# does.
#
# LAPACK has no such routine, and its threads would keep spinning beside ours.


cdef struct CholeskyFactor:
    intp size
    intp stride
    double* upper  # U'U = A over the retained columns; skipped rows are zero
    double* work  # one padded row


cdef void init_factor(CholeskyFactor* factor, intp size, Arena* arena) noexcept nogil:
    """Allocate `factor` for a matrix of `size` columns."""
    factor.size, factor.stride = size, choose_stride(size, 8)
    factor.upper = allocate_doubles(arena, round_up(size, 4) * factor.stride)
    factor.work = allocate_doubles(arena, factor.stride)


cdef inline intp get_panel_rows(const CholeskyFactor* factor) noexcept nogil:
    """Return the rows per panel of `factor`.

    Blocking needs rows of full cache lines.
    """
    return 32 if factor.stride % 8 == 0 else factor.size


cdef inline void subtract_row(
    double* target, const double* row, double multiplier, intp first, intp size
) noexcept nogil:
    """Compute target[first:size] -= multiplier * row[first:size].

    It starts at the vector that contains `first`, so `row` must be zero before `first`.
    """
    cdef intp j
    for j from first - first % SHORT_LANES <= j < size by SHORT_LANES:
        add_to_short(target + j, splat_short(-multiplier) * load_short(row + j))


cdef inline void eliminate_row(
    double* row, const double* previous_rows, intp stride, intp count, intp i, intp size
) noexcept nogil:
    """Subtract from `row` each of `previous_rows`, times its entry in column `i`."""
    cdef intp j, index
    cdef short_vec sums
    for j from i - i % SHORT_LANES <= j < size by SHORT_LANES:
        sums = load_short(row + j)
        for index from 0 <= index < count * stride by stride:
            sums = (
                sums
                - splat_short(previous_rows[index + i])
                * load_short(previous_rows + index + j)
            )
        store_short(row + j, sums)


cdef inline void scale_row(
    double* row, double multiplier, intp i, intp size
) noexcept nogil:
    """Multiply row[i:size] by `multiplier`, and zero it from a multiple of 4 up to `i`.

    Full vectors are stored, because a vector load just after a scalar store would
    stall.
    """
    cdef intp j, first = i - i % 4
    cdef short_vec factor
    for j from first <= j < size by SHORT_LANES:
        factor = splat_short(multiplier) * load_short(&TAIL_MASK[min(3 + j - i, 3)])
        store_short(row + j, load_short(row + j) * factor if multiplier else factor)


cdef void factorise(
    CholeskyFactor* factor, const double* matrix, const double* min_pivots,
    double* pivots, SignalMonitor* signals=NULL,
) noexcept nogil:
    """Factorise the upper triangle of `matrix` into `factor`, and write its `pivots`.

    A column whose pivot is not above its entry of `min_pivots` is skipped, with pivot
    0.
    """
    cdef intp i, start, stop, size = factor.size, stride = factor.stride
    cdef double* U = factor.upper
    cdef double* row
    cdef intp panel = get_panel_rows(factor)
    for i in range(size):
        memcpy(U + i * stride + i, matrix + i * size + i, (size - i) * sizeof(double))
        if size > panel and poll_signals(signals, COPY_WORK * (size - i)):
            return
    for start from 0 <= start < size by panel:
        stop = min(start + panel, size)
        for i in range(start, stop):
            row = U + i * stride
            eliminate_row(row, U + start * stride, stride, i - start, i, size)
            pivots[i] = row[i] if row[i] > min_pivots[i] else 0
            scale_row(row, 1 / sqrt(pivots[i]) if pivots[i] > 0 else 0, i, size)
        if stop < size:
            row = U + start * stride
            add_gram(<vec*>row, stride, 32, stop, size, -1, U, NULL, 0, NULL, signals)
            if poll_signals(signals, 0):
                return


cdef void back_substitute(const CholeskyFactor* factor, double* x) noexcept nogil:
    """Set x = U^-1 x, where `x` is padded to the stride of `factor`."""
    cdef const double* row
    cdef double target
    cdef short_vec sums
    cdef intp i, j, scalar_end, size = factor.size
    for i in range(size - 1, -1, -1):
        row, sums = factor.upper + i * factor.stride, splat_short(0)
        # Recently stored values are read as scalars.
        scalar_end = min(round_up(i + 4, SHORT_LANES), size)
        for j from scalar_end <= j < size by SHORT_LANES:
            sums = sums + load_short(row + j) * load_short(x + j)
        target = x[i] - sum_short_lanes(sums)
        for j in range(scalar_end - 1, i, -1):
            target -= row[j] * x[j]
        x[i] = target * (1 / row[i]) if row[i] else 0


cdef void solve_factored(
    const CholeskyFactor* factor, const double* b, double* out
) noexcept nogil:
    """Set out = A^-1 b over the retained columns of `factor`, and 0 for the others."""
    cdef double* x = factor.work
    cdef const double* row
    cdef intp i, size = factor.size
    memset(x, 0, factor.stride * sizeof(double))
    memcpy(x, b, size * sizeof(double))
    for i in range(size):
        row = factor.upper + i * factor.stride
        out[i] = x[i] * (1 / row[i]) if row[i] else 0
        subtract_row(x, row, out[i], i, size)
    memcpy(x, out, size * sizeof(double))
    back_substitute(factor, x)
    memcpy(out, x, size * sizeof(double))


cdef double estimate_condition(
    const CholeskyFactor* factor, const double* pivots, const double* diagonal,
    intp diagonal_stride, double* work,
) noexcept nogil:
    """Return about 1 / the smallest eigenvalue of the factored matrix, scaled to a unit
    `diagonal`, over its retained columns.

    Small pivots alone would miss a dependence that is spread over many columns. That
    eigenvalue is at least determinant / e; where this bound is weak, two steps of
    inverse iteration estimate it. `work` has room for one row.
    """
    cdef intp j, size = factor.size
    cdef double determinant = 1, norm = 1
    for j in range(size):
        if pivots[j] > 0 and determinant > 1e-3:
            determinant *= pivots[j] / diagonal[j * diagonal_stride]
    if determinant > 1e-3:
        return 3 / determinant
    for j in range(size):  # a fixed vector with no pattern
        work[j] = (pivots[j] > 0) * ((j * j + 1) * 7919 % 1009 - 504.3)
    for _ in range(2):
        norm = sqrt(compute_dot(work, work, size))
        for j in range(size):
            work[j] *= sqrt(fabs(diagonal[j * diagonal_stride])) / norm
        solve_factored(factor, work, work)
        for j in range(size):
            work[j] *= sqrt(fabs(diagonal[j * diagonal_stride]))
    return sqrt(compute_dot(work, work, size))


cdef inline void substitute_vectors(
    const CholeskyFactor* factor, vec* x, bint FORWARD
) noexcept nogil:
    """Set x = U'^-1 x if FORWARD, else U^-1 x, for 2 * LANES right-hand sides.

    Each row of `x` is two vectors. Four rows are solved at a time.
    """
    cdef intp equation_stride = 1 if FORWARD else factor.stride
    cdef intp unknown_stride = factor.stride if FORWARD else 1
    cdef intp n_done, j, i, known, end = round_up(factor.size, 4)
    cdef const double* equation
    cdef vec sums[12]
    cdef vec residual
    cdef int a, b, c
    for n_done in range(0, end, 4):
        j = n_done if FORWARD else end - 4 - n_done
        known = 0 if FORWARD else j + 4
        sum_outer_products(
            <const vec*>(factor.upper + j * equation_stride + known * unknown_stride),
            equation_stride, x + 2 * known, unknown_stride, 2, n_done, sums, 2, 4,
        )
        for a in range(4):
            i = j + a if FORWARD else j + 3 - a
            equation = factor.upper + i * equation_stride
            for b in range(2):
                residual = x[2 * i + b] - sums[3 * (i - j) + b]
                for c in range(1, 1 + a):
                    known = i - c if FORWARD else i + c
                    residual = (
                        residual
                        - splat(equation[known * unknown_stride]) * x[2 * known + b]
                    )
                x[2 * i + b] = (
                    residual * splat(1 / (equation[i * unknown_stride] or INFINITY))
                )


cdef void solve_factored_rows(
    const CholeskyFactor* factor, double* rows, intp count, double* work,
    SignalMonitor* signals,
) noexcept nogil:
    """Apply `solve_factored` in place to `count` `rows`, which share reads of `factor`.

    `work` must hold two zero vectors for each padded row of the factor.
    """
    cdef intp first, j, k, size = factor.size
    for first from 0 <= first < count by 2 * LANES:
        for k in range(min(count - first, 2 * LANES)):
            for j in range(size):
                work[2 * LANES * j + k] = rows[(first + k) * size + j]
        substitute_vectors(factor, <vec*>work, True)
        substitute_vectors(factor, <vec*>work, False)
        for k in range(min(count - first, 2 * LANES)):
            for j in range(size):
                rows[(first + k) * size + j] = work[2 * LANES * j + k]
        if poll_signals(signals, 2.0 * LANES * size * size):
            return


cdef void invert_factor(
    const CholeskyFactor* factor, double* R, SignalMonitor* signals=NULL
) noexcept nogil:
    """Set R = U^-1, with the stride of `factor` and zeros for the skipped columns."""
    cdef intp i, j, start, end, size = factor.size, stride = factor.stride, stop = size
    cdef const double* U = factor.upper
    cdef double* row
    while stop:
        start = (stop - 1) // get_panel_rows(factor) * get_panel_rows(factor)
        memset(R + start * stride, 0, (stop - start) * stride * sizeof(double))
        end = round_up(size, LANES) if stop < size else 0
        while end > stop:  # the panel's rows of U, times the rows of R below the panel
            j = end - 3 * LANES
            add_strip_product(
                U + start * stride + stop, stride, <vec*>(R + stop * stride + j),
                stride, min(end, size) - stop, R + start * stride + j, stride,
                stop - start, 3 * LANES,
            )
            if poll_signals(signals, 3 * LANES * (stop - start) * (end - stop)):
                return
            end = j
        for i in range(stop - 1, start - 1, -1):
            row = R + i * stride
            for j in range(i + 1, stop):
                subtract_row(row, R + j * stride, -U[i * stride + j], j, size)
            if U[i * stride + i]:
                row[i] = -1
                scale_row(row, -1 / U[i * stride + i], i, size)
        stop = start


cdef class Cholesky(Scratch):
    """The factor U, with U'U = `matrix`, of a symmetric matrix.

    A column whose pivot is not above its entry of `min_pivots` is skipped: its entry
    of `pivots` and its row of U are 0.
    """

    cdef CholeskyFactor factor
    cdef readonly cnp.ndarray pivots

    def __init__(self, matrix, min_pivots):
        cdef cnp.ndarray A = as_contiguous(matrix)
        cdef cnp.ndarray thresholds = as_contiguous(min_pivots)
        self.pivots = create_vector(len(A))
        init_factor(&self.factor, len(A), &self.arena)
        self.check_status()
        cdef double* matrix_data = get_data(A)
        cdef double* threshold_data = get_data(thresholds)
        cdef double* pivots = get_data(self.pivots)
        with nogil:
            factorise(&self.factor, matrix_data, threshold_data, pivots, &self.signals)
        self.check_status()

    def upper(self):
        """Return U, with rows of zeros for the skipped columns."""
        cdef intp i, size = self.factor.size
        cdef cnp.ndarray result = zeros((size, size))
        cdef const double* row
        for i in range(size):
            row = self.factor.upper + i * self.factor.stride
            memcpy(
                get_data(result) + i * size + i, row + i, (size - i) * sizeof(double)
            )
        return result

    def inverse(self):
        """Return U^-1, with zeros for the skipped columns."""
        cdef intp i, size = self.factor.size, stride = self.factor.stride
        cdef Scratch scratch = Scratch.__new__(Scratch)
        cdef cnp.ndarray result = create_vector(size * stride)
        cdef double* R = get_data(result)
        with nogil:
            invert_factor(&self.factor, R, &scratch.signals)
            for i in range(1, size):  # remove the padding
                if poll_signals(&scratch.signals, COPY_WORK * size):
                    break
                memmove(R + i * size, R + i * stride, size * sizeof(double))
        scratch.check_status()
        return result[: size * size].reshape(size, size)

    def solve(self, b):
        """Return A^-1 b over the retained columns, and 0 for the skipped ones."""
        cdef cnp.ndarray rhs = as_contiguous(b), out = create_vector(self.factor.size)
        solve_factored(&self.factor, get_data(rhs), get_data(out))
        return out

    def estimate_condition(self, diagonal):
        """Return `estimate_condition` for the matrix's `diagonal`."""
        cdef cnp.ndarray scales = as_contiguous(diagonal)
        cdef cnp.ndarray work = create_vector(self.factor.size)
        return estimate_condition(
            &self.factor, get_data(self.pivots), get_data(scales), 1, get_data(work)
        )

    def solve_rows(self, cnp.ndarray rows, intp start, intp stop):
        """Apply `solve` in place to rows[start:stop], which are row-major.

        Return True.
        """
        cdef intp size = self.factor.size
        cdef Scratch scratch = Scratch.__new__(Scratch)
        cdef double* first = get_data(rows) + start * size
        cdef double* work = allocate_doubles(
            &scratch.arena, 2 * LANES * round_up(size, 4)
        )
        scratch.check_status()
        with nogil:
            solve_factored_rows(
                &self.factor, first, stop - start, work, &scratch.signals
            )
        scratch.check_status()
        return True

    def residual_direction(self, intp j):
        """Return v with Xv the residual of column `j` on the earlier columns."""
        cdef cnp.ndarray out = create_vector(self.factor.size)
        cdef double* x = self.factor.work
        memset(x, 0, self.factor.stride * sizeof(double))
        for i in range(j):
            x[i] = -self.factor.upper[i * self.factor.stride + j]
        back_substitute(&self.factor, x)
        x[j] = 1
        memcpy(get_data(out), x, self.factor.size * sizeof(double))
        return out
