"""The functions of `kernels`, compiled by Numba and cached on disk."""

from functools import partial
from inspect import getmembers, isfunction

from numba.extending import register_jitable

from . import formulas, kernels
from .caching import compile_cached

for _function in {f for m in (formulas, kernels) for _, f in getmembers(m, isfunction)}:
    # A dot product vectorises only if its terms may be added in another order.
    _flags = {"contract"} | ({"reassoc"} if _function is kernels.compute_dot else set())
    register_jitable(error_model="numpy", forceinline=True, fastmath=_flags)(_function)

_compile = partial(compile_cached, error_model="numpy")
compute_derivatives = _compile(kernels.compute_derivatives)
compute_gram = _compile(kernels.compute_gram)
compute_hessian_diagonal = _compile(kernels.compute_hessian_diagonal)
multiply_hessian = _compile(kernels.multiply_hessian)
compute_max_eta_change = _compile(kernels.compute_max_eta_change)
predict = _compile(kernels.predict)
predict_gaussian = _compile(kernels.predict_gaussian)
compute_ranges = _compile(kernels.compute_ranges)
add_group_sums = _compile(kernels.add_group_sums)
compute_moments = _compile(kernels.compute_moments)
