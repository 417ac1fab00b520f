# The Hessian of a `ClassSample` on a CSR matrix, one class at a time.
#
# A class's coefficients fit in the L2 cache, and threads write to different classes.
# Vectors are *compact*: they list only the parameters that the sampled rows touch, by
# class, with the intercept first in each.


cdef struct ClassRows:  # see `datasets.class_sample.ClassRows`
    const intp* indptr
    const intp* rows
    const float* weights
    const float* fractions


cdef struct CompactLayout:  # see `datasets.sparse_sample.CompactLayout`
    const intp* indptr
    const int* columns  # 0 for the intercept


cdef ClassRows describe_class_rows(class_rows):
    """Return the descriptor of the arrays in the Python `class_rows`."""
    indptr, rows, weights, fractions = class_rows
    return ClassRows(
        <intp*>get_data(indptr), <intp*>get_data(rows), <float*>get_data(weights),
        <float*>get_data(fractions),
    )


cdef CompactLayout describe_compact_layout(layout):
    """Return the descriptor of the arrays in the Python `layout`."""
    return CompactLayout(<intp*>get_data(layout.indptr), <int*>get_data(layout.columns))


cdef inline Span get_entry_span(
    const Matrix* X, const ClassRows* entries, intp e, intp end
) noexcept nogil:
    """Return the nonzeros of the row of entry `e`; prefetch a later one's, to `end`."""
    cdef intp row = entries.rows[e], prefetch_row = entries.rows[min(e + 8, end - 1)]
    if X.row_indices != NULL:
        row, prefetch_row = X.row_indices[row], X.row_indices[prefetch_row]
    prefetch_nonzeros(&X.nonzeros, prefetch_row)
    return get_row_span(&X.nonzeros, row)


cdef void add_class_diagonal(
    const real* values, const Matrix* X, const ClassRows* entries, intp k, double* out
) noexcept nogil:
    """Add the pairs (sum, sum of squares) of [1, x] in class `k` to `out`."""
    cdef const int* indices = X.nonzeros.indices
    cdef intp e, t, end = entries.indptr[k + 1]
    cdef double weight, product
    cdef Span span
    for e in range(entries.indptr[k], end):
        span = get_entry_span(X, entries, e, end)
        weight = entries.weights[e] * max(1 - entries.fractions[e], 1e-7)
        out[0], out[1] = out[0] + weight, out[1] + weight
        for t in range(span.start, span.end):
            product = weight * values[t]
            out[2 * indices[t] + 2] += product
            out[2 * indices[t] + 3] += product * values[t]


cdef void compute_entry_scores(
    const real* values, const Matrix* X, const ClassRows* entries, intp k,
    const double* vector, double* scores, double* row_means,
) noexcept nogil:
    """Write the `scores` of class `k` under `vector`, and add them to `row_means`."""
    cdef intp e, end = entries.indptr[k + 1]
    for e in range(entries.indptr[k], end):
        scores[e] = vector[0] + compute_row_dot(
            values, X.nonzeros.indices, get_entry_span(X, entries, e, end), vector + 1,
            False, False,
        )
        row_means[entries.rows[e]] += entries.fractions[e] * scores[e]


cdef void add_entry_products(
    const real* values, const Matrix* X, const ClassRows* entries, intp k,
    const double* scores, const double* row_means, double* out,
) noexcept nogil:
    """Add the rows [1, x] of class `k`, times their centred `scores`, to `out`."""
    cdef const int* indices = X.nonzeros.indices
    cdef intp e, t, end = entries.indptr[k + 1]
    cdef double factor, total = 0
    cdef Span span
    for e in range(entries.indptr[k], end):
        span = get_entry_span(X, entries, e, end)
        factor = entries.weights[e] * (scores[e] - row_means[entries.rows[e]])
        total += factor
        for t in range(span.start, span.end):
            out[1 + indices[t]] += factor * values[t]
    out[0] += total


cdef class SparseClassHessian(Scratch):
    """The Hessian of `class_rows` on the CSR matrix of `rows`.

    `datasets.sparse_sample` calls its methods, which may run on several threads.
    """

    cdef Rows rows
    cdef object class_rows
    cdef ClassRows entries

    def __init__(self, Rows rows, class_rows):
        self.rows, self.class_rows = rows, class_rows
        self.entries = describe_class_rows(class_rows)
        assert rows.problem.X.nonzeros.values != NULL and not rows.problem.X.n_dense

    def compute_diagonal(self, intp k):
        """Return the touched columns of class `k`, and their sums and squares."""
        cdef const Matrix* X = &self.rows.problem.X
        cdef intp j, count = 1, size = X.n_columns + 1
        columns, sums = zeros(size, "i4"), zeros((size, 2))
        cdef int* touched = <int*>get_data(columns)
        cdef double* out = get_data(sums)
        with nogil:
            if X.nonzeros.is_float32:
                add_class_diagonal(<float*>X.nonzeros.values, X, &self.entries, k, out)
            else:
                add_class_diagonal(<double*>X.nonzeros.values, X, &self.entries, k, out)
            for j in range(1, size):
                touched[count] = j
                out[2 * count], out[2 * count + 1] = out[2 * j], out[2 * j + 1]
                count += out[2 * j + 1] != 0
        return columns[:count].copy(), sums[:count].T.copy()

    def compute_scores(self, layout, vector, scores, intp start, intp stop):
        """Write the `scores` of the classes `start` to `stop` under `vector`.

        Return their contribution to each row's mean score.
        """
        cdef Scratch scratch = Scratch.__new__(Scratch)
        cdef const Matrix* X = &self.rows.problem.X
        cdef CompactLayout compact = describe_compact_layout(layout)
        cdef const double* source = get_data(vector)
        cdef double* out = get_data(scores)
        cdef double* expanded = allocate_doubles(&scratch.arena, X.n_columns + 1)
        scratch.check_status()
        result = create_vector(self.rows.n_rows)
        cdef double* row_means = get_data(result)
        cdef const void* values = X.nonzeros.values
        cdef intp k, t
        with nogil:
            memset(row_means, 0, self.rows.n_rows * 8)
            for k in range(start, stop):
                for t in range(compact.indptr[k], compact.indptr[k + 1]):
                    expanded[compact.columns[t]] = source[t]
                if X.nonzeros.is_float32:
                    compute_entry_scores(
                        <float*>values, X, &self.entries, k, expanded, out, row_means
                    )
                else:
                    compute_entry_scores(
                        <double*>values, X, &self.entries, k, expanded, out, row_means
                    )
        return result

    def write_product(
        self, layout, vector, ridge, scores, row_means, out, intp start, intp stop
    ):
        """Write the classes `start` to `stop` of the product with `vector` to `out`.

        `ridge` has an entry for each column, after the intercept's. Return True.
        """
        cdef Scratch scratch = Scratch.__new__(Scratch)
        cdef const Matrix* X = &self.rows.problem.X
        cdef CompactLayout compact = describe_compact_layout(layout)
        cdef const double* source = get_data(vector)
        cdef const double* penalty = get_data(ridge)
        cdef const double* eta = get_data(scores)
        cdef const double* means = get_data(row_means)
        cdef double* product = get_data(out)
        cdef double* sums = allocate_doubles(&scratch.arena, X.n_columns + 1)
        scratch.check_status()
        cdef const void* values = X.nonzeros.values
        cdef intp j, k, t
        with nogil:
            for k in range(start, stop):
                if X.nonzeros.is_float32:
                    add_entry_products(
                        <float*>values, X, &self.entries, k, eta, means, sums
                    )
                else:
                    add_entry_products(
                        <double*>values, X, &self.entries, k, eta, means, sums
                    )
                for t in range(compact.indptr[k], compact.indptr[k + 1]):
                    j = compact.columns[t]
                    product[t], sums[j] = sums[j] + penalty[j] * source[t], 0
        return True


def solve_compact_diagonal(
    layout, means, inverses, gradient, out, intp start, intp stop
):
    """Write the classes `start` to `stop` of the centred diagonal's solve to `out`.

    The diagonal is about the columns' `means`, and has the reciprocals `inverses`.
    Return the sum of those classes of `out` in each column.
    """
    cdef CompactLayout compact = describe_compact_layout(layout)
    cdef const double* mean = get_data(means)
    cdef const double* inverse = get_data(inverses)
    cdef const double* g = get_data(gradient)
    cdef double* step = get_data(out)
    cdef intp k, t, first, size = len(layout.counts)
    result = create_vector(size)
    cdef double* sums = get_data(result)
    cdef double intercept
    with nogil:
        memset(sums, 0, size * 8)
        for k in range(start, stop):
            first = compact.indptr[k]
            intercept = g[first] * inverse[first]
            for t in range(first + 1, compact.indptr[k + 1]):
                step[t] = (g[t] - g[first] * mean[t]) * inverse[t]
                intercept -= step[t] * mean[t]
                sums[compact.columns[t]] += step[t]
            step[first] = intercept
            sums[0] += intercept
    return result


def subtract_column_values(layout, values, out, intp start, intp stop):
    """Subtract each column's entry of `values` from the classes `start` to `stop`.

    `out` is compact. Return True.
    """
    cdef CompactLayout compact = describe_compact_layout(layout)
    cdef const double* source = get_data(values)
    cdef double* target = get_data(out)
    cdef intp t
    with nogil:
        for t in range(compact.indptr[start], compact.indptr[stop]):
            target[t] -= source[compact.columns[t]]
    return True
