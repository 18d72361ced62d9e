"""A real disc, cut into MRI slices and rebuilt: its volume, its surface and its contact area against the original's.

Usage: python benchmarks/mri_real_disc.py [SLICE_MM ...]
"""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np

from anatomy.grid import Volume
from anatomy.joint import joint_geometry
from anatomy.mandible import load_mandible
from anatomy.meshes import enclosed_volume, to_polydata, unit
from anatomy.model import JointGeometry, Surface
from anatomy.voxels import occupancy
from fem.contact import solve_contact
from fem.joint import build_joint, constant_load
from fem.settings import ContactSettings
from segmentation.disc_surface import disc_surface

DATA = Path(__file__).resolve().parents[2] / "shared" / "data" / "whole-joint"
PIXEL_MM = 130 / 512
LOADS_N = (11, 30, 60)
PHASES = (0, 0.25, 0.5, 0.75)
SETTINGS = ContactSettings()
JAW_TO_LPS = np.array([[0.0, -1, 0], [1, 0, 0], [0, 0, 1]])  # for row vectors


def sliced(geometry: JointGeometry, disc: Surface, slice_mm: float, phase: float) -> Volume:
    """Across the condyle's long axis. A pixel is disc if most of the slice's thickness is."""
    left = unit((geometry.lateral_pole_mm - geometry.medial_pole_mm) * (1, 1, 0))
    steps = np.array([left * slice_mm, (0, 0, -PIXEL_MM), np.cross((0, 0, 1), left) * PIXEL_MM])
    indices = disc.points_mm @ np.linalg.inv(steps)
    first = indices.min(axis=0) - (2 + phase, 8, 8)
    slices, rows, columns = (indices.max(axis=0) - first + (3, 8, 8)).astype(int)
    fine = occupancy(
        Surface(indices - first, disc.triangles),
        origin_mm=(-0.4, 0, 0),
        spacing_mm=(0.2, 1, 1),
        shape=(5 * slices, rows, columns),
    )
    mask = fine.reshape(slices, 5, rows, columns).mean(axis=1) > 0.5
    return Volume(mask.astype(np.uint8), first @ steps @ JAW_TO_LPS, steps @ JAW_TO_LPS)


def areas_mm2(geometry: JointGeometry) -> np.ndarray:
    loads = [constant_load("left", load_n, SETTINGS) for load_n in LOADS_N]
    return np.array([each.contact_area_mm2 for each in solve_contact(build_joint(geometry, SETTINGS), loads, SETTINGS)])


def main() -> None:
    files = {"disc": DATA / "disc_left.obj", "fossa": DATA / "fossa_cartilage_left.obj"}
    measured = joint_geometry(load_mandible(DATA / "mandible.stl"), "left", surfaces="articular", **files)
    assert measured.disc is not None
    joints = {"own fossa": measured, "generic fossa": replace(measured, fossa=None)}
    true_mm3, true_mm2 = abs(enclosed_volume(measured.disc)), {name: areas_mm2(each) for name, each in joints.items()}
    print(f"Original: {true_mm3:.0f} mm³; at {LOADS_N} N,", {name: each.round(1) for name, each in true_mm2.items()})
    for slice_mm in map(float, sys.argv[1:] or [2.5]):
        for phase in PHASES:
            built = disc_surface(sliced(measured, measured.disc, slice_mm, phase))
            disc = Surface(built.surface.points_mm @ JAW_TO_LPS.T, built.surface.triangles)
            apart = to_polydata(disc).compute_implicit_distance(to_polydata(measured.disc))["implicit_distance"]
            print(
                f"{slice_mm} mm, shifted {phase}: volume {built.volume_mm3 / true_mm3 - 1:+.1%}, "
                f"surface {np.abs(apart).mean():.2f} mm off; contact area (%):",
                *(
                    f"{name} {(100 * (areas_mm2(replace(joint, disc=disc)) / true_mm2[name] - 1)).round(1)}"
                    for name, joint in joints.items()
                ),
            )


if __name__ == "__main__":
    main()
