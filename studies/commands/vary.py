"""`tmjlab sweep`, `tmjlab uncertainty` and `tmjlab whatif`."""

from collections.abc import Callable
from enum import StrEnum
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from studies.commands.options import (
    FAILURES_SHOWN,
    SOME_FAILED,
    At,
    Forces,
    Label,
    MriModel,
    Out,
    Scans,
    Scheduler,
    SettingsFile,
    Workers,
    settings_from,
)
from tmjlab.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

    from studies.settings import StudySettings

app = typer.Typer(rich_markup_mode=None)


class Stage(StrEnum):
    BITE = "bite"
    CONTACT = "contact"
    NUTRIENTS = "nutrients"


class OperatedSide(StrEnum):
    BOTH = "both"
    LEFT = "left"
    RIGHT = "right"


VARY_HELP = (
    "KEY=A,B,C or KEY=FIRST:LAST:STEP. KEY is bite_force_n, bite_point, advance_mm or a setting such as "
    "contact.disc_young_mpa. Repeat it for every combination."
)


@app.command()
def sweep(
    files: Scans,
    out: Out,
    vary: Annotated[list[str] | None, typer.Option(help=VARY_HELP)] = None,
    stage: Annotated[Stage | None, typer.Option(help="The last stage. By default contact, or as KEY needs.")] = None,
    forces: Forces = None,
    at: At = None,
    label: Label = None,
    mri_model: MriModel = None,
    settings: SettingsFile = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
) -> None:
    """Vary the bite force, the bite point or any setting, into sweep.csv and curves."""
    from studies.sweeps.cases import by_full_key, parse_values
    from studies.sweeps.output import write_sweep

    axes = by_full_key(map(parse_values, vary or ()))
    write = partial(write_sweep, workers=scheduler or workers, stage=stage and stage.value, vary=axes)
    _run("sweep", write, files, out, settings_from(settings, forces, at), label, mri_model)


@app.command()
def uncertainty(
    files: Scans,
    out: Out,
    stage: Annotated[
        Stage | None, typer.Option(help="The last stage. By default bite: later ones take minutes.")
    ] = None,
    only: Annotated[str | None, typer.Option(help="Keep the ranges whose keys hold one of these words: A,B.")] = None,
    samples: Annotated[int | None, typer.Option(help="Solves a person. By default 128.")] = None,
    force: Annotated[float | None, typer.Option(help="Bite force in N. By default 30.")] = None,
    at: At = None,
    label: Label = None,
    mri_model: MriModel = None,
    settings: SettingsFile = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
) -> None:
    """Intervals and sensitivity indices over the assumed constants and attachments, and whether rankings survive."""
    from studies.sweeps.output import write_uncertainty

    words = [word.strip() for word in (only or "").split(",") if word.strip()]
    write = partial(write_uncertainty, workers=scheduler or workers, stage=stage and stage.value, only=words)
    chosen = _with(settings_from(settings, at=at), "sweep.", samples=samples, bite_force_n=force)
    _run("uncertainty", write, files, out, chosen, label, mri_model)


@app.command()
def whatif(
    files: Scans,
    out: Out,
    advance: Annotated[float | None, typer.Option(help="The tooth-bearing segment, mm. Negative sets it back.")] = None,
    lengthen_ramus: Annotated[float | None, typer.Option(help="In mm. Negative shortens it.")] = None,
    flatten_condyle: Annotated[float | None, typer.Option(help="Height that the head loses, mm.")] = None,
    displace_disc: Annotated[float | None, typer.Option(help="Forward, mm. For the generic disc.")] = None,
    side: Annotated[OperatedSide | None, typer.Option(help="Of ramus, condyle and disc. By default both.")] = None,
    stage: Annotated[Stage, typer.Option(help="The last stage.")] = Stage.NUTRIENTS,
    forces: Forces = None,
    at: At = None,
    label: Label = None,
    mri_model: MriModel = None,
    settings: SettingsFile = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
) -> None:
    """Force, contact and nutrients before and after a simulated operation. It is no surgical plan."""
    from studies.sweeps.cases import OPERATION
    from studies.sweeps.output import write_what_if

    amounts = {
        "advance_mm": advance,
        "lengthen_ramus_mm": lengthen_ramus,
        "flatten_condyle_mm": flatten_condyle,
        "displace_disc_mm": displace_disc,
    }
    chosen = _with(settings_from(settings, forces, at), OPERATION, **amounts, operated_side=side and side.value)
    if all(amount is None for amount in amounts.values()) and not chosen.sweep.operation.amounts_mm():
        raise InputError(
            "No operation is given. Add --advance, --lengthen-ramus, --flatten-condyle or --displace-disc."
        )
    write = partial(write_what_if, workers=scheduler or workers, stage=stage.value)
    _run("whatif", write, files, out, chosen, label, mri_model)


def _with(settings: "StudySettings", section: str, **options: object) -> "StudySettings":
    from studies.sweeps.cases import changed

    return changed(settings, {section + name: value for name, value in options.items() if value is not None})


def _run(
    kind: str,
    write: Callable[..., "pd.DataFrame"],
    files: list[Path],
    out: Path,
    settings: "StudySettings",
    label: str | None,
    mri_model: Path | None,
) -> None:
    from studies.cohort import read_cohort
    from studies.folder import open_study_folder

    cohort = read_cohort(files, settings.statistics).with_defaults(label, {"mri_model": mri_model})
    with open_study_folder(out, [kind]) as folder:
        unsolved = write(folder, cohort, settings).query("status != 'ok'")
    for row in unsolved.drop_duplicates(["participant", "message"]).head(FAILURES_SHOWN).itertuples():
        typer.echo(f"{row.participant}: {row.message}", err=True)
    typer.echo(f"Report: {folder.root / 'report.html'}")
    if len(unsolved):
        typer.echo(f"{len(unsolved)} solves have no result: see their status and message.", err=True)
        raise typer.Exit(SOME_FAILED)
