"""A generated patient: a mandible in one scanner's coordinates, and MRI of both joints in another's."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial.transform import RigidTransform, Rotation

from anatomy.generated import generate_jaw, random_shape
from anatomy.grid import Volume
from anatomy.joint import LPS_TO_JAW
from anatomy.model import SIDE_SIGN, SIDES, Floats, Side, Surface
from segmentation.generated.joint import Condyle, Pose, Roof, closed_pose, open_pose
from segmentation.generated.scanner import SAMPLES_A_SLICE, SCANNERS, Scanner, acquire, paint
from segmentation.position_classes import JointClass

PIXELS = 96
FIELD_CENTRE_MM = np.array([9.5, 0, -3])  # in the condyle's frame
FIELD_FOLLOWS = 0.5  # share of the condyle's glide, so that a disc that is pushed ahead stays in so small a field
KINDS, KIND_SHARES = ("normal", "reducing", "stuck"), (0.45, 0.2, 0.35)
LIMITED_IF_STUCK, LIMITED_OTHERWISE = 0.55, 0.08
FOLDED_IF_STUCK = 0.6


@dataclass(frozen=True, eq=False)
class GeneratedScan:
    """The classes are those that were drawn before the joint was built. No rule has read them from the labels."""

    side: Side
    mouth: str  # closed or open
    image: Volume
    labels: Volume
    joint_class: JointClass
    disc_displaced: bool  # in this position of the mouth
    disc_folded: bool
    condyle_centre_mm: Floats  # LPS, like the crest
    crest_mm: Floats
    condyle_past_crest: bool


@dataclass(frozen=True, eq=False)
class GeneratedPatient:
    mandible: Surface  # LPS, in a pose of its own
    mri_to_mandible: RigidTransform
    site: str
    mol: bool
    scans: tuple[GeneratedScan, ...]


def generate_patient(rng: np.random.Generator, site: str = "A", kind: str | None = None) -> GeneratedPatient:
    """`kind` makes both discs "normal", "reducing" or "stuck". Without it each is drawn by chance."""
    jaw = generate_jaw(random_shape(rng))
    jaw_to_mri, jaw_to_file = _head_pose(rng, 5), _head_pose(rng, 40)
    kinds = [kind or rng.choice(KINDS, p=KIND_SHARES) for _ in SIDES]
    mol = bool(rng.random() < (LIMITED_IF_STUCK if "stuck" in kinds else LIMITED_OTHERWISE))
    stuck = JointClass.WITHOUT_REDUCTION_LIMITED if mol else JointClass.WITHOUT_REDUCTION_NOT_LIMITED
    classes = {"normal": JointClass.NORMAL, "reducing": JointClass.WITH_REDUCTION, "stuck": stuck}

    scans = []
    for side, drawn in zip(SIDES, kinds, strict=True):
        condyle = Condyle(jaw, side)
        roof = Roof(condyle, rng)
        folded = bool(drawn == "stuck" and rng.random() < FOLDED_IF_STUCK)
        closed = closed_pose(condyle, roof, drawn != "normal", folded, rng)
        opened = open_pose(closed, drawn != "stuck", mol, rng)
        # The mandible's file holds the jaw where the closed scan has it, so a condyle that sank back stays in place.
        axes = jaw_to_mri.rotation.apply(condyle.axes)
        origin = jaw_to_mri.apply(condyle.origin_mm) - closed.motion.translation @ axes
        grid = _grid(SCANNERS[site], side, origin, axes, rng)
        for mouth, pose, displaced in (("closed", closed, drawn != "normal"), ("open", opened, drawn == "stuck")):
            aimed = replace(grid, origin_mm=grid.origin_mm + FIELD_FOLLOWS * pose.motion.translation[0] * axes[0])
            image, labels = _scan(pose, aimed, origin, axes, SCANNERS[site], rng)
            centre, crest = pose.motion.translation, roof.place(roof.crest_mm)[0]
            points = origin + centre @ axes, origin + crest @ axes
            past = bool(centre[0] > crest[0])
            scans.append(GeneratedScan(side, mouth, image, labels, classes[drawn], displaced, folded, *points, past))
    mandible = Surface(jaw_to_file.apply(jaw.surface.points_mm), jaw.surface.triangles)
    return GeneratedPatient(mandible, jaw_to_file * jaw_to_mri.inv(), site, mol, tuple(scans))


def _head_pose(rng: np.random.Generator, spread_mm: float) -> RigidTransform:
    turn = Rotation.from_rotvec(rng.normal(0, (6, 3, 3)), degrees=True)
    return RigidTransform.from_components(rng.normal(0, spread_mm, 3), turn * Rotation.from_matrix(LPS_TO_JAW.T))


def _grid(scanner: Scanner, side: Side, origin_mm: Floats, axes: Floats, rng: np.random.Generator) -> Volume:
    """Slices across the condyle's long axis, as a radiographer would aim them, with columns level in the scanner."""
    left = Rotation.from_rotvec(rng.normal(0, 3, 3), degrees=True).apply(axes[1] * SIDE_SIGN[side])
    back = np.cross((0, 0, 1), left)
    back /= np.linalg.norm(back)
    steps = np.array([left * scanner.slice_mm, np.cross(back, left) * scanner.pixel_mm, back * scanner.pixel_mm])
    shape = np.array([scanner.slices, PIXELS, PIXELS])
    centre = origin_mm + (FIELD_CENTRE_MM + rng.uniform(-1, 1, 3) * (2, 1.5, 3)) @ axes
    return Volume(np.zeros(shape, np.uint8), centre - (shape - 1) / 2 @ steps, steps)


def _scan(
    pose: Pose, grid: Volume, origin_mm: Floats, axes: Floats, scanner: Scanner, rng: np.random.Generator
) -> tuple[Volume, Volume]:
    indices = np.moveaxis(np.indices((scanner.slices * SAMPLES_A_SLICE, PIXELS, PIXELS), dtype=float), 0, -1)
    middle = SAMPLES_A_SLICE // 2
    indices[..., 0] = (indices[..., 0] - middle) / SAMPLES_A_SLICE
    tissue, labels = paint(pose, (grid.to_lps(indices) - origin_mm) @ axes.T, rng)
    return grid.with_voxels(acquire(tissue, scanner, rng)), grid.with_voxels(labels[middle::SAMPLES_A_SLICE].copy())
