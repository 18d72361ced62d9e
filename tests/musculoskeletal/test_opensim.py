import subprocess
import sys
from pathlib import Path

import numpy as np
import opensim
import pytest
import pyvista
from numpy.testing import assert_allclose
from scipy.spatial.transform import Rotation

from anatomy.model import SIDES, Surface
from musculoskeletal.bite import solve_bite
from musculoskeletal.engine import TO_SI, compute_mechanics, opensim_model
from musculoskeletal.export import save_analysis, save_model
from musculoskeletal.kinematics import Kinematics, Pose
from musculoskeletal.model import build_model, solid_inertia
from musculoskeletal.peer import joint_reaction, joint_resultant, static_optimization
from musculoskeletal.settings import BiteSettings
from musculoskeletal.trial import Trial, solve_trial

TIME_S = np.arange(30) / 100
MOVING = Trial(TIME_S, 50 + 30 * TIME_S, {}, np.outer(1.2 - np.cos(12 * TIME_S), [1, 0.7, 3, 1, 0.5, -0.4]))


def assert_within(actual, expected, share):
    assert (np.linalg.norm(actual - expected, axis=-1) <= share * np.linalg.norm(expected, axis=-1)).all()


def test_the_inertia_of_a_turned_box():
    box = pyvista.Box((0, 10, 0, 20, 0, 40), quads=False)
    turn = Rotation.from_rotvec([0.3, -0.5, 0.8]).as_matrix()
    inertia = solid_inertia(Surface(box.points @ turn.T, box.regular_faces), 2.0)
    assert inertia.mass_kg == pytest.approx(0.016)
    assert_allclose(inertia.centre_mm, turn @ [5, 10, 20])
    assert_allclose(inertia.tensor_kg_mm2, turn @ np.diag([2000, 1700, 500]) @ turn.T * 0.016 / 12)


def test_inverse_dynamics_is_newton_and_euler(model):
    motion = Kinematics(np.zeros((1, 6)), np.array([[0, 0, 200.0, 0, 0, 0]]), np.array([[0, 0, 9000.0, 50, 0, 0]]))
    spin, turning, body = np.radians([0, 200, 0]), np.radians([0, 9000, 0]), model.inertia
    acceleration = np.cross(turning, body.centre_mm) + np.cross(spin, np.cross(spin, body.centre_mm))
    force_n = body.mass_kg * (acceleration + np.array([50, 0, 9806.65])) / 1000
    about_centre = (body.tensor_kg_mm2 @ turning + np.cross(spin, body.tensor_kg_mm2 @ spin)) / 1000
    expected = [*about_centre + np.cross(body.centre_mm, force_n), *force_n]
    assert_allclose(compute_mechanics(model, motion).needed_wrench[0], expected, atol=1e-9)


def test_forces_and_moment_arms_are_those_of_the_opensim_muscles(model):
    history, frame = solve_trial(model, MOVING), 18
    built = opensim_model(model)
    state = built.initSystem()
    state.setQ(opensim.Vector((history.motion.values[frame] * TO_SI).tolist()))
    state.setU(opensim.Vector((history.motion.speeds[frame] * TO_SI).tolist()))
    muscles = [built.getMuscles().get(name) for name in history.muscle_names]
    for muscle, activation in zip(muscles, history.activations[frame], strict=True):
        muscle.setActivation(state, activation)
    built.realizeDynamics(state)
    opening = built.getCoordinateSet().get("opening")
    assert_allclose([each.getActuation(state) for each in muscles], history.muscle_forces_n[frame], atol=1e-9)
    assert_allclose([-1000 * each.computeMomentArm(state, opening) for each in muscles], history.moment_arms_mm[frame])
    masseter = built.getMuscles().get("masseter_superficial_2_left")
    assert masseter.getActiveForceLengthMultiplier(state) < 0.99
    assert masseter.getForceVelocityMultiplier(state) > 1.01
    assert masseter.getPassiveFiberForce(state) > 0.1


def test_passive_force_follows_thelens_curve(model):
    built = opensim_model(model)
    curve = opensim.Millard2012EquilibriumMuscle.safeDownCast(built.getMuscles().get(0)).getFiberForceLengthCurve()
    strains = np.linspace(0, 0.6, 13)
    assert_allclose(
        [curve.calcValue(1 + each) for each in strains], np.expm1(5 * strains / 0.6) / np.expm1(5), atol=0.035
    )


@pytest.mark.parametrize("pose", [Pose(), Pose(opening_deg=5, forward_mm=2)])
def test_joint_reaction_on_the_saved_model_gives_our_resultant(model, pose, tmp_path):
    result = solve_bite(model, 60, at="left-molar", direction=(0.1, 0.2, 1), pose=pose)
    save_analysis(model, result, tmp_path)
    force_n, moment = joint_reaction(tmp_path)
    loads = [(model.landmarks.condyle_centre(side), result.joint_loads[side].force_n) for side in SIDES]
    assert_within(force_n, sum(force for _, force in loads), 1e-5)
    assert_within(moment, sum(np.cross(*load) for load in loads), 1e-5)


def test_opensims_tools_repeat_a_moving_trial(lopsided_jaw, tmp_path):
    model = build_model(lopsided_jaw, settings=BiteSettings(hill={"passive_force": False}))
    history = solve_trial(model, MOVING, at="right-molar")
    save_analysis(model, history, tmp_path)
    inner = slice(4, -4)  # OpenSim's splines have no third derivative at their ends
    for theirs, ours in zip(joint_reaction(tmp_path), joint_resultant(model, history), strict=True):
        assert_within(theirs[inner], ours[inner], 0.01)
    assert_within(static_optimization(model, tmp_path)[inner], history.muscle_forces_n[inner], 0.02)


def test_the_saved_model_holds_its_bone_and_muscles(model, tmp_path):
    save_model(model, tmp_path / "Müller 01.osim")
    assert {path.name for path in tmp_path.iterdir()} == {"Müller 01.osim", "Müller 01_bone.stl"}
    loaded = opensim.Model(str(tmp_path / "Müller 01.osim"))
    state, body = loaded.initSystem(), loaded.getBodySet().get("mandible")
    assert loaded.getMuscles().getSize() == 26
    assert [each.getName() for each in loaded.getCoordinateSet() if not each.getLocked(state)] == ["opening"]
    bone = pyvista.read(tmp_path / opensim.Mesh.safeDownCast(body.get_attached_geometry(0)).get_mesh_file())
    assert body.getMass() == pytest.approx(bone.volume * 1.8e-6, rel=1e-4)


def test_opensim_neither_prints_nor_writes_a_log(tmp_path):
    script = f"""
import sys; sys.path.insert(0, {str(Path(__file__).parents[2])!r})
import musculoskeletal.engine, opensim
opensim.Model().initSystem(); opensim.Model().printToXML({str(tmp_path / "a.osim")!r}); opensim.Model("a.osim")
"""
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True, check=True)
    assert (done.stdout, [path.name for path in tmp_path.iterdir()]) == ("", ["a.osim"])
