"""Mesh files to triangles, as they were saved."""

from pathlib import Path

import numpy as np

from anatomy.mesh_faults import damaged
from anatomy.meshes import welded
from anatomy.model import RAS_TO_LPS, Scan, Surface
from anatomy.stl_files import read_stl
from tmjlab.errors import InputError

MESH_SUFFIXES = (".stl", ".obj", ".ply", ".vtk", ".vtp")
PEEK_BYTES = 4096


def read_mesh(path: Path) -> Scan:
    with path.open("rb") as file:
        head = file.read(PEEK_BYTES)
        file.seek(max(path.stat().st_size - PEEK_BYTES, 0))
        tail = file.read()
    if path.suffix.casefold() == ".stl":
        surface, space = read_stl(path, head, tail), ""
    else:
        from anatomy.vtk_files import read_with_vtk  # PyVista is slow to import

        surface, space = read_with_vtk(path, head, tail)

    if not np.isfinite(surface.points_mm).all():
        raise damaged(path, "some coordinates are not numbers")
    # Slicer marks the models that it saves in RAS, and takes all others as LPS.
    if space == "RAS" or b"SPACE=RAS" in head:
        surface = Surface(surface.points_mm * RAS_TO_LPS, surface.triangles)
    surface = welded(surface)
    if not len(surface.triangles):
        raise InputError(f"{path.name}: holds no triangles, so it is truncated or not a surface. Export it again.")
    return Scan(surface, assumptions=("A mesh has no handedness: it was taken not to be a mirror image.",))
