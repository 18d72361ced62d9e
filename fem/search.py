"""The compiled inner loops of contact: where each point of one surface meets the other, and the forces there."""

import numpy as np
from numba import njit

from anatomy.model import Floats, Indices
from anatomy.vectors import Vector, cross, dot, minus

MAX_WALK = 16  # triangles crossed in one search
# A point fades out, and does not drop out, so that forces stay continuous as it slides or turns away.
EDGE_FADE = 0.25  # beyond the target's edge, in triangle heights
FACING_FADE = (0.2, 0.5)  # cosine between the two surfaces


@njit(cache=True, inline="always")
def _row(array: Floats, index: int) -> Vector:
    return array[index, 0], array[index, 1], array[index, 2]


@njit(cache=True, inline="always")
def _unit(a: Vector) -> Vector:
    scale = 1 / np.sqrt(dot(a, a) + 1e-300)
    return a[0] * scale, a[1] * scale, a[2] * scale


@njit(cache=True, inline="always")
def _blend(values: Floats, triangles: Indices, face: int, shares: Vector) -> Vector:
    a, b, c = _row(values, triangles[face, 0]), _row(values, triangles[face, 1]), _row(values, triangles[face, 2])
    return dot(shares, (a[0], b[0], c[0])), dot(shares, (a[1], b[1], c[1])), dot(shares, (a[2], b[2], c[2]))


@njit(cache=True, fastmath=True)
def node_normals(points: Floats, triangles: Indices) -> Floats:
    """Unit normals (points, 3), weighted by area, and zero off the triangles."""
    normals = np.zeros_like(points)
    for face in range(len(triangles)):
        a = _row(points, triangles[face, 0])
        normal = cross(minus(_row(points, triangles[face, 1]), a), minus(_row(points, triangles[face, 2]), a))
        for corner in range(3):
            for axis in range(3):
                normals[triangles[face, corner], axis] += normal[axis]
    for node in range(len(points)):
        normals[node, 0], normals[node, 1], normals[node, 2] = _unit(_row(normals, node))
    return normals


@njit(cache=True, fastmath=True, error_model="numpy")
def project(
    points: Floats,
    normals: Floats,
    follower: Indices,
    rule: Floats,
    target: Indices,
    neighbours: Indices,
    hits: Indices,
) -> Floats:
    """Follow the follower's normal from each of its points (`rule`, barycentric) to the target.

    The search walks from triangle `hits` (faces, points), which it updates. For each point it returns the weight
    (0 where it misses), the three shares of the target's corners, and the target's normal.
    """
    found = np.zeros((len(follower), len(rule), 7))
    for face in range(len(follower)):
        for point in range(len(rule)):
            origin = _blend(points, follower, face, _row(rule, point))
            ray = _unit(_blend(normals, follower, face, _row(rule, point)))
            hit, inside, shares = hits[face, point], -np.inf, (0.0, 0.0, 0.0)
            current, previous = hit, -1
            for _ in range(MAX_WALK):
                a = minus(_row(points, target[current, 0]), origin)
                b = minus(_row(points, target[current, 1]), origin)
                c = minus(_row(points, target[current, 2]), origin)
                spans = dot(ray, cross(c, b)), dot(ray, cross(a, c)), dot(ray, cross(b, a))
                total = spans[0] + spans[1] + spans[2]
                if total <= 0:
                    break
                if min(spans) > inside * total or previous < 0:
                    hit, inside = current, min(spans) / total
                    shares = spans[0] / total, spans[1] / total, spans[2] / total
                onward, least = -1, 0.0
                for corner in range(3):
                    beyond = neighbours[current, corner]
                    if spans[corner] < least and beyond >= 0 and beyond != previous:
                        onward, least = beyond, spans[corner]
                if onward < 0:
                    break
                current, previous = onward, current
            if inside <= -EDGE_FADE:
                continue
            hits[face, point] = hit
            normal = _unit(_blend(normals, target, hit, shares))
            facing = (-dot(normal, ray) - FACING_FADE[0]) / (FACING_FADE[1] - FACING_FADE[0])
            found[face, point, 0] = min(1.0, 1 + inside / EDGE_FADE) * min(1.0, max(0.0, facing))
            for axis in range(3):
                found[face, point, 1 + axis] = shares[axis]
                found[face, point, 4 + axis] = normal[axis]
    return found


@njit(cache=True, fastmath=True)
def gaps(points: Floats, found: Floats, follower: Indices, rule: Floats, target: Indices, hits: Indices) -> Floats:
    """The distance (faces, points) between the places that `project` paired, along the normal that it found."""
    distances = np.zeros(hits.shape)
    for face in range(len(follower)):
        for point in range(len(rule)):
            if found[face, point, 0] > 0:
                shares = found[face, point, 1], found[face, point, 2], found[face, point, 3]
                normal = found[face, point, 4], found[face, point, 5], found[face, point, 6]
                here = _blend(points, follower, face, _row(rule, point))
                distances[face, point] = dot(normal, minus(here, _blend(points, target, hits[face, point], shares)))
    return distances


@njit(cache=True, fastmath=True)
def spread(
    push: Floats, found: Floats, follower: Indices, rule: Floats, target: Indices, hits: Indices, forces: Floats
) -> None:
    """Add to the nodes' `forces` the equal and opposite forces of size `push` (faces, points)."""
    for face in range(len(follower)):
        for point in range(len(rule)):
            if push[face, point] == 0:
                continue
            for corner in range(3):
                near, far = follower[face, corner], target[hits[face, point], corner]
                for axis in range(3):
                    force = push[face, point] * found[face, point, 4 + axis]
                    forces[near, axis] += force * rule[point, corner]
                    forces[far, axis] -= force * found[face, point, 1 + corner]
