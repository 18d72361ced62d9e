"""Where each muscle starts and ends: estimated from a jaw's own landmarks, or read from the user's table."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, cast

import numpy as np
from scipy.spatial import KDTree

from anatomy.model import SIDE_SIGN, SIDES, Floats, Landmarks, Mandible, Side
from musculoskeletal.settings import DEFAULTS, MUSCLES, OPENERS, BiteSettings
from tmjlab.errors import InputError
from tmjlab.tables import Table, read_table
from tmjlab.text import column_key

type Source = Literal["measured", "estimated"]
type Points = dict[tuple[str, Side], Floats]

ENDS = ("origin", "insertion")
AXES = ("x_mm", "y_mm", "z_mm")


@dataclass(frozen=True, eq=False)
class Attachments:
    """Points in the jaw frame, by muscle and side. Origins are on the skull or hyoid, insertions on the mandible."""

    origins_mm: Mapping[tuple[str, Side], Floats]
    insertions_mm: Mapping[tuple[str, Side], Floats]
    source: Source


def width_scale(landmarks: Landmarks, settings: BiteSettings) -> float:
    """The distance between the condyles, as a multiple of the reference jaw's."""
    width_mm = np.linalg.norm(landmarks.condyle_centre("left") - landmarks.condyle_centre("right"))
    return float(width_mm / (2 * settings.reference_jaw.condyle_mm[1]))


def triangle_axes(left: Floats, right: Floats, front: Floats) -> Floats:
    """Rows x, y, z: y runs from the right condyle to the left, and x from that line towards `front`."""
    across = (left - right) / np.linalg.norm(left - right)
    up = np.cross(front - right, across)
    up /= np.linalg.norm(up)
    return np.array([np.cross(across, up), across, up])


def estimate_attachments(mandible: Mandible, settings: BiteSettings = DEFAULTS) -> Attachments:
    """Carry the reference jaw's muscles over to this jaw.

    An insertion keeps its place in a triangle of the same side's landmarks, so it follows the bone's proportions.
    The origins move as one skull, placed and sized by the points at which skull and mandible meet: the two condyles
    and the incisors.
    """
    marks, reference = mandible.landmarks, settings.reference_jaw
    names, muscles = zip(*settings.muscles, strict=True)
    opens = np.isin(names, OPENERS)[:, None]
    origins: Points = {}
    insertions: Points = {}
    for side in SIDES:
        mirror, keys = np.array([1.0, SIDE_SIGN[side], 1.0]), [(name, side) for name in names]
        points = mirror * [muscle.insertion_mm for muscle in muscles]
        on_ramus = _on_bone(
            points,
            mirror * np.array([reference.condyle_mm, reference.coronoid_mm, reference.gonion_mm]),
            np.array([marks.condyle_centre(side), marks.at("coronoid", side), marks.at("gonion", side)]),
        )
        on_body = _on_bone(
            points,
            mirror * np.array([reference.menton_mm, reference.molar_mm, reference.gonion_mm]),
            np.array([marks.at("menton"), marks.at("molar", side), marks.at("gonion", side)]),
        )
        insertions |= zip(keys, np.where(opens, on_body, on_ramus), strict=True)
        origins |= zip(keys, _on_skull(mirror * [muscle.origin_mm for muscle in muscles], marks, settings), strict=True)
    return Attachments(origins, insertions, "estimated")


def _on_bone(points: Floats, reference: Floats, own: Floats) -> Floats:
    """The affine map between two triangles. Distance from their plane scales with the root of their area."""

    def basis(corners: Floats) -> Floats:
        edges = corners[1:] - corners[0]
        normal = np.cross(*edges)
        return np.vstack([edges, normal / np.sqrt(np.linalg.norm(normal))])

    return own[0] + (points - reference[0]) @ np.linalg.solve(basis(reference), basis(own))


def _on_skull(points: Floats, marks: Landmarks, settings: BiteSettings) -> Floats:
    condyle, incisor = np.array(settings.reference_jaw.condyle_mm), np.array(settings.reference_jaw.incisor_mm)
    reference_axes = triangle_axes(condyle, condyle * [1, -1, 1], incisor)
    reference_centre = condyle * [1, 0, 1]
    left, right = (marks.condyle_centre(side) for side in SIDES)
    axes, centre = triangle_axes(left, right, marks.at("incisor")), (left + right) / 2

    width = width_scale(marks, settings)
    length = (marks.at("incisor") - centre) @ axes[0] / np.linalg.norm(incisor - reference_centre)
    scale = width if settings.skull_scale == "condyle_width" else np.array([length, width, length])
    return centre + (scale * ((points - reference_centre) @ reference_axes.T)) @ axes


def read_attachments(path: Path, mandible: Mandible, settings: BiteSettings = DEFAULTS) -> Attachments:
    """Read `muscle, side, end, x_mm, y_mm, z_mm`, in the axes of the mandible's own file. Openers may be left out."""
    table = read_table(path, ("muscle", "side", "end", *AXES))
    scan_mm = np.column_stack([table.numbers(axis) for axis in AXES])
    points_mm = mandible.frame.to_jaw(scan_mm / mandible.frame.mm_per_scan_unit)
    ends: dict[str, Points] = {end: {} for end in ENDS}
    for row, point in zip(table.cells.index, points_mm, strict=True):
        muscle, end = _choice(table, row, "muscle", MUSCLES), _choice(table, row, "end", ENDS)
        side = cast(Side, _choice(table, row, "side", SIDES))
        if np.isnan(point).any():
            raise InputError(f"{path.name}, row {row}: a coordinate is missing. Give x_mm, y_mm and z_mm.")
        if (muscle, side) in ends[end]:
            raise InputError(f"{path.name}, row {row}: a second {end} of the {side} {muscle}. Keep one.")
        ends[end][muscle, side] = point

    named = {muscle for points in ends.values() for muscle, _ in points}
    needed = [muscle for muscle in MUSCLES if muscle in named or muscle not in OPENERS]
    missing = [f"{s} {m} {end}" for m in needed for s in SIDES for end in ENDS if (m, s) not in ends[end]]
    if missing:
        raise InputError(
            f"{path.name}: {len(missing)} points are missing, starting with {', '.join(missing[:3])}. "
            "Give both ends of each muscle on both sides, or no table, to have them all estimated."
        )
    attachments = Attachments(ends["origin"], ends["insertion"], "measured")
    _check_placement(path, attachments, mandible, settings)
    return attachments


def _choice(table: Table, row: int, column: str, choices: tuple[str, ...]) -> str:
    """Match words in any order ("Deep masseter"), or an initial ("L")."""
    text = table.cells[column][row]
    words = set(column_key(text).split("_"))
    matches = [each for each in choices if words == set(each.split("_")) or (len(choices) == 2 and words == {each[0]})]
    if not matches:
        raise InputError(f"{table.path.name}, row {row}: unknown {column} {text!r}. Use one of {', '.join(choices)}.")
    return matches[0]


def _check_placement(path: Path, given: Attachments, mandible: Mandible, settings: BiteSettings) -> None:
    bone = KDTree(mandible.surface.points_mm)
    estimated = estimate_attachments(mandible, settings)
    reach_mm = np.linalg.norm(mandible.landmarks.at("incisor"))
    for (muscle, side), insertion in given.insertions_mm.items():
        origin, which = given.origins_mm[muscle, side], f"{path.name}: the {side} {muscle}"
        gap_mm, _ = bone.query(insertion)
        if gap_mm > settings.max_insertion_gap_mm:
            raise InputError(
                f"{which} inserts {gap_mm:.0f} mm from the bone. Give points in mm in the axes of the mandible's file "
                "(LPS for a label map or a mesh from Slicer: negate x and y of RAS points), with the end on the "
                "mandible as the insertion."
            )
        if muscle not in OPENERS and min(SIDE_SIGN[side] * end[1] for end in (origin, insertion)) < 0:
            raise InputError(f"{which} has an end on the other side of the jaw. Sides are the patient's: swap them.")
        usual = estimated.origins_mm[muscle, side] - estimated.insertions_mm[muscle, side]
        if (origin - insertion) @ usual <= 0 or np.linalg.norm(origin - insertion - usual) > reach_mm:
            raise InputError(f"{which} does not run towards its place on the skull. Check its origin and its ends.")
