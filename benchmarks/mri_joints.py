"""Position and registration on generated joints, against what each was built with.

Usage: mri_joints.py true|predicted [PATIENTS]. True labels test the rules alone. Predicted ones come from a model that
is trained on first use, which also takes a few patients through a study.
"""

import subprocess
import sys
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
from mri_fits import report_fits
from timing import TMJLAB, table, time_command

from anatomy.grid import Volume
from anatomy.mandible import mandible_from_surface
from segmentation.generated import GeneratedScan, generate_patient
from segmentation.joint_settings import DISC
from segmentation.metrics import score_masks
from segmentation.position import JointPoints, read_position
from segmentation.position_classes import classify_joint
from tmjlab.errors import AnatomyError

SEED = 2027
PATIENTS, REGISTERED, IN_STUDY = {"true": 100, "predicted": 20}, 10, 6
TRAINING_PATIENTS, EPOCHS = 20, 8
MODEL = Path("mri-model")
VERDICTS = ("True class", "Undecided", "Refused", "Wrong class")


def trained_model() -> Path:
    if not (MODEL / "model.safetensors").exists():
        time_command("mri", "generate", "-n", TRAINING_PATIENTS, "-o", "mri-training")
        time_command("mri", "train", "mri-training", "--epochs", EPOCHS, "-o", MODEL)
    return MODEL


def verdict(pair: list[tuple[GeneratedScan, Volume]], mol: bool, from_points: bool) -> str:
    read = []
    for scan, labels in pair:
        points = JointPoints(scan.condyle_centre_mm, scan.crest_mm) if from_points else None
        try:
            read.append(read_position(labels, "open" if read else "closed", points).disc_position)
        except AnatomyError:
            return "Refused"
    if classify_joint(read[0], read[1], mol) == scan.joint_class:
        return "True class"
    return "Undecided" if "indeterminate" in read else "Wrong class"


def report_study(patients: int) -> None:
    trial, out = Path(f"mri-trial-{patients}"), Path(f"mri-study-{patients}")
    if not trial.exists():
        time_command("mri", "generate", "-n", patients, "--seed", 1, "-o", trial)
    command = "run", trial / "cohort.csv", "--mri-model", MODEL, "--stages", "contact", "--workers", "1", "-o", out
    subprocess.run([*TMJLAB, *command], stdout=sys.stderr)  # it ends with 1, as displaced discs are refused
    true = pd.read_csv(trial / "cases.csv").groupby(["patient", "side"])["joint_class"].first()
    read = pd.read_csv(out / "mri.csv", index_col=["participant", "side"])["joint_class"].reindex(true.index)
    solved = pd.read_csv(out / "contact.csv").query("joint_geometry == 'measured_disc'")
    reached = pd.Series(true.index.isin(solved.set_index(["participant", "side"]).index), true.index)
    kinds = {"Normal": true == "normal", "Displaced": true != "normal"}
    table(
        (f"In a study of {patients} patients", "Joints", "True class", "In `contact.csv` as `measured_disc`"),
        [(name, its.sum(), (read == true)[its].sum(), reached[its].sum()) for name, its in kinds.items()],
    )


def main(labels_from: str, patients: int) -> None:
    segmenter = None
    if labels_from == "predicted":
        from segmentation.prediction import segment
        from segmentation.storage import load_segmenter

        segmenter = load_segmenter(trained_model())
    counts = {"The condyle's label": Counter[str](), "Points": Counter[str]()}
    dice, people = [], []
    for number in range(patients):
        patient = generate_patient(np.random.default_rng([SEED, number]), "AB"[number % 2])
        scans = [
            (scan, scan.image.with_voxels(segment(segmenter, scan.image, patient.mol)) if segmenter else scan.labels)
            for scan in patient.scans
        ]
        for pair in (scans[:2], scans[2:]):
            for name, counted in counts.items():
                counted[verdict(pair, patient.mol, name == "Points")] += 1
        if segmenter:
            dice += [score_masks(own.voxels == DISC, scan.labels.voxels == DISC, (1, 1, 1)).dice for scan, own in scans]
        if number < REGISTERED:
            closed = {scan.side: labels for scan, labels in scans[::2]}
            people.append((closed, mandible_from_surface(patient.mandible), patient.mri_to_mandible))
    if segmenter:
        print(
            f"The model learnt from {TRAINING_PATIENTS} other generated patients for {EPOCHS} epochs. "
            f"Its disc Dice has a median of {np.median(dice):.2f}, and is {min(dice):.2f} at least.\n"
        )
    table(
        ("Position read against", "Joints", *VERDICTS),
        [(name, counted.total(), *(counted[each] for each in VERDICTS)) for name, counted in counts.items()],
    )
    report_fits(people)
    if segmenter:
        report_study(min(patients, IN_STUDY))


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]) if sys.argv[2:] else PATIENTS[sys.argv[1]])
