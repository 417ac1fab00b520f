"""The textbook implementation that the Cython kernels are tested against.

`formulas`, `kernels` and `sparse_kernels` hold the mathematics; `backend` and `rows`
adapt it to `protocol`. For ``backend="numba"``, `numba_kernels` compiles the same
functions, and `row_sampling` chooses the rows of a sampled Gram matrix.
"""
