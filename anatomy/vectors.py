"""Three-vectors as tuples, which compiled loops keep in registers."""

from numba import njit

from anatomy.model import Floats, Indices

type Vector = tuple[float, float, float]


@njit(cache=True, inline="always")
def row(array: Floats | Indices, n: int) -> Vector:
    return array[n, 0], array[n, 1], array[n, 2]


@njit(cache=True, inline="always")
def minus(a: Vector, b: Vector) -> Vector:
    return a[0] - b[0], a[1] - b[1], a[2] - b[2]


@njit(cache=True, inline="always")
def dot(a: Vector, b: Vector) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@njit(cache=True, inline="always")
def cross(a: Vector, b: Vector) -> Vector:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]
