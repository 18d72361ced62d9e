"""From a person's MRI to the discs that contact will use."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

from anatomy.model import JointGeometry, Mandible, Side
from studies.cohort import Participant
from studies.settings import StudySettings
from studies.stages.contact import geometry_with
from studies.stages.job import Job, Outcome
from studies.stages.steps import disc_from_mri
from tmjlab.errors import InputError

if TYPE_CHECKING:
    from studies.stages.mri import MriResult


def run(job: Job, outcome: Outcome) -> "MriResult":
    result = _measure(job.participant, job.earlier.of("measure")["mandible"], job.settings, job.folder / "mri")
    for row in result.rows:
        outcome.add("mri", **{name: value for name, value in row.items() if name != "participant"})
    outcome.note("mri", "flag", *result.flags)
    outcome.note("mri", "assumption", *result.assumptions)
    return result


def geometry_of(person: Participant, mandible: Mandible, side: Side, settings: StudySettings) -> JointGeometry:
    """The joint as a study would build it, for work outside one."""
    with TemporaryDirectory() as scratch:
        mri = _measure(person, mandible, settings, Path(scratch)) if disc_from_mri(person, side) else None
    return geometry_with(person, mandible, side, mri)


def _measure(person: Participant, mandible: Mandible, settings: StudySettings, folder: Path) -> "MriResult":
    if "mri_model" not in person.files:
        raise InputError(f"{person.name} has an MRI, and no model is given to segment it. Add --mri-model.")
    from studies.stages.mri import measure_discs

    files = person.files
    return measure_discs(
        mandible,
        mri=files["mri"],
        model=files["mri_model"],
        mol=person.mol,
        transform=files.get("mri_transform"),
        settings=settings.mri,
        folder=folder,
    )
