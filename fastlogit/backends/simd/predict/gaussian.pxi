# Gaussian scores: constant[k] - |(x - mean[k]) R[k]|^2 / 2, R triangular or diagonal.


cdef struct GaussianModel:
    intp n_classes
    bint is_diagonal
    const double* constants
    double* means  # padded
    double* roots  # each R in strips; if diagonal, its squares as a padded vector
    intp root_step  # doubles from one R to the next; 0 if the classes share one
    BlockTile block_tile


cdef inline void compute_strip_squares(
    const double* rows, const double* strip, intp stride, intp depth, vec* squares,
    int WIDTH,
) noexcept nogil:
    """Set `squares` to |x R|^2 for four `rows`, over WIDTH vectors of `strip`."""
    cdef vec z[12]
    cdef vec sums
    cdef int a, b
    sum_outer_products(<vec*>rows, stride, <vec*>strip, 1, 3, depth, z, WIDTH, 4)
    for a in range(4):
        sums = splat(0)
        for b in range(WIDTH):
            sums = sums + z[3 * a + b] * z[3 * a + b]
        squares[a] = sums


cdef intp pack_root_strips(const double* root, intp d, double* out) noexcept nogil:
    """Copy the triangle `root` to `out` in strips of three vectors, from the right.

    Return the number of doubles. If `out` is NULL, only count them.
    """
    cdef intp i, first, depth, size = 0, end = round_up(d, LANES)
    while end > 0:
        first, depth = max(end - 3 * LANES, 0), min(end, d)
        for i in range(depth if out != NULL else 0):
            memcpy(
                out + size + 3 * LANES * i, root + i * d + first, (depth - first) * 8
            )
        size, end = size + 3 * LANES * depth, first
    return size


cdef void add_squared_distances(
    const Tile* tile, const double* strip, double* out
) noexcept nogil:
    """Compute out += |x R|^2 for each row x of `tile`; `strip` holds R."""
    cdef intp t, depth, stride = tile.stride, d = tile.n_columns - 1
    cdef intp end = round_up(d, LANES) // LANES
    cdef const double* rows
    cdef vec squares[4]
    while end > 0:
        depth = min(end * LANES, d)
        for t in range(0, tile.n_rows, 4):
            rows = <double*>tile.data + t * stride
            if end >= 3:
                compute_strip_squares(rows, strip, stride, depth, squares, 3)
            elif end == 2:
                compute_strip_squares(rows, strip, stride, depth, squares, 2)
            else:
                compute_strip_squares(rows, strip, stride, depth, squares, 1)
            add_lane_sums(out + t, squares)
        strip, end = strip + 3 * LANES * depth, end - 3


cdef void init_gaussian_model(
    GaussianModel* model, const Block* block, const double* means, const double* roots,
    intp n_roots, Arena* arena,
) noexcept nogil:
    """Allocate `model`, and pack `means` and `n_roots` `roots` into it."""
    cdef intp i, k, d = block.X.n_dense, size = get_padded_size(block, 1)
    if not model.is_diagonal:
        init_block_tile(&model.block_tile, block, arena)
        size = pack_root_strips(NULL, d, NULL)
    model.means = allocate_doubles(arena, model.n_classes * block.padded_width)
    model.roots = allocate_doubles(arena, n_roots * size)
    model.root_step = size * (n_roots > 1)
    if arena.failed:
        return
    for k in range(model.n_classes):
        memcpy(model.means + k * block.padded_width, means + k * d, d * 8)
    for k in range(n_roots):
        if model.is_diagonal:
            for i in range(d):
                model.roots[k * size + i] = roots[k * d + i] * roots[k * d + i]
        else:
            pack_root_strips(roots + k * d * d, d, model.roots + k * size)


cdef void compute_gaussian_scores(
    GaussianModel* model, Block* block, double* scores
) noexcept nogil:
    """Write each class's `scores` for the rows of `block`."""
    cdef double* score
    cdef intp i, k
    for k in range(model.n_classes):
        score = scores + k * block.capacity
        block.centre = model.means + k * block.padded_width
        if model.is_diagonal:
            compute_eta(block, model.roots + k * model.root_step, 1, score, True)
        else:
            pack_block(&model.block_tile, block)
            memset(score, 0, block.capacity * 8)
            add_squared_distances(
                &model.block_tile.tile, model.roots + k * model.root_step, score
            )
        for i in range(block.n_rows):
            score[i] = model.constants[k] - 0.5 * score[i]


def predict_gaussian(X, means, roots, constants, int kind, out, intp start, intp stop):
    """Write the predictions of rows `start` to `stop` to `out`.

    See `protocol.Backend`.
    """
    cdef Scratch scratch = Scratch.__new__(Scratch)
    means, roots = as_contiguous(means), as_contiguous(roots)
    constants = as_contiguous(constants)
    cdef intp i, K = len(constants)
    cdef bint log_odds = kind == SCORE and out.ndim == 1, is_finite = True
    cdef Output output = describe_output(kind, out)
    cdef Matrix matrix
    cdef Block block
    cdef GaussianModel model
    describe_matrix(&matrix, X, None, scratch)
    # A large R leaves the cache between blocks, so the blocks get more rows.
    cdef intp n_vectors = (
        matrix.n_dense if matrix.n_dense > 64 and roots.ndim == 3 else 1
    )
    init_block(&block, &matrix, NULL, stop - start, &scratch.arena, n_vectors)
    model.n_classes = K
    model.is_diagonal = roots.ndim == 2
    model.constants = get_data(constants)
    init_gaussian_model(
        &model, &block, get_data(means), get_data(roots), len(roots), &scratch.arena
    )
    cdef double* scores = allocate_doubles(&scratch.arena, 2 * K * block.capacity)
    scratch.check_status()
    with nogil:
        while is_finite and start < stop:
            read_block(&block, start, stop)
            compute_gaussian_scores(&model, &block, scores)
            for i in range(block.n_rows if log_odds else 0):
                scores[i] = scores[block.capacity + i] - scores[i]
            is_finite = write_predictions(
                &block, scores, 1 if log_odds else K, start, output
            )
            start += block.n_rows
    return is_finite
