"""A held bite: from its force to the forces in the muscles and joints."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from anatomy.model import Floats, JointLoad, Side
from musculoskeletal.attachments import Source
from musculoskeletal.balance import FRAME, UP, BitePoint, BiteSite, bite_site, solve_frames
from musculoskeletal.channels import spread_over_lines
from musculoskeletal.kinematics import CLOSED, Kinematics, Pose
from musculoskeletal.model import JawModel


@dataclass(frozen=True, eq=False)
class BiteResult:
    """Muscle arrays follow `muscle_names`."""

    bite_force_n: float
    site: BiteSite
    pose: Pose
    joint_loads: Mapping[Side, JointLoad]  # of each condyle on its disc, in `frame`
    muscle_names: tuple[str, ...]
    muscle_forces_n: Floats
    muscle_lengths_mm: Floats
    moment_arms_mm: Floats  # about the line through the condyles; positive closes
    activations: Floats
    emg_activations: Floats | None  # the first estimate, if there was EMG
    moment_arm_ratio: float  # of the resultant muscle force ÷ of the bite force, about that line
    residual: float  # what is left unbalanced, as a share of the bite
    attachments: Source
    frame: str = FRAME

    def joint_force_n(self, side: Side) -> float:
        return float(np.linalg.norm(self.joint_loads[side].force_n))


def solve_bite(
    model: JawModel,
    force_n: float,
    *,
    at: BitePoint = "incisor",
    direction: ArrayLike = UP,
    emg: Mapping[str, float] | None = None,
    pose: Pose = CLOSED,
) -> BiteResult:
    """Balance a bite with the least squared activation, or with the least change from `emg`.

    `at` is "incisor", "left-molar", "right-molar" or a point in the jaw frame. `direction` is the way in which the
    lower teeth press. `emg` holds activations from 0 to 1 under names such as "masseter_left".
    """
    site = bite_site(model, at, direction)
    estimate = None if emg is None else spread_over_lines(emg, model.lines)
    held = solve_frames(model, site, np.zeros(1), np.array([force_n], dtype=float), Kinematics.held(pose), estimate)
    return BiteResult(
        bite_force_n=float(force_n),
        site=site,
        pose=pose,
        joint_loads={side: JointLoad(side, forces[0]) for side, forces in held.joint_forces_n.items()},
        muscle_names=held.muscle_names,
        muscle_forces_n=held.muscle_forces_n[0],
        muscle_lengths_mm=held.muscle_lengths_mm[0],
        moment_arms_mm=held.moment_arms_mm[0],
        activations=held.activations[0],
        emg_activations=None if estimate is None else estimate[0],
        moment_arm_ratio=float(held.moment_arm_ratio[0]),
        residual=float(held.residual[0]),
        attachments=model.attachments,
    )
