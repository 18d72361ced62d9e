"""Thin tissues as columns of nodes between two sheets of the same triangles."""

from dataclasses import dataclass

import numpy as np

from anatomy.model import Floats, Indices, Surface


@dataclass(frozen=True, eq=False)
class Columns:
    """The two ends (n, 3) of each column, and triangles wound from the lower end toward the upper."""

    lower_mm: Floats
    upper_mm: Floats
    triangles: Indices

    @property
    def lower_surface(self) -> Surface:
        return Surface(self.lower_mm, self.triangles[:, ::-1])

    @property
    def upper_surface(self) -> Surface:
        return Surface(self.upper_mm, self.triangles)

    @property
    def volume_mm3(self) -> float:
        return float(volumes_mm3(*stack(np.array([self.lower_mm, self.upper_mm]), self.triangles)).sum())

    def moved(self, shift_mm: Floats) -> "Columns":
        return Columns(self.lower_mm + shift_mm, self.upper_mm + shift_mm, self.triangles)


def stack(levels_mm: Floats, triangles: Indices) -> tuple[Floats, Indices]:
    """Fill sheets (levels, n, 3) with tetrahedra, ordered by layer, then three to a prism, then by triangle.

    The triangles' normals point from the first sheet to the last. A volume is negative only where the sheets fold.
    """
    count = levels_mm.shape[1]
    prisms = split_prisms(np.hstack([triangles, triangles + count]))
    tetrahedra = prisms + count * np.arange(len(levels_mm) - 1)[:, None, None, None]
    return levels_mm.reshape(-1, 3), tetrahedra.reshape(-1, 4)


def split_prisms(prisms: Indices) -> Indices:
    """Tetrahedra (3, n, 4) that fill prisms (n, 6), each a triangle and then the one that its normal points to."""
    # Splitting every prism in the order of its node numbers makes neighbours agree on their shared diagonal.
    bases = prisms[:, :3]
    order = np.argsort(bases, axis=1)
    ordered = np.take_along_axis(prisms, np.hstack([order, order + 3]), axis=1)
    tetrahedra = ordered[:, [[0, 1, 2, 5], [0, 1, 5, 4], [0, 3, 4, 5]]].transpose(1, 0, 2)
    turned = (bases < np.roll(bases, -1, axis=1)).sum(axis=1) == 1
    tetrahedra[:, turned] = tetrahedra[:, turned][..., [1, 0, 2, 3]]
    return tetrahedra


def volumes_mm3(points_mm: Floats, tetrahedra: Indices) -> Floats:
    edges = points_mm[tetrahedra[:, 1:]] - points_mm[tetrahedra[:, :1]]
    return np.einsum("ij,ij->i", np.cross(edges[:, 0], edges[:, 1]), edges[:, 2]) / 6
