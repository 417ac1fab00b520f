# Cholesky factors that only precondition, stored as float32 rows of the triangle.


def pack_factor(Cholesky cholesky, cnp.ndarray out):
    """Write each row of the factor of `cholesky`, from its diagonal, to `out`."""
    cdef const CholeskyFactor* factor = &cholesky.factor
    cdef float* packed = <float*>get_data(out)
    cdef intp i, j
    with nogil:
        for i in range(factor.size):
            for j in range(factor.size - i):
                packed[j] = factor.upper[i * factor.stride + i + j]
            packed += factor.size - i


cdef void solve_packed(const float* packed, intp size, double* x) noexcept nogil:
    """Set x = (U'U)^-1 x for the `packed` U, with 0 where its diagonal is 0."""
    cdef intp i, j, length
    cdef double value
    cdef vec sums
    for i in range(size):
        value = x[i] / packed[0] if packed[0] else 0
        for j in range(1, size - i):
            x[i + j] -= value * packed[j]
        x[i], packed = value, packed + (size - i)
    for i in range(size - 1, -1, -1):
        length = size - i
        packed, value, sums = packed - length, x[i], splat(0)
        for j from 1 <= j <= length - LANES by LANES:
            sums = sums + load_f32(packed + j) * load_f64(x + i + j)
        for j in range(length - (length - 1) % LANES, length):
            value -= packed[j] * x[i + j]
        x[i] = (value - sum_lanes(sums)) / packed[0] if packed[0] else 0


def solve_packed_rows(cnp.ndarray factors, cnp.ndarray rows, intp start, intp stop):
    """Solve each of rows[start:stop] in place with its row of `factors`.

    Return True.
    """
    cdef const float* packed = <float*>get_data(factors)
    cdef double* x = get_data(rows)
    cdef intp k, size = rows.shape[1], packed_size = factors.shape[1]
    with nogil:
        for k in range(start, stop):
            solve_packed(packed + k * packed_size, size, x + k * size)
    return True
