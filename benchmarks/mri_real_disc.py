"""A real disc, cut into MRI slices and rebuilt: its volume, its surface and its contact area against the original's.

Usage: mri_real_disc.py [OFFSETS]
"""

import sys
from dataclasses import replace

import numpy as np
from timing import public_data, table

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

PIXEL_MM, SLICE_MM = 130 / 512, 2.5
LOADS_N = (11, 30, 60)
OFFSETS = 4
SETTINGS = ContactSettings()
JAW_TO_LPS = np.array([[0.0, -1, 0], [1, 0, 0], [0, 0, 1]])  # for row vectors


def sliced(geometry: JointGeometry, disc: Surface, phase: float) -> Volume:
    """Across the condyle's long axis. A pixel is disc if most of the slice's thickness is."""
    left = unit((geometry.lateral_pole_mm - geometry.medial_pole_mm) * (1, 1, 0))
    steps = np.array([left * SLICE_MM, (0, 0, -PIXEL_MM), np.cross((0, 0, 1), left) * PIXEL_MM])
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


def main(offsets: int) -> None:
    data = public_data() / "whole-joint"
    files = {"disc": data / "disc_left.obj", "fossa": data / "fossa_cartilage_left.obj"}
    measured = joint_geometry(load_mandible(data / "mandible.stl"), "left", surfaces="articular", **files)
    assert measured.disc is not None
    joints = {"its own fossa": measured, "the generic fossa": replace(measured, fossa=None)}
    true_mm3, true_mm2 = abs(enclosed_volume(measured.disc)), {name: areas_mm2(each) for name, each in joints.items()}
    volumes, distances, areas = [], [], {name: [] for name in joints}
    for phase in np.arange(offsets) / offsets:
        built = disc_surface(sliced(measured, measured.disc, phase))
        disc = Surface(built.surface.points_mm @ JAW_TO_LPS.T, built.surface.triangles)
        apart = to_polydata(disc).compute_implicit_distance(to_polydata(measured.disc))["implicit_distance"]
        volumes.append(built.volume_mm3 / true_mm3 - 1)
        distances.append(np.abs(apart).mean())
        for name, joint in joints.items():
            areas[name] += list(areas_mm2(replace(joint, disc=disc)) / true_mm2[name] - 1)
    changes = {"Volume": volumes} | {f"Contact area, under {name}": each for name, each in areas.items()}
    table(
        (f"Against the original of {true_mm3:.0f} mm³", "Least", "Greatest"),
        [
            ("Mean distance of the surface", *(f"{of(distances):.2f} mm" for of in (min, max))),
            *((name, *(f"{of(each):+.1%}".replace("-", "−") for of in (min, max))) for name, each in changes.items()),
        ],
    )


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else OFFSETS)
