"""The public joints under the three bites, as the nutrient benchmarks need them."""

from collections.abc import Callable
from dataclasses import fields
from functools import cache, partial
from pathlib import Path

import numpy as np

from anatomy.joint import joint_geometry, loose_condyle
from anatomy.mandible import load_mandible
from anatomy.model import SIDES, JointGeometry, JointLoad, Side
from fem.contact import solve_contact
from fem.joint import build_joint, constant_load
from fem.results import DiscMesh, DiscState
from fem.settings import ContactSettings
from musculoskeletal.bite import solve_bite
from musculoskeletal.model import build_model

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"
BITES_N = (11, 30, 60)

type LoadedDisc = tuple[DiscMesh, list[DiscState]]

_mandible = cache(load_mandible)


def _press(geometry: JointGeometry, loads: list[JointLoad]) -> LoadedDisc:
    joint = build_joint(geometry, ContactSettings())
    return joint.disc, [result.disc for result in solve_contact(joint, loads, ContactSettings())]


def _bite(path: Path, side: Side, **measured: object) -> LoadedDisc:
    mandible = _mandible(path)
    model = build_model(mandible)
    loads = [solve_bite(model, force_n).joint_loads[side] for force_n in BITES_N]
    return _press(joint_geometry(mandible, side, **measured), loads)


def _lone_condyle(path: Path) -> LoadedDisc:
    """Without a jaw there is no bite, so these are joint forces."""
    return _press(loose_condyle(path, "right"), [constant_load("right", each, ContactSettings()) for each in BITES_N])


def public_joints() -> dict[str, Callable[[], LoadedDisc]]:
    if not DATA.is_dir():
        raise SystemExit("Skipped: the public data is not in ../shared/data.")
    whole = DATA / "whole-joint"
    measured = {"disc": whole / "disc_left.obj", "fossa": whole / "fossa_cartilage_left.obj", "surfaces": "articular"}
    jaws = [*sorted(DATA.glob("mandibles/*/*.nrrd")), DATA / "artisynth-jaw/mandible.obj", whole / "mandible.stl"]
    jaws += sorted(DATA.glob("awkward/accept/*"))
    return (
        {"measured": partial(_bite, whole / "mandible.stl", "left", **measured)}
        | {f"{path.parent.name}-{path.stem}-{side}": partial(_bite, path, side) for path in jaws for side in SIDES}
        | {path.stem: partial(_lone_condyle, path) for path in sorted(DATA.glob("condyles/*.ply"))}
    )


def loaded_disc(name: str, folder: Path | None) -> LoadedDisc:
    """Solve one joint's contact, or read it from the folder if an earlier run left it there."""
    if folder is None:
        return public_joints()[name]()
    path = folder / f"{name}.npz"
    if not path.exists():
        disc, states = public_joints()[name]()
        stacked = {each.name: [getattr(state, each.name) for state in states] for each in fields(DiscState)}
        folder.mkdir(parents=True, exist_ok=True)
        np.savez(path, **vars(disc), **stacked)
    with np.load(path) as arrays:
        by_load = zip(*(arrays[each.name] for each in fields(DiscState)), strict=True)
        return DiscMesh(*(arrays[each.name] for each in fields(DiscMesh))), [DiscState(*each) for each in by_load]
