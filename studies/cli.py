"""The `tmjlab` command. Each command imports what it needs, so that `--help` is instant."""

import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from studies.commands import cbct, mri, vary, view
from studies.commands.options import (
    COULD_NOT_START,
    At,
    CohortPath,
    Covariates,
    Forces,
    Label,
    Landmarks,
    Model,
    MriModel,
    Out,
    Reference,
    Scans,
    Scheduler,
    SettingsFile,
    Workers,
    finish,
    settings_from,
)
from tmjlab import __version__
from tmjlab.errors import InputError, TmjlabError

if TYPE_CHECKING:
    from studies.settings import StudySettings

STAGES_HELP = (
    "Some of measure,bite,contact,nutrients,classify, with those that they build on. By default all that are installed."
)

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
classify = typer.Typer(no_args_is_help=True, help="Train, apply and explain the classifier.", rich_markup_mode=None)
app.add_typer(classify, name="classify")
app.add_typer(vary.app)
app.add_typer(view.app)
app.add_typer(mri.app, name="mri")
app.add_typer(cbct.app, name="cbct")


def _show_version(wanted: bool) -> None:
    if wanted:
        typer.echo(__version__)
        raise typer.Exit


@app.callback()
def tmjlab(version: Annotated[bool, typer.Option("--version", callback=_show_version, is_eager=True)] = False) -> None:
    """Which features of jaw shape go with TMJ disorder, and why. For research, not for diagnosis."""


@app.command()
def run(
    cohort: CohortPath,
    out: Out,
    stages: Annotated[str | None, typer.Option(help=STAGES_HELP)] = None,
    forces: Forces = None,
    at: At = None,
    reference: Reference = None,
    covariates: Covariates = None,
    label: Label = None,
    mri_model: MriModel = None,
    settings: SettingsFile = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
) -> None:
    """The whole study: shape, forces, contact, nutrients, statistics and the classifier."""
    chosen = settings_from(settings, forces, at, reference, covariates)
    wanted = None if stages is None else stages.split(",")
    _study([cohort], out, wanted, chosen, scheduler or workers, label, {"mri_model": mri_model})


@app.command()
def measure(
    files: Scans,
    out: Out,
    label: Label = None,
    landmarks: Landmarks = None,
    reference: Reference = None,
    settings: SettingsFile = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
) -> None:
    """Landmarks and morphometrics.csv."""
    chosen = settings_from(settings, reference=reference)
    _study(files, out, ["measure"], chosen, scheduler or workers, label, {"landmarks": landmarks})


@app.command()
def bite(
    files: Scans,
    out: Out,
    forces: Forces = None,
    at: At = None,
    attachments: Annotated[Path | None, typer.Option(help="Muscle attachments, for one mandible.")] = None,
    emg: Annotated[Path | None, typer.Option(help="An EMG recording, which drives every jaw.")] = None,
    mvc: Annotated[Path | None, typer.Option(help="The maximal clench that normalises the EMG.")] = None,
    bite_force: Annotated[Path | None, typer.Option(help="Bite force over time.")] = None,
    motion: Annotated[Path | None, typer.Option(help="Jaw poses or markers over time.")] = None,
    label: Label = None,
    landmarks: Landmarks = None,
    reference: Reference = None,
    settings: SettingsFile = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
) -> None:
    """Muscle and joint forces, and an OpenSim model of each jaw."""
    recordings = {"emg": emg, "mvc": mvc, "bite_force": bite_force, "motion": motion}
    extra = recordings | {"landmarks": landmarks, "attachments": attachments}
    _study(files, out, ["bite"], settings_from(settings, forces, at, reference), scheduler or workers, label, extra)


@app.command()
def stats(
    table: Annotated[Path, typer.Argument(metavar="TABLE", help="With participant, group and numeric columns.")],
    out: Out,
    reference: Reference = None,
    covariates: Covariates = None,
    settings: SettingsFile = None,
) -> None:
    """Group differences and the PCA, from any CSV or Excel table."""
    from studies.analysis import analyse_table

    finish(analyse_table(table, out, settings_from(settings, reference=reference, covariates=covariates)))


@classify.command()
def train(
    cohort: CohortPath,
    out: Out,
    reference: Reference = None,
    label: Label = None,
    settings: SettingsFile = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
) -> None:
    """Cross-validate, explain everybody out of fold, and save a model."""
    _study([cohort], out, ["classify"], settings_from(settings, reference=reference), scheduler or workers, label)


@classify.command()
def predict(model: Model, files: Scans, out: Out, label: Label = None, workers: Workers = None) -> None:
    """Score new jaws with a saved model."""
    _apply(model, files, out, label, workers, with_saliency=False)


@classify.command()
def explain(model: Model, files: Scans, out: Out, label: Label = None, workers: Workers = None) -> None:
    """Score new jaws with a saved model, and map its evidence on each."""
    _apply(model, files, out, label, workers, with_saliency=True)


@app.command()
def demo(out: Out = Path("demo"), workers: Workers = None) -> None:
    """A generated cohort through every stage."""
    from studies.demo import run_demo

    finish(run_demo(out, workers))


@app.command("settings")
def list_settings() -> None:
    """Every constant, with its default and its source, as a settings file."""
    from tmjlab.settings import list_constants

    for each in list_constants(settings_from(None)):
        typer.echo(f"{each.toml}  # {each.basis}: {each.source}")


def _study(
    paths: Sequence[Path],
    out: Path,
    stages: list[str] | None,
    settings: "StudySettings",
    workers: int | str | None,
    label: str | None,
    files: Mapping[str, Path | None] | None = None,
) -> None:
    from studies.cohort import read_cohort
    from studies.study import run_study

    cohort = read_cohort(paths, settings.statistics).with_defaults(label, files or {})
    try:
        study = run_study(cohort, out, stages=stages, settings=settings, workers=workers)
    except KeyboardInterrupt:
        typer.echo("Stopped. What was finished is kept: run the same command to go on.", err=True)
        raise
    finish(study)
    if stages == ["classify"] and "predictions" not in study.tables:
        status = study.tables["status"]
        causes = status["message"][status["participant"].isin(cohort.people["participant"])]
        raise InputError(f"No classifier was trained. {causes.iloc[-1]}")


def _apply(
    model: Path, paths: Sequence[Path], out: Path, label: str | None, workers: int | None, *, with_saliency: bool
) -> None:
    from studies.cohort import read_cohort
    from studies.prediction import predict_with

    finish(
        predict_with(
            model, read_cohort(paths, grouped=False).with_defaults(label, {}), out, workers, with_saliency=with_saliency
        )
    )


def main(arguments: Sequence[str] | None = None) -> None:
    try:
        app(arguments, prog_name="tmjlab")
    except (TmjlabError, OSError) as error:
        typer.echo(f"tmjlab: {error}", err=True)
        sys.exit(COULD_NOT_START)
