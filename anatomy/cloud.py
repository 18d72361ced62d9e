"""A surface as weighted points, and the ways in which landmarks are read from it."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from anatomy.meshes import point_areas, unit
from anatomy.model import Floats, JawFrame, Mask, Surface
from tmjlab.errors import AnatomyError

FORWARD, LEFT, UP = np.eye(3)
SIDE_VIEW = np.array([1.0, 0.0, 1.0])  # multiplying by it drops y

NOT_A_MANDIBLE = "not a whole mandible: {}. Export the mandible alone, with the chin and both condyles."


@dataclass(frozen=True, eq=False)
class Cloud:
    points: Floats
    areas: Floats
    softness_mm: float

    @classmethod
    def of(cls, surface: Surface, softness_mm: float) -> "Cloud":
        return cls(surface.points_mm, point_areas(surface) + 1e-9, softness_mm)

    @property
    def x(self) -> Floats:
        return self.points[:, 0]

    @property
    def y(self) -> Floats:
        return self.points[:, 1]

    @property
    def z(self) -> Floats:
        return self.points[:, 2]

    def seen_from(self, frame: JawFrame) -> "Cloud":
        return Cloud(frame.to_jaw(self.points), self.areas, self.softness_mm)

    def where(self, keep: Mask, part: str) -> "Cloud":
        """The points of a part that every mandible has."""
        if not keep.any():
            raise AnatomyError(NOT_A_MANDIBLE.format(f"there is no bone where the {part} should be"))
        return Cloud(self.points.compress(keep, axis=0), self.areas[keep], self.softness_mm)

    def centre(self) -> Floats:
        return self.areas @ self.points / self.areas.sum()

    def peak(self, score_mm: Floats) -> Floats:
        """The centre of the patch that scores best. A single best point would jump about on a rounded bone."""
        weights = self.areas * np.exp((score_mm - score_mm.max()) / self.softness_mm)
        return weights @ self.points / weights.sum()

    def extreme(self, direction: ArrayLike) -> Floats:
        """Where a plane that comes from `direction` first touches."""
        toward = unit(np.asarray(direction, float))
        reach = self.points @ toward
        centre = self.peak(reach)
        return centre + toward * (reach.max() - centre @ toward)

    def outline(self, along: Floats, toward: Floats, step_mm: float = 1.0) -> Floats:
        """The silhouette's edge: for each step `along`, in order, the point that lies farthest `toward`."""
        strip = np.floor(self.points @ along / step_mm).astype(int)
        strip -= strip.min()
        reach = self.points @ toward
        farthest = np.full(strip.max() + 1, -np.inf)
        np.maximum.at(farthest, strip, reach)
        edge = np.flatnonzero(reach == farthest[strip])[::-1]
        return self.points[edge[np.unique(strip[edge], return_index=True)[1]]]


def pitched(frame: JawFrame, angle_deg: float) -> JawFrame:
    """The frame turned about its y axis, so that x rises and the chin lies lower in it."""
    cos, sin = np.cos(np.radians(angle_deg)), np.sin(np.radians(angle_deg))
    turn = np.array([[cos, 0, sin], [0, 1, 0], [-sin, 0, cos]])
    return JawFrame(turn @ frame.axes, frame.origin_mm, frame.mm_per_scan_unit)


def rise_deg(vector: Floats) -> float:
    """The angle of a vector above x, in side view."""
    return float(np.degrees(np.arctan2(vector[2], vector[0])))
