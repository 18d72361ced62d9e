"""Fields for ParaView, and the meshed problem for other solvers, so that anyone can check this one."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyvista as pv
from scipy.spatial.transform import Rotation

from anatomy.model import Floats, Indices
from fem.joint import Joint
from fem.problem import ContactProblem, owners
from fem.results import ContactResult
from fem.settings import SolverSettings
from fem.vtu import write_grid
from tmjlab.errors import InputError
from tmjlab.files import write_text

# Both formats have springs between two nodes. One this long keeps its direction, as the solver's springs do.
SPRING_LENGTH_MM = 1000.0
ABAQUS_FACE_WITHOUT_CORNER = (3, 4, 2, 1)
FEBIO_STEPS_A_LOAD = 10


def write_vtu(joint: Joint, result: ContactResult, path: Path) -> None:
    write_grid(contact_grid(joint, result), path)


def contact_grid(joint: Joint, result: ContactResult) -> pv.UnstructuredGrid:
    """The unloaded disc in the jaw frame, with its fields. Pressure and contact are at the points of its two faces."""
    disc, state = joint.disc, result.disc
    grid = pv.UnstructuredGrid({pv.CellType.TETRA: disc.tetrahedra}, disc.points_mm)
    grid.point_data["displacement_mm"] = state.displacement_mm
    corners = np.vstack([disc.lower_triangles, disc.upper_triangles]).ravel()
    faces_at_point = np.bincount(corners, minlength=grid.n_points).clip(1)
    for name, values in (
        ("pressure_mpa", np.r_[state.lower_pressure_mpa, state.upper_pressure_mpa]),
        ("contact_share", np.r_[state.lower_contact_share, state.upper_contact_share]),
    ):
        grid.point_data[name] = np.bincount(corners, np.repeat(values, 3), grid.n_points) / faces_at_point
    grid.cell_data["strain"] = state.strain.reshape(-1, 9)
    grid.cell_data["stress_mpa"] = state.stress_mpa.reshape(-1, 9)
    grid.cell_data["energy_density_mpa"] = state.energy_density_mpa
    grid.field_data["joint_force_n"] = result.joint_force_n * state.load_direction
    grid.field_data["joint_geometry"] = [result.joint_geometry]
    return grid


def write_inp(problem: ContactProblem, forces_n: Sequence[Floats], settings: SolverSettings, path: Path) -> None:
    """An Abaqus or CalculiX deck with a step for each force. The model is turned so that the forces lie along z."""
    problem, loads_n, ends = _prepare(problem, forces_n)
    write_text(path, "\n".join(_inp_lines(problem, loads_n, ends, settings)) + "\n")


def write_feb(problem: ContactProblem, forces_n: Sequence[Floats], settings: SolverSettings, path: Path) -> None:
    """An FEBio 4 model that reaches force n at time n, turned likewise. FEBio's solids are always neo-Hookean here."""
    problem, loads_n, ends = _prepare(problem, forces_n)
    write_text(path, "\n".join(_feb_lines(problem, loads_n, ends, settings)) + "\n")


def read_calculix(path: Path) -> tuple[list[float], list[float]]:
    """The condyle's travel (mm) and the disc's energy (mJ) after each step, from the `.dat` of an exported deck."""
    printed = path.read_text(encoding="utf-8")
    tables = re.findall(r"^ *(displacements|total internal energy).*\n\s*\n.* (\S+)$", printed, re.MULTILINE)
    travel_mm = [float(value) for heading, value in tables if heading == "displacements"]
    return travel_mm, [float(value) for heading, value in tables if heading != "displacements"]


def _prepare(problem: ContactProblem, forces_n: Sequence[Floats]) -> tuple[ContactProblem, Floats, Indices]:
    """Turn the load onto z, and add a node for the far end of each spring. Returns also the loads and those nodes."""
    loads_n = np.linalg.norm(np.reshape(forces_n, (-1, 3)), axis=1)
    if not len(loads_n) or not (loads_n > 0).all() or np.ptp(forces_n / loads_n[:, None], axis=0).max() > 1e-6:
        raise InputError("An exported model takes forces of one direction. Write a file for each direction.")
    turn = Rotation.align_vectors([0, 0, 1], forces_n[0])[0].as_matrix()
    springs = problem.springs
    far_mm = problem.points_mm[springs.nodes] + SPRING_LENGTH_MM * springs.directions
    ends = len(problem.points_mm) + np.arange(len(far_mm))
    turned = replace(
        problem,
        points_mm=np.vstack([problem.points_mm, far_mm]) @ turn.T,
        fixed=np.vstack([problem.fixed, np.repeat(~springs.on_condyle[:, None], 3, axis=1)]),
        condyle_nodes=np.r_[problem.condyle_nodes, ends[springs.on_condyle]],
    )
    return turned, loads_n, ends


def _joined(values: Iterable[object]) -> str:
    return ",".join(f"{value:.12g}" for value in values)


def _inp_lines(problem: ContactProblem, loads_n: Floats, ends: Indices, settings: SolverSettings) -> Iterator[str]:
    finite_strain = settings.material_law == "neo_hookean"
    yield "*HEADING\ntmjlab joint, in mm, N and MPa, turned so that the load is along z\n*NODE"
    yield from (_joined([node, *point]) for node, point in enumerate(problem.points_mm, 1))
    for part, material in enumerate(problem.materials):
        name = material.name.upper()
        yield f"*ELEMENT,TYPE=C3D4,ELSET={name}"
        yield from (_joined([cell + 1, *problem.tetrahedra[cell] + 1]) for cell in np.flatnonzero(problem.part == part))
        yield f"*MATERIAL,NAME={name}"
        if finite_strain:
            bulk_mpa = material.lame_mpa + 2 / 3 * material.shear_mpa
            yield f"*HYPERELASTIC,NEO HOOKE\n{_joined([material.shear_mpa / 2, 2 / bulk_mpa])}"
        else:
            yield f"*ELASTIC\n{_joined([material.young_mpa, material.poisson])}"
        yield f"*SOLID SECTION,ELSET={name},MATERIAL={name}"

    stiffnesses, kind_of = np.unique(problem.springs.stiffness_n_per_mm.astype(np.float32), return_inverse=True)
    for kind, stiffness in enumerate(stiffnesses):
        yield f"*ELEMENT,TYPE=SPRINGA,ELSET=ATTACHMENT{kind}"
        for spring in np.flatnonzero(kind_of == kind):
            yield _joined([len(problem.tetrahedra) + spring + 1, problem.springs.nodes[spring] + 1, ends[spring] + 1])
        yield f"*SPRING,ELSET=ATTACHMENT{kind}\n\n{stiffness:.7e}"

    yield "*SURFACE INTERACTION,NAME=FRICTIONLESS"
    yield f"*SURFACE BEHAVIOR,PRESSURE-OVERCLOSURE=LINEAR\n{settings.penalty_n_per_mm3:g}"
    for pair in problem.pairs:
        names = f"DISC_ON_{pair.name.upper()}", f"{pair.name.upper()}_ON_DISC"
        for name, triangles in zip(names, (pair.follower, pair.target), strict=True):
            yield f"*SURFACE,NAME={name}"
            for cell, corner in zip(*owners(problem.tetrahedra, triangles), strict=True):
                yield f"{cell + 1},S{ABAQUS_FACE_WITHOUT_CORNER[corner]}"
        yield f"*CONTACT PAIR,INTERACTION=FRICTIONLESS,TYPE=SURFACE TO SURFACE\n{','.join(names)}"

    fixed = problem.fixed.copy()
    fixed[problem.condyle_nodes, :2] |= settings.condyle_freedom == "along_load"
    leader, *followers = problem.condyle_nodes
    yield f"*NSET,NSET=CONDYLE\n{leader + 1}\n*EQUATION"
    for row, axis in np.argwhere(~fixed[followers]):
        yield f"2\n{followers[row] + 1},{axis + 1},1.,{leader + 1},{axis + 1},-1."
    yield "*BOUNDARY"
    yield from (f"{node},{axis},{axis}" for node, axis in np.argwhere(fixed) + 1)
    # CalculiX pairs the surfaces once an increment, so a step takes five.
    for load_n in loads_n:
        yield f"*STEP{',NLGEOM' * finite_strain}\n*STATIC\n0.2,1.,1e-5,0.2\n*CLOAD\n{leader + 1},3,{load_n:.12g}"
        yield "*NODE PRINT,NSET=CONDYLE,FREQUENCY=999\nU"
        yield f"*EL PRINT,ELSET={problem.materials[0].name.upper()},TOTALS=ONLY,FREQUENCY=999\nELSE\n*END STEP"


def _tags(**values: object) -> str:
    return "".join(f"<{name}>{value}</{name}>" for name, value in values.items())


def _feb_lines(problem: ContactProblem, loads_n: Floats, ends: Indices, settings: SolverSettings) -> Iterator[str]:
    step, condyle = 1 / FEBIO_STEPS_A_LOAD, len(problem.materials) + 1
    yield '<?xml version="1.0" encoding="UTF-8"?>\n<febio_spec version="4.0">\n<Module type="solid"/>'
    yield f"<Control>{_tags(analysis='STATIC', time_steps=FEBIO_STEPS_A_LOAD * len(loads_n), step_size=step)}"
    yield f'<time_stepper type="default">{_tags(max_retries=10, dtmin=step / 1000)}<dtmax lc="2">{step}</dtmax>'
    # With its default quasi-Newton updates, FEBio does not converge on a joint.
    yield f'</time_stepper><solver type="solid">{_tags(symmetric_stiffness="non-symmetric", max_refs=50)}'
    yield f'<qn_method type="BFGS">{_tags(max_ups=0)}</qn_method></solver></Control>\n<Material>'
    for number, material in enumerate(problem.materials, 1):
        moduli = _tags(E=material.young_mpa, v=material.poisson)
        yield f'<material id="{number}" name="{material.name}" type="neo-Hookean">{moduli}</material>'
    centre = _tags(center_of_mass=_joined(problem.points_mm[problem.condyle_nodes[0]]))
    yield f'<material id="{condyle}" name="condyle" type="rigid body">{centre}</material>\n</Material>'
    yield from _feb_mesh_lines(problem, ends)
    yield "<MeshDomains>"
    yield from (f'<SolidDomain name="{each.name}" mat="{each.name}"/>' for each in problem.materials)
    yield '</MeshDomains>\n<Boundary>\n<bc type="rigid" node_set="condyle"><rb>condyle</rb></bc>'
    for axis in "xyz":
        yield f'<bc type="zero displacement" node_set="fixed_{axis}">{_tags(**{f"{axis}_dof": 1})}</bc>'
    held = "uvw" + "xy" * (settings.condyle_freedom == "along_load")
    yield '</Boundary>\n<Rigid>\n<rigid_bc type="rigid_fixed">'
    yield f"{_tags(rb='condyle', **{f'R{axis}_dof': 1 for axis in held})}</rigid_bc>"
    yield f'<rigid_load type="rigid_force">{_tags(rb="condyle", dof="Rz")}<value lc="1">1</value></rigid_load>'
    yield "</Rigid>\n<Contact>"
    law = _tags(penalty=settings.penalty_n_per_mm3, auto_penalty=0, symmetric_stiffness=0, search_radius=2)
    for pair in problem.pairs:
        yield f'<contact type="sliding-elastic" surface_pair="{pair.name}">{law}</contact>'
    yield "</Contact>\n<Discrete>"
    for number, stiffness in enumerate(problem.springs.stiffness_n_per_mm, 1):
        yield f'<discrete_material id="{number}" name="attachment{number}" type="linear spring">'
        yield f"{_tags(E=stiffness)}</discrete_material>"
    yield from (f'<discrete dmat="{n}" discrete_set="attachment{n}"/>' for n in range(1, len(ends) + 1))
    yield "</Discrete>\n<LoadData>"
    # The second curve's points are the times at which FEBio must stop.
    for number, values in enumerate((np.r_[0, loads_n], np.full(len(loads_n) + 1, step)), 1):
        points = "".join(_tags(pt=_joined(each)) for each in enumerate(values))
        yield f'<load_controller id="{number}" type="loadcurve">{_tags(interpolate="LINEAR", points=points)}'
        yield "</load_controller>"
    yield '</LoadData>\n<Output>\n<plotfile type="febio">'
    yield from (f'<var type="{name}"/>' for name in ("displacement", "stress", "contact pressure"))
    yield f'</plotfile>\n<logfile><rigid_body_data data="z">{condyle}</rigid_body_data></logfile>'
    yield "</Output>\n</febio_spec>"


def _feb_mesh_lines(problem: ContactProblem, ends: Indices) -> Iterator[str]:
    yield '<Mesh>\n<Nodes name="all">'
    yield from (f'<node id="{node}">{_joined(point)}</node>' for node, point in enumerate(problem.points_mm, 1))
    yield "</Nodes>"
    order = np.argsort(problem.part, kind="stable")
    for part, material in enumerate(problem.materials):
        yield f'<Elements type="tet4" name="{material.name}">'
        for number in np.flatnonzero(problem.part[order] == part):
            yield f'<elem id="{number + 1}">{_joined(problem.tetrahedra[order[number]] + 1)}</elem>'
        yield "</Elements>"
    yield f'<NodeSet name="condyle">{_joined(problem.condyle_nodes + 1)}</NodeSet>'
    for axis, fixed in zip("xyz", problem.fixed.T, strict=True):
        yield f'<NodeSet name="fixed_{axis}">{_joined(np.flatnonzero(fixed) + 1)}</NodeSet>'
    for pair in problem.pairs:
        names = f"disc_on_{pair.name}", f"{pair.name}_on_disc"
        for name, triangles in zip(names, (pair.follower, pair.target), strict=True):
            yield f'<Surface name="{name}">'
            yield from (f'<tri3 id="{n}">{_joined(corners)}</tri3>' for n, corners in enumerate(triangles + 1, 1))
            yield "</Surface>"
        yield f'<SurfacePair name="{pair.name}">{_tags(primary=names[0], secondary=names[1])}</SurfacePair>'
    for spring, nodes in enumerate(np.c_[problem.springs.nodes, ends] + 1, 1):
        yield f'<DiscreteSet name="attachment{spring}">{_tags(delem=_joined(nodes))}</DiscreteSet>'
    yield "</Mesh>"
