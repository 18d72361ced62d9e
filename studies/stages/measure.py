"""From the file to landmarks, measures and a picture to check them by."""

from anatomy.mandible import load_mandible
from anatomy.measures import measure
from anatomy.model import Mandible
from anatomy.slicer import write_landmarks
from studies.cohort import Participant
from studies.folder import LANDMARKS
from studies.pictures.jaw import draw_landmarks
from studies.settings import StudySettings
from studies.stages.job import Job, Outcome, scalars
from tmjlab.errors import InputError


def load(person: Participant, settings: StudySettings) -> Mandible:
    if "mandible" not in person.files:
        raise InputError("No mandible is given. Fill in the path in the cohort table.")
    return load_mandible(
        person.files["mandible"], label=person.label, landmarks=person.files.get("landmarks"), settings=settings.anatomy
    )


def run(job: Job, outcome: Outcome) -> dict[str, object]:
    mandible = load(job.participant, job.settings)
    measures = measure(mandible, job.settings.anatomy)
    write_landmarks(mandible, job.folder / LANDMARKS)
    draw_landmarks(mandible, job.folder / "jaw.png")
    scan = {"slice_mm": max(mandible.voxel_mm)} if mandible.voxel_mm else {}
    for side, of_side in measures.sides.items():
        outcome.add("morphometrics", side=side, **scalars(of_side), **scalars(measures), **scan)
    outcome.note("measure", "flag", *measures.flags)
    outcome.note("measure", "assumption", *mandible.assumptions)
    if given := mandible.landmarks.given:
        source = job.participant.files["landmarks"].name
        outcome.note("measure", "correction", f"From {source}: {', '.join(sorted(given))}.")
    return {"mandible": mandible, "measures": measures}
