"""Folders of samples against the held-out patients' slices, view by view."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pandas as pd
import torch

from cbct_synthesis import folders
from cbct_synthesis.features import load_encoder
from cbct_synthesis.folders import LEAST_TEST_PATIENTS, ImageSet
from cbct_synthesis.scores import ROWS_AT_ONCE, score
from cbct_synthesis.settings import SynthesisSettings
from tmjlab.errors import InputError
from tmjlab.progress import progress_bar
from tmjlab.tables import write_table

LEAST_IMAGES = 10
REAL = "(training slices)"


def evaluate_samples(slices: Path, samples: Sequence[Path], folder: Path, settings: SynthesisSettings) -> pd.DataFrame:
    """Write scores.csv. Training slices are scored too: no model should expect to beat them.

    FID, precision and recall depend on the number of images, so every set gives as many as the smallest.
    """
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
    test = real.where(split="test")
    counts = _counts(sets, test, slices, settings)
    sets[REAL] = real.where(split="train")

    encoder = load_encoder(settings, size_px)
    test_features, test_views = encoder.features(test.pixels), test.rows["view"].to_numpy()
    rows = []
    with progress_bar("Scoring", len(sets)) as advance:
        for name, images in sets.items():
            for view, count in counts.items():
                chosen = images.rows[images.rows["view"] == view].sample(frac=1, random_state=settings.seed)[:count]
                makers = chosen["patient"] if name == REAL else chosen.index.to_series()
                if not _can_score(makers, settings):
                    continue
                features, same = encoder.features(images.pixels[chosen.index]), test_views == view
                patients, known = pd.factorize(test.rows["patient"][same])
                scores = score(test_features[same], features, patients, settings.neighbours, pd.factorize(makers)[0])
                nearest = [torch.cdist(part, test_features).argmin(dim=1) for part in features.split(ROWS_AT_ONCE)]
                looks_like = test_views[torch.cat(nearest).numpy()]
                rows.append(
                    {"samples": name, "view": view}
                    | asdict(scores)
                    | {
                        "view_agreement": np.mean(looks_like == view) if not same.all() else np.nan,
                        "encoder": encoder.name,
                        "image_px": size_px,
                        "n_samples": len(chosen),
                        "n_test": same.sum(),
                        "test_patients": len(known),
                        "data": "generated" if real.generated or images.generated else "scans",
                    }
                )
            advance()
    write_table(table := pd.DataFrame(rows), folder / "scores.csv")
    return table


def _counts(sets: Mapping[str, ImageSet], test: ImageSet, slices: Path, settings: SynthesisSettings) -> dict[str, int]:
    """For each view, the samples in the smallest set that has any."""
    counts = pd.DataFrame({name: each.rows["view"].value_counts() for name, each in sets.items()}).sort_index()
    for view, row in counts.iterrows():
        if not _can_score(patients := test.rows["patient"][test.rows["view"] == view], settings):
            raise InputError(
                f"{slices}: has {len(patients)} {view} test slices of {patients.nunique()} patients, and scores need "
                f"{LEAST_IMAGES}, spread over {LEAST_TEST_PATIENTS}. Add patients, or raise synthesis.test_share; "
                "then cut the slices and train again."
            )
        if row.min() < LEAST_IMAGES:
            raise InputError(
                f"{row.idxmin()}: has {row.min():.0f} {view} samples, and scores need {LEAST_IMAGES}. Draw more."
            )
    return {str(view): int(count) for view, count in counts.min(axis=1).items()}


def _can_score(patients: pd.Series, settings: SynthesisSettings) -> bool:
    """Each image needs its neighbours among other patients."""
    return len(patients) >= LEAST_IMAGES and len(patients) - patients.value_counts().max() >= settings.neighbours
