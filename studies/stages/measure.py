"""From the file to landmarks, measures and a picture to check them by."""

import numpy as np

from anatomy.mandible import load_mandible
from anatomy.measures import measure
from anatomy.model import Mandible, Surface
from anatomy.slicer import write_landmarks
from mandible_ml.voxels import bone_points
from studies.folder import LANDMARKS
from studies.pictures.jaw import draw_landmarks
from studies.stages.job import ClassifierInput, Job, Outcome, scalars
from tmjlab.errors import InputError


def run(job: Job, outcome: Outcome) -> Mandible:
    person, settings = job.participant, job.settings
    if "mandible" not in person.files:
        raise InputError("No mandible is given. Fill in the path in the cohort table.")
    mandible = load_mandible(
        person.files["mandible"], label=person.label, landmarks=person.files.get("landmarks"), settings=settings.anatomy
    )
    measures = measure(mandible, settings.anatomy)
    write_landmarks(mandible, job.folder / LANDMARKS)
    draw_landmarks(mandible, job.folder / "jaw.png")
    for side, of_side in measures.sides.items():
        outcome.add("morphometrics", side=side, **scalars(of_side), **scalars(measures))
    outcome.note("measure", "flag", *measures.flags)
    outcome.note("measure", "assumption", *mandible.assumptions)
    if given := mandible.landmarks.given:
        outcome.note("measure", "correction", f"From {person.files['landmarks'].name}: {', '.join(sorted(given))}.")
    if "classify" in job.stages:
        surface = Surface(mandible.surface.points_mm.astype(np.float32), mandible.surface.triangles.astype(np.int32))
        bone_mm = bone_points(mandible.surface, settings.classifier)
        outcome.classifier_input = ClassifierInput(bone_mm, surface, mandible.regions, mandible.frame)
    return mandible
