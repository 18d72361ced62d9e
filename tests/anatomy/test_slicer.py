"""The round trip through a markups file."""

import json

import numpy as np
import pytest

from anatomy import Surface
from anatomy.mandible import load_mandible, mandible_from_surface
from anatomy.measures import measure
from anatomy.slicer import read_landmarks, write_landmarks
from anatomy.surfaces import write_surface
from tmjlab.errors import InputError


@pytest.fixture
def markups(mandible, tmp_path):
    write_landmarks(mandible, tmp_path / "jaw.mrk.json")
    return tmp_path / "jaw.mrk.json"


def edit(path, *, ras=False, **moves):
    """Move points as Slicer does, keeping their descriptions and rounding every coordinate."""
    document = json.loads(path.read_text())
    for point in document["markups"][0]["controlPoints"]:
        position = np.add(point["position"], moves.get(point["label"], 0)) * ((-1, -1, 1) if ras else 1)
        point["position"] = position.astype(np.float32).tolist()
    document["markups"][0]["coordinateSystem"] = "RAS" if ras else "LPS"
    path.write_text(json.dumps(document))


@pytest.mark.parametrize("ras", [False, True])
def test_only_moved_points_are_given(markups, jaw, ras):
    edit(markups, ras=ras, gonion_left=(0, 0, 0.1))
    given = read_landmarks(markups)
    assert list(given) == ["gonion_left"]
    np.testing.assert_allclose(given["gonion_left"], jaw.landmarks.at("gonion_left"), atol=1)


def test_the_round_trip_in_metres(jaw, table, tmp_path):
    mesh, markups = tmp_path / "jaw.ply", tmp_path / "jaw.mrk.json"
    write_surface(Surface(jaw.surface.points_mm[:, [1, 2, 0]] / 1000 + 0.3, jaw.surface.triangles), mesh)
    first = load_mandible(mesh)
    write_landmarks(first, markups)
    edit(markups)
    unmoved = load_mandible(mesh, landmarks=markups)
    assert not unmoved.landmarks.given
    np.testing.assert_array_equal(table(unmoved), table(first))

    edit(markups, gonion_left=(0, 0.002, 0))  # 2 mm up
    moved = load_mandible(mesh, landmarks=markups)
    assert table(moved)[0, 3] - table(first)[0, 3] == pytest.approx(-2, abs=0.1)
    np.testing.assert_allclose(table(moved)[1], table(first)[1])
    write_landmarks(moved, markups)
    assert list(read_landmarks(markups)) == ["gonion_left"]


def moved(jaw, mandible, **moves):
    given = {name: mandible.frame.to_scan(mandible.landmarks.at(name) + move) for name, move in moves.items()}
    found = mandible_from_surface(jaw.surface, landmarks=given)
    assert found.landmarks.given == set(moves)
    for name, point in given.items():
        np.testing.assert_allclose(found.frame.to_scan(found.landmarks.at(name)), point, atol=1e-9)
    return found


def test_a_moved_pole_moves_the_origin_and_the_cut(jaw, mandible):
    found = moved(jaw, mandible, lateral_pole_left=(0, -2, 0))
    np.testing.assert_allclose(mandible.frame.to_jaw(found.frame.origin_mm), (0, -0.5, 0), atol=1e-6)
    before, after = measure(mandible).sides["left"], measure(found).sides["left"]
    assert before.condyle_cut_mm - after.condyle_cut_mm == pytest.approx(0.28 * 2, abs=0.1)


def test_a_raised_incisor_pitches_the_frame(jaw, mandible):
    found = moved(jaw, mandible, incisor=(0, 0, 3))
    lever = (mandible.landmarks.at("incisor") - mandible.landmarks.at("molar_left"))[0]
    assert np.arcsin(found.frame.axes[0] @ mandible.frame.axes[2]) == pytest.approx(np.arctan(3 / lever), abs=0.005)
    assert found.frame.to_scan(found.landmarks.at("condylion_left"))[0] < jaw.landmarks.at("condylion_left")[0] - 0.2


@pytest.mark.parametrize(
    ("name", "place", "shift", "reason"),
    [
        ("gonion_left", "gonion_left", (0, 30, 0), "mm from the bone"),
        ("gonion_left", "gonion_right", 0, "other side"),
        ("condylion_left", "coronoid_left", 0, "not on the condyle"),
        ("incisor", "molar_left", 0, "in front of molar"),
    ],
)
def test_impossible_points_are_refused(jaw, name, place, shift, reason):
    with pytest.raises(InputError, match=reason):
        mandible_from_surface(jaw.surface, landmarks={name: jaw.landmarks.at(place) + shift})


def test_a_list_made_from_scratch(tmp_path):
    points = [
        {"label": "Gonion Left", "position": [1, 2, 3]},
        {"label": "F-2", "position": "", "positionStatus": "undefined"},
    ]
    (path := tmp_path / "a.mrk.json").write_text(json.dumps({"markups": [{"controlPoints": points}]}), "utf-8-sig")
    assert {name: point.tolist() for name, point in read_landmarks(path).items()} == {"gonion_left": [1, 2, 3]}


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda text: text[:500], "not a Slicer markups file"),
        (lambda text: text.replace('"LPS"', '"IJK"'), "coordinateSystem"),
        (lambda text: text.replace("pogonion", "F-1"), "'F-1' is not a landmark"),
        (lambda text: text.replace("pogonion", "menton"), "menton appears twice"),
        (lambda text: text.replace('"position": [', '"position": [1e308, 0, 0], "was": ['), "less than"),
        (lambda text: '{"markups": []}', "no placed points"),
    ],
)
def test_bad_markups_are_refused(markups, change, reason):
    markups.write_text(change(markups.read_text()))
    with pytest.raises(InputError, match=reason):
        read_landmarks(markups)
