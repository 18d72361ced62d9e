"""Folders of samples against the held-out patients' slices, view by view."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pandas as pd
import torch

from cbct_synthesis import folders
from cbct_synthesis.features import load_encoder
from cbct_synthesis.folders import ImageSet
from cbct_synthesis.scores import score
from cbct_synthesis.settings import SynthesisSettings
from tmjlab.errors import InputError
from tmjlab.progress import progress_bar
from tmjlab.tables import write_table

LEAST_IMAGES = 10
REAL = "(training slices)"


def evaluate_samples(slices: Path, samples: Sequence[Path], folder: Path, settings: SynthesisSettings) -> pd.DataFrame:
    """Write scores.csv. Training slices are scored too, as many as the samples: no model should expect to beat them."""
    folders.require_unused(folder)
    names = [path.resolve().name for path in samples]
    names = names if len(set(names)) == len(names) else [f"{name} ({number})" for number, name in enumerate(names, 1)]
    sets = dict(zip(names, map(folders.read_samples, samples), strict=True))
    sizes = {each.pixels.shape[-1] for each in sets.values()}
    if len(sizes) > 1:
        raise InputError(f"The samples have sides of {sorted(sizes)} pixels. Evaluate each size apart.")
    real = folders.read_slices(slices, size_px := sizes.pop())
    for path in samples:
        folders.require_same_split(real, slices, path)
    counts = pd.DataFrame({name: each.rows["view"].value_counts() for name, each in sets.items()})
    for view, row in counts.iterrows():
        if (held_out := len(real.where(split="test", view=str(view)).rows)) < LEAST_IMAGES:
            raise InputError(
                f"{slices}: has {held_out} {view} test slices, and scores need {LEAST_IMAGES}. Add patients, or raise "
                "synthesis.test_share; then cut the slices and train again."
            )
        if row.min() < LEAST_IMAGES:
            raise InputError(
                f"{row.idxmin()}: has {row.min():.0f} {view} samples, and scores need {LEAST_IMAGES}. Draw more."
            )
    sets[REAL] = _some_training(real, counts.max(axis=1), settings.seed)

    encoder, test = load_encoder(settings, size_px), real.where(split="test")
    test_features, test_views = encoder.features(test.pixels), test.rows["view"].to_numpy()
    rows = []
    with progress_bar("Scoring", len(sets)) as advance:
        for name, images in sets.items():
            for view, members in images.rows.groupby("view").indices.items():
                features, same = encoder.features(images.pixels[members]), test_views == view
                patients, known = pd.factorize(test.rows["patient"][same])
                looks_like = test_views[torch.cdist(features, test_features).argmin(dim=1).numpy()]
                rows.append(
                    {"samples": name, "view": view}
                    | asdict(score(test_features[same], features, patients, settings.neighbours))
                    | {
                        "view_agreement": np.mean(looks_like == view) if not same.all() else np.nan,
                        "encoder": encoder.name,
                        "image_px": size_px,
                        "n_samples": len(members),
                        "n_test": same.sum(),
                        "test_patients": len(known),
                        "data": "generated" if real.generated or images.generated else "scans",
                    }
                )
            advance()
    write_table(table := pd.DataFrame(rows), folder / "scores.csv")
    return table


def _some_training(real: ImageSet, counts: pd.Series, seed: int) -> ImageSet:
    training = real.where(split="train")
    shuffled = training.rows.sample(frac=1, random_state=seed)
    wanted = shuffled["view"].map(counts).where(shuffled.groupby("view")["view"].transform("size") >= LEAST_IMAGES)
    chosen = shuffled[shuffled.groupby("view").cumcount() < wanted]
    return ImageSet(training.pixels[chosen.index], chosen.reset_index(drop=True), real.generated)
