import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fem.contact
import fem.joint
from anatomy.joint import joint_geometry
from diffusion_metabolism.nutrients import solve_nutrients
from fem.solver import ContactSolver
from musculoskeletal.bite import solve_bite
from musculoskeletal.model import build_model
from studies.sweeps.cases import changed, parse_values
from studies.sweeps.sweep import sweep
from tmjlab.errors import InputError

pytestmark = pytest.mark.usefixtures("loaded_once")


def separately(mandible, settings, force_n, side="left"):
    bite = solve_bite(build_model(mandible, settings=settings.bite), force_n, at=settings.protocol.bite_point)
    joint = fem.joint.build_joint(joint_geometry(mandible, side), settings.contact)
    return joint, fem.contact.solve_contact(joint, [bite.joint_loads[side]], settings.contact)[0]


def count_calls(monkeypatch, owner, name):
    calls, original = [], getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *args, **options: calls.append(1) or original(*args, **options))
    return calls


def test_a_ramp_of_forces_shares_meshes_and_factors_and_matches_separate_runs(jaw_file, mandible, coarse, monkeypatch):
    meshes = count_calls(monkeypatch, fem.joint, "build_joint")
    factors = count_calls(monkeypatch, ContactSolver, "_factorise")
    table = sweep(jaw_file, {"bite_force_n": range(60, 0, -3)}, settings=coarse)
    assert len(meshes) == 2
    assert len(factors) <= 20  # of 40 solves
    assert (table["status"] == "ok").sum() == len(table) == 40
    for force_n, side in ((27, "left"), (60, "right")):
        row = table.set_index(["bite_force_n", "side"]).loc[force_n, side]
        _, alone = separately(mandible, coarse, force_n, side)
        for name in ("joint_force_n", "contact_area_mm2", "mean_energy_density_mpa", "peak_pressure_mpa"):
            assert row[name] == pytest.approx(getattr(alone, name), rel=5e-3)


def test_each_setting_recomputes_its_own_stage_and_later_ones(jaw_file, mandible, coarse, monkeypatch):
    solves = count_calls(monkeypatch, ContactSolver, "_solve")
    table = sweep(jaw_file, {"disc_young_mpa": [5.4, "10"], "glucose_surface_mmol_l": [2, 4]}, settings=coarse)
    assert (len(table), len(solves)) == (8, 4)
    own = {"contact.disc_young_mpa": 10, "nutrients.glucose_surface_mmol_l": 2}
    settings = changed(coarse, own)
    joint, contact = separately(mandible, settings, 30)
    (response,) = solve_nutrients(joint.disc, [contact.disc], settings.nutrients).loads
    row = table.set_index([*own, "side"]).loc[10, 2, "left"]
    assert row["contact_area_mm2"] == pytest.approx(contact.contact_area_mm2, rel=1e-6)
    assert row["glucose_change_pct"] == pytest.approx(response.change_pct["glucose"], rel=1e-6)


def test_bite_points_and_shifted_attachments(jaw_file, mandible, coarse):
    vary = {"bite_point": ["incisor", "left-molar"], "masseter_origin.outward_mm": [0, 5]}
    table = sweep(jaw_file, vary, stage="bite", settings=coarse)
    force_n = table.set_index(["bite_point", "bite.shift.masseter_origin.outward_mm", "side"])["joint_force_n"]
    model = build_model(mandible)
    assert force_n["left-molar", 0, "right"] == solve_bite(model, 30, at="left-molar").joint_force_n("right")
    assert force_n["incisor", 5, "left"] > force_n["incisor", 0, "left"]
    shifted = build_model(mandible, settings=changed(coarse, {"bite.shift.masseter_origin.outward_mm": 5}).bite)
    for old, new in zip(model.lines, shifted.lines, strict=True):
        outward_mm = 5 * np.sign(old.origin_mm[1]) * old.muscle.startswith("masseter")
        assert new.origin_mm - old.origin_mm == pytest.approx([0, outward_mm, 0])


def test_a_case_without_a_result_keeps_its_row_and_its_earlier_stages(jaw_file, coarse):
    settings = changed(coarse, {"contact.max_strain": 0.25})
    table = sweep(jaw_file, {"bite_force_n": [5, 150, 2000]}, settings=settings).query("side == 'left'")
    assert table["status"].tolist() == ["ok", "out_of_range", "out_of_range"]
    assert table["joint_force_n"].notna().tolist() == [True, True, False]
    assert table["contact_area_mm2"].notna().tolist() == [True, False, False]
    assert "compressed" in table["message"].iloc[1]
    assert "beyond the muscles' strength" in table["message"].iloc[2]


def test_a_solve_that_does_not_converge_fails_alone(jaw_file, coarse):
    table = sweep(jaw_file, {"max_steps": [2, 2000]}, settings=coarse)
    assert table["status"].tolist() == ["failed", "failed", "ok", "ok"]


@pytest.mark.parametrize(
    ("vary", "stage", "message"),
    [
        ({"disc_yung_mpa": [1]}, None, "did you mean contact.disc_young_mpa"),
        ({"tolerance": [1e-4]}, None, "could be any of"),
        ({"statistics.reference": ["a"]}, None, "cannot be varied"),
        ({"disc_young_mpa": [5, -1]}, None, "greater than 0"),
        ({"bite_force_n": [10, "nan"]}, None, "finite"),
        ({"bite_force_n": []}, None, "0 values"),
        ({"disc_young_mpa": [5]}, "bite", "changes nothing up to bite"),
        ({"disc_young_mpa": [5], "contact.disc_young_mpa": [6]}, None, "twice"),
        ({"bite_force_n": range(1, 102), "disc_young_mpa": range(1, 101)}, None, "10,100 combinations"),
        ({}, "classify", "no stage"),
    ],
)
def test_a_faulty_request_is_refused_before_any_solve(jaw_file, vary, stage, message):
    with pytest.raises(InputError, match=message):
        sweep(jaw_file, vary, stage=stage)


@given(st.integers(-500, 500), st.integers(1, 70), st.integers(0, 40), st.sampled_from([1, -1]))
def test_a_range_reaches_its_end_exactly(first, step, steps, sign):
    expected = [(first + sign * step * number) / 100 for number in range(steps + 1)]
    assert parse_values(f"key={expected[0]}:{expected[-1]}:{sign * step / 100}") == ("key", expected)


@pytest.mark.parametrize("option", ["a", "a=", "a=1,,2", "a=1:2", "a=1:2:0", "a=2:1:1", "a=0:inf:1", "a=0:1:1e-9"])
def test_a_faulty_list_of_values_is_refused(option):
    with pytest.raises(InputError, match="FIRST:LAST:STEP"):
        parse_values(option)
