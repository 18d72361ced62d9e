import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial import KDTree

from anatomy.joint import joint_geometry
from anatomy.measures import measure
from anatomy.model import SIDES
from anatomy.settings import AnatomySettings
from anatomy.surgery import displacement_mm, operate
from anatomy.surgery_settings import Operation
from fem.joint import build_joint
from fem.layers import volumes_mm3
from fem.seating import gap_mm
from musculoskeletal.bite import solve_bite
from musculoskeletal.model import build_model
from musculoskeletal.settings import BiteSettings
from musculoskeletal.surgery import after_operation
from studies.sweeps.cases import changed
from studies.sweeps.whatif import what_if
from tmjlab.errors import InputError, OutOfRangeError

ANATOMY = AnatomySettings()
pytestmark = pytest.mark.usefixtures("loaded_once")


def operated_model(model, mandible, **amounts):
    operation = Operation(**amounts)
    return after_operation(model, operate(mandible, operation, ANATOMY), operation)


def test_an_operation_of_zero_leaves_bone_and_forces_as_they_were(mandible):
    model = build_model(mandible)
    after = operated_model(model, mandible, muscles_adapt=False)
    assert np.array_equal(after.bone.points_mm, mandible.surface.points_mm)
    assert np.array_equal(solve_bite(after, 30).muscle_forces_n, solve_bite(model, 30).muscle_forces_n)


def test_a_what_if_of_zero_changes_nothing(jaw_file, coarse):
    table = what_if(jaw_file, Operation(), settings=coarse)
    assert len(table) == 2 * 11
    assert (table["change"] == 0).all()


def test_nor_does_one_of_almost_zero_which_rebuilds_everything(jaw_file, coarse):
    amounts = dict.fromkeys((name for name in Operation.model_fields if name.endswith("_mm")), 1e-5)
    table = what_if(jaw_file, Operation(**amounts), settings=coarse)
    assert (table["change"] != 0).all()
    assert (table["relative_change_pct"].abs() < 0.2).all()


@pytest.mark.parametrize("advance_mm", [-6, 4, 12])
def test_advancement_moves_joint_force_as_the_lever_says(jaw_file, mandible, coarse, advance_mm):
    # The muscles must meet a moment that grows from B L to B (L + a). Their pull M grows in that ratio, and the two
    # joints carry M less the bite.
    settings = changed(coarse, {"bite.gravity_m_s2": 0})
    before = solve_bite(build_model(mandible, settings=settings.bite), 30)
    arm_mm, bite_n = mandible.landmarks.at("incisor")[0], np.array([0, 0, 30])
    growth = (arm_mm + advance_mm) / arm_mm
    table = what_if(jaw_file, Operation(advance_mm=advance_mm), stage="bite", settings=settings)
    after = table.set_index(["outcome", "side"])["after"]
    assert after["moment_arm_ratio", "left"] == pytest.approx(before.moment_arm_ratio / growth, rel=1e-9)
    left_mm, right_mm = (mandible.landmarks.condyle_centre(side) for side in SIDES)
    on_left = (mandible.landmarks.at("incisor")[1] - right_mm[1]) / (left_mm[1] - right_mm[1])
    for side, share in zip(SIDES, (on_left, 1 - on_left), strict=True):
        expected_n = (before.joint_loads[side].force_n + share * bite_n) * growth - share * bite_n
        assert after["joint_force_n", side] == pytest.approx(np.linalg.norm(expected_n), rel=1e-9)


def test_the_skull_and_the_strengths_stay_and_insertions_go_with_their_bone(mandible):
    model = build_model(mandible, settings=BiteSettings(openers=True))
    after = operated_model(model, mandible, advance_mm=7, lengthen_ramus_mm=5, flatten_condyle_mm=2)
    moves_mm = {"temporalis": 0, "lateral": 0, "masseter": (0, 0, -5), "medial": (0, 0, -5)}
    for old, new in zip(model.lines, after.lines, strict=True):
        assert np.array_equal(old.origin_mm, new.origin_mm)
        assert old.max_force_n == new.max_force_n
        move_mm = moves_mm.get(old.muscle.split("_")[0], (7, 0, -5))
        assert new.insertion_mm - old.insertion_mm == pytest.approx(np.zeros(3) + move_mm)
    for side in SIDES:
        assert np.array_equal(after.landmarks.condyle_centre(side), model.landmarks.condyle_centre(side))
    assert after.landmarks.at("incisor") - model.landmarks.at("incisor") == pytest.approx([7, 0, -5])


def test_muscles_that_do_not_adapt_pull_when_stretched(mandible):
    model = build_model(mandible)
    adapted, stretched = (
        operated_model(model, mandible, lengthen_ramus_mm=10, muscles_adapt=adapt) for adapt in (True, False)
    )
    bite = solve_bite(adapted, 5)
    assert bite.muscle_forces_n == pytest.approx(bite.activations * [line.max_force_n for line in model.lines])
    with pytest.raises(OutOfRangeError, match="stretch of the muscles"):
        solve_bite(stretched, 5)


def test_one_side_is_lengthened_and_flattened_by_the_stated_amounts(mandible):
    before = measure(mandible).sides
    longer, flatter = (
        measure(operate(mandible, Operation(operated_side="left", **amount), ANATOMY)).sides
        for amount in ({"lengthen_ramus_mm": 6}, {"flatten_condyle_mm": 2})
    )
    assert longer["left"].ramus_height_mm - before["left"].ramus_height_mm == pytest.approx(6, abs=0.2)
    assert longer["right"].ramus_height_mm == before["right"].ramus_height_mm
    assert before["left"].ramus_height_mm - flatter["left"].ramus_height_mm == pytest.approx(2, abs=0.1)
    assert flatter["left"].condyle_flatness > 1.1 * before["left"].condyle_flatness
    assert flatter["left"].condyle_width_mm == before["left"].condyle_width_mm
    assert flatter["right"] == before["right"]


@given(st.floats(-10, 15), st.floats(-5, 15), st.sampled_from(["both", "left", "right"]))
def test_no_operation_folds_the_bone(mandible, advance_mm, ramus_mm, side):
    operation = Operation(advance_mm=advance_mm, lengthen_ramus_mm=ramus_mm, operated_side=side)
    corners = mandible.surface.points_mm[::50, None] + 0.01 * np.vstack([np.zeros(3), np.eye(3)])
    moved = corners + displacement_mm(corners, mandible.landmarks, operation)
    assert (np.linalg.det(moved[:, 1:] - moved[:, :1]) > 0).all()


def test_a_flattened_condyle_rises_to_the_same_disc_and_fossa(mandible, coarse):
    geometry = joint_geometry(mandible, "right")
    flat = operate(mandible, Operation(flatten_condyle_mm=2), ANATOMY).condyles["right"]
    before, after = (build_joint(geometry, coarse.contact, new_condyle=each) for each in (None, flat))
    assert np.array_equal(after.disc.points_mm, before.disc.points_mm)
    assert np.array_equal(after.fossa_cartilage.points_mm, before.fossa_cartilage.points_mm)
    assert 0.5 < after.condyle_shift_mm @ after.closing_direction < 2.2
    lower = type(flat)(after.disc.points_mm, after.disc.lower_triangles)
    assert gap_mm(lower, -after.closing_direction, after.condylar_cartilage) == pytest.approx(0, abs=0.02)


def test_a_displaced_disc_slides_along_the_same_fossa(mandible, coarse):
    geometry = joint_geometry(mandible, "left")
    before, after = (build_joint(geometry, coarse.contact, disc_slip_mm=slip_mm) for slip_mm in (0, 2))
    upper = before.disc.columns[:, -1]
    slid_mm = np.linalg.norm(after.disc.points_mm[upper] - before.disc.points_mm[upper], axis=1)
    assert np.median(slid_mm) == pytest.approx(2, rel=0.05)
    volumes = [volumes_mm3(each.disc.points_mm, each.disc.tetrahedra).sum() for each in (before, after)]
    assert volumes[1] == pytest.approx(volumes[0], rel=0.1)
    # The fossa is meshed farther forward, so compare it as a surface, through the planes of its nearest triangles.
    corners = after.fossa_cartilage.points_mm[after.fossa_cartilage.triangles]
    old_mm = before.fossa_cartilage.points_mm
    nearest = corners[KDTree(corners.mean(axis=1)).query(old_mm)[1]]
    normals = np.cross(nearest[:, 1] - nearest[:, 0], nearest[:, 2] - nearest[:, 0])
    assert np.median(np.abs(np.vecdot(old_mm - nearest[:, 0], normals)) / np.linalg.norm(normals, axis=1)) < 0.03
    with pytest.raises(OutOfRangeError, match="-1 mm in all"):
        build_joint(geometry, coarse.contact, disc_slip_mm=-1)


def test_a_state_without_a_result_is_named_and_the_other_is_kept(jaw_file, coarse):
    table = what_if(jaw_file, Operation(displace_disc_mm=-1, operated_side="left"), stage="contact", settings=coarse)
    area = table[table["outcome"] == "contact_area_mm2"].set_index("side")
    assert area["status"].to_dict() == {"left": "out_of_range", "right": "ok"}
    assert area["message"]["left"].startswith("After: A disc displaced")
    assert area["before"].notna().all()
    assert np.isnan(area["after"]["left"])
    assert area["change"]["right"] == pytest.approx(0, abs=1e-6)


def test_an_operation_that_the_stage_cannot_see_is_refused(jaw_file):
    with pytest.raises(InputError, match="changes nothing up to bite"):
        what_if(jaw_file, Operation(flatten_condyle_mm=1), stage="bite")
