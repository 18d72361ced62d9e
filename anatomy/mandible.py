"""A file or a surface to a mandible in its jaw frame."""

import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from anatomy.cloud import Cloud, pitched, rise_deg
from anatomy.condyles import above
from anatomy.corrections import check_bite_order, check_given, check_pole_order
from anatomy.landmarks import find_landmarks
from anatomy.meshes import welded
from anatomy.model import LANDMARK_NAMES, SIDES, Floats, JawFrame, Landmarks, Mandible, Scan, Side, Surface
from anatomy.occlusion import Occlusion, find_occlusion
from anatomy.pose import chin_midline, jaw_frame, upright_frame
from anatomy.refusals import check_ends
from anatomy.regions import label_regions
from anatomy.repair import repair
from anatomy.settings import AnatomySettings
from anatomy.slicer import read_landmarks
from anatomy.surfaces import read_scan
from tmjlab.errors import AnatomyError

DEFAULTS = AnatomySettings()
USUAL_NAME = re.compile(r"(bone[\W_]*)?(mandible|mandibula|lower[\W_]*jaw(bone)?)([\W_]*bone)?", re.IGNORECASE)
LARGE_PIECE_MM2 = 200.0


def load_mandible(
    path: Path | str,
    *,
    label: str | int | None = None,
    landmarks: Path | str | None = None,
    settings: AnatomySettings = DEFAULTS,
) -> Mandible:
    """Read a mesh or a label map. `landmarks` is a Slicer `.mrk.json` file whose moved points override the rules."""
    given = read_landmarks(Path(landmarks)) if landmarks else {}
    scan = read_scan(path, label, USUAL_NAME)
    try:
        return _build(scan, given, settings)
    except AnatomyError as error:
        raise AnatomyError(f"{Path(path).name}: {error}") from error


def mandible_from_surface(
    surface: Surface, *, landmarks: Mapping[str, Floats] | None = None, settings: AnatomySettings = DEFAULTS
) -> Mandible:
    """The same from triangles in any pose. `landmarks` are in the surface's coordinates, and override the rules."""
    return _build(Scan(welded(surface)), landmarks or {}, settings)


def _build(scan: Scan, given: Mapping[str, Floats], settings: AnatomySettings) -> Mandible:
    repaired = repair(scan.surface, settings)
    scale = repaired.mm_per_scan_unit
    given_mm = {name: np.asarray(point, float) * scale for name, point in given.items()}
    try:
        working, placed, condyles, occlusion = _place(repaired.surface, given_mm, settings)
    except AnatomyError as error:
        if repaired.dropped_mm2 < LARGE_PIECE_MM2:
            raise
        raise AnatomyError(f"{error} A large loose piece was left out: join it if it belongs to the jaw.") from error

    turn = pitched(jaw_frame(placed), settings.pitch_offset_deg)
    in_mm = JawFrame(turn.axes @ working.axes, working.to_scan(turn.origin_mm))
    frame = replace(in_mm, mm_per_scan_unit=scale)
    landmarks = Landmarks({name: turn.to_jaw(placed.at(name)) for name in LANDMARK_NAMES}, placed.given)
    surface = _moved(repaired.surface, in_mm)

    voxel_mm = scan.voxel and (scan.voxel[0] * scale, scan.voxel[1] * scale, scan.voxel[2] * scale)
    edge_points = frame.to_jaw(np.empty((0, 3)) if scan.edge_points is None else scan.edge_points)
    edge_voxel_mm2 = float(np.prod(sorted(voxel_mm)[:2])) if voxel_mm else 0.0
    cut_flags = tuple(check_ends(surface, landmarks, _moved(repaired.patches, in_mm), edge_points, edge_voxel_mm2))
    bite_is_given = set(occlusion.points) <= placed.given
    return Mandible(
        surface=surface,
        frame=frame,
        landmarks=landmarks,
        regions=label_regions(surface.points_mm, landmarks),
        condyles={
            side: above(_moved(condyles[side], turn), landmarks.at("condylion", side)[2] - settings.condyle_length_mm)
            for side in SIDES
        },
        voxel_mm=voxel_mm,
        assumptions=scan.assumptions + repaired.assumptions + (() if bite_is_given else occlusion.assumptions),
        flags=cut_flags + (() if bite_is_given else occlusion.flags),
    )


def _place(
    surface: Surface, given_mm: Mapping[str, Floats], settings: AnatomySettings
) -> tuple[JawFrame, Landmarks, dict[Side, Surface], Occlusion]:
    """The frame of symmetry and occlusion in which the rules work, and the landmarks and condyles in it."""
    cloud = Cloud.of(surface, settings.landmark_softness_mm)
    upright = upright_frame(cloud, settings.chin_fall_deg)
    seen = cloud.seen_from(upright)
    check_given({name: upright.to_jaw(point) for name, point in given_mm.items()}, seen)
    midline = chin_midline(seen)
    occlusion = find_occlusion(seen, midline, settings)
    bite_mm = {name: given_mm.get(name, upright.to_scan(point)) for name, point in occlusion.points.items()}

    # The pitch comes from the bite points, so that "top" and "lowest" follow when the user moves those.
    bite = Landmarks({name: upright.to_jaw(point) for name, point in bite_mm.items()})
    working = pitched(
        upright, rise_deg(bite.at("incisor") - (bite.at("molar", "left") + bite.at("molar", "right")) / 2)
    )
    own = {name: working.to_jaw(point) for name, point in (bite_mm | dict(given_mm)).items()}
    check_bite_order(bite)
    found, condyles = find_landmarks(_moved(surface, working), cloud.seen_from(working), midline, own, settings)
    placed = Landmarks(found | own, frozenset(given_mm))
    check_pole_order(placed)
    return working, placed, condyles, occlusion


def _moved(surface: Surface, frame: JawFrame) -> Surface:
    return Surface(frame.to_jaw(surface.points_mm), surface.triangles)
