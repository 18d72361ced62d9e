"""A file or a surface to a mandible in its jaw frame."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from anatomy.cloud import SIDE_VIEW, Cloud, pitched
from anatomy.condyles import above
from anatomy.landmarks import find_landmarks
from anatomy.model import LANDMARK_NAMES, SIDES, Floats, JawFrame, Landmarks, Mandible, Scan, Surface
from anatomy.occlusion import find_occlusion
from anatomy.pose import chin_midline, jaw_frame, upright_frame
from anatomy.regions import label_regions
from anatomy.repair import repair
from anatomy.settings import AnatomySettings
from anatomy.slicer import read_landmarks
from anatomy.surfaces import read_scan
from tmjlab.errors import AnatomyError

DEFAULTS = AnatomySettings()


def load_mandible(
    path: Path | str,
    *,
    label: str | int | None = None,
    landmarks: Path | str | None = None,
    settings: AnatomySettings = DEFAULTS,
) -> Mandible:
    """Read a mesh or a label map. `landmarks` is a Slicer `.mrk.json` file whose moved points override the rules."""
    given = read_landmarks(Path(landmarks)) if landmarks else {}
    scan = read_scan(path, label)
    try:
        return _build(scan, given, settings)
    except AnatomyError as error:
        raise AnatomyError(f"{Path(path).name}: {error}") from error


def mandible_from_surface(
    surface: Surface, *, landmarks: Mapping[str, Floats] | None = None, settings: AnatomySettings = DEFAULTS
) -> Mandible:
    """The same from triangles in any pose. `landmarks` are in the surface's coordinates, and override the rules."""
    return _build(Scan(surface), landmarks or {}, settings)


def _build(scan: Scan, given: Mapping[str, Floats], settings: AnatomySettings) -> Mandible:
    repaired = repair(scan.surface, settings)
    scale = repaired.mm_per_scan_unit
    cloud = Cloud.of(repaired.surface, settings.landmark_softness_mm)

    upright = upright_frame(cloud)
    seen = cloud.seen_from(upright)
    midline = chin_midline(seen)
    chin_mm = np.linalg.norm(seen.points[np.abs(midline) < 2] * SIDE_VIEW, axis=1).max()
    occlusion = find_occlusion(seen, midline, float(np.hypot(chin_mm, 0.85 * np.ptp(seen.y) / 2)), settings)
    working = pitched(upright, occlusion.rise_deg)

    own = {name: working.to_jaw(np.asarray(point, float) * scale) for name, point in given.items()}
    surface = _moved(repaired.surface, working)
    found, condyles = find_landmarks(surface, cloud.seen_from(working), midline, own, settings)
    bite = {name: working.to_jaw(upright.to_scan(point)) for name, point in occlusion.points.items()}
    placed = Landmarks(bite | found | own)

    final = pitched(jaw_frame(placed), settings.pitch_offset_deg)
    landmarks = Landmarks({name: final.to_jaw(placed.at(name)) for name in LANDMARK_NAMES}, frozenset(given))
    surface = _moved(surface, final)
    return Mandible(
        surface=surface,
        frame=JawFrame(final.axes @ working.axes, working.to_scan(final.origin_mm), scale),
        landmarks=landmarks,
        regions=label_regions(surface.points_mm, landmarks),
        condyles={
            side: above(_moved(condyles[side], final), landmarks.at("condylion", side), settings.condyle_length_mm)
            for side in SIDES
        },
        voxel_mm=scan.voxel and (scan.voxel[0] * scale, scan.voxel[1] * scale, scan.voxel[2] * scale),
        assumptions=scan.assumptions + repaired.assumptions + occlusion.assumptions,
        flags=occlusion.flags,
    )


def _moved(surface: Surface, frame: JawFrame) -> Surface:
    return Surface(frame.to_jaw(surface.points_mm), surface.triangles)
