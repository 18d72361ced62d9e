"""One picture of whichever joints were solved."""

from anatomy.model import SIDES
from studies.pictures.joint import draw_joints
from studies.stages.job import Job, Outcome


def run(job: Job, outcome: Outcome) -> None:
    joints = {side: joint for side in SIDES if (joint := job.earlier.joint(side))}
    solutes = {side: result for side in SIDES if (result := job.earlier.nutrients(side))}
    if joints:
        draw_joints(job.earlier.of("measure")["mandible"], joints, solutes, job.settings, job.folder / "joints.png")
