"""Finding and reading the files of scans and of their labels."""

from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from anatomy.volumes import Volume, is_volume_file, read_segments, read_stacks, read_volume
from segmentation.cases import case_name, without_channel
from segmentation.crops import is_picture_file, read_painted, read_picture
from segmentation.label_names import NUMBERED, LabelNames, label_names_near, meaning_of
from segmentation.settings import CLASSES
from tmjlab.errors import InputError, listing

LAYOUTS = (("images", "labels"), ("imagesTr", "labelsTr"))


def find_layout(folder: Path) -> tuple[Path, Path]:
    for images, labels in LAYOUTS:
        if (folder / images).is_dir():
            return folder / images, folder / labels
    raise InputError(
        f"{folder}: holds neither images/ nor imagesTr/. Give the folder that holds images/ and labels/, "
        "with the same name for a scan in both."
    )


def is_series(path: Path) -> bool:
    """Whether it is read as DICOM, which may hold several stacks."""
    return not (is_volume_file(path) or is_picture_file(path))


def list_scans(folder: Path) -> list[Path]:
    """Its volumes, pictures and DICOM files, and its folders, which are taken for DICOM series."""
    visible = (path for path in folder.iterdir() if not path.name.startswith((".", "__MACOSX")))
    return sorted(path for path in visible if path.is_dir() or not is_series(path) or path.suffix.casefold() == ".dcm")


def masks_in(path: Path) -> dict[str, Path]:
    """The label files of a folder, or the one file, by case."""
    files = [each for each in list_scans(path) if each.is_file()] if path.is_dir() else [path] * path.is_file()
    if not files:
        raise InputError(f"{path}: not found, or holds no masks. Give NIfTI, NRRD, PNG or JPEG files, or their folder.")
    names = [without_channel(case_name(each)) for each in files]
    if repeats := [f"{n} masks are called {name}. Keep one." for name, n in Counter(names).items() if n > 1]:
        raise InputError(f"{path}: {listing(repeats)}")
    return dict(zip(names, files, strict=True))


def read_scans(path: Path) -> list[Volume]:
    """The one picture or volume of a file, or each stack of a DICOM series."""
    return [read_picture(path)] if is_picture_file(path) else read_stacks(path)


def with_segment_names(names: LabelNames, files: Iterable[Path]) -> LabelNames:
    """`names` if they name the joint, or else those of the segments in any of the files that 3D Slicer saved."""
    found: set[str] = set()
    for path in () if names.meanings else files:
        with suppress(InputError):  # it is reported when its labels are read
            found |= {name for name, _ in read_segments(path)}
    if not (kinds := set(filter(None, map(meaning_of, found)))):
        return names
    joint = {number: kind for number, kind in NUMBERED.names.items() if kind in {"disc", *kinds}}
    others = sorted(name for name in found if not meaning_of(name))
    return replace(names, names=joint | dict(enumerate(others, start=len(NUMBERED.names) + 1)))


def read_labels(path: Path, names: LabelNames) -> Volume:
    """In the numbering of `names`. Slicer numbers a file's segments as they were drawn, so those go by name."""
    if is_picture_file(path):
        return read_painted(path)
    segments = read_segments(path) if names.meanings else []
    kinds = {meaning_of(name) for name, _ in segments}
    if not any(kinds):
        return read_volume(path)
    if None in kinds and "disc" not in kinds:
        raise InputError(f"{path.name}: none of its segments is called the disc. Rename that one in 3D Slicer.")
    voxels = np.zeros(segments[0][1].voxels.shape, np.int32)
    for name, mask in sorted(segments, key=lambda each: meaning_of(each[0]) == "disc"):  # where they overlap, the disc
        if number := names.number_of(name):
            voxels[mask.voxels] = number
    return segments[0][1].with_voxels(voxels)


def read_joint_labels(path: Path) -> Volume:
    """With 1 for the disc, 2 for the condyle and 3 for the temporal bone. A lone label with no name is the disc."""
    names = with_segment_names(label_names_near(path), [path])
    labels = read_labels(path, names)
    if not names.meanings and len(marked := names.marked(labels.voxels)) > 1:
        if max(marked) > len(CLASSES):
            raise InputError(f"it has the labels {sorted(marked)}. Number them 1 to 3, or name them in a dataset.json.")
        names = NUMBERED
    return labels.with_voxels(names.renumber(labels.voxels, CLASSES))


def labelled_stack(image: Path, stacks: Sequence[Volume], case: str, labels: Volume) -> tuple[Volume, Volume]:
    """That one of the image's stacks which the labels were drawn on, and the labels in its order of axes."""
    fitting = {str(n): (stack, laid) for n, stack in enumerate(stacks, 1) if (laid := labels.on_grid_of(stack))}
    if not fitting:
        sizes = ["×".join(map(str, each.voxels.shape[::-1])) for each in (labels, stacks[0])]
        raise InputError(
            f"its labels ({sizes[0]} voxels) are not on the grid of its image ({sizes[1]}): their size, spacing, "
            "origin or direction differs. Export them with the image as the reference volume, and uncropped"
        )
    number = case.removeprefix(f"{case_name(image)}_") if len(fitting) > 1 else next(iter(fitting))
    if number not in fitting:
        raise InputError(
            f"its labels fit the stacks {' and '.join(fitting)} of {image.name}, in the order of their taking. "
            f"Say which by the name, such as {case_name(image)}_{next(iter(fitting))}"
        )
    return fitting[number]
