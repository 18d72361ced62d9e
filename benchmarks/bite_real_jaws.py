"""The bite on public jaws.

`attachments` compares estimated with given attachments, and `cohort [JAWS]` regresses joint force on size.
"""

import sys
from dataclasses import replace

import numpy as np
from scipy import stats
from scipy.spatial import KDTree
from timing import public_data, table

from anatomy.mandible import load_mandible
from anatomy.measures import measure
from anatomy.model import SIDES, Floats, Mandible
from musculoskeletal.attachments import Attachments, estimate_attachments, read_attachments
from musculoskeletal.bite import solve_bite
from musculoskeletal.model import build_model
from musculoskeletal.settings import DEFAULTS, BiteSettings

SECOND_SCAN = "0522c0727b"
# Each measure's name, and the R² and P of its negative slope in the 16 people of Sun et al. 2024.
SIZES = {
    "length_3d_mm": ("3D length", "0.53, 0.001"),
    "length_2d_mm": ("2D length", "0.36, 0.014"),
    "ramus_width_mm": ("Ramus width", "0.44, 0.005"),
    "ramus_height_mm": ("Ramus height", "0.47, 0.003"),
}
BY_WIDTH = BiteSettings(skull_scale="condyle_width")
FORCES_N = (11, 30, 60)


def joint_forces_n(
    mandible: Mandible,
    attachments: Attachments | None = None,
    settings: BiteSettings = DEFAULTS,
    force_n: float = 60,
    at: str = "incisor",
) -> Floats:
    result = solve_bite(build_model(mandible, attachments, settings), force_n, at=at)
    return np.array([result.joint_force_n(side) for side in SIDES])


def cohort(count: int | None = None) -> None:
    paths = sorted((public_data() / "mandibles" / "oncologist").glob("*.nrrd"))[:count]
    jaws = {path.stem: load_mandible(path) for path in paths}
    ratios = np.array([[joint_forces_n(jaw, force_n=each) / each for each in FORCES_N] for jaw in jaws.values()])
    keys = [(muscle, side) for muscle in DEFAULTS.muscles_in_use() for side in SIDES]
    gaps_mm = [
        KDTree(jaw.surface.points_mm).query([estimate_attachments(jaw).insertions_mm[key] for key in keys])[0]
        for jaw in jaws.values()
    ]
    people = [jaw for name, jaw in jaws.items() if name != SECOND_SCAN]
    print(
        f"In {len(jaws)} mandibles, joint force ÷ incisor bite force runs from {ratios.min():.2f} to "
        f"{ratios.max():.2f} (median {np.median(ratios):.2f}) at 11, 30 and 60 N. Estimated insertions lie "
        f"{np.median(gaps_mm):.1f} mm (median) and at most {np.max(gaps_mm):.1f} mm from the bone.\n"
    )

    def mean_forces_n(settings: BiteSettings) -> Floats:
        return np.array([joint_forces_n(jaw, settings=settings).mean() for jaw in people])

    forces_n, by_width_n = mean_forces_n(DEFAULTS), mean_forces_n(BY_WIDTH)
    arm_ratios = [solve_bite(build_model(jaw), 60).moment_arm_ratio for jaw in people]
    sides, rows = [measure(jaw).sides.values() for jaw in people], []
    for name, (title, published) in SIZES.items():
        size_mm = [np.mean([getattr(side, name) for side in both]) for both in sides]
        fit, other, arm = (stats.linregress(size_mm, each) for each in (forces_n, by_width_n, arm_ratios))
        margin = stats.t.ppf(0.975, len(people) - 2) * fit.stderr
        rows.append(
            (
                title,
                f"{fit.slope:+.2f} ({fit.slope - margin:+.2f} to {fit.slope + margin:+.2f})",
                f"{fit.rvalue**2:.2f}, {fit.pvalue:.2g}",
                f"{other.slope:+.2f}, {other.rvalue**2:.2f}, {other.pvalue:.2g}",
                f"{arm.rvalue**2:.2f}",
                f"negative, {published}",
            )
        )
    others = "With `condyle_width`: slope, R², P", "Moment arm ratio: R²", "Sun et al., 16 people: slope, R², P"
    table((f"Measure, {len(people)} people", "Slope, N/mm (95% CI)", "R², P", *others), rows)

    changes = {'`skull_scale = "condyle_width"`': by_width_n / forces_n - 1}
    for axis in ("forward", "up", "outward"):
        shift = {f"{group}_origin": {f"{axis}_mm": 5} for group in ("temporalis", "masseter", "pterygoid")}
        changes[f"Every origin 5 mm {axis}"] = mean_forces_n(BiteSettings(shift=shift)) / forces_n - 1
    table(
        ("Change of the skull", "Change of joint force: mean", "Range"),
        [(name, f"{each.mean():+.1%}", f"{each.min():+.1%} to {each.max():+.1%}") for name, each in changes.items()],
    )


def attachments() -> None:
    folder = public_data() / "whole-joint"
    jaw = load_mandible(folder / "mandible.stl")
    given, estimated, rows = read_attachments(folder / "attachments.csv", jaw), estimate_attachments(jaw), []
    for title, end, group in (
        ("Insertions", "insertions_mm", ""),
        ("Origins", "origins_mm", ""),
        *((f"Origins: {group}", "origins_mm", group) for group in ("temporalis", "masseter", "pterygoid")),
    ):
        points = {key: point for key, point in getattr(given, end).items() if group in key[0]}
        gaps_mm = np.linalg.norm([point - getattr(estimated, end)[key] for key, point in points.items()], axis=1)
        worst = f"{gaps_mm.max():.1f} (`{list(points)[gaps_mm.argmax()][0]}`)"
        rows.append((title, f"{gaps_mm.mean():.1f}", f"{np.sqrt((gaps_mm**2).mean()):.1f}", worst))
    table(("Distance from estimated to given, mm", "Mean", "RMS", "Worst"), rows)

    cases = {
        "Estimated": estimated,
        "Estimated, `condyle_width`": estimate_attachments(jaw, BY_WIDTH),
        "Given insertions, estimated origins": replace(estimated, insertions_mm=given.insertions_mm),
        "Given origins, estimated insertions": replace(estimated, origins_mm=given.origins_mm),
    }
    truths_n = {at: joint_forces_n(jaw, given, at=at) for at in ("incisor", "left-molar")}

    def errors(points: Attachments, at: str) -> str:
        found_n = joint_forces_n(jaw, points, at=at)
        return "{:+.0%}, {:+.0%}; {:+.0%}".format(*found_n / truths_n[at] - 1, found_n.sum() / truths_n[at].sum() - 1)

    table(
        ("Attachments", "Joint force for 60 N at the incisors: left, right; together", "At the left molar"),
        [
            ("Given", *("{:.1f} N, {:.1f} N".format(*each) for each in truths_n.values())),
            *((name, *(errors(points, at) for at in truths_n)) for name, points in cases.items()),
        ],
    )


if __name__ == "__main__":
    {"attachments": attachments, "cohort": cohort}[sys.argv[1]](*map(int, sys.argv[2:]))
