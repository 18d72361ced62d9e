"""How well one mask matches another. Masks are indexed [slice, row, column]."""

from dataclasses import astuple, dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage
from scipy.spatial import KDTree
from skimage.morphology import skeletonize

from anatomy.model import Floats, Mask
from segmentation.joint_settings import ScoreSettings

DEFAULTS = ScoreSettings()


@dataclass(frozen=True)
class Scores:
    dice: float
    cldice: float
    iou: float
    hd95_mm: float
    assd_mm: float


@dataclass(frozen=True)
class ImageCounts:
    true_positive: int
    false_positive: int
    false_negative: int


def score_masks(predicted: Mask, true: Mask, spacing_mm: ArrayLike) -> Scores:
    """An empty prediction gets the worst scores that the grid allows: no overlap, and its diagonal as the distance.

    Without a true disc there is nothing to score, and every value is NaN.
    """
    spacing = np.asarray(spacing_mm, float) * (len(true) > 1, 1, 1)
    if not true.any():
        return Scores(*[np.nan] * 5)
    if not predicted.any():
        diagonal = float(np.linalg.norm(spacing * true.shape))
        return Scores(0.0, 0.0, 0.0, diagonal, diagonal)
    box = ndimage.find_objects((predicted | true).view(np.uint8))[0]
    edges = [_edge_mm(each[box], spacing, flat=len(true) == 1) for each in (predicted, true)]
    predicted, true = predicted[box], true[box]
    distances = [KDTree(target).query(source)[0] for source, target in (edges, edges[::-1])]
    iou = _iou(predicted, true)
    # A disc is a sheet in space and a line in a slice, so its centre lines (Shit et al. 2021) are found in the slices.
    precision, sensitivity = true[_centre_lines(predicted)].mean(), predicted[_centre_lines(true)].mean()
    return Scores(
        dice=2 * iou / (1 + iou),
        cldice=float(2 * precision * sensitivity / (precision + sensitivity or 1)),
        iou=iou,
        hd95_mm=float(max(np.percentile(each, 95) for each in distances)),
        assd_mm=float(np.concatenate(distances).mean()),
    )


def score_labelled_slices(predicted: Mask, true: Mask, spacing_mm: ArrayLike) -> Scores:
    """The mean of the scores of the slices that have a true disc, each taken as a picture."""
    labelled = np.flatnonzero(true.any(axis=(1, 2))) if true.any() else [0]
    each = [astuple(score_masks(predicted[index, None], true[index, None], spacing_mm)) for index in labelled]
    return Scores(*np.mean(each, axis=0).tolist())


def count_image(predicted: Mask, true: Mask, settings: ScoreSettings = DEFAULTS) -> ImageCounts:
    """The counts of Nozawa et al. 2022, in the one slice that lies nearest the middle of the true disc."""
    areas = true.sum(axis=(1, 2))
    shown = np.flatnonzero(areas)
    index = shown[np.abs(shown - areas @ np.arange(len(true)) / areas.sum()).argmin()] if len(shown) else len(true) // 2
    predicted, true = predicted[index], true[index]
    strays = np.bincount(ndimage.label(predicted & ~true, np.ones((3, 3)))[0].ravel())[1:]
    found = bool(true.any()) and _iou(predicted, true) >= settings.true_positive_iou
    return ImageCounts(int(found), int((strays > settings.false_positive_pixels).sum()), int(true.any() and not found))


def _iou(predicted: Mask, true: Mask) -> float:
    return float((predicted & true).sum() / (predicted | true).sum())


def _edge_mm(mask: Mask, spacing_mm: Floats, flat: bool) -> Floats:
    neighbours = ndimage.generate_binary_structure(3, 1)
    return np.asarray(
        np.argwhere(mask & ~ndimage.binary_erosion(mask, neighbours[1:2] if flat else neighbours)) * spacing_mm
    )


def _centre_lines(mask: Mask) -> Mask:
    return np.array([skeletonize(each) for each in mask])
