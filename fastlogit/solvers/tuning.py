"""The solvers' thresholds, in one place.

Those of the first two sections define what a result means. The others affect only
speed: whatever they are, a fit ends on a certificate or says that it has none. Costs
are in CPU cycles. The compiled loops have their own, in backends/simd/solvers.
"""

# Accuracy

DEFAULT_TOL = 1e-3  # suffices for a fit that rounding keeps from a smaller tol
REFINEMENT_TOL = 1e-9  # to which a fit goes on if its steps are cheap
RELATIVE_GAP = 1e-2  # times tol^2: a penalised fit's gap, as a part of its objective
MAX_CERTIFIED_ETA_CHANGE = 0.1  # of a step whose Hessian still bounds the gap
MAX_UNMEASURED_ETA_CHANGE = 0.02  # an estimate above it is checked on every row
MAX_STEEPNESS = 700  # of any family's log Hessian weight in eta, as the kernels cap it
SAME_HESSIAN_ERROR = 1e-2  # times tol: a Hessian this close serves for the covariance
ASSUMED_DISPERSION = 1e-4  # of that of errors as large as the mean, before it is known
MIN_DISPERSION = 1e-18  # likewise, at a perfect fit
PATH_START_TOL = 1e-6
SEPARATED_PENALTY = 1e-13  # that bounds a separated, unpenalised coefficient on a path

# Rank and separation. A pivot ratio is a residual's squared norm over its column's.

ALIASED_PIVOT_RATIO = 1e-22  # the square of the tolerance of R's glm
FLOAT64_ROUNDING_FLOOR = 1e-28  # the pivot ratio that the last digits of X account for
FLOAT32_ROUNDING_FLOOR = 1e-14
FULL_RANK_FLOOR_SCALE = 1e-3  # of those three, once the rank is settled
SATURATED_PROBABILITY = 1e-8  # a row this close to its limit is fitted perfectly
IMPOSSIBLE_CLASS_OFFSET = -1000.0  # makes a probability underflow to 0
VANISHED_DECREMENT = 1e-5  # in standard errors: without a certificate, test separation
NULL_VECTOR_THRESHOLD = 1e-6  # below it, an entry of a scaled null vector counts as 0
NOISE_MARGIN = 100  # times an entry's estimated error
MAX_RANK_PROBES = 50  # each of which finds one aliased column
RANK_PROBE_ERROR = 1e-4  # in standard deviations; a probe fails with about this chance
NULL_VECTOR_RESIDUAL = 1e-24  # the squared residual per parameter at which a probe ends
MAX_PROBED_CONDITION = 1e10  # beyond it, a factor has to decide the rank

# Rounding

FLOAT64_GRAM_ERROR = 1e-15  # of an entry of X'WX, relative to its diagonal
FLOAT32_GRAM_ERROR = 1e-7
FLOAT64_JITTER = 1e-14  # added to a unit diagonal, to keep the matrix positive definite
FLOAT32_JITTER = 1e-6
RESOLVED_PIVOT_RATIO = 1e-8  # a smaller one keeps under 7 digits in float64
FLOAT32_PIVOT_RATIO = 2e-5  # a smaller one is lost in float32
ORTHOGONAL_PIVOT_RATIO = 1e-2  # a residual column is replaced again until it has this
WELL_CONDITIONED_PIVOT_RATIO = 1e-5
MAX_FACTOR_ROUNDS = 6  # of replacing columns by their residuals
MAX_ROUNDING_ERROR = 0.1  # of a factor whose step may serve as evidence
ETA_ROUNDING = 2e-16  # of the sum of the magnitudes of its terms
VALUE_ROUNDING = 1e-13  # of an objective's value, relatively
VALUE_RESOLUTION = 1e-11  # a smaller relative decrease is no progress
VALUE_NOISE = 1e-7  # in the value if eta has lost digits, as on collinear columns
FLOAT32_VALUE_NOISE = 1e-8
PERFECT_FIT_NOISE = 1e-14  # in the value, relative to the loss of predicting 0
GRADIENT_ROUNDING_GAP = 1e-24  # times the value
NOISE_ROUNDING_GAP = 1e-10  # times the noise at a perfect fit
STALLED_NOISE_GAP = 1e-6  # likewise, for a refinement that makes no more progress
MIN_LINEAR_GAP = 1e-12  # times the value, for a gap that is linear in the gradient
MAX_VALUE_CANCELLATION = 1e3  # a last step's squared decrement, over the value left
MIN_NORMAL_NUMBER = 1e-300
MIN_FLOAT32_WEIGHT = 1e-20  # of the largest; products of smaller ones are subnormal

# Size limits, in parameters

MAX_DIRECT_SIZE = 6000  # of a matrix that is factored routinely
MAX_FACTOR_SIZE = 12_000  # of one that is factored as a last resort
MAX_CONFIRMING_FACTOR_SIZE = 3000  # of one that only confirms separation
MAX_LASSO_GRAM_SIZE = 3000
SMALL_LASSO_GRAM_SIZE = 350  # a larger Hessian pays only where the rows are many more
MAX_STRONG_BLOCK_SIZE = 3000
MAX_HEAVY_BLOCK = 1000
MAX_SGD_FACTOR_SIZE = 3000

# Choosing a solver

CHEAP_STEP_COST = 1_000_000
CHEAP_QUADRATIC_MULTIPLE = 5  # as least squares needs only one factor
COMPILED_STEP_COST = 1_200_000  # up to this, the compiled loops beat sampling
UNSAMPLED_COMPILED_FACTOR = 1.5  # for the lasso and Firth, which gain less from it
IO_BOUND_MULTIPLE = 4  # a Hessian may cost so many times the overhead of a pass
CHEAP_GRAM_PASSES = 8  # a Gram matrix that costs fewer passes is cheap
TYPICAL_NEWTON_STEPS = 7
TYPICAL_LBFGS_STEPS = 50
MIN_LBFGS_BUDGET = 30  # steps for which L-BFGS is worth trying
MAX_LBFGS_STEPS = 700
UNPENALIZED_LBFGS_STEPS = 100
MIN_NEWTON_CG_BUDGET = 500  # passes for which conjugate gradients are worth trying
MIN_PROBE_PASSES = 200  # likewise, for one linear solve
MIN_COLUMNS_PER_ROW = 3  # for the row space
SQUARE_COLUMNS_PER_ROW = 0.9
MAX_ROW_SPACE_ROWS = 3000
ELIMINATION_COST = 60  # for each value of X
MIN_ELIMINATED_COLUMNS = 400
MIN_ELIMINATED_FRACTION = 0.3  # of the columns
AUXILIARY_MAX_ITER = 200  # of fits that only provide a start or a baseline

# Linear algebra

MAX_BLAS_DOT_LENGTH = 5000  # on longer vectors, BLAS starts its threads
MAX_SINGLE_SOLVES = 8  # more directions are handled as a block
BLAS_BLOCK_SIZE = 256  # columns per call, so that Ctrl-C is noticed in between
QR_BLOCK_SIZE = 128
CG_FORCING = 1e-3  # the relative error in the squared decrement of a Newton step
MIN_CG_WINDOW = 4  # iterations whose progress stands for the error that is left
MAX_CG_ITER = 5000

# Line search

MAX_LINE_SEARCH_TRIALS = 60
ARMIJO_FRACTION = 1e-4
WOLFE_FRACTION = 0.9
PROXIMAL_ARMIJO_FRACTION = 1e-2
PROXIMAL_BISECTIONS = 6
EXPONENTIAL_TAIL_FRACTION = 0.3  # of the derivative; with more left, try a longer step
MAX_EXTRAPOLATION = 16
TINY_ETA_CHANGE = 1e-3

# Newton's method

NEAR_DECREMENT = 1e-3  # in standard errors: measure the step's change in eta
STAGNANT_NEWTON_RATE = 0.5  # of successive decrements
STAGNANT_SCORING_RATE = 0.99
MAX_STAGNANT_STEPS = 4
MIN_REFINEMENT_STEPS = 6  # that least squares may take, whatever max_iter is

# Interior-point methods

FRACTION_TO_BOUNDARY = 0.99
TYPICAL_BARRIER_STEPS = 12
MIN_BARRIER_RATIO = 1e-3  # of successive weights, after a full step
BARRIER_REDUCTION = 0.1
INITIAL_BARRIER_GAP = 1e-2  # of the objective
BARRIER_DECREMENT_FRACTION = 0.1
MAX_BARRIER_STAGNANT_STEPS = 15
MAX_BARRIER_FAILURES = 5  # certificates
DOMAIN_BARRIER_RATIO = 1e-2  # of successive barriers at the boundary of a link's domain
MIN_DOMAIN_BARRIER = 2e-10  # the last one is below it; smaller slacks are rounding
DOMAIN_CENTERING = 0.1  # the decrement at which a stage ends, over the barrier's root
MIN_CENTERING_TOL = 1e-6
BOUNDARY_SLACK_RATIO = 0.3  # a slack that shrinks so fast with the barrier tends to 0
MIN_RELATIVE_ETA = 1e-13  # under the inverse link, of the terms that sum to it

# The diagonal preconditioner

STIFF_CURVATURE_RATIO = 1e6  # of the loss's curvature in a column to the penalty's
STIFFNESS_SEPARATION = 100  # over the stiffest column that the block has no room for
BLOCK_PASSES = 3  # that its exact block may cost
STRONG_BLOCK_PASSES = 200
MAX_FRAME_NONZEROS = 25  # per row; longer rows are text, with no few heavy columns
MAX_CORRELATED_COLUMNS = 4000
MIN_ROWS_FOR_CORRELATIONS = 4  # per column
COVARIANCE_ROWS_PER_COLUMN = 30
CORRELATION_SPEEDUP = 2.5  # in steps, on columns that are correlated enough to be slow
CORRELATION_JITTER = 1e-5
UNCORRELATED_PIVOT = 0.9  # if all pivot ratios are above it, the diagonal does as well

# L-BFGS

LBFGS_STEPS_PER_ITERATION = 5
LBFGS_MEMORY_RANGE = 5, 30
LBFGS_RATE_WINDOW = 6  # steps from which the rate of progress is taken
MIN_STEPS_FOR_RATE = 9
ASSUMED_REMAINING_STEPS = 6.0  # until then
REFRESH_STEPS = 2, 6  # at which the curvature has changed the most
MIN_STEPS_FOR_REFRESH = 4  # with fewer left, those are not worth their pass
REFRESH_INTERVAL = 8  # later, the diagonal is measured after so many steps,
REFRESH_DECREASE = 0.995  # and only if the objective has fallen to this fraction
RESCALING_INTERVAL = 5  # for a preconditioner that is expensive to apply
RETRY_GAP_FRACTION = 0.3  # of the predicted gap at a certificate that failed
FLOAT32_DECREMENT_FLOOR = 1e-5  # times the objective's root: 100 times the rounding
MAX_FLOAT32_TRIALS = 4  # a line search that needs more is taken to be misled

# Sketches. A column's relative spread is its typical value over its root mean square.

MIN_SKETCH_ROWS_PER_PARAMETER = 8
MAX_SKETCH_ROWS_PER_COLUMN = 3000  # with more, three steps are still needed
MAX_SKETCH_FRACTION = 0.6  # of the rows; a larger sketch takes them all
SKETCH_LOG_REDUCTION = 4.5  # of the error, that a fit needs on all the rows
SKETCH_GROWTH = 3
UNSEEN_COLUMN_SCALE = 1e6  # so that each row with such a column is sampled
WELL_SAMPLED = 5  # a column's pivot in a subsample, over the damping
RARE_COLUMN_SPREAD = 3
LIGHT_TAIL_SPREAD = 0.25
HEAVY_TAIL_SPREAD = 0.05
EXTREME_VALUE_SPREAD = 0.01  # one row may then hold the column's curvature
SKETCH_ROUNDING_MARGIN = 100  # of a pivot over the rounding of X
SKETCH_DRIFT_RANGE = 0.15, 0.4  # of the change in eta that outdates a sketch
UNMEASURED_SKETCH_ERROR = 1.5
CONTRACTION_MARGIN = 3  # of the Hessian's error over the last contraction
MAX_DRIFT_ERROR = 0.2
RARE_CLASS_SKETCH_ERROR = 0.4
MAX_FINAL_SKETCH_ETA_CHANGE = 0.01
PIVOT_AGREEMENT = 0.1
SLOW_SKETCH_RATE = 0.4
MAX_SLOW_SKETCH_STEPS = 3
MAX_SKETCH_STEPS = 30
MAX_SKETCH_TRIALS = 8  # of a line search
MIN_SKETCH_STEP_SIZE = 1e-2
SEPARATING_ETA_CHANGE = 0.3  # a step this long,
SEPARATING_DECREMENT = 0.1  # with a decrement this small, is left to Newton's method

# Subsamples and pilots

SUBSAMPLE_GROWTH = 8
SUBSAMPLE_ROWS_PER_PARAMETER = 10
MIN_SUBSAMPLE_COST = 40_000
MAX_SUBSAMPLE_STEPS = 12
SUBSAMPLE_ACCURACY = 0.6  # of its own sampling error
MIN_SUBSAMPLE_RATE = 0.15  # the part of the distance that a step is taken to leave
WARM_START_MARGIN = 1.5  # sampling errors within which a given start is kept
MAX_DOMAIN_RETREATS = 5
DOMAIN_RETREAT_FRACTION = 0.3
PILOT_ROWS_PER_COLUMN = 2  # with fewer, a pilot says next to nothing
MIN_PILOT_ROWS = 500
MAX_PROBED_PILOT_COLUMNS = 10_000
COMPLETE_PILOT_TOL_FRACTION = 1e-3

# The lasso's models

GRAM_LOG_REDUCTION = 3  # of the error, that one sketch is expected to give
GRAM_FORCING = 1e-3  # the relative error in a step's decrease
MIN_GRAM_ERROR = 0.2
SLOW_GRAM_RATE = 0.25  # of successive decreases
MAX_SLOW_GRAM_STEPS = 6  # short ones on the exact Hessian, or any on an unresolved one
FAST_GRAM_RATE = 0.02
UNRESOLVED_PIVOT_RATIO = 1e-12  # little more than the jitter
MAX_HESSIAN_DRIFT = 0.5  # the change in eta after which a Hessian is measured again
DESCENT_PIVOT_RATIO = 1e-3  # below it, the support is solved by a factor
LASSO_HESSIAN_BUDGET = 4  # a solver may go on until it has cost so many Hessian steps
MIN_DESCENT_BUDGET = 60  # passes for one penalty
MAX_DESCENT_BUDGET = 3000
TYPICAL_DESCENT_PASSES = 150
MAX_DESCENT_PASSES = 500  # in one step
INITIAL_DESCENT_RATE = 0.5
MAX_DESCENT_RATE = 0.999
DESCENT_GAP_MARGIN = 0.8  # of the target, at which a step aims
FLOAT32_FORCING = 1e-11  # float32 passes resolve no smaller part of a step's decrease
MAX_DESCENT_FORCING = 0.02
MODEL_ERROR_FACTOR = 10  # times the mean squared change in eta: the decrease undone
INITIAL_DAMPING = 0.03
DAMPING_GROWTH = 4
ACTIVE_SLACK = 0.05  # of l1; a zero that is nearer to entering is visited in each pass
ANDERSON_MEMORY = 3
SLOW_DESCENT_RATE = 0.8
MIN_DESCENT_DECREASE = 1e-20  # of the value; a smaller one is rounding
GREEDY_BLOCK_INTERVAL = 15  # passes
MAX_GREEDY_BLOCK_SIZE = 200
MIN_ROWS_FOR_PROXIMAL_LBFGS = 8  # per column
LINEAR_GAP_FACTOR = 2  # in the steps to close a linear gap, over a quadratic one
EASY_PROXIMAL_LBFGS_WORK = 10, 500  # passes, and products with its Hessian
DISTINCT_PIVOT_RATIO = 1e-2
PROXIMAL_MEMORY = 8
PROXIMAL_RATE_WINDOW = 4
INITIAL_LBFGS_RATE = 0.8
PROXIMAL_HALVING_STEPS = 25  # in which the decrease must halve
MIN_CLASS_CURVATURE_FRACTION = 1e-6  # of a column's mean over the classes
MAX_FISTA_STEPS = 1000
FISTA_FORCING = 0.02  # of the decrease; the last third of the steps must add less

# Screening

DENSE_BATCH_SIZE = 6  # penalties that share a working set
SPARSE_BATCH_SIZE = 8
MAX_CHECK_VALUES = 2**23  # of the rows' gradients that are held for one check
MIN_ENTERING_COLUMNS = 50
SCREENING_MARGIN = 0.94  # a column is expected to enter if it reaches this part of l1
REPAIR_MARGIN = 0.6
CLOSE_PENALTY_RATIO = 0.7
CONTINUATION_RATIO = 0.2  # the smallest ratio of one penalty to the last
CONTINUATION_ROWS = 20  # per parameter; more rows are hard to separate
MIN_CONTINUATION_ALPHA = 1e-12  # of the largest
INTERMEDIATE_MAX_ITER = 25
INTERMEDIATE_TOL = 5.0  # a duality gap of 25%
ENTERING_FRACTION = 1 / 6  # of the columns, that may enter beyond those that are kept
MAX_SCREENED_FRACTION = 1 / 2  # of the columns; a larger working set saves little
MAX_VIOLATOR_FRACTION = 1 / 3  # likewise
SMALL_SUPPORT_FRACTION = 1 / 15  # below it, the check dominates, so batches are doubled
SHORT_PASS_COST = 2e6
FEW_COLUMNS = 200

# Firth's estimate

FIRTH_START_RIDGE = 0.25  # times a column's squared spread
FIRTH_WEAK_RIDGE_SCALES = 1e-2, 1e-4  # of that, for further starts
FIRTH_START_TOL = 0.3
FIRTH_MEMORY = 8
FIRTH_TRUST_RADIUS = 5.0  # in eta
FIRTH_TRUSTED_DECREMENT = 0.1
FIRTH_ROUNDING_DECREMENT = 1e-6
FIRTH_CONTRACTION_MARGIN = 10
FIRTH_UNIMODAL_VARIANCE = 1.0  # of eta; below it in every row, no search is made
MAX_FIRTH_UNCERTAIN_ROWS = 8
FIRTH_MAX_START_LOSS = 30  # above that of the best maximum so far
FIRTH_BASIN_RADIUS = 0.5  # in standard errors; a restart that returns so near ends
FIRTH_SEARCH_TOL = 3e-3  # of a restart, until it proves higher
MAX_FIRTH_RESTART_ITER = 60  # likewise
MAX_FIRTH_ROUNDS = 5

# Epochs of SGD

MAX_SGD_EPOCHS = 50  # at the automatic rate, before an exact solver takes over
SGD_BOUND_FRACTION = 0.1  # of tol, for the accuracy of the lower bound
SGD_DIVERGENCE_RATIO = 1e4  # times the objective at the start
MIN_SGD_EXCESS = 1e-9  # of the objective at the start, as separated data tend to 0

# Sampled classes. A decrease is the squared decrement, relative to the objective.

SAMPLED_CLASS_RANGE = 7, 5000  # the intercepts' block of the Hessian is factored
MIN_SAMPLED_SIZE = 1500  # parameters; with fewer, the sketch is as fast
MIN_SAMPLED_SPARSE_COLUMNS = 1000
MAX_AXES_PASSES = 10  # for the principal axes, at a cycle for each of d^3
SAMPLED_MEMORY = 3
MAX_SAMPLED_STEPS = 50
SAMPLED_STAGNATION_STEPS = 12  # in which the gap or the decrease must halve
MAX_SAMPLED_TRIALS = 10  # of a line search
MAX_SAMPLED_CG_ITER = 40
SAMPLED_GAP_MARGIN = 0.8  # of the target, for the step in the intercepts
SAMPLED_FAR_DECREASE = 1e-2
WARM_START_DECREASE = 1e-4
SAMPLED_FLOAT32_DECREASE = 1e-7  # below it, a gap that does not fall is due to rounding
SAMPLED_FORCING = 0.01, 0.09  # of the squared residual: near the optimum, and far away
SAMPLED_DENSITY = 32, 8  # entries for each effective parameter, likewise
SPARSE_DENSITY = 3, 1  # lower, as the bound on a sparse row's leverage is looser
DENSITY_GROWTH = 2  # after a step that the line search shortened
FITTED_HESSIAN_WEIGHT = 0.1  # assumed for a row, over all its classes
LABEL_FLOOR = 0.3  # times the root of the decrease
CLASS_TRUST_RADIUS = 1.5  # of the root mean square change in a class's scores
ROW_TRUST_RADIUS = 5  # of the change in the range of a row's scores
INTERCEPT_DAMPING = 1e-5  # of the mean curvature of a class
MAX_SAMPLED_STIFFNESS = 1e7  # of the loss's curvature to the ridge's, in float32
MAX_FACTORS_STIFFNESS = 1e11
MAX_FACTORS_MEMORY = 0.125  # of X,
SMALL_FACTORS_BYTES = 2**24  # unless they take no more than this
FACTOR_ROWS_PER_COLUMN = 8
FACTORED_CG_ITER = 3  # what a solve takes with new factors
FACTORS_BREAK_EVEN = 0.5  # of their cost, spent on avoidable products before they start
FACTORS_REFRESH_DECREASE = 0.99  # of the objective, before they are made again
