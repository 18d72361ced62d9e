"""How far contact's results move with the mesh and the model's choices, and how near they are to other answers.

choices   the mesh, the penalty, the material law, the bone, the condyle's freedom and the attachments, on real joints
strain    the linear law against the neo-Hookean, up to the limit of strain
voxels    the same generated condyle, scanned with ever thicker slices
hertz     contact radius and peak pressure against Hertz's solution
calculix  a real joint, exported and solved by CalculiX
"""

import argparse
import shutil
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import SimpleITK as sitk  # noqa: N813
from public_joints import SETTINGS, solved
from timing import skip, table

from anatomy.generated import JawShape, generate_jaw
from anatomy.joint import joint_geometry
from anatomy.mandible import load_mandible, mandible_from_surface
from anatomy.model import Floats, JointGeometry
from anatomy.voxels import occupancy
from fem.blocks import hertz_errors
from fem.contact import solve_contact
from fem.export import read_calculix, write_inp
from fem.joint import build_joint, constant_load
from fem.layers import volumes_mm3
from fem.results import ContactResult
from fem.settings import ContactSettings

JOINTS = ("oncologist 0522c0014 left", "oncologist 0522c0017 left", "condyle_00")
LOADS_N = (11, 30, 60)
ANSWERS = ("Contact area", "Mean energy density", "Peak pressure")
CHOICES: dict[str, dict[str, Any]] = {
    "A mesh twice as fine": {"mesh_size_mm": SETTINGS.mesh_size_mm / 2},
    "Tenfold penalty": {"penalty_n_per_mm3": 10 * SETTINGS.penalty_n_per_mm3},
    "A tenth of the tolerance": {"tolerance": SETTINGS.tolerance / 10},
    "No smoothing of the sliding": {"sliding_length_mm": 0},
    "Elastic bone": {"bone": "elastic"},
    "Neo-Hookean": {"material_law": "neo_hookean"},
    "Free condyle": {"condyle_freedom": "free"},
    "Pole attachments ten times as stiff": {"pole_attachment_n_per_mm": 10 * SETTINGS.pole_attachment_n_per_mm},
    "Disc of 44.1 MPa": {"disc_young_mpa": 44.1},
}
MAX_HERTZ_ERROR, MAX_CALCULIX_GAP = 0.05, 0.1


def press(geometry: JointGeometry, loads_n: Sequence[float] = LOADS_N, **changes: Any) -> list[ContactResult]:
    print(changes, file=sys.stderr, flush=True)
    settings = ContactSettings(**changes)
    loads = [constant_load(geometry.side, load_n, settings) for load_n in loads_n]
    return solve_contact(build_joint(geometry, settings), loads, settings)


def answers(results: list[ContactResult]) -> Floats:
    return np.array([[each.contact_area_mm2, each.mean_energy_density_mpa, each.peak_pressure_mpa] for each in results])


def ranges(ratios: Floats) -> list[str]:
    """Of each answer's change, over joints and loads. A crushed joint has no peak pressure."""
    changes = 100 * (np.reshape(ratios, (-1, len(ANSWERS))).T - 1)
    return [f"{np.nanmin(each):+.1f} to {np.nanmax(each):+.1f}%" for each in changes]


def choices() -> None:
    joints = [solved(name).geometry for name in JOINTS]
    default = np.array([answers(press(each)) for each in joints])
    changed = {label: [answers(press(each, **change)) for each in joints] for label, change in CHOICES.items()}
    table(("Change", *ANSWERS), [(label, *ranges(each / default)) for label, each in changed.items()])


def strain() -> None:
    geometry = joint_geometry(mandible_from_surface(generate_jaw(JawShape()).surface), "left")
    linear, finite = (
        press(geometry, (30, 60, 100, 150), material_law=law, max_strain=1) for law in ("linear", "neo_hookean")
    )
    rows = [
        (f"{result.joint_force_n:.0f} N", f"{result.compressive_strain:.0%}", *(f"{each:+.0%}" for each in changes))
        for result, changes in zip(linear, answers(linear) / answers(finite) - 1, strict=True)
    ]
    table(("Load", "`compressive_strain`", *ANSWERS), rows)


def voxels() -> None:
    surface = generate_jaw(JawShape()).surface
    true = answers(press(joint_geometry(mandible_from_surface(surface), "left")))
    corner_mm, extent_mm = surface.points_mm.min(axis=0) - 6, np.ptp(surface.points_mm, axis=0) + 12
    nx, ny, nz = (extent_mm / 0.5).astype(int).tolist()
    inside = occupancy(surface, origin_mm=corner_mm, spacing_mm=0.5, shape=(nx, ny, nz))
    rows, scan = [], Path("scanned-jaw.nrrd")
    for across, along in ((1, 1), (2, 2), (2, 3), (2, 5)):
        ratios = []
        for first in range(along):  # where the slices happen to fall
            image = sitk.GetImageFromArray(inside[::across, ::across, first::along].T.astype(np.uint8))
            image.SetSpacing([across / 2, across / 2, along / 2])
            sitk.WriteImage(image, scan)
            ratios.append(answers(press(joint_geometry(load_mandible(scan), "left"))) / true)
        rows.append((" × ".join(f"{each:g}" for each in image.GetSpacing()), *ranges(np.array(ratios))))
    table(("Voxel (mm)", *ANSWERS), rows)


def hertz() -> None:
    errors = {cells: hertz_errors(cells) for cells in (10, 14, 18, 22)}
    rows = [(cells, *(f"{each:.1%}" for each in pair)) for cells, pair in errors.items()]
    table(("Cells a side", "Error of the contact radius", "Error of the peak pressure"), rows)
    raise SystemExit(bool(errors[22].max() > MAX_HERTZ_ERROR))


def calculix() -> None:
    if not shutil.which("ccx"):
        skip("CalculiX is not installed")
    joint = build_joint(solved(JOINTS[0]).geometry, SETTINGS)
    load = constant_load(joint.side, LOADS_N[1], SETTINGS)
    write_inp(joint.problem, [load.force_n], SETTINGS, Path("joint.inp"))
    subprocess.run(["ccx", "joint"], check=True, stdout=subprocess.DEVNULL)
    theirs = np.ravel(read_calculix(Path("joint.dat")))
    (result,) = solve_contact(joint, [load], SETTINGS)
    volume_mm3 = volumes_mm3(joint.disc.points_mm, joint.disc.tetrahedra).sum()
    ours = np.array([result.travel_mm, result.mean_energy_density_mpa * volume_mm3])
    rows = zip(("Travel (mm)", "Disc energy (mJ)"), ours, theirs, strict=True)
    table(
        (f"At {LOADS_N[1]} N", "tmjlab", "CalculiX", "Difference"),
        [(label, f"{own:.3f}", f"{peer:.3f}", f"{own / peer - 1:+.1%}") for label, own, peer in rows],
    )
    raise SystemExit(bool(np.abs(ours / theirs - 1).max() > MAX_CALCULIX_GAP))


if __name__ == "__main__":
    checks = {check.__name__: check for check in (choices, strain, voxels, hertz, calculix)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("check", choices=checks)
    checks[parser.parse_args().check]()
