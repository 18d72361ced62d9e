"""Geometry on triangle meshes, and the bridge to PyVista."""

import numpy as np
import pandas as pd
import pyvista as pv
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from anatomy.model import Floats, Indices, Mask, Surface


def to_polydata(surface: Surface) -> pv.PolyData:
    return pv.PolyData.from_regular_faces(surface.points_mm, surface.triangles, deep=True)


def from_polydata(mesh: pv.PolyData) -> Surface:
    """The triangles of a mesh that holds nothing else."""
    return Surface(np.array(mesh.points, dtype=float).reshape(-1, 3), mesh.faces.reshape(-1, 4)[:, 1:].astype(np.int64))


def welded(surface: Surface) -> Surface:
    """With coincident points merged, and without unused points or triangles that have lost a corner."""
    if not len(surface.triangles):
        return surface
    merged = np.zeros(len(surface.points_mm), np.int64)
    for coordinate in surface.points_mm.T:  # by hashing, which is several times quicker than sorting
        codes, values = pd.factorize(coordinate, use_na_sentinel=False)
        merged = pd.factorize(merged * len(values) + codes)[0]
    points = np.empty((merged.max() + 1, 3))
    points[merged] = surface.points_mm
    triangles = merged[surface.triangles]
    whole = (triangles != np.roll(triangles, 1, axis=1)).all(axis=1)
    return keep_triangles(Surface(points, triangles), whole)


def area_vectors(surface: Surface) -> Floats:
    """Each triangle's normal, as long as its area."""
    first, second, third = (surface.points_mm[corner] for corner in surface.triangles.T)
    return np.cross(second - first, third - first) / 2


def triangle_areas(surface: Surface) -> Floats:
    return np.linalg.norm(area_vectors(surface), axis=1)


def triangle_centres(surface: Surface) -> Floats:
    return sum(surface.points_mm[corner] for corner in surface.triangles.T) / 3


def _sum_at_points(surface: Surface, per_triangle: Floats) -> Floats:
    return np.bincount(surface.triangles.ravel(), np.repeat(per_triangle, 3), len(surface.points_mm))


def point_areas(surface: Surface) -> Floats:
    """The share of the surface that each point stands for."""
    return _sum_at_points(surface, triangle_areas(surface) / 3)


def point_normals(surface: Surface) -> Floats:
    return unit(np.column_stack([_sum_at_points(surface, part) for part in area_vectors(surface).T]))


def unit(vectors: Floats) -> Floats:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-30)


def angle_deg(first: Floats, second: Floats) -> float:
    return float(np.degrees(np.arccos(np.clip(unit(first) @ unit(second), -1, 1))))


def enclosed_volume(surface: Surface) -> float:
    """Negative if the surface is wound inward."""
    return float(np.sum(area_vectors(surface) * triangle_centres(surface)) / 3)


def edges(surface: Surface) -> Indices:
    """Three for each triangle, so an inner edge appears twice."""
    return surface.triangles[:, [0, 1, 1, 2, 2, 0]].reshape(-1, 2)


def neighbour_mean(surface: Surface) -> sparse.csr_array:
    """The matrix that averages values over each point's neighbours on a closed surface."""
    start, end = edges(surface).T
    count = len(surface.points_mm)
    return sparse.csr_array((1 / np.bincount(start)[start], (start, end)), shape=(count, count))


def linked_groups(links: Indices, count: int) -> Indices:
    """For each of `count` items, the number of the group that the pairs in `links` join it to."""
    graph = sparse.coo_array((np.ones(len(links), bool), (links[:, 0], links[:, 1])), shape=(count, count))
    return connected_components(graph, directed=False)[1]


def pieces(surface: Surface) -> Indices:
    """For each triangle, the number of its connected piece."""
    return linked_groups(edges(surface), len(surface.points_mm))[surface.triangles[:, 0]]


def keep_triangles(surface: Surface, keep: Mask) -> Surface:
    triangles = surface.triangles[keep]
    used = np.zeros(len(surface.points_mm), bool)
    used[triangles] = True
    return Surface(surface.points_mm[used], (np.cumsum(used) - 1)[triangles])


def largest_piece(surface: Surface) -> Surface:
    if not len(surface.triangles):
        return surface
    piece = pieces(surface)
    return keep_triangles(surface, piece == np.bincount(piece, triangle_areas(surface)).argmax())


def clip(surface: Surface, origin_mm: Floats, normal: Floats) -> Surface:
    """The part on the side to which `normal` points, left open at the plane."""
    return from_polydata(to_polydata(surface).clip(normal=normal, origin=origin_mm, invert=False).triangulate())


def zero_level(field: Floats, origin_mm: Floats, spacing_mm: float | Floats) -> Surface:
    """The surface round the positive part of a field indexed [x, y, z]."""
    grid = pv.ImageData(dimensions=field.shape[::-1])
    # VTK's first index runs fastest, so the array is handed over as [z, y, x] and never copied.
    grid.point_data["field"] = field.ravel()
    found = from_polydata(grid.contour([0.0], method="flying_edges", compute_scalars=False))
    return Surface(origin_mm + found.points_mm[:, ::-1] * spacing_mm, np.ascontiguousarray(found.triangles[:, ::-1]))
