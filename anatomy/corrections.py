"""Checks on the landmarks that a user gives, in a frame with x forward, y to the left and z up."""

from collections.abc import Mapping

import numpy as np

from anatomy.cloud import Cloud
from anatomy.model import LANDMARK_NAMES, SIDE_SIGN, SIDES, Floats, Landmarks
from tmjlab.errors import AnatomyError

BONE_TOLERANCE_MM = 4.0
BITE_TOLERANCE_MM = 30.0  # a bite point may be on a denture, far above a resorbed ridge
REMEDY = "Move it in Slicer, and check that the landmarks belong to this scan."


def check_given(given: Mapping[str, Floats], jaw: Cloud) -> None:
    for name, point in given.items():
        if name not in LANDMARK_NAMES:
            raise AnatomyError(f"{name!r} is not a landmark. Use the names {', '.join(LANDMARK_NAMES)}.")
        gap = np.linalg.norm(jaw.points - point, axis=1).min()
        if not gap <= (BITE_TOLERANCE_MM if name.startswith(("incisor", "molar")) else BONE_TOLERANCE_MM):
            raise AnatomyError(f"the given landmark {name} lies {gap:.0f} mm from the bone. {REMEDY}")
        if any(name.endswith(side) and point[1] * SIDE_SIGN[side] < 0 for side in SIDES):
            raise AnatomyError(f"the given landmark {name} lies on the other side; sides are the patient's. {REMEDY}")
        if name.startswith(("condylion", "lateral_pole", "medial_pole")) and np.hypot(point[0], point[2]) > 25:
            raise AnatomyError(f"the given landmark {name} is not on the condyle. {REMEDY}")


def check_bite_order(bite: Landmarks) -> None:
    for side in SIDES:
        forward, _, up = bite.at("incisor") - bite.at("molar", side)
        if forward < max(10, abs(up)):
            raise AnatomyError(f"incisor must lie well in front of molar_{side}. {REMEDY}")


def check_pole_order(landmarks: Landmarks) -> None:
    for side in SIDES:
        if (landmarks.at("lateral_pole", side) - landmarks.at("medial_pole", side))[1] * SIDE_SIGN[side] <= 0:
            raise AnatomyError(f"the {side} lateral and medial poles are swapped. {REMEDY}")
