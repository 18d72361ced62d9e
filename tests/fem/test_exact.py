"""The solver against closed forms."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.optimize import brentq

from fem.blocks import block, hertz_errors, press
from fem.problem import Material
from fem.settings import SolverSettings
from fem.solver import ContactSolver
from tmjlab.errors import SolverError

DISC = Material("disc", 5.4, 0.4)
CARTILAGE = Material("cartilage", 2.7, 0.4)
SIDE_MM, HEIGHT_MM, PRESSURE_MPA = 4.0, 2.0, 0.1


def squeeze(*, lower=DISC, confined, cells=(4, 4), skew=1.0, pressure_mpa=PRESSURE_MPA, **settings):
    """Press two blocks together, and return the solution and the upper block's strain, stress and energy."""
    heights = np.linspace(0, HEIGHT_MM, 3)
    upper = block(cells[0], heights, lambda share: SIDE_MM * share)
    below = block(cells[1], heights - HEIGHT_MM, lambda share: SIDE_MM * share**skew)
    problem = press(upper, below, (DISC, lower), confined=confined)
    solver = ContactSolver(problem, SolverSettings(tolerance=1e-5, **settings))
    (solution,) = solver.solve([np.array([0, 0, pressure_mpa * SIDE_MM**2])])
    return solution, *solver.elasticity.fields(solution.displacement_mm, np.flatnonzero(problem.part == 0))


def confined_modulus(material):
    return material.young_mpa * (1 - material.poisson) / ((1 + material.poisson) * (1 - 2 * material.poisson))


def test_uniaxial_compression():
    # On an almost rigid, frictionless platen.
    platen = Material("platen", 5.4e4, 0.0)
    _, strain, stress, energy = squeeze(lower=platen, confined=False, pressure_mpa=0.001)
    axial = -0.001 / 5.4
    assert np.abs(strain - np.diag([-0.4, -0.4, 1]) * axial).max() < 2e-3 * -axial
    assert np.abs(stress - np.diag([0, 0, -0.001])).max() < 2e-6
    assert energy == pytest.approx(0.001**2 / (2 * 5.4), rel=3e-3)


@pytest.mark.parametrize("gap_at", ["nodes", "points"])
def test_confined_compression(gap_at):
    solution, _, stress, energy = squeeze(lower=CARTILAGE, confined=True, gap_at=gap_at)
    compliance = HEIGHT_MM / confined_modulus(DISC) + HEIGHT_MM / confined_modulus(CARTILAGE) + 1 / 200
    assert solution.condyle_shift_mm[2] == pytest.approx(PRESSURE_MPA * compliance, rel=1e-4)
    assert np.abs(stress + PRESSURE_MPA * np.diag([2 / 3, 2 / 3, 1])).max() < 1e-4
    assert energy == pytest.approx(PRESSURE_MPA**2 / (2 * confined_modulus(DISC)), rel=1e-3)
    assert solution.pairs[0].penetration_mm == pytest.approx(PRESSURE_MPA / 200, rel=1e-2)
    assert solution.pairs[0].area_mm2 == pytest.approx(SIDE_MM**2)


def test_neo_hookean_confined_compression():
    pressure_mpa = 4.0
    _, strain, stress, _ = squeeze(confined=True, pressure_mpa=pressure_mpa, material_law="neo_hookean")
    # With F = diag(1, 1, s), the stress along z is μ (s − 1/s) + λ ln(s) / s.
    stretch = brentq(lambda s: DISC.shear_mpa * (s - 1 / s) + DISC.lame_mpa * np.log(s) / s + pressure_mpa, 0.1, 1)
    assert stretch < 0.8
    assert strain[:, 2, 2] == pytest.approx(stretch - 1, rel=1e-3)
    assert stress[:, 2, 2] == pytest.approx(-pressure_mpa, rel=1e-3)
    assert stress[:, 0, 0] == pytest.approx(DISC.lame_mpa * np.log(stretch) / stretch, rel=1e-3)


def test_uniform_pressure_passes_between_meshes_that_do_not_match():
    errors = []
    for divisions in (1, 6):
        solution, _, stress, _ = squeeze(
            lower=CARTILAGE, confined=True, cells=(10, 6), skew=1.2, quadrature_divisions=divisions
        )
        assert solution.pairs[0].area_mm2 == pytest.approx(SIDE_MM**2)
        fields = np.r_[-stress[:, 2, 2], solution.pairs[0].face_pressure_mpa]
        errors.append(np.abs(fields / PRESSURE_MPA - 1).max())
    # The only error is that of integrating the other mesh's shape functions, so more points remove it.
    assert errors[0] < 0.03
    assert errors[1] < 0.001


def test_hertz_contact_improves_with_the_mesh():
    errors = hertz_errors(10), hertz_errors(18)
    assert (errors[1] < 0.05).all()
    assert (errors[1] < errors[0]).all()


def test_an_unconverged_solve_is_a_failure():
    with pytest.raises(SolverError, match="did not converge"):
        squeeze(confined=True, max_steps=2)


def test_a_pull_has_no_solution():
    with pytest.raises(SolverError, match="did not converge"):
        squeeze(confined=True, pressure_mpa=-0.1, max_steps=100)


def test_a_loose_part_is_a_failure():
    problem = press(block(4, np.arange(2)), block(4, np.arange(-1, 1)), (DISC, DISC), confined=True)
    with pytest.raises(SolverError):
        ContactSolver(replace(problem, fixed=problem.fixed & False), SolverSettings(max_steps=100)).solve(
            [np.array([0, 0, 1.0])]
        )
