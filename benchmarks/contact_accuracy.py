"""How far contact area and mean energy density move with the mesh, the penalty and the model's other choices.

contact_accuracy.py CHECK...

mesh      a mesh twice as fine, on three real joints (about two minutes)
choices   the penalty, the material law, the bone, the condyle's freedom, the attachments and the sliding length
voxels    the same generated condyle, scanned with ever thicker slices
hertz     contact radius and peak pressure against Hertz's solution
calculix  a real joint, exported and solved by CalculiX (about three minutes)
"""

import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import SimpleITK as sitk  # noqa: N813

from anatomy.generated import JawShape, generate_jaw
from anatomy.joint import joint_geometry, loose_condyle
from anatomy.mandible import load_mandible, mandible_from_surface
from anatomy.model import Floats, JointGeometry
from anatomy.voxels import occupancy
from fem.blocks import hertz_errors
from fem.contact import solve_contact
from fem.export import read_calculix, write_inp
from fem.joint import build_joint, constant_load
from fem.layers import volumes_mm3
from fem.settings import ContactSettings

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"
LOADS_N = (11, 30, 60)
DEFAULTS = ContactSettings()
CHOICES: list[dict[str, Any]] = [
    {"penalty_n_per_mm3": 10 * DEFAULTS.penalty_n_per_mm3},
    {"tolerance": DEFAULTS.tolerance / 10},
    {"sliding_length_mm": 0},
    {"bone": "elastic"},
    {"material_law": "neo_hookean"},
    {"condyle_freedom": "free"},
    {"pole_attachment_n_per_mm": 10 * DEFAULTS.pole_attachment_n_per_mm},
    {"disc_young_mpa": 44.1},
]


def real_joints() -> list[JointGeometry]:
    """The first joint of the first two scans, and the first loose condyle."""
    if not DATA.is_dir():
        sys.exit("Skipped: the public data is not in ../shared/data")
    scans = sorted((DATA / "mandibles" / "oncologist").iterdir())[:2]
    joints = [joint_geometry(load_mandible(scan), "left") for scan in scans]
    return [*joints, loose_condyle(DATA / "condyles" / "condyle_00.ply", "right")]


def answers(geometry: JointGeometry, **changes: Any) -> Floats:
    """Area, energy density and peak pressure (3, loads)."""
    settings = ContactSettings(**changes)
    loads = [constant_load(geometry.side, load_n, settings) for load_n in LOADS_N]
    results = solve_contact(build_joint(geometry, settings), loads, settings)
    return np.array(
        [[each.contact_area_mm2, each.mean_energy_density_mpa, each.peak_pressure_mpa] for each in results]
    ).T


def show(label: object, ratios: Floats) -> None:
    """The range over joints and loads of each quantity's change."""
    changes = 100 * (np.reshape(ratios, (-1, 3, len(LOADS_N))) - 1)
    ranges = zip(("area", "energy", "pressure"), changes.min(axis=(0, 2)), changes.max(axis=(0, 2)), strict=True)
    print(label, *(f"{name} {low:+.1f} to {high:+.1f}%" for name, low, high in ranges), sep="  ", flush=True)


def mesh() -> None:
    for number, geometry in enumerate(real_joints(), 1):
        show(
            f"joint {number}, default against fine:",
            answers(geometry) / answers(geometry, mesh_size_mm=DEFAULTS.mesh_size_mm / 2),
        )


def choices() -> None:
    joints = real_joints()
    default = np.array([answers(each) for each in joints])
    for change in CHOICES:
        show(change, np.array([answers(each, **change) for each in joints]) / default)


def voxels() -> None:
    surface = generate_jaw(JawShape()).surface
    true = answers(joint_geometry(mandible_from_surface(surface), "left"))
    corner_mm, extent_mm = surface.points_mm.min(axis=0) - 6, np.ptp(surface.points_mm, axis=0) + 12
    nx, ny, nz = (extent_mm / 0.5).astype(int).tolist()
    inside = occupancy(surface, origin_mm=corner_mm, spacing_mm=0.5, shape=(nx, ny, nz))
    for across, along in ((1, 1), (2, 2), (2, 3), (2, 5)):
        ratios = []
        for first in range(along):  # where the slices happen to fall
            image = sitk.GetImageFromArray(inside[::across, ::across, first::along].T.astype(np.uint8))
            image.SetSpacing([across / 2, across / 2, along / 2])
            with tempfile.TemporaryDirectory() as folder:
                sitk.WriteImage(image, Path(folder, "jaw.nrrd"))
                ratios.append(answers(joint_geometry(load_mandible(Path(folder, "jaw.nrrd")), "left")) / true)
        show(f"voxels of {image.GetSpacing()} mm:", np.array(ratios))


def hertz() -> None:
    for cells in (10, 14, 18, 22):
        radius, peak = 100 * hertz_errors(cells)
        print(f"{cells} cells a side: radius within {radius:.1f}%, peak pressure within {peak:.1f}%", flush=True)


def calculix() -> None:
    joint = build_joint(real_joints()[0], DEFAULTS)
    loads = [constant_load(joint.side, load_n, DEFAULTS) for load_n in LOADS_N[1:]]
    with tempfile.TemporaryDirectory() as folder:
        write_inp(joint.problem, [each.force_n for each in loads], DEFAULTS, Path(folder, "joint.inp"))
        subprocess.run(["ccx", "joint"], cwd=folder, check=True, stdout=subprocess.DEVNULL)
        travel_mm, energy_mj = read_calculix(Path(folder, "joint.dat"))
    volume_mm3 = volumes_mm3(joint.disc.points_mm, joint.disc.tetrahedra).sum()
    for result, travel, energy in zip(solve_contact(joint, loads, DEFAULTS), travel_mm, energy_mj, strict=True):
        print(f"{result.joint_force_n:.0f} N: travel {result.travel_mm:.3f} mm against {travel:.3f},", end=" ")
        print(f"energy {result.mean_energy_density_mpa * volume_mm3:.2f} mJ against {energy:.2f}")


if __name__ == "__main__":
    checks = {check.__name__: check for check in (mesh, choices, voxels, hertz, calculix)}
    if not sys.argv[1:] or not set(sys.argv[1:]) <= set(checks):
        sys.exit(__doc__)
    for name in sys.argv[1:]:
        checks[name]()
