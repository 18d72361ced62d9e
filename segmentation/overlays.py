"""A picture of a mask on its scan, for checking by eye."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw
from scipy.ndimage import binary_erosion

from tmjlab.files import atomic_path

FILLS = np.array([[0, 0, 0], [255, 221, 0], [86, 180, 233], [0, 158, 115]])  # by label: disc, condyle, temporal bone
TRUTH = (230, 30, 30)
OPACITY = 0.4
TILE_PX = 256
TILES_ACROSS, MOST_TILES = 4, 12
LEAST_WINDOW_PX = 128
CAPTION_PX = 18


def write_overlay(
    path: Path, image: NDArray[Any], labels: NDArray[Any], truth: NDArray[Any] | None = None, caption: str = ""
) -> None:
    """The slices that have a label, around those labels. The disc is yellow, and `truth` is outlined in red.

    All three arrays are [slice, row, column], on one grid.
    """
    truth = np.zeros(image.shape, bool) if truth is None else truth > 0
    marked = (labels > 0) | truth
    if not marked.any():
        marked[:] = True
    slices = np.flatnonzero(marked.any((1, 2)))
    shown = slices[np.linspace(0, len(slices) - 1, min(len(slices), MOST_TILES)).round().astype(int)]
    window = _around(marked.any((0, 2))), _around(marked.any((0, 1)))
    low, high = np.percentile(image[:, *window], [0.5, 99.5])
    zoom = TILE_PX / max(image[0][window].shape)
    height, width = (max(1, round(zoom * size)) for size in image[0][window].shape)

    def enlarged(values: NDArray[Any], how: Image.Resampling = Image.Resampling.NEAREST) -> NDArray[Any]:
        return np.asarray(Image.fromarray(values[window].astype(np.float32)).resize((width, height), how))

    across = min(len(shown), TILES_ACROSS)
    size = max(across * width, 6 * len(caption)), -(-len(shown) // across) * height + CAPTION_PX * bool(caption)
    sheet = Image.new("RGB", size)
    pen = ImageDraw.Draw(sheet)
    for place, number in enumerate(shown):
        grey = 255 * ((enlarged(image[number], Image.Resampling.BILINEAR) - low) / (high - low or 1)).clip(0, 1)
        classes, true = enlarged(labels[number]).astype(int).clip(0, len(FILLS) - 1), enlarged(truth[number]) > 0
        colours = grey[..., None] + OPACITY * (classes > 0)[..., None] * (FILLS[classes] - grey[..., None])
        colours[true & ~binary_erosion(true)] = TRUTH
        left, top = place % across * width, place // across * height
        sheet.paste(Image.fromarray(colours.astype(np.uint8)), (left, top))
        pen.text((left + 4, top + 2), str(number + 1), "white", stroke_width=1, stroke_fill="black")
    pen.text((4, sheet.height - CAPTION_PX + 3), caption, "white")
    with atomic_path(path) as partial:
        sheet.save(partial, compress_level=3)


def _around(marked: NDArray[np.bool_]) -> slice:
    first, last = np.flatnonzero(marked)[[0, -1]]
    size = min(len(marked), max(LEAST_WINDOW_PX, int(1.5 * (last - first + 1))))
    start = int(np.clip((first + last + 1 - size) // 2, 0, len(marked) - size))
    return slice(start, start + size)
