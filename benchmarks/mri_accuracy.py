"""Segmentation with the default training, on `hippocampus` MRI or on `generated` joints; and `displacement`.

The disc alone is learnt and scored, as in TISC's paper. A CPU would take hours.
"""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy import stats
from timing import in_parallel, public_data, require_gpu, table

from segmentation.datasets import read_dataset
from segmentation.generated.files import write_generated
from segmentation.joint_pairs import read_joint_pairs
from segmentation.labelled import Dataset
from segmentation.metrics import score_masks
from segmentation.prediction import segment
from segmentation.settings import PLAIN, SegmentationSettings
from segmentation.training import train
from studies.mri_displacement import train_displacement_into

GENERATED, PATIENTS, TRAINING_PATIENTS = Path("mri-patients"), 24, 16
PARTS = {
    "Plain U-Net": PLAIN,
    "Plain U-Net, another seed": PLAIN | {"seed": 1},
    "TISC (the default)": {},
    "TISC, another seed": {"seed": 1},
}
MORE = {
    "Anchoring alone": {"refinement": False},
    "Anchoring on one slice": {"neighbours": False, "refinement": False},
    "Refinement alone": {"anchoring": False},
    "TISC without MOL": {"use_mol": False},
    "Plain DynUNet": PLAIN | {"backbone": "dynunet"},
    "TISC on DynUNet": {"backbone": "dynunet"},
    "Plain SwinUNETR": PLAIN | {"backbone": "swinunetr"},
    "TISC on SwinUNETR": {"backbone": "swinunetr"},
    "UNETR": {"backbone": "unetr"},
    "The U-Net of Nozawa et al.": {"backbone": "two-hospital"},
}


def generated() -> Path:
    if not GENERATED.exists():
        write_generated(GENERATED, PATIENTS, 1)
    return GENERATED


def scored(training: Dataset, test: Dataset, changes: dict[str, object]) -> np.ndarray:
    """Dice, clDice and HD95 of each test scan."""
    segmenter = train(training, SegmentationSettings(**changes))
    found = ((segment(segmenter, scan.image, scan.mol) == 1, scan) for scan in test.scans)
    scores = [score_masks(mask, scan.labels == 1, scan.image.spacing_mm) for mask, scan in found]
    return np.array([(each.dice, each.cldice, each.hd95_mm) for each in scores]).T


def compare(whole: Dataset, count: int, variants: dict[str, dict[str, object]]) -> None:
    training, test = replace(whole, scans=whole.scans[:count]), replace(whole, scans=whole.scans[count:])
    patients = np.array([scan.patient for scan in test.scans])
    assert not {scan.patient for scan in training.scans} & set(patients)
    slowest_first = list(variants.values())[::-1]
    results, rows = in_parallel(lambda changes: scored(training, test, changes), slowest_first)[::-1], []
    for name, (dice, cldice, hd95_mm) in zip(variants, results, strict=True):
        against = ""
        if rows:
            gains = [(dice - results[0][0])[patients == each].mean() for each in set(patients)]
            low, high = stats.ttest_1samp(gains, 0).confidence_interval()
            against = f"{np.mean(gains):+.3f} ({low:+.3f} to {high:+.3f})"
        spread = f"{dice.mean():.3f} ({dice.min():.3f})"
        rows.append((name, spread, against, f"{cldice.mean():.3f}", f"{hd95_mm.mean():.2f}"))
    table(("Network", "Mean Dice (least)", "Against the first row", "clDice", "HD95 (mm)"), rows)


def displacement() -> None:
    settings = SegmentationSettings()
    joints = read_joint_pairs(generated(), settings, GENERATED / "labels")
    scores = train_displacement_into(Path("displacement"), joints, settings, generated=True)
    print(f"{len(joints)} joints, of which {sum(each.displaced for each in joints)} are displaced.\n")
    table(
        ("Inputs", "Out-of-fold AUROC (95% CI)"),
        (
            (f"`{row.inputs}`", f"{row.auroc:.2f} ({row.ci_low:.2f} to {row.ci_high:.2f})")
            for row in scores.itertuples()
        ),
    )


if __name__ == "__main__":
    require_gpu()
    match sys.argv[1]:
        case "hippocampus":
            compare(read_dataset(public_data() / "hippocampus"), 100, PARTS)
        case "generated":
            compare(read_dataset(generated(), classes=["disc", "other", "other"]), 4 * TRAINING_PATIENTS, PARTS | MORE)
        case "displacement":
            displacement()
