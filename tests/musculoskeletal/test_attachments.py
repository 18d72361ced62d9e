from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from anatomy.mandible import load_mandible, mandible_from_surface
from anatomy.model import SIDES, JawFrame, Landmarks, Surface
from musculoskeletal.attachments import estimate_attachments, read_attachments
from musculoskeletal.bite import solve_bite
from musculoskeletal.model import build_model
from musculoskeletal.settings import DEFAULTS, OPENERS, BiteSettings
from tmjlab.errors import InputError

TURN = Rotation.from_rotvec([0.4, -1.1, 2.0]).as_matrix()
SHIFT_MM = np.array([120.0, -300.0, 45.0])


@pytest.fixture
def scanned(lopsided_jaw):
    return replace(lopsided_jaw, frame=JawFrame(TURN, SHIFT_MM))


@pytest.fixture
def table(scanned):
    points = estimate_attachments(scanned)
    rows = [
        (muscle, side, end, *scanned.frame.to_scan(point))
        for end, ends in (("origin", points.origins_mm), ("insertion", points.insertions_mm))
        for (muscle, side), point in ends.items()
        if muscle not in OPENERS
    ]
    return pd.DataFrame(rows, columns=["muscle", "side", "end", "x_mm", "y_mm", "z_mm"])


def joint_forces(mandible, attachments=None):
    result = solve_bite(build_model(mandible, attachments, BiteSettings(gravity_m_s2=0)), 60, at="left-molar")
    return [result.joint_loads[side].force_n for side in SIDES]


def test_estimated_insertions_lie_on_the_bone(lopsided_jaw):
    insertions = list(estimate_attachments(lopsided_jaw).insertions_mm.values())
    assert KDTree(lopsided_jaw.surface.points_mm).query(insertions)[0].max() < 5


@given(turn=st.tuples(*[st.floats(-2, 2)] * 3), scale=st.floats(0.5, 2))
def test_estimates_move_with_the_landmarks(lopsided_jaw, turn, scale):
    def move(point):
        return scale * Rotation.from_rotvec(turn).apply(point) + SHIFT_MM

    moved = Landmarks({name: move(point) for name, point in lopsided_jaw.landmarks.points_mm.items()})
    before, after = estimate_attachments(lopsided_jaw), estimate_attachments(replace(lopsided_jaw, landmarks=moved))
    for key in before.origins_mm:
        assert_allclose(after.origins_mm[key], move(before.origins_mm[key]), atol=1e-8)
        assert_allclose(after.insertions_mm[key], move(before.insertions_mm[key]), atol=1e-8)


def test_the_pose_of_the_scan_changes_nothing(lopsided_jaw):
    upright = lopsided_jaw.surface
    posed = Surface(upright.points_mm @ TURN + SHIFT_MM, upright.triangles)
    # The landmarks are found again, on a grid that depends on the pose.
    assert_allclose(joint_forces(mandible_from_surface(posed)), joint_forces(mandible_from_surface(upright)), atol=0.2)


def test_a_table_in_the_scans_axes_gives_the_same_bite(scanned, table, tmp_path):
    table["side"] = table["side"].str[0].str.upper()
    table["muscle"] = [" ".join(reversed(name.split("_"))).title() for name in table["muscle"]]
    table.to_csv(tmp_path / "points.csv", sep=";", decimal=",", index=False)
    measured = read_attachments(tmp_path / "points.csv", scanned)
    assert_allclose(joint_forces(scanned, measured), joint_forces(scanned), atol=1e-8)
    with_openers = build_model(scanned, measured, BiteSettings(openers=True))
    assert solve_bite(with_openers, 30).attachments == "measured"
    assert "digastric_anterior" in with_openers.assumptions[0]


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda t: t.assign(x_mm=-t.x_mm, y_mm=-t.y_mm), "from the bone"),
        (lambda t: t.replace({"origin": "insertion", "insertion": "origin"}), "from the bone"),
        (lambda t: t.replace({"left": "right", "right": "left"}), "other side"),
        (lambda t: t.assign(side=t.side.mask(t.index.isin([5, 13]), t.side[::-1].to_numpy())), "other side"),
        (lambda t: t.iloc[1:], "left temporalis_anterior origin"),
        (lambda t: pd.concat([t, t.iloc[:1]]), "a second origin"),
        (lambda t: t.replace({"masseter_deep": "masseter"}), "unknown muscle 'masseter'"),
        (lambda t: t.assign(x_mm=t.x_mm.mask(t.index == 3)), "row 5: a coordinate is missing"),
        (lambda t: t.assign(x_mm=t.x_mm + 500 * (t.index == 3)), "does not run towards"),
    ],
)
def test_a_wrong_table_is_refused(scanned, table, tmp_path, spoil, message):
    spoil(table).to_csv(tmp_path / "points.csv", index=False)
    with pytest.raises(InputError, match=rf"points\.csv.*{message}"):
        read_attachments(tmp_path / "points.csv", scanned)


def test_the_reference_jaw_gets_its_own_attachments_back(shared_data):
    """Fails when a landmark's rule changes: measure `ReferenceJaw` again."""
    mandible = load_mandible(shared_data / "artisynth-jaw" / "mandible.obj")
    estimated = estimate_attachments(mandible)
    for name, muscle in DEFAULTS.muscles:
        for ends, published in (
            (estimated.origins_mm, muscle.origin_mm),
            (estimated.insertions_mm, muscle.insertion_mm),
        ):
            left, back, up = mandible.frame.to_scan(ends[name, "left"])
            assert_allclose([31.45 - back, left, up - 79.64], published, atol=1)
