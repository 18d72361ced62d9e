"""One jaw as a rigid body with muscles: the plain data from which its OpenSim model is made."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from anatomy.model import SIDE_SIGN, SIDES, Floats, Landmarks, Mandible, Side, Surface
from musculoskeletal.attachments import Attachments, Source, estimate_attachments, width_scale
from musculoskeletal.settings import DEFAULTS, BiteSettings, Shift


@dataclass(frozen=True, eq=False)
class MuscleLine:
    """One straight Hill-type actuator. Its fibres are at their optimal length at `rest_length_mm`."""

    name: str  # such as masseter_superficial_2_left
    muscle: str
    side: Side
    origin_mm: Floats
    insertion_mm: Floats
    max_force_n: float
    tendon_share: float
    kept_length_mm: float | None = None  # the resting length from before an operation moved the insertion

    @property
    def rest_length_mm(self) -> float:
        return self.kept_length_mm or float(np.linalg.norm(self.origin_mm - self.insertion_mm))


@dataclass(frozen=True, eq=False)
class Inertia:
    mass_kg: float
    centre_mm: Floats
    tensor_kg_mm2: Floats  # about the centre


@dataclass(frozen=True, eq=False)
class JawModel:
    """Everything is in the jaw frame, with the teeth together."""

    bone: Surface
    landmarks: Landmarks
    inertia: Inertia
    lines: tuple[MuscleLine, ...]
    attachments: Source
    settings: BiteSettings
    assumptions: tuple[str, ...] = ()


def build_model(
    mandible: Mandible, attachments: Attachments | None = None, settings: BiteSettings = DEFAULTS
) -> JawModel:
    """Split each muscle into its lines, and weigh the bone. Without `attachments`, they are estimated."""
    estimated = estimate_attachments(mandible, settings)
    attachments = attachments or estimated
    origins = {**estimated.origins_mm, **attachments.origins_mm}
    insertions = {**estimated.insertions_mm, **attachments.insertions_mm}
    forward = np.array([width_scale(mandible.landmarks, settings), 0.0, 0.0])
    muscles = settings.muscles_in_use()
    lines = tuple(
        MuscleLine(
            name=f"{name}_{number}_{side}" if len(muscle.line_offsets_mm) > 1 else f"{name}_{side}",
            muscle=name,
            side=side,
            origin_mm=origins[name, side] + offset_mm * forward + _on(side, settings.shift.of_origin(name)),
            insertion_mm=insertions[name, side] + offset_mm * forward + _on(side, settings.shift.insertions),
            max_force_n=muscle.max_force_n / len(muscle.line_offsets_mm),
            tendon_share=muscle.tendon_share,
        )
        for side in SIDES
        for name, muscle in muscles.items()
        for number, offset_mm in enumerate(muscle.line_offsets_mm, start=1)
    )
    filled_in = [name for name in muscles if (name, "left") not in attachments.origins_mm]
    assumptions = (f"The attachments of {', '.join(filled_in)} are estimated.",) if filled_in else ()
    inertia = solid_inertia(mandible.surface, settings.bone_density_g_cm3)
    return JawModel(mandible.surface, mandible.landmarks, inertia, lines, attachments.source, settings, assumptions)


def _on(side: Side, shift: Shift) -> Floats:
    return np.array([shift.forward_mm, shift.outward_mm * SIDE_SIGN[side], shift.up_mm])


@lru_cache(maxsize=2)  # a sweep weighs one bone hundreds of times
def solid_inertia(surface: Surface, density_g_cm3: float) -> Inertia:
    """Of a closed surface filled evenly: a sum over the signed tetrahedra between the origin and its triangles."""
    corners = surface.points_mm[surface.triangles].astype(float)
    masses_kg = np.linalg.det(corners) / 6 * density_g_cm3 * 1e-6
    sums = corners.sum(axis=1)
    mass_kg = masses_kg.sum()
    centre_mm = masses_kg @ sums / (4 * mass_kg)
    terms = np.concatenate([corners, sums[:, None]], axis=1)
    second_moment = (masses_kg[:, None, None] * terms).reshape(-1, 3).T @ terms.reshape(-1, 3) / 20
    second_moment -= mass_kg * np.outer(centre_mm, centre_mm)
    return Inertia(float(mass_kg), centre_mm, np.trace(second_moment) * np.eye(3) - second_moment)
