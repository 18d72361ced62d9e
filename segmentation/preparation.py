"""From a scan to the slices that a network sees: one plane, one pixel size and one scale of grey values."""

import hashlib
from collections.abc import Sequence

import numpy as np
import torch
from pydantic import BaseModel
from torch import Tensor
from torch.nn import functional

from anatomy.grid import Volume
from anatomy.model import Floats
from segmentation.backbones import padded_size
from segmentation.planes import Plane, is_picture, plane_of, upright
from segmentation.settings import SegmentationSettings
from tmjlab.errors import InputError

QUANTILES = np.linspace(0, 1, 257)
SMALL_SLICE_PX = 128
MOST_SLICE_PX = 2048
MOST_RESCALING = 8


class Preparation(BaseModel, frozen=True):
    """What training fixed, and every later scan must follow."""

    plane: Plane
    pixel_mm: float | None  # None for pictures, which have no scale
    stride_px: int
    canvas_px: tuple[int, int]  # the size of a training slice
    grey_quantiles: tuple[float, ...] | None = None


def fingerprint(scan: Volume) -> str:
    return hashlib.sha256(upright(scan).voxels.astype(np.float32)).hexdigest()[:16]


def standardised(scan: Volume, settings: SegmentationSettings) -> Floats:
    values = scan.voxels.astype(np.float32)
    clipped = values.clip(*np.percentile(values, [settings.clip_percentile, 100 - settings.clip_percentile]))
    if clipped.min() == clipped.max():
        raise InputError("it has one grey value throughout. Export the scan again")
    return np.asarray((clipped - clipped.mean()) / clipped.std())


def matched(values: Floats, quantiles: Sequence[float]) -> Floats:
    """Histogram matching. Equal values, such as a black border, go together to the middle of their range of ranks."""
    own, groups = np.unique(np.quantile(values, QUANTILES), return_inverse=True)
    return np.interp(values, own, np.bincount(groups, quantiles) / np.bincount(groups))


def plan(scans: Sequence[Volume], reference: Sequence[Volume], settings: SegmentationSettings) -> Preparation:
    """For upright `scans`. Grey values will be matched to those of `reference`, unless that is empty."""
    pixel_mm = None if is_picture(scans[0]) else float(np.median([scan.spacing_mm[1:] for scan in scans]))
    rows, columns = np.median([rescaled_size(scan, pixel_mm) for scan in scans], axis=0).astype(int).tolist()
    stride_px = settings.stride_px or (8 if min(rows, columns) <= SMALL_SLICE_PX else 16)
    quantiles = [np.quantile(standardised(scan, settings), QUANTILES) for scan in reference]
    return Preparation(
        plane=plane_of(scans[0]),
        pixel_mm=pixel_mm,
        stride_px=stride_px,
        canvas_px=(padded_size(rows, stride_px, settings.backbone), padded_size(columns, stride_px, settings.backbone)),
        grey_quantiles=np.mean(quantiles, axis=0).tolist() if quantiles else None,
    )


def rescaled_size(scan: Volume, pixel_mm: float | None) -> tuple[int, int]:
    factors = np.ones(2) if pixel_mm is None or is_picture(scan) else scan.spacing_mm[1:] / pixel_mm
    if max(factors.max(), 1 / factors.min()) > MOST_RESCALING:
        raise InputError(
            f"its pixels measure {scan.spacing_mm[1]:.3g} mm and the model's {pixel_mm:.3g} mm. "
            "Check the spacing in its header"
        )
    rows, columns = np.rint(scan.voxels.shape[1:] * factors).clip(1).astype(int).tolist()
    if max(rows, columns) > MOST_SLICE_PX:
        raise InputError(f"its slices need {max(rows, columns)} pixels, and the limit is {MOST_SLICE_PX}. Crop it")
    return rows, columns


def padded(slices: Tensor, preparation: Preparation, settings: SegmentationSettings, value: float = 0) -> Tensor:
    rows, columns = (padded_size(size, preparation.stride_px, settings.backbone) - size for size in slices.shape[2:])
    return functional.pad(slices, (0, columns, 0, rows), value=value)


def prepare(scan: Volume, preparation: Preparation, settings: SegmentationSettings) -> Tensor:
    """[slice, 1, row, column] from an upright scan, padded below and to the right."""
    size = rescaled_size(scan, preparation.pixel_mm)
    values = standardised(scan, settings)
    if preparation.grey_quantiles:
        values = matched(values, preparation.grey_quantiles)
    slices = torch.from_numpy(values).float()[:, None]
    if slices.shape[2:] != size:
        slices = functional.interpolate(slices, size, mode="bicubic", antialias=True)
    return padded(slices, preparation, settings)
