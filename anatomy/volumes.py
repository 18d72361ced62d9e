"""Reading and writing image volumes: NIfTI, NRRD and DICOM."""

from pathlib import Path
from typing import Any

import numpy as np
import SimpleITK as sitk  # noqa: N813
from numpy.typing import NDArray

from anatomy import dicom
from anatomy.grid import Volume
from anatomy.image_files import lacks_orientation, read_image, segment_names
from tmjlab.errors import InputError
from tmjlab.files import atomic_path

__all__ = [
    *("SUFFIXES", "Volume", "is_volume_file", "read_segments"),
    *("read_stacks", "read_volume", "volume_name", "write_volume"),
]

SUFFIXES = (".nii.gz", ".nii", ".seg.nrrd", ".nrrd", ".mha")
STACKS_LISTED = 6


def is_volume_file(path: Path) -> bool:
    return path.name.casefold().endswith(SUFFIXES) and not path.name.startswith(".")


def volume_name(path: Path) -> str:
    """The name without its format's suffix. A DICOM folder keeps its whole name."""
    suffix = next((each for each in (*SUFFIXES, ".dcm") if path.name.casefold().endswith(each)), "")
    return path.name[: len(path.name) - len(suffix)]


def read_stacks(path: Path) -> list[Volume]:
    """Every evenly spaced stack of a file or a DICOM folder, in the order in which they were taken."""
    return [_read_file(path)] if _is_one_file(path) else [dicom.read_stack(each) for each in dicom.find_stacks(path)]


def read_volume(path: Path) -> Volume:
    """The one stack of a file or a DICOM folder. Several are refused before any pixel is read."""
    if _is_one_file(path):
        return _read_file(path)
    stacks = dicom.find_stacks(path)
    if len(stacks) > 1:
        listed = "; ".join(f"series {each[0].order[0]}, {len(each)} slices" for each in stacks[:STACKS_LISTED])
        raise InputError(
            f"{path.name}: holds {len(stacks)} stacks of slices ({listed}), and one is needed. "
            "Put its files in a folder of their own, or save it as NRRD from 3D Slicer."
        )
    return dicom.read_stack(stacks[0])


def read_segments(path: Path) -> list[tuple[str, Volume]]:
    """The name and the mask of each segment in a 3D Slicer segmentation. Any other file has none."""
    if path.suffix.casefold() != ".nrrd":
        return []
    image = read_image(path, least_slices=1)
    layers, names = sitk.GetArrayViewFromImage(image).reshape(*image.GetSize()[::-1], -1), segment_names(image)
    return [
        (name, _placed(layers[..., int(layer)] == int(value), path, image))
        for (layer, value), name in names.items()
        if value.isdecimal() and layer.isdecimal() and int(layer) < layers.shape[3]
    ]


def write_volume(volume: Volume, path: Path) -> None:
    """The suffix sets the format."""
    voxels = volume.voxels.astype(np.uint8) if volume.voxels.dtype == bool else volume.voxels
    image = sitk.GetImageFromArray(voxels, isVector=False)
    image.SetOrigin(volume.origin_mm.tolist())
    image.SetSpacing(volume.spacing_mm[::-1].tolist())
    image.SetDirection((volume.steps_mm / volume.spacing_mm[:, None])[::-1].T.ravel().tolist())
    with atomic_path(path) as partial:
        # ITK knows its suffixes in lower case only.
        written = partial.with_name(partial.name.casefold())
        sitk.WriteImage(image, str(written), useCompression=True, compressionLevel=1)
        written.replace(partial)


def _is_one_file(path: Path) -> bool:
    if not path.exists():
        raise InputError(f"{path}: not found. Give a NIfTI or NRRD file, or a folder of DICOM files.")
    return path.is_file() and is_volume_file(path)


def _read_file(path: Path) -> Volume:
    image = read_image(path, least_slices=1)
    if image.GetNumberOfComponentsPerPixel() > 1:
        raise InputError(
            f"{path.name}: holds {image.GetNumberOfComponentsPerPixel()} values a voxel (colours, or overlapping "
            "segments). Export it with one value a voxel, as a grey-value scan or a label map."
        )
    voxels = sitk.GetArrayFromImage(image)
    if voxels.dtype.kind == "f" and not np.isfinite(voxels).all():
        raise InputError(f"{path.name}: some voxels are not finite numbers. Fill them, and export it again.")
    return _placed(voxels, path, image)


def _placed(voxels: NDArray[Any], path: Path, image: sitk.Image) -> Volume:
    steps = (np.reshape(image.GetDirection(), (3, 3)) * image.GetSpacing()).T[::-1]
    return Volume(voxels, np.array(image.GetOrigin()), steps, not lacks_orientation(path, image))
