"""From a disc's mask in thick slices to a smooth, closed surface."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage
from scipy.interpolate import CubicSpline, PchipInterpolator

from anatomy.grid import Volume
from anatomy.meshes import enclosed_volume, largest_piece, zero_level
from anatomy.model import Floats, Mask, Surface
from segmentation.joint_settings import DISC, MriJointSettings
from segmentation.masks import main_piece, outline_distance_mm
from segmentation.planes import as_sagittal
from tmjlab.errors import AnatomyError

DEFAULTS = MriJointSettings()
GRID_MM, MARGIN_MM = 0.25, 2.0
SMOOTHING_MM = (0.6, 0.3, 0.3)  # across the slices, and within them
END_SLICES = 0.7  # the disc tapers to nothing this far past its last slice
LEAST_SLICES = 3
MAX_EXTENT_MM = 45.0
MAX_LOST_SHARE = 0.25
FLAGGED_LOST_SHARE = 0.05


@dataclass(frozen=True, eq=False)
class DiscSurface:
    surface: Surface  # LPS, in the MRI's coordinates
    volume_mm3: float
    slices: int
    flags: tuple[str, ...]


def disc_surface(labels: Volume, settings: MriJointSettings = DEFAULTS) -> DiscSurface:
    """Blend the slices' outlines as distance maps (Raya and Udupa 1990), along the curve through their centres.

    The disc drops by more than its own thickness from one slice to the next near the poles, where a blend straight
    across would tear it. The level is set so that the surface holds the volume of the voxels, which is unbiased.
    """
    labels = as_sagittal(labels)
    spacing, given = labels.spacing_mm, labels.voxels == DISC
    mask = main_piece(given, spacing)
    shown = np.flatnonzero(mask.any(axis=(1, 2)))
    _check(mask, len(shown), spacing, settings)

    centres = np.array([ndimage.center_of_mass(mask[index]) for index in shown]) * spacing[1:]
    pixels = np.argwhere(mask[shown])
    reach = np.abs(pixels[:, 1:] * spacing[1:] - centres[pixels[:, 0]]).max(axis=0)
    corner = -(reach + MARGIN_MM)
    window = corner[:, None, None] + GRID_MM * np.indices(tuple((-2 * corner / GRID_MM).astype(int) + 1))
    padded = np.pad(mask, ((0, 0), (1, 1), (1, 1)))  # so that an outline closes at the edge of the scan
    maps = [
        ndimage.map_coordinates(
            outline_distance_mm(padded[index], spacing[1:]),
            1 + (window + centre[:, None, None]) / spacing[1:, None, None],
            order=1,
            cval=-MARGIN_MM,
        )
        for index, centre in zip(shown, centres, strict=True)
    ]
    places = shown * spacing[0]
    across = np.arange(places[0] - spacing[0] - MARGIN_MM, places[-1] + spacing[0] + MARGIN_MM, GRID_MM)
    within = across.clip(places[0], places[-1])
    field = PchipInterpolator(places, np.array(maps))(within)
    field -= (field.max(axis=(1, 2)) * ((across - within) / (END_SLICES * spacing[0])) ** 4)[:, None, None]
    field = ndimage.gaussian_filter(field.clip(min=-MARGIN_MM), np.divide(SMOOTHING_MM, GRID_MM), mode="nearest")
    level = np.quantile(field, 1 - mask.sum() * spacing.prod() / (field.size * GRID_MM**3))

    straight = largest_piece(zero_level(field - level, np.array([across[0], *corner]), GRID_MM))
    points = straight.points_mm.copy()
    points[:, 1:] += CubicSpline(places, centres, bc_type="natural")(points[:, 0])
    triangles = straight.triangles if np.linalg.det(labels.steps_mm) > 0 else straight.triangles[:, ::-1]
    surface = Surface(labels.to_lps(points / spacing), triangles)

    volume_mm3 = enclosed_volume(surface)
    lost = 1 - volume_mm3 / (given.sum() * spacing.prod())
    if lost > MAX_LOST_SHARE:
        raise AnatomyError(
            f"the disc's mask is in pieces, and {lost:.0%} of it lies apart from the largest. "
            "Label one disc, on every slice that shows it."
        )
    flags = []
    if lost > FLAGGED_LOST_SHARE:
        flags.append(f"{lost:.0%} of the disc's mask lay apart from the rest, and was dropped.")
    if mask.sum() > mask[1:-1, 1:-1, 1:-1].sum():
        flags.append("The disc reaches the edge of the scan, so part of it may be missing.")
    return DiscSurface(surface, volume_mm3, len(shown), tuple(flags))


def _check(mask: Mask, slices: int, spacing_mm: Floats, settings: MriJointSettings) -> None:
    if spacing_mm[0] > settings.max_slice_mm + 1e-3:
        raise AnatomyError(
            f"its slices are {spacing_mm[0]:.1f} mm apart, and a disc's shape needs {settings.max_slice_mm:g} mm or "
            "less. Use a finer series, or leave this joint generic."
        )
    if slices < LEAST_SLICES:
        raise AnatomyError(
            f"the disc (label {DISC}) shows on {slices} neighbouring slices, and its shape needs {LEAST_SLICES}. "
            "Label it on every slice that shows it."
        )
    if (extent := (np.ptp(np.argwhere(mask), axis=0) * spacing_mm).max()) > MAX_EXTENT_MM:
        raise AnatomyError(f"label {DISC} is {extent:.0f} mm across, which is no disc. Check the labels and the unit.")
