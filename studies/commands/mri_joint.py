"""`tmjlab mri generate`, `evaluate`, `position` and `disc`."""

import math
from collections.abc import Sequence
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from studies.commands.options import COULD_NOT_START, FAILURES_SHOWN, SOME_FAILED, Label, SettingsFile, settings_from
from tmjlab.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

app = typer.Typer(rich_markup_mode=None)


class Side(StrEnum):
    LEFT = "left"
    RIGHT = "right"


NewFolder = Annotated[Path, typer.Option("--out", "-o", help="A new or empty folder.")]
Table = Annotated[Path | None, typer.Option(help="With case, patient, side, mouth and more. By default ../cases.csv.")]


@app.command()
def generate(
    out: NewFolder,
    patients: Annotated[int, typer.Option("--patients", "-n", min=1, max=999, help="Four scans each.")] = 30,
    seed: Annotated[int, typer.Option(min=0)] = 0,
    normal: Annotated[bool, typer.Option("--normal", help="No displaced discs.")] = False,
) -> None:
    """Labelled MRI of generated joints, with their mandibles, to try the other commands on."""
    from segmentation.generated.files import write_generated
    from tmjlab.files import require_empty

    require_empty(out)
    write_generated(out, patients, seed, "normal" if normal else None)
    typer.echo(f"Generated data set: {out}\nAs a cohort: {out / 'cohort.csv'}")


@app.command()
def evaluate(
    predicted: Annotated[Path, typer.Argument(metavar="PREDICTED", help="A mask or tracing, or a folder of them.")],
    true: Annotated[Path, typer.Argument(metavar="TRUE", help="The true ones, under the same names.")],
    out: NewFolder,
    against: Annotated[
        list[Path] | None, typer.Option(help="Another method's masks, to test against. Repeat it.")
    ] = None,
    table: Table = None,
    images: Annotated[Path | None, typer.Option(help="The scans, for the overlays. By default ../images.")] = None,
    label: Annotated[
        str | None, typer.Option(metavar="N|all", help="The disc's number, in masks that hold several, or all as one.")
    ] = None,
    labelled_slices: Annotated[
        bool, typer.Option("--labelled-slices", help="The mean over the slices with a true disc, each as a picture.")
    ] = False,
    all_slices: Annotated[bool, typer.Option("--all-slices", help="Take every true mask as traced whole.")] = False,
    only_predicted: Annotated[bool, typer.Option("--only-predicted", help="Only cases with a mask.")] = False,
    pixel_mm: Annotated[float | None, typer.Option(min=0.001, max=10, help="The scale of pictures.")] = None,
    settings: SettingsFile = None,
) -> None:
    """Score anybody's masks against the true ones, with overlays and paired tests."""
    from studies.mri_scores import Scoring, evaluate_into

    if label and label != "all" and not (label.isdecimal() and int(label)):
        raise InputError(f"--label is {label!r}. Give the disc's number, from 1, or all.")
    chosen = settings_from(settings)
    scoring = Scoring(
        table=table,
        images=images,
        label=int(label) if label and label != "all" else None,
        all_labels=label == "all",
        labelled_slices=labelled_slices,
        only_predicted=only_predicted,
        pixel_mm=pixel_mm,
        settings=chosen.mri.scores,
        tracing=chosen.segmentation.model_copy(update={"labelled_slices": "all"} if all_slices else {}),
    )
    done = evaluate_into(out, [predicted, *(against or [])], true, scoring)
    for note in done.notes:
        typer.echo(note, err=True)
    for method, rows in done.tables["summary"].groupby("method", sort=False):
        means = ", ".join(f"{row.measure} {row.mean:.3f}" for row in rows.itertuples())
        typer.echo(f"{method}: {means}; {rows['missed'].max()} of {rows['cases'].max()} missed")
    finish(done.tables["scores"], out / "scores.csv")


@app.command()
def position(
    masks: Annotated[list[Path], typer.Argument(metavar="MASK...", help="Label files, or folders of them.")],
    out: NewFolder,
    table: Table = None,
    opened: Annotated[Path | None, typer.Option("--open", help="The open-mouth mask, for one closed MASK.")] = None,
    mol: Annotated[int | None, typer.Option(min=0, max=1, help="1 if the mouth opens less than 40 mm.")] = None,
    centre: Annotated[str | None, typer.Option(metavar="X,Y,Z", help="Of the condyle in one MASK, in LPS mm.")] = None,
    crest: Annotated[str | None, typer.Option(metavar="X,Y,Z", help="Of the eminence, likewise.")] = None,
    settings: SettingsFile = None,
) -> None:
    """Read each disc's position against its condyle, and each joint's class."""
    import numpy as np

    from segmentation.cases import case_name
    from segmentation.position import JointPoints
    from studies.mri_positions import GENERATED, positions_into

    if (opened or centre or crest) and (len(masks) > 1 or masks[0].is_dir()):
        raise InputError("--open, --centre and --crest are for one mask. For several, use --table.")
    given: dict[Path, dict[str, Any]] = {path: {} if mol is None else {"mol": bool(mol)} for path in masks}
    if opened:
        if opened.resolve() == masks[0].resolve():
            raise InputError(f"{opened.name} is given as both closed and open. Give two masks.")
        given[masks[0]] |= {"patient": case_name(masks[0]), "mouth": "closed"}
        given[opened] = given[masks[0]] | {"mouth": "open"}
    if centre or crest:
        given[masks[0]]["points"] = JointPoints(
            np.array(_point("--centre", centre)), np.array(_point("--crest", crest))
        )
    positions, joints = positions_into(out, list(given), table, given, settings_from(settings).mri.position)
    if positions["generated"].any():
        typer.echo(GENERATED, err=True)
    if assumed := positions["mouth_assumed"].sum():
        typer.echo(f"{assumed} of {len(positions)} scans are taken to be of a closed mouth.", err=True)
    for name, count in joints["joint_class"][joints["joint_class"] != ""].value_counts().items():
        typer.echo(f"{name}: {count}")
    finish(positions, out / "positions.csv")


@app.command()
def disc(
    mask: Annotated[Path, typer.Argument(metavar="MASK", help="The labels of a closed-mouth scan.")],
    mandible: Annotated[Path, typer.Argument(metavar="MANDIBLE", help="The same person's, as a mesh or label map.")],
    out: NewFolder,
    transform: Annotated[
        Path | None, typer.Option(help="From ITK or Slicer. Without it the condyle is fitted.")
    ] = None,
    side: Annotated[Side | None, typer.Option(help="By default from the joint's place in the scanner.")] = None,
    label: Label = None,
    settings: SettingsFile = None,
) -> None:
    """A smooth, closed disc in the mandible's coordinates, for a cohort's disc_left or disc_right."""
    from anatomy.mandible import load_mandible
    from studies.mri_positions import discs_into

    chosen = settings_from(settings)
    jaw = load_mandible(mandible, label=label, settings=chosen.anatomy)
    for row in discs_into(out, mask, jaw, transform, side.value if side else None, chosen.mri).to_dict("records"):
        error = row["registration_error_mm"]
        fit = "" if error is None else f", with the condyle {error:.2f} mm from the mandible"
        typer.echo(f"{out}/disc_{row['side']}.stl: {row['disc_volume_mm3']:.0f} mm³{fit}. {row['flags']}".strip())


def _point(option: str, text: str | None) -> Sequence[float]:
    try:
        values = [float(each) for each in (text or "").split(",")]
    except ValueError:
        values = []
    if len(values) != 3 or not all(map(math.isfinite, values)):
        raise InputError(f"{option} is {text or 'missing'}. Give both points, each as X,Y,Z in LPS mm.")
    return values


def finish(rows: "pd.DataFrame", table: Path) -> None:
    failed = rows["status"] == "failed"
    for message in rows["message"][failed].head(FAILURES_SHOWN):
        typer.echo(message, err=True)
    typer.echo(f"Table: {table}")
    if failed.any():
        typer.echo(f"{failed.sum()} of {len(rows)} failed.", err=True)
        raise typer.Exit(COULD_NOT_START if failed.all() else SOME_FAILED)
