"""What the commands share: their options, the settings that those give, and the exit status."""

from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

if TYPE_CHECKING:
    from studies.settings import StudySettings
    from studies.study import Study

SOME_FAILED, COULD_NOT_START = 1, 2
FAILURES_SHOWN = 20


class BitePoint(StrEnum):
    INCISOR = "incisor"
    LEFT_MOLAR = "left-molar"
    RIGHT_MOLAR = "right-molar"


CohortPath = Annotated[Path, typer.Argument(metavar="COHORT", help="A folder of mandibles, or a CSV or Excel table.")]
Scans = Annotated[list[Path], typer.Argument(metavar="FILE...", help="Mandibles, a folder of them, or a cohort table.")]
Model = Annotated[Path, typer.Argument(metavar="MODEL", help="classifier.safetensors, or the study that holds it.")]
Out = Annotated[Path, typer.Option("--out", "-o", help="A new or empty folder, or an earlier study to renew.")]
SettingsFile = Annotated[Path | None, typer.Option("--settings", help="A TOML file that overrides any constant.")]
Workers = Annotated[int | None, typer.Option(min=1, help="Processes. By default one a core, and at most 8.")]
Scheduler = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="A Dask scheduler, whose workers share your files, to run on.")
]
MriModel = Annotated[Path | None, typer.Option(help="From `tmjlab mri train`. It finds the discs in the mri column.")]
Label = Annotated[str | None, typer.Option(help="The mandible's name or number, in label maps that hold several.")]
Forces = Annotated[str | None, typer.Option(help="Bite forces in N. By default 11,30,60.")]
At = Annotated[BitePoint | None, typer.Option(help="Where the jaw bites. By default the incisor.")]
Reference = Annotated[str | None, typer.Option(help="The reference group. By default control.")]
Covariates = Annotated[str | None, typer.Option(help="Columns to adjust group differences for, such as sex,age.")]
Landmarks = Annotated[Path | None, typer.Option(help="Corrected landmarks (.mrk.json), for one mandible.")]


def settings_from(
    path: Path | None,
    forces: str | None = None,
    at: BitePoint | None = None,
    reference: str | None = None,
    covariates: str | None = None,
) -> "StudySettings":
    from studies.settings import load_settings

    overrides: dict[str, dict[str, Any]] = {
        "protocol": {"bite_forces_n": forces and forces.split(","), "bite_point": at and at.value},
        "statistics": {"reference": reference, "covariates": covariates and covariates.split(",")},
    }
    return load_settings(path, overrides)


def finish(study: "Study") -> None:
    for row in study.failures.head(FAILURES_SHOWN).itertuples():
        typer.echo(f"{row.participant}: {row.stage} failed. {row.message}", err=True)
    typer.echo(f"Report: {study.folder / 'report.html'}")
    if failed := study.failures["participant"].nunique():
        typer.echo(f"{failed} of {study.tables['status']['participant'].nunique()} failed: see status.csv.", err=True)
        raise typer.Exit(SOME_FAILED)
