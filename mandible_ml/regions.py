"""From a saliency map to the anatomical regions that it points at."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from anatomy.model import REGIONS, SIDE_SIGN, Floats, Indices, Side, Surface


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
    share: float  # of the regions' mean saliencies, so that a large region gains nothing by its size
    raw_share: float  # of the saliency summed over the surface
    area_share: float


def region_shares(saliency: SaliencyMap, surface: Surface, regions: Indices) -> list[RegionShare]:
    corners = surface.points_mm[surface.triangles]
    face_areas = np.linalg.norm(np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0]), axis=1)
    point_areas = np.bincount(surface.triangles.ravel(), np.repeat(face_areas, 3), len(regions))
    names = [(region, side) for region in REGIONS for side in SIDE_SIGN]
    part = 2 * regions.astype(int) + (surface.points_mm[:, 1] < 0)
    areas = np.bincount(part, point_areas, len(names))
    sums = np.bincount(part, point_areas * saliency.at(surface.points_mm), len(names))
    means = np.divide(sums, areas, out=np.zeros(len(names)), where=areas > 0)
    shares = [each / each.sum() if each.sum() > 0 else each * np.nan for each in (means, sums, areas)]
    return [RegionShare(*name, *map(float, row)) for name, *row in zip(names, *shares, strict=True)]
