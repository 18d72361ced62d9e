"""Contact and strain in the disc of one joint, under any number of loads."""

from collections.abc import Sequence

import numpy as np

from anatomy.model import JointLoad
from fem.blocks import block, press
from fem.joint import Joint
from fem.layers import volumes_mm3
from fem.problem import Material
from fem.results import ContactResult, DiscState
from fem.settings import ContactSettings, SolverSettings
from fem.solver import ContactSolver, Solution
from tmjlab.errors import InputError, OutOfRangeError

MAX_LOAD_ANGLE_DEG = 60.0  # from the closing direction
LOAD_RANGE_N = (0.01, 1000.0)
STRAIN_QUANTILE = 0.99  # of the disc's volume: unlike the largest strain, it settles as the mesh is refined


def solve_contact(joint: Joint, loads: Sequence[JointLoad], settings: ContactSettings) -> list[ContactResult]:
    """Results in the order of the loads. Raises SolverError or OutOfRangeError if any load has none."""
    for load in loads:
        _check_load(joint, load)
    solver = ContactSolver(joint.problem, settings)
    results = [summarise(joint, solver, each) for each in solver.solve([load.force_n for load in loads])]
    for result in results:
        if result.compressive_strain > settings.max_strain:
            raise OutOfRangeError(
                f"At {result.joint_force_n:.3g} N, 1% of the {joint.side} disc is compressed by "
                f"{result.compressive_strain:.0%} or more, and the model holds to {settings.max_strain:.0%}. "
                "Use a smaller load."
            )
    return results


def warm_up(settings: ContactSettings | None = None) -> None:
    """Compile the forms and kernels. Call it before starting workers, which would race to fill the same caches."""
    tissue = Material("tissue", 1, 0.3)
    problem = press(block(4, np.arange(2)), block(4, np.arange(-1, 1)), (tissue, tissue), confined=True)
    law = (settings or ContactSettings()).material_law
    ContactSolver(problem, SolverSettings(material_law=law)).solve([np.array([0, 0, 0.01])])


def _check_load(joint: Joint, load: JointLoad) -> None:
    if load.side != joint.side:
        raise InputError(f"A load on the {load.side} joint was given for the {joint.side} joint.")
    size_n = float(np.linalg.norm(load.force_n))
    if not LOAD_RANGE_N[0] <= size_n <= LOAD_RANGE_N[1]:
        raise OutOfRangeError(
            f"The {joint.side} joint force is {size_n:.3g} N, and contact is solved from "
            f"{LOAD_RANGE_N[0]:g} to {LOAD_RANGE_N[1]:g} N."
        )
    angle_deg = np.degrees(np.arccos(np.clip(load.force_n @ joint.closing_direction / size_n, -1, 1)))
    if angle_deg > MAX_LOAD_ANGLE_DEG:
        raise OutOfRangeError(
            f"The {joint.side} joint force points {angle_deg:.0f}° away from the disc, so ligaments would carry it, "
            f"and they are not modelled. Contact is solved within {MAX_LOAD_ANGLE_DEG:g}°."
        )


def summarise(joint: Joint, solver: ContactSolver, solution: Solution) -> ContactResult:
    disc, springs = joint.disc, joint.problem.springs
    load_n = float(np.linalg.norm(solution.force_n))
    direction = solution.force_n / load_n
    strain, stress, energy = solver.elasticity.fields(solution.displacement_mm, np.arange(len(disc.tetrahedra)))
    volumes = volumes_mm3(disc.points_mm, disc.tetrahedra)
    compression = -np.linalg.eigvalsh(strain)[:, 0]
    lower, upper = solution.pairs
    # Forces of the springs on their anchors.
    pulls_n = solution.spring_tension_n[:, None] * springs.directions
    on_condyle_n, on_skull_n = pulls_n[springs.on_condyle].sum(axis=0), pulls_n[~springs.on_condyle].sum(axis=0)
    transmitted_n = lower.force_n - on_condyle_n
    return ContactResult(
        side=joint.side,
        joint_geometry=joint.joint_geometry,
        joint_force_n=load_n,
        contact_area_mm2=lower.area_mm2,
        fossa_contact_area_mm2=upper.area_mm2,
        mean_energy_density_mpa=float(energy @ volumes / volumes.sum()),
        peak_energy_density_mpa=float(energy.max()),
        peak_pressure_mpa=lower.peak_pressure_mpa,
        fossa_peak_pressure_mpa=upper.peak_pressure_mpa,
        compressive_strain=float(np.quantile(compression, STRAIN_QUANTILE, weights=volumes, method="inverted_cdf")),
        penetration_mm=max(lower.penetration_mm, upper.penetration_mm),
        travel_mm=float(solution.condyle_shift_mm @ direction),
        condyle_contact_force_n=float(lower.force_n @ direction),
        condyle_attachment_force_n=float(-on_condyle_n @ direction),
        fossa_contact_force_n=float(-upper.force_n @ direction),
        fossa_attachment_force_n=float(on_skull_n @ direction),
        attachment_force_n=float(np.linalg.norm(on_condyle_n) + np.linalg.norm(on_skull_n)),
        guide_force_n=float(np.linalg.norm(transmitted_n - (transmitted_n @ direction) * direction)),
        steps=solution.steps,
        disc=DiscState(
            load_direction=direction,
            displacement_mm=solution.displacement_mm[: len(disc.points_mm)].copy(),
            strain=strain,
            stress_mpa=stress,
            energy_density_mpa=energy,
            lower_pressure_mpa=lower.face_pressure_mpa,
            upper_pressure_mpa=upper.face_pressure_mpa,
            lower_contact_share=lower.contact_share,
            upper_contact_share=upper.contact_share,
        ),
    )
