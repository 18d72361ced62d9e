"""Segmentation of `hippocampus` MRI or `generated` joints: mri_accuracy.py DATA EPOCHS VARIANT...

The disc alone is learnt and scored, as in TISC's paper. Each variant is compared with the first.
"""

import sys
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from scipy import stats
from timing import in_parallel, public_data, table

from segmentation.datasets import read_dataset
from segmentation.generated.files import write_generated
from segmentation.labelled import Dataset
from segmentation.metrics import score_masks
from segmentation.prediction import segment
from segmentation.settings import PLAIN, SegmentationSettings
from segmentation.training import train

PATIENTS, TRAINING_PATIENTS, TRAINING_VOLUMES = 24, 16, 100
VARIANTS: dict[str, tuple[str, dict[str, object]]] = {
    "plain": ("Plain U-Net", PLAIN),
    "tisc": ("TISC", {}),
    "anchoring": ("With anchoring", {"refinement": False}),
    "refinement": ("With refinement", {"anchoring": False}),
    "one-slice": ("With anchoring on one slice", {"neighbours": False, "refinement": False}),
    "no-mol": ("TISC without MOL", {"use_mol": False}),
    "other-seed": ("Plain U-Net, another seed", PLAIN | {"seed": 1}),
    **{name: (f"`{name}`", {"backbone": name}) for name in ("dynunet", "swinunetr", "unetr", "two-hospital")},
}


def split(data: str) -> tuple[Dataset, Dataset]:
    if data == "hippocampus":
        whole, count = read_dataset(public_data() / "hippocampus"), TRAINING_VOLUMES
    else:
        with TemporaryDirectory(dir=".") as folder:
            write_generated(Path(folder), PATIENTS, 1)
            whole, count = read_dataset(Path(folder), classes=["disc", "other", "other"]), 4 * TRAINING_PATIENTS
    return replace(whole, scans=whole.scans[:count]), replace(whole, scans=whole.scans[count:])


def scored(training: Dataset, test: Dataset, changes: dict[str, object]) -> np.ndarray:
    """Dice, clDice and HD95 of each test scan."""
    segmenter = train(training, SegmentationSettings(**changes))
    found = ((segment(segmenter, scan.image, scan.mol) == 1, scan) for scan in test.scans)
    scores = [score_masks(mask, scan.labels == 1, scan.image.spacing_mm) for mask, scan in found]
    return np.array([(each.dice, each.cldice, each.hd95_mm) for each in scores]).T


def main(data: str, epochs: str, *names: str) -> None:
    (training, test), variants = split(data), dict(VARIANTS[name] for name in names)
    patients = np.array([scan.patient for scan in test.scans])
    assert not {scan.patient for scan in training.scans} & set(patients)
    results = in_parallel(lambda changes: scored(training, test, changes | {"epochs": epochs}), [*variants.values()])
    rows = []
    for name, (dice, cldice, hd95_mm) in zip(variants, results, strict=True):
        against = ""
        if rows:
            gains = [(dice - results[0][0])[patients == each].mean() for each in set(patients)]
            low, high = stats.ttest_1samp(gains, 0).confidence_interval()
            against = f"{np.mean(gains):+.3f} ({low:+.3f} to {high:+.3f})"
        spread = f"{dice.mean():.3f} ({dice.min():.3f})"
        rows.append((name, spread, against, f"{cldice.mean():.3f}", f"{hd95_mm.mean():.2f}"))
    table(("Network", "Mean Dice (least)", "Against the first row", "clDice", "HD95 (mm)"), rows)


if __name__ == "__main__":
    main(*sys.argv[1:])
