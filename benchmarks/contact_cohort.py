"""Solve every public joint with default settings, at the study's five loads and from 1 to 200 N.

contact_cohort.py [--every N] [--csv FILE]     (about eight minutes; --every 5 takes every fifth file)
"""

import argparse
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import stats

from anatomy.joint import joint_geometry, loose_condyle
from anatomy.mandible import load_mandible
from anatomy.measures import measure
from anatomy.model import SIDES, JointGeometry, JointLoad, Mandible, Side
from fem.contact import check_range, summarise, warm_up
from fem.joint import build_joint, constant_load
from fem.settings import ContactSettings
from fem.solver import ContactSolver
from musculoskeletal.bite import solve_bite
from musculoskeletal.model import build_model
from tmjlab.errors import OutOfRangeError, TmjlabError

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"
SETTINGS = ContactSettings()
BITES_N, CONSTANT_N, SWEEP_N = (11, 30, 60), (30, 60), (1, 3, 100, 150, 200)

type Case = tuple[str, JointGeometry, list[JointLoad], float]  # name, joint, its loads in a bite, flatness


def of_mandible(name: str, mandible: Mandible, geometry: JointGeometry) -> Case:
    model, side = build_model(mandible), geometry.side
    bites = [solve_bite(model, force_n).joint_loads[side] for force_n in BITES_N]
    return f"{name} {side}", geometry, bites, measure(mandible).sides[side].condyle_flatness


def cases(every: int) -> Iterator[Case]:
    folder = DATA / "whole-joint"
    mandible = load_mandible(folder / "mandible.stl")
    disc, fossa = folder / "disc_left.obj", folder / "fossa_cartilage_left.obj"
    yield of_mandible(
        "measured", mandible, joint_geometry(mandible, "left", disc=disc, fossa=fossa, surfaces="articular")
    )
    for path in sorted(DATA.glob("mandibles/*/*.nrrd"))[::every]:
        mandible = load_mandible(path)
        for side in SIDES:
            yield of_mandible(f"{path.parent.name} {path.stem}", mandible, joint_geometry(mandible, side))
    right: Side = "right"
    for path in sorted(DATA.glob("condyles/*.ply"))[::every]:
        # With no jaw to bite with, these take a joint force as large as the bite.
        yield path.stem, loose_condyle(path, right), [constant_load(right, n, SETTINGS) for n in BITES_N], np.nan


def solve(name: str, geometry: JointGeometry, bites: list[JointLoad], flatness: float) -> Iterator[dict[str, object]]:
    start = time.process_time()
    joint = build_joint(geometry, SETTINGS)
    solver = ContactSolver(joint.problem, SETTINGS)
    study = [("bite", n, load) for n, load in zip(BITES_N, bites, strict=True)]
    study += [("constant", n, constant_load(joint.side, n, SETTINGS)) for n in CONSTANT_N]
    for loads in (study, [("sweep", n, constant_load(joint.side, n, SETTINGS)) for n in SWEEP_N]):
        for (case, load_n, _), solution in zip(loads, solver.solve([each.force_n for *_, each in loads]), strict=True):
            result, refusal = summarise(joint, solver, solution), ""
            try:
                check_range(joint, solution, result, SETTINGS)
            except OutOfRangeError as error:
                refusal = str(error)
            row = {key: value for key, value in vars(result).items() if key != "disc"}
            seconds = time.process_time() - start
            yield row | {
                "joint": name,
                "case": case,
                "load_n": load_n,
                "flatness": flatness,
                "refusal": refusal,
                "seconds": seconds,
            }


def report(table: pd.DataFrame) -> None:
    study = table[table.case != "sweep"]
    print(f"{table.joint.nunique()} joints and {len(table)} loads converged, in at most {table.steps.max()} steps")
    seconds = study.groupby("joint").seconds.max()
    print(f"core-seconds a joint for meshing and five loads: median {seconds.median():.1f}, most {seconds.max():.1f}")
    print(f"out of range at the study's loads: {(study.refusal != '').sum()}", *study.refusal[study.refusal != ""])
    print(
        "out of range in the sweep:", (table.refusal != "")[table.case == "sweep"].groupby(table.load_n).sum().to_dict()
    )
    sums = [table[f"{side}_contact_force_n"] + table[f"{side}_attachment_force_n"] for side in ("condyle", "fossa")]
    print(f"worst balance: {max((each / table.joint_force_n - 1).abs().max() for each in sums):.3%}")
    series = table[table.refusal == ""].sort_values("load_n").groupby(["joint", table.case == "bite"]).contact_area_mm2
    print(f"loads in range whose area is no larger than that of the load before: {(series.diff() <= 0).sum()}")
    shown = ["joint_force_n", "contact_area_mm2", "mean_energy_density_mpa", "peak_pressure_mpa", "compressive_strain"]
    shown += ["peak_compressive_strain", "travel_mm", "attachment_force_n", "guide_force_n"]
    print(study.groupby(["case", "load_n"])[shown].quantile(np.array([0, 0.5, 1])).round(4).to_string())

    heavy = table[(table.case == "constant") & (table.load_n == CONSTANT_N[-1])]
    outlines = heavy.set_index(pd.MultiIndex.from_frame(heavy.joint.str.split(n=1, expand=True)))[shown[1:3]]
    apart = (outlines.loc["oncologist"] / outlines.loc["radiographer"] - 1).abs()
    print("difference between a scan's two outlines at 60 N:", apart.agg(["median", "max"]).round(2).to_dict())

    # One outline of each person, and the mean of their two sides, so that the points are independent.
    one_each = table[table.joint.str.match("oncologist") & ~table.joint.str.contains("0727b")]
    for load_n, rows in one_each[one_each.case == "constant"].groupby("load_n"):
        people = rows.groupby(rows.joint.str.split().str[1]).mean(numeric_only=True)
        for name in shown[1:3]:
            fit = stats.linregress(people.flatness, people[name])
            print(f"{name} on flatness at {load_n} N, {len(people)} people:", end=" ")
            print(f"slope {fit.slope:.3g}, R² {fit.rvalue**2:.2f}, P {fit.pvalue:.3g}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--every", type=int, default=1)
    parser.add_argument("--csv", type=Path)
    given = parser.parse_args()
    if not DATA.is_dir():
        sys.exit("Skipped: the public data is not in ../shared/data")
    warm_up()
    rows, failures = [], 0
    for case in cases(given.every):
        try:
            rows += list(solve(*case))
        except TmjlabError as error:
            failures += 1
            print(f"FAILED {case[0]}: {error}", flush=True)
    print(f"{failures} joints failed")
    if given.csv:
        pd.DataFrame(rows).to_csv(given.csv, index=False)
    report(pd.DataFrame(rows))
