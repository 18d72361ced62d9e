"""Mesh files to triangles, as they were saved."""

import re
from pathlib import Path

import numpy as np
import pyvista as pv
import stl

from anatomy.meshes import from_polydata, welded
from anatomy.model import RAS_TO_LPS, Scan, Surface
from tmjlab.errors import InputError

MESH_SUFFIXES = (".stl", ".obj", ".ply", ".vtk", ".vtp")
MAX_TRIANGLES = 10_000_000
STL_HEADER_BYTES, STL_TRIANGLE_BYTES = 84, 50
PEEK_BYTES = 4096


def read_mesh(path: Path) -> Scan:
    with path.open("rb") as file:
        head = file.read(PEEK_BYTES)
        file.seek(max(path.stat().st_size - PEEK_BYTES, 0))
        tail = file.read()
    suffix = path.suffix.casefold()
    # Many binary files also start with "solid", but only they have zero bytes: in the count of triangles at least.
    if suffix == ".stl" and b"\0" in head:
        surface, space = _read_binary_stl(path, head), ""
    else:
        _check_complete(path, head, tail)
        surface, space = _read_with_vtk(path, ends_in_mid_line=not tail.endswith((b"\n", b"\r")))

    if not len(surface.triangles):
        raise InputError(f"{path.name}: holds no triangles, so it is truncated or not a surface. Export it again.")
    if not np.isfinite(surface.points_mm).all():
        raise _damaged(path, "some coordinates are not numbers")
    # Slicer marks the models that it saves in RAS, and takes all others as LPS.
    if space == "RAS" or b"SPACE=RAS" in head:
        surface = Surface(surface.points_mm * RAS_TO_LPS, surface.triangles)
    return Scan(welded(surface), assumptions=("A mesh has no handedness: it was taken not to be a mirror image.",))


def _damaged(path: Path, cause: str) -> InputError:
    return InputError(f"{path.name}: truncated or damaged ({cause}). Export or copy it again.")


def _check_count(path: Path, triangles: int) -> None:
    if triangles > MAX_TRIANGLES:
        raise InputError(f"{path.name}: {triangles:,} triangles is past the limit of {MAX_TRIANGLES:,}. Decimate it.")


def _read_binary_stl(path: Path, head: bytes) -> Surface:
    count = int.from_bytes(head[STL_HEADER_BYTES - 4 : STL_HEADER_BYTES], "little")
    if (held := (path.stat().st_size - STL_HEADER_BYTES) // STL_TRIANGLE_BYTES) != count and held - count not in range(
        20
    ):
        raise _damaged(path, f"it announces {count:,} triangles and holds {max(held, 0):,}")
    _check_count(path, count)
    corners = np.fromfile(path, stl.Mesh.dtype, count, offset=STL_HEADER_BYTES)["vectors"].reshape(-1, 3)
    return Surface(corners, np.arange(len(corners)).reshape(-1, 3))


def _check_complete(path: Path, head: bytes, tail: bytes) -> None:
    """The faults that VTK's readers pass over, or allocate memory for."""
    suffix = path.suffix.casefold()
    if suffix == ".stl" and b"endsolid" not in tail.lower():
        raise _damaged(path, "it does not end with endsolid")
    if suffix in (".ply", ".vtk"):
        counts = re.findall(rb"^(?:element \w+|POINTS|POLYGONS) (\d{1,30})", head, re.MULTILINE)
        if sum(map(int, counts)) * 3 > path.stat().st_size:
            raise _damaged(path, "it is too short for what its header announces")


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
