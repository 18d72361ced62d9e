"""Opening a NIfTI, NRRD or MHA file, within limits of size."""

import gzip
import math
import re
import zlib
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import SimpleITK as sitk  # noqa: N813

from anatomy.model import MAX_COORDINATE
from tmjlab.errors import InputError

MAX_VOXELS = 2**30
MAX_IMAGE_BYTES = 2**31
HEADER_BYTES = 2**16
LEAST_SPACING_MM = 1e-6
SFORM_TOLERANCE = 0.01  # 0.6° of shear, or 0.5% of scale
# ITK's messages may quote the header, so none is passed on. One that quotes bytes fails to decode.
ITK_ERRORS = (RuntimeError, UnicodeDecodeError)


def read_image(path: Path, least_slices: int = 2) -> sitk.Image:
    reader = sitk.ImageFileReader()
    reader.SetFileName(str(path))
    try:
        _check_dimensions(path)
        reader.ReadImageInformation()
        size = reader.GetSize()
        if len(size) < 3 or min(size[:3]) < least_slices or max(size[3:], default=1) > 1:
            raise InputError(f"{path.name}: not one 3D volume (its size is {size}). Export one 3D volume a file.")
        _check_geometry(path, reader)
        components = reader.GetNumberOfComponents()
        check_size(path, size, components, sitk.Image([1, 1], reader.GetPixelID()).GetSizeOfPixelComponent())
        # The NIfTI library fills what is missing with zeros, and says nothing.
        if reader.HasMetaDataKey("vox_offset"):
            stored = math.prod(size) * components * int(reader.GetMetaData("bitpix")) // 8
            with gzip.open(path) if path.suffix.casefold() == ".gz" else path.open("rb") as file:
                file.seek(int(float(reader.GetMetaData("vox_offset"))) + stored - 1)
                if not file.read(1):
                    raise EOFError
        image = reader.Execute()
    except (*ITK_ERRORS, EOFError, OSError, zlib.error):
        raise InputError(
            f"{path.name}: truncated or damaged, or its axes are not at right angles. Export or copy it again."
        ) from None
    if image.GetDimension() > 3:
        image = image[(slice(None),) * 3 + (0,) * (image.GetDimension() - 3)]
    return image


def _check_dimensions(path: Path) -> None:
    """ITK's reader of MHA files trusts their number of dimensions, and an absurd one hangs or crashes it."""
    if path.suffix.casefold() == ".mha":
        with path.open("rb") as file:
            stated = re.findall(rb"NDims\s*[=:]\s*(\S+)", file.read(HEADER_BYTES))
        if not all(len(each) == 1 and each.isdigit() for each in stated):
            raise InputError(f"{path.name}: its number of dimensions (NDims) is damaged. Export it again.")


def _check_geometry(path: Path, header: sitk.ImageFileReader) -> None:
    geometry = np.abs([*header.GetOrigin(), *header.GetSpacing(), *header.GetDirection()])
    if not (geometry < MAX_COORDINATE).all() or min(header.GetSpacing()[:3]) < LEAST_SPACING_MM:
        raise InputError(f"{path.name}: its origin, spacing or axes are damaged. Export it again.")
    # ITK drops a NIfTI sform's shear, as from a tilted gantry, and its scale, with no more than a warning.
    if header.HasMetaDataKey("srow_x") and header.GetMetaData("sform_code") != "0":
        steps = np.array([header.GetMetaData(f"srow_{axis}").split()[:3] for axis in "xyz"], float)
        sizes = np.array([header.GetMetaData(f"pixdim[{axis}]") for axis in (1, 2, 3)], float)
        if not (np.abs(steps.T @ steps - np.diag(sizes**2)) <= SFORM_TOLERANCE * np.abs(np.outer(sizes, sizes))).all():
            raise InputError(
                f"{path.name}: its axes (sform) are sheared, or disagree with its voxels' size, so lengths would be "
                "wrong. Export it as NRRD from the program that made it, or resample it to a square grid."
            )


def check_size(path: Path, size: Sequence[int], components: int, value_bytes: int) -> None:
    values = math.prod(size) * components
    if values > MAX_VOXELS or values * value_bytes > MAX_IMAGE_BYTES:
        raise InputError(
            f"{path.name}: {' × '.join(map(str, size))} voxels is past the limit of {MAX_VOXELS:,} voxels or "
            f"{MAX_IMAGE_BYTES >> 30} GB. Crop it to the jaw."
        )


def lacks_orientation(path: Path, image: sitk.Image) -> bool:
    if image.HasMetaDataKey("qform_code"):
        return image.GetMetaData("qform_code") == image.GetMetaData("sform_code") == "0"
    # ITK converts the anatomical spaces to LPS. Any other, such as scanner-xyz, it leaves as it is.
    space = image.GetMetaData("NRRD_space") if image.HasMetaDataKey("NRRD_space") else ""
    return path.suffix.casefold() == ".nrrd" and space != "left-posterior-superior"


def segment_names(image: sitk.Image) -> dict[tuple[str, str], str]:
    """What 3D Slicer calls each segment, by its layer and the value of its voxels."""
    # SimpleITK lists a key that is not UTF-8, but cannot look it up.
    tags: dict[str, str] = {key: image.GetMetaData(key) for key in image.GetMetaDataKeys() if key.isascii()}
    names: dict[tuple[str, str], str] = {}
    for key, name in tags.items():
        if found := re.fullmatch(r"(Segment(\d+))_Name", key):
            # Before Slicer 4.11 each segment had a layer to itself, and the value 1.
            names[tags.get(f"{found[1]}_Layer", str(found[2])), tags.get(f"{found[1]}_LabelValue", "1")] = name
    return names
