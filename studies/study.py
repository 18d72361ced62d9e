"""A whole study: every person through the stages, then what needs the whole cohort, then the report."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from studies.cohort import Cohort, Participant
from studies.folder import LANDMARKS, StudyFolder, StudyRecord, open_study_folder, participant_folder
from studies.report.page import Heading, write_report
from studies.settings import StudySettings
from studies.stages import STAGES, with_prerequisites
from studies.stages.chain import check_engines, compile_solvers, process
from studies.stages.job import Job, Outcome
from studies.tables import WITH_PEOPLE, cohort_statistics, gather_tables, with_people
from studies.workers import Crash, default_workers, run_jobs
from tmjlab.errors import InputError, TmjlabError
from tmjlab.progress import console, progress_bar
from tmjlab.tables import write_table

if TYPE_CHECKING:
    from mandible_ml.storage import Classifier
    from studies.classification import Classification


@dataclass(frozen=True, eq=False)
class Study:
    folder: Path
    tables: Mapping[str, pd.DataFrame]  # under their file names, without .csv

    @property
    def failures(self) -> pd.DataFrame:
        status = self.tables.get("status", pd.DataFrame(columns=["participant", "status"]))
        return status[status["status"] == "failed"]


@dataclass(frozen=True, eq=False)
class SavedModel:
    """A trained classifier to apply, where the classify stage would otherwise train one."""

    classifier: "Classifier"
    with_saliency: bool


def run_study(
    cohort: Cohort,
    out: Path | str,
    *,
    stages: Iterable[str] = STAGES,
    settings: StudySettings | None = None,
    workers: int | None = None,
    model: SavedModel | None = None,
    notices: Sequence[str] = (),
) -> Study:
    """Write the study to `out`, and return its tables. `notices` are shown at the top of the report."""
    stages, settings, workers = with_prerequisites(stages), settings or StudySettings(), workers or default_workers()
    check_engines(stages)
    scans = [person.files["mandible"] for person in cohort.participants if "mandible" in person.files]
    if not any(scan.exists() for scan in scans):
        example = f", such as {scans[0]}" if scans else ""
        raise InputError(f"Found none of the mandibles{example}. In a table, paths start from the table's own folder.")

    with open_study_folder(Path(out), [*stages, *(["predict"] if model else [])]) as folder:
        people = [_with_edited_landmarks(person, folder) for person in cohort.participants]
        outcomes = _process_everybody(people, stages, settings, folder, workers)
        tables = gather_tables(outcomes)
        generated_model = False
        if "classify" in stages and "morphometrics" in tables:
            morphometrics = with_people(tables["morphometrics"], cohort.people)
            if result := _classify(outcomes, morphometrics, cohort, settings, folder, workers, model):
                generated_model = result.generated_model
            tables = gather_tables(outcomes) | (result.tables if result else {})
        tables |= {name: with_people(tables[name], cohort.people) for name in WITH_PEOPLE if name in tables}
        tables |= cohort_statistics(tables, settings.statistics)
        heading = Heading(stages, cohort.generated, generated_model, tuple(notices))
        inputs = [path for person in people for path in person.files.values()]
        return publish(folder, tables, cohort.people, heading, settings, inputs)


def publish(
    folder: StudyFolder,
    tables: Mapping[str, pd.DataFrame],
    people: pd.DataFrame,
    heading: Heading,
    settings: StudySettings,
    inputs: Sequence[Path],
) -> Study:
    if heading.generated_jaws:
        tables = {name: table.assign(source="generated") for name, table in tables.items()}
    for name, table in tables.items():
        write_table(table, folder.draft / f"{name}.csv")
    try:
        write_report(tables, people, heading, settings, folder.draft)
    finally:  # a fault in the report must not cost the tables
        record = StudyRecord(stages=list(folder.stages), settings=settings.model_dump(mode="json"))
        if archive := folder.publish(record, inputs):
            console.print(
                f"The earlier study had results or edits that this run does not renew. It is now in {archive}"
            )
    return Study(folder.root, tables)


def _with_edited_landmarks(person: Participant, folder: StudyFolder) -> Participant:
    """Landmarks that were corrected where tmjlab wrote them count."""
    written = participant_folder(person.name) / LANDMARKS
    if not folder.edited(written):
        return person
    edited, named = folder.root / written, person.files.get("landmarks")
    if named and not (named.is_file() and named.read_bytes() == edited.read_bytes()):
        raise InputError(
            f"{person.name} has two sets of corrected landmarks, {named} and {edited}. "
            "Copy the one that you want over the other, or delete the second."
        )
    return replace(person, files={**person.files, "landmarks": named or edited})


def _process_everybody(
    people: Sequence[Participant], stages: tuple[str, ...], settings: StudySettings, folder: StudyFolder, workers: int
) -> list[Outcome]:
    jobs = [
        Job(
            person,
            tuple(stage for stage in stages if stage not in person.skipped_stages),
            settings,
            folder.draft / participant_folder(person.name),
        )
        for person in people
    ]
    longest_first = sorted(jobs, key=lambda job: -len(job.stages))
    prepare = partial(compile_solvers, settings) if "contact" in stages else None
    outcomes = {}
    with progress_bar(f"Jaws ({', '.join(stage for stage in stages if stage != 'classify')})", len(jobs)) as advance:
        for job, outcome in run_jobs(process, longest_first, workers, prepare):
            if isinstance(outcome, Crash):
                outcome = Outcome(job.participant.name)
                for stage in job.stages:
                    outcome.status(stage, "failed", "The process died, in a solver or for lack of memory.")
            for stage in set(stages) - set(job.stages):
                outcome.status(stage, "skipped", job.participant.skipped_stages[stage])
            outcomes[job] = outcome
            advance()
    return [outcomes[job] for job in jobs]


def _classify(
    outcomes: Sequence[Outcome],
    morphometrics: pd.DataFrame,
    cohort: Cohort,
    settings: StudySettings,
    folder: StudyFolder,
    workers: int,
    model: SavedModel | None,
) -> "Classification | None":
    """Run the stage, and add each person's status for it."""
    from studies.classification import apply_model, train_and_evaluate  # torch takes seconds to load

    measured = [outcome for outcome in outcomes if outcome.classifier_input]
    jaws = {outcome.participant: jaw for outcome in measured if (jaw := outcome.classifier_input)}
    try:
        if model:
            result = apply_model(model.classifier, jaws, folder, with_saliency=model.with_saliency)
        else:
            result = train_and_evaluate(jaws, morphometrics, settings, folder, workers, generated=cohort.generated)
    except TmjlabError as error:
        for outcome in measured:
            outcome.status("classify", "failed", str(error))
        return None
    for outcome in measured:
        cause = result.left_out.get(outcome.participant, "")
        outcome.status("classify", "skipped" if cause else "ok", cause)
    return result
