"""Steps that position, surface and registration share. Masks are indexed [slice, row, column]."""

import numpy as np
from scipy import ndimage

from anatomy.grid import Volume
from anatomy.model import Floats, Mask, Side
from segmentation.joint_settings import DISC

BRIDGED_MM = 1.0  # pieces within twice this of each other in a slice are one structure
BOTH_JOINTS_MM = 70.0  # a disc label that is wider than this is both discs
OFF_MIDLINE_MM = (25.0, 90.0)  # where a joint lies, in a scanner


def single_joints(labels: Volume) -> list[Volume]:
    """Sagittal labels as they are or, if they hold both discs, once with each side's alone."""
    shown = np.flatnonzero((labels.voxels == DISC).any(axis=(1, 2)))
    if not len(shown) or np.ptp(shown) * labels.spacing_mm[0] < BOTH_JOINTS_MM:
        return [labels]
    left = np.arange(len(labels.voxels))[:, None, None] > (shown[0] + shown[-1]) / 2
    return [labels.with_voxels(labels.voxels * half) for half in (left, ~left)]


def label_points_mm(labels: Volume, label: int) -> Floats:
    """The centres of the voxels of a structure's main piece, in LPS."""
    return labels.to_lps(np.argwhere(main_piece(labels.voxels == label, labels.spacing_mm)))


def side_in_scanner(point_mm: Floats) -> Side | None:
    """A head lies near the scanner's midline, so the sign of x tells the side unless the origin has been lost."""
    if not OFF_MIDLINE_MM[0] < abs(point_mm[0]) < OFF_MIDLINE_MM[1]:
        return None
    return "left" if point_mm[0] > 0 else "right"


def main_piece(mask: Mask, spacing_mm: Floats) -> Mask:
    """The largest structure, without strays. A disc that is broken at its thin zone stays whole."""
    if not mask.any():
        return mask
    box = ndimage.find_objects(mask.view(np.uint8))[0]
    window = (1, *(2 * np.round(BRIDGED_MM / spacing_mm[1:]).astype(int) + 1))
    pieces = ndimage.label(ndimage.maximum_filter(mask[box], window, mode="constant"))[0]
    main = np.zeros_like(mask)
    main[box] = mask[box] & (pieces == np.bincount(pieces[mask[box]]).argmax())
    return main


def outline_distance_mm(mask: Mask, pixel_mm: Floats) -> Floats:
    """The distance to a slice's outline, which runs midway between pixels, positive inside and lightly smoothed."""
    inside, outside = (ndimage.distance_transform_edt(each, sampling=pixel_mm) for each in (mask, ~mask))
    half = pixel_mm.min() / 2
    return np.asarray(ndimage.gaussian_filter(np.where(mask, inside - half, half - outside), 0.6))
