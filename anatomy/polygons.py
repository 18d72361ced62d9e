"""The faces that a mesh file lists, checked and cut into triangles."""

from pathlib import Path

import numpy as np
from vtkmodules.vtkFiltersCore import vtkTriangleFilter

from anatomy.meshes import from_polydata, to_vtk
from anatomy.model import MAX_COORDINATE, Floats, Indices, Surface
from tmjlab.errors import InputError

MAX_TRIANGLES = 10_000_000


def damaged(path: Path, cause: str) -> InputError:
    return InputError(f"{path.name}: truncated or damaged ({cause}). Export or copy it again.")


def check_count(path: Path, triangles: int) -> None:
    if triangles > MAX_TRIANGLES:
        raise InputError(f"{path.name}: {triangles:,} triangles is past the limit of {MAX_TRIANGLES:,}. Decimate it.")


def triangulated(path: Path, points: Floats, corners: Indices, sizes: Indices) -> Surface:
    """`corners` lists every face's points in turn, and `sizes` says how many each face has."""
    if not len(corners):
        raise InputError(f"{path.name}: holds no triangles, so it is truncated or not a surface. Export it again.")
    check_count(path, len(corners) - 2 * len(sizes))
    if not 0 <= corners.min() <= corners.max() < len(points) or sizes.sum() != len(corners) or sizes.min() < 0:
        raise damaged(path, "its faces use points that it does not have")
    if not -MAX_COORDINATE < float(points.min()) <= float(points.max()) < MAX_COORDINATE:
        raise damaged(path, "some coordinates are not numbers, or are absurdly large")
    corners = corners.astype(np.int64, copy=False)
    if (sizes == 3).all():
        return Surface(points, corners.reshape(-1, 3))
    return from_polydata(vtkTriangleFilter()(to_vtk(points, corners, sizes)))
