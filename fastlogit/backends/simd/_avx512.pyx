"""As the AVX2 build, but products of matrices take vectors of eight doubles."""

include "module.pxi"
