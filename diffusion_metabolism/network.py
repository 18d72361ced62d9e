"""A diffusion matrix as links between points, and the compiled loops that multiply by it and solve with it.

They are the stage's largest cost. Keeping each link once halves the memory that a product reads.
"""

import numpy as np
from numba import njit
from scipy import sparse

from anatomy.model import Floats, Indices

MAX_ITERATIONS = 2000

type Links = tuple[Indices, Indices, Floats]  # the strict upper triangle by rows: starts, columns and entries


class Network:
    """A symmetric matrix with a dominant band beside its diagonal: points are numbered up each column of the disc."""

    def __init__(self, matrix: sparse.csr_array) -> None:
        above = matrix.indices > np.repeat(np.arange(matrix.shape[0], dtype=np.int32), np.diff(matrix.indptr))
        kept = np.flatnonzero(above)
        # Unsigned indices spare Numba's test for negative ones.
        starts, columns = np.searchsorted(kept, matrix.indptr).astype(np.uint32), matrix.indices[kept].astype(np.uint32)
        self._links = starts, columns, matrix.data[kept]
        self.diagonal, self._next = matrix.diagonal(), np.r_[np.minimum(matrix.diagonal(1), 0), 0]
        # Obtuse cells can make a row's neighbours outweigh it; the preconditioner must stay positive definite.
        self._dominant = np.maximum(self.diagonal, -1.000001 * (self._next + np.roll(self._next, 1)))

    def times(self, values: Floats) -> Floats:
        return _product(self._links, self.diagonal, values, np.empty_like(values))

    def solve(self, added_diagonal: Floats, right: Floats, reduction: float) -> Floats:
        """Iterate until the residual has shrunk by `reduction`, or give up: the caller checks the result."""
        diagonal, dominant = self.diagonal + added_diagonal, self._dominant + added_diagonal
        return _conjugate_gradients(self._links, diagonal, dominant, self._next, right, reduction)


@njit(cache=True, fastmath=True)
def _product(links: Links, diagonal: Floats, values: Floats, product: Floats) -> Floats:
    starts, columns, entries = links
    for row in range(len(values)):
        product[row] = diagonal[row] * values[row]
    for row in range(len(values)):
        own, total = values[row], 0.0
        for link in range(starts[row], starts[row + 1]):
            entry, column = entries[link], columns[link]
            total += entry * values[column]
            product[column] += entry * own
        product[row] += total
    return product


@njit(cache=True, fastmath={"contract", "reassoc"}, error_model="numpy")
def _conjugate_gradients(
    links: Links, diagonal: Floats, dominant: Floats, beside: Floats, right: Floats, reduction: float
) -> Floats:
    """Preconditioned by the tridiagonal matrix (`dominant`, `beside`), as L D Lᵀ: an exact solve along each column."""
    count = len(right)
    per_pivot, lower, lost = np.empty(count), np.zeros(count + 1), 0.0
    for row in range(count):
        per_pivot[row] = 1 / (dominant[row] - lost)
        lower[row + 1] = beside[row] * per_pivot[row]
        lost = lower[row + 1] * beside[row]

    solution, direction, work, residual = np.zeros(count), np.zeros(count), np.zeros(count), right.copy()
    allowed, length, last_fit = reduction**2 * (right * right).sum(), 0.0, np.inf
    for _ in range(MAX_ITERATIONS):
        size, fit, carried = 0.0, 0.0, 0.0
        for row in range(count):
            solution[row] += length * direction[row]
            residual[row] -= length * work[row]
            size += residual[row] ** 2
            carried = residual[row] - lower[row] * carried
            work[row] = carried * per_pivot[row]
            fit += carried * work[row]
        if not size > allowed:
            break
        kept, last_fit = fit / last_fit, fit
        for row in range(count - 1, -1, -1):
            carried = work[row] - lower[row + 1] * carried
            direction[row] = carried + kept * direction[row]
        _product(links, diagonal, direction, work)
        curvature = 0.0
        for row in range(count):
            curvature += direction[row] * work[row]
        length = fit / curvature
    return solution
