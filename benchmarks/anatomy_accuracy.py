"""Landmarks against the truth, indifference to pose, and flatness at CT resolution, on generated jaws."""

from collections.abc import Callable
from dataclasses import astuple, replace
from pathlib import Path

import numpy as np
import pandas as pd
import SimpleITK as sitk  # noqa: N813
import timing
from scipy.spatial.transform import Rotation

from anatomy import Mandible, Surface
from anatomy.generated import JawShape, generate_jaw, random_shape
from anatomy.label_maps import write_label_map
from anatomy.mandible import load_mandible, mandible_from_surface
from anatomy.measures import measure
from anatomy.meshes import angle_deg
from anatomy.surfaces import read_surface

SCAN = Path("jaw.nrrd")
CT_VOXEL_MM = (1.0, 1.0, 2.5)
JAWS, MOTIONS, CT_PLACINGS = 10, 20, 8
POSE_TOLERANCE_MM = 0.05


def six(mandible: Mandible) -> np.ndarray:
    return np.array([astuple(side)[:6] for side in measure(mandible).sides.values()])


def scanned(surface: Surface, voxel_mm: tuple[float, float, float]) -> Mandible:
    write_label_map(surface, SCAN, voxel_mm)
    return load_mandible(SCAN)


def moved(surface: Surface, turn: Rotation, shift: np.ndarray) -> Surface:
    return Surface(turn.apply(surface.points_mm) + shift, surface.triangles)


def placing(rng: np.random.Generator) -> Callable[[Surface], Surface]:
    """As a head lies in a scanner: mostly nodding, and anywhere between two slices."""
    motion = Rotation.from_rotvec(rng.normal(0, (2, 8, 2)), degrees=True), rng.uniform(0, 2.5, 3)
    return lambda surface: moved(surface, *motion)


def landmarks() -> None:
    rng = np.random.default_rng(0)
    errors, turns = [], {}
    for teeth in (True, False) * JAWS:
        jaw = generate_jaw(replace(random_shape(rng), teeth=teeth))
        cases = {"Mesh with teeth" if teeth else "Mesh without": mandible_from_surface(jaw.surface)}
        if not teeth:
            cases["1 × 1 × 2.5 mm voxels, without"] = scanned(jaw.surface, CT_VOXEL_MM)
        for case, found in cases.items():
            turns.setdefault(case, []).append(angle_deg(found.frame.axes[0], np.array([1.0, 0, 0])))
            for name, true in jaw.landmarks.points_mm.items():
                gap = np.linalg.norm(found.frame.to_scan(found.landmarks.at(name)) - true)
                errors.append((case, f"`{name.removesuffix('_left').removesuffix('_right')}`", gap))
    means = pd.DataFrame(errors, columns=["case", "landmark", "mm"]).pivot_table("mm", "landmark", "case", margins=True)
    rows = [(name, *(f"{mm:.2f} mm" for mm in row)) for name, row in means[list(turns)].iterrows()]
    rows.append(("Direction of x", *(f"{np.mean(each):.1f}°" for each in turns.values())))
    timing.table((f"Mean error in {JAWS} random jaws", *turns), rows)


def poses(real: Surface) -> None:
    ranges_mm = []
    for surface in (generate_jaw(random_shape(np.random.default_rng(1))).surface, real):
        rng = np.random.default_rng(1)
        motions = [(Rotation.random(rng=rng), rng.uniform(-300, 300, 3)) for _ in range(MOTIONS)]
        lengths = [six(mandible_from_surface(moved(surface, *motion)))[:, :4] for motion in motions]
        ranges_mm.append(np.ptp(lengths, axis=0).max())

    write_label_map(generate_jaw(JawShape(asymmetry_mm=4)).surface, SCAN, CT_VOXEL_MM)
    image, lengths = sitk.ReadImage(SCAN), []
    for axes in ("LPS", "RAS", "LAS"):
        sitk.WriteImage(sitk.DICOMOrient(image, axes), SCAN)
        lengths.append(six(load_mandible(SCAN))[:, :4])
    generated_mm, real_mm, stored_mm = *ranges_mm, np.ptp(lengths, axis=0).max()
    print(
        f"Over {MOTIONS} rigid motions, lengths range over {generated_mm:.4f} mm on a generated jaw and "
        f"{real_mm:.4f} mm on a real one. For one label map stored as LPS, RAS and LAS, they range over "
        f"{stored_mm:.4f} mm.\n"
    )
    if max(generated_mm, real_mm, stored_mm) > POSE_TOLERANCE_MM:
        raise SystemExit("The lengths depend on the pose.")


def flatness() -> None:
    parameters = (0, 0.25, 0.5, 0.75, 1)
    surfaces = [generate_jaw(JawShape(condyle_flatness=each)).surface for each in parameters]
    rng = np.random.default_rng(2)

    def scores(voxel_mm: tuple[float, float, float], count: int) -> np.ndarray:
        placings = [placing(rng) for _ in range(count)]
        return np.array([[six(scanned(place(each), voxel_mm))[0, 5] for each in surfaces] for place in placings])

    finest, fine, coarse = scores((0.5, 0.5, 0.5), 1), scores((1.0, 1.0, 1.0), 2), scores(CT_VOXEL_MM, CT_PLACINGS)
    timing.table(
        ("Flatness parameter", *map(str, parameters)),
        [
            ("Mesh", *(f"{six(mandible_from_surface(each))[0, 5]:.2f}" for each in surfaces)),
            ("0.5 mm voxels", *(f"{each:.2f}" for each in finest[0])),
            ("1 mm voxels, mean of 2 placings", *(f"{each.mean():.2f}" for each in fine.T)),
            (
                f"1 × 1 × 2.5 mm, mean ± SD of {CT_PLACINGS} placings",
                *(f"{each.mean():.2f} ± {each.std():.2f}" for each in coarse.T),
            ),
            ("Placings at 2.5 mm in which it rose", "", *(np.diff(coarse) > 0).sum(axis=0)),
        ],
    )


def main() -> None:
    real = read_surface(timing.public_data() / "whole-joint/mandible.stl")
    landmarks()
    poses(real)
    flatness()


if __name__ == "__main__":
    main()
