"""From the mandible to the points of bone that the classifier sees."""

from anatomy.model import Floats
from mandible_ml.voxels import bone_points
from studies.stages.job import Job, Outcome


def run(job: Job, outcome: Outcome) -> Floats:
    return bone_points(job.earlier.of("measure")["mandible"].surface, job.settings.classifier)
