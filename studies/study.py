"""A whole study: every person through the stages, then what needs the whole cohort, then the report."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import pandas as pd

from studies.cohort import Cohort
from studies.folder import InputFile, open_study_folder
from studies.individuals import Individual, process_everybody, with_edited_landmarks
from studies.publishing import Contents, Study, publish
from studies.report.heading import Heading
from studies.scoring import SavedModel, Scoring, score_everybody
from studies.settings import StudySettings, changed_keys
from studies.stages import JOINT_STAGES, STAGES, missing_engines, with_prerequisites
from studies.stages.chain import check_inputs
from studies.store import Store
from studies.tables import WITH_PEOPLE, cohort_statistics, gather_tables, tables_of, with_people
from studies.workers import Pool, open_workers
from tmjlab.progress import console

__all__ = ["Study", "run_study"]


def run_study(
    cohort: Cohort,
    out: Path | str,
    *,
    stages: Iterable[str] | None = None,
    settings: StudySettings | None = None,
    workers: Pool = None,
    model: SavedModel | None = None,
    notices: Sequence[str] = (),
) -> Study:
    """Write the study to `out`, and return its tables. What `out` already holds is not computed again.

    `stages` are by default all that this installation can run. `workers` is a number of processes, or a Dask
    scheduler's address. `notices` are shown at the top of the report.
    """
    settings, asked = settings or StudySettings(), STAGES if stages is None else with_prerequisites(stages)
    if stages is None and (remedy := missing_engines()):
        cohort, notices = cohort.skipping(JOINT_STAGES, remedy), (*notices, f"Two stages were skipped. {remedy}")
        stages = tuple(stage for stage in asked if stage not in JOINT_STAGES)
    else:
        stages = asked
    if not model and "group" not in cohort.people:
        cohort = cohort.skipping(["classify"], "The cohort has no groups. Give a table with a group column.")
    check_inputs(cohort, stages)
    sources = [InputFile.of(path) for path in (cohort.table, model and model.path) if path]
    with (
        open_study_folder(Path(out), [*stages, *(["predict"] if model else [])]) as folder,
        open_workers(workers) as workers,
    ):
        if changed := changed_keys(folder.earlier.settings, settings.model_dump(mode="json")):
            console.print(f"These settings differ from the earlier run's: {', '.join(changed)}.")
        store = Store(folder.root)
        people = with_edited_landmarks(cohort.participants, folder)
        everybody = process_everybody(people, asked, settings, store, workers)
        tables = gather_tables(each.rows() for each in everybody)
        scoring = Scoring()
        if any("bone" in each.succeeded for each in everybody):
            workers.stop()  # a network should not share its process's memory with a solver
            shape = with_people(tables["morphometrics"], cohort.people.filter(["participant", "group"]))
            scoring = score_everybody(
                everybody, shape, settings, folder, store, workers, model, generated=cohort.generated
            )
        tables = _status_tables(everybody, cohort.excluded, asked) | tables | scoring.tables
        tables |= {name: with_people(tables[name], cohort.people) for name in WITH_PEOPLE if name in tables}
        statistics = cohort_statistics(tables, settings.statistics, store)
        contents = Contents(
            tables | tables_of(statistics),
            cohort.people,
            Heading(stages, cohort.generated, scoring.generated_model, tuple(notices)),
            settings,
            everybody,
            results=statistics | scoring.results,
            sources=sources,
            spared=scoring.fits,
        )
        study = publish(folder, store, contents, workers)
    for notice in notices:
        console.print(notice)
    return study


def _status_tables(
    everybody: Sequence[Individual], excluded: pd.DataFrame, stages: tuple[str, ...]
) -> dict[str, pd.DataFrame]:
    rows = [row for each in everybody for row in each.status()]
    rows += [
        {"participant": row.participant, "stage": stage}
        | {"status": "skipped", "message": f"Excluded: {row.reason}", "seconds": 0.0}
        for row in excluded.itertuples()
        for stage in stages
    ]
    return {"status": pd.DataFrame(rows)} | ({} if excluded.empty else {"exclusions": excluded})
