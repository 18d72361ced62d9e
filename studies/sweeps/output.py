"""The folder that a sweep, an uncertainty analysis or a what-if leaves: its tables, figures and page."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import pandas as pd

from studies.cohort import Cohort
from studies.folder import InputFile, StudyFolder, StudyRecord, participant_folder
from studies.inputs import input_digest
from studies.report.templating import write_page
from studies.settings import StudySettings
from studies.sweeps import figures, whatif
from studies.sweeps.sweep import keys_of, outcomes_in, sweep
from studies.versions import code_version, library_versions
from studies.workers import Pool
from tmjlab.progress import console
from tmjlab.settings import list_constants
from tmjlab.tables import write_table

PEOPLE_SHOWN = 12


def write_sweep(
    folder: StudyFolder,
    cohort: Cohort,
    settings: StudySettings,
    workers: Pool,
    stage: str | None,
    vary: Mapping[str, Iterable[Any]],
) -> pd.DataFrame:
    """Like the two functions below, it returns a row for each solve, with its status."""
    table = sweep(cohort, vary, stage=stage, settings=settings, workers=workers)
    curves = folder.draft / "figures" / "curves.svg"
    with _publishing(folder, cohort, settings, {"sweep": table}, table) as page:
        figures.draw_curves(table, curves)
        page |= {"title": "Sweep", "curves": curves, "columns": [*keys_of(table), *outcomes_in(table)]}
    return table


def write_uncertainty(
    folder: StudyFolder,
    cohort: Cohort,
    settings: StudySettings,
    workers: Pool,
    stage: str | None,
    only: Iterable[str],
) -> pd.DataFrame:
    from studies.sweeps.uncertainty import uncertainty  # SALib and scikit-learn take a second to load

    found = uncertainty(cohort, only, stage=stage, settings=settings, workers=workers)
    bars, indices = (folder.draft / "figures" / f"{name}.svg" for name in ("intervals", "sensitivity"))
    tables = {name: table for name, table in vars(found).items() if not table.empty}
    with _publishing(folder, cohort, settings, tables, found.samples) as page:
        figures.draw_intervals(found.intervals, settings.sweep.coverage, bars)
        figures.draw_indices(found.sensitivity, indices)
        withheld = found.sensitivity.query("message != ''").drop_duplicates(["participant", "side", "outcome"])
        page |= {"title": "Uncertainty", "bars": bars, "indices": indices, "withheld": withheld}
    return found.samples


def write_what_if(
    folder: StudyFolder, cohort: Cohort, settings: StudySettings, workers: Pool, stage: str
) -> pd.DataFrame:
    operation = settings.sweep.operation
    table = whatif.what_if(cohort, operation, stage=stage, settings=settings, workers=workers, pictures=folder.draft)
    changes, solves = folder.draft / "figures" / "changes.svg", table.drop_duplicates(whatif.KEYS)
    pictures = {
        each.name: path
        for each in cohort.participants[:PEOPLE_SHOWN]
        if (path := folder.draft / participant_folder(each.name) / whatif.PICTURE).exists()
    }
    with _publishing(folder, cohort, settings, {"whatif": table.assign(**dict(operation))}, solves) as page:
        figures.draw_changes(table, changes)
        page |= {"title": "What if", "changes": changes, "pictures": pictures}
    return solves


@contextmanager
def _publishing(
    folder: StudyFolder,
    cohort: Cohort,
    settings: StudySettings,
    tables: Mapping[str, pd.DataFrame],
    solves: pd.DataFrame,
) -> Iterator[dict[str, object]]:
    """Write the tables, and yield the page's context for the caller to add its figures to."""
    excluded = {} if cohort.excluded.empty else {"exclusions": cohort.excluded}
    for name, table in {**tables, **excluded}.items():
        write_table(table.assign(source="generated") if cohort.generated else table, folder.draft / f"{name}.csv")
    page: dict[str, Any] = {
        "generated": cohort.generated,
        "tables": tables,
        "solves": solves,
        "options": settings.sweep,
        "changed": [
            {"setting": c.key, "value": str(c.value)} for c in list_constants(settings) if c.basis == "changed"
        ],
    }
    try:
        yield page
        write_page(f"{folder.stages[0]}.html", folder.draft / "report.html", package="studies.sweeps", **page)
    finally:  # a fault in a figure must not cost the tables
        dumped = settings.model_dump(mode="json")
        inputs = {
            each.name: {
                column: InputFile(path=str(path), sha256=input_digest(column, path))
                for column, path in each.files.items()
            }
            for each in cohort.participants
        }
        record = StudyRecord(
            stages=list(folder.stages),
            settings=dumped,
            versions=library_versions(),
            code={"sweeps": code_version(__name__)},
            inputs=inputs,
        )
        if archive := folder.publish(record, [path for each in cohort.participants for path in each.files.values()]):
            console.print(f"Earlier results that this run does not renew are now in {archive}")
