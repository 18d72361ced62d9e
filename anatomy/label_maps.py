"""Label maps to smooth surfaces, in LPS millimetres."""

import re
from pathlib import Path

import numpy as np
import SimpleITK as sitk  # noqa: N813
from scipy import sparse

from anatomy.label_files import read_structure
from anatomy.meshes import zero_level
from anatomy.model import Floats, Indices, Mask, Scan, Surface
from anatomy.voxels import occupancy
from tmjlab.errors import InputError
from tmjlab.files import atomic_path

# Finer voxels are skipped over until a structure spans about this many, which is 0.8 mm for a mandible.
SAMPLES_ACROSS = 150
# The field's least size in each layer of voxels from the boundary. The first keeps plates one voxel thick.
LAYER_MARGINS = (0.2, 1.0, 1.5)
SMOOTHING_STEPS = 60
MAX_BOUNDARY_FACES = 400_000  # across one axis; a mandible has under 50,000
MAX_SAMPLES = 100_000_000  # in the box round the label; a mandible has about 3 million


def read_label_map(path: Path, label: str | None, usual_name: re.Pattern[str] | None) -> Scan:
    structure = read_structure(path, label, usual_name)
    mask, steps = structure.mask, structure.steps.copy()
    spacing = np.linalg.norm(steps, axis=0)

    used = [np.flatnonzero(mask.any(axis=tuple({0, 1, 2} - {axis}))) for axis in range(3)]
    first, last = np.array([[along[0], along[-1]] for along in used]).T
    cropped = mask[tuple(map(slice, first, last + 1))]
    corner = structure.origin + steps @ first
    at_edge = None
    if not structure.cropped:
        at_edge = corner + _edge_voxels(cropped, first == 0, last + 1 == mask.shape) @ steps.T

    # Run each index toward +L, +P or +S, so that skipping voxels keeps the same ones however the file was stored.
    for axis in np.flatnonzero(steps[np.abs(steps).argmax(axis=0), range(3)] < 0):
        cropped = np.flip(cropped, int(axis))
        corner = corner + steps[:, axis] * (cropped.shape[axis] - 1)
        steps[:, axis] *= -1
    size = (cropped.sum() * spacing.prod()) ** (1 / 3) * 3  # of a mandible, about its width, and deaf to crumbs
    stride = np.maximum(np.round(size / SAMPLES_ACROSS / spacing), 1).astype(int)
    margin = len(LAYER_MARGINS) + 1
    sampled = cropped[:: stride[0], :: stride[1], :: stride[2]]
    if (
        sampled.size > MAX_SAMPLES
        or not sampled.any()
        or np.count_nonzero(np.diff(sampled, axis=0)) > MAX_BOUNDARY_FACES
    ):
        raise InputError(f"{path.name}: the label is scattered specks, not a bone. Check the segmentation.")

    in_voxels = zero_level(smoothest_field(np.pad(sampled, margin)), np.full(3, -float(margin)), 1.0)
    triangles = in_voxels.triangles if np.linalg.det(steps) > 0 else in_voxels.triangles[:, ::-1].copy()
    surface = Surface(corner + (in_voxels.points_mm * stride) @ steps.T, triangles)
    return Scan(surface, (float(spacing[0]), float(spacing[1]), float(spacing[2])), at_edge, structure.assumptions)


def _edge_voxels(mask: Mask, at_start: Mask, at_end: Mask) -> Indices:
    """The labelled voxels on those faces of the cropped grid that are also faces of the scan."""
    on_face = np.zeros(mask.shape, bool)
    for axis in range(3):
        np.moveaxis(on_face, axis, 0)[0] |= at_start[axis]
        np.moveaxis(on_face, axis, 0)[-1] |= at_end[axis]
    return np.argwhere(on_face & mask)


def smoothest_field(mask: Mask) -> Floats:
    """A field with little curvature that is positive at every labelled voxel and negative at every other.

    Its zero level has no slice terraces, and cannot shrink past a voxel's centre (after Lempitsky 2010). The mask needs
    a clear border of four voxels.
    """
    sign = np.where(mask, np.float32(1), np.float32(-1))
    margins = np.zeros(mask.shape, np.float32)
    band = _grown(mask) & _grown(~mask)
    margins[band] = LAYER_MARGINS[0]
    for margin in LAYER_MARGINS[1:]:
        inner, band = band, _grown(band)
        margins[band & ~inner] = margin

    cells = np.flatnonzero(band)
    bending = _bending_matrix(band, cells)
    signs, least = sign.ravel()[cells], margins.ravel()[cells]
    # Accelerated projected descent; 48 bounds the matrix's eigenvalues.
    values = ahead = signs * (least + np.float32(0.35))
    for step in range(SMOOTHING_STEPS):
        previous = values
        values = signs * np.maximum(signs * (ahead - bending @ ahead / np.float32(48)), least)
        ahead = values + np.float32(step / (step + 3)) * (values - previous)
    field = np.ascontiguousarray(sign * 3)
    field.ravel()[cells] = values
    return field


def _grown(mask: Mask) -> Mask:
    grown = mask.copy()
    for axis in range(3):
        source, target = np.moveaxis(mask, axis, 0), np.moveaxis(grown, axis, 0)
        target[1:] |= source[:-1]
        target[:-1] |= source[1:]
    return grown


def _bending_matrix(band: Mask, cells: Indices) -> sparse.csr_array:
    """DᵀD, where D takes every second difference along an axis that fits inside the band."""
    number = np.full(band.size, -1, np.int32)
    number[cells] = np.arange(len(cells))
    strides = (band.shape[1] * band.shape[2], band.shape[2], 1)
    stencils = np.vstack([number[cells[:, None] + [-stride, 0, stride]] for stride in strides])
    stencils = stencils[(stencils >= 0).all(axis=1)]
    weights = np.tile(np.array([1, -2, 1], np.float32), len(stencils))
    rows = np.arange(0, stencils.size + 1, 3, dtype=np.int32)
    differences = sparse.csr_array((weights, stencils.ravel(), rows), shape=(len(stencils), len(cells)))
    return sparse.csr_array(differences.T @ differences)


def write_label_map(surface: Surface, path: Path, voxel_mm: tuple[float, float, float]) -> None:
    """Sample a closed surface as a scanner would, on a grid through the origin, to study the effect of voxel size."""
    first = np.floor(surface.points_mm.min(axis=0) / voxel_mm) - 2
    nx, ny, nz = (int(count) for count in np.ceil(surface.points_mm.max(axis=0) / voxel_mm) + 3 - first)
    mask = occupancy(surface, origin_mm=first * voxel_mm, spacing_mm=voxel_mm, shape=(nx, ny, nz))
    image = sitk.GetImageFromArray(mask.T.astype(np.uint8))
    image.SetSpacing(voxel_mm)
    image.SetOrigin((first * voxel_mm).tolist())
    with atomic_path(path) as partial:
        sitk.WriteImage(image, partial, useCompression=True)
