"""Laying a closed-mouth MRI on its mandible, by the user's transform or by fitting the labelled condyle."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy.optimize import least_squares
from scipy.spatial.transform import RigidTransform, Rotation
from skimage.measure import find_contours

from anatomy.grid import Volume
from anatomy.joint import LPS_TO_JAW
from anatomy.model import SIDES, Floats, Indices, Mandible, Side
from segmentation.bone_distance import BoneDistance
from segmentation.joint_settings import CONDYLE, DISC, RegistrationSettings
from segmentation.masks import label_points_mm, main_piece, outline_distance_mm, side_in_scanner
from segmentation.planes import as_sagittal
from tmjlab.errors import AnatomyError

DEFAULTS = RegistrationSettings()
BOX_MM = (np.array([-20.0, -20, -32]), np.array([22.0, 20, 8]))  # round the top of the condyle
REACH_MM = 3.0
HEAD_MM, NECK_MM = 7.0, 20.0  # below the label's top: what the fit starts from, and what it uses
CUT_COSINE = 0.7  # an outline that faces downward more squarely than this is where the label stops, not the bone
OUTLIER_MM = 0.3
START_PITCHES_DEG = (-20, 0, 20)
LEAST_SLICES = 4
MAX_DISC_DISTANCE_MM = 18.0  # of its centroid from the condyle's centre
CLEARLY_BETTER = 0.75  # of another fit's error
TURN_ARM_MM = 10.0  # makes turns lengths


@dataclass(frozen=True, eq=False)
class Registration:
    side: Side
    method: Literal["transform", "condyle"]
    mri_to_jaw: RigidTransform
    error_mm: float | None  # mean distance of the condyle's outline from the mandible; None without that label
    uncertainty_mm: float | None  # standard error of the disc's place after a fit
    span_error_mm: float | None = None  # from condyle to condyle: the MRI's less the mandible's, if both were fitted


@dataclass(frozen=True, eq=False)
class _Outline:
    points_mm: Floats
    slices: Indices


def file_to_jaw(mandible: Mandible) -> RigidTransform:
    """From the coordinates of the mandible's file, in mm."""
    frame = mandible.frame
    return RigidTransform.from_components(-frame.axes @ frame.origin_mm, Rotation.from_matrix(frame.axes))


def side_of(point_mm: Floats, mandible: Mandible, transform: RigidTransform | None) -> Side | None:
    """Of a point of the MRI: by the transform if that takes it to a joint, or else by its place in the scanner."""
    if transform is None:
        return side_in_scanner(point_mm)
    landed = (file_to_jaw(mandible) * transform).apply(point_mm)
    side: Side = "left" if landed[1] > 0 else "right"
    near = np.linalg.norm(landed - mandible.landmarks.condyle_centre(side)) < 2 * MAX_DISC_DISTANCE_MM
    return side if near else side_in_scanner(point_mm) or side


def register(
    labels: Volume,
    mandible: Mandible,
    transform: RigidTransform | None = None,
    side: Side | None = None,
    settings: RegistrationSettings = DEFAULTS,
    opposite: Volume | None = None,
) -> Registration:
    """`transform` maps the MRI's points to those of the mandible's file. It is checked, and never improved.

    `opposite` are the labels of the other joint, in the same coordinates.
    """
    labels = as_sagittal(labels)
    disc = label_points_mm(labels, DISC)
    if not len(disc):
        raise AnatomyError(f"it has no disc (label {DISC}). Segment the disc.")
    outline = _outline(labels)
    if not (side := side or side_of(disc.mean(axis=0), mandible, transform)):
        raise AnatomyError(
            f"it lies at x = {disc[:, 0].mean():.0f} mm in the scanner, which does not tell its side. "
            "Export it with its original position, or give its side or a transform."
        )
    if transform is not None:
        return _checked(transform, outline, disc, mandible, side, settings)
    if outline is None:
        raise AnatomyError(
            f"it has no condyle (label {CONDYLE}) on {LEAST_SLICES} slices or more, so it cannot be fitted to the "
            "mandible. Label the condyle, or give a transform."
        )
    return _fitted(outline, _outline(as_sagittal(opposite)) if opposite else None, disc, mandible, side, settings)


def _outline(labels: Volume) -> _Outline | None:
    """Where the label's edge is the bone's. Points lie in the slices, so nothing is guessed between them."""
    mask = main_piece(labels.voxels == CONDYLE, labels.spacing_mm)
    indices, facing = [np.empty((0, 3))], [np.empty((0, 3))]
    for index in np.flatnonzero(mask.any(axis=(1, 2))):
        for line in find_contours(outline_distance_mm(mask[index], labels.spacing_mm[1:]), 0.0):
            indices.append(np.insert(line, 0, index, axis=1))
            facing.append(np.insert(np.gradient(line, axis=0)[:, ::-1] * (1, -1), 0, 0, axis=1) @ labels.steps_mm)
    points, outward = labels.to_lps(np.vstack(indices)), np.vstack(facing)
    keep = points[:, 2] > points[:, 2].max(initial=-np.inf) - NECK_MM
    keep &= outward[:, 2] > -CUT_COSINE * np.linalg.norm(outward, axis=1)
    slices = np.vstack(indices)[keep, 0].astype(int)
    return _Outline(points[keep], slices) if len(set(slices)) >= LEAST_SLICES else None


def _bone(mandible: Mandible, side: Side) -> BoneDistance:
    top = mandible.landmarks.at("condylion", side)
    return BoneDistance(mandible.surface, top + BOX_MM[0], top + BOX_MM[1], REACH_MM)


def _error_mm(bone: BoneDistance, outline: _Outline, to_jaw: RigidTransform) -> float:
    return float(np.abs(bone.depth_mm(to_jaw.apply(outline.points_mm))).mean())


def _checked(
    transform: RigidTransform,
    outline: _Outline | None,
    disc_mm: Floats,
    mandible: Mandible,
    side: Side,
    settings: RegistrationSettings,
) -> Registration:
    ways = [file_to_jaw(mandible) * each for each in (transform, transform.inv())]
    centres = np.array([mandible.landmarks.condyle_centre(each) for each in SIDES])
    landed = [way.apply(disc_mm.mean(axis=0)) for way in ways]
    away = float(np.linalg.norm(landed[0] - mandible.landmarks.condyle_centre(side)))
    fault, inverse_fits, error = "", np.linalg.norm(landed[1] - centres, axis=1).min() < MAX_DISC_DISTANCE_MM, None
    if away > MAX_DISC_DISTANCE_MM:
        fault = f"the transform puts the disc {away:.0f} mm from the {side} condyle."
    elif outline is not None:
        bone = _bone(mandible, side)
        error, inverse_error = (_error_mm(bone, outline, way) for way in ways)
        inverse_fits = inverse_error < CLEARLY_BETTER * error
        if error > settings.max_given_error_mm or inverse_fits:
            fault = f"under the transform, the condyle's outline lies {error:.1f} mm from the {side} condyle."
    if fault:
        remedy = "Its inverse fits: invert it." if inverse_fits else "Check the person, and that the mouth is closed."
        raise AnatomyError(f"{fault} {remedy} The MRI must be the moving image, and the mandible's scan the fixed one.")
    return Registration(side, "transform", ways[0], error, None)


class _Fit:
    """Six rigid motions about the head, and an even offset, so that a thin or generous label does not move the disc."""

    def __init__(self, outline: _Outline, mandible: Mandible, side: Side, bone: BoneDistance) -> None:
        self._outline, self._bone = outline, bone
        self._from_mm, self._to_mm = (
            (head.min(axis=0) + head.max(axis=0)) / 2
            for points in (outline.points_mm @ LPS_TO_JAW.T, mandible.condyles[side].points_mm)
            for head in [points[points[:, 2] > points[:, 2].max() - HEAD_MM]]
        )
        starts = [np.r_[0, np.radians(pitch) * TURN_ARM_MM, np.zeros(5)] for pitch in START_PITCHES_DEG]
        self._values = min((self._solve(start, outline.points_mm) for start in starts), key=lambda each: each[1])[0]
        self.to_jaw = self._transform(self._values)
        self.error_mm = _error_mm(self._bone, outline, self.to_jaw)
        self.centre_in_mri_mm = self.to_jaw.inv().apply(mandible.landmarks.condyle_centre(side))
        roll, self.pitch_deg, yaw = np.abs(np.degrees(self._values[:3] / TURN_ARM_MM))
        self.turn_deg = np.hypot(roll, yaw)

    def _transform(self, values: Floats) -> RigidTransform:
        turn = Rotation.from_rotvec(values[:3] / TURN_ARM_MM)
        shift = self._to_mm + values[3:6] - turn.apply(self._from_mm)
        return RigidTransform.from_components(shift, turn * Rotation.from_matrix(LPS_TO_JAW))

    def _solve(self, start: Floats, points_mm: Floats) -> tuple[Floats, float]:
        centred = points_mm @ LPS_TO_JAW.T - self._from_mm

        def residuals(values: Floats) -> Floats:
            moved = Rotation.from_rotvec(values[:3] / TURN_ARM_MM).apply(centred) + self._to_mm + values[3:6]
            return np.asarray(self._bone.depth_mm(moved) - values[6])

        limits = np.r_[np.full(6, np.inf), 1.0]
        found = least_squares(residuals, start, bounds=(-limits, limits), loss="cauchy", f_scale=OUTLIER_MM, ftol=1e-5)
        return found.x, found.cost

    def uncertainty_mm(self, disc_mm: Floats) -> float:
        """The jackknife over slices, since the errors of one slice's outline go together."""
        points, slices = self._outline.points_mm, self._outline.slices
        fits = [self._solve(self._values, points[slices != each])[0] for each in np.unique(slices)]
        places = np.array([self._transform(values).apply(disc_mm) for values in fits])
        return float(np.sqrt((len(fits) - 1) * places.var(axis=0).sum(axis=1).mean()))


def _fitted(
    outline: _Outline,
    opposite: _Outline | None,
    disc_mm: Floats,
    mandible: Mandible,
    side: Side,
    settings: RegistrationSettings,
) -> Registration:
    other_side, bones = SIDES[1 - SIDES.index(side)], {each: _bone(mandible, each) for each in SIDES}
    fit, other = (_Fit(outline, mandible, each, bones[each]) for each in (side, other_side))
    uncertainty, span_error = fit.uncertainty_mm(disc_mm), None
    # One condyle is much like a stranger's, but jaws differ widely in how far apart their two are.
    second = _Fit(opposite, mandible, other_side, bones[other_side]) if opposite else None
    if second and second.error_mm <= settings.max_given_error_mm:
        span = np.linalg.norm(np.subtract(*map(mandible.landmarks.condyle_centre, SIDES)))
        span_error = float(np.linalg.norm(fit.centre_in_mri_mm - second.centre_in_mri_mm) - span)
    if other.error_mm < fit.error_mm and other.turn_deg < fit.turn_deg:
        fault = (
            f"fits the {other_side} condyle ({other.error_mm:.2f} mm) better than the {side} ({fit.error_mm:.2f} mm)"
        )
    elif fit.error_mm > settings.max_error_mm:
        fault = (
            f"lies {fit.error_mm:.2f} mm from the {side} condyle at best, past the limit of {settings.max_error_mm:g}"
        )
    elif fit.turn_deg > settings.max_turn_deg or fit.pitch_deg > settings.max_pitch_deg:
        fault = f"fits the {side} one only with the head turned {fit.turn_deg:.0f}° and nodded {fit.pitch_deg:.0f}°"
    elif uncertainty > settings.max_uncertainty_mm:
        fault = f"fixes the disc's place only to {uncertainty:.1f} mm, as too little of its head and neck is labelled"
    elif span_error is not None and abs(span_error) > settings.max_span_error_mm:
        raise AnatomyError(
            f"the two condyles lie {abs(span_error):.1f} mm {'further apart' if span_error > 0 else 'closer'} in the "
            "MRI than on the mandible. Check that both are one person's. If the head was moved between the two "
            "sides' scans, raise max_span_error_mm under [mri.registration]."
        )
    else:
        return Registration(side, "condyle", fit.to_jaw, fit.error_mm, uncertainty, span_error)
    raise AnatomyError(
        f"the labelled condyle {fault}. Check the person, the side, the label and that the mouth is closed, "
        "or give a transform."
    )
