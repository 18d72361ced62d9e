"""The mandible's six coordinates, measured from the scanned pose in axes that stay with the skull."""

from dataclasses import astuple, dataclass, fields
from typing import Self

import numpy as np
from scipy.interpolate import make_interp_spline
from scipy.spatial.transform import Rotation

from anatomy.model import Floats
from musculoskeletal.settings import MotionSettings

COORDINATES = ("yaw", "roll", "opening", "forward", "left", "up")
EULER_AXES = "ZXY"  # opening comes last, so its axis runs through the condyles in every pose
OPENING = COORDINATES.index("opening")


@dataclass(frozen=True, kw_only=True)
class Pose:
    """The jaw turns about the point midway between its condyles, and that point moves."""

    yaw_deg: float = 0.0  # chin to the left
    roll_deg: float = 0.0  # left condyle up
    opening_deg: float = 0.0
    forward_mm: float = 0.0
    left_mm: float = 0.0
    up_mm: float = 0.0

    @classmethod
    def of(cls, values: Floats) -> Self:
        return cls(**{field.name: float(value) for field, value in zip(fields(cls), values, strict=True)})


CLOSED = Pose()


@dataclass(frozen=True, eq=False)
class Kinematics:
    """Arrays of (frames, 6) in the order of `COORDINATES`: degrees and mm, per s and per s²."""

    values: Floats
    speeds: Floats
    accelerations: Floats

    @classmethod
    def held(cls, pose: Pose, frames: int = 1) -> Self:
        return cls(np.tile(np.array(astuple(pose), dtype=float), (frames, 1)), *np.zeros((2, frames, 6)))

    @classmethod
    def through(cls, time_s: Floats, poses: Floats) -> Self:
        """Differentiate smooth poses with a quintic spline, as OpenSim's tools do."""
        spline = make_interp_spline(time_s, poses, k=5)
        return cls(poses, spline(time_s, 1), spline(time_s, 2))

    def rotations(self) -> Floats:
        return Rotation.from_euler(EULER_AXES, self.values[:, :3], degrees=True).as_matrix()

    def turning_axes(self) -> Floats:
        """(frames, 3, 3): rows are the axes of yaw, roll and opening."""
        yaw = np.radians(self.values[:, 0])
        zero = np.zeros_like(yaw)
        yaw_axis = np.column_stack([zero, zero, zero + 1])
        roll_axis = np.column_stack([np.cos(yaw), np.sin(yaw), zero])
        return np.stack([yaw_axis, roll_axis, self.rotations()[:, :, 1]], axis=1)


def pose_fault(poses: Floats, settings: MotionSettings) -> str | None:
    """Why no jaw could take these poses (frames, 6), if none could."""
    limits = np.array(settings.limits())
    reached = np.abs(poses).max(axis=0)
    if (beyond := ~(reached <= limits)).any():
        index = beyond.argmax()
        return (
            f"{COORDINATES[index]} reaches {reached[index]:.3g} {'degrees' if index < 3 else 'mm'}, past the limit of "
            f"{limits[index]:g}. Give the change from the teeth-together pose, and check its unit."
        )
    if (closing_deg := -poses[:, OPENING].min()) > settings.max_overclosing_deg:
        return (
            f"the jaw closes {closing_deg:.3g} degrees past the teeth-together pose. Opening is positive; with "
            "markers, start closed and check left and right."
        )
    return None
