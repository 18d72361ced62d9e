"""A whole study: every person through the stages, then what needs the whole cohort, then the report."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import pandas as pd

from studies.cohort import Cohort
from studies.folder import InputFile, open_study_folder
from studies.individuals import Individual, process_everybody, with_edited_landmarks
from studies.publishing import Contents, Study, publish
from studies.report.page import Heading
from studies.scoring import SavedModel, Scoring, score_everybody
from studies.settings import StudySettings
from studies.stages import STAGES, with_prerequisites
from studies.stages.chain import check_inputs
from studies.store import Store
from studies.tables import WITH_PEOPLE, cohort_statistics, gather_tables, tables_of, with_people
from studies.workers import Pool, default_workers

__all__ = ["Study", "run_study"]


def run_study(
    cohort: Cohort,
    out: Path | str,
    *,
    stages: Iterable[str] = STAGES,
    settings: StudySettings | None = None,
    workers: Pool | None = None,
    model: SavedModel | None = None,
    notices: Sequence[str] = (),
) -> Study:
    """Write the study to `out`, and return its tables. What `out` already holds is not computed again.

    `workers` is a number of processes, or a Dask scheduler's address. `notices` are shown at the top of the report.
    """
    stages, settings, workers = with_prerequisites(stages), settings or StudySettings(), workers or default_workers()
    check_inputs(cohort, stages)
    sources = [InputFile.of(path) for path in (cohort.table, model and model.path) if path]
    with open_study_folder(Path(out), [*stages, *(["predict"] if model else [])]) as folder:
        store = Store(folder.root)
        people = with_edited_landmarks(cohort.participants, folder)
        everybody = process_everybody(people, stages, settings, store, workers)
        tables = gather_tables(each.rows() for each in everybody)
        scoring = Scoring()
        if "classify" in stages and "morphometrics" in tables:
            shape = with_people(tables["morphometrics"], cohort.people.filter(["participant", "group"]))
            scoring = score_everybody(
                everybody, shape, settings, folder, store, workers, model, generated=cohort.generated
            )
        tables = _status_tables(everybody, cohort.excluded, stages) | tables | scoring.tables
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
        return publish(folder, store, contents, workers)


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
