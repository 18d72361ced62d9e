"""From the mandible to muscle and joint forces at each bite force."""

from dataclasses import replace

import numpy as np
import pandas as pd

from anatomy.model import Mandible, Surface
from musculoskeletal.attachments import read_attachments
from musculoskeletal.balance import BITE_LANDMARKS
from musculoskeletal.bite import BiteResult, solve_bite
from musculoskeletal.export import save_analysis
from musculoskeletal.model import JawModel, build_model
from musculoskeletal.settings import DEFAULTS, BiteSettings
from musculoskeletal.trial import Trial, pattern_at, read_trial, solve_trial
from studies.cohort import Participant
from studies.pictures.trial import draw_trial
from studies.settings import StudySettings
from studies.stages.job import Job, Outcome
from studies.stages.steps import RECORDINGS
from tmjlab.errors import OutOfRangeError
from tmjlab.tables import write_table

NO_BONE = Surface(np.empty((0, 3)), np.empty((0, 3), int))
OPENERS_ADDED = (
    "The closers alone cannot balance all of the recording, so trial.csv also has the digastric and hyoid muscles. "
    "The held bites do not."
)


def model_of(person: Participant, mandible: Mandible, settings: BiteSettings) -> JawModel:
    path = person.files.get("attachments")
    return build_model(mandible, read_attachments(path, mandible, settings) if path else None, settings)


def trial_of(person: Participant, settings: StudySettings) -> Trial | None:
    recordings = {name: person.files[name] for name in RECORDINGS if name in person.files}
    return read_trial(**recordings, settings=settings.bite) if recordings else None


def held_bite(model: JawModel, force_n: float, trial: Trial | None, settings: StudySettings) -> BiteResult:
    """A recording with bite force lends the EMG and the pose that it had at this force."""
    at = settings.protocol.bite_point
    if trial is None or trial.bite_force_n is None:
        return solve_bite(model, force_n, at=at)
    pattern = pattern_at(trial, force_n, settings.bite)
    return solve_bite(model, force_n, at=at, emg=pattern.emg, pose=pattern.pose)


def run(job: Job, outcome: Outcome) -> dict[str, object]:
    mandible, protocol = job.earlier.of("measure")["mandible"], job.settings.protocol
    model, trial = model_of(job.participant, mandible, job.settings.bite), trial_of(job.participant, job.settings)
    bites = [held_bite(model, force_n, trial, job.settings) for force_n in protocol.bite_forces_n]
    if trial:
        try:
            _write_trial(model, trial, job)
        except OutOfRangeError:  # a bite gauge holds the mouth open, and at rest the stretched closers must be opposed
            if job.settings.bite.openers:
                raise
            with_openers = job.settings.bite.model_copy(update={"openers": True})
            _write_trial(model_of(job.participant, mandible, with_openers), trial, job)
            outcome.note("bite", "assumption", OPENERS_ADDED)
    save_analysis(model, bites[-1], job.folder / "opensim")
    outcome.note("bite", "assumption", *model.assumptions, *(trial.assumptions if trial else ()))
    tooth = BITE_LANDMARKS[protocol.bite_point]
    for bite in bites:
        load = {"bite_point": protocol.bite_point, "bite_force_n": bite.bite_force_n}
        for side, joint in bite.joint_loads.items():
            outcome.add(
                "joint_forces",
                side=side,
                **load,
                joint_force_n=bite.joint_force_n(side),
                moment_arm_ratio=bite.moment_arm_ratio,
                attachments=bite.attachments,
                **{f"joint_force_{axis}_n": part_n for axis, part_n in zip("xyz", joint.force_n, strict=True)},
                frame=bite.frame,
                bite_point_source="given" if tooth in mandible.landmarks.given else "estimated",
                activation="least squares" if bite.emg_activations is None else "from EMG",
                residual=bite.residual,
            )
        for index, line in enumerate(model.lines):
            outcome.add(
                "muscle_forces",
                side=line.side,
                **load,
                muscle=line.name,
                force_n=bite.muscle_forces_n[index],
                activation=bite.activations[index],
                length_mm=bite.muscle_lengths_mm[index],
                moment_arm_mm=bite.moment_arms_mm[index],
                attachments=bite.attachments,
            )
    # The study already holds the bone and the settings, and `PersonResults.jaw_model` puts them back.
    return {"bites": bites, "model": replace(model, bone=NO_BONE, settings=DEFAULTS)}


def _write_trial(model: JawModel, trial: Trial, job: Job) -> None:
    history, folder = solve_trial(model, trial, at=job.settings.protocol.bite_point), job.folder
    columns = {"time_s": history.time_s, "bite_force_n": history.bite_force_n}
    for side, forces_n in history.joint_forces_n.items():
        columns[f"joint_force_{side}_n"] = np.linalg.norm(forces_n, axis=1)
        columns |= {f"joint_force_{side}_{axis}_n": part_n for axis, part_n in zip("xyz", forces_n.T, strict=True)}
    columns |= {"moment_arm_ratio": history.moment_arm_ratio, "residual": history.residual}
    for suffix, values in (("n", history.muscle_forces_n), ("activation", history.activations)):
        columns |= {f"{name}_{suffix}": each for name, each in zip(history.muscle_names, values.T, strict=True)}
    write_table(pd.DataFrame(columns).assign(attachments=history.attachments), folder / "trial.csv")
    draw_trial(model, history, folder / "trial.png")
