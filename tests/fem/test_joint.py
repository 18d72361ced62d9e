"""Whole joints: balance, symmetry, scaling, and what each setting does."""

import pickle
from dataclasses import replace

import numpy as np
import pytest

from anatomy.joint import loose_condyle
from anatomy.meshes import area_vectors, triangle_areas
from anatomy.model import JointGeometry, JointLoad, Surface
from fem.contact import solve_contact, summarise
from fem.joint import build_joint, constant_load
from fem.layers import volumes_mm3
from fem.problem import read_reference
from fem.settings import ContactSettings, SolverSettings
from fem.solver import ContactSolver
from tmjlab.errors import AnatomyError, InputError, OutOfRangeError

FORCES_N = np.array([[8, 0, 28], [0, 0, 5], [30, -6, 45], [1, 2, 12]], dtype=float)


def answers(result):
    return [result.contact_area_mm2, result.mean_energy_density_mpa, result.travel_mm]


def at_load(geometry, load_n=30, **changes):
    settings = ContactSettings(**{"mesh_size_mm": 1.2} | changes)
    return solve_contact(build_joint(geometry, settings), [constant_load(geometry.side, load_n, settings)], settings)[0]


def mapped(geometry, factors, side):
    triangles = geometry.condyle.triangles[:, :: int(np.sign(np.prod(factors)))]
    condyle = Surface(geometry.condyle.points_mm * factors, triangles)
    return JointGeometry(side, condyle, geometry.lateral_pole_mm * factors, geometry.medial_pole_mm * factors)


@pytest.fixture(scope="module")
def results(joint, coarse):
    return solve_contact(joint, [JointLoad("left", force) for force in FORCES_N], coarse)


def test_each_side_carries_the_load(results):
    for result, force in zip(results, FORCES_N, strict=True):
        load_n = np.linalg.norm(force)
        assert result.disc.load_direction * result.joint_force_n == pytest.approx(force)
        assert result.condyle_contact_force_n + result.condyle_attachment_force_n == pytest.approx(load_n, rel=2e-3)
        assert result.fossa_contact_force_n + result.fossa_attachment_force_n == pytest.approx(load_n, rel=2e-3)
        assert 0 < result.attachment_force_n < 0.3 * load_n


def test_the_fields_add_up_to_the_totals(joint, results):
    disc, result, state = joint.disc, results[0], results[0].disc
    energy = (state.stress_mpa * state.strain).sum(axis=(1, 2)) / 2
    volumes = volumes_mm3(disc.points_mm, disc.tetrahedra)
    assert np.average(energy, weights=volumes) == pytest.approx(result.mean_energy_density_mpa)
    lower = Surface(disc.points_mm, disc.lower_triangles)
    assert triangle_areas(lower) @ state.lower_contact_share == pytest.approx(result.contact_area_mm2)
    # Pressure acts along the condyle's normals, which are near the disc's where the two touch.
    push_n = -state.lower_pressure_mpa @ area_vectors(lower) @ state.load_direction
    assert push_n == pytest.approx(result.condyle_contact_force_n, rel=0.05)


def test_a_result_does_not_depend_on_the_other_loads(joint, coarse, results):
    (alone,) = solve_contact(joint, [JointLoad("left", FORCES_N[2])], coarse)
    assert answers(alone) == pytest.approx(answers(results[2]), rel=5e-3)


def test_contact_grows_with_load(joint, coarse):
    loads = [constant_load("left", load_n, coarse) for load_n in (1, 11, 30, 31, 60)]
    assert (np.diff([answers(each) for each in solve_contact(joint, loads, coarse)], axis=0) > 0).all()


def test_a_mirrored_joint_gives_the_same_answer(geometry):
    assert answers(at_load(mapped(geometry, [1, -1, 1], "right"))) == pytest.approx(
        answers(at_load(geometry)), rel=3e-3
    )


def test_a_joint_scaled_with_its_load_has_the_same_strain(geometry):
    scale = 1.25
    scaled = at_load(
        mapped(geometry, np.full(3, scale), "left"),
        30 * scale**2,
        cartilage_thickness_mm=0.4 * scale,
        pole_attachment_n_per_mm=20 * scale,
        capsule_attachment_n_per_mm=0.5 * scale,
        penalty_n_per_mm3=200 / scale,
        sliding_length_mm=0.7 * scale,
    )
    assert answers(scaled) == pytest.approx(answers(at_load(geometry)) * np.array([scale**2, 1, scale]), rel=5e-3)


def test_the_generic_disc_is_not_moulded_to_the_condyle(geometry, joint, coarse):
    taller = mapped(geometry, [1, 1, 1.5], "left")
    other = build_joint(taller, coarse)
    distances = [np.linalg.norm(each.disc.points_mm - each.disc.points_mm[::-1], axis=1) for each in (joint, other)]
    assert distances[0] == pytest.approx(distances[1])
    assert abs(at_load(taller).contact_area_mm2 / at_load(geometry).contact_area_mm2 - 1) > 0.05


def test_elastic_bone_changes_little_unless_it_is_soft(geometry):
    rigid = at_load(geometry, 60)
    assert answers(at_load(geometry, 60, bone="elastic")) == pytest.approx(answers(rigid), rel=0.005)
    assert at_load(geometry, 60, bone="elastic", bone_young_mpa=20).travel_mm > 1.1 * rigid.travel_mm


def test_neo_hookean_tends_to_linear_at_small_strain_and_stiffens_at_large(geometry):
    small, large = (
        np.divide(answers(at_load(geometry, load, material_law="neo_hookean")), answers(at_load(geometry, load)))
        for load in (0.5, 60)
    )
    assert small == pytest.approx(1, abs=0.03)
    assert 0.8 < large[2] < 0.98


def test_a_stiffer_penalty_penetrates_less_and_changes_little(geometry):
    soft, stiff = at_load(geometry), at_load(geometry, penalty_n_per_mm3=2000)
    assert stiff.penetration_mm == pytest.approx(soft.penetration_mm / 10, rel=0.3)
    assert answers(stiff) == pytest.approx(answers(soft), rel=0.03)


def test_a_free_condyle_passes_on_the_whole_force(geometry):
    assert at_load(geometry, condyle_freedom="free").guide_force_n < 0.1 < at_load(geometry).guide_force_n


def test_a_thinned_disc_cushions_less_and_a_displaced_one_lets_the_condyle_rise(geometry):
    healthy, thinned = at_load(geometry), at_load(geometry, generic={"disc_thinning": 0.4})
    assert thinned.contact_area_mm2 < healthy.contact_area_mm2
    assert thinned.peak_pressure_mpa > healthy.peak_pressure_mpa
    assert at_load(geometry, generic={"disc_displacement_mm": 3}).travel_mm > 1.1 * healthy.travel_mm


@pytest.mark.parametrize(
    ("force_n", "cause"),
    [
        ([0, 0, 0], "is 0 N"),
        ([0, 0, np.nan], "is nan N"),
        ([0, 0, 1e5], "solved from"),
        ([0, 0, -20], "away from the disc"),
        ([130, 0, 380], "compressed by"),
    ],
)
def test_loads_out_of_range_give_no_number(joint, coarse, force_n, cause):
    with pytest.raises(OutOfRangeError, match=cause):
        solve_contact(joint, [JointLoad("left", np.array(force_n, dtype=float))], coarse)


def test_a_crushed_element_leaves_no_peak_value(joint, coarse):
    solver = ContactSolver(joint.problem, coarse)
    (solution,) = solver.solve([FORCES_N[0]])
    displacement_mm, column = solution.displacement_mm.copy(), joint.disc.columns[len(joint.disc.columns) // 2]
    displacement_mm[column[0]] += 1.5 * np.diff(joint.disc.points_mm[column[:2]], axis=0)[0]  # past the next node
    sound, crushed = (
        summarise(joint, solver, each) for each in (solution, replace(solution, displacement_mm=displacement_mm))
    )
    for name in ("peak_pressure_mpa", "fossa_peak_pressure_mpa", "peak_energy_density_mpa"):
        assert getattr(sound, name) > 0
        assert np.isnan(getattr(crushed, name))
    assert crushed.contact_area_mm2 == sound.contact_area_mm2


def test_a_load_for_the_other_side_is_refused(joint, coarse):
    with pytest.raises(InputError, match="right joint was given for the left"):
        solve_contact(joint, [constant_load("right", 30, coarse)], coarse)


def test_impossible_condyles_are_refused(geometry, coarse):
    swapped = replace(geometry, lateral_pole_mm=geometry.medial_pole_mm, medial_pole_mm=geometry.lateral_pole_mm)
    heights = geometry.condyle.points_mm[:, 2]
    topless = geometry.condyle.triangles[heights[geometry.condyle.triangles].max(axis=1) < heights.max() - 0.3]
    for faulty, cause in (
        (mapped(geometry, np.full(3, 0.1), "left"), "from pole to pole"),
        (swapped, "not lateral"),
        (replace(geometry, condyle=replace(geometry.condyle, triangles=topless)), "open, hollow"),
    ):
        with pytest.raises(AnatomyError, match=cause):
            build_joint(faulty, coarse)


def test_joints_and_results_can_be_sent_between_processes(joint, results):
    _, copy = pickle.loads(pickle.dumps((joint, results[0])))
    assert answers(copy) == answers(results[0])


def test_a_loose_condyle(shared_data):
    result = at_load(loose_condyle(shared_data / "condyles" / "condyle_00.ply", "right"), 60)
    assert 30 < result.contact_area_mm2 < 150


@pytest.mark.parametrize(
    ("law", "travel_mm", "tolerance"),
    [("linear", [0.153, 0.305, 0.514], 0.04), ("neo_hookean", [0.155, 0.300, 0.491], 0.01)],
    ids=["CalculiX 2.23", "FEBio 4.11"],
)
def test_the_reference_joint_agrees_with_other_solvers(shared_data, law, travel_mm, tolerance):
    problem = read_reference(shared_data / "contact-reference" / "left_joint.npz")
    solver = ContactSolver(problem, SolverSettings(material_law=law, gap_at="points"))
    solutions = solver.solve([np.array([0, 0, load_n]) for load_n in (11, 30, 60)])
    assert [each.condyle_shift_mm[2] for each in solutions] == pytest.approx(travel_mm, rel=tolerance)
