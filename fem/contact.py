"""Contact and strain in the disc of one joint, under any number of loads."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from anatomy.meshes import point_areas
from anatomy.model import JointLoad, Surface
from fem.blocks import block, press
from fem.joint import Joint, without_unused_points
from fem.layers import volumes_mm3
from fem.problem import Material
from fem.rays import signed_distances_mm
from fem.results import ContactResult, DiscState
from fem.settings import ContactSettings, SolverSettings
from fem.solver import ContactSolver, Solution
from tmjlab.errors import InputError, OutOfRangeError, SolverError, TmjlabError

MAX_LOAD_ANGLE_DEG = 60.0  # from the closing direction
LOAD_RANGE_N = (0.01, 1000.0)
# Shares of the load that may miss the disc, and fall on the edge of a meshed surface.
MAX_BYPASS_SHARE, MAX_EDGE_SHARE = 0.05, 0.1
STRAIN_QUANTILE = 0.99  # of the disc's volume: unlike the largest strain, it settles as the mesh is refined


def solve_contact(joint: Joint, loads: Sequence[JointLoad], settings: ContactSettings) -> list[ContactResult]:
    """Results in the order of the loads. Raises SolverError or OutOfRangeError if any load has none."""
    for load in loads:
        _check_load(joint, load)
    results = {}
    for index, result in solve_each(joint, loads, settings):
        if isinstance(result, TmjlabError):
            raise result
        results[index] = result
    return [results[index] for index in range(len(loads))]


def solve_each(
    joint: Joint, loads: Sequence[JointLoad], settings: ContactSettings
) -> Iterator[tuple[int, ContactResult | TmjlabError]]:
    """Each load's index with its result, or with why it has none, from the lightest load up."""
    solver = None
    for index, load in sorted(enumerate(loads), key=lambda each: float(np.linalg.norm(each[1].force_n))):
        try:
            _check_load(joint, load)
            solver = solver or ContactSolver(joint.problem, settings)
            (solution,) = solver.solve([load.force_n])
            result = summarise(joint, solver, solution)
            check_range(joint, solution, result, settings)
        except SolverError as error:
            solver = None  # its state is no start for the next load
            yield index, SolverError(f"{joint.side.capitalize()} joint: {error}")
        except TmjlabError as error:
            yield index, error
        else:
            yield index, result


def check_range(joint: Joint, solution: Solution, result: ContactResult, settings: ContactSettings) -> None:
    """Refuse a converged solution that is strained too far, or that no longer has the disc between the bones."""
    where = f"At {result.joint_force_n:.3g} N in the {joint.side} joint"
    if result.compressive_strain > settings.max_strain:
        raise OutOfRangeError(
            f"{where}, 1% of the disc is compressed by {result.compressive_strain:.0%} or more, and the model holds "
            f"to {settings.max_strain:.0%}. Use a smaller load."
        )
    if _bypassing_force_n(joint, solution, settings) > MAX_BYPASS_SHARE * result.joint_force_n:
        raise OutOfRangeError(
            f"{where}, the condyle reaches the fossa past the disc, and contact of the two cartilages is not "
            "modelled. Check the disc's position and extent."
        )
    for pair, state in zip(joint.problem.pairs, solution.pairs, strict=True):
        if state.edge_share > MAX_EDGE_SHARE:
            raise OutOfRangeError(
                f"{where}, the disc presses on the very edge of the {pair.name}'s modelled surface. "
                "Check the direction of the load, and the extent of the segmentations."
            )


def _bypassing_force_n(joint: Joint, solution: Solution, settings: ContactSettings) -> float:
    """Roughly what the two cartilages would press on each other, where they overlap beside the disc."""
    moved_mm = joint.problem.points_mm + solution.displacement_mm
    condyle, fossa = (without_unused_points(Surface(moved_mm, pair.target)) for pair in joint.problem.pairs)
    disc = Surface(moved_mm, joint.disc.lower_triangles)
    to_disc_mm, to_fossa_mm = (
        signed_distances_mm(condyle.points_mm, joint.closing_direction, to) for to in (disc, fossa)
    )
    overlap_mm = np.where(np.isnan(to_disc_mm) & (to_fossa_mm < 0), -to_fossa_mm, 0)
    return float(point_areas(condyle) @ overlap_mm) * settings.cartilage_young_mpa / settings.cartilage_thickness_mm


def warm_up(settings: SolverSettings | None = None) -> None:
    """Compile the forms and kernels. Call it before starting workers, which would race to fill the same caches."""
    tissue = Material("tissue", 1, 0.3)
    problem = press(block(4, np.array([0.0, 1])), block(4, np.array([-1.0, 0])), (tissue, tissue), confined=True)
    law = (settings or SolverSettings()).material_law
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
    result = ContactResult(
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
        peak_compressive_strain=float(compression.max()),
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
            strain=strain.astype(np.float32),
            stress_mpa=stress.astype(np.float32),
            energy_density_mpa=energy,
            lower_pressure_mpa=lower.face_pressure_mpa,
            upper_pressure_mpa=upper.face_pressure_mpa,
            lower_contact_share=lower.contact_share,
            upper_contact_share=upper.contact_share,
        ),
    )
    if result.crushed:
        return replace(result, peak_energy_density_mpa=np.nan, peak_pressure_mpa=np.nan, fossa_peak_pressure_mpa=np.nan)
    return result
