# Access to NumPy arrays through NumPy's C API.


cdef inline double* get_data(cnp.ndarray array) noexcept:
    """Return the data pointer of `array`, or NULL if it is None."""
    return <double*>cnp.PyArray_DATA(array) if array is not None else NULL


cdef inline cnp.ndarray as_contiguous(array):
    """Return `array` as C-contiguous float64, copied only if necessary."""
    return cnp.PyArray_FROM_OTF(array, cnp.NPY_DOUBLE, cnp.NPY_ARRAY_IN_ARRAY)


cdef inline cnp.ndarray create_vector(cnp.npy_intp size):
    """Return an uninitialised float64 array of length `size`."""
    return cnp.PyArray_EMPTY(1, &size, cnp.NPY_DOUBLE, 0)


cdef cnp.ndarray create_padded_zeros(intp n_rows, intp d):
    """Return zeros of shape (n_rows, d), followed in memory by one spare `vec`."""
    cdef intp size = n_rows * d
    cdef cnp.ndarray buffer = create_vector(size + LANES)
    memset(get_data(buffer), 0, (size + LANES) * 8)
    return buffer[:size].reshape(n_rows, d)


cdef inline bint is_writable_float64(cnp.ndarray array, intp count) noexcept:
    """Return whether `array` is writable, contiguous float64 of size `count`."""
    cdef bint is_float64 = cnp.PyArray_TYPE(array) == cnp.NPY_DOUBLE
    cdef bint is_writable = cnp.PyArray_ISCARRAY(array)
    return is_float64 and is_writable and cnp.PyArray_SIZE(array) == count
