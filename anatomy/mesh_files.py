"""Mesh files to triangles, as they were saved."""

from pathlib import Path

import pyvista as pv

from anatomy.meshes import from_polydata
from anatomy.model import Scan

MESH_SUFFIXES = (".stl", ".obj", ".ply", ".vtk", ".vtp")


def read_mesh(path: Path) -> Scan:
    return Scan(from_polydata(pv.read(path).triangulate().clean()))
