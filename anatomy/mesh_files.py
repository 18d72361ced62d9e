"""Mesh files to triangles, as they were saved."""

import re
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd
import pyvista as pv
import stl

from anatomy.meshes import from_polydata, welded
from anatomy.model import RAS_TO_LPS, Floats, Scan, Surface
from tmjlab.errors import InputError

MESH_SUFFIXES = (".stl", ".obj", ".ply", ".vtk", ".vtp")
MAX_TRIANGLES = 10_000_000
STL_HEADER_BYTES, STL_TRIANGLE_BYTES = 84, 50
PEEK_BYTES = 4096
BLOCK_BYTES = 2**24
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


def read_mesh(path: Path) -> Scan:
    with path.open("rb") as file:
        head = file.read(PEEK_BYTES)
        file.seek(max(path.stat().st_size - PEEK_BYTES, 0))
        tail = file.read()
    suffix = path.suffix.casefold()
    space = ""
    if suffix == ".stl":
        # Many binary files also start with "solid", but only they have zero bytes: in the count of triangles at least.
        corners = _binary_stl_corners(path, head) if b"\0" in head else _text_stl_corners(path, tail)
        surface = Surface(corners, np.arange(len(corners)).reshape(-1, 3))
    else:
        # VTK's readers trust a header's counts, and crash when the data runs out.
        if (suffix == ".ply" and not _ply_is_complete(path)) or (suffix == ".vtk" and _announces_too_much(path, head)):
            raise _damaged(path, "it does not hold what its header announces")
        surface, space = _read_with_vtk(path, ends_in_mid_line=not tail.endswith((b"\n", b"\r")))

    if not np.isfinite(surface.points_mm).all():
        raise _damaged(path, "some coordinates are not numbers")
    # Slicer marks the models that it saves in RAS, and takes all others as LPS.
    if space == "RAS" or b"SPACE=RAS" in head:
        surface = Surface(surface.points_mm * RAS_TO_LPS, surface.triangles)
    surface = welded(surface)
    if not len(surface.triangles):
        raise InputError(f"{path.name}: holds no triangles, so it is truncated or not a surface. Export it again.")
    return Scan(surface, assumptions=("A mesh has no handedness: it was taken not to be a mirror image.",))


def _damaged(path: Path, cause: str) -> InputError:
    return InputError(f"{path.name}: truncated or damaged ({cause}). Export or copy it again.")


def _check_count(path: Path, triangles: int) -> None:
    if triangles > MAX_TRIANGLES:
        raise InputError(f"{path.name}: {triangles:,} triangles is past the limit of {MAX_TRIANGLES:,}. Decimate it.")


def _binary_stl_corners(path: Path, head: bytes) -> Floats:
    count = int.from_bytes(head[STL_HEADER_BYTES - 4 : STL_HEADER_BYTES], "little")
    if (held := (path.stat().st_size - STL_HEADER_BYTES) // STL_TRIANGLE_BYTES) != count and held - count not in range(
        20
    ):
        raise _damaged(path, f"it announces {count:,} triangles and holds {max(held, 0):,}")
    _check_count(path, count)
    return np.fromfile(path, stl.Mesh.dtype, count, offset=STL_HEADER_BYTES)["vectors"].reshape(-1, 3)


def _text_stl_corners(path: Path, tail: bytes) -> Floats:
    """VTK's reader refuses indents and capitals, and numpy-stl's works line by line in Python."""
    if not re.search(rb"end ?solid", tail, re.IGNORECASE):
        raise _damaged(path, "it does not end with endsolid")
    blocks = []
    try:
        with path.open("rb") as file:
            while text := file.read(BLOCK_BYTES) + file.readline():
                # Each point is written about six times, and parsed once.
                which, lines = pd.factorize(np.array(re.findall(rb"vertex([ \t]+[-+.\dn].*)", text.lower()), object))
                blocks.append(np.fromstring(b" ".join(lines), sep=" ").reshape(len(lines), 3)[which])
        corners = np.concatenate(blocks).reshape(-1, 9)
    except ValueError as error:
        raise _damaged(path, "a facet lacks three corners of three numbers") from error
    _check_count(path, len(corners))
    return corners.reshape(-1, 3)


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
            raise _damaged(path, "it cannot be parsed") from error
    complaints = [str(event) for event in caught.events]
    if caught.error_events or any(
        re.search(r"read|EOF|end of file", text.split("):")[-1], re.I) for text in complaints
    ):
        raise _damaged(path, "it cannot be read to its end")
    if not isinstance(data, pv.PolyData | pv.UnstructuredGrid):
        raise InputError(f"{path.name}: holds a volume, not a surface. Save it as NRRD or NIfTI.")
    _check_count(path, data.n_cells)
    space = str(data.field_data["SPACE"][0]) if "SPACE" in data.field_data else ""
    mesh = data if isinstance(data, pv.PolyData) else data.extract_surface(algorithm="dataset_surface")
    if (
        len(corners := pv.convert_array(mesh.GetPolys().GetConnectivityArray()))
        and not 0 <= corners.min() <= corners.max() < mesh.n_points
    ):
        raise _damaged(path, "its faces use points that it does not have")
    surface = from_polydata(mesh.triangulate(pass_verts=False, pass_lines=False))
    # OBJ has no counts. Cut short, it has points that no face uses.
    if (
        ends_in_mid_line
        and path.suffix.casefold() == ".obj"
        and len(np.unique(surface.triangles)) < 0.99 * mesh.n_points
    ):
        raise _damaged(path, "it stops in the middle of its faces")
    return surface, space
