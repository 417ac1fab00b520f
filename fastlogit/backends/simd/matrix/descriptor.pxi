# C descriptors of X and of per-row vectors, which can be read without the GIL.


ctypedef fused element:
    double
    float
    cnp.npy_longlong
    cnp.npy_int
    cnp.npy_short
    cnp.npy_byte
    cnp.npy_ubyte


cdef struct Column:  # a strided vector of any `element` type
    const char* data  # NULL for an absent vector
    intp stride  # in bytes
    char kind  # as `numpy.dtype.kind`
    int itemsize


cdef struct Nonzeros:  # the CSR part of a `matrices.SplitMatrix`
    const int* indices  # NULL if X is dense
    const void* indptr  # NULL if every row has exactly `nnz_per_row`
    bint has_int32_indptr
    intp nnz_per_row  # the mean, rounded down
    const char* values  # NULL for indicators, whose values are 1
    bint is_float32


# A user's compiled basis: (n_rows, n_columns, X, terms), both matrices row-major.
ctypedef void (*BasisFunction)(intp, intp, const double*, double*) noexcept nogil


cdef struct Basis:  # how the columns of a `matrices.ExpandedMatrix` are computed
    const Matrix* source  # NULL for a stored matrix
    const double* shift  # subtracted from the source's columns
    BasisFunction expand  # NULL for a polynomial
    const intp* runs  # a polynomial's rows of (first term, term count, column)
    intp n_runs


cdef struct Matrix:
    Basis basis
    intp n_columns
    intp n_dense  # columns that are stored densely
    const intp* column_indices  # of the dense columns if X is sparse, else NULL
    Nonzeros nonzeros
    const char* data  # of a row-major matrix, else NULL
    intp row_stride  # in bytes
    Column first_row
    Column* columns  # the dense columns, unless X is row-major
    bint is_float32  # every dense value is read as float32, in contiguous lines
    const intp* row_indices  # the rows of a subsample, or NULL


cdef Column describe_column(cnp.ndarray array, intp j) noexcept:
    """Return the descriptor of column `j` of `array`, which may be a vector or None."""
    if array is None:
        return Column(NULL, 0, 0, 0)
    cdef const char* data = cnp.PyArray_BYTES(array)
    if j:
        data += j * cnp.PyArray_STRIDE(array, 1)
    return Column(
        data, cnp.PyArray_STRIDE(array, 0), array.descr.kind, array.descr.itemsize
    )


cdef Column* describe_columns(
    cnp.ndarray array, intp count, Scratch scratch
) except? NULL:
    """Return descriptors of the first `count` columns of `array`, or NULL for None."""
    if array is None:
        return NULL
    cdef Column* columns = <Column*>allocate(&scratch.arena, count * sizeof(Column))
    scratch.check_status()
    for j in range(count):
        columns[j] = describe_column(array, j)
    return columns


cdef inline bint is_contiguous_float(const Column* column, int itemsize) noexcept nogil:
    """Return whether `column` holds contiguous floats of `itemsize` bytes."""
    return (
        column.kind == b"f"
        and column.itemsize == itemsize
        and column.stride == itemsize
    )


cdef int describe_matrix(
    Matrix* matrix, X, cnp.ndarray row_indices, Scratch scratch
) except -1:
    """Fill `matrix` from the Python matrix `X`, which the caller must keep alive.

    `row_indices` selects a subsample of the rows, or is None.
    """
    cdef Column first
    cdef intp j
    memset(matrix, 0, sizeof(Matrix))
    if not cnp.PyArray_Check(X) and hasattr(X, "compiled"):
        return describe_expanded(matrix, X, row_indices, scratch)
    if row_indices is not None:
        matrix.row_indices = <intp*>cnp.PyArray_DATA(row_indices)
    if cnp.PyArray_Check(X):
        matrix.n_columns = matrix.n_dense = cnp.PyArray_DIM(X, 1)
        first = describe_column(X, 0)
        # Under 4 columns would leave lanes empty, so those are read as strided columns.
        if cnp.PyArray_STRIDE(X, 1) == first.itemsize and matrix.n_dense > 3:
            matrix.data, matrix.row_stride = first.data, first.stride
            matrix.first_row, matrix.first_row.stride = first, first.itemsize
            matrix.is_float32 = first.kind == b"f" and first.itemsize <= 4
            return 0
        matrix.columns = describe_columns(X, matrix.n_dense, scratch)
    else:
        matrix.n_columns, matrix.n_dense = X.shape[1], len(X.columns)
        matrix.columns = <Column*>allocate(
            &scratch.arena, matrix.n_dense * sizeof(Column)
        )
        scratch.check_status()
        for j, column in enumerate(X.columns):
            matrix.columns[j] = describe_column(column, 0)
        if hasattr(X, "column_indices"):
            first = describe_column(X.values, 0)
            matrix.column_indices = <intp*>get_data(X.column_indices)
            matrix.nonzeros = Nonzeros(
                <int*>get_data(X.indices), get_data(X.indptr),
                describe_column(X.indptr, 0).itemsize == 4,
                len(X.indices) // X.shape[0], first.data, first.itemsize == 4,
            )
    matrix.is_float32 = True
    for j in range(matrix.n_dense):
        matrix.is_float32 &= is_contiguous_float(&matrix.columns[j], 4)
    return 0


cdef int describe_expanded(Matrix* matrix, X, row_indices, Scratch scratch) except -1:
    """Fill `matrix` from a `matrices.ExpandedMatrix`, read as row-major float64."""
    cdef Matrix* source = <Matrix*>allocate(&scratch.arena, sizeof(Matrix))
    scratch.check_status()
    describe_matrix(source, X.source, row_indices, scratch)
    address, runs, shift = X.compiled
    if shift is not None and shift.shape != (source.n_dense,):
        raise ValueError(
            f"the basis's centre does not suit the columns: it has shape "
            f"{shift.shape}, and X has {source.n_dense} columns"
        )
    matrix.basis = Basis(
        source, get_data(shift), <BasisFunction><size_t>address, <intp*>get_data(runs),
        0 if runs is None else len(runs),
    )
    matrix.n_columns = matrix.n_dense = X.shape[1]
    matrix.data, matrix.first_row = <char*>source, Column(NULL, 8, b"f", 8)
    return 0


cdef inline intp get_column_index(const Matrix* X, intp j) noexcept nogil:
    """Return the index among all columns of `X` of its dense column `j`."""
    return j if X.column_indices == NULL else X.column_indices[j]


cdef inline bint is_dense_column(const Matrix* X, intp column) noexcept nogil:
    """Return whether `column` of the CSR matrix `X` is also stored densely."""
    cdef intp j
    for j in range(X.n_dense if X.nonzeros.values != NULL else 0):
        if X.column_indices[j] == column:
            return True
    return False


cdef inline bint has_contiguous_rows(const Matrix* X) noexcept nogil:
    """Return whether the rows of `X` that will be read are adjacent in memory."""
    cdef bint has_no_padding = X.row_stride == X.n_dense * X.first_row.itemsize
    return X.data != NULL and X.row_indices == NULL and has_no_padding


cdef inline bint needs_row_conversion(const Matrix* X) noexcept nogil:
    """Return whether the row-major `X` holds integers or float16."""
    return X.first_row.kind != b"f" or X.first_row.itemsize == 2


cdef inline bint is_readable_in_place(const Matrix* X, intp j) noexcept nogil:
    """Return whether dense column `j` of `X` can be read without conversion."""
    return X.is_float32 or is_contiguous_float(&X.columns[j], 8)


cdef inline float widen_float16(uint16_t half) noexcept nogil:
    """Return the value of the IEEE binary16 number `half`, without branches."""
    cdef uint32_t exponent = half & 0x7C00u, pattern = (half & 0x7FFFu) << 13
    cdef uint32_t is_subnormal = -<uint32_t>(exponent == 0)
    cdef uint32_t is_special = -<uint32_t>(exponent == 0x7C00u)
    # A subnormal number is read with the leading 1 of 2^-14, which is then subtracted.
    cdef uint32_t leading = is_subnormal & (113u << 23)
    cdef float value, excess
    pattern += (112u << 23) + (is_special & (112u << 23)) + (is_subnormal & (1u << 23))
    memcpy(&value, &pattern, 4)
    memcpy(&excess, &leading, 4)
    value -= excess
    memcpy(&pattern, &value, 4)
    pattern |= <uint32_t>(half & 0x8000u) << 16
    memcpy(&value, &pattern, 4)
    return value


cdef inline void convert_values(
    const element* first, intp stride, const intp* row_indices, intp start, intp count,
    double* out,
) noexcept nogil:
    """Write `count` values, `stride` bytes apart, to `out` as float64.

    They are the rows from `start`, of `row_indices` unless that is NULL.
    """
    cdef const char* data = <const char*>first
    cdef intp i
    if row_indices != NULL:
        for i in range(count):
            out[i] = (<const element*>(data + row_indices[start + i] * stride))[0]
    elif stride == sizeof(element):
        for i in range(count):
            out[i] = first[start + i]
    elif element in real and stride == 2 * sizeof(element):
        # Constant strides vectorise.
        for i in range(count):
            out[i] = first[2 * (start + i)]
    elif element in real and stride == 3 * sizeof(element):
        for i in range(count):
            out[i] = first[3 * (start + i)]
    else:
        for i in range(count):
            out[i] = (<const element*>(data + (start + i) * stride))[0]


cdef void copy_column(
    const Column* column, const intp* row_indices, intp start, intp count, double* out
) noexcept nogil:
    """Apply `convert_values` to `column`: float16, or in `matrices.READABLE_DTYPES`."""
    cdef intp i, row
    if column.kind == b"f" and column.itemsize == 2:
        for i in range(count):
            row = start + i if row_indices == NULL else row_indices[start + i]
            out[i] = widen_float16((<uint16_t*>(column.data + row * column.stride))[0])
    elif column.kind == b"f" and column.itemsize == 8:
        convert_values(
            <const double*>column.data, column.stride, row_indices, start, count, out
        )
    elif column.kind == b"f":
        convert_values(
            <const float*>column.data, column.stride, row_indices, start, count, out
        )
    elif column.kind != b"i":
        convert_values(
            <const cnp.npy_ubyte*>column.data, column.stride, row_indices, start, count,
            out,
        )
    elif column.itemsize == 8:
        convert_values(
            <const cnp.npy_longlong*>column.data, column.stride, row_indices, start,
            count, out,
        )
    elif column.itemsize == 4:
        convert_values(
            <const cnp.npy_int*>column.data, column.stride, row_indices, start, count,
            out,
        )
    elif column.itemsize == 2:
        convert_values(
            <const cnp.npy_short*>column.data, column.stride, row_indices, start, count,
            out,
        )
    else:
        convert_values(
            <const cnp.npy_byte*>column.data, column.stride, row_indices, start, count,
            out,
        )


cdef const double* read_vector(
    const Column* column, intp start, intp count, double* buffer
) noexcept nogil:
    """Return `count` float64 values of `column` from row `start`, padded with zeros.

    The result is the column's own memory where possible, and otherwise `buffer`. Its
    length is a multiple of ROW_PADDING. An absent column reads as ones.
    """
    cdef intp i
    if column.data == NULL:
        for i in range(count):
            buffer[i] = 1
    elif count % ROW_PADDING == 0 and is_contiguous_float(column, 8):
        prefetch(column.data + 8 * (start + 2 * count))
        return <const double*>column.data + start
    else:
        copy_column(column, NULL, start, count, buffer)
    for i in range(count, round_up(count, ROW_PADDING)):
        buffer[i] = 0
    return buffer
