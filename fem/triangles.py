"""What contact and nutrients both ask of a sheet of triangles."""

import numpy as np

from anatomy.model import Floats, Indices


def neighbours(triangles: Indices) -> Indices:
    """The triangle across the edge opposite each corner, or -1."""
    ends = np.sort(np.stack([np.roll(triangles, -1, axis=1), np.roll(triangles, -2, axis=1)]), axis=0)
    keys = (ends[0].astype(np.int64) << 32 | ends[1]).ravel()
    order = np.argsort(keys)
    same = keys[order[1:]] == keys[order[:-1]]
    first, second = order[:-1][same], order[1:][same]
    across = np.full(keys.size, -1, dtype=np.int32)
    across[first], across[second] = second // 3, first // 3
    return across.reshape(-1, 3)


def positive_share(values: Floats) -> Floats:
    """The share of each triangle in which a linear field, given at its corners (n, 3), is positive."""
    low, middle, high = np.sort(values, axis=1).T
    with np.errstate(divide="ignore", invalid="ignore"):
        one_corner = high**2 / ((high - low) * (high - middle))
        two_corners = 1 - low**2 / ((high - low) * (middle - low))
    return np.select([high <= 0, middle <= 0, low < 0], [0, one_corner, two_corners], 1)
