"""Rigid transforms in ITK's files, which 3D Slicer also writes.

Such a file is in LPS and holds the resampling direction: from the fixed image to the moving one. With the MRI moved
onto the mandible, it therefore maps the mandible's points to the MRI's, and is inverted here (3D Slicer's developer
guide, "Transforms").
"""

from pathlib import Path

import numpy as np
import SimpleITK as sitk  # noqa: N813
from scipy.spatial.transform import RigidTransform, Rotation

from anatomy.image_files import ITK_ERRORS
from tmjlab.errors import InputError
from tmjlab.files import atomic_path

SUFFIXES = (".tfm", ".txt", ".h5", ".mat")
MAX_FILE_BYTES = 2**20  # a linear transform takes a few thousand
RIGID_TOLERANCE = 0.005


def read_transform(path: Path) -> RigidTransform:
    """The map from the MRI's points to the mandible's."""
    remedy = "Register the MRI (moving) rigidly to the mandible's scan (fixed), and save the transform as .tfm or .h5."
    if not path.is_file() or path.suffix not in SUFFIXES:
        raise InputError(f"{path}: not found, or not an ITK transform file. {remedy}")
    try:
        transform = sitk.ReadTransform(str(path)) if path.stat().st_size < MAX_FILE_BYTES else None
    except ITK_ERRORS as error:
        raise InputError(f"{path.name}: not a readable ITK transform. {remedy}") from error
    if transform is None or transform.GetDimension() != 3 or not transform.IsLinear():
        raise InputError(f"{path.name}: not a linear 3D transform. {remedy}")
    shift, *axes = (np.array(transform.TransformPoint(point)) for point in np.eye(4, 3, -1).tolist())
    matrix = (np.array(axes) - shift).T
    if not (np.abs(matrix.T @ matrix - np.eye(3)).max() < 2 * RIGID_TOLERANCE and np.linalg.det(matrix) > 0):
        raise InputError(f"{path.name}: it scales, shears or mirrors, which would change the disc. {remedy}")
    return RigidTransform.from_components(shift, Rotation.from_matrix(matrix)).inv()


def write_transform(mri_to_mandible: RigidTransform, path: Path) -> None:
    """Applied to the MRI in 3D Slicer, the file lays it on the mandible."""
    shift, rotation = mri_to_mandible.inv().as_components()
    with atomic_path(path) as partial:
        sitk.WriteTransform(sitk.AffineTransform(rotation.as_matrix().ravel().tolist(), shift.tolist()), str(partial))
