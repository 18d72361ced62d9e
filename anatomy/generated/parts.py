"""The left half of the average jaw, as fields that are positive inside: the bone, the teeth and the condylar head.

The bone is a thick sheet bent along an arch. A place on the sheet is (s, z): mm along the arch from the midline, and
height. The sheet has an outline, and at each place an outward offset from the arch and a half thickness.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np
from matplotlib.path import Path as Polygon
from scipy import ndimage
from scipy.interpolate import CubicSpline, RBFInterpolator
from scipy.spatial import KDTree

from anatomy.meshes import unit
from anatomy.model import Floats

SPACING_MM = 0.8
AXES = (np.arange(-12, 90, SPACING_MM), np.arange(SPACING_MM / 2, 68, SPACING_MM), np.arange(-81, 12, SPACING_MM))
HEAD_TOP = np.array([0.0, 50.0, 6.0])
HEAD_MM = (4.9, 9.8)  # half its depth and half its width, at the poles
NECK_MM = (4.2, 5.0)
OCCLUSAL_Z = -35.0
RIM_MM = 4.5  # the sheet thins to nothing over this distance from its outline

# fmt: off
ARCH_XY = ((75, 0), (73.5, 9), (68, 17.5), (57.5, 25.5), (45, 33), (32, 39.5), (18, 44), (4, 47.5), (-14, 51.5))
OUTLINE_SZ = (
    (0, -76), (10, -75.8), (22, -74.2), (36, -71), (50, -66.8), (61, -63.4), (70, -61.8), (79, -60.2),  # lower border
    (86, -56.5), (90, -50), (91.5, -42), (92.2, -32), (94.4, -22), (97, -13), (97.8, -7),  # angle and back border
    (97.2, -3.8), (95, -2.5), (92, -4.2), (88.5, -7.4), (84, -9.8), (78.5, -11.3), (73, -9.3),  # neck and notch
    (68.5, -4.3), (65.5, 0.3), (63.2, 2), (61.3, 0), (59.2, -6), (59.2, -14), (61.2, -23), (60.6, -31),  # coronoid
    (57.5, -37.5), (52.5, -41.3), (45, -42.4), (35, -42.7), (22, -43.2), (10, -43.8), (0, -44),  # alveolar crest
)
# s, z, offset, half thickness
SECTIONS = (
    (0, -76, -1.5, 6), (0, -68, 0, 7.3), (0, -60, -1, 6), (0, -52, -0.3, 4.2), (0, -44, 3, 3.8),  # chin
    (10, -76, -0.6, 5.8), (10, -68, 0.2, 6.6), (10, -52, -0.4, 4.6), (10, -44, 1.8, 4.2),
    (22, -74, -0.4, 5), (22, -66, 0, 5.4), (22, -54, -0.5, 5.2), (22, -43, -1, 4.8),
    (37, -71, 1.2, 4.6), (37, -62, 1.2, 5.2), (37, -52, -1.4, 6.8), (37, -43, -4.6, 6.2),
    (51, -66, 1.2, 4), (51, -57, 1.4, 5), (51, -48, -1.4, 8), (51, -41, -5, 7.8),
    (62, -63, 0.4, 3.4), (63, -53, 0.8, 4.4), (62, -43, -0.6, 6.6), (60, -34, 1.8, 5.6),
    (61, -23, 3.8, 4), (61, -10, 5.6, 2.7), (63, 2, 7, 2), (70, -10, 4, 1.7), (78, -12, 2.2, 1.8),  # coronoid and notch
    (75, -60, 0.6, 2.8), (87, -55, 1, 2.8), (77, -45, -0.4, 3.5), (91, -42, -0.8, 2.8),  # angle
    (75, -33, 0.2, 3.8), (74, -21, 2.2, 2.5), (84, -24, 0.3, 3), (93, -30, -0.8, 3.2),
    (94, -18, 0.3, 3.2), (86, -11, 1.6, 2.4), (95, -10, 1.2, 3.2), (95, -3, 2, 3.2),  # neck
)
# Length along the arch, breadth across it, and cusps, from the central incisor to the second molar.
TEETH = ((5.2, 5.6, 0), (5.8, 6, 0), (6.8, 7.2, 1), (7, 7.6, 2), (7.2, 8.2, 2), (11, 10.4, 4), (10.4, 10, 4))
# fmt: on
FIRST_MOLAR = 5


def _spline_by_length(points: Floats, *, closed: bool = False) -> CubicSpline:
    lengths = np.append(0, np.cumsum(np.linalg.norm(np.diff(points, axis=0), axis=1)))
    if closed:
        return CubicSpline(lengths, points, bc_type="periodic")
    return CubicSpline(lengths - lengths[-1] / 2, points)


class Sheet:
    def __init__(self) -> None:
        arch, outline, sections = (np.array(table, float) for table in (ARCH_XY, OUTLINE_SZ, SECTIONS))
        self._arch = _spline_by_length(np.vstack([arch[:0:-1] * (1, -1), arch]))
        loop = _spline_by_length(np.vstack([outline, outline[-2::-1] * (-1, 1)]), closed=True)
        self.outline_sz = loop(np.arange(0, loop.x[-1], 0.1))
        both = np.vstack([sections, sections[sections[:, 0] > 0] * (-1, 1, 1, 1)])
        self._sections = RBFInterpolator(both[:, :2], both[:, 2:])

    def _outward(self, s: Floats) -> Floats:
        return unit(self._arch(s, 1))[:, ::-1] * (1, -1)

    def _rim_share(self, sz: Floats) -> Floats:
        """0 in the body of the sheet, 1 on its outline, and more beyond."""
        distance = KDTree(self.outline_sz).query(sz, distance_upper_bound=RIM_MM)[0].clip(max=RIM_MM)
        return 1 - np.where(Polygon(self.outline_sz[::4]).contains_points(sz), distance, -distance) / RIM_MM

    def place(self, sz: Floats, face: float = 0.0) -> Floats:
        """Points of the sheet in space: on its mid-surface, or with `face` = 1 on its outer face."""
        offset, half = self._sections(sz).T
        if face:
            offset = offset + face * half * np.sqrt(1 - self._rim_share(sz).clip(max=1) ** 2)
        return np.column_stack([self._arch(sz[:, 0]) + offset[:, None] * self._outward(sz[:, 0]), sz[:, 1]])

    def field(self) -> Floats:
        x, y, z = AXES
        step = 0.5
        s = np.arange(0, self._arch.x[-1], step)
        sz = np.stack(np.meshgrid(s, z, indexing="ij"), axis=-1).reshape(-1, 2)
        tables = np.column_stack([self._sections(sz), self._rim_share(sz)]).reshape(len(s), len(z), 3)
        tables = ndimage.gaussian_filter(tables, (0.8, 0.5, 0), mode="nearest").astype(np.float32)

        xy = np.stack(np.meshgrid(x, y, indexing="ij"), axis=-1).reshape(-1, 2)
        dense = np.arange(0, s[-1] - step, 0.02)
        along = dense[KDTree(self._arch(dense)).query(xy)[1]]
        outward = np.sum((xy - self._arch(along)) * self._outward(along), axis=1, dtype=np.float32)[:, None]
        row, part = (along // step).astype(int), (along / step % 1).astype(np.float32)[:, None, None]
        offset, half, rim = np.moveaxis(tables[row] * (1 - part) + tables[row + 1] * part, -1, 0)
        half = half.clip(min=1.5)
        return ((1 - np.hypot(rim, (outward - offset) / half)) * half.clip(max=RIM_MM)).reshape(len(x), len(y), len(z))


@dataclass(frozen=True, eq=False)
class Average:
    """What every generated jaw starts from."""

    bone: Floats
    bone_with_teeth: Floats
    rim: Floats  # dense points along the sheet's outline
    chin: Floats  # dense points up the front of the midline
    incisor: Floats
    molar: Floats


@cache
def average_jaw() -> Average:
    sheet = Sheet()
    bone = sheet.field()
    crest = sheet.place(np.column_stack([np.arange(0, 60, 0.1), np.full(600, OCCLUSAL_Z - 8)]))
    crest[:, 2] = OCCLUSAL_Z
    crest[:, 0] += 1.5 * smoothstep(crest[:, 0], 60, 77)  # the front teeth lean forward
    row = CubicSpline(np.append(0, np.cumsum(np.linalg.norm(np.diff(crest, axis=0), axis=1))), crest)
    lengths = np.array(TEETH)[:, 0]
    stations = np.cumsum(lengths) - lengths / 2
    with_teeth = bone.copy()
    for station, (length, breadth, cusps) in zip(stations, TEETH, strict=True):
        box, offsets = _near(row(station), (9, 9, 16))
        tooth = _tooth(offsets, unit(row(station, 1)), length, breadth, cusps)
        with_teeth[box] = smooth_union(with_teeth[box], tooth, 0.6)
    heights = np.arange(OUTLINE_SZ[0][1], OUTLINE_SZ[0][1] + 14, 0.02)
    chin = sheet.place(np.column_stack([np.zeros_like(heights), heights]), face=1)
    rim = sheet.place(sheet.outline_sz[sheet.outline_sz[:, 0] >= 0])
    return Average(bone, with_teeth, rim, chin, row(0), row(stations[FIRST_MOLAR]))


def _near(centre: Floats, reach_mm: tuple[float, float, float]) -> tuple[tuple[slice, ...], Floats]:
    """A box of the grid, and its voxels' offsets from `centre`."""
    box = tuple(
        slice(*np.searchsorted(axis, (middle - reach, middle + reach)))
        for axis, middle, reach in zip(AXES, centre, reach_mm, strict=True)
    )
    grid = np.meshgrid(*(axis[part] for axis, part in zip(AXES, box, strict=True)), indexing="ij")
    return box, np.stack(grid, axis=-1) - centre


def _tooth(offsets: Floats, along_row: Floats, length: float, breadth: float, cusps: int) -> Floats:
    """A crown whose highest points are at the origin, on a root that sinks into the bone."""
    u, v, depth = offsets @ along_row, offsets @ np.cross(along_row, (0, 0, 1)), -offsets[..., 2]
    neck = 1 - 0.3 * smoothstep(depth, 3, 10)
    half_length, half_breadth = length / 2 * neck, breadth / 2 * (1 + neck) / 2
    if cusps < 2:  # a chisel, which leans forward
        half_breadth = half_breadth * (0.36 + 0.64 * smoothstep(depth, -1, 7.5))
        v = v + 0.14 * depth
    round_crown = (np.abs(u / half_length) ** 2.8 + np.abs(v / half_breadth) ** 2.8) ** (1 / 2.8)
    side = (1 - round_crown) * np.minimum(half_length, half_breadth)
    relief = 0.0 if cusps < 2 else 1.2 * np.exp(-((v / 1.4) ** 2))
    relief += 0.7 * np.exp(-((u / 1.2) ** 2)) if cusps == 4 else min(cusps, 1) * 0.12 * u**2
    return -smooth_union(-side, -np.minimum(depth - relief, 13 - depth), 1.2)


@dataclass(frozen=True)
class Head:
    """The condylar head: a dome over an ellipse, on a tapering neck."""

    size: float
    flatness: float
    angle_deg: float

    @property
    def _height_mm(self) -> float:
        return (9.2 - 4.7 * self.flatness) * self.size

    @property
    def _centre(self) -> Floats:
        """The top stays in place, so that the head's shape and size leave the jaw's lengths alone."""
        return HEAD_TOP - (0, 0, self._height_mm)

    def _axes(self) -> Floats:
        """Rows: forward across the head, along it to the lateral pole, and up."""
        cos, sin = np.cos(np.radians(self.angle_deg)), np.sin(np.radians(self.angle_deg))
        return np.array([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]])

    def _dome_radius(self, local: Floats) -> Floats:
        """1 on the dome, and in proportion along any ray from the centre."""
        x, y, z = np.moveaxis(local / self.size, -1, 0)
        height, power = self._height_mm / self.size, 1.65 + 0.8 * self.flatness
        return (np.hypot(x / HEAD_MM[0], y / HEAD_MM[1]) ** power + np.abs(z / height) ** power) ** (1 / power)

    def add_to(self, field: Floats) -> None:
        box, offsets = _near(self._centre, (14, 17, 30))
        depth = -offsets[..., 2]
        # Below the poles the ellipse narrows into the neck, which leans forward and inward and ends inside the ramus.
        neck = 1 - np.exp(-((depth.clip(min=0) / 8) ** 2))
        lean = smoothstep(depth, 0, 30)[..., None] * (8.5, -3.5, 0)
        x, y, _ = np.moveaxis((offsets - lean) @ self._axes().T, -1, 0)
        half_depth, half_width = (
            (at_poles * self.size * (1 - neck) + at_neck * neck) * (1 - 0.8 * smoothstep(depth, 8, 34))
            for at_poles, at_neck in zip(HEAD_MM, NECK_MM, strict=True)
        )
        radius = np.where(
            depth > 0, np.hypot(x / half_depth, y / half_width), self._dome_radius(offsets @ self._axes().T)
        )
        field[box] = smooth_union(field[box], (1 - radius) * half_depth, 0.05 + 2 * neck * smoothstep(depth, 29, 20))

    def points(self) -> Floats:
        """Dense points on the dome."""
        bearing, rise = np.meshgrid(np.radians(np.arange(0, 360, 1.0)), np.radians(np.arange(0, 91, 3.0)))
        rays = np.stack([np.cos(bearing) * np.cos(rise), np.sin(bearing) * np.cos(rise), np.sin(rise)], axis=-1)
        return self._centre + (rays / self._dome_radius(rays)[..., None]).reshape(-1, 3) @ self._axes()


def smoothstep(values: Floats, start: float, end: float) -> Floats:
    share = np.clip((values - start) / (end - start), 0, 1)
    return share * share * (3 - 2 * share)


def smooth_union(first: Floats, second: Floats, blend_mm: float | Floats) -> Floats:
    return np.maximum(first, second) + np.maximum(blend_mm - np.abs(first - second), 0) ** 2 / (4 * blend_mm)
