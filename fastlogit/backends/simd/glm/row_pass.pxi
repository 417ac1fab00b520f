# The step that every pass over the rows repeats: read a block and evaluate its loss.


cdef struct Problem:
    Matrix X
    Column y
    Column weight
    const Column* offsets  # one per output, or NULL
    const double* centre
    int family
    LossFunction loss_function  # of a CUSTOM family
    intp n_outputs


cdef struct RowPass:
    const Problem* problem
    Block block
    RowBuffers buffers
    intp n_hessian_weights  # per row: one, or for the multinomial one per class
    bint gram_prefetches  # the exact X'WX prefetches X, so the products need not
    double* theta  # padded
    double* sums  # padded
    double* y
    double* weight
    double* buffer  # one value per row, for temporary use
    const ClassSample* sample  # to fill with the rows of the pass, or NULL
    SignalMonitor* signals  # NULL if the pass cannot be interrupted
    double row_work  # approximate multiply-adds per row, for `poll_signals`


cdef void init_pass(
    RowPass* row_pass, const Problem* problem, intp n_rows, Arena* arena,
    const Matrix* X=NULL, bint use_float32=False,
) noexcept nogil:
    """Allocate `row_pass` for `n_rows` rows of `problem`.

    `X` may replace its matrix.
    """
    cdef intp K = problem.n_outputs, n = K + (problem.family == MULTINOMIAL)
    X = X if X != NULL else &problem.X
    init_block(&row_pass.block, X, problem.centre, n_rows, arena, K, use_float32)
    cdef intp stride = row_pass.block.capacity
    row_pass.problem = problem
    row_pass.n_hessian_weights = n
    row_pass.gram_prefetches = False
    row_pass.signals, row_pass.sample = NULL, NULL
    row_pass.row_work = 2 * K * (1 + X.n_dense + X.nonzeros.nnz_per_row)
    if not use_float32:
        row_pass.theta = allocate_doubles(arena, get_padded_size(&row_pass.block, K))
        row_pass.sums = allocate_doubles(arena, get_padded_size(&row_pass.block, n))
    row_pass.y = allocate_doubles(arena, (3 + 2 * K + 2 * n) * stride)
    if arena.failed:
        return
    row_pass.weight = row_pass.y + stride
    row_pass.buffer = row_pass.weight + stride
    row_pass.buffers.loss_function = problem.loss_function
    row_pass.buffers.stride, row_pass.buffers.n_outputs = stride, K
    row_pass.buffers.eta = row_pass.buffer + stride
    row_pass.buffers.gradient_eta = row_pass.buffers.eta + K * stride
    row_pass.buffers.hessian_weight = row_pass.buffers.gradient_eta + K * stride
    row_pass.buffers.probability = row_pass.buffers.hessian_weight + n * stride


cdef void begin_pass(RowPass* row_pass, const double* theta) noexcept nogil:
    """Load the parameters `theta` into `row_pass`, and zero its sums."""
    pad_parameters(&row_pass.block, theta, row_pass.buffers.n_outputs, row_pass.theta)
    memset(
        row_pass.sums, 0,
        get_padded_size(&row_pass.block, row_pass.n_hessian_weights) * 8,
    )


cdef inline intp get_next_start(
    RowPass* row_pass, intp start, intp stop
) noexcept nogil:
    """Return the row after the block at `start`, or `stop` after an interruption."""
    if poll_signals(row_pass.signals, row_pass.block.n_rows * row_pass.row_work):
        return stop
    return start + row_pass.block.n_rows


cdef inline bint is_all_ones(const double* values, intp count) noexcept nogil:
    """Return whether the `count` padded `values` all equal 1."""
    cdef vec distance = splat(0)
    cdef intp i
    for i from 0 <= i < count by LANES:
        distance = distance + vec_abs(load_f64(values + i) - splat(1))
    return sum_lanes(distance) == 0


cdef inline intp skip_masked_rows(
    const Column* weight, intp start, intp stop
) noexcept nogil:
    """Return the first row from `start` whose boolean `weight` is True, or `stop`.

    Boolean weights mask the test rows of a fold, which need not be read.
    """
    if weight.kind == b"b":
        while start < stop and not weight.data[start * weight.stride]:
            start += 1
    return start


cdef inline void read_rows(RowPass* row_pass, intp start, intp stop) noexcept nogil:
    """Read the block from row `start` into `row_pass`, with its y and weights."""
    cdef const Problem* problem = row_pass.problem
    cdef Block* block = &row_pass.block
    cdef RowBuffers* buffers = &row_pass.buffers
    read_block(block, start, stop)
    if row_pass.gram_prefetches:
        block.n_prefetched = block.n_lines
    buffers.n_padded_rows = round_up(block.n_rows, ROW_PADDING)
    buffers.y = read_vector(&problem.y, start, block.n_rows, row_pass.y)
    buffers.weight = NULL
    if problem.weight.data != NULL or block.n_rows % ROW_PADDING:
        buffers.weight = read_vector(
            &problem.weight, start, block.n_rows, row_pass.weight
        )
        if is_all_ones(buffers.weight, buffers.n_padded_rows):
            # Most blocks of a fold take the faster unweighted path.
            buffers.weight = NULL


cdef inline vec evaluate_with_offsets(RowPass* row_pass, intp start) noexcept nogil:
    """Add the offsets from row `start` to eta, and return `evaluate_loss`."""
    cdef RowBuffers* buffers = &row_pass.buffers
    cdef const Column* offsets = row_pass.problem.offsets
    add_offsets(
        &row_pass.block, offsets, start, buffers.n_outputs, buffers.eta, row_pass.buffer
    )
    cdef vec loss = evaluate_loss(row_pass.problem.family, buffers)
    if row_pass.sample != NULL:
        sample_classes(
            row_pass.sample, buffers, start, row_pass.block.n_rows, row_pass.buffer
        )
    return loss


cdef vec evaluate_next_block(RowPass* row_pass, intp start, intp stop) noexcept nogil:
    """Read the block from row `start`, compute its eta, and return `evaluate_loss`."""
    read_rows(row_pass, start, stop)
    compute_eta(
        &row_pass.block, row_pass.theta, row_pass.buffers.n_outputs,
        row_pass.buffers.eta, False,
    )
    return evaluate_with_offsets(row_pass, start)
