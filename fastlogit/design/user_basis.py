"""A user's function of a row, as a basis."""

from collections.abc import Callable, Sequence
from functools import cached_property
from inspect import signature
from typing import Any, Self

import numpy as np
from numba import carray, cfunc, literal_unroll, njit, types
from numba.extending import overload

from ..backends import user_code
from ..matrices import Array
from ..validation import settings

_ROWS = types.Array(types.float64, 2, "C", readonly=True)
_POINTER = types.CPointer(types.float64)


class Basis:
    """Terms made by any function of a row, which Numba compiles into the kernels.

    Parameters
    ----------
    function : callable
        ``function(x)`` returns the terms as a tuple of floats or an array, or
        ``function(x, out)`` writes them. ``x`` is a read-only float64 row. Values from
        outside the function are frozen when it is first used.
    n_terms : int
    names : list of str, optional

    Examples
    --------
    >>> import fastlogit as fl
    >>> ring = fl.Basis(lambda x: (x[0] ** 2 + x[1] ** 2,), 1, names=["radius^2"])
    >>> ring([[3, 4]])
    array([[25.]])
    """

    def __init__(
        self,
        function: Callable[..., Any],
        n_terms: int,
        names: Sequence[str] | None = None,
    ) -> None:
        self.n_terms = settings.check_count(n_terms, "n_terms")
        self.function = user_code.create_dispatcher(function, "function")
        self.names = None if names is None else list(map(str, names))
        if self.names is not None and len(self.names) != n_terms:
            raise ValueError(
                f"names has {len(self.names)} entries, but n_terms is {n_terms}"
            )

    def __repr__(self) -> str:
        return f"Basis({self.function.__name__}, {self.n_terms})"

    def __deepcopy__(self, memo: Any) -> Self:
        return self  # it never changes, and a clone should not compile again

    def __reduce__(self) -> tuple[Any, ...]:
        return Basis, (self.function, self.n_terms, self.names)

    def term_names(self, names: list[str]) -> list[str]:
        return self.names or [f"term {j}" for j in range(self.n_terms)]

    def __call__(self, X: Any) -> Array:
        """Return the terms for the rows ``X``."""
        X = np.ascontiguousarray(X, np.float64).view()
        if X.ndim != 2:
            raise ValueError(f"X must have 2 dimensions, not shape {X.shape}")
        X.flags.writeable, fill = False, self._fill
        out = np.empty((len(X), self.n_terms))
        try:
            count = fill(X, out)
        except Exception as error:
            raise ValueError(
                f"the basis function failed on a row of {X.shape[1]} columns, with "
                f"room for {self.n_terms} terms: {error!r}"
            ) from error
        if count != self.n_terms:
            raise ValueError(
                f"the basis function gave {count} terms, but n_terms is {self.n_terms}"
            )
        return out

    def compiled(self, d: int) -> tuple[int, None, None]:
        """Return the `CompiledBasis`, which is the same for any ``d``."""
        return self._callback.address, None, None

    @cached_property
    def _fill(self) -> Any:
        """The compiled ``fill(X, out)``. It returns the term count, early if wrong."""
        function, n_terms = self.function, self.n_terms

        def fill_in_place(X: Array, out: Array) -> int:
            out[:] = np.nan
            for i in range(len(X)):
                function(X[i], out[i])
            return n_terms

        def fill_from_result(X: Array, out: Array) -> int:
            for i in range(len(X)):
                count = _store_terms(function(X[i]), out[i])
                if count != n_terms:
                    return count
            return n_terms

        parameters = signature(function.py_func).parameters.values()
        has_out_parameter = sum(p.default is p.empty for p in parameters) == 2
        compiler = njit(
            types.intp(_ROWS, types.float64[:, ::1]), **user_code.JIT_OPTIONS
        )
        fill = fill_in_place if has_out_parameter else fill_from_result
        return user_code.run_compiler("the basis function", lambda: compiler(fill))

    @cached_property
    def _callback(self) -> Any:
        """The C function for the kernels, which writes NaN on a failure.

        The search for that NaN runs `__call__`, which raises the error.
        """
        fill, n_terms = self._fill, self.n_terms

        @cfunc(types.void(types.intp, types.intp, _POINTER, _POINTER))
        def expand(n: int, d: int, rows: Any, terms: Any) -> None:
            out = carray(terms, (n, n_terms))
            try:
                count = fill(carray(rows, (n, d)), out)
            except Exception:
                count = -1
            if count != n_terms:
                out[:] = np.nan

        return expand


def _store_terms(terms: Any, out: Array) -> int:
    raise NotImplementedError("it is only compiled")


@overload(_store_terms, jit_options=user_code.JIT_OPTIONS)
def _overload_store_terms(terms: Any, out: Array) -> Any:
    """Select the code for ``terms``: a number, a sequence or a mixed tuple."""

    def store_number(terms: Any, out: Array) -> int:
        out[0] = terms
        return 1

    def store_tuple(terms: Any, out: Array) -> int:
        count = 0
        for term in literal_unroll(terms):
            out[min(count, len(out) - 1)] = term
            count += 1
        return count

    def store_sequence(terms: Any, out: Array) -> int:
        for j in range(min(len(terms), len(out))):
            out[j] = terms[j]
        return len(terms)

    if isinstance(terms, types.Number | types.Boolean):
        return store_number
    return store_tuple if isinstance(terms, types.Tuple) else store_sequence
