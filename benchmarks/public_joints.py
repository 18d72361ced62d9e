"""The public joints under a study's loads. Each is solved once, and kept in the working folder for the next script."""

import pickle
import sys
from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path

import numpy as np
from filelock import FileLock
from timing import public_data

from anatomy.joint import joint_geometry, loose_condyle
from anatomy.mandible import load_mandible
from anatomy.measures import measure
from anatomy.model import SIDES, JointGeometry, JointLoad, Side
from fem.contact import check_range, summarise
from fem.joint import build_joint, constant_load
from fem.results import DiscMesh, DiscState
from fem.settings import ContactSettings
from fem.solver import ContactSolver
from musculoskeletal.bite import solve_bite
from musculoskeletal.model import build_model
from tmjlab.errors import OutOfRangeError

SETTINGS = ContactSettings()
BITES_N, CONSTANT_N, BEYOND_N = (11, 30, 60), (30, 60), (1, 100, 200)


@dataclass(frozen=True)
class Solved:
    geometry: JointGeometry
    disc: DiscMesh
    bites: list[DiscState]
    rows: list[dict[str, object]]  # one for each load


@cache
def sources() -> dict[str, tuple[Path, Side]]:
    data = public_data()
    whole = data / "whole-joint/mandible.stl"
    jaws = [*sorted(data.glob("mandibles/*/*.nrrd")), data / "artisynth-jaw/mandible.obj"]
    jaws += [*sorted(data.glob("awkward/accept/*")), whole]
    return (
        {f"{path.parent.name} {path.stem} {side}": (path, side) for path in jaws for side in SIDES}
        | {"measured": (whole, "left")}
        | {path.stem: (path, "right") for path in sorted(data.glob("condyles/*.ply"))}
    )


def solved(name: str) -> Solved:
    path = Path("public-joints", f"{name}.pickle")
    path.parent.mkdir(exist_ok=True)
    with FileLock(path.with_suffix(".lock")):
        if not path.exists():
            print(f"Contact in {name}", file=sys.stderr, flush=True)
            path.write_bytes(pickle.dumps(_solve(name)))
        return pickle.loads(path.read_bytes())


@lru_cache(maxsize=1)
def _jaw(path: Path):
    mandible = load_mandible(path)
    model = build_model(mandible)
    return mandible, measure(mandible), [solve_bite(model, force_n) for force_n in BITES_N]


def _case(name: str) -> tuple[JointGeometry, list[JointLoad], float]:
    """The joint, its loads in the three bites, and its condyle's flatness."""
    path, side = sources()[name]
    if name.startswith("condyle"):  # with no jaw to bite with, it takes a joint force as large as the bite
        return loose_condyle(path, side), [constant_load(side, load_n, SETTINGS) for load_n in BITES_N], np.nan
    mandible, measures, bites = _jaw(path)
    geometry = joint_geometry(mandible, side)
    if name == "measured":
        disc, fossa = path.with_name("disc_left.obj"), path.with_name("fossa_cartilage_left.obj")
        geometry = joint_geometry(mandible, side, disc=disc, fossa=fossa, surfaces="articular")
    return geometry, [bite.joint_loads[side] for bite in bites], measures.sides[side].condyle_flatness


def _solve(name: str) -> Solved:
    """Unlike `solve_contact`, this keeps the figures of a load that is out of range."""
    geometry, bites, flatness = _case(name)
    joint = build_joint(geometry, SETTINGS)
    solver = ContactSolver(joint.problem, SETTINGS)
    loads = {("bite", force_n): load for force_n, load in zip(BITES_N, bites, strict=True)}
    for case, loads_n in (("constant", CONSTANT_N), ("beyond", BEYOND_N)):
        loads |= {(case, load_n): constant_load(joint.side, load_n, SETTINGS) for load_n in loads_n}
    rows, states = [], []
    for (case, load_n), solution in zip(loads, solver.solve([each.force_n for each in loads.values()]), strict=True):
        result = summarise(joint, solver, solution)
        row = {"joint": name, "case": case, "load_n": load_n, "flatness": flatness, "crushed": result.crushed}
        row |= vars(result) | {"in_range": True}
        states.append(row.pop("disc"))
        try:
            check_range(joint, solution, result, SETTINGS)
        except OutOfRangeError:
            row["in_range"] = False
        rows.append(row)
    return Solved(geometry, joint.disc, states[: len(BITES_N)], rows)
