"""Time one joint's contact and nutrients on one thread, at the default mesh and at eight times the elements."""

import argparse
from collections.abc import Callable
from pathlib import Path
from tempfile import mkdtemp

from threadpoolctl import threadpool_limits
from timing import Cost, table, time_call

from anatomy.generated import JawShape, generate_jaw
from anatomy.joint import joint_geometry
from anatomy.mandible import mandible_from_surface
from anatomy.model import JointGeometry
from diffusion_metabolism import nutrients
from diffusion_metabolism.export import write_series
from diffusion_metabolism.settings import NutrientSettings
from fem import contact
from fem.export import write_vtu
from fem.joint import Joint, build_joint, constant_load
from fem.results import ContactResult
from fem.settings import ContactSettings

BITES_N, CONSTANT_N = (10, 26, 52), (30, 60)  # the joint forces of a study's five loads


def generated_joint() -> JointGeometry:
    return joint_geometry(mandible_from_surface(generate_jaw(JawShape()).surface), "left")


def row(step: str, elements: int, cost: Cost, write: Callable[[Path], None]) -> tuple[str, ...]:
    folder = Path(mkdtemp(dir="."))
    writing = time_call(lambda: write(folder))[1]
    size_mb = sum(each.stat().st_size for each in folder.rglob("*.vtu")) / 1e6
    return step, f"{elements:,}", str(cost), f"{writing}, {size_mb:.1f} MB"


def time_contact(geometry: JointGeometry, mesh_size_mm: float) -> tuple[Joint, list[ContactResult], tuple[str, ...]]:
    settings = ContactSettings(mesh_size_mm=mesh_size_mm)
    loads = [constant_load(geometry.side, load_n, settings) for load_n in (*BITES_N, *CONSTANT_N)]

    def solve() -> tuple[Joint, list[ContactResult]]:
        joint = build_joint(geometry, settings)
        return joint, contact.solve_contact(joint, loads, settings)[: len(BITES_N)]

    (joint, bites), cost = time_call(solve)
    step, elements = f"Meshing and contact, `mesh_size_mm = {mesh_size_mm:g}`", len(joint.problem.tetrahedra)
    return joint, bites, row(step, elements, cost, lambda folder: write_vtu(joint, bites[-1], folder / "disc.vtu"))


def time_nutrients(joint: Joint, bites: list[ContactResult], halvings: int) -> tuple[str, ...]:
    settings = NutrientSettings(resolution={"halvings": halvings})
    result, cost = time_call(lambda: nutrients.solve_nutrients(joint.disc, [each.disc for each in bites], settings))
    step, ends = f"Nutrients, `halvings = {halvings}`", (result.unloaded, result.loads[-1].final)
    return row(step, len(result.mesh.cells), cost, lambda folder: write_series(result.mesh, ends, folder / "bite.pvd"))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mesh-size-mm", type=float, default=ContactSettings().mesh_size_mm)
    size_mm, geometry = parser.parse_args().mesh_size_mm, generated_joint()
    contact.warm_up()
    nutrients.warm_up()
    with threadpool_limits(1):
        joint, bites, default = time_contact(geometry, size_mm)
        rows = [default, time_contact(geometry, size_mm / 2)[-1]]
        rows += [time_nutrients(joint, bites, halvings) for halvings in (0, 1)]
    table(("Step", "Elements", "Time", "Writing its files"), rows)
