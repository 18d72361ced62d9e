"""Opening a NIfTI or NRRD file, within limits of size."""

import gzip
import math
import zlib
from collections.abc import Sequence
from pathlib import Path

import SimpleITK as sitk  # noqa: N813

from tmjlab.errors import InputError

MAX_VOXELS = 2**30
MAX_IMAGE_BYTES = 2**31


def read_image(path: Path, least_slices: int = 2) -> sitk.Image:
    reader = sitk.ImageFileReader()
    reader.SetFileName(str(path))
    try:
        reader.ReadImageInformation()
        size = reader.GetSize()
        if len(size) < 3 or min(size[:3]) < least_slices or max(size[3:], default=1) > 1:
            raise InputError(f"{path.name}: not one 3D volume (its size is {size}). Export one 3D volume a file.")
        components = reader.GetNumberOfComponents()
        check_size(path, size, components, sitk.Image([1, 1], reader.GetPixelID()).GetSizeOfPixelComponent())
        # The NIfTI library fills what is missing with zeros, and says nothing.
        if reader.HasMetaDataKey("vox_offset"):
            stored = math.prod(size) * components * int(reader.GetMetaData("bitpix")) // 8
            with gzip.open(path) if path.suffix.casefold() == ".gz" else path.open("rb") as file:
                file.seek(int(float(reader.GetMetaData("vox_offset"))) + stored - 1)
                if not file.read(1):
                    raise EOFError("it ends before its last voxel")
        image = reader.Execute()
    except (RuntimeError, EOFError, OSError, zlib.error) as error:
        cause = str(error).strip().splitlines()[-1].rstrip(". ")
        raise InputError(f"{path.name}: truncated or damaged ({cause}). Export or copy it again.") from error
    if image.GetDimension() > 3:
        image = image[(slice(None),) * 3 + (0,) * (image.GetDimension() - 3)]
    return image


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
    return path.suffix.casefold() == ".nrrd" and not image.HasMetaDataKey("NRRD_space")
