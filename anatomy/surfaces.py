"""Surfaces from and to files."""

import re
from pathlib import Path

from anatomy.mesh_files import MESH_SUFFIXES, read_mesh
from anatomy.meshes import to_polydata
from anatomy.model import Scan, Surface
from tmjlab.errors import InputError
from tmjlab.files import atomic_path

LABEL_MAP_SUFFIXES = (".nrrd", ".nii", ".nii.gz", ".mha")
SUFFIXES = MESH_SUFFIXES + LABEL_MAP_SUFFIXES
MAX_FILE_BYTES = 2**31


def read_scan(path: Path | str, label: str | int | None = None, usual_name: re.Pattern[str] | None = None) -> Scan:
    """Read a mesh or a label map. `label` picks one of a label map's labels by name or number; meshes ignore it."""
    path = Path(path)
    name = path.name.casefold()
    if not name.endswith(SUFFIXES):
        raise InputError(f"{path.name}: not a mesh or a label map. Export it as one of {', '.join(SUFFIXES)}.")
    try:
        with path.open("rb") as file:
            size = file.seek(0, 2)
    except OSError as error:
        raise InputError(f"{path}: cannot be read ({error.strerror}). Check the path.") from error
    if size == 0:
        raise InputError(f"{path.name}: the file is empty. Export or copy it again.")
    if size > MAX_FILE_BYTES:
        raise InputError(f"{path.name}: larger than the limit of {MAX_FILE_BYTES >> 30} GB. Crop or decimate it.")
    if name.endswith(MESH_SUFFIXES):
        return read_mesh(path)
    from anatomy.label_maps import read_label_map  # SimpleITK is slow to import

    return read_label_map(path, None if label is None else str(label), usual_name)


def read_surface(path: Path | str, label: str | int | None = None) -> Surface:
    """Any structure's surface, in the file's own coordinates (LPS where the file says) and unit, without repair."""
    return read_scan(path, label).surface


def write_surface(surface: Surface, path: Path) -> None:
    """Write STL, OBJ, PLY, VTK or VTP, by the suffix."""
    if path.suffix.casefold() not in MESH_SUFFIXES:
        raise InputError(f"{path.name}: not a mesh format. Use one of {', '.join(MESH_SUFFIXES)}.")
    with atomic_path(path) as partial:
        to_polydata(surface).save(partial)
