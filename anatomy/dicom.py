"""DICOM files to evenly spaced stacks. pydicom reads where each slice lies, and SimpleITK decodes its pixels."""

import warnings
from collections import defaultdict
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pydicom
import SimpleITK as sitk  # noqa: N813
from pydicom.misc import is_dicom
from scipy.spatial import KDTree

from anatomy.grid import Volume
from anatomy.image_files import ITK_ERRORS, check_size
from anatomy.model import Floats
from tmjlab.errors import InputError

MAX_FILES = 5000
LEAST_GAP_MM = 20.0  # the joints are further apart than this, so a shorter gap is lost slices
STEP_TOLERANCE = 0.1  # of a step: positions are written with few decimals
SAME_PLANE = 2e-3  # between direction cosines
PASS_TAGS = (
    *("EchoTime", "EffectiveEchoTime", "ImageType", "FrameType"),
    *("TemporalPositionIdentifier", "StackID", "AcquisitionNumber"),
)


@dataclass(frozen=True, eq=False)
class Frame:
    path: Path
    index: int  # within its file
    uid: str
    patient: int  # a hash, so that no identifier is kept
    series: Hashable
    order: tuple[int, int, int]  # series, instance and frame numbers
    passes: tuple[str, ...]  # what may tell two passes apart
    shape: tuple[int, int]
    position_mm: Floats
    steps_mm: Floats  # (2, 3): to the next row, and to the next column
    thickness_mm: float
    rescale: tuple[float, float]  # slope and intercept, after those of its file's first frame

    @property
    def normal(self) -> Floats:
        normal = np.cross(self.steps_mm[1], self.steps_mm[0])
        return np.asarray(normal / np.linalg.norm(normal))


def find_stacks(path: Path) -> list[list[Frame]]:
    """The stacks under a folder or in one file, in the order in which they were taken. No pixel is read."""
    files = sorted(each for each in path.rglob("*") if each.is_file()) if path.is_dir() else [path]
    if len(files) > MAX_FILES:
        raise InputError(f"{path.name}: holds more than {MAX_FILES:,} files. Give the folder of one series.")
    # A file that was copied twice is one slice.
    frames = {(frame.uid, frame.index): frame for file in files if is_dicom(file) for frame in _frames(file)}
    if len({frame.patient for frame in frames.values()}) > 1:
        raise InputError(f"{path.name}: holds the scans of more than one patient. Give each a folder of their own.")
    planes: list[list[Frame]] = []
    for frame in sorted(frames.values(), key=lambda each: each.order):
        plane = next((each for each in planes if _parallel(each[0], frame)), None)
        if plane is None:
            planes.append(plane := [])
        plane.append(frame)
    stacked = filter(None, map(_with_neighbours, planes))
    stacks = [stack for plane in stacked for each in _passes(plane) for stack in _split(path, each)]
    if not stacks:
        raise InputError(
            f"{path.name}: holds no DICOM series of two or more slices with their positions. "
            "Give the folder of a whole series, or a NIfTI or NRRD file."
        )
    return sorted(stacks, key=lambda stack: min(frame.order for frame in stack))


def read_stack(stack: list[Frame]) -> Volume:
    first, last = stack[0], stack[-1]
    check_size(first.path.parent, (*first.shape, len(stack)), 1, 2)
    files = {path: _pixels(path, first.shape) for path in {frame.path for frame in stack}}
    step = (last.position_mm - first.position_mm) @ first.normal / (len(stack) - 1) * first.normal
    voxels = np.stack([files[frame.path][frame.index] for frame in stack])
    if any(frame.rescale != (1, 0) for frame in stack):
        slopes, intercepts = np.array([frame.rescale for frame in stack], np.float32).T[..., None, None]
        voxels = voxels * slopes + intercepts
    voxels = voxels.astype(np.float32) if voxels.dtype.kind == "f" else voxels
    return Volume(voxels, first.position_mm, np.vstack([step, first.steps_mm]))


def _pixels(path: Path, shape: tuple[int, int]) -> Any:
    """ITK inverts MONOCHROME1, and applies the first frame's rescale to them all."""
    try:
        image = sitk.ReadImage(str(path), imageIO="GDCMImageIO")
    except ITK_ERRORS:
        raise InputError(f"{path.name}: its pixels cannot be decoded. Export the series again.") from None
    return sitk.GetArrayFromImage(image).reshape(-1, *shape)


def _frames(path: Path) -> list[Frame]:
    try:
        with warnings.catch_warnings(action="ignore"):  # pydicom's warnings quote the header
            header = pydicom.dcmread(path, defer_size=1024)
            if "Image Storage" not in header.file_meta.MediaStorageSOPClassUID.name:
                return []
            if "PixelData" not in header:
                raise EOFError
            if header.get("SamplesPerPixel", 1) != 1:
                return []
            count = int(header.get("NumberOfFrames") or 1)
            check_size(path, (header.Rows, header.Columns, count), 1, 2)
            return [frame for index in range(count) if (frame := _frame(path, header, index))]
    except InputError:
        raise
    except Exception:  # pydicom has no one type for a damaged file, and its messages may quote the header
        raise InputError(f"{path.name}: a truncated or damaged DICOM file. Export or copy it again.") from None


def _tags(header: pydicom.Dataset, index: int) -> Callable[[str], Any]:
    """An enhanced file keeps its tags one level inside the frame's group or the shared group."""
    groups = [
        *header.get("PerFrameFunctionalGroupsSequence", [])[index : index + 1],
        *header.get("SharedFunctionalGroupsSequence", []),
    ]
    # A maker's private copy of a tag need not mean the same.
    places = [item for group in groups for each in group if each.VR == "SQ" and not each.is_private for item in each]
    return lambda name: next((value for each in [*places, header] if (value := each.get(name)) not in (None, "")), None)


def _frame(path: Path, header: pydicom.Dataset, index: int) -> Frame | None:
    tag, first_tag = _tags(header, index), _tags(header, 0)
    position, cosines, pixel = map(tag, ("ImagePositionPatient", "ImageOrientationPatient", "PixelSpacing"))
    if position is None or cosines is None or pixel is None:
        return None
    across, down = np.array(cosines, float).reshape(2, 3)
    steps = np.array([down, across]) * np.array(pixel, float)[:, None]
    if not (np.isfinite([*steps, position]).all() and np.cross(*steps).any()):
        return None
    spacing = float(tag("SpacingBetweenSlices") or tag("SliceThickness") or 0)
    along = 0 if "PerFrameFunctionalGroupsSequence" in header else index * spacing
    slope, first_slope = (float(each("RescaleSlope") or 1) for each in (tag, first_tag))
    intercept, first_intercept = (float(each("RescaleIntercept") or 0) for each in (tag, first_tag))
    return Frame(
        path=path,
        index=index,
        uid=f"{tag('SOPInstanceUID')}{tag('InstanceNumber')}{position}",
        patient=hash(str(tag("PatientID"))),
        series=tag("SeriesInstanceUID"),
        order=(int(tag("SeriesNumber") or 0), int(tag("InstanceNumber") or 0), index),
        passes=tuple(str(tag(name)) for name in PASS_TAGS),
        shape=(header.Rows, header.Columns),
        position_mm=np.array(position, float) + along * np.cross(across, down),
        steps_mm=steps,
        thickness_mm=float(tag("SliceThickness") or spacing),
        rescale=(slope / first_slope, intercept - first_intercept * (slope / first_slope)),
    )


def _parallel(one: Frame, other: Frame) -> bool:
    alike = one.series == other.series and one.shape == other.shape
    return alike and bool(np.abs(one.steps_mm - other.steps_mm).max() < SAME_PLANE * np.abs(one.steps_mm).max())


def _with_neighbours(frames: list[Frame]) -> list[Frame]:
    """A slice with no other beside it is a scout or, if it is repeated, a film of the moving jaw."""
    places, place_of = np.unique([frame.position_mm.round(2) for frame in frames], axis=0, return_inverse=True)
    nearest_mm = KDTree(places).query(places, k=2)[0][place_of, 1]
    return [frame for frame, distance in zip(frames, nearest_mm, strict=True) if distance <= LEAST_GAP_MM]


def _depths(frames: list[Frame]) -> Floats:
    return np.array([frame.position_mm for frame in frames]) @ frames[0].normal


def _one_pass(frames: list[Frame]) -> bool:
    """Slices may overlap only if they were numbered in order, as a CT's are."""
    depths = _depths(frames)
    closest = np.diff(np.sort(depths)).min(initial=np.inf)
    in_order = abs(np.sign(np.diff(depths)).sum()) == len(frames) - 1
    return bool(closest > 1e-3 and (in_order or closest > 0.9 * frames[0].thickness_mm))


def _passes(frames: list[Frame]) -> list[list[Frame]]:
    """Part slices that cover the same place twice, such as closed and open mouth or two echoes."""
    if _one_pass(frames):
        return [frames]
    for tag in range(len(frames[0].passes)):
        parts = _grouped(frames, lambda frame, tag=tag: frame.passes[tag])  # type: ignore[misc]
        if 1 < len(parts) <= len(frames) / 2:
            return [each for part in parts for each in _passes(part)]
    runs = [[frames[0]]]
    for frame in frames[1:]:
        if not _one_pass([*runs[-1], frame]):
            runs.append([])
        runs[-1].append(frame)
    if min(map(len, runs)) < 2:
        raise InputError(
            f"{frames[0].path.parent.name}: slices lie in the same place, and nothing tells their passes apart. "
            "Put each pass in a folder of its own."
        )
    return runs


def _grouped(frames: list[Frame], key: Callable[[Frame], Hashable]) -> list[list[Frame]]:
    groups = defaultdict(list)
    for frame in frames:
        groups[key(frame)].append(frame)
    return list(groups.values())


def _split(path: Path, frames: list[Frame]) -> list[list[Frame]]:
    frames = [frames[index] for index in np.argsort(_depths(frames))]
    positions = np.array([frame.position_mm for frame in frames])
    gaps = np.flatnonzero(np.linalg.norm(np.diff(positions, axis=0), axis=1) > LEAST_GAP_MM) + 1
    stacks = [frames[start:end] for start, end in pairwise([0, *gaps, len(frames)]) if end - start > 1]
    for stack in stacks:
        where = f"{path.name}, series {stack[0].order[0]}"
        depths = _depths(stack)
        even = np.linspace(0, depths[-1] - depths[0], len(stack))
        strays = np.array([frame.position_mm - stack[0].position_mm for frame in stack])
        strays -= even[:, None] * stack[0].normal
        if np.abs(strays @ stack[0].normal).max() > STEP_TOLERANCE * even[1]:
            steps = np.diff(depths)
            raise InputError(
                f"{where}: its slices are {steps.min():.2f} to {steps.max():.2f} mm apart, so some are missing or "
                "the spacing changes. Export the whole series, or resample it in 3D Slicer and save it as NRRD."
            )
        if np.linalg.norm(strays, axis=1).max() > max(STEP_TOLERANCE * even[1], np.abs(stack[0].steps_mm).max()):
            raise InputError(
                f"{where}: its slices are not stacked squarely, as with a tilted gantry. "
                "Resample it in 3D Slicer and save it as NRRD."
            )
    return stacks
