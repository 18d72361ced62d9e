"""The compiled loops behind `meshes`. Points are float64 and indices int64, both contiguous."""

import numpy as np
from numba import njit

from anatomy.model import Floats, Indices
from anatomy.vectors import cross, minus, row

GOLDEN = np.uint64(0x9E3779B97F4A7C15)  # 2⁶⁴ ÷ φ, Knuth's multiplier for hashing


@njit(cache=True, boundscheck=True)
def area_vectors(points: Floats, triangles: Indices) -> Floats:
    vectors = np.empty((len(triangles), 3))
    for n in range(len(triangles)):
        first = row(points, triangles[n, 0])
        x, y, z = cross(minus(row(points, triangles[n, 1]), first), minus(row(points, triangles[n, 2]), first))
        vectors[n, 0], vectors[n, 1], vectors[n, 2] = x / 2, y / 2, z / 2
    return vectors


@njit(cache=True, boundscheck=True)
def centres(points: Floats, triangles: Indices) -> Floats:
    found = np.empty((len(triangles), 3))
    for n in range(len(triangles)):
        a, b, c = triangles[n, 0], triangles[n, 1], triangles[n, 2]
        for axis in range(3):
            found[n, axis] = (points[a, axis] + points[b, axis] + points[c, axis]) / 3
    return found


@njit(cache=True, boundscheck=True)
def sums_at_points(values: Floats, triangles: Indices, count: int) -> Floats:
    sums = np.zeros((count, values.shape[1]))
    for n in range(len(triangles)):
        for corner in range(3):
            for column in range(values.shape[1]):
                sums[triangles[n, corner], column] += values[n, column]
    return sums


@njit(cache=True, boundscheck=True)
def groups(links: Indices, count: int) -> Indices:
    """Union and find. Each item points to a lower one of its group, so groups are numbered by their first items."""
    parent = np.arange(count)
    for n in range(len(links)):
        for column in range(1, links.shape[1]):
            a, b = links[n, 0], links[n, column]
            while parent[a] != parent[b]:
                if parent[a] < parent[b]:
                    a, b = b, a
                above = parent[a]
                parent[a], a = parent[b], above
    found = 0
    for item in range(count):
        first = parent[item] == item
        parent[item] = found if first else parent[parent[item]]
        found += first
    return parent


@njit(cache=True)
def distinct_points(points: Floats) -> tuple[Floats, Indices]:
    """The distinct points in order of appearance, and each point's place among them. Hashing beats sorting here."""
    power = int(np.log2(len(points) + 1)) + 2
    slots = np.zeros(2**power, np.int32)  # 1 + a place, or 0 while free
    distinct, places, count = np.empty(points.shape), np.empty(len(points), np.int64), 0
    bits = distinct.view(np.uint64)
    for n in range(len(points)):
        mixed = np.uint64(0)
        for axis in range(3):
            distinct[count, axis] = points[n, axis] + 0.0  # −0 becomes 0, so that equal points have equal bits
            mixed = (mixed ^ bits[count, axis] ^ (bits[count, axis] >> np.uint64(32))) * GOLDEN
        slot = np.int64(mixed >> np.uint64(64 - power))
        while slots[slot] and row(bits, slots[slot] - 1) != row(bits, count):
            slot = (slot + 1) & (len(slots) - 1)
        if not slots[slot]:
            count += 1
            slots[slot] = count
        places[n] = slots[slot] - 1
    return distinct[:count], places
