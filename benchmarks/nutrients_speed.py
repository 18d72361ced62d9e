"""Time disc nutrition against a plain dolfinx solution of the same problem on the same mesh, on one thread."""

import argparse

import numpy as np
import sympy
from joint_speed import generated_joint
from threadpoolctl import threadpool_limits
from timing import table, time_call

from diffusion_metabolism.assembly import CELL_TYPES, corner_measure
from diffusion_metabolism.kinetics import CONCENTRATIONS, DEFAULT_KINETICS
from diffusion_metabolism.loading import relative_diffusivity
from diffusion_metabolism.nutrients import DiscModel, solve_nutrients, warm_up
from diffusion_metabolism.settings import SOLUTES, SPECIES, NutrientSettings
from fem.contact import solve_contact
from fem.engines import importing_engines
from fem.joint import build_joint, constant_load
from fem.results import DiscState
from fem.settings import ContactSettings

with importing_engines():
    import basix.ufl
    import ufl
    from dolfinx import fem
    from dolfinx.fem.petsc import NonlinearProblem

STEP_S = 60.0
MAX_ERROR = 0.01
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


def plain_changes_pct(model: DiscModel, rest: Plain, loaded: Plain) -> np.ndarray:
    def masses(plain: Plain) -> np.ndarray:
        fields = dict(zip(SOLUTES, plain.now.x.array[plain.dofs], strict=True))
        atp = model.rates["atp"](fields, model.elements.mesh.points_mm, 0.0)[0]
        return np.array([*fields.values(), atp]) @ model.elements.point_volumes_mm3

    rest.per_s.value = 0
    for rest.uptake.value in UPTAKE_RAMP:
        rest.problem.solve()
    loaded.now.x.array[loaded.dofs] = rest.now.x.array[rest.dofs]
    for _ in range(round(model.settings.schedule[0].clench_s / STEP_S)):
        loaded.before.x.array[:] = loaded.now.x.array
        loaded.problem.solve()
    return 100 * (masses(loaded) / masses(rest) - 1)


def main(mesh_size_mm: float, layers: int) -> bool:
    contact = ContactSettings(mesh_size_mm=mesh_size_mm)
    joint = build_joint(generated_joint(), contact)
    (pressed,) = solve_contact(joint, [constant_load(joint.side, 60, contact)], contact)
    mesh = {"layers": layers, "edge_mm": 2.5 * mesh_size_mm, "patch_edge_mm": 2.5 * mesh_size_mm}

    def changes_pct(**steps: float) -> np.ndarray:
        (load,) = solve_nutrients(joint.disc, [pressed.disc], NutrientSettings(resolution=mesh | steps)).loads
        return np.array([load.change_pct[species] for species in SPECIES])

    warm_up()
    reference = changes_pct(first_step_s=1, longest_step_s=20, tolerance=1e-9)
    model = DiscModel(joint.disc, [pressed.disc], NutrientSettings(resolution=mesh))
    rest, loaded = Plain(model, None), Plain(model, pressed.disc)
    ours, our_cost = time_call(changes_pct)
    plain, plain_cost = time_call(lambda: plain_changes_pct(model, rest, loaded))
    our_error, plain_error = np.abs(np.array([ours, plain]) / reference - 1).max(axis=1)
    table(
        (f"On {len(model.fine.mesh.points_mm):,} points", "CPU time", "Largest error in a percentage change"),
        [
            ("tmjlab", f"{our_cost.core_s:.2f} s", f"{our_error:.2%} of its value"),
            ("Plain dolfinx", f"{plain_cost.core_s:.0f} s", f"{plain_error:.2%}"),
        ],
    )
    print(f"tmjlab is {plain_cost.core_s / our_cost.core_s:.0f} times as fast.")
    return bool(our_error <= plain_error < MAX_ERROR)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mesh-size-mm", type=float, default=0.6, help="of the contact mesh")
    parser.add_argument("--layers", type=int, default=8)
    with threadpool_limits(1):
        raise SystemExit(not main(**vars(parser.parse_args())))
