"""Placing the parts of a joint so that they just touch."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize
from scipy.spatial.transform import Rotation

from anatomy.generic_joint import GenericJoint
from anatomy.meshes import triangle_areas, triangle_centres
from anatomy.model import SIDE_SIGN, Floats, JointGeometry, Surface
from fem.rays import signed_distances_mm
from tmjlab.errors import AnatomyError

WIDTH_RANGE_MM = (8.0, 32.0)
# The condyle settles as if pressed into a bed of springs, so that the whole head decides its place, not one bump.
BED_N_PER_MM3, SETTLING_N = 3.0, 30.0
CENTRING_N_PER_MM, LEVELLING_N_MM_PER_RAD = 1.0, 100.0


@dataclass(frozen=True, eq=False)
class CondyleFrame:
    """Origin between the poles, y toward the lateral one, x forward and z up.

    A right joint is its own mirror image here, so both sides get the same mesh.
    """

    origin_mm: Floats
    axes: Floats  # rows, in the jaw frame
    width_mm: float

    @classmethod
    def of(cls, geometry: JointGeometry) -> "CondyleFrame":
        span = geometry.lateral_pole_mm - geometry.medial_pole_mm
        width = float(np.linalg.norm(span))
        if not WIDTH_RANGE_MM[0] <= width <= WIDTH_RANGE_MM[1]:
            raise AnatomyError(
                f"The {geometry.side} condyle is {width:.1f} mm from pole to pole, and the joint model takes "
                f"{WIDTH_RANGE_MM[0]:g} to {WIDTH_RANGE_MM[1]:g} mm. Check the poles and the file's unit."
            )
        lateral = span / width
        if lateral[1] * SIDE_SIGN[geometry.side] < 0.4:
            raise AnatomyError(f"The {geometry.side} condyle's lateral pole is not lateral. Check the poles and side.")
        up = np.array([0, 0, 1]) - lateral[2] * lateral
        up /= np.linalg.norm(up)
        axes = np.array([np.cross(lateral, up) * SIDE_SIGN[geometry.side], lateral, up])
        return cls((geometry.lateral_pole_mm + geometry.medial_pole_mm) / 2, axes, width)

    @property
    def mirrored(self) -> bool:
        return bool(np.linalg.det(self.axes) < 0)

    def from_jaw(self, surface: Surface) -> Surface:
        triangles = surface.triangles[:, ::-1] if self.mirrored else surface.triangles
        return Surface((surface.points_mm - self.origin_mm) @ self.axes.T, triangles)

    def to_jaw(self, points_mm: Floats) -> Floats:
        return points_mm @ self.axes + self.origin_mm


@dataclass(frozen=True, eq=False)
class GenericPose:
    """A rigid placing of the generic joint in the condyle's frame, after scaling."""

    scale: float
    rotation: Floats
    shift_mm: Floats

    def place(self, generic_points_mm: Floats) -> Floats:
        return self.scale * (generic_points_mm - self.shift_mm) @ self.rotation


def settle(condyle: Surface, generic: GenericJoint, scale: float) -> GenericPose:
    """Slide the generic joint back or forth, and tip it sideways, to where it sits deepest on the condyle."""
    centres = triangle_centres(condyle) / scale
    areas = triangle_areas(condyle) / scale**2
    top = centres[:, 2].max()

    def pose(values: Floats) -> GenericPose:
        forward, closing, roll = values
        shift = forward * generic.forward + closing * generic.closing - [0, 0, top]
        return GenericPose(scale, Rotation.from_rotvec([roll / 10, 0, 0]).as_matrix(), shift)

    def energy(values: Floats) -> float:
        trial = pose(values)
        dent = generic.clearance_mm(centres @ trial.rotation.T + trial.shift_mm).clip(max=0)
        restraint = CENTRING_N_PER_MM * values[0] ** 2 + LEVELLING_N_MM_PER_RAD * (values[2] / 10) ** 2
        return float(BED_N_PER_MM3 * areas @ dent**2 + restraint) / 2 - SETTLING_N * values[1]

    return pose(minimize(energy, np.zeros(3), method="BFGS", jac="3-point", options={"gtol": 1e-3}).x)


def gap_mm(moving: Surface, direction: Floats, still: Surface) -> float:
    """How far one surface can move before it touches the other: negative if they overlap, infinite if it misses."""
    gaps = signed_distances_mm(moving.points_mm, direction, still)
    return float(np.min(gaps, initial=np.inf, where=np.isfinite(gaps)))
