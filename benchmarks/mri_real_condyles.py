"""Registration on real condyles: one outline of a CT, cut into MRI slices, is fitted to the same CT's other outline.

Usage: mri_real_condyles.py [SCANS]

The true transform is the identity. The two outlines are not independent: an oncologist corrected a radiographer's.
"""

import sys

import numpy as np
from mri_fits import accepted, report_fits
from scipy.spatial.transform import RigidTransform
from timing import public_data

from anatomy.grid import SAGITTAL, Volume
from anatomy.mandible import load_mandible
from anatomy.model import SIDES, Mandible, Side, Surface
from anatomy.voxels import occupancy
from segmentation.joint_settings import CONDYLE, DISC

SCANS = 8
SCANNED_TWICE = "0522c0727a.nrrd", "0522c0727b.nrrd"
SHAPE, STEPS_MM, TOP = (13, 72, 64), SAGITTAL * [[2.5], [0.4], [0.4]], np.array([6, 20, 32])


def sliced(mandible: Mandible, side: Side) -> Volume:
    """The top 20 mm of the condyle, under a block that marks where a disc would be."""
    top = mandible.frame.to_scan(mandible.landmarks.at("condylion", side))
    grid = Volume(np.zeros(SHAPE), top - TOP @ STEPS_MM, STEPS_MM)
    bone = Surface(grid.to_indices(mandible.frame.to_scan(mandible.surface.points_mm)), mandible.surface.triangles)
    labels = CONDYLE * occupancy(bone, origin_mm=(0, 0, 0), spacing_mm=1.0, shape=SHAPE).astype(np.uint8)
    labels[3:10, 12:16, 16:40] = DISC
    return grid.with_voxels(labels)


def main(scans: int) -> None:
    first, second = (public_data() / "mandibles" / who for who in ("radiographer", "oncologist"))

    def joints(name: str) -> dict[Side, Volume]:
        mandible = load_mandible(first / name)
        return {side: sliced(mandible, side) for side in SIDES}

    names = sorted(path.name for path in second.iterdir())[:scans]
    report_fits([(joints(name), load_mandible(second / name), RigidTransform.identity()) for name in names])
    labels, mandible = joints(SCANNED_TWICE[0]), load_mandible(second / SCANNED_TWICE[1])
    if not all(fits := [accepted(labels[side], mandible, side, labels[other]) for side, other in (SIDES, SIDES[::-1])]):
        raise SystemExit("One person's two scans were taken for strangers.")
    print(
        "One person was scanned twice. Both condyles of the one scan are accepted on the other, with errors of "
        f"{fits[0].error_mm:.2f} and {fits[1].error_mm:.2f} mm and a span error of {abs(fits[0].span_error_mm):.2f} mm."
    )


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else SCANS)
