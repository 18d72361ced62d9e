"""The plane in which a scan's slices were taken, and the one way up that each plane is seen."""

from typing import Literal

import numpy as np

from anatomy.grid import SAGITTAL, Volume
from anatomy.model import Floats
from tmjlab.errors import InputError

Plane = Literal["sagittal", "coronal", "axial"]
# The LPS directions of slices, rows and columns, under the LPS axis that the slices run along.
PLANES: dict[Plane, Floats] = {
    "sagittal": SAGITTAL,
    "coronal": np.array([[0.0, 1, 0], [0, 0, -1], [1, 0, 0]]),
    "axial": np.array([[0.0, 0, 1], [0, 1, 0], [1, 0, 0]]),
}
THICK = 1.5  # an axis whose step is this many times the others' is the one that the slices were taken along


def plane_of(scan: Volume) -> Plane:
    """The plane of thick slices. Thin ones are cut sagittally."""
    steps = np.where(np.array(scan.voxels.shape) == 1, np.inf, scan.spacing_mm)
    if steps.max() < THICK * np.median(steps):
        return "sagittal"
    return list(PLANES)[np.abs(scan.steps_mm[steps.argmax()]).argmax()]


def upright(scan: Volume) -> Volume:
    return scan.turned_to(PLANES[plane_of(scan)])


def is_picture(scan: Volume) -> bool:
    return not scan.oriented and 1 in scan.voxels.shape


def as_sagittal(scan: Volume) -> Volume:
    if not scan.oriented:
        raise InputError("the file does not say how its axes lie in the patient. Export it with its orientation.")
    if plane_of(scan) != "sagittal":
        raise InputError(f"its slices are {plane_of(scan)}. Give the sagittal series of the joint.")
    return scan.sagittal()
