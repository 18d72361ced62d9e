"""One person through the stages. A failure is recorded, and stops only what builds on it."""

import time
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec

from anatomy.model import SIDES
from studies.settings import StudySettings
from studies.stages import NEEDS
from studies.stages.job import Job, Outcome
from tmjlab.errors import InputError, TmjlabError
from tmjlab.files import write_text


class Attempts:
    """The time and the failures of each stage, which may be attempted once for each side."""

    def __init__(self, job: Job) -> None:
        self.job = job
        self.seconds: dict[str, float] = {}
        self.failures: dict[str, list[str]] = {}

    @contextmanager
    def of(self, stage: str) -> Iterator[None]:
        start = time.perf_counter()
        try:
            yield
        except TmjlabError as error:
            self.failures.setdefault(stage, []).append(str(error))
        except Exception as error:  # a fault of ours must not cost the other people their results
            write_text(self.job.folder / f"{stage}_error.txt", traceback.format_exc())
            message = f"Unexpected {type(error).__name__}: {error}. Please report it, with {stage}_error.txt."
            self.failures.setdefault(stage, []).append(message)
        self.seconds[stage] = self.seconds.get(stage, 0) + time.perf_counter() - start

    def record(self, outcome: Outcome) -> None:
        earlier = next((name for name in NEEDS if name in self.failures), None)
        for stage in self.job.stages:
            if stage in self.failures:
                outcome.status(stage, "failed", " ".join(dict.fromkeys(self.failures[stage])), self.seconds[stage])
            elif stage in self.seconds:
                one_joint = earlier is not None and NEEDS[stage] == earlier
                message = f"One joint only, since {earlier} failed for the other." if one_joint else ""
                outcome.status(stage, "ok", message, self.seconds[stage])
            elif stage != "classify" or earlier == "measure":  # otherwise that is settled for the whole cohort
                outcome.status(stage, "skipped", f"Needs {earlier}, which failed.")


def process(job: Job) -> Outcome:
    """Engines are imported as their stages come up, so that measuring needs neither OpenSim nor dolfinx."""
    outcome, attempts = Outcome(job.participant.name), Attempts(job)
    mandible = bites = None
    from studies.stages import measure

    with attempts.of("measure"):
        mandible = measure.run(job, outcome)
    if mandible and "bite" in job.stages:
        from studies.stages import bite

        with attempts.of("bite"):
            bites = bite.run(job, outcome, mandible)
    if mandible and bites and "contact" in job.stages:
        from studies.pictures.joint import draw_joints
        from studies.stages import contact, nutrients

        joints, solutes = {}, {}
        for side in SIDES:
            with attempts.of("contact"):
                joints[side] = contact.run(job, outcome, side, mandible, bites)
            if side in joints and "nutrients" in job.stages:
                with attempts.of("nutrients"):
                    solutes[side] = nutrients.run(job, outcome, joints[side])
        if joints:
            with attempts.of("contact"):
                draw_joints(mandible, joints, solutes, job.settings, job.folder / "joints.png")
    attempts.record(outcome)
    return outcome


def check_engines(stages: tuple[str, ...]) -> None:
    if "contact" in stages and not (find_spec("dolfinx") and find_spec("sksparse")):
        raise InputError(
            "Contact and nutrients need dolfinx and scikit-sparse, which pip cannot install. Use ./run, or the conda "
            "environment of environment.yml, or leave them out with --stages measure,bite,classify."
        )


def compile_solvers(settings: StudySettings) -> None:
    from diffusion_metabolism import nutrients
    from fem import contact

    contact.warm_up(settings.contact)
    nutrients.warm_up()
