"""A volume and the place of a condyle, to sagittal and coronal slices of that joint. Coordinates are LPS mm."""

from dataclasses import dataclass, field
from itertools import compress

import numpy as np
from scipy import ndimage

from anatomy.grid import Volume
from anatomy.model import SIDE_SIGN, SIDES, Floats, Indices, Mandible
from cbct_synthesis.folders import Pixels
from cbct_synthesis.settings import VIEWS, SynthesisSettings, View
from tmjlab.errors import AnatomyError, InputError

CONDYLE_RADIUS_MM = 7.0
LEAST_COVER = 0.5  # of a slice, by the scan
BOTH_JOINTS_MM = 120.0  # a narrower scan may hold one joint, and then its middle is not the head's
OFF_MIDLINE_MM = 25.0  # a condyle lies further than this from the middle of the head
CHECK_THE_PLACE = "Points are LPS mm: change the signs of x and y of a point from 3D Slicer, which shows RAS."


@dataclass(frozen=True, eq=False)
class JointSite:
    side: str  # left, right or unknown
    centre_mm: Floats
    axes: Floats = field(default_factory=lambda: np.eye(3))  # rows: to the patient's left, backward and up
    spans_mm: tuple[float, float] | None = None  # of the sagittal and coronal slices, if not the settings'


@dataclass(frozen=True, eq=False)
class JointSlices:
    """Sagittal slices face left, and coronal ones have the patient's left on the right. Nothing is mirrored."""

    side: str
    views: tuple[View, ...]
    offsets_mm: Floats  # from the centre: to the patient's left, or backward
    pixels: Pixels


def sites_of_mandible(mandible: Mandible) -> list[JointSite]:
    """Both condyles, cut across and along the line of their poles."""
    to_scan = mandible.frame.axes
    if to_scan[1, 0] < 0.5 or to_scan[2, 2] < 0.5:
        raise AnatomyError("The mandible does not lie as a patient does in LPS. Export it as LPS, not RAS.")
    sites = []
    for side in SIDES:
        span = (mandible.landmarks.at("lateral_pole", side) - mandible.landmarks.at("medial_pole", side)) * (1, 1, 0)
        left, up = SIDE_SIGN[side] * span / np.linalg.norm(span), np.array([0, 0, 1])
        centre = mandible.frame.to_scan(mandible.landmarks.condyle_centre(side)) * mandible.frame.mm_per_scan_unit
        sites.append(JointSite(side, centre, np.array([left, np.cross(up, left), up]) @ to_scan))
    return sites


def site_at(volume: Volume, centre_mm: Floats, spans_mm: tuple[float, float] | None = None) -> JointSite:
    """Cut along the scanner's axes."""
    width_mm = np.abs(volume.steps_mm[:, 0]) @ volume.voxels.shape
    leftward_mm = centre_mm[0] - volume.centre_mm[0]
    known = width_mm >= BOTH_JOINTS_MM and abs(leftward_mm) > OFF_MIDLINE_MM
    side = ("left" if leftward_mm > 0 else "right") if known else "unknown"
    return JointSite(side, centre_mm, spans_mm=spans_mm)


def site_in_range(volume: Volume, ranges: Indices) -> JointSite:
    """`ranges` (3, 2) are the first and last column, row and slice that hold the condyle, counted from 0."""
    counts = volume.voxels.shape[::-1]
    if (ranges.max(axis=1) >= counts).any():
        raise InputError(f"The range reaches past the scan's {' × '.join(map(str, counts))} voxels. Count from 0.")
    ends_mm = volume.to_lps(ranges[::-1].T)
    across, along, _ = np.abs(ends_mm[1] - ends_mm[0])
    return site_at(volume, ends_mm.mean(axis=0), (across, along))


def cut_joint(volume: Volume, site: JointSite, settings: SynthesisSettings) -> JointSlices:
    if not volume.oriented:
        raise InputError("The file does not say how it lies in the patient. Export it again from the DICOM series.")
    place = f"({', '.join(f'{each:.4g}' for each in site.centre_mm)})"
    if not _within(volume, volume.to_indices(site.centre_mm)):
        raise AnatomyError(f"The condyle at {place} lies outside the scan. {CHECK_THE_PLACE}")

    left, back, up = site.axes
    spans = site.spans_mm or (settings.sagittal_span_mm, settings.coronal_span_mm)
    counts = [
        n if span else 1 for n, span in zip((settings.sagittal_slices, settings.coronal_slices), spans, strict=True)
    ]
    offsets = np.concatenate(
        [(np.arange(n) - (n - 1) / 2) * span / max(n - 1, 1) for n, span in zip(counts, spans, strict=True)]
    )
    normals, rightward = np.repeat([left, back], counts, axis=0), np.repeat([back, left], counts, axis=0)
    along = (np.arange(settings.slice_px) - (settings.slice_px - 1) / 2) * settings.field_mm / settings.slice_px
    moves = offsets[:, None] * normals, -up, rightward
    to_slice, down, across = (volume.to_indices(volume.origin_mm + each).T for each in moves)
    middles = volume.to_indices(site.centre_mm)[:, None] + to_slice
    # [axis of the volume, slice, row, column]
    indices = middles[..., None, None] + down[:, None, None, None] * along[:, None] + across[..., None, None] * along
    values, covered = _interpolate(volume, indices), _within(volume, indices)

    # Scanners fill what lies outside their cylinder with one low value, which must not set the window.
    sparse = volume.voxels[::3, ::3, ::3]
    scanned = covered & (ndimage.map_coordinates(volume.voxels, indices, order=0) > sparse.min())
    squared_mm2 = offsets[:, None, None] ** 2 + along[:, None] ** 2 + along**2
    near = values[scanned & (squared_mm2 < (CONDYLE_RADIUS_MM + np.abs(offsets).min()) ** 2)]
    no_bone = AnatomyError(f"No bone at {place}. Give a grey-value scan and the middle of a condyle. {CHECK_THE_PLACE}")
    if not near.size or sparse.min() == sparse.max():
        raise no_bone
    soft, white = np.percentile(values[scanned], [settings.soft_percentile, settings.white_percentile])
    scan_range = np.ptp(np.percentile(sparse[sparse > sparse.min()], [1, 99.5]))
    if not scan_range or min(np.percentile(near, 95), white) - soft <= settings.min_bone_contrast * scan_range:
        raise no_bone
    kept = covered.mean(axis=(1, 2)) >= LEAST_COVER
    if not kept.any():
        raise AnatomyError(f"The scan covers under half of each slice at {place}. Lower synthesis.field_mm.")

    grey = settings.soft_grey + (1 - settings.soft_grey) * (values - soft) / (white - soft)
    pixels = np.rint(255 * grey.clip(0, 1) * covered).astype(np.uint8)
    views = [view for view, count in zip(VIEWS, counts, strict=True) for _ in range(count)]
    return JointSlices(site.side, tuple(compress(views, kept)), offsets[kept], pixels[kept])


def _within(volume: Volume, indices: Floats) -> np.ndarray:
    inside = [(each >= -0.5) & (each <= count - 0.5) for each, count in zip(indices, volume.voxels.shape, strict=True)]
    return np.asarray(np.all(inside, axis=0))


def _interpolate(volume: Volume, indices: Floats) -> Floats:
    """By splines, of the box round the joint alone."""
    flat = indices.reshape(3, -1)
    first, last = np.maximum(flat.min(axis=1) - 4, 0).astype(int), (flat.max(axis=1) + 5).astype(int)
    box = volume.voxels[tuple(map(slice, first, last))]
    return ndimage.map_coordinates(box, indices - first[:, None, None, None], np.float32, order=2, mode="mirror")
