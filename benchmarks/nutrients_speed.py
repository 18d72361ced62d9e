"""Time disc nutrition on one core against a plain dolfinx solution of the same problem on the same mesh.

The plain solution makes one mixed Newton solve with LU for each 60 s step, and takes minutes for each load. So by
default it is stopped after 20 times tmjlab's whole time. With --loads N both solve the N strongest bites to the end,
and their errors are compared too.
"""

import argparse
import time
from collections.abc import Callable
from pathlib import Path

import basix.ufl
import numpy as np
import sympy
import ufl
from dolfinx import fem
from dolfinx.fem.petsc import NonlinearProblem
from nutrients_discs import loaded_disc
from threadpoolctl import threadpool_limits

from diffusion_metabolism.assembly import CELL_TYPES, corner_measure
from diffusion_metabolism.kinetics import CONCENTRATIONS, DEFAULT_KINETICS
from diffusion_metabolism.loading import relative_diffusivity
from diffusion_metabolism.nutrients import DiscModel, solve_nutrients, warm_up
from diffusion_metabolism.settings import SOLUTES, SPECIES, NutrientSettings, Resolution
from fem.results import DiscState

STEP_S = 60.0
PATIENCE = 20
# Newton from the surface values would overshoot past the pole of the uptake law, so uptake is turned up in stages.
UPTAKE_RAMP = (0.1, 0.3, 0.6, 1.0)
OPTIONS = {
    "ksp_type": "preonly",
    "pc_type": "lu",
    "pc_factor_mat_solver_type": "mumps",
    "snes_linesearch_type": "none",
    "snes_rtol": 1e-4,
    "snes_error_if_not_converged": True,
    "ksp_error_if_not_converged": True,
}


class Plain:
    """The three solutes as one nonlinear system under one load, with its form made from the SymPy rate laws."""

    def __init__(self, model: DiscModel, state: DiscState | None) -> None:
        elements, settings, loading = model.elements, model.settings, model.loading(state)
        mesh = elements.space.mesh
        space = fem.functionspace(mesh, basix.ufl.mixed_element([elements.space.ufl_element()] * len(SOLUTES)))
        self.now, self.before, exchange = (fem.Function(space) for _ in range(3))
        self.per_s, self.uptake = fem.Constant(mesh, 1 / STEP_S), fem.Constant(mesh, 1.0)
        self.dofs = np.empty((len(SOLUTES), len(elements.mesh.points_mm)), dtype=np.int32)
        sources, transports = DEFAULT_KINETICS.sources(settings), model.transports(loading)
        dx = corner_measure(CELL_TYPES[elements.mesh.cells.shape[1]])
        residual, held = 0, []
        for index, (solute, test) in enumerate(zip(SOLUTES, ufl.TestFunctions(space), strict=True)):
            dofs, own, surface = self.dofs[index], self.now[index], settings.surface_mmol_l(solute)
            dofs[elements.mesh.cells[elements.cell_order]] = space.sub(index).dofmap.list
            diffusivity = fem.Function(fem.functionspace(mesh, ("DG", 0)))
            relative = relative_diffusivity(elements, loading, settings.strain_factor(solute))
            diffusivity.x.array[:] = settings.diffusivity_mm2_s(solute) * relative[elements.cell_order]
            exchange.x.array[dofs] = transports[solute].exchange_mm3_s / elements.point_volumes_mm3
            source = sympy.lambdify(list(CONCENTRATIONS.values()), sources[solute])(*ufl.split(self.now))
            local = self.per_s * (own - self.before[index]) + exchange[index] * (own - surface) - self.uptake * source
            residual += (local * test + diffusivity * ufl.dot(ufl.grad(own), ufl.grad(test))) * dx
            held.append(fem.dirichletbc(surface, np.sort(dofs[loading.held]), space.sub(index)))
            self.now.x.array[dofs] = surface
        self.problem = NonlinearProblem(
            residual, self.now, bcs=held, petsc_options=OPTIONS, petsc_options_prefix="plain_"
        )


def plain_changes_pct(model: DiscModel, rest: Plain, loaded: list[Plain], limit_s: float) -> np.ndarray:
    deadline = time.process_time() + limit_s

    def masses(plain: Plain) -> np.ndarray:
        fields = dict(zip(SOLUTES, plain.now.x.array[plain.dofs], strict=True))
        atp = model.rates["atp"](fields, model.elements.mesh.points_mm, 0.0)[0]
        return np.array([*fields.values(), atp]) @ model.elements.point_volumes_mm3

    rest.per_s.value = 0
    for rest.uptake.value in UPTAKE_RAMP:
        rest.problem.solve()
    for load, plain in enumerate(loaded):
        plain.now.x.array[plain.dofs] = rest.now.x.array[rest.dofs]
        for step in range(round(model.settings.schedule[0].clench_s / STEP_S)):
            if time.process_time() > deadline:
                raise TimeoutError(f"after {limit_s:.0f} s, at step {step + 1} of load {load + 1}")
            plain.before.x.array[:] = plain.now.x.array
            plain.problem.solve()
    return np.array([100 * (masses(plain) / masses(rest) - 1) for plain in loaded])


def timed[T](work: Callable[[], T]) -> tuple[T, float]:
    start = time.process_time()
    return work(), time.process_time() - start


def main(joint: str, loads: int | None, cache: Path | None) -> None:
    disc, states = loaded_disc(joint, cache)
    warm_up()
    result, seconds = timed(lambda: solve_nutrients(disc, states))
    print(f"{joint}, {len(result.mesh.points_mm)} points: steady state and three loads in {seconds:.2f} s of CPU")
    states = states[-loads:] if loads else states
    model = DiscModel(disc, states, NutrientSettings())
    rest, *loaded = (Plain(model, state) for state in (None, *states))
    try:
        limit_s = np.inf if loads else PATIENCE * seconds
        plain, plain_seconds = timed(lambda: plain_changes_pct(model, rest, loaded, limit_s))
    except TimeoutError as stop:
        print(f"The plain solution was stopped {stop}: tmjlab is more than {PATIENCE} times faster")
        return

    def changes_pct(resolution: Resolution) -> np.ndarray:
        solved = solve_nutrients(disc, states, NutrientSettings(resolution=resolution))
        return np.array([[load.change_pct[species] for species in SPECIES] for load in solved.loads])

    reference = changes_pct(Resolution(first_step_s=1, longest_step_s=20, tolerance=1e-9))
    ours, our_seconds = timed(lambda: changes_pct(Resolution()))
    print(f"Steady state and {len(states)} load(s). Only tmjlab's time includes refining the mesh and setting up.")
    for name, changes, seconds in (("tmjlab", ours, our_seconds), ("plain", plain, plain_seconds)):
        error = np.abs(changes / reference - 1).max()
        print(f"{name:7}{seconds:8.2f} s; changes {changes[-1].round(3)} %; at most {error:.2%} from 20 s steps")
    print(f"tmjlab is {plain_seconds / our_seconds:.0f} times faster")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--joint", default="oncologist-0522c0251-right")
    parser.add_argument("--loads", type=int, choices=(1, 2, 3), help="solve this many to the end both ways")
    parser.add_argument("--cache", type=Path, help="keep contact solutions here")
    with threadpool_limits(1):
        main(**vars(parser.parse_args()))
