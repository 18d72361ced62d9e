"""A study of the paper's size through all five stages: study_speed.py [PEOPLE]

Every second jaw has a hollow in its chin. The study is run to the nutrients, then with the classifier, then unchanged.
The shuffled-label run is left out.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from planted_cohorts import DEFECT_DIAMETER_MM, defect_centre
from timing import table, time_command

from anatomy.generated import generate_jaw, random_shape
from anatomy.model import Surface
from anatomy.surfaces import write_surface


def hollowed(surface: Surface, centre_mm: np.ndarray) -> Surface:
    """Press the front of the chin back, onto a ball about the centre."""
    offsets_mm, points_mm = surface.points_mm - centre_mm, surface.points_mm.copy()
    radius_mm = DEFECT_DIAMETER_MM / 2
    inside = np.linalg.norm(offsets_mm, axis=1) < radius_mm
    points_mm[inside, 0] = centre_mm[0] - np.sqrt(radius_mm**2 - (offsets_mm[inside, 1:] ** 2).sum(axis=1))
    return Surface(points_mm, surface.triangles)


def write_cohort(folder: Path, people: int) -> Path:
    rng, rows = np.random.default_rng(0), []
    for number in range(people):
        jaw, name = generate_jaw(random_shape(rng)), f"jaw-{number + 1:03d}"
        surface = jaw.surface
        if is_case := number % 2:
            surface = hollowed(surface, defect_centre("chin", surface, jaw.landmarks, rng))
        write_surface(surface, folder / f"{name}.ply")
        rows.append((name, f"{name}.ply", "case" if is_case else "control", "generated"))
    pd.DataFrame(rows, columns=["participant", "mandible", "group", "source"]).to_csv(
        folder / "cohort.csv", index=False
    )
    return folder / "cohort.csv"


def check(out: Path) -> None:
    """What must hold in any finished study."""
    contact, nutrients = (pd.read_csv(out / f"{name}.csv") for name in ("contact", "nutrients"))
    carried_n = [
        contact[f"{bone}_contact_force_n"] + contact[f"{bone}_attachment_force_n"] for bone in ("condyle", "fossa")
    ]
    imbalance = max((each / contact["joint_force_n"] - 1).abs().max() for each in carried_n)
    growth_mm2 = contact.groupby(["participant", "side", "load_case"])["contact_area_mm2"].diff().dropna()
    least_mmol_l = nutrients[["min_oxygen_mmol_l", "min_glucose_mmol_l"]].min(axis=None)
    print(
        f"All {len(contact.drop_duplicates(['participant', 'side']))} joints finish. Contact and attachments match the "
        f"load within {imbalance:.2%}, contact area grows in {(growth_mm2 > 0).sum()} of {len(growth_mm2)} steps of "
        f"load, and the least concentration is {least_mmol_l:.1e} mM."
    )
    if imbalance > 0.005 or (growth_mm2 <= 0).any() or least_mmol_l < 0:
        raise SystemExit("The study fails its checks.")


def main(people: int = 104) -> None:
    scratch = Path(tempfile.mkdtemp(prefix="study-", dir=Path.cwd()))
    (settings := scratch / "settings.toml").write_text("[classifier]\nshuffled_control = false\n")
    out = scratch / "out"
    command = "run", write_cohort(scratch / "jaws", people), "-o", out, "--settings", settings, "--workers", 2
    costs = {
        "To the nutrients, with the statistics and the report": time_command(*command, "--stages", "nutrients"),
        "Adding the classifier, with its maps and every page again": time_command(*command),
        "Running it again, unchanged": time_command(*command),
    }
    table(
        (f"{people} generated jaws, two workers", "Time", "Core-seconds", "A person", "Peak memory (MB)"),
        (
            (name, cost, f"{cost.core_s:,.0f}", f"{cost.core_s / people:.2f}", f"{cost.peak_mb:,.0f}")
            for name, cost in costs.items()
        ),
    )
    total_mb, store_mb = (sum(path.stat().st_size for path in top.rglob("*")) / 1e6 for top in (out, out / ".store"))
    page_mb = (out / "report.html").stat().st_size / 1e6
    print(f"On disk: {total_mb / people:.0f} MB a person, {store_mb / people:.0f} MB of it in the store.", end=" ")
    print(f"The cohort's page is {page_mb:.1f} MB.\n")
    check(out)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
