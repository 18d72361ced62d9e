"""Each `tmjlab mri` command and its Python call, on generated joints, at a small size and at ten times that.

Usage: mri_speed.py [JOB...]
"""

import shutil
import sys
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import ndimage
from timing import Job, output, time_jobs

from anatomy.mandible import load_mandible
from anatomy.volumes import read_volume, write_volume
from segmentation.datasets import read_dataset
from segmentation.displacement import load_classifier
from segmentation.generated.files import write_generated
from segmentation.joint_pairs import read_joint_pairs
from segmentation.settings import SegmentationSettings
from segmentation.storage import load_segmenter
from studies.mri_displacement import predict_displacement_into, train_displacement_into
from studies.mri_models import predict_into, train_into
from studies.mri_positions import discs_into, positions_into
from studies.mri_scores import Scoring, evaluate_into
from studies.settings import StudySettings, load_settings

SEED, FIRST = 31, "generated-31-001"
PATIENTS, PIXELS, STEPS = (1, 10), (96, 304), (1, 10)
DEFAULTS = StudySettings().mri
ONE_EPOCH = SegmentationSettings(epochs=1)
MODEL, CLASSIFIER = output("mri train", PATIENTS[0]), output("mri displacement train", STEPS[0])


def data(patients: int) -> Path:
    return output("mri generate", patients)


@cache
def finer_labels(pixels: int) -> Path:
    """The first closed joint, in slices of this many pixels a side."""
    labels, path = read_volume(data(1) / "labels" / f"{FIRST}-left-closed.nii.gz"), Path(f"mri-labels-{pixels}.nii.gz")
    zoom = np.array([1, *[pixels / labels.voxels.shape[1]] * 2])
    voxels = ndimage.zoom(labels.voxels, zoom, order=0, mode="nearest", grid_mode=True)
    write_volume(replace(labels, voxels=voxels, steps_mm=labels.steps_mm / zoom[:, None]), path)
    return path


@cache
def both_kinds() -> Path:
    """The classifier needs five patients of each kind. No time depends on which, so the sides stand for the kinds."""
    folder = Path(shutil.copytree(data(PATIENTS[1]), "mri-both-kinds", dirs_exist_ok=True))
    cases = pd.read_csv(folder / "cases.csv")
    cases.assign(displaced=cases["side"] == "left").to_csv(folder / "cases.csv", index=False)
    return folder


def recipe(steps: int) -> Path:
    path = Path(f"mri-displacement-{steps}.toml")
    path.write_text(f"[segmentation.displacement]\nsteps = {steps}\nfolds = 2\nsize_px = 64\npretrained = false\n")
    return path


def train_classifier(steps: int, out: Path) -> None:
    settings = load_settings(recipe(steps), {}).segmentation
    train_displacement_into(out, read_joint_pairs(both_kinds(), settings), settings, generated=True)


def apply_classifier(patients: int, out: Path) -> None:
    classifier = load_classifier(CLASSIFIER)
    predict_displacement_into(out, classifier, read_joint_pairs(data(patients), classifier.card.settings))


MANDIBLE = data(1) / "mandibles" / f"{FIRST}.ply"
JOBS = [
    Job(
        "mri generate",
        "patients",
        PATIENTS,
        lambda n, out: ("mri", "generate", "-n", n, "--seed", SEED, "-o", out),
        lambda n, out: write_generated(out, n, SEED),
    ),
    Job(
        "mri train",
        "patients",
        PATIENTS,
        lambda n, out: ("mri", "train", data(n), "--epochs", 1, "-o", out),
        lambda n, out: train_into(out, read_dataset(data(n)), ONE_EPOCH),
    ),
    Job(
        "mri predict",
        "patients",
        PATIENTS,
        lambda n, out: ("mri", "predict", MODEL, data(n) / "images", "-o", out),
        lambda n, out: predict_into(out, load_segmenter(MODEL), [data(n) / "images"]),
    ),
    Job(
        "mri evaluate",
        "patients",
        PATIENTS,
        lambda n, out: ("mri", "evaluate", data(n) / "labels", data(n) / "labels", "-o", out),
        lambda n, out: evaluate_into(out, [data(n) / "labels"], data(n) / "labels", Scoring()),
    ),
    Job(
        "mri position",
        "patients",
        PATIENTS,
        lambda n, out: ("mri", "position", data(n) / "labels", "-o", out),
        lambda n, out: positions_into(out, [data(n) / "labels"], None, {}, DEFAULTS.position),
    ),
    Job(
        "mri disc",
        "pixels a side",
        PIXELS,
        lambda n, out: ("mri", "disc", finer_labels(n), MANDIBLE, "-o", out),
        lambda n, out: discs_into(out, finer_labels(n), load_mandible(MANDIBLE), None, None, DEFAULTS),
    ),
    Job(
        "mri displacement train",
        "steps a fit",
        STEPS,
        lambda n, out: ("mri", "displacement", "train", both_kinds(), "--settings", recipe(n), "-o", out),
        train_classifier,
    ),
    Job(
        "mri displacement predict",
        "patients",
        PATIENTS,
        lambda n, out: ("mri", "displacement", "predict", CLASSIFIER, data(n), "-o", out),
        apply_classifier,
    ),
]

if __name__ == "__main__":
    time_jobs(job for job in JOBS if job.name in sys.argv[1:] or not sys.argv[1:])
