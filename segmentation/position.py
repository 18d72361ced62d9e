"""Where the disc lies on the condyle, read from sagittal masks by the clock and the intermediate-zone rule.

Points in a slice are (forward, up) in mm, with up the scanner's.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy import ndimage, signal
from scipy.spatial import KDTree

from anatomy.grid import Volume
from anatomy.model import Floats, Mask
from segmentation.joint_settings import CONDYLE, DISC, TEMPORAL_BONE, PositionSettings
from segmentation.masks import main_piece, outline_distance_mm
from segmentation.planes import as_sagittal
from segmentation.position_classes import DiscPosition
from tmjlab.errors import AnatomyError

type Mouth = Literal["closed", "open"]
type ThinZone = Literal["between", "ahead", "behind"]

DEFAULTS = PositionSettings()
HEAD_MM = 8.0  # the head's breadth is taken within this of its top
LEAST_DISC_MM2, LEAST_HEAD_MM2 = 6.0, 15.0  # in a slice
MAX_DISC_DISTANCE_MM = 25.0
STATIONS = 25  # along the disc
LEAST_WAIST_MM = 0.15  # by which a thin zone is thinner than both bands
LEAST_FOSSA_DEPTH_MM, EMINENCE_REACH_MM = 2.0, 22.0


class OpenMouthError(AnatomyError):
    """A scan that was taken for closed shows the condyle out of its fossa."""


@dataclass(frozen=True, eq=False)
class JointPoints:
    """LPS points that stand in for a condyle label."""

    condyle_centre_mm: Floats
    eminence_crest_mm: Floats


@dataclass(frozen=True)
class Position:
    """Angles are from 12 o'clock, and distances from the head's centre, forward positive."""

    disc_position: DiscPosition
    clock_angle_deg: float  # of the posterior band's rear end: the median of the slices
    greatest_clock_angle_deg: float  # in any of them, for a disc that is displaced in part
    thin_zone: ThinZone
    thin_zone_offset_mm: float  # from the head's bone or, with points, from the line between the two centres
    read_from: Literal["condyle_label", "points"]
    slices_read: int
    condyle_position: Literal["anterior", "posterior"] | None  # to the eminence's crest, where that is known
    condyle_ahead_of_fossa_mm: float | None  # of its highest point, with a temporal bone label


def read_position(
    labels: Volume, mouth: Mouth = "closed", points: JointPoints | None = None, settings: PositionSettings = DEFAULTS
) -> Position:
    """Points, if given, are used in place of the condyle's label.

    Both signs must agree. With the mouth open, the posterior band counts as ahead once it has passed 12 o'clock.
    """
    labels = as_sagittal(labels)
    disc, condyle = (main_piece(labels.voxels == label, labels.spacing_mm) for label in (DISC, CONDYLE))
    if not disc.any():
        raise AnatomyError(f"it has no disc (label {DISC}). Segment the disc.")
    if points is None and not condyle.any():
        raise AnatomyError(
            f"it has no condyle (label {CONDYLE}), and the disc's position is read against the condyle. "
            "Label the condyle, or give its centre and the eminence's crest as points."
        )
    normal = np.cross(*labels.steps_mm[1:])
    forward = np.cross(normal, (0, 0, 1)) * np.sign(normal[0])
    axes = np.array([forward, np.cross(forward, normal) * np.sign(normal[0])])
    axes /= np.linalg.norm(axes, axis=1, keepdims=True)
    place = labels.to_lps(np.insert(np.moveaxis(np.indices(disc.shape[1:]), 0, -1), 0, 0, axis=-1)) @ axes.T

    readings = []
    for index in _middle_slices(labels, disc, condyle, place, points, settings.slices):
        pixels = place[disc[index]]
        if len(pixels) > disc[index, 1:-1, 1:-1].sum():
            raise AnatomyError("the disc is cut by the edge of the scan. Give a field that shows all of it.")
        thin, thickness = _thin_zone(pixels, outline_distance_mm(disc[index], labels.spacing_mm[1:])[disc[index]])
        apex, crest = _fossa(place[labels.voxels[index] == TEMPORAL_BONE])
        if points is None:
            centre = _head_centre(place[condyle[index]])
            gap = KDTree(place[condyle[index]]).query(thin)[0] - thickness / 2 - labels.spacing_mm[1] / 2
            offset = max(gap, 0.0) * np.sign(thin[0] - centre[0])
        else:
            centre, crest = axes @ points.condyle_centre_mm, axes @ points.eminence_crest_mm
            line = crest - centre + np.array([0, settings.eminence_radius_mm])
            offset = (thin - centre) @ (line[1], -line[0]) / np.linalg.norm(line)
        distance = max(np.linalg.norm(each - centre) for each in ([thin, crest] if points else [thin]))
        if distance > MAX_DISC_DISTANCE_MM:
            raise AnatomyError(
                f"the disc or the eminence lies {distance:.0f} mm from the condyle's centre. "
                "Check the labels, and that points are in LPS mm."
            )
        clock = np.degrees(np.arctan2(*(pixels - centre).T).min())
        readings.append((clock, offset, centre[0] - crest[0], centre[0] - apex[0]))
    return _judge(np.array(readings), mouth, points is not None, settings)


def require_closed(labels: Volume, settings: PositionSettings = DEFAULTS) -> Position | None:
    """Refuse labels that show an open mouth. Those that cannot show it pass, with no position."""
    try:
        return read_position(labels, "closed", settings=settings)
    except OpenMouthError:
        raise
    except AnatomyError:
        return None


def _judge(readings: Floats, mouth: Mouth, from_points: bool, settings: PositionSettings) -> Position:
    clock, offset = np.median(readings[:, :2], axis=0).tolist()
    past_crest, past_apex = (
        float(np.nanmedian(each)) if np.isfinite(each).any() else None for each in readings[:, 2:].T
    )
    if mouth == "closed" and past_apex is not None and past_apex > settings.max_seated_mm:
        raise OpenMouthError(
            f"the condyle lies {past_apex:.0f} mm ahead of the fossa's roof, so the mouth is not closed. "
            "Mark this scan as open, or give the closed-mouth one."
        )
    zone: ThinZone = "between"
    if offset > (settings.thin_zone_lead_mm if from_points else settings.thin_zone_gap_mm):
        zone = "ahead"
    elif offset < -settings.thin_zone_lag_mm:
        zone = "behind"
    band_ahead = clock > (settings.clock_limit_deg if mouth == "closed" else 0)
    agreed = {("between", False): DiscPosition.NORMAL, ("ahead", True): DiscPosition.DISPLACED}
    return Position(
        disc_position=agreed.get((zone, band_ahead), DiscPosition.INDETERMINATE),
        clock_angle_deg=clock,
        greatest_clock_angle_deg=float(readings[:, 0].max()),
        thin_zone=zone,
        thin_zone_offset_mm=offset,
        read_from="points" if from_points else "condyle_label",
        slices_read=len(readings),
        condyle_position=None if past_crest is None else "anterior" if past_crest > 0 else "posterior",
        condyle_ahead_of_fossa_mm=past_apex,
    )


def _middle_slices(
    labels: Volume, disc: Mask, condyle: Mask, place: Floats, points: JointPoints | None, count: int
) -> list[int]:
    pixel_mm2 = labels.spacing_mm[1:].prod()
    usable = disc.sum(axis=(1, 2)) * pixel_mm2 >= LEAST_DISC_MM2
    if points is None:
        height = place[..., 1]
        head_mm2 = (condyle & (height > height[condyle.any(axis=0)].max() - HEAD_MM)).sum(axis=(1, 2)) * pixel_mm2
        middle = np.average(np.arange(len(disc)), weights=head_mm2)
        usable &= head_mm2 >= LEAST_HEAD_MM2
    else:
        middle = labels.to_indices(points.condyle_centre_mm)[0]
    away = np.abs(np.arange(len(disc)) - middle)
    chosen = [int(index) for index in np.argsort(away)[:count] if usable[index] and away[index] <= count]
    if not chosen:
        raise AnatomyError(
            "no slice through the middle of the condyle shows both disc and head. "
            "Check the labels, and that points are in LPS mm. A disc that is displaced sideways is not read."
        )
    return chosen


def _head_centre(condyle: Floats) -> Floats:
    """The middle of a square as broad as the head, hung from its top."""
    top = condyle[:, 1].max()
    breadth = np.ptp(condyle[condyle[:, 1] > top - 0.75 * HEAD_MM, 0])
    return np.array([condyle[condyle[:, 1] >= top - breadth, 0].mean(), top - breadth / 2])


def _thin_zone(pixels: Floats, depths_mm: Floats) -> tuple[Floats, float]:
    """The waist between the two bands, and its thickness. A disc that has none, such as a lump, gives its middle."""
    centred = pixels - pixels.mean(axis=0)
    axis = np.linalg.eigh(centred.T @ centred)[1][:, -1]
    along = centred @ (axis if axis[0] >= axis[1] else -axis)  # forward, or else downward
    stations = np.round((along - along.min()) / np.ptp(along) * (STATIONS - 1)).astype(int)
    filled = np.unique(stations)
    ridge = np.array([np.flatnonzero(stations == each)[depths_mm[stations == each].argmax()] for each in filled])
    everywhere = np.arange(STATIONS)
    line = np.column_stack([np.interp(everywhere, filled, each) for each in pixels[ridge].T])
    broken = np.abs(everywhere[:, None] - filled).min(axis=1) > 1
    thickness = ndimage.gaussian_filter1d(2 * np.interp(everywhere, filled, depths_mm[ridge]) * ~broken, 1.5)
    waist = np.minimum(np.maximum.accumulate(thickness), np.maximum.accumulate(thickness[::-1])[::-1]) - thickness
    thinnest = waist.argmax() if waist.max() > LEAST_WAIST_MM else int(np.median(stations))
    return line[thinnest], float(thickness[thinnest])


def _fossa(bone: Floats) -> tuple[Floats, Floats]:
    """The fossa's highest point and the eminence's lowest, on the bone's lower edge, or NaN if they do not show."""
    unknown = np.full(2, np.nan)
    if not len(bone):
        return unknown, unknown
    columns, column = np.unique(np.round(bone[:, 0]), return_inverse=True)
    edge = ndimage.gaussian_filter1d(np.asarray(ndimage.minimum(bone[:, 1], column, np.arange(len(columns)))), 1.0)
    # The scan may end before the fossa's back wall does.
    peaks = signal.find_peaks(np.r_[-np.inf, edge], prominence=LEAST_FOSSA_DEPTH_MM)[0] - 1
    if not len(peaks):
        return unknown, unknown
    apex = peaks[-1]  # the ear canal makes another, further back
    crest = apex + edge[apex:][columns[apex:] < columns[apex] + EMINENCE_REACH_MM].argmin()
    return np.array([columns[apex], edge[apex]]), np.array([columns[crest], edge[crest]])
