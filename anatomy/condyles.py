"""The condyle's fine surface, and the shape of its head."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from anatomy import meshes
from anatomy.cloud import FORWARD, UP
from anatomy.model import Floats, Surface
from anatomy.settings import AnatomySettings
from anatomy.voxels import occupancy

HALF_BOX_MM = (20.0, 24.0)  # round the top of the head, in x and y
FILTER_BORDER_MM = 6.0


def smooth_condyle(jaw: Surface, top_mm: Floats, notch_mm: Floats, settings: AnatomySettings) -> Surface:
    """The bone behind the notch, from the top of the head to well down the neck.

    A Gaussian blur shrinks whatever is convex. Adding back the blur of what it removed cancels that to first order in
    curvature (Tukey's twicing), and still removes terraces and facets.
    """
    spacing = settings.condyle_spacing_mm
    depth = settings.condyle_length_mm + FILTER_BORDER_MM
    origin = top_mm - (*HALF_BOX_MM, depth)
    nx, ny, nz = (int(size / spacing) + 1 for size in (*np.multiply(HALF_BOX_MM, 2), depth + FILTER_BORDER_MM))
    fine = occupancy(jaw, origin_mm=origin - spacing / 4, spacing_mm=spacing / 2, shape=(2 * nx, 2 * ny, 2 * nz))
    share = sum(fine[i::2, j::2, k::2].astype(np.float32) for i, j, k in np.ndindex(2, 2, 2)) / 8

    sigma = settings.condyle_smoothing_mm / spacing
    blurred = ndimage.gaussian_filter(share, sigma, mode="nearest")
    restored = 2 * blurred - ndimage.gaussian_filter(blurred, sigma, mode="nearest")
    return meshes.largest_piece(meshes.clip(meshes.zero_level(restored - 0.5, origin, spacing), notch_mm, -FORWARD))


def above(condyle: Surface, top_mm: Floats, depth_mm: float) -> Surface:
    return meshes.largest_piece(meshes.clip(condyle, top_mm - depth_mm * UP, UP))


@dataclass(frozen=True)
class HeadShape:
    area_mm2: float
    volume_mm3: float
    depth_mm: float
    flatness: float


def head_shape(condyle: Surface, top_mm: Floats, poles_mm: Floats, height_mm: float) -> HeadShape:
    """Measure the head: the part of the condyle less than `height_mm` below its top."""
    head = above(condyle, top_mm, height_mm)
    vectors = meshes.area_vectors(head)
    heights = meshes.triangle_centres(head)[:, 2] - (top_mm[2] - height_mm)
    across = meshes.unit(np.cross(poles_mm[0] - poles_mm[1], UP))
    return HeadShape(
        area_mm2=float(np.linalg.norm(vectors, axis=1).sum()),
        volume_mm3=float(vectors[:, 2] @ heights),
        depth_mm=float(np.ptp(head.points_mm @ across)),
        flatness=_flatness(np.maximum(vectors[:, 2], 0), heights),
    )


def _flatness(plan_areas: Floats, heights: Floats) -> float:
    order = np.argsort(-heights)
    covered = np.cumsum(plan_areas[order])
    dome_area = 0.75 * covered[-1]
    rim = np.interp(dome_area, covered, heights[order])
    dome_height = 2 * (plan_areas @ np.maximum(heights - rim, 0)) / dome_area
    return float(2 * np.sqrt(dome_area / np.pi) / dome_height)
