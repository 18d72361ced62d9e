"""The parts of a mandible, bounded by planes through its landmarks."""

import numpy as np

from anatomy.cloud import FORWARD, LEFT
from anatomy.model import REGIONS, SIDE_SIGN, SIDES, Floats, Indices, Landmarks

# The chin reaches this share of the way from the midline to the molars, and from menton to the incisors.
CHIN_WIDTH_SHARE = 0.9
CHIN_HEIGHT_SHARE = 0.6
# The angle of the jaw belongs to the ramus, as far as this share of the way from gonion to menton.
ANGLE_SHARE = 0.25


def label_regions(points_mm: Floats, landmarks: Landmarks) -> Indices:
    """For any points in the jaw frame, the index into REGIONS of the part in which each lies."""
    x, y, z = points_mm.T
    menton, incisor = landmarks.at("menton"), landmarks.at("incisor")
    regions = np.full(len(points_mm), REGIONS.index("body"), np.int8)
    for side in SIDES:
        own = (y - menton[1]) * SIDE_SIGN[side] >= 0
        notch, gonion, molar = (landmarks.at(name, side) for name in ("sigmoid_notch", "gonion", "molar"))
        low = gonion + ANGLE_SHARE * (menton - gonion)
        high = molar + FORWARD * (landmarks.at("ramus_front", side)[0] + 3 - molar[0])
        behind = (points_mm - low) @ np.cross(LEFT, high - low) < 0
        regions[own & np.where(z < molar[2], behind, x < (high[0] + molar[0]) / 2)] = REGIONS.index("ramus")
        regions[own & (z > notch[2]) & (x <= notch[0])] = REGIONS.index("condyle")
        regions[own & (z > notch[2]) & (x > notch[0])] = REGIONS.index("coronoid")
        central = np.abs(y - menton[1]) < CHIN_WIDTH_SHARE * abs(molar[1] - menton[1])
        low_enough = z < menton[2] + CHIN_HEIGHT_SHARE * (incisor[2] - menton[2])
        regions[own & central & low_enough & (x > high[0])] = REGIONS.index("chin")
    return regions
