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
BED_MPA, BED_EXTRA_MM = 8.0, 1.2  # the bed's modulus, and what the cartilages add to the disc's thickness
SETTLING_N = 40.0
PIVOT_DEPTH_MM, TURN_ARM_MM = 4.0, 10.0  # it turns about a point this far below its top; the arm makes turns lengths
RESTRAINT_N_PER_MM = np.array([2.0, 0.0, 10.0, 4.0])  # toward the poles' place and line: x, z, roll and yaw


@dataclass(frozen=True, eq=False)
class CondyleFrame:
    """Origin between the poles, y level and toward the lateral one, x forward and z up.

    A right joint is its own mirror image here, so both sides get the same mesh.
    """

    origin_mm: Floats
    axes: Floats  # rows, in the jaw frame
    width_mm: float

    @classmethod
    def of(cls, geometry: JointGeometry) -> "CondyleFrame":
        # The height of a pole is ill defined on a round head, so the frame is level whatever the poles' heights.
        span = (geometry.lateral_pole_mm - geometry.medial_pole_mm) * [1, 1, 0]
        width = float(np.linalg.norm(span))
        if not WIDTH_RANGE_MM[0] <= width <= WIDTH_RANGE_MM[1]:
            raise AnatomyError(
                f"The condyle is {width:.1f} mm from pole to pole, and the joint model takes "
                f"{WIDTH_RANGE_MM[0]:g} to {WIDTH_RANGE_MM[1]:g} mm. Check the poles and the file's unit."
            )
        lateral = span / width
        if lateral[1] * SIDE_SIGN[geometry.side] < 0.4:
            raise AnatomyError("The condyle's lateral pole is not lateral. Check the poles and side.")
        up = np.array([0, 0, 1])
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
    """Slide and turn the generic joint to where the condyle sits deepest. It stays centred between the poles."""
    centres = triangle_centres(condyle) / scale
    areas = triangle_areas(condyle) / scale**2
    pivot = np.array([0, 0, centres[:, 2].max() - PIVOT_DEPTH_MM])

    def pose(values: Floats) -> GenericPose:
        x, z, roll, yaw = values
        rotation = Rotation.from_rotvec(np.array([roll, 0, yaw]) / TURN_ARM_MM).as_matrix()
        return GenericPose(scale, rotation, rotation @ (np.array([x, 0, z]) - pivot) - [0, 0, PIVOT_DEPTH_MM])

    def energy(values: Floats) -> float:
        trial = pose(values)
        clearance, thickness = generic.over(centres @ trial.rotation.T + trial.shift_mm)
        bed = (areas * BED_MPA / (thickness + BED_EXTRA_MM)) @ clearance.clip(max=0) ** 2
        return float((bed + RESTRAINT_N_PER_MM @ values**2) / 2 - SETTLING_N * generic.closing[::2] @ values[:2])

    return pose(minimize(energy, np.zeros(4), method="BFGS", jac="3-point", options={"gtol": 1e-3}).x)


def gap_mm(moving: Surface, direction: Floats, still: Surface) -> float:
    """How far one surface can move before it touches the other: negative if they overlap, infinite if it misses."""
    gaps = signed_distances_mm(moving.points_mm, direction, still)
    return float(np.min(gaps, initial=np.inf, where=np.isfinite(gaps)))
