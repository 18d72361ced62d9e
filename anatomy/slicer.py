"""Landmarks to and from 3D Slicer's markups files (`.mrk.json`), in the scan's own coordinates.

Each point that a rule found carries its position in its description, which Slicer keeps. So a file itself says which of
its points have been moved, whatever the settings or the version that reads it.
"""

import json
import re
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
from pydantic import BaseModel, Field, ValidationError

from anatomy.model import LANDMARK_NAMES, MAX_COORDINATE, RAS_TO_LPS, Floats, Mandible
from tmjlab.errors import InputError
from tmjlab.files import write_text
from tmjlab.text import column_key, read_text

SCHEMA = (
    "https://raw.githubusercontent.com/slicer/slicer/master/Modules/Loadable/Markups/Resources/Schema/"
    "markups-schema-v1.0.3.json#"
)
NUMBER = r"(-?\d{1,9}(?:\.\d+)?(?:e-\d+)?)"
FOUND_AT = re.compile(rf"found by rule at LPS {NUMBER} {NUMBER} {NUMBER}")
# Of the points' spread: 0.01 mm on a jaw, in any unit. Rounding moves a point less, and a hand moves it more.
MOVED_SHARE = 1e-4


type _Coordinate = Annotated[float, Field(gt=-MAX_COORDINATE, lt=MAX_COORDINATE)]


class _ControlPoint(BaseModel):
    label: str = ""
    description: str = ""
    position: tuple[_Coordinate, _Coordinate, _Coordinate] | Literal[""] = ""
    status: str = Field("defined", alias="positionStatus")


class _Markup(BaseModel):
    system: Literal["LPS", "RAS"] = Field("LPS", alias="coordinateSystem")
    points: list[_ControlPoint] = Field([], alias="controlPoints")


class _MarkupsFile(BaseModel):
    markups: list[_Markup]


def write_landmarks(mandible: Mandible, path: Path) -> None:
    """Write every landmark, so that it lands on the scan when both are opened in Slicer."""
    points = []
    for number, name in enumerate(LANDMARK_NAMES, start=1):
        position = mandible.frame.to_scan(mandible.landmarks.at(name)).tolist()
        origin = "found by rule at LPS " + " ".join(f"{value:.9g}" for value in position)
        points.append(
            {
                "id": str(number),
                "label": name,
                "description": "given by the user" if name in mandible.landmarks.given else origin,
                "position": position,
                "positionStatus": "defined",
            }
        )
    markup = {"type": "Fiducial", "coordinateSystem": "LPS", "coordinateUnits": "mm", "controlPoints": points}
    write_text(path, json.dumps({"@schema": SCHEMA, "markups": [markup]}, indent=2) + "\n")


def read_landmarks(path: Path) -> dict[str, Floats]:
    """The points that the user placed or moved, in LPS. Points still where a rule put them are left out."""
    try:
        markups = _MarkupsFile.model_validate_json(read_text(path).lstrip("\ufeff")).markups
    except ValidationError as error:
        fault = error.errors()[0]
        where = ".".join(map(str, fault["loc"]))
        raise InputError(
            f"{path.name}: not a Slicer markups file ({where}{': ' if where else ''}{fault['msg']}). "
            "Save the point list from Slicer as .mrk.json."
        ) from error

    placed: dict[str, Floats] = {}
    found_at: dict[str, Floats] = {}
    for markup in markups:
        for point in markup.points:
            if point.status != "defined" or point.position == "":
                continue
            name = column_key(point.label)
            if name not in LANDMARK_NAMES:
                raise InputError(
                    f"{path.name}: {point.label!r} is not a landmark. Remove it, or name it one of "
                    f"{', '.join(LANDMARK_NAMES)}."
                )
            if name in placed:
                raise InputError(f"{path.name}: {name} appears twice. Remove one.")
            placed[name] = np.array(point.position) * (RAS_TO_LPS if markup.system == "RAS" else 1)
            if record := FOUND_AT.search(point.description):
                found_at[name] = np.array(record.groups(), float)
    if not placed:
        raise InputError(f"{path.name}: holds no placed points. Place them in Slicer and save the point list again.")

    tolerance = MOVED_SHARE * max(np.ptp(list(placed.values()), axis=0).max(), 0.1)
    unmoved = {name for name, was in found_at.items() if np.linalg.norm(placed[name] - was) <= tolerance}
    return {name: point for name, point in placed.items() if name not in unmoved}
