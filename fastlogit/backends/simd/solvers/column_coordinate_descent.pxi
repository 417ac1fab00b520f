# Coordinate descent on the columns themselves, where their Hessian would cost too much.
#
# The gradient at the start of a Newton step is exact. The passes that follow only
# choose the direction, so they work in float32, on copies of the dense columns that are
# half the size. Throughout, `r` is the rows' gradient in eta, or its change, and `c` is
# their Hessian weights.


cdef struct ColumnData:
    const char* values  # NULL for indicators, whose values are 1
    const int* rows  # NULL if the column is dense
    intp count  # of stored values
    bint is_float32
    double centre
    float* copy  # (x - centre) / scale, padded with zeros; made when first needed
    double scale


cdef struct ColumnSums:
    double xr  # x . r
    double xc  # x . c
    double xxc  # x^2 . c


cdef struct ColumnGroup:  # a sparse column, or up to four dense ones that share reads
    const ColumnData* columns[4]  # unused entries repeat the first
    intp count
    double dots[4]  # x . r
    double cross[4][4]  # x[a] c . x[b] for a < b: how a change of a moves dots[b]
    double changes[4]  # of the coefficients


cdef enum:
    FLOAT32_LANES = 2 * LANES  # per-row float32 vectors are padded to a multiple of it


cdef inline void add_to_column_sums(
    ColumnSums* sums, double x, double r, double c
) noexcept nogil:
    """Add one row's value `x` to `sums`."""
    sums.xr += x * r
    sums.xc += x * c
    sums.xxc += x * x * c


cdef inline ColumnSums compute_column_sums(
    const real* x, const ColumnData* column, const double* r, const double* c,
    bint IS_INDICATOR,
) noexcept nogil:
    """Return the `ColumnSums` of `column`, whose values are `x`."""
    cdef vec accumulators[6]
    cdef vec z, zc
    cdef ColumnSums sums = ColumnSums(0, 0, 0), odd = ColumnSums(0, 0, 0)
    cdef const int* rows = column.rows
    cdef intp t, index, vector_end = column.count - column.count % (2 * LANES)
    cdef int k
    if rows != NULL:
        for t in range(0, vector_end, 2):
            index = rows[t + 1]
            add_to_column_sums(
                &sums, read_nonzero(x, t, IS_INDICATOR, False), r[rows[t]], c[rows[t]]
            )
            add_to_column_sums(
                &odd, read_nonzero(x, t + 1, IS_INDICATOR, False), r[index], c[index]
            )
        for t in range(vector_end, column.count):
            add_to_column_sums(
                &sums, read_nonzero(x, t, IS_INDICATOR, False), r[rows[t]], c[rows[t]]
            )
        return ColumnSums(sums.xr + odd.xr, sums.xc + odd.xc, sums.xxc + odd.xxc)
    memset(accumulators, 0, sizeof(accumulators))
    for t from 0 <= t < vector_end by 2 * LANES:
        for k in range(2):
            index = t + k * LANES
            z = load(x + index, LANES) - splat(column.centre)
            zc = z * load_f64(c + index)
            accumulators[k] = accumulators[k] + z * load_f64(r + index)
            accumulators[2 + k], accumulators[4 + k] = (
                accumulators[2 + k] + zc, accumulators[4 + k] + z * zc
            )
    sums.xr = sum_lanes(accumulators[0] + accumulators[1])
    sums.xc = sum_lanes(accumulators[2] + accumulators[3])
    sums.xxc = sum_lanes(accumulators[4] + accumulators[5])
    for t in range(vector_end, column.count):
        add_to_column_sums(&sums, x[t] - column.centre, r[t], c[t])
    return sums


cdef inline void add_column_multiple(
    const real* x, const ColumnData* column, double multiplier, double* eta
) noexcept nogil:
    """Compute eta += multiplier * column, where `x` is its values or NULL for ones."""
    cdef const int* rows = column.rows
    cdef double centre = column.centre
    cdef intp t
    if rows == NULL:
        for t in range(column.count):
            eta[t] += multiplier * (x[t] - centre)
    elif x == NULL:
        for t in range(column.count):
            eta[rows[t]] += multiplier
    else:
        for t in range(column.count):
            eta[rows[t]] += multiplier * x[t]


cdef inline void fill_float32_copy(
    const real* x, ColumnData* column, double scale
) noexcept nogil:
    """Set `column.copy` to its values `x`, centred and divided by `scale`."""
    cdef double centre = column.centre, inverse = 1 / scale
    cdef float* copy = column.copy
    cdef intp t
    for t in range(column.count):
        copy[t] = (x[t] - centre) * inverse
    column.scale = scale


cdef inline double compute_sparse_dot(
    const real* x, const ColumnData* column, const float* r, bint IS_INDICATOR
) noexcept nogil:
    """Return the dot product of the sparse `column`, whose values are `x`, with `r`."""
    cdef double sums[4]
    cdef intp t, k, vector_end = column.count - column.count % 4
    sums[:] = [0, 0, 0, 0]
    for t in range(0, vector_end, 4):
        for k in range(4):
            sums[k] += (
                read_nonzero(x, t + k, IS_INDICATOR, False) * r[column.rows[t + k]]
            )
    for t in range(vector_end, column.count):
        sums[0] += read_nonzero(x, t, IS_INDICATOR, False) * r[column.rows[t]]
    return (sums[0] + sums[1]) + (sums[2] + sums[3])


cdef void compute_dense_dots(
    ColumnGroup* group, const float* c, const float* r
) noexcept nogil:
    """Set `group.dots` and `group.cross` from the float32 copies of its columns."""
    cdef fvec sums[16]  # 4 x 4: `dots` on the diagonal, and `cross` above it
    cdef fvec x[4]
    cdef fvec weighted
    cdef intp t
    cdef intp length = round_up(group.columns[0].count, FLOAT32_LANES) // FLOAT32_LANES
    cdef int a, b
    memset(sums, 0, sizeof(sums))
    for t in range(length):
        for a in range(4):
            x[a] = (<const fvec*>group.columns[a].copy)[t]
            sums[5 * a] = sums[5 * a] + x[a] * (<const fvec*>r)[t]
        for a in range(3):
            weighted = x[a] * (<const fvec*>c)[t]
            for b in range(a + 1, 4):
                sums[4 * a + b] = sums[4 * a + b] + weighted * x[b]
    for a in range(4):
        group.dots[a] = group.columns[a].scale * sum_lanes_f32(sums[5 * a])
        for b in range(a + 1, 4):
            group.cross[a][b] = sum_lanes_f32(sums[4 * a + b])
            group.cross[a][b] *= group.columns[a].scale * group.columns[b].scale


cdef void compute_group_dots(
    ColumnGroup* group, const float* c, const float* r
) noexcept nogil:
    """Set `group.dots`, and for dense columns `group.cross`."""
    cdef const ColumnData* column = group.columns[0]
    if column.rows == NULL:
        compute_dense_dots(group, c, r)
    elif column.values == NULL:
        group.dots[0] = compute_sparse_dot(<double*>NULL, column, r, True)
    elif column.is_float32:
        group.dots[0] = compute_sparse_dot(
            <const float*>column.values, column, r, False
        )
    else:
        group.dots[0] = compute_sparse_dot(
            <const double*>column.values, column, r, False
        )


cdef void update_gradient_dense(
    const ColumnGroup* group, const float* c, float* r
) noexcept nogil:
    """Compute `update_gradient` for a `group` of dense columns."""
    cdef fvec factors[4]
    cdef const fvec* x[4]
    cdef fvec change
    cdef intp t
    cdef intp length = round_up(group.columns[0].count, FLOAT32_LANES) // FLOAT32_LANES
    cdef int a
    for a in range(4):
        x[a] = <const fvec*>group.columns[a].copy
        factors[a] = splat_f32(group.changes[a] * group.columns[a].scale)
    for t in range(length):
        change = factors[0] * x[0][t]
        for a in range(1, 4):
            change = change + factors[a] * x[a][t]
        (<fvec*>r)[t] = (<fvec*>r)[t] + change * (<const fvec*>c)[t]


cdef void update_gradient(
    const ColumnGroup* group, const float* c, float* r
) noexcept nogil:
    """Compute r += c * (the columns of `group` times `group.changes`)."""
    cdef const ColumnData* column = group.columns[0]
    cdef const int* rows = column.rows
    cdef double multiplier = group.changes[0]
    cdef intp t
    if rows == NULL:
        update_gradient_dense(group, c, r)
    elif column.values == NULL:
        for t in range(column.count):
            r[rows[t]] += <float>multiplier * c[rows[t]]
    elif column.is_float32:
        for t in range(column.count):
            r[rows[t]] += (
                <float>multiplier * (<const float*>column.values)[t] * c[rows[t]]
            )
    else:
        for t in range(column.count):
            r[rows[t]] += (
                <float>(multiplier * (<const double*>column.values)[t]) * c[rows[t]]
            )


cdef class ColumnCoordinateDescent(Scratch):
    """An elastic-net solver on `d` columns of `n_rows` rows.

    The columns are those of a CSC matrix (`indptr`, `rows`, `values`), if one is given,
    and dense ones from `add`. Methods work on a `working_set` of column indices.
    Parameters list the intercept first.
    """

    cdef ColumnData* columns
    cdef intp n_rows
    cdef float* gradient_change
    cdef float* hessian_weights
    cdef list references  # keep the columns' arrays alive

    def __init__(self, intp n_rows, intp d, indptr=None, rows=None, values=None):
        cdef const intp* pointers = <intp*>get_data(indptr)
        cdef const int* row_indices = <int*>get_data(rows)
        cdef Column data = describe_column(values, 0)
        cdef intp j, n_padded = round_up(n_rows, FLOAT32_LANES)
        self.references, self.n_rows = [indptr, rows, values], n_rows
        self.columns = <ColumnData*>allocate(&self.arena, d * sizeof(ColumnData))
        self.gradient_change = <float*>allocate(
            &self.arena, 2 * n_padded * sizeof(float)
        )
        self.check_status()
        self.hessian_weights = self.gradient_change + n_padded
        for j in range(d if pointers != NULL else 0):
            self.columns[j] = ColumnData(
                data.data + pointers[j] * data.itemsize, row_indices + pointers[j],
                pointers[j + 1] - pointers[j], data.itemsize == 4, 0, NULL, 1,
            )

    def add(self, intp j, vector, double centre):
        """Set column `j` to `vector`, which holds contiguous floats, minus `centre`."""
        cdef Column data = describe_column(vector, 0)
        self.references.append(vector)
        self.columns[j] = ColumnData(
            data.data, NULL, self.n_rows, data.itemsize == 4, centre, NULL, 1
        )

    def product(
        self, const intp[::1] working_set, const double[::1] coef, intp start, intp stop
    ):
        """Return (X - centre) coef over the columns working_set[start:stop]."""
        result = zeros(self.n_rows)
        cdef double* eta = get_data(result)
        cdef const ColumnData* column
        cdef intp j
        with nogil:
            for j in range(start, stop):
                column = self.columns + working_set[j]
                if column.is_float32:
                    add_column_multiple(
                        <const float*>column.values, column, coef[j], eta
                    )
                else:
                    add_column_multiple(
                        <const double*>column.values, column, coef[j], eta
                    )
        return result

    def sums(
        self, const intp[::1] working_set, const double[::1] gradient_eta,
        const double[::1] hessian_weights, double[:, ::1] out, intp start, intp stop,
    ):
        """Write the `ColumnSums` of working_set[start:stop] to rows of `out`.

        Return True.
        """
        cdef const double* r = &gradient_eta[0]
        cdef const double* c = &hessian_weights[0]
        cdef ColumnSums* sums = <ColumnSums*>&out[0, 0]
        cdef const ColumnData* column
        cdef intp j
        with nogil:
            for j in range(start, stop):
                column = self.columns + working_set[j]
                if column.values == NULL:
                    sums[j] = compute_column_sums(<double*>NULL, column, r, c, True)
                elif column.is_float32:
                    sums[j] = compute_column_sums(
                        <const float*>column.values, column, r, c, False
                    )
                else:
                    sums[j] = compute_column_sums(
                        <const double*>column.values, column, r, c, False
                    )
        return True

    cdef bint make_float32_copy(self, ColumnData* column, double scale) noexcept nogil:
        """Allocate and fill `column.copy`. Return False if there is no memory."""
        column.copy = <float*>allocate(
            &self.arena, round_up(column.count, FLOAT32_LANES) * sizeof(float)
        )
        if column.copy != NULL and column.is_float32:
            fill_float32_copy(<const float*>column.values, column, scale)
        elif column.copy != NULL:
            fill_float32_copy(<const double*>column.values, column, scale)
        return column.copy != NULL

    cdef inline bint load_group(
        self, ColumnGroup* group, const intp[::1] working_set, const intp[::1] order,
        intp start, const ColumnSums* sums, double weight_scale,
    ) noexcept nogil:
        """Fill `group` with the columns from order[start].

        Return False if out of memory.
        """
        cdef ColumnData* column
        cdef intp a, j
        group.columns[0], group.count = self.columns + working_set[order[start]], 1
        if group.columns[0].rows != NULL:
            return True
        for a in range(4):
            group.columns[a], group.changes[a] = group.columns[0], 0
        for a in range(min(4, order.shape[0] - start)):
            j = order[start + a]
            column = self.columns + working_set[j]
            if column.rows != NULL:
                break
            if column.copy == NULL and not self.make_float32_copy(
                column, sqrt(sums[1 + j].xxc / weight_scale / column.count) or 1
            ):
                return False
            group.columns[a], group.count = column, a + 1
        return True

    def descend(
        self, const intp[::1] working_set, const intp[::1] order, double[::1] theta,
        const double[:, ::1] column_sums, float[::1] gradient_change,
        const float[::1] hessian_weights, double weight_scale, const double[::1] l1,
        const double[::1] l2,
    ):
        """Run one pass over the quadratic model in the given `order`.

        Return its decrease. It updates `theta` and `gradient_change`, the change in the
        rows' gradient since the Newton step began. That and `hessian_weights` are in
        units of `weight_scale`. `column_sums` has the `ColumnSums` where the step
        began, the constant column's first. Each coefficient moves together with the
        intercept, which centres its column, sparse or not.
        """
        cdef const ColumnSums* sums = <const ColumnSums*>&column_sums[0, 0]
        cdef float* r = self.gradient_change
        cdef float* c = self.hessian_weights
        cdef double mean, change, shift = 0, decrease = 0
        cdef bint is_centred = l1[0] == 0 and sums[0].xc > 0
        cdef intp i, j, a, b, t = 0, count = len(order), n = self.n_rows
        cdef vec accumulator = splat(0)
        cdef bint has_moved
        cdef ColumnGroup group
        cdef CoordinateUpdate update
        with nogil:
            memcpy(r, &gradient_change[0], n * sizeof(float))
            memcpy(c, &hessian_weights[0], n * sizeof(float))
            if is_centred:
                for i from 0 <= i < n by LANES:
                    accumulator = accumulator + load_f32(r + i)
                shift = (
                    -(sums[0].xr + weight_scale * sum_lanes(accumulator)) / sums[0].xc
                )
                decrease = shift * shift * sums[0].xc / 2
            while (
                t < count
                and self.load_group(&group, working_set, order, t, sums, weight_scale)
            ):
                compute_group_dots(&group, c, r)
                has_moved = False
                for a in range(group.count):
                    j = 1 + order[t + a]
                    mean = sums[j].xc / sums[0].xc if is_centred else 0
                    update = minimise_coordinate(
                        theta[j],
                        sums[j].xr + weight_scale * group.dots[a] + shift * sums[j].xc,
                        sums[j].xxc - (1 - 1e-14) * sums[j].xc * mean,
                        l1[j], l2[j],
                    )
                    change = group.changes[a] = update.value - theta[j]
                    if change == 0:
                        continue
                    for b in range(a + 1, group.count):
                        group.dots[b] += change * group.cross[a][b]
                    theta[j] = update.value
                    shift = shift - change * mean
                    has_moved = True
                    decrease += update.decrease
                if has_moved:
                    update_gradient(&group, c, r)
                t += group.count
                if poll_signals(&self.signals, group.count * group.columns[0].count):
                    break
            theta[0] += shift
            for i in range(n):
                gradient_change[i] = r[i] + <float>shift * c[i]
        self.check_status()
        return decrease
