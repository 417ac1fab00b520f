# The passes as Python methods. `protocol.Rows` documents their arguments and results.


cdef class Rows(Scratch):
    """Data bound to a family. Methods may run concurrently on several threads."""

    cdef Problem problem
    cdef tuple references  # keep the arrays of `problem` alive
    cdef intp n_rows

    def __init__(
        self, X, y, weight, offset, family, intp n_outputs, centre, row_indices
    ):
        check_family(family)
        centre = as_contiguous(centre)
        self.references = X, y, weight, offset, centre, row_indices, family
        self.n_rows = len(y)
        describe_matrix(&self.problem.X, X, row_indices, self)
        if centre.shape != (self.problem.X.n_columns,) or not (
            n_outputs == 1 or (n_outputs > 1 and family == MULTINOMIAL)
        ):
            raise ValueError(
                f"the model's state does not suit its columns or family: centre has "
                f"shape {centre.shape} for {self.problem.X.n_columns} columns, and "
                f"n_outputs={n_outputs} for family code {family}"
            )
        self.problem.y = describe_column(y, 0)
        self.problem.weight = describe_column(weight, 0)
        self.problem.offsets = describe_columns(offset, n_outputs, self)
        self.problem.centre = get_data(centre)
        self.problem.family, self.problem.n_outputs = family, n_outputs
        if self.problem.family == CUSTOM:
            self.problem.loss_function = <LossFunction><size_t>family.address

    cdef Scratch init_pass(self, RowPass* row_pass, intp n_rows):
        """Allocate `row_pass` for `n_rows` rows, and return the owner of its memory."""
        cdef Scratch scratch = Scratch.__new__(Scratch)
        init_pass(row_pass, &self.problem, n_rows, &scratch.arena)
        row_pass.signals = &scratch.signals
        scratch.check_status()
        return scratch

    cdef double* pad_vector(
        self, RowPass* row_pass, vector, Scratch scratch
    ) except NULL:
        """Return a padded copy of the parameter `vector`, allocated from `scratch`."""
        cdef intp K = self.problem.n_outputs
        cdef double* out = allocate_doubles(
            &scratch.arena, get_padded_size(&row_pass.block, K)
        )
        scratch.check_status()
        pad_parameters(&row_pass.block, get_data(vector), K, out)
        return out

    def compute_derivatives(self, theta, sketch, intp start, intp stop):
        """Return the loss at `theta`, its gradient and any Gram matrices."""
        cdef RowPass row_pass
        cdef GramAccumulator accumulator
        cdef GramAccumulator* gram = NULL
        cdef Scratch scratch = self.init_pass(&row_pass, stop - start)
        cdef intp size = self.problem.X.n_columns + 1, n_gram_values = 0
        cdef intp n_parameters = self.problem.n_outputs * size
        if sketch is not None:
            scale, rates, use_float32, row_fraction, cutoff, pearson = sketch
            gram = &accumulator
            init_gram_accumulator(
                gram, &row_pass, get_data(scale), get_data(rates), use_float32,
                &scratch.arena,
            )
            scratch.check_status()
            gram.row_fraction, gram.cutoff, gram.pearson = row_fraction, cutoff, pearson
            n_gram_values = gram.n_grams * size * size
        cdef cnp.ndarray result = create_vector(1 + n_parameters + n_gram_values)
        cdef double* out = get_data(result)
        cdef double* theta_data = get_data(theta)
        with nogil:
            out[0] = sum_derivatives(
                &row_pass, gram, start, stop, theta_data, out + 1,
                out + 1 + n_parameters,
            )
        scratch.check_status()
        return result

    def compute_gradient(self, theta, bint use_float32, sample, intp start, intp stop):
        """Return the loss at `theta` and its gradient; see `compiled`."""
        cdef Scratch scratch = Scratch.__new__(Scratch)
        cdef RowPass row_pass
        cdef Float32Gradient state
        cdef double* theta_data = get_data(theta)
        cdef cnp.ndarray result = create_vector(1 + len(theta))
        cdef double* out = get_data(result)
        cdef ClassSample sampled
        cdef ClassSample* to_sample = NULL
        if sample is not None:
            sampled, to_sample = describe_class_sample(sample), &sampled
            assert len(sample.rates) == self.problem.n_outputs + 1 > 2
        if use_float32:
            assert self.problem.n_outputs >= MIN_STRIP_ROWS
            assert self.problem.X.nonzeros.indices == NULL
        with nogil:
            init_pass(
                &row_pass, &self.problem, stop - start, &scratch.arena, NULL,
                use_float32,
            )
            row_pass.signals, row_pass.sample = &scratch.signals, to_sample
            if use_float32 and not scratch.arena.failed:
                init_float32_gradient(&state, &row_pass, theta_data, &scratch.arena)
            if use_float32 and not scratch.arena.failed:
                out[0] = sum_float32_gradient(&state, start, stop, out + 1)
            elif not scratch.arena.failed:
                out[0] = sum_derivatives(
                    &row_pass, NULL, start, stop, theta_data, out + 1, NULL
                )
        scratch.check_status()
        return result

    def write_squared_norms(self, factors, out, intp start, intp stop):
        """Write each centred row's squares times `factors` to `out`; return True."""
        cdef RowPass row_pass
        cdef Scratch scratch = self.init_pass(&row_pass, stop - start)
        cdef Block* block = &row_pass.block
        cdef double* norms = get_data(out)
        pad_parameters(block, get_data(factors), 1, row_pass.theta)
        block.read_once = True
        with nogil:
            while start < stop:
                read_block(block, start, stop)
                compute_eta(block, row_pass.theta, 1, row_pass.buffer, True)
                memcpy(norms + start, row_pass.buffer, block.n_rows * 8)
                start = get_next_start(&row_pass, start, stop)
        scratch.check_status()
        return True

    def multiply_sampled_hessian(self, sample, vector, intp start, intp stop):
        """Return the result of `sum_sampled_rows`; `vector` may be None."""
        cdef Scratch scratch = Scratch.__new__(Scratch)
        cdef ClassSample sampled = describe_class_sample(sample)
        cdef const double* vector_data = get_data(vector)
        result = create_vector(
            (self.problem.n_outputs + 1) * (self.problem.X.n_dense + 2)
        )
        cdef double* out = get_data(result)
        assert self.problem.X.nonzeros.indices == NULL
        with nogil:
            sum_sampled_rows(
                &sampled, &self.problem, vector_data, start, stop, out, &scratch.arena,
                &scratch.signals,
            )
        scratch.check_status()
        return result

    def compute_losses(self, thetas, intp start, intp stop):
        """Return the loss at each row of `thetas`."""
        cdef RowPass row_pass
        cdef Scratch scratch = self.init_pass(&row_pass, stop - start)
        cdef intp count = len(thetas), n = count * self.problem.n_outputs
        cdef double* padded = allocate_doubles(
            &scratch.arena, get_padded_size(&row_pass.block, n)
        )
        cdef double* etas = allocate_doubles(
            &scratch.arena, n * row_pass.block.capacity
        )
        scratch.check_status()
        result = zeros(count)
        cdef double* out = get_data(result)
        pad_parameters(&row_pass.block, get_data(thetas), n, padded)
        with nogil:
            sum_losses(&row_pass, start, stop, padded, count, etas, out)
        scratch.check_status()
        return result

    def compute_hessian_diagonal(self, theta, intp start, intp stop):
        """Return the first row of X'WX at `theta`, then its diagonal."""
        cdef RowPass row_pass
        cdef Scratch scratch = self.init_pass(&row_pass, stop - start)
        cdef intp n = row_pass.n_hessian_weights
        cdef double* squares = allocate_doubles(
            &scratch.arena, get_padded_size(&row_pass.block, n)
        )
        scratch.check_status()
        result = create_vector(2 * n * (self.problem.X.n_columns + 1))
        cdef double* out = get_data(result)
        cdef double* theta_data = get_data(theta)
        with nogil:
            sum_hessian_diagonal(&row_pass, start, stop, theta_data, squares, out)
        scratch.check_status()
        return result

    def compute_row_derivatives(self, theta, intp start, intp stop):
        """Return the loss at `theta`, and each row's derivatives in eta."""
        cdef RowPass row_pass
        cdef Scratch scratch = self.init_pass(&row_pass, stop - start)
        result = create_vector((self.problem.n_outputs + 1) * (stop - start))
        cdef double* out = get_data(result)
        cdef double* theta_data = get_data(theta)
        cdef double loss
        with nogil:
            loss = write_row_derivatives(&row_pass, start, stop, theta_data, out)
        scratch.check_status()
        return loss, result.reshape(-1, stop - start)

    def multiply_hessian(self, theta, vector, intp start, intp stop):
        """Return the Hessian at `theta` times `vector`."""
        cdef RowPass row_pass
        cdef Scratch scratch = self.init_pass(&row_pass, stop - start)
        cdef double* padded = self.pad_vector(&row_pass, vector, scratch)
        result = create_vector(len(vector))
        cdef double* out = get_data(result)
        cdef double* theta_data = get_data(theta)
        with nogil:
            sum_hessian_product(&row_pass, start, stop, theta_data, padded, out)
        scratch.check_status()
        return result

    def compute_max_eta_change(self, theta, step, intp start, intp stop):
        """Return the maximum change that `step` makes in any row's eta at `theta`."""
        cdef RowPass row_pass
        cdef Scratch scratch = self.init_pass(&row_pass, stop - start)
        cdef double* padded = self.pad_vector(&row_pass, step, scratch)
        cdef double* theta_data = get_data(theta)
        cdef double result
        with nogil:
            result = find_max_eta_change(&row_pass, start, stop, theta_data, padded)
        scratch.check_status()
        return result
