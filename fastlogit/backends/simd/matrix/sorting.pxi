# Sorting without data-dependent branches: rows by class, and the columns of a few rows.


ctypedef fused label:
    double
    intp


cdef void sort_by_class(
    const label* y, intp count, intp n_classes, intp* ends, intp* rows
) noexcept nogil:
    """Counting-sort `count` rows by their class `y`, writing their indices to `rows`.

    ends[k] becomes the end of class k in `rows`; `ends` needs n_classes + 1 elements.
    """
    cdef intp i, k, index
    memset(ends, 0, (n_classes + 1) * sizeof(intp))
    for i in range(count):
        ends[<intp>y[i] + 1] += 1
    for k in range(n_classes):
        ends[k + 1] += ends[k]
    for i in range(count):
        index = ends[<intp>y[i]]
        ends[<intp>y[i]], rows[index] = index + 1, i


def sort_rows_by_group(const intp[::1] groups, intp n_groups):
    """Return the row indices sorted by `groups`, and the groups' boundaries."""
    cdef intp[::1] order = empty(len(groups), "n"), indptr = empty(n_groups + 2, "n")
    indptr[0] = 0
    with nogil:
        sort_by_class(&groups[0], groups.shape[0], n_groups, &indptr[1], &order[0])
    return order.base, indptr.base[: n_groups + 1]


cdef intp build_sorting_network(intp n, intp* pairs) noexcept nogil:
    """Write the comparator `pairs` of Batcher's merge exchange for `n` values.

    Return the number of comparators.
    """
    cdef intp i, p, q, r, gap, count = 0, max_gap = 1
    while 2 * max_gap < n:
        max_gap *= 2
    p = max_gap
    while p:
        q, r, gap = max_gap, 0, p
        while gap:
            for i in range(n - gap):
                pairs[2 * count], pairs[2 * count + 1] = i, i + gap
                count += i & p == r
            gap, q, r = q - p, q // 2, p
        p //= 2
    return count


def sort_columns(values):
    """Return ``np.sort(values, axis=0)`` for a few rows.

    A NaN may end up in any row.
    """
    cdef Scratch scratch = Scratch.__new__(Scratch)
    cdef cnp.ndarray array = as_contiguous(values)
    cdef intp i, j, n = len(array), d = cnp.PyArray_DIM(array, 1)
    cdef intp stride = round_up(d, LANES)
    cdef cnp.ndarray result = empty((n, stride))
    cdef intp* pairs = <intp*>allocate(&scratch.arena, (n * n + 2) * sizeof(intp))
    cdef vec* lanes = <vec*>allocate(&scratch.arena, n * sizeof(vec))
    cdef vec a, b
    scratch.check_status()
    cdef intp count = build_sorting_network(n, pairs)
    for j from 0 <= j < d by LANES:
        for i in range(n):
            lanes[i] = load(get_data(array) + i * d + j, min(d - j, LANES))
        for i in range(count):
            a, b = lanes[pairs[2 * i]], lanes[pairs[2 * i + 1]]
            lanes[pairs[2 * i]], lanes[pairs[2 * i + 1]] = (
                -vec_max(-a, -b), vec_max(b, a)
            )
        for i in range(n):
            store_f64(get_data(result) + i * stride + j, lanes[i])
    return result[:, :d]
