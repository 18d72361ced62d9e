"""Cartilage on the condyle and in the fossa, as columns between the bone and the articular surface."""

from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np

from anatomy.generic_joint import rounded_grid
from anatomy.meshes import point_normals, unit
from anatomy.model import Floats, Indices, Surface
from fem.rays import first_hits_mm
from tmjlab.errors import AnatomyError

# The condyle is sampled from a point inside its head. Lengths are shares of its width.
HEAD_DEPTH = 0.28  # of that point, below the top
CAP_LENGTH, CAP_WIDTH = 0.9, 1.5  # along the surface
CAP_HALF_ANGLE_RAD = np.radians(88)
# Elastic bone is a plate behind the fossa, and the head down to this share of its radius.
FOSSA_BONE_MM, CORE_SHARE = 2.0, 0.3


@dataclass(frozen=True, eq=False)
class Cartilage:
    """Three sheets of the same triangles, wound out of the tissue."""

    articular_mm: Floats
    bone_mm: Floats
    core_mm: Floats  # where elastic bone ends
    triangles: Indices

    @property
    def surface(self) -> Surface:
        return Surface(self.articular_mm, self.triangles)

    def moved(self, shift_mm: Floats) -> Self:
        sheets = {name: getattr(self, name) + shift_mm for name in ("articular_mm", "bone_mm", "core_mm")}
        return replace(self, **sheets)


def fossa_cartilage(
    sheet: Surface, outward: Floats, thickness_mm: float, surfaces: Literal["bone", "articular"]
) -> Cartilage:
    """Grow cartilage out of bone, or lay it under an articular surface.

    Columns follow `outward`, the rays that sampled the sheet. Unlike normals, those never cross in a hollow.
    """
    cosine = (point_normals(sheet) * outward).sum(axis=1)
    column = outward * (thickness_mm / cosine.clip(0.4))[:, None]
    bone = sheet.points_mm - (column if surfaces == "articular" else 0)
    return Cartilage(bone + column, bone, bone - outward * FOSSA_BONE_MM, sheet.triangles)


def condylar_cartilage(
    condyle: Surface,
    *,
    width_mm: float,
    closing: Floats,
    size_mm: float,
    thickness_mm: float,
    surfaces: Literal["bone", "articular"],
) -> Cartilage:
    """Cover the half of the head that faces `closing`. The origin is midway between the poles, which lie along y."""
    points = condyle.points_mm
    middle = points[(np.abs(points[:, 1]) < width_mm / 5) & (np.abs(points[:, 0]) < 0.6 * width_mm)]
    if len(middle) < 10:
        raise AnatomyError("The condyle's surface has too few points between its poles. Check the two landmarks.")
    depth = HEAD_DEPTH * width_mm
    level = middle[:, 2].max() - depth
    ring = middle[np.abs(middle[:, 2] - level) < depth / 2, 0]
    back, front = (ring.min(), ring.max()) if len(ring) else (0, 0)
    centre = np.array([(back + front) / 2, 0, level])

    grid, triangles, _ = rounded_grid(CAP_LENGTH * width_mm, CAP_WIDTH * width_mm, size_mm, 0.9)
    angle = CAP_HALF_ANGLE_RAD * np.linalg.norm(grid, axis=1, keepdims=True)
    across = CAP_HALF_ANGLE_RAD * np.sinc(angle / np.pi) * grid
    rays = across[:, :1] * np.cross([0, 1, 0], closing) + across[:, 1:] * [0, 1, 0] + np.cos(angle) * closing
    rays = unit(rays * [max((front - back) / 2, depth / 2), 0.36 * width_mm, depth])
    normals = point_normals(condyle)
    normals *= np.sign(normals[points[:, 2] > level + depth / 2, 2].sum())  # whichever way the file winds them
    inner, outer = (
        first_hits_mm(replace(condyle, points_mm=points + normals * thickness_mm * layer), centre, rays)[:, None]
        for layer in ((0, 1) if surfaces == "bone" else (-1, 0))
    )
    if not ((inner > 0) & (outer > inner)).all():
        raise AnatomyError(
            f"The condylar head is open, hollow or very thin within {depth:.0f} mm of its top, so it cannot carry "
            "cartilage. Check its segmentation and its poles."
        )
    return Cartilage(centre + rays * outer, centre + rays * inner, centre + rays * inner * CORE_SHARE, triangles)
