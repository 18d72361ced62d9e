"""A mandible after an operation. The skull does not move, so it stays in the frame that it had before."""

from dataclasses import replace

import numpy as np

from anatomy.cloud import FORWARD, UP
from anatomy.condyles import head_shape
from anatomy.model import REGIONS, SIDE_SIGN, SIDES, Floats, Landmarks, Mandible, Side
from anatomy.settings import AnatomySettings
from anatomy.surgery_settings import Operation
from tmjlab.errors import OutOfRangeError

LEAST_BAND_MM = 5.0  # of the bone that stretches between two segments
MAX_HEAD_LOSS = 0.6  # share of the head's height


def operate(mandible: Mandible, operation: Operation, settings: AnatomySettings) -> Mandible:
    """Landmarks move with their bone and are not found again. The poles, and so the joint centres, stay."""
    marks = mandible.landmarks
    points_mm = mandible.surface.points_mm + displacement_mm(mandible.surface.points_mm, marks, operation)
    moved: dict[str, Floats] = {
        name: at + displacement_mm(at, marks, operation) for name, at in marks.points_mm.items()
    }
    condyles = dict(mandible.condyles)
    for side in SIDES:
        if not (loss_mm := operation.on(side).flatten_condyle_mm):
            continue
        cut_z_mm, share = _head_loss(mandible, side, loss_mm, settings)
        head = (mandible.regions == REGIONS.index("condyle")) & (points_mm[:, 1] * SIDE_SIGN[side] > 0)
        points_mm[head] = _squashed(points_mm[head], cut_z_mm, share)
        condyles[side] = replace(condyles[side], points_mm=_squashed(condyles[side].points_mm, cut_z_mm, share))
        moved[f"condylion_{side}"] = _squashed(marks.at("condylion", side), cut_z_mm, share)
    surface = replace(mandible.surface, points_mm=points_mm)
    return replace(mandible, surface=surface, landmarks=replace(marks, points_mm=moved), condyles=condyles)


def lowering_mm(points_mm: Floats, marks: Landmarks, operation: Operation) -> Floats:
    """How points below both ramus cuts move. If the two sides differ, the bone between the angles tilts."""
    sides = SIDES[::-1]  # y rises from right to left
    angles_y_mm = [marks.at("gonion", side)[1] for side in sides]
    drop_mm = np.interp(points_mm[..., 1], angles_y_mm, [operation.on(side).lengthen_ramus_mm for side in sides])
    return -np.multiply.outer(drop_mm, UP)


def displacement_mm(points_mm: Floats, marks: Landmarks, operation: Operation) -> Floats:
    """How the bone moves. Segments are joined by bands that stretch: above the teeth, and behind the molars."""
    teeth_z_mm = max(marks.at("incisor")[2], *(marks.at("molar", side)[2] for side in SIDES))
    notch_z_mm = max(min(marks.at("sigmoid_notch", side)[2] for side in SIDES), teeth_z_mm + LEAST_BAND_MM)
    molar_x_mm = min(marks.at("molar", side)[0] for side in SIDES)
    ramus_x_mm = min(max(marks.at("ramus_front", side)[0] for side in SIDES), molar_x_mm - LEAST_BAND_MM)
    # The band is never shorter than twice the setback, which would fold it.
    ramus_x_mm = min(ramus_x_mm, molar_x_mm + 2 * operation.advance_mm)
    below = np.interp(points_mm[..., 2], (teeth_z_mm, notch_z_mm), (1, 0))
    ahead = np.interp(points_mm[..., 0], (ramus_x_mm, molar_x_mm), (0, 1))
    advance_mm = np.multiply.outer(operation.advance_mm * ahead, FORWARD)
    return np.expand_dims(below, -1) * (lowering_mm(points_mm, marks, operation) + advance_mm)


def _head_loss(mandible: Mandible, side: Side, loss_mm: float, settings: AnatomySettings) -> tuple[float, float]:
    """The level of the cut that defines the head, and the share of the height above it that goes."""
    top_mm = mandible.landmarks.at("condylion", side)
    poles_mm = np.array([mandible.landmarks.at(pole, side) for pole in ("lateral_pole", "medial_pole")])
    cut_z_mm = head_shape(mandible.condyles[side], top_mm, poles_mm, settings).cut_z_mm
    height_mm = top_mm[2] - cut_z_mm
    if loss_mm > MAX_HEAD_LOSS * height_mm:
        raise OutOfRangeError(
            f"The {side} condyle's head is {height_mm:.1f} mm high, and at most {MAX_HEAD_LOSS:.0%} of that can be "
            f"lost. Flatten it by less than {loss_mm:g} mm."
        )
    return cut_z_mm, loss_mm / height_mm


def _squashed(points_mm: Floats, level_mm: float, share: float) -> Floats:
    return points_mm - np.multiply.outer(share * (points_mm[..., 2] - level_mm).clip(0), UP)
