"""The API and the 3D views, on a study with default settings."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from studies.api import load_study, view
from studies.cli import main
from studies.viewer.notebook import widget
from tmjlab.errors import InputError


def tmjlab(*arguments):
    with pytest.raises(SystemExit) as stopped:
        main(["view", *map(str, arguments)])
    return stopped.value.code


def rows(study, table, **wanted):
    found = study.table(table)
    return found[(found[["participant", *wanted]] == ["007", *wanted.values()]).all(axis=1)]


def volume_mean(grid, name):
    total = grid.integrate_data()
    return total[name][0] / total["Volume"][0]


def drag(scene, slider, position):
    """As VTK does when the mouse lets go."""
    scene.sliders[slider].GetRepresentation().SetValue(position)
    scene.sliders[slider].InvokeEvent("EndInteractionEvent")


@pytest.fixture(scope="module")
def person(study):
    return study.person("007")


def test_tables_keep_names_as_text_and_numbers_as_numbers(study, awkward_names):
    shape = study.table("morphometrics")
    assert shape["participant"].unique().tolist() == awkward_names
    assert set(shape["site"]) == {"01"}
    assert shape["length_3d_mm"].between(90, 150).all()
    assert "'=1+1" in (study.folder / "morphometrics.csv").read_text("utf-8")
    assert study.person("NA").caution == "Generated jaw. "
    assert [study.person(name).name for name in awkward_names] == awkward_names


def test_every_table_loads_even_with_more_semicolons_than_commas(study, tmp_path):
    assert all(len(study.table(name)) for name in study.table_names)
    (tmp_path / "checks.csv").write_text("participant,message\nNA,a; b; c; d\n")
    assert replace(study, folder=tmp_path).table("checks").to_numpy().tolist() == [["NA", "a; b; c; d"]]


def test_landmarks_give_the_tables_lengths(study, person):
    at = person.landmarks()[["x_mm", "y_mm", "z_mm"]]
    length_mm = np.linalg.norm(at.loc["condylion_left"] - at.loc["gnathion"])
    assert length_mm == pytest.approx(rows(study, "morphometrics", side="left")["length_3d_mm"].item())
    bone = person.jaw()
    assert (
        np.linalg.norm(bone.points[bone.find_closest_point(at.loc["gonion_right"].to_numpy())] - at.loc["gonion_right"])
        < 1
    )


def test_the_muscles_and_arrows_that_are_drawn_balance(person):
    muscles, forces = person.muscles(30), person.forces(30)
    insertions_mm, origins_mm = muscles.points[::2], muscles.points[1::2]
    along = (origins_mm - insertions_mm) / np.linalg.norm(origins_mm - insertions_mm, axis=1, keepdims=True)
    pulls_n = muscles["force_n"][:, None] * along
    # What is left is the bone's weight, of about 1 N.
    left_n = pulls_n.sum(axis=0) + forces["force_n"].sum(axis=0)
    np.testing.assert_allclose(left_n[:2], 0, atol=1e-3)
    assert 0.3 < left_n[2] < 2
    moment = np.cross(insertions_mm, pulls_n).sum(axis=0) + np.cross(forces.points, forces["force_n"]).sum(axis=0)
    assert np.linalg.norm(moment) < 60 * left_n[2]


def test_the_sliders_show_each_load_and_time_of_the_tables(study, person):
    scene = view(person, "glucose", side="left", off_screen=True)
    scene.add_sliders()
    course = rows(study, "nutrient_courses", side="left", bite_force_n=30)
    drag(scene, "bite", 1.2)
    for step in (0, 8, len(course) - 1):
        drag(scene, "time", step)
        assert scene.disc["value"].min() == pytest.approx(course["min_glucose_mmol_l"].iloc[step], rel=1e-4)
    drag(scene, "time", 8)
    drag(scene, "field", 0)
    assert volume_mean(scene.disc, "value") == pytest.approx(course["mean_oxygen_mmol_l"].iloc[8], rel=0.02)
    assert list(scene.plotter.scalar_bars.keys()) == ["Oxygen (mM)\n"]


def test_every_contact_field_draws_at_any_cut_and_grows_with_load(study, person):
    scene = view(person, "pressure", bite_n=11, off_screen=True)
    scene.add_sliders()
    for number in range(5):
        scene.at |= {"bite": 0, "cut": 4 * number}
        drag(scene, "field", number)
        light = scene.disc["value"].max()
        drag(scene, "bite", 2)
        assert 0 < light < scene.disc["value"].max()
    peak_mpa = rows(study, "contact", side="right", load_case="bite", load_n=60)["peak_pressure_mpa"].item()
    assert 0.8 * peak_mpa < person.contact("right")["pressure_mpa"].max() <= peak_mpa
    assert person.contact("right").center[1] < 0 < person.contact("left").center[1]


def test_a_notebooks_sliders_turn_the_view_and_change_its_load(person):
    scene = view(person, "muscles", off_screen=True)
    picture, controls = widget(scene).children
    sliders, seen = {each.description: each for each in controls.children}, {bytes(picture.value)}
    for name, label in (("bite", "11 N bite"), ("turn", "90°"), ("tilt", "0°")):
        sliders[name].label = label
        seen.add(bytes(picture.value))
    assert len(seen) == 4
    np.testing.assert_allclose(scene.plotter.camera.direction, (0, -1, 0), atol=1e-9)  # from the left
    assert scene.plotter.actors["bite"].input == "bite 11.0 N"


def test_steps_that_do_not_lead_to_the_stored_end_are_refused(person):
    settings = person.results.settings
    other = settings.model_copy(update={"nutrients": settings.nutrients.model_copy(update={"open_rim": False})})
    scene = view(replace(person, results=replace(person.results, settings=other), _replays={}), "atp", off_screen=True)
    scene.move("time", 5)
    assert "does not reproduce" in scene.plotter.actors["refusal"].input
    assert "after 120 min" in scene.plotter.actors["detail"].input


@pytest.mark.parametrize("show", ["landmarks", "regions"])
def test_the_command_draws_without_a_display(study, tmp_path, monkeypatch, show):
    monkeypatch.delenv("DISPLAY", raising=False)
    assert tmjlab(study.folder, "=1+1", "--show", show, "--png", tmp_path / "a.png") == 0
    red, _, blue = np.asarray(Image.open(tmp_path / "a.png"), int).transpose(2, 0, 1)
    assert 0.04 < np.mean(red - blue > 15) < 0.4  # the bone


def test_a_picture_replaces_only_an_earlier_one(study, person, tmp_path):
    scene = view(person, "bone", off_screen=True)
    scene.save(tmp_path / "a.png")
    scene.save(tmp_path / "a.png")
    with pytest.raises(InputError, match="would be lost"):
        scene.save(study.folder / "participants/007/jaw.png")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["7"], "has no participant '7'. It has 007"),
        (["007", "--show", "heat"], "Choose from bone, landmarks"),
        (["007", "--show", "pressure", "--bite", "45"], "Choose from 11, 30, 60"),
        (["007", "--show", "oxygen", "--minutes", "121"], "from 0 to 120 min"),
        (["007", "--minutes", "5"], "does not change with time"),
        (["007", "--show", "saliency"], "no classify result"),
        (["NA", "--show", "pressure"], "no right contact result"),
        (["007", "--show", "bone"], "no display"),
    ],
)
def test_what_cannot_be_shown_gets_a_message(study, capsys, monkeypatch, arguments, message):
    monkeypatch.delenv("DISPLAY", raising=False)
    assert tmjlab(study.folder, *arguments) == 2
    assert message in capsys.readouterr().err


def test_a_study_of_format_1_gives_its_tables_and_what_it_exported(study, person, tmp_path):
    shutil.copytree(study.folder, tmp_path / "old", ignore=shutil.ignore_patterns(".*"))
    record = study.record.model_dump(include={"format", "tmjlab_version", "stages", "settings", "files"})
    (tmp_path / "old" / "study.json").write_text(json.dumps(record | {"format_version": 1}))
    old = load_study(tmp_path / "old")
    exported = old.person("007")
    assert old.table("contact").equals(study.table("contact"))
    assert exported.jaw().volume == pytest.approx(person.jaw().volume)
    np.testing.assert_allclose(
        exported.contact("left")["pressure_mpa"], person.contact("left")["pressure_mpa"], rtol=1e-5
    )
    np.testing.assert_allclose(
        exported.nutrients("left")["glucose_mmol_l"], person.nutrients("left")["glucose_mmol_l"], rtol=1e-5
    )
    assert view(exported, "lactate", off_screen=True).times_s == [0, 7200]
    with pytest.raises(InputError, match="format 1"):
        exported.muscles()
