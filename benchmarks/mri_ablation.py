"""TISC's ablation at equal, short training.

Usage: mri_ablation.py hippocampus|generated EPOCHS FOLDER [VARIANT...]. It keeps the models in FOLDER.
The disc alone is learnt and scored, as in the paper.
"""

import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy import stats

from segmentation.datasets import read_dataset
from segmentation.labelled import Dataset
from segmentation.metrics import score_masks
from segmentation.prediction import segment
from segmentation.settings import PLAIN, SegmentationSettings
from segmentation.storage import save_segmenter
from segmentation.training import Trainer, encode_dataset

HIPPOCAMPUS = Path(__file__).resolve().parents[2] / "shared" / "data" / "hippocampus"
VARIANTS = {
    "plain": PLAIN,
    "tisc": {},
    "anchoring": {"refinement": False},
    "refinement": {"anchoring": False},
    "plain-other-seed": PLAIN | {"seed": 1},
    "tisc-without-mol": {"use_mol": False},
    "anchoring-one-slice": {"neighbours": False, "refinement": False},
}


def split(name: str) -> tuple[Dataset, Dataset]:
    if name == "hippocampus":
        whole, count = read_dataset(HIPPOCAMPUS), 100
    else:
        from segmentation.generated.files import write_generated

        with tempfile.TemporaryDirectory() as folder:
            write_generated(Path(folder), 24, 1)
            whole, count = read_dataset(Path(folder), classes=["disc", "other", "other"]), 4 * 16
    return replace(whole, scans=whole.scans[:count]), replace(whole, scans=whole.scans[count:])


def main(name: str, epochs: int, folder: Path, variants: list[str]) -> None:
    training, test = split(name)
    patients = np.array([scan.patient for scan in test.scans])
    assert not {scan.patient for scan in training.scans} & set(patients)
    print(f"{name}: {len(training.scans)} scans for {epochs} epochs, scored on {len(test.scans)}")
    plain, encoded = None, {}
    for variant in dict.fromkeys(["plain", *variants]):
        changes = VARIANTS[variant]
        if "use_mol" in changes and all(scan.mol is None for scan in training.scans):
            continue
        settings, start = SegmentationSettings(epochs=epochs, **changes), time.process_time()
        if (features := (settings.anchoring, settings.neighbours)) not in encoded:
            encoded[features] = encode_dataset(training, settings), time.process_time() - start
        (data, encoding_s), start = encoded[features], time.process_time()
        segmenter = Trainer(replace(data, settings=settings)).run()
        seconds = encoding_s + time.process_time() - start
        save_segmenter(segmenter, folder / f"{variant}.safetensors")
        scores = [
            score_masks(segment(segmenter, scan.image, scan.mol) == 1, scan.labels == 1, scan.image.spacing_mm)
            for scan in test.scans
        ]
        dice, cldice, hd95_mm = np.array([(each.dice, each.cldice, each.hd95_mm) for each in scores]).T
        line = f"{variant:20} Dice {dice.mean():.4f}  clDice {cldice.mean():.3f}  HD95 {hd95_mm.mean():.2f} mm"
        if plain is None:
            plain = dice
        else:
            gains = [(dice - plain)[patients == each].mean() for each in set(patients)]
            low, high = stats.ttest_1samp(gains, 0).confidence_interval()
            line += f"  against plain {np.mean(gains):+.4f} ({low:+.4f} to {high:+.4f})"
        print(f"{line}  {seconds:.0f} core-seconds", flush=True)


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]), Path(sys.argv[3]), sys.argv[4:] or list(VARIANTS))
