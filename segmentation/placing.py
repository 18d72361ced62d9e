"""Which of a person's scans show which joint, and a closed-mouth disc laid on its mandible."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import RigidTransform

from anatomy.grid import Volume
from anatomy.model import Floats, Mandible, Mask, Side, Surface
from anatomy.voxels import occupancy
from segmentation.disc_surface import disc_surface
from segmentation.joint_settings import CONDYLE, DISC, MriJointSettings, PositionSettings
from segmentation.masks import label_points_mm
from segmentation.position import Position, require_closed
from segmentation.position_classes import DiscPosition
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
    opposite: Volume | None = None,
) -> PlacedDisc:
    """`labels` are of one joint with the mouth closed. Without a transform, its condyle is fitted to the mandible.

    `opposite` are the labels of the other joint, from the same visit, by which the fit is checked.
    """
    position = require_closed(labels, settings.position)
    disc = disc_surface(labels, settings)
    fit = register(labels, mandible, transform, side, settings.registration, opposite)
    flags = list(disc.flags)
    if not position or position.disc_position != DiscPosition.NORMAL:
        flags.append(
            f"The disc's position is {position.disc_position if position else 'unknown'}. "
            "Contact does not model the tissue behind a displaced disc, which may bear the condyle."
        )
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
    travel = _travel_mm(scans)
    closed = np.flatnonzero(travel < settings.least_opening_mm).tolist()
    best = min(closed, key=lambda number: (number not in usable, round(scans[number].spacing_mm[0], 1), travel[number]))
    return int(best), None if len(closed) == len(scans) else int(travel.argmax())


def surely_opened(scans: Sequence[Volume], shut: Position, wide: Position, settings: PositionSettings) -> bool:
    """A head that shifts between two closed scans also moves the condyle, but not far, and not within its fossa."""
    if _travel_mm(scans).max() > settings.max_seated_mm:
        return True
    before, after = shut.condyle_ahead_of_fossa_mm, wide.condyle_ahead_of_fossa_mm
    return before is not None and after is not None and after - before >= settings.least_opening_mm


def _travel_mm(scans: Sequence[Volume]) -> Floats:
    """How far forward and down each scan's condyle is, in the scanner, from that furthest back."""
    condyles = [label_points_mm(scan, CONDYLE) for scan in scans]
    if not all(map(len, condyles)):
        raise AnatomyError(
            f"{len(scans)} scans show it, and without a condyle in each the closed one cannot be told. "
            "Give the closed-mouth scan alone, or use a model that labels the condyle."
        )
    heads = np.array([each[each[:, 2] > each[:, 2].max() - HEAD_MM].mean(axis=0) for each in condyles])
    return np.asarray(heads @ OPENING - (heads @ OPENING).min())
