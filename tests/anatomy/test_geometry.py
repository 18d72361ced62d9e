"""Voxels, smoothing and head shape against closed forms."""

import subprocess
import sys

import numpy as np
import pytest
import pyvista as pv
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial.transform import Rotation

from anatomy import Surface, meshes
from anatomy.condyles import head_shape, smooth_condyle
from anatomy.label_maps import write_label_map
from anatomy.settings import AnatomySettings
from anatomy.surfaces import read_surface
from anatomy.voxels import distance_to_triangles, occupancy, open_directions

BOX = meshes.from_polydata(pv.Box().triangulate())
BALL = meshes.from_polydata(pv.Icosphere(nsub=5))


def ellipsoid(*radii):
    return Surface(BALL.points_mm * radii, BALL.triangles)


def voxel_centres(shape):
    return np.moveaxis(np.indices(shape), 0, -1)


@given(st.integers(0, 2**31))
def test_a_turned_box_on_a_grid_that_cuts_through_it(seed):
    rng = np.random.default_rng(seed)
    turn, half, spacing = Rotation.random(rng=rng).as_matrix(), rng.uniform(2, 6, 3), rng.uniform(0.4, 1.2, 3)
    box = Surface(BOX.points_mm * half @ turn.T, BOX.triangles)
    origin, shape = rng.uniform(-7, -1, 3), (12, 13, 14)
    beyond = (np.abs((origin + voxel_centres(shape) * spacing) @ turn) - half).max(axis=-1)
    inside = occupancy(box, origin_mm=origin, spacing_mm=spacing, shape=shape)
    assert (inside == (beyond < 0))[np.abs(beyond) > 1e-4].all()


def test_rays_along_edges_are_counted_once():
    box = Surface(BOX.points_mm * (2, 2, 2.5), BOX.triangles)
    assert occupancy(box, origin_mm=(-4, -4, -4), spacing_mm=1, shape=(9, 9, 9)).sum() == 4 * 4 * 5


@given(st.integers(0, 2**31))
def test_distance_to_a_turned_box(seed):
    turn = Rotation.random(rng=seed).as_matrix()
    found = distance_to_triangles(BOX.points_mm * 3 @ turn.T + 7, BOX.triangles, (15, 15, 15), 2.0)
    beyond = np.abs((voxel_centres((15, 15, 15)) - 7) @ turn) - 3
    exact = np.linalg.norm(beyond.clip(min=0), axis=-1) - beyond.max(axis=-1).clip(max=0)
    np.testing.assert_allclose(found, exact.clip(max=2), atol=1e-4)


def test_open_directions_agree_with_walking_each_ray():
    wall = np.random.default_rng(0).random((5, 6, 7)) < 0.2
    steps = [step for step in np.argwhere(np.ones((3, 3, 3))) - 1 if step.any()]
    padded = np.pad(wall, 7)
    blocked = [np.any([np.roll(padded, n * step, (0, 1, 2)) for n in range(8)], axis=0) for step in steps]
    np.testing.assert_array_equal(open_directions(wall), 26 - np.sum(blocked, axis=0)[7:-7, 7:-7, 7:-7])


@given(st.integers(0, 2**31))
def test_groups_and_welding_agree_with_scipy_and_numpy(seed):
    rng = np.random.default_rng(seed)
    links = rng.integers(0, 60, (45, 2))
    expected = connected_components(coo_array((np.ones(45), links.T), shape=(60, 60)), directed=False)[1]
    np.testing.assert_array_equal(meshes.linked_groups(links, 60), expected)

    corners = rng.integers(0, 2, (40, 3, 3)) * rng.choice([-1.0, 1.0], (40, 3, 3))  # with 0 and −0
    found = meshes.welded(Surface(corners.reshape(-1, 3), np.arange(120).reshape(-1, 3)))
    whole = (corners != np.roll(corners, 1, axis=1)).any(axis=2).all(axis=1)
    np.testing.assert_array_equal(found.points_mm[found.triangles], corners[whole])
    assert len(found.points_mm) == len(set(map(tuple, found.points_mm)))


def test_measuring_an_stl_imports_no_library_that_it_does_not_need():
    code = "import sys, anatomy.mandible; print(*{'pandas', 'pyvista', 'SimpleITK'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == []


def test_thick_slices_leave_no_terraces_and_no_shrinkage(tmp_path):
    ball = ellipsoid(20, 20, 20)
    write_label_map(Surface(ball.points_mm + 0.37, ball.triangles), tmp_path / "ball.nrrd", (1, 1, 2.5))
    found = read_surface(tmp_path / "ball.nrrd")
    error = np.linalg.norm(found.points_mm - 0.37, axis=1) - 20
    assert abs(error.mean()) < 0.05
    inside = occupancy(ball, origin_mm=np.array([-25, -25, -25]) - 0.37, spacing_mm=(1, 1, 2.5), shape=(51, 51, 21))
    terraced = meshes.zero_level(inside - 0.5, np.full(3, -25.37), np.array([1, 1, 2.5]))
    assert error.std() < 0.6 * np.linalg.norm(terraced.points_mm, axis=1).std()
    assert meshes.enclosed_volume(found) == pytest.approx(4 / 3 * np.pi * 20**3, rel=0.01)


def test_smoothing_does_not_shrink_a_head():
    """A plain Gaussian of this width would take σ²/r = 0.24 mm off."""
    smooth = smooth_condyle(ellipsoid(6, 6, 6), np.array([0, 0, 6.0]), np.array([15.0, 0, -10]), AnatomySettings())
    np.testing.assert_allclose(np.linalg.norm(smooth.points_mm, axis=1), 6, atol=0.04)
    assert meshes.enclosed_volume(smooth) > 0


@pytest.mark.parametrize("scale", [1, 1.5])
def test_head_shape_of_an_ellipsoid(scale):
    depth, width, height = np.array([5, 10, 6]) * scale
    poles = np.array([[0, width, 0], [0, -width, 0]])
    head = head_shape(ellipsoid(depth, width, height), np.array([0, 0, height]), poles, AnatomySettings())
    assert head.flatness == pytest.approx(2 * np.sqrt(depth * width) / height, rel=0.005)
    assert head.depth_mm == pytest.approx(2 * depth, rel=0.005)
    cut = height / np.sqrt(2) - 0.28 * 2 * width  # half of the outline lies above 1/√2 of the height
    assert head.cut_z_mm == pytest.approx(cut, abs=0.03)
    cap = height - cut
    assert head.volume_mm3 == pytest.approx(
        np.pi * depth * width * cap**2 * (3 * height - cap) / 3 / height**2, rel=0.01
    )


def test_head_area_of_a_ball():
    head = head_shape(ellipsoid(8, 8, 8), np.array([0, 0, 8]), np.array([[0, 8, 0], [0, -8, 0]]), AnatomySettings())
    assert head.area_mm2 == pytest.approx(2 * np.pi * 8 * (8 - head.cut_z_mm), rel=0.002)
