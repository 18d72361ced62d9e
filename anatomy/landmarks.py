"""Landmarks by rule, in a frame whose y = 0 is the jaw's plane of symmetry and whose x lies in the occlusal plane.

A point that the user gave replaces its rule, and the rules that come after it start from the user's point.
"""

from collections.abc import Mapping

import numpy as np
from scipy import ndimage
from scipy.spatial.distance import cdist

from anatomy.cloud import FORWARD, LEFT, NOT_A_MANDIBLE, SIDE_VIEW, UP, Cloud
from anatomy.condyles import above, smooth_condyle
from anatomy.meshes import lengths, unit
from anatomy.model import SIDE_SIGN, SIDES, Floats, Mask, Side, Surface
from anatomy.refusals import NO_NOTCH, check_ramus, refuse_cut_condyles
from anatomy.settings import AnatomySettings
from tmjlab.errors import AnatomyError

type Points = dict[str, Floats]

CORONOID_REACH_MM = 60.0  # the coronoid lies less than this in front of the back of the condyle
LEAST_NOTCH_MM = 1.5
POLE_SEARCH_SHARE = 0.09  # the poles lie less than this share of the jaw's length below condylion


def find_landmarks(
    surface: Surface, jaw: Cloud, midline: Floats, given: Mapping[str, Floats], settings: AnatomySettings
) -> tuple[Points, dict[Side, Surface]]:
    """Every landmark but the bite points, and the smooth condyles on which theirs were found."""
    found = _chin(jaw, midline)
    found |= {name: given[name] for name in found if name in given}
    condyles, faults = {}, {}
    for side in SIDES:
        half = jaw.where(jaw.y * SIDE_SIGN[side] > 15, f"{side} ramus")
        points = {name.removesuffix(f"_{side}"): point for name, point in given.items() if name.endswith(f"_{side}")}
        points = _notch(half, found["gnathion"]) | points
        if "sigmoid_notch" not in points:
            faults[side] = NO_NOTCH
            continue
        head, condyles[side] = _head(surface, half, side, points, found["gnathion"], settings)
        points = head | points
        points = _coronoid(half, points) | _gonion(half, points, found["menton"]) | points
        if fault := check_ramus(points, found["menton"]):
            faults[side] = fault
            continue
        points = _least_breadth(half, points) | points
        found |= {f"{name}_{side}": point for name, point in points.items()}
    refuse_cut_condyles(faults)
    return found, condyles


def _chin(jaw: Cloud, midline: Floats) -> Points:
    near = np.abs(midline) < 1
    strip = jaw.where(near, "chin")
    section = Cloud(strip.points - np.outer(midline[near], LEFT), strip.areas, strip.softness_mm)
    menton = section.extreme(-UP)
    # The teeth, and the bone that holds them, often stand farther forward than the chin.
    lower = section.where(section.z < menton[2] + 14, "chin")
    return {"menton": menton, "gnathion": lower.extreme(FORWARD - UP), "pogonion": lower.extreme(FORWARD)}


def _notch(half: Cloud, gnathion: Floats) -> Points:
    """The floor of the deepest dip in the top of the ramus, seen from the side."""
    rear = half.peak(lengths((half.points - gnathion) * SIDE_VIEW))
    ramus = half.where(half.x < rear[0] + CORONOID_REACH_MM, "ramus")
    top = ramus.outline(FORWARD, UP)
    z = top[:, 2]
    brim = np.minimum(np.maximum.accumulate(z), np.maximum.accumulate(z[::-1])[::-1])
    # The dip between the ramus and the teeth is far lower than any notch.
    depth = np.where(z > rear[2] - 0.4 * (rear[2] - gnathion[2]), brim - z, 0)
    if depth.max() < LEAST_NOTCH_MM:
        return {}
    floor = top[depth > 0.5 * depth.max()]
    return {"sigmoid_notch": Cloud(floor, np.ones(len(floor)), half.softness_mm).extreme(-UP)}


def _head(
    surface: Surface, half: Cloud, side: Side, known: Points, gnathion: Floats, settings: AnatomySettings
) -> tuple[Points, Surface]:
    notch = known["sigmoid_notch"]
    rough_top = half.where(half.x < notch[0], f"{side} condyle").extreme(UP)
    condyle = smooth_condyle(surface, known.get("condylion", rough_top), notch, settings)
    condylion = known.get("condylion", Cloud.of(condyle, half.softness_mm).extreme(UP))
    search_mm = POLE_SEARCH_SHARE * float(np.linalg.norm(condylion - gnathion))
    head = Cloud.of(above(condyle, condylion[2] - search_mm), half.softness_mm)
    outward = LEFT * SIDE_SIGN[side]
    poles = {"lateral_pole": head.extreme(outward), "medial_pole": head.extreme(-outward)}
    return {"condylion": condylion} | poles, condyle


def _coronoid(half: Cloud, known: Points) -> Points:
    notch = known["sigmoid_notch"]
    return {"coronoid": half.where((half.x > notch[0]) & (half.x < notch[0] + 35), "coronoid process").extreme(UP)}


def _gonion(half: Cloud, known: Points, menton: Floats) -> Points:
    """Farthest behind and below the line from condylion to menton, in side view."""
    return {"gonion": half.extreme(np.cross(LEFT, unit(menton - known["condylion"])))}


def _joined_to_back(ramus: Cloud) -> Mask:
    """Leaves out what stands clear in front of the ramus at the same height, such as a tall or stray tooth."""
    strip = np.floor(ramus.z).astype(int)
    joined = np.ones(len(strip), bool)
    for height in np.unique(strip):
        x = np.sort(ramus.x[strip == height])
        # A hole through a thin ramus is no such gap, as it lies within any ramus's breadth of the back border.
        gaps = np.flatnonzero((np.diff(x) > 2) & (x[:-1] - x[0] > 26))
        if len(gaps):
            joined &= (strip != height) | (ramus.x <= x[gaps[0]])
    return joined


def _least_breadth(half: Cloud, known: Points) -> Points:
    """The closest pair of points on the front and back borders, between gonion and the notch."""
    notch, gonion = known["sigmoid_notch"], known["gonion"]
    ramus = half.where((half.z > gonion[2]) & (half.z < notch[2]), "ramus")
    if np.ptp(ramus.z) < 8:
        raise AnatomyError(NOT_A_MANDIBLE.format("the notch lies level with the angle"))
    ramus = ramus.where(_joined_to_back(ramus), "ramus")
    # The first and last strips may be slivers that miss the border.
    borders = (ramus.outline(UP, way)[1:-1] for way in (FORWARD, -FORWARD))
    front, back = (ndimage.gaussian_filter1d(border, 2, axis=0, mode="nearest") for border in borders)
    gaps = cdist(front, back)
    # The borders run nearly parallel, so the place is the centre of the neighbouring pairs that are about as close.
    weights = np.exp((gaps.min() - gaps) / half.softness_mm)
    weights[np.abs(front[:, 2] - front[gaps.min(axis=1).argmin(), 2]) > 6] = 0
    front_mm, back_mm = (np.average(ends, axis=0, weights=weights.sum(1 - n)) for n, ends in enumerate((front, back)))
    upward = unit(np.cross(front_mm - back_mm, LEFT))

    def section(near: Floats) -> Cloud:
        offsets = half.points - near
        return half.where((np.abs(offsets @ upward) < 1) & (lengths(offsets) < 5), "ramus")

    # The ramus stands askew to the side view, so the callipers are turned into its plane.
    front_part, back_part = section(front_mm), section(back_mm)
    for _ in range(3):
        across = front_mm - back_mm - upward * ((front_mm - back_mm) @ upward)
        front_mm, back_mm = front_part.extreme(across), back_part.extreme(-across)
    return {"ramus_front": front_mm, "ramus_back": back_mm}
