"""Integer codes that the back ends share. `simd/core/codes.pxi` repeats the values."""

# Families
BINOMIAL = 0
MULTINOMIAL = 1
GAUSSIAN = 2
GAUSSIAN_LOG = 3
POISSON = 4
GAMMA_INVERSE = 5
GAMMA_LOG = 6
PROBIT = 7
CLOGLOG = 8
CUSTOM = 9  # passed as a `CustomFamilyCode`
EXPECTED = 16  # a flag that selects Fisher's weights in place of the observed Hessian

#: Every code that a back end accepts. Any other is a ValueError.
FAMILY_CODES = frozenset(
    [*range(CUSTOM + 1), *(EXPECTED + code for code in (GAMMA_LOG, PROBIT, CLOGLOG))]
)

# Kinds of prediction
SCORE = 0
PROBABILITY = 1
LOG_PROBABILITY = 2
CLASS_INDEX = 3
EXPONENTIAL = 4  # e^score

MAX_EXPONENT = 88  # the maximum score for EXPONENTIAL; float32 overflows near 88.7

# Forms of scatter
POOLED = 0
PER_CLASS = 1
DIAGONAL = 2
FACTORED = 3  # pooled, as a few rows whose Gram matrix it is; no kernel computes it

# Results of `compiled.check_sparse_structure`, in order of severity
VALID_STRUCTURE = 0
DUPLICATE_INDEX = 1
INDEX_OUT_OF_RANGE = 2
INVALID_INDPTR = 3


class CustomFamilyCode(int):
    """The code `CUSTOM`, with the ``address`` of the family's compiled loss."""

    address: int
    owner: object  # keeps the compiled function alive
