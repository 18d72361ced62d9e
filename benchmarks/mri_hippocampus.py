"""The default `mri train` on 100 hippocampus volumes, scored on the 20 that follow by name.

Usage: mri_hippocampus.py NEW_FOLDER. It keeps the model, the masks and their overlays there.
"""

import resource
import subprocess
import sys
from pathlib import Path

import numpy as np

from anatomy.volumes import read_volume
from segmentation.metrics import score_masks

SOURCE = Path(__file__).resolve().parents[2] / "shared" / "data" / "hippocampus"
TRAINING = 100


def tmjlab(*arguments: object) -> float:
    """Run the command, and return its CPU time."""
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    subprocess.run([sys.executable, "-c", "from studies.cli import main; main()", *map(str, arguments)], check=True)
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


def main(work: Path) -> None:
    for kind in ("images", "labels"):
        for number, path in enumerate(sorted((SOURCE / kind).iterdir())):
            link = work / ("train" if number < TRAINING else "test") / kind / path.name
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(path)
    seconds = tmjlab("mri", "train", work / "train", "-o", work / "model")
    tmjlab("mri", "predict", work / "model", work / "test" / "images", "-o", work / "masks")
    scores = []
    for path in (work / "test" / "labels").iterdir():
        true, found = read_volume(path), read_volume(work / "masks" / path.name)
        scores.append(score_masks(found.voxels > 0, true.voxels > 0, true.spacing_mm))
    dice, hd95_mm = np.array([(each.dice, each.hd95_mm) for each in scores]).T
    print(
        f"Trained in {seconds:.0f} core-seconds. On {len(dice)} unseen volumes: Dice {dice.mean():.4f} "
        f"(SD {dice.std(ddof=1):.3f}, least {dice.min():.3f}), HD95 {hd95_mm.mean():.2f} mm"
    )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
