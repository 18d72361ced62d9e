"""OBJ, PLY, VTK and VTP, through VTK's readers. Those trust a header's counts, and crash when the data runs out."""

import re
from pathlib import Path
from typing import Literal

import numpy as np
import pyvista as pv

from anatomy.mesh_faults import check_count, damaged
from anatomy.meshes import from_polydata
from anatomy.model import Surface
from tmjlab.errors import InputError

PLY_BYTES = {
    name: size
    for size, names in (
        (1, b"char uchar int8 uint8"),
        (2, b"short ushort int16 uint16"),
        (4, b"int uint int32 uint32"),
        (8, b"double float64"),
    )
    for name in names.split()
}


def read_with_vtk(path: Path, head: bytes, tail: bytes) -> tuple[Surface, str]:
    suffix = path.suffix.casefold()
    if (suffix == ".ply" and not _ply_is_complete(path)) or (suffix == ".vtk" and _announces_too_much(path, head)):
        raise damaged(path, "it does not hold what its header announces")
    return _read_with_vtk(path, ends_in_mid_line=not tail.endswith((b"\n", b"\r")))


def _announces_too_much(path: Path, head: bytes) -> bool:
    return any(3 * int(count) > path.stat().st_size for count in re.findall(rb"\nPOINTS (\d{1,30})", head))


def _ply_is_complete(path: Path) -> bool:
    parts = re.split(rb"end_header\r?\n", path.read_bytes(), maxsplit=1)
    if len(parts) < 2:
        return False
    header, body = parts
    elements = re.findall(rb"^element \S+ (\d{1,30})(.*?)(?=^element|\Z)", header, re.MULTILINE | re.DOTALL)
    if b"format ascii" in header:
        rows = body.rstrip().count(b"\n") + 1
        return rows >= sum(int(count) for count, _ in elements)
    order: Literal["big", "little"] = "big" if b"big_endian" in header else "little"
    end = 0
    for count, lines in elements:
        # The bytes of each property: a plain value, or a list's length and then each of its items.
        types = re.findall(rb"^property (?:list (\w+) )?(\w+)", lines, re.MULTILINE)
        sizes = [(PLY_BYTES.get(length, 0), PLY_BYTES.get(item, 4)) for length, item in types]
        as_triangles = int(count) * sum(length + 3 * item if length else item for length, item in sizes)
        if end + as_triangles >= len(body) or not any(length for length, _ in sizes):
            end += as_triangles
            continue
        for length, item in sizes * int(count):
            end += length + item * int.from_bytes(body[end : end + length], order) if length else item
    return end <= len(body)


def _read_with_vtk(path: Path, *, ends_in_mid_line: bool) -> tuple[Surface, str]:
    with pv.vtk_verbosity("off"), pv.VtkErrorCatcher(send_to_logging=False) as caught:
        try:
            data = pv.get_reader(path, force_ext=path.suffix.casefold()).read()
        except (OSError, RuntimeError, ValueError) as error:
            raise damaged(path, "it cannot be parsed") from error
    complaints = [str(event) for event in caught.events]
    if caught.error_events or any(
        re.search(r"read|EOF|end of file", text.split("):")[-1], re.I) for text in complaints
    ):
        raise damaged(path, "it cannot be read to its end")
    if not isinstance(data, pv.PolyData | pv.UnstructuredGrid):
        raise InputError(f"{path.name}: holds a volume, not a surface. Save it as NRRD or NIfTI.")
    check_count(path, data.n_cells)
    space = str(data.field_data["SPACE"][0]) if "SPACE" in data.field_data else ""
    mesh = data if isinstance(data, pv.PolyData) else data.extract_surface(algorithm="dataset_surface")
    if (
        len(corners := pv.convert_array(mesh.GetPolys().GetConnectivityArray()))
        and not 0 <= corners.min() <= corners.max() < mesh.n_points
    ):
        raise damaged(path, "its faces use points that it does not have")
    surface = from_polydata(mesh.triangulate(pass_verts=False, pass_lines=False))
    # OBJ has no counts. Cut short, it has points that no face uses.
    if (
        ends_in_mid_line
        and path.suffix.casefold() == ".obj"
        and len(np.unique(surface.triangles)) < 0.99 * mesh.n_points
    ):
        raise damaged(path, "it stops in the middle of its faces")
    return surface, space
