"""The average jaw, bent to a shape. Its true landmarks come from the curves that define it, not from its mesh."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.distance import cdist

from anatomy.generated.parts import AXES, OCCLUSAL_Z, SPACING_MM, Average, Head, average_jaw, smoothstep
from anatomy.generated.shape import JawShape
from anatomy.meshes import largest_piece, zero_level
from anatomy.model import LANDMARK_NAMES, SIDE_SIGN, SIDES, Floats, Landmarks, Side, Surface
from anatomy.pose import jaw_frame

AVERAGE_SHAPE = JawShape()


@dataclass(frozen=True, eq=False)
class GeneratedJaw:
    """In the jaw frame of its true landmarks. Without teeth, the bite points are where the teeth would be."""

    surface: Surface
    landmarks: Landmarks


def generate_jaw(shape: JawShape = AVERAGE_SHAPE) -> GeneratedJaw:
    average = average_jaw()
    head = Head(shape.condyle_size, shape.condyle_flatness, shape.condyle_angle_deg)
    left = (average.bone_with_teeth if shape.teeth else average.bone).copy()
    head.add_to(left)
    corner = np.array([AXES[0][0], -AXES[1][-1], AXES[2][0]])
    surface = largest_piece(zero_level(np.concatenate([left[:, ::-1], left], axis=1), corner, SPACING_MM))

    chin = _bend(average.chin, shape)
    points = {
        "menton": _farthest(chin, (0, 0, -1)),
        "gnathion": _farthest(chin, (1, 0, -1)),
        "pogonion": _farthest(chin, (1, 0, 0)),
        "incisor": _bend(average.incisor[None], shape)[0],
    }
    for side in SIDES:
        paired = _paired_landmarks(average, head, shape, side, points["menton"])
        points |= {f"{name}_{side}": point for name, point in paired.items()}
    frame = jaw_frame(Landmarks(points))
    return GeneratedJaw(
        Surface(frame.to_jaw(_bend(surface.points_mm, shape)), surface.triangles),
        Landmarks({name: frame.to_jaw(points[name]) for name in LANDMARK_NAMES}),
    )


def _bend(points: Floats, shape: JawShape) -> Floats:
    """Each change fades in over the part that it belongs to. Heads and the occlusal plane only move as wholes."""
    x, y, z = points.T
    angle = shape.extra_angle_mm * smoothstep(z, -30, -62) * smoothstep(x, 55, 5)
    front = smoothstep(z, -46, -72) * smoothstep(x, 25, 72)
    ramus = smoothstep(z, -6, OCCLUSAL_Z + 1)
    forward = (
        shape.extra_ramus_width_mm * (smoothstep(x, 7, 33) - 0.5 * smoothstep(x, 35, 80))
        + shape.extra_body_length_mm * smoothstep(x, 35, 80)
        + shape.extra_chin_mm * front
        - 0.5 * angle
    )
    down = shape.extra_ramus_height_mm * ramus + shape.extra_body_height_mm * front + 0.8 * angle
    down -= shape.extra_coronoid_mm * smoothstep(z, -14, 3) * smoothstep(x, 17, 30)
    bent = np.column_stack(
        [x + forward, y + shape.extra_width_mm / 2 * np.sign(y) * smoothstep(abs(y), 0, 42), z - down]
    )
    # Applied after the ramus has its height, so that the two together cannot fold it.
    above_teeth = smoothstep(bent[:, 2], OCCLUSAL_Z + 1 - shape.extra_ramus_height_mm, -6)
    bent[:, 2] -= shape.asymmetry_mm / 2 * np.sign(y) * above_teeth
    return bent * shape.size


def _farthest(points: Floats, direction: tuple[float, float, float]) -> Floats:
    return points[np.argmax(points @ direction)]


def _paired_landmarks(average: Average, head: Head, shape: JawShape, side: Side, menton: Floats) -> dict[str, Floats]:
    sign = SIDE_SIGN[side]
    dome, rim, molar = (_bend(part * (1, sign, 1), shape) for part in (head.points(), average.rim, average.molar[None]))
    x, _, z = average.rim.T
    condylion = _farthest(dome, (0, 0, 1))
    notch = _farthest(rim[(x > 8) & (x < 30) & (z > -20)], (0, 0, -1))
    along_x, _, along_z = menton - condylion
    front, back = (rim[part & (z > -50) & (z < -12)] for part in (x > 25, x < 15))
    gaps = cdist(front, back)
    at_front, at_back = np.unravel_index(gaps.argmin(), gaps.shape)
    return {
        "condylion": condylion,
        "lateral_pole": _farthest(dome, (0, sign, 0)),
        "medial_pole": _farthest(dome, (0, -sign, 0)),
        "sigmoid_notch": notch,
        "coronoid": _farthest(rim[x > 20], (0, 0, 1)),
        "ramus_front": front[at_front],
        "ramus_back": back[at_back],
        "gonion": _farthest(rim, (along_z, 0, -along_x)),
        "molar": molar[0],
    }
