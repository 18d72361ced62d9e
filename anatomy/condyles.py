"""The condyle's fine surface, and the shape of its head."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from anatomy import meshes
from anatomy.cloud import FORWARD, UP
from anatomy.model import Floats, Surface
from anatomy.refusals import COVER_BOTH_JOINTS
from anatomy.settings import AnatomySettings
from anatomy.voxels import occupancy
from tmjlab.errors import AnatomyError

HALF_BOX_MM = (20.0, 24.0)  # round the top of the head, in x and y
FILTER_BORDER_MM = 6.0


def smooth_condyle(jaw: Surface, top_mm: Floats, notch_mm: Floats, settings: AnatomySettings) -> Surface:
    """The bone behind the notch, from the top of the head to well down the neck.

    A Gaussian blur moves the surface inward by σ² times its mean curvature. Blurs of σ and √2 σ are combined with the
    weights that cancel this, and still remove terraces and facets.
    """
    spacing = settings.condyle_spacing_mm
    depth = settings.condyle_length_mm + FILTER_BORDER_MM
    origin = top_mm - (*HALF_BOX_MM, depth)
    nx, ny, nz = (int(size / spacing) + 1 for size in (*np.multiply(HALF_BOX_MM, 2), depth + FILTER_BORDER_MM))
    fine = occupancy(jaw, origin_mm=origin - spacing / 4, spacing_mm=spacing / 2, shape=(2 * nx, 2 * ny, 2 * nz))
    counts = fine.view(np.uint8)
    counts = counts[::2] + counts[1::2]
    counts = counts[:, ::2] + counts[:, 1::2]
    share = (counts[..., ::2] + counts[..., 1::2]) / np.float32(8)

    sigma = settings.condyle_smoothing_mm / spacing
    blurred = _blurred(share, sigma)
    restored = (2 + math.sqrt(2)) * blurred - (1 + math.sqrt(2)) * _blurred(blurred, sigma)
    return meshes.largest_piece(meshes.clip(meshes.zero_level(restored - 0.5, origin, spacing), notch_mm, -FORWARD))


def _blurred(volume: Floats, sigma: float) -> Floats:
    """`ndimage.gaussian_filter`, as three matrix products, which are several times quicker on so small a box."""
    x, y, z = (
        ndimage.gaussian_filter1d(np.eye(size, dtype=np.float32), sigma, axis=0, mode="nearest")
        for size in volume.shape
    )
    return y @ (x @ volume.reshape(len(x), -1)).reshape(volume.shape) @ z.T


def above(condyle: Surface, height_mm: float) -> Surface:
    part = meshes.largest_piece(meshes.clip(condyle, height_mm * UP, UP))
    if not len(part.triangles):
        raise AnatomyError(f"found no condyle at the top of the ramus. {COVER_BOTH_JOINTS}")
    return part


@dataclass(frozen=True)
class HeadShape:
    cut_z_mm: float
    area_mm2: float
    volume_mm3: float
    depth_mm: float
    flatness: float


def head_shape(condyle: Surface, top_mm: Floats, poles_mm: Floats, settings: AnatomySettings) -> HeadShape:
    """Measure the head: the part of the condyle above a horizontal cut.

    The height of a pole is ill defined on a round head, and that of the top depends on one slice. So the cut hangs from
    the median height of the roof, which is the surface seen from above, by a share of the head's own width.
    """
    width_mm = float(np.linalg.norm(poles_mm[0] - poles_mm[1]))
    heights, plan_areas = _roof(above(condyle, top_mm[2] - settings.roof_depth_share * width_mm))
    order = np.argsort(heights)
    median = np.interp(0.5, np.cumsum(plan_areas[order]) / plan_areas.sum(), heights[order])
    cut_z = float(median - settings.head_cut_share * width_mm)

    head = above(condyle, cut_z)
    heights, plan_areas = _roof(head)
    relief = np.sqrt(np.cov(heights, aweights=plan_areas, ddof=0))
    return HeadShape(
        cut_z_mm=cut_z,
        area_mm2=float(meshes.triangle_areas(head).sum()),
        volume_mm3=float(meshes.area_vectors(head)[:, 2] @ (heights - cut_z)),
        depth_mm=float(_depth(head, poles_mm)),
        # Scaled so that half an ellipsoid scores its mean diameter ÷ its height.
        flatness=float(np.sqrt(plan_areas.sum() * 4 / np.pi) / (relief * np.sqrt(18))),
    )


def _roof(head: Surface) -> tuple[Floats, Floats]:
    """Each triangle's height, and its area as seen from above."""
    return meshes.triangle_centres(head)[:, 2], np.maximum(meshes.area_vectors(head)[:, 2], 0)


def _depth(head: Surface, poles_mm: Floats) -> float:
    """Front to back, no lower than the poles: below them the crest that runs to the notch would count."""
    across = meshes.unit(np.cross(poles_mm[0] - poles_mm[1], UP))
    high = head.points_mm[:, 2] >= min(poles_mm[:, 2].mean(), head.points_mm[:, 2].max() - 2)
    return np.ptp(head.points_mm[high] @ across)
