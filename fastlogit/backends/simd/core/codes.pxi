# The integer codes of `backends/codes.py`, which documents them.


cdef enum:  # families
    BINOMIAL = 0
    MULTINOMIAL = 1
    GAUSSIAN = 2
    GAUSSIAN_LOG = 3
    POISSON = 4
    GAMMA_INVERSE = 5
    GAMMA_LOG = 6
    PROBIT = 7
    CLOGLOG = 8
    CUSTOM = 9
    EXPECTED = 16


cdef enum:  # kinds of prediction
    SCORE = 0
    PROBABILITY = 1
    LOG_PROBABILITY = 2
    CLASS_INDEX = 3
    EXPONENTIAL = 4
    MAX_EXPONENT = 88


cdef enum:  # forms of scatter
    POOLED = 0
    PER_CLASS = 1
    DIAGONAL = 2


cdef enum:  # results of `check_sparse_structure`
    VALID_STRUCTURE = 0
    DUPLICATE_INDEX = 1
    INDEX_OUT_OF_RANGE = 2
    INVALID_INDPTR = 3


cdef int check_family(int family) except -1:
    """Raise ValueError unless `family` is a code that the kernels implement."""
    cdef bint has_fisher_weight = family - EXPECTED in (GAMMA_LOG, PROBIT, CLOGLOG)
    if not (BINOMIAL <= family <= CUSTOM or has_fisher_weight):
        raise ValueError(f"unknown family code {family}")
    return 0
