# The source of every instruction-set build, as one translation unit, so that kernels
# inline across files. A directory uses only those that are included before it.
#
# Conventions:
# - An argument named in capitals is a constant at every call site, so the compiler
#   specialises the inlined function on it. `TYPE` only selects a fused type.
# - `init_*` functions allocate from an `Arena`; the caller checks `arena.failed`.
# - `start` and `stop` bound a half-open range, of rows unless stated otherwise.
# - `gradient_eta` and `hessian_weight` are the first and second derivatives of a row's
#   weighted loss in its linear predictor `eta`.

# SIMD primitives, memory and NumPy access.
include "core/imports.pxi"
include "core/vectors.pxi"
include "core/vector_math.pxi"
include "core/codes.pxi"
include "core/signals.pxi"
include "core/arena.pxi"
include "core/arrays.pxi"

# Reading X in any layout.
include "matrix/descriptor.pxi"
include "matrix/sparse_rows.pxi"
include "matrix/block_reader.pxi"
include "matrix/gather.pxi"
include "matrix/sorting.pxi"
include "matrix/value_ranges.pxi"
include "matrix/sparse_structure.pxi"

# Products of X, and the Cholesky factorisation.
include "blas/microkernel.pxi"
include "blas/dense_products.pxi"
include "blas/sparse_products.pxi"
include "blas/panel_products.pxi"
include "blas/block_products.pxi"
include "blas/gram.pxi"
include "blas/sparse_gram.pxi"
include "blas/cholesky.pxi"
include "blas/packed_factors.pxi"
include "blas/float32_scores.pxi"
include "blas/group_sums.pxi"
include "blas/sparse_moments.pxi"
include "blas/class_moments.pxi"

# Losses and their derivatives, summed over rows.
include "glm/family_formulas.pxi"
include "glm/block_loss.pxi"
include "glm/class_sample.pxi"
include "glm/row_pass.pxi"
include "glm/gram_accumulator.pxi"
include "glm/reductions.pxi"
include "glm/sampled_dense.pxi"
include "glm/float32_gradient.pxi"
include "glm/packed_problem.pxi"
include "glm/rows.pxi"
include "glm/sampled_sparse.pxi"

# Predictions of fitted models.
include "predict/outputs.pxi"
include "predict/many_scores.pxi"
include "predict/float32_products.pxi"
include "predict/linear.pxi"
include "predict/gaussian.pxi"

# Solver loops that run without the GIL.
include "solvers/small_newton.pxi"
include "solvers/gram_coordinate_descent.pxi"
include "solvers/small_lasso.pxi"
include "solvers/small_firth.pxi"
include "solvers/lbfgs.pxi"
include "solvers/column_coordinate_descent.pxi"
include "solvers/sgd_rates.pxi"
include "solvers/sgd.pxi"
include "solvers/batched_fits.pxi"

# The implementation of `api.pxd`.
include "c_api/request.pxi"
include "c_api/handlers.pxi"
