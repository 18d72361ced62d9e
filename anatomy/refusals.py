"""Signs that a condyle or the chin is missing or cut. A clear sign refuses the jaw, and a faint one flags it."""

from collections.abc import Iterator, Mapping

import numpy as np

from anatomy import meshes
from anatomy.cloud import NOT_A_MANDIBLE, UP
from anatomy.model import SIDES, Floats, Landmarks, Mask, Side, Surface
from tmjlab.errors import AnatomyError

COVER_BOTH_JOINTS = "Export the whole mandible from a scan that covers both joints."
NO_NOTCH = "the ramus does not divide into a condyle and a coronoid process, or this is not a mandible"

# Well beyond any intact jaw. Shares are of gonion to menton.
LEAST_RAMUS_SHARE = 0.45
LEAST_HEAD_WIDTH_SHARE = 0.11
LEAST_PROCESS_SHARE = 0.05  # condylion above the notch, and the notch above the molars
GONIAL_ANGLE_DEG = (85.0, 165.0)

# Shares of the head's outline, seen from above, that a plane, a patch or the scan's edge takes up.
PLANE_REFUSED, PLANE_FLAGGED = 0.72, 0.38
MISSING_REFUSED = 0.25
PLANE_TOLERANCE_MM = 0.15
# A mesh made from thick slices is flat on top of every slice. This share of a jaw, below the notch, shows it.
TERRACED_SHARE = 0.01
CHIN_AT_EDGE_MM2 = 80.0
PATCHED_SHARE = 0.03  # of the whole surface


def refuse_cut_condyles(faults: Mapping[Side, str]) -> None:
    """`faults` says, for each side that has no usable condyle, what is there instead."""
    if len(faults) == 1:
        [(side, fault)] = faults.items()
        raise AnatomyError(f"expected two condyles and found one: on the {side}, {fault}. {COVER_BOTH_JOINTS}")
    if faults:
        raise AnatomyError(f"both condyles are cut off: {faults['left']}. {COVER_BOTH_JOINTS}")


def check_ramus(points: Mapping[str, Floats], menton: Floats) -> str:
    """Why one side's landmarks cannot be those of a whole ramus, or nothing."""
    body, ramus = menton - points["gonion"], points["condylion"] - points["gonion"]
    body_mm = np.linalg.norm(body)
    if np.linalg.norm(ramus) < LEAST_RAMUS_SHARE * body_mm:
        return f"the ramus ends {np.linalg.norm(ramus):.0f} mm above the angle"
    if points["sigmoid_notch"][2] - points["molar"][2] < LEAST_PROCESS_SHARE * body_mm:
        return NO_NOTCH
    if points["condylion"][2] - points["sigmoid_notch"][2] < LEAST_PROCESS_SHARE * body_mm:
        return "the bone ends level with the notch"
    if (width := np.linalg.norm(points["lateral_pole"] - points["medial_pole"])) < LEAST_HEAD_WIDTH_SHARE * body_mm:
        return f"the neck ends in a stump {width:.0f} mm wide"
    if not GONIAL_ANGLE_DEG[0] < meshes.angle_deg(body, ramus) < GONIAL_ANGLE_DEG[1]:
        raise AnatomyError(NOT_A_MANDIBLE.format("it has no angle between a body and a ramus"))
    return ""


def check_ends(
    jaw: Surface, landmarks: Landmarks, patches: Surface, edge_points: Floats, edge_voxel_mm2: float
) -> Iterator[str]:
    """Yield flags, or refuse. All is in the jaw frame; `edge_points` are the voxels at the edge of the scan."""
    centres, vectors = meshes.triangle_centres(jaw), meshes.area_vectors(jaw)
    patch_centres, patch_areas = meshes.triangle_centres(patches), meshes.triangle_areas(patches)
    areas, normals = meshes.lengths(vectors), meshes.unit(vectors)
    area_mm2 = areas.sum()
    faults: dict[Side, str] = {}
    for side in SIDES:
        head = _in_head(centres, landmarks, side)
        outline_mm2 = np.maximum(vectors[head] @ UP, 0).sum()
        at_edge = _in_head(edge_points, landmarks, side).sum() * edge_voxel_mm2 / outline_mm2
        patched = patch_areas[_in_head(patch_centres, landmarks, side)].sum() / outline_mm2
        plane, normal = _flush_plane(centres[head], vectors[head])
        below = centres[:, 2] < landmarks.at("sigmoid_notch", side)[2]
        parallel = np.abs(normals @ normal) > np.cos(np.radians(1))
        terraced = areas[below & parallel].sum() > TERRACED_SHARE * area_mm2
        if at_edge > MISSING_REFUSED:
            faults[side] = "the bone runs into the edge of the scan"
        elif patched > MISSING_REFUSED:
            faults[side] = "the mesh is open where the head should be"
        elif terraced and plane > PLANE_FLAGGED:
            yield f"The {side} condyle ends in a slice terrace that hides its shape. Use the label map."
        elif plane > PLANE_REFUSED:
            faults[side] = "the bone ends in a flat cut"
        elif at_edge:
            yield f"The {side} condyle touches the edge of the scan. Check that it is whole."
        elif patched > 0.02:
            yield f"A hole in the {side} condyle was covered with a flat patch, which affects its shape."
        elif plane > PLANE_FLAGGED:
            yield f"The top of the {side} condyle is a plane. Check that it is whole."
    refuse_cut_condyles(faults)

    if patch_areas.sum() > PATCHED_SHARE * area_mm2:
        yield f"About {patch_areas.sum():.0f} mm² of the surface was missing and has been bridged. Check the landmarks."
    at_chin = np.linalg.norm(edge_points - landmarks.at("gnathion"), axis=1) < 20
    if at_chin.sum() * edge_voxel_mm2 > CHIN_AT_EDGE_MM2:
        raise AnatomyError("the chin is cut off by the edge of the scan. Export it from a scan that covers the chin.")
    if at_chin.any():
        yield "The chin touches the edge of the scan. Check that it is whole."


def _in_head(points: Floats, landmarks: Landmarks, side: Side) -> Mask:
    centre = landmarks.condyle_centre(side)
    radius = np.linalg.norm(landmarks.at("lateral_pole", side) - centre) + 3
    high = points[:, 2] > min(centre[2], landmarks.at("condylion", side)[2] - 5) - 1
    return high & ((points[:, 0] - centre[0]) ** 2 + (points[:, 1] - centre[1]) ** 2 < radius**2)


def _flush_plane(centres: Floats, area_vectors: Floats) -> tuple[float, Floats]:
    """The largest share of the head's outline that a plane resting on it lies flush with, and the plane's normal."""
    normals = meshes.unit(area_vectors)
    upward = normals[normals[:, 2] > 0.7]
    trials = np.vstack([UP, upward[:: len(upward) // 200 + 1]]).T
    heights, facing = centres @ trials, np.maximum(area_vectors @ trials, 0)
    depths = np.quantile(heights, 0.98, axis=0) - heights
    flush, near = np.abs(depths) < PLANE_TOLERANCE_MM, depths < 5
    shares = (facing * flush).sum(axis=0) / (facing * near).sum(axis=0)
    best = shares.argmax()
    # The mean over the plane is far truer than the one triangle's normal that found it.
    on_plane = flush[:, best] & (normals @ trials[:, best] > 0.995)
    return float(shares[best]), meshes.unit(area_vectors[on_plane].sum(axis=0))
