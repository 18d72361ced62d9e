"""From a person's MRI to measured discs in the jaw frame, with their position and how they were registered."""

from collections import defaultdict
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.spatial.transform import RigidTransform

from anatomy.model import SIDES, Mandible, Side, Surface
from anatomy.surfaces import write_surface
from anatomy.volumes import Volume, is_volume_file, read_stacks, write_volume
from segmentation.cases import about
from segmentation.joint_settings import DISC, MriJointSettings
from segmentation.masks import label_points_mm, single_joints
from segmentation.overlays import write_overlay
from segmentation.placing import PlacedDisc, closed_and_open, mandible_in_scan, place_disc, surely_opened
from segmentation.planes import as_sagittal, plane_of
from segmentation.position import read_position
from segmentation.position_classes import DiscPosition, classify_joint
from segmentation.registration import file_to_jaw, side_of
from segmentation.transforms import read_transform, write_transform
from tmjlab.errors import AnatomyError, InputError
from tmjlab.files import sha256

if TYPE_CHECKING:
    from segmentation.storage import Segmenter

MAX_STACKS = 16
LOCALISER_SLICE_MM = 6.0  # no series of the joint has slices so far apart


@dataclass(frozen=True, eq=False)
class MriResult:
    """A side that is in neither `discs` nor `refused` keeps the generic disc."""

    discs: dict[Side, Surface]  # in the jaw frame
    rows: list[dict[str, Any]]
    refused: dict[Side, str]
    flags: tuple[str, ...]
    assumptions: tuple[str, ...]


@dataclass
class _Joint:
    images: list[Volume] = field(default_factory=list)
    labels: list[Volume] = field(default_factory=list)
    row: dict[str, Any] = field(default_factory=dict)
    flags: list[str] = field(default_factory=list)
    assumptions: list[str] = field(default_factory=list)


def measure_discs(
    mandible: Mandible,
    mri: Path,
    model: Path,
    mol: bool | None,
    transform: Path | None,
    settings: MriJointSettings,
    folder: Path,
) -> MriResult:
    """`mri` is a volume, a DICOM folder or a folder of volumes, with either joint or both, closed and perhaps open."""
    from segmentation.prediction import caveats, segment
    from segmentation.storage import MODEL_FILE

    given = read_transform(transform) if transform else None
    file = model / MODEL_FILE if model.is_dir() else model
    segmenter = _segmenter(model, digest := sha256(file) if file.is_file() else "")
    card, flags = segmenter.card, []
    joints: dict[Side, _Joint] = defaultdict(_Joint)
    try:
        for image in _sagittal_stacks(mri):
            flags += caveats(card, image, mol)
            for labels in single_joints(image.with_voxels(segment(segmenter, image, mol))):
                if side := _side(labels, mandible, given):
                    joints[side].images.append(image)
                    joints[side].labels.append(labels)
                else:
                    flags.append("A stack that shows no disc, and lies at neither joint, was left out.")
        if not joints:
            raise InputError("no stack shows a disc, or lies at a joint. Give the sagittal series of the joints")
    except InputError as error:
        raise InputError(about("MRI", error)) from error

    provenance = {
        "model_sha256": digest,
        "model_backbone": card.settings.backbone,
        "model_encoder": Path(card.encoder.name).name if card.encoder else "none",
        "model_trained_on_generated": card.trained_on_generated,
    }
    discs, refused, rows, assumptions = {}, {}, [], []
    for side, other in (SIDES, SIDES[::-1]):
        if side not in joints:
            assumptions.append(f"The MRI does not show the {side} disc.")
            continue
        joint = joints[side]
        try:
            disc = _measure(joint, joints.get(other), side, mandible, given, mol, settings, folder)
            if _bears_the_condyle(joint, settings):
                discs[side] = disc
        except AnatomyError as error:
            refused[side] = f"MRI, {side} joint: {error}"
        outcome = {"disc_usable": side in discs, "message": refused.get(side, "")}
        rows.append({"side": side, **joint.row, "mol": mol, **outcome, **provenance})
        flags += [f"{side.capitalize()} joint: {each}" for each in joint.flags]
        assumptions += [f"{side.capitalize()} joint: {each}" for each in joint.assumptions]
    return MriResult(discs, rows, refused, tuple(dict.fromkeys(flags)), tuple(assumptions))


def write_disc(disc: PlacedDisc, mandible: Mandible, folder: Path) -> dict[str, Any]:
    """Write the surface and the transform, for the coordinates of the mandible's file, and return their figures."""
    fit = disc.registration
    in_file = Surface(mandible.frame.to_scan(disc.surface.points_mm), disc.surface.triangles)
    write_surface(in_file, folder / f"disc_{fit.side}.stl")
    write_transform(file_to_jaw(mandible).inv() * fit.mri_to_jaw, folder / f"transform_{fit.side}.tfm")
    return {
        "disc_volume_mm3": disc.volume_mm3,
        "disc_slices": disc.slices,
        "registration": fit.method,
        "registration_error_mm": fit.error_mm,
        "registration_uncertainty_mm": fit.uncertainty_mm,
        "registration_span_error_mm": fit.span_error_mm,
    }


@lru_cache(maxsize=1)
def _segmenter(model: Path, digest: str) -> "Segmenter":
    """A worker loads the model once for all its people. The digest keeps it from serving one that has changed."""
    from segmentation.storage import load_segmenter

    return load_segmenter(model)


def _sagittal_stacks(mri: Path) -> list[Volume]:
    files = sorted(filter(is_volume_file, mri.iterdir())) if mri.is_dir() else []
    every = (stack for path in files or [mri] for stack in read_stacks(path))
    stacks = [each for each in every if plane_of(each) == "sagittal" and each.spacing_mm.max() < LOCALISER_SLICE_MM]
    if not 1 <= len(stacks) <= MAX_STACKS:
        raise InputError(
            f"it holds {len(stacks)} sagittal stacks with slices under {LOCALISER_SLICE_MM:g} mm apart, and 1 to "
            f"{MAX_STACKS} are taken. Give the sagittal series of the joints."
        )
    return [as_sagittal(stack) for stack in stacks]


def _side(labels: Volume, mandible: Mandible, transform: RigidTransform | None) -> Side | None:
    disc = label_points_mm(labels, DISC)
    point = disc.mean(axis=0) if len(disc) else labels.centre_mm
    if not (side := side_of(point, mandible, transform)) and len(disc):
        raise InputError(
            f"a stack lies at x = {point[0]:.0f} mm in the scanner, which does not tell its side. "
            "Export the joints' series with their original positions, or give an mri_transform."
        )
    return side


def _measure(
    joint: _Joint,
    other: _Joint | None,
    side: Side,
    mandible: Mandible,
    transform: RigidTransform | None,
    mol: bool | None,
    settings: MriJointSettings,
    folder: Path,
) -> Surface:
    closed, opened = closed_and_open(joint.labels, settings.position)
    for mouth, number in (("closed", closed), ("open", opened)):
        if number is not None:
            write_volume(joint.labels[number], folder / f"labels_{side}_{mouth}.nii.gz")
            write_overlay(folder / f"{side}_{mouth}.png", joint.images[number].voxels, joint.labels[number].voxels)
    image, labels = joint.images[closed], joint.labels[closed]
    joint.row["slice_mm"] = float(labels.spacing_mm[0])
    if not np.any(labels.voxels == DISC):
        raise AnatomyError("the model found no disc. Check the scan, and that the model was trained on its like.")
    if opened is None:
        joint.assumptions.append("One position of the mouth was found, and is taken as closed.")
    _read_positions(joint, labels, None if opened is None else joint.labels[opened], mol, settings)

    opposite = None
    with suppress(AnatomyError):  # the other joint is refused in its own turn
        opposite = other.labels[closed_and_open(other.labels, settings.position)[0]] if other else None
    disc = place_disc(labels, mandible, transform, side, settings, opposite)
    joint.row |= write_disc(disc, mandible, folder)
    joint.flags += disc.flags
    bone = mandible_in_scan(mandible, image, disc.registration)
    caption = "Red: the mandible, where the registration puts it."
    write_overlay(folder / f"{side}_registration.png", image.voxels, labels.voxels == DISC, bone, caption)
    return disc.surface


def _read_positions(
    joint: _Joint, closed: Volume, opened: Volume | None, mol: bool | None, settings: MriJointSettings
) -> None:
    """A disc whose position cannot be read may still be used."""
    shut = wide = None
    try:
        shut = read_position(closed, "closed", settings=settings.position)
        if opened:
            read = read_position(opened, "open", settings=settings.position)
            if surely_opened([closed, opened], shut, read, settings.position):
                wide = read.disc_position
            else:
                joint.flags.append("The condyle moved too little to tell an open mouth from a shift of the head.")
    except AnatomyError as error:
        joint.flags.append(f"The disc's position with the mouth {'open' if shut else 'closed'} was not read: {error}")
    if shut:
        joint.row |= {key: asdict(shut)[key] for key in ("clock_angle_deg", "thin_zone")}
        joint.row |= {
            "disc_position": str(shut.disc_position),
            "disc_position_open": str(wide or ""),
            "joint_class": str(classify_joint(shut.disc_position, wide, mol)),
        }


def _bears_the_condyle(joint: _Joint, settings: MriJointSettings) -> bool:
    """Whether contact is to use this disc. Pressed on a displaced one, a condyle slips off and the solve fails."""
    if joint.row.get("disc_position") != DiscPosition.DISPLACED or settings.displaced_disc == "solve":
        return True
    if settings.displaced_disc == "refuse":
        raise AnatomyError(
            "the disc is displaced, and the tissue behind it, which may bear the condyle, is not modelled. "
            'To use the generic disc instead, set displaced_disc = "generic" under [mri].'
        )
    joint.flags.append("The generic disc stands in for the displaced one.")
    return False
