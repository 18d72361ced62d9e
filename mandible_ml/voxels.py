"""Jaws as clouds of bone points, binned into voxels after a random flip and warp.

Bone fills about 3% of its box, so moving its points is far cheaper than resampling a volume. Each view gets a box of
its own, so nothing is ever cropped.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numba
import numpy as np

from anatomy.model import Floats, Indices, Surface
from anatomy.voxels import occupancy
from mandible_ml.settings import ClassifierSettings

POINTS_PER_VOXEL_EDGE = 2
# Empty voxels round the bone: the network's reach, and a whole number of its coarsest cells.
MARGIN_VOXELS = 8
PERIOD_VOXELS = 4
LEAST_COUNT = 0.25  # of points in a voxel; fainter ones are dropped


@dataclass(frozen=True, eq=False)
class Voxels:
    """The voxels of a batch of jaws that hold any bone."""

    cells: Indices  # (n, 4): jaw, x, y, z
    bone_share: Floats  # (n, 1)
    to_box: Floats  # (jaws, 3, 4): from voxel coordinates to shares of the box round the unwarped jaw

    @property
    def jaws(self) -> int:
        return len(self.to_box)


@dataclass(frozen=True, eq=False)
class View:
    """One jaw's voxels, and the affine map from the jaw frame to their continuous coordinates."""

    cells: Indices  # (n, 3)
    bone_share: Floats  # (n,)
    matrix: Floats
    offset: Floats
    box_mm: Floats  # (2, 3): the bone's least and greatest coordinates

    def locate(self, points_mm: Floats) -> Floats:
        return points_mm @ self.matrix.T + self.offset

    def to_box(self) -> Floats:
        low_mm, high_mm = self.box_mm
        linear = np.linalg.inv(self.matrix * (high_mm - low_mm))
        return np.column_stack([linear, -linear @ self.locate(low_mm)])


def bone_points(surface: Surface, settings: ClassifierSettings) -> Floats:
    """The points of a lattice, twice as fine as the voxels, that lie inside a closed surface in the jaw frame."""
    spacing_mm = settings.voxel_mm / POINTS_PER_VOXEL_EDGE
    origin_mm = (np.floor(surface.points_mm.min(axis=0) / spacing_mm) + 0.5) * spacing_mm
    x, y, z = (np.ceil((surface.points_mm.max(axis=0) - origin_mm) / spacing_mm).astype(int) + 1).tolist()
    inside = occupancy(surface, origin_mm=origin_mm, spacing_mm=spacing_mm, shape=(x, y, z))
    return np.ascontiguousarray(origin_mm + spacing_mm * np.argwhere(inside), dtype=np.float32)


def random_view(bone_mm: Floats, settings: ClassifierSettings, rng: np.random.Generator, *, training: bool) -> View:
    """Flip, shear, turn and shift. Volume is kept, since scale jitter would hide size. Training also erases."""
    warp = np.eye(3) + settings.warp * rng.normal(size=(3, 3)).clip(-2, 2)
    warp /= np.cbrt(np.linalg.det(warp))
    if training or settings.views > 1:
        warp[1] *= rng.choice([-1.0, 1.0])
    matrix = warp / settings.voxel_mm
    half_step = 0.5 / POINTS_PER_VOXEL_EDGE
    start = MARGIN_VOXELS + (rng.uniform(0, PERIOD_VOXELS, 3) if settings.shift else np.full(3, half_step))
    cells, counts, offset = _bin_points(bone_mm, matrix, start, settings.smooth_voxels)
    share = counts / np.float32(POINTS_PER_VOXEL_EDGE**3)
    if settings.binary_voxels:
        cells, share = cells[share >= 0.5], np.ones_like(share[share >= 0.5])
    if training and rng.random() < settings.erase_chance:
        reach = np.abs(cells - cells[rng.integers(len(cells))] - rng.uniform(-0.5, 0.5, 3))
        share[(reach < settings.erase_mm / settings.voxel_mm / 2).all(axis=1)] = 0
    return View(cells, share, matrix, offset, _box(bone_mm))


def batch(views: Sequence[View]) -> Voxels:
    jaw = np.repeat(np.arange(len(views), dtype=np.int32), [len(view.cells) for view in views])
    cells = np.column_stack([jaw, np.concatenate([view.cells for view in views])])
    return Voxels(
        cells, np.concatenate([view.bone_share for view in views])[:, None], np.array([view.to_box() for view in views])
    )


@numba.njit(cache=True, fastmath=True)
def _box(points: Floats) -> Floats:
    """The least and greatest coordinates. NumPy reduces slowly across so short an axis."""
    box = np.empty((2, 3))
    for axis in range(3):
        low = high = points[0, axis]
        for point in range(len(points)):
            low, high = min(low, points[point, axis]), max(high, points[point, axis])
        box[0, axis], box[1, axis] = low, high
    return box


@numba.njit(cache=True, fastmath=True)
def _bin_points(points: Floats, matrix: Floats, start: Floats, smooth: bool) -> tuple[Indices, Floats, Floats]:
    """Map the points, move their least coordinates to `start`, and count them in unit cells.

    With `smooth`, each is shared among the eight nearest cells. Plain counts show moiré between the two lattices.
    """
    moved = np.empty((3, len(points)), np.float32)
    for axis in range(3):
        along_x, along_y, along_z = matrix[axis]
        for point in range(len(points)):
            moved[axis, point] = along_x * points[point, 0] + along_y * points[point, 1] + along_z * points[point, 2]
    low, high = _box(moved.T)
    offset = start - low
    shape = (high + offset).astype(np.int64) + 3  # one to spare, for rounding in single precision
    for axis in range(3):
        moved[axis] += np.float32(offset[axis] - 0.5)
    if not smooth:
        moved = np.floor(moved + np.float32(0.5))
    counts = np.zeros((shape[0], shape[1], shape[2]), np.float32)
    for point in range(len(points)):
        x, y, z = np.uint32(moved[0, point]), np.uint32(moved[1, point]), np.uint32(moved[2, point])
        past_x, past_y, past_z = moved[0, point] - x, moved[1, point] - y, moved[2, point] - z
        for i in range(2):
            for j in range(2):
                weight = (past_x if i else 1 - past_x) * (past_y if j else 1 - past_y)
                counts[x + i, y + j, z] += weight * (1 - past_z)
                counts[x + i, y + j, z + 1] += weight * past_z
    cells, filled = np.empty((counts.size, 3), np.int32), np.empty(counts.size, np.float32)
    found = 0
    for i in range(MARGIN_VOXELS - 1, shape[0]):
        for j in range(MARGIN_VOXELS - 1, shape[1]):
            for k in range(MARGIN_VOXELS - 1, shape[2]):
                if counts[i, j, k] > LEAST_COUNT:
                    cells[found, 0], cells[found, 1], cells[found, 2], filled[found] = i, j, k, counts[i, j, k]
                    found += 1
    return cells[:found].copy(), filled[:found].copy(), offset
