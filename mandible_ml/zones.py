"""Rough parts of a jaw, found from its box alone, within which the network pools."""

import numba
import numpy as np

from anatomy.model import Floats, Indices

# Seen from the side, as shares of the jaw's box from back to front and from bottom to top.
ZONE_CENTRES = np.array(
    [
        (0.05, 0.95),  # condyle
        (0.45, 0.90),  # coronoid
        (0.20, 0.50),  # ramus
        (0.55, 0.30),  # body
        (0.90, 0.15),  # chin
    ]
)


@numba.njit(cache=True, fastmath=True)
def zones_of(cells: Indices, stride: int, to_box: Floats) -> Indices:
    """The index of each cell's nearest centre. Both sides share a zone, so that a flip changes nothing."""
    zones = np.empty(len(cells), np.int64)
    for row in range(len(cells)):
        jaw = cells[row, 0]
        i, j, k = stride * cells[row, 1] + 0.5, stride * cells[row, 2] + 0.5, stride * cells[row, 3] + 0.5
        x = to_box[jaw, 0, 0] * i + to_box[jaw, 0, 1] * j + to_box[jaw, 0, 2] * k + to_box[jaw, 0, 3]
        z = to_box[jaw, 2, 0] * i + to_box[jaw, 2, 1] * j + to_box[jaw, 2, 2] * k + to_box[jaw, 2, 3]
        nearest, least = 0, 1e30
        for zone in range(len(ZONE_CENTRES)):
            distance = (x - ZONE_CENTRES[zone, 0]) ** 2 + (z - ZONE_CENTRES[zone, 1]) ** 2
            nearest, least = zone if distance < least else nearest, min(distance, least)
        zones[row] = nearest
    return zones
