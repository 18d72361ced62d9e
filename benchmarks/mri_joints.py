"""Position and registration on generated joints, against what each was built with.

Usage: python benchmarks/mri_joints.py [--model MODEL] [--patients N] [--registered N]

Without a model the true labels are read, which tests the rules alone.
"""

import argparse
from collections import Counter, defaultdict
from contextlib import suppress
from pathlib import Path

import numpy as np

from anatomy.grid import Volume
from anatomy.mandible import mandible_from_surface
from anatomy.model import SIDES
from segmentation.generated import GeneratedScan, generate_patient
from segmentation.masks import label_points_mm
from segmentation.metrics import score_masks
from segmentation.position import JointPoints, read_position
from segmentation.position_classes import classify_joint
from segmentation.prediction import segment
from segmentation.registration import file_to_jaw, register
from segmentation.storage import load_segmenter
from tmjlab.errors import AnatomyError

SEED = 2027


def verdict(pair: list[tuple[GeneratedScan, Volume]], mol: bool, from_points: bool) -> str:
    read = []
    for scan, labels in pair:
        points = JointPoints(scan.condyle_centre_mm, scan.crest_mm) if from_points else None
        try:
            read.append(read_position(labels, "open" if read else "closed", points).disc_position)
        except AnatomyError:
            return "refused"
    found = classify_joint(read[0], read[1], mol)
    return "right" if found == scan.joint_class else "undecided" if "indeterminate" in read else "wrong"


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--model", type=Path)
    parser.add_argument("--patients", type=int, default=100)
    parser.add_argument("--registered", type=int, default=10)
    options = parser.parse_args()
    segmenter = load_segmenter(options.model) if options.model else None
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    figures, stranger = defaultdict(list), None
    for number in range(options.patients):
        patient = generate_patient(np.random.default_rng([SEED, number]), "AB"[number % 2])
        mandible = mandible_from_surface(patient.mandible) if number < options.registered else None
        scans = [
            (scan, scan.image.with_voxels(segment(segmenter, scan.image, patient.mol)) if segmenter else scan.labels)
            for scan in patient.scans
        ]
        for pair in (scans[:2], scans[2:]):
            scan, labels = pair[0]
            counts["true classes"][str(scan.joint_class)] += 1
            counts["class, from the condyle's label"][verdict(pair, patient.mol, False)] += 1
            counts["class, from points"][verdict(pair, patient.mol, True)] += 1
            figures["disc Dice, closed"].append(
                score_masks(labels.voxels == 1, scan.labels.voxels == 1, (1, 1, 1)).dice
            )
            other_side = SIDES[1 - SIDES.index(scan.side)]
            tries = {
                "own": (mandible, None),
                "the other side's": (mandible, other_side),
                "a stranger's": (stranger, None),
            }
            for name, (jaw, side) in tries.items():
                if jaw is None or mandible is None:
                    continue
                fit = None
                with suppress(AnatomyError):
                    fit = register(labels, jaw, side=side)
                counts[f"fit to {name} condyle"]["accepted" if fit else "refused"] += 1
                if fit:
                    figures[f"error shown on {name} (mm)"].append(fit.error_mm or 0)
                if fit and name == "own":
                    disc = label_points_mm(labels, 1)
                    true = (file_to_jaw(jaw) * patient.mri_to_mandible).apply(disc)
                    figures["uncertainty shown (mm)"].append(fit.uncertainty_mm or 0)
                    figures["true error at the disc (mm)"].append(
                        float(np.linalg.norm(fit.mri_to_jaw.apply(disc) - true, axis=1).mean())
                    )
        stranger = mandible
    for name, counted in counts.items():
        print(f"{name}: {dict(counted)}")
    for name, values in figures.items():
        print(f"{name}: median {np.median(values):.2f}, {min(values):.2f} to {max(values):.2f}")


if __name__ == "__main__":
    main()
