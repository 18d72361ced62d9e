"""A volume of voxels and where it lies in the patient. It holds nothing else from a file's header."""

from dataclasses import dataclass, replace
from itertools import permutations, product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from anatomy.model import Floats

# Slices run to the patient's left, rows downward and columns backward: the face looks to the picture's left.
SAGITTAL = np.array([[1.0, 0, 0], [0, 0, -1], [0, 1, 0]])
SAME_GRID_VOXELS = 0.05


@dataclass(frozen=True, eq=False)
class Volume:
    voxels: NDArray[Any]  # [slice, row, column]
    origin_mm: Floats  # LPS, the centre of voxel [0, 0, 0]
    steps_mm: Floats  # row n is one step along axis n of `voxels`, in LPS
    oriented: bool = True  # false where the file does not say how its axes lie in the patient

    @property
    def spacing_mm(self) -> Floats:
        return np.asarray(np.linalg.norm(self.steps_mm, axis=1))

    @property
    def centre_mm(self) -> Floats:
        return self.to_lps((np.array(self.voxels.shape) - 1) / 2)

    def to_lps(self, indices: NDArray[Any]) -> Floats:
        return np.asarray(self.origin_mm + indices @ self.steps_mm)

    def to_indices(self, points_mm: Floats) -> Floats:
        return np.asarray((points_mm - self.origin_mm) @ np.linalg.inv(self.steps_mm))

    def with_voxels(self, voxels: NDArray[Any]) -> "Volume":
        return replace(self, voxels=voxels)

    def turned_to(self, directions: Floats) -> "Volume":
        """The same voxels, transposed and flipped so that axis n runs as nearly as it can along `directions[n]`."""
        cosines = (directions / np.linalg.norm(directions, axis=1)[:, None]) @ (self.steps_mm.T / self.spacing_mm)
        order = list(max(permutations(range(3)), key=lambda axes: np.abs(cosines[:, list(axes)]).trace()))
        flipped = cosines[:, order].diagonal() < 0
        voxels, steps = self.voxels.transpose(order), self.steps_mm[order]
        return replace(
            self,
            voxels=np.ascontiguousarray(np.flip(voxels, tuple(np.flatnonzero(flipped)))),
            origin_mm=self.origin_mm + (flipped * (np.array(voxels.shape) - 1)) @ steps,
            steps_mm=np.where(flipped[:, None], -steps, steps),
        )

    def sagittal(self) -> "Volume":
        return self.turned_to(SAGITTAL)

    def on_grid_of(self, other: "Volume") -> "Volume | None":
        """This volume in the other's order of axes, or None if their voxels do not lie in the same places."""
        turned = self.turned_to(other.steps_mm)
        corners = np.array(list(product(*((0, count - 1) for count in other.voxels.shape))))
        apart = np.abs(other.to_indices(turned.to_lps(corners)) - corners).max()
        return turned if turned.voxels.shape == other.voxels.shape and apart < SAME_GRID_VOXELS else None
