"""Landmarks, frame and measures on generated jaws, whose truth is known."""

import re
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from anatomy import REGIONS, SIDES, Surface, meshes
from anatomy.generated import JawShape, generate_jaw, random_shape
from anatomy.label_maps import write_label_map
from anatomy.mandible import load_mandible, mandible_from_surface
from anatomy.measures import measure
from anatomy.regions import label_regions
from anatomy.settings import AnatomySettings
from tmjlab.errors import InputError


def errors_mm(found, truth):
    at = found.landmarks.at
    return {name: np.linalg.norm(found.frame.to_scan(at(name)) - true) for name, true in truth.points_mm.items()}


@pytest.mark.parametrize("seed", range(2))
def test_landmarks_lie_near_the_truth(seed):
    teeth = seed % 2 == 0
    jaw = generate_jaw(replace(random_shape(np.random.default_rng(seed)), teeth=teeth))
    found = mandible_from_surface(jaw.surface)
    errors = errors_mm(found, jaw.landmarks)
    assert np.mean(list(errors.values())) < 1.2  # one jaw; the mean over many is in the benchmark
    assert max(errors[name] for name in ("condylion_left", "gnathion", "gonion_right", "medial_pole_right")) < 1
    assert meshes.angle_deg(found.frame.axes[0], np.array([1, 0, 0])) < (1 if teeth else 2.5)
    assert ("from the teeth" in " ".join(found.assumptions)) == teeth


@settings(max_examples=2)
@given(st.integers(0, 2**31))
def test_pose_changes_nothing(jaw, assert_same_jaw, seed):
    rng = np.random.default_rng(seed)
    turn, shift = Rotation.random(rng=rng).as_matrix(), rng.uniform(-500, 500, 3)
    found = mandible_from_surface(Surface(jaw.surface.points_mm @ turn.T + shift, jaw.surface.triangles))
    assert_same_jaw(found, mm=0.05, share=0.005)
    np.testing.assert_allclose(found.frame.axes @ turn, np.eye(3), atol=0.02)


def test_a_short_left_ramus_is_short_on_the_left(mandible):
    result = measure(mandible)
    assert result.sides["right"].ramus_height_mm - result.sides["left"].ramus_height_mm == pytest.approx(4, abs=0.4)
    assert result.ramus_asymmetry_pct < -5
    assert result.flags == ()


def test_a_mirror_image_swaps_sides(jaw, mandible, table):
    found = mandible_from_surface(Surface(jaw.surface.points_mm * (-1, 1, 1), jaw.surface.triangles))
    assert np.linalg.det(found.frame.axes) == pytest.approx(1)
    np.testing.assert_allclose(table(found)[::-1], table(mandible), rtol=0.005)


def test_size_scales_lengths_and_area_and_leaves_flatness(mandible, table):
    larger = mandible_from_surface(generate_jaw(JawShape(asymmetry_mm=4, size=1.15)).surface)
    np.testing.assert_allclose(table(larger) / table(mandible), [[1.15] * 4 + [1.15**2, 1]] * 2, rtol=0.02)


def test_the_frame_runs_through_the_condyles_and_along_the_bite(mandible):
    left, right = map(mandible.landmarks.condyle_centre, SIDES)
    np.testing.assert_allclose([left, -right], [[0, left[1], 0]] * 2, atol=1e-9)
    at = mandible.landmarks.at
    assert at("incisor")[2] == pytest.approx((at("molar_left")[2] + at("molar_right")[2]) / 2)


def test_a_pitch_offset_turns_only_the_frame(jaw, mandible, table):
    turned = mandible_from_surface(jaw.surface, settings=AnatomySettings(pitch_offset_deg=5))
    assert meshes.angle_deg(turned.frame.axes[0], mandible.frame.axes[0]) == pytest.approx(5)
    assert turned.landmarks.at("menton")[2] < mandible.landmarks.at("menton")[2]
    np.testing.assert_allclose(table(turned)[:, :4], table(mandible)[:, :4])


def test_the_surface_is_closed_and_keeps_its_volume(jaw, mandible):
    assert meshes.to_polydata(mandible.surface).n_open_edges == 0
    assert meshes.enclosed_volume(mandible.surface) == pytest.approx(meshes.enclosed_volume(jaw.surface), rel=0.01)


def test_condyles_lie_on_the_bone_and_face_outward(jaw, mandible):
    normals, tree = meshes.point_normals(jaw.surface), KDTree(jaw.surface.points_mm)
    for condyle in mandible.condyles.values():
        head = condyle.points_mm[:, 2] > 2
        points = mandible.frame.to_scan(condyle.points_mm[head])
        nearest = tree.query(points)[1]
        assert abs(np.sum((points - jaw.surface.points_mm[nearest]) * normals[nearest], axis=1).mean()) < 0.06
        assert (meshes.point_normals(condyle)[head, 2] > 0).all()
        assert condyle.points_mm[:, 0].max() < 20  # the coronoid is at 30


def test_regions_hold_their_landmarks(mandible):
    expected = {"condylion_left": "condyle", "coronoid_right": "coronoid", "gonion_left": "ramus", "pogonion": "chin"}
    expected |= {"ramus_front_right": "ramus", "molar_left": "body", "incisor": "body"}
    found = label_regions(np.array([mandible.landmarks.at(name) for name in expected]), mandible.landmarks)
    assert [REGIONS[index] for index in found] == list(expected.values())
    assert set(mandible.regions) == set(range(len(REGIONS)))


@pytest.mark.parametrize("voxel_mm", [None, (1, 1, 2.5)])
def test_flatness_rises_with_its_parameter(voxel_mm, tmp_path):
    values = []
    for flatness in (0, 0.3, 0.6, 1):
        surface = generate_jaw(JawShape(condyle_flatness=flatness)).surface
        if voxel_mm:
            write_label_map(surface, tmp_path / "jaw.nrrd", voxel_mm)
        result = measure(load_mandible(tmp_path / "jaw.nrrd") if voxel_mm else mandible_from_surface(surface))
        values.append(result.sides["left"].condyle_flatness)
        assert any("too coarse" in flag for flag in result.flags) == bool(voxel_mm)
    assert (np.diff(values) > 0).all(), values


def test_a_long_coronoid_is_not_taken_for_the_condyle():
    jaw = generate_jaw(JawShape(extra_coronoid_mm=20, extra_ramus_height_mm=8, extra_body_length_mm=-8))
    errors = errors_mm(mandible_from_surface(jaw.surface), jaw.landmarks)
    assert max(errors["condylion_left"], errors["coronoid_right"]) < 1


def test_odd_jaws_are_flagged():
    flags = " ".join(measure(mandible_from_surface(generate_jaw(JawShape(size=0.75, asymmetry_mm=9)).surface)).flags)
    assert "length_3d_mm is 9" in flags
    assert re.search(r"ramus_height_mm is 1\d% smaller on the left", flags)


def test_an_impossible_shape_is_refused():
    with pytest.raises(InputError, match=r"condyle_flatness is 2.*0 to 1"):
        JawShape(condyle_flatness=2)
