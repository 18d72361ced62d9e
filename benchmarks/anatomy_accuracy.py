"""Landmarks against the truth, indifference to pose, and flatness at CT resolution, on generated jaws."""

import tempfile
from dataclasses import astuple, replace
from pathlib import Path

import numpy as np
import pandas as pd
import SimpleITK as sitk  # noqa: N813
from scipy.spatial.transform import Rotation

from anatomy import Mandible, Surface
from anatomy.generated import JawShape, generate_jaw, random_shape
from anatomy.label_maps import write_label_map
from anatomy.mandible import load_mandible, mandible_from_surface
from anatomy.measures import measure
from anatomy.meshes import angle_deg
from anatomy.surfaces import read_surface

REAL_JAW = Path(__file__).resolve().parents[2] / "shared/data/whole-joint/mandible.stl"
CT_VOXEL_MM = (1.0, 1.0, 2.5)


def six(mandible: Mandible) -> np.ndarray:
    return np.array([astuple(side)[:6] for side in measure(mandible).sides.values()])


def moved(surface: Surface, turn: Rotation, shift: np.ndarray) -> Surface:
    return Surface(turn.apply(surface.points_mm) + shift, surface.triangles)


def landmarks(scan: Path) -> None:
    rng = np.random.default_rng(0)
    errors, pitches = [], []
    for number in range(20):
        jaw = generate_jaw(replace(random_shape(rng), teeth=number % 2 == 0))
        cases = {"mesh with teeth" if number % 2 == 0 else "mesh without teeth": mandible_from_surface(jaw.surface)}
        if number % 2:
            write_label_map(jaw.surface, scan, CT_VOXEL_MM)
            cases["CT without teeth"] = load_mandible(scan)
        for case, found in cases.items():
            pitches.append((case, angle_deg(found.frame.axes[0], np.array([1.0, 0, 0]))))
            for name, true in jaw.landmarks.points_mm.items():
                gap = np.linalg.norm(found.frame.to_scan(found.landmarks.at(name)) - true)
                errors.append((case, name.removesuffix("_left").removesuffix("_right"), gap))
    table = pd.DataFrame(errors, columns=["case", "landmark", "mm"])
    print("Mean landmark error in mm, 10 jaws a case:")
    print(table.pivot_table("mm", "landmark", "case", margins=True).round(2))
    print(
        pd.DataFrame(pitches, columns=["case", "x axis error, degrees"]).groupby("case").agg(["mean", "max"]).round(1)
    )


def poses(name: str, surface: Surface) -> None:
    rng = np.random.default_rng(1)
    motions = [(Rotation.random(rng=rng), rng.uniform(-300, 300, 3)) for _ in range(20)]
    spread = np.ptp([six(mandible_from_surface(moved(surface, *motion))) for motion in motions], axis=0)
    print(
        f"{name}, 20 rigid motions: lengths range over {spread[:, :4].max():.2g} mm, flatness {spread[:, 5].max():.2g}"
    )


def storage(scan: Path) -> None:
    write_label_map(generate_jaw(JawShape(asymmetry_mm=4)).surface, scan, CT_VOXEL_MM)
    image, tables = sitk.ReadImage(scan), []
    for axes in ("LPS", "RAS", "LAS"):
        sitk.WriteImage(sitk.DICOMOrient(image, axes), scan)
        tables.append(six(load_mandible(scan)))
    print(f"LPS, RAS and LAS: lengths range over {np.ptp(tables, axis=0)[:, :4].max():.2g} mm")


def flatness(scan: Path) -> None:
    parameters = (0, 0.25, 0.5, 0.75, 1)
    surfaces = [generate_jaw(JawShape(condyle_flatness=each)).surface for each in parameters]
    print("Flatness at parameter", parameters)
    print("  mesh", np.round([six(mandible_from_surface(each))[0, 5] for each in surfaces], 2))
    rng = np.random.default_rng(2)
    for voxel_mm, placings in (((0.5, 0.5, 0.5), 1), ((1.0, 1.0, 1.0), 2), (CT_VOXEL_MM, 8)):
        found = np.empty((placings, len(surfaces)))
        for row in found:
            motion = Rotation.from_rotvec(rng.normal(0, (2, 8, 2)), degrees=True), rng.uniform(0, 2.5, 3)
            for column, surface in enumerate(surfaces):
                write_label_map(moved(surface, *motion), scan, voxel_mm)
                row[column] = six(load_mandible(scan))[0, 5]
        rises = (np.diff(found) > 0).sum(axis=0)
        print(
            f"  {voxel_mm}: mean {found.mean(0).round(2)}, SD {found.std(0).round(2)}; rises in {rises} of {placings}"
        )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        for check in (landmarks, storage, flatness):
            check(Path(folder) / "jaw.nrrd")
    poses("Generated jaw", generate_jaw(random_shape(np.random.default_rng(1))).surface)
    if REAL_JAW.exists():
        poses("Real jaw", read_surface(REAL_JAW))
