"""Meshes and fields made ready to draw: a jaw light enough for a web page to turn, and values at points."""

from dataclasses import dataclass

import numpy as np

from anatomy.meshes import edges, linked_groups, point_normals, unit
from anatomy.model import Floats, Indices, Surface

CELL_MM = 2.5


@dataclass(frozen=True, eq=False)
class Sketch:
    surface: Surface
    normals: Floats
    point_of: Indices  # for each point of the full surface, the one that stands for it


def sketch(surface: Surface, cell_mm: float = CELL_MM) -> Sketch:
    """Merge the points of each cell of a grid, but only those that touch: the two faces of a thin ramus stay apart."""
    cell = np.floor(surface.points_mm / cell_mm).astype(np.int64) @ np.array([1, 2**20, 2**40])
    links = edges(surface)
    point_of = linked_groups(links[cell[links[:, 0]] == cell[links[:, 1]]], len(cell))
    triangles = point_of[surface.triangles]
    triangles = triangles[(triangles != np.roll(triangles, 1, axis=1)).all(axis=1)]
    points_mm, facing = (
        np.column_stack([merged(part, point_of) for part in values.T])
        for values in (surface.points_mm, point_normals(surface))
    )
    return Sketch(Surface(points_mm, triangles), unit(facing), point_of)


def merged(values: Floats, point_of: Indices) -> Floats:
    """The mean of the values that each point of the sketch stands for."""
    return np.bincount(point_of, values) / np.bincount(point_of)


def point_means(cells: Indices, values: Floats, points: int) -> Floats:
    """From a value for each cell to one for each point, so that colours blend. A point in no cell gets zero."""
    sums = np.bincount(cells.ravel(), np.repeat(values, cells.shape[1]), points)
    return sums / np.bincount(cells.ravel(), minlength=points).clip(1)
