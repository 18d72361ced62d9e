"""From a saliency map to the anatomical regions that it points at."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from anatomy.model import REGIONS, SIDE_SIGN, Floats, Indices, Side

PATCH_MM2 = 200.0  # less than the smallest region


@dataclass(frozen=True, eq=False)
class SaliencyMap:
    """Values (x, y, z) on a lattice in the jaw frame."""

    values: Floats
    origin_mm: Floats
    spacing_mm: Floats

    def at(self, points_mm: Floats) -> Floats:
        where = ((points_mm - self.origin_mm) / self.spacing_mm).T
        return ndimage.map_coordinates(self.values, where, order=1, mode="nearest")


@dataclass(frozen=True)
class RegionShare:
    """Each share adds up to 1 over the ten regions. Shares of saliency are NaN where the map is blank."""

    region: str
    side: Side
    share: float  # of the mean saliencies over each region's strongest PATCH_MM2, which allows for size
    raw_share: float  # of the saliency summed over the surface
    area_share: float


def region_shares(saliency: SaliencyMap, points_mm: Floats, areas_mm2: Floats, regions: Indices) -> list[RegionShare]:
    names = [(region, side) for region in REGIONS for side in SIDE_SIGN]
    part = 2 * regions.astype(int) + (points_mm[:, 1] < 0)
    areas = np.bincount(part, areas_mm2, len(names))
    values = saliency.at(points_mm)
    sums = np.bincount(part, areas_mm2 * values, len(names))
    peaks = np.array([_strongest_patch(values[part == each], areas_mm2[part == each]) for each in range(len(names))])
    shares = [each / each.sum() if each.sum() > 0 else each * np.nan for each in (peaks, sums, areas)]
    return [RegionShare(*name, *map(float, row)) for name, *row in zip(names, *shares, strict=True)]


def _strongest_patch(values: Floats, areas_mm2: Floats) -> float:
    """A sum would favour large regions, and a mean small ones that lie in the glow of a neighbour's peak."""
    order = np.argsort(-values)
    patch = order[np.cumsum(areas_mm2[order]) <= PATCH_MM2]
    return float(np.average(values[patch], weights=areas_mm2[patch])) if areas_mm2[patch].sum() > 0 else 0.0
