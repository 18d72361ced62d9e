"""A jaw or a cohort through every combination of some loads and settings."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import batched
from pathlib import Path
from typing import Any

import pandas as pd

from studies.cohort import Cohort, Participant, read_cohort
from studies.settings import StudySettings
from studies.stages import with_prerequisites
from studies.stages.chain import check_inputs, compile_solvers
from studies.sweeps.cases import STAGES, Case, by_full_key, grid, last_stage
from studies.sweeps.evaluate import OUTCOMES, evaluate, unsolved
from studies.workers import Crash, Pool, run_jobs
from tmjlab.progress import progress_bar

type Source = Path | str | Cohort
type Rows = list[dict[str, Any]]

# Fixed, so that the number of workers cannot change which cases share a solver.
CASES_A_JOB = {"bite": 256, "contact": 32, "nutrients": 32}


@dataclass(frozen=True, eq=False)
class Batch:
    person: Participant
    cases: Sequence[Case]
    stage: str


def sweep(
    source: Source,
    vary: Mapping[str, Iterable[Any]],
    *,
    stage: str | None = None,
    settings: StudySettings | None = None,
    workers: Pool = None,
) -> pd.DataFrame:
    """One row for each participant, side and combination of the values in `vary`, whether or not it was solved.

    `source` is a mandible, a folder of them, or a cohort. `stage` is the last one to run: by default contact, or
    nutrients if one of their settings is varied.
    """
    settings, axes = settings or StudySettings(), by_full_key(vary.items())
    stage, cases, cohort = last_stage(axes, stage, "contact"), grid(axes, settings), as_cohort(source, settings)
    return solve_cases(cohort, lambda _: cases, stage, settings, workers)


def as_cohort(source: Source, settings: StudySettings) -> Cohort:
    return source if isinstance(source, Cohort) else read_cohort(source, settings.statistics).with_defaults(None, {})


def keys_of(table: pd.DataFrame) -> list[str]:
    """The columns that tell the rows apart: participant, side, and then the load and what was varied."""
    return list(table.columns[: list(table).index("status")])


def outcomes_to(stage: str) -> list[str]:
    return [name for each in STAGES[: STAGES.index(stage) + 1] for name in OUTCOMES[each]]


def outcomes_in(table: pd.DataFrame) -> list[str]:
    return [name for name in outcomes_to(STAGES[-1]) if name in table]


def solve_batch(batch: Batch) -> Rows:
    return [each.row for each in evaluate(batch.person, batch.cases, batch.stage)]


def solve_cases(
    cohort: Cohort,
    cases_of: Callable[[Participant], Sequence[Case]],
    stage: str,
    settings: StudySettings,
    workers: Pool,
    work: Callable[[Batch], Rows] = solve_batch,
) -> pd.DataFrame:
    """A row for both joints of every case of every person, in that order, with the cohort's own columns."""
    check_inputs(cohort, with_prerequisites([stage]))
    batches = [
        Batch(person, cases, stage)
        for person in cohort.participants
        for cases in batched(cases_of(person), CASES_A_JOB[stage])
    ]
    # A lone batch runs in this process, where the solvers may already be loaded.
    limit_s = settings.run.time_limit_s if len(batches) > 1 else None
    prepare = partial(compile_solvers, settings) if stage != "bite" else None
    rows = {}
    with progress_bar(f"Batches of cases, to {stage}", len(batches)) as advance:
        for batch, result in run_jobs(work, batches, workers, prepare, limit_s):
            if isinstance(result, Crash):
                lost = {"status": "failed", "message": result.cause}
                result = [each.row | lost for each in unsolved(batch.person, batch.cases)]
            rows[batch] = result
            advance()
    table = pd.DataFrame([row for batch in batches for row in rows[batch]])
    table = table.reindex(columns=[*keys_of(table), "status", *outcomes_to(stage), *_bases(stage), "message"])
    return table.merge(cohort.people, on="participant", how="left", suffixes=("", "_cohort"))


def _bases(stage: str) -> list[str]:
    """The columns that say what was estimated or generic."""
    return ["attachments"] if stage == "bite" else ["attachments", "joint_geometry"]
