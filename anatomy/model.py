"""The data that passes between the science packages.

Coordinates are mm in the jaw frame: origin midway between the condyle centres, x forward in the occlusal plane,
y to the patient's left through both condyle centres, z up.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

type Floats = NDArray[np.floating[Any]]
type Indices = NDArray[np.integer[Any]]
type Mask = NDArray[np.bool_]

Side = Literal["left", "right"]
SIDES: tuple[Side, Side] = ("left", "right")
SIDE_SIGN: Mapping[Side, float] = {"left": 1.0, "right": -1.0}

MAX_COORDINATE = 1e9  # in a file, in any unit
RAS_TO_LPS = np.array([-1.0, -1.0, 1.0])  # a half turn, not a reflection

REGIONS = ("condyle", "coronoid", "ramus", "body", "chin")

LENGTHS = ("length_3d_mm", "length_2d_mm", "ramus_width_mm", "ramus_height_mm")

MIDLINE_LANDMARKS = ("menton", "gnathion", "pogonion", "incisor")
# ramus_front and ramus_back are the ends of the ramus's least breadth. incisor and molar are the bite points.
PAIRED_LANDMARKS = (
    "condylion",
    "lateral_pole",
    "medial_pole",
    "sigmoid_notch",
    "coronoid",
    "ramus_front",
    "ramus_back",
    "gonion",
    "molar",
)
LANDMARK_NAMES = MIDLINE_LANDMARKS + tuple(f"{name}_{side}" for name in PAIRED_LANDMARKS for side in SIDES)


@dataclass(frozen=True, eq=False)
class Surface:
    """Triangles (m, 3) over points (n, 3), wound so that normals point out of the tissue."""

    points_mm: Floats
    triangles: Indices


@dataclass(frozen=True, eq=False)
class Scan:
    """What a file holds, in its own coordinates and unit, before any repair."""

    surface: Surface
    voxel: tuple[float, float, float] | None = None  # of a label map
    edge_points: Floats | None = None  # centres of the labelled voxels that touch the edge of a label map
    assumptions: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False)
class JawFrame:
    """The rigid map from a scan's own coordinates to the jaw frame."""

    axes: Floats  # rows: the jaw's x, y and z in the scan's coordinates
    origin_mm: Floats  # in the scan's axes
    mm_per_scan_unit: float = 1.0

    def to_jaw(self, scan_points: Floats) -> Floats:
        return (scan_points * self.mm_per_scan_unit - self.origin_mm) @ self.axes.T

    def to_scan(self, points_mm: Floats) -> Floats:
        return (points_mm @ self.axes + self.origin_mm) / self.mm_per_scan_unit


@dataclass(frozen=True, eq=False)
class Landmarks:
    """Every point of `LANDMARK_NAMES`. Those in `given` are the user's; the rest are found by rule."""

    points_mm: Mapping[str, Floats]
    given: frozenset[str] = frozenset()

    def at(self, name: str, side: Side | None = None) -> Floats:
        return self.points_mm[f"{name}_{side}" if side else name]

    def condyle_centre(self, side: Side) -> Floats:
        return (self.at("lateral_pole", side) + self.at("medial_pole", side)) / 2


@dataclass(frozen=True, eq=False)
class Mandible:
    """One jaw, in its own jaw frame."""

    surface: Surface  # closed, one piece
    frame: JawFrame
    landmarks: Landmarks
    regions: Indices  # for each surface point, an index into REGIONS
    condyles: Mapping[Side, Surface]  # head and neck, finely sampled, smoothed without shrinking, open below
    voxel_mm: tuple[float, float, float] | None = None  # of a label map
    assumptions: tuple[str, ...] = ()  # what was inferred about the file, such as its unit
    flags: tuple[str, ...] = ()  # doubts about the scan or the landmarks


@dataclass(frozen=True, eq=False)
class JointGeometry:
    """One joint. A part that is None was not measured, and the generic one stands in for it."""

    side: Side
    condyle: Surface
    lateral_pole_mm: Floats
    medial_pole_mm: Floats
    disc: Surface | None = None
    fossa: Surface | None = None
    surfaces: Literal["bone", "articular"] = "bone"  # cartilage grows outward from bone, and lies inside articular


@dataclass(frozen=True, eq=False)
class JointLoad:
    """The force with which one condyle presses on its disc, so z is positive in a bite."""

    side: Side
    force_n: Floats  # (3,)
