"""How flatness, joint force and contact area move with the pitch of the frame and with voxel size."""

import sys

import numpy as np
import pandas as pd
import timing
from anatomy_accuracy import placing, scanned

from anatomy import Mandible
from anatomy.generated import JawShape, generate_jaw
from anatomy.joint import joint_geometry
from anatomy.mandible import load_mandible, mandible_from_surface
from anatomy.measures import measure
from anatomy.settings import AnatomySettings
from fem.contact import solve_contact
from fem.joint import build_joint, constant_load
from fem.settings import ContactSettings
from musculoskeletal.bite import solve_bite
from musculoskeletal.model import build_model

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


def changes(case: str, ratios: list[pd.Series]) -> tuple[object, ...]:
    print(case, file=sys.stderr)
    percent = 100 * (pd.DataFrame(ratios) - 1)
    cells = (f"{each.mean():+.1f} ({each.min():+.1f} to {each.max():+.1f})" for _, each in percent.items())
    return case, len(percent), *cells


def main() -> None:
    data = timing.public_data()
    paths = [data / "mandibles/oncologist" / f"{name}.nrrd" for name in SCANS] + [data / name for name in MODELS]
    jaws = [load_mandible(path) for path in paths]
    bases, rows = [outcomes(jaw) for jaw in jaws], []
    for pitch in (-5, 5):
        turned = (load_mandible(path, settings=AnatomySettings(pitch_offset_deg=pitch)) for path in paths)
        ratios = [outcomes(jaw) / base for jaw, base in zip(turned, bases, strict=True)]
        rows.append(changes(f"Pitch {pitch:+}°", ratios))

    generated = mandible_from_surface(generate_jaw(JawShape()).surface)
    fine = [*zip(jaws[len(SCANS) :], bases[len(SCANS) :], strict=True), (generated, outcomes(generated))]
    rng = np.random.default_rng(0)
    for voxel_mm in VOXELS_MM:
        repeats = 3 if max(voxel_mm) > 1 else 1
        ratios = [outcomes(scanned(placing(rng)(jaw.surface), voxel_mm)) / base for jaw, base in fine * repeats]
        rows.append(changes(f"Voxels of {' × '.join(f'{size:g}' for size in voxel_mm)} mm", ratios))
    timing.table(("Change in %: mean (range)", "Joints", *bases[0].index), rows)


if __name__ == "__main__":
    main()
