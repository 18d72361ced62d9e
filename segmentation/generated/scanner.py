"""Tissues round a generated joint, and two scanners that see them in thick, noisy slices."""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np
from scipy import ndimage

from anatomy.model import Floats, Indices
from segmentation.generated.joint import CARTILAGE_MM, Pose
from segmentation.joint_settings import CONDYLE, DISC, TEMPORAL_BONE

SAMPLES_A_SLICE = 3
LABELLED_NECK_MM, LABELLED_FRONT_MM = 15.0, 11.0  # the condyle's label ends this far below and ahead of its poles

Tissue = IntEnum("Tissue", "FAT RETRODISCAL MUSCLE TENDON FLUID CARTILAGE DISC CORTEX MARROW BRAIN AIR", start=0)


@dataclass(frozen=True)
class Scanner:
    pixel_mm: float
    slice_mm: float
    slices: int
    signal: tuple[float, ...]  # of each Tissue
    blur_pixels: float
    noise: float
    full_scale: int


SCANNERS = {
    # Proton density in a strong field, and T2 in a weak one.
    "A": Scanner(0.45, 2.5, 12, (0.8, 0.55, 0.42, 0.2, 0.8, 0.5, 0.2, 0.08, 0.72, 0.55, 0.02), 0.55, 0.035, 1500),
    "B": Scanner(0.5, 3.0, 10, (0.6, 0.42, 0.26, 0.13, 1.0, 0.36, 0.14, 0.07, 0.5, 0.5, 0.02), 0.8, 0.05, 400),
}


def paint(pose: Pose, points_mm: Floats, rng: np.random.Generator) -> tuple[Indices, Indices]:
    """The tissue and the label at each point. Tendons, vessels and the eminence's cortex are as dark as the disc."""
    roof = pose.roof
    x, y, z = np.moveaxis(points_mm, -1, 0)
    arc, depth = roof.arc_and_depth_mm(points_mm)
    seated = pose.motion.inv().apply(points_mm.reshape(-1, 3)).reshape(points_mm.shape)
    bone = pose.condyle.bone.depth_mm(seated)
    tissue = np.full(x.shape, Tissue.FAT, np.uint8)

    tissue[(arc < pose.disc.rear_mm + 2) & (depth < 7) & (z > -6)] = Tissue.RETRODISCAL
    ahead = seated[..., 0] - 4
    fan = (z - pose.motion.translation[2] + 4 + 0.1 * ahead) / (4.5 + 0.3 * ahead.clip(0))
    muscle = (ahead > 0) & (np.abs(fan) < 1.2) & (y < rng.uniform(3, 9))
    tissue[muscle] = Tissue.MUSCLE
    for level in rng.uniform(-0.9, 0.9, 2):
        tissue[muscle & (np.abs(fan - level) < rng.uniform(0.06, 0.16)) & (ahead < rng.uniform(8, 20))] = Tissue.TENDON
    for centre_x, centre_z, lean in rng.uniform((-11, -18, -0.3), (25, -5, 0.3), (4, 3)):
        tissue[np.hypot(x - centre_x - lean * y, z - centre_z) < rng.uniform(0.6, 1.4)] = Tissue.TENDON
    if rng.random() < 0.35:
        front = pose.disc.rear_mm + roof.disc_length_mm * pose.disc.shortening
        tissue[((arc - front) / 4) ** 2 + (depth / rng.uniform(1.5, 3.5)) ** 2 + (y / 9) ** 2 < 1] = Tissue.FLUID

    disc = pose.inside_disc(arc, y, depth) & (bone < -CARTILAGE_MM) & (depth > 0)
    tissue[disc] = Tissue.DISC
    tissue[((bone > -CARTILAGE_MM) & (seated[..., 2] > -2)) | (depth < 0)] = Tissue.CARTILAGE
    tissue[bone > 0] = Tissue.CORTEX
    tissue[bone > rng.uniform(0.6, 1) + 0.06 * (-seated[..., 2]).clip(0, 12)] = Tissue.MARROW

    under_brain = roof.top_mm + rng.uniform(2.5, 4) + 0.004 * x**2 - z
    temporal = (depth < -CARTILAGE_MM) & (under_brain > 0)
    cortex_mm = 0.8 + rng.uniform(0.2, 1.6) * np.exp(-(((arc - roof.crest_mm + 3) / 5) ** 2))
    tissue[temporal] = Tissue.CORTEX
    tissue[temporal & (depth < -CARTILAGE_MM - cortex_mm) & (under_brain > 1)] = Tissue.MARROW
    tissue[under_brain <= 0] = Tissue.BRAIN
    ear = (np.hypot(x + rng.uniform(15, 17), (z - rng.uniform(0, 3)) / 1.3) < 3.8) & temporal
    tissue[ear] = Tissue.AIR

    labels = np.zeros(x.shape, np.uint8)
    labels[disc] = DISC
    labels[(bone > 0) & (seated[..., 2] > -LABELLED_NECK_MM) & (seated[..., 0] < LABELLED_FRONT_MM)] = CONDYLE
    labels[temporal & ~ear] = TEMPORAL_BONE
    return tissue, labels


def acquire(tissue: Indices, scanner: Scanner, rng: np.random.Generator) -> Indices:
    """Average `SAMPLES_A_SLICE` planes into each slice, and add texture, a coil's shading, blur and Rician noise."""
    signal = (np.array(scanner.signal) * rng.uniform(0.88, 1.12, len(Tissue)))[tissue]
    image = signal.reshape(-1, SAMPLES_A_SLICE, *tissue.shape[1:]).mean(axis=1)
    for sigma, strength in (((0.5, 1.5, 2.5), 0.09), ((2, 8, 8), 0.07)):
        texture = ndimage.gaussian_filter(rng.standard_normal(image.shape), sigma, mode="wrap")
        image *= np.exp(strength * texture / texture.std())
    ramps = np.meshgrid(*(np.linspace(-1, 1, count) for count in image.shape), indexing="ij")
    image *= np.exp(np.tensordot(rng.normal(0, 0.12, 3), ramps, axes=1))
    image = ndimage.gaussian_filter(image, (0, scanner.blur_pixels, scanner.blur_pixels))
    real, imaginary = rng.normal(0, scanner.noise, (2, *image.shape))
    return np.asarray(np.hypot(image + real, imaginary) * scanner.full_scale).astype(np.int16)
