"""A sparse Cholesky factor for many solves between factorisations.

It only steers the iteration, whose residuals are in double precision, so single precision is enough. CHOLMOD
factorises. The triangular solves are compiled here because they are the solver's largest cost, and these take a
quarter of the time of CHOLMOD's.
"""

import numpy as np
from numba import njit
from scipy import sparse
from sksparse.cholmod import CholeskyFactor, CholmodNotPositiveDefiniteError

from anatomy.model import Floats, Indices
from tmjlab.errors import SolverError


class Cholesky:
    """Factors of matrices that share the pattern of one lower triangle, analysed once."""

    def __init__(self, lower: sparse.csc_array) -> None:
        self._matrix = lower.astype(np.float32)
        self._symbolic = CholeskyFactor(self._matrix, lower=True, order="amd", supernodal_mode="supernodal")
        self._order = np.array(self._symbolic.perm)

    def factorise(self, values: Floats) -> None:
        self._matrix.data[:] = values
        # Reading a factor turns it into a form that factorises four times slower, so work on a copy.
        self._numeric = self._symbolic.copy()
        try:
            self._numeric.factorize(self._matrix)
        except CholmodNotPositiveDefiniteError as error:
            raise SolverError("A part is free to move. Check that every part is fixed or attached.") from error
        self._factor = self._numeric.factor
        starts, rows = self._factor.indptr, self._factor.indices
        lengths = np.diff(starts)
        continues = (lengths[:-1] == lengths[1:] + 1) & (rows[starts[:-2] + 1] == np.arange(1, len(lengths)))
        self._supernodes = np.flatnonzero(np.r_[True, ~continues, True])

    def solve(self, right_side: Floats) -> Floats:
        values = right_side[self._order].astype(np.float32)
        _substitute(self._factor.data, self._factor.indices, self._factor.indptr, self._supernodes, values)
        solution = np.empty_like(right_side)
        solution[self._order] = values
        return solution


@njit(cache=True, fastmath=True, error_model="numpy")
def _substitute(entries: Floats, rows: Indices, starts: Indices, supernodes: Indices, values: Floats) -> None:
    """Solve L Lᵀ x = values in place. A supernode's columns share their rows, so its inner loops are dense."""
    dense = np.empty_like(values)
    count = len(supernodes) - 1
    for turn in range(2 * count):
        forward = turn < count
        supernode = turn if forward else 2 * count - 1 - turn
        first, width = supernodes[supernode], supernodes[supernode + 1] - supernodes[supernode]
        shared = rows[starts[first] : starts[first + 1]]
        for row in range(len(shared)):
            dense[row] = values[np.uint32(shared[row])]
        for step in range(width):
            column = step if forward else width - 1 - step
            diagonal = entries[starts[first + column]]
            below, rest = entries[starts[first + column] + 1 : starts[first + column + 1]], dense[column + 1 :]
            if forward:
                dense[column] = value = dense[column] / diagonal
                for row in range(len(below)):
                    rest[row] -= below[row] * value
            else:
                total = np.float32(0)
                for row in range(len(below)):
                    total += below[row] * rest[row]
                dense[column] = (dense[column] - total) / diagonal
        for row in range(len(shared) if forward else width):
            values[np.uint32(shared[row])] = dense[row]
