"""Surfaces on voxel grids. Arrays are indexed [x, y, z], and the origin is the centre of the first voxel."""

import numpy as np
from numba import njit
from numpy.typing import ArrayLike

from anatomy.model import Floats, Indices, Mask, Surface
from anatomy.vectors import Vector, cross, dot, minus, row


def occupancy(surface: Surface, *, origin_mm: ArrayLike, spacing_mm: ArrayLike, shape: tuple[int, int, int]) -> Mask:
    """Which voxel centres lie inside a closed, consistently wound surface. The grid need not cover the surface."""
    # A ray that met an edge exactly would be counted by both triangles or by neither.
    off_lattice = np.array([np.sqrt(2), np.sqrt(3), 0.0]) * 1e-6
    in_voxels = (surface.points_mm - np.asarray(origin_mm, float)) / np.asarray(spacing_mm, float) + off_lattice
    crossings = np.zeros(shape, np.int8)
    _count_crossings(np.ascontiguousarray(in_voxels), np.ascontiguousarray(surface.triangles, np.int64), crossings)
    return _inside(crossings)


@njit(cache=True)
def _inside(crossings: Indices) -> Mask:
    inside = np.empty(crossings.shape, np.bool_)
    for i, j in np.ndindex(crossings.shape[:2]):
        depth = 0
        for k in range(crossings.shape[2]):
            depth += crossings[i, j, k]
            inside[i, j, k] = depth != 0
    return inside


@njit(cache=True)
def _count_crossings(points: Floats, triangles: Indices, crossings: Indices) -> None:
    """Along z, add 1 at the first voxel after a ray enters the solid and take 1 at the first after it leaves."""
    for n in range(len(triangles)):
        ax, ay, az = row(points, triangles[n, 0])
        bx, by, bz = row(points, triangles[n, 1])
        cx, cy, cz = row(points, triangles[n, 2])
        doubled_area = (bx - ax) * (cy - ay) - (by - ay) * (cx - ax)
        if doubled_area == 0:
            continue
        for i in _voxels_near(ax, bx, cx, 0.0, crossings.shape[0]):
            for j in _voxels_near(ay, by, cy, 0.0, crossings.shape[1]):
                at_a = ((bx - i) * (cy - j) - (by - j) * (cx - i)) / doubled_area
                at_b = ((cx - i) * (ay - j) - (cy - j) * (ax - i)) / doubled_area
                at_c = ((ax - i) * (by - j) - (ay - j) * (bx - i)) / doubled_area
                if min(at_a, at_b, at_c) >= 0:
                    k = max(int(np.ceil(at_a * az + at_b * bz + at_c * cz)), 0)
                    if k < crossings.shape[2]:
                        crossings[i, j, k] += 1 if doubled_area < 0 else -1


@njit(cache=True, inline="always")
def _voxels_near(a: float, b: float, c: float, reach: float, count: int) -> range:
    return range(max(int(np.ceil(min(a, b, c) - reach)), 0), min(int(np.floor(max(a, b, c) + reach)) + 1, count))


@njit(cache=True, inline="always")
def _squared_to_edge(offset: Vector, edge: Vector) -> float:
    along = min(max(dot(offset, edge) / (dot(edge, edge) + 1e-30), 0.0), 1.0)
    rest = minus(offset, (along * edge[0], along * edge[1], along * edge[2]))
    return dot(rest, rest)


@njit(cache=True, fastmath=True)
def distance_to_triangles(points: Floats, triangles: Indices, shape: tuple[int, int, int], reach: float) -> Floats:
    """The exact distance from each voxel to the nearest triangle, capped at `reach`. All lengths are in voxels."""
    squared = np.full(shape, reach**2, np.float32)
    for n in range(len(triangles)):
        a, b, c = row(points, triangles[n, 0]), row(points, triangles[n, 1]), row(points, triangles[n, 2])
        ab, bc, ca = minus(b, a), minus(c, b), minus(a, c)
        normal = cross(ab, bc)
        inward_ab, inward_bc, inward_ca = cross(normal, ab), cross(normal, bc), cross(normal, ca)
        per_normal = 1 / (dot(normal, normal) + 1e-30)
        for i in _voxels_near(a[0], b[0], c[0], reach, shape[0]):
            for j in _voxels_near(a[1], b[1], c[1], reach, shape[1]):
                for k in _voxels_near(a[2], b[2], c[2], reach, shape[2]):
                    voxel = (float(i), float(j), float(k))
                    from_a = minus(voxel, a)
                    nearest = dot(from_a, normal) ** 2 * per_normal
                    if nearest >= squared[i, j, k]:
                        continue
                    from_b, from_c = minus(voxel, b), minus(voxel, c)
                    if min(dot(from_a, inward_ab), dot(from_b, inward_bc), dot(from_c, inward_ca)) <= 0:
                        nearest = min(
                            _squared_to_edge(from_a, ab), _squared_to_edge(from_b, bc), _squared_to_edge(from_c, ca)
                        )
                    squared[i, j, k] = min(squared[i, j, k], nearest)
    return np.sqrt(squared)


def open_directions(wall: Mask) -> Indices:
    """In how many of the 26 grid directions each voxel sees out of the grid without meeting a wall."""
    backward = np.s_[::-1, ::-1, ::-1]
    return _sight_back(np.ascontiguousarray(wall)) + _sight_back(wall[backward].copy())[backward]


@njit(cache=True)
def _sight_back(wall: Mask) -> Indices:
    """The same for the 13 directions that lead to earlier voxels. Light sweeps the grid once, with a bit for each."""
    nx, ny, nz = wall.shape
    count = np.empty(wall.shape, np.uint8)
    lit = np.full((2, ny + 2, nz + 2), 0xFFF, np.uint16)  # this plane and the one before, with a lit border
    light = np.empty(nz, np.uint16)
    for i, j in np.ndindex(nx, ny):
        here, before = i % 2, 1 - i % 2
        for k in range(nz):
            bits = 0
            for step in range(3):
                bits |= lit[before, j, k + step] & (1 << step)
                bits |= lit[before, j + 1, k + step] & (8 << step)
                bits |= lit[before, j + 2, k + step] & (64 << step)
                bits |= lit[here, j, k + step] & (512 << step)
            light[k] = 0 if wall[i, j, k] else bits
        for k in range(nz):
            lit[here, j + 1, k + 1] = light[k]
            total = 0
            for bit in range(12):
                total += (light[k] >> bit) & 1
            count[i, j, k] = total
        for k in range(nz):  # along the row itself
            if wall[i, j, k]:
                break
            count[i, j, k] += 1
    return count
