"""Geometry on triangle meshes, and the bridge to VTK and PyVista."""

from typing import TYPE_CHECKING

import numpy as np
from scipy import sparse
from vtkmodules.util.numpy_support import numpy_to_vtk, numpy_to_vtkIdTypeArray, vtk_to_numpy
from vtkmodules.vtkCommonCore import vtkPoints
from vtkmodules.vtkCommonDataModel import vtkCellArray, vtkImageData, vtkPlane, vtkPolyData
from vtkmodules.vtkFiltersCore import vtkClipPolyData, vtkFlyingEdges3D, vtkTriangleFilter

from anatomy import mesh_loops
from anatomy.model import Floats, Indices, Mask, Surface

if TYPE_CHECKING:
    import pyvista as pv


def _arrays(surface: Surface) -> tuple[Floats, Indices]:
    return np.ascontiguousarray(surface.points_mm, float), np.ascontiguousarray(surface.triangles, np.int64)


def to_vtk(points: Floats, corners: Indices, sizes: Indices | None = None) -> vtkPolyData:
    """`corners` lists each face's points in turn. Faces are triangles unless `sizes` counts their points."""
    offsets = np.arange(0, corners.size + 1, 3) if sizes is None else np.append(0, np.cumsum(sizes))
    cells = vtkCellArray()
    cells.SetData(*(numpy_to_vtkIdTypeArray(np.ravel(each).astype(np.int64), deep=True) for each in (offsets, corners)))
    return vtkPolyData(points=vtkPoints(data=numpy_to_vtk(np.asarray(points, float), deep=True)), polys=cells)


def to_polydata(surface: Surface) -> "pv.PolyData":
    import pyvista as pv  # slow to import, and measuring a jaw does without it

    return pv.PolyData(to_vtk(*_arrays(surface)))


def from_polydata(mesh: vtkPolyData) -> Surface:
    """The triangles of a mesh that holds nothing else."""
    points = vtk_to_numpy(mesh.GetPoints().GetData()) if mesh.GetNumberOfPoints() else np.empty((0, 3))
    corners = vtk_to_numpy(mesh.GetPolys().GetConnectivityArray())
    return Surface(np.array(points, float), np.array(corners, np.int64).reshape(-1, 3))


def welded(surface: Surface) -> Surface:
    """With coincident points merged, and without unused points or triangles that have lost a corner."""
    points, places = mesh_loops.distinct_points(np.ascontiguousarray(surface.points_mm, float))
    triangles = places.take(surface.triangles)
    a, b, c = triangles.T
    return keep_triangles(Surface(points, triangles), (a != b) & (b != c) & (c != a))


def area_vectors(surface: Surface) -> Floats:
    """Each triangle's normal, as long as its area."""
    return mesh_loops.area_vectors(*_arrays(surface))


def triangle_areas(surface: Surface) -> Floats:
    return lengths(area_vectors(surface))


def triangle_centres(surface: Surface) -> Floats:
    return mesh_loops.centres(*_arrays(surface))


def _sum_at_points(surface: Surface, per_triangle: Floats) -> Floats:
    return mesh_loops.sums_at_points(per_triangle, _arrays(surface)[1], len(surface.points_mm))


def point_areas(surface: Surface) -> Floats:
    """The share of the surface that each point stands for."""
    return _sum_at_points(surface, triangle_areas(surface).reshape(-1, 1) / 3).ravel()


def point_normals(surface: Surface) -> Floats:
    return unit(_sum_at_points(surface, area_vectors(surface)))


def lengths(vectors: Floats) -> Floats:
    """Along the last axis. On rows of three, `np.linalg.norm` takes several times as long."""
    return np.sqrt(np.einsum("...i,...i", vectors, vectors))


def unit(vectors: Floats) -> Floats:
    return vectors / np.maximum(lengths(vectors), 1e-30)[..., None]


def angle_deg(first: Floats, second: Floats) -> float:
    return float(np.degrees(np.arccos(np.clip(unit(first) @ unit(second), -1, 1))))


def enclosed_volume(surface: Surface) -> float:
    """Negative if the surface is wound inward."""
    return float(np.vdot(area_vectors(surface), triangle_centres(surface)) / 3)


def edges(surface: Surface) -> Indices:
    """Three for each triangle, so an inner edge appears twice."""
    return surface.triangles.take([0, 1, 1, 2, 2, 0], axis=1).reshape(-1, 2)


def neighbour_mean(surface: Surface) -> sparse.coo_array:
    """The matrix that averages values over each point's neighbours on a closed surface."""
    start, end = edges(surface).T
    count = len(surface.points_mm)
    return sparse.coo_array((1 / np.bincount(start)[start], (start, end)), shape=(count, count))


def linked_groups(links: Indices, count: int) -> Indices:
    """For each of `count` items, the number of the group that the rows of `links` join it to."""
    return mesh_loops.groups(np.ascontiguousarray(links, np.int64), int(count))


def pieces(surface: Surface) -> Indices:
    """For each triangle, the number of its connected piece."""
    return linked_groups(surface.triangles, len(surface.points_mm))[surface.triangles[:, 0]]


def keep_triangles(surface: Surface, keep: Mask) -> Surface:
    triangles = surface.triangles.compress(keep, axis=0)
    used = np.zeros(len(surface.points_mm), bool)
    used[triangles] = True
    return Surface(surface.points_mm.compress(used, axis=0), (np.cumsum(used) - 1).take(triangles))


def largest_piece(surface: Surface) -> Surface:
    if not len(surface.triangles):
        return surface
    piece = pieces(surface)
    return keep_triangles(surface, piece == np.bincount(piece, triangle_areas(surface)).argmax())


def clip(surface: Surface, origin_mm: Floats, normal: Floats) -> Surface:
    """The part on the side to which `normal` points, left open at the plane."""
    plane = vtkPlane(origin=tuple(origin_mm), normal=tuple(unit(np.asarray(normal, float))))
    # VTK takes as long over a triangle that it drops as over one that it keeps.
    a, b, c = ((surface.points_mm - origin_mm) @ normal >= 0).take(surface.triangles.T)
    reaching = to_vtk(*_arrays(keep_triangles(surface, a | b | c)))
    return from_polydata((vtkClipPolyData(clip_function=plane) >> vtkTriangleFilter())(reaching))


def zero_level(field: Floats, origin_mm: Floats, spacing_mm: float | Floats) -> Surface:
    """The surface round the positive part of a field indexed [x, y, z]."""
    # VTK's first index runs fastest, so the array is handed over as [z, y, x] and never copied.
    grid = vtkImageData(dimensions=field.shape[::-1])
    grid.GetPointData().SetScalars(numpy_to_vtk(field.ravel()))
    contour = vtkFlyingEdges3D(compute_normals=False, compute_scalars=False)
    contour.SetValue(0, 0.0)
    found = from_polydata(contour(grid))
    return Surface(origin_mm + found.points_mm[:, ::-1] * spacing_mm, np.ascontiguousarray(found.triangles[:, ::-1]))
