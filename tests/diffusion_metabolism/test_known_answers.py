"""The solver against closed forms, a two-point boundary value solver's table, and manufactured solutions."""

from dataclasses import replace

import numpy as np
import pytest
import sympy

from diffusion_metabolism.kinetics import (
    CONCENTRATIONS,
    DEFAULT_KINETICS,
    GLUCOSE,
    LACTATE,
    OXYGEN,
    TIME,
    Kinetics,
    X,
    Y,
    Z,
    stoichiometric_kinetics,
)
from diffusion_metabolism.nutrients import DiscModel, Phase, solve_nutrients, solve_schedules
from diffusion_metabolism.phantoms import block, pressed
from diffusion_metabolism.settings import SOLUTES, SPECIES, NutrientSettings, Resolution
from diffusion_metabolism.stepping import Solution

UNSPLIT = {"edge_mm": 99, "patch_edge_mm": 99}


def slab_settings(layers=48, **changed):
    return NutrientSettings(open_rim=False, resolution=UNSPLIT | {"layers": layers}, **changed)


def everywhere(points):
    return points[..., 0] > -1


def nowhere(points):
    return points[..., 0] < -1


# Centre oxygen, glucose and lactate (mM); their means; mean ATP (mM/h). From scipy's solve_bvp and finite volumes.
@pytest.mark.parametrize(
    ("thickness_mm", "touches", "duration_s", "centre", "mean"),
    [
        (3, None, None, (9.30e-4, 0.641, 4.989), (0.01453, 1.677, 3.728, 5.755)),
        (1, None, None, (0.0362, 3.421, 1.605), (0.04406, 3.613, 1.371, 9.624)),
        (3, nowhere, 150_000, (3.93e-4, 0.165, 5.569), (0.01262, 1.195, 4.315, 4.632)),
        (3, everywhere, 7200, (1.95e-4, 0.099, 6.384), (0.00631, 0.617, 5.732, 2.420)),
    ],
    ids=["3 mm", "1 mm", "strained", "strained and sealed for two hours"],
)
@pytest.mark.parametrize(("layers", "centre_gap", "mean_gap"), [(48, 0.01, 0.01), (Resolution().layers, 0.05, 0.025)])
def test_slab_table(thickness_mm, touches, duration_s, centre, mean, layers, centre_gap, mean_gap):
    disc = block((1, 1, thickness_mm), (1, 1, 2))
    schedules = [[Phase(duration_s, pressed(disc, touches, strain=0.2, stress_mpa=1))]] if touches else []
    result = solve_schedules(disc, schedules, slab_settings(layers))
    found = result.loads[0].final if touches else result.unloaded
    middle = np.abs(result.mesh.points_mm[:, 2] - thickness_mm / 2).argmin()
    assert found.fields["oxygen"][middle] == pytest.approx(centre[0], abs=0.01 * 0.060)
    assert [found.fields[name][middle] for name in SOLUTES[1:]] == pytest.approx(centre[1:], rel=centre_gap)
    assert [found.mean[name] for name in SPECIES] == pytest.approx(mean, rel=mean_gap)


def first_order(decay_length_mm):
    return stoichiometric_kinetics(oxygen_uptake=1.4e-3 / decay_length_mm**2 * OXYGEN, glucose_uptake=0)


@pytest.mark.parametrize("layered", [True, False])
def test_first_order_uptake_gives_the_cosh_profile_and_its_critical_share(layered):
    disc = block((0.2, 0.2, 3), (2, 2, 60), layered=layered)
    result = solve_nutrients(disc, [], slab_settings(), kinetics=first_order(0.5))
    exact = 0.060 * np.cosh((result.mesh.points_mm[:, 2] - 1.5) / 0.5) / np.cosh(3)
    assert result.unloaded.fields["oxygen"] == pytest.approx(exact, rel=0.005)
    assert result.unloaded.min_oxygen_mmol_l == pytest.approx(0.060 / np.cosh(3), rel=0.005)
    assert result.unloaded.critical_oxygen_share == pytest.approx(np.arccosh(np.cosh(3) / 6) / 3, rel=0.01)
    assert result.unloaded.critical_glucose_share == 0


@pytest.mark.parametrize("decay_length_mm", [0.45, 0.9])
def test_the_edge_of_a_sealed_patch_lies_where_wiener_and_hopf_put_it(decay_length_mm):
    """Beside a sealed half-plane, the open half takes in as much again as half a decay length of open surface."""
    disc = block((12, 0.6, 8 * decay_length_mm), (20, 1, 2))
    edges_mm = np.array([6.0, 6.15, 6.3, 6.45])
    schedules = [[Phase(2e4, pressed(disc, lambda p, edge=edge: p[..., 0] < edge))] for edge in (*edges_mm, 99)]
    steps = {"first_step_s": 500, "longest_step_s": 5000, "layers": round(40 * decay_length_mm)}
    settings = NutrientSettings(open_rim=False, resolution=steps)
    *halves, whole = solve_schedules(disc, schedules, settings, kinetics=first_order(decay_length_mm)).loads
    sealed_mm = [12 * each.change_pct["oxygen"] / whole.change_pct["oxygen"] for each in halves]
    assert sealed_mm == pytest.approx(edges_mm - decay_length_mm / 2, abs=0.03)


def test_a_permeable_patch_passes_what_a_film_in_series_would():
    disc = block((1, 1, 6), (1, 1, 2))
    settings = slab_settings(96, contact_permeability_mm_s=1.4e-3 / 0.5)  # as resistant as the tissue under it
    result = solve_nutrients(disc, [pressed(disc, everywhere)], settings, kinetics=first_order(0.5))
    assert result.loads[0].final.fields["oxygen"][0] == pytest.approx(0.030, rel=0.005)


def sealed_cube(start_mmol_l, kinetics, duration_s):
    model = DiscModel(block((2, 2, 2), (2, 2, 2)), [], NutrientSettings(), kinetics)
    count = len(model.elements.mesh.points_mm)
    nothing = np.zeros(count, dtype=bool)
    sealed = model.transports(replace(model.loading(None), held=nothing))
    fields = {name: np.full(count, start_mmol_l) for name in SOLUTES}
    start = Solution(0.0, fields, dict.fromkeys(SOLUTES, 0.0), dict.fromkeys(SOLUTES, nothing))
    return list(model.metabolism(sealed).advance(start, duration_s))


@pytest.mark.parametrize("start_mmol_l", [1, 1e-6])
def test_a_sealed_cube_decays_exponentially_from_any_start(start_mmol_l):
    kinetics = stoichiometric_kinetics(oxygen_uptake=1e-4 * OXYGEN, glucose_uptake=1e-4 * GLUCOSE)
    end = sealed_cube(start_mmol_l, kinetics, 7200)[-1].fields_mmol_l
    assert end["oxygen"] / start_mmol_l == pytest.approx(0.487, rel=0.005)
    assert end["glucose"] / start_mmol_l == pytest.approx(0.487, rel=0.005)
    assert (end["lactate"] + 2 * end["glucose"]) / start_mmol_l == pytest.approx(3, rel=1e-4)


def test_a_sealed_cube_runs_out_of_oxygen_without_passing_zero():
    oxygen = np.array([each.fields_mmol_l["oxygen"] for each in sealed_cube(0.06, DEFAULT_KINETICS, 7200)])
    assert oxygen.min() >= 0
    assert oxygen[-1].max() < 1e-12


def manufactured(kinetics, shape, settings):
    """Fields that depart from the surface values by `shape`, and rate laws with the forcing that makes them exact."""
    exact = {
        name: settings.surface_mmol_l(name) * (1 + size * shape)
        for name, size in zip(SOLUTES, (-0.6, -0.5, 1.5), strict=True)
    }
    sources, forced = kinetics.sources(settings), {}
    for name, field in exact.items():
        laplacian = sum(field.diff(axis, 2) for axis in (X, Y, Z))
        natural = sources[name].subs({CONCENTRATIONS[each]: exact[each] for each in SOLUTES})
        forced[name] = sources[name] + field.diff(TIME) - settings.diffusivity_mm2_s(name) * laplacian - natural
    laws = Kinetics(
        oxygen_uptake=-forced["oxygen"],
        glucose_uptake=-forced["glucose"],
        lactate_production=forced["lactate"],
        atp_production=sources["atp"],
    )
    return laws, {name: sympy.lambdify((X, Y, Z, TIME), field) for name, field in exact.items()}


def errors(exact, mesh, snapshot):
    gaps = [snapshot.fields[name] - exact[name](*mesh.points_mm.T, snapshot.time_s) for name in SOLUTES]
    return np.sqrt(np.mean(np.square(gaps), axis=1))


# Each solute depends on the one solved after it, so one sweep is not enough.
COUPLED = stoichiometric_kinetics(
    oxygen_uptake=DEFAULT_KINETICS.oxygen_uptake * 3 / (1 + GLUCOSE),
    glucose_uptake=DEFAULT_KINETICS.glucose_uptake * 2 * sympy.exp(-LACTATE / 2),
)


@pytest.mark.parametrize(
    ("layered", "kinetics"), [(True, DEFAULT_KINETICS), (False, DEFAULT_KINETICS), (True, COUPLED)]
)
def test_manufactured_solution_converges_at_second_order_in_space(layered, kinetics):
    shape = sympy.prod(sympy.sin(sympy.pi * axis / 2) for axis in (X, Y, Z))
    laws, exact = manufactured(kinetics, shape, NutrientSettings())
    found = []
    for cells in (12, 24):
        settings = NutrientSettings(resolution=UNSPLIT | {"layers": cells})
        result = solve_nutrients(block((2, 2, 2), (cells,) * 3, layered=layered), [], settings, kinetics=laws)
        found.append(errors(exact, result.mesh, result.unloaded))
    assert np.log2(found[0] / found[1]) == pytest.approx(2, abs=0.15)


@pytest.mark.parametrize("kinetics", [DEFAULT_KINETICS, COUPLED], ids=["default", "coupled"])
def test_manufactured_solution_converges_at_second_order_in_time(kinetics):
    # A parabola through the thickness is exact at the points, which leaves only the error in time.
    shape = Z * (2 - Z) * (3 + sympy.cos(TIME / 1100)) / 4
    laws, exact = manufactured(kinetics, shape, NutrientSettings())
    found = []
    for halvings in (1, 2):
        settings = NutrientSettings(open_rim=False, resolution=UNSPLIT | {"halvings": halvings, "tolerance": 1e-11})
        result = solve_schedules(
            block((1, 1, 2), (1, 1, 2)), [[Phase(7200)]], settings, kinetics=laws, keep_frames=True
        )
        found.append(np.max([errors(exact, result.mesh, frame) for frame in result.loads[0].frames], axis=0))
    assert np.log2(found[0] / found[1]) == pytest.approx(2, abs=0.15)
