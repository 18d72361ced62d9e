"""`tmjlab mri`."""

from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from studies.commands import mri_joint
from studies.commands.mri_joint import NewFolder, finish
from studies.commands.options import SettingsFile

if TYPE_CHECKING:
    from segmentation.settings import SegmentationSettings

app = typer.Typer(
    no_args_is_help=True, help="Train, apply and score the segmentation of the disc in MRI.", rich_markup_mode=None
)
displacement = typer.Typer(
    no_args_is_help=True, help="A ResNet-18 that tells displaced discs from normal ones.", rich_markup_mode=None
)
app.add_typer(mri_joint.app)
app.add_typer(displacement, name="displacement")


class Backbone(StrEnum):
    UNET = "unet"
    DYNUNET = "dynunet"
    SWINUNETR = "swinunetr"
    UNETR = "unetr"
    TWO_HOSPITAL = "two-hospital"


class Device(StrEnum):
    AUTO = "auto"
    CPU = "cpu"
    CUDA = "cuda"


Data = Annotated[Path, typer.Argument(metavar="DATA", help="A folder with images/ and labels/, or nnU-Net's.")]
Model = Annotated[Path, typer.Argument(metavar="MODEL", help="The folder that train wrote, or its model.safetensors.")]
Table = Annotated[Path | None, typer.Option(help="With case, patient, mol and site. By default DATA/cases.csv.")]
Masks = Annotated[Path | None, typer.Option(help="A folder of disc masks: out-of-fold predictions, or DATA/labels.")]
DeviceOption = Annotated[Device | None, typer.Option(help="By default a GPU, if there is one.")]


def _settings(path: Path | None, **overrides: object) -> "SegmentationSettings":
    from studies.settings import load_settings

    plain = {key: value.value if isinstance(value, StrEnum) else value for key, value in overrides.items()}
    return load_settings(path, {"segmentation": plain}).segmentation


@app.command()
def train(
    data: Data,
    out: Annotated[Path, typer.Option("--out", "-o", help="A new or empty folder, or an unfinished run to resume.")],
    table: Table = None,
    classes: Annotated[str, typer.Option(help="What labels 1, 2 and 3 are, such as disc,condyle.")] = "",
    backbone: Annotated[Backbone | None, typer.Option(help="By default unet.")] = None,
    plain: Annotated[bool, typer.Option("--plain", help="The backbone alone, without TISC.")] = False,
    encoder: Annotated[str | None, typer.Option(help="A hub name, folder or file. By default DINOv2-small.")] = None,
    epochs: Annotated[int | None, typer.Option(min=1, help="By default 30, a third of which are warm-up.")] = None,
    folds: Annotated[int | None, typer.Option(min=2, help="Also cross-validate, by patient.")] = None,
    match_histograms: Annotated[str | None, typer.Option(metavar="SITE", help="Match grey values to a site's.")] = None,
    check: Annotated[bool, typer.Option("--check", help="Check the data, and stop.")] = False,
    device: DeviceOption = None,
    settings: SettingsFile = None,
) -> None:
    """Check the data, and train TISC or a baseline on it."""
    from segmentation.cases import find_cases, read_cases, require_strangers
    from segmentation.datasets import read_dataset
    from segmentation.settings import PLAIN
    from studies.mri_models import require_empty_or_unfinished, train_into

    given = {"backbone": backbone, "encoder": encoder, "epochs": epochs, "match_histograms": match_histograms}
    chosen = _settings(settings, device=device, **given, **(PLAIN if plain else {}))
    require_empty_or_unfinished(out)
    dataset = read_dataset(data, chosen, table, classes.split(",") if classes else ())
    patients, slices = {scan.patient for scan in dataset.scans}, sum(scan.traced.any(1).sum() for scan in dataset.scans)
    summary = f"{len(dataset.scans)} scans of {len(patients)} patients, with {slices} labelled slices."
    typer.echo("\n".join([f"{summary} Classes: {', '.join(dataset.classes)}.", *dataset.notes]), err=True)
    cases = table or find_cases(data)
    if folds and not (cases and "patient" in read_cases(cases)):
        require_strangers(sorted(patients))
        typer.echo("Each image counts as its own patient. If some share one, say so in the table.", err=True)
    if not check:
        train_into(out, dataset, chosen, folds)
        typer.echo(f"Model: {out}" + (f"\nMasks for `tmjlab mri evaluate`: {out / 'out_of_fold'}" if folds else ""))


@app.command()
def predict(
    model: Model,
    images: Annotated[list[Path], typer.Argument(metavar="IMAGE...", help="Files, folders of them, or DICOM series.")],
    out: NewFolder,
    mol: Annotated[int | None, typer.Option(min=0, max=1, help="1 if the mouth opens less than 40 mm.")] = None,
    table: Annotated[Path | None, typer.Option(help="With case and mol, for each scan's own MOL.")] = None,
    encoder: Annotated[str | None, typer.Option(help="Where the model's encoder lies now, if it has moved.")] = None,
    device: DeviceOption = None,
) -> None:
    """A mask under each image's file name, in its geometry, and an overlay."""
    from segmentation.storage import load_segmenter
    from studies.mri_models import MASKS_TABLE, predict_into
    from tmjlab.files import require_empty

    require_empty(out)
    segmenter = load_segmenter(model, (device or Device.AUTO).value, encoder)
    masks = predict_into(out, segmenter, images, None if mol is None else bool(mol), table)
    for message, count in masks["message"][(masks["status"] == "ok") & (masks["message"] != "")].value_counts().items():
        typer.echo(f"{count} of {len(masks)} scans: {message}", err=True)
    typer.echo(f"Masks: {out}")
    finish(masks, out / MASKS_TABLE)


@displacement.command("train")
def train_displacement(
    data: Data,
    out: NewFolder,
    masks: Masks = None,
    table: Table = None,
    device: DeviceOption = None,
    settings: SettingsFile = None,
) -> None:
    """Cross-validate by patient, with the masks and without, and save a classifier.

    The table needs case, patient, side, mouth and displaced.
    """
    from segmentation.joint_pairs import read_joint_pairs
    from segmentation.label_names import read_label_names
    from studies.mri_displacement import train_displacement_into

    chosen = _settings(settings, device=device)
    joints = read_joint_pairs(data, chosen, masks, table)
    for row in train_displacement_into(out, joints, chosen, read_label_names(data).generated).itertuples():
        note = ", on generated joints" if row.generated else ""
        typer.echo(f"{row.inputs}: out-of-fold AUROC {row.auroc:.2f} ({row.ci_low:.2f} to {row.ci_high:.2f}){note}")


@displacement.command("predict")
def predict_displacement(
    model: Model, data: Data, out: NewFolder, masks: Masks = None, table: Table = None, device: DeviceOption = None
) -> None:
    """Score each joint, from 0 for a normal disc to 1 for a displaced one."""
    from segmentation.displacement import load_classifier
    from segmentation.joint_pairs import read_joint_pairs
    from studies.mri_displacement import predict_displacement_into

    classifier = load_classifier(model, (device or Device.AUTO).value)
    predict_displacement_into(out, classifier, read_joint_pairs(data, classifier.card.settings, masks, table))
    typer.echo(f"Scores: {out / 'displacement.csv'}")
