"""One person through their steps. A failure is recorded, and stops only what builds on it."""

import re
import traceback
from collections.abc import Mapping
from dataclasses import dataclass, replace
from importlib import import_module
from operator import attrgetter
from pathlib import Path

from fem.engines import require_engines
from studies.cohort import Cohort, Participant, missing_inputs
from studies.folder import RECORD, participant_folder
from studies.inputs import input_digest
from studies.results import PersonResults
from studies.settings import StudySettings
from studies.stages.job import Job, Outcome
from studies.stages.steps import Step, steps_of
from studies.store import Kept, Store, key_of
from studies.versions import require_code
from tmjlab.errors import AnatomyError, InputError, TmjlabError, listing
from tmjlab.files import write_text
from tmjlab.progress import console


@dataclass(frozen=True, eq=False)
class Chain:
    """One person's work. The store says how far it has come."""

    participant: Participant
    stages: tuple[str, ...]
    settings: StudySettings
    store: Store
    digests: Mapping[str, str]  # of the input files, by column
    code: Mapping[str, str]  # the version of each step's module, as the run began

    @property
    def steps(self) -> list[Step]:
        return steps_of(self.participant, self.stages)

    def progress(self) -> tuple[dict[str, Kept], tuple[Step, str] | None]:
        """The steps that are done, and the next to do, with its key."""
        done: dict[str, Kept] = {}
        for step in self.steps:
            if all(name in done and not done[name].failure for name in step.needs):
                if not (kept := self.store.find(key := self._key(step, done))):
                    return done, (step, key)
                done[step.name] = kept
        return done, None

    def _key(self, step: Step, done: Mapping[str, Kept]) -> str:
        person = self.participant
        # Messages quote a file's name, and the whole path of one that is missing.
        files = {
            column: (path.name, self.digests[column] or str(path))
            for column, path in person.files.items()
            if column in step.files
        }
        return key_of(
            step.name,
            self.code[step.module],
            person.name,
            sorted(files.items()),
            [getattr(person, trait) for trait in step.traits],
            [attrgetter(key)(self.settings) for key in step.settings],
            {name: done[name].digest for name in step.needs + step.uses if name in done},
        )

    def give_up(self, cause: str) -> None:
        """Fail the step that a dead process was on, for this run only, so that the person's other steps can go on."""
        if pending := self.progress()[1]:
            with self.store.adding(pending[1]) as draft:
                draft.failure, draft.lasting = cause, False


def process(chain: Chain) -> None:
    if not (chain.store.study / RECORD).exists():
        raise InputError(f"A worker cannot see {chain.store.study}. Put the study on a disk that all workers share.")
    while True:
        done, pending = chain.progress()
        if not pending:
            return
        _compute(chain, *pending, done)


def _compute(chain: Chain, step: Step, key: str, done: Mapping[str, Kept]) -> None:
    name, files = chain.participant.name, chain.participant.files
    person = replace(chain.participant, files={column: files[column] for column in step.files if column in files})
    earlier = {each: done[each].folder for each in step.needs + step.uses if each in done and not done[each].failure}
    run = import_module(step.source).run
    with chain.store.adding(key) as draft:
        folder = draft.files / participant_folder(name)
        job = Job(person, chain.settings, folder, PersonResults(name, earlier, {}, chain.settings))
        try:
            draft.result = run(job, Outcome(name, draft.rows), *([step.side] if step.side else []))
        except TmjlabError as error:
            draft.failure = str(error)
            # A file that is there and was not read may be read next time, when a disk or a network is back.
            unread = isinstance(error, InputError) and not isinstance(error, AnatomyError)
            draft.lasting = not (unread and all(chain.digests[column] for column in person.files))
        except Exception as error:  # a fault of ours must not cost the other people their results
            write_text(folder / f"{step.name}_error.txt", traceback.format_exc())
            draft.failure = f"Unexpected {type(error).__name__}: {error}. Please report it, with {step.name}_error.txt."
            draft.lasting = False
        require_code(chain.code[step.module], step.source)
        for column, path in person.files.items():
            if input_digest(column, path) != chain.digests[column]:
                draft.failure = f"{path}: changed during the run, or this worker cannot see it. Run the study again."
                draft.lasting = False
        if draft.failure:
            draft.result, draft.rows = None, {}


def check_inputs(cohort: Cohort, stages: tuple[str, ...]) -> None:
    """Refuse what cannot start, and say beforehand who will fail for want of a file."""
    if "contact" in stages:
        require_engines()
    people = cohort.participants
    scans = [person.files["mandible"] for person in people if "mandible" in person.files]
    if not any(scan.exists() for scan in scans):
        example = f", such as {scans[0]}" if scans else ""
        raise InputError(f"Found none of the mandibles{example}. In a table, paths start from the table's own folder.")
    missing = missing_inputs(people)
    scanned = [person for person in people if any(step.stage == "mri" for step in steps_of(person, stages))]
    if unsegmented := [person.name for person in scanned if "mri_model" not in person.files]:
        problem = (
            f"{len(unsegmented)} of the cohort, such as {unsegmented[0]}, have an MRI, and no model is given to "
            "segment it. Add --mri-model, give the discs in disc_left and disc_right, or remove the mri column."
        )
        raise InputError(listing([problem, *missing]))
    if not cohort.excluded.empty:
        console.print(f"Excluded: {len(cohort.excluded)} of {len(cohort.excluded) + len(people)} people.")
    if missing:
        console.print(f"{listing(missing)}\nOnly the stages that need these will fail, and only for those people.")


def compile_solvers(settings: StudySettings) -> None:
    from diffusion_metabolism import nutrients
    from fem import contact

    while True:
        try:
            contact.warm_up(settings.contact)
            return nutrients.warm_up()
        except TimeoutError as error:  # a run was killed as it compiled, and FFCx waits for that form for ever
            if not (claim := re.search(r"remove (.+\.c)\)", str(error))):
                raise
            Path(claim[1]).unlink()
