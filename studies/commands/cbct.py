"""`tmjlab cbct`."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from studies.commands.options import SOME_FAILED, Label, SettingsFile
from tmjlab.errors import InputError

if TYPE_CHECKING:
    from cbct_synthesis.settings import SynthesisSettings

app = typer.Typer(
    no_args_is_help=True, help="Cut slices from CBCT, and synthesise slices that can be shared.", rich_markup_mode=None
)

Preset = Literal["small", "paper"]
Family = Literal["diffusion", "cvae", "cdcgan"]
NewFolder = Annotated[Path, typer.Option("--out", "-o", help="A new or empty folder.")]
Slices = Annotated[Path, typer.Argument(metavar="SLICES", help="What `cbct slices` wrote.")]
Key = Annotated[Path | None, typer.Option(help="Where the key goes. By default OUT.key.csv, beside OUT.")]
Seed = Annotated[int | None, typer.Option(min=0, help="By default 0.")]
OneView = Annotated[Literal["sagittal", "coronal"] | None, typer.Option(help="This view alone. By default both.")]


def _settings(path: Path | None, **options: object) -> "SynthesisSettings":
    from studies.settings import load_settings

    return load_settings(path, {"synthesis": options}).synthesis


@app.command()
def generate(
    out: NewFolder,
    people: Annotated[int, typer.Option("--people", "-n", min=1, max=10_000)] = 50,
    seed: Seed = None,
) -> None:
    """CBCT-like scans of generated jaws, with their mandibles, to try the other commands on."""
    from cbct_synthesis.extraction import write_generated_scans

    typer.echo(f"{people} generated scans: {write_generated_scans(people, out, seed or 0)}")


@app.command()
def slices(
    volumes: Annotated[
        list[Path],
        typer.Argument(metavar="VOLUME...", help="NIfTI, NRRD, DICOM folders, or a folder or table of them."),
    ],
    out: NewFolder,
    at: Annotated[list[str] | None, typer.Option(metavar="X,Y,Z", help="A condyle in LPS mm. Repeat for both.")] = None,
    ranges: Annotated[
        list[str] | None, typer.Option("--range", metavar="I-I,J-J,K-K", help="A condyle's voxels, counted from 0.")
    ] = None,
    mandible: Annotated[Path | None, typer.Option(help="A surface or label map, for one scan.")] = None,
    label: Label = None,
    keep: Annotated[str | None, typer.Option(help="The table's class columns to carry along, such as djd.")] = None,
    key: Key = None,
    settings: SettingsFile = None,
) -> None:
    """Sagittal and coronal slices of each joint, under study IDs and split by patient."""
    from cbct_synthesis.extraction import extract_slices
    from cbct_synthesis.sources import find_sources, parse_point, parse_range
    from studies.settings import load_settings

    chosen = load_settings(settings)
    points, boxes = tuple(map(parse_point, at or [])), tuple(map(parse_range, ranges or []))
    sources = find_sources(volumes, keep.split(",") if keep else [])
    if mandible and len(sources) > 1:
        raise InputError("--mandible is for one scan. For several, list volume and mandible in a table.")
    sources = [replace(each, mandible=mandible or each.mandible, label=each.label or label) for each in sources]
    sources = [
        each if each.points_mm or each.ranges else replace(each, points_mm=points, ranges=boxes) for each in sources
    ]
    done = extract_slices(sources, out, chosen.synthesis, chosen.anatomy, key)
    typer.echo(
        f"Slices: {done.slices}. Joints: {done.joints}. Patients: {done.patients}, with {done.test_patients} held out. "
        f"Look at {out / 'sheet.jpg'}.\nKeep the key private: {done.key}"
    )
    if done.failures:
        typer.echo("\n".join(done.failures), err=True)
        raise typer.Exit(SOME_FAILED)


@app.command()
def train(
    slices: Slices,
    out: Annotated[Path, typer.Option("--out", "-o", help="The model's folder. The same command resumes a run.")],
    preset: Annotated[Preset | None, typer.Option(help="By default small on a CPU, and paper on a GPU.")] = None,
    model: Annotated[Family | None, typer.Option(help="By default diffusion; the others are baselines.")] = None,
    view: OneView = None,
    classes: Annotated[str | None, typer.Option(help="A column of slices.csv to condition on as well.")] = None,
    steps: Annotated[int | None, typer.Option(min=1, help="By default the preset's.")] = None,
    seed: Seed = None,
    settings: SettingsFile = None,
) -> None:
    """Train a generative model on the training patients' slices."""
    from cbct_synthesis.runs import train_model

    chosen = _settings(settings, preset=preset, model=model, steps=steps, seed=seed)
    run = train_model(slices, out, chosen, view=view, classes=classes)
    resumed = f", resumed at step {run.resumed_from}" if run.resumed_from else ""
    typer.echo(
        f"Trained {out} ({run.settings.model}, {run.settings.preset} preset): {run.steps} steps{resumed}. "
        f"Slices: {run.slices}. Patients: {run.patients}.\n"
        f"Sample sheets and what the copy check needs are in {run.private}. Share neither that nor the model."
    )


@app.command()
def sample(
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="What `cbct train` wrote.")],
    out: NewFolder,
    count: Annotated[
        int, typer.Option("--count", "-n", min=1, max=100_000, help="Drawn, before any is withheld.")
    ] = 100,
    view: OneView = None,
    of_class: Annotated[str | None, typer.Option("--class", help="This class alone. By default all, evenly.")] = None,
    unchecked: Annotated[bool, typer.Option("--unchecked", help="Skip the copy check. Not for sharing.")] = False,
    seed: Seed = None,
    settings: SettingsFile = None,
) -> None:
    """Draw synthetic slices, and withhold those that are near-copies of a training slice."""
    from cbct_synthesis.release import release_samples

    chosen = _settings(settings, seed=seed)
    done = release_samples(model, count, out, chosen, view=view, of_class=of_class, check=not unchecked)
    withheld = "None was checked" if unchecked else f"Withheld as near-copies: {done.withheld}"
    typer.echo(f"Wrote {done.released} of {count} samples to {out}. {withheld}.\nEach is marked: {done.notice}")
    if done.withheld > count / 4:
        typer.echo("So many near-copies suggest that the model memorised. Add patients, or train less.", err=True)
    if not done.released:
        raise typer.Exit(SOME_FAILED)


def _slices_first(paths: list[Path]) -> list[Path]:
    """The folders tell what they are, so their order is free."""
    from cbct_synthesis.folders import SLICES_TABLE

    if len(paths) < 2:
        raise InputError("Give the folder of real slices and a folder of samples.")
    return sorted(paths, key=lambda path: not (path / SLICES_TABLE).is_file())


@app.command()
def evaluate(
    folders: Annotated[list[Path], typer.Argument(metavar="SLICES SAMPLES...", help="The real slices, and samples.")],
    out: NewFolder,
    encoder: Annotated[str | None, typer.Option(help="A DINOv2 model, or RadImageNet's safetensors.")] = None,
    settings: SettingsFile = None,
) -> None:
    """FID, KID, precision and recall against the held-out patients, in scores.csv."""
    from cbct_synthesis.evaluation import evaluate_samples
    from cbct_synthesis.folders import GENERATED

    real, *samples = _slices_first(folders)
    table = evaluate_samples(real, samples, out, _settings(settings, encoder=encoder))
    typer.echo(table.drop(columns=["encoder", "image_px", "test_patients", "data"]).round(3).to_string(index=False))
    typer.echo(f"Encoder: {table['encoder'][0]}. Compare scores only at one encoder, and FID only at equal counts.")
    if (table["data"] == "generated").any():
        typer.echo(GENERATED)


@app.command()
def rating_page(
    slices: Slices,
    samples: Annotated[Path, typer.Argument(metavar="SAMPLES", help="What `cbct sample` wrote.")],
    out: NewFolder,
    key: Key = None,
    settings: SettingsFile = None,
) -> None:
    """A blinded page on which raters grade real and synthetic slices."""
    from cbct_synthesis.rating import PAGE, write_rating_page

    real, synthetic = _slices_first([slices, samples])
    written = write_rating_page(real, synthetic, out, _settings(settings), key)
    typer.echo(f"Give {out / PAGE} to raters who may see patients' slices.\nKeep the key from them: {written}")


@app.command()
def rating_results(
    key: Annotated[Path, typer.Argument(metavar="KEY", help="What `cbct rating-page` wrote beside the page.")],
    ratings: Annotated[list[Path], typer.Argument(metavar="RATINGS...", help="The files that the raters saved.")],
    out: NewFolder,
    settings: SettingsFile = None,
) -> None:
    """Mann-Whitney test, bootstrap interval and non-inferiority, in turing_test.csv."""
    from cbct_synthesis.rating import write_rating_results

    table = write_rating_results(key, ratings, out, _settings(settings))
    shown = ["rater", "view", "region", "difference", "ci_low", "ci_high", "p_value", "non_inferior"]
    typer.echo(table[shown].round(3).to_string(index=False))
