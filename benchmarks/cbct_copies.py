"""How many planted copies the copy check withholds, and how many slices of unseen patients.

./run python benchmarks/cbct_copies.py [SLICES]

The slices are by default those of generated people. None that is planted or shown here set a threshold. The last column
goes further: its thresholds come from one half of the training patients, and the other half are checked against.
"""

import sys
from dataclasses import replace
from pathlib import Path

import cbct_cohort
import numpy as np
import torch
from scipy import ndimage
from timing import table

from cbct_synthesis.copies import COMPARED_PX, are_copies, calibrate
from cbct_synthesis.folders import ImageSet, Pixels, read_slices
from cbct_synthesis.network import to_images, to_pixels
from cbct_synthesis.settings import SynthesisSettings
from cbct_synthesis.storage import new_network

SETTINGS = SynthesisSettings(device="cpu")
PLANTED = 60  # of each kind
LEAST_WITHHELD = 0.95  # of them
rng = np.random.default_rng(0)


def moved(image: np.ndarray) -> np.ndarray:
    """By SciPy, so that the check's own warp is not what tests it."""
    turned = ndimage.rotate(image[:, :: rng.choice([1, -1])], rng.uniform(-5, 5), reshape=False, mode="reflect")
    return ndimage.shift(turned, rng.uniform(-3.2, 3.2, 2), mode="reflect")


def changed(pixels: Pixels, change) -> Pixels:
    return np.rint([change(image.astype(float)) for image in pixels]).clip(0, 255).astype(np.uint8)


def plant(originals: Pixels) -> dict[str, Pixels]:
    warped = changed(originals, moved)
    network = new_network(1, SETTINGS)
    with torch.no_grad(), network.autocast():
        coded = to_pixels(network.decode(network.encode(to_images(warped, network.device))))
    return {
        "Flipped either way, and shifted": changed(
            originals, lambda image: np.roll(np.flip(image, rng.integers(2)), rng.integers(-4, 5, 2), (0, 1))
        ),
        "New contrast, blur and noise": changed(
            originals, lambda image: rng.normal(ndimage.gaussian_filter(image, 0.7) * rng.uniform(0.7, 1.2) + 10, 8)
        ),
        "Flipped, turned, and shifted by part of a pixel": warped,
        "That, and through the VAE": coded,
    }


def subset(images: ImageSet, chosen: np.ndarray) -> ImageSet:
    return ImageSet(images.pixels[chosen], images.rows.iloc[chosen].reset_index(drop=True))


def main(folder: Path) -> None:
    slices = read_slices(folder, COMPARED_PX)
    training, unseen = slices.where(split="train"), slices.where(split="test")
    calibration = calibrate(training, SETTINGS)
    second_half = training.rows["patient"].isin(training.rows["patient"].unique()[::2]).to_numpy()
    originals = subset(training, rng.permutation(np.setdiff1d(np.flatnonzero(second_half), calibration.used))[:PLANTED])
    cases = {name: replace(originals, pixels=pixels) for name, pixels in plant(originals.pixels).items()}
    cases[f"Slices of {unseen.rows['patient'].nunique()} unseen people"] = unseen
    half, others = (subset(training, np.flatnonzero(each)) for each in (second_half, ~second_half))
    checks = (training, calibration), (half, calibrate(others, SETTINGS))
    withheld = {name: [are_copies(images, *check, SETTINGS) for check in checks] for name, images in cases.items()}

    whole, checked, calibrating = (each.rows["patient"].nunique() for each in (training, half, others))
    table(
        ("Withheld", f"Checked against {whole} people", f"Against {checked}, calibrated on the other {calibrating}"),
        [(name, *(f"{each.sum()} of {len(each)}" for each in found)) for name, found in withheld.items()],
    )
    for view, threshold in calibration.thresholds.items():
        print(
            f"The {view} threshold is {threshold:.3f}, and the median between people {calibration.medians[view]:.3f}."
        )
    if min(each.mean() for name in list(cases)[:-1] for each in withheld[name]) < LEAST_WITHHELD:
        sys.exit("The check let planted copies through.")


if __name__ == "__main__":
    main(Path(sys.argv[1]) if sys.argv[1:] else cbct_cohort.slices())
