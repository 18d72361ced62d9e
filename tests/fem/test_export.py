import shutil
import subprocess
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pytest
import pyvista as pv
from scipy.spatial.transform import Rotation

from fem.blocks import block, press
from fem.contact import solve_contact
from fem.export import read_calculix, write_feb, write_inp, write_vtu
from fem.joint import constant_load
from fem.layers import volumes_mm3
from fem.problem import Material, Springs
from fem.settings import SolverSettings
from fem.solver import ContactSolver
from tmjlab.errors import InputError


def test_paraview_fields_match_the_result(joint, coarse, tmp_path):
    (result,) = solve_contact(joint, [constant_load("left", 30, coarse)], coarse)
    write_vtu(joint, result, tmp_path / "disc.vtu")
    grid = pv.read(tmp_path / "disc.vtu").compute_cell_sizes()
    mean_mpa = np.average(grid["energy_density_mpa"], weights=grid["Volume"])
    assert mean_mpa == pytest.approx(result.mean_energy_density_mpa)
    assert grid["pressure_mpa"].max() == pytest.approx(result.peak_pressure_mpa, rel=0.25)
    assert grid.field_data["joint_geometry"][0] == "generic"


@pytest.mark.skipif(not shutil.which("ccx"), reason="CalculiX is not installed")
def test_calculix_runs_the_deck_and_agrees(tmp_path):
    # A shallow dome, since solvers treat the facets of a coarse joint differently. A benchmark compares whole joints.
    upper, (dome, triangles) = block(10, [0, 1, 2], lambda s: 8 * s - 4), block(8, [-1, 0], lambda s: 10 * s - 5)
    dome[..., 2] -= (dome[..., :2] ** 2).sum(axis=-1) / 200
    flat = press(upper, (dome, triangles), (Material("disc", 5.4, 0.4), Material("bed", 2.7, 0.3)), confined=False)
    turn = Rotation.from_rotvec([0.2, 0.4, 0]).as_matrix()
    springs = Springs(np.array([0, 10]), turn.T[[2, 2]], np.array([20.0, 10.0]), np.array([True, False]))
    problem = replace(flat, points_mm=flat.points_mm @ turn.T, fixed=flat.fixed[:, [2, 2, 2]], springs=springs)
    forces_n, settings = np.outer([5, 15], turn[:, 2]), SolverSettings()

    write_inp(problem, forces_n, settings, tmp_path / "joint.inp")
    subprocess.run(["ccx", "joint"], cwd=tmp_path, check=True, capture_output=True)
    travel_mm, energy_mj = read_calculix(tmp_path / "joint.dat")
    solver, disc = ContactSolver(problem, settings), np.flatnonzero(problem.part == 0)
    solutions, volumes = solver.solve(forces_n), volumes_mm3(problem.points_mm, problem.tetrahedra[disc])
    assert [each.condyle_shift_mm @ turn[:, 2] for each in solutions] == pytest.approx(travel_mm, rel=0.02)
    energies = [solver.elasticity.fields(each.displacement_mm, disc)[2] @ volumes for each in solutions]
    assert energies == pytest.approx(energy_mj, rel=0.03)


def test_the_febio_model_holds_the_joint_turned_onto_its_load(joint, coarse, tmp_path):
    force_n, problem = constant_load("left", 30, coarse).force_n, joint.problem
    write_feb(problem, [force_n, 2 * force_n], coarse, tmp_path / "joint.feb")
    root = ElementTree.parse(tmp_path / "joint.feb").getroot()

    def rows(path):
        return np.array([each.text.split(",") for each in root.findall(path)], dtype=float)

    points, cells = rows("Mesh/Nodes/node"), rows("Mesh/Elements/elem").astype(int) - 1
    assert points[: len(problem.points_mm), 2] == pytest.approx(problem.points_mm @ force_n / 30)
    volumes = np.sort(volumes_mm3(problem.points_mm, problem.tetrahedra))
    assert np.sort(volumes_mm3(points, cells)) == pytest.approx(volumes)
    assert rows("LoadData/load_controller[@id='1']/points/pt").ravel() == pytest.approx([0, 0, 1, 30, 2, 60])
    assert len(rows("Mesh/DiscreteSet/delem")) == len(problem.springs.nodes)
    for attribute, defined in (
        ("node_set", "Mesh/NodeSet"),
        ("surface_pair", "Mesh/SurfacePair"),
        ("discrete_set", "Mesh/DiscreteSet"),
        ("mat", "Material/material"),
    ):
        used = {each.get(attribute) for each in root.findall(f".//*[@{attribute}]")}
        assert set() < used <= {each.get("name") for each in root.findall(defined)}


@pytest.mark.parametrize("write", [write_inp, write_feb])
@pytest.mark.parametrize("forces_n", [[], [[0, 0, 0]], [[0, 0, 10], [5, 0, 10]]])
def test_forces_of_several_directions_or_none_are_refused(joint, coarse, tmp_path, write, forces_n):
    with pytest.raises(InputError, match="one direction"):
        write(joint.problem, np.array(forces_n, dtype=float), coarse, tmp_path / "joint")
    assert not list(tmp_path.iterdir())
