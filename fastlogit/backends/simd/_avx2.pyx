"""The kernels for x86-64 with AVX2 and FMA: vectors of four doubles."""

include "module.pxi"
