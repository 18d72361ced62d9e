"""Disc nutrition on the public joints.

nutrients_joints.py all            every joint: the least concentration, the mass balance and the time (10 minutes)
nutrients_joints.py convergence    three discs, against a mesh and time steps twice as fine (3 minutes)
nutrients_joints.py sensitivity    each constant halved and doubled, as a Markdown table (5 minutes)
"""

import argparse
import time
from pathlib import Path

import numpy as np
import pandas as pd
from nutrients_discs import BITES_N, loaded_disc, public_joints
from threadpoolctl import threadpool_limits

from diffusion_metabolism.nutrients import solve_nutrients, warm_up
from diffusion_metabolism.results import LoadResponse
from diffusion_metabolism.settings import SOLUTES, SPECIES, NutrientSettings, Resolution
from tmjlab.errors import TmjlabError

THREE_DISCS = ("measured", "oncologist-0522c0017-left", "oncologist-0522c0251-right")
PEOPLE = 8


def figures(load: LoadResponse) -> dict[str, float]:
    final = load.final
    return dict(load.change_pct) | {
        "min_oxygen": final.min_oxygen_mmol_l,
        "min_glucose": final.min_glucose_mmol_l,
        "critical_oxygen_pct": 100 * final.critical_oxygen_share,
        "critical_glucose_pct": 100 * final.critical_glucose_share,
    }


def every_joint(cache: Path | None) -> bool:
    rows = []
    for name in public_joints():
        try:
            disc, states = loaded_disc(name, cache)
        except TmjlabError as error:
            print(f"{name}: no contact solution. {error}", flush=True)
            continue
        start = time.process_time()
        result = solve_nutrients(disc, states, keep_frames=True)
        shared = {"joint": name, "cpu_s": time.process_time() - start, "points": len(result.mesh.points_mm)}
        for force_n, load in zip(BITES_N, result.loads, strict=True):
            least = min(frame.fields[solute].min() for frame in load.frames for solute in SOLUTES)
            checks = {"least": least, "imbalance": load.mass_balance_error, "guarded": load.guarded_volume_share}
            rows.append(shared | {"force_n": force_n} | checks | figures(load))
        print(f"{name}: {shared['cpu_s']:.1f} s, least {least:.2e} mM at {BITES_N[-1]} N", flush=True)
    table = pd.DataFrame(rows)
    print(table.joint.nunique(), "joints")
    print(table.drop(columns="joint").agg(["min", "median", "max"]).T.to_string(float_format="%.3g"))
    print("Medians of the oncologist's outlines")
    medians = table[table.joint.str.startswith("oncologist")].groupby("force_n").median(numeric_only=True)
    print(medians.to_string(float_format="%.3g"))
    return bool(table.least.min() >= 0)


def convergence(cache: Path | None) -> bool:
    worst = 0.0
    for name in THREE_DISCS:
        disc, states = loaded_disc(name, cache)
        default, fine = (
            solve_nutrients(disc, states, NutrientSettings(resolution=Resolution(halvings=each))) for each in (0, 1)
        )
        print(f"{name}: {len(default.mesh.points_mm)} points, then {len(fine.mesh.points_mm)}")
        for force_n, *pair in zip(BITES_N, default.loads, fine.loads, strict=True):
            first, second = map(figures, pair)
            gap = max(abs(first[species] / second[species] - 1) for species in SPECIES)
            worst = max(worst, gap)
            values = ", ".join(f"{key} {first[key]:.3g} | {second[key]:.3g}" for key in first)
            print(f"  {force_n} N: changes differ by {gap:.1%} at most; {values}", flush=True)
    print(f"Largest difference in a percentage change: {worst:.1%} of its value (limit 5%)")
    return worst <= 0.05


def sensitivity(cache: Path | None) -> bool:
    names = [name for name in public_joints() if name.startswith("oncologist") and name.endswith("left")][:PEOPLE]
    discs = [loaded_disc(name, cache) for name in names]

    def cohort(**changed: float) -> pd.DataFrame:
        settings = NutrientSettings(**changed)
        return pd.DataFrame(figures(solve_nutrients(disc, states[1:2], settings).loads[0]) for disc, states in discs)

    default = cohort()
    print(f"Medians of {len(names)} people's left joints after a {BITES_N[1]} N bite, as halved / doubled")
    print("| Constant | Oxygen % | Glucose % | Lactate % | ATP % | Least glucose, mM | Rank correlation |")
    print("|---" * 7 + "|")

    def show(label: str, *tables: pd.DataFrame) -> None:
        digits = dict.fromkeys(SPECIES, 1) | {"min_glucose": 2}
        cells = [" / ".join(f"{each[key].median():.{digits[key]}f}" for each in tables) for key in digits]
        ranks = [each[list(SPECIES)].corrwith(default, method="spearman").min() for each in tables]
        print("|", " | ".join([label, *cells, " / ".join(f"{rank:.2f}" for rank in ranks)]), "|", flush=True)

    show("defaults", default)
    for name, value in NutrientSettings():
        if isinstance(value, float) and value > 0 and not name.startswith("critical"):
            show(f"`{name}`", *(cohort(**{name: value * factor}) for factor in (0.5, 2)))
    return bool(np.isfinite(default).all(axis=None))


if __name__ == "__main__":
    checks = {"all": every_joint, "convergence": convergence, "sensitivity": sensitivity}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("check", choices=checks)
    parser.add_argument(
        "--cache", type=Path, help="keep contact solutions here; empty it when an earlier stage changes"
    )
    given = parser.parse_args()
    warm_up()
    with threadpool_limits(1):
        raise SystemExit(not checks[given.check](given.cache))
