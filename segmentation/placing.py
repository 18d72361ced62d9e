"""Which of a person's scans show which joint, and a closed-mouth disc laid on its mandible."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import RigidTransform

from anatomy.grid import Volume
from anatomy.model import Mandible, Mask, Side, Surface
from anatomy.voxels import occupancy
from segmentation.disc_surface import disc_surface
from segmentation.joint_settings import CONDYLE, DISC, MriJointSettings, PositionSettings
from segmentation.masks import label_points_mm
from segmentation.position import require_closed
from segmentation.registration import HEAD_MM, Registration, register
from tmjlab.errors import AnatomyError

DEFAULTS = MriJointSettings()
OPENING = np.array([0, -0.8, -0.6])  # in LPS: the condyle glides forward and down


@dataclass(frozen=True, eq=False)
class PlacedDisc:
    surface: Surface  # in the jaw frame
    volume_mm3: float
    slices: int
    registration: Registration
    flags: tuple[str, ...]


def place_disc(
    labels: Volume,
    mandible: Mandible,
    transform: RigidTransform | None = None,
    side: Side | None = None,
    settings: MriJointSettings = DEFAULTS,
) -> PlacedDisc:
    """`labels` are of one joint with the mouth closed. Without a transform, its condyle is fitted to the mandible."""
    require_closed(labels, settings.position)
    disc = disc_surface(labels, settings)
    fit = register(labels, mandible, transform, side, settings.registration)
    flags = list(disc.flags)
    if fit.error_mm is None:
        flags.append("With no condyle label, the transform could be checked only roughly.")
    elif fit.error_mm > settings.registration.flagged_error_mm:
        flags.append(
            f"The labelled condyle lies {fit.error_mm:.2f} mm from the mandible. Check that both are one person's."
        )
    surface = Surface(fit.mri_to_jaw.apply(disc.surface.points_mm), disc.surface.triangles)
    return PlacedDisc(surface, disc.volume_mm3, disc.slices, fit, tuple(flags))


def mandible_in_scan(mandible: Mandible, scan: Volume, registration: Registration) -> Mask:
    """Where the registration puts the mandible among the scan's voxels, to be looked at."""
    indices = scan.to_indices(registration.mri_to_jaw.inv().apply(mandible.surface.points_mm))
    slices, rows, columns = scan.voxels.shape
    return occupancy(
        Surface(indices, mandible.surface.triangles), origin_mm=(0, 0, 0), spacing_mm=1.0, shape=(slices, rows, columns)
    )


def closed_and_open(scans: Sequence[Volume], settings: PositionSettings) -> tuple[int, int | None]:
    """Which of one joint's labelled scans to use for each position, from how far forward and down the condyle is.

    The scans must share the scanner's coordinates, as those of one visit do. Of several closed ones, that with
    the thinnest slices is taken.
    """
    usable = [number for number, scan in enumerate(scans) if (scan.voxels == DISC).any()]
    if len(scans) == 1 or not usable:
        return 0, None
    condyles = [label_points_mm(scan, CONDYLE) for scan in scans]
    if not all(map(len, condyles)):
        raise AnatomyError(
            f"{len(scans)} scans show it, and without a condyle in each the closed one cannot be told. "
            "Give the closed-mouth scan alone, or use a model that labels the condyle."
        )
    heads = np.array([each[each[:, 2] > each[:, 2].max() - HEAD_MM].mean(axis=0) for each in condyles])
    travel = heads @ OPENING - (heads @ OPENING).min()
    closed = np.flatnonzero(travel < settings.least_opening_mm).tolist()
    best = min(closed, key=lambda number: (number not in usable, round(scans[number].spacing_mm[0], 1), travel[number]))
    return int(best), None if len(closed) == len(scans) else int(travel.argmax())
