"""Balances, symmetries, schedules and results, on a curved disc of uneven thickness."""

import pickle
import tomllib
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
import pyvista
import sympy

from anatomy.meshes import triangle_areas
from anatomy.model import Surface
from diffusion_metabolism.export import sagittal_section, write_series
from diffusion_metabolism.kinetics import DEFAULT_KINETICS, OXYGEN, equations_markdown, stoichiometric_kinetics
from diffusion_metabolism.nutrients import Phase, solve_nutrients, solve_schedules, warm_up
from diffusion_metabolism.phantoms import block, pressed
from diffusion_metabolism.refinement import boundary_facets
from diffusion_metabolism.results import cohort_normaliser, normalised_change_pct
from diffusion_metabolism.settings import SOLUTES, SPECIES, NutrientSettings
from tmjlab.errors import InputError, OutOfRangeError

COARSE = {"layers": 8, "edge_mm": 2, "patch_edge_mm": 2}
SETTINGS = NutrientSettings(resolution=COARSE)


@pytest.fixture(scope="module")
def disc():
    flat = block((8, 8, 1), (10, 10, 3))
    x, y, z = (flat.points_mm - [4, 4, 0]).T
    return replace(flat, points_mm=np.column_stack([x, y, z * (1.5 + x**2 / 10) - (x**2 + y**2) / 20]))


def bite(disc, radius_mm, strain=0.15, stress_mpa=0.5):
    return pressed(
        disc, lambda p: np.hypot(p[..., 0] - 0.3, p[..., 1]) < radius_mm, strain=strain, stress_mpa=stress_mpa
    )


@pytest.fixture(scope="module")
def result(disc):
    return solve_nutrients(disc, [bite(disc, 1.5), bite(disc, 3), bite(disc, 0, 0, 0)], SETTINGS, keep_frames=True)


def test_lactate_mirrors_glucose_at_rest(result):
    fields = result.unloaded.fields
    assert fields["glucose"].min() < 3
    assert fields["lactate"] - 0.9 == pytest.approx(2 * 1.4 / 2.3 * (4 - fields["glucose"]), abs=1e-5)


def test_nothing_changes_without_load(result):
    assert list(result.loads[2].change_pct.values()) == pytest.approx([0] * 4, abs=1e-6)
    assert result.loads[2].loaded_volume_share == 0


def test_a_wider_patch_starves_the_disc_more(result):
    small, large = (load.change_pct for load in result.loads[:2])
    assert all(large[name] < small[name] < 0 for name in ("oxygen", "glucose", "atp"))
    assert large["lactate"] > small["lactate"] > 0


def test_the_solvers_own_mass_balance_closes(result):
    assert max(load.mass_balance_error for load in result.loads) < 1e-4


def test_mass_balances_against_flux_and_uptake_taken_from_the_frames():
    """Without the solver's bookkeeping: Fick's law at the open face, and the trapezium rule in time."""
    disc = block((1, 1, 2), (1, 1, 2))
    resolution = {"edge_mm": 9, "patch_edge_mm": 9, "layers": 100, "first_step_s": 1, "longest_step_s": 30}
    settings = NutrientSettings(open_rim=False, resolution=resolution)
    result = solve_nutrients(disc, [pressed(disc, lambda p: p[..., 0] > -1)], settings, keep_frames=True)
    load, z = result.loads[0], result.mesh.points_mm[:101, 2]
    glucose = np.array([frame.fields["glucose"][:101] for frame in load.frames])
    inflow = 1.4e-4 * np.gradient(glucose, z, axis=1, edge_order=2)[:, -1]
    uptake = np.trapezoid(3 / 3600 * glucose / (1 + glucose), z, axis=1)
    start, end = 2 * load.course.mean["glucose"][[0, -1]]
    assert end < 0.6 * start
    assert end - start == pytest.approx(np.trapezoid(inflow - uptake, load.course.time_s), abs=1e-3 * start)


def test_strain_slows_diffusion_only_in_the_loaded_volume_and_up_to_its_limit(disc):
    states = [bite(disc, 0, *each) for each in ((0.2, 0.049), (0.3, 0.051), (0.6, 0.051), (-0.2, 0.051))]
    light, at_limit, beyond, stretched = solve_nutrients(disc, states, SETTINGS).loads
    assert light.change_pct["glucose"] == pytest.approx(0, abs=1e-6)
    assert stretched.change_pct["glucose"] == pytest.approx(0, abs=1e-6)
    assert at_limit.change_pct["glucose"] < -5
    assert beyond.change_pct == pytest.approx(at_limit.change_pct)


def test_the_loaded_mass_share_weighs_the_loaded_volume_by_its_contents():
    disc = block((1, 1, 3), (1, 1, 60))
    state = pressed(disc, lambda p: p[..., 0] < -1, strain=0.1, stress_mpa=0.1)
    middle = np.abs(disc.points_mm[disc.tetrahedra][..., 2].mean(axis=1) - 1.5) < 0.5
    state = replace(state, stress_mpa=state.stress_mpa * middle[:, None, None])
    settings = NutrientSettings(open_rim=False, resolution={"edge_mm": 9, "layers": 96})
    kinetics = replace(DEFAULT_KINETICS, oxygen_uptake=1.4e-3 * OXYGEN)  # cosh(z − 1.5)
    load = solve_nutrients(disc, [state], settings, kinetics=kinetics).loads[0]
    assert load.loaded_volume_share == pytest.approx(1 / 3, rel=0.02)
    assert load.loaded_mass_share["oxygen"] == pytest.approx(np.sinh(0.5) / np.sinh(1.5), rel=0.02)


def test_the_normaliser_is_the_cohorts_largest_share():
    shares = [dict.fromkeys(SPECIES, 0.2) | {"atp": 0.0}, dict.fromkeys(SPECIES, 0.1) | {"lactate": 0.5, "atp": 0.0}]
    found = normalised_change_pct(dict.fromkeys(SPECIES, -10.0), cohort_normaliser(iter(shares)))
    assert found == pytest.approx({"oxygen": -50, "glucose": -50, "lactate": -20, "atp": np.nan}, nan_ok=True)


def test_changes_grow_smoothly_as_the_patch_crosses_faces(disc):
    loads = solve_nutrients(disc, [bite(disc, radius, 0) for radius in np.linspace(2, 2.8, 9)], SETTINGS).loads
    steps = -np.diff([load.change_pct["glucose"] for load in loads])
    assert 0 < steps.max() < 2.5 * steps.min()


def test_a_mirrored_and_turned_disc_gives_the_same_result(disc, result):
    turn = np.linalg.qr(np.random.default_rng(0).normal(size=(3, 3)))[0]
    turn *= -np.linalg.det(turn)
    state = bite(disc, 3)
    tensors = {name: turn @ getattr(state, name) @ turn.T for name in ("strain", "stress_mpa")}
    state = replace(state, load_direction=turn @ state.load_direction, **tensors)
    found = solve_nutrients(replace(disc, points_mm=disc.points_mm @ turn.T + 50), [state], SETTINGS)
    assert found.loads[0].change_pct == pytest.approx(result.loads[1].change_pct, rel=1e-3)


def test_tetrahedra_and_wedges_agree(disc):
    wedges, tetrahedra = (
        solve_nutrients(each, [bite(disc, 3)]).loads[0].change_pct for each in (disc, replace(disc, columns=None))
    )
    assert tetrahedra == pytest.approx(wedges, rel=0.05)


def test_a_night_of_clenching_from_toml_recovers(disc, result):
    text = "[[schedule]]\nclench_s = 120\nrest_s = 480\nrepeats = 3\n[[schedule]]\nclench_s = 0\nrest_s = 30000"
    night = solve_nutrients(disc, [bite(disc, 3)], NutrientSettings(resolution=COARSE, **tomllib.loads(text))).loads[0]
    time_s, oxygen = night.course.time_s, night.course.mean["oxygen"]
    dips = np.flatnonzero((oxygen[1:-1] < oxygen[:-2] - 1e-5) & (oxygen[1:-1] < oxygen[2:] - 1e-5)) + 1
    assert time_s[dips] == pytest.approx([120, 720, 1320])
    assert time_s[-1] == pytest.approx(31800)
    assert result.loads[1].final.mean["oxygen"] < oxygen.min() < 0.95 * oxygen[0]
    assert list(night.change_pct.values()) == pytest.approx([0] * 4, abs=0.01)


def test_a_bite_in_two_parts_is_the_same_bite(disc, result):
    state = bite(disc, 3)
    parts = solve_schedules(disc, [[Phase(1000, state), Phase(6200, state)]], SETTINGS).loads[0]
    assert parts.change_pct == pytest.approx(result.loads[1].change_pct, rel=2e-3)


@pytest.mark.parametrize(
    ("law", "error", "message"),
    [
        (sympy.Float(1e-3), OutOfRangeError, "takes up oxygen where none is left"),
        (sympy.Symbol("vmax") * OXYGEN, InputError, "oxygen_uptake uses vmax"),
        (1e-3 * sympy.log(OXYGEN - 1), InputError, "not finite"),
        (1e-3 * sympy.I * OXYGEN, InputError, "not finite and real"),
        (sympy.Integer(10) ** 400, InputError, "not finite"),
        (sympy.ImmutableMatrix([1]), InputError, "not a SymPy expression"),
        (True, InputError, "not a SymPy expression"),
        (sympy.Function("exit")(OXYGEN), InputError, r"uses exit\(oxygen\)"),
        (1e-3 * sympy.floor(OXYGEN), InputError, "cannot be evaluated"),
    ],
)
def test_an_impossible_rate_law_is_refused(disc, law, error, message):
    with pytest.raises(error, match=message):
        solve_nutrients(disc, [], SETTINGS, kinetics=replace(DEFAULT_KINETICS, oxygen_uptake=law))


def test_a_rate_law_given_as_text_is_not_run(tmp_path):
    text = f"open({str(tmp_path / 'ran')!r}, 'w')"
    with pytest.raises(InputError, match="oxygen_uptake is a str"):
        replace(DEFAULT_KINETICS, oxygen_uptake=text)
    with pytest.raises(InputError, match="glucose_uptake is a str"):
        stoichiometric_kinetics(oxygen_uptake=OXYGEN, glucose_uptake=text)
    assert not list(tmp_path.iterdir())


def test_a_rate_law_may_have_corners_and_steps(disc):
    plain, cornered = (
        solve_nutrients(disc, [], SETTINGS, kinetics=replace(DEFAULT_KINETICS, oxygen_uptake=law / 100)).unloaded.mean
        for law in (OXYGEN, sympy.Abs(OXYGEN) * sympy.Heaviside(1 - OXYGEN))
    )
    assert cornered == pytest.approx(plain)


def test_a_sigmoid_rate_law_converges(disc):
    hill = replace(DEFAULT_KINETICS, oxygen_uptake=2e-3 * OXYGEN**3 / (0.005**3 + OXYGEN**3))
    load = solve_nutrients(disc, [bite(disc, 3)], SETTINGS, kinetics=hill).loads[0]
    assert 0 <= load.final.min_oxygen_mmol_l < 0.002


@pytest.mark.parametrize("phases", [[], [Phase(-1)], [Phase(np.nan)], [Phase(1e12)]])
def test_an_impossible_schedule_is_refused(disc, phases):
    with pytest.raises(InputError, match="schedule"):
        solve_schedules(disc, [phases])


def test_another_discs_state_is_refused(disc):
    with pytest.raises(InputError, match="solved on this disc"):
        solve_nutrients(disc, [bite(block((1, 1, 1), (1, 1, 1)), 1)])


def test_a_new_disc_compiles_nothing_after_warm_up(disc):
    from dolfinx import jit  # after tmjlab, which starts MPI without its ports

    warm_up()
    cache = Path(jit.get_options()["cache_dir"])
    compiled = set(cache.glob("*.so"))
    other = replace(disc, points_mm=0.7 * disc.points_mm)
    for each in (other, replace(other, columns=None)):
        solve_nutrients(each, [bite(each, 1)], NutrientSettings(resolution=COARSE, glucose_strain_factor=2.345))
    assert compiled
    assert set(cache.glob("*.so")) == compiled


def test_results_pickle(result):
    assert pickle.loads(pickle.dumps(result)).loads[0].change_pct == result.loads[0].change_pct


def test_a_series_reads_back_with_its_times_and_fields(result, tmp_path):
    load, target = result.loads[1], tmp_path / "bite 2.5 N & rest.pvd"
    write_series(result.mesh, load.frames, target)
    assert ElementTree.parse(target).getroot().get("type") == "Collection"
    reader = pyvista.get_reader(target)
    assert reader.time_values == pytest.approx(load.course.time_s)
    reader.set_active_time_point(len(load.frames) - 1)
    grid = reader.read()[0]
    for solute in SOLUTES:
        assert grid[f"{solute}_mmol_l"] == pytest.approx(load.final.fields[solute], rel=1e-7)
    assert grid.volume == pytest.approx(result.volume_mm3, rel=1e-3)
    # Every release of VTK agrees on the order of a tetrahedron's corners, and not on a wedge's.
    assert set(grid.celltypes) == {pyvista.CellType.TETRA}
    assert grid.compute_cell_sizes()["Volume"].min() > 0
    outside = boundary_facets(grid.cells_dict[pyvista.CellType.TETRA])
    assert triangle_areas(Surface(grid.points, outside)).sum() < 250  # the disc's own surface, and no crack within


def test_a_series_without_frames_is_refused(result, tmp_path):
    with pytest.raises(InputError, match="keep_frames"):
        write_series(result.mesh, (), tmp_path / "bite.pvd")


def test_a_section_interpolates_a_linear_field_exactly(result):
    section = sagittal_section(result.mesh, result.mesh.points_mm @ [1, 2, 3], 0.5)
    assert section.values == pytest.approx(section.x_mm + 1 + 3 * section.z_mm, abs=1e-5)
    corners = np.column_stack([section.x_mm, section.z_mm])[section.triangles]
    area_mm2 = np.abs(np.linalg.det(corners[:, 1:] - corners[:, :1])).sum() / 2
    assert area_mm2 == pytest.approx(1.5 * 8 + 2 * 4**3 / 30, rel=0.01)
    with pytest.raises(InputError, match="misses the disc"):
        sagittal_section(result.mesh, result.unloaded.fields["atp"], 40)


def test_the_docs_show_the_rate_laws_that_are_solved():
    assert equations_markdown() in (Path(__file__).parents[2] / "docs" / "nutrients.md").read_text(encoding="utf-8")
