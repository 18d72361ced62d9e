import pickle
import re
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.optimize import minimize

from anatomy.model import SIDE_SIGN, SIDES, Landmarks, Surface
from musculoskeletal.attachments import Attachments
from musculoskeletal.bite import solve_bite
from musculoskeletal.kinematics import Pose
from musculoskeletal.model import MuscleLine, build_model
from musculoskeletal.settings import DEFAULTS, MUSCLES, BiteSettings
from musculoskeletal.sharing import Demand
from tmjlab.errors import InputError, OutOfRangeError

ALL_CLOSERS = ("masseter_left", "masseter_right", "temporalis_left", "temporalis_right")


def ratios(result):
    return [result.joint_force_n(side) / result.bite_force_n for side in SIDES]


def with_points(jaw, *, condyle, incisor, molar):
    points = dict(jaw.landmarks.points_mm, incisor=np.array(incisor))
    for side in SIDES:
        mirror = np.array([1, SIDE_SIGN[side], 1])
        points[f"lateral_pole_{side}"] = points[f"medial_pole_{side}"] = mirror * condyle
        points[f"molar_{side}"] = mirror * molar
    return replace(jaw, landmarks=Landmarks(points))


def hannam_model(jaw, lines):
    """The published model with its own condyles, bite points and attachments."""
    muscles = {name: {"line_offsets_mm": (0,)} for name in MUSCLES} if lines == 8 else {}
    settings = BiteSettings(gravity_m_s2=0, muscles=muscles, reference_jaw={"condyle_mm": (0, 51.8, 0)})
    ends = [
        {
            (name, side): np.array([1, SIDE_SIGN[side], 1]) * getattr(muscle, end)
            for name, muscle in DEFAULTS.muscles
            for side in SIDES
        }
        for end in ("origin_mm", "insertion_mm")
    ]
    jaw = with_points(jaw, condyle=(0, 51.8, 0), incisor=(79.4, 0, -37.9), molar=(51.9, 24.8, -32.6))
    return build_model(jaw, Attachments(*ends, "measured"), settings)


@pytest.fixture(scope="module")
def lever(jaw):
    """One upright muscle of 200 N a side, 30 mm in front of the joints, and the incisors at 90 mm."""
    jaw = with_points(jaw, condyle=(0, 50, 0), incisor=(90, 0, -30), molar=(60, 25, -30))
    lines = tuple(
        MuscleLine(
            f"masseter_{side}", "masseter_deep", side, np.array([30, y, 20.0]), np.array([30, y, -40.0]), 200, 0.4
        )
        for side, y in zip(SIDES, (50, -50), strict=True)
    )
    return replace(build_model(jaw, settings=BiteSettings(gravity_m_s2=0)), lines=lines)


def test_a_planar_lever_agrees_with_hand_arithmetic(lever):
    # Muscles: 60 × 90 ÷ 30 = 180 N. Joints: 180 − 60 = 120 N. Half of each on a side.
    result = solve_bite(lever, 60)
    assert_allclose(result.muscle_forces_n, 90)
    assert_allclose(result.activations, 0.45)
    assert_allclose(result.moment_arms_mm, 30)
    assert result.moment_arm_ratio == pytest.approx(1 / 3)
    for side in SIDES:
        assert_allclose(result.joint_loads[side].force_n, [0, 0, 60], atol=1e-9)


def test_the_lever_carries_its_own_weight(lever):
    heavy = replace(lever, settings=DEFAULTS)
    weight_n = heavy.inertia.mass_kg * 9.80665
    muscles_n = (60 * 90 + weight_n * heavy.inertia.centre_mm[0]) / 30
    result = solve_bite(heavy, 60)
    assert result.muscle_forces_n.sum() == pytest.approx(muscles_n)
    assert sum(load.force_n[2] for load in result.joint_loads.values()) == pytest.approx(muscles_n - 60 - weight_n)


def test_a_joint_that_would_pull_is_unloaded_instead(lever):
    # Even muscles of 30 N would leave the left joint 30 − 45 × 0.9 < 0. So the left one pulls 40.5 N of the 60.
    result = solve_bite(lever, 45, at=(40, 40, -30))
    assert_allclose(result.muscle_forces_n, [40.5, 19.5])
    assert_allclose([result.joint_loads[side].force_n[2] for side in SIDES], [0, 15], atol=1e-7)


def test_the_joints_share_a_sideways_force_equally(lever):
    result = solve_bite(lever, 50, direction=(0, 3, 4))
    assert_allclose([result.joint_loads[side].force_n[1] for side in SIDES], -15)


def test_a_bite_beyond_strength_is_refused_with_the_greatest(lever):
    with pytest.raises(OutOfRangeError, match=r"greatest possible bite is 133\.3 N"):  # 400 × 30 ÷ 90
        solve_bite(lever, 134)


@pytest.mark.parametrize("at", ["incisor", "left-molar", (55, 35, -30)])
def test_the_stated_greatest_bite_is_the_limit(model, at):
    with pytest.raises(OutOfRangeError) as refusal:
        solve_bite(model, 5000, at=at)
    greatest_n = float(re.search(r"possible bite is ([\d.]+) N", str(refusal.value))[1])
    assert solve_bite(model, greatest_n, at=at).activations.max() == pytest.approx(1)
    with pytest.raises(OutOfRangeError):
        solve_bite(model, greatest_n + 0.11, at=at)


@pytest.mark.parametrize(
    ("lines", "at", "expected"),
    [
        (8, "incisor", (0.84, 0.84)),
        (8, "left-molar", (0.24, 0.61)),
        (13, "incisor", (0.92, 0.92)),
        (13, "left-molar", (0.24, 0.67)),
    ],
)
def test_hannams_model_matches_rigid_statics_at_least_activation(jaw, lines, at, expected):
    assert_allclose(ratios(solve_bite(hannam_model(jaw, lines), 60, at=at)), expected, atol=0.01)


@pytest.mark.parametrize("lines", [8, 13])
@pytest.mark.parametrize(
    ("at", "full_n", "expected"), [("incisor", 478, (0.88, 0.88)), ("left-molar", 731, (0.18, 0.64))]
)
def test_hannams_model_matches_rigid_statics_at_equal_activation(jaw, lines, at, full_n, expected):
    result = solve_bite(hannam_model(jaw, lines), full_n / 2, at=at, emg=dict.fromkeys(ALL_CLOSERS, 0.5))
    assert_allclose(result.activations, result.emg_activations, atol=1e-3)
    assert_allclose(ratios(result), expected, atol=0.01)


@given(
    force_n=st.floats(5, 80),
    point=st.tuples(st.floats(50, 85), st.floats(-25, 25), st.floats(-40, -30)),
    lean=st.tuples(st.floats(-0.4, 0.4), st.floats(-0.3, 0.3)),
    levels=st.none() | st.tuples(*[st.floats(0, 1)] * 4),
)
def test_any_bite_balances_with_muscles_that_pull_and_joints_that_push(model, force_n, point, lean, levels):
    emg = levels and dict(zip(ALL_CLOSERS, levels, strict=True))
    result = solve_bite(model, force_n, at=point, direction=(*lean, 1), emg=emg)
    loads = [
        (point, -force_n * result.site.direction),
        (model.inertia.centre_mm, [0, 0, -9.80665 * model.inertia.mass_kg]),
    ]
    loads += [(model.landmarks.condyle_centre(side), -result.joint_loads[side].force_n) for side in SIDES]
    for line, tension_n in zip(model.lines, result.muscle_forces_n, strict=True):
        span = line.origin_mm - line.insertion_mm
        loads.append((line.insertion_mm, tension_n * span / np.linalg.norm(span)))
    points, forces = np.array(loads).swapaxes(0, 1)
    assert np.linalg.norm(forces.sum(axis=0)) < 1e-6 * force_n
    assert np.linalg.norm(np.cross(points, forces).sum(axis=0)) < 1e-6 * force_n
    assert result.muscle_forces_n.min() >= 0
    assert min(load.force_n[2] for load in result.joint_loads.values()) > -1e-6 * force_n


@given(seed=st.integers(0, 10_000))
def test_activations_are_the_nearest_that_another_optimiser_finds(seed):
    random = np.random.default_rng(seed)
    rows, feasible, estimate = random.normal(size=(3, 12)), random.random(12), random.random(12).round(1)
    constant = -rows @ feasible + [0, 0.1, 0.1]
    conditions = [
        {"type": "eq", "fun": lambda a: rows[0] @ a + constant[0]},
        {"type": "ineq", "fun": lambda a: rows[1:] @ a + constant[1:]},
    ]
    peer = minimize(
        lambda a: ((a - estimate) ** 2).sum(), feasible, bounds=[(0, 1)] * 12, constraints=conditions, tol=1e-12
    )
    assert_allclose(Demand(rows, np.zeros(3), constant).nearest_activations(0, estimate), peer.x, atol=1e-5)


@pytest.mark.parametrize("scale", [0.7, 1.3])
@pytest.mark.parametrize("skull_scale", ["jaw_length", "condyle_width"])
def test_even_scaling_leaves_joint_force_unchanged(lopsided_jaw, scale, skull_scale):
    settings = BiteSettings(gravity_m_s2=0, skull_scale=skull_scale)
    scaled = replace(
        lopsided_jaw,
        surface=Surface(lopsided_jaw.surface.points_mm * scale, lopsided_jaw.surface.triangles),
        landmarks=Landmarks({name: point * scale for name, point in lopsided_jaw.landmarks.points_mm.items()}),
    )
    before, after = (
        solve_bite(build_model(each, settings=settings), 30, at="left-molar") for each in (lopsided_jaw, scaled)
    )
    assert_allclose(ratios(after), ratios(before), rtol=1e-9)


def test_proportions_change_joint_force(make_jaw, weightless):
    longer = build_model(make_jaw(extra_body_length_mm=8), settings=weightless.settings)
    assert solve_bite(longer, 30).moment_arm_ratio < 0.97 * solve_bite(weightless, 30).moment_arm_ratio


def test_a_symmetric_bite_is_symmetric(weightless):
    def mirrored(result, side):
        return result.joint_loads[side].force_n * [1, -1, 1]

    front, left, right = (solve_bite(weightless, 60, at=at) for at in ("incisor", "left-molar", "right-molar"))
    assert_allclose(front.joint_loads["left"].force_n, mirrored(front, "right"), atol=1e-3)
    assert_allclose(left.joint_loads["left"].force_n, mirrored(right, "right"), atol=1e-3)
    assert left.joint_force_n("left") < left.joint_force_n("right")


def test_scaled_emg_keeps_its_pattern(jaw):
    scaled = build_model(jaw, settings=BiteSettings(emg={"fit": "scaled"}))
    result = solve_bite(scaled, 11, emg=dict(zip(ALL_CLOSERS, (0.4, 0.3, 0.2, 0.3), strict=True)))
    gain = result.activations.sum() / result.emg_activations.sum()
    assert gain < 0.2
    assert_allclose(result.activations, gain * result.emg_activations, atol=1e-9)


def test_holding_the_mouth_open_needs_the_openers(jaw):
    pose = Pose(opening_deg=15, forward_mm=5, up_mm=-2)
    with pytest.raises(OutOfRangeError, match="set openers = true"):
        solve_bite(build_model(jaw), 0, pose=pose)
    result = solve_bite(build_model(jaw, settings=BiteSettings(openers=True)), 0, pose=pose)
    assert len(result.muscle_names) == 34
    assert result.activations[result.muscle_names.index("digastric_anterior_left")] > 0.01


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"force_n": -1}, "zero or more"),
        ({"force_n": np.nan}, "zero or more"),
        ({"at": "canine"}, "Unknown bite point"),
        ({"at": (1, 2)}, "three finite numbers"),
        ({"at": (0, -200, 400)}, "far from the jaw"),
        ({"direction": (0, 0, 0)}, "direction is zero"),
        ({"emg": {"masseter": 0.1}}, "no muscle"),
        ({"emg": {"masseter_left": 35}}, "between 0 and 1"),
        ({"pose": Pose(opening_deg=-10)}, "closes 10 degrees"),
    ],
)
def test_bad_requests_are_named(model, arguments, message):
    with pytest.raises(InputError, match=message):
        solve_bite(model, **{"force_n": 30} | arguments)


def test_a_model_and_its_result_can_go_to_another_process(model):
    result = pickle.loads(pickle.dumps(solve_bite(pickle.loads(pickle.dumps(model)), 30)))
    assert len(result.muscle_names) == 26
    assert result.attachments == "estimated"
    assert_allclose(ratios(result), ratios(solve_bite(model, 30)))


def test_one_constant_of_one_muscle_can_be_overridden():
    settings = BiteSettings.model_validate({"muscles": {"masseter_deep": {"max_force_n": 100}}})
    assert settings.muscles.masseter_deep == DEFAULTS.muscles.masseter_deep.model_copy(update={"max_force_n": 100})
    with pytest.raises(ValueError, match="max_force"):
        BiteSettings.model_validate({"muscles": {"masseter_deep": {"max_force": 100}}})
