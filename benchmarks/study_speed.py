"""A study of the paper's size through all five stages: python benchmarks/study_speed.py SCRATCH [PEOPLE [SETTINGS]]

Every second jaw has a hollow in its chin. The study is run to the nutrients, then with the classifier, then unchanged.
The shuffled-label run is left out, unless SETTINGS (a TOML file) is given and asks for it.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from planted_cohorts import DEFECT_DIAMETER_MM, defect_centre
from study_runs import timed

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


if __name__ == "__main__":
    scratch, people = Path(sys.argv[1]), int(sys.argv[2]) if len(sys.argv) > 2 else 104
    scratch.mkdir(parents=True)
    (settings := scratch / "settings.toml").write_text("[classifier]\nshuffled_control = false\n")
    out, settings = scratch / "out", sys.argv[3] if len(sys.argv) > 3 else settings
    command = "run", write_cohort(scratch / "jaws", people), "-o", out, "--settings", settings, "--workers", 2
    chain, classifier, rerun = timed(*command, "--stages", "nutrients"), timed(*command), timed(*command)

    status = pd.read_csv(out / "status.csv")
    print(pd.crosstab(status["stage"], status["status"]).join(status.groupby("stage")["seconds"].mean().round(1)))
    if (out / "classifier_performance.csv").exists():
        print(pd.read_csv(out / "classifier_performance.csv")[["model", "auc"]])
    print(f"To the nutrients, with the statistics and the report: {chain}")
    print(f"The classifier, with its maps and every page again: {classifier}")
    print(f"Whole study: {(chain.wall_s + classifier.wall_s) / 60:.1f} min")
    print(f"Outside the classifier: {chain.core_s / people:.1f} core-s a person")
    print(f"Unchanged rerun: {rerun}")
    total_mb, store_mb = (sum(path.stat().st_size for path in top.rglob("*")) / 1e6 for top in (out, out / ".store"))
    print(f"On disk: {total_mb / people:.0f} MB a person, of which {store_mb / people:.0f} MB in the store")
