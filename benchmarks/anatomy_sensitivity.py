"""How flatness, joint force and contact area move with the pitch of the frame and with voxel size."""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.spatial.transform import Rotation

from anatomy import Mandible, Surface
from anatomy.generated import JawShape, generate_jaw
from anatomy.joint import joint_geometry
from anatomy.label_maps import write_label_map
from anatomy.mandible import load_mandible, mandible_from_surface
from anatomy.measures import measure
from anatomy.settings import AnatomySettings
from fem.contact import solve_contact
from fem.joint import build_joint, constant_load
from fem.settings import ContactSettings
from musculoskeletal.bite import solve_bite
from musculoskeletal.model import build_model

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"
SCANS = ("0522c0017", "0522c0226", "0522c0251", "0522c0659")
MODELS = ("artisynth-jaw/mandible.obj", "whole-joint/mandible.stl")
VOXELS_MM = ((0.5, 0.5, 0.5), (1.0, 1.0, 1.0), (1.0, 1.0, 2.5))


def outcomes(mandible: Mandible) -> pd.Series:
    """Of the left joint, under a 30 N incisor bite and under a constant 30 N."""
    settings = ContactSettings()
    left, bite = measure(mandible).sides["left"], solve_bite(build_model(mandible), 30)
    joint = build_joint(joint_geometry(mandible, "left"), settings)
    in_bite, constant = solve_contact(joint, [bite.joint_loads["left"], constant_load("left", 30, settings)], settings)
    return pd.Series(
        {
            "Flatness": left.condyle_flatness,
            "Condyle area": left.condyle_area_mm2,
            "Joint force": bite.joint_force_n("left"),
            "Contact area, bite": in_bite.contact_area_mm2,
            "Contact area, 30 N": constant.contact_area_mm2,
        }
    )


def report(case: str, ratios: list[pd.Series]) -> None:
    change = 100 * (pd.DataFrame(ratios) - 1)
    cells = (f"{each.mean():+.1f} ({each.min():+.1f} to {each.max():+.1f})" for _, each in change.items())
    print(f"| {case} | {len(change)} | {' | '.join(cells)} |", flush=True)


def main(scan: Path) -> None:
    paths = [DATA / "mandibles/oncologist" / f"{name}.nrrd" for name in SCANS] + [DATA / name for name in MODELS]
    jaws = [load_mandible(path) for path in paths]
    bases = [outcomes(jaw) for jaw in jaws]
    print(f"Change in %: mean (range)\n| Case | Joints | {' | '.join(bases[0].index)} |")
    for pitch in (-5, 5):
        turned = (load_mandible(path, settings=AnatomySettings(pitch_offset_deg=pitch)) for path in paths)
        report(f"Pitch {pitch:+}°", [outcomes(jaw) / base for jaw, base in zip(turned, bases, strict=True)])

    generated = mandible_from_surface(generate_jaw(JawShape()).surface)
    fine = [*zip(jaws[len(SCANS) :], bases[len(SCANS) :], strict=True), (generated, outcomes(generated))]
    rng = np.random.default_rng(0)
    for voxel_mm in VOXELS_MM:
        ratios = []
        for jaw, base in fine * (3 if max(voxel_mm) > 1 else 1):
            turn = Rotation.from_rotvec(rng.normal(0, (2, 8, 2)), degrees=True)
            placed = Surface(turn.apply(jaw.surface.points_mm) + rng.uniform(0, 2.5, 3), jaw.surface.triangles)
            write_label_map(placed, scan, voxel_mm)
            ratios.append(outcomes(load_mandible(scan)) / base)
        report(f"Voxels of {' × '.join(f'{size:g}' for size in voxel_mm)} mm", ratios)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder) / "jaw.nrrd")
