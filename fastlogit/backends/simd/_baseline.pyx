"""The kernels for any CPU: vectors of two doubles (SSE2, NEON)."""

include "module.pxi"
