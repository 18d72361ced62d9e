"""The measures of a mandible: the six a side of Sun et al. 2024, and a few more."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from anatomy.condyles import head_shape
from anatomy.meshes import angle_deg
from anatomy.model import LENGTHS, SIDES, Floats, Mandible, Side
from anatomy.settings import AnatomySettings

DEFAULTS = AnatomySettings()


@dataclass(frozen=True)
class SideMeasures:
    length_3d_mm: float  # condylion to gnathion
    length_2d_mm: float  # gonion to menton
    ramus_width_mm: float  # least breadth
    ramus_height_mm: float  # condylion to gonion
    condyle_area_mm2: float  # of the head, above the cut
    condyle_flatness: float  # mean diameter ÷ height of the head's roof; higher is flatter
    gonial_angle_deg: float  # at gonion, between condylion and menton
    condyle_width_mm: float  # pole to pole
    condyle_depth_mm: float  # front to back, square to the poles
    condyle_volume_mm3: float  # of the head, above the cut
    condyle_cut_mm: float  # how far below condylion the head was cut


@dataclass(frozen=True)
class Morphometrics:
    """An asymmetry is left minus right, as a percentage of their mean."""

    sides: Mapping[Side, SideMeasures]
    intercondylar_width_mm: float  # between the condyle centres
    length_asymmetry_pct: float  # of length_3d_mm
    ramus_asymmetry_pct: float  # of ramus_height_mm
    condyle_asymmetry_pct: float  # of condyle_area_mm2
    flags: tuple[str, ...]


def measure(mandible: Mandible, settings: AnatomySettings = DEFAULTS) -> Morphometrics:
    sides = {side: _measure_side(mandible, side, settings) for side in SIDES}
    return Morphometrics(
        sides=sides,
        intercondylar_width_mm=_distance(*map(mandible.landmarks.condyle_centre, SIDES)),
        length_asymmetry_pct=_asymmetry_pct(sides, "length_3d_mm"),
        ramus_asymmetry_pct=_asymmetry_pct(sides, "ramus_height_mm"),
        condyle_asymmetry_pct=_asymmetry_pct(sides, "condyle_area_mm2"),
        flags=(*mandible.flags, *_flags(mandible, sides, settings)),
    )


def _measure_side(mandible: Mandible, side: Side, settings: AnatomySettings) -> SideMeasures:
    at = mandible.landmarks.at
    condylion, gonion, menton = at("condylion", side), at("gonion", side), at("menton")
    poles = np.array([at("lateral_pole", side), at("medial_pole", side)])
    head = head_shape(mandible.condyles[side], condylion, poles, settings)
    return SideMeasures(
        length_3d_mm=_distance(condylion, at("gnathion")),
        length_2d_mm=_distance(gonion, menton),
        ramus_width_mm=_distance(at("ramus_front", side), at("ramus_back", side)),
        ramus_height_mm=_distance(condylion, gonion),
        condyle_area_mm2=head.area_mm2,
        condyle_flatness=head.flatness,
        gonial_angle_deg=angle_deg(condylion - gonion, menton - gonion),
        condyle_width_mm=_distance(*poles),
        condyle_depth_mm=head.depth_mm,
        condyle_volume_mm3=head.volume_mm3,
        condyle_cut_mm=float(condylion[2] - head.cut_z_mm),
    )


def _distance(first: Floats, second: Floats) -> float:
    return float(np.linalg.norm(first - second))


def _asymmetry_pct(sides: Mapping[Side, SideMeasures], name: str) -> float:
    left, right = (getattr(sides[side], name) for side in SIDES)
    return 200 * (left - right) / (left + right)


def _flags(mandible: Mandible, sides: Mapping[Side, SideMeasures], settings: AnatomySettings) -> Iterator[str]:
    for name, (low, high) in settings.plausible:
        for side in SIDES:
            if not low <= (value := getattr(sides[side], name)) <= high:
                yield f"The {side} {name} is {value:.1f}, outside the usual adult range of {low:g} to {high:g}."
    limits = dict.fromkeys(LENGTHS, settings.asymmetry_flag_pct)
    for name, limit in (limits | {"condyle_area_mm2": settings.condyle_asymmetry_flag_pct}).items():
        if abs(gap := _asymmetry_pct(sides, name)) > limit:
            yield f"Very asymmetric: {name} is {abs(gap):.0f}% smaller on the {'right' if gap > 0 else 'left'}."
    if mandible.voxel_mm and max(mandible.voxel_mm) > settings.coarse_voxel_mm:
        yield (
            f"Voxels of {' × '.join(f'{size:.2g}' for size in mandible.voxel_mm)} mm are too coarse for condyle shape: "
            "flatness and contact are rough estimates, and lengths may be off by up to a voxel."
        )
