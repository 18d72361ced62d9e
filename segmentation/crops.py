"""Single slices as JPEG or PNG pictures, and tracings in red paint, as Nozawa et al. 2022 prepare them."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from anatomy.grid import SAGITTAL, Volume
from tmjlab.errors import InputError

PICTURE_SUFFIXES = (".jpg", ".jpeg", ".png", ".bmp", ".tif", ".tiff")
MOST_PICTURE_PX = 2048
LEAST_REDNESS = 60  # of 255. Photographed film has a tint, but no paint is this faint
MOST_LABEL_VALUES = 16
FLAT_SHARE = 0.9  # of a black and white JPEG's pixels are near black or near white


def is_picture_file(path: Path) -> bool:
    return path.suffix.casefold() in PICTURE_SUFFIXES and not path.name.startswith(".")


def read_picture(path: Path) -> Volume:
    """One grey slice, with no scale and no orientation."""
    picture = _open(path)
    if _redness(picture).max() >= LEAST_REDNESS:
        raise InputError(f"{path.name}: has red paint on it. Give the picture as it was before the disc was traced.")
    return _as_volume(np.asarray(picture.convert("F")))


def read_painted(path: Path) -> Volume:
    """The labels of a picture with the disc painted red, of a black and white one, or of a label map."""
    picture = _open(path)
    redness, is_label_palette = _redness(picture), picture.mode == "P" and picture.getcolors(MOST_LABEL_VALUES)
    if redness.max() >= LEAST_REDNESS and not is_label_palette:
        # JPEG blurs colour, so the paint's edge lies where the redness has fallen by half.
        return _as_volume((redness > np.median(redness[redness >= LEAST_REDNESS]) / 2).astype(np.uint8))
    values = np.asarray(picture if len(picture.getbands()) == 1 else picture.convert("L"))
    black = np.asarray(picture.convert("RGB")).max(axis=2) == 0
    if is_label_palette and black.any() and not (black & (values == 0)).any():  # an adaptive palette has any order
        values = np.where(values == 0, values[black][0], values) * ~black
    if path.suffix.casefold() not in (".jpg", ".jpeg") and len(np.unique(values)) <= MOST_LABEL_VALUES:
        return _as_volume(values.astype(np.int32))
    # Otherwise it is black and white, or the scan itself, on which no disc was found.
    black_and_white = np.mean((values < 16) | (values > 239)) > FLAT_SHARE
    return _as_volume(((values > 127) & black_and_white).astype(np.uint8))


def _open(path: Path) -> Image.Image:
    try:
        with Image.open(path) as picture:
            if max(picture.size) > MOST_PICTURE_PX:
                raise InputError(f"{path.name}: over the limit of {MOST_PICTURE_PX} pixels. Crop it to the joint.")
            if getattr(picture, "n_frames", 1) > 1 and picture.format == "TIFF":
                raise InputError(f"{path.name}: holds several pages. Save each slice apart, or the stack as NIfTI.")
            return ImageOps.exif_transpose(picture)
    except (OSError, SyntaxError, TypeError, ValueError, Image.DecompressionBombError) as error:
        raise InputError(f"{path.name}: not a readable picture. Save it again as JPEG or PNG.") from error


def _redness(picture: Image.Image) -> NDArray[np.float64]:
    red, green, blue, alpha = np.moveaxis(np.asarray(picture.convert("RGBA"), dtype=float), 2, 0)
    return np.asarray((red - np.maximum(green, blue)) * (alpha > 0))


def _as_volume(pixels: NDArray[np.generic]) -> Volume:
    return Volume(pixels[None].copy(), np.zeros(3), SAGITTAL, oriented=False)
