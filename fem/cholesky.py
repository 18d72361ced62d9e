"""A sparse Cholesky factor for many solves between factorisations.

It only steers the iteration, whose residuals are in double precision, so single precision is enough. CHOLMOD
factorises. The triangular solves are compiled here because they are the solver's largest cost, and these take under
half the time of CHOLMOD's.
"""

import numpy as np
from numba import njit
from scipy import sparse

from anatomy.model import Floats, Indices
from fem.engines import importing_engines
from tmjlab.errors import SolverError

with importing_engines():
    from sksparse.cholmod import CholeskyFactor, CholmodNotPositiveDefiniteError


class Cholesky:
    """Factors of matrices that share the pattern of one lower triangle, analysed once."""

    def __init__(self, lower: sparse.csc_array) -> None:
        self._matrix = lower.astype(np.float32)
        self._symbolic = CholeskyFactor(self._matrix, lower=True, order="metis", supernodal_mode="supernodal")
        self._order = np.array(self._symbolic.perm)

    def factorise(self, values: Floats) -> None:
        self._matrix.data[:] = values
        # Factorising leaves the factor in a form that factorises four times slower, so start from a copy.
        numeric = self._symbolic.copy()
        try:
            numeric.factorize(self._matrix)
        except CholmodNotPositiveDefiniteError as error:
            raise SolverError("A part is free to move. Check that every part is fixed or attached.") from error
        factor = numeric.get_factor()  # a copy: the `factor` view of scikit-sparse 0.5 is never freed
        starts, rows = factor.indptr, factor.indices
        lengths = np.diff(starts)
        continues = (lengths[:-1] == lengths[1:] + 1) & (rows[starts[:-2] + 1] == np.arange(1, len(lengths)))
        supernodes = np.flatnonzero(np.r_[True, ~continues, True])
        self._arrays = factor.data, rows.view(np.uint32), starts.astype(np.uint64), supernodes.astype(np.uint64)

    def solve(self, right_side: Floats) -> Floats:
        values = right_side[self._order].astype(np.float32)
        _substitute(*self._arrays, values)
        solution = np.empty_like(right_side)
        solution[self._order] = values
        return solution


@njit(cache=True, fastmath=True, error_model="numpy")
def _substitute(entries: Floats, rows: Indices, starts: Indices, supernodes: Indices, values: Floats) -> None:
    """Solve L Lᵀ x = values in place.

    A supernode is a run of columns that share their rows, so its inner loops are dense once those rows are gathered.
    They vectorise only with unsigned indices, which spare Numba's test for negative ones.
    """
    one, count = np.uint64(1), len(supernodes) - 1
    dense = np.empty_like(values)
    for turn in range(2 * count):
        forward = turn < count
        supernode = turn if forward else 2 * count - 1 - turn
        first, width = supernodes[supernode], supernodes[supernode + 1] - supernodes[supernode]
        top, height = starts[first], starts[first + one] - starts[first]
        for row in range(height):
            dense[row] = values[rows[top + row]]
        if forward:
            for column in range(width):
                at = starts[first + column] - column
                dense[column] = value = dense[column] / entries[at + column]
                for row in range(column + one, height):
                    dense[row] -= entries[at + row] * value
        else:
            for step in range(width):
                column = width - one - step
                at, total = starts[first + column] - column, np.float32(0)
                for row in range(column + one, height):
                    total += entries[at + row] * dense[row]
                dense[column] = (dense[column] - total) / entries[at + column]
        for row in range(height if forward else width):
            values[rows[top + row]] = dense[row]
