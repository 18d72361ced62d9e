"""A folder of slices to a model's folder. All that shows a slice, or an unchecked sample, goes to MODEL.private."""

import hashlib
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import torch

from cbct_synthesis import folders
from cbct_synthesis.folders import About, ImageSet
from cbct_synthesis.network import Network
from cbct_synthesis.settings import SynthesisSettings, View
from cbct_synthesis.storage import PRIVATE, RECIPE, REFERENCES, new_network, save_model
from cbct_synthesis.training import Trainer
from tmjlab.device import choose_device
from tmjlab.errors import InputError
from tmjlab.progress import console, progress_bar
from tmjlab.text import column_key
from tmjlab.training import Checkpoint

NOTICE = "Training slices, and samples that no copy check has seen. Never share this folder."
CHECKPOINT = "checkpoint.safetensors"
SAMPLES_ON_SHEET, CONDITIONS_ON_SHEET = 4, 8
FIRST_SHEET_STEP = 100  # an earlier sheet shows noise, and may cost more than the training


@dataclass(frozen=True)
class Run:
    settings: SynthesisSettings
    patients: int
    slices: int
    steps: int
    resumed_from: int
    private: Path


def train_model(
    slices: Path, folder: Path, settings: SynthesisSettings, *, view: View | None = None, classes: str | None = None
) -> Run:
    """Train on the training split, or resume a run that was cut short. `classes` is a column of slices.csv."""
    device = choose_device(settings.device)
    settings = settings.with_preset(on_gpu=device.type == "cuda")
    private = folders.beside(folder, PRIVATE)
    folders.require_unused(folder)
    if not ((about := folders.read_about(private)) and about.kind == "private"):
        folders.require_unused(private)
    if (private / REFERENCES).exists() and not (private / CHECKPOINT).exists():
        raise InputError(
            f"{private}: an earlier model needs it for its copy check. Move it with that model, or delete it."
        )
    training = folders.read_slices(slices, settings.image_px).where(split="train", **({"view": view} if view else {}))
    conditions, labels = _conditions(training, slices / folders.SLICES_TABLE, classes, settings)
    if (patients := training.rows["patient"].nunique()) < settings.min_patients:
        console.print(
            f"Training on {patients} patients. With fewer than {settings.min_patients}, no sample is released."
        )

    with torch.random.fork_rng(devices=[device] if device.type == "cuda" else []):
        torch.manual_seed(settings.seed)
        trainer = Trainer(new_network(len(conditions), settings).to(device), training.pixels, labels)
        recipe = settings.model_dump_json(include=RECIPE | {"seed", "vae"})
        identity = hashlib.sha256(recipe.encode() + training.pixels.tobytes() + labels.numpy().tobytes()).hexdigest()
        checkpoint = Checkpoint(private / CHECKPOINT, trainer.network.learnt, trainer.optimiser, identity)
        start = checkpoint.resume()
        About(kind="private", notice=NOTICE, generated=training.generated).write(private)
        private.chmod(0o700)
        with torch.random.fork_rng(devices=[]), progress_bar("Encoding", trainer.batches_to_cache) as advance:
            torch.default_generator.manual_seed(settings.seed + 1)  # a resumed run caches the same variants
            for _ in trainer.fill_cache():
                advance()
        _train(trainer, checkpoint, start, conditions)
    save_model(trainer.network, conditions, training, folder)
    checkpoint.path.unlink()
    return Run(settings, patients, len(labels), trainer.steps, start, private)


def _conditions(
    training: ImageSet, table: Path, classes: str | None, settings: SynthesisSettings
) -> tuple[pd.DataFrame, torch.Tensor]:
    """Each view, or each pair of view and class, and every slice's number among them."""
    rows, columns = training.rows, ["view"]
    if rows.empty:
        raise InputError(f"{table}: has no training slices of that view. Check its split and view columns.")
    if classes and (column := column_key(classes)) != "view":
        if column not in rows or column == "file":
            raise InputError(f"{table}: has no class column {classes!r}. Add it, or cut the slices with --keep.")
        if (empty := rows[column] == "").any():
            raise InputError(f"{table}: {column} is empty for patient {rows['patient'][empty].iloc[0]}. Fill it in.")
        columns.append(column)
        rows = rows.assign(**{column: rows[column].str.casefold()})
        patients = rows.groupby(columns)["patient"].nunique()
        if patients.min() < settings.min_patients_per_class:
            raise InputError(
                f"{table}: {column} is {patients.idxmin()[1]!r} in {patients.min()} of the training patients, and its "
                f"samples would portray them. A class needs {settings.min_patients_per_class}: merge it with another."
            )
    groups = rows.groupby(columns)
    return groups.size().index.to_frame(index=False), torch.tensor(groups.ngroup().to_numpy())


def _train(trainer: Trainer, checkpoint: Checkpoint, start: int, conditions: pd.DataFrame) -> None:
    settings, private = trainer.network.settings, checkpoint.path.parent
    if not start:
        for earlier in private.glob("unchecked_step_*.jpg"):
            earlier.unlink()
        (private / "loss.csv").write_text("step,loss\n")
    losses, saved_at = [], time.monotonic()
    with progress_bar("Training", trainer.steps - start) as advance:
        for done in range(start + 1, trainer.steps + 1):
            losses.append(trainer.step(done - 1))
            planned = done * settings.checkpoints % trainer.steps < settings.checkpoints
            if planned or time.monotonic() - saved_at > 60 * settings.checkpoint_minutes:
                checkpoint.save(done)
                with (private / "loss.csv").open("a") as log:
                    log.write(f"{done},{np.mean(losses):.5g}\n")
                if done >= min(FIRST_SHEET_STEP, trainer.steps):
                    _write_sheet(trainer.network, conditions, private / f"unchecked_step_{done:07}.jpg")
                losses, saved_at = [], time.monotonic()
            advance()


def _write_sheet(network: Network, conditions: pd.DataFrame, path: Path) -> None:
    captions = conditions.head(CONDITIONS_ON_SHEET).agg(", ".join, axis=1)
    labels = torch.arange(len(captions)).repeat_interleave(SAMPLES_ON_SHEET)
    rows = np.split(network.draw(labels, torch.Generator().manual_seed(0)), len(captions))
    folders.write_sheet(path, list(zip("synthetic, unchecked: " + captions, rows, strict=True)), folders.UNCHECKED)
