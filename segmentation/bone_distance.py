"""The signed distance to a bone near a joint, on a grid."""

import numpy as np
from scipy import ndimage

from anatomy.model import Floats, Surface
from anatomy.voxels import distance_to_triangles, occupancy

GRID_MM = 0.5


class BoneDistance:
    def __init__(self, bone: Surface, low_mm: Floats, high_mm: Floats, reach_mm: float) -> None:
        """`bone` is closed. Distances are exact within the box and up to `reach_mm`, and capped beyond."""
        nx, ny, nz = (int(count) + 1 for count in (high_mm - low_mm) / GRID_MM)
        inside = occupancy(bone, origin_mm=low_mm, spacing_mm=GRID_MM, shape=(nx, ny, nz))
        in_voxels, triangles = (bone.points_mm - low_mm) / GRID_MM, np.ascontiguousarray(bone.triangles, np.int64)
        distance = GRID_MM * distance_to_triangles(in_voxels, triangles, (nx, ny, nz), reach_mm / GRID_MM)
        self._low_mm, self._reach_mm, self._depth_mm = low_mm, reach_mm, np.where(inside, distance, -distance)

    def depth_mm(self, points_mm: Floats) -> Floats:
        """Positive inside the bone."""
        indices = np.moveaxis((points_mm - self._low_mm) / GRID_MM, -1, 0)
        return np.asarray(ndimage.map_coordinates(self._depth_mm, indices, float, order=1, cval=-self._reach_mm))
