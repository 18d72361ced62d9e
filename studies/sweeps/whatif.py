"""Force, contact and nutrients before and after a simulated operation."""

from functools import partial
from pathlib import Path

import pandas as pd

from anatomy.surgery_settings import Operation
from studies.folder import participant_folder
from studies.settings import StudySettings
from studies.sweeps.cases import OPERATION, Case, changed, last_stage
from studies.sweeps.evaluate import evaluate
from studies.sweeps.sweep import CASES_A_JOB, Batch, Rows, Source, as_cohort, outcomes_to, solve_cases
from studies.workers import Pool
from tmjlab.errors import InputError

PICTURE = "whatif.png"
KEYS = ["participant", "side", "bite_point", "bite_force_n"]


def what_if(
    source: Source,
    operation: Operation,
    *,
    stage: str = "nutrients",
    settings: StudySettings | None = None,
    workers: Pool = None,
    pictures: Path | None = None,
) -> pd.DataFrame:
    """One row for each participant, side, bite force and outcome, with its value `before` and `after`.

    Each person's figure goes under `pictures`, if that is given.
    """
    settings = settings or StudySettings()
    last_stage([OPERATION + name for name in operation.amounts_mm()], stage, stage)
    forces_n = settings.protocol.bite_forces_n
    if len(forces_n) > (most := CASES_A_JOB[stage] // 2):  # before and after share one job, and its meshes
        raise InputError(f"A what-if takes at most {most} bite forces. For more, sweep over the operation's amount.")
    states = {"before": Operation(), "after": operation}
    own = {state: changed(settings, {OPERATION.rstrip("."): each.model_dump()}) for state, each in states.items()}
    cases = [Case(own[state], force_n, {"state": state}) for force_n in forces_n for state in states]
    cohort, work = as_cohort(source, settings), partial(_solve_and_draw, pictures and pictures.absolute())
    return _compare(solve_cases(cohort, lambda _: cases, stage, settings, workers, work), outcomes_to(stage))


def _solve_and_draw(pictures: Path | None, batch: Batch) -> Rows:
    solved = evaluate(batch.person, batch.cases, batch.stage)
    if pictures:
        from studies.sweeps.whatif_picture import draw_what_if

        hardest = [each for each in solved if each.case.bite_force_n == batch.cases[-1].bite_force_n]
        draw_what_if(hardest, pictures / participant_folder(batch.person.name) / PICTURE)
    return [each.row for each in solved]


def _compare(table: pd.DataFrame, outcomes: list[str]) -> pd.DataFrame:
    before, after = (table[table["state"] == state].reset_index(drop=True) for state in ("before", "after"))
    # The row tells of the state that failed, or else of the one with a warning.
    from_before = (before["status"] != "ok") | ((after["status"] == "ok") & (after["message"] == ""))
    told = pd.concat([before[from_before], after[~from_before]]).sort_index().fillna(before)
    told["message"] = told["message"].mask(told["message"] != "", told["state"].str.title() + ": " + told["message"])
    parts = []
    for outcome in outcomes:
        change = after[outcome] - before[outcome]
        values = {"before": before[outcome], "after": after[outcome], "change": change}
        parts.append(told[KEYS].assign(outcome=outcome, **values, relative_change_pct=100 * change / before[outcome]))
    compared = pd.concat(parts).join(told.drop(columns=[*KEYS, "state", *outcomes]), rsuffix="_cohort")
    return compared.sort_index(kind="stable").reset_index(drop=True)
