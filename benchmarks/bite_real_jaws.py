"""Joint force against size over the public mandibles, and estimated against given attachments. Needs ../shared/data."""

from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy import stats
from scipy.spatial import KDTree

from anatomy.mandible import load_mandible
from anatomy.measures import measure
from anatomy.model import SIDES, Floats, Mandible
from musculoskeletal.attachments import Attachments, estimate_attachments, read_attachments
from musculoskeletal.bite import solve_bite
from musculoskeletal.model import build_model
from musculoskeletal.settings import DEFAULTS, BiteSettings

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"
SECOND_SCAN = "0522c0727b"
SIZES = ("length_3d_mm", "length_2d_mm", "ramus_width_mm", "ramus_height_mm")
RULES = {"jaw_length": DEFAULTS, "condyle_width": BiteSettings(skull_scale="condyle_width")}
FORCES_N = (11, 30, 60)


def joint_forces_n(
    mandible: Mandible, attachments: Attachments | None = None, force_n: float = 60, at: str = "incisor"
) -> Floats:
    result = solve_bite(build_model(mandible, attachments), force_n, at=at)
    return np.array([result.joint_force_n(side) for side in SIDES])


def regress(sizes: dict[str, Floats], values: Floats, unit: str) -> None:
    for name, size_mm in sizes.items():
        fit = stats.linregress(size_mm, values)
        margin = stats.t.ppf(0.975, len(values) - 2) * fit.stderr
        print(
            f"  {name:16} {fit.slope:+.3g} ({fit.slope - margin:+.2g} to {fit.slope + margin:+.2g}) {unit}, "
            f"R² {fit.rvalue**2:.2f}, P {fit.pvalue:.2g}"
        )


def cohort() -> None:
    jaws = {path.stem: load_mandible(path) for path in sorted((DATA / "mandibles" / "oncologist").glob("*.nrrd"))}
    ratios = np.array([[joint_forces_n(jaw, force_n=each) / each for each in FORCES_N] for jaw in jaws.values()])
    print(f"{len(jaws)} jaws at {FORCES_N} N: joint ÷ incisor bite force {ratios.min():.2f} to {ratios.max():.2f}")
    print(f"  median {np.median(ratios):.2f}; outside 0.5 to 1.3: {((ratios < 0.5) | (ratios > 1.3)).sum()}")
    keys = [(muscle, side) for muscle in DEFAULTS.muscles_in_use() for side in SIDES]
    gaps_mm = [
        KDTree(jaw.surface.points_mm).query([estimate_attachments(jaw).insertions_mm[key] for key in keys])[0]
        for jaw in jaws.values()
    ]
    print(f"  insertions from the bone: median {np.median(gaps_mm):.1f} mm, worst {np.max(gaps_mm):.1f} mm")

    people = [jaw for name, jaw in jaws.items() if name != SECOND_SCAN]
    sides = [measure(jaw).sides.values() for jaw in people]
    sizes = {name: np.array([np.mean([getattr(side, name) for side in both]) for both in sides]) for name in SIZES}
    forces_n = {}
    for rule, settings in RULES.items():
        forces_n[rule] = np.array([joint_forces_n(jaw, estimate_attachments(jaw, settings)).mean() for jaw in people])
        print(f"{len(people)} people, both sides' mean joint force at 60 N, skull_scale = {rule}")
        regress(sizes, forces_n[rule], "N/mm")
    change_pct = 100 * (forces_n["condyle_width"] / forces_n["jaw_length"] - 1)
    print(f"condyle_width changes joint force by {change_pct.min():+.1f} to {change_pct.max():+.1f}%")
    print("moment arm ratio")
    regress(sizes, np.array([solve_bite(build_model(jaw), 60).moment_arm_ratio for jaw in people]), "per mm")

    for axis, shift_mm in zip(("forward", "outward", "up"), 5 * np.eye(3), strict=True):
        shifted_n = []
        for jaw in people:
            points = estimate_attachments(jaw)
            origins = {key: point + shift_mm * [1, np.sign(point[1]), 1] for key, point in points.origins_mm.items()}
            shifted_n.append(joint_forces_n(jaw, replace(points, origins_mm=origins)).mean())
        print(f"every origin 5 mm {axis}: joint force {100 * np.mean(shifted_n / forces_n['jaw_length'] - 1):+.1f}%")


def whole_joint() -> None:
    jaw = load_mandible(DATA / "whole-joint" / "mandible.stl")
    given = read_attachments(DATA / "whole-joint" / "attachments.csv", jaw)
    estimated = estimate_attachments(jaw)
    print("whole joint, estimated to given, mm, left and right")
    for end in ("insertions_mm", "origins_mm"):
        gaps_mm = {
            key: np.linalg.norm(point - getattr(estimated, end)[key]) for key, point in getattr(given, end).items()
        }
        print(f" {end}: mean {np.mean(list(gaps_mm.values())):.1f}, worst {max(gaps_mm.values()):.1f}")
        for muscle in DEFAULTS.muscles_in_use():
            print(f"  {muscle:28} {gaps_mm[muscle, 'left']:4.1f} {gaps_mm[muscle, 'right']:4.1f}")

    cases = {
        "estimated": estimated,
        "estimated, condyle_width": estimate_attachments(jaw, RULES["condyle_width"]),
        "given origins only": replace(estimated, origins_mm=given.origins_mm),
        "given insertions only": replace(estimated, insertions_mm=given.insertions_mm),
    }
    for at in ("incisor", "left-molar"):
        truth_n = joint_forces_n(jaw, given, at=at)
        print(f" 60 N at the {at}, left and right: given {truth_n.round(1)} N")
        for name, attachments in cases.items():
            found_n = joint_forces_n(jaw, attachments, at=at)
            print(
                f"  {name:26} {found_n.round(1)} N, {(100 * (found_n / truth_n - 1)).round(1)}%, "
                f"together {found_n.sum() / truth_n.sum() - 1:+.1%}"
            )


if __name__ == "__main__":
    whole_joint()
    cohort()
