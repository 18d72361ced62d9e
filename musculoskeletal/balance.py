"""Muscle and joint forces for a run of frames. A held bite is a run of one.

The joints are two points, at the condyle centres. They can resist everything but a moment about the line through
them, which the muscles must meet. Statics cannot say how they share a force along that line: each takes half.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from anatomy.model import SIDES, Floats, Side
from musculoskeletal.attachments import Source
from musculoskeletal.engine import Mechanics, compute_mechanics
from musculoskeletal.kinematics import Kinematics, pose_fault
from musculoskeletal.model import JawModel
from musculoskeletal.sharing import Demand
from tmjlab.errors import InputError, OutOfRangeError, SolverError

type BitePoint = Literal["incisor", "left-molar", "right-molar"] | str | ArrayLike

BITE_LANDMARKS = {"incisor": "incisor", "left-molar": "molar_left", "right-molar": "molar_right"}
UP = (0.0, 0.0, 1.0)
FRAME = "jaw frame, fixed to the skull: x forward, y left, z up"
RESIDUAL_FLOOR_N = 1.0  # stands in for a smaller bite, so that the residual of a free jaw is defined


@dataclass(frozen=True, eq=False)
class BiteSite:
    """Where the lower teeth press and which way, both in the jaw frame and moving with the mandible."""

    name: str
    point_mm: Floats
    direction: Floats  # unit


@dataclass(frozen=True, eq=False)
class ForceHistory:
    """Arrays have a row for each frame, and muscle arrays a column for each of `muscle_names`."""

    time_s: Floats
    bite_force_n: Floats
    site: BiteSite
    motion: Kinematics
    joint_forces_n: Mapping[Side, Floats]  # (frames, 3), of each condyle on its disc, in `frame`
    muscle_names: tuple[str, ...]
    muscle_forces_n: Floats
    muscle_lengths_mm: Floats
    moment_arms_mm: Floats  # about the line through the condyles; positive closes
    activations: Floats
    emg_activations: Floats | None  # the first estimate
    moment_arm_ratio: Floats  # NaN where no muscle pulls
    residual: Floats  # unbalanced force ÷ bite, or moment ÷ (bite × its lever), whichever is larger
    attachments: Source
    frame: str = FRAME


def bite_site(model: JawModel, at: BitePoint, direction: ArrayLike) -> BiteSite:
    along = _vector(direction, "direction")
    if not along.any():
        raise InputError("The bite direction is zero. Give the way in which the lower teeth press, such as (0, 0, 1).")
    if isinstance(at, str):
        if at not in BITE_LANDMARKS:
            raise InputError(f"Unknown bite point {at!r}. Use {', '.join(BITE_LANDMARKS)} or x, y, z in the jaw frame.")
        name, point = at, model.landmarks.at(BITE_LANDMARKS[at])
    else:
        point = _vector(at, "point")
        name = "({:g}, {:g}, {:g})".format(*point)
        if np.linalg.norm(point) > 2 * np.linalg.norm(model.landmarks.at("incisor")):
            raise InputError(f"The bite point {name} is far from the jaw. Give it in the jaw frame, not the scan's.")
    return BiteSite(name, point, along / np.linalg.norm(along))


def _vector(given: ArrayLike, what: str) -> Floats:
    vector = np.array(given, dtype=float)
    if vector.shape != (3,) or not np.isfinite(vector).all():
        raise InputError(f"The bite {what} must be three finite numbers, not {given!r}.")
    return vector


def solve_frames(
    model: JawModel, site: BiteSite, time_s: Floats, bite_n: Floats, motion: Kinematics, emg: Floats | None
) -> ForceHistory:
    """`emg` is a first estimate of the activations, (frames, lines). Without it, Σ activation² is least."""
    if (wrong := ~np.isfinite(bite_n) | (bite_n < 0)).any():
        raise InputError(f"A bite force must be zero or more newtons, not {bite_n[wrong][0]:g}.")
    if fault := pose_fault(motion.values, model.settings.motion):
        raise InputError(f"No jaw takes this pose: {fault}")
    settings, mechanics, turn = model.settings, compute_mechanics(model, motion), motion.rotations()
    hinge = turn[:, :, 1]
    unit_bite = _wrench(turn @ site.point_mm, turn @ -site.direction)
    condyles = [turn @ model.landmarks.condyle_centre(side) for side in SIDES]
    to_joints = _joint_sharing(condyles)

    tilt = np.radians(settings.fossa_tilt_deg)
    pushes = np.array([np.sin(tilt), 0, np.cos(tilt)]) @ to_joints
    conditions = np.concatenate([np.hstack([hinge, 0 * hinge])[:, None], pushes], axis=1)
    of_activation = conditions @ (mechanics.line_wrenches * mechanics.active_n[:, None])
    of_bite = np.matvec(conditions, unit_bite)
    constant = np.matvec(conditions, np.matvec(mechanics.line_wrenches, mechanics.passive_n) - mechanics.needed_wrench)

    activations = np.zeros_like(mechanics.active_n)
    for frame, force_n in enumerate(bite_n):
        demand = Demand(of_activation[frame], of_bite[frame], constant[frame])
        estimate = activations[frame] if emg is None else emg[frame]
        if settings.emg.fit == "scaled":
            estimate = demand.scaled_to_balance(force_n, estimate)
        if (found := demand.nearest_activations(force_n, estimate)) is None:
            when = f" at {time_s[frame]:.2f} s" if len(time_s) > 1 else ""
            raise _refusal(f"A bite of {force_n:.4g} N at the {site.name}{when}", force_n, demand, settings.openers)
        activations[frame] = found

    tensions_n = activations * mechanics.active_n + mechanics.passive_n
    muscle_wrench = np.matvec(mechanics.line_wrenches, tensions_n)
    bite_wrench = unit_bite * bite_n[:, None]
    joints_n = np.matvec(to_joints, (muscle_wrench + bite_wrench - mechanics.needed_wrench)[:, None])

    joint_wrench = sum(_wrench(point, -joints_n[:, index]) for index, point in enumerate(condyles))
    left_over = _imbalance(model, motion, mechanics, tensions_n, bite_wrench + joint_wrench)
    residual = left_over / bite_n.clip(min=RESIDUAL_FLOOR_N)
    if not (residual <= settings.balance_tolerance).all():
        raise SolverError(f"The forces on the jaw leave {residual.max():.1e} of the bite unbalanced. Check the model.")
    with np.errstate(divide="ignore", invalid="ignore"):
        ratio = _arm_mm(muscle_wrench, hinge) / _arm_mm(unit_bite, hinge)
    return ForceHistory(
        time_s=time_s,
        bite_force_n=bite_n,
        site=site,
        motion=motion,
        joint_forces_n={side: joints_n[:, index] for index, side in enumerate(SIDES)},
        muscle_names=tuple(line.name for line in model.lines),
        muscle_forces_n=tensions_n,
        muscle_lengths_mm=mechanics.lengths_mm,
        moment_arms_mm=-np.vecmat(hinge, mechanics.line_wrenches[:, :3]),
        activations=activations,
        emg_activations=emg,
        moment_arm_ratio=np.where(tensions_n.sum(axis=1) > settings.balance_tolerance, ratio, np.nan),
        residual=residual,
        attachments=model.attachments,
    )


def _wrench(point_mm: Floats, force_n: Floats) -> Floats:
    return np.concatenate([np.cross(point_mm, force_n), force_n], axis=-1)


def _joint_sharing(condyles: Sequence[Floats]) -> Floats:
    """(frames, 2, 3, 6): from a wrench to the two forces at the condyles that equal it.

    Those of least squared size share the force along the line between the condyles equally.
    """
    units = np.broadcast_to(np.eye(3), (len(condyles[0]), 3, 3))
    wrenches = np.concatenate([_wrench(point[:, None], units) for point in condyles], axis=1)
    return np.linalg.pinv(wrenches.mT, rtol=1e-10).reshape(-1, 2, 3, 6)


def _arm_mm(wrench: Floats, axis: Floats) -> Floats:
    """The distance from the axis to the line of action, seen along the axis."""
    return np.abs(np.vecdot(wrench[:, :3], axis)) / np.linalg.norm(np.cross(wrench[:, 3:], axis), axis=1)


def _imbalance(model: JawModel, motion: Kinematics, mechanics: Mechanics, tensions_n: Floats, others: Floats) -> Floats:
    """In N. The muscles' pull is summed from their end points, which also checks OpenSim's moment arms."""
    insertions = np.array([line.insertion_mm for line in model.lines]) @ motion.rotations().mT
    spans = np.array([line.origin_mm for line in model.lines]) - insertions - motion.values[:, None, 3:]
    pulls = spans * (tensions_n / np.linalg.norm(spans, axis=2))[..., None]
    total = _wrench(insertions, pulls).sum(axis=1) + others - mechanics.needed_wrench
    lever_mm = np.linalg.norm(model.landmarks.at("incisor"))
    return np.maximum(np.linalg.norm(total[:, :3], axis=1) / lever_mm, np.linalg.norm(total[:, 3:], axis=1))


def _refusal(bite: str, force_n: float, demand: Demand, has_openers: bool) -> Exception:
    remedy = "Check the pose and the bite's direction" + ("." if has_openers else ", or set openers = true in [bite].")
    possible = demand.bite_range_n()
    if possible is None:
        return OutOfRangeError(f"{bite} cannot be balanced by muscles that pull and joints that push. {remedy}")
    least_n, greatest_n = possible
    if force_n > greatest_n:
        return OutOfRangeError(
            f"{bite} is beyond the muscles' strength: the greatest possible bite is "
            f"{np.floor(abs(greatest_n) * 10) / 10:.1f} N. Lower the force, or raise the muscles' `max_force_n`."
        )
    if force_n < least_n:
        return OutOfRangeError(
            f"{bite} cannot be balanced: the stretch of the muscles and the jaw's motion alone bite with "
            f"{least_n:.3g} N. {remedy}"
        )
    return SolverError(f"{bite} lies within the muscles' range, but no activations were found. Change it slightly.")
