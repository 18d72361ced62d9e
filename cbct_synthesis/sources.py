"""Files, folders and tables, to the scans that they name and the places of their condyles."""

import re
import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pydicom
from pydicom.misc import is_dicom

from anatomy.model import SIDES, Floats, Indices
from anatomy.volumes import is_volume_file, volume_name
from tmjlab.errors import InputError
from tmjlab.tables import read_table
from tmjlab.text import column_key

TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx")
POINT_COLUMNS = ("x_mm", "y_mm", "z_mm")
READ_COLUMNS = {"volume", "mandible", "label", "side", "range", *POINT_COLUMNS}
WRITTEN_COLUMNS = {"file", "view", "offset_mm", "split"}
PATIENT_COLUMN = re.compile(r"(patient|participant|subject)(_?(id|no|number|code))?")
PATIENT_TAGS = ("PatientID", "PatientName", "PatientBirthDate")
SIDE_WORDS = {"": ""} | {word: side for side in SIDES for word in (side, side[0])}
MANDIBLE_NAME = re.compile(r"(.+)[._-]mandible\.(stl|obj|ply|vtk|vtp|nii|nii\.gz|nrrd|seg\.nrrd|mha)", re.IGNORECASE)


@dataclass(frozen=True, eq=False)
class Source:
    """A scan. Points and ranges come first; without them, both condyles are taken from the mandible."""

    volume: Path
    points_mm: tuple[Floats, ...] = ()
    ranges: tuple[Indices, ...] = ()
    mandible: Path | None = None
    label: str | None = None
    side: str = ""  # of a single point or range, or the one side to take from the mandible
    patient: str = ""
    classes: Mapping[str, str] = field(default_factory=dict)


def parse_point(text: str) -> Floats:
    try:
        point = np.array(text.replace("−", "-").strip("()[] ").split(","), float)
    except ValueError:
        point = np.empty(0)
    if point.shape != (3,) or not np.isfinite(point).all():
        raise InputError(f"{text!r} is not a point. Write X,Y,Z in LPS mm, such as 52,-20.5,31.")
    return point


def parse_range(text: str) -> Indices:
    found = [re.fullmatch(r"\s*(\d{1,6})\s*[-–:]\s*(\d{1,6})\s*", part) for part in re.split("[,;]", text)]
    if len(found) != 3 or not all(found):
        raise InputError(f"{text!r} is not a range. Write columns, rows and slices, such as 140-160,120-132,36-44.")
    return np.sort(np.array([each.groups() for each in found if each], int))


def find_sources(paths: Sequence[Path], keep: Sequence[str] = ()) -> list[Source]:
    """Each path is a volume, a DICOM folder, a folder of those, or a table. `keep` names a table's class columns."""
    sources = []
    for path in paths:
        if not path.exists():
            raise InputError(f"{path}: not found. Check the path.")
        if path.is_file() and path.suffix.casefold() in TABLE_SUFFIXES:
            sources += _listed(path, [column_key(name) for name in keep])
        elif keep:
            raise InputError(f"{path.name}: --keep names columns, and this is not a table. List the scans in one.")
        elif not MANDIBLE_NAME.fullmatch(path.name):
            sources += [Source(volume, mandible=_mandible_beside(volume)) for volume in _volumes(path)]
    if not sources:
        raise InputError(f"{paths[0]}: holds no scans. Give NIfTI or NRRD files, DICOM folders, or a table of them.")
    return sources


def dicom_patient(volume: Path) -> str:
    """Who a series says it shows, so that one person's scans stay together. It must never be written anywhere."""
    file = next(_dicom_files(volume), None)
    if file is None:
        return ""
    with warnings.catch_warnings(action="ignore"):  # pydicom's warnings quote the header
        header = pydicom.dcmread(file, stop_before_pixels=True)
        # DICOM lets these be padded on either side, and pydicom strips only the end.
        number, name, born = (str(header.get(tag) or "").strip() for tag in PATIENT_TAGS)
    return (number or name.strip("^") + born).casefold()


def _dicom_files(path: Path) -> Iterator[Path]:
    files = path.rglob("*") if path.is_dir() else [path]
    return (file for file in files if _is_dicom_image(file))


def _is_dicom_image(path: Path) -> bool:
    return path.is_file() and path.name.upper() != "DICOMDIR" and is_dicom(path)


def _volumes(path: Path) -> list[Path]:
    if path.is_file():
        return [path]
    entries = sorted(each for each in path.iterdir() if not each.name.startswith("."))
    if any(map(_is_dicom_image, entries)):
        return [path]
    inner = [
        each for each in entries if each.is_dir() or (is_volume_file(each) and not MANDIBLE_NAME.fullmatch(each.name))
    ]
    return [volume for each in inner for volume in _volumes(each)]


def _mandible_beside(volume: Path) -> Path | None:
    names = (MANDIBLE_NAME.fullmatch(each.name) for each in sorted(volume.parent.iterdir()))
    return next((volume.parent / name[0] for name in names if name and name[1] == volume_name(volume)), None)


def _listed(path: Path, keep: Sequence[str]) -> list[Source]:
    if taken := [name for name in keep if name in READ_COLUMNS | WRITTEN_COLUMNS or PATIENT_COLUMN.fullmatch(name)]:
        raise InputError(f"{path.name}: the column {taken[0]!r} cannot be kept as a class. Choose or rename another.")
    has_points = set(POINT_COLUMNS) & set(read_table(path, ["volume"]).cells)
    table = read_table(path, ["volume", *keep, *(POINT_COLUMNS if has_points else ())])
    points = np.transpose([table.numbers(name) for name in POINT_COLUMNS]) if has_points else None
    who = min(filter(PATIENT_COLUMN.fullmatch, table.cells), key=len, default=None)
    sources = []
    for position, (number, row) in enumerate(table.cells.iterrows()):
        point = np.full(3, np.nan) if points is None else points[position]
        side, patient = row.get("side", "").casefold(), row.get(who)
        try:
            if not row["volume"] or patient == "":
                raise InputError("the volume or the patient is empty. Fill it in.")
            if 0 < np.isnan(point).sum() < 3:
                raise InputError(f"a point needs all of {', '.join(POINT_COLUMNS)}. Fill them in.")
            if side not in SIDE_WORDS:
                raise InputError(f"side is {side!r}. Write left or right, or leave it empty.")
            ranges = (parse_range(row["range"]),) if row.get("range") else ()
        except InputError as error:
            raise InputError(f"{path.name}, row {number}: {error}") from error
        volume, mandible = (path.parent / row.get(name, "").replace("\\", "/") for name in ("volume", "mandible"))
        sources.append(
            Source(
                volume,
                points_mm=() if np.isnan(point).all() else (point,),
                ranges=ranges,
                mandible=mandible if row.get("mandible") else _mandible_beside(volume) if volume.exists() else None,
                label=row.get("label") or None,
                side=SIDE_WORDS[side],
                patient=(patient or "").casefold(),
                classes={name: row[name] for name in keep},
            )
        )
    return sources
