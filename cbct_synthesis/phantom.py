"""CBCT-like volumes of both joints of a generated jaw, under the generic fossa. No scan went into them.

Every size and grey value here is assumed. They are for trying the software, and say nothing about real joints.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage
from scipy.interpolate import RBFInterpolator
from scipy.spatial.transform import Rotation
from scipy.special import expit

from anatomy.generated import generate_jaw, random_shape
from anatomy.generic_joint import GenericJoint
from anatomy.joint_settings import GenericJointSettings
from anatomy.model import SIDE_SIGN, SIDES, Floats, Landmarks, Side, Surface
from anatomy.voxels import occupancy

VOXEL_MM = 0.5
HALF_BOX_MM = 28.0  # of the field around each condyle
AIR, FAT, MUSCLE, MARROW, CORTEX = -1000.0, -100.0, 60.0, 350.0, 1400.0  # near Hounsfield units
JAW_TO_LPS = Rotation.from_euler("z", -90, degrees=True).as_matrix()


@dataclass(frozen=True, eq=False)
class GeneratedScan:
    """Grey values [x, y, z] along the LPS axes, and the whole mandible in the same coordinates."""

    values: np.ndarray
    origin_mm: Floats
    mandible: Surface
    condyles_mm: dict[Side, Floats]


def generate_scan(rng: np.random.Generator, degenerate: bool = False) -> GeneratedScan:
    """`degenerate` gives flat, eroded and sclerotic condyles in a narrow joint space."""
    shape = random_shape(rng)
    jaw = generate_jaw(replace(shape, condyle_flatness=rng.uniform(*(0.8, 1.0) if degenerate else (0.2, 0.7))))
    turn = Rotation.from_rotvec(rng.normal(0, 2, 3), degrees=True).as_matrix() @ JAW_TO_LPS
    mandible = Surface(jaw.surface.points_mm @ turn.T, jaw.surface.triangles)
    centres = {side: turn @ jaw.landmarks.condyle_centre(side) for side in SIDES}

    half = np.ceil((np.abs(centres["left"]) + HALF_BOX_MM) / VOXEL_MM)
    origin, (nx, ny, nz) = -half * VOXEL_MM, (2 * half).astype(int)
    inside = occupancy(mandible, origin_mm=origin, spacing_mm=VOXEL_MM, shape=(nx, ny, nz)).astype(np.float32)
    axes = [
        (start + VOXEL_MM * np.arange(count)).astype(np.float32)
        for start, count in zip(origin, inside.shape, strict=True)
    ]
    values = np.empty_like(inside)
    for side, part in zip(SIDES, (slice(nx // 2, None), slice(nx // 2)), strict=True):
        grid = np.ix_(axes[0][part], axes[1], axes[2])
        values[part] = _joint(rng, grid, turn, jaw.surface, jaw.landmarks, side, inside[part], degenerate)

    # The scanner: blur, noise, shading, and a scale of its own.
    values += rng.uniform(60, 160) * rng.standard_normal(values.shape, np.float32)
    values = ndimage.gaussian_filter(values, rng.uniform(0.55, 0.8)) + 40 * _blobs(rng, values.shape, 30)
    return GeneratedScan(
        (values * rng.uniform(0.85, 1.15) + rng.normal(0, 60)).astype(np.int16), origin, mandible, centres
    )


def _joint(
    rng: np.random.Generator,
    grid: tuple[Floats, ...],
    turn: Floats,
    jaw: Surface,
    landmarks: Landmarks,
    side: Side,
    inside: Floats,
    degenerate: bool,
) -> Floats:
    """Half of the head. x runs forward, y along the poles to the lateral one, and z up from the condyle's top."""
    span = (landmarks.at("lateral_pole", side) - landmarks.at("medial_pole", side)) * (1, 1, 0)
    lateral = span / np.linalg.norm(span)
    axes = np.array([np.cross(lateral, (0, 0, 1)) * SIDE_SIGN[side], lateral, (0, 0, 1)])
    top = np.r_[landmarks.condyle_centre(side)[:2], landmarks.at("condylion", side)[2]]
    x, y, z = (
        row[0] * grid[0] + row[1] * grid[1] + row[2] * grid[2] - float(start)
        for row, start in zip((axes @ turn.T).astype(np.float32), axes @ top, strict=True)
    )
    head = (jaw.points_mm - top) @ axes.T
    head = head[np.linalg.norm(head, axis=1) < 12]
    roof = _roof(rng, head, float(np.linalg.norm(span)), degenerate)
    above = z - ndimage.map_coordinates(roof, [x + 30, y + 30], order=1, mode="nearest", output=np.float32)

    # Depths in mm, positive inside. The temporal bone is thin over the fossa, and thick before and behind it.
    rough = _blobs(rng, x.shape, 6)
    floor = roof[30, 30] + rng.uniform(1, 3.5) + 0.012 * x**2 + 0.02 * np.maximum(y, 0) ** 2 + 0.5 * rough
    wall = rng.uniform(10, 13) + 0.08 * x
    squama = np.minimum(rng.uniform(1.2, 2.2) - np.abs(y - wall + 2.5 + 0.4 * rough), above)
    temporal = np.minimum(np.minimum(above, np.maximum(floor - z, squama)), wall + 2 - y - 0.3 * np.maximum(z - 5, 0))
    arch = 2.6 - np.hypot(y - wall, 0.8 * (z + 1))
    temporal = np.maximum(
        np.minimum(temporal, rng.uniform(19, 23) - x - 0.5 * np.minimum(y, 0)), np.minimum(arch, x - 14)
    )
    canal = rng.uniform(3.2, 4.4) - np.hypot(x + rng.uniform(13.5, 15.5), 0.8 * (z + rng.uniform(0, 3))) + 0.3 * rough
    canal = np.minimum(canal, y + 13)
    temporal = np.minimum(temporal, -canal)

    texture = _blobs(rng, x.shape, 1.3)
    marrow = MARROW + rng.uniform(110, 190) * texture
    cells = expit(6 * (_blobs(rng, x.shape, 2.5) - rng.uniform(0.1, 0.7))) * expit(-x - 11)
    values = _mix(FAT, MUSCLE, expit(3 * _blobs(rng, x.shape, 8) + 2 + 0.5 * np.maximum(z, 0)))
    spongy = _mix(marrow, AIR, cells)
    values = _mix(values, _mix(CORTEX, spongy, expit(4 * (temporal - rng.uniform(1, 1.6)))), expit(6 * temporal))
    values = _mix(values, AIR, expit(5 * np.maximum(canal - 0.4, y - wall - rng.uniform(9, 14) + 0.7 * rough)))

    # The blurred mask stands in for depth under the mandible's surface. Its cortex thins toward the head.
    in_head = expit((z + 8) / 2)
    deep = expit(25 * (ndimage.gaussian_filter(inside, 2.0) - 0.92 + rng.uniform(0.12, 0.22) * in_head))
    bone = ndimage.gaussian_filter(inside, 0.6)
    if degenerate:
        marrow = marrow + rng.uniform(300, 700) * expit(z + 3.5)
        for pit in rng.choice(head[head[:, 2] > -2], rng.integers(2, 5)).astype(np.float32):
            bone *= expit(
                5 * (np.sqrt((x - pit[0]) ** 2 + (y - pit[1]) ** 2 + (z - pit[2]) ** 2) - rng.uniform(1, 2.2))
            )
    return _mix(values, _mix(CORTEX, marrow, deep), bone)


def _roof(rng: np.random.Generator, head_mm: Floats, width_mm: float, degenerate: bool) -> Floats:
    """The skull's lower surface, as heights on a 1 mm grid from -30 to 30: the generic fossa, and the bone round it."""
    generic = GenericJointSettings(intermediate_zone_deg=rng.uniform(28, 48))
    fossa = GenericJoint(generic).fossa(2.0)[0].points_mm * width_mm / generic.condyle_width_mm
    fossa[:, 0] += rng.normal(0, 0.6)
    low = fossa[:, 2].min()
    around = [
        (x, y, height + rng.normal(0, 0.8))
        for x, height in ((-30, -16), (-19, -13), (-11.5, -9), (15, low - 0.5), (22, low + 3), (30, low + 6))
        for y in (-24, -8, 8, 24)
    ] + [(0, y, height + rng.normal(0, 1)) for y, height in ((-28, -7), (-17, -6), (22, -2))]
    known = np.vstack([fossa, np.array(around)])
    surface = RBFInterpolator(known[:, :2], known[:, 2], smoothing=2.0)
    space_mm = rng.uniform(*(0.5, 1.2) if degenerate else (1.5, 2.6))
    lift = space_mm - (surface(head_mm[:, :2]) - head_mm[:, 2]).min()
    return surface(np.mgrid[-30:31, -30:31].reshape(2, -1).T).reshape(61, 61) + lift


def _blobs(rng: np.random.Generator, shape: tuple[int, ...], size_mm: float) -> Floats:
    """Smooth noise of unit variance, with features of about this size."""
    field = rng.standard_normal([int(count * VOXEL_MM / size_mm) + 3 for count in shape], np.float32)
    for count in shape:
        distance = np.arange(len(field))[:, None] - 1 - np.arange(count) * VOXEL_MM / size_mm
        weights = np.exp(-(distance**2))
        field = np.tensordot(field, (weights / np.linalg.norm(weights, axis=0)).astype(np.float32), (0, 0))
    return field


def _mix(without: Floats | float, within: Floats | float, share: Floats) -> Floats:
    return without + (within - without) * share
