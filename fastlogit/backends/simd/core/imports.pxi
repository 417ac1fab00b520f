# The imports of every included file.

cimport numpy as cnp
from libc.math cimport (
    INFINITY, NAN, copysign, fabs, hypot, isfinite, lgamma, log, log1p, rint, sqrt,
)
from libc.stdint cimport uint16_t, uint32_t, uint64_t
from libc.stdlib cimport calloc, free, malloc
from libc.string cimport memcpy, memmove, memset

from numpy import empty, zeros

cnp.import_array()
