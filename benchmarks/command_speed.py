"""Each command of a study and its Python call, on a small and a ten-times input: command_speed.py [JAWS]"""

import os
import sys
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from statistics import median

import numpy as np
import pandas as pd
import typer
from timing import Job, output, table, time_command, time_jobs

from studies.analysis import analyse_table
from studies.api import load_study, view
from studies.cli import app
from studies.cohort import read_cohort
from studies.demo import write_generated_cohort
from studies.settings import load_settings
from studies.study import run_study

JAWS = int(sys.argv[1]) if sys.argv[1:] else 104
MANY, FEW = (max(1, JAWS // 10), JAWS), (1, max(2, JAWS // 10))
MEASURES = 20
HELP_LIMIT_S = 0.3
RUN = "run, coarse joints"
COARSE, DEFAULTS = Path("coarse.toml"), Path("defaults.toml")
NOTEBOOK = Path(__file__).resolve().parents[1] / "notebooks" / "4_views.ipynb"


@cache
def everybody() -> pd.DataFrame:
    return pd.read_csv(write_generated_cohort(Path("commands"), JAWS, seed=7))


def cohort(people: int) -> Path:
    everybody().head(people).to_csv(path := Path("commands", f"{people}.csv"), index=False)
    return path


def measurements(people: int) -> Path:
    rng = np.random.default_rng(7)
    values = rng.normal(100, 5, (people, 1, MEASURES)) + rng.normal(size=(people, 2, MEASURES))
    rows = pd.DataFrame(values.reshape(-1, MEASURES)).add_prefix("measure_")
    person = rows.index // 2
    rows = rows.assign(
        participant=person, side=["left", "right"] * people, group=np.where(person % 2, "case", "control")
    )
    rows.to_csv(path := Path(f"measurements-{people}.csv"), index=False)
    return path


def study_job(name: str, command: str, stages: list[str] | None, sizes: tuple[int, int], settings: Path) -> Job:
    return Job(
        name,
        "jaws",
        sizes,
        lambda size, out: (command, cohort(size), "-o", out, "--settings", settings),
        lambda size, out: run_study(read_cohort(cohort(size)), out, stages=stages, settings=load_settings(settings)),
    )


def view_job(show: str, study: str, sizes: tuple[int, int]) -> Job:
    def call(size: int, out: Path) -> None:
        view(load_study(output(study, size)).person("generated-01"), show, off_screen=True).save(f"{out}.png")

    return Job(
        f"view {show}",
        "jaws in the study",
        sizes,
        lambda size, out: ("view", output(study, size), "generated-01", "--show", show, "--png", f"{out}.png"),
        call,
    )


def commands(group: object, words: tuple[str, ...] = ()) -> Iterator[tuple[str, ...]]:
    yield words
    for name, command in getattr(group, "commands", {}).items():
        yield from commands(command, (*words, name))


def notebook(size: int) -> str:
    os.environ["TMJLAB_STUDY"] = str(output(RUN, size).absolute())
    return str(time_command(NOTEBOOK, program=(sys.executable, "-m", "jupyter", "execute")))


def main() -> None:
    COARSE.write_text("contact.mesh_size_mm = 1.2\n")
    DEFAULTS.touch()
    everybody()
    stats = Job(
        "stats",
        f"people, {MEASURES} measures",
        (JAWS, 10 * JAWS),
        lambda size, out: ("stats", measurements(size), "-o", out),
        lambda size, out: analyse_table(measurements(size), out),
    )
    time_jobs(
        [
            study_job("measure", "measure", ["measure"], MANY, DEFAULTS),
            study_job("bite", "bite", ["bite"], FEW, DEFAULTS),
            study_job(RUN, "run", None, FEW, COARSE),
            stats,
            view_job("landmarks", "measure", MANY),
            view_job("glucose", RUN, FEW),
        ]
    )
    helps_s = [
        median(time_command(*words, "--help").wall_s for _ in range(3))
        for words in commands(typer.main.get_command(app))
    ]
    table(
        ("Job", "Time"),
        [
            (f"`--help`, the slowest of {len(helps_s)} commands", f"{max(helps_s):.2f} s"),
            ("`settings`", time_command("settings")),
            (f"The notebook `{NOTEBOOK.stem}`, on {FEW[0]} / {FEW[1]} jaws", " / ".join(map(notebook, FEW))),
        ],
    )
    if max(helps_s) > HELP_LIMIT_S:
        raise SystemExit(f"--help took over {HELP_LIMIT_S} s.")


if __name__ == "__main__":
    main()
