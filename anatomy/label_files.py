"""Reading a label map, and choosing a structure in it."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import SimpleITK as sitk  # noqa: N813

from anatomy.image_files import lacks_orientation, read_image, segment_names
from anatomy.model import Floats, Indices, Mask
from tmjlab.errors import InputError

MAX_LABELS = 200


@dataclass(frozen=True)
class Segment:
    number: int  # the value of its voxels
    name: str = ""
    layer: int = 0  # Slicer puts overlapping segments in separate layers

    def __str__(self) -> str:
        return f"{self.number} ({self.name})" if self.name else str(self.number)


@dataclass(frozen=True, eq=False)
class Structure:
    mask: Mask  # [i, j, k]
    origin: Floats  # LPS
    steps: Floats  # column n is one step along index n
    cropped: bool  # the grid was trimmed to its labels, so its faces are not the edge of the scan
    assumptions: tuple[str, ...]


def read_structure(path: Path, label: str | None, usual_name: re.Pattern[str] | None) -> Structure:
    """`label` is a name or a number, or several joined by +. Without it, a segment with the usual name is taken."""
    image = read_image(path)
    voxels = sitk.GetArrayViewFromImage(image).reshape(*image.GetSize()[::-1], -1)  # [k, j, i, layer]
    background = voxels.min()
    first, last = _labelled_box(path, voxels, background)
    cropped = not first.any() and (last + 1 == image.GetSize()).all()
    # With a clear voxel round them, the labels touch the box only where they touch the edge of the scan.
    first = np.maximum(first - 1, 0)
    layers = voxels.T[:, *map(slice, first, last + 2)]  # [layer, i, j, k]
    segments = _segments(path, image, layers, background)
    notes = []
    if label is not None:
        whole = _matching(segments, label)
        chosen = [_only(path, segments, part) for part in ([label] if whole else label.split("+"))]
    elif len(segments) == 1:
        chosen = segments
    else:
        chosen = [each for each in segments if usual_name and usual_name.fullmatch(each.name.strip())]
        if len(chosen) != 1:
            raise InputError(
                f"{path.name}: holds several labels: {', '.join(map(str, segments))}. "
                "Choose one as the label, by name or number, or join several with +."
            )
        notes.append(f"Of {len(segments)} labels, {chosen[0]} was chosen by its name.")
    if lacks_orientation(path, image):
        notes.append("The file does not say how its axes lie in the patient, so left and right are unconfirmed.")

    mask = layers[chosen[0].layer] == chosen[0].number
    for segment in chosen[1:]:
        mask |= layers[segment.layer] == segment.number
    steps = np.reshape(image.GetDirection(), (3, 3)) * image.GetSpacing()
    return Structure(mask, image.GetOrigin() + steps @ first, steps, bool(cropped), tuple(notes))


def _labelled_box(path: Path, voxels: Indices, background: float) -> tuple[Indices, Indices]:
    """The first and last (i, j, k) that hold a label. Most of a scan is empty, and is not looked at again."""
    k = np.flatnonzero(voxels.reshape(len(voxels), -1).max(axis=1) != background)
    if not len(k):
        raise InputError(f"{path.name}: the label map is empty. Segment the structure and export it again.")
    j, i, _ = np.nonzero(voxels[k[0] : k[-1] + 1].max(axis=0) != background)
    return np.array([i.min(), j.min(), k[0]]), np.array([i.max(), j.max(), k[-1]])


def _segments(path: Path, image: sitk.Image, layers: Indices, background: float) -> list[Segment]:
    """Every label that has voxels, with its name where Slicer wrote one."""
    names = segment_names(image)
    return [
        Segment(number, names.get((str(layer), str(number)), ""), layer)
        for layer, volume in enumerate(layers)
        for number in _label_values(path, volume.T, background)
    ]


def _label_values(path: Path, volume: Indices, background: float) -> list[int]:
    values: set[float] = set()
    labelled = changes = 0
    for plane in volume:  # plane by plane, so that a grey-value scan is refused at once
        if len(inside := plane[plane != background]):
            steps = inside[1:] != inside[:-1]
            values.update(np.unique(inside[np.append(True, steps)]).tolist())
            labelled, changes = labelled + len(inside), changes + int(steps.sum())
        if len(values) > MAX_LABELS:
            break
    speckled = len(values) > 8 and changes > labelled / 3
    if len(values) > MAX_LABELS or speckled or not all(float(value).is_integer() for value in values):
        raise InputError(
            f"{path.name}: a grey-value scan or probability map, not a label map. "
            "Segment it first, for example in 3D Slicer, and export the segmentation."
        )
    return sorted(map(int, values))


def _matching(segments: list[Segment], wanted: str) -> list[Segment]:
    key = wanted.strip().casefold()
    by_name = [each for each in segments if each.name and each.name.strip().casefold() == key]
    return by_name or [each for each in segments if str(each.number) == key]


def _only(path: Path, segments: list[Segment], wanted: str) -> Segment:
    found = _matching(segments, wanted)
    if len(found) != 1:
        raise InputError(
            f"{path.name}: {len(found) or 'no'} labels match {wanted.strip()!r}. "
            f"Choose by a name or number that is unique among {', '.join(map(str, segments))}."
        )
    return found[0]
