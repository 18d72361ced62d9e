"""The occlusal plane and the bite points, by one rule with or without teeth.

In side view, a line is fitted to the top of the arch from the incisors to the first molars. Without teeth, the top is
the alveolar crest, built back up where it is resorbed, plus the height of a crown.
"""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from anatomy.cloud import FORWARD, UP, Cloud
from anatomy.model import SIDE_SIGN, SIDES, Floats
from anatomy.settings import AnatomySettings

MOLAR_LENGTH_MM = 10.0
RIDGE_BREADTH_MM = 13.0
# Crowns are told from a crest by the clefts between them.
CLEFT_DEPTH_MM = 0.5
LEAST_TOOTHED_HEIGHT_SHARE = 0.26  # of the jaw's length, from menton up
LEAST_CLEFTS = 5


@dataclass(frozen=True, eq=False)
class Occlusion:
    rise_deg: float  # of the plane, going forward, in the frame of the cloud that it came from
    points: dict[str, Floats]  # incisor, molar_left and molar_right, on the plane
    assumptions: tuple[str, ...]
    flags: tuple[str, ...]


def find_occlusion(jaw: Cloud, midline: Floats, settings: AnatomySettings) -> Occlusion:
    """`jaw` is in its upright frame, `midline` is each point's distance to the left of the chin's midline."""
    front = jaw.where(np.abs(midline) < 4, "chin")
    # Condylion to gnathion, before either is known: the condyles lie near the y axis, just inside the widest points.
    length_mm = np.hypot(np.hypot(front.x, front.z).max(), 0.85 * np.ptp(jaw.y) / 2)
    edge = front.extreme((0.4, 0, 1))
    setback = settings.molar_setback_share * length_mm
    molar_x = edge[0] - setback
    in_arch = jaw.x > molar_x - MOLAR_LENGTH_MM / 2
    teeth = settings.teeth == "present"
    if settings.teeth == "detect" and np.ptp(front.z) > LEAST_TOOTHED_HEIGHT_SHARE * length_mm:
        teeth = count_clefts(jaw.where(in_arch, "arch"), np.array([molar_x, edge[1]])) >= LEAST_CLEFTS

    stations = np.arange(molar_x - MOLAR_LENGTH_MM / 2, edge[0] - 1)
    backward = (edge[0] - stations) / setback  # 0 at the incisors and 1 at the molars
    crowns = np.interp(backward, (0, 1), (settings.incisor_crown_mm, settings.molar_crown_mm))
    least_bone = np.interp(backward, (0, 1), settings.least_crest_height_share) * length_mm
    tops, rebuilt = [], []
    for side in SIDES:
        half = jaw.where(in_arch & (midline * SIDE_SIGN[side] > 0), f"{side} half of the arch")
        top, bottom = (np.interp(stations, *half.outline(FORWARD, way)[:, ::2].T) for way in (UP, -UP))
        # Under the incisors the outline curls up round the chin, but height is counted from the lower border.
        restored = np.minimum.accumulate(bottom) + least_bone + crowns
        top = ndimage.grey_closing(top, size=9, mode="nearest") if teeth else top + crowns
        tops.append(np.maximum(top, restored))
        rebuilt.append(tops[-1] - top)
    heights = np.mean(tops, axis=0)

    # The median slope between all pairs (Theil and Sen) passes over a gap or a stray tooth.
    first, second = np.triu_indices(len(stations), 1)
    slopes = (heights[second] - heights[first]) / (stations[second] - stations[first])
    fitted_deg = float(np.degrees(np.arctan(np.median(slopes))))
    trusted_deg = float(np.clip(fitted_deg, -settings.pitch_limit_deg, settings.pitch_limit_deg))
    rise_deg = trusted_deg if teeth else trusted_deg * settings.crest_weight
    slope = np.tan(np.radians(rise_deg))
    level = np.median(heights - slope * stations)
    points = {
        "incisor": np.array([edge[0], np.median(front.y - midline[np.abs(midline) < 4]), level + slope * edge[0]])
    }
    for side in SIDES:
        row = jaw.where((np.abs(jaw.x - molar_x) < 2) & (midline * SIDE_SIGN[side] > 0), f"{side} molars")
        # The ridge stands on the tongue's side. The ramus may rise higher beside it.
        outward = row.y * SIDE_SIGN[side]
        row = row.where(outward < outward.min() + RIDGE_BREADTH_MM, f"{side} molars")
        points[f"molar_{side}"] = np.array([molar_x, row.peak(row.z / 8)[1], level + slope * molar_x])

    source = (
        "the teeth"
        if teeth
        else f"the alveolar crest plus crowns of {settings.incisor_crown_mm:g} mm (incisor) and "
        f"{settings.molar_crown_mm:g} mm (molar), as no teeth were seen"
    )
    flags = []
    if (lost := float(np.mean(rebuilt))) > 2:
        flags.append(f"The arch is low, as after tooth loss: it was raised by {lost:.0f} mm to place the bite points.")
    if fitted_deg != trusted_deg:
        flags.append(f"The top of the arch slopes {abs(fitted_deg):.0f}° away from the usual. Check the bite points.")
    return Occlusion(
        rise_deg, points, (f"The occlusal plane and bite points were estimated from {source}.",), (*flags,)
    )


def count_clefts(arch: Cloud, hub_xy: Floats) -> int:
    """The narrow dips in the top of the arch, going round it."""
    bearing = np.arctan2(arch.y - hub_xy[1], arch.x - hub_xy[0])
    radius_mm = 26.0
    unrolled = Cloud(np.column_stack([bearing * radius_mm, arch.y, arch.z]), arch.areas, arch.softness_mm)
    top = unrolled.where(np.abs(bearing) < np.pi / 2, "arch").outline(FORWARD, UP, step_mm=0.7)[1:-1, 2]
    return ndimage.label(ndimage.black_tophat(top, size=10, mode="nearest") > CLEFT_DEPTH_MM)[1]
