"""Registration on real condyles: one outline of a CT, cut into MRI slices, is fitted to the same CT's other outline.

Usage: python benchmarks/mri_real_condyles.py [SCANS]

The true transform is the identity. The two outlines are not independent: an oncologist corrected a radiographer's.
"""

import sys
from pathlib import Path

import numpy as np

from anatomy.grid import SAGITTAL, Volume
from anatomy.mandible import load_mandible
from anatomy.model import SIDES, Mandible, Side, Surface
from anatomy.voxels import occupancy
from segmentation.joint_settings import CONDYLE, DISC
from segmentation.masks import label_points_mm
from segmentation.registration import file_to_jaw, register
from tmjlab.errors import AnatomyError

DATA = Path(__file__).resolve().parents[2] / "shared" / "data" / "mandibles"
SHAPE, STEPS_MM, TOP = (13, 72, 64), SAGITTAL * [[2.5], [0.4], [0.4]], np.array([6, 20, 32])


def sliced(mandible: Mandible, side: Side) -> Volume:
    """The top 20 mm of the condyle, under a block that marks where a disc would be."""
    top = mandible.frame.to_scan(mandible.landmarks.at("condylion", side))
    grid = Volume(np.zeros(SHAPE), top - TOP @ STEPS_MM, STEPS_MM)
    bone = Surface(grid.to_indices(mandible.frame.to_scan(mandible.surface.points_mm)), mandible.surface.triangles)
    labels = CONDYLE * occupancy(bone, origin_mm=(0, 0, 0), spacing_mm=1.0, shape=SHAPE).astype(np.uint8)
    labels[3:10, 12:16, 16:40] = DISC
    return grid.with_voxels(labels)


def main() -> None:
    figures, wrong_sides = [], 0
    names = sorted(path.name for path in (DATA / "oncologist").iterdir())[: int(sys.argv[1]) if sys.argv[1:] else 8]
    for name in names:
        source, target = (load_mandible(DATA / who / name) for who in ("radiographer", "oncologist"))
        for side, other in (SIDES, SIDES[::-1]):
            labels = sliced(source, side)
            disc = label_points_mm(labels, DISC)
            for tried in (side, other):
                try:
                    fit = register(labels, target, side=tried)
                except AnatomyError as error:
                    if tried == side:
                        print(f"{name}, {side}: {error}")
                    continue
                off = np.linalg.norm(fit.mri_to_jaw.apply(disc) - file_to_jaw(target).apply(disc), axis=1).mean()
                figures += [(fit.error_mm, fit.uncertainty_mm, off)] * (tried == side)
                wrong_sides += tried != side
    print(f"Of {2 * len(names)} joints, {len(figures)} were accepted, and {wrong_sides} on the wrong side too")
    for name, values in zip(
        ("error shown", "uncertainty", "true error at the disc"), np.transpose(figures), strict=True
    ):
        print(f"{name} (mm): median {np.median(values):.2f}, {values.min():.2f} to {values.max():.2f}")


if __name__ == "__main__":
    main()
