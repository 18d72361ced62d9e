"""Cohorts with a known truth, for the classifier's benchmarks: generated jaws, or warped copies of public ones."""

from dataclasses import dataclass, replace
from functools import cache

import numpy as np
from timing import public_data

from anatomy.generated import generate_jaw, random_shape
from anatomy.mandible import load_mandible
from anatomy.model import Landmarks, Surface
from anatomy.regions import label_regions
from mandible_ml.settings import ClassifierSettings
from mandible_ml.voxels import bone_points

PEOPLE = 104
DEFECT_DIAMETER_MM = 12.0
SITES = {"chin": "left", "ramus": "right", "condyle": "left"}


@dataclass(frozen=True)
class Jaw:
    surface: Surface
    regions: np.ndarray
    bone_mm: np.ndarray
    length_mm: float
    source: int


@cache
def public_jaws() -> list:
    """One scan a person."""
    paths = sorted(public_data().glob("mandibles/oncologist/*.nrrd"))
    return [load_mandible(path) for path in paths if path.stem != "0522c0727b"]


def warped_copy(mandible, rng: np.random.Generator) -> tuple[Surface, Landmarks]:
    """A 3% random affine map, and a smooth ripple of 1 mm."""
    linear = np.eye(3) + 0.03 * rng.normal(size=(3, 3))
    waves, phases = rng.normal(size=(3, 3)) / 30, rng.uniform(0, 2 * np.pi, 3)

    def warp(points_mm):
        return points_mm @ linear.T + np.sin(points_mm @ waves + phases)

    landmarks = Landmarks({name: warp(point) for name, point in mandible.landmarks.points_mm.items()})
    return replace(mandible.surface, points_mm=warp(mandible.surface.points_mm)), landmarks


def defect_centre(site: str, surface: Surface, landmarks: Landmarks, rng: np.random.Generator) -> np.ndarray:
    """A point of the surface, which differs by about a millimetre from jaw to jaw."""
    at, side = landmarks.at, SITES[site]
    aim = {
        "chin": at("pogonion") + np.array([0, 9.0, 0]),
        "ramus": (at("ramus_front", side) + at("ramus_back", side)) / 2,
        "condyle": at("condylion", side),
    }[site] + rng.normal(size=3)
    return surface.points_mm[np.linalg.norm(surface.points_mm - aim, axis=1).argmin()]


def make_cohort(
    origin: str, planted: str, seed: int, settings: ClassifierSettings, people: int = PEOPLE
) -> tuple[list[Jaw], np.ndarray]:
    """`planted` is a site of SITES, "size" (cases are 5% smaller) or "nothing". Every second jaw is a case."""
    rng = np.random.default_rng(seed)
    is_case = np.arange(people) % 2 == 1
    jaws = []
    for number, case in enumerate(is_case):
        source = number if origin == "generated" else number // 2 % len(public_jaws())
        if origin == "generated":
            made = generate_jaw(random_shape(rng))
            surface, landmarks = made.surface, made.landmarks
        else:
            surface, landmarks = warped_copy(public_jaws()[source], rng)
        regions = label_regions(surface.points_mm, landmarks)
        scale = 0.95 if case and planted == "size" else 1.0
        surface = replace(surface, points_mm=scale * surface.points_mm)
        bone_mm = bone_points(surface, settings)
        if case and planted in SITES:
            distance_mm = np.linalg.norm(bone_mm - defect_centre(planted, surface, landmarks, rng), axis=1)
            bone_mm = bone_mm[distance_mm > DEFECT_DIAMETER_MM / 2]
        condylions = np.array([landmarks.at("condylion", side) for side in ("left", "right")])
        length_mm = scale * np.linalg.norm(condylions - landmarks.at("gnathion"), axis=1).mean()
        jaws.append(Jaw(surface, regions, bone_mm, length_mm, source))
    return jaws, is_case
