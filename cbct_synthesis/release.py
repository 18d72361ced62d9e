"""A model's folder to a folder of samples that can be shared. Withheld samples are never written, and leave no gap."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import torch

from cbct_synthesis import folders
from cbct_synthesis.copies import are_copies, calibrate
from cbct_synthesis.folders import About, ImageSet
from cbct_synthesis.network import CODES_AT_ONCE
from cbct_synthesis.settings import SynthesisSettings, View
from cbct_synthesis.storage import SAMPLING, Model, load_model, load_references
from tmjlab.errors import InputError
from tmjlab.progress import progress_bar
from tmjlab.tables import write_table


@dataclass(frozen=True)
class Release:
    released: int
    withheld: int
    notice: str


def draw_samples(model: Model, count: int, view: View | None = None, of_class: str | None = None) -> ImageSet:
    """Unchecked samples, shared evenly among the conditions that fit."""
    conditions = model.conditions
    fits = pd.Series(view is None, conditions.index) | (conditions["view"] == view)
    if of_class is not None:
        fits &= (conditions.drop(columns="view") == of_class.casefold()).any(axis=1)
    if not fits.any():
        known = "; ".join(conditions.agg(", ".join, axis=1))
        raise InputError(f"The model was not trained on that view and class. It knows: {known}.")
    labels = np.resize(np.flatnonzero(fits), count)
    generator = torch.Generator().manual_seed(model.network.settings.seed)
    batches, pixels = torch.tensor(labels).split(CODES_AT_ONCE), []
    with progress_bar("Sampling", len(batches)) as advance:
        for batch in batches:
            pixels.append(model.network.draw(batch, generator))
            advance()
    return ImageSet(np.concatenate(pixels), conditions.iloc[labels].reset_index(drop=True), model.generated)


def release_samples(
    model_folder: Path,
    count: int,
    folder: Path,
    settings: SynthesisSettings,
    *,
    view: View | None = None,
    of_class: str | None = None,
    check: bool = True,
) -> Release:
    """Draw `count` samples, and write those that are not near-copies. Without `check`, all are written, marked so."""
    folders.require_unused(folder)
    model = load_model(model_folder, settings)
    settings = model.network.settings
    if check:
        training = load_references(model_folder, model)
        calibration = calibrate(training, settings)
    samples = draw_samples(model, count, view, of_class)
    withheld = are_copies(samples, training, calibration, settings) if check else np.zeros(count, bool)
    notice = (folders.SYNTHETIC if check else folders.UNCHECKED) + (f" {folders.GENERATED}" if model.generated else "")

    pixels, rows = samples.pixels[~withheld], samples.rows[~withheld].reset_index(drop=True)
    files = [f"synthetic_{number:05}_{each}.png" for number, each in enumerate(rows["view"], 1)]
    folder.mkdir(parents=True, exist_ok=True)
    for file, image in zip(files, pixels, strict=True):
        (folder / file).write_bytes(folders.png(image, notice))
    if files:
        groups = rows.agg(", ".join, axis=1).to_frame("caption").groupby("caption").indices
        folders.write_sheet(
            folder / folders.SHEET, [(f"synthetic: {name}", pixels[each]) for name, each in groups.items()], notice
        )
    write_table(pd.DataFrame({"file": files}).join(rows), folder / folders.SAMPLES_TABLE)
    details = settings.model_dump(include={"model", "preset"} | (SAMPLING if settings.model == "diffusion" else set()))
    details |= {"drawn": count, "withheld": int(withheld.sum()), "released": len(files), "checked_for_copies": check}
    if check:
        details["copy_thresholds"] = {name: round(value, 3) for name, value in calibration.thresholds.items()}
    About(kind="samples", notice=notice, generated=model.generated, trained_on=model.trained_on, details=details).write(
        folder
    )
    return Release(len(files), int(withheld.sum()), notice)
