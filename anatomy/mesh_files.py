"""Mesh files to triangles, as they were saved."""

from pathlib import Path

from anatomy.meshes import welded
from anatomy.model import RAS_TO_LPS, Scan, Surface
from anatomy.ply_files import read_ply
from anatomy.polygons import damaged
from anatomy.stl_files import read_stl

MESH_SUFFIXES = (".stl", ".obj", ".ply", ".vtk", ".vtp")
PEEK_BYTES = 4096


def read_mesh(path: Path) -> Scan:
    with path.open("rb") as file:
        head = file.read(PEEK_BYTES)
        file.seek(max(path.stat().st_size - PEEK_BYTES, 0))
        tail = file.read()
    # Slicer marks the models that it saves in RAS, and takes all others as LPS.
    is_ras = b"SPACE=RAS" in head
    suffix = path.suffix.casefold()
    if suffix == ".stl":
        surface = read_stl(path, head, tail)
    elif suffix == ".ply":
        surface = read_ply(path)
    else:
        from anatomy.vtk_files import read_obj, read_vtk  # VTK's readers are slow to import

        surface, marked = (read_obj(path, tail), False) if suffix == ".obj" else read_vtk(path)
        is_ras |= marked
    surface = welded(surface)
    if not len(surface.triangles):
        raise damaged(path, "it has no triangles with three different corners")
    if is_ras:
        surface = Surface(surface.points_mm * RAS_TO_LPS, surface.triangles)
    return Scan(surface, assumptions=("A mesh has no handedness: it was taken not to be a mirror image.",))
